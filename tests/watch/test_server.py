"""The server's watch, and what pipelines are told, on a real Prometheus."""

import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import yaml

from bot.changes.record import discover
from bot.changes.verdicts import still_bad
from bot.demo import tsdb
from bot.triage import cause_readings
from bot.watch import cli, queries
from bot.watch.sweep import sweep
from core.common.errors import Unavailable
from tests.support.fakes.server import FakeServer, Reply
from tests.support.person import CHANNEL, SHADOW_CHANNEL
from tests.support.stage import STALE

BURNBOT = Path(sys.executable).with_name("burnbot")
OWNER = "U0PAYMENTS"


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/burnbot.db"


def canary(stage, failing, weight=0.2, until=60, **settings):
    """v1.1.0 serves `weight` of the traffic from minute 0, and fails that share of payments."""
    minutes, series = np.arange(-1440, 61), []
    for version, share, ratio in (
        ("v1.0.0", np.ones(len(minutes)), 0),
        ("v1.1.0", weight * (minutes > 0), failing),
    ):
        scraped = (share > 0) & ((minutes <= until) | (version == "v1.0.0"))
        for route, requests in (("/pay", 5000 * share), ("/cart", 20_000 * share)):
            bad = np.round(requests * ratio * (route == "/pay"))
            for status, events in (("200", requests - bad), ("500", bad)):
                labels = {"__name__": "watched_total", "stage": stage.id, "version": version, "route": route}
                times = stage.start.timestamp() + 60 * minutes - 1
                series.append((labels | {"status": status}, times[scraped], np.cumsum(events)[scraped]))
    tsdb.write(stage.prometheus, series)
    total = f'watched_total{{stage="{stage.id}"'
    sli = {"total": total + "}", "bad": total + ',status="500"}'}
    stage.config["services"].append(
        {"name": "shop", "objective": 99.9, "sli": sli, "owners": [OWNER]} | settings
    )
    for version, minute in (("v1.0.0", -600), ("v1.1.0", 0)):
        deploy(stage, version, minute)


def deploy(stage, version, minute):
    stage.post("/deploys", json={"service": "shop", "version": version, "deployed_at": str(stage.at(minute))})


def cards(stage, channel=CHANNEL):
    return [card for card in stage.slack.cards if card.channel == channel]


def burnbot(stage, tmp_path, *words):
    (tmp_path / "burnbot.yaml").write_text(yaml.safe_dump(stage.config))
    return subprocess.run([BURNBOT, *words], cwd=tmp_path, capture_output=True, text=True)


@pytest.mark.parametrize("weight", [0.2, 0.01])  # the second is too small for the whole service to burn
def test_a_bad_deploy_gets_a_card_before_any_alert_and_the_alert_joins_it(stage, weight):
    canary(stage, 0.3, weight)

    stage.wait(2, sweep)

    [card] = cards(stage)
    assert "roll back shop from v1.1.0 to v1.0.0" in card.text
    assert f"<@{OWNER}>" in card.text
    assert "not burning" not in card.text and "Mismatch" not in card.text
    stage.wait(5, sweep)
    stage.fire("shop", started=7)
    assert len(cards(stage)) == 1


@pytest.mark.parametrize("known_from", ["a report", "its gauge"])
@pytest.mark.parametrize("failing", [0, 0.3])
def test_a_flag_that_breaks_requests_gets_a_card_before_any_alert(stage, known_from, failing):
    name = f"shop-{stage.id}"
    stage.service(name, errors=[(0, 60, failing)], history=120, until=60)
    if known_from == "a report":
        stage.post("/changes", json={"service": name, "kind": "flag", "name": "ranker", "enabled": True})
    else:
        seconds = np.arange(-3600, 3600, 15)
        gauge = {"__name__": "feature_flag_enabled", "job": name, "flag": "ranker"}
        tsdb.write(stage.prometheus, [(gauge, stage.start.timestamp() + seconds, 1.0 * (seconds > 0))])

    stage.wait(3, discover, sweep)

    assert [f"turn ranker off in {name}" in card.text for card in cards(stage)] == ([True] if failing else [])


