"""Tell the buckets of time in which an SLI was measured from those in which part of it was missing."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bot.budgets import counters
from bot.budgets.new_series import SHARED_GAP_SECONDS
from bot.budgets.terms import Scraped
from bot.clients.sizes import Size
from bot.env import Env
from core.budgets.counters import (
    Points,
    scraped,
    targets_of,
    watched,
    without_unmeasured,
)
from core.budgets.likelihood import Floats, Mask
from core.slo import promql, selectors
from core.slo.labels import TARGET_LABELS
from core.slo.promql import Scrapes
from core.slo.slo import Sli, Term


class Measured(NamedTuple):
    points: dict[Term, Points]  # by unsigned term
    has_data: Mask
    corrected: Mask  # the buckets from which events were left out on purpose


def measured(env: Env, sli: Sli, read: Scraped, size: Size) -> Measured:
    points, has_data, corrected = _with_their_le(env, read, size)
    corrected[[respelling.bucket for respelling in read.respellings]] = True
    goods = [term for term in read.counters if _counts_good_events(sli, term)]
    waits = (
        _buckets_before_it_counts(env, good, points[good], read.edges, read.asked.start) for good in goods
    )
    if not_yet_counted := min(waits, default=0):
        corrected[: not_yet_counted - 1] |= has_data[: not_yet_counted - 1]
        has_data[:not_yet_counted] = False
    return Measured(points, has_data, corrected)


def complete_buckets(sli: Sli, points: dict[Term, Points], edges: Floats) -> int:
    """How many buckets are complete. Events whose `good` is yet to be scraped look like failures."""
    totals = [points[term] for term in sli.total]
    complete = max(int(total.bucket.max(initial=-1)) for total in totals) + 1
    total_job = selectors.matchers_on(sli.total[0].selector, "job")
    for good in (term for term in sli.bad if term.sign < 0):
        job = selectors.matchers_on(good.selector, "job")
        in_other_job = bool(job and total_job and job != total_job)
        if in_other_job or not targets_of([points[good]]) <= targets_of(totals):
            # The first scrape after a gap does not do: the buckets before it hold only totals.
            was_scraped = scraped([points[good]], len(edges) - 1)
            in_step = np.flatnonzero(was_scraped & watched(edges, was_scraped))
            complete = min(complete, int(in_step.max(initial=0)))
    return complete


def _with_their_le(env: Env, read: Scraped, size: Size) -> Measured:
    """Without the events of a histogram that lacked the SLI's `le` bucket."""
    points, buckets, checked = read.points, read.buckets, set(read.histograms)
    corrected, unmeasured = np.zeros((2, buckets), bool)
    for total, whole, alike_in in read.histograms.values():
        if alike_in and not targets_of([points[total]]) & targets_of([points[whole]]):
            checked.discard(whole)
            unmeasured |= _lacking_on_some_target(env, whole, read, size)
            continue
        before = np.bincount(points[total].bucket, minlength=buckets)
        kept = without_unmeasured(list(points.values()), points[total], points[whole], buckets, alike_in)
        points = dict(zip(points, kept, strict=True))
        corrected |= np.bincount(points[total].bucket, minlength=buckets) < before
    return Measured(
        points, _has_data(points, read.totals, checked, buckets) & ~unmeasured, corrected | unmeasured
    )


def _lacking_on_some_target(env: Env, bucket: Term, read: Scraped, size: Size) -> Mask:
    """When a target had the histogram but not this `le`. Another target's total still holds its events."""
    of_every_le = Term(selector=selectors.count_of(bucket.selector))
    if read.one_by_one:
        count = counters.counted(env.prometheus, of_every_le, read.edges, size)
    else:
        count = counters.summed(env.prometheus, of_every_le, read.edges, TARGET_LABELS, read.scrapes[bucket])
    buckets = read.buckets
    [measured] = without_unmeasured([count], count, read.points[bucket], buckets, TARGET_LABELS)
    return np.bincount(measured.bucket, minlength=buckets) < np.bincount(count.bucket, minlength=buckets)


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


def _counts_good_events(sli: Sli, term: Term) -> bool:
    """As `good` does in `total - good`, and `ok` in a total of `ok + bad`."""
    is_beside_failures = term in sli.total and term not in sli.bad and bool({*sli.total} & {*sli.bad})
    return is_beside_failures or term.replace(sign=-1) in sli.bad


def _buckets_before_it_counts(env: Env, good: Term, points: Points, edges: Floats, lead: int) -> int:
    """Until the service first exports its metric of good events, nothing says which events were good."""
    if (points.bucket < lead).any():
        return 0
    metric = Term(selector=selectors.of_whole_service(good.selector), counts="samples")
    first = int(counters.summed(env.prometheus, metric, edges, (), Scrapes()).bucket.min(initial=len(edges)))
    query = partial(promql.exists, metric.selector)
    if first < lead or counters.look_back(env.prometheus, query, edges[0], SHARED_GAP_SECONDS):
        return 0
    return first + 1  # that bucket has only a value to start from
