"""Join an SLI's series into a breakdown, telling the labels that say how an event ended from the rest."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set

import numpy as np
import promql_parser

from core.cause.likelihood import Floats
from core.counters import Rows
from core.model import Labels
from core.readings import Breakdown
from core.slo import Sli, Term

# What libraries call a result. Such a label is no slice even where the SLI ignores it, as latency SLIs do.
_RESULT_NAME = re.compile(
    r"((http|grpc|rpc|response|envoy)_)*(status|code|status_code|status_class|code_class)"
    r"|outcome|result|exception|error|error_type|response_flags",
    re.IGNORECASE,
)
_STATUS = re.compile("status|code", re.IGNORECASE)


def join(sli: Sli, terms: Mapping[Term, Rows], edges: Floats) -> Breakdown:
    """A row for each combination of the labels that describe traffic, and each way in which it failed."""
    results = _result_labels(sli, terms)
    kept = sorted(_traffic_labels(sli, terms) - {*results})
    # `good:` makes bad a difference, in which a status shows only if both sides have it.
    status = next((label for label in results if _tells_failures_apart(label, sli, terms)), "")
    row_of: dict[tuple[str, ...], int] = {}

    def rows(term: Term, label: str) -> list[int]:
        keys = ((own.get(label, ""), *(own.get(name, "") for name in kept)) for own in terms[term].labels)
        return [row_of.setdefault(key, len(row_of)) for key in keys]

    sides = [(term, rows(term, "")) for term in sli.total], [(term, rows(term, status)) for term in sli.bad]
    total, bad = np.zeros((2, len(row_of), len(edges) - 1))
    for events, side in zip((total, bad), sides, strict=True):
        for term, own in side:
            np.add.at(events, own, term.sign * terms[term].events)
    used = np.flatnonzero(((total > 0) | (bad > 0)).any(axis=1))
    keys = list(row_of)
    return Breakdown(
        edges=edges,
        labels=tuple({k: v for k, v in zip(kept, keys[row][1:], strict=True) if v} for row in used),
        statuses=tuple(keys[row][0] for row in used),
        total=total[used].clip(0),
        bad=bad[used].clip(0),
    )


def declared_results(sli: Sli, names: Set[str]) -> list[str]:
    """The labels that pick the bad events out of the total, and those named as results. A status is first."""
    picking = {name for name, _, _ in _matchers(sli.bad) - _matchers(sli.total) if name in names}
    named = set(filter(_RESULT_NAME.fullmatch, names))
    return sorted(picking | named, key=lambda name: (not _STATUS.search(name), name not in picking, name))


def _result_labels(sli: Sli, terms: Mapping[Term, Rows]) -> list[str]:
    """The declared results, then the labels that only failures have, then those that restate a result."""
    everything = _series(sli.total, terms)
    failed, good = (_series([term for term in sli.bad if term.sign == sign], terms) for sign in (1, -1))
    picked = set(map(_key, good or failed))
    others = [labels for labels in everything if _key(labels) not in picked]
    good, bad = (good, others) if good else (others, failed)
    names = _names(everything) | _names(failed)
    declared = declared_results(sli, names)
    # In {status=~"5..",route!="/health"} it is the status that sets bad apart, and a route is still a slice.
    if any(not _values(name, good) & _values(name, bad) for name in declared):
        declared = [
            name
            for name in declared
            if _RESULT_NAME.fullmatch(name) or not _values(name, good) & _values(name, bad)
        ]
    rest = sorted(names - {*declared}, key=lambda name: (len(_values(name, bad)), name))
    of_failures = [name for name in rest if name not in _names(everything)]
    return [*declared, *of_failures, *(name for name in rest if _restates(name, declared, good, bad))]


def _traffic_labels(sli: Sli, terms: Mapping[Term, Rows]) -> set[str]:
    """The labels that have several values, and that every metric of the SLI carries."""
    everything = _series(sli.total, terms)
    shared = {name for name in _names(everything) if len(_values(name, everything)) > 1}
    for term in sli.bad:
        own = terms[term].labels
        if own and own[0] not in everything:
            shared &= _names(own)
    return shared


def _restates(name: str, statuses: Sequence[str], good: Sequence[Labels], bad: Sequence[Labels]) -> bool:
    """Whether the label changes when the same traffic fails, as an exception's name does.

    A new version or route that only ever fails has values of its own too. But beside it, good events have
    many values for one status, or come from other pods.
    """
    own = _values(name, bad) - _values(name, good)
    if not own or not good or not statuses:
        return False
    by_status = defaultdict(set)
    for labels in good:
        by_status[tuple(labels.get(status) for status in statuses)].add(labels.get(name))
    if any(len(values) > 1 for values in by_status.values()):
        return False
    failing = [labels for labels in bad if labels.get(name, "") in own]
    targets = [label for label in _names(good) - {name, *statuses} if len(_values(label, good)) > 1]
    return all(_values(label, failing) & _values(label, good) for label in targets)


def _matchers(side: Sequence[Term]) -> set[tuple[str, str, str]]:
    selectors = (promql_parser.parse(term.selector) for term in side)
    return {
        (matcher.name, str(matcher.op), matcher.value)
        for selector in selectors
        if isinstance(selector, promql_parser.VectorSelector)
        for matchers in selector.matchers.or_matchers or [selector.matchers.matchers]
        for matcher in matchers
    }


def _tells_failures_apart(name: str, sli: Sli, terms: Mapping[Term, Rows]) -> bool:
    return all(name in _names(terms[term].labels) for term in sli.bad if terms[term].labels)


def _series(side: Sequence[Term], terms: Mapping[Term, Rows]) -> list[Labels]:
    return [labels for term in side for labels in terms[term].labels]


def _key(labels: Labels) -> frozenset[tuple[str, str]]:
    return frozenset(labels.items())


def _names(series: Sequence[Labels]) -> set[str]:
    return set().union(*series)


def _values(name: str, series: Sequence[Labels]) -> set[str]:
    return {labels.get(name, "") for labels in series}