def test_a_rollback_ends_the_watchs_alert_and_its_order(stage):
    canary(stage, 0.3, until=4)
    stage.wait(4, sweep)

    deploy(stage, "v1.0.0", 4)
    stage.wait(0.25, sweep)
    [card] = cards(stage)
    assert "of requests failing" in card.text and "alert cleared" not in card.text
    stage.wait(8, sweep)

    assert cards(stage) == [card]
    assert "🟢" in card.text and "roll back" not in card.text


def in_place(stage, weight, failing):
    """From minute 0, one instance of two runs v1.1.0, which only `target_info` shows."""
    name, minutes = f"shop-{stage.id}", np.arange(-120, 21)
    times, series = stage.start.timestamp() + 60 * minutes - 1, []
    for instance, share, is_new in (("a:80", weight, minutes > 0), ("b:80", 1 - weight, minutes > 99)):
        target, bad = {"job": name, "instance": instance}, np.round(3000 * share * failing * is_new)
        for status, events in (("200", 3000 * share - bad), ("500", bad)):
            series.append((target | {"__name__": "watched_total", "status": status}, times, events.cumsum()))
        for version, runs in (("v1.0.0", ~is_new), ("v1.1.0", is_new)):
            info = target | {"__name__": "target_info", "service_version": version}
            series += [(info, times[runs], np.ones(runs.sum()))] if runs.any() else []
    tsdb.write(stage.prometheus, series)
    total = f'watched_total{{job="{name}"'
    sli = {"total": total + "}", "bad": total + ',status="500"}'}
    stage.config["services"].append({"name": name, "objective": 99.9, "sli": sli})
    return name


@pytest.mark.parametrize(
    ("weight", "failing", "verdict", "reason"),
    [
        (0.5, 0.2, "bad", "v1.1.0 fails 20% of requests; on v1.0.0 it is 0%."),
        (0.5, 0, "ok", "v1.1.0 has served 12,000 requests"),
        (0.01, 0, "wait", "v1.1.0 has served 240 requests"),
    ],
)
def test_a_canary_deployed_in_place_is_judged_by_its_own_requests(stage, weight, failing, verdict, reason):
    name = in_place(stage, weight, failing)
    stage.post("/deploys", json={"service": name, "version": "v1.1.0"})
    stage.wait(8, discover, step=8)

    answer = stage.http.get(f"/watch/{name}").json()

    assert (answer["verdict"], answer["reason"][: len(reason)]) == (verdict, reason)


def warming(stage, *releases):
    """Each release replaces the last at its minute, and fails a share of requests for some minutes."""
    minutes, series = np.arange(-400, 41), []
    releases = [(-400, 0, 0), *releases, (41, 0, 0)]
    total = f'watched_total{{stage="{stage.id}"'
    sli = {"total": total + "}", "bad": total + ',status="500"}'}
    stage.config["services"].append({"name": "shop", "objective": 99.9, "sli": sli})
    for number, ((start, share, length), (end, _, _)) in enumerate(pairwise(releases)):
        serving = minutes[(minutes >= start) & (minutes <= end)]
        bad = 5000 * share * ((serving > start) & (serving <= start + length))
        for status, events in (("200", 5000 * (serving > start) - bad), ("500", bad)):
            labels = {"__name__": "watched_total", "stage": stage.id, "pod": f"p{number}", "status": status}
            series.append((labels, stage.start.timestamp() + 60 * serving - 1, np.cumsum(events)))
        deploy(stage, f"v1.{number}.0", start)
    tsdb.write(stage.prometheus, series)


def test_an_order_is_withdrawn_when_the_deploy_recovers_by_itself(stage):
    warming(stage, (0, 0.03, 3))
    stage.wait(3, sweep)
    [card] = cards(stage)
    assert "roll back shop from v1.1.0" in card.text

    stage.wait(9, sweep)

    assert stage.http.get("/watch/shop").json()["verdict"] == "ok"
    assert "🟢" in card.text and "roll" not in card.text


@pytest.mark.parametrize(
    ("share", "length", "verdicts"),
    [(0.03, 3, ["wait", "ok"]), (0.2, 40, ["bad", "bad"]), (0.03, 40, ["wait", "bad"])],
    ids=["the same", "harder", "longer"],
)
def test_a_long_warm_up_is_excused_as_far_as_the_last_deploy_had_one(stage, share, length, verdicts):
    warming(stage, (-200, 0.03, 3), (0, share, length))

    for minutes, verdict in zip((3, 6), verdicts, strict=True):
        stage.wait(minutes, sweep)
        assert stage.http.get("/watch/shop").json()["verdict"] == verdict
    assert len(cards(stage)) == (verdict == "bad")


