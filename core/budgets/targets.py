"""When `good` and `total` come from different targets, what is not scraped on one side looks like failure.

That is all of a target's events while it is not being scraped, and those after its last scrape when it ends.
A side's shortfall is the other side's events less its own.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from core.budgets.counters import Points, identity
from core.budgets.likelihood import Floats, Indices, Mask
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
    events: Floats  # in every bucket, without its counters' first values
    rates: Floats  # events a second in each scraped bucket but the first
    restarts: Indices
    is_new: bool

    def rate_near(self, bucket: int, ahead: int = _NEARBY - 1) -> float:
        """0 if it was scraped only once."""
        place = int(np.searchsorted(self.scraped[1:], bucket))
        return float(self.rates[max(0, place - _NEARBY) : place + 1 + ahead].max(initial=0))


class Unscraped(NamedTuple):
    labels: Labels
    since: float


class _Absence(NamedTuple):
    target: Target
    last: int  # the bucket in which it was last scraped
    back: int  # the one in which it was scraped again, or another in its place
    is_lost: bool  # its counters did not survive, so nothing says what it counted meanwhile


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

    def with_backlogs_spread(self, traffic: Floats, shortfall: Floats) -> Floats:
        """The shortfall, had what a target counted while it was not scraped been seen when it happened."""
        shortfall = shortfall.copy()
        for target, last, back, is_lost in self._absences():
            weights = np.nan_to_num(traffic[last + 1 : back + 1])
            if not is_lost and weights.sum() > 0:
                backlog = target.events[back]
                shortfall[last + 1 : back + 1] -= backlog * weights / weights.sum()
                shortfall[back] += backlog
        return shortfall

    def without_lost_shares(self, traffic: Floats, shortfall: Floats) -> tuple[Floats, list[Unscraped]]:
        """The shortfall without the shares of targets that came back restarted, and when each came back.

        Such a target may have been down, or at work. Only what surely failed is counted.
        """
        shortfall, returns = shortfall.copy(), []
        for target, last, back, is_lost in self._absences():
            share, at_first = (
                self._share(target, last, traffic),
                slice(last + 1, min(back, last + 1 + _A_FEW)),
            )
            least = (1 - _DRIFT) * share * np.nansum(traffic[at_first])
            if not (is_lost and np.nansum(shortfall[at_first]) >= least):
                continue
            away = slice(last, back + 1)
            excused = shortfall[away].clip(0, (1 + _DRIFT) * share * traffic[away])
            shortfall[away] -= excused
            # What it counted since its restart, or took from a queue afterwards, is part of the same share.
            made_up = np.maximum.accumulate(-np.nancumsum(shortfall[back:])).clip(0, np.nansum(excused))
            shortfall[back:] += np.diff(made_up, prepend=0)
            returns.append(Unscraped(target.labels, self._edges[back + 1]))
        return shortfall, returns

    def has_newcomer(self) -> bool:
        """Whether a target was not yet being scraped at the start."""
        return any(self._missed_a_scrape(0, target.scraped[0]) for target in self._targets)

    def turnover(self) -> list[int]:
        """The buckets in which a process began or ended."""
        return [bucket for bucket, _ in self._turnover()]

    def pauses(self) -> list[int]:
        """The buckets in which a target's absence began or ended."""
        return [bucket for absence in self._absences() for bucket in (absence.last, absence.back)]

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
            share += self._share(target, last, traffic)
            before = max(firsts.min(), min(last - 1, np.searchsorted(edges, edges[last] - _SURGE_SECONDS)))
            are_fewer = len(seen) - len(gone) < np.sum((firsts <= before) & (before <= lasts))
            if are_fewer and _is_share(min(share, 1), traffic[last + 1 :], shortfall[last + 1 :]):
                return Unscraped(target.labels, edges[last + 1])
        return None

    def _share(self, target: Target, last: int, traffic: Floats) -> float:
        """Its share of the traffic, up to the bucket in which it was last scraped."""
        nearby = slice(max(1, last - _NEARBY), last + 1)
        events = np.nansum(traffic[nearby])
        rate = target.rate_near(last, ahead=0)
        return min(1, rate * np.diff(self._edges)[nearby].sum() / events) if events > 0 else 0

    def _absences(self) -> Iterator[_Absence]:
        """Each time that a target missed scrapes, and then came back or was replaced."""
        edges, running = self._edges, np.zeros(len(self._edges) - 1, int)
        for target in self._targets:
            running[target.scraped[0] : target.scraped[-1] + 1] += 1
        for target in self._targets:
            lasts, backs = target.scraped[:-1], target.scraped[1:]
            for pause in np.flatnonzero(self._missed_a_scrape(lasts, backs)):
                yield _Absence(target, lasts[pause], backs[pause], backs[pause] in target.restarts)
            last = target.scraped[-1]
            surge = min(last, np.searchsorted(edges, edges[last] - _SURGE_SECONDS))
            backs = last + 1 + np.flatnonzero(running[last + 1 :] >= running[surge : last + 1].min())
            if len(backs) and self._missed_a_scrape(last, backs[0]):
                yield _Absence(target, last, backs[0], is_lost=True)

    def _missed_a_scrape(self, last: Indices | int, back: Indices | int) -> Mask:
        return np.asarray(self._edges[back] - self._edges[last + 1] >= self._scrape_seconds)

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
        return bool(self._missed_a_scrape(target.scraped[-1], buckets))

    def _target(self, labels: Labels, series: Sequence[Points], lead: int) -> Target:
        scraped = np.unique(np.concatenate([points.bucket for points in series]))
        events = np.zeros(len(self._edges))
        for points in series:
            np.add.at(events, points.bucket[1:], points.events[1:])
        seconds = np.diff(self._edges[scraped + 1]).clip(self._scrape_seconds)
        restarts = np.unique(np.concatenate([points.bucket[points.restarts()] for points in series]))
        is_new = scraped[0] >= lead and all(points.unexplained[0] for points in series)
        return Target(labels, scraped, events, events[scraped[1:]] / seconds, restarts, is_new)


def _is_share(share: float, traffic: Floats, shortfall: Floats) -> bool:
    """Whether about this share of the traffic has been short, at first, all along and lately."""
    for buckets in (slice(_A_FEW), slice(None), slice(-_A_FEW, None)):
        expected = share * np.nansum(traffic[buckets])
        if abs(np.nansum(shortfall[buckets]) - expected) > _DRIFT * expected:
            return False
    return share > 0
