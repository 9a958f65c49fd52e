"""The real OpenTelemetry SDK, a real agent framework and the command line, against a real server."""

import json
from datetime import UTC, datetime

import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

from bot.db.database import connect
from bot.incidents.store import incidents
from core.common.model import MINUTE
from tests.support.running import Running, eventually

TOKEN, PRIVATE = "a-token-for-tests", "the-customers-own-words"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    kinds = [{"name": name, "budget": 3} for name in ("by-hand", "imported")]
    config = {"agents": [*kinds, {"name": "nightly-report", "budget": 3, "plan": ["read", "send"]}]}
    with Running(tmp_path_factory.mktemp("agents"), config, {"burnbot_token": TOKEN}) as running:
        yield running


def provider(server, service, processor=BatchSpanProcessor):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    exporter = OTLPSpanExporter(f"{server.url}/v1/traces", headers=headers, compression=Compression.Gzip)
    tracing = TracerProvider(resource=Resource({"service.name": service}), shutdown_on_exit=False)
    tracing.add_span_processor(processor(exporter))
    return tracing


def check(server, kind):
    return json.loads(server.cli("runs", "check", kind, "--json").stdout)


def test_pydantic_ai_needs_only_its_exporter_pointed_here(server):
    # At the top, every worker would spend a second on these.
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.capabilities import Instrumentation
    from pydantic_ai.models.instrumented import InstrumentationSettings
    from pydantic_ai.models.test import TestModel

    tracing, tries = provider(server, "some-app"), []
    instrumented = Instrumentation(InstrumentationSettings(tracer_provider=tracing))

    def read():
        return PRIVATE

    def send():
        tries.append(1)
        if len(tries) == 1:
            raise ModelRetry(PRIVATE)

    def upload():
        raise TimeoutError(PRIVATE)

    def run(*tools):
        Agent(TestModel(), name="nightly_report", tools=tools, capabilities=[instrumented]).run_sync(PRIVATE)

    run(read, send)
    with pytest.raises(TimeoutError):
        run(upload)
    tracing.shutdown()

    endings = [
        (r["end"], r["trace"], r["extra"], r["tools"]) for r in check(server, "nightly-report")["runs"]
    ]
    assert endings == [
        ("DONE", "PASS", [], ["read", "send", "send"]),
        ("TIMED_OUT", "REJECT", ["upload"], ["upload"]),
    ]
    kept = b"".join(file.read_bytes() for file in server.home.iterdir() if file.is_file())
    assert b"upload" in kept
    assert PRIVATE.encode() not in kept


def test_the_sdk_sends_a_plan_and_a_retry_one_span_at_a_time(server):
    tracer = provider(server, "by-hand", SimpleSpanProcessor).get_tracer("test")
    stated = {"openinference.span.kind": "AGENT", "burnbot.plan": ["read", "send"], "burnbot.retries": 1}
    with tracer.start_as_current_span("run", attributes=stated):
        tracer.start_span("step", attributes={"openinference.span.kind": "TOOL", "tool.name": "read"}).end()

    [run] = check(server, "by-hand")["runs"]
    assert (run["end"], run["trace"], run["missing"]) == ("RETRIED", "UNKNOWN", ["send"])


def test_the_server_notices_an_import_and_check_gives_exit_codes(server):
    at = (datetime.now(UTC) - MINUTE).isoformat()
    runs = [{"id": n, "kind": "imported", "at": at, "end": "TIMED_OUT"} for n in range(3)]
    (server.home / "runs.jsonl").write_text("\r\n\r\n".join(map(json.dumps, runs)), encoding="utf-8-sig")
    assert server.cli("runs", "check", "imported").returncode == 2

    assert "3 of imported" in server.cli("runs", "import", "runs.jsonl").stdout

    assert server.cli("runs", "check", "imported").returncode == 1
    db = connect(f"sqlite:///{server.home}/burnbot.db")
    assert eventually(lambda: incidents.current(db, "imported", "runs", {}))
    db.dispose()
    server.http.post("/runs", json={"id": "2", "reconciled": "DONE"})
    assert server.cli("runs", "check", "imported").returncode == 0
