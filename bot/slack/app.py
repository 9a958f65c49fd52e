"""Every command, click, form and mention is stored as a job and acknowledged. The job answers it."""

import json
import logging
import re
from collections import deque
from collections.abc import Container, Sequence
from hashlib import sha256
from typing import Any
from xml.sax.saxutils import unescape

from slack_bolt import Ack, App
from slack_bolt.authorization import AuthorizeResult
from slack_sdk import WebClient

from bot.clients.slack import Slack
from bot.env import Env
from bot.render import blocks
from bot.render.document import Code, Document, Form, Line, Title
from bot.slack import outbox
from bot.slack.asks import Answer, Ask, Click, Command, Handler, Public, Submit
from core.common.errors import Refused, Unavailable
from core.common.model import MINUTE

log = logging.getLogger(__name__)
Json = dict[str, Any]
_MOST_REPLIES = 4  # a response URL can be used five times
_REPLY_STALE_AFTER = 5 * MINUTE  # figures that came later would pass for the present ones
_MARKUP = re.compile(r"<(https?://|mailto:|tel:|[@#!])([^<>|\s]+)(?:\|([^<>]*))?>")


class SlackApp:
    def __init__(
        self,
        commands: Sequence[Command],
        clicks: Sequence[Click],
        forms: Sequence[Submit],
        mentioned: Handler,
    ) -> None:
        self._commands = commands
        self._routes: dict[tuple[str, str], Command | Click | Submit] = {
            **{("command", command.action): command for command in commands},
            **{("click", click.action): click for click in clicks},
            **{("submit", form.action): form for form in forms},
            ("mention", ""): Click("", mentioned),
        }

    def build(self, env: Env) -> App:
        secret = env.secrets.slack_signing_secret
        app = App(
            name="burnbot",  # or Bolt reads the whole call stack to find one
            client=WebClient(base_url=env.config.slack.api_url),
            signing_secret=secret.get_secret_value() if secret else "",
            # One workspace, and no call to Slack: burnbot must start and acknowledge while Slack is down.
            authorize=lambda team_id: AuthorizeResult(enterprise_id=None, team_id=team_id),
            process_before_response=True,
            logger=logging.getLogger("slack_bolt"),
        )
        names = {typed: name for name, typed in env.config.slack.commands}
        actions = {command.action for command in self._commands}

        def accept(ack: Ack, body: Json) -> None:
            asked = _read_mention(body) if "event" in body else _read(body, names, actions)
            if asked and (ask := Ask.model_validate(asked).masked()).action != "link":
                env.jobs.enqueue(self._queue_key(ask), self.answer, ask.model_dump())
            ack()

        for listen in (app.command, app.action, app.view):
            listen(re.compile(".*"))(accept)
        app.event("app_mention")(accept)
        return app

    def answer(self, env: Env, asked: Json) -> None:
        assert env.slack
        ask = Ask.from_stored(asked)
        outage = None
        try:
            result = self._handle(env, ask)
        except (Refused, Unavailable) as error:
            outage = error if isinstance(error, Unavailable) else None
            result = [Line(f"⚠️ {error}")]
        if ask.thread and isinstance(result, list):
            return outbox.put(env, ask.channel, f"reply/{ask.id}", result, thread=ask.thread)
        if isinstance(result, Form):
            result = _open(env.slack, ask, result)
        public = isinstance(result, Public)
        document = result.document if isinstance(result, Public) else result
        pages = deque(blocks.pages(document, _MOST_REPLIES) if document else ())
        try:
            _send(env.slack, ask, pages, public)
        except (Refused, Unavailable) as error:
            if outage:
                raise outage from error  # the person was not told of the failure, so the job is retried
            log.warning("Could not answer %s %s: %s", ask.kind, ask.action, error)
            if isinstance(error, Unavailable):  # the work is done, so only the reply is tried again
                until = (env.now() + _REPLY_STALE_AFTER).timestamp()
                env.jobs.enqueue(f"reply:{ask.id}", resend_reply, asked, [*pages], public, until)
        return None

    def _handle(self, env: Env, ask: Ask) -> Answer:
        if ask.kind == "command" and ask.value.lower() == "help":
            return _help(env, self._commands)
        if not (route := self._routes.get((ask.kind, ask.action))):
            raise Refused("I do not know that one. Try `help` after one of my commands.")
        answer = route.handler(env, ask)
        assert route.opens_form or not isinstance(answer, Form), f"Give {ask.action} opens_form=True."
        return answer

    def _queue_key(self, ask: Ask) -> str:
        route = self._routes.get((ask.kind, ask.action))
        if route and route.opens_form:
            return f"forms:{ask.id}"
        return (route and route.queue_key) or f"people:{ask.user}"


def resend_reply(env: Env, asked: Json, pages: list[Json], public: bool, until: float) -> None:
    if env.slack and env.now().timestamp() < until:
        _send(env.slack, Ask.from_stored(asked), deque(pages), public)


