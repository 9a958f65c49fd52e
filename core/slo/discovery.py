"""The services that request metrics show, and the SLIs that `burnbot init` writes for them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from core.common.model import Labels
from core.slo.labels import ENVIRONMENT_LABELS, ROUTE_LABELS
from core.slo.promql import label_list
from core.slo.selectors import any_of, quoted
from core.slo.stacks import KnownMetric

_NOT_A_SERVICE = re.compile(r"unknown|PassthroughCluster|BlackHoleCluster|.*@internal|-")
# Scrapes and health checks rarely fail, so they would dilute the errors that users see.
_PROBE = re.compile(
    r"((GET|HEAD) )?/?(-/|q/|_)?"
    r"(metrics|(api/)?(health(y|z|_?check)?|livez|liveness|ready|readyz|readiness|ping)(/(live|ready)\w*)?)/?"
    r"|(GET )?/actuator(/.*)?|prometheus-django-metrics|/?grpc\.(health|reflection)\..*|probe"
)
# A service with several values of one of these labels has several deployments, each with its own budget.
_DEPLOYMENT_LABEL_CHOICES = (
    ("destination_service_namespace", "exported_namespace", "namespace"),
    ENVIRONMENT_LABELS,
)
_DEPLOYMENT_LABELS = [label for choices in _DEPLOYMENT_LABEL_CHOICES for label in choices]
_ROUTE_LABELS = (*ROUTE_LABELS, "http.route")
_REPORTER = "reporter"
_CALLER = "source_workload"


class RequestMetric(NamedTuple):
    service: str
    metric: KnownMetric
    own_name: str  # as the series have it
    parts: list[list[str]]  # the matchers of each selector that counts some of its requests
    status: str
    group_by: tuple[str, ...]
    has_routes: bool

    def availability(self) -> dict[str, str]:
        name, failed = self.metric.name, f"{label_list([self.status])}=~{quoted(self.metric.stack.failed)}"
        return {"total": self._counted(name), "bad": self._counted(name, failed)}

    def latency(self, histogram: str, bound: str) -> dict[str, str]:
        if self.metric.is_native:
            total, [selector] = self._counted(histogram), self.selectors(histogram)
            return {"total": total, "good": f"{total} * histogram_fraction(0, {bound}, {_rate(selector)})"}
        quick = self._counted(f"{histogram}_bucket", _equals("le", bound))
        return {"total": self._counted(f"{histogram}_count"), "good": quick}

    def selectors(self, name: str, *more: str) -> list[str]:
        return [_selector(name, [*matchers, *more]) for matchers in self.parts]

    def _counted(self, name: str, *more: str) -> str:
        first, *others = self.selectors(name, *more)
        if self.metric.is_native:
            return f"histogram_count({_rate(first)})"
        return " + ".join(map(_rate, [first, *others])) if others else first


def survey(metric: KnownMetric) -> str:
    stack = metric.stack
    labels = [*stack.service, *stack.status, *_ROUTE_LABELS, *_DEPLOYMENT_LABELS, _REPORTER, _CALLER]
    # Only a backend that keeps dots in a metric's name takes them in a label's.
    by = label_list(label for label in dict.fromkeys(labels) if "." in metric.name or "." not in label)
    not_a_summary = ['quantile=""'] if metric.is_native else []  # which is named like a native histogram
    return f"group by ({by}) (count_over_time({_selector(metric.name, [*stack.only, *not_a_summary])}[1h]))"


def services(metric: KnownMetric, surveyed: Iterable[Labels]) -> list[RequestMetric]:
    stack = metric.stack
    by_service: dict[tuple[str, str, str], list[Labels]] = defaultdict(list)
    rows = [(next((name for name in stack.service if name in labels), ""), labels) for labels in surveyed]
    # A value that also stands on other services' series, such as a proxy's own job, names no service.
    shared = {
        (name, labels[name])
        for label, labels in rows
        for name in stack.service
        if name in labels and name != label
    }
    for label, labels in rows:
        status = next(
            (name for name in stack.status if re.fullmatch(stack.statuses, labels.get(name, ""))), None
        )
        if not (label and status) or (label, labels[label]) in shared:
            continue
        if not _NOT_A_SERVICE.fullmatch(labels[label]):
            by_service[labels[label], label, status].append(labels)
    return [
        RequestMetric(
            _plain(name),
            metric,
            name,
            [[_equals(label, name), *stack.only, *side, *_no_probes(own)] for side in _sides(own)],
            status,
            _deployment_labels(own),
            has_routes=any(len({row.get(route) for row in own} - {None}) > 1 for route in _ROUTE_LABELS),
        )
        for (name, label, status), own in sorted(by_service.items())
        if not all(map(_probe_labels, own))
    ]


def chosen(candidates: Iterable[RequestMetric]) -> dict[tuple[str, str], RequestMetric]:
    """By service and SLO name. A service's only SLO is `availability`, whatever its protocol."""
    first: dict[tuple[str, str], RequestMetric] = {}
    for requests in sorted(
        candidates, key=lambda rival: (rival.metric.stack.is_sampled, not rival.has_routes)
    ):
        slo = requests.metric.stack.slo
        # Two namespaces' jobs, such as shop/api and billing/api, must not become one service.
        rival = first.get((requests.service, slo))
        if rival and rival.metric == requests.metric and rival.own_name != requests.own_name:
            requests = requests._replace(service=requests.own_name[:200])
        first.setdefault((requests.service, slo), requests)
    return {
        (service, slo if (service, "availability") in first else "availability"): requests
        for (service, slo), requests in sorted(first.items())
    }


