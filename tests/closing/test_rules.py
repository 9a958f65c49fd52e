"""Vague rules, the three kinds of test, and the files that rules are added to."""

from datetime import UTC, datetime

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.wording import SETS, score
from core.agents.run import Run
from core.cause.cause import Culprit
from core.closing import alert, check, condition, culprit, guard, place
from core.closing.rule import AlertTest, Rule
from core.closing.wording import why_vague
from core.common.errors import Refused

NOW = datetime(2026, 11, 3, tzinfo=UTC)
DAY = 86_400


@pytest.mark.parametrize(
    "rule",
    [
        "Be more careful.",
        "BE MORE CAREFUL!!",
        "improve monitoring",
        "make it better",
        "",
        " \n",
        "...",
        "n/a",
        "asdf",
        "When <condition>, <system> does <action>.",
        "x " * 600,
    ],
)
def test_vague_rules_are_refused(rule):
    assert why_vague(rule)


def test_forbidding_a_tool_takes_few_words():
    assert not why_vague("Never call upload.")


@pytest.mark.parametrize(
    "rule",
    [
        "Reduce the pool size to 10 in config.yaml",
        "Increase the upstream timeout to 30s.",
        "Don't restart more than one Kafka broker at a time.",
        "Ensure that the connection pool is closed on shutdown",
        "Consider a node unhealthy after two failed probes",
        "Better Stack heartbeat fires if the backup cron is silent for an hour",
    ],
)
def test_a_loose_word_does_not_spoil_a_concrete_rule(rule):
    assert not why_vague(rule)


@pytest.mark.parametrize("path", SETS, ids=lambda path: path.name)
def test_honest_work_is_seldom_refused_and_most_vague_rules_are(path):
    _, vague_passed, concrete_refused = score(path)
    assert concrete_refused <= 1 / 30 and vague_passed <= 1 / 3


@pytest.mark.parametrize(
    ("typed", "fault"),
    [
        ("a and on() hour() == 2", "clock"),
        ("timestamp(a) > 1793000000", "clock"),
        ("a > on() group_left day_of_week()", "clock"),
        ("topk(time() % 2, a)", "clock"),
        ("rate(a[5m] @ 1793000000) > 1", "clock"),
        ("max_over_time(a[1h:] @ end()) > 1", "clock"),
        ("a offset -1h > 1", "clock"),
        ("max_over_time(a[1h:] offset -1h) > 1", "clock"),
        ("vector(1) > 0", "real series"),
        ('{job="x"} > 1', "name its metric"),
        ("rate(a[30d]) > 1", "look back"),
        ("max_over_time(a[1m:1s]) > 1", "subquery"),
        ("a > 1 for 2d", "hours at most"),
        ("a[5m]", "not a condition"),
        ("a) or (b", "not PromQL"),
        ("(" * 1400 + "a" + ")" * 1400, "too many parts"),
    ],
    ids=lambda text: text[:30],
)
def test_conditions_that_are_not_replayed(typed, fault):
    with pytest.raises(Refused, match=fault):
        condition.parse(typed)


@pytest.mark.parametrize(
    ("typed", "needs"),
    [
        ('a{status="500",version=~"v2\\\\..*"} > 1', '(count(a{version=~"v2\\\\..*"}))'),
        ('a{x="time()"} / b offset 1d > 1', '((count(a{x="time()"}) and count(b{} offset 1d)))'),
        ("a or b", "(count(a{}) or count(b{}))"),
        ("a > 1 or b > 1", "((count(a{})) and (count(b{})))"),
        ("a unless b", "(count(a{}))"),
    ],
)
def test_the_data_that_makes_a_day_quiet(typed, needs):
    assert condition.data_query(condition.parse(typed), None) == needs


