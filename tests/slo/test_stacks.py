"""Which services `init` finds in what a survey returns."""

import re

import pytest

from core.slo import discovery, expressions, selectors, stacks


def found(**rows):
    known = stacks.known_metrics(rows)
    return discovery.chosen(
        requests for metric in known for requests in discovery.services(metric, rows[metric.name])
    )


def test_services_behind_a_collector_are_told_apart_and_the_collector_is_none():
    collector = {"job": "collector", "code": "200"}
    rows = [collector | {"exported_job": job} for job in ("shop/cart", "Order Service")]

    services = found(clientportal_http_requests_total=[collector, *rows])

    assert [service for service, _ in services] == ["Order-Service", "cart"]


def test_a_failed_grpc_call_counts_however_it_is_spelled():
    [own] = found(grpc_server_handled_total=[{"job": "pay", "grpc_code": "OK"}]).values()
    mesh = {"destination_service_name": "pay", "response_code": "200", "grpc_response_status": "0"}

    assert all(re.fullmatch(own.metric.stack.failed, code) for code in ("DataLoss", "DEADLINE_EXCEEDED"))
    assert "grpc_response_status=~" in found(istio_requests_total=[mesh])["pay", "grpc"].availability()["bad"]


def test_the_metric_with_routes_wins_unless_it_is_made_from_traces():
    plain = {"job": "shop", "status": "200"}
    routes = [plain | {"url_rule": rule} for rule in ("/a", "/b")]
    spans = [{"service": "shop", "status_code": "STATUS_CODE_OK", "span_name": name} for name in "ab"]

    [timer] = found(
        flask_http_request_total=[plain], flask_http_request_duration_seconds_count=routes
    ).values()
    [counter] = found(flask_http_request_total=[plain], traces_spanmetrics_calls_total=spans).values()

    assert timer.metric.name == "flask_http_request_duration_seconds_count"
    assert counter.metric.name == "flask_http_request_total"


@pytest.mark.parametrize(
    ("label", "route", "is_probe"),
    [
        ("handler", "/metrics", True),
        ("handler", "metrics", True),
        ("uri", "/actuator/health/**", True),
        ("route", "/health/ready", True),
        ("path", "/-/healthy", True),
        ("grpc_service", "grpc.health.v1.Health", True),
        ("route", "/api/metrics", False),
        ("route", "/patients/:id/health", False),
        ("route", "/live", False),
        ("endpoint", "metrics", False),
    ],
)
def test_only_scrapes_and_health_checks_are_left_out(label, route, is_probe):
    rows = [{"job": "shop", "code": "200", label: value} for value in (route, "/pay")]

    [shop] = found(http_requests_total=rows).values()

    assert (f"{label}!~" in shop.availability()["total"]) == is_probe
    assert bool(found(http_requests_total=rows[:1])) != is_probe


def test_dotted_names_are_quoted_and_asked_only_of_a_dotted_metric():
    name = "http.server.request.duration_count"
    [shop] = found(**{name: [{"service.name": "shop", "http.response.status_code": "200"}]}).values()
    [plain] = stacks.known_metrics([name.replace(".", "_")])

    bad = shop.availability()["bad"]
    assert (selectors.metric_name(bad), selectors.fixed_labels(bad)) == (name, {"service.name": "shop"})
    assert expressions.parse(discovery.survey(shop.metric)) and "." not in discovery.survey(plain)