@pytest.mark.parametrize(
    ("callee_errors", "verdict"), [(None, "wait"), ([], "bad"), ([(-23, 60, 0.4)], "wait")]
)
def test_errors_two_minutes_after_a_deploy_are_its_own_if_the_callees_are_well(stage, callee_errors, verdict):
    if callee_errors is not None:
        stage.service("ledger", errors=callee_errors)
    stage.service("shop", errors=[(-23, 60, 0.4)], depends_on=[] if callee_errors is None else ["ledger"])
    deploy(stage, "v1.1.0", -25.5)

    assert stage.http.get("/watch/shop").json()["verdict"] == verdict


def test_failures_that_a_callee_explained_do_not_count_when_its_calls_cannot_be_read(stage, monkeypatch):
    stage.service("ledger", errors=[(0, 9, 1.0)], history=90, until=20)
    stage.service("shop", errors=[(0, 9, 1.0)], history=90, until=20, depends_on=["ledger"])
    deploy(stage, "v1.1.0", 0)
    stage.wait(4, sweep)
    assert "the trouble starts in ledger" in stage.http.get("/watch/shop").json()["reason"]

    def unavailable(*_):
        raise Unavailable("Prometheus did not answer.")

    monkeypatch.setattr(cause_readings, "read_service", unavailable)
    stage.wait(9, sweep)

    assert not cards(stage)


@pytest.mark.parametrize(("own_failures_end", "verdict"), [(4, "wait"), (20, "bad")])
def test_only_failures_that_outlast_a_callees_count_against_a_deploy(stage, own_failures_end, verdict):
    stage.service("ledger", errors=[(0, 4, 1.0)], history=90, until=20)
    stage.service("shop", errors=[(0, own_failures_end, 1.0)], history=90, until=20, depends_on=["ledger"])
    deploy(stage, "v1.1.0", 0)

    stage.wait(9, sweep)

    report = stage.http.get("/watch/shop").json()
    assert report["verdict"] == verdict and ("began in a callee" in report["reason"]) == (verdict == "wait")


def test_the_scorecard_counts_an_incident_that_the_watch_opened(stage):
    canary(stage, 0.3, mode="shadow")
    stage.wait(3, sweep)
    [card] = cards(stage, SHADOW_CHANNEL)

    for label in ("We escalated", "Right cause"):
        stage.click(card, label)

    assert "severity 1 of 1, slices 1 of 1, deploy 1 of 1" in stage.command("/budget score shop").text


def test_a_good_deploy_posts_nothing_and_is_listed_as_ok(stage, tmp_path):
    canary(stage, 0)

    stage.wait(4, sweep)

    assert not cards(stage)
    assert "<b>ok</b>" in stage.http.get("/services/shop").text
    assert (
        "OK: v1.1.0 has served"
        in burnbot(stage, tmp_path, "deploys", "list", "shop", "--at", str(stage.now)).stdout
    )


@pytest.mark.parametrize(("settings", "shadow_cards"), [({"watch": False}, 0), ({"mode": "shadow"}, 1)])
def test_it_can_be_turned_off_and_keeps_to_shadow_mode(stage, settings, shadow_cards):
    canary(stage, 0.3, **settings)

    stage.wait(3, sweep)

    assert not cards(stage)
    assert [OWNER in card.text for card in cards(stage, SHADOW_CHANNEL)] == [False] * shadow_cards


def test_argo_reads_the_verdict_and_flagger_the_status(stage):
    canary(stage, 0.3)
    stage.wait(1)
    assert stage.http.get("/watch/shop").json()["verdict"] == "wait"
    assert stage.http.post("/watch/shop?expect=bad", json={"name": "shop"}).status_code == 409
    stage.wait(1)

    report = stage.http.get("/watch/shop?version=1.1.0").json()

    assert (report["verdict"], report["version"]) == ("bad", "v1.1.0")
    assert report["slices"] == [{"labels": {"route": "/pay"}}]
    assert [stage.http.post(f"/watch/shop{query}").status_code for query in ("", "?expect=bad")] == [409, 200]
    assert stage.http.get("/watch/shop?version=v9.9.9").json()["verdict"] == "unknown"


