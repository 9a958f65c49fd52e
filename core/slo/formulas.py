"""The PromQL with which the backend evaluates an SLO's formula at one moment."""

from functools import lru_cache

import promql_parser
from promql_parser import AggregateExpr, BinaryExpr, Call, Expr, ParenExpr, SubqueryExpr

from core.slo import expressions, promql, selectors
from core.slo.slo import Formula, Slo

# Targets are scraped in turn, so this has no result for a little longer than Prometheus was away.
IS_SCRAPING = "count(last_over_time(up[3m]) and last_over_time(up[3m] offset 2m))"
_LONGEST_FILLED = 2000  # characters of one operation. Each filled term repeats its neighbour


def total(slo: Slo, formula: Formula) -> str:
    return _summed(slo, _with_zeros(formula, formula.total))


def bad(slo: Slo, formula: Formula) -> str:
    part = _summed(slo, _with_zeros(formula, formula.part))
    if _empty_means_none(formula):
        part = f"({part} or 0 * {total(slo, formula)})"
    return part if formula.part_is == "bad" else f"({total(slo, formula)} - {part})"


@lru_cache(4096)
def selectors_read(*queries: str) -> tuple[str, ...]:
    """The distinct selectors in these queries, without `offset` and `@`."""
    parsed = (
        selector for query in queries for selector in expressions.selectors_in(promql_parser.parse(query))
    )
    return tuple(dict.fromkeys(map(selectors.without_modifiers, parsed)))


def has_data(formula: Formula, within: str = expressions.WINDOW, ago: str = "") -> str:
    """Has a result if any selector has samples. With a fallback, the formula itself always has one."""
    offset = f" offset {ago}" if ago else ""
    counts = (
        f"count(last_over_time({selector}[{within}]{offset}))"
        for selector in selectors_read(formula.total, formula.part)
    )
    return f"({' or '.join(counts)})"


def has_other_targets(formula: Formula, hours: int) -> str:
    """Has a result if in these hours Prometheus scraped more than the formula reads."""
    others = " unless ".join(["up", *selectors_read(formula.total, formula.part)])
    return f"last_over_time(count({others})[{hours}h:1h])"


@lru_cache(4096)
def _empty_means_none(formula: Formula) -> bool:
    """Failures that never happened have no series. But one missing term or bucket empties a whole sum."""
    part = promql_parser.parse(formula.part)
    has_terms = not _read_by(part) <= _failures_of(formula) and any(
        isinstance(node, BinaryExpr)
        and str(node.op) in ("+", "-")
        and expressions.selectors_in(node.lhs)
        and expressions.selectors_in(node.rhs)
        for node in expressions.nodes(part)
    )
    has_bucket = any(map(selectors.is_bucket, selectors_read(formula.part)))
    return not (formula.is_share or has_terms or has_bucket)


@lru_cache(4096)
def _with_zeros(formula: Formula, query: str) -> str:
    """Failures that never happened have no series, which would empty any sum or quotient that they are in."""
    failures = _failures_of(formula)

    def filled(side: Expr, other: Expr) -> str:
        may_be_missing = _read_by(side) and _read_by(side) <= failures and _read_by(other)
        own, beside = expressions.on_one_line(side), expressions.on_one_line(other)
        return f"(({own}) or 0 * ({beside}))" if may_be_missing else f"({own})"

    def visit(node: Expr) -> Expr | None:
        match node:
            case BinaryExpr(op=op, lhs=left, rhs=right, modifier=None) if str(op) in ("+", "-", "/"):
                if _read_by(node) & failures and len(node.prettify()) < _LONGEST_FILLED:
                    # Only what is added, taken away or divided may be zero.
                    before = filled(left, right) if str(op) != "-" else f"({left.prettify()})"
                    after = filled(right, left) if str(op) != "/" else f"({right.prettify()})"
                    return promql_parser.parse(f"({before} {op} {after})")
        return None

    if not failures:
        return query
    return expressions.on_one_line(promql_parser.transform(promql_parser.parse(query), post_visit=visit))


@lru_cache(4096)
def _failures_of(formula: Formula) -> frozenset[str]:
    share = formula.part if formula.is_share else f"({formula.part}) / ({formula.total})"
    return _failures(promql_parser.parse(share), formula.part_is == "bad")


def _failures(expr: Expr, is_bad: bool) -> frozenset[str]:
    """The selectors that count failures, in an expression that rises with them if it `is_bad`."""
    match expr:
        case BinaryExpr(op=op, lhs=left, rhs=right) if str(op) == "/" and _read_by(right):
            if is_bad or not _read_by(left) <= _read_by(right):
                return _failures(left, is_bad)
            return _failures(right, True) - _read_by(left)  # as in ok / (ok + bad)
        case BinaryExpr(op=op, lhs=left, rhs=right) if str(op) in ("+", "-", "*", "/"):
            if str(op) == "-" and is_bad and _read_by(right):
                return _failures(right, False)  # in total - good, the total is no failure
            return _failures(left, is_bad) | _failures(right, is_bad != (str(op) == "-"))
        case BinaryExpr(op=op, lhs=left, modifier=None) if str(op) in expressions.COMPARISONS and is_bad:
            return _failures(left, is_bad)
        case BinaryExpr():
            return frozenset()  # a fallback or a threshold says for itself what is meant
        case ParenExpr(expr=inner) | AggregateExpr(expr=inner) | SubqueryExpr(expr=inner):
            return _failures(inner, is_bad)
        case Call(args=args):
            return frozenset().union(*(_failures(arg, is_bad) for arg in args))
    return frozenset(read for read in _read_by(expr) if is_bad and not selectors.is_bucket(read))


def _read_by(expr: Expr) -> frozenset[str]:
    return frozenset(map(selectors.without_modifiers, expressions.selectors_in(expr)))


def _summed(slo: Slo, query: str) -> str:
    """One series for each group, from the results that are finite numbers."""
    summed = promql.sum_of(f"({query}) < +Inf > -Inf", promql.grouping(slo))
    if not slo.group:
        return summed
    # A matcher cannot be pushed into arbitrary PromQL, so the result is filtered.
    wanted = "vector(1)"
    for name, value in slo.group.items():
        replacement = selectors.quoted(value.replace("$", "$$"))
        wanted = f'label_replace({wanted}, {selectors.quoted(name)}, {replacement}, "", "")'
    return f"({summed} and on ({promql.label_list(slo.group)}) {wanted})"
