"""Reconcile an SLI whose `good` and `total` come from different targets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from core.budgets.counters import LONGEST_SCRAPE_SECONDS
from core.budgets.counts import Counts
from core.budgets.likelihood import Floats, Mask
from core.budgets.targets import Side, Unscraped

_MINUTE = 60
_HOUR = 3600
_LONGEST_ABSENCE = 7 * 86_400
_SHORT_READING = 900  # seconds. Minutes in which a target was missing stay due, so they make a longer one.
_A_FEW = 5  # buckets
_MOST_HOURS = 12  # of one reading, that are read again by the minute
_LEAST_SHARE = 0.001  # of the traffic
_DEVIATIONS = 5  # of a minute's events, the most that lie between the two sides' scrapes


class Split(NamedTuple):
    unscraped: Unscraped | None = None  # a target for lack of which the present is not known
    returned: Unscraped | None = None  # the last whose share was left out, and when it came back
    has_newcomer: bool = False
    # The starts of the buckets in which a process began or ended, and of those in which an absence did.
    turnover: Sequence[float] = ()
    pauses: Sequence[float] = ()


def reconciled(of_total: Side, of_good: Side, counts: Counts, complete: int | None) -> tuple[Floats, Split]:
    """The failures that no missed scrape explains. `complete` buckets reach the present, if any do."""
    total, bad, good = counts.total, counts.bad, counts.total - counts.bad
    unscraped = None
    if complete is not None:
        traffic, short = np.fmax(total, good)[:complete], bad[:complete]
        unscraped = of_good.unscraped(traffic, short) or of_total.unscraped(traffic, -short)
    # A backlog of good events cancels the failures before it. One of totals would count as failed.
    surplus, totals_back = of_total.without_lost_shares(good, of_total.with_backlogs_spread(good, -bad))
    bad, goods_back = of_good.without_lost_shares(total, -surplus)
    return of_total.without_turnover(of_good.without_turnover(bad)), Split(
        unscraped,
        max(totals_back + goods_back, key=lambda back: back.since, default=None),
        of_total.has_newcomer() or of_good.has_newcomer(),
        counts.edges[of_total.turnover() + of_good.turnover()].tolist(),
        counts.edges[of_total.pauses() + of_good.pauses()].tolist(),
    )


def closer_look(split: Split, scraped: Counts, now: float) -> Floats | None:
    """Wider or finer edges, if a missed scrape that these hide may explain the failures as scraped."""
    edges, half = scraped.edges, max(1, len(scraped.bad) // 2)
    is_present = now - edges[-1] < LONGEST_SCRAPE_SECONDS
    if split.unscraped or (is_present and edges[-1] - edges[0] < _SHORT_READING and not split.has_newcomer):
        return None
    # A target may have gone before the first bucket, or come back after the last.
    ends = [slice(_A_FEW), slice(half), *([] if is_present else [slice(-_A_FEW, None), slice(-half, None)])]
    # An absence may be shorter than an hour, or begin in the hour before its restart.
    turnover = np.isin(edges[:-1], [*split.turnover, *split.pauses])
    hours = _notable_hours(scraped, turnover | np.r_[turnover[1:], True])
    if not (hours or any(_is_notable(scraped, end) for end in ends)):
        return None
    around = np.arange(_HOUR, _LONGEST_ABSENCE + 1, _HOUR)
    after = [] if is_present else (edges[-1] + around).clip(max=now)
    return np.unique(np.r_[edges[0] - around, _by_the_minute(edges, hours), after])


def around_pauses(split: Split, scraped: Counts) -> Floats | None:
    """Finer edges, if an absence begins or ends somewhere within an hour."""
    hours = _notable_hours(scraped, np.isin(scraped.edges[:-1], split.pauses))
    return _by_the_minute(scraped.edges, hours) if hours else None


def _by_the_minute(edges: Floats, hours: Sequence[int]) -> Floats:
    minutes = (np.arange(edges[hour], edges[hour + 1], _MINUTE) for hour in hours)
    return np.unique(np.concatenate([edges, *minutes]))


def _notable_hours(scraped: Counts, among: Mask) -> list[int]:
    hours = np.flatnonzero(among & (np.diff(scraped.edges) > _SHORT_READING)).tolist()
    notable = [hour for hour in hours if _is_notable(scraped, slice(hour, hour + 1))]
    return sorted(notable, key=lambda hour: -abs(scraped.bad[hour]))[:_MOST_HOURS]


def _is_notable(scraped: Counts, buckets: slice) -> bool:
    """Whether the two sides differ by more than scraping them at different moments explains."""
    traffic = np.nansum(np.fmax(scraped.total, scraped.total - scraped.bad)[buckets])
    a_minute = traffic * _MINUTE / np.diff(scraped.edges)[buckets].sum()
    return bool(abs(np.nansum(scraped.bad[buckets])) > _LEAST_SHARE * traffic + _DEVIATIONS * a_minute**0.5)