@pytest.mark.parametrize(
    ("failing", "minute", "verdict", "code"), [(0.3, 2, "bad", 1), (0, 4, "ok", 0), (0, 1, "wait", 2)]
)
def test_the_command_exits_by_the_verdict(stage, tmp_path, failing, minute, verdict, code):
    canary(stage, failing)

    result = burnbot(
        stage, tmp_path, "watch", "shop", "--version", "v1.1.0", "--at", str(stage.at(minute)), "--json"
    )

    assert (json.loads(result.stdout)["verdict"], result.returncode) == (verdict, code)


class Answering(FakeServer):
    def __init__(self, *reports):
        super().__init__()
        self.reports = list(reports)

    def answer(self, request):
        assert (request.path, request.query) == ("/watch/shop", {"version": "v2"})
        return Reply({"service": "shop", "reason": "Because.", "deployed_at": None} | self.reports.pop(0))


@pytest.mark.parametrize(
    ("last", "line", "code"), [("ok", "OK", 0), ("bad", "BAD", 1), ("wait", "UNKNOWN", 2)]
)
def test_the_action_waits_for_a_server_to_hear_of_the_deploy_and_judge_it(tmp_path, last, line, code):
    action = yaml.safe_load((Path(__file__).parents[2] / "action.yml").read_text())
    (tmp_path / "burnbot").symlink_to(BURNBOT.parent.parent)
    with Answering(
        {"verdict": "unknown"}, {"verdict": last, "deployed_at": "2026-11-03T14:20:00Z"}
    ) as server:
        variables = {
            "COMMAND": "watch",
            "SERVICE": "shop",
            "VERSION": "v2",
            "TIMEOUT": "2s",
            "BURNBOT_URL": server.url,
        }
        script = action["runs"]["steps"][-1]["run"]
        result = subprocess.run(
            ["bash", "-ec", script],
            cwd=tmp_path,
            env=variables | {"RUNNER_TEMP": tmp_path},
            capture_output=True,
            text=True,
        )

    assert (result.stdout.split()[0], result.returncode) == (line, code)
    assert result.stderr.startswith("WAIT shop")


@pytest.mark.parametrize(("slow", "verdict"), [(0.2, "bad"), (0.002, "ok")])
def test_every_slo_is_judged_latency_too(stage, slow, verdict):
    minutes, series = np.arange(-120, 11), []
    for pod, serves, share in (("old", minutes <= 1, 0.002), ("new", minutes > 0, slow)):
        labels, times = {"stage": stage.id, "pod": pod}, stage.start.timestamp() + 60 * minutes[serves] - 1
        requests = 1000 * np.arange(1, len(times) + 1)
        series.append(({"__name__": "watched_seconds_count"} | labels, times, requests))
        series.append(
            ({"__name__": "watched_seconds_bucket", "le": "1"} | labels, times, requests * (1 - share))
        )
    tsdb.write(stage.prometheus, series)
    sli = {
        "total": f'watched_seconds_count{{stage="{stage.id}"}}',
        "good": f'watched_seconds_bucket{{stage="{stage.id}",le="1"}}',
    }
    stage.config["services"].append({"name": "shop", "slo": "speed", "objective": 99, "sli": sli})
    canary(stage, 0)

    stage.wait(4, sweep)

    report = stage.http.get("/watch/shop").json()
    assert report["verdict"] == verdict
    assert ["shop speed" in card.text and "roll back" in card.text for card in cards(stage)] == [True] * (
        verdict == "bad"
    )


def test_the_watch_pauses_for_an_alerts_card_and_then_goes_on(stage):
    canary(stage, 0.3)
    stage.wait(2)
    stage.fire("another", started=2)
    fired = stage.now

    sweep(stage.env)

    [judgement] = still_bad(stage.env, "shop", stage.now)
    assert (judgement.at - fired).total_seconds() == 1.5


