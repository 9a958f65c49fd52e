"""Tell the same trouble coming and going from a new outage that follows an old one."""

from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from core.budgets.counts import Breakdown, Counts
from core.budgets.levels import Buckets
from core.budgets.likelihood import Floats, log_likelihood_ratio, ratio, true_runs
from core.cause.onset import Onset, find_onset
from core.cause.readings import CauseReadings
from core.cause.traffic import Traffic, summed

Events = TypeVar("Events", Counts, Breakdown)

_QUIET = 0.15  # of the error ratio in a burst
_COMPARABLE = 0.3  # of the same
_TELLING_FAILURES = 10
_TELLING_IN_ONE_BUCKET = 40  # among many minutes, one is quiet by chance, but hardly the one beside a change
_OUTAGE = 3  # times the error ratio in a lull
_RECENT_OUTAGES = 3 * 3600  # seconds
_SHARED = 0.5  # two bursts are alike if this share of their failures falls on the same traffic
_BEYOND_CHANCE = 5  # a log-likelihood ratio, to which each value of a label adds 1
_CHANGE_SLACK = 120  # seconds around a lull in which a change may have ended one burst or begun the next


class Burst(NamedTuple):
    """A time in which errors stayed raised, or the lull between two."""

    start: float
    end: float


def find_bursts(counts: Counts, onset: Onset, change_times: Sequence[datetime] = ()) -> list[Burst]:
    """The trouble since an onset, cut at each lull. Levels are too coarse for this when history is short."""
    buckets = Buckets.of(counts)
    first = int(np.searchsorted(buckets.ends, onset.at, "right"))
    bad, total = buckets.bad[first:], buckets.total[first:]
    starts, ends = buckets.starts[first:], buckets.ends[first:]
    raised = ends <= onset.raised[-1].end
    is_high = bad > total * _QUIET * ratio(bad @ raised, total @ raised)

    def is_lull(earlier: slice, later: slice) -> bool:
        between = slice(earlier.stop, later.start)
        expected = (
            min(ratio(bad[run].sum(), total[run].sum()) for run in (earlier, later)) * total[between].sum()
        )
        may_be_chance = between.stop - between.start == 1 and not any(
            starts[earlier.stop - 1] < at.timestamp() < ends[later.start] for at in change_times
        )
        least = _TELLING_IN_ONE_BUCKET if may_be_chance else _TELLING_FAILURES
        return bool(expected >= least and bad[between].sum() < _QUIET * expected)

    runs: list[slice] = []
    for start, stop in true_runs(is_high):
        run = slice(start, stop)
        if (
            runs
            and not raised[start]
            and not _is_a_burst(bad[run], total[run], bad[runs[-1]], total[runs[-1]])
        ):
            continue
        runs.append(slice(runs.pop().start, stop) if runs and not is_lull(runs[-1], run) else run)
    bursts = [Burst(float(starts[run.start]), float(ends[run.stop - 1])) for run in runs]
    return bursts if len(bursts) > 1 else [Burst(onset.at, onset.raised[-1].end)]


def _is_a_burst(bad: Floats, total: Floats, earlier_bad: Floats, earlier_total: Floats) -> bool:
    """Whether errors that came after the last raised level are enough to be a burst."""
    earlier = ratio(earlier_bad.sum(), earlier_total.sum())
    return bool(bad.sum() >= _TELLING_FAILURES and ratio(bad.sum(), total.sum()) > earlier * _COMPARABLE)


def lull_after_other_outage(
    readings: CauseReadings, starts_elsewhere: Callable[[Burst], bool]
) -> Burst | None:
    """The lull after the latest burst that would pass for the start of the present trouble, and is not."""
    if not (readings.counts and (onset := find_onset(readings.counts))):
        return None
    bursts = find_bursts(readings.counts, onset, readings.change_times)
    present = bursts[-1]
    # If errors also come and go with no change, a change between two bursts is a coincidence.
    follows_changes = all(_changed_between(readings, *pair) for pair in pairwise(bursts))
    for burst, following in reversed([*pairwise(bursts)]):
        if follows_changes or _fail_apart(readings.breakdown, burst, present) or starts_elsewhere(burst):
            return Burst(burst.end, following.start)
    return None


def without_outages_before(readings: CauseReadings, lull: Burst) -> CauseReadings:
    """The readings as they would be had errors been no higher than in this lull for the hours before it."""

    def without_outages(events: Events) -> Events:
        bad, total = (np.nansum(np.atleast_2d(side), axis=0) for side in (events.bad, events.total))
        starts, ends = events.edges[:-1], events.edges[1:]
        in_lull = (ends > lull.start) & (starts < lull.end)
        recent = (ends > lull.start - _RECENT_OUTAGES) & (ends <= lull.end)
        ratios = ratio(bad, total)
        quiet = np.median(ratios[in_lull]) if in_lull.any() else 0
        if in_lull.sum() == 1:  # a lone bucket may hold the tail of the outage
            quiet = min(quiet, np.quantile(ratios[recent | in_lull], 0.25))
        normal = quiet * total
        outage = recent & (bad > _OUTAGE * normal)
        return events.replace(bad=events.bad * np.where(outage, ratio(normal, bad), 1))

    counts, breakdown = readings.counts, readings.breakdown
    return readings.replace(
        counts=counts and without_outages(counts), breakdown=breakdown and without_outages(breakdown)
    )


def _changed_between(readings: CauseReadings, earlier: Burst, later: Burst) -> bool:
    """A rollback ended the first, or a new change began the second."""
    first = max(earlier.end - _CHANGE_SLACK, earlier.start + _CHANGE_SLACK)
    return any(first < at.timestamp() < later.start + _CHANGE_SLACK / 2 for at in readings.change_times)


def _fail_apart(breakdown: Breakdown | None, earlier: Burst, later: Burst) -> bool:
    """Whether their failures differ in some label, or in their status."""
    if not (breakdown and breakdown.labels):
        return False
    starts, ends = breakdown.edges[:-1], breakdown.edges[1:]
    periods = np.array([(ends > burst.start) & (starts < burst.end) for burst in (earlier, later)]).T
    for traffic in Traffic.views(breakdown):
        for label in traffic.table.telling:
            # Pods come and go, so only the values that served in both can be compared.
            in_both = (traffic.served(label) @ periods > 0).all(axis=1)
            if _differ(traffic.failed(label)[in_both] @ periods):
                return True
    if not breakdown.statuses:
        return False
    names, status = np.unique(breakdown.statuses, return_inverse=True)
    return _differ(summed(status, len(names), np.nan_to_num(breakdown.bad) @ periods))


def _differ(failures: Floats) -> bool:
    """`failures` has a row for each value of a label, and a column for each burst."""
    totals = failures.sum(axis=0)
    shares = ratio(failures, totals)
    leaning = (shares[:, 0] > shares[:, 1]) @ failures
    evidence = log_likelihood_ratio(leaning[0], totals[0], leaning[1], totals[1])
    return bool(shares.min(axis=1).sum() < _SHARED and evidence > _BEYOND_CHANCE + failures.any(axis=1).sum())
