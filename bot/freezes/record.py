"""Record what happened to a freeze: in the log, in its incidents' timelines, and if it is news, in Slack."""

import uuid
from contextlib import suppress
from hashlib import sha256
from typing import Any

from pydantic import Field, ValidationError

from bot.env import Env
from bot.freezes import queries
from bot.freezes.store import freezes
from bot.freezes.views import messages
from bot.incidents import actions, threads
from bot.incidents.store import incidents
from bot.slack import outbox
from core.common.errors import Refused
from core.common.model import Model, refusal
from core.freezes.proposal import Proposal
from core.incidents.incident import Event


def record(
    env: Env,
    service: str,
    key: str,
    kind: str,
    text: str,
    *,
    who: str | None = None,
    url: str | None = None,
    detail: str = "",
    incident_id: int | None = None,
    news: bool = False,
) -> None:
    """Does nothing if an event with this key has been recorded already."""
    if freezes.has_event(env.db, key := keyed(service, key)):
        return
    event = Event(at=env.now(), kind=kind, text=text, who=who, url=url, detail=detail)
    home = incident_id or queries.home_incident(env, service)
    for id in filter(None, {home, *queries.recent_incidents(env, service)}):
        is_own = incidents.lead(env.db, id).service == service
        # The card of an outage shows only its origin's freeze, and its timeline holds the callers' too.
        of_caller = event.replace(kind="callers_freeze", text=f"{text} (for {service})")
        actions.add_event(env, id, key, event if is_own else of_caller)
    if news and home:
        threads.reply(env, incidents.get(env.db, home), key, messages.news(service, event))
    elif news:
        outbox.announce(env, service, key, messages.news(service, event))
    freezes.add_event(env.db, key, service, event)  # last, so that a crash repeats the rest


def of_proposal(env: Env, proposal: Proposal, key: str, kind: str, text: str, **more: Any) -> None:
    record(env, proposal.service, key, kind, text, incident_id=proposal.incident_id, **more)


def keyed(service: str, key: str) -> str:
    return "freeze/" + sha256(f"{service}/{key}".encode()).hexdigest()[:32]


class Override(Model):
    """A deploy that went through the gate in spite of a freeze."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex, max_length=200)
    service: str = Field(min_length=1, max_length=200)
    who: str = Field(min_length=1, max_length=200)
    reason: str = Field(min_length=1, max_length=2000)
    url: str | None = Field(None, max_length=2000)


def receive_override(env: Env, body: bytes) -> dict[str, object]:
    try:
        override = Override.model_validate_json(body)
    except ValidationError as error:
        raise refusal(error, "POST /overrides") from None
    service, who, url = override.service, override.who, override.url or ""
    with suppress(Refused):  # its mode and channel go by the name in the config
        service = env.config.service_named(service)
    text = f"overrode the freeze and shipped: {override.reason}"
    # The suffix keeps a name that looks like a Slack id from notifying anyone.
    key, who = f"override/{override.id}", f"{who} (gate)"
    record(env, service, key, "override", text, who=who, url=url or None, news=True)
    return {"stored": 1}
