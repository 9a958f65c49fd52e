"""An alert's condition as someone typed it: what it may read, and the queries that replay it."""

import re
from collections.abc import Sequence
from datetime import timedelta

import promql_parser
from promql_parser import (
    AggregateExpr,
    BinaryExpr,
    Call,
    Expr,
    MatrixSelector,
    ParenExpr,
    SubqueryExpr,
    UnaryExpr,
    VectorSelector,
)

from core.closing.rule import AlertTest
from core.common.errors import Refused
from core.common.model import DAY, HOUR, MINUTE, format_span
from core.common.times import parse_span
from core.slo.expressions import COMPARISONS, OPERATION, nodes, selectors_in
from core.slo.selectors import format_matcher, matchers, metric_name
from core.slo.slo import Sli, Term

MAX_SELECTORS = 30
MAX_OPERATORS = 300  # the parser recurses, and so do the functions here
MAX_REACH = 8 * DAY
MAX_HOLD = 6 * HOUR
MAX_SUBQUERY_STEPS = 1440
_CLOCK = re.compile(r"time|timestamp|minute|hour|month|year|days?_\w+|ts_of_\w+|start|end|now")
_OUTCOME = re.compile(r"status|code|outcome|result|error|exception|reason|success|fail")


def parse(typed: str) -> AlertTest:
    """`CONDITION`, or `CONDITION for 5m`."""
    text = typed.strip().strip("`").strip().replace("“", '"').replace("”", '"')
    test = AlertTest(condition=text)
    if hold := re.search(r"(?<=\s)for:? +(\d[\da-z ]*)$", text, re.IGNORECASE):
        try:
            test = AlertTest(condition=text[: hold.start()].strip(), hold=parse_span(hold[1].lower()))
        except ValueError as error:
            raise Refused(f'after "for", {error}.') from None
    if test.hold > MAX_HOLD:
        raise Refused(f"an alert can wait for {MAX_HOLD // HOUR} hours at most.")
    if len(OPERATION.findall(re.sub(r'"[^"]*"', "", text))) > MAX_OPERATORS:
        raise Refused("this condition has too many parts to replay.")
    tree = _tree(test)
    for node in nodes(tree):
        if clock := _clock(node):
            raise Refused(
                f"this condition reads the clock, with {clock}. It must read only what the service did."
            )
    selectors = selectors_in(tree)
    if not 0 < len(selectors) <= MAX_SELECTORS:
        raise Refused(f"a condition must read real series, through 1 to {MAX_SELECTORS} selectors.")
    if not all(
        selector.name or any(m.name == "__name__" for m in selector.matchers.matchers)
        for selector in selectors
    ):
        raise Refused("each selector must name its metric.")
    if _reach(tree) > MAX_REACH or _steps(tree) > MAX_SUBQUERY_STEPS:
        raise Refused(
            f"a condition can look back {MAX_REACH.days} days, "
            f"and take {MAX_SUBQUERY_STEPS:,} subquery steps, at most."
        )
    try:
        promql_parser.parse(firing_query(test))
    except ValueError:
        raise Refused(
            "this is a number or a range, not a condition. Compare series with a threshold: "
            "rate(errors_total[5m]) > 1."
        ) from None
    return test


