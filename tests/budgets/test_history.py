"""Stored history stays right through all that happens to a Prometheus."""

import math
import uuid
from datetime import UTC, datetime

import httpx
import numpy as np
import pytest
from sqlalchemy import func, select

from bot.budgets import refresh as budget_refresh
from bot.budgets.store import table
from bot.changes import store as change_store
from bot.concurrency import begin
from bot.demo import tsdb
from bot.status.queries import overview
from bot.triage import gather
from bot.triage import queries as triage_queries
from bot.triage import refresh as triage_refresh
from bot.triage.breakdown import count_by_label
from core.budgets.counts import Counts
from core.budgets.history import History
from core.changes.deploy import Deploy
from core.common.model import DAY, HOUR, MINUTE
from core.slo.slo import Maintenance, Sli, Slo, Term
from core.triage.verdict import judge
from tests.support.backends import Proxy, env_for
from tests.support.running import eventually

NOW = (datetime.now(UTC) - 5 * DAY).replace(minute=20, second=30, microsecond=0)
H, D = 60, 1440


class Shop:
    """1,000 requests a minute on each pod. Times are minutes from NOW."""

    def __init__(self, prometheus, database_url):
        self.prometheus, self.metric = prometheus, f"m{uuid.uuid4().hex}"
        self.slo = self.slo_of('status=~"5.."')
        self.env = env_for(prometheus, database_url, [self.slo], NOW)

    def slo_of(self, bad):
        sli = Sli(total=(Term(selector=self.metric),), bad=(Term(selector=f"{self.metric}{{{bad}}}"),))
        return Slo(service="shop", objective=99.9, window=10 * DAY, sli=sli)

    def load(self, *failures, since=-11 * D, until=0, pod="a"):
        """`failures` are (from, to, failed requests a minute)."""
        minutes = np.arange(-11 * D, until + 1)
        bad = sum(
            (failed * ((start < minutes) & (minutes <= end)) for start, end, failed in failures), 0 * minutes
        )
        sent, times = minutes >= since, NOW.timestamp() + 60 * minutes - 31
        tsdb.write(
            self.prometheus,
            [
                (
                    {"__name__": self.metric, "status": status, "pod": pod},
                    times[sent],
                    np.cumsum(events)[sent],
                )
                for status, events in (("200", 1000 - bad), ("500", bad))
            ],
        )

    def drop(self, before):
        params = {"match[]": self.metric, "end": (NOW + before * MINUTE).timestamp()}
        httpx.post(
            f"{self.prometheus}/api/v1/admin/tsdb/delete_series", params=params, trust_env=False
        ).raise_for_status()

    def at(self, minute):
        self.env.now = lambda: NOW + minute * MINUTE
        return self.env

    def through(self, proxy):
        self.env.prometheus = env_for(proxy.url).prometheus

    def configure(self, *slos):
        self.env.config = self.env.config.replace(slos=slos)

    def triage(self, minute=0, slo=None, with_deadline=False):
        return gather.investigate(self.at(minute), slo or self.slo, with_deadline=with_deadline)

    def budget(self, *args, **kwargs):
        return self.triage(*args, **kwargs).evidence.budget

    def pages(self):
        with self.env.db.connect() as connection:
            return dict(connection.execute(select(table.c.width, func.count()).group_by(table.c.width)).all())


@pytest.fixture
def shop(prometheus, database_url):
    shop = Shop(prometheus, database_url)
    yield shop
    shop.env.db.dispose()


def test_the_budget_outlives_prometheus_retention(shop):
    shop.load((-8 * D, -8 * D + 10, 500), (-30, -20, 100), until=2 * D)
    assert shop.budget().failed == 6000

    shop.drop(before=-10)
    later = shop.budget(D)
    assert (later.failed, later.coverage) == (6000, 1)
    assert later.consumed == pytest.approx(6000 / 14_400, rel=0.001)


def test_keeping_current_counts_each_event_once(shop):
    shop.load((-3, 200, 7), until=9 * H)
    for minute in [*range(12), *range(13, 9 * H, 47)]:
        triage_refresh.keep_current(shop.at(minute))
        [(_, evidence)] = triage_queries.stored_evidence(shop.env)
        assert evidence.budget.failed == 7 * (min(minute, 200) + 3)


def test_history_that_stopped_within_an_hour_is_still_given(shop):
    shop.load((-30, -20, 100))
    triage_refresh.keep_current(shop.env)

    [(_, evidence)] = triage_queries.stored_evidence(shop.at(D))

    assert evidence.gap
    assert evidence.budget.failed == 1000


