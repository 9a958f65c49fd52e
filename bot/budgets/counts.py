"""Events per bucket of time, optionally by labels: the one way in which burnbot counts."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from bot.budgets import counters
from bot.budgets.counters import Respelling
from bot.clients.prometheus import Aggregated, Size
from bot.concurrency import together
from bot.env import Env
from core.budgets.counters import (
    LONGEST_SCRAPE_SECONDS,
    Points,
    Rows,
    believable_first_values,
    bridged,
    identity,
    scraped,
    watched,
    without_unmeasured,
)
from core.budgets.counts import Counts
from core.budgets.likelihood import Floats, Mask
from core.budgets.targets import Side, Unscraped
from core.common.errors import Refused
from core.common.model import Labels
from core.slo import promql, selectors
from core.slo.labels import TARGET_LABELS
from core.slo.slo import Sli, Term

SERIES_LIMIT = 20_000  # of one selector at one time; past it, Prometheus sums its own estimates
# How far back a series that appears is looked for: among others that never paused, and after all did.
_OWN_GAP_SECONDS = 86_400
SHARED_GAP_SECONDS = 7 * 86_400
_USUAL_SCRAPE_SECONDS = 60


class Reading(NamedTuple):
    """The whole service's events as they were scraped, and what its series say about trusting them."""

    counts: Counts  # NaN in gaps. Failures are below zero where `good` ran ahead of `total`.
    corrected: Mask | None = None  # the buckets from which events were left out on purpose
    targets: Sequence[Labels] = ()  # that export the total
    separate: Collection[str] = ()  # selectors whose series may come and go apart from the others
    silent: Collection[str] = ()  # selectors with no sample in the last five minutes
    missing_bucket: str | None = None  # the selector of an `le` bucket that no series has any longer
    reclassified: Respelling | None = None  # one that moved a running counter between good and bad
    is_split: bool = False  # `good` comes from other targets than `total`
    unscraped: Unscraped | None = None  # such a target, for lack of which the counts end early


class _Histogram(NamedTuple):
    total: Term
    whole: Term  # the `le` bucket, of good and failing series alike
    alike_in: Sequence[str] | None  # the labels that pair it with the total; None for all


class _Scraped(NamedTuple):
    edges: Floats  # those asked for, and some on either side
    asked: slice  # the buckets that were asked for
    points: dict[Term, Points]  # by unsigned term
    has_data: Mask
    corrected: Mask
    separate: list[Term]
    reclassified: list[Respelling]


def read_terms(env: Env, sli: Sli, edges: Floats, by: Sequence[str] | None = ()) -> dict[Term, Rows]:
    """Each term's events, unsigned, with a row for each combination of `by`; of all labels if that is None.

    Gaps are spread. Before the first data and after the last is NaN.
    """
    edges = np.asarray(edges, float)
    read = _read(env, sli, edges, by, size_of(env, sli, edges[-1]), now=edges[-1])

    def rows(term: Term) -> Rows:
        labels, events = read.points[term.replace(sign=1)].rows(by, len(read.has_data))
        return Rows(labels, bridged(edges, np.where(read.has_data, events, np.nan)[:, read.asked]))

    return {term: rows(term) for term in (*sli.total, *sli.bad)}


