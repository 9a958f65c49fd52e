"""Deploys that only Prometheus knows of."""

import json
import uuid
from datetime import UTC, datetime

import numpy as np
import pytest

from bot.changes import record as change_record
from bot.changes.queries import recent_changes, recent_deploys, recorded_changes
from bot.config.file import parse
from bot.config.settings import Backend, Secrets
from bot.demo import tsdb
from bot.env import Env
from bot.triage.gather import examine
from core.changes.change import Change
from core.changes.deploy import Deploy
from core.common.model import DAY, MINUTE
from core.slo.selectors import narrow
from tests.support.backends import Proxy
from tests.support.sqlite import migrated_sqlite
from tests.support.stage import STALE

NOW = datetime.now(UTC).replace(microsecond=0) - DAY
OLDEST = -3 * 1440


class Shop:
    """Times are minutes from NOW."""

    step = 1  # minutes between scrapes

    def __init__(self, url, home):
        self.url, self.name, self.now = url, f"shop{uuid.uuid4().hex[:8]}", NOW
        total = f'noticed_total{{job="{self.name}"'
        service = {"name": self.name, "objective": 99.9, "repo": "acme/shop"}
        service["sli"] = {"total": total + "}", "bad": total + ',code="500"}'}
        secrets = Secrets(burnbot_database_url=migrated_sqlite(home / "burnbot.db"))
        self.env = Env(
            parse({"prometheus": {"url": url}, "services": [service]}), secrets, now=lambda: self.now
        )
        self.slo = self.env.config.slos[0]

    def series(self, metric, *spells, value=None, per_minute=100, **labels):
        minutes = np.concatenate(
            [np.arange(start, end + self.step / 2, self.step) for start, end in spells or [(OLDEST, 0)]]
        )
        values = np.arange(len(minutes)) * per_minute if value is None else value(minutes)
        tsdb.write(self.url, [({"__name__": metric} | labels, NOW.timestamp() + 60 * minutes - 1, values)])

    def serves(self, *spells, **labels):
        self.series("noticed_total", *spells, **{"job": self.name, "code": "200"} | labels)

    def shows(self, metric, *spells, **labels):
        self.series(metric, *spells, value=np.ones_like, **labels)

    def deploys(self, at=0):
        noticed = recent_deploys(self.env, self.slo, NOW + at * MINUTE)
        return noticed and [(d.version, round((d.deployed_at - NOW) / MINUTE), d.replaces) for d in noticed]

    def changes(self, service=None, at=0):
        log = recent_changes(self.env, service or self.name, NOW + at * MINUTE)
        return [(change.kind, change.name, round((change.at - NOW) / MINUTE)) for change in log]

    def behind(self, proxy):
        config = self.env.config.replace(prometheus=Backend(url=proxy.url))
        self.env = Env(config, self.env.secrets, now=self.env.now)


@pytest.fixture
def shop(prometheus, tmp_path):
    return Shop(prometheus, tmp_path)


def test_a_version_label_shows_deploys_and_a_rollback(shop):
    shop.serves((OLDEST, -2000), version="v1.0")
    shop.serves((-2003, -93), (-31, 0), version="v1.1")
    shop.serves((-97, -28), version="v1.2")

    assert shop.deploys() == [("v1.1", -2003, "v1.0"), ("v1.2", -97, "v1.1"), ("v1.1", -31, "v1.2")]
    assert shop.deploys(at=-100) == [("v1.1", -2003, "v1.0")]
    assert (
        recent_deploys(shop.env, shop.slo, NOW)[0].diff_url
        == "https://github.com/acme/shop/compare/v1.0...v1.1"
    )


@pytest.mark.parametrize("metric", ["noticed_total", "build_info"])
def test_each_namespace_has_its_own_deploys(shop, metric):
    shop.env.config = shop.env.config.replace(slos=[grouped := shop.slo.replace(group_by=("namespace",))])
    for namespace, at in (("staging", -200), ("prod", -30)):
        shop.serves(namespace=namespace)
        for version, spell in (("v1.0", (OLDEST, at)), ("v1.1", (at, 0))):
            shop.shows(metric, spell, job=shop.name, namespace=namespace, version=version)
    change_record.discover(shop.env)

    shop.slo = narrow(grouped, {"namespace": "prod"})

    assert shop.deploys() == [("v1.1", -30, "v1.0")]
    assert not shop.deploys(at=-100)


