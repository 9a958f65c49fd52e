"""Sloth's common SLI plugins. A plugin is Go code, so what each one counts has to be known here."""

from typing import NamedTuple

from core.common.model import Labels
from core.slo.selectors import quoted
from core.specs.grouping import Grouping
from core.specs.indicators import Indicator, of_events, of_ratio

_SERVER_ERRORS = '=~"(5..|429)"'
_ISTIO = {"destination_service_name=": "service", "destination_service_namespace=": "namespace"}
_KOOPER = {"controller=": "controller"}
_TRAEFIK_V1 = {"backend=~": "backend_regex"}
_TRAEFIK_V2 = {"service=~": "service_name_regex"}
_KOOPER_EVENTS = "kooper_controller_processed_event_duration_seconds"


class _AvailabilityPlugin(NamedTuple):
    counter: str
    failed: str  # the matcher that picks out failures
    required: Labels = {}  # the start of a matcher, and the option that gives its value
    always: str = ""  # a matcher


class _LatencyPlugin(NamedTuple):
    histogram: str
    required: Labels = {}
    status: str = ""  # the label by which `exclude_errors` leaves failed requests out
    always: str = ""


_PLUGINS: dict[str, _AvailabilityPlugin | _LatencyPlugin] = {
    "getting_started_availability": _AvailabilityPlugin(
        "http_request_duration_seconds_count", f"code{_SERVER_ERRORS}", {"job=": "job"}
    ),
    "coredns/availability": _AvailabilityPlugin("coredns_dns_responses_total", 'rcode=~"SERVFAIL"'),
    "coredns/latency": _LatencyPlugin("coredns_dns_request_duration_seconds"),
    "haproxy/frontend/availability": _AvailabilityPlugin(
        "haproxy_frontend_http_responses_total", 'code="5xx"'
    ),
    "istio/v1/availability": _AvailabilityPlugin(
        "istio_requests_total", f"response_code{_SERVER_ERRORS}", _ISTIO
    ),
    "istio/v1/latency": _LatencyPlugin("istio_request_duration_milliseconds", _ISTIO, "code"),
    "kubernetes/apiserver/availability": _AvailabilityPlugin(
        "apiserver_request_total", f"code{_SERVER_ERRORS}"
    ),
    "kubernetes/apiserver/latency": _LatencyPlugin(
        "apiserver_request_duration_seconds", always='verb!="WATCH"'
    ),
    "kubernetes/kooper/availability": _AvailabilityPlugin(
        f"{_KOOPER_EVENTS}_count", 'success="false"', _KOOPER
    ),
    "kubernetes/kooper/latency": _LatencyPlugin(_KOOPER_EVENTS, _KOOPER),
    "kubernetes/kooper/queue-congestion": _LatencyPlugin(
        "kooper_controller_event_in_queue_duration_seconds", _KOOPER
    ),
    "kubernetes/nginx-ingress/availability": _AvailabilityPlugin(
        "nginx_ingress_controller_requests", f"status{_SERVER_ERRORS}"
    ),
    "linkerd/v2/availability": _AvailabilityPlugin(
        "response_total", 'classification="failure"', always='direction="inbound"'
    ),
    "opentelemetry-http-server/availability": _AvailabilityPlugin(
        "http_server_duration_count", f"http_status_code{_SERVER_ERRORS}"
    ),
    "opentelemetry-http-server/latency": _LatencyPlugin("http_server_duration", status="http_status_code"),
    "prometheus/rules/eval-availability": _AvailabilityPlugin("prometheus_rule_evaluations_total", ""),
    "prometheus/targets/availability": _AvailabilityPlugin("up", ""),
    "slok-go-http-metrics/availability": _AvailabilityPlugin(
        "http_request_duration_seconds_count", f"code{_SERVER_ERRORS}"
    ),
    "slok-go-http-metrics/latency": _LatencyPlugin("http_request_duration_seconds", status="code"),
    "traefik/v1/availability": _AvailabilityPlugin(
        "traefik_backend_requests_total", f"code{_SERVER_ERRORS}", _TRAEFIK_V1
    ),
    "traefik/v1/latency": _LatencyPlugin("traefik_backend_request_duration_seconds", _TRAEFIK_V1, "code"),
    "traefik/v2/availability": _AvailabilityPlugin(
        "traefik_service_requests_total", 'code=~"(5..)"', _TRAEFIK_V2
    ),
    "traefik/v2/latency": _LatencyPlugin("traefik_service_request_duration_seconds", _TRAEFIK_V2, "code"),
}


def expand(plugin_id: str, options: Labels) -> Indicator:
    # The OpenTelemetry plugins' manual and their code spell the id differently.
    name = plugin_id.strip().removeprefix("sloth-common/").replace("http-server-metrics/", "http-server/")
    if not (plugin := _PLUGINS.get(name)):
        raise ValueError(
            f"the SLI plugin {plugin_id[:100]} is not supported. Copy the queries from its recording rule "
            "into `services`, with the same service and SLO names"
        )
    unread = dict(options)

    def take(option: str, *, required: bool = False) -> str:
        if not (value := unread.pop(option, "").strip()) and required:
            raise ValueError(f"sli.plugin.options: expected `{option}`")
        return value

    scope = [start + quoted(take(option, required=True)) for start, option in plugin.required.items()]
    scope += [take("filter").strip("{},"), plugin.always]

    def selector(metric: str, *more: str) -> str:
        return f"{metric}{{{','.join(filter(None, [*scope, *more]))}}}"

    def events(total: str, bad: str) -> Indicator:
        return of_events(total, bad, "bad", counters=True)

    if isinstance(plugin, _LatencyPlugin):
        if plugin.status and take("exclude_errors").lower() in ("true", "t", "1"):
            scope.append(f'{plugin.status}!~"5.."')
        quick = selector(f"{plugin.histogram}_bucket", f"le={quoted(take('bucket', required=True))}")
        indicator = of_events(selector(f"{plugin.histogram}_count"), quick, "good", counters=True)
    elif name == "prometheus/targets/availability":
        indicator = of_ratio(f"avg_over_time({selector(plugin.counter)}[5m])", "good")
    elif name == "prometheus/rules/eval-availability":
        indicator = events(selector(plugin.counter), selector("prometheus_rule_evaluation_failures_total"))
    elif name == "kubernetes/kooper/availability":
        retries = selector("kooper_controller_queued_events_total", 'requeue="true"')
        indicator = events(f"{selector(plugin.counter)} - {retries}", selector(plugin.counter, plugin.failed))
    else:
        codes = take("custom_rcode_regex") if name == "coredns/availability" else ""
        failed = f"rcode=~{quoted(codes)}" if codes else plugin.failed
        indicator = events(selector(plugin.counter), selector(plugin.counter, failed))
    if unread:
        raise ValueError(f"sli.plugin.options: this plugin has no option `{next(iter(unread))[:100]}`")
    return indicator._replace(grouping=Grouping())
