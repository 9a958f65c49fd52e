"""Read the events around an onset by their labels, for the search for a cause."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np

from bot.budgets import counters
from bot.budgets.counts import read_terms, size_of
from bot.budgets.terms import le_bucket, scrapes_of
from bot.concurrency import begin, together
from bot.env import Env
from bot.triage.settled import SettledBuckets, Terms
from core.budgets.counters import Rows
from core.budgets.counts import Breakdown, Counts
from core.budgets.history import outside_maintenance
from core.budgets.likelihood import Floats
from core.cause.plan import plan_buckets, stitch, without_maintenance
from core.cause.statuses import declared_results, join
from core.common.errors import Refused
from core.common.model import HOUR, MINUTE, format_span
from core.slo import promql
from core.slo.labels import ROUTE_LABELS
from core.slo.selectors import fixed_labels, split
from core.slo.slo import Sli, Slo, Term

_MANY_SERIES = 2000
_MOST_FAILING = 20
_MOST_VALUES = 1000  # of a label that the sums keep


class ByLabel(NamedTuple):
    """A period's events, by the values of one label."""

    label: str
    total: Counter[str]
    bad: Counter[str]
    coverage: float  # the share of the period that its data spans


def count_by_label(env: Env, slo: Slo, label: str, start: datetime, end: datetime) -> ByLabel:
    if slo.sli.formula:
        raise Refused(f"The SLI of {slo.service} {slo.name} is a formula, which cannot be split by label.")
    if not MINUTE <= end - start <= slo.window:
        raise Refused(f"Give a period from 1m to {format_span(slo.window)} long, with its start first.")
    names = set(env.prometheus.label_names(slo.sli.total[0].selector, start, end)) - {"__name__", "le"}
    if names and label not in names:
        raise Refused(f"{slo.service} has no label {label!r}. It has: {', '.join(sorted(names))}.")
    width = MINUTE if end - start <= 3 * HOUR else HOUR
    edges = np.r_[np.arange(start.timestamp(), end.timestamp() - 1, width.total_seconds()), end.timestamp()]
    cuts = [cut.timestamp() for period in slo.maintenance for cut in (period.start, period.end)]
    edges = np.unique(np.r_[edges, np.clip(cuts, edges[0], edges[-1])])
    counted = outside_maintenance(edges, slo.maintenance)
    terms, total, bad = read_terms(env, slo.sli, edges, [label]), Counter[str](), Counter[str]()
    for side, sums in ((slo.sli.total, total), (slo.sli.bad, bad)):
        for term in side:
            for labels, events in zip(*terms[term], strict=True):
                sums[labels.get(label, "")] += term.sign * round(np.nansum(events[counted]))
    has_data = np.isfinite(terms[slo.sli.total[0]].events).any(axis=0)
    return ByLabel(label, +total, +bad, float(np.average(has_data, weights=np.diff(edges))))


def read_breakdown(env: Env, slo: Slo, counts: Counts, at: datetime) -> Breakdown | None:
    if slo.sli.formula:  # its result cannot be split by label
        return None
    spans = plan_buckets(counts)
    size = size_of(env, slo.sli, at.timestamp())
    if size.series > _MANY_SERIES and not size.is_past_limit:
        # A search can do without the routes that hardly fail, but every pod is evidence on a rollout.
        values = _values_by_label(env, slo.sli, spans, at)
        if values and max(values, key=values.__getitem__) in ROUTE_LABELS:
            return without_maintenance(_read_most_failing(env, slo.sli, spans, at, values), slo.maintenance)
    return read_spans(env, slo, spans, at)


def read_spans(env: Env, slo: Slo, spans: Sequence[Floats], at: datetime) -> Breakdown | None:
    try:
        breakdown = _read(env, slo.sli, spans, at, partial(read_terms, env, slo.sli, by=None))
    except Refused:  # too many series, for burnbot or for the backend
        if not (values := _values_by_label(env, slo.sli, spans, at)):
            return None
        breakdown = _read_most_failing(env, slo.sli, spans, at, values)
    return without_maintenance(breakdown, slo.maintenance)


def _read(
    env: Env, sli: Sli, spans: Sequence[Floats], at: datetime, read: Callable[[Floats], Terms], *how: Hashable
) -> Breakdown:
    settled = env.kept(SettledBuckets)
    parts = together(partial(settled.read, (sli, *how), edges, at, read) for edges in spans)
    return join(sli, *stitch(spans, parts))


def _values_by_label(env: Env, sli: Sli, spans: Sequence[Floats], at: datetime) -> dict[str, int]:
    """How many values each label has that may describe traffic."""
    selector, start = sli.total[0].selector, spans[0][0]
    names = set(env.prometheus.label_names(selector, start, at)) - {"__name__", "le", *fixed_labels(selector)}
    names -= {*declared_results(sli, names)}
    answers = together(partial(env.prometheus.label_values, name, selector, start, at) for name in names)
    return dict(sorted(zip(names, map(len, answers), strict=True)))


def _read_most_failing(
    env: Env, sli: Sli, spans: Sequence[Floats], at: datetime, values: dict[str, int]
) -> Breakdown:
    """Of the label with most values, keep apart those that fail most. Prometheus sums the others."""
    widest = max(values, key=values.__getitem__)
    # A label with as many values restates it, as `instance` does `pod`.
    dropped = promql.Without(
        ("le", *(name for name in values if values[name] >= min(values[widest], _MOST_VALUES)))
    )
    failing = {
        labels.get(widest, "")
        for edges in spans
        for labels, _ in env.prometheus.instant(
            promql.most_failing(sli.bad, widest, _MOST_FAILING, edges[-1] - edges[0]), edges[-1]
        )
    }
    terms = {term.replace(sign=1) for term in (*sli.total, *sli.bad)}
    scrapes = scrapes_of(env, terms, at.timestamp())

    def half(term: Term, which: int) -> Term:
        return term.replace(selector=split(term.selector, widest, failing)[which])

    def read_kept(edges: Floats) -> Terms:
        total, bad = (tuple(half(term, 0) for term in side) for side in (sli.total, sli.bad))
        return read_terms(env, sli.replace(total=total, bad=bad), edges, None)

    def sum_others(term: Term, edges: Floats) -> Rows:
        points = counters.summed(
            env.prometheus, half(term, 1), edges, dropped, scrapes[term], le_bucket(sli, term)
        )
        return points.rows(None, len(edges) - 1)

    def read(edges: Floats) -> Terms:
        reading = begin(partial(read_kept, edges))
        others = dict(zip(terms, together(partial(sum_others, term, edges) for term in terms), strict=True))
        parts = {
            term: (reading.result()[half(term, 0)], others[term.replace(sign=1)])
            for term in (*sli.total, *sli.bad)
        }
        return {term: Rows(a.labels + b.labels, np.r_[a.events, b.events]) for term, (a, b) in parts.items()}

    return _read(env, sli, spans, at, read, dropped, frozenset(failing))