def test_pods_that_are_scraped_at_different_moments_show_a_steady_burn(shop):
    minutes = np.arange(-D, 1)
    for pod, second in enumerate((5, 20, 35, 50)):
        bad = (minutes > -20) * 200 * (pod == 2)
        labels, times = (
            {"__name__": shop.metric, "pod": str(pod)},
            NOW.timestamp() - 30 + 60 * minutes + second,
        )
        sides = (("200", 1000 - bad), ("500", bad))
        tsdb.write(shop.prometheus, [(labels | {"status": s}, times, np.cumsum(n)) for s, n in sides])

    paces = [shop.budget((second - 30) / 60).pace for second in (10, 25, 40, 55)]

    assert paces == pytest.approx([50] * 4, rel=0.05)


def test_the_minute_in_progress_counts_up_to_its_last_whole_round_of_scrapes(shop):
    minute = NOW.timestamp() - 30
    for pod, second in enumerate((2, 7)):
        times = minute + second + 10 * np.arange(-1000, 12)
        bad = ((minute - 600 < times) & (times < minute + 60)) * 900 * pod
        labels, sides = {"__name__": shop.metric, "pod": str(pod)}, (("200", 1000 - bad), ("500", bad))
        tsdb.write(shop.prometheus, [(labels | {"status": s}, times, np.cumsum(n)) for s, n in sides])

    ratios = [shop.budget((second - 30) / 60).error_ratio for second in (5, 15, 25, 35, 75)]

    assert ratios == pytest.approx([0.45, 0.45, 0.45, 0.45, 0])


@pytest.mark.parametrize(("fails_for", "has_recovered"), [(60, True), (10, False)])
def test_errors_that_stop_within_a_minute_have_stopped_unless_they_pause_in_each(
    shop, fails_for, has_recovered
):
    minute = NOW.timestamp() - 30
    times = minute + 2 + 10 * np.arange(-1000, 6)
    bad = 50 * ((minute - 600 < times) & (times < minute + 10) & ((times - minute) % 60 < fails_for))
    bad[-6] = 20
    sides = (("200", 100 - bad), ("500", bad))
    tsdb.write(
        shop.prometheus, [({"__name__": shop.metric, "status": s}, times, np.cumsum(n)) for s, n in sides]
    )

    evidence = shop.triage((55 - 30) / 60).evidence

    assert evidence.burning != has_recovered
    assert not has_recovered or (evidence.recovery.events, evidence.recovery.failed) == (400, 0)


def test_a_warm_triage_asks_only_about_the_last_minutes(shop):
    shop.load(until=5)
    triage_refresh.keep_current(shop.env)
    with Proxy(shop.prometheus) as proxy:
        proxy.hang_before = (NOW - 15 * MINUTE).timestamp()
        shop.through(proxy)
        bundle = shop.triage(1, with_deadline=True)
    assert (bundle.verdict.severity, bundle.evidence.budget.coverage) == ("note", 1)


@pytest.mark.parametrize("late", [3, 40, 5 * H])
def test_late_samples_are_counted(shop, late):
    shop.load(pod="punctual")
    shop.load(until=-late, pod="late")
    assert shop.budget().failed == 0

    shop.load((-late, -late + 2, 50), since=-late + 1, pod="late")
    assert shop.budget().failed == 100


@pytest.mark.parametrize("caught_up", [-7 * H, -H])
def test_samples_that_come_a_day_late_are_counted_once_within_two_more(shop, caught_up):
    shop.load(pod="punctual", until=2 * D + H)
    shop.load((-D, -D + 2, 50), (-8 * H, -8 * H + 1, 9), until=-D - H, pod="late")
    assert shop.budget(-8 * H).failed == 0

    shop.load((-D, -D + 2, 50), (-8 * H, -8 * H + 1, 9), since=-D - H + 1, until=caught_up, pod="late")
    for minute in (0, D, 2 * D + H):
        triage_refresh.keep_current(shop.at(minute))
    assert triage_queries.stored_evidence(shop.env)[0][1].budget.failed == 109


def test_a_backlog_that_was_counted_when_it_came_moves_back_to_its_hours():
    slo = Slo(service="shop", objective=99, sli=Sli(total=(Term(selector="a"),), bad=()))
    history = History(slo, NOW.timestamp(), {})
    hours = history.hours._replace(first=history.hours.last - 4)
    for total in ([5, 1, 1, 13], [5, 5, 5, 13], [5, 5, 5, 5]):
        history.now += 1
        history.enter(hours, Counts(edges=hours.edges, total=total, bad=np.zeros(4)))
    assert history.counts()[0].total.tolist() == [5, 5, 5, 5]


