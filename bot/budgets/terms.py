"""Read every term of an SLI, with as few queries as will do."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from bot.budgets import counters, new_series
from bot.budgets.new_series import Respelling
from bot.clients.sizes import SERIES_LIMIT, Size
from bot.concurrency import together
from bot.env import Env
from core.budgets.counters import (
    LONGEST_SCRAPE_SECONDS,
    Points,
)
from core.budgets.likelihood import Floats
from core.common.errors import Refused
from core.common.model import Labels
from core.slo import selectors
from core.slo.labels import TARGET_LABELS
from core.slo.promql import Scrapes
from core.slo.slo import Sli, Term


class Histogram(NamedTuple):
    total: Term
    whole: Term  # the `le` bucket, of good and failing series alike
    alike_in: Sequence[str] | None  # the labels that pair it with the total; None for all


class Scraped(NamedTuple):
    """Its terms are unsigned."""

    edges: Floats  # those asked for, and some on either side
    asked: slice  # the buckets that were asked for
    points: dict[Term, Points]
    totals: list[Term]
    histograms: dict[Term, Histogram]
    counters: list[Term]  # the plain counters that had a query of their own
    one_by_one: bool
    scrapes: dict[Term, Scrapes]  # of the terms that were too large to read one by one
    respellings: list[Respelling]
    reclassified: list[Respelling]  # those that moved a running counter between good and bad

    @property
    def buckets(self) -> int:
        return len(self.edges) - 1


def scrape(env: Env, sli: Sli, edges: Floats, by: Sequence[str] | None, size: Size, now: float) -> Scraped:
    one_by_one = not size.is_past_limit
    if by is None and not one_by_one:
        raise Refused(f"The SLI has {size.series:,} series; at most {SERIES_LIMIT:,} are read one by one.")
    totals = _unsigned(sli.total)
    histograms = _histograms(totals, [term for term in _unsigned(sli.bad) if term not in totals])
    edges, asked = _with_margins(edges, now, look_ahead=bool(histograms))
    widest = _unsigned([*totals, *(histogram.whole for histogram in histograms.values())])
    terms = _unsigned([*widest, *sli.bad])
    exact = [term for term in terms if _is_read_by_series(env, sli, term, size, edges[asked.stop])]
    filters = _filters(exact, widest)
    too_large = [] if one_by_one else [term for term in terms if term not in exact]
    scrapes = scrapes_of(env, too_large, edges[asked.stop])

    def fetch(term: Term) -> Points:
        if term not in exact:
            own_scrapes = scrapes.get(term, Scrapes())
            return counters.summed(env.prometheus, term, edges, by, own_scrapes, le_bucket(sli, term))
        own = size if one_by_one else env.prometheus.sizes.of(term.selector, edges[asked.stop])
        return counters.counted(env.prometheus, term, edges, own)

    fetched = [term for term in terms if term not in filters]
    points = dict(zip(fetched, together(partial(fetch, term) for term in fetched), strict=True))
    for term in terms:
        env.prometheus.aggregations.check_labels(term.selector)
    counted = {term: points[term] for term in fetched if term in exact}
    respellings = new_series.explain(
        env.prometheus, counted, {term: points[term] for term in totals}, edges, asked.start
    )
    return Scraped(
        edges=edges,
        asked=asked,
        points=points | {term: points[wider].only(passes) for term, (wider, passes) in filters.items()},
        totals=totals,
        histograms=histograms,
        counters=[
            term for term in fetched if term.counts == "increase" and not selectors.is_bucket(term.selector)
        ],
        one_by_one=one_by_one,
        scrapes=scrapes,
        respellings=respellings,
        reclassified=[
            respelling
            for respelling in respellings
            if any(passes(respelling.old) != passes(respelling.new) for _, passes in filters.values())
        ],
    )


def with_failures_selected(sli: Sli) -> Sli:
    """`total - good` as the series that are not good, if one selector can say that."""
    match sli.total, sli.bad:
        case [total], [same, good] if same == total == good.replace(selector=total.selector, sign=-good.sign):
            if selector := selectors.rest_of(total.selector, good.selector):
                return sli.replace(bad=(total.replace(selector=selector),))
    return sli


def subtracts(sli: Sli) -> bool:
    return any(term.sign < 0 for term in sli.bad)


def le_bucket(sli: Sli, term: Term) -> str | None:
    """The bucket that says which of this term's events were good, if it is a total."""
    goods = (good.selector for good in sli.bad if good.sign < 0 and term in sli.total)
    return next(filter(selectors.is_bucket, goods), None)


def scrapes_of(env: Env, terms: Iterable[Term], at: float) -> dict[Term, Scrapes]:
    """Steady only if all are, since two kinds of rate would differ by what looks like failures."""
    sizes = {term: env.prometheus.sizes.of(term.selector, at) for term in terms}
    are_steady = all(size.is_steady for size in sizes.values())
    longest = max((size.scrape_seconds for size in sizes.values()), default=0)  # for a term that is gone
    return {term: Scrapes(size.scrape_seconds or longest, are_steady) for term, size in sizes.items()}


def _is_read_by_series(env: Env, sli: Sli, term: Term, size: Size, at: float) -> bool:
    """Past the limit, failures still are if they fit: their series may hold little but a first value."""
    if term.counts not in ("increase", "observations"):
        return False
    if not size.is_past_limit:
        return True
    counts_failures = term not in sli.total and all(failure.sign > 0 for failure in sli.bad)
    return counts_failures and not env.prometheus.sizes.of(term.selector, at).is_past_limit


def _unsigned(terms: Sequence[Term]) -> list[Term]:
    return list(dict.fromkeys(term.replace(sign=1) for term in terms))


def _with_margins(edges: Floats, now: float, look_ahead: bool) -> tuple[Floats, slice]:
    """More buckets in front give each counter a value to start from. One behind shows an `le` that ended."""
    width = edges[1] - edges[0]
    if len(edges) == 2 or width < 60:
        width = LONGEST_SCRAPE_SECONDS
    lead = ceil(LONGEST_SCRAPE_SECONDS / width)
    asked = slice(lead, lead + len(edges) - 1)
    edges = np.r_[edges[0] - width * np.arange(lead, 0, -1), edges]
    if look_ahead and edges[-2] + LONGEST_SCRAPE_SECONDS < edges[-1] <= now - LONGEST_SCRAPE_SECONDS:
        edges = np.r_[edges, edges[-1] + LONGEST_SCRAPE_SECONDS]
    return edges, asked


def _histograms(totals: Sequence[Term], others: Sequence[Term]) -> dict[Term, Histogram]:
    """A good bucket has no series during an outage, so the same `le` is read for failing series too."""
    histograms = {}
    for term in others:
        if len(totals) == 1 and selectors.is_bucket(term.selector):
            whole = term.replace(selector=selectors.with_any_result(term.selector))
            histograms[term] = Histogram(totals[0], whole, TARGET_LABELS)
        for total in totals:
            if selector := selectors.bucket_of(total.selector, term.selector):
                histograms[term] = Histogram(total, term.replace(selector=selector), None)
    return histograms


def _filters(
    terms: Sequence[Term], widest: Sequence[Term]
) -> dict[Term, tuple[Term, Callable[[Labels], bool]]]:
    """The terms that need no query of their own, each with a wider term and a filter for its series."""
    return {
        term: (wider, passes)
        for term in terms
        for wider in widest
        if term not in widest
        and wider in terms
        and wider == term.replace(selector=wider.selector)
        and (passes := selectors.label_filter(term.selector, wider.selector))
    }
