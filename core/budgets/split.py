"""What else to read when `good` and `total` come from different targets.

A target's absence may begin before a reading, end after it, or lie within one of its hours.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from core.budgets import absences
from core.budgets.absences import Unscraped
from core.budgets.counters import LONGEST_SCRAPE_SECONDS
from core.budgets.counts import Counts
from core.budgets.likelihood import Floats, Mask
from core.budgets.targets import Side

_MINUTE = 60
_HOUR = 3600
_LONGEST_ABSENCE = 7 * 86_400
_SHORT_READING = 900  # seconds. Minutes in which a target was missing stay due, so they make a longer one.
_A_FEW = 6  # buckets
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


def reconcile(of_total: Side, of_good: Side, counts: Counts, complete: int | None) -> tuple[Floats, Split]:
    """The failures that no missed scrape explains."""
    bad, unscraped, returned, pauses = absences.reconciled(of_total, of_good, counts, complete)
    return of_total.without_turnover(of_good.without_turnover(bad)), Split(
        unscraped,
        returned,
        of_total.has_newcomer() or of_good.has_newcomer(),
        counts.edges[of_total.turnover() + of_good.turnover()].tolist(),
        counts.edges[pauses].tolist(),
    )


def _with_the_last_hour(split: Split, scraped: Counts, now: float) -> Floats | None:
    edges = scraped.edges
    has_surplus = np.nansum(scraped.bad) < 0 and _is_notable(scraped, slice(None))
    if edges[-1] - edges[0] < _HOUR and (
        split.has_newcomer or has_surplus or (split.pauses and not split.unscraped)
    ):
        return np.append(np.arange(edges[0] - _HOUR, edges[0], _MINUTE), edges)
    return None


def _with_a_week_around(split: Split, scraped: Counts, now: float) -> Floats | None:
    edges, half = scraped.edges, max(1, len(scraped.bad) // 4 * 2)  # even, for 2-minute scrapes
    is_present = now - edges[-1] < LONGEST_SCRAPE_SECONDS
    if split.unscraped or (is_present and edges[-1] - edges[0] < _SHORT_READING):
        return None
    ends = [slice(_A_FEW), slice(half), *([] if is_present else [slice(-_A_FEW, None), slice(-half, None)])]
    # An absence may begin in the hour before its restart.
    turnover = np.isin(edges[:-1], [*split.turnover, *split.pauses])
    hours = _notable_hours(scraped, turnover | np.r_[turnover[1:], True])
    if not (hours or any(_is_notable(scraped, end) for end in ends)):
        return None
    around = np.arange(_HOUR, _LONGEST_ABSENCE + 1, _HOUR)
    after = [] if is_present else (edges[-1] + around).clip(max=now)
    return np.unique(np.r_[edges[0] - around, _by_the_minute(edges, hours), after])


def _with_pauses_by_the_minute(split: Split, scraped: Counts, now: float) -> Floats | None:
    hours = _notable_hours(scraped, np.isin(scraped.edges[:-1], split.pauses))
    return _by_the_minute(scraped.edges, hours) if hours else None


# Each takes the latest reading, and gives wider or finer edges if that leaves the failures in doubt.
CLOSER_LOOKS = (_with_the_last_hour, _with_a_week_around, _with_pauses_by_the_minute)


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
