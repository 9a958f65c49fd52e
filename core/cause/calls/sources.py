"""The metrics that show calls between services. To support another, add a row."""

import re
from typing import NamedTuple


class CallSource(NamedTuple):
    name: str
    calls: str  # a selector for the counter of all calls
    failed: tuple[str, ...]  # selectors for the calls that failed; they may overlap
    duration: str  # a selector for the sum of the calls' durations
    callers: tuple[str, ...]  # the labels that may name the caller, best first
    hosts: tuple[str, ...]  # the labels that may name what was called, best first
    workloads: tuple[str, ...] = ()  # the labels that name what answered, which a dead callee lacks
    namespace: str = "namespace"  # the label for the caller's namespace
    callee_namespace: str = ""  # the label for the callee's, if there is one
    is_native: bool = False  # every selector is of one native histogram
    is_sampled: bool = False  # it may count only a share of the calls


# A 4xx is the caller's own fault, except for a timeout or a rate limit.
_HTTP_FAILURE = "5..|408|429"
# gRPC's UNKNOWN, DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, INTERNAL, UNAVAILABLE and DATA_LOSS.
_GRPC_NAMES = "unknown|deadline_?exceeded|resource_?exhausted|internal|unavailable|data_?loss"
_GRPC_FAILURE = f"2|4|8|13|14|15|(?i:{_GRPC_NAMES})"
_BEYLA_RPC = "OpenTelemetry RPC, old names in seconds"
_PROCESS = ("service_name", "application", "app", "exported_job", "job", "service")


def _client(name: str, timer: str, hosts: tuple[str, ...], *failures: str) -> CallSource:
    """A classic histogram or a summary that a process keeps of its own calls."""
    failed = tuple(f"{timer}_count{{{matchers}}}" for matchers in failures)
    return CallSource(name, f"{timer}_count", failed, f"{timer}_sum", _PROCESS, hosts)


def _classic_or_native(name: str, timer: str, hosts: tuple[str, ...], *failures: str) -> list[CallSource]:
    failed = tuple(f"{timer}{{{matchers}}}" for matchers in failures)
    native = CallSource(f"{name}, native histogram", timer, failed, timer, _PROCESS, hosts, is_native=True)
    return [_client(name, timer, hosts, *failures), native]


def _without_unit(source: CallSource) -> CallSource:
    """As OpenTelemetry's exporter for JavaScript names it, and a collector that adds no suffixes."""
    calls, duration, *failed = (
        re.sub("_(milli)?seconds", "", selector, count=1)
        for selector in (source.calls, source.duration, *source.failed)
    )
    return source._replace(
        name=f"{source.name}, no unit", calls=calls, duration=duration, failed=tuple(failed)
    )


_OPENTELEMETRY = (
    *_classic_or_native(
        "OpenTelemetry HTTP",
        "http_client_request_duration_seconds",
        ("server_address",),
        f'http_response_status_code=~"{_HTTP_FAILURE}"',
        'error_type!="",http_response_status_code!~"4.."',
    ),
    _client(
        "OpenTelemetry HTTP, old names",
        "http_client_duration_milliseconds",
        ("net_peer_name", "server_address", "http_host"),
        f'http_status_code=~"|{_HTTP_FAILURE}"',
    ),
    *_classic_or_native(
        "OpenTelemetry RPC",
        "rpc_client_call_duration_seconds",
        ("server_address",),
        f'rpc_status_code=~"{_GRPC_FAILURE}"',
        f'rpc_response_status_code=~"{_GRPC_FAILURE}"',
        'error_type!="",rpc_status_code="",rpc_response_status_code=""',
    ),
    *(
        _client(
            name,
            timer,
            ("server_address", "net_peer_name", "rpc_service"),
            f'rpc_grpc_status_code=~"{_GRPC_FAILURE}"',
        )
        for name, timer in (
            ("OpenTelemetry RPC, old names", "rpc_client_duration_milliseconds"),
            (_BEYLA_RPC, "rpc_client_duration_seconds"),
        )
    ),
    *_classic_or_native(
        "OpenTelemetry database",
        "db_client_operation_duration_seconds",
        ("server_address", "db_system_name", "db_system"),
        'error_type!=""',
    ),
)
# Where two sources show the same calls, the first is used.
SOURCES = (
    CallSource(
        "Istio",
        # Only the caller's proxy reports a call that never arrived. It writes code 0 for no response.
        calls='istio_requests_total{reporter="source"}',
        failed=(
            f'istio_requests_total{{reporter="source",response_code=~"0|{_HTTP_FAILURE}"}}',
            f'istio_requests_total{{reporter="source",grpc_response_status=~"{_GRPC_FAILURE}"}}',
        ),
        duration='istio_request_duration_milliseconds_sum{reporter="source"}',
        callers=("source_workload", "source_canonical_service"),
        hosts=("destination_service_name", "destination_service"),
        workloads=("destination_workload",),
        namespace="source_workload_namespace",
        callee_namespace="destination_service_namespace",
    ),
    CallSource(
        "Linkerd",
        calls='response_total{direction="outbound"}',
        failed=('response_total{direction="outbound",classification="failure"}',),
        duration='response_latency_ms_sum{direction="outbound"}',
        callers=("deployment", "statefulset", "daemonset"),
        hosts=("dst_service", "authority"),
        workloads=("dst_deployment", "dst_statefulset", "dst_daemonset"),
        callee_namespace="dst_namespace",
    ),
    *_OPENTELEMETRY,
    *(_without_unit(source) for source in _OPENTELEMETRY if source.name != _BEYLA_RPC),
    _client(
        "Micrometer HTTP",
        "http_client_requests_seconds",
        ("client_name", "clientName"),
        # Spring writes these two words in place of a status when no response came.
        f'status=~"CLIENT_ERROR|IO_ERROR|{_HTTP_FAILURE}"',
    ),
    _client(
        "Micrometer gRPC",
        "grpc_client_seconds",
        ("net_peer_name", "rpc_service"),
        f'grpc_status_code=~"{_GRPC_FAILURE}"',
    ),
    _client("Micrometer JDBC", "jdbc_query_seconds", ("jdbc_datasource_name",), 'error!~"|none"'),
    _client("Micrometer MongoDB", "mongodb_driver_commands_seconds", ("server_address",), 'status="FAILED"'),
    CallSource(
        "service graph",
        calls="traces_service_graph_request_total",
        failed=("traces_service_graph_request_failed_total",),
        duration="traces_service_graph_request_client_seconds_sum",
        callers=("client",),
        hosts=("server",),
        namespace="client_service_namespace",
        callee_namespace="server_service_namespace",
        is_sampled=True,
    ),
)
