"""When `good` and `total` come from different targets, what is not scraped on one side looks like failure.

That is all of a target's events while it is not being scraped, and those after its last scrape when it ends.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from core.budgets.counters import LONGEST_SCRAPE_SECONDS, Points, identity
from core.budgets.likelihood import Floats, Indices, Mask
from core.common.model import Labels
from core.slo.labels import TARGET_LABELS

_NEARBY = 3  # buckets on either side, in which a target's usual rate is looked for
_SCRAPES_TO_WAIT = 2
_USUAL_BUCKETS = 60
_BUSY_BUCKETS = 0.75  # a quantile, since a target that keeps crashing is idle in some
_SURGE_SECONDS = 600  # for so long, a rollout may run new pods beside the old ones
_WHOLE_BACKLOG = 0.7  # of what a target would have counted at its usual rate


class Target(NamedTuple):
    labels: Labels
    scraped: Indices  # buckets, as are the restarts
    events: Floats  # in every bucket, without its counters' first values
    rates: Floats  # events a second in each scraped bucket but the first
    restarts: Indices
    is_new: bool

    def rate_near(self, bucket: int) -> float:
        """0 if it was scraped only once."""
        place = int(np.searchsorted(self.scraped[1:], bucket))
        return float(self.rates[max(0, place - _NEARBY) : place + _NEARBY].max(initial=0))

    def usual_rate(self, bucket: int) -> float:
        rates = self.rates[: np.searchsorted(self.scraped[1:], bucket, "right")][-_USUAL_BUCKETS:]
        return float(np.quantile(rates, _BUSY_BUCKETS)) if len(rates) else 0


class Absence(NamedTuple):
    labels: Labels
    share: float  # of its side's events
    last: int  # the bucket in which the target was last scraped
    back: int | None  # the one in which it was scraped again, or another in its place
    is_lost: bool = True  # no counter says what it counted meanwhile, as after a restart


class Side:
    """The targets that export `good`, or those that export `total`."""

    def __init__(self, terms: Sequence[Points], edges: Floats, lead: int, scrape_seconds: float) -> None:
        """A target that is first seen in the `lead` buckets was already running."""
        self._edges, self.scrape_seconds = edges, _scrape_interval(terms, edges, scrape_seconds)
        by_target = defaultdict(list)
        for points in terms:
            for series in points.each_series():
                by_target[identity(points.labels[series.series[0]], TARGET_LABELS)].append(series)
        self._targets = [self._target(dict(key), series, lead) for key, series in by_target.items()]

    def without_turnover(self, bad: Floats) -> Floats:
        """Leave out the failures, or the surplus, that each beginning or end of a process can explain."""
        bad, edges = bad.copy(), self._edges
        for bucket, most in sorted(self._turnover()):
            # A process works before its first scrape, and after its last.
            first = np.searchsorted(edges[1:], edges[bucket + 1] - self.scrape_seconds)
            last = np.searchsorted(edges, edges[bucket + 1] + _SCRAPES_TO_WAIT * self.scrape_seconds)
            window = bad[first:last]
            window -= np.diff(np.nancumsum(window).clip(-most, most), prepend=0)
        return bad

    def absences(self, buckets: int) -> Iterator[Absence]:
        """Each time that a target missed scrapes with none in its place, in so many buckets."""
        edges, running = self._edges, np.zeros(len(self._edges) - 1, int)
        for target in self._targets:
            first = target.scraped[0] if self._missed_a_scrape(0, target.scraped[0]) else 0
            running[first : target.scraped[-1] + 1] += 1
        for target in self._targets:
            lasts, backs = target.scraped[:-1], target.scraped[1:]
            paused = self._missed_a_scrape(lasts, backs)
            for last, back in zip(lasts[paused].tolist(), backs[paused].tolist(), strict=True):
                usual = target.usual_rate(last) * (edges[back] - edges[last + 1])
                is_lost = back in target.restarts or target.events[back] < _WHOLE_BACKLOG * usual
                if last < buckets:
                    yield Absence(
                        target.labels,
                        self._share(target, last),
                        last,
                        back if back < buckets else None,
                        is_lost,
                    )
            if (last := int(target.scraped[-1])) < buckets:
                surge = min(last, int(np.searchsorted(edges, edges[last] - _SURGE_SECONDS)))
                replaced = (
                    last + 1 + np.flatnonzero(running[last + 1 : buckets] >= running[surge : last + 1].min())
                )
                back = int(replaced[0]) if len(replaced) else None
                if self._missed_a_scrape(last, back or buckets):
                    yield Absence(target.labels, self._share(target, last), last, back)

    def has_newcomer(self) -> bool:
        """Whether a target was not yet being scraped at the start."""
        return any(self._missed_a_scrape(0, target.scraped[0]) for target in self._targets)

    def turnover(self) -> list[int]:
        """The buckets in which a process began or ended."""
        return [bucket for bucket, _ in self._turnover()]

    def _share(self, target: Target, last: int) -> float:
        """Its share of its side's events, up to the bucket in which it was last scraped."""
        running = [
            other for other in self._targets if other.scraped[0] <= last <= other.scraped[-1] + _NEARBY
        ]
        whole = sum(other.usual_rate(last) for other in running)
        return target.usual_rate(last) / whole if target.usual_rate(last) else 1 / len(running)

    def _missed_a_scrape(self, last: Indices | int, back: Indices | int) -> Mask:
        return np.asarray(self._edges[back] - self._edges[last + 1] >= self.scrape_seconds)

    def _turnover(self) -> Iterator[tuple[int, float]]:
        """Each bucket in which a process began or ended, with its events in one scrape interval."""
        usual = max((np.median(target.rates) for target in self._targets if len(target.rates)), default=0)
        for target in self._targets:
            began = [target.scraped[0]] if target.is_new else []
            ended = [target.scraped[-1]] if self._has_ended(target, len(self._edges) - 1) else []
            for bucket in (*began, *ended, *target.restarts, *target.restarts):  # a restart is both
                rate = target.rate_near(bucket) if len(target.rates) else usual
                yield bucket, rate * self.scrape_seconds

    def _has_ended(self, target: Target, buckets: int) -> bool:
        return bool(self._missed_a_scrape(target.scraped[-1], buckets))

    def _target(self, labels: Labels, series: Sequence[Points], lead: int) -> Target:
        scraped = np.unique(np.concatenate([points.bucket for points in series]))
        events = np.zeros(len(self._edges))
        for points in series:
            np.add.at(events, points.bucket[1:], points.events[1:])
        seconds = np.diff(self._edges[scraped + 1]).clip(self.scrape_seconds)
        restarts = np.unique(np.concatenate([points.bucket[points.restarts()] for points in series]))
        is_new = scraped[0] >= lead and all(points.unexplained[0] for points in series)
        return Target(labels, scraped, events, events[scraped[1:]] / seconds, restarts, is_new)


def _scrape_interval(terms: Sequence[Points], edges: Floats, estimate: float) -> float:
    """The estimate comes from five minutes of samples, too few if scrapes are over a minute apart."""
    steps = [np.diff(edges[points.bucket + 1])[np.diff(points.series) == 0] for points in terms]
    seconds = np.concatenate([[], *steps])
    seconds = seconds[(seconds > 0) & (seconds <= LONGEST_SCRAPE_SECONDS)]
    if not len(seconds):
        return estimate
    usual = float(np.median(seconds))
    return usual if usual > 60 else min(estimate, 60)
