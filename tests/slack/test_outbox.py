"""The order in which messages go out, and what becomes of one that Slack refuses."""

import pytest

from bot.render.document import Chart, Line, Mention, Title
from bot.slack import outbox
from bot.slack.outbox import Topic
from tests.support.fakes.server import Reply
from tests.support.person import CHANNEL


@pytest.fixture(autouse=True)
def configured(stage):
    stage.config["agents"] = [{"name": "nightly-report", "budget": 3}]


def refusal(*reasons):
    return Reply({"ok": False, "error": "invalid_blocks", "response_metadata": {"messages": reasons}})


def test_a_page_overtakes_the_posts_that_are_waiting(stage):
    for number in range(9):
        outbox.put(stage.env, CHANNEL, f"a-{number}", [Line("ticket")], Topic(severity="ticket"))
    outbox.put(stage.env, CHANNEL, "z", [Line("page")], Topic(severity="page"))

    stage.run_jobs()

    assert [message.text for message in stage.slack.messages] == ["page", *["ticket"] * 9]


def test_a_refused_chart_is_not_offered_again_at_each_edit(stage):
    chart = Chart("Errors", [stage.at(0), stage.at(1)], {"all": [1, 2]})
    stage.slack.fail(refusal("[ERROR] unsupported type [json-pointer:/blocks/1/type]"))

    for title in ("first", "second"):
        outbox.put(stage.env, CHANNEL, "card", [Title(title), chart, Line("after")], edit=True)
        stage.run_jobs()

    assert [b"data_visualization" in request.body for request in stage.slack.requests] == [True, False, False]
    assert stage.slack.cards[0].text == "second\nafter"


def test_owners_are_mentioned_even_if_every_block_is_refused(stage):
    stage.slack.fail(refusal())

    outbox.put(stage.env, CHANNEL, "card", [Title("PAGE"), Line(Mention("SONCALL"))])
    stage.run_jobs()

    assert stage.slack.cards[0].markup == "PAGE <!subteam^SONCALL>"
