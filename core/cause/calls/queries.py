"""The PromQL for the call graph and for one service, and the readings in Prometheus's answers.

Each query is many parts joined by `or`, with a label that says which part a series answers. Prometheus sums
over pods, so an answer's size follows the number of callees.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import get_args

import numpy as np

from core.budgets.counts import Counts
from core.budgets.likelihood import Floats
from core.cause.calls.graph import CallGraph
from core.cause.calls.readings import RATE_SECONDS, Requests, Resource, ServiceReadings
from core.cause.calls.sources import SOURCES, CallSource
from core.changes.version_sources import POD_HASH
from core.common.model import Labels
from core.slo import promql, stacks
from core.slo.labels import NAMESPACE_LABELS, PLACE_LABELS, TARGET_SERVICE_LABELS
from core.slo.selectors import (
    among,
    fixed_labels,
    format_selector,
    literally,
    matchers,
    metric_name,
    narrow,
    quoted,
    with_labels,
)
from core.slo.slo import Slo, Term

Answer = Sequence[tuple[Labels, Floats]]  # each series' labels, and its value at each time

_PART = "burnbot_part"
_TARGETS = "targets"
# A Deployment's pods end in two hashes, a DaemonSet's in one, and a StatefulSet's in a number.
_POD_SUFFIX = f"-({POD_HASH}-[a-z0-9]{{5}}|[b-df-hj-np-tv-z2-9]{{5}}|[0-9]+)"
_MOST_TARGETS_NAMED = 5


def graph_query() -> str:
    parts = {_TARGETS: "group by (job, instance, namespace) (up)"}
    for source in SOURCES:
        namespaces = filter(None, (source.namespace, source.callee_namespace))
        labels = ", ".join((*source.callers, *source.hosts, *source.workloads, *namespaces))
        parts[source.name] = f"group by ({labels}) (last_over_time({source.calls}[10m]))"
    return _joined(parts)


def graph_series(answer: Iterable[Labels]) -> list[tuple[CallSource, Labels]]:
    by_source = defaultdict(list)
    for labels in answer:
        by_source[labels[_PART]].append(labels)
    return [(source, labels) for source in SOURCES for labels in by_source[source.name]]


def targets(answer: Iterable[Labels]) -> list[Labels]:
    return [labels for labels in answer if labels[_PART] == _TARGETS]


def place_of(service: str, root: Slo, graph: CallGraph | None) -> Labels:
    """Where a service runs that the root calls: in the root's cluster and the like, and some namespace."""
    fixed = fixed_labels(root.sli.total[0].selector)
    place = {name: fixed[name] for name in PLACE_LABELS if name in fixed and name != "namespace"}
    own = _namespace_of(root)
    namespace = graph and own and graph.namespace_of(service, root.service, own)
    return place | ({"namespace": namespace} if namespace else {})


def group_in(place: Labels, slo: Slo) -> Slo:
    """A grouped SLO's group in that place."""
    labels = place | dict.fromkeys(NAMESPACE_LABELS, place["namespace"]) if "namespace" in place else place
    return narrow(slo, {name: labels[name] for name in slo.group_by if name in labels})


def _namespace_of(slo: Slo) -> str | None:
    fixed = fixed_labels(slo.sli.total[0].selector)
    return next((fixed[name] for name in NAMESPACE_LABELS if name in fixed), None)


def counted_requests(slo: Slo, counts: Counts, times: Floats) -> Requests | None:
    """From the budget's counts, if those are of all its requests and as fine as these times."""
    edges, ends = counts.edges, np.minimum(times, counts.edges[-1])
    widest = np.diff(edges)[edges[1:] > times[0] - RATE_SECONDS].max(initial=0)
    is_fine = widest <= RATE_SECONDS <= round(times[-1] - times[-2]) and times[-1] - edges[-1] < RATE_SECONDS
    if slo.sli.is_stepwise or slo.maintenance or not is_fine:
        return None

    def rates(events: Floats) -> Floats:
        running = np.r_[0, np.nancumsum(events)]
        events = np.interp(ends, edges, running) - np.interp(ends - RATE_SECONDS, edges, running)
        return _rounded(events / RATE_SECONDS)

    first_traffic = edges[np.argmax(counts.total > 0)]
    total = np.where(ends - RATE_SECONDS >= first_traffic, rates(counts.total), np.nan)
    bad = np.zeros(len(times)) if slo.sli.is_latency else np.nan_to_num(rates(counts.bad).clip(0, total))
    return Requests(total=total, bad=bad, seconds=np.full(len(times), np.nan))