def replaced_at_once(stage, clean_seconds, pods=(("old", -7200, 0), ("new", 1, 600))):
    """Every pod is replaced at minute 0, and is scraped every 15 s. No metric shows any calls."""
    seconds, series = np.arange(-7200, 600, 15), []
    for pod, first, last in pods:
        serves = (first <= seconds) & (seconds <= last)
        bad = 150 * (seconds > clean_seconds)
        for status, events in (("200", 1000 - bad), ("500", bad)):
            labels = {"__name__": "watched_total", "stage": stage.id, "pod": pod, "status": status}
            series.append((labels, stage.start.timestamp() + seconds[serves] - 1, np.cumsum(events[serves])))
    tsdb.write(stage.prometheus, series)
    total = f'watched_total{{stage="{stage.id}"'
    sli = {"total": total + "}", "bad": total + ',status="500"}'}
    stage.config["services"].append({"name": "shop", "objective": 99.9, "sli": sli})
    for version, minute in (("v1.0.0", -600), ("v1.1.0", 0)):
        deploy(stage, version, minute)


@pytest.mark.parametrize(("clean_seconds", "verb"), [(0, "roll back"), (30, "consider rolling back")])
def test_with_no_old_version_left_an_order_is_firm_only_if_the_first_requests_failed(
    stage, clean_seconds, verb
):
    replaced_at_once(stage, clean_seconds)

    stage.wait(3, sweep)

    [card] = cards(stage)
    assert f"Do now: {verb} shop from v1.1.0" in card.text
    assert ("may be a dependency" in card.text) == bool(clean_seconds)
    assert ("s after it landed" in card.text) == bool(clean_seconds) and "ran well" not in card.text


def test_a_reported_deploy_that_first_ran_well_is_not_the_first_place_to_look(stage):
    replaced_at_once(stage, clean_seconds=45, pods=[("same", -7200, 600)])

    stage.wait(4, sweep)

    [card] = cards(stage)
    assert "If that is not it, consider rolling back shop" in card.text


def test_a_deploy_that_served_cleanly_for_most_of_a_minute_is_not_blamed_for_what_failed_then(stage):
    replaced_at_once(stage, clean_seconds=45)

    stage.wait(3, sweep)

    assert not cards(stage)
    assert (
        "fails 15% of requests, but it first ran well for about"
        in stage.http.get("/watch/shop").json()["reason"]
    )


def test_a_bad_verdict_says_when_no_earlier_deploy_shows_how_the_service_warms_up(stage):
    stage.service("shop", errors=[(0, 3, 0.4)], history=90, until=10, thin=False, staggered=False)
    deploy(stage, "v1.1.0", 0)
    stage.wait(3)

    assert "may be a warm-up" in stage.http.get("/watch/shop").json()["reason"]


def test_a_ticket_whose_budget_will_soon_be_gone_says_why_it_is_no_page(stage):
    canary(stage, 0.9)

    stage.wait(2, sweep)

    [card] = cards(stage)
    assert "TICKET" in card.text and "gone in about" in card.text
    assert "It becomes a page if this pace holds" in card.text


@pytest.mark.parametrize(("is_broken", "verdict"), [(False, "ok"), (True, "bad")])
def test_a_callers_pods_are_not_taken_for_the_services_on_istio(stage, is_broken, verdict):
    """Either the caller gains a pod as our good deploy lands, or it stays as it is and our deploy is bad."""
    minutes, series = np.arange(-120, 21), []
    pods = [("web-a", "7.0.0", minutes < 99, 0.3 * (minutes > 0) * is_broken)]
    pods += [] if is_broken else [("web-b", "7.1.0", minutes > 0, 0 * minutes)]
    for pod, version, serves, ratio in pods:
        for code, events in (("200", 5000 * (1 - ratio)), ("500", 5000 * ratio)):
            labels = {"__name__": "istio_requests_total", "stage": stage.id, "reporter": "source"}
            labels |= {"pod": pod, "version": version, "source_version": version, "response_code": code}
            times = stage.start.timestamp() + 60 * minutes[serves] - 1
            series.append((labels, times, np.cumsum(events[serves])))
    tsdb.write(stage.prometheus, series)
    total = f'istio_requests_total{{stage="{stage.id}",reporter="source"'
    sli = {"total": total + "}", "bad": total + ',response_code="500"}'}
    stage.config["services"].append({"name": "shop", "objective": 99.9, "sli": sli})
    deploy(stage, "1.1.0", 0)

    stage.wait(3)
    early = stage.http.get("/watch/shop").json()["verdict"]
    stage.wait(5)

    # No label shows our rollout, so an `ok` takes longer.
    assert (early, stage.http.get("/watch/shop").json()["verdict"]) == (
        "bad" if is_broken else "wait",
        verdict,
    )


