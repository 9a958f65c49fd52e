"""The burn rate since the error ratio last changed, and how far it can be trusted."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from core.budget import History
from core.cause.likelihood import dispersion
from core.cause.onset import last_change
from core.readings import Counts

_LONGEST = 6 * 3600
_SIGMAS = 3


class Pace(NamedTuple):
    rate: float
    since: float
    failures: float
    at_least: float  # the lowest rate that chance could have made look like this one


def find_pace(history: History) -> Pace | None:
    counts = history.counts
    first = int(np.searchsorted(counts.edges[:-1], history.end - _LONGEST))
    recent = Counts(edges=counts.edges[first:], total=counts.total[first:], bad=counts.bad[first:])
    since = last_change(recent) or float(recent.edges[0])
    rate = history.burn_rate(since, history.end)
    if rate is None:
        return None
    failures = float(history.bad(since, history.end))
    return Pace(
        rate,
        since,
        failures,
        rate * surely(failures / dispersion(recent.bad.clip(max=recent.total), recent.total)),
    )


def surely(failures: float) -> float:
    """The share of a count that is beyond chance. The square root of a Poisson count has a deviation of ½."""
    return max(0, 1 - _SIGMAS / 2 / sqrt(failures)) ** 2 if failures > 0 else 0
