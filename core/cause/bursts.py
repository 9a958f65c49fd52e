"""Cut errors into bursts, wherever a clean spell lies between them."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from core.budgets.counts import Breakdown, Counts
from core.budgets.levels import Buckets
from core.budgets.likelihood import Mask, ratio, true_runs
from core.cause.onset import RECENT, Onset
from core.cause.readings import CauseReadings

# As shares of the error ratio in a burst.
COMPARABLE = 0.3
_QUIET = 0.15
_NEGLIGIBLE = 0.01

# In failures.
_FEWEST_FAILURES = 5  # that make a burst
_OUTAGE_FAILURES = 25  # that make it an outage
_TELLING_FAILURES = 10  # that a lull must have gone without
_TELLING_IN_ONE_BUCKET = 25  # among many minutes, one is quiet by chance, but hardly the one beside a change

# In seconds.
_LATELY = 300
_LEAST_SECONDS = 60  # of a burst that is known only by the lull after it


class Burst(NamedTuple):
    """A time in which errors stayed raised, or the lull between two."""

    start: float
    end: float

    def holds(self, events: Counts | Breakdown) -> Mask:
        """Which buckets lie in it."""
        return (events.edges[1:] > self.start) & (events.edges[:-1] < self.end)


def bursts_in(readings: CauseReadings, onset: Onset | None) -> list[Burst]:
    """By the minute, and then cut again at the lulls that only the scrapes show."""
    if not (counts := readings.counts):
        return []
    bursts = find_bursts(counts, onset, readings.change_times)
    if not (lulls := readings.lulls):
        return bursts
    earlier = [Burst(start, min(end, lulls[0].start)) for start, end in bursts if start < lulls[0].start]
    between = [Burst(lull.end, following.start) for lull, following in pairwise(lulls)]
    later = [Burst(max(start, lulls[-1].end), end) for start, end in bursts if end > lulls[-1].end]
    return [
        *(earlier or [Burst(lulls[0].start - _LEAST_SECONDS, lulls[0].start)]),
        *between,
        *(later or [Burst(lulls[-1].end, float(counts.edges[-1]))]),
    ]


def find_bursts(counts: Counts, onset: Onset | None, change_times: Sequence[datetime] = ()) -> list[Burst]:
    """The trouble since an onset, cut at each lull. Levels are too coarse for this when history is short.

    With no onset, outages may have filled so much of a short history that they passed for noise. In a long
    one, bursts that pass for noise are noise.
    """
    if not onset and (counts.total[counts.edges[1:] < counts.edges[-1] - RECENT] > 0).any():
        return []
    return _bursts_since(counts, onset, change_times)


def outages_before(counts: Counts, onset: float) -> list[Burst]:
    earlier = (burst for burst in _bursts_since(counts, None) if burst.end < onset)
    return [burst for burst in earlier if np.nansum(counts.bad[burst.holds(counts)]) >= _OUTAGE_FAILURES]


def _bursts_since(counts: Counts, onset: Onset | None, change_times: Sequence[datetime] = ()) -> list[Burst]:
    buckets = Buckets.of(counts).since(onset.at if onset else counts.edges[-1] - RECENT)
    whole = [Burst(onset.at, onset.raised[-1].end)] if onset else []
    raised = buckets.ends <= (whole[0].end if whole else np.inf)
    mean_ratio = ratio(buckets.bad @ raised, buckets.total @ raised)
    latest_ratio = _latest_ratio(buckets)
    # A small outage is lost in the mean of a large one before it, so its own error ratio is tried first.
    if latest_ratio > _NEGLIGIBLE * mean_ratio:
        bursts = _cut(buckets, latest_ratio, raised, change_times)
        if len(bursts) > 1 and bursts[-1].end > buckets.ends[-1] - _LATELY:
            return bursts
    bursts = _cut(buckets, mean_ratio, raised, change_times)
    return bursts if len(bursts) > 1 else whole


def _latest_ratio(buckets: Buckets) -> float:
    """The error ratio in as few of the last failing buckets as hold enough failures to tell."""
    end = len(np.trim_zeros(buckets.bad, "b"))  # a recovery would dilute it
    bad, total = (np.cumsum(events[:end][::-1]) for events in (buckets.bad, buckets.total))
    return float(next(iter(ratio(bad, total)[bad >= _FEWEST_FAILURES]), 0))


def _cut(buckets: Buckets, error_ratio: float, raised: Mask, change_times: Sequence[datetime]) -> list[Burst]:
    """The bursts that fail at about this error ratio, or more."""
    bad, total, starts, ends = buckets.bad, buckets.total, buckets.starts, buckets.ends

    def ratio_in(run: slice) -> float:
        return float(ratio(bad[run].sum(), total[run].sum()))

    def is_lull(earlier: slice, later: slice) -> bool:
        between = slice(earlier.stop, later.start)
        expected = min(ratio_in(earlier), ratio_in(later)) * total[between].sum()
        may_be_chance = between.stop - between.start == 1 and not any(
            starts[earlier.stop - 1] < at.timestamp() < ends[later.start] for at in change_times
        )
        least = _TELLING_IN_ONE_BUCKET if may_be_chance else _TELLING_FAILURES
        return bool(expected >= least and bad[between].sum() < _QUIET * expected)

    runs: list[slice] = []
    for start, stop in true_runs(bad > total * _QUIET * error_ratio):
        run = slice(start, stop)
        is_rising = stop == len(bad) and raised[start]
        if bad[run].sum() < _FEWEST_FAILURES and not is_rising:
            continue
        if runs and not raised[start] and ratio_in(run) < COMPARABLE * error_ratio:
            continue
        runs.append(slice(runs.pop().start, stop) if runs and not is_lull(runs[-1], run) else run)
    return [Burst(float(starts[run.start]), float(ends[run.stop - 1])) for run in runs]
