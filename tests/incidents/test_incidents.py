"""One card for each incident, from first alert to recovery."""

import json
import random
from datetime import datetime
from pathlib import Path

import pytest

from bot import upkeep
from bot.incidents.store import alerts, incidents
from bot.triage.store import bundles
from core.common.model import DAY
from core.incidents.webhook import Webhook
from tests.support.person import USER
from tests.support.stage import webhook

PAYLOADS = Path(__file__).parents[2] / "fixtures" / "payloads"
CAPTURED_AT = datetime.fromisoformat("2027-01-01T09:31:08Z")
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def deliver(stage, name, stretch=60, start=None):
    """A captured webhook, moved to the stage's day with each of its seconds stretched to a minute."""
    body = json.loads((PAYLOADS / f"{name}.json").read_text())
    for alert in body["alerts"]:
        for field in ("startsAt", "endsAt") if alert["status"] == "resolved" else ("startsAt",):
            since = datetime.fromisoformat(alert[field]).replace(microsecond=0) - CAPTURED_AT
            alert[field] = ((start or stage.start) + stretch * since).isoformat()
    stage.post("/alerts", json=body)


@on_sqlite
def test_a_whole_night_is_one_card_and_at_most_three_notifications(stage):
    flaps = range(90, 90 + 12 * 15, 15)
    errors = [(-120, 30, 0.025), (30, 60, 0.5), *((start, start + 5, 0.5) for start in flaps)]
    stage.service(errors=errors, owners=["SONCALL"], history=8 * 60, until=300)

    stage.fire(severity="ticket")
    [card] = stage.slack.cards
    assert "TICKET" in card.text and "subteam" not in card.markup
    stage.wait(45, step=45)
    stage.fire(started=45)
    assert "PAGE" in card.text
    stage.now = stage.at(70)
    stage.fire(started=45, ended=66)
    for number, start in enumerate(flaps):
        stage.now = stage.at(start + 3)
        stage.fire(started=start + 2)
        if number == 6:
            stage.restart()
        stage.now = stage.at(start + 11)
        stage.fire(started=start + 2, ended=start + 10)
    stage.fire(severity="ticket", ended=flaps[-1] + 10)
    assert "flapping, 13 times" in card.text
    stage.wait(20, step=20)

    assert stage.slack.cards == [card]
    assert "🟢 checkout-api: recovered" in card.text
    assert 2 <= len(stage.slack.notifications) <= 3
    assert "<!subteam^SONCALL>" in stage.slack.notifications[1].markup


@on_sqlite
@pytest.mark.parametrize("style", ["sloth", "pyrra", "hand"])
def test_alertmanagers_own_story(stage, style):
    stage.service(errors=[(-120, 5, 0.025), (5, 44, 0.5), (70, 80, 0.5)], until=76)
    stage.service("cart-api", errors=[(36, 54, 0.5)])

    def step(minute, name):
        stage.now = stage.at(minute)
        deliver(stage, f"{style}-{name}")

    step(1, "01-firing-ticket")
    [checkout] = stage.slack.cards
    assert "TICKET checkout-api" in checkout.text
    step(11, "02-escalated-to-page")
    assert "PAGE checkout-api" in checkout.text
    step(31, "03-repeat")
    assert len(stage.slack.notifications) == 2
    step(45, "04-grouped-two-services")
    _, cart = stage.slack.cards
    step(54, "05-partly-resolved")
    assert "checkout-api: recovered" in checkout.text
    assert "PAGE cart-api" in cart.text
    step(65, "06-resolved")
    assert "cart-api: recovered" in cart.text
    step(75, "07-refired")
    assert "PAGE checkout-api" in checkout.text
    step(90, "08-resolved-data-vanished")
    assert "metrics stopped" in checkout.text and "not a confirmed recovery" in checkout.text
    assert stage.slack.cards == [checkout, cart]


@on_sqlite
@pytest.mark.parametrize(("days", "shuffled"), [(-3, False), (400, False), (-3, True), (0, True)])
def test_a_story_far_from_the_clock_or_out_of_order_keeps_one_card_a_service(stage, days, shuffled):
    stage.service(history=60)
    stage.service("cart-api", history=60)
    stage.now = stage.at(2)
    story = sorted(path.stem for path in PAYLOADS.glob("hand-0[1-8]*"))

    for name in random.Random(days).sample(story * 2, 16) if shuffled else story:
        deliver(stage, name, stretch=1, start=stage.start + days * DAY)
    stage.wait(20, step=20)

    assert sorted(card.text.split(": recovered")[0] for card in stage.slack.cards) == [
        "🟢 cart-api",
        "🟢 checkout-api",
    ]
    assert len(stage.slack.notifications) <= 3


