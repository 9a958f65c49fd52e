"""`/budget` and `burnbot budget`."""

import json
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from bot.demo import tsdb
from bot.incidents.store import incidents
from bot.status.queries import overview
from bot.status.tools import Tools
from bot.triage import gather
from bot.triage import refresh as triage_refresh
from core.incidents.incident import Progress
from tests.support.reading import Page
from tests.support.running import Running
from tests.support.stage import STALE


def test_a_false_alarm_is_not_charged_with_what_a_later_incident_spent(stage):
    stage.service(errors=[(10, 40, 1.0)], history=90, until=40)
    stage.fire()
    stage.wait(2)
    stage.fire(ended=2)
    stage.submit(stage.command("/incident close"), how="false alarm", reason="a test of the pager")
    stage.now = stage.at(30)
    stage.fire(started=15)

    assert "Spent on: INC-2 (" in stage.command("/budget checkout-api").text


def test_a_budget_says_what_it_was_spent_on_and_when_it_comes_back(stage):
    stage.service(errors=[(-120, 60, 1.0)], history=31 * 1440)
    stage.fire()
    stage.now = stage.at(300)
    stage.fire(ended=66)
    stage.wait(1, triage_refresh.keep_current)

    answer = stage.command("/budget Checkout-API")

    assert answer.body["response_type"] == "ephemeral"
    assert "checkout-api: OK to ship" in answer.text
    assert "51% left (2,110 failed, of 4,320 allowed)" in answer.text
    assert "Spent on: INC-1" in answer.text and "when INC-1 ages out" in answer.text
    assert "30 of 30 days of data" in answer.text
    assert stage.click(answer, "Share").body["response_type"] == "in_channel"


def test_the_overview_is_worst_first_and_missing_data_is_not_health(stage):
    stage.service("calm-api")
    stage.service("silent-api", until=-60)
    stage.service("burning-api", errors=[(-60, 60, 0.5)])
    stage.fire("burning-api")
    stage.wait(1, triage_refresh.keep_current)

    _, burning, silent, calm, _ = stage.command("/budget").text.splitlines()

    assert burning.startswith("🔴 burning-api") and "INC-1 firing" in burning
    assert silent.startswith("⚪ silent-api: no data now")
    assert calm.startswith("🟢 calm-api")
    assert "Did you mean calm-api?" in stage.command("/budget clam-api").text


def test_the_overview_is_dated_by_its_reading(stage):
    stage.service()
    triage_refresh.keep_current(stage.env)
    stage.now = stage.at(2)

    assert stage.command("/budget").text.endswith("data as of 02:00 UTC")


def test_the_terminal_shows_the_same_with_no_server_running(stage, tmp_path):
    stage.service(errors=[(-60, 60, 0.4)])
    burnbot, at = Running(tmp_path, stage.config, stage.secrets), stage.now.isoformat()

    text = burnbot.cli("budget", "checkout-api", "--at", at).stdout
    report = json.loads(burnbot.cli("budget", "--json", "--at", at).stdout)

    assert text.strip() == stage.command("/budget checkout-api").text
    assert (report["severity"], round(report["budget"]["burn_rates"]["5m"])) == ("page", 40)


def test_all_budgets_advise_a_freeze_just_as_one_does_whatever_the_clock(stage, tmp_path):
    stage.bad_deploy()
    stage.now += timedelta(minutes=20, microseconds=600)  # a reading's time rounds up
    triage_refresh.keep_current(stage.env)

    earlier = Running(tmp_path, stage.config, stage.secrets).cli("budget", "--json", "--at", str(stage.start))

    assert "freeze recommended" in stage.command("/budget").text
    assert json.loads(earlier.stdout)["freeze_recommended"]


def test_a_firing_alert_is_the_floor_in_every_list(stage, tmp_path):
    stage.service("spender", errors=[(-600, -590, 0.5)])
    stage.service()
    stage.fire()
    triage_refresh.keep_current(stage.env)

    lines = (
        Running(tmp_path, stage.config, stage.secrets).cli("budget", "--json", "--at", str(stage.now)).stdout
    )

    assert [json.loads(line)["severity"] for line in lines.splitlines()] == ["page", "note"]
    assert stage.command("/budget").text.splitlines()[1].startswith("🔴 checkout-api")


def test_a_short_window_does_not_page_at_a_rate_that_it_can_afford(stage):
    stage.service(errors=[(-2880, 60, 0.005)], window="1d")

    assert "OK to ship" in stage.command("/budget checkout-api").text


