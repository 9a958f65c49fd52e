"""SLOs on one metric share their queries, and each still gets its own answers."""

import uuid
from datetime import UTC, datetime

import numpy as np
import pytest

from bot.changes import record as change_record
from bot.changes.queries import recorded_changes
from bot.demo import tsdb
from bot.triage import queries as triage_queries
from bot.triage import refresh as triage_refresh
from core.common.model import DAY, HOUR, MINUTE
from core.slo.slo import Sli, Slo, Term
from tests.support.backends import Proxy, env_for
from tests.support.stage import STALE

NOW = (datetime.now(UTC) - DAY).replace(minute=20, second=30, microsecond=0)
MINUTES = np.arange(-600, 30)
SERVICES = 12


class Fleet:
    """Service n fails n of its 1,000 requests a minute. Times are minutes from NOW."""

    def __init__(self, proxy, home):
        self.proxy, self.metric = proxy, f"m{uuid.uuid4().hex}"
        self.names = [f"{self.metric[:9]}-{number:02}" for number in range(SERVICES)]
        self.env = env_for(proxy.url, f"sqlite:///{home}/burnbot.db", map(self.slo, self.names), NOW)
        for number, name in enumerate(self.names):
            for status, events in (("200", 1000 - number), ("500", number)):
                self.write(self.metric, events * (MINUTES + 700), job=name, status=status, version="v1")

    def slo(self, name):
        total, bad = (f'{self.metric}{{job="{name}"{more}}}' for more in ("", ',status=~"5.."'))
        sli = Sli(total=(Term(selector=total),), bad=(Term(selector=bad),))
        return Slo(service=name, objective=90, window=DAY, sli=sli)

    def write(self, metric, values, during=slice(None), **labels):
        times, values = (
            NOW.timestamp() + 60 * MINUTES - 31,
            np.broadcast_to(values, MINUTES.shape).astype(float),
        )
        tsdb.write(self.proxy.url, [({"__name__": metric} | labels, times[during], values[during])])

    def run(self, job, minute):
        """How many queries it took."""
        self.env.now, before = lambda: NOW + minute * MINUTE, len(self.proxy.requests)
        job(self.env)
        return len(self.proxy.requests) - before


@pytest.fixture
def fleet(prometheus, tmp_path):
    with Proxy(prometheus) as proxy:
        yield Fleet(proxy, tmp_path)


@pytest.mark.parametrize("is_refused", [False, True])
def test_a_refresh_counts_each_slo_and_sees_which_is_down(fleet, is_refused):
    down = fleet.names[3]
    fleet.write("up", MINUTES < 1, job=down)
    for minute in (-1, 0):
        fleet.run(triage_refresh.keep_current, minute)
    fleet.proxy.refuse_on = "|" if is_refused else None

    queries = fleet.run(triage_refresh.keep_current, 2)
    assert is_refused or queries < SERVICES / 2
    for number, summary in enumerate(triage_queries.summaries(fleet.env, fleet.env.config.slos)):
        assert summary.evidence.budget.failures["30m"] == pytest.approx(30 * number)
        assert bool(summary.evidence.gap) == (summary.slo.service == down)


def test_a_refresh_sees_whose_metrics_have_just_stopped(fleet):
    gone = f"{fleet.metric[:9]}-gone"
    fleet.env.config = fleet.env.config.replace(slos=[*fleet.env.config.slos, fleet.slo(gone)])
    fleet.write(fleet.metric, np.where(MINUTES < 2, 1000.0 * (MINUTES + 700), STALE), job=gone, status="200")
    for minute in (0, 1):
        fleet.run(triage_refresh.keep_current, minute)

    assert fleet.run(triage_refresh.keep_current, 2) < SERVICES / 2
    summaries = triage_queries.summaries(fleet.env, fleet.env.config.slos)
    assert [summary.slo.service for summary in summaries if summary.evidence.gap] == [gone]


def test_only_the_services_that_changed_get_a_look(fleet):
    labelled, built, imaged, flagged, *quiet = fleet.names
    fleet.write(fleet.metric, 1000 * MINUTES, MINUTES > 4, job=labelled, status="200", version="v2")
    for version, during in (("v1", MINUTES <= 4), ("v2", MINUTES > 4)):
        fleet.write("build_info", 1, during, job=built, version=version)
        pod = {"pod": f"{imaged}-7d4b9c{version}-x2k9z", "container": "app", "image": f"shop:{version}"}
        fleet.write("kube_pod_container_info", 1, during, **pod)
    fleet.write("feature_flag_enabled", MINUTES > 4, job=flagged, flag="new_cart")

    fleet.run(change_record.discover, 0)
    for minute in (3, 6, 9, 12, 15, 18):
        fleet.run(change_record.discover, minute)
    assert fleet.run(change_record.discover, 21) < 2 * SERVICES
    noticed = [[c.name for c in recorded_changes(fleet.env, name, NOW + HOUR, DAY)] for name in fleet.names]
    assert noticed == [["v2"], ["v2"], ["v2"], ["new_cart"], *([] for _ in quiet)]