def read_counts(env: Env, sli: Sli, edges: Floats, size: Size, now: float = inf) -> Reading:
    """Nothing later than `now` is read."""
    read = _read(env, sli, edges, (), size, now)
    buckets = len(read.has_data)
    points = {term: read.points[term.replace(sign=1)] for term in (*sli.total, *sli.bad)}
    signed = {term: term.sign * points[term].rows((), buckets).events.sum(axis=0) for term in points}
    total, bad = (
        np.where(read.has_data, sum(signed[term] for term in side), np.nan) for side in (sli.total, sli.bad)
    )
    is_present = now - edges[-1] < LONGEST_SCRAPE_SECONDS
    complete = _complete_buckets(sli, points, read.edges) if is_present else buckets
    unscraped = None
    if sides := _sides(env, sli, points, read):
        of_total, of_good = sides
        if is_present:
            traffic, short = np.fmax(total, total - bad)[:complete], bad[:complete]
            unscraped = of_good.unscraped(traffic, short) or of_total.unscraped(traffic, -short)
        bad = of_total.without_turnover(of_good.without_turnover(bad))
    if unscraped:
        complete = int(np.searchsorted(read.edges, unscraped.since))
    total[complete:] = bad[complete:] = np.nan
    has_data = ~np.isnan(total)
    lately = read.edges[1:] > edges[-1] - LONGEST_SCRAPE_SECONDS
    silent = {
        term.selector
        for term in points
        if term.counts == "increase" and not lately[points[term].bucket].any()
    }
    unmeasured = bool(read.corrected.any()) and not has_data[np.flatnonzero(read.corrected)[-1] :].any()
    bounds = [term.selector for term in sli.bad if unmeasured and selectors.is_bucket(term.selector)]
    return Reading(
        Counts(edges=edges, total=total[read.asked], bad=bad[read.asked]),
        read.corrected[read.asked],
        [dict(target) for target in _targets([points[term] for term in sli.total])],
        {term.selector for term in read.separate},
        silent,
        bounds[-1] if bounds else None,
        next((first._replace(bucket=first.bucket - read.asked.start) for first in read.reclassified), None),
        bool(sides),
        unscraped,
    )


def size_of(env: Env, sli: Sli, at: float) -> Size:
    return max(env.prometheus.size(term.selector, at) for term in sli.total)


def _read(env: Env, sli: Sli, edges: Floats, by: Sequence[str] | None, size: Size, now: float) -> _Scraped:
    if size.series <= SERIES_LIMIT:
        with suppress(Aggregated):
            return _scrape(env, sli, edges, by, size, now, one_by_one=True)
    elif by is None:
        raise Refused(f"The SLI has {size.series:,} series; at most {SERIES_LIMIT:,} are read one by one.")
    return _scrape(env, sli, edges, by, size, now, one_by_one=False)


def _scrape(
    env: Env, sli: Sli, edges: Floats, by: Sequence[str] | None, size: Size, now: float, one_by_one: bool
) -> _Scraped:
    terms = list(dict.fromkeys(term.replace(sign=1) for term in (*sli.total, *sli.bad)))
    total_terms = list(dict.fromkeys(term.replace(sign=1) for term in sli.total))
    histograms = _histograms(total_terms, terms[len(total_terms) :])
    wanted = len(edges) - 1
    edges, lead = _with_lead(edges)
    if histograms and edges[-2] + LONGEST_SCRAPE_SECONDS < edges[-1] <= now - LONGEST_SCRAPE_SECONDS:
        edges = np.r_[edges, edges[-1] + LONGEST_SCRAPE_SECONDS]  # to see if an `le` has just ended
    buckets = len(edges) - 1

    widest = list(dict.fromkeys([*total_terms, *(histogram.whole for histogram in histograms.values())]))
    terms = list(dict.fromkeys([*widest, *terms]))
    exact = [term for term in terms if term.counts == "increase" and one_by_one]
    filters = _filters(exact, widest)
    asked = [term for term in terms if term not in filters]
    answers = together(
        partial(counters.counted, env.prometheus, term.selector, edges, size)
        if term in exact
        else partial(
            counters.summed, env.prometheus, term, edges, by, _scrape_seconds(env, term, edges, size)
        )
        for term in asked
    )
    points = dict(zip(asked, answers, strict=True))
    counted = {term.selector: points[term] for term in asked if term in exact}
    respellings = _explain_new_series(env, counted, [points[term] for term in total_terms], edges, lead)
    points |= {term: points[wider].only(passes) for term, (wider, passes) in filters.items()}

    corrected = np.isin(np.arange(buckets), [respelling.bucket for respelling in respellings])
    checked, unmeasured = set(histograms), np.zeros(buckets, bool)
    for total, whole, alike_in in histograms.values():
        if alike_in and not _targets([points[total]]) & _targets([points[whole]]):
            checked.discard(whole)
            if one_by_one:
                unmeasured |= _lacking_on_some_target(env, whole, points[whole], edges, size)
            continue
        before = np.bincount(points[total].bucket, minlength=buckets)
        measured = without_unmeasured(list(points.values()), points[total], points[whole], buckets, alike_in)
        points = dict(zip(points, measured, strict=True))
        corrected |= np.bincount(points[total].bucket, minlength=buckets) < before

    counter_terms = [
        term for term in asked if term.counts == "increase" and not selectors.is_bucket(term.selector)
    ]
    has_data = _has_data(points, total_terms, checked, buckets) & ~unmeasured
    corrected |= unmeasured
    goods = [term for term in counter_terms if _counts_good_events(sli, term)]
    waits = (_buckets_before_it_counts(env, good, points[good], edges, lead) for good in goods)
    if not_yet_counted := min(waits, default=0):
        corrected[: not_yet_counted - 1] |= has_data[: not_yet_counted - 1]
        has_data[:not_yet_counted] = False
    return _Scraped(
        edges=edges,
        asked=slice(lead, lead + wanted),
        points=points,
        has_data=has_data,
        corrected=corrected,
        separate=[term for term in counter_terms if [term] != total_terms],
        reclassified=[
            respelling
            for respelling in respellings
            if any(passes(respelling.old) != passes(respelling.new) for _, passes in filters.values())
        ],
    )


