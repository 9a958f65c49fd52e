"""The database refuses writes, is locked, is damaged or has a second server."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

from bot.db import dead_letters
from bot.db.dead_letters import DeadLetter
from tests.support import person
from tests.support.fakes.server import FakeServer, Reply
from tests.support.refused_writes import refused_writes
from tests.support.running import Running, eventually
from tests.support.stage import webhook

only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
AGENT = {"agents": [{"name": "nightly-report", "budget": 3}]}


def page(bot, stage, service):
    return bot.http.post("/alerts", json=webhook([{"service": service}], stage.start))


def test_a_job_that_ends_while_writes_are_refused_is_taken_up_again(stage, database_url, tmp_path):
    stage.use_real_time()
    stage.service(history=60, until=0)
    stage.service("billing-api", history=60, until=0)
    stage.slack.fail("hang", on="chat.postMessage")

    with Running(tmp_path, stage.config, stage.secrets) as bot:
        page(bot, stage, "checkout-api").raise_for_status()
        eventually(lambda: any("postMessage" in request.path for request in stage.slack.requests))
        with refused_writes(database_url, bot):
            stage.slack.heal()
            refused = page(bot, stage, "billing-api")
            health = bot.http.get("/healthz")
            eventually(
                lambda: "burnbot_job_failures_total 0.0" not in bot.http.get("/metrics").text, pause=0.5
            )
            metrics = bot.http.get("/metrics").text
        eventually(lambda: page(bot, stage, "billing-api").is_success)
        eventually(lambda: len(stage.slack.cards) == 2, 30)
        assert bot.http.get("/healthz").is_success

    assert (refused.status_code, health.status_code) == (503, 503)
    assert "burnbot_database_writable 0.0" in metrics


def test_a_job_that_succeeds_while_writes_are_refused_does_not_block_the_next(stage, database_url, tmp_path):
    stage.use_real_time()
    stage.service(history=60, until=0)
    stage.slack.fail("hang", on="/respond/")

    with Running(tmp_path, stage.config, stage.secrets) as bot:
        bot.http.post("/slack/events", **person.signed(person.command(stage.slack, "/incident")))
        eventually(lambda: stage.slack.requests)
        with refused_writes(database_url, bot):
            stage.slack.heal()
            eventually(lambda: stage.slack.replies)
            bot.cli("--version")  # long enough for the job to end
        next_command = person.signed(person.command(stage.slack, "/incident help"))
        eventually(lambda: bot.http.post("/slack/events", **next_command).is_success)
        eventually(lambda: "What I can do" in stage.slack.replies[-1].text, 30)

    assert len(stage.slack.replies) == 2  # the first command is not answered again


@only_sqlite
def test_health_answers_while_the_file_is_locked_and_a_second_server_is_refused(stage, tmp_path):
    stage.service(history=60, until=0)
    with Running(tmp_path, stage.config, stage.secrets) as bot:
        with closing(sqlite3.connect(tmp_path / "burnbot.db")) as other_program:
            other_program.execute("BEGIN IMMEDIATE")
            assert bot.http.get("/healthz", timeout=15).status_code == 503  # SQLite itself waits for 30 s
        bot.wait()

        (tmp_path / "link.db").symlink_to("burnbot.db")
        second = Running(
            tmp_path, stage.config, stage.secrets | {"burnbot_database_url": "sqlite:///link.db"}
        )
        try:
            assert second.start(wait=False).process.wait(30) == 2
        except subprocess.TimeoutExpired:
            second.kill()
            raise
        assert "Another burnbot is serving" in second.log.read_text()
        assert bot.http.get("/healthz").is_success


def drop_runs(db, _):
    with db.begin() as connection:
        connection.exec_driver_sql("DROP TABLE runs")


def overwrite_runs(db, file):
    with db.connect() as connection:
        pages = connection.exec_driver_sql("SELECT rootpage FROM sqlite_master WHERE tbl_name = 'runs'").all()
        size = connection.exec_driver_sql("PRAGMA page_size").scalar()
    db.dispose()
    with file.open("r+b") as database:
        for (number,) in pages:
            database.seek((number - 1) * size)
            database.write(b"\xff" * size)


@pytest.mark.parametrize(
    ("database_url", "damage"),
    [("sqlite", overwrite_runs), ("sqlite", drop_runs), ("postgresql", drop_runs)],
    indirect=["database_url"],
)
def test_a_damaged_table_is_not_a_freeze_and_doctor_sees_it(db, database_url, tmp_path, damage):
    damage(db, tmp_path / "burnbot.db")
    bot = Running(tmp_path, AGENT, {"burnbot_database_url": database_url})

    check, doctor = bot.cli("runs", "check", "nightly-report"), bot.cli("doctor")

    assert (check.returncode, len(check.stderr.splitlines())) == (2, 1)
    assert doctor.returncode == 1 and "FAIL  Database: The table runs is damaged" in doctor.stdout


def test_a_dead_letter_is_listed_and_retried(stage, tmp_path):
    stage.use_real_time()
    stage.service(history=60, until=0)
    dead_letters.add(stage.env.db, DeadLetter("older", stage.start, "open_ticket(1)", "GitHub refused."))
    with FakeServer() as alertmanager:
        alertmanager.fail(403)
        alertmanager.fail(Reply([]), times=100)
        stage.config["alertmanager"] = {"url": alertmanager.url}
        with Running(tmp_path, stage.config, stage.secrets) as bot:
            [notice] = eventually(lambda: stage.slack.cards)
            assert "I gave up on" in notice.text and "Alertmanager answered 403" in notice.text
            assert "burnbot_parked_jobs 2.0" in bot.http.get("/metrics").text
            _, letter = map(json.loads, bot.cli("jobs", "list", "--json").stdout.splitlines())
            requests = len(alertmanager.requests)

            assert bot.cli("jobs", "retry", letter["id"], "older").returncode == 2
            assert bot.cli("jobs", "retry", letter["id"]).returncode == 0

            eventually(lambda: len(dead_letters.oldest_first(stage.env.db)) == 1)
            eventually(lambda: len(alertmanager.requests) > requests, 10)  # before its next tick
            [listed] = bot.cli("jobs").stdout.splitlines()

    assert listed.endswith("open_ticket(1) (cannot be retried): GitHub refused.")
