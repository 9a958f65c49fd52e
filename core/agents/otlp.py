"""OTLP trace exports, in protobuf or JSON, read down to the spans that burnbot keeps."""

import base64
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from core.agents.conventions import KEYS, Attributes, RawSpan, read_resource, read_span
from core.agents.span import Span
from core.common.errors import Refused

_STATUS_ERROR = 2
_REMOTE_PARENT = 0x200
_HEX_ID = re.compile("[0-9a-fA-F]{16}|[0-9a-fA-F]{32}")
_NOT_PROTOBUF = "The body is not an OTLP trace export in protobuf."
_SMALLEST_FIELD = 2  # bytes
_SPAN_DEPTH = 3  # under a resource and a scope
_VARINT = 0
_LENGTH_PREFIXED = 2
_FIXED_WIDTHS = {1: 8, 5: 4}  # by wire type


@dataclass
class Export:
    key: bytes  # for the digests of arguments
    spans: list[tuple[str, Span]] = field(default_factory=list)  # each after the id of its trace
    faults: list[str] = field(default_factory=list)  # one for each span that was left out

    def add_protobuf(self, body: bytes) -> None:
        try:
            request = ExportTraceServiceRequest.FromString(body)
        except DecodeError:
            raise Refused(_NOT_PROTOBUF) from None
        for batch in request.resource_spans:
            spans = (_protobuf_span(sent, scope) for scope in batch.scope_spans for sent in scope.spans)
            self._add(_protobuf_attributes(batch.resource.attributes), spans)

    def add_json(self, request: Any) -> None:
        """Real exports depart from the specification, so base64 ids, enum names and older keys are read."""
        try:
            if request and not request.keys() & {"resourceSpans", "batches"}:
                raise ValueError("it has no resourceSpans")
            for batch in request.get("resourceSpans") or request.get("batches") or ():
                scopes = batch.get("scopeSpans") or batch.get("instrumentationLibrarySpans") or ()
                spans = (_json_span(sent, scope) for scope in scopes for sent in scope.get("spans") or ())
                self._add(_json_attributes(batch.get("resource") or {}), spans)
        except (AttributeError, TypeError):
            raise Refused(
                "This is not a well-formed OTLP trace export: a field has the wrong type."
            ) from None
        except (OverflowError, RecursionError, ValueError) as error:
            raise Refused(f"This is not a well-formed OTLP trace export: {str(error)[:100]}.") from None

    def _add(self, resource_attributes: Attributes, spans: Iterable[RawSpan]) -> None:
        resource = read_resource(resource_attributes, self.key)
        for raw in spans:
            try:
                self.spans.append((raw.trace_id, read_span(raw, resource, self.key)))
            except Refused as fault:
                self.faults.append(f"span {raw.id[:16] or 'with no id'}: {fault}")


def _protobuf_span(sent: Any, scope_spans: Any) -> RawSpan:
    attributes: dict[str, Any] = {}
    for holder in (*sent.events, sent):
        attributes.update(_protobuf_attributes(holder.attributes))
    return RawSpan(
        sent.trace_id.hex(),
        sent.span_id.hex(),
        sent.parent_span_id.hex(),
        scope_spans.scope.name,
        sent.name,
        sent.start_time_unix_nano,
        sent.end_time_unix_nano,
        bool(sent.flags & _REMOTE_PARENT),
        sent.status.message if sent.status.code == _STATUS_ERROR else None,
        attributes,
    )


def _protobuf_attributes(pairs: Iterable[KeyValue]) -> Attributes:
    return {pair.key: _protobuf_value(pair.value) for pair in pairs if pair.key in KEYS}


def _protobuf_value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_protobuf_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return {pair.key: _protobuf_value(pair.value) for pair in value.kvlist_value.values}
    return getattr(value, kind) if kind else None


def _json_span(sent: Any, scope_spans: Any) -> RawSpan:
    status = sent.get("status") or {}
    failed = status.get("code") in (_STATUS_ERROR, "2", "STATUS_CODE_ERROR")
    return RawSpan(
        _json_id(sent.get("traceId")),
        _json_id(sent.get("spanId")),
        _json_id(sent.get("parentSpanId")),
        str((scope_spans.get("scope") or {}).get("name")),
        str(sent.get("name") or ""),
        int(sent.get("startTimeUnixNano") or 0),
        int(sent.get("endTimeUnixNano") or 0),
        bool(int(sent.get("flags") or 0) & _REMOTE_PARENT),
        str(status.get("message") or "") if failed else None,
        _json_attributes(*(sent.get("events") or ()), sent),
    )


def _json_id(text: str | None) -> str:
    if not text or _HEX_ID.fullmatch(text):
        return (text or "").lower()
    try:
        return base64.b64decode(text, altchars=b"-_").hex()
    except ValueError:
        raise ValueError(f"the id {text[:40]!r} is neither hex nor base64") from None


def _json_attributes(*holders: Any) -> Attributes:
    pairs = (pair for holder in holders for pair in holder.get("attributes") or ())
    return {pair["key"]: _json_value(pair.get("value") or {}) for pair in pairs if pair.get("key") in KEYS}


def _json_value(value: Any) -> Any:
    if "arrayValue" in value:
        return [_json_value(item) for item in value["arrayValue"].get("values") or ()]
    if "kvlistValue" in value:
        pairs = value["kvlistValue"].get("values") or ()
        return {pair.get("key"): _json_value(pair.get("value") or {}) for pair in pairs}
    return next(iter(value.values()), None)


def holds_more_than(body: bytes, most_spans: int, most_values: int) -> bool:
    """Whether a protobuf export is over either limit. Resources and scopes count as spans.

    It is counted unparsed: an empty span is 2 bytes on the wire and hundreds in memory.
    """
    may_have_too_many_values = len(body) > most_values * _SMALLEST_FIELD
    open_messages: list[tuple[Descriptor, int]] = [(ExportTraceServiceRequest.DESCRIPTOR, len(body))]
    position = spans = values = 0
    while open_messages and spans <= most_spans and values <= most_values:
        message, end = open_messages[-1]
        if position >= end:
            open_messages.pop()
            continue
        tag, position = _varint(body, position)
        number, wire_type = divmod(tag, 8)
        values += 1
        if wire_type == _VARINT:
            _, position = _varint(body, position)
        elif wire_type in _FIXED_WIDTHS:
            position += _FIXED_WIDTHS[wire_type]
        elif wire_type == _LENGTH_PREFIXED:
            length, position = _varint(body, position)
            field, depth = message.fields_by_number.get(number), len(open_messages)
            inner = field and field.message_type
            spans += bool(inner and inner.name in ("ResourceSpans", "ScopeSpans", "Span"))
            if inner and length and (may_have_too_many_values or depth < _SPAN_DEPTH):
                open_messages.append((inner, position + length))
            else:
                position += length
        else:
            raise Refused(_NOT_PROTOBUF)
    return bool(open_messages)


def _varint(body: bytes, position: int) -> tuple[int, int]:
    """The number at this position, and the position after it."""
    if position < len(body) and body[position] < 0x80:  # nearly every number is one byte
        return body[position], position + 1
    value = 0
    for index, byte in enumerate(body[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise Refused(_NOT_PROTOBUF)
