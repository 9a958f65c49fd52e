import json
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select

from bot.agents.store import runs, traces
from bot.config.file import load
from bot.runs import queries
from bot.triage import gather
from core.agents.agent import Agent
from core.agents.arguments import canonical
from core.agents.records import RecordReader, fold
from core.agents.run import Run
from core.agents.trace import check
from core.common.errors import Refused
from tests.support.spans import agent, export, tool

AGENT = Agent(service="refunds", budget=3)
RUN = {"id": "a", "kind": "refunds", "at": "2026-11-02T09:00:00Z", "end": "DONE"}


def refund(args=None, **more):
    return {"tool": "refund", "args": args} | more


def read(planned, ran, key=b"key"):
    record = RecordReader([], key).read("line 1", RUN | {"planned": planned, "ran": ran})
    [(fields, _)] = fold([record], lambda ids: [])
    return Run.from_stored(Run(**fields).model_dump_json())


@pytest.mark.parametrize(
    ("first", "second", "equal"),
    [
        ({"a": 1.5}, json.dumps('{"a": 1.50}'), True),
        ({"a": {"x": 1, "y": 2}, "b": 3}, {"b": 3, "a": {"y": 2, "x": 1}}, True),
        ({"a": [1, 1000]}, {"a": [1.0, 1e3]}, True),
        ({"a": 7}, '{ "a": 7.0 }', True),
        ({"a": {"x": [1]}}, {"a": '{"x": [1.0]}'}, True),
        ({"a": 7}, {"a": "7"}, True),
        ({"a": 7}, {"a": "007"}, False),
        ({"a": "1.1"}, {"a": "1.10"}, False),
        ({"a": 1}, {"a": True}, False),
        ({"a": 2**60}, {"a": 2**60 + 1}, False),
        ({"a": [1, 2]}, {"a": [2, 1]}, False),
        ({"a": None}, {"a": "null"}, False),
    ],
)
def test_equal_values_match_however_they_are_spelled(first, second, equal):
    assert (canonical(first) == canonical(second)) is equal


@pytest.mark.parametrize(
    ("planned", "ran", "trace", "differing"),
    [
        ([refund({"order": 7})], [refund({"order": 7, "note": "x"})], "PASS", []),
        (["refund"], [refund({"order": 8})], "PASS", []),
        ([refund({"order": 7, "sum": 5})], [refund({"order": 8, "sum": 5})], "REJECT", [("order",)]),
        ([refund({"order": 7})], [refund({})], "REJECT", [("order",)]),
        ([refund({"order": 7})], ["refund"], "UNKNOWN", []),
        ([refund({"order": 7})], [refund({"order": 8}, error=True), refund({"order": 7})], "PASS", []),
        (["refund", refund({"order": 7})], [refund({"order": 7}), refund({"order": 8})], "PASS", []),
        (["refund", refund({"order": 7})], ["refund", refund({"order": 8})], "UNKNOWN", []),
        ([refund("ad185a3e")], [refund("39a6cdb9")], "REJECT", [("",)]),
    ],
)
def test_a_step_with_arguments_is_met_only_by_a_call_with_those_values(planned, ran, trace, differing):
    checked = check(AGENT, read(planned, ran))
    assert (checked.trace, [step.differing for step in checked.faults if step.differing]) == (
        trace,
        differing,
    )


ARGS = st.dictionaries(st.sampled_from("abc"), st.integers(0, 1))


@given(st.lists(st.tuples(ARGS, ARGS), max_size=5), st.randoms())
def test_a_run_passes_exactly_when_some_pairing_meets_every_step(pairs, random):
    planned, ran = (
        [step for step, _ in pairs],
        [extra | step if random.random() < 0.9 else extra for step, extra in pairs],
    )
    random.shuffle(ran)
    possible = any(
        all(step.items() <= call.items() for step, call in zip(planned, order, strict=True))
        for order in permutations(ran)
    )
    assert (check(AGENT, read([*map(refund, planned)], [*map(refund, ran)])).trace == "PASS") is possible


def test_in_the_config_a_decimal_is_a_number_unless_it_is_quoted(tmp_path):
    step = '{tool: refund, args: {sum: 19.90, parts: [5.0], full: True, api: "1.10", order: 007}}'
    (tmp_path / "burnbot.yaml").write_text(f"agents: [{{name: refunds, budget: 3, plan: [{step}]}}]")

    [configured] = load(tmp_path / "burnbot.yaml").agents

    called = {"sum": 19.9, "parts": [5], "full": True, "api": "1.10", "order": "007"}
    assert configured.plan_arguments == (canonical(called),)


def test_digests_depend_on_the_key():
    assert read([], [refund({"order": 7})], b"one").ran != read([], [refund({"order": 7})], b"two").ran


@pytest.mark.parametrize("args", [dict.fromkeys(map(str, range(201))), "[" * 150 + "]" * 150])
def test_arguments_past_the_limits_are_refused(args):
    with pytest.raises(Refused, match=r"line 1: ran: expected .*args"):
        read([], [refund(args)])


def test_values_are_never_stored_and_earlier_runs_are_checked_by_name(stage):
    stage.config["agents"] = [{"name": "refunds", "budget": 3, "plan": [refund({"order": "planned-order"})]}]
    stage.restart()
    at, wrong = stage.at(-5), {"order": "wrong-order"}
    with stage.env.db.begin() as connection:
        runs.replace(connection, {}, [Run(**RUN | {"id": "old", "at": stage.at(-9), "ran": ["refund"]})], at)

    stage.post("/runs", json=RUN | {"at": at.isoformat(), "ran": [refund(wrong)]})
    attributes = {"gen_ai.tool.call.arguments": json.dumps(wrong)}
    stage.post(
        "/v1/traces", json=export(agent("refunds", 1, began=at), tool("refund", 2, 1, attributes, began=at))
    )

    [subject] = stage.env.config.agents
    assert [run["trace"] for run in queries.report(stage.env, subject)["runs"]] == [
        "PASS",
        "REJECT",
        "REJECT",
    ]
    assert "refund differs in order" in stage.slack.messages[0].text
    assert "DIFFERS in order" in stage.command("/budget trace a").text
    with stage.env.db.connect() as connection:
        stored = [connection.execute(select(table)).all() for table in (runs.table, traces.table)]
    everything = repr([[tuple(row) for row in rows] for rows in stored])
    everything += gather.investigate(stage.env, subject).model_dump_json()
    assert "refund" in everything
    assert "-order" not in everything