def test_history_loaded_after_the_first_look_is_found(shop):
    assert shop.triage().verdict.severity == "unknown"
    shop.load((-2 * D, -2 * D + 1, 9))
    assert (shop.budget().failed, shop.budget().coverage) == (9, 1)


def test_a_changed_sli_starts_afresh(shop):
    shop.load((-2 * D, -2 * D + 1, 9))
    assert shop.budget().failed == 9
    assert shop.budget(slo=shop.slo_of('status="503"')).failed == 0


@pytest.mark.parametrize(
    ("change", "another_pod", "failed"),
    [
        ({"url": "http://moved.example"}, False, 5000),
        ({"url": "http://staging.example"}, True, 0),
        ({"headers": {"Authorization": "Bearer rotated"}}, False, 5000),
        ({"headers": {"X-Scope-OrgID": "staging"}}, False, 0),
    ],
)
def test_history_follows_a_prometheus_that_moved_but_not_another(shop, change, another_pod, failed):
    shop.load((-8 * D, -8 * D + 10, 500))
    assert shop.budget().failed == 5000

    if another_pod:
        shop.load(pod="b")
    shop.drop(before=-D)
    # The client that is already open goes on asking the same server.
    shop.env.config = shop.env.config.replace(prometheus=shop.env.config.prometheus.replace(**change))
    budget = shop.budget()
    assert (budget.failed, round(budget.coverage, 1)) == (failed, 1 if failed else 0.1)


@pytest.mark.parametrize("status", [400, 504])
def test_a_backend_that_refuses_long_ranges(shop, status):
    shop.load((-8 * D, -8 * D + 10, 500), since=-11 * D if status == 504 else -9 * D)
    with Proxy(shop.prometheus, longest=30 * 3600, refusal=status) as proxy:
        shop.through(proxy)
        budget = shop.budget()
    assert (budget.failed, budget.coverage) == (5000, pytest.approx(1 if status == 504 else 0.9, abs=0.005))


@pytest.mark.parametrize("start", [-2 * D + 5, -H])
def test_maintenance_is_left_out_to_the_minute(shop, start):
    shop.load((start, start + 20, 1000), (start + 22, start + 23, 7))
    begins = NOW + start * MINUTE - MINUTE / 2
    planned = shop.slo.replace(maintenance=(Maintenance(start=begins, end=begins + 20 * MINUTE),))
    assert shop.budget().failed == 20_007
    assert shop.budget(slo=planned).failed == 7
    assert count_by_label(shop.env, planned, "pod", NOW - 3 * DAY, NOW).bad == {"a": 7}

    shop.configure(planned)
    triage_refresh.prune(shop.at(D))
    shop.drop(before=0)
    assert shop.budget(D, slo=planned).failed == 7


def test_maintenance_that_is_declared_after_prometheus_has_forgotten_it(shop):
    shop.load((-H, -H + 20, 1000), (-H + 22, -H + 23, 7), until=D)
    triage_refresh.keep_current(shop.env)
    triage_refresh.keep_current(shop.at(D))
    triage_refresh.prune(shop.env)
    shop.drop(before=D - H)

    begins = NOW - HOUR - MINUTE / 2
    planned = shop.slo.replace(maintenance=(Maintenance(start=begins, end=begins + 20 * MINUTE),))
    assert shop.budget(D, slo=planned).failed == 7


def test_asking_about_another_time_sees_nothing_later_and_harms_nothing(shop):
    shop.load((-D, -D + 10, 100), (-10, 0, 50))
    assert shop.budget(-D + 5).failed == 500
    assert shop.budget().failed == 1500
    assert shop.budget(-D + 5).failed == 500
    assert shop.budget(-2).failed == 1400

    assert shop.triage(8 * D).verdict.severity == "unknown"
    assert shop.budget(with_deadline=True).failed == 1500


def test_with_prometheus_down_stored_history_still_knows_the_budget(shop):
    shop.load((-D, -D + 10, 100))
    triage_refresh.keep_current(shop.env)
    with Proxy(shop.prometheus) as proxy:
        shop.through(proxy)
        proxy.fail(503, times=100)
        bundle = shop.triage(1, with_deadline=True)
        triage_refresh.keep_current(shop.at(1))
    assert (bundle.verdict.severity, bundle.evidence.budget.failed) == ("unknown", 1000)
    assert "503" in bundle.evidence.gap
    assert "503" in triage_queries.stored_evidence(shop.env)[0][1].gap


