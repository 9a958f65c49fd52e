"""PromQL as signed sums of selectors, which can then be counted and split by any label."""

import re
from typing import NamedTuple

from promql_parser import AggregateExpr, BinaryExpr, Call, Expr, MatrixSelector, NumberLiteral, VectorSelector

from core.slo.expressions import on_one_line, with_any_spelling_of_le
from core.slo.selectors import name_of
from core.slo.slo import Sli, Term
from core.specs.guards import Role, constant, unguarded

Terms = tuple[Term, ...]
_RATES = ("rate", "irate", "increase")
_SUMS_OVER_TIME = {"count_over_time": "samples", "sum_over_time": "ones"}
# By convention, a recording rule's name has a colon, and then what was done to the counter.
_RECORDED = re.compile(r":.*(?<![a-z])(i?rate|burnrate|increase|ratio)(?![a-z])")


class NotEvents(ValueError):
    def __init__(self, expr: Expr) -> None:
        super().__init__(f"expected a count of events, not `{on_one_line(expr)[:200]}`")


class Ratio(NamedTuple):
    total: Terms
    part: Terms

    def inverted(self) -> "Ratio":
        return Ratio(self.total, _added(self.total, _negated(self.part)))

    def sli(self) -> Sli:
        """With `part` as the failed events."""
        if not self.total or not self.part or self.total == self.part:
            raise ValueError("the failed events must be some of the total, not all of it or none")
        return Sli(total=self.total, bad=self.part)


def read_events(expr: Expr, role: Role = "numerator", *, bare_counters: bool = True) -> Terms:
    """Any sum of counters' rates. With `bare_counters`, a selector with no function is a counter too."""

    def read(part: Expr) -> Terms:
        return read_events(part, role, bare_counters=bare_counters)

    match expr := unguarded(expr, role):
        case VectorSelector() if bare_counters:
            return _selected(expr)
        case AggregateExpr(op=op, expr=inner) if str(op) == "sum":
            return read(inner)
        case Call(func=func, args=[MatrixSelector(vector_selector=selector)]):
            if func.name in _RATES:
                return _selected(selector, maybe_recorded=True)
            if func.name in _SUMS_OVER_TIME:
                return counting(_selected(selector), counts=_SUMS_OVER_TIME[func.name])
        case Call(func=func, args=[inner]) if func.name == "histogram_count":
            return counting(read(inner), counts="observations")
        case BinaryExpr(op=op, lhs=left, rhs=right) if str(op) in ("+", "-"):
            return _added(read(left), read(right) if str(op) == "+" else _negated(read(right)))
        case BinaryExpr(op=op, lhs=left, rhs=right) if str(op) == "*":
            for count, share in ((left, right), (right, left)):
                if (quick := _quick_share(share)) and quick.total == read(count):
                    return quick.part
    raise NotEvents(expr)


def read_ratio(expr: Expr) -> Ratio:
    """A share of events: `a / b`, `1 - a / b`, or the mean of a gauge that is 0 or 1."""
    match expr := unguarded(expr, "ratio"):
        case BinaryExpr(op=op, lhs=left, rhs=right) if str(op) == "/":
            total = read_events(right, "denominator", bare_counters=False)
            return Ratio(total, read_events(left, bare_counters=False))
        case BinaryExpr(op=op, lhs=left, rhs=right) if str(op) == "-" and constant(left) == 1:
            return read_ratio(right).inverted()
        case AggregateExpr(op=op, expr=Call() as inner) if str(op) == "avg":
            if inner.func.name == "avg_over_time":
                return read_ratio(inner)
        case Call(func=func, args=[MatrixSelector(vector_selector=gauge)]) if func.name == "avg_over_time":
            return share_of_ones(_selected(gauge))
    if quick := _quick_share(expr):
        return quick
    raise NotEvents(expr)


def share_of_ones(gauge: Terms) -> Ratio:
    return Ratio(counting(gauge, counts="samples"), counting(gauge, counts="ones"))


def share_within(histogram: Terms, bound: float) -> Ratio:
    """Of a native histogram's observations."""
    observed = counting(histogram, counts="observations")
    return Ratio(observed, counting(observed, within=bound))


def counting(terms: Terms, **how: object) -> Terms:
    return tuple(term.replace(**how) for term in terms)


def is_recorded(selector: VectorSelector) -> bool:
    """Whether a recording rule has already made a rate or a ratio of it."""
    return bool(_RECORDED.search(name_of(selector)))


def _quick_share(expr: Expr) -> Ratio | None:
    match unguarded(expr, "ratio"):
        case Call(func=func, args=[NumberLiteral(val=low), NumberLiteral(val=high), inner]):
            if func.name == "histogram_fraction" and low <= 0:
                return share_within(read_events(inner), high)
    return None


def _negated(terms: Terms) -> Terms:
    return tuple(term.replace(sign=-term.sign) for term in terms)


def _added(terms: Terms, others: Terms) -> Terms:
    remaining = list(terms)
    for term, opposite in zip(others, _negated(others), strict=True):
        if opposite in remaining:
            remaining.remove(opposite)
        else:
            remaining.append(term)
    return tuple(remaining)


def _selected(selector: VectorSelector, *, maybe_recorded: bool = False) -> Terms:
    if selector.offset or selector.at or (is_recorded(selector) and not maybe_recorded):
        raise NotEvents(selector)
    return (Term(selector=with_any_spelling_of_le(selector.prettify())),)