@on_sqlite
@pytest.mark.parametrize("errors", [(), [(-30, 60, 0.4)]])
def test_an_old_page_and_its_resolved_do_not_swallow_a_new_page(stage, errors):
    stage.service(errors=errors, history=300)

    stage.fire(started=-180)
    stage.fire(started=-180, ended=-120)
    stage.fire()

    old, new = stage.slack.cards
    assert "PAGE" in new.text and "PAGE" not in old.text


def test_a_page_filed_just_as_its_incident_is_closed_gets_a_card_of_its_own(stage):
    stage.service(history=60)
    stage.fire(started=-10, ended=-5)
    db, body = stage.env.db, json.dumps(webhook([{"service": "checkout-api"}], stage.now))
    alerts.store(db, Webhook.parse(body).alerts(stage.now)[0])
    alerts.file(db, {1: alerts.unread(db, 10)})

    incidents.close(db, 1, stage.now, "false alarm")
    stage.wait(2)

    closed, new = stage.slack.cards
    assert "closed" in closed.text and "PAGE" in new.text


def test_an_alert_that_goes_on_repeating_after_a_resolved_is_firing_again(stage):
    stage.service(history=60)
    stage.fire(ended=0)

    for minute in (4, 8, 12):
        stage.now = stage.at(minute)
        stage.fire()

    assert "PAGE" in stage.slack.cards[0].text


@on_sqlite
def test_traffic_that_stops_is_no_recovery(stage):
    stage.service(errors=[(-20, 0, 0.4)], history=60, traffic_until=0)
    stage.fire()

    stage.now = stage.at(8)
    stage.fire(ended=7)

    text = stage.slack.cards[0].text
    assert "no requests are arriving. This is not a confirmed recovery" in text
    assert "check that checkout-api is up" in text
    assert "at this rate" not in text


@on_sqlite
def test_a_persons_alert_about_an_agent_is_about_its_runs(stage):
    stage.config["agents"] = [{"name": "nightly-report", "budget": 3}]

    stage.fire("nightly-report")

    [card] = stage.slack.cards
    assert "PAGE nightly-report" in card.text and "No run has ended" in card.text


def test_an_alert_with_no_service_label(stage):
    stage.service()

    deliver(stage, "bare-no-service-label")

    [card] = stage.slack.cards
    assert "PAGE SeedFastBurn: alert firing, but it matches no SLO" in card.text


def test_truncated_alerts_are_not_passed_over_in_silence(stage):
    stage.service()
    stage.now = stage.at(95)

    deliver(stage, "hand-09-truncated-firing")
    stage.now = stage.at(105)
    deliver(stage, "hand-09-truncated-resolved")

    assert sum("left 7 alerts out" in card.text for card in stage.slack.cards) == 1


def test_ten_services_in_one_body_are_one_storm(stage):
    stage.service("unrelated-api")
    stage.now = stage.at(105)

    deliver(stage, "hand-10-ten-services")
    stage.wait(1)

    [storm] = stage.slack.cards
    assert "10 services began failing" in storm.text
    assert len(stage.slack.thread(storm)) == 10


def test_resolved_is_not_recovered_while_errors_are_up(stage):
    stage.bad_deploy(until=10)
    stage.fire()
    [card] = stage.slack.cards

    stage.wait(2)
    stage.fire(ended=2)
    assert "alert cleared, but still" in card.text
    stage.wait(20, step=2)

    assert "recovered 02:10 UTC after 33 min. 132 failed" in card.text
    assert stage.slack.notifications == [card]


def test_firing_that_arrives_after_its_resolved_changes_nothing(stage):
    stage.service(errors=[(-30, -10, 0.4)])

    stage.fire(started=-28, ended=-5)
    stage.fire(started=-28)

    [card] = stage.slack.cards
    assert "recovered" in card.text


@pytest.mark.parametrize("resolved_arrives", [True, False])
def test_a_page_an_hour_after_recovery_is_a_new_incident(stage, resolved_arrives):
    stage.service(errors=[(-20, 5, 0.4), (80, 200, 0.4)])
    stage.fire()
    stage.wait(15, step=5)
    if resolved_arrives:
        stage.fire(ended=11)
    stage.wait(75, step=15)

    stage.fire(started=90)

    old, new = stage.slack.cards
    assert "PAGE" in new.text and "INC-2" in new.text
    assert "recovered" in old.text


def test_a_burn_that_gets_worse_is_escalated_with_no_new_alert(stage):
    stage.service(errors=[(-120, 5, 0.025), (5, 60, 0.8)])
    stage.fire(severity="ticket")

    stage.wait(30, step=5)

    card, escalation = stage.slack.notifications
    assert escalation.thread == card.ts
    assert "Worse. 🔴 PAGE" in escalation.text


