"""Two outages with 35 clean seconds between them, of which no whole minute shows. Times are in seconds."""

from datetime import timedelta

import numpy as np
import pytest

from bot.demo import tsdb
from bot.incidents.store import incidents
from bot.triage.gather import examine
from core.triage.bundle import Bundle
from core.triage.decide import decide
from tests.support.stage import on_two_replicas

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

SECONDS = np.arange(-3600, 600)
FIRST, SECOND = (-175, 100), (135, 600)


def at(stage, second):
    return stage.start + timedelta(seconds=second)


def serve(stage, name, outages, **settings):
    """Each route has ten requests a second, of which half fail during its outages."""
    start, series = stage.start.timestamp(), []
    for route, spans in outages.items():
        failed = sum((5 * (SECONDS.clip(*span) - span[0]) for span in spans), 0 * SECONDS)
        for status, counter in {"200": 10 * (SECONDS - SECONDS[0]) - failed, "500": failed}.items():
            labels = {"__name__": "requests_total", "app": name, "stage": stage.id}
            series += on_two_replicas(
                labels | {"route": route, "status": status}, start + SECONDS, counter, start
            )
    tsdb.write(stage.prometheus, series)
    total = f'requests_total{{app="{name}",stage="{stage.id}"}}'
    sli = {"total": total, "bad": total.replace("}", ',status="500"}')}
    stage.config["services"].append({"name": name, "objective": 99.9, "sli": sli} | settings)


def deploy(stage, version, second, service="checkout-api"):
    body = {"service": service, "version": version, "deployed_at": at(stage, second).isoformat()}
    stage.post("/deploys", json=body)


def flag(stage, second, service="checkout-api"):
    body = {"service": service, "kind": "flag", "name": "new_cart", "at": at(stage, second).isoformat()}
    stage.post("/changes", json=body)


def wait_until(stage, second):
    stage.wait((at(stage, second) - stage.now).total_seconds() / 60, step=1 / 6)


def first_outage_rolled_back(stage, second_in="checkout-api"):
    """v2 breaks /pay. The second outage is of /cart, in the service itself or in a callee."""
    callees = [] if second_in == "checkout-api" else [second_in]
    serve(stage, "checkout-api", {"/pay": [FIRST], "/cart": [SECOND]}, depends_on=callees)
    for callee in callees:
        serve(stage, callee, {"/items": [SECOND]})
    deploy(stage, "v1", -3000)
    deploy(stage, "v2", -180)
    stage.fire()
    stage.now = at(stage, 90)
    wait_until(stage, 98)
    deploy(stage, "v1", 98)


@pytest.mark.parametrize("second_in", ["checkout-api", "cart"])
@pytest.mark.parametrize("is_watched", [True, False], ids=["watched", "no triage in the lull"])
def test_the_outage_after_a_lull_has_its_own_card_onset_and_order(stage, second_in, is_watched):
    first_outage_rolled_back(stage, second_in)
    if is_watched:
        wait_until(stage, 134)
    else:
        stage.now = at(stage, 190)
    flag(stage, 134, second_in)

    wait_until(stage, 220)

    first, second = stage.slack.notifications
    assert "back checkout-api from v2 to v1" in first.first_body["text"]
    assert "This outage ended 02:01 UTC after 5 min" in first.text and "Do now" not in first.text
    assert f"Do now: turn new_cart back in {second_in}" in second.first_body["text"]
    assert "errors began 02:02 UTC" in second.text
    assert incidents.unclosed(stage.env.db)[0].progress.phase == "recovered"
    said = "\n".join(message.text for message in stage.slack.messages)
    assert "withdrawn" not in said and "it was not v2" not in said


def test_an_incident_that_was_opened_after_a_lull_is_not_ended_by_it(stage):
    serve(stage, "checkout-api", {"/pay": [FIRST], "/cart": [SECOND]})
    stage.now = at(stage, 150)  # too soon to see the lull, so the first onset is that of the first outage
    for version, second in (("v1", -3000), ("v2", -180), ("v1", 98)):
        deploy(stage, version, second)
    flag(stage, 134)
    stage.fire(started=2.5)

    wait_until(stage, 220)

    [card] = stage.slack.cards
    assert card.text.startswith("🔴") and "Do now: turn new_cart back" in card.text
    assert "errors began 02:02 UTC" in card.text


def test_a_bundle_with_a_lull_replays_from_json(stage):
    serve(stage, "checkout-api", {"/pay": [FIRST], "/cart": [SECOND]})
    stage.now = at(stage, 220)
    bundle = examine(stage.env, stage.env.config.slos[0])

    stored = Bundle.model_validate_json(bundle.model_dump_json())

    [lull] = stored.readings.lulls
    assert (lull.start, lull.end) == (at(stage, 105).timestamp(), at(stage, 135).timestamp())
    assert decide(stored.subject, stored.readings).evidence.cause.onset == at(stage, 135)