def everywhere(stage):
    """The list and the service's own view, in Slack and on the pages, and MCP's summary."""
    triage_refresh.keep_current(stage.env)
    return [
        stage.command("/budget").text,
        stage.command("/budget checkout-api").text,
        *(Page(stage.http.get(path).text).text for path in ("/", "/services/checkout-api")),
        *(budget.summary for budget in Tools(stage.env).get_burn_state("checkout-api").budgets),
    ]


@pytest.mark.parametrize("phase", ["unconfirmed", "flapping", "reported", "silenced", "easing", "burning"])
def test_nothing_is_ok_to_ship_while_its_incident_is_not_over(stage, phase):
    stage.service(history=1440, until=10)
    incident = incidents.open(stage.env.db, "checkout-api", "availability", {}, stage.now)
    incidents.save_progress(stage.env.db, incident.id, Progress(phase=phase))
    incidents.change(stage.env.db, [incident.id], due_at=None)

    for text in everywhere(stage):
        assert "OK to ship" not in text and "INC-1" in text


def test_a_recovered_incident_shows_and_stops_nothing(stage):
    stage.service(errors=[(-60, -50, 0.4)], history=30 * 1440, until=10)
    stage.fire(started=-58, ended=-45)

    for text in everywhere(stage):
        assert "OK to ship" in text and "INC-1" in text


def test_an_incident_of_a_renamed_slo_still_shows_on_its_service(stage):
    stage.service(history=1440, until=10)
    stage.fire()
    stage.config["services"][0]["slo"] = "success"
    stage.restart()

    for text in everywhere(stage):
        assert "OK to ship" not in text and "INC-1" in text


def test_an_incident_of_a_removed_service_is_not_all_ok(stage):
    stage.service(history=1440, until=10)
    stage.service("old-api", history=1440, until=10)
    stage.fire("old-api")
    stage.config["services"].pop()
    stage.restart()

    in_slack, _, on_the_page, *_ = everywhere(stage)

    for text in (in_slack, on_the_page):
        assert "all OK to ship" not in text and "INC-1" in text and "old-api" in text


def test_an_agent_with_an_open_incident_is_not_ok_to_ship(stage):
    stage.config["agents"] = [{"name": "report", "budget": 3}]
    stage.post("/runs", json={"id": "a", "kind": "report", "at": stage.at(-5).isoformat(), "end": "DONE"})
    stage.command("/incident open report it mails the wrong people")

    for typed in ("/budget", "/budget report"):
        assert "OK to ship" not in stage.command(typed).text


@pytest.fixture
def few_groups(monkeypatch):
    """Each group that is read takes time, so only the page that no burn backs meets the real limit."""
    monkeypatch.setattr(gather, "BUSIEST_GROUPS", 10)


def tenants(stage, failing):
    """Five more than are read. With `failing`, half the requests of t00, the quietest, fail for an hour."""
    stage.service(history=1, until=0, group_by=["tenant"])
    minutes, selector = np.arange(-180, 2), f'tenant_requests_total{{stage="{stage.id}"'
    stage.config["services"][0]["sli"] = {"total": selector + "}", "bad": selector + ',status="500"}'}
    series = []
    for number in range(gather.BUSIEST_GROUPS + 5):
        bad = 10.0 * (minutes > -60) * (failing and not number)
        for status, events in (("200", 20 + 100 * number - bad), ("500", bad)):
            labels = {"__name__": "tenant_requests_total", "stage": stage.id, "status": status}
            times = stage.start.timestamp() + 60 * minutes - 1
            series.append((labels | {"tenant": f"t{number:02}"}, times, np.cumsum(events)))
    tsdb.write(stage.prometheus, series)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("failing", [True, False])
def test_a_page_for_a_group_beyond_the_busiest_comes_first(request, stage, failing):
    if failing:
        request.getfixturevalue("few_groups")
    tenants(stage, failing)
    stage.fire(tenant="t00")

    listed, service, home, service_page, first, *_ = everywhere(stage)

    assert listed.splitlines()[1].startswith("🔴 checkout-api (t00)")
    assert service.startswith("🔴 checkout-api (t00)") and first.startswith("🔴 checkout-api (t00)")
    assert "Page · 1" in home and "INC-1" in home and "(t00) 99.9% over 30d INC-1 Page" in service_page


