"""From the values of counters to events in buckets of time.

An event belongs to the bucket in which it was first scraped. So counts add up to the same sum however the
time is cut, and history can be read in any pieces.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from core.budgets.likelihood import Floats, Indices, Mask
from core.common.model import Labels
from core.slo.labels import TARGET_LABELS

# New series may bring this much of the whole service's traffic into one bucket. With more, they are
# old counters that Prometheus has only now begun to scrape, or has given new labels.
_BELIEVABLE_BUCKETS = 3
_BELIEVABLE_SECONDS = 600
_BELIEVABLE_EVENTS = 100
_LEAST_CARRIED_OVER = 10  # a smaller counter may well end just as an unrelated one begins
_RISING_SECONDS = 180  # exporters drop a series after 5 idle minutes or more
_RISING_EVENTS = 3
_DIP = 0.9  # a backend that merges two replicas may switch to the one that is a scrape behind
LONGEST_SCRAPE_SECONDS = 300


class Rows(NamedTuple):
    labels: list[Labels]
    events: Floats  # a row for each set of labels, and a column for each bucket


@dataclass
class Points:
    """At least one point for each series and bucket that had a sample, ordered by series and then by time."""

    labels: list[Labels]
    series: Indices
    bucket: Indices
    values: Floats  # as Prometheus gave them
    events: Floats
    unexplained: Mask  # no earlier sample is known, so `events` is the counter's whole value

    def per_bucket(self, buckets: int, only: Mask) -> Floats:
        return np.bincount(self.bucket[only], self.events[only], buckets).astype(float)

    def fell(self) -> bool:
        """Whether any counter is below its value before."""
        return bool(((np.diff(self.values) < 0) & (np.diff(self.series) == 0)).any())

    def last_points(self) -> Indices:
        return np.flatnonzero(np.diff(self.series, append=-1))

    def restarts(self) -> Indices:
        """The points at which a counter has lost what it had counted, or more than a dip of it."""
        lost = self.events[1:] - np.diff(self.values)
        return np.flatnonzero((np.diff(self.series) == 0) & (lost > (1 - _DIP) * self.values[:-1])) + 1

    def each_series(self) -> Iterator["Points"]:
        return (self.where(slice(*ends)) for ends in pairwise([0, *self.last_points() + 1]))

    def where(self, kept: Mask | slice) -> "Points":
        columns = self.series, self.bucket, self.values, self.events, self.unexplained
        return Points(self.labels, *(column[kept] for column in columns))  # type: ignore[arg-type]

    def only(self, wanted: Callable[[Labels], bool]) -> "Points":
        chosen = np.array([wanted(labels) for labels in self.labels], bool)
        points = self.where(chosen[self.series])
        points.labels, points.series = (
            list(compress(self.labels, chosen)),
            (chosen.cumsum() - 1)[points.series],
        )
        return points

    def rows(self, by: Sequence[str] | None, buckets: int) -> Rows:
        """Summed by some labels, or by all that tell traffic apart."""
        keys = [()] * len(self.labels) if by == () else [identity(labels, by) for labels in self.labels]
        row_of = {key: row for row, key in enumerate(dict.fromkeys(keys))}
        cell = np.array([row_of[key] for key in keys], np.intp)[self.series] * buckets + self.bucket
        events = np.bincount(cell, self.events, len(row_of) * buckets).astype(float)
        return Rows([dict(key) for key in row_of], events.reshape(len(row_of), buckets))


def identity(labels: Labels, by: Sequence[str] | None = None) -> tuple[tuple[str, str], ...]:
    if by is None:
        return tuple([pair for pair in labels.items() if pair[0] not in ("__name__", "le")])
    return tuple([(name, labels[name]) for name in by if name in labels])


def targets_of(terms: Sequence[Points]) -> set[tuple[tuple[str, str], ...]]:
    return {identity(labels, TARGET_LABELS) for points in terms for labels in points.labels}


def growth(before: Floats, after: Floats) -> Floats:
    """A counter that fell was reset, and has counted from zero since. One that only dipped was not."""
    return np.where(after >= _DIP * before, (after - before).clip(0), after)


def increases(counters: Points) -> Points:
    first = np.diff(counters.series, prepend=-1) != 0
    events = growth(np.where(first, 0, np.roll(counters.values, 1)), counters.values)
    return Points(counters.labels, counters.series, counters.bucket, counters.values, events, first)


def running_totals(points: Points, restarted: Mask) -> Points:
    """The counters that would have had these events."""
    first = np.diff(points.series, prepend=-1) != 0
    counted = points.events.cumsum()
    before = np.maximum.accumulate(np.where(first | restarted, counted - points.events, 0))
    return Points(points.labels, points.series, points.bucket, counted - before, points.events, first)


def possible_respellings(points: Points, edges: Floats, new: Indices) -> Iterator[tuple[int, list[int]]]:
    """Each of these first points that may carry on a series which has just ended, with those series.

    The two have the same target and differ in one label, and the new one is no lower.
    """
    new = new[points.values[new] >= _LEAST_CARRIED_OVER]
    if not len(new):
        return

    def ended_before(ends: Indices, first: int) -> Indices:
        pause = edges[points.bucket[first]] - edges[points.bucket[ends] + 1]
        return np.extract(
            (points.bucket[ends] <= points.bucket[first]) & (pause < LONGEST_SCRAPE_SECONDS), ends
        )

    ends = points.last_points()
    ends = ends[
        (points.values[ends] >= _LEAST_CARRIED_OVER) & (points.bucket[ends] <= points.bucket[new].max())
    ]
    ends = ends[points.values[ends] <= points.values[new].max()]
    alike = defaultdict(list)
    for end in ends.tolist():
        for key in _less_one_label(points.labels[points.series[end]]):
            alike[key].append(end)
    for first in new.tolist():
        keys = _less_one_label(points.labels[points.series[first]])
        ends = ended_before(np.array([end for key in keys for end in alike.get(key, ())], np.intp), first)
        earlier = set(points.series[ends[points.values[ends] <= points.values[first]]].tolist())
        if earlier := earlier - {points.series[first]}:
            yield first, sorted(earlier)


def _less_one_label(labels: Labels) -> list[frozenset[tuple[str, str]]]:
    pairs = frozenset(labels.items())
    return [pairs, *(pairs - {pair} for pair in pairs if pair[0] not in TARGET_LABELS)]


def ended_while_rising(points: Points, edges: Floats) -> list[tuple[Labels, float]]:
    """The series that were still counting events when they were last scraped, each with that time."""
    ends = edges[points.bucket[points.last_points()] + 1]
    series = points.series[points.last_points()]
    age = ends[np.searchsorted(series, points.series)] - edges[points.bucket + 1]
    lately = (age < _RISING_SECONDS) & ~points.unexplained
    events = np.bincount(points.series[lately], points.events[lately], len(points.labels))
    return [
        (points.labels[n], end) for n, end in zip(series, ends, strict=True) if events[n] >= _RISING_EVENTS
    ]


def was_idle(series: Points) -> bool:
    """Whether a series, with a point a minute, was exported for a while in which it did not rise."""
    minutes = LONGEST_SCRAPE_SECONDS // 60
    is_flat = series.values[minutes:] == series.values[:-minutes]
    return bool((is_flat & (series.bucket[minutes:] - series.bucket[:-minutes] <= 2 * minutes)).any())


def without_unmeasured(
    terms: Sequence[Points], count: Points, bucket: Points, buckets: int, by: Sequence[str] | None
) -> list[Points]:
    """Leave out series for as long as they have a count, but none alike in `by` has this `le` bucket.

    Nothing says how slow those events were. The points on either side go too, as they may be only partly
    measured.
    """
    numbers: dict[tuple[tuple[str, str], ...], int] = {}

    def cells(points: Points) -> Indices:
        series = [numbers.setdefault(identity(labels, by), len(numbers)) for labels in points.labels]
        return np.array(series, np.intp)[points.series] * buckets + points.bucket

    counted = cells(count)
    missing = ~np.isin(counted, cells(bucket))
    if not missing.any():
        return list(terms)
    same_series = np.diff(count.series) == 0
    beside = np.r_[missing[1:] & same_series, False] | np.r_[False, missing[:-1] & same_series]
    return [points.where(~np.isin(cells(points), counted[missing | beside])) for points in terms]


def scraped(terms: Sequence[Points], buckets: int) -> Mask:
    return np.bincount(np.concatenate([points.bucket for points in terms]), minlength=buckets) > 0


def watched(edges: Floats, was_scraped: Mask) -> Mask:
    """Whether the service was being scraped as each bucket began."""
    last_seen = np.maximum.accumulate(np.where(was_scraped, edges[1:], -np.inf))
    return np.asarray(edges[:-1] - np.append(-np.inf, last_seen[:-1]) < LONGEST_SCRAPE_SECONDS)


def believable_first_values(edges: Floats, totals: Sequence[Points], terms: Sequence[Points]) -> Mask:
    """The buckets in which the first values of these terms' series are taken to be events just counted."""
    widths = np.diff(edges)
    buckets = len(widths)
    first_values = sum(points.per_bucket(buckets, points.unexplained) for points in terms)
    steady = sum(points.per_bucket(buckets, ~points.unexplained) for points in totals)
    traffic = np.max(steady / np.maximum(widths, 60))
    most = traffic * np.maximum(_BELIEVABLE_BUCKETS * widths, _BELIEVABLE_SECONDS) + _BELIEVABLE_EVENTS
    return watched(edges, scraped(totals, buckets)) & (first_values <= most)


def bridged(edges: Floats, events: Floats) -> Floats:
    """Spread what was first scraped after a gap over that gap. NaN before or after all data stays."""
    known = ~np.isnan(np.atleast_2d(events)).all(axis=0)
    seen = np.flatnonzero(known)
    if not len(seen) or seen[-1] - seen[0] + 1 == len(seen):
        return events
    inside = np.arange(seen[0], seen[-1] + 1)
    closer = np.searchsorted(seen, inside)
    widths = np.diff(edges)[inside]
    spread = events.copy()
    spread[..., inside] = events[..., seen[closer]] * widths / np.bincount(closer, widths)[closer]
    return spread
