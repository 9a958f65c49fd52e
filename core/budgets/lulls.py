"""Find where errors stopped and began again, scrape by scrape. By the minute, two outages run together."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from core.budgets.counts import Counts
from core.budgets.levels import LEAST_CHANGE
from core.budgets.likelihood import Floats, log_likelihood_ratio, ratio, true_runs
from core.budgets.steps import resampled

# In seconds.
_MINUTE = 60
_PLAIN_BY_THE_MINUTE = 4 * 60  # a clean spell this long needs no closer look
_SHORTEST = 20
_OUTAGE = 40  # errors that last less are a clump, and the pause after one says nothing
_BESIDE = 90  # on each side of a lull, in which the errors' own level is sought
_AROUND = 270  # on each side of a round, in which the outages that it is compared with are sought

_QUIET = 0.15  # of the error ratio on either side
_FALLEN = 0.25  # of the earlier error ratio
_FEWEST_FAILURES = 5
_TELLING_FAILURES = 10  # that a lull must have gone without
_TELLING_AFTER_A_FALL = 3
# The log-likelihood ratio of a step between two minutes. Long trouble needs more, as chance has more tries.
_UNEVEN = 2
# Trouble of so many minutes can hold two outages and a lull, and is too short to show a step.
_ALWAYS_SEARCHED = range(3, 6)


class Span(NamedTuple):
    start: float
    end: float


def span_to_search(counts: Counts, allowance: float) -> Span | None:
    """The minutes of the latest trouble that may hide a lull. None if it has held one level."""
    bad, total, edges = np.nan_to_num(counts.bad), np.nan_to_num(counts.total), counts.edges
    is_failing = (bad >= _FEWEST_FAILURES + allowance * total) & (np.diff(edges) <= _MINUTE)
    if not len(failing := np.flatnonzero(is_failing)):
        return None
    apart = edges[failing[1:]] - edges[failing[:-1] + 1] >= _PLAIN_BY_THE_MINUTE
    first, last = failing[np.r_[True, apart]][-1], failing[-1]
    if last + 1 - first in _ALWAYS_SEARCHED:
        return Span(float(edges[first]), float(edges[min(last + 4, len(bad))]))
    # The first minute, and the last of trouble that is over, are only partly of it.
    later = np.arange(first + 2, last + 1 if last == len(bad) - 1 else last)
    sides = bad[later - 1], total[later - 1], bad[later], total[later]
    low, high = np.sort([ratio(*sides[:2]), ratio(*sides[2:])], axis=0)
    is_beyond_chance = log_likelihood_ratio(*sides) > _UNEVEN + np.log1p(len(later))
    steps = later[(high > low * LEAST_CHANGE) & is_beyond_chance]
    if not len(steps):
        return None
    return Span(float(edges[max(first, steps[0] - 3)]), float(edges[min(steps[-1] + 3, len(bad))]))


def find_lulls(rounds: Counts) -> list[Span]:
    """The clean spells that follow an outage and end in more errors."""
    lulls: list[Span] = []
    for lull in _clean_spells(rounds):
        if lull.start - (lulls[-1].end if lulls else -np.inf) >= _OUTAGE and _follows_outage(lull, rounds):
            lulls.append(lull)
    return lulls


def split_at(lulls: Sequence[Span], counts: Counts, rounds: Counts) -> Counts:
    """The same events, with an edge at each end of each lull. The rounds say how a minute's are shared."""
    edges = np.union1d(counts.edges, np.ravel(lulls))
    minute = np.searchsorted(counts.edges, edges[:-1], side="right") - 1
    finer = resampled(rounds, edges)

    def shared(events: Floats, by_round: Floats) -> Floats:
        weights = np.nan_to_num(by_round).clip(0) + 1e-9 * np.diff(edges)
        return np.asarray(events[minute] * weights / np.bincount(minute, weights)[minute]).round(3)

    return Counts(edges=edges, total=shared(counts.total, finer.total), bad=shared(counts.bad, finer.bad))


def _clean_spells(rounds: Counts) -> Iterator[Span]:
    bad, total, edges = np.nan_to_num(rounds.bad).clip(0), np.nan_to_num(rounds.total), rounds.edges
    beside, around = (round(seconds / (edges[1] - edges[0])) for seconds in (_BESIDE, _AROUND))
    ratios = ratio(bad, total)
    # Of three rounds, so that one stray failure is no level.
    levels = ratio(*(np.convolve(events, np.ones(3), "same") for events in (bad, total)))
    before = np.array([levels[max(0, i - around) : i].max(initial=0) for i in range(len(bad))])
    after = np.array([levels[i + 1 : i + 1 + around].max(initial=0) for i in range(len(bad))])
    for start, stop in true_runs((bad <= 1) | (ratios <= _QUIET * np.minimum(before, after))):
        sides = slice(max(0, start - beside), start), slice(stop, stop + beside)
        if (
            edges[stop] - edges[start] < _SHORTEST
            or min(bad[side].sum() for side in sides) < _FEWEST_FAILURES
        ):
            continue
        earlier, later = (_level(bad[side], total[side]) * total[start:stop].sum() for side in sides)
        # After a steep fall the outage is surely over, and less shows that what follows is not its tail.
        least = _TELLING_AFTER_A_FALL if later < _FALLEN * earlier else _TELLING_FAILURES
        if (expected := min(earlier, later)) >= least and bad[start:stop].sum() < _QUIET * expected:
            yield Span(float(edges[start]), float(edges[stop]))


def _level(bad: Floats, total: Floats) -> float:
    """The error ratio that the typical failure came at, which clean rounds beside an outage do not lower."""
    return float(np.average(ratio((bad - 1).clip(0), total), weights=bad))


def _follows_outage(lull: Span, rounds: Counts) -> bool:
    just_before = (rounds.edges[1:] <= lull.start) & (rounds.edges[1:] > lull.start - _OUTAGE)
    scraped = just_before & (rounds.total > 0)
    return bool((rounds.bad[scraped] > 0).sum() > 2 / 3 * scraped.sum())
