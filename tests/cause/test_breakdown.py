"""From series in a real Prometheus to a cause, for each way of writing an SLI."""

from itertools import product
from uuid import uuid4

import numpy as np
import pytest

from benchmarks.offline import NOW
from bot.budgets.counts import read_counts, size_of
from bot.clients.sizes import SERIES_LIMIT
from bot.demo import tsdb
from bot.triage.breakdown import read_breakdown
from core.cause.explain import find_cause
from core.common.model import MINUTE
from core.slo.slo import Maintenance, Sli, Slo, Term
from core.triage.evidence import Readings
from tests.support.backends import env_for

MINUTES = 40
EDGES = NOW.timestamp() + 60 * np.arange(-MINUTES, 1)
BROKEN = np.arange(MINUTES) >= MINUTES - 10
TRAFFIC = [{"op": op, "host": host} for op, host in product(("pay", "cart", "find"), "abcd")]


def failures(labels):
    return np.where(BROKEN & (labels["op"] == "pay"), 30, 0)


@pytest.fixture
def explain(prometheus):
    """Takes (metric, labels, events a minute); in a selector, `@` stands for this test's own series."""
    own, env = uuid4().hex, env_for(prometheus, now=NOW)

    def explain(series, total, bad=None, good=None, **more):
        def term(selector, sign=1):
            return Term(selector=selector.replace("@", f'app="{own}"'), sign=sign)

        counters = (
            ({"__name__": name, "app": own} | labels, EDGES - 7, np.r_[0, np.cumsum(events + 0 * BROKEN)])
            for name, labels, events in series
        )
        tsdb.write(prometheus, counters)
        sli = Sli(total=(term(total),), bad=(term(bad),) if bad else (term(total), term(good, -1)))
        counts = read_counts(env, sli, EDGES, size_of(env, sli, EDGES[-1])).counts
        breakdown = read_breakdown(env, Slo(service="shop", objective=99.9, sli=sli, **more), counts, NOW)
        return find_cause(Readings(at=NOW, counts=counts, breakdown=breakdown))

    return explain


def said(cause):
    return [part.labels for part in cause.slices], cause.statuses


def calls(good, bad):
    for labels in TRAFFIC:
        yield "calls_total", labels | good, 100 - failures(labels)
        if labels["op"] == "pay":
            yield "calls_total", labels | bad, failures(labels)


@pytest.mark.parametrize(
    "sli",
    [
        {"bad": 'calls_total{@,rc!="OK"}'},
        {"good": 'calls_total{@,rc="OK"}'},
        {"bad": 'calls_total{@,rc!="OK",op!="health"}'},
    ],
)
def test_the_status_and_what_restates_it_are_no_slice_under_any_name(explain, sli):
    series = calls({"rc": "OK", "thrown": "None"}, {"rc": "LATE", "thrown": "Timeout", "blamed": "db"})
    cause = explain(series, "calls_total{@}", **sli)
    assert said(cause) == ([{"op": "pay"}], ("LATE",))
    assert cause.onset == NOW - 10 * MINUTE
    assert cause.failed == 1200


def test_latency_from_a_histogram(explain):
    series = [
        one
        for labels in TRAFFIC
        for one in (
            ("took_count", labels | {"code": "200"}, 100),
            ("took_bucket", labels | {"code": "200", "le": "0.5"}, 100 - failures(labels)),
        )
    ]
    cause = explain(series, "took_count{@}", good='took_bucket{@,le="0.5"}')
    assert said(cause) == ([{"op": "pay"}], ("200",))


def test_errors_from_another_metric_are_sliced_by_the_labels_that_both_have(explain):
    series = [("in_total", labels | {"method": m}, 50) for labels in TRAFFIC for m in ("GET", "PUT")]
    errors = {"op": "pay", "host": "log-parser", "job": "logs", "reason": "timeout"}
    series.append(("errors_total", errors, 4 * failures(errors)))
    cause = explain(series, "in_total{@}", bad='errors_total{@,job="logs"}')
    assert said(cause) == ([{"op": "pay"}], ("timeout",))


def test_maintenance_is_no_part_of_the_trouble(explain):
    planned = Maintenance(start=NOW - 10 * MINUTE, end=NOW - 4 * MINUTE)
    series = calls({"rc": "OK"}, {"rc": "LATE"})
    cause = explain(series, "calls_total{@}", bad='calls_total{@,rc="LATE"}', maintenance=(planned,))
    assert cause.onset == planned.end


def test_past_the_series_limit_a_slice_still_combines_labels(explain):
    crowd = [("calls_total", TRAFFIC[0] | {"rc": "OK", "user": str(n)}, 0) for n in range(SERIES_LIMIT)]
    spared = {"op": "pay", "rc": "LATE"}.items()
    series = [
        one
        for one in calls({"rc": "OK"}, {"rc": "LATE"})
        if one[1]["host"] == "a" or not spared <= one[1].items()
    ]
    series += crowd
    cause = explain(series, "calls_total{@}", bad='calls_total{@,rc="LATE"}')
    assert said(cause) == ([{"op": "pay", "host": "a"}], ("LATE",))


@pytest.mark.parametrize("where", [{"route": "/r7", "host": "b"}, {"host": "b"}])
def test_among_many_routes_those_that_hardly_fail_are_summed(explain, where):
    def series():
        for number, host in product(range(600), "abcd"):
            labels = {"route": f"/r{number}", "host": host}
            failed = 30 * BROKEN * (where.items() <= labels.items())
            yield "calls_total", labels | {"rc": "OK"}, 100 - failed
            if failed.any():
                yield "calls_total", labels | {"rc": "LATE"}, failed

    assert said(explain(series(), "calls_total{@}", bad='calls_total{@,rc="LATE"}')) == ([where], ("LATE",))


def test_a_series_that_is_scraped_less_often_is_not_missed_among_many(prometheus):
    name, env = f"m{uuid4().hex}", env_for(prometheus, now=NOW)
    often, seldom = (NOW.timestamp() - np.arange(900, 0, -step) for step in (15, 60))
    tsdb.write(prometheus, [({"__name__": name, "n": str(n)}, often, often) for n in range(2001)])
    assert env.prometheus.sizes.of(name, NOW.timestamp()).steady_scrape_seconds in (15, 16)
    tsdb.write(prometheus, [({"__name__": name, "n": "slow"}, seldom, seldom)])
    assert not env.prometheus.sizes.of(f"{name}{{}}", NOW.timestamp()).steady_scrape_seconds


@pytest.mark.parametrize(
    ("reporter", "label", "is_slice"),
    [("source", "pod", False), ("destination", "pod", True), ("source", "destination_version", True)],
)
def test_of_istios_pods_and_versions_only_the_services_own_are_slices(explain, reporter, label, is_slice):
    series = [
        ("istio_requests_total", {"reporter": reporter, label: value, "response_code": code}, events)
        for value, code, events in (("a", "200", 100), ("b", "200", 100), ("b", "500", 30 * BROKEN))
    ]
    total = f'istio_requests_total{{@,reporter="{reporter}"'

    assert said(explain(series, total + "}", total + ',response_code="500"}'))[0] == [
        {label: "b"} if is_slice else {}
    ]
