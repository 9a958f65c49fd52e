"""Services that begin together."""

import pytest

from bot.incidents import intake, update
from bot.incidents.store import incidents
from bot.incidents.views import storm as storm_views
from bot.render import markdown
from bot.triage.store import bundles
from tests.support.person import CHANNEL
from tests.support.stage import webhook

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def test_a_storm_names_the_first_and_what_they_share(stage):
    for name, onset in (("cart-api", -20), ("orders-api", -22), ("search-api", -19)):
        stage.service(name, errors=[(onset, 10, 0.4)])

    stage.fire("cart-api", "orders-api", "search-api")

    [storm] = stage.slack.cards
    assert "PAGE 3 services began failing within 3 min of 01:38" in storm.text
    assert "First: orders-api" in storm.text
    assert "route=/api/v1/payment in 3 of them" in storm.text
    assert "freeze" not in storm.text.lower()
    assert sorted(detail.text.split(":")[0] for detail in stage.slack.thread(storm)) == [
        f"🔴 PAGE {name}" for name in ("cart-api", "orders-api", "search-api")
    ]

    stage.now = stage.at(20)
    stage.fire("cart-api", "orders-api", "search-api", ended=16)
    assert "have recovered" in storm.text


def test_posted_cards_stay_and_owners_hear_in_their_own_channel(stage):
    stage.service("cart-api", errors=[(-20, 60, 0.4)])
    stage.service("orders-api", errors=[(-20, 60, 0.4)], channel="CORDERS", owners=["SORDERS"])
    stage.service("search-api", errors=[(-20, 60, 0.4)], owners=["SSEARCH"])
    stage.fire("cart-api")

    stage.wait(1)
    stage.fire("orders-api", "search-api", started=1)

    early, storm = (card for card in stage.slack.cards if card.channel == CHANNEL)
    [own] = (card for card in stage.slack.cards if card.channel == "CORDERS")
    assert "PAGE cart-api" in early.text and "PAGE orders-api" in own.text
    assert len(stage.slack.thread(storm)) == 3
    for owner in ("SORDERS", "SSEARCH"):
        assert sum(owner in message.markup for message in stage.slack.messages) == 1


@on_sqlite
def test_services_that_begin_apart_are_no_storm(stage):
    stage.service()

    for number, name in enumerate(("a-api", "b-api", "c-api")):
        stage.now = stage.at(10 * number)
        stage.fire(name, started=10 * number)

    assert [card.text.split(":")[0] for card in stage.slack.cards] == [f"🔴 PAGE {n}-api" for n in "abc"]


@on_sqlite
def test_a_large_storm_keeps_to_slacks_rate_and_drops_nothing(stage):
    stage.slack.limit_rate = True

    stage.fire(*owned_services(stage, [f"svc-{number}" for number in range(60)]))

    [storm] = stage.slack.cards
    assert len(stage.slack.thread(storm)) == 60
    assert not stage.slack.rate_limited


def owned_services(stage, names, **settings):
    """With no data, each verdict is its alert's own."""
    sli = {"total": "absent_total", "bad": 'absent_total{status="500"}'}
    stage.config["services"] += [{"name": name, "objective": 99.9, "sli": sli} | settings for name in names]
    return names


def test_a_storm_that_escalates_tells_the_channel_and_its_owner_once(stage):
    names = owned_services(stage, ["a-api", "b-api", "c-api", "d-api"], owners=["SONCALL"])
    stage.fire(*names, severity="ticket")

    stage.now = stage.at(10)
    stage.fire(*names, started=10)

    storm, worse = stage.slack.notifications
    assert "PAGE 4 services" in storm.text and "Worse. 🔴 PAGE" in worse.text
    assert sum("SONCALL" in str(message.first_body) for message in stage.slack.messages) == 1


