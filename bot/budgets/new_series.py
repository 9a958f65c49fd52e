"""Tell how much of a series' first value is events that have just happened."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from bot.budgets import counters
from bot.budgets.counters import Key, key
from bot.clients.prometheus import Prometheus, Series, TooMuch
from bot.concurrency import together
from core.budgets.counters import (
    LONGEST_SCRAPE_SECONDS,
    Points,
    believable_first_values,
    growth,
    possible_respellings,
    scraped,
    watched,
)
from core.budgets.likelihood import Floats, Indices
from core.common.model import Labels
from core.slo import promql, selectors

# How far back a series that appears is looked for: among others that never paused, and after all did.
_OWN_GAP_SECONDS = 86_400
SHARED_GAP_SECONDS = 7 * 86_400
_MOST_RESPELLED = 1000  # series in one bucket, all of whose samples are fetched


class Respelling(NamedTuple):
    bucket: int
    old: Labels
    new: Labels


def explain(
    prometheus: Prometheus, counted: dict[str, Points], totals: Sequence[Points], edges: Floats, lead: int
) -> list[Respelling]:
    """A series that appears is back from a gap, or respelled, or new, or old and only now scraped."""
    buckets = len(edges) - 1
    reach = _OWN_GAP_SECONDS if watched(edges, scraped(totals, buckets))[lead] else SHARED_GAP_SECONDS
    together(
        partial(_resume, prometheus, selector, points, new, edges[0], reach)
        for selector, points in counted.items()
        if len(new := np.flatnonzero(points.unexplained & (points.bucket >= lead)))
    )
    believable = believable_first_values(edges, totals, totals)
    respellings = []
    for selector, points in counted.items():
        respellings += _carry_over(prometheus, selector, points, edges, lead)
        doubtful = ~(believable & believable_first_values(edges, totals, [points]))
        doubtful[:lead] = False
        together(
            partial(_forget_first_values, prometheus, selector, points, edges, bucket)
            for bucket in np.unique(points.bucket[points.unexplained & doubtful[points.bucket]])
        )
    return respellings


def _resume(
    prometheus: Prometheus, selector: str, points: Points, new: Indices, at: float, reach: float
) -> None:
    """Of these first points, find those of series that only come back from a gap."""
    before = _look_at(prometheus, "last_over_time", selector, _labels(points, new), at, reach)
    resumed = new[~np.isnan(before)]
    points.events[resumed] = growth(before[~np.isnan(before)], points.events[resumed])
    points.unexplained[resumed] = False


def _carry_over(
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
                (_carried(samples.get(key(points.labels[n])), samples.get(key(labels))), n) for n in earlier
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
            return {key(samples.labels): samples for samples in answer}
    return {}


def _carried(old: Series | None, new: Series | None) -> float:
    """The old series' last value, if the new one took its place at the next scrape and is no lower."""
    if not (old and new and len(old.times) > 1):
        return 0
    pause, interval = new.times[0] - old.times[-1], old.times[-1] - old.times[-2]
    took_over = 0.9 * interval <= pause <= LONGEST_SCRAPE_SECONDS and new.values[0] >= old.values[-1]
    return float(old.values[-1]) if took_over else 0


def _forget_first_values(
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
    answer = counters.look_back(
        prometheus, partial(promql.over, function, selectors.among(selector, series)), at, reach
    )
    values = {key(labels): value for labels, value in answer}
    return np.array([values.get(key(labels), np.nan) for labels in series])


def _labels(points: Points, which: Indices) -> list[Labels]:
    return [points.labels[index] for index in points.series[which]]