def _scrape_seconds(env: Env, term: Term, edges: Floats, size: Size) -> int:
    """0 unless there are so many series that knowing it is worth a query."""
    return (
        env.prometheus.size(term.selector, edges[-1]).steady_scrape_seconds
        if size.series > SERIES_LIMIT
        else 0
    )


def _histograms(totals: Sequence[Term], others: Sequence[Term]) -> dict[Term, _Histogram]:
    """A good bucket has no series during an outage, so the same `le` is read for failing series too."""
    histograms = {}
    for term in others:
        if len(totals) == 1 and selectors.is_bucket(term.selector):
            whole = term.replace(selector=selectors.with_any_result(term.selector))
            histograms[term] = _Histogram(totals[0], whole, TARGET_LABELS)
        for total in totals:
            if selector := selectors.bucket_of(total.selector, term.selector):
                histograms[term] = _Histogram(total, term.replace(selector=selector), None)
    return histograms


def _lacking_on_some_target(env: Env, bucket: Term, points: Points, edges: Floats, size: Size) -> Mask:
    """When a target had the histogram but not this `le`. Another target's total still holds its events."""
    matchers = [
        matcher for matcher in selectors.matchers(bucket.selector) if matcher.name not in ("le", "__name__")
    ]
    name = selectors.metric_name(bucket.selector).removesuffix("_bucket")
    count = counters.counted(
        env.prometheus, selectors.format_selector(f"{name}_count", matchers), edges, size
    )
    buckets = len(edges) - 1
    [measured] = without_unmeasured([count], count, points, buckets, TARGET_LABELS)
    return np.bincount(measured.bucket, minlength=buckets) < np.bincount(count.bucket, minlength=buckets)


def _counts_good_events(sli: Sli, term: Term) -> bool:
    """As `good` does in `total - good`, and `ok` in a total of `ok + bad`."""
    is_beside_failures = term in sli.total and term not in sli.bad and bool({*sli.total} & {*sli.bad})
    return is_beside_failures or term.replace(sign=-1) in sli.bad


def _sides(env: Env, sli: Sli, points: dict[Term, Points], read: _Scraped) -> tuple[Side, Side] | None:
    """The targets of the total and those of the good events, if they are different ones."""
    sides = sli.total, [term for term in sli.bad if term.sign < 0]
    of_total, of_good = (_targets([points[term] for term in terms]) for terms in sides)
    if not of_good or of_total & of_good:
        return None

    def side(terms: Sequence[Term]) -> Side:
        scrape_seconds = env.prometheus.size(terms[0].selector, read.edges[-1]).scrape_seconds
        own = [points[term] for term in terms]
        return Side(own, read.edges, read.asked.start, scrape_seconds or _USUAL_SCRAPE_SECONDS)

    return side(sides[0]), side(sides[1])


