"""What watching a deploy or another change found."""

from collections.abc import Sequence
from typing import Literal

from core.changes.change import AnyChange, Change
from core.changes.deploy import Deploy
from core.changes.merge import same_version
from core.common.model import HOUR, MINUTE, Labels, Model, Moment

Answer = Literal["bad", "ok", "wait", "unknown"]
WATCH_FOR = 30 * MINUTE
BAD_STANDS_FOR = HOUR  # from the change. After that, the budget alone says how bad things are.


class Judgement(Model):
    service: str
    change: AnyChange | None = None
    at: Moment
    verdict: Answer
    reason: str
    slo: str | None = None  # the one that decided it
    slices: tuple[Labels, ...] = ()
    by_versions: bool = False  # the old version served the same traffic well, so it is not timing alone
    burn_rate: float = 0  # of the requests that it has served
    is_unread: bool = False  # Prometheus did not answer, so asking again may give a verdict
    from_first_requests: bool = False  # the failures began with the very first requests after the deploy
    ran_cleanly: bool = False  # they began only well after it, though its rollout may have taken that long
    explained_until: Moment | None = None  # the last look at which the failures started in a callee


def replacements(change: AnyChange, log: Sequence[AnyChange]) -> list[AnyChange]:
    """Later deploys of other versions, or later changes of the same flag or config."""
    later = [other for other in log if other.at > change.at and other.kind == change.kind]
    if isinstance(change, Deploy):
        return [other for other in later if not same_version(other.name, change.name)]
    # A flag that is reported on twice has not been undone.
    return [other for other in later if other.name == change.name and not _is_repeat(change, other)]


def _is_repeat(change: Change, later: AnyChange) -> bool:
    return isinstance(later, Change) and change.enabled is not None and later.enabled == change.enabled