def test_grafanas_webhook(stage):
    stage.bad_deploy()
    alert = {
        "status": "firing",
        "labels": {
            "alertname": "Checkout burn",
            "grafana_folder": "SLOs",
            "app": "checkout-api",
            "severity": "Critical",
        },
        "annotations": {},
        "startsAt": stage.now.isoformat(),
        "endsAt": "0001-01-01T00:00:00Z",
        "values": None,
        "silenceURL": "https://grafana.example.com/alerting/silence/new",
    }

    stage.post(
        "/alerts", json={"version": "1", "orgId": 1, "state": "alerting", "title": "x", "alerts": [alert]}
    )

    [card] = stage.slack.cards
    assert "PAGE checkout-api" in card.text


def test_open_note_show_and_list(stage):
    stage.service()
    assert "No incident is open" in stage.command("/incident").text
    assert "Did you mean checkout-api?" in stage.command("/incident open chekout-api").text

    stage.command("/incident open checkout-api carts are <empty>")
    stage.command("/incident note rolled back & watching")

    [card] = stage.slack.cards
    assert "checkout-api: carts are <empty>" in card.text
    assert f"<@{USER}> noted: rolled back & watching" in stage.command("/incident show inc-1").text
    assert "INC-1 checkout-api" in stage.command("/incident").text
    assert "There is no INC-9" in stage.command("/incident note INC-9 hello").text


@on_sqlite
def test_opening_takes_the_slo_that_is_named_or_else_the_one_burning_fastest(stage):
    stage.service(slo="lenient", objective=90, errors=[(-20, 60, 0.4)], history=60)
    stage.config["services"].append(stage.config["services"][0] | {"slo": "strict", "objective": 99.9})

    assert "checkout-api strict" in stage.command("/incident open checkout-api carts are empty").text
    assert "checkout-api lenient" in stage.command("/incident open checkout-api lenient slow").text


@on_sqlite
def test_what_the_numbers_never_saw_does_not_recover_by_itself(stage):
    stage.service(history=60)
    stage.command("/incident open checkout-api carts are empty")

    stage.now = stage.at(90)
    stage.command("/incident note still looking")

    assert "🔵 checkout-api: carts are empty" in stage.slack.cards[0].text


@on_sqlite
def test_a_budget_is_not_ok_to_ship_while_its_page_fires(stage):
    stage.service(history=60)
    stage.fire()

    assert "🔴 checkout-api: an alert is firing" in stage.command("/budget checkout-api").text


@on_sqlite
def test_recovery_is_in_the_timeline_once(stage):
    stage.bad_deploy(until=5, history=120)
    stage.fire()
    stage.now = stage.at(20)

    stage.fire(ended=20)
    stage.wait(80, step=20)

    assert stage.command("/incident show").text.count("Recovered") == 1


def test_commands_can_be_renamed(stage):
    stage.service()
    stage.config["slack"]["commands"] = {"incident": "/burn"}

    assert "No incident is open" in stage.command("/burn").text
    assert "/burn note" in stage.command("/budget help").text


def test_pruning_keeps_what_open_incidents_and_rules_need(stage):
    stage.service()
    for number in range(3):
        stage.now = stage.at(100 * number)
        stage.fire(started=100 * number, ended=100 * number)
    db = stage.env.db
    incidents.close(db, 1, stage.now, "rule")
    incidents.close(db, 2, stage.now, "duplicate")

    stage.now += stage.env.config.retention * 2
    upkeep.prune(stage.env)

    assert [bool(bundles.ids(db, id)) for id in (1, 2, 3)] == [True, False, True]


def test_a_long_page_keeps_each_change_of_verdict_but_not_every_triage(stage):
    stage.service(errors=[(-60, 20, 0.05), (20, 600, 0.4)])
    stage.fire(severity="ticket")
    stage.wait(130, step=10)

    kept = [bundles.get(stage.env.db, id) for id in bundles.ids(stage.env.db, 1)]
    verdicts = [bundle.verdict.computed for bundle in kept]
    assert verdicts[0] == "ticket" and kept[verdicts.index("page")].evidence.at <= stage.at(50)
    assert len(kept) < 10 and kept[-1].evidence.at == stage.now


def test_a_report_is_about_the_group_that_stands_out(stage):
    stage.service(errors=[(-60, 60, 0.02)], group_by=["route"])

    stage.command("/incident open checkout-api")

    assert "PAGE checkout-api (/api/v1/payment): 2% of requests failing" in stage.slack.cards[0].text


