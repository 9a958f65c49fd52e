"""One card for each incident, from first alert to recovery."""

import json
from datetime import datetime
from pathlib import Path

import pytest

from bot.flows import upkeep
from bot.store import bundles, incidents
from tests.person import USER

PAYLOADS = Path(__file__).parents[2] / "fixtures" / "payloads"


def deliver(stage, name):
    """A captured webhook, moved to the stage's day with each of its seconds stretched to a minute."""
    body = json.loads((PAYLOADS / f"{name}.json").read_text())
    for alert in body["alerts"]:
        for field in ("startsAt", "endsAt") if alert["status"] == "resolved" else ("startsAt",):
            since = datetime.fromisoformat(alert[field]) - datetime.fromisoformat("2027-01-01T09:31:08Z")
            alert[field] = stage.at(int(since.total_seconds())).isoformat()
    stage.post("/alerts", json=body)


def test_a_whole_night_is_one_card_and_at_most_three_notifications(stage):
    flaps = range(90, 90 + 12 * 15, 15)
    errors = [(-120, 30, 0.025), (30, 60, 0.5), *((start, start + 5, 0.5) for start in flaps)]
    stage.service(errors=errors, owners=["SONCALL"])

    stage.fire(severity="ticket")
    [card] = stage.slack.cards
    assert "TICKET" in card.text and "subteam" not in card.markup
    stage.wait(45, step=15)
    stage.fire(started=45)
    assert "PAGE" in card.text
    stage.wait(25, step=5)
    stage.fire(started=45, ended=66)
    for number, start in enumerate(flaps):
        stage.now = stage.at(start + 3)
        stage.fire(started=start + 2)
        if number == 6:
            stage.restart()
        stage.wait(8, step=8)
        stage.fire(started=start + 2, ended=start + 10)
    stage.fire(severity="ticket", ended=flaps[-1] + 10)
    assert "flapping, 13 times" in card.text
    stage.wait(20, step=5)

    assert stage.slack.cards == [card]
    assert "🟢 checkout-api: recovered" in card.text
    assert 2 <= len(stage.slack.notifications) <= 3
    assert "<!subteam^SONCALL>" in stage.slack.notifications[1].markup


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
    stage.service()
    stage.now = stage.at(105)

    deliver(stage, "hand-10-ten-services")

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

    assert "recovered 02:10 UTC after 33 min. 7,9" in card.text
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
