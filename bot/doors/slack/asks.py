"""What someone asked for in Slack, and the table of who answers what."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from bot.env import Env
from bot.views.document import Document, Form
from core.errors import Refused
from core.model import Model


class Ask(Model):
    id: str  # the same when a job is repeated
    kind: Literal["command", "click", "submit"]
    action: str  # for a command, its default name and perhaps its first word: "incident note"
    value: str  # the button's or form's value, or what was typed after the action
    user: str
    name: str  # for places that do not know Slack ids
    channel: str | None = None
    answers: dict[str, str] = {}
    response_url: str | None = None
    trigger_id: str | None = None


class Public(NamedTuple):
    """An answer for the whole channel."""

    document: Document


Answer = Document | Public | Form | None  # a document is shown only to the person who asked
Handler = Callable[[Env, Ask], Answer]


class Route(NamedTuple):
    handler: Handler
    lane: str | None  # by default, each person's own
    usage: str  # the arguments, then two spaces and what it does


ROUTES: dict[tuple[str, str], Route] = {}


def command(action: str, usage: str, lane: str | None = None) -> Callable[[Handler], Handler]:
    return _route("command", action, lane, usage)


def click(action: str, lane: str | None = None) -> Callable[[Handler], Handler]:
    return _route("click", action, lane)


def submit(action: str, lane: str | None = None) -> Callable[[Handler], Handler]:
    return _route("submit", action, lane)


def require_one_of(env: Env, ask: Ask, allowed: Sequence[str], act: str) -> None:
    """`allowed` holds user and group ids. When it is empty, everyone is."""
    assert env.slack
    if (
        not allowed
        or ask.user in allowed
        or any(ask.user in env.slack.members(id) for id in allowed if id.startswith("S"))
    ):
        return
    raise Refused(
        f"Sorry, only some people may {act} here, and you are not on that list. Please ask one of them."
    )


def _route(kind: str, action: str, lane: str | None, usage: str = "") -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        ROUTES[kind, action] = Route(handler, lane, usage)
        return handler

    return register
