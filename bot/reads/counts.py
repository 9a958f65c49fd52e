"""Events per bucket of time, optionally by labels: the one way in which burnbot counts."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from math import ceil

import numpy as np

from bot.env import Env
from bot.reads import counters
from bot.reads.together import together
from core import promql
from core.counters import LONGEST_SCRAPE_SECONDS, Points, Rows, believable_births, bridged, scraped, watched
from core.errors import Refused
from core.readings import Breakdown, Counts, Floats
from core.slo import Sli, Term

SERIES_LIMIT = 20_000  # of one selector at one time; past it, Prometheus sums its own estimates
# How far back a series that appears is looked for: among others that never paused, and after all did.
_OWN_GAP_SECONDS, _SHARED_GAP_SECONDS = 86_400, 7 * 86_400


def read_events(env: Env, sli: Sli, edges: Floats, by: Sequence[str] | None = ()) -> Breakdown:
    """Total and bad events, with a row for each combination of `by`, or of all labels if that is None."""
    terms = read_terms(env, sli, edges, by)
    keys = {term: [tuple(labels.items()) for labels in rows.labels] for term, rows in terms.items()}
    row_of = {key: row for row, key in enumerate(dict.fromkeys(key for own in keys.values() for key in own))}

    def signed_sum(side: Sequence[Term]) -> Floats:
        events = np.zeros((len(row_of), len(edges) - 1))
        for term in side:
            events[[row_of[key] for key in keys[term]]] += term.sign * terms[term].events
        return events.clip(0)

    total = signed_sum(sli.total)
    bad = np.where(np.isnan(total).any(axis=0), np.nan, signed_sum(sli.bad))
    return Breakdown(edges=edges, labels=tuple(map(dict, row_of)), total=total, bad=bad)


def read_terms(env: Env, sli: Sli, edges: Floats, by: Sequence[str] | None = ()) -> dict[Term, Rows]:
    """Each term's events, unsigned. Gaps are spread; before the first data and after the last is NaN."""
    edges = np.asarray(edges, float)
    terms, _ = _read(env, sli, edges, by, count_series(env, sli, *_probes(edges)))
    return {term: Rows(rows.labels, bridged(edges, rows.events)) for term, rows in terms.items()}


def read_counts(env: Env, sli: Sli, edges: Floats, series: int) -> Counts:
    """The whole service's events as they were scraped, with NaN in gaps, given how many series it has."""
    terms, was_scraped = _read(env, sli, edges, (), series)
    total, bad = (
        np.where(was_scraped, sum(term.sign * terms[term].events.sum(axis=0) for term in side), np.nan)
        for side in (sli.total, sli.bad)
    )
    return Counts(edges=edges, total=total, bad=bad)


def count_series(env: Env, sli: Sli, *times: datetime | float) -> int:
    """The most series that the SLI's total has at any of these times."""
    queries = [promql.series_count(term.selector) for term in sli.total]
    answers = together(partial(env.prometheus.instant, query, at) for query in queries for at in times)
    return int(max((value for answer in answers for _, value in answer), default=0))


def _probes(edges: Floats) -> list[float]:
    return [edges[0], edges[-1]] if edges[-1] - edges[0] > LONGEST_SCRAPE_SECONDS * 6 else [edges[-1]]


def _read(
    env: Env, sli: Sli, edges: Floats, by: Sequence[str] | None, series: int
) -> tuple[dict[Term, Rows], np.ndarray]:
    if by is None and series > SERIES_LIMIT:
        raise Refused(f"The SLI has {series:,} series; at most {SERIES_LIMIT:,} are read one by one.")
    # A few buckets before the first give each counter a value to start from.
    width = edges[1] - edges[0] if len(edges) > 2 else LONGEST_SCRAPE_SECONDS
    lead = ceil(LONGEST_SCRAPE_SECONDS / width) if width >= 60 else 1
    edges = np.r_[
        edges[0] - (width if width >= 60 else LONGEST_SCRAPE_SECONDS) * np.arange(lead, 0, -1), edges
    ]
    buckets = len(edges) - 1

    terms = list(dict.fromkeys(term.but(sign=1) for term in (*sli.total, *sli.bad)))
    exact = [term for term in terms if term.counts == "increase" and series <= SERIES_LIMIT]
    answers = together(
        partial(counters.counted, env.prometheus, term.selector, edges)
        if term in exact
        else partial(counters.summed, env.prometheus, term, edges, by)
        for term in terms
    )
    points = dict(zip(terms, answers, strict=True))
    totals = [points[term.but(sign=1)] for term in sli.total]
    _explain_new_series(env, {term.selector: points[term] for term in exact}, totals, edges, lead)

    was_scraped = scraped(totals, buckets)[lead:]
    rows = {term: found.rows(by, buckets) for term, found in points.items()}
    rows = {
        term: Rows(labels, np.where(was_scraped, events[:, lead:], np.nan))
        for term, (labels, events) in rows.items()
    }
    return {term: rows[term.but(sign=1)] for term in (*sli.total, *sli.bad)}, was_scraped


def _explain_new_series(
    env: Env, exact: dict[str, Points], totals: Sequence[Points], edges: Floats, lead: int
) -> None:
    """A series that appears is back from a gap, or newly born, or old and seen for the first time."""
    buckets = len(edges) - 1
    reach = _OWN_GAP_SECONDS if watched(edges, scraped(totals, buckets))[lead] else _SHARED_GAP_SECONDS
    together(
        partial(counters.resume, env.prometheus, selector, points, edges, lead, reach)
        for selector, points in exact.items()
        if (points.unexplained & (points.bucket >= lead)).any()
    )
    doubtful = ~believable_births(edges, totals)
    doubtful[:lead] = False
    together(
        partial(counters.forget_first_values, env.prometheus, selector, points, edges, bucket)
        for selector, points in exact.items()
        for bucket in np.unique(points.bucket[points.unexplained & doubtful[points.bucket]])
    )
