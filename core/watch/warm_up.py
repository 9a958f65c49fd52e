"""A long warm-up looks like a fault while it lasts. Only the service's last deploy can tell them apart."""

from collections.abc import Sequence
from typing import NamedTuple

from core.budgets.counts import Breakdown
from core.cause.traffic import Traffic
from core.changes.change import AnyChange
from core.changes.deploy import Deploy
from core.common.model import MINUTE
from core.watch.compare import LONGER_WARM_UP, ChangeComparison, SliceComparison
from core.watch.sides import find_sides

OVER_WITHIN = 20 * MINUTE  # of a deploy, for its failures to count as a warm-up
_LEAST_FAILURES = 10
_HARDER = 3  # times the last warm-up's error ratio
_SEEN_TO_END = 180  # seconds


class WarmUp(NamedTuple):
    seconds: float
    error_ratio: float
    is_over: bool


def find_warm_up(deploy: AnyChange, log: Sequence[AnyChange], breakdown: Breakdown | None) -> WarmUp | None:
    """The failures that a deploy's traffic has had, up to when they stopped or else to the last minute."""
    if not (breakdown and breakdown.labels):
        return None
    traffic = next(Traffic.views(breakdown))
    if not (sides := find_sides(traffic, deploy, log)):
        return None
    comparison = ChangeComparison(traffic, sides, allowance=0)
    ended = SliceComparison(comparison, {}).ended
    end = ended or traffic.ends[-1]
    events = comparison.events(comparison.new & (traffic.ends <= end))
    return WarmUp(end - sides.start, events.rate, bool(ended)) if events.excess >= _LEAST_FAILURES else None


def last_left_to_run(deploy: Deploy, history: Sequence[AnyChange]) -> Deploy | None:
    """Failures that stopped after another change may have been stopped by it."""
    for earlier in reversed(history):
        until = earlier.at + OVER_WITHIN
        is_undisturbed = until < deploy.at and not any(earlier.at < other.at <= until for other in history)
        if isinstance(earlier, Deploy) and is_undisturbed:
            return earlier
    return None


def is_like(present: WarmUp, last: WarmUp) -> bool:
    return (
        last.is_over
        and present.error_ratio < _HARDER * last.error_ratio
        and present.seconds < LONGER_WARM_UP * last.seconds + _SEEN_TO_END
    )
