"""An SLI from its queries: as counts of events where they parse as such, or else as a formula.

Counts can be split by any label to find a cause. A formula is evaluated by the backend just as it is written.
"""

from contextlib import suppress
from typing import Literal, NamedTuple

import promql_parser
from promql_parser import BinaryExpr, Call, Expr, MatrixSelector, SubqueryExpr, VectorSelector

from core.slo import expressions, selectors
from core.slo.formulas import selectors_read
from core.slo.slo import Formula, Sli, Term
from core.specs.events import NotEvents, Ratio, is_recorded, read_events, read_ratio
from core.specs.grouping import Grouping, kept_labels
from core.specs.guards import calculate, constant, unguarded, value_without_data

Side = Literal["bad", "good"]
Comparison = Literal["<", "<=", ">", ">="]
_COUNTER_SUFFIXES = ("_total", "_count", "_sum", "_bucket")
_RATES = ("rate", "irate")
_SUMS_OVER_RANGE = ("increase", "count_over_time", "sum_over_time")
_GAUGE_SECONDS = 60  # a gauge's value counts as that many events each minute


class Indicator(NamedTuple):
    sli: Sli
    grouping: Grouping


def of_events(total_query: str, part_query: str, part_is: Side, counters: bool | None) -> Indicator:
    """`counters` says whether a selector with no function is a counter or a gauge. None if unsaid."""
    total, part = _parse(total_query), _parse(part_query)
    share_without_data = calculate("/", value_without_data(part), value_without_data(total))
    if _fails(share_without_data, part_is) or constant(total) is not None:
        return of_ratio(f"({part.prettify()}) / ({total.prettify()})", part_is)
    with suppress(NotEvents):
        bare = counters is not False
        ratio = Ratio(
            read_events(total, "denominator", bare_counters=bare), read_events(part, bare_counters=bare)
        )
        return Indicator(_counted(ratio, part_is), kept_labels(total))
    if counters is None:
        counters = any(map(_seems_to_count, (total, part)))
    if counters:
        total, part = _as_rate(total, _seconds(part)), _as_rate(part, _seconds(total))
    return _evaluated(total, part, part_is, seconds=_seconds(total) or _GAUGE_SECONDS)


def of_ratio(query: str, share_is: Side) -> Indicator:
    """From a query for the share of events, or of the time, that is bad or good."""
    share = _parse(query)
    # A fallback that counts missing data as failure changes the SLI, so it cannot be stripped.
    if not _fails(value_without_data(share), share_is):
        with suppress(NotEvents):
            return Indicator(_counted(read_ratio(share), share_is), kept_labels(share))
        if quotient := _quotient(share, share_is):
            return quotient
    return _of_share(share, f"({share.prettify()}) < bool +Inf", share.prettify(), share_is)


def of_threshold(query: str, good_if: Comparison, threshold: float) -> Indicator:
    """Each series of the query is good for the time in which its value meets the threshold."""
    level = _parse(query)
    text = level.prettify()
    return _of_share(level, f"({text}) <= bool +Inf", f"({text}) {good_if} bool {threshold!r}", "good")


def _parse(query: str) -> Expr:
    """As an instant vector."""
    expressions.refuse_template(query)
    expr = expressions.parse(query)
    if isinstance(expr, MatrixSelector | SubqueryExpr):
        raise ValueError(f"expected a function such as rate() around `{expressions.on_one_line(expr)[:200]}`")
    with suppress(ValueError):  # only a scalar passes for this function's argument
        return promql_parser.parse(f"vector({expr.prettify()})")
    return expr


def _fails(share: float | None, share_is: Side) -> bool:
    return share is not None and (share > 0 if share_is == "bad" else share < 1)


def _counted(ratio: Ratio, part_is: Side) -> Sli:
    return (ratio if part_is == "bad" else ratio.inverted()).sli()


def _quotient(share: Expr, share_is: Side) -> Indicator | None:
    """Read a division as its two sides, which weights time by traffic and copes with an empty numerator."""
    match unguarded(share, "ratio"):
        case BinaryExpr(op=op, lhs=left, rhs=right) if str(op) == "-" and constant(left) == 1:
            return _quotient(right, "good" if share_is == "bad" else "bad")
        case BinaryExpr(op=op, lhs=part, rhs=total, modifier=None) if str(op) == "/":
            part, total = _parse(part.prettify()), _parse(total.prettify())
            if expressions.selectors_in(total) and kept_labels(part) == kept_labels(total):
                return _evaluated(total, part, share_is, seconds=_seconds(total) or _GAUGE_SECONDS)
    return None


def _of_share(source: Expr, is_number: str, part: str, part_is: Side) -> Indicator:
    """`is_number` is 1 where the source has a value, and 0 where that is NaN."""
    total = promql_parser.parse(is_number)
    sli = _evaluated(total, promql_parser.parse(part), part_is, seconds=1, is_share=True).sli
    return Indicator(sli, kept_labels(source))


def _evaluated(total: Expr, part: Expr, part_is: Side, seconds: float, is_share: bool = False) -> Indicator:
    total_text, part_text = (
        expressions.on_one_line(expressions.with_each_selector(side, expressions.with_any_spelling_of_le))
        for side in (total, part)
    )
    if not (read := selectors_read(total_text, part_text)):
        raise ValueError("its query reads no metric")
    formula = Formula(total=total_text, part=part_text, part_is=part_is, seconds=seconds, is_share=is_share)
    sli = Sli(total=tuple(Term(selector=selector) for selector in read), bad=(), formula=formula)
    return Indicator(sli, kept_labels(total))


def _seconds(expr: Expr) -> float | None:
    """The time over which its value counts events. None for a level."""
    for node in expressions.nodes(expr):
        match node:
            case Call(func=func) if func.name in _RATES:
                return 1
            case VectorSelector() if is_recorded(node):
                return 1
            case Call(func=func, args=[MatrixSelector(range=span) | SubqueryExpr(range=span)]):
                if func.name in _SUMS_OVER_RANGE and span:
                    return span.total_seconds()
    return None


def _seems_to_count(expr: Expr) -> bool:
    names = map(selectors.name_of, expressions.selectors_in(expr))
    return bool(_seconds(expr)) or all(name.endswith(_COUNTER_SUFFIXES) for name in names)


def _as_rate(counters: Expr, seconds: float | None) -> Expr:
    """Wrap bare counters in rate(), scaled to events in `seconds`. A query with a range is left alone."""
    if _seconds(counters) or any(isinstance(node, MatrixSelector) for node in expressions.nodes(counters)):
        return counters
    scale = f" * {seconds:g}" if seconds and seconds != 1 else ""
    return expressions.with_each_selector(counters, lambda text: f"(rate({_with_range(text)}){scale})")


def _with_range(text: str) -> str:
    [selector] = expressions.selectors_in(promql_parser.parse(text))
    plain = selectors.without_modifiers(selector)
    offset = f" offset {promql_parser.display_duration(selector.offset)}" if selector.offset else ""
    return f"{plain}[{expressions.WINDOW}]{offset}"