def report(shop, version, minute, **place):
    record = {"service": shop.name, "version": version, "deployed_at": str(NOW + minute * MINUTE)} | place
    change_record.receive_deploys(shop.env, json.dumps(record).encode())


@pytest.mark.parametrize("is_grouped", [True, False])
def test_a_deploy_that_is_reported_for_another_place_does_not_count(shop, is_grouped):
    slo = shop.slo.replace(group_by=("namespace",))
    prod = narrow(slo, {"namespace": "prod"})
    shop.slo = prod if is_grouped else prod.replace(group={}, group_by=())
    shop.env.config = shop.env.config.replace(slos=[slo if is_grouped else shop.slo])
    report(shop, "v1.0", -90, namespace="prod", region="eu")
    report(shop, "v1.1", -60)
    report(shop, "v1.2", -30, namespace="staging")

    assert shop.deploys() == [("v1.0", -90, None), ("v1.1", -60, "v1.0")]


def test_a_report_that_names_no_place_counts_only_where_its_version_arrived(shop):
    shop.env.config = shop.env.config.replace(slos=[grouped := shop.slo.replace(group_by=("namespace",))])
    shop.serves(namespace="prod", version="v1.0")
    shop.serves((OLDEST, -30), namespace="staging", version="v1.0")
    shop.serves((-30, 0), namespace="staging", version="v1.1")
    report(shop, "v1.1", -31)

    deploys = {}
    for namespace in ("prod", "staging"):
        shop.slo = narrow(grouped, {"namespace": namespace})
        deploys[namespace] = shop.deploys()

    assert deploys == {"prod": (), "staging": [("v1.1", -31, "v1.0")]}


def test_retention_gaps_scaling_and_restarts_are_not_deploys(shop):
    shop.serves((OLDEST, -200), (-150, 0), version="v1.0", pod="gap")
    shop.serves((-60, 0), version="v1.0", pod="scaled-up")
    shop.serves((OLDEST, -200), (-150, -50), (-30, 0), version="v1.1", pod="canary-that-misses-scrapes")

    assert shop.deploys() == ()


def test_versions_of_an_api_are_not_deploys(shop):
    shop.serves(version="v1", instance="a")
    shop.serves((-30, 0), version="v2", instance="a")

    assert shop.deploys() == ()


def test_with_no_sign_there_is_no_history(shop):
    shop.serves()

    assert shop.deploys() is None


def test_build_info_shows_the_label_that_changed(shop):
    shop.serves()
    shop.shows("shop_build_info", (OLDEST, -40), job=shop.name, version="dev", revision="0a1b2c3")
    shop.shows("shop_build_info", (-42, 0), job=shop.name, version="dev", revision="4d5e6f7")
    shop.shows("shop_build_info", (-10, 0), job=f"{shop.name}-worker", version="dev", revision="9999999")

    assert shop.deploys() == [("4d5e6f7", -42, "0a1b2c3")]


def test_kube_state_metrics_show_one_deploy_for_each_rollout_in_its_own_namespace(shop):
    shop.serves(namespace="prod")
    for namespace, pod, tag, start, end in [
        ("prod", "5d8f7b6c4", "1.0", OLDEST, -100),
        ("prod", "7c9b5f4d8", "1.1", -102, -20),
        ("prod", "6b6b7c7c8", "1.1", -22, 0),  # kubectl rollout restart
        ("staging", "5d8f7b6c4", "1.0", OLDEST, -50),
        ("staging", "9f9f9f9f9", "2.0", -50, 0),
    ]:
        place, replicas = {"namespace": namespace}, f"{shop.name}-{pod}"
        shop.shows(
            "kube_pod_container_info",
            (start, end),
            pod=f"{replicas}-x7k2p",
            image=f"r.example:5000/shop:{tag}",
            container="app",
            **place,
        )
        shop.series(
            "kube_replicaset_spec_replicas",
            (start, 0),
            value=lambda m, end=end: 3.0 * (m <= end),
            replicaset=replicas,
            **place,
        )

    assert shop.deploys() == [("1.1", -102, "1.0")]
    assert shop.changes() == [("deploy", "1.1", -102), ("restart", f"{shop.name}-6b6b7c7c8", -22)]