def firing_query(test: AlertTest) -> str:
    """One series, present whenever Prometheus would fire: when anything is returned, whatever its value."""
    condition, minutes = f"(\n{test.condition}\n)", -(-test.hold // MINUTE)
    if not minutes:
        return f"count({condition})"
    # Prometheus 2 includes a range's start and 3 does not. The extra 30 s gives both the same steps.
    return f"count(count_over_time({condition}[{minutes}m30s:1m]) > {minutes})"


def data_query(test: AlertTest, sli: Sli | None) -> str:
    """One series, present whenever there was data to fire on."""

    def needs(node: Expr) -> str | None:
        if isinstance(node, VectorSelector):
            return f"count({' or '.join(_same_traffic(node, sli))})"
        operator = str(node.op) if isinstance(node, BinaryExpr) else ""
        parts = [*dict.fromkeys(filter(None, map(needs, _children(node))))]
        parts = parts[:1] if operator == "unless" else parts
        # `errors or 0 * total` needs data on either side. `a > 1 or b > 1` needs it on both.
        either = operator == "or" and not _compares(node)
        return f"({(' or ' if either else ' and ').join(parts)})" if parts else None

    return needs(_tree(test)) or ""


def reach(test: AlertTest) -> timedelta:
    """How long after an event it can still be firing."""
    return _reach(_tree(test)) + test.hold


def filters(test: AlertTest) -> bool:
    """Whether anything in it can drop a series."""
    return _compares(_tree(test))


def _compares(tree: Expr) -> bool:
    """A `bool` comparison drops nothing: it gives 0 or 1."""
    return any(
        (isinstance(node, Call) and node.func.name.startswith("absent"))
        or (
            isinstance(node, BinaryExpr)
            and str(node.op) in (*COMPARISONS, "unless")
            and not (node.modifier and node.modifier.return_bool)
        )
        for node in nodes(tree)
    )


def _tree(test: AlertTest) -> Expr:
    try:
        return promql_parser.parse(test.condition)
    except ValueError as error:
        raise Refused(f"this is not PromQL: {str(error)[:200].rstrip('.')}.") from None


def _same_traffic(selector: VectorSelector, sli: Sli | None) -> list[str]:
    """Selectors for the same traffic with any result, since an error series starts with the first error."""
    totals, bads = (sli.total, sli.bad) if sli else ((), ())
    only_on_errors = _labels(bads) - _labels(totals)
    kept = [
        m for m in selector.matchers.matchers if m.name not in only_on_errors and not _OUTCOME.search(m.name)
    ]
    counts_failures = any(metric_name(bad.selector) == selector.name for bad in bads)
    names = [selector.name, *(metric_name(total.selector) for total in totals if counts_failures)]
    offset = f" offset {format_span(selector.offset)}" if selector.offset else ""
    inside = ",".join(map(format_matcher, kept))
    return [f"{name or ''}{{{inside}}}{offset}" for name in dict.fromkeys(names)]


def _labels(terms: Sequence[Term]) -> set[str]:
    return {matcher.name for term in terms for matcher in matchers(term.selector)} - {"__name__"}


def _children(node: Expr) -> list[Expr]:
    match node:
        case BinaryExpr():
            return [node.lhs, node.rhs]
        case AggregateExpr():
            return [node.expr, *([node.param] if node.param else [])]
        case ParenExpr() | UnaryExpr() | SubqueryExpr():
            return [node.expr]
        case MatrixSelector():
            return [node.vector_selector]
    return node.args if isinstance(node, Call) else []


def _clock(node: Expr) -> str | None:
    if isinstance(node, Call) and _CLOCK.fullmatch(node.func.name):
        return f"{node.func.name}()"
    if isinstance(node, VectorSelector | SubqueryExpr):
        return "@" if node.at else "a negative offset" if _offset(node) < timedelta() else None
    return None


def _offset(node: Expr) -> timedelta:
    return (node.offset if isinstance(node, VectorSelector | SubqueryExpr) else None) or timedelta()


def _reach(node: Expr) -> timedelta:
    span = (node.range if isinstance(node, MatrixSelector | SubqueryExpr) else None) or timedelta()
    return span + _offset(node) + max(map(_reach, _children(node)), default=timedelta())


def _steps(node: Expr) -> float:
    inner = max(map(_steps, _children(node)), default=1)
    if not isinstance(node, SubqueryExpr) or not node.range:
        return inner
    # A subquery is evaluated over the whole replay, so a fine step is costly however short its range.
    step = node.step or MINUTE
    return inner * max(node.range / step, MAX_SUBQUERY_STEPS * 10 / step.total_seconds())
