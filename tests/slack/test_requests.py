"""Requests as Slack really sends them, and how the answers get back."""

import json

import pytest

from tests.support import person


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/burnbot.db"


@pytest.fixture(autouse=True)
def configured(stage):
    stage.service(history=60, until=0, runbook="https://wiki.example/checkout")


def send(stage, text, command="/incident", **fields):
    """`text` is already in Slack's markup."""
    stage.post(
        "/slack/events", **person.signed(person.command(stage.slack, command) | {"text": text} | fields)
    )
    return stage.slack.replies[-1]


def test_slack_requests_need_a_true_signature(stage):
    asked = person.command(stage.slack, "/incident")

    forged = stage.http.post("/slack/events", **person.signed(asked, secret="another"))
    unsigned = stage.http.post("/slack/events", data=asked)
    stage.run_jobs()

    assert (forged.status_code, unsigned.status_code) == (401, 401)
    assert stage.slack.replies == []


def test_a_command_is_acknowledged_before_any_work_is_done(stage):
    answer = stage.http.post("/slack/events", **person.signed(person.command(stage.slack, "/incident")))

    assert answer.status_code == 200
    assert stage.slack.requests == []
    stage.run_jobs()
    assert len(stage.slack.replies) == 1


@pytest.mark.parametrize("header", [{"X-Slack-Request-Timestamp": "now"}, {"X-Slack-Signature": b"\xff"}])
def test_a_malformed_signature_is_refused_too(stage, header):
    request = person.signed(person.command(stage.slack, "/incident"))
    request["headers"] |= header

    assert stage.http.post("/slack/events", **request).status_code == 401


def test_slack_can_check_the_address(stage):
    challenge = person.signed({"type": "url_verification", "challenge": "3eZbrw1a"})

    assert stage.post("/slack/events", **challenge).json() == {"challenge": "3eZbrw1a"}
    assert stage.post("/slack/events", data={"ssl_check": "1", "token": "t"}).text == ""


@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        ("ask <@U0ONCALL|oncall> in <#C0SRE|sre>", "ask @oncall in #sre"),
        ("ask <!subteam^S0SRE|@sre>", "ask @sre"),
        ("see <https://g.example/?a=1&amp;b=2>", "see https://g.example/?a=1&b=2"),
        ("see https://g.example/?a=1&region=eu&copy=1", "see https://g.example/?a=1&region=eu&copy=1"),
        ("see <https://g.example/|the graph>", "see the graph (https://g.example/)"),
        ("<http://pay.example.com|pay.example.com> is down", "pay.example.com is down"),
        ("1 &lt; 2, <!channel>", "1 < 2, @channel"),
    ],
)
def test_slacks_markup_is_read_as_what_was_typed(stage, sent, typed):
    stage.fire()
    send(stage, f"note {sent}")

    shown = send(stage, "show")

    assert typed in shown.text
    assert not any(ping in json.dumps(shown.body) for ping in ("<!channel", "@channel", "<!subteam"))


def test_a_name_may_be_pasted_with_its_formatting(stage):
    assert "No service" not in send(stage, "`checkout-api`", "/budget").text


@pytest.mark.parametrize("label", ["Graph", "Runbook"])
def test_a_link_is_acknowledged_and_nothing_more(stage, label):
    stage.fire()

    assert stage.click(stage.slack.cards[0], label) is None


@pytest.mark.parametrize("fault", [404, 500])
def test_an_answer_that_its_address_refuses_is_whispered(stage, fault):
    stage.slack.fail(fault, on="/respond/")

    assert stage.command("/incident").body["user"] == person.USER


@pytest.mark.parametrize(("minutes_away", "replies"), [(2, 1), (6, 0)])
def test_a_reply_waits_for_slack_until_it_is_stale(stage, minutes_away, replies):
    stage.fire()
    stage.slack.fail(503, times=1000)
    assert stage.command("/incident note the cache is cold") is None

    stage.wait(minutes_away)
    stage.slack.heal()
    stage.wait(2)

    assert len(stage.slack.replies) == replies
    assert stage.command("/incident show").text.count("the cache is cold") == 1


def test_a_reply_whose_chart_is_refused_is_sent_the_same_way_without_it(stage):
    stage.bad_deploy("cart", until=0)
    stage.restart()
    stage.slack.fail(500, on="/respond/")

    assert "cart" in send(stage, "why cart", "/budget").text

    sent = [
        (b"data_visualization" in request.body, "/respond/" in request.path)
        for request in stage.slack.requests
    ]
    assert sent == [(True, True), (False, True)]
