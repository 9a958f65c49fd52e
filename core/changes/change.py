"""What people do to a service: deploys, and changes that ship no new version."""

from datetime import datetime

from core.changes.deploy import Deploy
from core.common.model import Model, Moment

RESTART = "restart"  # the kind of a rollout that ships the same images again


class Change(Model):
    """A flag, a config push, or anything else that is not a deploy."""

    service: str
    kind: str  # `flag`, `config` or any other word, in lower case
    name: str
    at: Moment
    author: str | None = None
    url: str | None = None
    source: str = "reported"
    enabled: bool | None = None  # what a flag was set to, if that is known


# Both have `service`, `kind`, `name`, `at`, `author`, `url` and `source`.
AnyChange = Deploy | Change


def time_of(change: AnyChange) -> datetime:
    return change.at