def test_an_incident_about_all_groups_marks_only_the_one_that_burns(stage):
    stage.service(errors=[(-60, 10, 0.5)], history=1440, until=10, group_by=["route"])
    incident = incidents.open(stage.env.db, "checkout-api", "availability", {}, stage.now)
    incidents.save_progress(stage.env.db, incident.id, Progress(severity="page"))
    incidents.change(stage.env.db, [incident.id], due_at=None)

    title, first, *others = everywhere(stage)[0].splitlines()

    assert title == "3 budgets, 1 to look at"
    assert first.startswith("🔴 checkout-api (/api/v1/payment)") and "INC-1" in first
    assert not any("🔴" in line for line in others)


def test_a_budget_is_the_same_json_in_every_command(stage, tmp_path):
    stage.service(errors=[(-60, 60, 0.5)])
    burnbot, at = Running(tmp_path, stage.config, stage.secrets), stage.now.isoformat()

    triaged, listed = (
        json.loads(burnbot.cli(command, "checkout-api", "--json", "--at", at).stdout)["budget"]
        for command in ("triage", "budget")
    )

    assert triaged == listed == Tools(stage.env).get_burn_state("checkout-api").budgets[0].budget


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_quiet_group_that_burns_shows_with_no_alert_and_the_rest_are_counted(stage, few_groups):
    tenants(stage, failing=True)

    *views, first = everywhere(stage)[:5]

    assert views[0].splitlines()[1].startswith("🔴 checkout-api (t00)") and "(t00)" in first
    for text in views:
        assert "checkout-api: 4 quieter groups not shown" in text
    assert Tools(stage.env).get_burn_state("checkout-api").budgets[0].groups_left_out == 4


def test_a_service_with_no_requests_says_since_when_and_is_not_green(stage):
    stage.service(history=1440, until=10, traffic_until=-90)

    for text in everywhere(stage):
        assert "no traffic since 00:31" in text.lower()  # one replica is scraped 6 s after 00:30
        assert "OK to ship" not in text and "🟢" not in text and "will not run out" not in text
    [budget] = Tools(stage.env).get_burn_state("checkout-api").budgets
    assert (budget.state, budget.no_traffic_since) == ("idle", stage.at(-89))


def test_a_spent_budget_with_no_requests_still_says_so_on_the_card(stage):
    stage.service(errors=[(-600, -100, 1.0)], history=1440, until=10, traffic_until=-90, window="1d")

    stage.fire()

    assert "Now: no traffic since 00:31" in stage.slack.cards[0].text


def test_a_service_whose_targets_are_all_down_says_so(stage):
    target = {"job": stage.id, "instance": "a:80"}
    stage.service(history=1440, until=-3, labels=target)
    minutes = np.arange(-60, 1)
    up = {"__name__": "up", "app": "checkout-api", "stage": stage.id} | target
    tsdb.write(stage.prometheus, [(up, stage.start.timestamp() + 60 * minutes - 1, 1.0 * (minutes <= -3))])

    for text in everywhere(stage):
        assert "down" in text.replace("Burn-down", "") and "OK to ship" not in text and "🟢" not in text


def test_why_follows_the_calls_to_the_origin(stage):
    stage.service("web", errors=[(-8, 60, 0.3)], depends_on=["payments"], history=180, until=0)
    stage.service("payments", errors=[(-8, 60, 0.3)], history=180, until=0)
    stage.service("calm-api", history=180, until=0)

    for typed in ("web", "Web since 20m", "web 20m"):
        assert "Calls: web → payments" in stage.command(f"/budget why {typed}").text
    assert "calm-api: no rise in errors" in stage.command("/budget why calm-api").text
    assert "Which service?" in stage.command("/budget why").text
    assert "Since when?" in stage.command("/budget why web broken").text


def test_why_begins_with_the_slo_that_is_burning_now(stage):
    for slo, errors in (("earlier", (-30, -3, 1.0)), ("present", (-4, 60, 0.3))):
        stage.service(slo=slo, errors=[errors], history=90, until=0, labels={"kind": slo})
    for service in stage.config["services"]:
        service["sli"] = {k: v.replace("{", f'{{kind="{service["slo"]}",') for k, v in service["sli"].items()}

    text = stage.command("/budget why checkout-api").text

    assert text.index("checkout-api present") < text.index("checkout-api earlier")


def test_another_slos_incident_does_not_date_this_ones_errors(stage):
    stage.service(errors=[(-4, 60, 1.0)], history=90, until=0)
    stage.fire()
    [status] = overview(stage.env, "checkout-api", live=True).statuses

    other = replace(status, subject=status.subject.replace(name="latency"))

    assert status.spell and other.spell is None


