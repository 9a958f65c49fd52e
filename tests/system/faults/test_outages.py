"""Each outside service misbehaves in turn, against the real server."""

import json
import signal
import time

import pytest
from sqlalchemy import select

from bot.demo.servers import free_port
from bot.incidents.store import alerts, incidents
from tests.support import person
from tests.support.backends import Proxy
from tests.support.fakes.server import FakeServer, Reply
from tests.support.postgres import Postgres
from tests.support.running import Running, eventually
from tests.support.stage import webhook

FAULTS = ["hang", "drop", 429, 503, "rubbish"]


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/burnbot.db"


@pytest.mark.parametrize("failing", ["slack", "github", "prometheus", "claude"])
def test_the_card_still_appears_and_nothing_else_waits(request, stage, github, claude, tmp_path, failing):
    faults = FAULTS if request.config.getoption("--full") else ["drop", 429, "rubbish"]
    stage.use_real_time()
    for number in range(len(faults)):
        stage.bad_deploy(f"svc-{number}", channel=f"C{number}")
    stage.restart()

    with Proxy(stage.prometheus) as relay:
        stage.config["prometheus"] = {"url": relay.url}
        broken = {"slack": stage.slack, "github": github, "prometheus": relay, "claude": claude}[failing]
        with Running(tmp_path, stage.config, stage.secrets) as bot:
            for number, fault in enumerate(faults):
                broken.fail(fault, times=1000)
                seen = len(broken.requests)
                bot.http.post(
                    "/alerts", json=webhook([{"service": f"svc-{number}"}], stage.at(-10 * number))
                ).raise_for_status()
                survive(stage, bot, broken, failing, number, seen)
                eventually(lambda number=number: len(github.pulls) == number + 1)
            assert bot.http.get("/healthz").is_success

    assert sorted(card.channel for card in stage.slack.cards if "PAGE" in card.text) == [
        f"C{n}" for n in range(len(faults))
    ]
    assert len(github.pulls) == len(faults)


def survive(stage, bot, broken, failing, number, seen):
    slack = stage.slack

    def card():
        return next((card for card in slack.cards if card.channel == f"C{number}"), None)

    def ask(payload):
        bot.http.post("/slack/events", **person.signed(payload)).raise_for_status()

    def freeze():
        eventually(lambda: card() and "Open freeze PR" in card().buttons, 150)
        ask(person.click(slack, card(), "Open freeze PR"))

    if failing == "github":
        freeze()
    eventually(lambda: len(broken.requests) > seen)
    if failing == "slack":
        eventually(lambda: f"svc-{number}: firing" in bot.cli("incident").stdout, pause=0.5)
    else:
        # Still broken: the card is up all the same, and people are answered.
        assert ("I have no data" in eventually(card).text) or failing != "prometheus"
        ask(person.click(slack, card(), "I'm on it"))
        eventually(lambda: "On it" in card().text)
    broken.heal()
    if failing == "prometheus":
        bot.http.post("/alerts", json=webhook([{"service": f"svc-{number}", "again": "1"}], stage.now))
    if failing != "github":
        freeze()


def test_a_form_opens_while_the_same_persons_last_command_hangs(stage, tmp_path):
    stage.use_real_time()
    stage.service(history=60, until=0)
    slack = stage.slack
    with Running(tmp_path, stage.config, stage.secrets) as bot:
        bot.http.post("/alerts", json=webhook([{"service": "checkout-api"}], stage.start))
        [card] = eventually(lambda: slack.cards)
        slack.fail("hang", on="/respond/")
        bot.http.post("/slack/events", **person.signed(person.command(slack, "/budget")))
        eventually(lambda: any("/respond/" in request.path for request in slack.requests))

        bot.http.post("/slack/events", **person.signed(person.click(slack, card, "Wrong verdict")))
        bot.http.post("/slack/events", **person.signed(person.command(slack, "/incident close")))

        eventually(lambda: len(slack.forms) == 2, 20)


def test_a_dead_replicas_work_is_taken_over_and_a_schedule_fires_once(stage, postgres, tmp_path):
    stage.use_real_time()
    stage.secrets["burnbot_database_url"] = postgres.new_database()
    stage.bad_deploy()
    stage.restart()
    stage.slack.fail("hang", on="chat.postMessage")

    with FakeServer() as alertmanager:
        alertmanager.fail(Reply([]), times=100)
        stage.config["alertmanager"] = {"url": alertmanager.url}
        with Running(tmp_path, stage.config, stage.secrets) as first:
            eventually(lambda: alertmanager.requests)
            first.http.post("/alerts", json=webhook([{"service": "checkout-api"}], stage.start))
            eventually(lambda: any("postMessage" in request.path for request in stage.slack.requests))
            first.kill()
        with Running(tmp_path, stage.config, stage.secrets), Running(tmp_path, stage.config, stage.secrets):
            eventually(lambda: stage.slack.cards)
        slots = round(stage.slack.clock() / 30) - round(stage.start.timestamp() / 30) + 1

    assert len(stage.slack.cards) == 1
    assert 1 <= len(alertmanager.requests) <= slots


def test_a_triage_that_a_crash_cuts_short_is_taken_up_at_the_restart(stage, tmp_path):
    stage.use_real_time()
    stage.service(errors=[(-20, 5, 0.4)], history=60, until=5)
    with Proxy(stage.prometheus) as proxy:
        stage.config["prometheus"] = {"url": proxy.url}
        proxy.hang_on = "http_requests_total"
        with Running(tmp_path, stage.config, stage.secrets) as bot:
            bot.http.post("/alerts", json=webhook([{"service": "checkout-api"}], stage.start))
            # An update begins by putting the next one off for a minute.
            eventually(lambda: not alerts.unread_since(stage.env.db) and not is_due_within(stage, 30))
            bot.kill()
            proxy.hang_on = None
            bot.start()
            eventually(lambda: stage.slack.cards, 30)


def is_due_within(stage, seconds):
    with stage.env.db.connect() as connection:
        return connection.scalar(select(incidents.c.due_at)).timestamp() < time.time() + seconds


def test_nothing_hangs_while_the_database_is_away(stage, tmp_path):
    stage.use_real_time()
    stage.service(history=60, until=0)
    alert = webhook([{"service": "checkout-api"}], stage.start)
    with Postgres() as postgres:
        stage.secrets["burnbot_database_url"] = postgres.new_database()
        with Running(tmp_path, stage.config, stage.secrets) as bot:
            postgres.crash()
            answers = [
                bot.http.get("/metrics"),
                bot.http.get("/healthz"),
                bot.http.post("/alerts", json=alert),
            ]
            command = bot.http.post("/slack/events", **person.signed(person.command(stage.slack, "/budget")))
            postgres.start()
            bot.wait()

    assert [answer.status_code for answer in answers] == [503] * 3
    assert command.is_server_error


def test_sigterm_is_a_clean_stop_and_logs_are_json(stage, tmp_path):
    stage.service(history=60, until=0)
    stage.config["alertmanager"] = {"url": f"http://127.0.0.1:{free_port()}"}

    with Running(tmp_path, stage.config, stage.secrets) as bot:
        bot.process.send_signal(signal.SIGTERM)
        assert bot.process.wait(60) == 0

    messages = [json.loads(line)["message"] for line in bot.log.read_text().splitlines()]
    assert sum("ANTHROPIC_API_KEY" in message for message in messages) == 1
    assert messages[-1] == "Stopped."