def test_flaggers_token_opens_only_the_watch(stage):
    stage.secrets |= {"burnbot_token": "the-whole-token", "burnbot_watch_token": "only-for-verdicts"}
    stage.service("shop", history=5, until=0)
    flagger = ("flagger", "only-for-verdicts")

    assert stage.http.post("/watch/shop?expect=unknown", auth=flagger).status_code == 200
    assert stage.http.get("/watch/shop", auth=("", "the-whole-token")).status_code == 200
    assert stage.http.get("/watch/shop").status_code == 401
    for path in ("/alerts", "/deploys", "/changes", "/runs"):
        assert stage.http.post(path, json={}, auth=flagger).status_code == 401
    assert stage.http.get("/", auth=flagger).status_code == 401


def test_a_pipeline_waits_out_a_restart_of_prometheus(stage, monkeypatch):
    canary(stage, 0)
    stage.wait(4)
    read, failures = queries._read, [Unavailable("Prometheus did not answer.")] * 4

    def read_once_it_is_back(*arguments):
        if failures:
            raise failures.pop()
        return read(*arguments)

    monkeypatch.setattr(queries, "_read", read_once_it_is_back)
    monkeypatch.setattr(cli, "_LOOK_EVERY_SECONDS", 0)
    monkeypatch.setattr(cli, "_ask", lambda *_: stage.http.get("/watch/shop").json())

    assert cli.judge("shop", version="v1.1.0", url="http://burnbot.example") == 0


@pytest.mark.parametrize("survivors", [[], ["v1.0.0"]], ids=["the whole service", "a canary"])
@pytest.mark.parametrize(("minute", "so_far"), [(1, "wait"), (5, "ok")])
def test_a_deploy_is_not_ok_from_its_first_failed_scrape(stage, survivors, minute, so_far):
    seconds, series = np.arange(-3600, 600, 15), []
    for version, first, last in (("v1.0.0", -3600, 600 if survivors else 0), ("v1.1.0", 1, 60 * minute)):
        scraped = seconds[(first <= seconds) & (seconds <= last)]
        labels = {"__name__": "watched_total", "stage": stage.id, "version": version, "status": "200"}
        counter = np.r_[1000.0 * np.arange(1, len(scraped)), STALE]
        series.append((labels, stage.start.timestamp() + scraped, counter))
    tsdb.write(stage.prometheus, series)
    total = f'watched_total{{stage="{stage.id}"'
    sli = {"total": total + "}", "bad": total + ',status="500"}'}
    stage.config["services"].append({"name": "shop", "objective": 99.9, "sli": sli})
    deploy(stage, "v1.1.0", 0)

    stage.now = stage.at(minute - 0.1)
    assert stage.http.get("/watch/shop").json()["verdict"] == so_far
    stage.now = stage.at(minute + 0.1)
    report = stage.http.get("/watch/shop").json()
    assert report["verdict"] == "wait" and "It may be down" in report["reason"]


def test_a_rollback_takes_nothing_from_the_evidence_against_a_deploy(stage):
    replaced_at_once(stage, clean_seconds=0)
    stage.wait(3, sweep)
    [card] = cards(stage)
    assert "It failed from its first requests" in card.text

    deploy(stage, "v1.0.0", 3)
    stage.wait(1, sweep, step=0.25)

    assert "It failed from its first requests" in card.text and "Timing only" not in card.text


@pytest.mark.parametrize(("restarts", "verdict"), [([0], "ok"), ([0, 120, 240], "wait")])
def test_a_version_that_keeps_restarting_is_not_ok(stage, restarts, verdict):
    seconds = np.arange(-3600, 600, 15)
    started = np.array([-7200, *restarts])[np.searchsorted(restarts, seconds)]
    labels = {"__name__": "watched_total", "stage": stage.id, "instance": "vm-1", "status": "200"}
    tsdb.write(stage.prometheus, [(labels, stage.start.timestamp() + seconds, 100.0 * (seconds - started))])
    total = f'watched_total{{stage="{stage.id}"'
    sli = {"total": total + "}", "bad": total + ',status="500"}'}
    stage.config["services"].append({"name": "shop", "objective": 99.9, "sli": sli})
    deploy(stage, "v1.1.0", 0)
    stage.now = stage.at(7)

    report = stage.http.get("/watch/shop").json()

    assert report["verdict"] == verdict and ("may be crashing" in report["reason"]) == (verdict == "wait")