def test_why_gives_no_order_about_an_outage_that_has_ended(stage):
    stage.service(errors=[(-8, -2, 1.0)])
    stage.post(
        "/deploys",
        json={"service": "checkout-api", "version": "v2", "deployed_at": stage.at(-12).isoformat()},
    )

    text = stage.command("/budget why checkout-api").text

    assert text.startswith("checkout-api: the trouble started in checkout-api")
    assert "Recovered: no errors in" in text and "errors began" in text and "Do now" not in text


def test_a_page_by_the_burn_windows_says_that_its_errors_have_stopped(stage):
    stage.service(errors=[(-30, -2, 1.0)], history=90, until=0)

    title = stage.command("/budget why checkout-api").text.splitlines()[0]

    assert title.startswith("🔴 PAGE") and title.endswith("over 1h, though errors have stopped")


@pytest.mark.parametrize(("errors", "is_said"), [((-4, -3, 0.2), False), ((-8, -2, 1), True)])
def test_a_few_stray_failures_are_not_called_errors_that_have_stopped(stage, errors, is_said):
    stage.service(errors=[errors], history=90, until=0)
    triage_refresh.keep_current(stage.env)

    assert ("errors have stopped" in stage.command("/budget").text) == is_said


def dies_at(stage, seconds):
    """One target, scraped every 15 s, that Prometheus then marks stale. No `up` says that it is down."""
    scraped = stage.start.timestamp() + np.arange(-3 * 3600, seconds + 1, 15)
    labels = {"__name__": "dying_total", "stage": stage.id, "status": "200"}
    tsdb.write(stage.prometheus, [(labels, scraped, np.r_[100.0 * np.arange(len(scraped) - 1), STALE])])
    total = f'dying_total{{stage="{stage.id}"'
    sli = {"total": total + "}", "bad": total + ',status="500"}'}
    stage.config["services"].append({"name": "checkout-api", "objective": 99.9, "sli": sli})


def test_nothing_is_ok_to_ship_from_its_first_failed_scrape(stage):
    dies_at(stage, 15)
    assert all("OK to ship" in text for text in everywhere(stage))

    stage.wait(0.3)

    for text in everywhere(stage):
        assert "OK to ship" not in text and "It may be down, or restarting" in text


@pytest.mark.parametrize(("few_slos", "words"), [(30, "have just stopped"), (0, "OK to ship as of 20 s ago")])
def test_the_list_is_seconds_old_or_says_how_old(stage, monkeypatch, few_slos, words):
    monkeypatch.setattr(triage_refresh, "_FEW_SLOS", few_slos)
    dies_at(stage, 15)
    triage_refresh.keep_current(stage.env)

    stage.wait(1 / 3, triage_refresh.repeat_if_quick, step=1 / 6)

    assert words in stage.command("/budget").text


def test_a_small_outage_is_not_background_when_it_is_most_of_what_is_spent(stage):
    stage.service(errors=[(-2, 10, 1.0)], history=200, until=10)

    assert "Spent on: a burst" in stage.command("/budget checkout-api").text


def test_the_list_sees_errors_stop_as_soon_as_the_card_does(stage):
    stage.service(errors=[(-5, 1, 1.0)], history=200, until=10, thin=False)
    stage.now = stage.at(1.9)
    triage_refresh.keep_current(stage.env)

    assert "errors have stopped" in stage.command("/budget").text


def test_an_incident_opened_by_hand_is_about_the_slo_that_burns_now(stage):
    stage.service(errors=[(-8, -3, 1.0)], history=200, until=10, thin=False)
    stage.service("other", errors=[(-3, 10, 0.03)], history=200, until=10, thin=False)
    stage.config["services"][1] |= {"name": "checkout-api", "slo": "payments"}

    stage.command("/incident open checkout-api paying fails")

    assert incidents.get(stage.env.db, 1).slo == "payments"


def test_one_healthy_slo_does_not_clear_a_failing_service_to_ship(stage):
    stage.service(errors=[(-30, 10, 1.0)], history=200, until=10)
    stage.service("other", history=200, until=10)
    stage.config["services"][1] |= {"name": "checkout-api", "slo": "search"}

    _, in_slack, _, on_its_page, *in_mcp = everywhere(stage)

    for text in (in_slack, on_its_page, " ".join(in_mcp)):
        assert "OK to ship" not in text and "ithin budget" in text
