"""A deploy, as a pipeline or a metric reported it."""

from datetime import datetime
from typing import Final, Literal

from core.common.model import Model, Moment

# Most trusted first.
Source = Literal[
    "reported", "github", "version label", "build info", "image", "replica set", "github, unconfirmed"
]
UNCONFIRMED: Final = "github, unconfirmed"  # it may be of another service, or of a job that deploys nothing
FROM_GITHUB = ("github", UNCONFIRMED)
REPORTED = ("reported", *FROM_GITHUB)  # the other sources are metrics


class Deploy(Model):
    service: str
    version: str
    deployed_at: Moment
    author: str | None = None
    url: str | None = None
    source: Source = "reported"
    replaces: str | None = None  # the version that ran before, even when its own deploy is not known
    diff_url: str | None = None
    failed: bool | None = None  # as GitHub says once it has ended; part of it may have gone out
    place: str = ""  # where it went, such as namespace=staging; empty for everywhere

    @property
    def is_confirmed(self) -> bool:
        return self.source != UNCONFIRMED

    @property
    def kind(self) -> str:
        return "deploy"

    @property
    def name(self) -> str:
        return self.version

    @property
    def at(self) -> datetime:
        return self.deployed_at
