"""Cancel the failures that only come from scraping `good` and `total` at different moments.

Their difference is the failures plus the events between the two scrapes. That second part rises in one
minute and falls in the next, so buckets in which `good` runs ahead must cancel those in which it lags.
"""

import numpy as np

from core.budgets.likelihood import Floats

_MINUTE = 60
_LOW_MINUTES = 0.05  # a quantile: how far `good` runs ahead in such a minute is the measure of the skew
_LOW_OVER_MEDIAN = 2.4  # that quantile of a normal distribution, over the median of its lower half
_FEWEST_HOURS = 3
_SWING = 3  # times that measure, which is about 7 standard deviations of the events between two scrapes
_LAG_ERROR = 0.15  # how far out the estimate of the lag may be, which matters when traffic jumps


def swing(edges: Floats, bad: Floats) -> float:
    """How many apparent failures skew can explain. It is 0 when one scrape has both counters."""
    is_minute, has_data = np.diff(edges) == _MINUTE, ~np.isnan(bad)
    minutes, hours = bad[is_minute & has_data], bad[~is_minute & has_data]
    ahead = -float(np.quantile(minutes, _LOW_MINUTES)) if len(minutes) else 0
    # The minutes of a target's long absence show no skew. If many hours end with `good` ahead, those do.
    if ahead <= 0 and np.sum(hours < 0) >= max(_FEWEST_HOURS, len(hours) / 8):
        ahead = -_LOW_OVER_MEDIAN * float(np.median(hours[hours < 0]))
    return _SWING * max(0.0, ahead)


def with_their_totals(total: Floats, bad: Floats) -> Floats:
    """Totals and failures, with failures that were scraped while the total was not moved on to its next rise.

    The buckets that they leave become a gap.
    """
    events = np.array([total, bad])
    rises = np.flatnonzero(total > 0)
    early = np.flatnonzero((total == 0) & (bad != 0) & (np.arange(len(total)) < rises.max(initial=0)))
    np.add.at(events[1], rises[np.searchsorted(rises, early)], bad[early])
    events[:, early] = np.nan
    return events


def cancelled(edges: Floats, total: Floats, bad: Floats, most_credit: float) -> Floats:
    """Failures in each bucket, none below zero, with the same sum give or take `most_credit`.

    Surplus good events first become credit against failures to come. Credit is limited, or it could hide an
    outage. The rest is a backlog that has been counted late, and cancels the latest failures.
    """
    if not (bad < 0).any():
        return bad
    if most_credit:
        between = _lag(edges, total, bad) * _rate_changes(edges, total)
        bad = bad - between - _LAG_ERROR * (np.abs(between) - most_credit).clip(0)
    failures = np.zeros(len(bad))
    uncancelled: list[int] = []
    credit = most_credit / 2
    for bucket, apparent in enumerate(bad.tolist()):
        if apparent > credit:
            failures[bucket], credit = apparent - credit, 0
            uncancelled.append(bucket)
            continue
        credit -= apparent
        while credit > most_credit and uncancelled:
            taken = min(credit - most_credit, failures[uncancelled[-1]])
            failures[uncancelled[-1]] -= taken
            credit -= taken
            if failures[uncancelled[-1]] > 0:
                break
            uncancelled.pop()
        credit = min(credit, max(most_credit, -apparent))
    return failures


def _lag(edges: Floats, total: Floats, bad: Floats) -> float:
    """The seconds by which `good` lags: when traffic rises by one event a second, so many more are between.

    It is the median slope, weighted by the size of the change, so that real failures hardly move it.
    """
    changes = _rate_changes(edges, total)
    moving = (np.diff(edges) == _MINUTE) & (changes != 0)
    if not moving.any():
        return 0
    slopes = (bad[moving] - np.median(bad[moving])) / changes[moving]
    order = np.argsort(slopes)
    weights = np.abs(changes[moving])[order].cumsum()
    return float(np.clip(slopes[order][np.searchsorted(weights, weights[-1] / 2)], -_MINUTE, _MINUTE))


def _rate_changes(edges: Floats, total: Floats) -> Floats:
    rates = total / np.diff(edges)
    return np.diff(rates, prepend=rates[0])