def _buckets_before_it_counts(env: Env, good: Term, points: Points, edges: Floats, lead: int) -> int:
    """Until the service first exports its metric of good events, nothing says which events were good."""
    if (points.bucket < lead).any():
        return 0
    metric = Term(selector=selectors.of_whole_service(good.selector), counts="samples")
    first = int(counters.summed(env.prometheus, metric, edges, ()).bucket.min(initial=len(edges)))
    query = partial(promql.exists, metric.selector)
    if first < lead or counters.look_back(env.prometheus, query, edges[0], SHARED_GAP_SECONDS):
        return 0
    return first + 1  # that bucket has only a value to start from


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
        and (passes := selectors.label_filter(term.selector, wider.selector))
    }


def _has_data(
    points: dict[Term, Points], totals: Sequence[Term], checked: Collection[Term], buckets: int
) -> Mask:
    """The buckets in which any term was scraped, from the total's first sample on.

    An `le` bucket that is not `checked` series by series must be there too, or every event would seem slow.
    """
    has_data = scraped(list(points.values()), buckets)
    has_data &= np.logical_or.accumulate(scraped([points[term] for term in totals], buckets))
    for term in points.keys() - checked:
        if selectors.is_bucket(term.selector):
            has_data &= scraped([points[term]], buckets)
    return has_data


def _complete_buckets(sli: Sli, points: dict[Term, Points], edges: Floats) -> int:
    """How many buckets are complete. Events whose `good` is yet to be scraped look like failures."""
    totals = [points[term] for term in sli.total]
    complete = max(int(total.bucket.max(initial=-1)) for total in totals) + 1
    total_job = selectors.matchers_on(sli.total[0].selector, "job")
    for good in (term for term in sli.bad if term.sign < 0):
        job = selectors.matchers_on(good.selector, "job")
        in_other_job = bool(job and total_job and job != total_job)
        if in_other_job or not _targets([points[good]]) <= _targets(totals):
            # The first scrape after a gap does not do: the buckets before it hold only totals.
            was_scraped = scraped([points[good]], len(edges) - 1)
            in_step = np.flatnonzero(was_scraped & watched(edges, was_scraped))
            complete = min(complete, int(in_step.max(initial=0)))
    return complete


def _targets(terms: Sequence[Points]) -> set[tuple[tuple[str, str], ...]]:
    return {identity(labels, TARGET_LABELS) for points in terms for labels in points.labels}


def _with_lead(edges: Floats) -> tuple[Floats, int]:
    """More buckets in front, and how many, which give each counter a value to start from."""
    width = edges[1] - edges[0]
    if len(edges) == 2 or width < 60:
        width = LONGEST_SCRAPE_SECONDS
    lead = ceil(LONGEST_SCRAPE_SECONDS / width)
    return np.r_[edges[0] - width * np.arange(lead, 0, -1), edges], lead


def _explain_new_series(
    env: Env, counted: dict[str, Points], totals: Sequence[Points], edges: Floats, lead: int
) -> list[Respelling]:
    """A series that appears is back from a gap, or respelled, or new, or old and only now scraped."""
    buckets = len(edges) - 1
    reach = _OWN_GAP_SECONDS if watched(edges, scraped(totals, buckets))[lead] else SHARED_GAP_SECONDS
    together(
        partial(counters.resume, env.prometheus, selector, points, new, edges[0], reach)
        for selector, points in counted.items()
        if len(new := np.flatnonzero(points.unexplained & (points.bucket >= lead)))
    )
    believable = believable_first_values(edges, totals, totals)
    respellings = []
    for selector, points in counted.items():
        respellings += counters.carry_over(env.prometheus, selector, points, edges, lead)
        doubtful = ~(believable & believable_first_values(edges, totals, [points]))
        doubtful[:lead] = False
        together(
            partial(counters.forget_first_values, env.prometheus, selector, points, edges, bucket)
            for bucket in np.unique(points.bucket[points.unexplained & doubtful[points.bucket]])
        )
    return respellings