def test_only_known_incidents_and_the_hour_before_are_excused():
    began = 20_000 * DAY
    period = alert.ReplayPeriod(
        began, began + 1800, began + 3600, began + 600, [(began - DAY, began - DAY + 600)]
    )
    seen = np.arange(period.start, began, alert.DATA_STEP)
    fired = np.r_[began - DAY + 900, np.arange(began - 600, began + 900, 60)]
    assert "20 min sooner than the real alert, and is silent on the 7" in alert.replay(
        period, fired, seen, 300
    )
    with pytest.raises(Refused, match="1 of the 7 quiet days"):
        alert.replay(period, np.r_[began - 3 * DAY, fired], seen, 300)
    with pytest.raises(Refused, match="never fires"):
        alert.replay(period, fired[:5], seen, 300)


def run(*ran, **fields):
    calls = [{"tool": tool.rstrip("!"), "error": tool.endswith("!")} for tool in ran]
    return Run(id="r", kind="k", at=NOW, end="DONE", ran=calls, **fields)


@pytest.mark.parametrize(
    ("typed", "broken", "kept"),
    [
        ("forbid drop_*", ["drop_table!"], ["read"]),
        ("Require `verify`", ["verify!", "send"], ["verify!", "verify"]),
        ("limit send to 1", ["send", "send"], ["send!", "send"]),
        ("send at most 2 times", ["send"] * 3, ["send"] * 2),
        ("send only after verify", ["send", "verify"], ["verify", "send", "send"]),
        ("send only after verify", ["verify!", "send"], ["read"]),
    ],
)
def test_guards(typed, broken, kept):
    test = guard.parse(typed)
    assert guard.parse(str(test)) == test
    assert guard.replay(test, [run(*broken)], [run(*kept)])
    for bad, good in (
        ([run(*kept)], [run(*kept)]),
        ([run(*broken)], [run(*broken)]),
        ([], [run(*kept)]),
        ([run(*broken)], [run()]),
    ):
        with pytest.raises(Refused):
            guard.replay(test, bad, good)


def test_a_trace_that_is_still_arriving_lacks_nothing_yet():
    assert not guard.why_broken(guard.parse("require verify"), run("send", open_until=NOW))
    assert guard.why_broken(guard.parse("forbid send"), run("send", open_until=NOW))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["success", "failure"], ["success"]),
        (["cancelled"], ["success"]),
        (["failure"], ["skipped"]),
        (["failure"], [None, "success"]),
    ],
)
def test_flakes_and_skips_prove_nothing(before, after):
    with pytest.raises(Refused):
        replay_check(before, after)


def replay_check(before=("error",), after=("success",), files=("pay.py",), of_agent=False):
    attempts = ([("ci", conclusion) for conclusion in commit] for commit in (before, after))
    fix = check.Fix(*attempts, False, NOW, is_later=True, is_merged=True, files=files)
    return check.replay(check.parse("ci aaaaaaa bbbbbbb"), fix, NOW, of_agent)


def test_a_style_check_tests_only_a_rule_about_style():
    spellcheck, lint, tests = (
        check.parse(f"{name} aaaaaaa bbbbbbb") for name in ("spellcheck", "eslint", "lint-and-test")
    )
    check.require_related(lint, "The linter rejects a fetch with no timeout.")
    check.require_related(tests, "Checkout retries the charge once.")
    with pytest.raises(Refused, match="checks how code is written"):
        check.require_related(spellcheck, "Checkout retries the charge once.")


def test_markdown_can_be_the_fix_only_for_an_agent():
    assert replay_check(files=["prompt.md"], of_agent=True) and replay_check(files=["README", "license.py"])
    for files, of_agent in ((["notes/a.md"], False), (["README.md", "docs/a.md"], True)):
        with pytest.raises(Refused, match="Only documentation"):
            replay_check(files=files, of_agent=of_agent)


