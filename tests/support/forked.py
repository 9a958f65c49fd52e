"""Start `burnbot` in a process that has its modules imported already, which is most of a start's time.

It is a process of its own, with its own folder, environment, signals and exit code.
tests/system/test_imports.py checks that no command needs another's imports to have run first.
"""

import multiprocessing
import os
import subprocess
import sys

from bot.cli import main

_FORK_SERVER = multiprocessing.get_context("forkserver")
_FORK_SERVER.set_forkserver_preload(["tests.support.preloaded"])


class Forked:
    """As much of `subprocess.Popen` as the tests use. `stdout` and `stderr` are files with names.

    `prepare` is called in the new process, before the command.
    """

    def __init__(self, command, cwd, env, stdout, stderr, prepare=None):
        self._command = command
        arguments = command, cwd, env, prepare, stdout.name, stderr.name
        self._process = _FORK_SERVER.Process(target=_run, args=arguments, daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self._command, timeout)
        return self.poll()

    def send_signal(self, signal):
        os.kill(self.pid, signal)

    def kill(self):
        self._process.kill()


def _run(command, cwd, env, prepare, *outputs):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    sys.argv = command
    sys.modules.pop("pytest", None)  # the parent's main script imports it, and cyclopts would warn
    if prepare:
        prepare()
    main()