def test_an_incident_about_the_sum_of_the_groups_is_listed_with_each(stage):
    stage.service(group_by=["route"])

    stage.fire()

    assert "PAGE checkout-api: alert firing" in stage.slack.cards[0].text
    assert stage.command("/budget checkout-api").text.count("INC-1") == 3


@on_sqlite
def test_an_alert_with_no_group_label_is_judged_on_the_group_that_burns(stage):
    stage.service(errors=[(-20, 60, 0.4)], group_by=["route"], history=120, until=10)

    stage.fire()

    [card] = stage.slack.cards
    assert "PAGE checkout-api (/api/v1/payment): 40% of requests failing" in card.text
    budgets = stage.command("/budget checkout-api").text
    assert budgets.startswith("🔴 checkout-api (/api/v1/payment)") and budgets.count("🔴 checkout-api") == 1


def regions(stage, **errors):
    for region, periods in errors.items():
        stage.service(errors=periods, labels={"region": region}, group_by=["region"], history=120, until=60)
    del stage.config["services"][1:]


@pytest.mark.parametrize(("share_in_us", "name"), [(0.4, "checkout-api"), (0.01, "checkout-api (eu)")])
@on_sqlite
def test_groups_that_fail_alike_are_judged_together(stage, share_in_us, name):
    regions(stage, eu=[(-20, 60, 0.4)], us=[(-20, 60, share_in_us)])

    stage.fire()

    assert f"PAGE {name}: 4% of requests failing" in stage.slack.cards[0].text


def test_an_alert_with_no_group_label_follows_the_trouble_to_another_group(stage):
    regions(stage, eu=[(-20, 5, 0.4)], us=[(10, 60, 0.4)])
    stage.fire()

    stage.wait(20, step=4)

    first, second = stage.slack.cards
    assert "checkout-api (eu): recovered" in first.text and "PAGE checkout-api (us): 4%" in second.text


@on_sqlite
def test_an_incident_opened_by_hand_is_read_again(stage):
    stage.service(errors=[(5, 60, 0.8)], history=120, until=30, owners=["SONCALL"])
    stage.command("/incident open checkout-api carts are empty")
    [card] = stage.slack.cards
    assert "The numbers show nothing wrong" in card.text

    stage.wait(20, step=10)

    assert "PAGE checkout-api: 8% of requests failing" in card.text
    assert "SONCALL" in stage.slack.notifications[1].markup


@on_sqlite
def test_an_incident_opened_by_hand_says_when_its_data_stops(stage):
    stage.service(history=60, until=0)
    stage.command("/incident open checkout-api carts are empty")

    stage.wait(20, step=10)

    assert "I have no data" in stage.slack.cards[0].text


@on_sqlite
def test_a_card_keeps_no_numbers_of_an_slo_that_has_left_the_config(stage):
    stage.bad_deploy(until=30, history=120)
    stage.fire()
    stage.config["services"][0]["name"] = "till-api"
    stage.restart()

    stage.wait(2)

    [card] = stage.slack.cards
    assert "PAGE checkout-api: alert firing, but its SLO is no longer in my config" in card.text
    assert not any(old in card.text for old in ("%", "Burn:", "roll back", "Freeze"))


def test_an_alert_follows_its_slo_to_a_new_name(stage):
    stage.bad_deploy(until=30, history=120)
    stage.fire()
    stage.config["services"][0]["slo"] = "uptime"
    stage.restart()

    stage.wait(3)

    old, new = stage.slack.cards
    assert "a newer incident has taken over" in old.text and "%" not in old.text
    assert "PAGE checkout-api uptime: 4% of requests failing" in new.text


@on_sqlite
def test_unmatched_tickets_share_a_card_until_an_hour_passes_without_a_new_one(stage):
    stage.service(history=60)

    for minute, service in ((0, "a-host"), (50, "b-host"), (120, "c-host")):
        stage.now = stage.at(minute)
        stage.fire(service, severity="warning", started=minute)
    stage.fire("d-host", started=120)

    earlier, later, page = stage.slack.cards
    assert "a-host, b-host" in earlier.text and "TICKET c-host" in later.text and "PAGE d-host" in page.text


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_recovery_is_seen_across_staggered_scrapes_and_stale_series_are_none(stage):
    stage.service(errors=[(-4, 1, 1)], history=90, until=6)
    stage.fire()
    [card] = stage.slack.cards

    stage.wait(4, step=4)
    assert card.text.startswith("🟡 checkout-api: no errors in")

    stage.wait(12, step=12)
    assert "not a confirmed recovery" in card.text and stage.slack.notifications == [card]
