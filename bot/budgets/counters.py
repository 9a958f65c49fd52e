"""One term's events from Prometheus, series by series.

`increase()` guesses at the ends of its range, drops a new series' first value, and differs between backends.
So fetch each counter's samples, or its last one in each bucket, and subtract here.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise

import numpy as np

from bot.clients.prometheus import Prometheus, Sample, Series, TooMuch
from bot.clients.sizes import Size
from bot.concurrency import together
from core.budgets.counters import Points, increases, running_totals
from core.budgets.likelihood import Floats, Indices
from core.common.model import Labels
from core.slo import promql, selectors
from core.slo.promql import Scrapes
from core.slo.slo import Term

Key = frozenset[tuple[str, str]]
Query = Callable[[float], str]  # given the seconds that it covers
_SHORT_RANGE = 3 * 3600  # which any backend takes as one
_SHORT_BUCKET = 900
_FEW_SAMPLES = 20_000  # more than one a bucket: up to so many, one query for all is quicker than several


def summed(
    prometheus: Prometheus,
    term: Term,
    edges: Floats,
    by: Sequence[str] | None,
    scrapes: Scrapes,
    bucket: str | None = None,
) -> Points:
    """For what is not a counter, or has too many series to fetch."""
    query = partial(promql.summed_events, term, by=by, scrapes=scrapes, bucket=bucket)
    return fetch(prometheus, query, edges)


def as_counters(
    prometheus: Prometheus, term: Term, by_target: Points, edges: Floats, scrape_seconds: int
) -> Points:
    """Sums by target, as if each target had one counter, which shows when its process began and restarted."""
    restarts = fetch(
        prometheus, partial(promql.restarts_by_target, term, scrape_seconds=scrape_seconds), edges
    )
    restarted = np.zeros(len(by_target.events), bool)
    restarted[_same_cells(by_target, restarts, len(edges))[0]] = True
    return running_totals(by_target, restarted)


def counted(prometheus: Prometheus, term: Term, edges: Floats, size: Size) -> Points:
    span = edges[-1] - edges[0]
    few = _FEW_SAMPLES + size.series * len(edges)
    if term.counts == "increase" and span <= _SHORT_RANGE and 0 < size.samples_a_second * span <= few:
        with suppress(TooMuch):
            return increases(_points(prometheus.samples(term.selector, edges[0], edges[-1]), edges))
    last_values = partial(fetch, prometheus, partial(promql.over_counts, "last_over_time", term), edges)
    restarts = partial(fetch, prometheus, partial(promql.restarts, term))
    if np.diff(edges).max() <= _SHORT_BUCKET:
        # A restart leaves some counter lower than it was, unless its process was younger than a bucket.
        values = last_values()
        if not values.fell():
            return increases(values)
        restarted = restarts(edges[[0, -1]] if span <= _SHORT_RANGE else edges)
    else:
        values, restarted = together([last_values, partial(restarts, edges)])
    points = increases(values)
    if restarted.labels:
        # A restart inside a bucket hides what came before it from the last value, but not from increase().
        query = partial(promql.increase_if_restarted, among(term, restarted.labels))
        estimates = fetch(prometheus, query, edges)
        own, other = _same_cells(points, estimates, len(edges))
        points.events[own] = np.maximum(points.events[own], estimates.events[other])
    return points


def among(term: Term, series: Sequence[Labels]) -> Term:
    return term.replace(selector=selectors.among(term.selector, series))


def look_back(prometheus: Prometheus, query: Query, at: float, reach: float) -> Sequence[Sample]:
    """Over `reach` seconds, or as many of them as the backend allows."""
    try:
        return prometheus.instant(query(reach), at)
    except TooMuch:
        if reach <= _SHORT_RANGE:
            raise
        return look_back(prometheus, query, at, reach // 2)


def _same_cells(points: Points, others: Points, stride: int) -> tuple[Indices, Indices]:
    """Where each has a point for the same series and bucket."""
    index = {key(labels): number for number, labels in enumerate(points.labels)}
    series = np.array([index.get(key(labels), -1) for labels in others.labels], np.intp)[others.series]
    cells = points.series * stride + points.bucket, series * stride + others.bucket
    return np.intersect1d(*cells, return_indices=True)[1:]


def fetch(prometheus: Prometheus, query: Query, edges: Floats) -> Points:
    """One request for each run of equal buckets."""
    turns = np.flatnonzero(np.abs(np.diff(edges, 2)) > 0.0005) + 1
    runs = pairwise([0, *turns.tolist(), len(edges) - 1])
    answers = together(
        partial(_fetch_run, prometheus, query, edges[first : last + 1]) for first, last in runs
    )
    # Some backends move the steps a little: each belongs to the nearest edge.
    return _points([part for answer in answers for part in answer], edges + np.diff(edges, append=np.inf) / 2)


def _points(parts: Sequence[Series], edges: Floats) -> Points:
    index: dict[Key, int] = {}
    numbers = np.array(
        [index.setdefault(frozenset(part.labels.items()), len(index)) for part in parts], np.intp
    )
    series = numbers.repeat([len(part.times) for part in parts])
    times = np.concatenate([[], *(part.times for part in parts)])
    values = np.concatenate([[], *(part.values for part in parts)])
    order = np.argsort(series, kind="stable")
    order = order[np.isfinite(values[order])]
    buckets = np.searchsorted(edges[1:-1], times[order])
    labels = [parts[first].labels for first in np.unique(numbers, return_index=True)[1]]
    return Points(labels, series[order], buckets, values[order], values[order], np.zeros(len(order), bool))


def _fetch_run(prometheus: Prometheus, query: Query, edges: Floats) -> list[Series]:
    width = edges[1] - edges[0]
    if len(edges) > 2:
        return prometheus.range(query(width), edges[1], edges[-1], width)
    end = edges[1:]
    return [
        Series(labels, end, np.array([value])) for labels, value in prometheus.instant(query(width), end[0])
    ]


def key(labels: Labels) -> Key:
    """Most functions drop a series' name."""
    return frozenset(labels.items()) - {("__name__", labels.get("__name__"))}