def test_a_hurried_triage_does_not_wait_for_history(shop):
    shop.load((-5 * D, -5 * D + 10, 500), (-30, 0, 40))
    with Proxy(shop.prometheus) as proxy:
        proxy.hang_before = (NOW - 8 * HOUR).timestamp()
        shop.through(proxy)
        first = shop.triage(with_deadline=True)
    assert first.readings.partial
    assert (first.verdict.severity, first.evidence.budget.failed) == ("page", 1200)

    del shop.env.prometheus
    budget_refresh.catch_up(shop.env, shop.slo)
    assert not shop.triage(with_deadline=True).readings.partial
    assert shop.budget(with_deadline=True).failed == 6200


def test_stuck_services_do_not_hold_up_the_rest(shop):
    shop.load(since=-H)
    stuck = Sli(total=(Term(selector="stuck"),), bad=(Term(selector="stuck"),))
    shop.configure(*(shop.slo.replace(service=f"stuck-{n}", sli=stuck) for n in range(5)), shop.slo)
    with Proxy(shop.prometheus) as proxy:
        proxy.hang_on = "stuck"
        shop.through(proxy)
        assert not shop.pages()
        upkeep = begin(lambda: triage_refresh.keep_current(shop.env))
        eventually(shop.pages, timeout=15)
        assert not upkeep.done()
    upkeep.result()


def test_statuses_are_worst_first_and_never_healthy_when_stale(shop):
    shop.load((-5 * D, -5 * D + 20, 1000))
    shop.configure(shop.slo_of('status="503"').replace(service="calm"), shop.slo)
    assert all(evidence.gap for _, evidence in triage_queries.stored_evidence(shop.env))

    triage_refresh.keep_current(shop.env, math.inf)
    assert [(status.subject.service, status.evidence.gap) for status in overview(shop.env).statuses] == [
        ("shop", None),
        ("calm", None),
    ]
    assert all(
        evidence.gap and evidence.budget for _, evidence in triage_queries.stored_evidence(shop.at(10))
    )


def test_statuses_advise_the_freeze_that_a_triage_does(shop):
    shop.load((-30, 0, 40))
    change_store.save(shop.env.db, [Deploy(service="shop", version="v2", deployed_at=NOW - 31 * MINUTE)])
    triage_refresh.keep_current(shop.env)
    assert shop.triage().verdict.freeze_recommended
    assert judge(shop.slo, triage_queries.current_evidence(shop.env, shop.slo)).freeze_recommended
    assert judge(*triage_queries.stored_evidence(shop.env)[0]).freeze_recommended


def test_each_group_has_a_budget_of_its_own(shop):
    shop.load((-H, -H + 1, 30), pod="a")
    shop.load(pod="b")
    shop.configure(grouped := shop.slo.replace(group_by=("pod",)))
    assert [slo.group for slo in gather.each_group(shop.env, grouped)] == [{"pod": "a"}, {"pod": "b"}]
    triage_refresh.keep_current(shop.env)
    assert [
        (slo.group["pod"], found.budget.failed) for slo, found in triage_queries.stored_evidence(shop.env)
    ] == [
        ("a", 30),
        ("b", 0),
    ]


def test_a_drained_group_stays_listed_while_its_budget_is_spent(shop):
    shop.load((-H, 0, 300), pod="spent")
    shop.load(pod="retired")
    shop.load(pod="busy", until=9 * H)
    shop.configure(shop.slo.replace(group_by=("pod",)))

    for minute in (0, 8 * H):
        triage_refresh.keep_current(shop.at(minute))

    found = {
        slo.group["pod"]: judge(slo, one).freeze_recommended
        for slo, one in triage_queries.stored_evidence(shop.env)
    }
    assert found == {"spent": True, "busy": False}


def test_what_was_spent_when(shop):
    shop.load((-5 * D, -5 * D + 10, 360))
    budget_refresh.catch_up(shop.env, shop.slo)
    assert triage_queries.spent_between(shop.env, shop.slo, NOW - 6 * DAY, NOW - 4 * DAY) == pytest.approx(
        0.25, rel=0.001
    )
    assert overview(shop.env).statuses[0].burn_down.left[[0, 25, 35, -1]] == pytest.approx(
        [1, 1, 0.75, 0.75], abs=0.001
    )


def test_the_read_only_twin_writes_nothing_and_old_pages_are_pruned(shop):
    shop.load((-H, -H + 1, 30))
    assert gather.examine(shop.env, shop.slo).evidence.budget.failed == 30
    assert shop.pages() == {}

    shop.triage()
    triage_refresh.prune(shop.at(D))
    assert shop.pages().keys() == {3600}
    triage_refresh.prune(shop.at(100 * D))
    assert shop.pages() == {}
