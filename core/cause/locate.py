"""Choose the buckets to compare with a baseline, and find the slices and their own onset."""

from dataclasses import dataclass, replace

import numpy as np

from core.budgets.levels import LEAST_CHANGE, Buckets, Level, usual
from core.budgets.likelihood import Floats, Mask, log_likelihood_ratio, lower_quartile, ratio
from core.cause.cause import Slice
from core.cause.normal import normal_ratios
from core.cause.onset import Onset, find_onset
from core.cause.slices import Search, Settings
from core.cause.traffic import Traffic

_MARGIN = 300  # seconds before an onset that are left out of the baseline
_BASELINE_TO_SPARE = 1800  # seconds of data that it takes to afford that margin
_LAST_MINUTE = 60
_ENOUGH_FAILURES = 100  # the search looks at the latest level, and at earlier ones until it has this many
_MATTERS = 0.1  # of the service's failures


@dataclass(frozen=True)
class Located:
    traffic: Traffic
    onset: Onset | None
    slices: tuple[Slice, ...]
    normal: Floats
    dispersion: float = 1
    fit: float = 0  # to choose among labels that were searched one by one

    @property
    def rows(self) -> Mask:
        return self.traffic.table.rows(*(part.labels for part in self.slices))


def locate(traffic: Traffic, rise: Onset | None, settings: Settings) -> Located:
    if rise and (located := _compare(traffic, _latest(traffic, rise), rise.at, settings)):
        return replace(located, onset=located.onset or rise)
    # A slice's rise can be lost in the service's usual errors, or hide behind a change in the mix of traffic.
    for split in _likely_splits(traffic):
        during = traffic.starts >= split
        located = _compare(traffic, during, split, settings)
        if located and (onset := _confirmed(located, during)):
            return replace(located, onset=onset)
    if rise and traffic.total[:, traffic.ends <= rise.at].any():
        return Located(traffic, rise, (), np.ones(traffic.table.size), fit=-np.inf)
    return _chronic(traffic, rise, settings)


def _compare(traffic: Traffic, during: Mask, since: float, settings: Settings) -> Located | None:
    """Compare the buckets of trouble with the baseline before it began."""
    # An onset found a little late would make the fault normal for the pods that brought it.
    before = _baseline(
        traffic,
        since - _MARGIN if traffic.total[:, traffic.ends <= since - _BASELINE_TO_SPARE].any() else since,
    )
    dispersion = traffic.dispersion(before)
    normal = normal_ratios(traffic.table, traffic.bad @ before, traffic.total @ before, dispersion)
    search = Search(traffic.table, traffic.bad @ during, traffic.total @ during, normal, dispersion, settings)
    if not (slices := search.slices()):
        return None
    onset = _own_onset(traffic, traffic.table.rows(*slices), before)
    return Located(traffic, onset, search.shares(slices), normal, search.dispersion, search.fit(slices))


def _confirmed(located: Located, during: Mask) -> Onset | None:
    """The onset of a rise that only the slices show, if it matters to the service and is new for them."""
    traffic, own = located.traffic, located.traffic.counts(located.rows)
    bad, total = float(own.bad @ during), float(own.total @ during)
    excess = bad - (located.rows * located.normal) @ traffic.total @ during
    if excess < _MATTERS * traffic.bad.sum(axis=0) @ during:
        return None
    if located.onset or ratio(bad, total) <= ratio(own.bad, own.total)[~during].max():
        return located.onset
    start = float(traffic.starts[during][0])
    return Onset(start, (Level(start, traffic.edges[-1], bad, total),))


def _chronic(traffic: Traffic, rise: Onset | None, settings: Settings) -> Located:
    """With no baseline before the errors, normal is the ratio of the healthiest quarter of the traffic."""
    bad, total = traffic.bad.sum(axis=1), traffic.total.sum(axis=1)
    normal = np.full(len(bad), lower_quartile(ratio(bad, total), total))
    search = Search(traffic.table, bad, total, normal, traffic.dispersion(traffic.ends > 0), settings)
    slices = search.slices()
    if slices in ([], [{}]):
        return Located(traffic, rise, (Slice(labels={}, share=1),), np.zeros(len(bad)))
    return Located(traffic, rise, search.shares(slices), normal, search.dispersion, search.fit(slices))


def _latest(traffic: Traffic, rise: Onset) -> Mask:
    """The buckets of the latest raised level, and of earlier ones until there are enough failures."""
    during = np.zeros(len(traffic.starts), bool)
    for level in reversed(rise.raised):
        if traffic.bad.sum(axis=0) @ during < _ENOUGH_FAILURES:
            during |= (traffic.ends > level.start) & (traffic.starts < level.end)
    return during


def _likely_splits(traffic: Traffic) -> list[float]:
    """The clearest rise of the whole service, significant or not, and then the last minute."""
    bad, total = (events.sum(axis=0) for events in (traffic.bad, traffic.total))
    before = np.cumsum(bad)[:-1], np.cumsum(total)[:-1]
    after = bad.sum() - before[0], total.sum() - before[1]
    rises = (ratio(*after) > ratio(*before)) & (before[1] > 0)
    if not rises.any():
        return []
    clearest = traffic.ends[(log_likelihood_ratio(*before, *after) * rises).argmax()]
    last = traffic.starts[traffic.starts <= traffic.edges[-1] - _LAST_MINUTE].max(initial=clearest)
    return sorted({float(clearest), float(last)})


def _baseline(traffic: Traffic, until: float) -> Mask:
    """The buckets before then, less those of earlier trouble."""
    baseline = traffic.ends <= until
    counts = traffic.counts(traffic.table.rows({}))
    if levels := Buckets.of(counts.replace(total=counts.total * baseline)).levels():
        normal = usual(levels)
        for level in levels:
            if level.ratio > normal * LEAST_CHANGE and level.seconds < (until - levels[0].start) / 2:
                baseline &= (traffic.ends <= level.start) | (traffic.starts >= level.end)
    return baseline


def _own_onset(traffic: Traffic, rows: Mask, before: Mask) -> Onset | None:
    """The onset in the slices' own counts, which unrelated blips in other traffic do not move."""
    counts = traffic.counts(rows)
    if not (counts.total[np.flatnonzero(before)[:1]]).any():  # a young slice is set against all traffic
        counts = counts.replace(total=traffic.total.sum(axis=0))
    return find_onset(counts, ratio(counts.bad @ before, counts.total @ before))
