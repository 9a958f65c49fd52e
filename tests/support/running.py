"""A real `burnbot serve` in a process of its own."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import httpx

from bot.config.settings import Secrets
from bot.demo.servers import free_port

BURNBOT = str(Path(sys.executable).with_name("burnbot"))


class Running:
    """`secrets` are named as in `Secrets`. A stage's `config` and `secrets` will do."""

    # conftest.py puts `Forked` here. Benchmarks measure time and memory, so they start a new interpreter.
    popen = subprocess.Popen

    def __init__(self, home, config, secrets, port=None):
        self.home, self.port = Path(home), port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = self.home / f"serve-{self.port}.log"
        (self.home / "burnbot.yaml").write_text(
            json.dumps({key: value for key, value in config.items() if value})
        )
        inherited = {
            name: value for name, value in os.environ.items() if name.lower() not in Secrets.model_fields
        }
        self.environment = inherited | {name.upper(): value for name, value in secrets.items() if value}
        token = secrets.get("burnbot_token")
        self.http = httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {token}"} if token else {}, timeout=60
        )

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self.http.close()

    def start(self, wait=True):
        with self.log.open("a") as log:
            command = [BURNBOT, "serve", "--port", str(self.port)]
            self.process = self.popen(command, cwd=self.home, env=self.environment, stdout=log, stderr=log)
        return self.wait() if wait else self

    def wait(self):
        eventually(self._ready, 120)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def cli(self, *words):
        command = [BURNBOT, *words]
        with NamedTemporaryFile("r") as out, NamedTemporaryFile("r") as err:
            code = self.popen(command, cwd=self.home, env=self.environment, stdout=out, stderr=err).wait()
            printed, errors = (Path(file.name).read_text() for file in (out, err))
            return subprocess.CompletedProcess(command, code, printed, errors)

    def _ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.http.get("/healthz").is_success


def eventually(look, timeout=60, pause=0.05, explain=lambda: "it did not happen"):
    """What `look` returns, once that is something."""
    deadline = time.monotonic() + timeout
    while not (result := look()):
        assert time.monotonic() < deadline, explain()
        time.sleep(pause)
    return result
