from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.agents.agent import Agent
from core.agents.budget import RunReadings, RunTally, allowance, run_budget, suggested
from core.agents.records import RecordReader, fold
from core.agents.run import Run
from core.agents.trace import check, side_by_side
from core.common.errors import Refused
from core.common.model import DAY

AT = datetime(2026, 11, 2, 9, tzinfo=UTC)
AGENT = Agent(service="report", budget=3, plan=("read", "draft", "send"), lookups=("search_*", "think"))
WHOLE = {"id": "a", "kind": "report", "at": "2026-11-02T09:00:00Z", "end": "TIMED_OUT"}


def run(**fields):
    return Run(**{"id": "a", "kind": "report", "at": AT, "end": "DONE"} | fields)


def calls(words):
    return [{"tool": word.rstrip("!"), "error": word.endswith("!")} for word in words.split()]


@pytest.mark.parametrize(
    ("ran", "trace", "extra", "missing"),
    [
        ("read draft send", "PASS", "", ""),
        ("draft read send", "PASS", "", ""),
        ("read search_web think! draft send", "PASS", "", ""),
        ("read draft upload send", "REJECT", "upload", ""),
        ("read draft send send", "REJECT", "send", ""),
        ("read upload", "REJECT", "upload", "draft send"),
        ("read draft send upload!", "REJECT", "upload", ""),
        ("read draft send thinking", "REJECT", "thinking", ""),
        ("read draft", "UNKNOWN", "", "send"),
        ("read draft send!", "UNKNOWN", "", "send"),
        ("read draft send! send send!", "PASS", "", ""),
        ("", "UNKNOWN", "", "read draft send"),
    ],
)
def test_plan_against_trace(ran, trace, extra, missing):
    checked = check(AGENT, run(ran=calls(ran)))
    assert (checked.trace, " ".join(checked.extra), " ".join(checked.missing)) == (trace, extra, missing)


def test_a_runs_own_plan_wins_even_when_it_is_empty():
    assert check(AGENT, run(planned=[], ran=["send"])).trace == "REJECT"
    assert check(AGENT, run(planned=["think"])).trace == "PASS"
    assert check(AGENT.replace(plan=None), run(ran=["send"])).trace is None


TOOLS = st.sampled_from(["read", "send", "think", "upload"])


@given(st.lists(TOOLS, max_size=6), st.lists(st.fixed_dictionaries({"tool": TOOLS, "error": st.booleans()})))
def test_the_drill_shows_every_step_and_agrees_with_the_check(planned, ran):
    planned_run = run(planned=planned, ran=ran)
    checked, steps = check(AGENT, planned_run), side_by_side(AGENT, planned_run)

    assert [step.ran for step in steps if step.ran] == [call["tool"] for call in ran]
    assert sorted(step.planned for step in steps if step.planned) == sorted(planned)
    assert tuple(step.ran for step in steps if step.mark == "extra") == checked.extra
    assert sorted(step.planned for step in steps if step.mark == "missing") == sorted(checked.missing)


def test_a_skipped_step_is_shown_where_the_plan_had_it():
    steps = side_by_side(AGENT, run(ran=["read", "send"]))
    assert [step[:2] for step in steps] == [("read", "read"), ("draft", None), ("send", "send")]


@pytest.mark.parametrize(
    ("end", "reconciled", "miss"),
    [
        ("DONE", None, False),
        ("FAILED", None, True),
        ("FAILED", "DONE", True),
        ("RETRIED", "DONE", True),
        ("TIMED_OUT", None, True),
        ("TIMED_OUT", "FAILED", True),
        ("timed out", "done", False),
    ],
)
def test_which_endings_are_misses(end, reconciled, miss):
    assert check(AGENT, run(end=end, reconciled=reconciled)).miss is miss


@pytest.mark.parametrize(
    ("objective", "runs", "allowed"),
    [(95, 100, 5), (95, 101, 6), (95, 1, 1), (99.9, 1000, 1), (99.3, 1000, 7), (100, 50, 0)],
)
def test_an_objective_allows_its_share_rounded_up(objective, runs, allowed):
    assert allowance(Agent(service="report", objective=objective), runs) == allowed