class ServiceQueries:
    def __init__(
        self,
        service: str,
        slo: Slo | None,
        graph: CallGraph,
        place: Labels,
        counted: Requests | None,
        rate_seconds: int,
    ) -> None:
        """With its own requests already `counted`, only their latency is asked for."""
        self._service, self._slo, self._graph, self._counted = service, slo, graph, counted
        self._rate_seconds, self._rate = rate_seconds, partial(_summed_rate, rate_seconds)
        self._place = {name: value for name, value in place.items() if name != "namespace"}
        self._namespace = (_namespace_of(slo) if slo else None) or place.get("namespace")

    def all(self, scrape_seconds: int = 0) -> list[str]:
        """`scrape_seconds` is that of its SLI's total, if it is known."""
        return [
            _joined(parts)
            for parts in (self._calls(), self._served(scrape_seconds), self._resources())
            if parts
        ]

    def readings(self, answer: Answer, points: int) -> ServiceReadings:
        parts: dict[str, list[tuple[Labels, Floats]]] = defaultdict(list)
        for labels, values in answer:
            parts[labels[_PART]].append((labels, values))
        calls, sources = self._read_calls(parts, points)
        declared = self._graph.depends_on.get(self._service, ())
        down = [
            labels.get("instance") or labels.get("pod", "") for labels, up in parts["down"] if up[-1] == 0
        ]
        return ServiceReadings(
            served=self._read_served(parts, points),
            calls=calls,
            sampled=tuple(callee for callee in calls if sources[callee].is_sampled),
            depends_on=tuple(callee for callee in declared if callee not in calls),
            resources={name: _total(parts[name], points) for name in get_args(Resource) if parts[name]},
            targets_down=tuple(sorted(filter(None, down))[:_MOST_TARGETS_NAMED]),
        )

    def _calls(self) -> dict[str, str]:
        parts = {}
        for number, (source, label, value) in enumerate(self._graph.callers.get(self._service, ())):
            by = (*source.hosts, *source.workloads)
            calls, duration, *failed = (
                self._here(with_labels(selector, {label: value}), source.namespace)
                for selector in (source.calls, source.duration, *source.failed)
            )
            count_of, sum_of = ("histogram_count", "histogram_sum") if source.is_native else ("", "")
            parts[f"total {number}"] = f"{count_of}({self._rate([calls], by)})"
            failures = self._rate(failed, by, from_first_sample=not source.is_native)
            parts[f"bad {number}"] = f"{count_of}({failures})"
            parts[f"seconds {number}"] = _in_seconds(f"{sum_of}({self._rate([duration], by)})", duration)
        return parts

    def _read_calls(
        self, parts: Mapping[str, Answer], points: int
    ) -> tuple[dict[str, Requests], dict[str, CallSource]]:
        """The calls to each callee, and the source that they were taken from."""
        first_source: dict[str, CallSource] = {}
        series: dict[tuple[str, str], list[tuple[Labels, Floats]]] = defaultdict(list)
        for number, (source, _, _) in enumerate(self._graph.callers.get(self._service, ())):
            for measure in Requests.model_fields:
                for labels, values in parts[f"{measure} {number}"]:
                    callee = self._graph.callee(source, labels)
                    if (
                        callee
                        and callee != self._service
                        and first_source.setdefault(callee, source) == source
                    ):
                        series[callee, measure].append((labels, values))
        calls = {}
        for callee in sorted(first_source):
            total, bad, seconds = (
                _total(series[callee, part], points) for part in ("total", "bad", "seconds")
            )
            # After a long gap, an old series' lone sample holds all the failures that it ever counted.
            calls[callee] = Requests(total=total, bad=np.nan_to_num(np.minimum(bad, total)), seconds=seconds)
        return calls, first_source

    def _served(self, scrape_seconds: int) -> dict[str, str]:
        if not (slo := self._slo) or slo.sli.formula:
            return {}
        # A latency SLO's bad events are slow ones, which the durations show.
        sides = {"total": slo.sli.total, "bad": () if slo.sli.is_latency else slo.sli.bad}
        selector = slo.sli.total[0].selector
        # Another metric may come from other targets, at another interval.
        parts = {
            f"{side} term {n}": _events(
                term,
                self._rate_seconds,
                scrape_seconds if metric_name(term.selector) == metric_name(selector) else 0,
            )
            for side in (() if self._counted else sides)
            for n, term in enumerate(sides[side])
        }
        match sides["bad"]:
            case [failures] if failures.counts == "increase" and not self._counted:
                parts["bad term 0"] = self._rate([failures.selector], from_first_sample=True)
        rate = partial(self._rate, scrape_seconds=scrape_seconds)
        name, own = (
            metric_name(selector) or "",
            [m for m in matchers(selector) if m.name not in ("__name__", "le")],
        )
        timers = [
            (format_selector(f"{timer}_sum", own), format_selector(f"{timer}_count", own))
            for timer in stacks.timers(name)
        ]
        means = (f"({_in_seconds(rate([s]), s)} / ({rate([count])} > 0))" for s, count in timers)
        return parts | {"latency": " or ".join(means)}

    def _read_served(self, parts: Mapping[str, Answer], points: int) -> Requests | None:
        if counted := self._counted:
            return counted.replace(seconds=_rounded(_total(parts["latency"], points) * counted.total))
        if not (self._slo and parts["total term 0"]):
            return None
        total, bad = (
            sum(
                term.sign * np.nan_to_num(_total(parts[f"{side} term {n}"], points))
                for n, term in enumerate(terms)
            )
            for side, terms in (("total", self._slo.sli.total), ("bad", self._slo.sli.bad))
        )
        total = np.where(np.isnan(_total(parts["total term 0"], points)), np.nan, total)
        seconds = _rounded(_total(parts["latency"], points) * total)
        return Requests(total=total, bad=np.nan_to_num(np.clip(bad, 0, total)), seconds=seconds)

    def _resources(self) -> dict[str, str]:
        aliases = self._graph.aliases(self._service)
        if self._service.endswith((".svc", ".svc.cluster.local")):
            aliases.append(self._service.partition(".")[0])
        names = "|".join(map(literally, aliases))
        pods = f"pod=~{quoted(f'(?:{names}){_POD_SUFFIX}')}"

        def of_pods(metric: str, more: str = 'container!=""') -> str:
            """cAdvisor also has a series for the whole pod, with no container."""
            return self._here(f"{metric}{{{pods},{more}}}")

        named = [f"{label}=~{quoted(f'([^/]+/)?({names})')}" for label in TARGET_SERVICE_LABELS]
        up = " or ".join(self._here(f"up{{{matcher}}}") for matcher in (*named, pods))
        throttled, periods = (
            self._rate([of_pods(f"container_cpu_cfs_{name}_total")])
            for name in ("throttled_periods", "periods")
        )
        counter = of_pods("kube_pod_container_status_restarts_total")
        # rate() can miss a single event that falls between two steps.
        restarts = f"clamp_min({counter} - {counter} offset {RATE_SECONDS}s, 0) / {RATE_SECONDS}"
        killed = of_pods("kube_pod_container_status_last_terminated_reason", 'reason="OOMKilled"')
        return {
            "targets": f"count({up})",
            "up": f"sum({up})",
            "down": f"max by (instance, pod) ({up}) == 0",
            "cpu": self._rate([of_pods("container_cpu_usage_seconds_total")]),
            "throttled": f"{throttled} / ({periods} > 0)",
            "restarts": f"sum({restarts})",
            "oom_kills": f"sum(({restarts}) and on (namespace, pod, container) ({killed} == 1))",
        }

    def _here(self, selector: str, namespace_label: str = "namespace") -> str:
        """Without the series that say they are somewhere else, such as in staging."""
        place = self._place | ({namespace_label: self._namespace} if self._namespace else {})
        return among(selector, [place, {}])


