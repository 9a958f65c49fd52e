"""Guards on agents' runs, and closing and the rulebook from the command line."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from bot.closing.store import rules
from tests.support.running import Running

RULE = "The refund tool may only be called after verify has succeeded."
GOOD, BAD = ["verify", "refund"], ["refund", "verify", "refund"]
AGENTS = [{"name": "support", "budget": 3, "plan": GOOD}]


def runs(stage, **ran):
    records = (
        {"id": id, "kind": "support", "at": stage.at(minute).isoformat(), "end": "DONE", "ran": tools}
        for id, (minute, tools) in ran.items()
    )
    return "\n".join(map(json.dumps, records))


def test_a_guard_closes_an_agents_incident_and_then_reports_each_later_breach_once(stage):
    stage.config["agents"] = AGENTS
    stage.post("/runs", content=runs(stage, good=(-60, GOOD), bad=(-30, BAD)))
    stage.command("/incident open support refunded twice")
    form = stage.command("/incident close")
    answers = {"rule": RULE, "loads": "AGENTS.md"}
    assert "lets 1 of the incident's 1 runs through" in stage.submit(form, **answers, test="forbid wipe").text
    assert "also rejects 1 of the 1" in stage.submit(form, **answers, test="forbid refund").text
    assert "CLOSED" in stage.submit(form, **answers, test="refund only after verify").text

    stage.wait(10, step=10)
    for _ in range(2):
        stage.post("/runs", content=runs(stage, bad=(-30, BAD), fine=(4, GOOD), late=(5, GOOD[::-1])))
        stage.wait(1)
    [notice] = [message.text for message in stage.slack.messages if "broke R-1" in message.text]
    assert "1 run broke" in notice and "late called refund with no verify before it" in notice


def test_an_agent_that_is_still_missing_stays_open(stage):
    stage.config["agents"] = AGENTS
    failed = runs(stage, a=(-3, BAD), b=(-2, BAD), c=(-1, BAD)).replace("DONE", "FAILED")
    stage.post("/runs", content=runs(stage, good=(-60, GOOD), odd=(-50, ["wave"])) + "\n" + failed)
    form, answers = stage.command("/incident close"), {"rule": RULE, "loads": "AGENTS.md"}
    assert "none of these is a miss" in stage.submit(form, **answers, runs="odd", test="forbid wave").text
    refusal = stage.submit(form, **answers, runs="a, b, c", test="limit refund to 1")
    assert "still missing" in refusal.text
    stage.wait(61, step=61)
    assert "CLOSED" in stage.click(refusal, "Run again").text


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_the_command_line_closes_on_each_kind_of_test_and_exports_the_rules(stage, github, tmp_path):
    stage.start = datetime.now(UTC).replace(second=0, microsecond=0)  # the command reads the real clock
    stage.service(errors=[(-60, -30, 0.4)], until=0)
    stage.config["agents"] = AGENTS
    stage.now = stage.at(-50)
    stage.fire(started=-52)
    stage.now = stage.at(-10)
    stage.fire(started=-52, ended=-24)
    cli = Running(tmp_path, stage.config, stage.secrets).cli

    def close(*words):
        done = cli("incident", "close", *words)
        assert done.stdout.startswith(("CLOSED", "OPEN")[done.returncode]), done.stderr
        return done.stdout

    refusal = close("--rule", "Be more careful.", "--loads", "../rules.yml")
    assert all(
        part in refusal for part in ("OPEN", "Rule:", "Where it loads:", "Test: there is none", "Ready-made")
    )
    alert = ["--rule", "Page when /api/v1/payment fails over 2%.", "--loads", "rules.yml", "--alert"]
    assert "also fires" in close(*alert, "http_requests_total >= 0")
    assert "never fires" in close("--resume", "--alert", "rate(http_requests_total[5m]) < 0")
    assert "6 min sooner" in close("INC-1", "--resume", "--alert", "ready")

    stage.post("/runs", content=runs(stage, good=(-60, GOOD), bad=(-30, BAD)))
    stage.command("/incident open support")
    assert "CLOSED" in close("--rule", RULE, "--loads", "AGENTS.md", "--guard", "limit refund to 1", "--pr")
    assert "(R-2, from INC-2" in github.file("AGENTS.md", github.pulls[0].branch)

    stage.command("/incident open support wrong prompt shipped")
    broken, fixed = github.commit({"evals.py": "1"}), github.commit({"prompt": "2"})
    github.add_check(broken, "evals", "failure")
    github.add_check(fixed, "evals", "success")
    check = ["--check", "evals", "--failed-on", broken, "--passes-on", fixed]
    assert "CLOSED" in close(
        "--rule", "CI blocks a prompt that fails the evals.", "--loads", "evals.py", *check
    )

    replayed = cli("rulebook", "replay")
    assert (replayed.returncode, replayed.stdout.count(", passed.")) == (0, 3), replayed.stdout
    cli("rulebook", "add", "Never call drop_table.", "--source", "https://example.com/post")
    exported = cli("rulebook", "export", "support").stdout
    assert "from INC-2" in exported and "https://example.com/post" in exported and "INC-1" not in exported
    assert cli("rulebook", "replay", "R-4").returncode == 2
    assert [rule.test and rule.test.kind for rule in rules.rules(stage.env.db)] == [
        "alert",
        "guard",
        "check",
        None,
    ]


@pytest.mark.parametrize(("text", "code"), [(RULE, 0), ("improve monitoring", 1)])
def test_checking_a_rule_needs_no_config(tmp_path, text, code):
    cli = Running(tmp_path, {}, {}).cli
    (tmp_path / "burnbot.yaml").unlink()
    done = cli("rulebook", "check", text)
    assert (done.returncode, "Try: when" in done.stdout) == (code, bool(code))


def test_checking_a_rule_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-c", "from bot.cli import main; main()"]
    done = subprocess.run([*command, "rulebook", "check", RULE], capture_output=True, text=True, check=True)
    assert " cyclopts\n" in done.stderr
    assert not [name for name in ("pydantic", "sqlalchemy", "numpy") if f" {name}\n" in done.stderr]
