"""Prometheus, Alertmanager and burnbot, wired together on loopback as they would be anywhere."""

import json
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar

import httpx
import uvicorn

from bot import server
from bot.config.file import parse
from bot.config.settings import Secrets
from bot.demo import servers
from bot.demo.agent import AGENT
from bot.demo.sample import SampleMonth
from bot.env import Env
from core.common.errors import Unavailable
from core.common.model import HOUR, MINUTE
from core.slo.rules import rule_groups

T = TypeVar("T")
_TIMEOUT = 60
_WRITTEN_AHEAD = MINUTE * 1.5


class Stack:
    def __init__(self, home: Path, running: ExitStack) -> None:
        self._running, self._rules = running, home / "rules.yml"
        self._listener = running.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.ahead = timedelta()  # of the real clock
        self.sample = SampleMonth(self.now())
        receiver = {"name": "burnbot", "webhook_configs": [{"url": f"{self.url}/alerts"}]}
        route = {"receiver": "burnbot", "group_by": ["service", "severity"], "group_wait": "0s"}
        alertmanager = running.enter_context(
            servers.alertmanager(home, {"route": route, "receivers": [receiver]})
        )
        targets = [{"static_configs": [{"targets": [alertmanager.removeprefix("http://")]}]}]
        config = {"rule_files": [str(self._rules)], "alerting": {"alertmanagers": targets}}
        self._rules.write_text("groups: []")
        self._prometheus = running.enter_context(
            servers.prometheus(home, "--rules.alert.resend-delay=1s", config=config)
        )
        agent = AGENT.model_dump(mode="json", include={"budget", "plan", "lookups"}) | {"name": AGENT.service}
        settings = {"prometheus": {"url": self._prometheus}, "mode": "live"}
        # None of the user's own tokens, and not their database.
        secrets = dict.fromkeys(Secrets.model_fields) | {
            "burnbot_database_url": f"sqlite:///{home}/burnbot.db"
        }
        self.env = Env(
            parse(settings | {"services": [self.sample.entry, self.sample.caller_entry], "agents": [agent]}),
            Secrets.model_validate(secrets),
            now=self.now,
        )

    def now(self) -> datetime:
        return datetime.now(UTC) + self.ahead

    def feed(self) -> int:
        return self.sample.write(self._prometheus, self.now() + _WRITTEN_AHEAD)

    def serve(self) -> None:
        # However slow the machine, the jobs end before their Prometheus and their folder are taken away.
        app = self._running.enter_context(server.working(self.env, stop_timeout=HOUR))
        self._running.enter_context(
            _in_a_thread(uvicorn.Config(app, log_config=None, lifespan="off"), self._listener)
        )

    def post(self, path: str, body: bytes) -> None:
        httpx.post(self.url + path, content=body, timeout=_TIMEOUT, trust_env=False).raise_for_status()

    def load_rules(self) -> None:
        """What `burnbot rules` prints, evaluated more often so that nobody waits."""
        self._rules.write_text(json.dumps(rule_groups(self.env.config.slos, interval="2s")))
        httpx.post(f"{self._prometheus}/-/reload", timeout=_TIMEOUT, trust_env=False).raise_for_status()


def wait_for(what: str, look: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + _TIMEOUT
    while not (result := look()):
        if time.monotonic() > deadline:
            raise Unavailable(f"Waited {_TIMEOUT} s for {what}, and gave up.")
        time.sleep(0.1)
    return result


@contextmanager
def _in_a_thread(settings: uvicorn.Config, listener: socket.socket) -> Iterator[None]:
    web = uvicorn.Server(settings)
    thread = threading.Thread(target=web.run, args=([listener],))
    thread.start()
    try:
        yield
    finally:
        web.should_exit = True
        thread.join()
