"""From readings to a cause: the onset, then the slices, then the deploy."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from core.cause.curve import draw_curve
from core.cause.deploy import Trouble, blame_deploy
from core.cause.levels import LEAST_CHANGE, History, usual
from core.cause.likelihood import Floats, Mask, contrast, ratio
from core.cause.normal import normal_ratios
from core.cause.onset import Onset, find_onset
from core.cause.slices import SETTINGS, Search, Settings
from core.cause.traffic import Traffic
from core.evidence import Cause, Slice
from core.model import moment
from core.readings import Breakdown, Counts, Readings

_ENOUGH_FAILURES = 100  # the search looks at the latest stretch, and at earlier ones until it has this many


@dataclass(frozen=True)
class Located:
    traffic: Traffic
    onset: Onset | None
    slices: tuple[Slice, ...]
    normal: Floats
    fit: float = 0

    @property
    def rows(self) -> Mask:
        return self.traffic.table.rows(*(one.labels for one in self.slices))


def find_cause(readings: Readings, settings: Settings = SETTINGS) -> Cause:
    counts, breakdown = readings.counts, readings.breakdown
    if counts is None:
        raise ValueError("A cause needs counts.")
    rise = find_onset(counts)
    whole = Breakdown(edges=counts.edges, labels=({},), total=counts.total[None], bad=counts.bad[None])
    searched = breakdown if breakdown and breakdown.labels else whole
    found = max((_locate(one, rise, settings) for one in Traffic.views(searched)), key=lambda one: one.fit)
    onset, slices = found.onset, [one.labels for one in found.slices]
    blame, ruled_out = None, ()
    if readings.deploys:
        # With no slice, the mix of traffic changed and nothing fails more than it did.
        trouble = Trouble(found.traffic, slices or [{}], found.normal, onset if slices else None)
        blame, ruled_out = blame_deploy(trouble, readings.deploys)
    return Cause(
        onset=moment(onset.at) if onset else None,
        gradual=bool(onset and onset.gradual),
        failed=_failed_since(counts, onset.at if onset else counts.edges[0]),
        slices=() if searched is whole else found.slices,
        statuses=_statuses(searched, found),
        blame=blame,
        ruled_out=ruled_out,
        deploys_known=readings.deploys is not None,
        label_by_label=searched.label_by_label,
        curve=draw_curve(found.traffic, found.rows if slices else ~found.rows, onset.at if onset else None),
    )


def _locate(traffic: Traffic, rise: Onset | None, settings: Settings) -> Located:
    for during, before, is_rise in _periods(traffic, rise):
        noise = traffic.noise(before)
        normal = normal_ratios(traffic.table, traffic.bad @ before, traffic.total @ before, noise)
        search = Search(traffic.table, traffic.bad @ during, traffic.total @ during, normal, noise, settings)
        if slices := search.slices():
            own = _own_onset(traffic, traffic.table.rows(*slices), before)
            if onset := own or (rise if is_rise else None):
                return Located(traffic, onset, search.shares(slices), normal, search.fit(slices))
    if rise and traffic.total[:, traffic.ends <= rise.at].any():
        return Located(traffic, rise, (), np.ones(traffic.table.size), -np.inf)
    # It has always been like this, so no error counts as normal.
    always, normal = traffic.ends > 0, np.zeros(traffic.table.size)
    search = Search(
        traffic.table, traffic.bad @ always, traffic.total @ always, normal, traffic.noise(always)
    )
    slices = search.slices()
    return Located(traffic, rise, search.shares(slices), normal, search.fit(slices))


def _periods(traffic: Traffic, rise: Onset | None) -> Iterator[tuple[Mask, Mask, bool]]:
    """Buckets of trouble and of calm to set against each other, and whether the service's rise chose them."""
    if rise:
        during = np.zeros(len(traffic.starts), bool)
        for level in reversed(rise.raised):
            if traffic.bad.sum(axis=0) @ during < _ENOUGH_FAILURES:
                during |= (traffic.ends > level.start) & (traffic.starts < level.end)
        yield during, _calm(traffic, rise.at), True
    # A slice's rise can drown in the service's noise, or behind a change in the mix of traffic.
    bad, total = (events.sum(axis=0) for events in (traffic.bad, traffic.total))
    k, n = np.cumsum(bad)[:-1], np.cumsum(total)[:-1]
    up = ratio(bad.sum() - k, total.sum() - n) > ratio(k, n)
    if up.any():
        split = traffic.ends[(contrast(k, n, bad.sum() - k, total.sum() - n) * up).argmax()]
        yield traffic.starts >= split, _calm(traffic, split), False


def _calm(traffic: Traffic, until: float) -> Mask:
    """The buckets before then, less those of earlier trouble."""
    calm = traffic.ends <= until
    counts = traffic.counts(traffic.table.rows({}))
    if levels := History.of(counts.but(total=counts.total * calm)).levels():
        normal = usual(levels)
        for level in levels:
            if level.ratio > normal * LEAST_CHANGE and level.seconds < (until - levels[0].start) / 2:
                calm &= (traffic.ends <= level.start) | (traffic.starts >= level.end)
    return calm


def _own_onset(traffic: Traffic, rows: Mask, before: Mask) -> Onset | None:
    """The slices' own counts are free of the rest's noise, and of its unrelated blips."""
    counts = traffic.counts(rows)
    if not (counts.total[np.flatnonzero(before)[:1]]).any():  # a young slice is set against all traffic
        counts = counts.but(total=traffic.total.sum(axis=0))
    return find_onset(counts, ratio(counts.bad @ before, counts.total @ before))


def _failed_since(counts: Counts, since: float) -> float:
    """A bucket that the onset falls in counts whole: it is the errors in it that put the onset there."""
    return float(np.nansum(counts.bad[counts.edges[1:] > since]))


def _statuses(breakdown: Breakdown, found: Located) -> tuple[str, ...]:
    """The ways of failing that rose, most excess errors first."""
    if not any(breakdown.statuses):
        return ()
    traffic = found.traffic
    since = traffic.ends > (found.onset.at if found.onset else 0)
    rows = found.rows if found.slices else ~found.rows
    total = rows @ traffic.total
    excess: Counter[str] = Counter()
    bad = np.nan_to_num(breakdown.bad)
    own = bad @ since - (bad @ ~since) * ratio(total @ since, total @ ~since)
    for row in np.flatnonzero(traffic.includes(rows) & (own != 0)):
        excess[breakdown.statuses[row]] += own[row]
    most = max(excess.values(), default=0)
    return tuple(status for status, rise in excess.most_common(3) if status and rise > max(0, most / 20))
