"""The same search for events that are known one by one, such as an agent's runs."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from core.cause.explain import find_cause
from core.deploy import Deploy
from core.evidence import Cause
from core.model import Labels, moment
from core.readings import Breakdown, Counts, Readings

_MOST_BUCKETS = 200


def explain_events(
    events: Sequence[tuple[datetime, Labels, bool]],
    deploys: Sequence[Deploy] | None,
    status: str | None = None,
) -> Cause | None:
    """Each event is its time, its labels and whether it failed. The label `status` only says how it failed."""
    failed = np.array([failed for _, _, failed in events], float)
    if not failed.any():
        return None
    times = np.array([at.timestamp() for at, _, _ in events])
    starts = np.unique(times)
    starts = starts[:: 1 + len(starts) // _MOST_BUCKETS]
    edges = np.r_[starts, times.max() + np.median(np.diff(starts) if len(starts) > 1 else 60)]
    row_of: dict[tuple[tuple[str, str], ...], int] = {}
    rows = [row_of.setdefault(tuple(sorted(labels.items())), len(row_of)) for _, labels, _ in events]
    total, bad = np.zeros((2, len(row_of), len(starts)))
    cells = rows, np.searchsorted(starts, times, "right") - 1
    np.add.at(total, cells, 1)
    np.add.at(bad, cells, failed)
    breakdown = Breakdown(
        edges=edges,
        labels=tuple({name: value for name, value in key if name != status} for key in row_of),
        statuses=tuple(dict(key).get(status or "", "") for key in row_of),
        total=total,
        bad=bad,
    )
    counts = Counts(edges=edges, total=total.sum(axis=0), bad=bad.sum(axis=0))
    known = None if deploys is None else tuple(deploys)
    return find_cause(Readings(at=moment(edges[-1]), counts=counts, breakdown=breakdown, deploys=known))
