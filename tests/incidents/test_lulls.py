"""Two outages with 35 clean seconds between them, of which no whole minute shows. Times are in seconds."""

from datetime import timedelta
from threading import Event

import numpy as np
import pytest

from bot.budgets import rounds
from bot.demo import tsdb
from bot.incidents.store import incidents
from bot.incidents.views import card as card_views
from bot.triage.gather import examine, investigate
from core.budgets.lulls import Span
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


def test_the_first_card_is_never_green_once_the_next_outage_has_begun(stage, monkeypatch):
    first_outage_rolled_back(stage, "checkout-api")
    wait_until(stage, 134)
    flag(stage, 134, "checkout-api")
    drawn, draw = [], card_views.headline
    monkeypatch.setattr(card_views, "headline", lambda card: drawn.append(draw(card)) or drawn[-1])

    wait_until(stage, 220)

    signs = {parts[0][0] for parts in drawn}
    assert "⚪" in signs and "🟢" not in signs
    assert "/archives/" in stage.slack.notifications[0].markup.splitlines()[0]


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


@pytest.fixture
def many_series(monkeypatch):
    """So many that one read takes in only the last six minutes of scrapes."""
    monkeypatch.setattr(rounds, "_MOST_SAMPLES", 1)


def test_a_service_with_many_series_keeps_its_lull_and_its_order(stage, many_series):
    first_outage_rolled_back(stage)
    stage.now = at(stage, 190)
    flag(stage, 134)

    stage.wait(6.5)

    _, second = stage.slack.notifications
    assert "Do now: turn new_cart back" in second.text and "errors began 02:02 UTC" in second.text
    [lull] = examine(stage.env, stage.env.config.slos[0]).readings.lulls
    assert lull == (at(stage, 105).timestamp(), at(stage, 135).timestamp())


def test_rounds_that_are_joined_from_memory_equal_those_read_at_once(stage, monkeypatch):
    serve(stage, "checkout-api", {"/pay": [FIRST], "/cart": [SECOND]})

    def read_until(second):
        stage.now = at(stage, second)
        span = Span(at(stage, -180).timestamp(), stage.now.timestamp())
        return rounds.read_rounds(stage.env, stage.env.config.slos[0], span, span.end)

    at_once = read_until(540)
    stage.restart()
    monkeypatch.setattr(rounds, "_MOST_SAMPLES", 1)

    *_, joined = map(read_until, (120, 250, 400, 540))

    assert [*joined.edges] == [*at_once.edges] and len(joined.bad) == 12 * 4
    np.testing.assert_allclose([joined.total, joined.bad], [at_once.total, at_once.bad], atol=0.01)
    stage.restart()
    assert len(read_until(540).bad) == 6 * 4  # all that it has without the memory


def test_a_fault_that_pauses_with_its_deploy_in_place_is_not_blamed_on_a_flag_flipped_in_the_pause(stage):
    serve(stage, "checkout-api", {"/pay": [FIRST, SECOND], "/cart": []})
    stage.now = at(stage, 220)
    deploy(stage, "v1", -3000)
    deploy(stage, "v2", -180)
    flag(stage, 110)

    bundle = examine(stage.env, stage.env.config.slos[0])

    cause = bundle.evidence.cause
    assert len(bundle.readings.lulls) == 1
    assert (cause.change.name, cause.onset, cause.earlier_ended_at) == ("v2", at(stage, -180), None)


def test_a_slow_read_of_the_scrapes_leaves_time_for_the_breakdown_and_the_calls(stage, monkeypatch):
    serve(stage, "checkout-api", {"/pay": [FIRST], "/cart": [SECOND]}, depends_on=["cart"])
    serve(stage, "cart", {"/items": [SECOND]})
    stage.now, is_over = at(stage, 220), Event()
    monkeypatch.setattr("bot.triage.cause_readings.read_rounds", lambda *_: is_over.wait() and None)
    monkeypatch.setattr("bot.triage.cause_readings._SHARE_FOR_LULLS", 0.001)  # of the stage's whole minute

    try:
        readings = investigate(stage.env, stage.env.config.slos[0], with_deadline=True).readings
    finally:
        is_over.set()

    assert (readings.lulls, readings.calls_unread) == ((), ())
    assert {labels["route"] for labels in readings.breakdown.labels} == {"/pay", "/cart"}
    assert {*readings.calls.services} == {"checkout-api", "cart"}


def cause_at(stage, second):
    stage.now = at(stage, second)
    return examine(stage.env, stage.env.config.slos[0]).evidence.cause


def test_a_harmless_change_beside_the_first_deploy_does_not_join_two_outages(stage):
    serve(stage, "checkout-api", {"/pay": [FIRST, SECOND], "/cart": []})
    stage.now = at(stage, 140)
    for version, second in (("v1", -3000), ("v2", -180), ("v1", 98)):
        deploy(stage, version, second)
    config = {"kind": "config", "name": "log_level", "at": at(stage, -200).isoformat()}
    stage.post("/changes", json={"service": "checkout-api"} | config)
    flag(stage, 134)

    assert cause_at(stage, 220).change.name == "new_cart"


def test_turning_a_flag_back_is_not_blamed_for_errors_that_follow_at_once(stage):
    serve(stage, "checkout-api", {"/pay": [(-55, 10)], "/cart": [(12, 600)], "/help": [(12, 600)]})
    stage.now = at(stage, 20)
    flag(stage, -121)
    flag(stage, 9)

    suspect = cause_at(stage, 100).suspect

    assert suspect.action != "undo"