def _open(slack: Slack, ask: Ask, form: Form) -> Document | None:
    """Returns what to say if the form does not open."""
    remembered = {"channel": ask.channel, "response_url": ask.response_url}
    try:
        slack.open_form(ask.trigger_id or "", blocks.modal(form, remembered))
    except (Refused, Unavailable) as error:
        return [Line(f"⚠️ The form did not open. Please try again. {error}")]
    return None


def _send(slack: Slack, ask: Ask, pages: deque[Json], public: bool) -> None:
    """If Slack fails, `pages` is left with those that it has not taken."""
    while pages:
        try:
            slack.respond(ask.response_url or "", pages[0], public)
        except (Refused, Unavailable):  # the URL expires after 30 minutes, and answers 500 to a bad block
            slack.post_ephemeral(ask.channel or ask.user, ask.user, pages[0])
        pages.popleft()


def _help(env: Env, commands: Sequence[Command]) -> Document:
    lines = []
    for command in commands:
        name, _, word = command.action.partition(" ")
        if word != "list":  # `/incident list` is the same as `/incident`
            typed = filter(None, [getattr(env.config.slack.commands, name), word, command.arguments])
            lines.append(Line(Code(" ".join(typed)), f" {command.purpose}"))
    return [Title("What I can do"), *lines]


def _read(body: Json, names: dict[str, str], actions: Container[str]) -> Json:
    common = {"id": sha256(json.dumps(body).encode()).hexdigest()[:32], "trigger_id": body.get("trigger_id")}
    if "command" in body:
        name, text = names.get(body["command"], ""), _as_typed(body.get("text") or "")
        word, *rest = text.split(maxsplit=1) or [""]
        action, value = (
            (f"{name} {word.lower()}", "".join(rest)) if f"{name} {word.lower()}" in actions else (name, text)
        )
        value = re.sub(r"^([`*])(\S+)\1(?!\S)", r"\2", value)  # a name pasted with its formatting
        who = {"user": body["user_id"], "name": body.get("user_name") or body["user_id"]}
        place = {"channel": body.get("channel_id"), "response_url": body.get("response_url")}
        return common | who | place | {"kind": "command", "action": action, "value": value}
    user = body["user"]
    common |= {"user": user["id"], "name": user.get("username") or user.get("name") or user["id"]}
    if body["type"] == "view_submission":
        view = body["view"]
        inputs = {name: field for block in view["state"]["values"].values() for name, field in block.items()}
        answers = {
            name: (field.get("selected_option") or field).get("value") or "" for name, field in inputs.items()
        }
        remembered: Json = json.loads(view["private_metadata"])
        return common | remembered | {"kind": "submit", "action": view["callback_id"], "answers": answers}
    clicked = body["actions"][0]
    if chosen := clicked.get("selected_option"):
        action, _, value = chosen["value"].partition(":")
    else:
        action, value = clicked["action_id"].partition(":")[0], clicked.get("value", "")
    place = {"channel": (body.get("channel") or {}).get("id"), "response_url": body.get("response_url")}
    # The workspaces of one Enterprise Grid have different ids, and are one organisation.
    own_team = None if body.get("enterprise") else (body.get("team") or {}).get("id")
    common["is_outsider"] = bool(own_team and user.get("team_id", own_team) != own_team)
    return common | place | {"kind": "click", "action": action, "value": value}


def _read_mention(body: Json) -> Json | None:
    """None for a bot, which might answer back for ever, and for a guest from another organisation."""
    event = body["event"]
    team = event.get("user_team") or event.get("team")
    is_outsider = body.get("is_ext_shared_channel") and team != body.get("team_id")
    if event.get("bot_id") or not event.get("user") or is_outsider:
        return None
    own_id = next((re.escape(grant["user_id"]) for grant in body.get("authorizations", ())), r"\w+")
    text = re.sub(rf"<@{own_id}(\|[^>]*)?>[:,]?", "", event.get("text") or "", count=1)
    return {
        "id": f"{event['channel']}/{event['ts']}",  # the same when Slack retries, or the message is edited
        "kind": "mention",
        "action": "",
        "value": _as_typed(text),
        "user": event["user"],
        "name": event["user"],
        "channel": event["channel"],
        "thread": event.get("thread_ts") or event["ts"],
    }


def _as_typed(text: str) -> str:
    """The text without Slack's markup for links and mentions, or a card's invisible word joiners."""

    def shown(markup: re.Match[str]) -> str:
        kind, target, label = markup.groups()
        if kind in "@#!":
            return ("#" if kind == "#" else "@") + (label or target).removeprefix("@")
        if not label or label == kind + target:
            return kind + target
        return label if label == target else f"{label} ({kind}{target})"

    return unescape(_MARKUP.sub(shown, text)).replace("\u2060", "").strip()
