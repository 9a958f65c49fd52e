"""`burnbot serve`."""

import importlib
import logging
import os
import signal
import socket
from datetime import timedelta

import uvicorn

from bot import logs, server, tuning
from bot.console import DEFAULT_CONFIG, ConfigPath, open_env
from bot.http import is_loopback
from core.common.errors import Refused

log = logging.getLogger(__name__)
_STOP_TIMEOUT = timedelta(seconds=10)  # for running jobs to finish


def serve(*, host: str = "127.0.0.1", port: int = 8080, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Run the bot.

    Parameters
    ----------
    host
        The address to listen on. Anything but loopback needs BURNBOT_TOKEN.
    port
        The port to listen on.
    """
    if not 0 < port < 2**16:
        raise Refused(f"--port must be from 1 to 65535, not {port}.")
    tuning.before_threads()
    env = open_env(config)
    if not is_loopback(host) and not env.secrets.burnbot_token:
        raise Refused(
            f"Set BURNBOT_TOKEN before listening on {host}, or anyone who reaches it can post alerts."
        )
    logs.configure()
    for gap in server.missing(env):
        log.warning(gap)
    if env.claude:
        importlib.import_module("anthropic")  # it takes seconds, which would otherwise slow an early card
    # The port is bound first, so that no job starts in a server that cannot listen.
    listener = socket.create_server(
        (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
    )
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for an ACK
    with listener, server.working(env, _STOP_TIMEOUT) as app:
        # uvicorn stops on a signal and then raises it again, which would cut short the jobs' own stop.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: None)
        tuning.once_started()
        log.info("Listening on http://%s:%s", host, port)
        settings = uvicorn.Config(
            app, log_config=None, access_log=False, lifespan="off", ws="none", timeout_graceful_shutdown=5
        )
        uvicorn.Server(settings).run([listener])
    log.info("Stopped.")
    os._exit(0)  # a job that outlasted the stop would hold the process, while another replica took it over
