"""Each backend's ways leave the answers as they are."""

import logging
import shutil
import uuid

import botocore.session
import httpx
import numpy as np
import promql_parser
import pytest

from bot.budgets.counts import read_terms
from bot.clients.alertmanager import Alertmanager
from bot.clients.prometheus import Prometheus
from bot.config.settings import Backend, Secrets
from bot.demo import tsdb
from core.common.errors import Refused, Unavailable
from core.slo.aggregated import as_stored
from core.slo.slo import Sli, Term
from tests.cause.fleet import NOW, Fleet, during
from tests.cause.test_origin import origin
from tests.support.backends import BACKENDS, Proxy, env_for, victoria_metrics
from tests.support.fakes.server import FakeServer, Reply
from tests.support.running import eventually

HOUR = 3600
START = NOW.timestamp() // HOUR * HOUR - 30 * HOUR
MINUTES = START + 60 * np.arange(24 * 60)


def requests_of(metric):
    return Sli(total=(Term(selector=metric),), bad=(Term(selector=f'{metric}{{status="500"}}'),))


def hourly(url, metric):
    sli = requests_of(metric)
    rows = read_terms(env_for(url), sli, START + HOUR * np.arange(2, 23))
    return rows[sli.total[0]].events.sum(axis=0)


@pytest.fixture
def metric():
    return f"m{uuid.uuid4().hex}_total"


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_triage_finds_the_same_origin_and_no_query_is_given_up(prometheus, tmp_path, caplog, backend):
    shop = Fleet(prometheus, f"sqlite:///{tmp_path}/burnbot.db", ["web>cart", "cart>stock"], "istio")
    shop["stock"].delay, shop["stock"].throttled = 2 * during(), 0.6 * during()
    with Proxy(prometheus, backend) as proxy:
        shop.env.config = shop.env.config.replace(prometheus=Backend(**proxy.settings))
        assert origin(shop) == ("web>cart>stock", ["throttled", "slow"], None)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(("after", "step", "early"), [(300, 900, 0), (60, 120, 0), (47.5, 60, 2.5)])
def test_a_range_keeps_its_times_behind_a_frontend_that_aligns_them(prometheus, after, step, early):
    asked = START + after + step * np.arange(5)
    with Proxy(prometheus, "thanos") as proxy:
        client = env_for(proxy.url).prometheus
        for _ in range(2):
            [(_, times, evaluated_at)] = client.range("vector(time())", asked[0], asked[-1], step)
            assert (times.tolist(), evaluated_at.tolist()) == (asked.tolist(), (asked - early).tolist())
    assert len(proxy.requests) == 3


def test_downsampling_does_not_turn_a_restart_into_half_a_counter(prometheus, metric):
    restarted = START + 10 * HOUR - 150
    values = np.where(restarted > MINUTES, 1e6 + MINUTES - START, MINUTES - restarted)
    tsdb.write(prometheus, [({"__name__": metric}, MINUTES, values)])
    with Proxy(prometheus, "thanos") as proxy:
        assert hourly(proxy.url, metric) == pytest.approx(HOUR, rel=0.02)


def stored(metric, aggregations, minutes=MINUTES, **labels):
    """As Adaptive Metrics keeps a counter that rises by 1 a second. Only its increases mean anything."""
    labels = {"__name__": metric, "pod": "<aggregated>"} | labels
    return [(labels | {"__aggregation__": name}, minutes, minutes) for name in aggregations]


@pytest.mark.parametrize("prefix", ["", "{metric}:"])
def test_an_aggregated_counter_is_counted_once_from_before_its_rule_on(prometheus, metric, prefix):
    aggregations = [prefix.format(metric=metric) + name for name in ("sum", "count", "sum:counter")]
    before, after = MINUTES[:630], MINUTES[629:]
    own = {"__name__": metric, "pod": "a"}, before, before - START
    tsdb.write(prometheus, [own, *stored(metric, aggregations, after)])
    with Proxy(prometheus, "grafana-cloud") as proxy:
        assert hourly(proxy.url, metric).tolist() == [HOUR] * 20


