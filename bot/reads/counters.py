"""One term's events from Prometheus, series by series.

`increase()` guesses at the ends of its range, drops a new series' first value, and differs between backends.
So ask for each counter's last value in each bucket, subtract here, and look again at the few odd series.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from bot.clients.prometheus import Prometheus, TooMuch
from bot.reads.together import together
from core import promql
from core.counters import Points, growth, increases
from core.model import Labels
from core.readings import Floats
from core.slo import Term

Query = Callable[[float], str]  # given a bucket's width in seconds


def summed(prometheus: Prometheus, term: Term, edges: Floats, by: Sequence[str] | None) -> Points:
    """For what is not a plain counter, or has too many series to fetch."""
    return _fetch(prometheus, lambda width: promql.summed_events(term, width, by), edges)


def counted(prometheus: Prometheus, selector: str, edges: Floats) -> Points:
    values, restarts = together(
        [
            partial(_fetch, prometheus, partial(promql.over, "last_over_time", selector), edges),
            partial(_fetch, prometheus, partial(promql.restarts, selector), edges),
        ]
    )
    points = increases(values)
    if len(restarts.bucket):
        # A restart inside a bucket hides what came before it from the last value, but not from increase().
        query = partial(promql.over, "increase", promql.among(selector, restarts.labels))
        span = slice(restarts.bucket.min(), restarts.bucket.max() + 2)
        estimates = _fetch(prometheus, query, edges[span])
        estimates.bucket += span.start
        _raise_to(points, estimates, restarts, len(edges))
    return points


def resume(
    prometheus: Prometheus, selector: str, points: Points, edges: Floats, since: int, reach: float
) -> None:
    """Of the series that appear from bucket `since` on, find those that only come back from a gap."""
    new = np.flatnonzero(points.unexplained & (points.bucket >= since))
    if not len(new):
        return
    before = _values_of(prometheus, "last_over_time", selector, points, new, edges[0], reach)
    found = new[~np.isnan(before)]
    points.events[found] = growth(before[~np.isnan(before)], points.events[found])
    points.unexplained[found] = False


def forget_first_values(
    prometheus: Prometheus, selector: str, points: Points, edges: Floats, bucket: int
) -> None:
    """Count series that appear in this bucket only from their first sample on."""
    new = np.flatnonzero(points.unexplained & (points.bucket == bucket))
    if len(new):
        start, end = edges[bucket : bucket + 2]
        first = _values_of(prometheus, "min_over_time", selector, points, new, end, end - start)
        points.events[new] = np.nan_to_num(points.events[new] - first).clip(0)


def _values_of(
    prometheus: Prometheus,
    function: str,
    selector: str,
    points: Points,
    which: np.ndarray,
    at: float,
    reach: float,
) -> Floats:
    series = [points.labels[index] for index in points.series[which]]
    try:
        answer = prometheus.instant(promql.over(function, promql.among(selector, series), reach), at)
    except TooMuch:
        if reach <= 3600:
            raise
        return _values_of(prometheus, function, selector, points, which, at, max(3600, reach // 8))
    values = {_key(labels): value for labels, value in answer}
    return np.array([values.get(_key(labels), np.nan) for labels in series])


def _raise_to(points: Points, estimates: Points, where: Points, stride: int) -> None:
    index = {_key(labels): number for number, labels in enumerate(points.labels)}

    def cells(of: Points) -> np.ndarray:
        return (
            np.array([index.get(_key(labels), -1) for labels in of.labels], np.intp)[of.series] * stride
            + of.bucket
        )

    wanted = np.isin(cells(estimates), cells(where))
    own = points.series * stride + points.bucket
    _, mine, theirs = np.intersect1d(own, cells(estimates)[wanted], return_indices=True)
    points.events[mine] = np.maximum(points.events[mine], estimates.events[wanted][theirs])


def _fetch(prometheus: Prometheus, query: Query, edges: Floats) -> Points:
    runs = list(_even_runs(edges))
    answers = together(
        partial(_fetch_run, prometheus, query, edges[first : last + 1]) for first, last in runs
    )
    index: dict[frozenset[tuple[str, str]], int] = {}
    labels, numbers, buckets, values = [], [], [np.empty(0, np.intp)], [np.empty(0)]
    for (first, _), answer in zip(runs, answers, strict=True):
        for name, steps, found in answer:
            numbers.append(index.setdefault(frozenset(name.items()), len(index)))
            if len(labels) < len(index):
                labels.append(name)
            buckets.append(steps + first)
            values.append(found)
    series = np.repeat(np.array(numbers, np.intp), [len(steps) for steps in buckets[1:]])
    value = np.concatenate(values)
    order = np.argsort(series, kind="stable")
    order = order[np.isfinite(value[order])]
    return Points(
        labels, series[order], np.concatenate(buckets)[order], value[order], np.zeros(len(order), bool)
    )


def _fetch_run(
    prometheus: Prometheus, query: Query, edges: Floats
) -> list[tuple[Labels, np.ndarray, Floats]]:
    width = edges[1] - edges[0]
    if len(edges) == 2:
        only = np.zeros(1, np.intp)
        return [
            (labels, only, np.array([value])) for labels, value in prometheus.instant(query(width), edges[1])
        ]
    return [
        (labels, np.rint((times - edges[1]) / width).astype(np.intp).clip(0, len(edges) - 2), values)
        for labels, times, values in prometheus.range(query(width), edges[1], edges[-1], width)
    ]


def _even_runs(edges: Floats) -> Iterator[tuple[int, int]]:
    """The first and last edge of each run of equal buckets."""
    changes = np.flatnonzero(np.abs(np.diff(edges, 2)) > 0.0005) + 1
    return pairwise([0, *changes.tolist(), len(edges) - 1])


def _key(labels: Labels) -> frozenset[tuple[str, str]]:
    """Most functions drop a series' name."""
    return frozenset(item for item in labels.items() if item[0] != "__name__")
