"""What users stored with 9329779 opens, drains and draws. A failure here calls for a migration."""

import html
import io
import json
import re
import sys
from datetime import UTC, datetime, timedelta
from functools import partial
from urllib.parse import urldefrag, urljoin

import pytest
import yaml

from bot.cli import main
from bot.triage.store.statuses import Summary
from core.agents.run import Run
from core.closing.draft import Draft
from core.closing.rule import Closure, Rule
from core.incidents.incident import Progress
from core.scorecard.judgement import HumanJudgement
from core.scorecard.prediction import Predictions
from core.triage.bundle import Bundle
from tests.support import released
from tests.support.fakes import claude as fake_claude
from tests.support.fakes import slack as fake_slack
from tests.support.fakes.github import FakeGitHub
from tests.support.fakes.github_repo import FREEZE_FILE
from tests.support.forked import Forked
from tests.support.released import PINS, ReleasedDatabase
from tests.support.running import Running, eventually

pytestmark = pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")

RECORDS = {
    ("bundles", "calls"): Predictions,
    ("bundles", "decided"): Bundle,
    ("closure_drafts", "body"): Draft,
    ("closures", "body"): Closure,
    ("incidents", "progress"): Progress,
    ("judgements", "body"): HumanJudgement,
    ("rules", "body"): Rule,
    ("runs", "body"): Run,
    ("standings", "summary"): Summary,
}
# Fields that burnbot has no more use for, such as "bundles.decided.verdict.reason".
# A field that is renamed does not belong here: its value would be lost, so migrate it.
RETIRED_FIELDS = ()
ANSWERED = (0, 1)  # a replay may come to a better answer than the release did
RULE = "When /api/v1/payment fails over 2% of requests for 5 minutes, Prometheus pages on-call."


@pytest.fixture
def database(database_url):
    return ReleasedDatabase(database_url)


@pytest.fixture
def burnbot(monkeypatch):
    """Run a command in this process, check its exit code, and return what it printed."""

    def run(*words, exits=(0,)):
        code, streams = 0, {}
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["burnbot", *map(str, words)])
            for stream in ("stdout", "stderr"):  # the command wraps these, and its wrappers close them
                patch.setattr(sys, stream, streams.setdefault(stream, io.TextIOWrapper(io.BytesIO())))
            released.set_clock(patch.setattr)
            try:
                main()
            except SystemExit as stop:
                code = stop.code or 0
            sys.stdout.flush()
            printed, errors = (stream.buffer.getvalue().decode() for stream in streams.values())
        assert code in exits, printed + errors
        return printed

    return run


@pytest.fixture
def installed(database, prometheus, monkeypatch, tmp_path):
    """The release's config and database, beside a Prometheus that no longer has their series."""
    (tmp_path / "burnbot.yaml").write_bytes((PINS / "burnbot.yaml").read_bytes())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BURNBOT_DATABASE_URL", database.url)
    # History is stored under Prometheus's address, so the address stays and a proxy leads to the server.
    for name, value in (("http_proxy", prometheus), ("no_proxy", "127.0.0.1")):
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.upper(), value)
    return database


def fields(value, path):
    """The path and value of every field that holds something."""
    if isinstance(value, dict):
        return {field for name, inner in value.items() for field in fields(inner, f"{path}.{name}")}
    if isinstance(value, list):
        return {field for inner in value for field in fields(inner, path)}
    return {(path, value)} if value else set()


def lost_fields(record, model, column):
    """Those whose value is neither under its old name nor under a new one, once the record is read."""
    stored = fields(record, column)
    read = fields(model.from_stored(record).model_dump(mode="json"), column)
    kept, moved = {path for path, _ in read}, {value for _, value in read - stored}
    return {path for path, value in stored if path not in kept and value not in moved}


def test_migrating_keeps_every_row_and_every_field(installed, burnbot):
    before, jobs = installed.primary_keys(), installed.job_statuses()

    burnbot("incident", "list")

    after = installed.primary_keys()
    assert not {table: lost for table, keys in before.items() if (lost := keys - after.get(table, set()))}
    assert installed.job_statuses() == jobs
    for (table, column), model in RECORDS.items():
        for record in installed.records(table, column):
            lost = lost_fields(record, model, f"{table}.{column}")
            assert not [path for path in lost if not path.startswith(RETIRED_FIELDS)]


def test_migrating_finds_the_detail_in_each_event_that_has_one(installed, burnbot):
    burnbot("incident", "list")

    events = installed.rows("SELECT kind, text, detail FROM timeline WHERE detail <> ''")
    assert {(kind, text.removesuffix(detail)) for kind, text, detail in events} == {
        ("note", "noted: "),
        ("judged", "says "),
        ("freeze_declined", "declined the freeze: "),
    }


def test_the_commands_show_what_was_stored(installed, burnbot):
    incidents = installed.rows("SELECT id, service FROM incidents")
    stories = {id: burnbot("incident", "show", f"INC-{id}") for id, _ in incidents}

    assert len(stories) == 19
    assert all(f"INC-{id}" in stories[id] and service in stories[id] for id, service in incidents)
    assert RULE in stories[1] and "Café orders work again" in stories[1]
    assert "a load test" in stories[2]
    assert "v7.1.0" in stories[8] and "Claude disagreed" in stories[8]
    assert "/api/v1/payment" in stories[9]
    assert "1.5.0" in stories[13]
    assert "FREEZE" in burnbot("runs", "check", "nightly-report", exits=[1])
    assert "It refunded before it verified." in burnbot("runs", "trace", "support", "late")
    assert RULE in burnbot("rulebook") and "refund only after verify" in burnbot("rulebook")
    assert "the rollback" in burnbot("freeze", "log")
    assert "Only one customer saw it." in burnbot("score")
    assert "0 wrong" in burnbot("replay", exits=ANSWERED)
    history = json.loads(burnbot("budget", "checkout-api", "--json"))["budget"]
    assert history["failed"] == pytest.approx(9924, rel=0.01)


