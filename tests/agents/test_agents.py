import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BytesIO
from operator import call

import pytest
from google.rpc.status_pb2 import Status
from sqlalchemy import event

from bot import upkeep
from bot.agents import queries as agent_queries
from bot.agents.store import tallies, traces
from bot.demo.agent import sample_runs
from bot.env import Jobs
from bot.incidents import agent_alerts
from bot.incidents.store import alerts, incidents
from bot.runs import follow_up
from bot.runs import queries as run_queries
from bot.runs.import_runs import receive
from bot.runs.routes import JSON, receive_spans
from bot.triage import gather
from core.common.errors import Refused
from core.triage.bundle import Bundle
from core.triage.decide import decide
from tests.support.spans import TRACE, agent, export, span, tool

KIND, PLAN = "nightly-report", ["read", "draft", "send"]
SIX = [
    {"end": "DONE"},
    {"end": "TIMED_OUT", "reconciled": "DONE"},
    {"end": "RETRIED"},
    {"end": "DONE"},
    {"end": "FAILED"},
    {"end": "TIMED_OUT"},
]


@pytest.fixture
def stage(stage):
    configure(stage)
    return stage


def configure(stage, **settings):
    stage.config["agents"] = [{"name": KIND, "budget": 3, "plan": PLAN, "lookups": ["search_*"]} | settings]
    stage.restart()


def lines(stage, runs):
    common = {"kind": KIND, "end": "DONE", "ran": PLAN}
    return "\n".join(
        json.dumps({"id": f"run-{n}", "at": stage.at(n - len(runs)).isoformat()} | common | run)
        for n, run in enumerate(runs)
    )


def send(stage, *runs):
    return stage.post("/runs", content=lines(stage, runs)).json()


def send_spans(stage, *spans, **resource):
    return stage.post("/v1/traces", json=export(*spans, **resource)).json()


def report(stage):
    return run_queries.report(stage.env, stage.env.config.agents[0])


def test_a_spent_budget_posts_a_card_and_reconciling_brings_it_back(stage):
    send(stage, *SIX)

    [card] = stage.slack.cards
    assert "TICKET nightly-report" in card.text
    assert "timed out, unreconciled" in card.text
    assert "recommended, because" in card.text
    assert [run["miss"] for run in report(stage)["runs"]] == [False, False, True, False, True, True]
    assert "FREEZE" in stage.command(f"/budget {KIND}").text

    stage.post("/runs", json={"id": "run-5", "reconciled": "DONE"})
    send(stage, *SIX)

    assert "recovered" in card.text
    assert "2 misses of 3 allowed in 6 runs, 1 left" in stage.command(f"/budget {KIND}").text


def test_the_budget_comes_back_as_misses_age_out(stage):
    configure(stage, window="1d", stop="notify")
    send(stage, *SIX)
    stage.wait(1430, agent_alerts.sweep, step=715)
    send(stage, {"id": "fresh", "at": stage.now.isoformat()})
    [card] = stage.slack.cards
    assert "TICKET" in card.text
    assert "recommended, because" not in card.text

    stage.wait(7, agent_alerts.sweep, step=7)

    assert "recovered" in card.text


def test_a_new_version_is_blamed_and_the_bundle_replays(stage):
    stage.post("/runs", content=sample_runs(stage.now))

    [card] = [message for message in stage.slack.cards if "TICKET" in message.text]
    assert "Do now: roll back 1.5.0 to 1.4.2" in card.text
    assert "tool send (3 of 3)" in card.text
    saved = Bundle.model_validate_json(
        gather.investigate(stage.env, stage.env.config.agents[0]).model_dump_json()
    )
    assert decide(saved.subject, saved.readings).evidence == saved.evidence
    assert saved.evidence.cause.statuses == ("ReadTimeout",)

    stage.post("/runs", json={"id": "run-28", "reconciled": "DONE"})

    assert "Why: 1.5.0. 3 of 5 runs on 1.5.0 missed" in card.text
    assert "100% of the budget" not in card.text


@pytest.mark.parametrize(
    ("versions", "advice"),
    [
        ("aaaBBB", "roll back b to a"),
        ("aaaaaaaaaaaaaBaBaBaBa", "roll back b to a"),
        ("aaaaaaaaaaaaBBBBCCCC", "roll back b to a"),
        ("aaaaaaaaaaaaBBBBaaa", "watch a, which has replaced b"),
        ("aaaaaaaaaaaaBBBBcccc", "watch c, which has replaced b"),
        ("aabBCcD", "read the missed runs"),
    ],
)
@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_rollback_is_advised_only_on_good_evidence_and_while_it_would_help(stage, versions, advice):
    """Each letter is a run on that version. Capitals missed."""
    send(stage, *({"version": v.lower(), "end": "FAILED" if v.isupper() else "DONE"} for v in versions))

    [card] = stage.slack.cards
    assert f"Do now: {advice}" in card.text


