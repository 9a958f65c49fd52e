"""Events per bucket of time, optionally by labels: the one way in which burnbot counts."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from math import inf
from typing import NamedTuple

import numpy as np

from bot.budgets import counters
from bot.budgets.measured import complete_buckets, measured
from bot.budgets.new_series import Respelling
from bot.budgets.terms import Scraped, scrape, subtracts, with_failures_selected
from bot.clients.prometheus import TooMuch
from bot.clients.sizes import Size
from bot.env import Env
from core.budgets.counters import (
    LONGEST_SCRAPE_SECONDS,
    Points,
    Rows,
    bridged,
    targets_of,
)
from core.budgets.counts import Counts
from core.budgets.likelihood import Floats, Mask
from core.budgets.split import CLOSER_LOOKS, Split, reconcile
from core.budgets.steps import resampled
from core.budgets.targets import Side
from core.common.model import Labels
from core.slo import selectors
from core.slo.labels import TARGET_LABELS
from core.slo.slo import Sli, Term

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
    split: Split | None = None  # if `good` comes from other targets than `total`


def read_terms(env: Env, sli: Sli, edges: Floats, by: Sequence[str] | None = ()) -> dict[Term, Rows]:
    """Each term's events, unsigned, with a row for each combination of `by`; of all labels if that is None.

    Gaps are spread. Before the first data and after the last is NaN.
    """
    edges = np.asarray(edges, float)
    size = size_of(env, sli, edges[-1])
    read = scrape(env, sli, edges, by, size, now=edges[-1])
    points, has_data, _ = measured(env, sli, read, size)

    def rows(term: Term) -> Rows:
        labels, events = points[term.replace(sign=1)].rows(by, read.buckets)
        return Rows(labels, bridged(edges, np.where(has_data, events, np.nan)[:, read.asked]))

    return {term: rows(term) for term in (*sli.total, *sli.bad)}


def read_counts(env: Env, sli: Sli, edges: Floats, size: Size, now: float = inf) -> Reading:
    """Nothing later than `now` is read."""
    sli = with_failures_selected(sli) if size.is_past_limit else sli
    reading, as_scraped = _read_counts(env, sli, edges, size, now)
    closer = reading
    with suppress(TooMuch):
        for look in CLOSER_LOOKS:
            if as_scraped and (others := look(closer.split or Split(), as_scraped, now)) is not None:
                closer, as_scraped = _read_counts(env, sli, others, size, now)
    if not closer.split:
        return reading
    counts = resampled(closer.counts, edges)
    unknown = edges[1:] > (closer.split.unscraped.since if closer.split.unscraped else inf)
    counts.total[unknown] = counts.bad[unknown] = np.nan
    corrected = unknown if reading.corrected is None else unknown | reading.corrected
    return reading._replace(counts=counts, corrected=corrected, split=closer.split)


def size_of(env: Env, sli: Sli, at: float) -> Size:
    return max(env.prometheus.sizes.of(term.selector, at) for term in sli.total)


def _read_counts(env: Env, sli: Sli, edges: Floats, size: Size, now: float) -> tuple[Reading, Counts | None]:
    """Also gives the counts just as they were scraped, if `good` may come from other targets than `total`."""
    is_present = now - edges[-1] < LONGEST_SCRAPE_SECONDS
    # What Prometheus sums must still show a target that lacks its good events, or is down.
    by_target = size.is_past_limit and (subtracts(sli) or is_present)
    read = scrape(env, sli, edges, TARGET_LABELS if by_target else (), size, now)
    unsigned, has_data, corrected = measured(env, sli, read, size)
    buckets = read.buckets
    points = {term: unsigned[term.replace(sign=1)] for term in (*sli.total, *sli.bad)}
    signed = {term: term.sign * points[term].rows((), buckets).events.sum(axis=0) for term in points}
    total, bad = (
        np.where(has_data, sum(signed[term] for term in side), np.nan) for side in (sli.total, sli.bad)
    )
    complete = complete_buckets(sli, points, read.edges) if is_present else buckets
    as_scraped = Counts(edges=edges, total=total[read.asked].copy(), bad=bad[read.asked].copy())
    goods = [points[term] for term in sli.bad if term.sign < 0]
    split = None
    if sides := _sides(env, sli, points, read):
        whole = Counts(edges=read.edges, total=total, bad=bad)
        bad, split = reconcile(*sides, whole, complete if is_present else None)
        if split.unscraped:
            complete = int(np.searchsorted(read.edges, split.unscraped.since))
    total[complete:] = bad[complete:] = np.nan
    has_data = ~np.isnan(total)
    lately = read.edges[1:] > edges[-1] - LONGEST_SCRAPE_SECONDS
    silent = {
        term.selector
        for term in points
        if term.counts == "increase" and not lately[points[term].bucket].any()
    }
    unmeasured = bool(corrected.any()) and not has_data[np.flatnonzero(corrected)[-1] :].any()
    bounds = [term.selector for term in sli.bad if unmeasured and selectors.is_bucket(term.selector)]
    reading = Reading(
        Counts(edges=edges, total=total[read.asked], bad=bad[read.asked]),
        corrected[read.asked],
        [dict(target) for target in targets_of([points[term] for term in sli.total])],
        {term.selector for term in read.counters if [term] != read.totals},
        silent,
        bounds[-1] if bounds else None,
        next((first._replace(bucket=first.bucket - read.asked.start) for first in read.reclassified), None),
        split,
    )
    return reading, as_scraped if split or (goods and not targets_of(goods)) else None


def _sides(env: Env, sli: Sli, points: dict[Term, Points], read: Scraped) -> tuple[Side, Side] | None:
    """The targets of the total and those of the good events, if they are different ones."""
    sides = sli.total, [term for term in sli.bad if term.sign < 0]
    of_total, of_good = (targets_of([points[term] for term in terms]) for terms in sides)
    if not of_good or of_total & of_good:
        return None

    def side(terms: Sequence[Term]) -> Side:
        size = env.prometheus.sizes.of(terms[0].selector, read.edges[-1])
        scrape_seconds = size.scrape_seconds or _USUAL_SCRAPE_SECONDS
        own = [
            points[term]
            if read.one_by_one
            else counters.as_counters(env.prometheus, term, points[term], read.edges, scrape_seconds)
            for term in terms
        ]
        return Side(own, read.edges, read.asked.start, scrape_seconds)

    return side(sides[0]), side(sides[1])
