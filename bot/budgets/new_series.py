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
    identity,
    possible_respellings,
    scraped,
    watched,
)
from core.budgets.likelihood import Floats, Indices
from core.common.model import Labels
from core.slo import promql, selectors
from core.slo.labels import TARGET_LABELS
from core.slo.slo import Term

# How far back a series that appears is looked for: among others that never paused, and after all did.
_OWN_GAP_SECONDS = 86_400
SHARED_GAP_SECONDS = 7 * 86_400
_FEW_FAILURES = 10  # in one bucket. Fewer are believed without a look at their targets.
_SAMPLED_TARGETS = 3  # in one bucket
_MOST_RESPELLED = 1000  # series in one bucket, all of whose samples are fetched


class Respelling(NamedTuple):
    bucket: int
    old: Labels
    new: Labels


def explain(
    prometheus: Prometheus, counted: dict[Term, Points], totals: dict[Term, Points], edges: Floats, lead: int
) -> list[Respelling]:
    """A series that appears is back from a gap, or respelled, or new, or old and only now scraped.

    `counted` are the terms that were read series by series. The totals may not be among them.
    """
    traffic = list(totals.values())
    was_watched = watched(edges, scraped(traffic, len(edges) - 1))[lead]
    reach = _OWN_GAP_SECONDS if was_watched else SHARED_GAP_SECONDS
    together(
        partial(_resume, prometheus, term, points, new, edges[0], reach)
        for term, points in counted.items()
        if len(new := _new(points, lead))
    )
    beside = [
        _first_values_beside(prometheus, total.selector, points, edges, lead)
        for total in totals.keys() - counted.keys()
        for points in counted.values()
    ]
    believable = believable_first_values(edges, traffic, [*traffic, *filter(None, beside)])
    respellings = []
    for term, points in counted.items():
        if term.counts == "increase":
            respellings += _carry_over(prometheus, term.selector, points, edges, lead)
        doubtful = ~(believable & believable_first_values(edges, traffic, [points]))
        together(
            partial(_forget_first_values, prometheus, term, points, edges, bucket)
            for bucket in np.unique(points.bucket[_new(points, lead)])
            if doubtful[bucket]
        )
    return respellings


def _new(points: Points, lead: int) -> Indices:
    return np.flatnonzero(points.unexplained & (points.bucket >= lead))


def _first_values_beside(
    prometheus: Prometheus, total: str, failures: Points, edges: Floats, lead: int
) -> Points | None:
    """The first values of a total that is too large to fetch, from a few targets with new failure series."""
    new = _new(failures, lead)
    sampled: list[Labels] = []
    scale = np.zeros(len(edges) - 1)
    for bucket in np.unique(failures.bucket[new]):
        own = new[failures.bucket[new] == bucket]
        if failures.events[own].sum() >= _FEW_FAILURES:
            largest_first = _labels(failures, own[np.argsort(-failures.events[own])])
            targets = [*dict.fromkeys(identity(labels, TARGET_LABELS) for labels in largest_first)]
            sampled += map(dict, targets[:_SAMPLED_TARGETS])
            scale[bucket] = max(1, len(targets) / _SAMPLED_TARGETS)
    if not sampled:
        return None
    points = counters.fetch(prometheus, partial(promql.first_values, selectors.among(total, sampled)), edges)
    points.events, points.unexplained[:] = points.values * scale[points.bucket], True
    return points


def _resume(
    prometheus: Prometheus, term: Term, points: Points, new: Indices, at: float, reach: float
) -> None:
    """Of these first points, find those of series that only come back from a gap."""
    before = _look_at(prometheus, "last_over_time", term, _labels(points, new), at, reach)
    resumed = new[~np.isnan(before)]
    points.events[resumed] = growth(before[~np.isnan(before)], points.events[resumed])
    points.unexplained[resumed] = False


def _carry_over(
    prometheus: Prometheus, selector: str, points: Points, edges: Floats, lead: int
) -> list[Respelling]:
    """Count new series that are running counters with a label respelled from their old series' value."""
    by_bucket: dict[int, dict[int, list[int]]] = defaultdict(dict)
    for first, earlier in possible_respellings(points, edges, _new(points, lead)):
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
    prometheus: Prometheus, term: Term, points: Points, edges: Floats, bucket: int
) -> None:
    """Count series that appear in this bucket only from their first sample on."""
    new = np.flatnonzero(points.unexplained & (points.bucket == bucket))
    start, end = edges[bucket : bucket + 2]
    first = _look_at(prometheus, "min_over_time", term, _labels(points, new), end, end - start)
    points.events[new] = np.nan_to_num(points.events[new] - first).clip(0)


def _look_at(
    prometheus: Prometheus, function: str, term: Term, series: Sequence[Labels], at: float, reach: float
) -> Floats:
    query = partial(promql.over_counts, function, counters.among(term, series))
    values = {key(labels): value for labels, value in counters.look_back(prometheus, query, at, reach)}
    return np.array([values.get(key(labels), np.nan) for labels in series])


def _labels(points: Points, which: Indices) -> list[Labels]:
    return [points.labels[index] for index in points.series[which]]