@pytest.mark.parametrize("label", ["model", "prompt_version", "tool"])
def test_the_slice_behind_the_misses_is_found(stage, label):
    runs = [{"model": f"m{n % 2}", "prompt_version": f"p{n % 3}"} for n in range(300)]
    for n, run in enumerate(runs):
        if label == "tool" and n % 7 == 0:
            run |= {"end": "FAILED", "ran": ["read", {"tool": "draft", "error": True}]}
        elif label != "tool" and run[label].endswith("1") and n % 5 < 2:
            run["end"] = "FAILED"
    send(stage, *runs)

    cause = gather.investigate(stage.env, stage.env.config.agents[0]).evidence.cause
    expected = {"model": "m1", "prompt_version": "p1", "tool": "draft"}[label]
    assert [part.labels for part in cause.slices] == [{label: expected}]
    assert bool(cause.deploy) == (label == "prompt_version")


def test_a_reject_is_announced_once_and_unknowns_are_listed(stage):
    for _ in range(2):
        send(stage, {"ran": [*PLAN, "upload"]}, {"ran": ["read", "search_web"]})
        stage.wait(1, agent_alerts.sweep)

    [notice] = stage.slack.messages
    assert "REJECT" in notice.text
    assert "upload" in notice.text
    assert "NOT PLANNED" in stage.click(notice, "Plan beside trace").text
    assert "never did draft, send" in stage.command(f"/budget {KIND}").text


def test_a_changed_config_applies_to_stored_runs(stage):
    send(stage, *[{"ran": [*PLAN, "upload"]}] * 3)
    assert report(stage)["decision"] == "SHIP"

    configure(stage, count_as_miss=["REJECT"])
    assert report(stage)["decision"] == "FREEZE"

    configure(stage, count_as_miss=["REJECT"], lookups=["up*"])
    assert report(stage)["misses"] == 0


def test_reading_under_a_changed_config_is_right_and_writes_only_once(stage):
    send(stage, *[{"ran": [*PLAN, "upload"]}] * 3)
    configure(stage, count_as_miss=["REJECT"], plan=[*PLAN, "upload", "log"])
    assert (report(stage)["decision"], report(stage)["misses"]) == ("SHIP", 0)
    statements = []
    event.listen(stage.env.db, "before_cursor_execute", lambda *sent: statements.append(sent[2].split()[0]))

    assert "run-2" in stage.http.get(f"/agents/{KIND}?only=UNKNOWN").text
    assert run_queries.suggest(stage.env, stage.env.config.agents[0]).misses == 0

    assert set(statements) == {"SELECT", "WITH"}


def test_batches_and_records_sent_at_once_lose_nothing(stage):
    began, env = stage.at(-5), stage.env
    send(stage, {"id": TRACE})
    spans = [agent(KIND, 1, began=began), *(tool(f"t{id}", id, began=began) for id in range(2, 22))]
    sends = [
        partial(receive_spans, env, json.dumps(export(sent_span, service=KIND)).encode(), JSON)
        for sent_span in spans
    ]
    for place, key in enumerate(("version", "prompt_version", "model")):
        sends.insert(5 * place, partial(receive, env, BytesIO(json.dumps({"id": TRACE, key: "x"}).encode())))
    env.jobs = Jobs()

    with ThreadPoolExecutor(8) as pool:
        [*pool.map(call, sends)]

    [(run, *_)] = agent_queries.recent(env, env.config.agents[0])
    assert [step.tool for step in run.ran] == [f"t{id}" for id in range(2, 22)]
    assert run.version == run.prompt_version == run.model == "x"


def test_a_bad_line_is_named_and_nothing_is_stored(stage):
    answer = stage.http.post("/runs", content=lines(stage, [{}, {"end": "CRASHED"}]))

    assert answer.status_code == 400
    assert "line 2: end: 'CRASHED'" in answer.text
    assert report(stage)["decision"] == "UNKNOWN"


