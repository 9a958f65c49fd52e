"""`POST /runs` and `POST /v1/traces`."""

from io import BytesIO

from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from pydantic_core import from_json, to_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from bot.agents.store.runs import digest_key
from bot.env import Env
from bot.http import Endpoint, json_endpoint, read_authorized
from bot.runs import import_runs
from bot.runs.follow_up import follow_up
from bot.runs.store_spans import store_spans
from core.agents import formats
from core.agents.otlp import Export, holds_more_than
from core.common.errors import Refused
from core.common.masking import mask

PROTOBUF = "application/x-protobuf"
JSON = "application/json"
MAX_VALUES = 2_000_000
MAX_PROTOBUF_SPANS = 100_000
_FAULTS_LISTED = 5


def post_runs(env: Env) -> Endpoint:
    return json_endpoint(
        env, lambda env, body: import_runs.receive(env, BytesIO(body)).model_dump(), MAX_VALUES
    )


def post_traces(env: Env) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        body = await read_authorized(env, request, MAX_VALUES)
        return await run_in_threadpool(receive_spans, env, body, request.headers.get("content-type", ""))

    return endpoint


def receive_spans(env: Env, body: bytes, content_type: str) -> Response:
    """An OTLP/HTTP request is answered in its own encoding."""
    encoding = content_type.partition(";")[0].strip().lower()
    if encoding not in (PROTOBUF, "application/protobuf", JSON):
        return _refusal(415, JSON, f"Content-Type must be {PROTOBUF} or {JSON}.")
    export = Export(digest_key(env.db))
    try:
        if encoding == JSON:
            _add_json(export, body)
        elif holds_more_than(body, MAX_PROTOBUF_SPANS, MAX_VALUES):
            limits = f"{MAX_PROTOBUF_SPANS:,} spans or {MAX_VALUES:,} values"
            return _refusal(413, encoding, f"The body is over the limit of {limits}. Split it up.")
        else:
            export.add_protobuf(body)
    except Refused as refusal:
        return _refusal(400, encoding, str(refusal))
    receipt = follow_up(env, [store_spans(env, export.spans, export.faults, final=False)])
    answer = ExportTraceServiceResponse()
    if remarks := [*export.faults[:_FAULTS_LISTED], *receipt.notes]:
        answer.partial_success.rejected_spans = len(export.faults)
        answer.partial_success.error_message = mask(" ".join(remarks))
    body = MessageToJson(answer, indent=None).encode() if encoding == JSON else answer.SerializeToString()
    return Response(body, media_type=encoding)


def _add_json(export: Export, body: bytes) -> None:
    try:
        document = from_json(body)
    except ValueError as error:
        raise Refused(f"The body is not JSON: {error}.") from None
    formats.refuse_foreign(document, "The body")
    for request in document if isinstance(document, list) else [document]:
        export.add_json(request)


def _refusal(status: int, encoding: str, why: str) -> Response:
    if encoding == JSON:
        return Response(to_json({"message": why}), status, media_type=JSON)
    # OTLP asks for a google.rpc.Status. This message encodes the same, and needs no further package.
    return Response(
        ExportTracePartialSuccess(error_message=why).SerializeToString(), status, media_type=encoding
    )
