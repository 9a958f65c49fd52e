"""What someone asked for in Slack, and the kinds of handler that answer it."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from bot.env import Env
from bot.render.document import Document, Form
from core.common.errors import Refused
from core.common.model import Model


class Ask(Model):
    id: str  # the same when a job is repeated
    kind: Literal["command", "click", "submit", "mention"]
    action: str  # for a command, its default name and perhaps its first word: "incident note"
    value: str  # the button's or form's value, or what was typed after the action
    user: str
    name: str  # for places that do not know Slack ids
    is_outsider: bool = False  # from another organisation, in a shared channel
    channel: str | None = None
    answers: dict[str, str] = {}
    response_url: str | None = None
    trigger_id: str | None = None
    thread: str | None = None  # the ts of the thread in which a mention is answered


class Public(NamedTuple):
    """An answer for the whole channel."""

    document: Document


Answer = Document | Public | Form | None  # only the asker sees a document, unless it answers a mention
Handler = Callable[[Env, Ask], Answer]


class Command(NamedTuple):
    action: str  # the command's default name, and perhaps its first word: "incident note"
    arguments: str
    purpose: str
    handler: Handler
    queue_key: str | None = None  # by default, each person's own
    opens_form: bool = False  # Slack allows 3 s for that, so it waits behind no other job


class Click(NamedTuple):
    action: str
    handler: Handler
    queue_key: str | None = None
    opens_form: bool = False


class Submit(Click):
    """A form that was sent."""


def require_one_of(env: Env, ask: Ask, allowed: Sequence[str], act: str) -> None:
    """`allowed` holds user and group ids. When it is empty, everyone in the organisation is allowed."""
    assert env.slack
    if (
        not (allowed or ask.is_outsider)
        or ask.user in allowed
        or any(ask.user in env.slack.members(id) for id in allowed if id.startswith("S"))
    ):
        return
    raise Refused(
        f"Sorry, only some people may {act} here, and you are not on that list. Please ask one of them."
    )