def test_a_reported_deploy_wins_over_the_same_one_noticed(shop):
    shop.serves((OLDEST, -30), version="1.0.0")
    shop.serves((-30, 0), version="1.1.0")
    change_record.discover(shop.env)
    change_record.keep(
        shop.env, [Deploy(service=shop.name, version="v1.1.0", deployed_at=NOW - 32 * MINUTE, author="ci")]
    )

    assert shop.deploys() == [("v1.1.0", -32, "1.0.0")]


def test_what_was_kept_outlasts_prometheus_and_a_newer_deploy_is_still_seen(shop):
    shop.serves((OLDEST, -30), version="v1.0")
    shop.serves((-30, 0), version="v1.1")
    shop.serves((-1, 0), version="v1.2")
    shop.now = NOW - 2 * MINUTE
    change_record.discover(shop.env)

    assert shop.deploys() == [("v1.1", -30, "v1.0"), ("v1.2", -1, "v1.1")]
    shop.env = Env(shop.env.config.replace(prometheus=None), shop.env.secrets)
    assert shop.deploys() == [("v1.1", -30, "v1.0")]


def test_a_one_shot_triage_blames_a_noticed_deploy(shop):
    shop.serves(per_minute=1000)
    shop.serves((-24, 0), code="500")
    shop.shows("target_info", (OLDEST, -25), job=shop.name, service_version="3.0.0")
    shop.shows("target_info", (-25, 0), job=shop.name, service_version="3.1.0")

    blame = examine(shop.env, shop.slo).evidence.cause.suspect

    assert (blame.change.version, blame.roll_back_to) == ("3.1.0", "3.0.0")


@pytest.mark.parametrize("minutes", [1 / 6, 3])
@pytest.mark.parametrize("is_canary", [False, True])
def test_a_version_that_was_scraped_twice_is_seen_and_its_rollback_within_a_minute(shop, minutes, is_canary):
    shop.step, gone = 1 / 6, -20 + minutes
    shop.serves((-60, 0))
    old = [(-60, 0)] if is_canary else [(-60, -20 - shop.step), (gone + shop.step, 0)]
    shop.shows("app_info", *old, job=shop.name, version="1.4.0")
    shop.shows("app_info", (-20, gone), job=shop.name, version="1.5.0")
    change_record.keep(shop.env, [Deploy(service=shop.name, version="1.4.0", deployed_at=NOW - 70 * MINUTE)])

    for at in (gone + 0.75, 0):
        assert shop.deploys(at)[1:] == [("1.5.0", -20, "1.4.0"), ("1.4.0", round(gone), "1.5.0")]


def test_the_server_keeps_each_deploy_at_once_behind_a_frontend_that_aligns_ranges(shop):
    shop.step = 1 / 4
    shop.serves((-60, -9), version="v1.0")
    shop.serves((-10, -5), version="v1.1")
    shop.serves((-6, 0), version="v1.2")
    with Proxy(shop.url, "thanos") as proxy:
        shop.behind(proxy)
        for minute in range(-11, 0):
            shop.now = NOW + minute * MINUTE
            change_record.discover(shop.env)
            stored = [deploy.version for deploy in recorded_changes(shop.env, shop.name, shop.now, DAY)]
            assert stored == ["v1.1"] * (minute >= -10) + ["v1.2"] * (minute >= -6)


def test_build_info_and_reloads_are_found_without_a_pattern_for_their_names(shop):
    shop.serves()
    shop.shows("acme_build_info", (-300, -40), job=shop.name, version="1.0")
    shop.shows("acme_build_info", (-40, 0), job=shop.name, version="1.1")
    shop.series(
        "acme_config_last_reload_success_timestamp_seconds",
        (-90, 0),
        value=lambda minutes: NOW.timestamp() + 60 * np.where(minutes > -10, -10, -99),
        job=shop.name,
    )
    with Proxy(shop.url, "google") as proxy:
        shop.behind(proxy)

        assert shop.deploys() == [("1.1", -40, "1.0")]
        assert ("config", "reload", -10) in shop.changes()


