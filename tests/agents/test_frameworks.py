"""Spans that real frameworks sent, from fixtures/traces. Claude's are built from its span names."""

import json
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path

import pytest
from google.protobuf.json_format import Parse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from bot.runs import import_runs, queries
from tests.support.spans import agent, export, span, tool

TRACES = Path(__file__).parents[2] / "fixtures/traces"
PLAN = [{"tool": "read", "args": {"order": 7}}, {"tool": "send", "args": {"to": "ada@example.com"}}]
PASSED = [("DONE", "PASS")]
STOPPED = [("FAILED", "UNKNOWN")]
CRASHES = STOPPED * 2 + PASSED + STOPPED + PASSED
OPENAI = {
    **dict.fromkeys(
        ["done", "streamed", "tool-retried", "handoff", "approval", "approval-in-one-trace"], PASSED
    ),
    **dict.fromkeys(["tool-raises", "model-down", "out-of-turns", "handoff-fails"], STOPPED),
    "guardrail": [("FAILED", "PASS")],
    "helper-fails": [("DONE", "UNKNOWN")],
}
LANGGRAPH = {
    **dict.fromkeys(
        ["done", "stream-closed", "approval", "approval-in-tool", "breakpoint", "handoff"], PASSED
    ),
    **dict.fromkeys(["tool-raises", "model-down", "out-of-turns"], STOPPED),
    "two-turns": PASSED * 2,
    "events-closed": PASSED,
    "cancelled-in-tool": STOPPED,
}
EXPECTED = {
    # This instrumentation sends nothing of a run that resumes outside `with trace(…)`.
    "openai-agents.openinference": OPENAI | {"approval": [(None, None)]},
    "openai-agents.openllmetry": OPENAI,
    "langgraph.openinference": LANGGRAPH,
    "langgraph.openllmetry": LANGGRAPH,
    "smolagents.openinference": {
        **dict.fromkeys(["done", "code", "tool-retried", "stream-closed"], PASSED),
        **dict.fromkeys(["model-down", "streamed-model-down", "out-of-turns"], STOPPED),
        "recorded-model-out-of-turns": STOPPED,
        "recorded-model": PASSED,
        "crashes-in-one-thread": CRASHES,
    },
    "vercel-ai": {
        **dict.fromkeys(["done", "streamed", "tool-retried"], PASSED),
        **dict.fromkeys(["model-down", "streamed-model-down"], STOPPED),
        "unplanned": [("DONE", "REJECT")],
    },
}
ONLY_SQLITE = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def recorded(name):
    """Each scenario's spans, in the order they ended."""
    scenarios = {}
    for line in (TRACES / f"{name}.jsonl").read_text().splitlines():
        [batch] = json.loads(line)["resourceSpans"]
        spans = [sent for scope in batch["scopeSpans"] for sent in scope["spans"]]
        scenario = batch["resource"]["attributes"][0]["value"]["stringValue"]
        scenarios[scenario] = sorted(spans, key=lambda sent: int(sent["endTimeUnixNano"]))
    return scenarios


def configure(stage, kinds, spans, plan=PLAN):
    stage.now = datetime.fromtimestamp(int(spans[-1]["endTimeUnixNano"]) / 1e9 + 60, UTC)
    stage.config["agents"] = [{"name": kind, "budget": 100, "plan": plan} for kind in kinds]
    stage.restart()


def verdicts(stage):
    return {
        agent.service: [(run["end"], run["trace"]) for run in queries.report(stage.env, agent)["runs"]]
        for agent in stage.env.config.agents
    }


def imported(stage, *spans, plan=("read", "send")):
    configure(stage, ["reporter"], spans, list(plan))
    import_runs.receive(stage.env, BytesIO(json.dumps(export(*spans, service="reporter")).encode()))
    return verdicts(stage)["reporter"]


@ONLY_SQLITE
@pytest.mark.parametrize("name", EXPECTED)
def test_each_scenario_from_a_file(stage, name):
    scenarios = recorded(name)
    configure(stage, scenarios, [*scenarios.values()][-1])

    with (TRACES / f"{name}.jsonl").open("rb") as file:
        import_runs.receive(stage.env, file)

    assert verdicts(stage) == EXPECTED[name]


@pytest.mark.parametrize(
    "name", ["openai-agents.openllmetry", "langgraph.openinference", "langgraph.openllmetry"]
)
def test_a_resumed_run_is_one_run_when_its_spans_come_in_small_batches_and_twice(stage, name):
    spans = recorded(name)["approval"]
    configure(stage, ["reporter"], spans)

    for start in [*range(0, len(spans), 5)] * 2:
        stage.post("/v1/traces", json=export(*spans[start : start + 5], service="reporter"))

    assert verdicts(stage) == {"reporter": PASSED}


