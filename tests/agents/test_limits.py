import gzip
import json
import tracemalloc
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.agents.store import imports, runs, tallies
from bot.incidents import agent_alerts
from bot.runs import disk_sort, import_runs
from core.agents.otlp import holds_more_than
from core.common import jsonl
from core.common.errors import Refused
from core.common.model import DAY
from tests.support.spans import agent, export, protobuf, tool


@pytest.fixture
def stage(stage):
    stage.config["agents"] = [{"name": "report", "budget": 3}]
    return stage


def field(number, content):
    length, prefix = len(content), b""
    while length > 127:
        length, prefix = length >> 7, prefix + bytes([length & 127 | 128])
    return bytes([number << 3 | 2]) + prefix + bytes([length]) + content


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_millions_of_empty_spans_are_refused_unparsed(stage):
    body = gzip.compress(field(1, field(2, field(2, b"") * 3_000_000)))
    headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}

    answer = stage.http.post("/v1/traces", content=body, headers=headers)

    assert answer.status_code == 413
    assert b"100,000 spans" in answer.content


def test_whatever_is_nested_in_a_span_counts_too():
    for empty in (field(9, b""), field(11, b""), field(13, b"")):  # attributes, events and links
        body = field(1, field(2, field(2, empty * 100)))
        assert holds_more_than(body, 10, 100)
        assert not holds_more_than(body, 10, 103)
    assert not holds_more_than(protobuf(export(agent("a", 1), tool("send", 2))), 4, 60)


def lines(stage, count):
    run = {"kind": "report", "at": stage.at(-5).isoformat(), "end": "TIMED_OUT", "ran": ["read", "send"]}
    return [json.dumps(run | {"id": number}).encode() for number in range(count)]


def test_an_import_in_many_batches_stores_all_or_nothing(stage, monkeypatch):
    monkeypatch.setattr(disk_sort, "_BATCH_BYTES", 1000)
    good = [b'{"id": 39, "reconciled": "DONE"}', *lines(stage, 40)]

    with pytest.raises(Refused, match="line 42: there is no run '40'"):
        import_runs.receive(stage.env, BytesIO(b"\n".join([*good, b'{"id": 40, "reconciled": "DONE"}'])))
    assert tallies.kinds(stage.env.db) == {}

    assert import_runs.receive(stage.env, BytesIO(b"\n".join(good))).stored == 40
    assert "reconciled to DONE" in stage.command("/budget trace 39").text


def traces(count):
    return [
        json.dumps(export(agent("report", 1, trace=f"{number + 1:032x}"))).encode() for number in range(count)
    ]


@pytest.mark.parametrize(("killed_in", "stored"), [("fold", 0), ("save", 40), ("store_spans", 40)])
def test_an_import_that_is_killed_ends_as_all_or_nothing(stage, monkeypatch, killed_in, stored):
    monkeypatch.setattr(disk_sort, "_BATCH_BYTES", 1000)
    module = runs if killed_in == "save" else import_runs
    work, calls = getattr(module, killed_in), []

    def die_at_the_third(*args, **kwargs):
        calls.append(args)
        if len(calls) == 3:
            raise SystemExit
        return work(*args, **kwargs)

    monkeypatch.setattr(module, killed_in, die_at_the_third)
    file = traces(40) if killed_in == "store_spans" else lines(stage, 40)
    with pytest.raises(SystemExit):
        import_runs.receive(stage.env, BytesIO(b"\n".join(file)))

    stage.now += 2 * DAY
    import_runs.finish(stage.env)

    assert sum(tallies.kinds(stage.env.db).values()) == stored
    with stage.env.db.connect() as connection:
        assert not connection.execute(imports.table.select()).all()


def test_no_budget_is_decided_on_part_of_an_import(stage, monkeypatch):
    monkeypatch.setattr(disk_sort, "_BATCH_BYTES", 1000)
    reconciled = [json.dumps({"id": number, "reconciled": "DONE"}).encode() for number in range(40)]
    stage.post("/runs", content=b"\n".join(lines(stage, 40)))
    stage.config["agents"][0]["budget"] = 39
    stage.restart()
    failed = [line.replace(b"TIMED_OUT", b"FAILED") for line in lines(stage, 80)[40:]]
    save, saved = runs.save, []

    def die_at_the_third(*args):
        if len(saved) == 2:
            raise SystemExit
        saved.append(save(*args))
        return saved[-1]

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(runs, "save", die_at_the_third)
        import_runs.receive(stage.env, BytesIO(b"\n".join([*reconciled, *failed])))
    stage.wait(0.1, agent_alerts.sweep)

    halfway = stage.command("/budget report").text
    assert "UNKNOWN" in halfway and "an import" in halfway
    assert "firing" in halfway

    stage.wait(1, import_runs.finish)
    assert "FREEZE" in stage.command("/budget report").text


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_an_imports_memory_does_not_grow_with_its_file(stage, monkeypatch):
    monkeypatch.setattr(disk_sort, "_BATCH_BYTES", 20_000)
    monkeypatch.setattr(jsonl, "_CHUNK", 10_000)
    peaks = []
    for count in (200, 200, 1200):  # the first fills the caches
        file = BytesIO(b"[" + b",".join(lines(stage, count)) + b"]")
        tracemalloc.start()
        import_runs.receive(stage.env, file)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]


VALUES = st.recursive(
    st.none() | st.integers() | st.text() | st.floats(allow_nan=False), st.lists, max_leaves=4
)


@given(
    st.lists(st.dictionaries(st.text(), VALUES, max_size=3), max_size=4),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.integers(1, 9),
    st.booleans(),
)
def test_records_are_read_wherever_a_chunk_ends(records, encoding, chunk, as_list):
    text = (
        json.dumps(records, indent=1)
        if as_list
        else "\r\n".join(json.dumps(r, ensure_ascii=False) for r in records)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jsonl, "_CHUNK", chunk)
        read = [*jsonl.stream_records(BytesIO(text.encode(encoding)), "it")]
    assert [record for _, record in read] == records
    assert as_list or [where for where, _ in read] == [f"it, line {n + 1}" for n in range(len(records))]