def test_the_drill_goes_through_unseen_runs_and_a_finding_opens_an_incident(stage):
    send(stage, {"ran": ["read"]}, {})

    first = stage.command("/budget trace")
    assert "run-0" in first.text
    assert "NO TRACE" in first.text
    assert "run-1" in stage.command(f"/budget trace {KIND}").text
    assert "looked at every run" in stage.command("/budget trace").text

    stage.submit(stage.click(first, "Record a finding"), finding="It stopped after reading.", incident="yes")

    [incident] = incidents.unclosed(stage.env.db)
    assert incident.runs == ("run-0",)
    assert "It stopped after reading." in stage.slack.cards[0].text
    assert incident.name in stage.command("/budget trace run-0").text


def test_a_budget_is_suggested(stage):
    send(
        stage,
        *({"end": "DONE" if n % 10 else "FAILED", "at": stage.at(-n * 336).isoformat()} for n in range(120)),
    )
    assert "budget: 8 " in stage.command(f"/budget suggest {KIND}").text


def test_a_run_in_batches_with_its_root_last(stage):
    configure(stage, budget=1)
    began = {"began": stage.at(-5)}
    send_spans(stage, agent("helper", 7, 2, error="", seconds=(2, 2.2), **began), service=KIND)
    send_spans(stage, tool("ask", 2, **began), tool("send", 3, **began), service=KIND)
    assert report(stage)["decision"] == "UNKNOWN"

    root = agent(
        "writer", 1, attributes={"burnbot.plan": ["ask", "send"], "burnbot.run.id": "monday"}, **began
    )
    for _ in range(2):
        send_spans(stage, root, service=KIND)
    stage.wait(90, follow_up.finish_overdue, agent_alerts.sweep, step=90)

    assert [(run["id"], run["miss"], run["trace"]) for run in report(stage)["runs"]] == [
        ("monday", False, "PASS")
    ]
    assert not stage.slack.messages


def test_a_trace_that_never_ends_times_out_and_another_reconciles_it(stage):
    configure(stage, budget=1)
    send_spans(stage, tool("read", 2, began=stage.at(-1)), service=KIND)
    stage.wait(61, follow_up.finish_overdue, step=61)
    assert len(stage.slack.cards) == 1

    stated = {"burnbot.run.id": TRACE, "burnbot.reconciled": "DONE"}
    send_spans(stage, span(1, trace="cd" * 16, began=stage.now, attributes=stated), service="janitor")

    assert [(run["miss"], run["tools"]) for run in report(stage)["runs"]] == [(False, ["read"])]


def test_an_unconfigured_kind_is_reported_kept_and_counted_once_it_is_configured(stage):
    answer = send_spans(stage, agent("writer", 1, began=stage.at(-5)), service="billing")
    assert "'writer'" in answer["partialSuccess"]["errorMessage"]

    send(stage, {"kind": "Billing"})
    for run in (TRACE, "run-0"):
        stage.submit(stage.click(stage.command(f"/budget trace {run}"), "Record a finding"), finding="Odd.")

    configure(stage, name="billing")

    assert len(report(stage)["runs"]) == 2
    stage.wait(1, agent_alerts.sweep)
    assert tallies.kinds(stage.env.db) == {"billing": 2}
    assert all("Odd." in stage.command(f"/budget trace {run}").text for run in (TRACE, "run-0"))


def test_pruning_keeps_what_is_newly_stored_and_every_window_within_the_retention(stage):
    stage.config["retention"] = "1d"
    configure(stage)
    send(stage, *({"at": stage.at(-days * 1440).isoformat()} for days in (400, 7.5, 6.5)))
    send_spans(stage, agent("stranger", 1, began=stage.at(-2880)), span(1, trace="cd" * 16, began=stage.now))

    stage.wait(61, upkeep.prune, step=61)
    assert tallies.kinds(stage.env.db) == {KIND: 3, "stranger": 1}

    stage.wait(1440, upkeep.prune, step=1440)
    assert tallies.kinds(stage.env.db) == {KIND: 1}
    with stage.env.db.connect() as connection:
        assert not traces.load(connection, [TRACE, "cd" * 16])

    today, stage.now = stage.now, stage.at(-6 * 1440)
    with pytest.raises(Refused, match="may have been pruned"):
        agent_queries.require_whole_window(stage.env, stage.env.config.agents[0], today)


