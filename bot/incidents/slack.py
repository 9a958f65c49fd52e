"""`/incident`, and the card's own buttons."""

from datetime import timedelta

from bot.env import Env
from bot.incidents import actions, cards, choose, receive
from bot.incidents.queries import find
from bot.incidents.store import incidents
from bot.incidents.views import lists
from bot.incidents.views.card import listed
from bot.render.document import Form, Line, Question
from bot.slack.asks import Answer, Ask, require_one_of
from bot.triage.views import evidence
from core.common.errors import Refused, Unavailable
from core.incidents.alert import Alert
from core.incidents.incident import parse_id

_SILENCES = {"30": "30 minutes", "60": "1 hour", "240": "4 hours", "1440": "1 day"}


def listing(env: Env, ask: Ask) -> Answer:
    return show(env, ask) if ask.value else lists.listing(incidents.unclosed(env.db), env.now())


def show(env: Env, ask: Ask) -> Answer:
    return cards.story(env, find(env, ask.value))


def open_by_hand(env: Env, ask: Ask) -> Answer:
    subject, title = choose.reported(env, ask.value)
    incident = actions.open_by_hand(env, subject, title, ask.user)
    return [Line(f"{incident.name} is open for {evidence.name(subject)}.")]


def note(env: Env, ask: Ask) -> Answer:
    incident = actions.note(env, ask.value, ask.user, ask.id)
    return [Line(f"Noted on {incident.name}.")]


def take(env: Env, ask: Ask) -> Answer:
    actions.take(env, parse_id(ask.value), ask.user)
    return None


def open_ticket(env: Env, ask: Ask) -> Answer:
    try:
        actions.open_ticket(env, parse_id(ask.value), ask.user, ask.name)
    except Unavailable as error:
        env.jobs.enqueue("tickets", actions.open_ticket, parse_id(ask.value), ask.user, ask.name)
        return [Line(f"{error} I will keep trying, and the card will show the ticket.")]
    return None


def confirm_silence(env: Env, ask: Ask) -> Answer:
    incident = find(env, ask.value)
    _may_silence(env, ask, incident.id)
    services = _services(receive.firing_in_alertmanager(env, incident))
    warning = Line(
        f"Alertmanager will stop paging for the alerts now firing for {services}, "
        "even if they clear and fire again. Any other alert still gets through."
    )
    return Form(
        "Silence alerts",
        "silence",
        ask.value,
        [warning],
        [Question("minutes", "For", "60", choices=_SILENCES)],
        "Silence",
    )


def silence(env: Env, ask: Ask) -> Answer:
    incident = find(env, ask.value)
    _may_silence(env, ask, incident.id)
    if (minutes := ask.answers.get("minutes", "")) not in _SILENCES:
        raise Refused("Choose how long the silence should last.")
    until = env.now() + timedelta(minutes=int(minutes))
    services = _services(receive.silence(env, incident.id, until, ask.user, ask.name))
    return [Line(f"{incident.name} is silenced for {_SILENCES[minutes]}: the alerts of {services}.")]


def _services(alerts: list[Alert]) -> str:
    return listed({alert.service for alert in alerts})


def _may_silence(env: Env, ask: Ask, incident_id: int) -> None:
    try:
        require_one_of(env, ask, env.config.slack.may_silence, "silence alerts")
    except Refused:
        actions.record(
            env, incident_id, f"refused/{ask.id}", "refused", "asked to silence it, and may not", ask.user
        )
        raise
