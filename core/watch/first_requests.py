"""With no old version left, only its first seconds tell a bad deploy from a dependency that then fails."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from core.budgets.counts import Breakdown
from core.budgets.likelihood import Floats
from core.cause.deploy import span
from core.cause.traffic import Traffic
from core.changes.change import AnyChange
from core.changes.judgement import Judgement
from core.slo.slo import Slo
from core.watch.compare import ChangeComparison, SliceComparison
from core.watch.judge import describe_failures, excused, takes_effect
from core.watch.sides import find_sides

# In seconds.
_STEP = 10
_STEPS_BEFORE = 120  # a deploy may be reported after its first pod has begun to serve
_BASELINE = 900
_FIRST_SECONDS = 30

_SHOWN = 5  # failures that the first requests must be enough for
_ALIKE = 0.5  # of the rate at which later requests fail


def plan_seconds(change: AnyChange, until: datetime) -> Floats:
    start, end = int(change.at.timestamp()) - _STEPS_BEFORE, int(until.timestamp())
    return np.concatenate([np.arange(start - _BASELINE, start, 60.0), np.arange(start, end, _STEP), [end]])


def weigh(
    bad: Judgement,
    deploy: AnyChange,
    log: Sequence[AnyChange],
    slo: Slo,
    breakdown: Breakdown | None,
    callees_are_well: bool,
) -> Judgement:
    """Confirm or excuse a verdict that rests on timing. `breakdown` has the steps of `plan_seconds`."""
    by_timing = bad.replace(reason=f"{bad.reason} Only the timing points at it.")
    if not (breakdown and breakdown.labels):
        return by_timing
    traffic, [where] = next(Traffic.views(breakdown)), bad.slices
    sides = find_sides(traffic, deploy, log)
    if not sides or any(value not in traffic.table.values.get(name, ()) for name, value in where.items()):
        return by_timing
    part = SliceComparison(ChangeComparison(traffic, sides, allowance=0), where)
    if not part.onset:
        if not _fails_at_once(part):
            return by_timing
        return bad.replace(
            from_first_requests=True, reason=f"{bad.reason} It failed from its first requests."
        )
    # The first whole minute hid a clean start, and diluted the error ratio with it.
    failures, clean_seconds = describe_failures(deploy, slo, part), part.onset - sides.start
    ran_well = f"first ran well for about {span(clean_seconds)}"
    if clean_seconds > max(_FIRST_SECONDS, takes_effect(deploy, sides, callees_are_well)):
        return excused(bad.replace(reason=failures), f"it {ran_well}, and no old version is left to compare")
    # A shorter wait may be only the rollout and the next scrape, so it does not show that it ran well.
    ran_cleanly = bool(clean_seconds > _FIRST_SECONDS)
    start = f"though it {ran_well}" if ran_cleanly else f"from about {span(clean_seconds)} after it landed"
    return bad.replace(reason=f"{failures}, {start}. Only the timing points at it.", ran_cleanly=ran_cleanly)


def _fails_at_once(part: SliceComparison) -> bool:
    comparison, traffic = part.whole, part.whole.traffic
    cells = comparison.new & part.rows
    served, rate = (traffic.total * cells).sum(axis=0), comparison.events(cells).rate
    are_enough = served.cumsum() * rate >= _SHOWN
    start, end = traffic.starts[(served > 0).argmax()], traffic.ends[are_enough.argmax()]
    first = comparison.events(cells & (traffic.ends <= end))
    return bool(are_enough.any() and end - start <= _FIRST_SECONDS and first.rate >= _ALIKE * rate)