def test_the_owner_of_many_is_mentioned_once(stage):
    stage.fire(*owned_services(stage, ["a-api", "b-api", "c-api"], owners=["SONCALL"]))

    assert sum("SONCALL" in message.markup for message in stage.slack.messages) == 1


def test_a_page_that_joins_a_storm_of_tickets_is_not_silent(stage):
    owned_services(stage, ["a-api", "b-api", "c-api", "d-api"])
    stage.fire("a-api", "b-api", "c-api", severity="ticket")

    stage.now = stage.at(2)
    stage.fire("d-api", started=2)

    storm, worse = stage.slack.notifications
    assert "PAGE d-api, among 4 services" in storm.text and "PAGE d-api" in worse.text


@on_sqlite
def test_a_late_joiner_finds_the_storm_after_its_first_has_recovered(stage):
    stage.service("a-api", history=60)
    owned_services(stage, ["b-api", "c-api", "d-api"])
    stage.fire("a-api", started=-1)
    stage.fire("b-api", "c-api")
    stage.fire("a-api", started=-1, ended=0)

    stage.now = stage.at(2)
    stage.fire("d-api", started=2)

    _, storm = stage.slack.cards
    assert "4 services" in storm.text and "Over: a-api" in storm.text


@on_sqlite
def test_a_storm_whose_errors_have_stopped_says_so_before_its_alerts_clear(stage):
    for name in (names := ["a-api", "b-api", "c-api"]):
        stage.service(name, errors=[(-20, 0, 0.4)])
    stage.fire(*names)

    stage.wait(3)

    [storm] = stage.slack.cards
    assert storm.text.startswith("🟡") and "not confirmed" not in storm.text
    assert "Errors have stopped: a-api, b-api, c-api" in storm.text


@on_sqlite
def test_a_storm_does_not_recover_unseen(stage):
    names = owned_services(stage, ["a-api", "b-api", "c-api"])
    stage.fire(*names)
    stage.fire(*names, ended=0)

    stage.now = stage.at(90)
    stage.fire(*names, started=90)

    old, new = stage.slack.cards
    assert "Recovery is not confirmed for 3" in old.text and "PAGE 3 services" in new.text


@on_sqlite
def test_with_no_default_channel_the_storm_goes_to_a_members(stage):
    del stage.config["slack"]["channel"]
    owned_services(stage, ["a-api", "b-api"])
    owned_services(stage, ["c-api"], channel="CTEAM")

    stage.fire("a-api", "b-api", started=-1)
    stage.fire("c-api")

    [storm] = stage.slack.cards
    assert storm.channel == "CTEAM" and len(stage.slack.thread(storm)) == 3


@on_sqlite
def test_a_page_is_posted_ahead_of_a_storm_of_tickets(stage):
    tickets = owned_services(stage, [f"svc-{number}" for number in range(30)])
    owned_services(stage, ["checkout-api"], owners=["SONCALL"])
    body = webhook([{"service": name} for name in tickets], stage.start, severity="ticket")
    body["alerts"] += webhook([{"service": "checkout-api"}], stage.start)["alerts"]

    stage.post("/alerts", json=body)
    stage.wait(5)

    [storm] = stage.slack.cards
    assert "PAGE checkout-api, among 31 services" in storm.first_body["text"]
    assert "SONCALL" in stage.slack.thread(storm)[0].markup and len(stage.slack.thread(storm)) == 31


