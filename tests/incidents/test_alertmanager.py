"""Catching up and silencing, on a real Alertmanager."""

import httpx
import pytest

from bot.demo import servers
from bot.incidents.receive import catch_up
from bot.incidents.store import incidents
from core.common.model import HOUR, MINUTE
from tests.support.person import USER
from tests.support.stage import webhook


@pytest.fixture
def alertmanager(stage, tmp_path):
    """Only alerts with an `slo` are routed to burnbot."""
    config = {
        "route": {"receiver": "pager", "routes": [{"matchers": ['slo=~".+"'], "receiver": "burnbot"}]},
        "receivers": [{"name": "pager"}, {"name": "burnbot"}],
    }
    stage.use_real_time()
    # Dense, because the real clock decides which side of a minute a failure falls on, and one in 20 shows.
    stage.service(errors=[(-20, 60, 0.4)], until=60, thin=False)
    with servers.alertmanager(tmp_path, config) as url, httpx.Client(base_url=f"{url}/api/v2") as api:
        stage.config["alertmanager"] = {"url": url}
        yield api


def raise_alerts(alertmanager, stage, *labels, ends=HOUR):
    body = webhook(labels, stage.now - 10 * MINUTE)
    alerts = [alert | {"endsAt": (stage.now + ends).isoformat()} for alert in body["alerts"]]
    alertmanager.post("/alerts", json=alerts).raise_for_status()
    return body


CHECKOUT = {"service": "checkout-api", "slo": "availability"}


def test_an_alert_whose_webhook_was_missed_gets_its_card(stage, alertmanager):
    body = raise_alerts(alertmanager, stage, CHECKOUT)
    raise_alerts(alertmanager, stage, {"service": "checkout-api", "alertname": "PodRestarting"})

    stage.wait(1, catch_up)
    [card] = stage.slack.cards
    stage.post("/alerts", json=body)

    assert stage.slack.notifications == [card]
    assert "PAGE checkout-api" in card.text
    story = stage.command("/incident show").text
    assert story.count("fired (page)") == 1 and "PodRestarting" not in story


def test_a_truncated_webhook_fetches_the_rest(stage, alertmanager):
    body = raise_alerts(alertmanager, stage, CHECKOUT, {"service": "cart-api", "slo": "availability"})

    stage.post("/alerts", json=body | {"alerts": body["alerts"][:1], "truncatedAlerts": 1})

    assert sorted(card.text.split(":")[0] for card in stage.slack.cards) == [
        "🔴 PAGE cart-api",
        "🔴 PAGE checkout-api",
    ]


def test_a_lost_resolved_is_noticed(stage, alertmanager):
    stage.post("/alerts", json=raise_alerts(alertmanager, stage, CHECKOUT, ends=-MINUTE))

    stage.wait(8, catch_up)

    assert "alert cleared, but still" in stage.slack.cards[0].text


def test_silence_is_confirmed_made_in_alertmanager_and_not_called_recovery(stage, alertmanager):
    stage.post("/alerts", json=raise_alerts(alertmanager, stage, CHECKOUT))
    [card] = stage.slack.cards

    form = stage.click(card, "Silence")
    assert alertmanager.get("/silences").json() == []
    stage.submit(form, minutes="30")
    stage.submit(form, minutes="30")
    stage.wait(1, catch_up)

    [silence] = alertmanager.get("/silences").json()
    assert silence["createdBy"] == "oncall"
    assert alertmanager.get("/alerts").json()[0]["status"]["silencedBy"] == [silence["id"]]
    assert "alert silenced, not resolved. 4% of requests failing" in card.text
    assert f"<@{USER}> silenced it until" in stage.command("/incident show").text

    alertmanager.delete(f"/silence/{silence['id']}").raise_for_status()
    stage.wait(1, catch_up)
    assert "PAGE checkout-api" in card.text


def test_the_form_and_the_reply_name_each_service_that_is_silenced(stage, alertmanager):
    cart = {"service": "cart-api", "slo": "availability"}
    stage.post("/alerts", json=raise_alerts(alertmanager, stage, CHECKOUT, cart))
    lead, part = sorted(incidents.unclosed(stage.env.db), key=lambda incident: incident.service, reverse=True)
    incidents.change(stage.env.db, [part.id], part_of=lead.id)
    [card] = (card for card in stage.slack.cards if "PAGE checkout-api" in card.text)

    form = stage.click(card, "Silence")

    assert "cart-api, checkout-api" in str(form)
    assert "cart-api, checkout-api" in stage.submit(form, minutes="30").text


def test_only_the_named_people_may_silence(stage, alertmanager):
    stage.config["slack"]["may_silence"] = ["SLEADS"]
    stage.slack.groups["SLEADS"] = ["ULEAD"]
    stage.post("/alerts", json=raise_alerts(alertmanager, stage, CHECKOUT))
    [card] = stage.slack.cards

    assert "Sorry" in stage.click(card, "Silence").text
    assert stage.click(card, "Silence", user="ULEAD")["type"] == "modal"
    assert "asked to silence it, and may not" in stage.command("/incident show").text


def test_a_silenced_alert_that_clears_and_fires_again_is_followed(stage, alertmanager):
    stage.post("/alerts", json=raise_alerts(alertmanager, stage, CHECKOUT))
    [card] = stage.slack.cards
    stage.submit(stage.click(card, "Silence"), minutes="30")
    cleared = webhook([CHECKOUT], stage.now - 10 * MINUTE, stage.now - 2 * MINUTE)
    alertmanager.post("/alerts", json=cleared["alerts"]).raise_for_status()
    stage.post("/alerts", json=cleared)
    assert "alert cleared" in card.text

    [again] = webhook([CHECKOUT], stage.now - MINUTE)["alerts"]
    alertmanager.post("/alerts", json=[again | {"endsAt": (stage.now + HOUR).isoformat()}]).raise_for_status()
    stage.wait(1, catch_up)

    assert card.text.startswith("🔕") and stage.slack.notifications == [card]
    assert incidents.alerting_services(stage.env.db) == {"checkout-api"}
