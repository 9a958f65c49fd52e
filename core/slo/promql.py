"""Build queries from selectors."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import partial
from typing import NamedTuple

import promql_parser
from promql_parser import MatchOp

from core.common.model import Labels, format_span
from core.slo.aggregated import AGGREGATION
from core.slo.labels import TARGET_LABELS
from core.slo.selectors import (
    among,
    bucket_of,
    count_of,
    format_label,
    matchers,
    metric_name,
    narrow,
    replacing,
    with_any_result,
)
from core.slo.slo import Slo, Term

_MOST_VANISHED = 100
_RATE_SCRAPES = 2.5  # intervals, which always hold two samples


class Without(tuple[str, ...]):
    """In place of the labels that a sum keeps: those that it drops."""


class Scrapes(NamedTuple):
    seconds: int = 0  # between those of most series; 0 if it is not known
    are_steady: bool = False  # no series is scraped less often


def grouping(slo: Slo) -> Sequence[str]:
    return Without(slo.group_without or ()) if slo.has_unnamed_groups else slo.group_by


def most_failing(bad: Sequence[Term], label: str, most: int, seconds: float) -> str:
    return f"topk({most}, {rate(bad, _duration(seconds), [label])})"


def error_ratio(slo: Slo, window: timedelta | str, labels: Labels | None = None) -> str:
    sli = narrow(slo, labels or {}).sli
    total = rate(sli.total, window, grouping(slo))
    # No error series beside a live total is a ratio of 0, not an empty answer.
    return f"({_signed_sum(sli.bad, window, grouping(slo), zero=f'0 * {total}')}) / ({total} > 0)"


def rate(terms: Sequence[Term], window: timedelta | str, by: Sequence[str] = ()) -> str:
    """Events a second."""
    if len(terms) == 1:
        return _signed_sum(terms, window, by)
    anything = " or ".join(_rate(term, window, by) for term in terms)
    return f"({_signed_sum(terms, window, by, zero=f'0 * ({anything})')})"


def over(function: str, selector: str, seconds: float) -> str:
    """A function of each series' samples in the last so many seconds."""
    return f"{function}({samples(selector, seconds)})"


def samples(selector: str, seconds: float) -> str:
    return f"{selector}[{_duration(seconds)}]"


def series_count(selector: str, seconds: float) -> str:
    """How many series there are with each number of samples."""
    return f'count_values("samples", {over("count_over_time", selector, seconds)})'


def series_with_samples(selector: str, seconds: float, samples: int, most: int) -> str:
    return f"topk({most}, {over('count_over_time', selector, seconds)} == {samples})"


def exists(selector: str, seconds: float) -> str:
    """Has a result if any series had a sample in the last so many seconds."""
    return f"count({over('last_over_time', selector, seconds)})"


def present(selector: str, by: Sequence[str] = ()) -> str:
    """Has a result for each group with a series that is not stale."""
    return f"count by ({', '.join(map(format_label, by))}) ({selector})"


def scraped_less_often(selector: str, scrape_seconds: int) -> str:
    """Has a result if `rates` would miss a series that is neither new nor gone."""
    samples = over("count_over_time", selector, _RATE_SCRAPES * scrape_seconds)
    return f"count(({selector} and {selector} offset 5m) unless {samples} > 1)"


def over_counts(function: str, term: Term, seconds: float) -> str:
    """`over`, of a counter or of the observations that a native histogram has counted."""
    if term.counts != "observations":
        return over(function, term.selector, seconds)
    # Prometheus 2 has few functions of a histogram's samples, so a subquery turns them into a counter's.
    step = 5 if seconds < 60 else 15 if seconds <= 3600 else 60
    return f"{function}(round({_observed(term, term.selector)}, 0.001)[{_duration(seconds)}:{step}s])"


def first_values(selector: str, seconds: float) -> str:
    """What the series that began in the last so many seconds have counted, in all."""
    before = f"last_over_time({samples(selector, 300)} offset {_duration(seconds)})"
    return f"sum({over('last_over_time', selector, seconds)} unless {before})"


def restarts(term: Term, seconds: float) -> str:
    """The observations within a bound also fall a little when a native histogram widens its buckets."""
    return f"{over_counts('resets', term.replace(within=None), seconds)} > 0"


def restarts_by_target(term: Term, seconds: float, scrape_seconds: float) -> str:
    """From the last sample before those seconds."""
    return sum_of(restarts(term, seconds + scrape_seconds), TARGET_LABELS)


def increase_if_restarted(term: Term, seconds: float) -> str:
    return f"{over_counts('increase', term, seconds)} and {restarts(term, seconds)}"


def summed_events(
    term: Term, seconds: float, by: Sequence[str] | None, scrapes: Scrapes, bucket: str | None = None
) -> str:
    """Events in the last so many seconds, as Prometheus estimates them. `by=None` keeps every label.

    A series of the total that lacks the SLI's `bucket` counts none, as nothing says how slow they were.
    """
    if term.counts in ("samples", "ones"):
        # Prometheus 2 would count a sample that lies on an edge in both of its buckets.
        function = "count_over_time" if term.counts == "samples" else "sum_over_time"
        return sum_of(over(function, term.selector, seconds - 0.001), by)
    # From the last sample of the bucket before, or the events between the two buckets would be a guess.
    reach = seconds + scrapes.seconds - 0.001 if 0 < 2 * scrapes.seconds <= seconds else seconds
    steady_seconds = scrapes.seconds if scrapes.are_steady else 0
    per_series = over("rate", term.selector, reach)
    if seconds < 300 and term.counts == "increase":
        per_series = rates(term.selector, reach, steady_seconds)
    elif seconds < 300:  # Prometheus 2 has no irate() of a native histogram
        per_series = f"{per_series} or ({over('rate', term.selector, 300)} and {term.selector})"
    if not bucket:
        return f"{_observed(term, sum_of(per_series, by))} * {seconds:.10g}"
    lately = max(reach, _RATE_SCRAPES * steady_seconds or 300)
    measured = f"({per_series}) {_having_bucket(term.selector, bucket, lately)}"
    return f"{sum_of(measured, by)} * {seconds:.10g} or 0 * {sum_of(term.selector, by)}"


