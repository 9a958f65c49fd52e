"""One term's events from Prometheus, series by series.

`increase()` guesses at the ends of its range, drops a new series' first value, and differs between backends.
So fetch each counter's samples, or its last one in each bucket; subtract here; and look again at odd series.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from bot.clients.prometheus import Prometheus, Sample, Series, Size, TooMuch
from bot.concurrency import together
from core.budgets.counters import LONGEST_SCRAPE_SECONDS, Points, growth, increases, possible_respellings
from core.budgets.likelihood import Floats, Indices
from core.common.model import Labels
from core.slo import promql, selectors
from core.slo.slo import Term

Key = frozenset[tuple[str, str]]
Query = Callable[[float], str]  # given the seconds that it covers
_SHORT_RANGE = 3 * 3600  # which any backend takes as one
_SHORT_BUCKET = 900
_MOST_RESPELLED = 1000  # series in one bucket, all of whose samples are fetched
_FEW_SAMPLES = 20_000  # more than one a bucket: up to so many, one query for all is quicker than several


def summed(
    prometheus: Prometheus, term: Term, edges: Floats, by: Sequence[str] | None, scrape_seconds: int = 0
) -> Points:
    """For what is not a plain counter, or has too many series to fetch."""
    return _fetch(prometheus, lambda width: promql.summed_events(term, width, by, scrape_seconds), edges)


def counted(prometheus: Prometheus, selector: str, edges: Floats, size: Size) -> Points:
    span = edges[-1] - edges[0]
    few = _FEW_SAMPLES + size.series * len(edges)
    if span <= _SHORT_RANGE and 0 < size.samples_a_second * span <= few:
        with suppress(TooMuch):
            return increases(_points(prometheus.samples(selector, edges[0], edges[-1]), edges))
    last_values = partial(_fetch, prometheus, partial(promql.over, "last_over_time", selector), edges)
    restarts = partial(_fetch, prometheus, partial(promql.restarts, selector))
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
        query = partial(promql.increase_if_restarted, selectors.among(selector, restarted.labels))
        _raise_to(points, _fetch(prometheus, query, edges), len(edges))
    return points


def resume(
    prometheus: Prometheus, selector: str, points: Points, new: Indices, at: float, reach: float
) -> None:
    """Of these first points, find those of series that only come back from a gap."""
    before = _look_at(prometheus, "last_over_time", selector, _labels(points, new), at, reach)
    resumed = new[~np.isnan(before)]
    points.events[resumed] = growth(before[~np.isnan(before)], points.events[resumed])
    points.unexplained[resumed] = False


class Respelling(NamedTuple):
    bucket: int
    old: Labels
    new: Labels


def carry_over(
    prometheus: Prometheus, selector: str, points: Points, edges: Floats, lead: int
) -> list[Respelling]:
    """Count new series that are running counters with a label respelled from their old series' value."""
    new = np.flatnonzero(points.unexplained & (points.bucket >= lead))
    by_bucket: dict[int, dict[int, list[int]]] = defaultdict(dict)
    for first, earlier in possible_respellings(points, edges, new):
        by_bucket[points.bucket[first]][first] = earlier

    respellings = []
    for bucket, candidates in by_bucket.items():
        involved = {*points.series[list(candidates)], *chain(*candidates.values())}
        samples = _samples_around(
            prometheus, selector, [points.labels[n] for n in involved], edges[bucket : bucket + 2]
        )
        for first, earlier in candidates.items():
            labels = points.labels[points.series[first]]
            carried, old = max(
                (_carried(samples.get(_key(points.labels[n])), samples.get(_key(labels))), n) for n in earlier
            )
            if carried:
                points.events[first] -= carried
                points.unexplained[first] = False
                respellings.append(Respelling(bucket, points.labels[old], labels))
    return respellings


def _samples_around(
    prometheus: Prometheus, selector: str, series: Sequence[Labels], bucket: Floats
) -> dict[Key, Series]:
    """Empty if they are too many to fetch."""
    if len(series) <= _MOST_RESPELLED:
        with suppress(TooMuch):
            since = bucket[0] - 2 * LONGEST_SCRAPE_SECONDS
            answer = prometheus.samples(selectors.among(selector, series), since, bucket[1])
            return {_key(samples.labels): samples for samples in answer}
    return {}


def _carried(old: Series | None, new: Series | None) -> float:
    """The old series' last value, if the new one took its place at the next scrape and is no lower."""
    if not (old and new and len(old.times) > 1):
        return 0
    pause, interval = new.times[0] - old.times[-1], old.times[-1] - old.times[-2]
    took_over = 0.9 * interval <= pause <= LONGEST_SCRAPE_SECONDS and new.values[0] >= old.values[-1]
    return float(old.values[-1]) if took_over else 0


def forget_first_values(
    prometheus: Prometheus, selector: str, points: Points, edges: Floats, bucket: int
) -> None:
    """Count series that appear in this bucket only from their first sample on."""
    new = np.flatnonzero(points.unexplained & (points.bucket == bucket))
    start, end = edges[bucket : bucket + 2]
    first = _look_at(prometheus, "min_over_time", selector, _labels(points, new), end, end - start)
    points.events[new] = np.nan_to_num(points.events[new] - first).clip(0)


def _look_at(
    prometheus: Prometheus, function: str, selector: str, series: Sequence[Labels], at: float, reach: float
) -> Floats:
    answer = look_back(
        prometheus, partial(promql.over, function, selectors.among(selector, series)), at, reach
    )
    values = {_key(labels): value for labels, value in answer}
    return np.array([values.get(_key(labels), np.nan) for labels in series])


def look_back(prometheus: Prometheus, query: Query, at: float, reach: float) -> Sequence[Sample]:
    """Over `reach` seconds, or as many of them as the backend allows."""
    try:
        return prometheus.instant(query(reach), at)
    except TooMuch:
        if reach <= _SHORT_RANGE:
            raise
        return look_back(prometheus, query, at, reach // 2)


def _raise_to(points: Points, estimates: Points, stride: int) -> None:
    index = {_key(labels): number for number, labels in enumerate(points.labels)}
    series = np.array([index.get(_key(labels), -1) for labels in estimates.labels], np.intp)[estimates.series]
    cells = points.series * stride + points.bucket, series * stride + estimates.bucket
    _, own, other = np.intersect1d(*cells, return_indices=True)
    points.events[own] = np.maximum(points.events[own], estimates.events[other])


def _fetch(prometheus: Prometheus, query: Query, edges: Floats) -> Points:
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


def _labels(points: Points, which: Indices) -> list[Labels]:
    return [points.labels[index] for index in points.series[which]]


def _key(labels: Labels) -> Key:
    """Most functions drop a series' name."""
    return frozenset(labels.items()) - {("__name__", labels.get("__name__"))}