def _plain(name: str) -> str:
    """OpenTelemetry's job is namespace/name, and Traefik's service is name@provider."""
    plain = re.sub(r"^.*/(?=.)|(?<=.)@\w+$|[\x00-\x1f\x7f]", "", name)
    return plain.replace(" ", "-")[:200]  # a command takes it as one word


def _sides(rows: Sequence[Labels]) -> list[list[str]]:
    """Both of Istio's proxies report a request, and only the caller's reports one that never arrived.

    So the callee's proxy is read only for the callers that report nothing, such as those outside the mesh.
    """
    callers: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        if _REPORTER in row:
            callers[row[_REPORTER]].add(row.get(_CALLER, ""))
    if "source" not in callers:
        return [[_equals(_REPORTER, min(callers))] if callers else []]
    silent = callers["destination"] - callers["source"]
    others = [_equals(_REPORTER, "destination"), f"{_CALLER}=~{quoted(any_of(silent))}"]
    return [[_equals(_REPORTER, "source")], *([others] if silent else [])]


def _probe_labels(row: Labels) -> list[str]:
    # The Prometheus Operator's `endpoint` is the name of the scraped port, which is often "metrics".
    return [
        label
        for label in _ROUTE_LABELS
        if _PROBE.fullmatch(route := row.get(label, "")) and (label != "endpoint" or "/" in route)
    ]


def _no_probes(rows: Sequence[Labels]) -> list[str]:
    probes = defaultdict(set)
    for row in rows:
        for label in _probe_labels(row):
            probes[label].add(row[label])
    return [f"{label_list([label])}!~{quoted(any_of(probes[label]))}" for label in sorted(probes)]


def _deployment_labels(rows: Sequence[Labels]) -> tuple[str, ...]:
    labels = (
        next((name for name in choices if name in rows[0]), "") for choices in _DEPLOYMENT_LABEL_CHOICES
    )
    return tuple(label for label in labels if len({row.get(label) for row in rows}) > 1)


def _selector(metric: str, matchers: Sequence[str]) -> str:
    if "." in metric:
        return _selector("", [_equals("__name__", metric), *matchers])
    return f"{metric}{{{','.join(matchers)}}}"


def _equals(label: str, value: str) -> str:
    return f"{label_list([label])}={quoted(value)}"


def _rate(selector: str) -> str:
    return f"sum(rate({selector}[5m]))"
