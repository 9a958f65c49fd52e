"""How the common stacks name their request metrics."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from core.slo.labels import SERVICE_LABELS

_GRPC_FAILED = "(?i:Unknown|Deadline_?Exceeded|Unimplemented|Internal|Unavailable|Data_?Loss)"
_OTEL_SERVICE = ("service.name", *SERVICE_LABELS)


class MetricStack(NamedTuple):
    name: str
    metric: str  # a pattern for the counter's name
    status: tuple[str, ...]  # the label is the first of these that the series have
    service: tuple[str, ...] = SERVICE_LABELS  # the first of these that the series have
    failed: str = "5.."  # also matches "5xx"
    statuses: str = r"[1-5](\d\d|xx)"  # what the status label must hold for `failed` to mean anything
    histogram: str | None = None  # of durations, if that is not the counter's own
    slo: str = "availability"
    only: tuple[str, ...] = ()  # matchers for the requests that it serves, where the metric has others too
    is_sampled: bool = False


# Among the stacks that show a service equally well, the first is taken: its own metrics, then a proxy's.
STACKS = (
    MetricStack("Micrometer", "http_server_requests_seconds_count", ("status",)),
    MetricStack(
        "OpenTelemetry",
        "http_server_request_duration(_seconds)?_count",
        ("http_response_status_code", "http.response.status_code"),
        _OTEL_SERVICE,
    ),
    MetricStack(
        "OpenTelemetry",
        "http_server_duration(_milliseconds|_seconds)?_count",
        ("http_status_code", "http.status_code"),
        _OTEL_SERVICE,
    ),
    MetricStack(
        "Django",
        "django_http_responses_total_by_status_view_method(_total)?",
        ("status",),
        histogram="django_http_requests_latency_seconds_by_view_method",
    ),
    MetricStack("Django", "django_http_responses_total_by_status(_total)?", ("status",)),
    MetricStack(
        "FastAPI or a Prometheus client",
        r"(\w+_)?http_requests?(_received)?_total",
        ("status", "code", "status_code"),
    ),
    MetricStack(
        "a Prometheus client or Caddy",
        r"(\w+_)?http_(request|response)_duration_seconds_count",
        ("status", "code", "status_code"),
    ),
    MetricStack(
        "gRPC",
        "grpc_server_handled_total",
        ("grpc_code",),
        failed=_GRPC_FAILED,
        statuses="[A-Za-z_]+",
        histogram="grpc_server_handling_seconds",
        slo="grpc",
    ),
    MetricStack(
        "Istio",
        "istio_requests_total",
        ("response_code",),
        ("destination_service_name", "destination_workload"),
        "5..|0",
        r"\d+",
        "istio_request_duration_milliseconds",
    ),
    MetricStack(
        "Istio",  # a failed gRPC call is still a 200
        "istio_requests_total",
        ("grpc_response_status",),
        ("destination_service_name", "destination_workload"),
        "2|4|12|13|14|15",
        r"\d+",
        "istio_request_duration_milliseconds",
        "grpc",
    ),
    MetricStack(
        "Linkerd",
        "response_total",
        ("classification",),
        ("deployment", "statefulset", "daemonset"),
        "failure",
        "success|failure",
        "response_latency_ms",
        only=('direction="inbound"', 'target_port!="4191"'),  # 4191 is the proxy's own port
    ),
    MetricStack(
        "ingress-nginx",
        "nginx_ingress_controller_requests(_total)?",
        ("status",),
        ("exported_service", "service", "ingress"),
        histogram="nginx_ingress_controller_request_duration_seconds",
    ),
    MetricStack(
        "Traefik",
        "traefik_service_requests_total",
        ("code",),
        ("exported_service", "service"),
        histogram="traefik_service_request_duration_seconds",
    ),
    MetricStack(
        "Envoy",
        "envoy_cluster_upstream_rq_xx",
        ("envoy_response_code_class",),
        ("envoy_cluster_name",),
        "5",
        "[1-5]",
    ),
    MetricStack(
        "a Prometheus client",
        r"\w+_(requests?|responses?)_total",
        ("status", "code", "status_code", "http_status"),
    ),
    MetricStack(
        "span metrics",
        "(traces_span_?metrics_)?calls_total",
        ("status_code",),
        ("service_name", "service"),
        "STATUS_CODE_ERROR",
        r"STATUS_CODE_\w+",
        only=('span_kind="SPAN_KIND_SERVER"',),
        is_sampled=True,
    ),
)
# Outgoing calls, a proxy's other views of the same requests, and monitoring's own traffic.
_NOT_SERVED = re.compile(
    r"client(_|$)|^(promhttp|prometheus|alertmanager|grafana|burnbot|vm)_|^traefik_(?!service)"
)
# Histograms that libraries keep beside a plain counter of requests.
_SERVER_TIMERS = ("http_request_duration_seconds", "http_server_request_duration_seconds")


class KnownMetric(NamedTuple):
    stack: MetricStack
    name: str
    is_native: bool = False  # a native histogram, whose observations are the requests


def known_metrics(names: Iterable[str]) -> list[KnownMetric]:
    """Each request metric with the stacks of the first pattern that claims it, in the table's order."""
    served = sorted(name for name in names if not _NOT_SERVED.search(name))
    # A native histogram has the name of the classic one's counter, less `_count`.
    claimed = {
        (name, bool(suffix)): stack.metric
        for stack in reversed(STACKS)
        for suffix in ("", "_count")
        for name in served
        if re.fullmatch(stack.metric, name.replace(".", "_") + suffix)
    }
    return [
        KnownMetric(stack, name, is_native)
        for stack in STACKS
        for (name, is_native), pattern in claimed.items()
        if pattern == stack.metric
    ]


def timers(metric: str) -> list[str]:
    """The histograms that may time the requests which this metric counts, likeliest first."""
    if metric.endswith(("_count", "_bucket")):
        return [metric.rpartition("_")[0]]
    listed = [stack.histogram for stack in STACKS if stack.histogram and re.fullmatch(stack.metric, metric)]
    if metric.endswith("calls_total"):
        names = ("duration_seconds", "duration_milliseconds", "latency")
        return [metric.removesuffix("calls_total") + name for name in names]
    stem = metric.removesuffix("_total").removesuffix("s")
    own = [f"{stem}_duration_{unit}" for unit in ("seconds", "milliseconds")]
    return list(dict.fromkeys(listed or (*own, *_SERVER_TIMERS)))


def is_in_milliseconds(metric: str) -> bool:
    """OpenTelemetry's older histograms are, also where their names have no unit."""
    return bool(
        re.search(r"_(milliseconds|ms)(_|$)|(http.server|(http|rpc).client).duration(?!_seconds)", metric)
    )
