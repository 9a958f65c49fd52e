"""Tell the labels that say how an event ended, which are never a slice, from those that describe traffic."""

import re
from collections.abc import Mapping, Sequence, Set
from functools import cached_property

import numpy as np
import promql_parser

from core.budgets.counters import Rows
from core.budgets.counts import Breakdown
from core.budgets.likelihood import Floats
from core.cause.traffic import summed
from core.common.model import Labels
from core.slo.labels import POD_LABELS, RELEASE_LABELS, RELEASE_WORDS, RESULT_LABEL, is_one_of
from core.slo.selectors import fixed_labels, metric_name
from core.slo.slo import Sli, Term

_STATUS = re.compile("status|code", re.IGNORECASE)
# Matched anywhere in a name, because a release that is taken for a result would hide the cause.
_NEW_IN_A_ROLLOUT = re.compile("|".join((*RELEASE_WORDS, *POD_LABELS)), re.IGNORECASE)
# A caller's proxy or an ingress exports these, with the labels of its own pod.
_FROM_A_PROXY = re.compile(r"(istio|nginx_ingress_controller|traefik|envoy_cluster)_.*")
_REASON = re.compile("status|code|error|reason|type|kind|cause|class", re.IGNORECASE)


def join(sli: Sli, terms: Mapping[Term, Rows], edges: Floats) -> Breakdown:
    """A row for each combination of the labels that describe traffic, and each way in which it failed."""
    roles = _Roles(sli, terms)
    kept, row_of = roles.traffic, dict[tuple[str, ...], int]()

    def rows(term: Term, status: str) -> list[int]:
        keys = zip(
            *([labels.get(name, "") for labels in terms[term].labels] for name in (status, *kept)),
            strict=True,
        )
        return [row_of.setdefault(key, len(row_of)) for key in keys]

    sides = [(t, rows(t, "")) for t in sli.total], [(t, rows(t, roles.status)) for t in sli.bad]
    total, bad = np.zeros((2, len(row_of), len(edges) - 1))
    for events, side in zip((total, bad), sides, strict=True):
        for term, own in side:
            events += term.sign * summed(np.array(own, np.intp), len(row_of), terms[term].events)
    used, keys = np.flatnonzero(((total > 0) | (bad > 0)).any(axis=1)), list(row_of)
    return Breakdown(
        edges=edges,
        labels=tuple({k: v for k, v in zip(kept, keys[row][1:], strict=True) if v} for row in used),
        statuses=tuple(keys[row][0] for row in used),
        total=total[used].clip(0),
        bad=bad[used].clip(0),
    )


def declared_results(sli: Sli, names: Set[str]) -> list[str]:
    """The labels that pick the bad events out of the total, and those named as results. A status is first."""
    picking = {name for name, _, _ in _matchers(sli.bad) - _matchers(sli.total)} & names
    named = set(filter(RESULT_LABEL.fullmatch, names))
    return sorted(picking | named, key=lambda name: (not _STATUS.search(name), name not in picking, name))


class _Roles:
    """What each label of an SLI's series is for."""

    def __init__(self, sli: Sli, terms: Mapping[Term, Rows]) -> None:
        def series(side: Sequence[Term], sign: int) -> list[Labels]:
            return [labels for term in side if term.sign == sign for labels in terms[term].labels]

        self.sli, self.everything = sli, series(sli.total, 1)
        failed, good = series(sli.bad, 1), series(sli.bad, -1)
        picked = {frozenset(labels.items()) for labels in good or failed}
        others = [labels for labels in self.everything if frozenset(labels.items()) not in picked]
        self.good, self.bad = (good, others) if good else (others, failed)
        own = [terms[term].labels for term in sli.bad if terms[term].labels]
        # `good:` makes bad a difference, in which a label means something only if both sides have it.
        self.on_failures = set.intersection(*map(_names, own)) if good else _names(failed)
        self.other_metrics = [series for series in own if series[0] not in self.everything]

    @cached_property
    def results(self) -> list[str]:
        declared = declared_results(self.sli, _names(self.everything))
        apart = [name for name in declared if not _values(name, self.good) & _values(name, self.bad)]
        # In {status=~"5..",route!="/health"} it is the status that sets bad apart; a route is still a slice.
        return [name for name in declared if not apart or name in apart or RESULT_LABEL.fullmatch(name)]

    @cached_property
    def status(self) -> str:
        results = [name for name in self.results if len(_values(name, self.everything)) > 1]
        reasons = sorted(filter(_REASON.search, self.on_failures - _names(self.everything)))
        named = filter(RESULT_LABEL.fullmatch, self.results)
        return next((name for name in (*results, *named, *reasons) if name in self.on_failures), "")

    @cached_property
    def traffic(self) -> list[str]:
        """The labels with several values, or that name a version, which every metric of the SLI has."""
        values = {name: _values(name, self.everything) for name in _names(self.everything) - {*self.results}}
        return sorted(
            name
            for name, own in values.items()
            if (len(own) > 1 or name in RELEASE_LABELS)
            and all((own - {""}) & _values(name, series) for series in self.other_metrics)
            and not self._restates(name)
            and not self._is_another_workloads(name)
        )

    def _is_another_workloads(self, name: str) -> bool:
        """Whether it names a caller's or a proxy's pods or releases, which would pass for a rollout."""
        if not is_one_of(name, (*POD_LABELS, *RELEASE_WORDS, *RELEASE_LABELS)):
            return False
        is_from_a_proxy = any(
            _FROM_A_PROXY.fullmatch(metric_name(term.selector))
            and fixed_labels(term.selector).get("reporter") != "destination"
            for term in self.sli.total
        )
        return name.startswith("source_") or (is_from_a_proxy and not name.startswith("destination_"))

    def _restates(self, name: str) -> bool:
        """Whether the label changes when the same traffic fails, as an exception's name does.

        A new route or release that only ever fails has values of its own too. But then good events of one
        status have several routes, or the failures come from pods that have no good events.
        """
        own = _values(name, self.bad) - _values(name, self.good)
        if (
            not (own and self.good and self.results)
            or _NEW_IN_A_ROLLOUT.search(name)
            or not self._follows_result(name)
        ):
            return False
        failing = [labels for labels in self.bad if labels.get(name, "") in own]
        others = (label for label in _names(self.good) if not self._follows_result(label))
        return all(_values(label, self.good) & _values(label, failing) for label in others)

    def _follows_result(self, name: str) -> bool:
        """Whether good events with the same status all have the same value of it."""
        results = [tuple(map(labels.get, self.results)) for labels in self.good]
        return len(set(zip(results, (labels.get(name) for labels in self.good), strict=True))) == len(
            set(results)
        )


def _matchers(side: Sequence[Term]) -> set[tuple[str, str, str]]:
    return {
        (matcher.name, str(matcher.op), matcher.value)
        for selector in (promql_parser.parse(term.selector) for term in side)
        if isinstance(selector, promql_parser.VectorSelector)
        for matchers in selector.matchers.or_matchers or [selector.matchers.matchers]
        for matcher in matchers
    }


def _names(series: Sequence[Labels]) -> set[str]:
    return set().union(*series)


def _values(name: str, series: Sequence[Labels]) -> set[str]:
    return {labels.get(name, "") for labels in series}