def test_a_callee_with_no_slo_has_its_deploys_and_config_maps_noticed(shop):
    callee = f"{shop.name}db"
    shop.shows("target_info", (-300, -40), job=f"prod/{callee}", service_version="1.0")
    shop.shows("target_info", (-40, 0), job=f"prod/{callee}", service_version="1.1")
    for name, value in [
        ("-config", lambda m: 7.0 + (m > -20)),
        ("", lambda m: m + 900.0),
        ("-other", np.sign),
    ]:
        shop.series(
            "kube_configmap_metadata_resource_version", (-300, 0), value=value, configmap=callee + name
        )

    assert shop.changes(callee) == [("deploy", "1.1", -40), ("config", f"{callee}-config", -20)]


def test_flags_and_reloads_are_noticed_once_and_a_start_is_no_reload(shop):
    def latest(*moments):
        return lambda minutes: (
            NOW.timestamp() + 60 * np.array([max(at for at in moments if at < m) for m in minutes])
        )

    shop.step = 1 / 6
    shop.serves((-90, 0))
    for instance in "ab":
        target = {"job": shop.name, "instance": instance}
        shop.series("process_start_time_seconds", (-90, 0), value=latest(-99, -70), **target)
        reloads = latest(-99, -70, -50, -10, -9)
        shop.series("shop_config_last_reload_success_timestamp_seconds", (-90, 0), value=reloads, **target)
        shop.series(
            "feature_flag_enabled", (-90, 0), value=lambda m: (m > -10) & (m <= -9), flag="ranker", **target
        )
    change_record.keep(
        shop.env, [Change(service=shop.name, kind="flag", name="ranker", at=NOW - 10.1 * MINUTE)]
    )

    assert shop.changes() == [("config", "reload", -50), ("flag", "ranker", -10), ("flag", "ranker", -9)]


@pytest.mark.parametrize(("is_marked_stale", "seconds_to_see"), [(True, 16), (False, 45)])
def test_a_rollback_is_seen_as_soon_as_the_undone_version_has_gone(shop, is_marked_stale, seconds_to_see):
    """Two replicas, scraped every 15 s, are rolled back in place. Second 0 is the last scrape of 1.1.0."""
    shop.serves((-60, 3))
    series = []
    for replica, last in enumerate((-25, 0)):
        seconds = np.arange(last - 1800, 180, 15)
        is_new = (seconds > last - 180) & (seconds <= last)
        for version, runs in (("1.0.0", ~is_new), ("1.1.0", is_new)):
            labels = {
                "__name__": "build_info",
                "job": shop.name,
                "instance": str(replica),
                "version": version,
            }
            written = runs | (np.r_[False, runs[:-1]] & is_marked_stale)
            series.append((labels, NOW.timestamp() + seconds[written], np.where(runs, 1, STALE)[written]))
    tsdb.write(shop.url, series)

    is_seen = {seconds: len(shop.deploys(at=seconds / 60)) == 2 for seconds in range(-9, 100, 5)}

    assert all(seen for seconds, seen in is_seen.items() if seconds >= seconds_to_see)
    assert [*is_seen.values()] == sorted(is_seen.values())  # once seen, it stays so


def test_a_gauge_says_whether_a_flag_went_on_or_off_unless_it_is_a_share(shop):
    def gauge(minutes):
        return np.select([minutes > -10, minutes > -20, minutes > -30], [0, 0.25, 1], 0)

    shop.serves((-90, 0))
    shop.series("feature_flag_enabled", (-90, 0), value=gauge, flag="ranker", job=shop.name)

    assert [change.enabled for change in recent_changes(shop.env, shop.name, NOW)] == [True, None, False]


@pytest.mark.parametrize(("version", "deploys"), [({"version": "1.0"}, ()), ({}, None)])
def test_a_flag_does_not_change_whether_deploys_can_be_seen(shop, version, deploys):
    shop.serves((-90, 0), **version)
    shop.serves((-10, 0), code="500", **version)
    change_record.keep(shop.env, [Change(service=shop.name, kind="flag", name="ranker", at=NOW - DAY)])

    assert recent_deploys(shop.env, shop.slo, NOW) == deploys
    assert examine(shop.env, shop.slo).evidence.cause.deploys_known == (deploys is not None)
