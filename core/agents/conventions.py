"""What a span's attributes mean, in each convention: GenAI, OpenInference, OpenLLMetry, Vercel and Claude."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

from pydantic_core import from_json

from core.agents.arguments import Arguments, canonical, digest, digested
from core.agents.run import MAX_NAME, Name, SpelledEnding, Trait, plain_name, storable
from core.agents.span import Flag, Role, Span
from core.agents.steps import read_plan
from core.common.errors import Refused, refusing
from core.common.masking import excerpt
from core.common.model import Model

Attributes = Mapping[str, Any]

_YEAR_2000 = 946_684_800 * 10**9
_YEAR_2200 = 7_258_118_400 * 10**9
_ROLE_KEYS = ("ai.operationId", "gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind")
_OPERATIONS: dict[Role, str] = {
    "agent": r"invoke_agent|agent",
    # Vercel's outer span stays OK when a stream's model fails, so it is only a wrapper.
    "chain": r"invoke_workflow|workflow|chain|ai\.(generate|stream)(text|object)",
    "tool": r"execute_tool|tool|ai\.toolcall",
    "model": r"chat|text_completion|generate_content|call_llm|llm|ai\.\w+\.do(generate|stream)",
}
_OPERATION = re.compile("|".join(f"(?P<{role}>{words})" for role, words in _OPERATIONS.items()))
_CLAUDE_SPANS: dict[str, Role] = {
    "claude_code.interaction": "chain",
    "claude_code.llm_request": "model",
    "claude_code.tool": "tool",
    "claude_code.tool.blocked_on_user": "execution",
    "claude_code.tool.execution": "execution",
}
_NAME_KEYS: dict[Role, tuple[str, ...]] = {
    "agent": ("gen_ai.agent.name", "agent.name", "graph.node.id", "traceloop.entity.name"),
    "chain": ("gen_ai.workflow.name", "ai.telemetry.functionId"),
    "tool": ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name"),
    "model": ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name"),
}
_INPUT_KEYS = ("input.value", "traceloop.entity.input")
_ARGUMENT_KEYS = (
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.args",
    "ai.toolCall.args",
    "gcp.vertex.agent.tool_call_args",
    "tool_arguments",
    "tool_input",
    *_INPUT_KEYS,
)
_RESULT_KEYS = ("gen_ai.tool.call.result", "output.value")
_SESSION_KEYS = ("session.id", "gen_ai.conversation.id")
_BURNBOT_KEYS = {
    "burnbot.prompt_version": "prompt_version",
    "burnbot.kind": "kind",
    "burnbot.run.id": "id",
    "burnbot.plan": "planned",
    "burnbot.end": "end",
    "burnbot.retries": "retries",
    "burnbot.reconciled": "reconciled",
}
_STATED_KEYS = {
    "gen_ai.agent.version": "version",
    "gen_ai.prompt.version": "prompt_version",
    "llm.prompt_template.version": "prompt_version",
    **{f"ai.telemetry.metadata.{key}": field for key, field in _BURNBOT_KEYS.items()},
    **_BURNBOT_KEYS,
}
_RESOURCE_KEYS = {"service.name": "service", "service.version": "version", **_STATED_KEYS}
# Every other attribute is skipped unread.
KEYS = frozenset(
    {*_ROLE_KEYS, *sum(_NAME_KEYS.values(), ()), *_ARGUMENT_KEYS, *_RESULT_KEYS, *_SESSION_KEYS}
    | {*_RESOURCE_KEYS, "error.type", "exception.type", "tool.parameters", "tool_name", "success", "decision"}
    | {"smolagents.max_steps"}
)

# Exceptions that steer a program, and are no failure. CancelledError is not one: timeouts raise it.
_PAUSES = ("GraphInterrupt", "NodeInterrupt", "ApprovalRequired", "CallDeferred")
_CONTROL_FLOW = (*_PAUSES, "ParentCommand", "GeneratorExit", "StopIteration", "StopAsyncIteration")
_ERROR_TYPE = re.compile(rf"([\w.]{{1,80}}(Error|Exception|Timeout|Exceeded)|{'|'.join(_CONTROL_FLOW)})\b")
_BUILTIN_TOOLS = {
    *("final_answer", "final_output", "final_result", "set_model_response", "StructuredOutput"),
    *("transfer_to_agent", "handoff_to_agent", "exit_loop"),
    *("write_todos", "TodoWrite", "ToolSearch"),
}
_CLAUDE_HANDOFFS = ("Agent", "Task")
_TRANSFER = re.compile("transfer_(?:back_)?to_(.+)")
# LangGraph carries on from a checkpoint when its input is None or a Command.
_RESUME = re.compile(r'(\{"inputs": ?)?(null\b|\{"graph": ?null, ?"update": ?)')


class RawSpan(NamedTuple):
    """A span as it was sent, in either encoding."""

    trace_id: str
    id: str
    parent: str
    scope: str  # the name of the instrumentation library
    title: str
    start: int
    end: int
    remote_parent: bool
    failure: str | None  # the message of an error status
    attributes: Attributes  # with those of its events


class _Stated(Model):
    service: Trait = None
    version: Trait = None
    prompt_version: Trait = None
    kind: Name | None = None
    id: Name | None = None
    end: SpelledEnding | None = None
    retries: int | None = None
    reconciled: SpelledEnding | None = None


def read_resource(attributes: Attributes, key: bytes) -> dict[str, Any]:
    return _stated(attributes, _RESOURCE_KEYS, key)


def read_span(raw: RawSpan, resource: dict[str, Any], key: bytes) -> Span:
    if not (raw.trace_id.strip("0") and raw.id.strip("0")) or max(len(raw.trace_id), len(raw.id)) > 32:
        raise Refused("it needs a trace id and a span id")
    if not _YEAR_2000 <= raw.start < _YEAR_2200:
        raise Refused("its start is not a time in epoch nanoseconds")
    attributes, role = raw.attributes, _role(raw)
    stated = _stated(attributes, _STATED_KEYS, key)
    if role == "agent" and (model := _name("model", attributes)):
        stated["model"] = model
    name = _tool_name(raw) if role == "tool" else _name(role, attributes)
    exception, failed = _exception(raw), _has_failed(raw)
    class_name = exception.rpartition(".")[2]
    flags: dict[Flag, object] = {
        "paused": class_name in _PAUSES,
        "resumes": role in ("agent", "chain") and _RESUME.match(str(_first(attributes, _INPUT_KEYS) or "")),
        "raised": exception and not failed,
        "answered": role == "tool" and _first(attributes, _RESULT_KEYS) is not None,
        "may_ask": role == "tool" and raw.scope.endswith(".openai_agents"),
        "must_answer": "smolagents.max_steps" in attributes,
        "builtin": role == "tool" and _is_builtin(raw, name),
    }
    session, node = _first(attributes, _SESSION_KEYS), _node(raw, role, name)
    return Span(
        id=raw.id,
        parent=raw.parent[:32] if raw.parent.strip("0") else "",
        start=raw.start,
        end=min(max(raw.end, raw.start), _YEAR_2200),
        role=role,
        name=name,
        error=exception if failed and class_name not in _CONTROL_FLOW else None,
        remote_parent=raw.remote_parent,
        stated=stated,
        resource=resource if role or stated else {},
        flags=tuple(compress(flags, flags.values())),
        digests=_digests(attributes, key) if role == "tool" else None,
        session=digest(key, str(session)) if role and session else None,
        node=digest(key, plain_name(node)) if node else None,
    )


def _first(attributes: Attributes, keys: tuple[str, ...]) -> Any:
    for key in keys:
        if key in attributes and attributes[key] not in (None, ""):
            return attributes[key]
    return None


def _role(raw: RawSpan) -> Role | None:
    if role := _CLAUDE_SPANS.get(raw.title):
        return role
    words = [str(raw.attributes[key]).lower() for key in _ROLE_KEYS if key in raw.attributes]
    if words:
        return _role_named(*words)
    # Instrumentation from before there were operation names.
    older: tuple[Role, ...] = ("tool", "model")
    return next((role for role in older if _name(role, raw.attributes)), None)


@lru_cache(maxsize=256)
def _role_named(*operations: str) -> Role | None:
    matches = filter(None, map(_OPERATION.fullmatch, operations))
    return next((role for match in matches for role in _OPERATIONS if match[role]), None)


def _name(role: Role | None, attributes: Attributes) -> str | None:
    name = _first(attributes, _NAME_KEYS.get(role, ())) if role else None
    return (_short(name) or None) if name else None


def _tool_name(raw: RawSpan) -> str:
    fallback = raw.attributes.get("tool_name") or raw.title.removeprefix("execute_tool ")
    return _name("tool", raw.attributes) or _short(fallback) or "unnamed tool"


def _short(value: object) -> str:
    return storable(excerpt(str(value), MAX_NAME))


def _has_failed(raw: RawSpan) -> bool:
    attributes = raw.attributes
    is_unsuccessful = attributes.get("success") in (False, "false") or attributes.get("decision") == "reject"
    if raw.title in _CLAUDE_SPANS and is_unsuccessful:
        return True
    return raw.failure is not None or bool(attributes.get("error.type"))


def _exception(raw: RawSpan) -> str:
    """A status message can quote a prompt, so no more than a class name is taken from it."""
    if stated := _first(raw.attributes, ("error.type", "exception.type")):
        return _short(stated)
    if not (message := raw.failure):
        return ""
    if named := _ERROR_TYPE.match(message):
        return named[0]
    return "Timeout" if re.search("timed out|deadline exceeded", message[:200].lower()) else ""


def _is_builtin(raw: RawSpan, name: str | None) -> bool:
    if raw.title in _CLAUDE_SPANS and name in _CLAUDE_HANDOFFS:
        return True
    # OpenInference marks a handoff of the OpenAI Agents SDK as a tool that has no name.
    is_handoff = raw.title.partition(" ")[0] == "handoff" and not _name("tool", raw.attributes)
    return is_handoff or name in _BUILTIN_TOOLS


def _node(raw: RawSpan, role: Role | None, name: str | None) -> str | None:
    if role == "tool":
        transfer = _TRANSFER.fullmatch(name or "")
        return transfer[1] if transfer else None
    if role in ("agent", "chain"):
        return name or raw.title
    return None if role else _short(raw.attributes.get("traceloop.entity.name", ""))


def _digests(attributes: Attributes, key: bytes) -> Arguments | None:
    """None when the arguments were left out, redacted or cut short."""
    if (recorded := _first(attributes, _ARGUMENT_KEYS)) is None:
        return None
    try:
        arguments = from_json(recorded) if isinstance(recorded, str) else recorded
        if "input_str" in arguments:  # LangChain's callback, as OpenLLMetry records it
            arguments = arguments["inputs"]
        elif "args" in arguments and "kwargs" in arguments:  # a Python call
            names = [*from_json(attributes.get("tool.parameters") or "{}")][: len(arguments["args"])]
            arguments = dict(zip(names, arguments["args"], strict=True)) | arguments["kwargs"]
        # Google ADK records "{}" when it is told not to capture content.
        return digested(key, canonical(arguments)) if arguments and isinstance(arguments, dict) else None
    except (KeyError, TypeError, ValueError):
        return None


def _stated(attributes: Attributes, fields: dict[str, str], key: bytes) -> dict[str, Any]:
    if fields.keys().isdisjoint(attributes):
        return {}
    stated = {fields[name]: attributes[name] for name in fields if name in attributes}
    plan = stated.pop("planned", None)
    stated = _Stated.from_typed(stated, "a burnbot.* attribute").model_dump(exclude_none=True)
    if plan is None:
        return stated
    with refusing("burnbot.plan"):
        return stated | read_plan(_planned_steps(plan)).as_fields(key)


def _planned_steps(plan: Any) -> Any:
    if not isinstance(plan, str):
        return plan
    if plan.lstrip().startswith("["):
        return from_json(plan)
    return [step for step in plan.split(",") if step.strip()]
