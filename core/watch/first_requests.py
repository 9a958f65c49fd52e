"""With no old version left, only its first seconds tell a bad deploy from a dependency that then fails."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from core.budgets.counts import Breakdown
from core.budgets.likelihood import Floats
from core.cause.traffic import Traffic
from core.changes.change import AnyChange
from core.common.model import Labels
from core.watch.compare import ChangeComparison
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


def fails_from_first_requests(
    deploy: AnyChange, log: Sequence[AnyChange], breakdown: Breakdown, where: Labels
) -> bool:
    """`breakdown` has the steps of `plan_seconds`, and `where` is the slice that fails."""
    traffic = next(Traffic.views(breakdown))
    sides = find_sides(traffic, deploy, log)
    if not sides or any(value not in traffic.table.values.get(name, ()) for name, value in where.items()):
        return False
    comparison = ChangeComparison(traffic, sides, allowance=0)
    cells = comparison.new & traffic.table.rows(where)[:, None]
    served, rate = (traffic.total * cells).sum(axis=0), comparison.events(cells).rate
    are_enough = served.cumsum() * rate >= _SHOWN
    start, end = traffic.starts[(served > 0).argmax()], traffic.ends[are_enough.argmax()]
    first = comparison.events(cells & (traffic.ends <= end))
    return bool(are_enough.any() and end - start <= _FIRST_SECONDS and first.rate >= _ALIKE * rate)