@pytest.mark.parametrize(
    ("policy", "tallies", "decision", "left"),
    [
        ({"budget": 3}, [], "UNKNOWN", None),
        ({"budget": 3}, [("RUNNING", None, 2)], "UNKNOWN", None),
        ({"budget": 3}, [("FAILED", None, 2), ("RECONCILED", None, 9)], "SHIP", 1),
        ({"budget": 3}, [("FAILED", None, 2), ("TIMED_OUT", None, 1)], "FREEZE", 0),
        ({"objective": 100}, [("DONE", None, 5)], "SHIP", 0),
        ({"objective": 100}, [("DONE", None, 5), ("RETRIED", None, 1)], "FREEZE", -1),
        ({"budget": 2}, [("DONE", "REJECT", 5)], "SHIP", 2),
        (
            {"budget": 2, "count_as_miss": ["REJECT"]},
            [("FAILED", "REJECT", 1), ("DONE", "UNKNOWN", 5)],
            "SHIP",
            1,
        ),
        ({"budget": 2, "count_as_miss": ["UNKNOWN"]}, [("DONE", "UNKNOWN", 2)], "FREEZE", 0),
    ],
)
def test_decisions(policy, tallies, decision, left):
    counted = run_budget(
        Agent(service="report", **policy), RunReadings(tallies=[RunTally(*t) for t in tallies])
    )
    assert (counted.decision, counted.left) == (decision, left)


def folded(*written):
    records = [
        RecordReader(["report"], b"key").read(f"line {n}", fields) for n, fields in enumerate(written, 1)
    ]
    return [Run(**fields) for fields, _ in fold(records, lambda ids: [])]


@pytest.mark.parametrize(
    "written",
    [
        [WHOLE, {"id": "a", "reconciled": "DONE"}],
        [{"id": "a", "reconciled": "DONE"}, WHOLE],
        [WHOLE | {"reconciled": "DONE"}, WHOLE | {"reconciled": None}],
        [{"ID": " a", "Kind": "Report", "At": 1793610000, "End": "timed-out", "Reconciled": "done"}],
    ],
)
def test_records_of_one_run_add_up(written):
    assert folded(*written) == [run(end="TIMED_OUT", reconciled="DONE")]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (WHOLE | {"end": "CRASHED"}, "line 3: end: 'CRASHED' is not an ending"),
        (WHOLE | {"reconcilled": "DONE"}, "Did you mean 'reconciled'"),
        (WHOLE | {"at": "2026-11-02 09:00"}, "line 3: at: .* zone"),
        (WHOLE | {"ran": "send"}, "line 3: ran"),
        (WHOLE | {"ran": [{"name": "send"}]}, "line 3: ran: expected a tool"),
        (WHOLE | {"id": None}, "line 3: id"),
        ({"id": "b", "reconciled": "DONE"}, "no run 'b' to update"),
        ({"id": "a", "reconciled": "DONE"}, "several kinds"),
    ],
)
def test_a_bad_record_is_refused_by_line_and_cause(fields, cause):
    with pytest.raises(Refused, match=cause):
        folded(WHOLE, WHOLE | {"kind": "other"}, fields)


@pytest.mark.parametrize(("rate", "weeks"), [(0.3, 1), (3, 1), (3, 8), (200, 4)])
def test_chance_alone_seldom_spends_a_suggested_budget(rate, weeks):
    random = np.random.default_rng(1)
    week = timedelta(weeks=1)
    budgets = np.array(
        [
            suggested(5000, int(seen), weeks * week, 7 * DAY).budget
            for seen in random.poisson(rate * weeks, 2000)
        ]
    )
    assert (random.poisson(rate, 2000) >= budgets).mean() < 0.06
    assert np.median(budgets) < rate + 3 * rate**0.5 + 4
