"""Services that begin together."""

from tests.person import CHANNEL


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


def test_services_that_begin_apart_are_no_storm(stage):
    stage.service()

    for number, name in enumerate(("a-api", "b-api", "c-api")):
        stage.now = stage.at(10 * number)
        stage.fire(name, started=10 * number)

    assert [card.text.split(":")[0] for card in stage.slack.cards] == [f"🔴 PAGE {n}-api" for n in "abc"]


def test_a_large_storm_keeps_to_slacks_rate_and_drops_nothing(stage):
    stage.service()
    stage.slack.limit_rate = True

    stage.fire(*(f"svc-{number}" for number in range(60)))

    [storm] = stage.slack.cards
    assert len(stage.slack.thread(storm)) == 60
    assert not stage.slack.rate_limited