@pytest.mark.parametrize("batch", [1, 4])
def test_runs_that_share_the_trace_of_a_crash_are_told_apart_as_they_arrive(stage, batch):
    spans = recorded("smolagents.openinference")["crashes-in-one-thread"]
    configure(stage, ["reporter"], spans)

    for start in range(0, len(spans), batch):
        stage.post("/v1/traces", json=export(*spans[start : start + batch], service="reporter"))

    assert verdicts(stage) == {"reporter": CRASHES}


@ONLY_SQLITE
def test_a_run_that_waits_for_approval_is_neither_done_nor_a_miss(stage):
    spans = recorded("langgraph.openinference")["approval"]
    paused = [sent for sent in spans if sent["traceId"] == spans[0]["traceId"]]

    assert imported(stage, *paused) == [(None, None)]


@pytest.mark.parametrize("encoding", ["json", "x-protobuf"])
@pytest.mark.parametrize("name", ["openai-agents.openinference", "openai-agents.openllmetry"])
@ONLY_SQLITE
def test_an_openai_call_that_awaits_approval_has_not_run_until_it_is_approved(stage, name, encoding):
    spans = recorded(name)["approval"]
    asking = [sent for sent in spans if sent["traceId"] == spans[0]["traceId"]]
    configure(stage, ["reporter"], spans)
    line = next(line for line in (TRACES / f"{name}.jsonl").open() if '"approval"' in line)
    scope = json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["scope"]

    def send(part):
        request = export(*part, service="reporter")
        request["resourceSpans"][0]["scopeSpans"][0]["scope"] = scope
        body = json.dumps(request)
        if encoding == "x-protobuf":
            body = Parse(body, ExportTraceServiceRequest()).SerializeToString()
        stage.post("/v1/traces", content=body, headers={"Content-Type": f"application/{encoding}"})
        [run] = queries.report(stage.env, stage.env.config.agents[0])["runs"]
        return run["end"], run["trace"], run["tools"]

    assert send(asking) == (None, None, ["read"])
    if resumed := spans[len(asking) :]:
        assert send(resumed) == ("DONE", "PASS", ["read", "send"])


@ONLY_SQLITE
@pytest.mark.parametrize("name", EXPECTED)
def test_a_wrong_argument_is_named_in_every_convention(stage, name):
    spans = recorded(name)["done"]

    imported(stage, *spans, plan=["read", {"tool": "send", "args": {"to": "bob@example.com", "copies": 1.0}}])

    [run] = queries.report(stage.env, stage.env.config.agents[0])["runs"]
    assert (run["trace"], run["differs"]) == ("REJECT", [{"tool": "send", "args": ("to",)}])


@ONLY_SQLITE
@pytest.mark.parametrize(("first_error", "second_tools"), [(None, ["send"]), ("", ["read", "send"])])
def test_traces_with_one_run_id_add_up_unless_the_first_failed(stage, first_error, second_tools):
    named, later = {"burnbot.run.id": "monday"}, {"trace": "cd" * 16}
    first = [agent("reporter", 1, attributes=named, error=first_error), tool("read", 2)]
    second = [tool(name, id, 200, **later) for id, name in enumerate(second_tools, 201)]

    assert (
        imported(stage, *first, *second, agent("reporter", 200, None, named, seconds=(200, 300), **later))
        == PASSED
    )


@ONLY_SQLITE
def test_a_transfer_is_an_action_unless_it_names_an_agent(stage):
    assert imported(stage, agent("reporter", 1), tool("transfer_to_account", 2), plan=[]) == [
        ("DONE", "REJECT")
    ]


@ONLY_SQLITE
def test_a_plan_may_list_a_built_in_step(stage):
    spans = recorded("smolagents.openinference")["done"]
    assert imported(stage, *spans, plan=["read", "send", "final_answer"]) == PASSED


def claude(title, id, parent=1, attributes=None, error=None):
    seconds = (id, id + 0.5) if parent else (0, 100)
    return span(id, parent, seconds, error, attributes=attributes) | {"name": f"claude_code.{title}"}


@ONLY_SQLITE
@pytest.mark.parametrize(("last_error", "expected"), [(None, PASSED), ("Overloaded", [("FAILED", "PASS")])])
def test_the_claude_agent_sdk(stage, last_error, expected):
    spans = [
        claude("interaction", 1, None),
        claude("llm_request", 2, error="Overloaded"),
        claude("llm_request", 3),
        claude("tool", 4, attributes={"tool_name": "Bash"}),
        claude("tool.execution", 5, 4, error="exit 1"),
        claude("tool", 6, attributes={"tool_name": "Bash"}),
        claude("tool.execution", 7, 6, {"gen_ai.operation.name": "execute_tool"}),
        claude("tool", 8, attributes={"tool_name": "TodoWrite"}),
        claude("llm_request", 9, error=last_error),
    ]
    assert imported(stage, *spans, plan=["Bash"]) == expected
