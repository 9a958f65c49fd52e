"""Tell the same trouble coming and going from a new outage that follows an old one."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from core.budgets.counts import Breakdown, Counts
from core.budgets.likelihood import Floats, log_likelihood_ratio, ratio
from core.cause.bursts import COMPARABLE, Burst, bursts_in, outages_before
from core.cause.deploy import ONSET_SLACK, SOON
from core.cause.explain import find_cause
from core.cause.onset import RECENT, find_onset
from core.cause.readings import CauseReadings
from core.cause.traffic import Traffic, summed
from core.changes.judgement import replacements

Events = TypeVar("Events", Counts, Breakdown)

_OUTAGE = 3  # times the error ratio in a lull
_RECENT_OUTAGES = 3 * 3600  # seconds
_UNLIKE = 1.4  # times an error ratio
_SHORT_LULL = 120  # seconds
_SHARED = 0.7  # two bursts are alike if this share of their failures falls on the same traffic
_BEYOND_CHANCE = 5  # a log-likelihood ratio, to which each value of a label adds 1
_CHANGE_SLACK = 120  # seconds around a lull in which a change may have ended one burst or begun the next


def lull_after_other_outage(
    readings: CauseReadings, starts_elsewhere: Callable[[Burst], bool]
) -> Burst | None:
    """The lull after the latest burst that would pass for the start of the present trouble, and is not."""
    if not readings.counts:
        return None
    bursts = bursts_in(readings, find_onset(readings.counts))
    if len(bursts) == 1:  # the onset of one slice can reach further back than the whole service's
        bursts = [*outages_before(readings.counts, bursts[0].start), *bursts]
    alike = bursts[-1:]
    for burst in reversed(bursts[:-1]):
        if _fail_apart(readings.breakdown, burst, bursts[-1]) or starts_elsewhere(burst):
            break
        alike.insert(0, burst)

    def lull_before(last: int) -> Burst | None:
        """The lull before so many of the last bursts."""
        return Burst(bursts[-last - 1].end, bursts[-last].start) if len(bursts) > last else None

    is_one_trouble = _comes_and_goes(readings, readings.counts, alike, lull_before(len(alike)))
    return lull_before(len(alike) if is_one_trouble else 1)


def _comes_and_goes(
    readings: CauseReadings, counts: Counts, bursts: Sequence[Burst], lull: Burst | None
) -> bool:
    """Whether bursts that fail in the same place are one trouble. `lull` is the one before the first."""
    peaks = [np.nanmax(ratio(counts.bad, counts.total)[burst.holds(counts)], initial=0) for burst in bursts]
    # Peaks can be compared closely only after a lull that the scrapes show, as no clean seconds dilute them.
    if len(bursts) > 1 and any(lull.end == bursts[-1].start for lull in readings.lulls):
        is_unlike = max(peaks[-2:]) > _UNLIKE * min(peaks[-2:])
        if is_unlike and _changed_between(readings, *bursts[-2:]):
            return False  # something changed, and so did the errors
        if not is_unlike and _began_with_changes_still_in_place(readings, bursts[0]):
            return True  # nobody has mended it, so it only paused
    # If errors also come and go with no change, a change between two bursts is a coincidence.
    if all(_changed_between(readings, *pair) for pair in pairwise(bursts)):
        return False
    if any(-SOON < at.timestamp() - bursts[0].start < ONSET_SLACK for at in readings.change_times):
        return True
    # A new burst has too few errors to show that it differs, so with no change it takes a pattern to link it.
    if len(bursts) > 2 and peaks[-1] > COMPARABLE * np.median(peaks[:-1]):
        return True
    # A slow rollout or a leak shows well after its deploy, which the search for a cause allows for.
    earlier = [
        deploy for deploy in readings.deploys or () if 0 < bursts[0].start - deploy.at.timestamp() < RECENT
    ]
    if not earlier:
        return False
    return find_cause(without_outages_before(readings, lull) if lull else readings).change in earlier


def without_outages_before(readings: CauseReadings, lull: Burst) -> CauseReadings:
    """The readings as they would be had errors been no higher than in this lull for the hours before it."""

    def without_outages(events: Events) -> Events:
        bad, total = (np.nansum(np.atleast_2d(side), axis=0) for side in (events.bad, events.total))
        in_lull, ends = lull.holds(events), events.edges[1:]
        recent = (ends > lull.start - _RECENT_OUTAGES) & (ends <= lull.end)
        ratios = ratio(bad, total)
        quiet = np.median(ratios[in_lull]) if in_lull.any() else 0
        # A short lull may hold the tail of the outage, or one stray failure in few events.
        if in_lull.sum() == 1 or (in_lull.any() and lull.end - lull.start < _SHORT_LULL):
            quiet = min(quiet, np.quantile(ratios[recent | in_lull], 0.25))
        normal = quiet * total
        outage = recent & (bad > _OUTAGE * normal)
        return events.replace(bad=events.bad * np.where(outage, ratio(normal, bad), 1))

    counts, breakdown = readings.counts, readings.breakdown
    return readings.replace(
        counts=counts and without_outages(counts), breakdown=breakdown and without_outages(breakdown)
    )


def _began_with_changes_still_in_place(readings: CauseReadings, burst: Burst) -> bool:
    later_changes = [
        replacements(change, log)
        for log in readings.change_logs
        for change in log
        if abs(change.at.timestamp() - burst.start) < ONSET_SLACK
        and change.at.timestamp() < burst.end - _CHANGE_SLACK / 4  # a later one may be what ended it
    ]
    return bool(later_changes) and not any(later_changes)


def _changed_between(readings: CauseReadings, earlier: Burst, later: Burst) -> bool:
    """A rollback ended the first, or a new change began the second."""
    times = [at.timestamp() for at in readings.change_times]
    # The change that began the first burst did not also end it.
    began_it = [at for at in times if abs(at - earlier.start) < ONSET_SLACK]
    settled = min(began_it, key=lambda at: abs(at - earlier.start), default=np.inf) + _CHANGE_SLACK / 4
    first = max(earlier.end - _CHANGE_SLACK, min(settled, earlier.start + _CHANGE_SLACK))
    return any(first < at < later.start + _CHANGE_SLACK / 2 for at in times)


def _fail_apart(breakdown: Breakdown | None, earlier: Burst, later: Burst) -> bool:
    """Whether their failures differ in some label, or in their status."""
    if not (breakdown and breakdown.labels):
        return False
    periods = np.array([earlier.holds(breakdown), later.holds(breakdown)]).T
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
