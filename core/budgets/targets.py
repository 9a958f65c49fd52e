"""When `good` and `total` come from different targets, what is not scraped on one side looks like failure.

That is all of a target's events while it is not being scraped, and those after its last scrape when it ends.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from core.budgets.counters import Points, identity
from core.budgets.likelihood import Floats, Indices
from core.common.model import Labels
from core.slo.labels import TARGET_LABELS

_NEARBY = 3  # buckets on either side, in which a target's usual rate is looked for
_SCRAPES_TO_WAIT = 2
_A_FEW = 5  # buckets
_SURGE_SECONDS = 600  # for so long, a rollout may run new pods beside the old ones
_DRIFT = 0.6  # of a target's share of the traffic


class Target(NamedTuple):
    labels: Labels
    scraped: Indices  # buckets, as are the restarts
    rates: Floats  # events a second in each of those but the first
    restarts: Indices
    is_new: bool

    def rate_near(self, bucket: int) -> float:
        """0 if it was scraped only once."""
        place = int(np.searchsorted(self.scraped[1:], bucket))
        return float(self.rates[max(0, place - _NEARBY) : place + _NEARBY].max(initial=0))


class Unscraped(NamedTuple):
    labels: Labels
    since: float


class Side:
    """The targets that export `good`, or those that export `total`."""

    def __init__(self, terms: Sequence[Points], edges: Floats, lead: int, scrape_seconds: float) -> None:
        """A target that is first seen in the `lead` buckets was already running."""
        self._edges, self._scrape_seconds = edges, scrape_seconds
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
            first = np.searchsorted(edges[1:], edges[bucket + 1] - self._scrape_seconds)
            last = np.searchsorted(edges, edges[bucket + 1] + _SCRAPES_TO_WAIT * self._scrape_seconds)
            window = bad[first:last]
            window -= np.diff(np.nancumsum(window).clip(-most, most), prepend=0)
        return bad

    def unscraped(self, traffic: Floats, shortfall: Floats) -> Unscraped | None:
        """The first of the targets that have gone with none in their place, if their share is what is short.

        Had they really stopped, the others would have taken over, or their share would be lost. Counts cannot
        tell the latter from targets that work on unseen.
        """
        buckets, edges = len(traffic), self._edges
        seen = [target._replace(scraped=target.scraped[target.scraped < buckets]) for target in self._targets]
        seen = [target for target in seen if len(target.scraped)]
        firsts, lasts = (np.array([target.scraped[end] for target in seen]) for end in (0, -1))
        gone = [target for target in seen if self._has_ended(target, buckets)]
        gone.sort(key=lambda target: -target.scraped[-1])
        share = 0.0
        for target in gone:
            last = target.scraped[-1]
            nearby = slice(max(1, last - _NEARBY), last + 1)
            if not np.nansum(traffic[nearby]) > 0:
                continue
            share += target.rate_near(last) * np.diff(edges)[nearby].sum() / np.nansum(traffic[nearby])
            before = max(firsts.min(), min(last - 1, np.searchsorted(edges, edges[last] - _SURGE_SECONDS)))
            are_fewer = len(seen) - len(gone) < np.sum((firsts <= before) & (before <= lasts))
            if are_fewer and _is_share(min(share, 1), traffic[last + 1 :], shortfall[last + 1 :]):
                return Unscraped(target.labels, edges[last + 1])
        return None

    def _turnover(self) -> Iterator[tuple[int, float]]:
        """Each bucket in which a process began or ended, with its events in one scrape interval."""
        usual = max((np.median(target.rates) for target in self._targets if len(target.rates)), default=0)
        for target in self._targets:
            began = [target.scraped[0]] if target.is_new else []
            ended = [target.scraped[-1]] if self._has_ended(target, len(self._edges) - 1) else []
            for bucket in (*began, *ended, *target.restarts, *target.restarts):  # a restart is both
                rate = target.rate_near(bucket) if len(target.rates) else usual
                yield bucket, rate * self._scrape_seconds

    def _has_ended(self, target: Target, buckets: int) -> bool:
        return bool(self._edges[buckets] - self._edges[target.scraped[-1] + 1] >= self._scrape_seconds)

    def _target(self, labels: Labels, series: Sequence[Points], lead: int) -> Target:
        scraped = np.unique(np.concatenate([points.bucket for points in series]))
        events = sum(np.bincount(points.bucket[1:], points.events[1:], len(self._edges)) for points in series)
        seconds = np.diff(self._edges[scraped + 1]).clip(self._scrape_seconds)
        restarts = np.unique(np.concatenate([points.bucket[points.restarts()] for points in series]))
        is_new = scraped[0] >= lead and all(points.unexplained[0] for points in series)
        return Target(labels, scraped, np.asarray(events)[scraped[1:]] / seconds, restarts, is_new)


def _is_share(share: float, traffic: Floats, shortfall: Floats) -> bool:
    """Whether about this share of the traffic has been short, at first, all along and lately."""
    for buckets in (slice(_A_FEW), slice(None), slice(-_A_FEW, None)):
        expected = share * np.nansum(traffic[buckets])
        if abs(np.nansum(shortfall[buckets]) - expected) > _DRIFT * expected:
            return False
    return share > 0
