"""From an alert to its card."""

import json
from copy import copy

import pytest

from bot import app
from bot.db import dead_letters
from bot.demo.servers import free_port
from bot.slack import store as messages
from bot.triage.store import bundles
from core.common.masking import MASK
from tests.support.fakes.server import Reply
from tests.support.person import CHANNEL, SHADOW_CHANNEL, USER


def test_a_bad_deploy_gets_a_card_with_the_verdict_and_its_evidence(stage):
    stage.bad_deploy(owners=["SONCALL"], runbook="https://runbooks.example.com/checkout")

    stage.fire()

    [card] = stage.slack.cards
    assert card.channel == CHANNEL
    assert card.body["text"].startswith("🔴 PAGE checkout-api: 4% of requests failing, 23 min")
    assert "v2.41.0 to v2.40.3" in card.text
    assert "/api/v1/payment 500s" in card.text
    assert "Freeze: recommended" in card.text
    assert "<!subteam^SONCALL>" in card.markup
    assert card.buttons["Graph"]["url"].startswith(stage.prometheus)
    assert card.buttons["Runbook"]["selected_option"]["url"] == "https://runbooks.example.com/checkout"
    assert any(block["type"] == "data_visualization" for block in card.body["blocks"])
    [sources] = stage.slack.thread(card)
    assert "Query" in sources.text


def test_an_alert_that_matches_no_slo_still_gets_a_card(stage):
    stage.service()

    stage.fire("billing-api")

    [card] = stage.slack.cards
    assert "PAGE billing-api: alert firing, but it matches no SLO" in card.text


def test_with_prometheus_down_the_page_is_treated_as_real(stage):
    stage.service()
    stage.config["prometheus"] = {"url": f"http://127.0.0.1:{free_port()}"}

    stage.fire()

    [card] = stage.slack.cards
    assert "PAGE checkout-api: alert firing, but I have no data" in card.text
    assert "Treat the page as real" in card.text


def test_calm_numbers_do_not_lower_the_alert(stage):
    stage.service()

    stage.fire()

    [card] = stage.slack.cards
    assert "PAGE checkout-api: alert firing, but the SLO is not burning" in card.text
    assert "the alert says page, the numbers say note" in card.text
    [sources] = stage.slack.thread(card)
    assert "By the numbers: note: the budget will last. The alert's page stands" in sources.text


def test_with_no_label_to_choose_the_fastest_burning_slo_is_taken(stage):
    stage.service(slo="lenient", objective=90, errors=[(-20, 60, 0.4)])
    stage.config["services"].append(stage.config["services"][0] | {"slo": "strict", "objective": 99.9})

    stage.fire()
    stage.fire(slo="lenient", severity="ticket")

    strict, lenient = stage.slack.cards
    assert "PAGE checkout-api strict" in strict.text
    assert "TICKET checkout-api lenient" in lenient.text


def test_shadow_cards_go_to_the_shadow_channel_and_mention_nobody(stage):
    stage.bad_deploy(mode="shadow", owners=["SONCALL"], channel="CPAYMENTS")

    stage.fire(severity="ticket")
    stage.fire()
    stage.click(stage.slack.cards[0], "I'm on it")

    assert {message.channel for message in stage.slack.messages} == {SHADOW_CHANNEL}
    assert not any("subteam" in message.markup for message in stage.slack.messages)
    assert not {"Open freeze PR", "Open ticket", "Silence"} & stage.slack.cards[0].buttons.keys()


def test_a_card_for_a_channel_that_refuses_it_goes_to_the_default_one(stage):
    stage.bad_deploy(channel="CPAYMENTS")
    stage.slack.closed_channels.add("CPAYMENTS")

    stage.fire()

    assert [card.channel for card in stage.slack.cards] == [CHANNEL]


def test_a_refused_chart_is_left_out(stage):
    stage.bad_deploy()
    stage.slack.fail(Reply({"ok": False, "error": "invalid_blocks"}), on="chat.postMessage")

    stage.fire()

    [card] = stage.slack.cards
    assert "v2.41.0" in card.text
    assert all(block["type"] != "data_visualization" for block in card.body["blocks"])