def _having_bucket(total: str, bucket: str, seconds: float) -> str:
    """Keeps the series of the total that had the bucket. Those of another metric go by their target."""
    exported = partial(over, "last_over_time", seconds=seconds)
    if own := bucket_of(total, bucket):
        return f"and ignoring (le, {AGGREGATION}) {exported(own)}"
    whole, same_target = with_any_result(bucket), f"on ({label_list(TARGET_LABELS)})"
    return f"unless {same_target} ({exported(count_of(whole))} unless {same_target} {exported(whole)})"


def rates(selector: str, seconds: float, scrape_seconds: int = 0) -> str:
    """Each series' rate. One that is scraped too seldom gives its last two samples, for as long as it lasts.

    Matching series costs Prometheus six times as much as reading them. A known scrape interval spares it.
    """
    if 0 < scrape_seconds <= 60:
        function = "rate" if 2 * scrape_seconds <= seconds else "irate"
        return over(function, selector, max(seconds, _RATE_SCRAPES * scrape_seconds))
    return f"{over('rate', selector, seconds)} or ({over('irate', selector, 300)} and {selector})"


def vanished(selector: str, seconds: float) -> str:
    """Series that rose in the last so many seconds and are gone, with no new one at the same target."""
    present = over("last_over_time", selector, 300)
    new = f"{present} unless {selector} offset {_duration(seconds)}"
    gone = f"({over('increase', selector, seconds)} > 0 unless {present})"
    return f"topk({_MOST_VANISHED}, {gone} unless on ({', '.join(TARGET_LABELS)}) ({new}))"


def resets_by_target(selector: str, targets: Sequence[Labels]) -> str:
    return sum_of(over("resets", among(selector, targets), 299), TARGET_LABELS)


def up(selector: str, targets: Sequence[Labels]) -> str | None:
    """The `up` series of these targets' jobs, or else those that have the selector's labels."""
    if jobs := [{"job": labels["job"]} for labels in targets if "job" in labels]:
        return among("up", jobs)
    narrows = any(
        matcher.op in (MatchOp.Equal, MatchOp.Re) and matcher.name != "__name__"
        for matcher in matchers(selector)
    )
    return replacing(selector, {"__name__"}, [], "up") if narrows else None


def lacking_label(slo: Slo, label: str, seconds: float) -> str | None:
    """Has a result if another metric of the SLI lacks this group label, and its total never does."""

    def lacking(term: Term) -> str:
        selector = replacing(term.selector, {label, *slo.group}, [f'{format_label(label)}=""'])
        return f"count({over('count_over_time', selector, seconds)})"

    total = slo.sli.total[0]
    others = [term for term in slo.sli.bad if metric_name(term.selector) != metric_name(total.selector)]
    return f"({' or '.join(map(lacking, others))}) unless {lacking(total)}" if others else None


def _signed_sum(terms: Sequence[Term], window: timedelta | str, by: Sequence[str], zero: str = "") -> str:
    text = ""
    for term in terms:
        part = f"({_rate(term, window, by)} or {zero})" if zero else _rate(term, window, by)
        text += f" {'+' if term.sign > 0 else '-'} {part}"
    return text.removeprefix(" + ").strip()


def _rate(term: Term, window: timedelta | str, by: Sequence[str]) -> str:
    span = window if isinstance(window, str) else format_span(window)
    if term.counts in ("samples", "ones"):
        function = "count_over_time" if term.counts == "samples" else "sum_over_time"
        seconds = promql_parser.parse_duration(span).total_seconds()
        return f"{sum_of(f'{function}({term.selector}[{span}])', by)} / {seconds:.10g}"
    return _observed(term, sum_of(f"rate({term.selector}[{span}])", by))


def _observed(term: Term, summed: str) -> str:
    if term.counts != "observations":
        return summed
    if term.within is None:
        return f"histogram_count({summed})"
    # The fraction of nothing is NaN, which the comparison drops.
    return f"histogram_count({summed}) * (histogram_fraction(-Inf, {term.within!r}, {summed}) >= 0)"


def sum_of(expression: str, by: Sequence[str] | None) -> str:
    """`by=None` keeps every label that tells traffic apart."""
    if by is None or isinstance(by, Without):
        return f"sum without ({label_list(by or ['le'])}) ({expression})"
    return f"sum by ({label_list(by)}) ({expression})" if by else f"sum({expression})"


def label_list(labels: Iterable[str]) -> str:
    return ", ".join(map(format_label, labels))


def _duration(seconds: float) -> str:
    millis = max(1, round(seconds * 1000))
    return f"{millis}ms" if millis % 1000 else f"{millis // 1000}s"
