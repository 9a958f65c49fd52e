"""Read and edit plain selectors. Outside text enters one only as a quoted string."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache

import promql_parser
from promql_parser import Matcher, MatchOp, VectorSelector

from core.common.errors import Refused
from core.common.model import Labels
from core.slo.labels import RESULT_LABEL, SERVICE_LABELS
from core.slo.slo import Slo, Term

_PLAIN_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
_OPERATORS = ((MatchOp.Equal, "="), (MatchOp.NotEqual, "!="), (MatchOp.Re, "=~"), (MatchOp.NotRe, "!~"))
_OPPOSITES = (
    (MatchOp.Equal, MatchOp.NotEqual),
    (MatchOp.NotEqual, MatchOp.Equal),
    (MatchOp.Re, MatchOp.NotRe),
    (MatchOp.NotRe, MatchOp.Re),
)
# Such as 5..|429: what means the same to Python as to Prometheus, and cannot make it backtrack for long.
_SIMPLE_REGEX = re.compile(r"(?:[\w/ .|()-]|\.[*+](?=$|[|)]))*")
_LONGEST_MATCHERS = 4000  # bytes. A query may hold them twice, and VictoriaMetrics takes 16,384 by default.


@lru_cache(4096)
def matchers(selector: str) -> tuple[Matcher, ...]:
    parsed = promql_parser.parse(selector)
    return tuple(parsed.matchers.matchers) if isinstance(parsed, VectorSelector) else ()


def fixed_labels(selector: str) -> Labels:
    """The labels that every series it matches must have."""
    return {
        matcher.name: matcher.value
        for matcher in matchers(selector)
        if matcher.op == MatchOp.Equal and matcher.value and matcher.name != "__name__"
    }


def metric_name(selector: str) -> str:
    return name_of(_parsed(selector))


def name_of(selector: VectorSelector) -> str:
    """Empty if it may match several metrics."""
    equalities = (matcher for matcher in selector.matchers.matchers if matcher.op == MatchOp.Equal)
    return selector.name or next((matcher.value for matcher in equalities if matcher.name == "__name__"), "")


def format_selector(metric: str, wanted: Sequence[Matcher]) -> str:
    named = Matcher(MatchOp.Equal, "__name__", metric)
    return "{" + ",".join(map(format_matcher, [named, *wanted])) + "}"


def without_modifiers(selector: VectorSelector) -> str:
    """Its text, without `offset` and `@`."""
    return f"{selector.name or ''}{{{','.join(map(format_matcher, selector.matchers.matchers))}}}"


def narrow(slo: Slo, labels: Labels) -> Slo:
    """The same SLO, for only the events that have these labels."""

    def narrowed(terms: Iterable[Term]) -> tuple[Term, ...]:
        return tuple(term.replace(selector=with_labels(term.selector, labels)) for term in terms)

    if not labels:
        return slo
    sli = slo.sli.replace(total=narrowed(slo.sli.total), bad=narrowed(slo.sli.bad))
    group_by = slo.group_by if slo.group_without is None else tuple(sorted({*slo.group_by, *labels}))
    return slo.replace(sli=sli, group=slo.group | labels, group_by=group_by)


def with_labels(selector: str, labels: Labels) -> str:
    return _adding(selector, [f"{format_label(name)}={quoted(value)}" for name, value in labels.items()])


@lru_cache(4096)
def canonical(selector: str) -> str:
    """One spelling, whatever the spacing, quotes and order."""
    return _adding(selector, [])


def is_bucket(selector: str) -> bool:
    return bool(matchers_on(selector, "le"))


def matchers_on(selector: str, label: str) -> list[str]:
    return [
        format_matcher(matcher) for matcher in _parsed(selector).matchers.matchers if matcher.name == label
    ]


def bucket_of(total: str, bucket: str) -> str | None:
    """The same bucket of every series in `total`, if the two select from one histogram."""
    counted, name = _parsed(total), _parsed(bucket).name or ""
    histogram = name.removesuffix("_bucket")
    if counted.name not in (f"{histogram}_count", name) or counted.matchers.or_matchers:
        return None
    return replacing(total, {"le"}, matchers_on(bucket, "le"), name) if is_bucket(bucket) else None


def count_of(bucket: str) -> str:
    """The same series of its histogram's `_count`."""
    return replacing(bucket, {"le", "__name__"}, [], metric_name(bucket).removesuffix("_bucket") + "_count")


def without(selector: str, labels: Collection[str]) -> str:
    """Without its matchers on these labels."""
    return replacing(selector, labels, [])


def with_any_result(selector: str) -> str:
    """Without its matchers on labels such as `code`."""
    labels = [matcher.name for matcher in _parsed(selector).matchers.matchers]
    return without(selector, [*filter(RESULT_LABEL.fullmatch, labels)])