@pytest.mark.parametrize(
    ("aggregation", "labels", "why"),
    [("sum:counter", {"status": "<aggregated>"}, "drops the label status"), ("max", {}, "aggregated metric")],
)
def test_failures_that_an_aggregation_hides_are_not_zero(prometheus, metric, aggregation, labels, why):
    tsdb.write(prometheus, stored(metric, [aggregation], **labels))
    with Proxy(prometheus, "grafana-cloud") as proxy, pytest.raises(Refused, match=why):
        hourly(proxy.url, metric)


def test_only_the_aggregated_counter_is_asked_for_as_stored():
    stored = 'a{__aggregation__!="none",__aggregation__=~"|(.*:)?sum:counter",x=" offset 5m"}'
    asked = as_stored('rate(a{x=" offset 5m"}[1m] offset 1m) / ab{y="a"}', ["a"])
    assert str(promql_parser.parse(asked)) == str(
        promql_parser.parse(f'rate({stored}[1m] offset 1m) / ab{{y="a"}}')
    )


@pytest.mark.skipif(not shutil.which("victoria-metrics"), reason="victoria-metrics is not on PATH")
def test_the_names_of_many_replaced_pods_fit_in_a_query_to_victoria_metrics(tmp_path, metric):
    """40 pods, each replaced every hour and restarted once."""
    series = [
        (
            {"__name__": metric, "pod": f"checkout-api-{uuid.uuid4().hex[:16]}"},
            hour,
            10.0 * np.arange(60) % 300 + 10,
        )
        for hour in MINUTES.reshape(24, 60) + 30
        for _ in range(40)
    ]
    with victoria_metrics(tmp_path) as url:
        tsdb.write(url, series)

        def all_there():
            httpx.get(f"{url}/internal/force_flush", trust_env=False)
            samples = env_for(url).prometheus.instant(f"sum(count_over_time({metric}[2d]))", MINUTES[-1] + 60)
            return samples and samples[0].value == 60 * len(series)

        eventually(all_there)
        assert hourly(url, metric) == pytest.approx(40 * 600, rel=0.03)


def test_a_signature_covers_a_look_up_with_spaces(prometheus, metric):
    tsdb.write(prometheus, [({"__name__": metric, "route": "GET /a+b"}, MINUTES, MINUTES)])
    with Proxy(prometheus, "amazon") as proxy:
        signed = Prometheus(Backend(**proxy.settings), Secrets())
        selector = f'{metric}{{route="GET /a+b"}}'
        assert signed.label_values("route", selector, START, START + HOUR) == ["GET /a+b"]
        with pytest.raises(Refused, match="sigv4_region"):
            env_for(proxy.url).prometheus.instant("up", 0)


def test_with_no_aws_credentials_nothing_is_sent(prometheus, monkeypatch):
    monkeypatch.setattr(botocore.session.Session, "get_credentials", lambda _: None)
    with Proxy(prometheus, "amazon") as proxy, pytest.raises(Unavailable, match="locate credentials"):
        Prometheus(Backend(**proxy.settings), Secrets()).instant("up", 0)
    assert not proxy.requests


def test_grafana_lists_an_alert_with_the_labels_that_its_webhook_has():
    labels = {"alertname": "Burn", "__alert_rule_uid__": "abc"}
    listed = {"labels": labels, "startsAt": NOW.isoformat(), "status": {"state": "active"}, "receivers": []}
    with FakeServer() as grafana:
        grafana.fail(Reply([listed]))
        [active] = Alertmanager(Backend(url=f"{grafana.url}/api/alertmanager/grafana"), Secrets()).alerts(NOW)
    assert active.alert.labels == {"alertname": "Burn"}