def test_a_stored_field_that_burnbot_does_not_know_is_ignored(installed, burnbot):
    def shown():
        stories = [burnbot("incident", "show", f"INC-{id}") for id in (1, 3, 12, 13)]
        runs = burnbot("runs", "check", "nightly-report", exits=[1])
        return *stories, runs, burnbot("score"), burnbot("rulebook"), burnbot("replay", exits=ANSWERED)

    before = shown()
    for table, column in (*RECORDS, ("alerts", "body")):
        installed.add_field(table, column)

    assert shown() == before


def test_every_waiting_job_and_message_goes_out_and_every_page_draws(installed, slack, tmp_path):
    installed.move_to(slack)
    jobs, posted = installed.job_statuses(), len(slack.messages)
    unsent = [key for (key,) in installed.rows("SELECT key FROM messages WHERE ts IS NULL")]
    dead_letters = installed.rows("SELECT key FROM parked_jobs")
    assert {*jobs.values()} == {"ENQUEUED", "PENDING", "DELAYED", "SUCCESS"} and len(unsent) == 4

    def unfinished():
        statuses = installed.job_statuses()
        waiting = [id for id in jobs if statuses[id] != "SUCCESS"]
        return waiting + [key for key in unsent if not posts_of(slack, key)]

    with FakeGitHub() as github, fake_claude.FakeClaude() as claude:
        github.commit({FREEZE_FILE: (PINS / "freeze.yaml").read_text()})
        claude.says = json.dumps(fake_claude.BAD_DEPLOY)
        with server(tmp_path, installed, slack, github, claude) as bot:
            eventually(lambda: not unfinished(), 120, 0.5, lambda: f"{unfinished()}\n{bot.log.read_text()}")
            metrics, pages = bot.http.get("/metrics").text, crawl(bot.http)

    log = bot.log.read_text()
    assert "burnbot_job_failures_total 0.0" in metrics and "Traceback" not in log, log
    assert installed.rows("SELECT key FROM parked_jobs") == dead_letters
    assert [len(posts_of(slack, key)) for key in unsent] == [1] * len(unsent)
    assert any(message.edits for message in slack.messages[:posted]), "old cards are still kept up to date"
    assert not [reply.text for reply in slack.replies if "I do not know that one" in reply.text]
    assert len(slack.replies) >= 28 and len(slack.forms) == 6
    assert len(github.issues) == 2 and claude.prompts
    for subject in ("R-1", "R-2", "cart-api", "stock-api", "payments-api"):
        assert sum(subject in pull.title for pull in github.pulls) == 1, subject
    paths = {address.partition("?")[0] for address in pages}
    assert {"/", "/rulebook", "/scorecard", "/services/orders-api", "/agents/support"} <= paths
    assert {f"/incidents/{id}" for id in range(1, 20)} <= {path.replace("INC-", "") for path in pages}
    assert any("Typed just before the upgrade" in page for page in pages.values())


def server(home, database, slack, github, claude):
    config = yaml.safe_load((PINS / "burnbot.yaml").read_bytes())
    config["slack"]["api_url"] = slack.api_url
    config["github"]["api_url"] = github.url
    config["claude"] = {"api_url": claude.url}
    secrets = {
        "burnbot_database_url": database.url,
        "slack_bot_token": fake_slack.TOKEN,
        "slack_signing_secret": fake_slack.SIGNING_SECRET,
        "github_token": github.token,
        "anthropic_api_key": fake_claude.KEY,
    }
    bot = Running(home, config, secrets)
    bot.popen = partial(Forked, prepare=released.prepare_server)
    return bot


def posts_of(slack, key):
    return [
        message
        for message in slack.messages
        if key in message.first_body.get("metadata", {}).get("event_payload", {}).values()
    ]


def crawl(http):
    """Every page that links lead to from the front page, by its path."""
    pages, waiting = {}, {"/"}
    while waiting:
        answer = http.get(path := waiting.pop())
        assert answer.status_code == 200, path
        pages[path] = answer.text
        links = (html.unescape(link) for link in re.findall(r'<a [^>]*href="([^"]*)"', answer.text))
        waiting |= {urldefrag(urljoin(path, link)).url for link in links if "://" not in link} - pages.keys()
    return pages


def test_the_bundles_replay(burnbot, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "5 bundles: 2 right, 0 wrong" in burnbot("replay", PINS / "bundles", exits=ANSWERED)


def test_the_freeze_file_still_closes_the_gate(burnbot, tmp_path):
    """The gate keeps the machine's time, so the freeze's last day is moved to tomorrow."""
    tomorrow = f"{datetime.now(UTC) + timedelta(days=1):%F}"
    file = tmp_path / "freeze.yaml"
    file.write_text((PINS / "freeze.yaml").read_text().replace("2027-01-09", tomorrow))

    assert "began with v7.1.0" in burnbot("gate", "payments-api", "--file", file, exits=[1])
    burnbot("gate", "search-api", "--file", file)