def of_whole_service(selector: str) -> str:
    """With only the matchers that name its metric and its service."""
    labels = {matcher.name for matcher in _parsed(selector).matchers.matchers}
    return without(selector, labels - {"__name__", *SERVICE_LABELS})


def among(selector: str, series: Sequence[Labels]) -> str:
    """A selector for these series and few others, so that a second look at them is cheap."""
    names = {name for labels in series for name in labels} - {"__name__"}
    values = {name: {labels.get(name, "") for labels in series} for name in sorted(names)}
    matchers = [f"{format_label(name)}=~{quoted(any_of(values[name]))}" for name in values]
    matchers.sort(key=len)
    while len(",".join(matchers).encode()) > _LONGEST_MATCHERS:
        matchers.pop()
    return _adding(selector, matchers)


def split(selector: str, label: str, values: Iterable[str]) -> tuple[str, str]:
    """Its series with these values of a label, and all its others."""
    pattern = quoted("|".join(map(literally, sorted(values))))
    return _adding(selector, [f"{format_label(label)}=~{pattern}"]), _adding(
        selector, [f"{format_label(label)}!~{pattern}"]
    )


def rest_of(wider: str, selector: str) -> str | None:
    """The wider selector's other series, if the two differ by one matcher."""
    shared = set(map(format_matcher, matchers(wider)))
    extra = [matcher for matcher in matchers(selector) if format_matcher(matcher) not in shared]
    if (
        len(extra) != 1
        or is_bucket(selector)
        or _adding(wider, [format_matcher(extra[0])]) != canonical(selector)
    ):
        return None
    [matcher] = extra
    opposite = next(other for op, other in _OPPOSITES if op == matcher.op)
    return _adding(wider, [format_matcher(Matcher(opposite, matcher.name, matcher.value))])


@lru_cache(4096)
def label_filter(selector: str, wider: str) -> Callable[[Labels], bool] | None:
    """A test that picks a selector's series from among a wider one's, if there is a sure one."""
    own, other = _parsed(selector), _parsed(wider)
    shared = set(map(format_matcher, other.matchers.matchers))
    extra = [matcher for matcher in own.matchers.matchers if format_matcher(matcher) not in shared]
    if (
        own.name != other.name
        or own.matchers.or_matchers
        or other.matchers.or_matchers
        or not shared <= set(map(format_matcher, own.matchers.matchers))
    ):
        return None
    tests = []
    for matcher in extra:
        is_regex = matcher.op in (MatchOp.Re, MatchOp.NotRe)
        if matcher.name == "__name__" or (is_regex and not _SIMPLE_REGEX.fullmatch(matcher.value)):
            return None
        pattern = re.compile(matcher.value if is_regex else re.escape(matcher.value))
        tests.append((matcher.name, pattern, matcher.op in (MatchOp.Equal, MatchOp.Re)))

    def passes(labels: Labels) -> bool:
        for name, pattern, wanted in tests:  # noqa: SIM110 - a generator for each series takes twice as long
            if bool(pattern.fullmatch(labels.get(name, ""))) != wanted:
                return False
        return True

    return passes


@lru_cache(4096)
def _parsed(selector: str) -> VectorSelector:
    try:
        parsed = promql_parser.parse(selector)
    except ValueError as error:
        raise Refused(f"{selector} is not PromQL: {error}") from None
    if not isinstance(parsed, VectorSelector):
        raise Refused(f'{selector} is not a plain selector such as requests_total{{app="shop"}}.')
    return parsed


def _adding(selector: str, matchers: Sequence[str]) -> str:
    return replacing(selector, (), matchers)


def replacing(selector: str, labels: Collection[str], matchers: Sequence[str], name: str = "") -> str:
    """The selector with these matchers in place of its own on these labels, and perhaps another name."""
    parsed = _parsed(selector)
    clauses = (
        ",".join(sorted({*(format_matcher(own) for own in clause if own.name not in labels), *matchers}))
        for clause in parsed.matchers.or_matchers or [parsed.matchers.matchers]
    )
    return f"{name or parsed.name or ''}{{{' or '.join(clauses)}}}"


def format_matcher(matcher: Matcher) -> str:
    operator = next(text for op, text in _OPERATORS if op == matcher.op)
    return f"{format_label(matcher.name)}{operator}{quoted(matcher.value)}"


def format_label(label: str) -> str:
    return label if _PLAIN_NAME.fullmatch(label) else quoted(label)


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def any_of(values: Iterable[str]) -> str:
    """A regular expression that matches exactly these values."""
    return "|".join(map(literally, sorted(values)))


def literally(text: str) -> str:
    """`re.escape` also escapes white space, which not every backend's RE2 accepts."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