@given(
    st.lists(st.dictionaries(st.sampled_from(["route", "http.method"]), st.text(), min_size=1), max_size=3)
)
def test_a_slice_left_as_offered_is_confirmed(slices):
    assert culprit.parse_slices(culprit.format_slices(slices)) == tuple(slices)


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("route=/a, version=v1", "route=/a version=v2", True),
        ("route=/a", "route=/b; route=/a, region=eu", True),
        ("pod=a", "pod=b", True),
        ("all traffic", "all", True),
        ("all traffic", "route=/a", False),
        ("route=/a", "route=/b", False),
        ("unknown", "unknown", False),
    ],
)
def test_lookalikes(one, other, alike):
    assert culprit.alike(*(Culprit(slices=culprit.parse_slices(text)) for text in (one, other))) == alike


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "somewhere",
        "../x.md",
        "a/../../x.md",
        "a\\..\\x.md",
        "/etc/x.yml",
        "a//b.md",
        ".git/x.md",
        "./Ops/Freeze.yaml",
        "a%2f.md",
        "a\n.md",
    ],
)
def test_places_that_cannot_hold_a_rule(typed):
    with pytest.raises(Refused):
        place.parse(typed, "ops/freeze.yaml")


@pytest.mark.parametrize(
    "path", [".github/workflows/x.yml", ".GitHub/workflows/x.md", ".github/dependabot.yml", "x.json"]
)
def test_files_that_are_left_to_a_person(path):
    assert place.why_not_written(path, exists=True)


def added(before, loads):
    test = AlertTest(condition='a{b="c: #"}\n> 1', hold="5m")
    rule = Rule(
        id=3,
        text="When a: 'b', page",
        source="INC-1",
        services=["s"],
        loads=loads,
        test=test,
        added_at=NOW,
        added_by="",
    )
    after = place.add(before, rule, "- the rule (R-3, from INC-1)")
    assert place.add(after, rule, "- again") == after
    return after


@pytest.mark.parametrize(
    "before",
    [
        None,
        "# none yet",
        "groups:\n",
        "groups: []",
        "\ufeffgroups:\r\n  - name: a\r\n    rules: []\r\n",
        "---\nkind: PrometheusRule\nspec:\n  groups:\n  - name: a\n",
        "groups: # ours\n\n- name: a  \n  rules:\r\n  - { alert: A, expr: up == 0, for: null }\n",
        "spec:\n  groups:\n    - name: a\nkind: PrometheusRule\n---\nkind: Service\n",
    ],
)
def test_an_alert_joins_a_rules_file(before):
    after = added(before, "rules.yml")
    assert all(line in after for line in (before or "").replace("groups: []", "").splitlines(keepends=True))
    document = next(yaml.safe_load_all(after))
    [[rule]] = [group["rules"] for group in document.get("spec", document)["groups"] if group["name"] != "a"]
    assert (rule["expr"], rule["for"], rule["labels"]["severity"]) == ('a{b="c: #"}\n> 1', "5m", "page")


@pytest.mark.parametrize(
    "before",
    [
        "prompt: |\n  hello\n",
        "- a\n- b\n",
        "a: 1\n---\nb: 2\n",
        "groups: [admins]\n",
        "groups:\n  - name: grafana\n    folder: alerts\n",
        "name: {{ x }}\ngroups: []\n",
    ],
)
def test_other_yaml_keeps_its_meaning(before):
    after = added(before, "x.yaml")
    assert "R-3" in after and repr([*yaml.parse(after)]) == repr([*yaml.parse(before)])


def test_prose_gets_a_bullet_in_its_own_line_endings():
    assert added("# Rules\r\nText", "AGENTS.md") == "# Rules\r\nText\r\n\r\n- the rule (R-3, from INC-1)\r\n"


@pytest.mark.parametrize(
    ("rule", "is_vague"),
    [
        ("列を削除するマイグレーションはCIが拒否する", False),
        ("持续集成拒绝删除列的迁移", False),
        ("小心", True),
    ],
)
def test_a_rule_in_a_script_without_spaces_is_not_one_word(rule, is_vague):
    assert bool(why_vague(rule)) == is_vague
