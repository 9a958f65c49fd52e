"""A triage that builds on earlier reads asks for less, and finds what a fresh one would."""

from datetime import timedelta
from uuid import uuid4

import numpy as np
import pytest

from benchmarks.offline import NOW
from bot.budgets.counts import read_counts, size_of
from bot.changes import record
from bot.demo import tsdb
from bot.demo.world import Fault, Service
from bot.triage import gather
from bot.triage.breakdown import read_spans
from bot.triage.calls import read_service
from core.common.model import MINUTE
from core.slo.slo import Sli, Slo, Term
from tests.support.backends import Proxy, env_for

START = NOW.timestamp() // 60 * 60 - 3600


def rolled_out(seed):
    """An hour with a rollout and a fault in it, as series, and an SLO on them."""
    service, name = Service(np.random.default_rng(seed), 60, routes=3, regions=1), uuid4().hex
    service.faults.append(Fault({"route": service.routes[0], "version": service.deploy(38)}, 38, 0.3))
    sli = {side: (Term(selector=selector),) for side, selector in service.naming.sli(name).items()}
    return service, name, Slo(service=name, objective=99.9, window="1d", sli=Sli(**sli))


def read_until(env, slo, minute):
    at = NOW + (minute - 60) * MINUTE
    breakdown = read_spans(env, slo, [START + 60 * np.arange(minute + 1)], at)
    rows = zip(breakdown.labels, breakdown.statuses, breakdown.total, breakdown.bad, strict=True)
    return {(*labels.items(), status): np.r_[total, bad] for labels, status, total, bad in rows}


def assert_as_if_fresh(env, prometheus, slo, minute):
    np.testing.assert_equal(read_until(env, slo, minute), read_until(env_for(prometheus), slo, minute))


@pytest.mark.parametrize("gaps", [[], [(33, 36)], [(0, 20), (41, 47)]])
def test_a_breakdown_read_minute_by_minute_is_the_one_read_at_once(prometheus, gaps):
    service, name, slo = rolled_out(len(gaps))
    service.gaps = gaps
    tsdb.write(prometheus, service.series(name, NOW))
    env = env_for(prometheus)
    for minute in range(30, 56):
        assert_as_if_fresh(env, prometheus, slo, minute)


def test_samples_that_came_late_are_counted(prometheus):
    service, name, slo = rolled_out(3)
    series, env = list(service.series(name, NOW)), env_for(prometheus)

    def write(late):
        for labels, times, values in series:
            is_late = (times > START + 20 * 60) & (labels["pod"] == service.pods[0].name)
            if (sent := is_late == late).any():
                tsdb.write(prometheus, [(labels, times[sent], values[sent])])

    write(late=False)
    read_until(env, slo, 30)
    write(late=True)
    assert_as_if_fresh(env, prometheus, slo, 31)


def queries(proxy):
    asked = [request.body.decode() for request in proxy.requests]
    proxy.requests.clear()
    return asked


@pytest.mark.parametrize(("failing_minutes", "is_young"), [(25, False), (4, True)])
def test_a_card_asks_only_for_what_the_server_has_not_just_read(stage, failing_minutes, is_young):
    stage.service(errors=[(-failing_minutes, 5, 1.0)], history=180, until=5)
    with Proxy(stage.prometheus) as proxy:
        stage.config["prometheus"] = {"url": proxy.url}
        [slo] = stage.env.config.slos
        gather.investigate(stage.env, slo)
        record.discover(stage.env)
        stage.now += timedelta(seconds=20)
        queries(proxy)
        warm = gather.investigate(stage.env, slo, with_deadline=True, save=False)
        asked = queries(proxy)
        stage.restart()
        fresh = gather.examine(stage.env, slo)

    assert warm.evidence == fresh.evidence and warm.evidence.cause.slices
    assert sum("query=http_requests_total" in query or "query=last_over" in query for query in asked) == 1
    assert any("total+term" in query for query in asked) == is_young
    assert any("kube_pod_container_info" in query for query in asked) == is_young


def test_requests_from_the_counts_are_those_that_prometheus_would_give(prometheus):
    service, name, slo = rolled_out(4)
    tsdb.write(prometheus, service.series(name, NOW))
    env, edges = env_for(prometheus, now=NOW), NOW.timestamp() + 60 * np.arange(-50, 1)
    counts = read_counts(env, slo.sli, edges, size_of(env, slo.sli, edges[-1])).counts
    counted, asked = (read_service(env, name, slo, {}, own, [edges[-12:]]).served for own in (counts, None))
    assert counted.bad.all()
    np.testing.assert_allclose([counted.total, counted.bad], [asked.total, asked.bad], rtol=0.01)