@pytest.mark.parametrize(
    ("body", "content_type", "status", "words"),
    [
        (b"{}", "application/json; charset=utf-8", 200, b"{}"),
        (b"", "application/x-protobuf", 200, b""),
        (b"\xff\xff", "application/x-protobuf", 400, b"not an OTLP"),
        (b'{"data": [{"traceID": "1", "spans": []}]}', "application/json", 400, b"Jaeger"),
        (b"{}", "text/plain", 415, b"Content-Type"),
    ],
)
def test_otlp_is_answered_as_the_protocol_asks(stage, body, content_type, status, words):
    headers = {"Content-Type": content_type, "Content-Encoding": "gzip"}
    answer = stage.http.post("/v1/traces", content=gzip.compress(body), headers=headers)
    assert answer.status_code == status
    is_status = status != 200 and "protobuf" in content_type
    assert words in (Status.FromString(answer.content).message.encode() if is_status else answer.content)


@pytest.mark.parametrize("first", ["run", "reconciler"])
@pytest.mark.parametrize("name", [KIND, "janitor"])
@pytest.mark.parametrize("says", ["root", "tool"])
def test_a_reconciler_changes_nothing_else_in_whatever_order_its_spans_come(stage, first, name, says):
    began, named = {"began": stage.at(-5)}, {"burnbot.run.id": "monday"}
    other, stated = began | {"trace": "cd" * 16}, {says: named | {"burnbot.reconciled": "DONE"}}
    traces = [
        (KIND, [tool("read", 2, **began), agent(KIND, 1, attributes=named, error="timed out", **began)]),
        (
            name,
            [
                tool("look", 2, 1, stated.get("tool"), **other),
                agent(name, 1, None, stated.get("root"), **other),
            ],
        ),
    ]
    for service, spans in traces if first == "run" else traces[::-1]:
        for sent_span in spans:
            send_spans(stage, sent_span, service=service)

    assert [(run["miss"], run["tools"]) for run in report(stage)["runs"]] == [(False, ["read"])]
    assert tallies.kinds(stage.env.db) == {KIND: 1}


def test_a_late_span_does_not_undo_an_ending_that_was_reported(stage):
    send_spans(stage, agent(KIND, 1, began=stage.at(-5)))
    stage.post("/runs", json={"id": TRACE, "end": "FAILED"})

    send_spans(stage, tool("read", 2, began=stage.at(-5)))

    assert [(run["miss"], run["tools"]) for run in report(stage)["runs"]] == [(True, ["read"])]


def test_a_run_in_the_future_is_pointed_out(stage):
    assert "Check the time zone" in send(stage, {"at": stage.at(120).isoformat()})["notes"][0]


def test_only_a_new_miss_opens_another_incident_after_a_close(stage):
    old = [{"end": "FAILED", "at": stage.at(-200 + n).isoformat()} for n in range(3)]
    send(stage, *old)
    stage.wait(1)
    stage.submit(stage.command("/incident close"), how="accepted risk", reason="the upstream is flaky")
    send(stage, *old, {"id": "good"})
    stage.wait(3, agent_alerts.sweep)
    assert len(stage.slack.cards) == 1

    send(stage, {"id": "new", "end": "FAILED"})
    stage.wait(3, agent_alerts.sweep)

    closed, new = stage.slack.cards
    assert "closed" in closed.text and "4 misses" in new.text

    send(stage, {}, {}, {}, {"id": "new"})
    assert not alerts.unended(stage.env.db)


def test_a_secret_is_masked_before_it_is_cut_or_escaped(stage, github):
    stage.secrets["slack_app_token"] = own = "_Hunter&Two*9"
    stage.restart()
    long = {"end": "FAILED", "error": "x" * 75 + " postgres://app:Hunter2Hunter2@db"}
    send(stage, *[long | {"id": f"{n}://app:Hunter3@db", "ran": [own]} for n in range(3)])

    stage.command(f"/freeze propose {KIND}")
    stage.command("/budget trace")

    sent = [github.pulls[0].body, *(message.markup for message in stage.slack.messages + stage.slack.replies)]
    assert "secret" in sent[0] and not any("Hunter" in text for text in sent)


def test_a_reconciliation_may_come_before_the_record_of_its_run(stage):
    stated = {"burnbot.run.id": "run-0", "burnbot.reconciled": "DONE"}
    send_spans(stage, span(1, began=stage.now, attributes=stated), service="janitor")

    send(stage, {"end": "TIMED_OUT"})

    assert [run["miss"] for run in report(stage)["runs"]] == [False]


def test_a_later_trace_that_names_its_run_last_replaces_its_ending(stage):
    send(stage, {"end": "FAILED"})

    send_spans(stage, agent(KIND, 2, 1, began=stage.at(-1)))
    send_spans(stage, span(1, began=stage.at(-1), attributes={"burnbot.run.id": "run-0"}))

    assert [run["miss"] for run in report(stage)["runs"]] == [False]
