"""The little that is kept of a span, and the tree that a trace's spans form."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from core.agents.arguments import Arguments

# A chain wraps or groups an agent's steps. An execution is the part of a tool call that can fail.
Role = Literal["agent", "chain", "tool", "execution", "model"]
Flag = Literal[
    "paused",  # it was interrupted, to wait for a person
    "resumes",  # its input is an order to carry on
    "raised",  # it recorded an exception, yet its status is not an error
    "answered",  # a tool call with a result
    "may_ask",  # a tool call of the OpenAI Agents SDK, which gives a request for approval the same span
    "must_answer",  # an agent that finishes only by calling final_answer
    "builtin",  # a framework's own tool
]


class Span(NamedTuple):
    """A span is stored as a list of its fields, so a new field goes last and has a default."""

    id: str
    parent: str  # empty for the root
    start: int  # epoch nanoseconds
    end: int
    role: Role | None
    name: str | None  # of the agent, tool or model
    error: str | None  # its type; empty if it failed without one
    remote_parent: bool
    stated: dict[str, Any]  # about the run as a whole
    resource: dict[str, Any]  # the same, from the process that sent it
    flags: tuple[Flag, ...] = ()
    digests: Arguments | None = None  # of a tool's arguments
    session: str | None = None  # a digest of the conversation's id
    node: str | None = None  # a digest of an agent's or step's name; on a tool, of the name it transfers to


class Tree:
    """The spans of a trace that have arrived so far, in the order they started."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self.spans = sorted(spans, key=lambda span: (span.start, -span.end, span.id))
        self.by_id = {span.id: span for span in self.spans}
        self.start = self.spans[0].start if self.spans else 0
        self.roots = [span for span in self.spans if not span.parent]
        self.steps = [span for span in self.spans if span.role]
        self.above = self._ancestry()
        self.outermost = [span for span in self.steps if not self.above[span.id]]

    def leads(self, span: Span) -> bool:
        """Whether the span is at the top level: under no named agent and no tool."""
        return not self.above[span.id] & {"named", "tool"}

    def _ancestry(self) -> dict[str, frozenset[str]]:
        """The roles found above each span, and "named" if an agent with a name is among them."""
        above: dict[str, frozenset[str]] = {}
        for span in self.spans:
            path: list[Span] = []
            reached: Span | None = span
            while reached and reached.id not in above:
                above[reached.id] = frozenset()  # set now, so that a loop of parents ends
                path.append(reached)
                reached = self.by_id.get(reached.parent)
            for child in reversed(path):
                if parent := self.by_id.get(child.parent):
                    marks = [parent.role, "named" if parent.role == "agent" and parent.name else None]
                    above[child.id] = above[parent.id].union(filter(None, marks))
        return above