@pytest.mark.parametrize("fault", ["drop", "rubbish", 429, 500])
def test_the_card_is_posted_once_whatever_slack_does(stage, fault):
    stage.bad_deploy()
    stage.slack.fail(fault, times=2, on="chat.postMessage")

    stage.fire()
    stage.wait(3)

    [card] = stage.slack.cards
    assert len(stage.slack.thread(card)) == 1


def test_the_card_shows_who_is_on_it(stage):
    stage.bad_deploy()
    stage.fire()
    [card] = stage.slack.cards

    stage.click(card, "I'm on it")
    stage.click(card, "I'm on it")

    assert card.markup.count(f"<@{USER}>") == 1


def test_labels_cannot_ping_and_secrets_do_not_leave(stage):
    stage.service()
    stage.secrets["burnbot_token"] = "our-own-secret"

    stage.http.headers["Authorization"] = "Bearer our-own-secret"
    stage.fire("<!channel> & <@UBOSS>", note="our-own-secret", other="ghp_" + "a1" * 18)

    sent = b"".join(request.body for request in stage.slack.requests).decode()
    assert "&lt;!channel&gt; &amp;" in sent
    assert not any(leak in sent for leak in ("<!channel", "<@UBOSS", "our-own-secret", "ghp_"))


def test_a_secret_in_a_metrics_label_is_not_kept_in_the_bundle(stage):
    token = "ghp_" + "a1" * 18
    stage.bad_deploy(labels={"callback": token})
    stage.post(
        "/deploys",
        json={
            "service": "checkout-api",
            "version": "v3",
            "author": token,
            "deployed_at": stage.at(-1).isoformat(),
        },
    )

    stage.fire()

    kept = bundles.get(stage.env.db, 1).model_dump_json()
    assert MASK in kept and token not in kept


def test_two_clicks_open_one_ticket_with_the_evidence(stage, github):
    stage.bad_deploy()
    stage.fire()
    [card] = stage.slack.cards
    stale = copy(card)
    github.fail("drop", on="POST /repos/acme/deploy-policy/issues")

    stage.click(card, "Open ticket")
    stage.click(stale, "Open ticket")

    [issue] = github.issues
    assert "v2.41.0" in issue.body and "/api/v1/payment" in issue.body
    assert issue.url in card.text and "Open ticket" not in card.buttons


def test_a_message_that_was_given_up_on_can_be_retried(stage):
    stage.service(history=60, until=0)
    stage.slack.closed_channels.add(CHANNEL)
    stage.fire("billing-api")
    stage.wait(100, step=5)
    stage.slack.closed_channels.clear()
    [letter] = dead_letters.oldest_first(stage.env.db)
    name, args, _ = json.loads(letter.call)

    app.JOBS[name](stage.env, *args)
    stage.wait(1)

    assert len(stage.slack.cards) == 1


def test_a_message_that_slack_keeps_refusing_is_parked_and_tried_again_when_it_changes(stage):
    stage.service(history=60, until=0)
    stage.slack.closed_channels.add(CHANNEL)
    stage.fire("billing-api")

    stage.wait(100, step=5)
    assert (messages.waiting(stage.env.db), dead_letters.count_since(stage.env.db, stage.start)) == (0, 1)
    stage.slack.closed_channels.clear()
    stage.fire("billing-api", ended=100)

    assert len(stage.slack.cards) == 1


def test_a_click_that_could_be_neither_done_nor_answered_is_tried_again(stage, github):
    stage.config["slack"]["may_freeze"] = ["SLEADS"]
    stage.slack.groups["SLEADS"] = [USER]
    stage.bad_deploy()
    stage.fire()
    stage.slack.fail(503, times=100)

    stage.click(stage.slack.cards[0], "Open freeze PR")
    stage.slack.heal()
    stage.wait(1)

    assert len(github.pulls) == 1


def test_a_deploy_is_not_blamed_where_the_old_version_still_serves_everything(stage):
    stage.bad_deploy(labels={"version": "v2.40.3"})

    stage.fire()

    [card] = stage.slack.cards
    assert "It has not reached this traffic" in card.text
    assert "roll back" not in card.text
