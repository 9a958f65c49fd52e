"""Keep a target that is not scraped from making failures, or hiding them, if it exports only one side.

It may be down, or at work unseen, and counts cannot tell which. So the present is unknown while its share is
what is short. If it comes back with that share lost, only the failures beyond the share are counted.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from core.budgets.counts import Counts
from core.budgets.likelihood import Floats
from core.budgets.targets import Absence, Side
from core.common.model import Labels

_MINUTE = 60
_A_FEW = 6  # buckets
_SCRAPES_TO_SETTLE = 2  # after a gap, until every target has been scraped again
# How much of a target's share may be short, for that share to be the reason.
_LEAST_OF_SHARE = 0.3
_MOST_OF_SHARE = 1.4
_DEVIATIONS = 3


class Unscraped(NamedTuple):
    labels: Labels
    since: float


class Reconciled(NamedTuple):
    bad: Floats
    unscraped: Unscraped | None  # a target for lack of which the present is not known
    returned: Unscraped | None  # the last whose share was left out, and when it came back
    pauses: list[int]  # the buckets in which an absence began or ended


class _Away(NamedTuple):
    absence: Absence
    sign: int  # of the failures that its missing events make: 1 for `good`, -1 for `total`
    end: int  # the first bucket that it no longer disturbs
    missing: Floats  # the events that its share would be, in every bucket


def reconciled(of_total: Side, of_good: Side, counts: Counts, complete: int | None) -> Reconciled:
    """`complete` is how many buckets are complete, if the counts reach the present."""
    edges, bad = counts.edges, counts.bad.copy()
    # The minute in progress may hold one side's scrape and not yet the other's.
    whole = int(np.searchsorted(edges, edges[complete] // _MINUTE * _MINUTE)) if complete else len(bad)
    scrape_seconds = max(of_total.scrape_seconds, of_good.scrape_seconds)
    every = [*_aways(counts, of_good, 1, whole), *_aways(counts, of_total, -1, whole)]
    aways = sorted(
        (away for away in every if not _was_covered(away, bad, scrape_seconds)),
        key=lambda away: away.absence.last,
    )
    gone = [away for away in aways if away.absence.back is None] if complete else []
    ended = [away for away in aways if away.absence.back is not None]
    while gone and not _is_their_share(gone, ended, counts, whole, scrape_seconds):
        del gone[0]

    a_minute = np.median((counts.total * _MINUTE / np.diff(edges))[counts.total > 0].tolist() or 0)
    skew = _DEVIATIONS * np.sqrt(a_minute)  # the most events between the two sides' scrapes
    unscraped = returned = None
    for group in _overlapping([*ended, *gone]):
        first, end = group[0].absence.last, max(away.end for away in group)
        if still_gone := [away.absence for away in group if away.absence.back is None]:
            unscraped = Unscraped(still_gone[0].labels, edges[first])
            continue
        lost = [away for away in group if away.absence.is_lost]
        # A whole backlog of good events needs no help: it cancels the failures before it.
        if (lost or any(away.sign < 0 for away in group)) and _settle(bad, lost, slice(first, end), skew):
            returned = Unscraped(lost[-1].absence.labels, edges[end])
    pauses = [bucket for away in every for bucket in (away.absence.last, away.absence.back) if bucket]
    return Reconciled(bad, unscraped, returned, pauses)


def _aways(counts: Counts, side: Side, sign: int, buckets: int) -> Iterator[_Away]:
    edges = counts.edges
    traffic = np.nan_to_num(counts.total if sign > 0 else counts.total - counts.bad)
    for absence in side.absences(buckets):
        settled = edges[(absence.back or buckets - 1) + 1] + _SCRAPES_TO_SETTLE * side.scrape_seconds
        end = min(buckets, int(np.searchsorted(edges, settled, "right")) - 1)
        missing = np.zeros(len(traffic))
        missing[absence.last + 1 : end] = absence.share * traffic[absence.last + 1 : end]
        yield _Away(absence, sign, end, missing)


def _was_covered(away: _Away, bad: Floats, scrape_seconds: float) -> bool:
    """Whether nothing was short at first, so that the target had stopped and the others took over."""
    first = away.absence.last + 1
    at_first = slice(first, min(away.absence.back or away.end, first + _A_FEW))
    if scrape_seconds > _MINUTE and len(bad[at_first]) < _A_FEW:
        return False
    return bool(abs(bad[at_first].sum()) < _LEAST_OF_SHARE * away.missing[at_first].sum())


def _is_their_share(
    gone: Sequence[_Away], ended: Sequence[_Away], counts: Counts, end: int, scrape_seconds: float
) -> bool:
    """Whether about the share of the missing targets has been short, all along and lately."""
    first, sign = gone[0].absence.last + 1, gone[0].sign
    aways = [*gone, *(away for away in ended if away.absence.is_lost)]
    missing = np.sum([away.missing for away in aways if away.sign == sign], axis=0)
    if first >= end:
        return True
    for buckets in (slice(first, end), slice(max(first, end - _A_FEW), end)):
        short, expected = sign * np.nansum(counts.bad[buckets]), missing[buckets].sum()
        # With scrapes over a minute apart, a minute has some targets' events twice and others' not at all.
        rate = np.nansum(counts.total[buckets]) / np.diff(counts.edges)[buckets].sum()
        uneven = rate * scrape_seconds if scrape_seconds > _MINUTE else 0
        if not _LEAST_OF_SHARE * expected - uneven < short <= _most(expected) + uneven:
            return False
    return True


def _overlapping(aways: Sequence[_Away]) -> Iterator[list[_Away]]:
    group: list[_Away] = []
    for away in sorted(aways, key=lambda away: away.absence.last):
        if group and away.absence.last >= max(other.end for other in group):
            yield group
            group = []
        group.append(away)
    if group:
        yield group


def _settle(bad: Floats, lost: Sequence[_Away], buckets: slice, skew: float) -> float:
    """Leave in these buckets only what the lost shares cannot explain. Returns how much they do."""
    of_total, of_good = (
        _most(sum(away.missing.sum() for away in lost if away.sign == sign)) for sign in (-1, 1)
    )
    window, later = bad[buckets], bad[buckets.stop :]
    short = np.nansum(window)
    excused = float(np.clip(short, -of_total, of_good))
    weights = (np.sign(short) * window).clip(0)
    window[:] = (short - excused) * weights / (np.nansum(weights) or 1)
    # What a worker takes from a queue afterwards is the same share again.
    made_up = (np.maximum.accumulate(-np.nancumsum(later)) - skew).clip(0, max(0, excused))
    later += np.diff(made_up, prepend=0)
    return excused


def _most(expected: float) -> float:
    return float(_MOST_OF_SHARE * expected + _DEVIATIONS * np.sqrt(expected))
