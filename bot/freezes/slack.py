"""`/freeze`, and the buttons that open, decline and extend a freeze."""

from typing import Any

from bot.env import Env
from bot.freezes import follow_github, propose, queries, record
from bot.freezes.views import messages
from bot.incidents.store import incidents
from bot.render.document import Line
from bot.slack.asks import Answer, Ask, require_one_of
from core.common.errors import Refused
from core.common.keys import leading_name
from core.freezes.proposal import Kind, Proposal, read_day, read_terms
from core.incidents.incident import parse_id

_KINDS: dict[str, Kind] = {"freeze propose": "freeze", "freeze extend": "extend", "freeze lift": "lift"}


def listing(env: Env, ask: Ask) -> Answer:
    return propose.listing(env, ask.value or None)


def log(env: Env, ask: Ask) -> Answer:
    return queries.log(env)


def change(env: Env, ask: Ask) -> Answer:
    service, terms = _service_and_rest(env, ask)
    days, until, note = read_terms(terms)
    return _propose(env, ask, _KINDS[ask.action], service, days=days, until=until, note=note)


def decline(env: Env, ask: Ask) -> Answer:
    service, reason = _service_and_rest(env, ask)
    return [Line(propose.decline(env, ask.id, service, ask.user, reason))]


def propose_from_card(env: Env, ask: Ask) -> Answer:
    incident = incidents.get(env.db, parse_id(ask.value))
    service = _service_if_permitted(env, ask, incident.service, incident.id)
    return _propose(env, ask, "freeze", service, incident_id=incident.id)


def extend_from_reminder(env: Env, ask: Ask) -> Answer:
    day, _, service = ask.value.partition(" ")
    _service_if_permitted(env, ask, service)
    follow_github.refresh(env)
    for entry in queries.current(env):
        if entry.app == service and entry.until > read_day(day):
            raise Refused(f"That freeze has been extended already, through {entry.until}.")
    return _propose(env, ask, "extend", service)


def ask_why(env: Env, ask: Ask) -> Answer:
    incident = incidents.get(env.db, parse_id(ask.value))
    _service_if_permitted(env, ask, incident.service, incident.id)
    return messages.decline_form(incident)


def decline_from_card(env: Env, ask: Ask) -> Answer:
    incident = incidents.get(env.db, parse_id(ask.value))
    service = _service_if_permitted(env, ask, incident.service, incident.id)
    propose.decline(env, ask.id, service, ask.user, ask.answers.get("reason", ""), incident.id)
    return None


def _propose(env: Env, ask: Ask, kind: Kind, service: str, **terms: Any) -> Answer:
    asked = Proposal(
        key=ask.id, kind=kind, service=service, asked_at=env.now(), who=ask.user, name=ask.name, **terms
    )
    return messages.outcome(propose.propose(env, propose.draft(env, asked)))


def _service_and_rest(env: Env, ask: Ask) -> tuple[str, str]:
    names = [*queries.last_read(env), *env.config.service_names]
    typed, rest = leading_name(ask.value, names)
    if not typed:
        raise Refused("Say which service or agent.")
    return _service_if_permitted(env, ask, queries.service_named(env, typed)), rest


def _service_if_permitted(env: Env, ask: Ask, service: str, incident_id: int | None = None) -> str:
    try:
        require_one_of(env, ask, env.config.slack.may_freeze, "change freezes")
    except Refused:
        text = "asked to change its freeze, and may not"
        record.record(env, service, ask.id, "refused", text, who=ask.user, incident_id=incident_id)
        raise
    return service