def _events(term: Term, seconds: int, scrape_seconds: int) -> str:
    if term.counts == "increase":
        return _summed_rate(seconds, [term.selector], (), scrape_seconds)
    # Other kinds of term are not counters, and are always summed over a whole minute.
    return f"{promql.summed_events(term, RATE_SECONDS, (), promql.Scrapes())} / {RATE_SECONDS}"


def _summed_rate(
    seconds: int,
    selectors: Sequence[str],
    by: Sequence[str] = (),
    scrape_seconds: int = 0,
    from_first_sample: bool = False,
) -> str:
    """A series of failures appears with the first of them, and has no rate until its second sample.

    Its last sample is alone in the window too, once its process has stopped. That holds old failures.
    """
    rates = [promql.rates(selector, seconds, scrape_seconds) for selector in selectors]
    if from_first_sample:
        rates += [
            f"({promql.over('last_over_time', selector, seconds)} and {selector}) / {seconds}"
            for selector in selectors
        ]
    return f"sum by ({', '.join(by)}) ({' or '.join(rates)})"


def _in_seconds(expression: str, selector: str) -> str:
    return f"{expression} / 1000" if stacks.is_in_milliseconds(metric_name(selector) or "") else expression


def _joined(parts: Mapping[str, str]) -> str:
    return " or ".join(
        f'label_replace({query}, "{_PART}", "{name}", "", "")' for name, query in parts.items()
    )


def _total(series: Answer, points: int) -> Floats:
    values = np.array([values for _, values in series]).reshape(-1, points)
    return _rounded(np.where(np.isfinite(values).any(axis=0), np.nansum(values, axis=0), np.nan))


def _rounded(values: Floats) -> Floats:
    """A bundle keeps every number."""
    return values.round(6)
