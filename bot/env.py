"""What a job, handler or command may reach. Clients are imported and built on first use."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

from bot.config.settings import Config, Secrets
from core.common.errors import Refused
from core.common.masking import mask

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from bot.clients.alertmanager import Alertmanager
    from bot.clients.claude import Claude
    from bot.clients.github import GitHub
    from bot.clients.prometheus import Prometheus
    from bot.clients.slack import Slack

P = ParamSpec("P")
T = TypeVar("T")


class Jobs:
    """Work for later. Outside the server it is left undone: the server's sweep finds it in the database."""

    def enqueue(
        self,
        queue_key: str,
        function: Callable[Concatenate[Env, P], object],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> None:
        """Run `function` soon, at least once, with JSON arguments. Jobs with one queue key never overlap.

        The key's prefix picks its workers from `WORKERS`, so that a stuck service holds up no other.
        """

    def note_webhook(self) -> None:
        """Jobs hold back for a few seconds during a flood of webhooks, so that each is acknowledged."""

    def wait_for_cards(self, deadline: float) -> None:
        """Leave the interpreter to an alert that has just arrived, at most until this monotonic time."""

    def backlog(self, prefix: str) -> int:
        """How many jobs are waiting for that prefix's workers."""
        return 0


@dataclass
class Env:
    config: Config
    secrets: Secrets = field(default_factory=Secrets)
    jobs: Jobs = field(default_factory=Jobs)
    now: Callable[[], datetime] = lambda: datetime.now(UTC)
    sleep: Callable[[float], None] = time.sleep
    card_sections: Sequence[Callable[[Env, Any], Any]] = ()  # `app.CARD_SECTIONS`, wherever cards are drawn
    _kept: dict[object, object] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        mask.add(self.secrets.to_mask)
        for backend in filter(None, (self.config.prometheus, self.config.alertmanager)):
            mask.add(backend.to_mask)

    def kept(self, kind: Callable[[], T]) -> T:
        """The one of its kind, in which a feature keeps things in memory. Copies of an `Env` share it."""
        return cast("T", self._kept[kind] if kind in self._kept else self._kept.setdefault(kind, kind()))

    @cached_property
    def db(self) -> Engine:
        from bot.db.database import connect

        return connect(self.secrets.burnbot_database_url.get_secret_value())

    @cached_property
    def prometheus(self) -> Prometheus:
        from bot.clients.prometheus import Prometheus

        if not self.config.prometheus:
            raise Refused("There is no `prometheus.url` in the config.")
        return Prometheus(self.config.prometheus, self.secrets, grafana=self.config.grafana)

    @cached_property
    def alertmanager(self) -> Alertmanager | None:
        from bot.clients.alertmanager import Alertmanager

        return Alertmanager(self.config.alertmanager, self.secrets) if self.config.alertmanager else None

    @cached_property
    def slack(self) -> Slack | None:
        if not self.secrets.slack_bot_token:
            return None
        from bot.clients.slack import Slack

        return Slack(self.config.slack, self.secrets)

    @cached_property
    def github(self) -> GitHub | None:
        if not (self.config.github and (self.secrets.github_token or self.secrets.github_app_private_key)):
            return None
        from bot.clients.github import GitHub

        return GitHub(self.config.github, self.secrets)

    @cached_property
    def claude(self) -> Claude | None:
        if not self.secrets.anthropic_api_key:
            return None
        from bot.clients.claude import Claude

        return Claude(self.config.claude, self.secrets)
