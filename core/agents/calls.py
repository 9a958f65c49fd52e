"""The tool calls in a trace."""

from core.agents.run import MAX_STEPS, Call
from core.agents.span import Span, Tree

_MERGED = "(merged tools)"  # Google ADK's summary of parallel calls, which have spans of their own


def calls(tree: Tree) -> tuple[Call, ...]:
    failed = {span.parent for span in tree.steps if span.role == "execution" and span.error is not None}
    # `transfer_to_mailer` is a handoff if the trace has an agent `mailer`. `transfer_to_account` is not.
    nodes = {span.node for span in tree.spans if span.node and span.role != "tool"}
    waiting = {span.id for span in awaiting_approval(tree)}
    return tuple(
        Call(
            span.name,
            error=span.error is not None or span.id in failed,
            digests=span.digests,
            builtin="builtin" in span.flags or span.node in nodes,
        )
        for span in _without_approval_requests(tree)[:MAX_STEPS]
        if span.name and span.id not in waiting
    )


def awaiting_approval(tree: Tree) -> list[Span]:
    """The calls that the OpenAI Agents SDK has stopped at. Each gets another span once it is approved."""
    if not (asking := [span for span in unanswered(tree) if "may_ask" in span.flags]):
        return []
    not_run_since = {span.id for span in _without_approval_requests(tree)}
    return [span for span in asking if span.id in not_run_since]


def unanswered(tree: Tree) -> list[Span]:
    """Calls that come after the last model call, and have arguments but no result."""
    last_model_at = max((span.start for span in tree.steps if span.role == "model"), default=0)
    return [span for span in _tool_spans(tree) if span.start > last_model_at and _is_unanswered(span)]


def answered_first(tree: Tree) -> list[Span]:
    """Calls that ran before any model could ask for them, so they were asked for earlier."""
    first_model_at = min((span.start for span in tree.steps if span.role == "model"), default=float("inf"))
    return [span for span in _tool_spans(tree) if span.start < first_model_at and _has_run(span)]


def _without_approval_requests(tree: Tree) -> list[Span]:
    """A call with no result is a request for approval if it is run again with no model call between."""
    tools = {span.id: span for span in _tool_spans(tree)}
    waiting: dict[object, Span] = {}
    for span in tree.steps:
        if span.role == "model":
            waiting.clear()
        elif span.id in tools and _is_unanswered(span):
            waiting[span.name, span.digests] = span
        elif span.id in tools and _has_run(span):
            request = waiting.pop((span.name, span.digests), None)
            if request and request.parent != span.parent:
                del tools[request.id]
    return [*tools.values()]


def _tool_spans(tree: Tree) -> list[Span]:
    tools = [span for span in tree.steps if span.role == "tool"]
    # Two instrumentations of one call, or an MCP client and its server, nest under the same name.
    names = {span.id: span.name for span in tools}
    return [
        span
        for span in tools
        if span.name not in (_MERGED, names.get(span.parent)) and "paused" not in span.flags
    ]


def _has_run(span: Span) -> bool:
    return "answered" in span.flags or span.error is not None


def _is_unanswered(span: Span) -> bool:
    return span.digests is not None and not _has_run(span)
