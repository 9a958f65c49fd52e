"""Parse the PromQL that people write."""

import json
import re
from collections.abc import Callable
from decimal import Decimal

import promql_parser
from promql_parser import Expr, Matcher, MatchOp, VectorSelector

from core.slo.selectors import format_matcher

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
MAX_LENGTH = 10_000
MAX_OPERATIONS = 200
WINDOW = "5m"  # stands in for a window placeholder. It is the shortest window that Sloth records
_PLACEHOLDER = re.compile(
    r"\{\{-?\s*\.window\s*-?\}\}|\$\{?(?:__rate_interval|__interval|__range|window)\}?", re.IGNORECASE
)
_TEMPLATE = re.compile(r"\{\{.*?\}\}|\{%.*?%\}")
_STRING_OR_COMMENT = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`(?P<raw>[^`]*)`|#.*""")
OPERATION = re.compile(r"[-+*/(^%<>]|[=!]=|\b(?:and|or|unless|atan2)\b", re.IGNORECASE)
_BOUND = re.compile(r"[0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]{1,2})?")


def parse(query: str) -> Expr:
    """Raises ValueError."""
    # The parser recurses, so the limits are checked on the text.
    code = _STRING_OR_COMMENT.sub("", query[:MAX_LENGTH])
    if len(query) > MAX_LENGTH or len(OPERATION.findall(code)) > MAX_OPERATIONS:
        raise ValueError(
            f"a query may have {MAX_LENGTH:,} characters and {MAX_OPERATIONS} operations at most"
        )
    if "\N{NO-BREAK SPACE}" in code:
        raise ValueError("the query has a no-break space (U+00A0). Type a plain space in its place")
    try:
        return promql_parser.parse(_STRING_OR_COMMENT.sub(_requoted, _PLACEHOLDER.sub(WINDOW, query)))
    except ValueError as error:
        refuse_template(query)
        raise ValueError(f"expected PromQL, but {error} in: {' '.join(query.split())[:200]}") from None


def refuse_template(text: str) -> None:
    if unfilled := _TEMPLATE.search(_PLACEHOLDER.sub("", text[:MAX_LENGTH])):
        raise ValueError(
            f"`{unfilled[0][:100]}` is part of a template, such as Helm's. Render the file first"
        )


def _requoted(token: re.Match[str]) -> str:
    """The parser takes a backslash in a `raw string` for an escape."""
    return token[0] if token["raw"] is None else json.dumps(token["raw"], ensure_ascii=False)


def nodes(expr: Expr) -> list[Expr]:
    """The expression and all its parts, outermost first."""
    parts: list[Expr] = []
    promql_parser.walk(expr, pre_visit=parts.append)
    return parts


def selectors_in(expr: Expr) -> list[VectorSelector]:
    return [node for node in nodes(expr) if isinstance(node, VectorSelector)]


def on_one_line(expr: Expr) -> str:
    return " ".join(line.strip() for line in expr.prettify().split("\n"))


def with_each_selector(expr: Expr, rewrite: Callable[[str], str]) -> Expr:
    def visit(node: Expr) -> Expr | None:
        return promql_parser.parse(rewrite(node.prettify())) if isinstance(node, VectorSelector) else None

    return promql_parser.transform(expr, post_visit=visit)


def with_any_spelling_of_le(selector: str) -> str:
    """Match `le` however its bound is written: Prometheus 3 stores le="1" as "1.0"."""
    [parsed] = selectors_in(promql_parser.parse(selector))
    for matcher in parsed.matchers.matchers:
        if matcher.name == "le" and matcher.op == MatchOp.Equal and _BOUND.fullmatch(matcher.value):
            spellings = _spellings(matcher.value)
            either = Matcher(MatchOp.Re, "le", "|".join(map(re.escape, spellings)))
            for before in "{," if len(spellings) > 1 else "":
                selector = selector.replace(before + format_matcher(matcher), before + format_matcher(either))
    return selector


def _spellings(typed: str) -> list[str]:
    bound = Decimal(typed).normalize()
    spellings = [f"{bound:f}", repr(float(bound)), typed]
    if bound >= 10**6:  # where Go turns to exponents
        spellings.append(f"{float(bound):.{len(bound.as_tuple().digits) - 1}e}")
    return list(dict.fromkeys(spellings))