@pytest.mark.parametrize("batch", [500, 55], ids=["all fit in a batch", "more than a batch"])
def test_a_page_waits_for_none_of_the_tickets_ahead_of_it(stage, monkeypatch, batch):
    tickets = owned_services(stage, [f"svc-{number}" for number in range(60)])
    owned_services(stage, ["checkout-api"])
    opened, open_incident = [], incidents.open

    def open_and_hear_a_page(db, service, *args, **kwargs):
        opened.append(service)
        if len(opened) == 3:
            stage.post("/alerts", json=webhook([{"service": "checkout-api"}], stage.now))
        return open_incident(db, service, *args, **kwargs)

    monkeypatch.setattr(intake, "_BATCH", batch)
    monkeypatch.setattr(incidents, "open", open_and_hear_a_page)
    monkeypatch.setattr(stage.env.jobs, "enqueue", lambda *_: None)
    monkeypatch.setattr(update, "enqueue", lambda _, id: updated.append(id))
    updated = []
    stage.post(
        "/alerts", json=webhook([{"service": name} for name in tickets], stage.at(-5), severity="ticket")
    )

    intake.file_unread(stage.env)
    intake.file_unread(stage.env)

    assert opened[3:] == ["checkout-api"] and len(updated) == 4


@on_sqlite
def test_a_storm_of_pages_that_match_nothing_does_not_bury_one_that_does(stage):
    owned_services(stage, ["checkout-api"])
    stage.fire("a-host", "b-host", "c-host")

    stage.fire()

    storm, card = stage.slack.cards
    assert "3 services" in storm.text and "PAGE checkout-api" in card.text


@on_sqlite
def test_a_deleted_storm_card_comes_back_only_for_a_page(stage):
    names = owned_services(stage, ["a-api", "b-api", "c-api"], owners=["SONCALL"])
    stage.fire(*names, severity="ticket")
    stage.slack.messages.clear()
    stage.wait(3)
    assert not stage.slack.messages

    stage.fire("a-api", started=3)

    [storm] = stage.slack.cards
    assert "PAGE a-api, among 3" in storm.text
    assert sum("SONCALL" in reply.markup for reply in stage.slack.thread(storm)) == 1


@on_sqlite
def test_while_the_workers_are_behind_only_pages_join_their_queue(stage):
    owned_services(stage, ["a-api", "b-api"])
    stage.env.jobs.backlog = lambda _: 100
    stage.fire("a-api", severity="ticket")
    stage.fire("b-api")
    stage.wait(1)
    assert [card.text.split(":")[0] for card in stage.slack.cards] == ["🔴 PAGE b-api"]

    stage.env.jobs.backlog = lambda _: 0
    stage.wait(1)

    assert "TICKET a-api" in stage.slack.cards[1].text


@on_sqlite
def test_a_storms_notice_has_a_service_a_number_and_what_to_do(stage):
    names = ["a-api", "b-api", "c-api"]
    for name in names:
        stage.service(name, errors=[(-10, 5, 1)], history=90, until=5)
    stage.fire(*names)
    members = incidents.all_current(stage.env.db)
    causes = {member.id: bundles.get(stage.env.db, member.progress.cause_bundle_id) for member in members}

    notice = markdown.render(storm_views.notice(members, causes))

    assert "among 3 services" in notice and "-api: 10% of requests failing" in notice
    assert "look for what they all depend on" in notice


@on_sqlite
def test_a_service_that_has_recovered_does_not_make_a_storm_of_two_others(stage):
    for name, errors in (("a-api", (-4, 0, 1)), ("b-api", (2, 9, 1)), ("c-api", (2, 9, 1))):
        stage.service(name, errors=[errors], history=90, until=9)
    stage.fire("a-api")
    stage.wait(4)

    stage.fire("b-api", "c-api", started=4)

    assert sorted(card.text[:12] for card in stage.slack.cards) == [
        "🔴 PAGE b-api",
        "🔴 PAGE c-api",
        "🟡 a-api: no ",
    ]


@on_sqlite
def test_a_storm_says_when_it_has_no_data(stage):
    for name in (names := ["a-api", "b-api", "c-api"]):
        stage.service(name, errors=[(-20, 20, 0.4)], history=90, until=1 if name == "a-api" else 20)
    stage.fire(*names)

    stage.wait(8, step=2)

    [storm] = stage.slack.cards
    assert "Failing: b-api, c-api" in storm.text and "I have no data: a-api" in storm.text
