"""What people do to an incident."""

import re
from collections.abc import Sequence
from datetime import datetime

from bot.env import Env
from bot.incidents import tickets, update
from bot.incidents.queries import find
from bot.incidents.store import incidents, timeline
from bot.incidents.views import order
from core.common.errors import Refused
from core.common.masking import excerpt
from core.incidents.incident import Event, Incident
from core.triage.bundle import GroundTruth
from core.triage.evidence import Subject

MAX_NOTE = 4000


def record(
    env: Env,
    incident_id: int,
    key: str,
    kind: str,
    text: str,
    who: str | None = None,
    url: str | None = None,
    detail: str = "",
) -> None:
    event = Event(at=env.now(), kind=kind, text=text, who=who, url=url, detail=detail)
    add_event(env, incident_id, key, event)


def add_event(env: Env, incident_id: int, key: str, event: Event) -> None:
    """Add to the timeline, once for each key, and redraw the card."""
    incident_id = incidents.lead(env.db, incident_id).id
    timeline.add(env.db, incident_id, {key: event})
    update.redraw(env, incident_id)


def open_by_hand(
    env: Env,
    subject: Subject,
    title: str,
    who: str,
    began_at: datetime | None = None,
    runs: Sequence[str] = (),
) -> Incident:
    """A new incident, or the subject's active one."""
    title = excerpt(title)
    target = subject.service, subject.name, subject.group
    if (old := incidents.current(env.db, *target)) and old.progress.phase == "recovered":
        incidents.change(env.db, [old.id], current=None)
    incident = incidents.open(env.db, *target, began_at or env.now(), title=title or None, opened_by=who)
    incidents.change(env.db, [incident.id], runs=[*dict.fromkeys([*incident.runs, *runs])])
    record(env, incident.id, f"opened/{who}/{title}", "opened", "reported it" + (title and f": {title}"), who)
    return incidents.lead(env.db, incident.id)


def take(env: Env, incident_id: int, who: str) -> None:
    record(env, incidents.get(env.db, incident_id).id, f"on_it/{who}", "on_it", "is on it", who)


def note(env: Env, typed: str, who: str, key: str) -> Incident:
    """`typed` begins with the incident's number, unless only one is open."""
    named = re.match(r"\s*((?:inc-?|#)\d+):?(?:\s|$)", typed, re.IGNORECASE)
    incident, text = find(env, named[1] if named else ""), typed[named.end() if named else 0 :]
    if not text.strip():
        raise Refused("The note is empty.")
    if len(text) > MAX_NOTE:
        raise Refused(f"A note holds up to {MAX_NOTE:,} characters; this one has {len(text):,}.")
    record(env, incident.id, f"note/{key}", "note", f"noted: {text.strip()}", who, detail=text.strip())
    return incident


def open_ticket(env: Env, incident_id: int, who: str, name: str) -> None:
    incident = incidents.get(env.db, incident_id)
    require_live(env, incident.service, "open a ticket for")
    record(
        env, incident.id, "ticket", "ticket", "opened a ticket", who, tickets.open_issue(env, incident, name)
    )


def correct(env: Env, incident_id: int, known: GroundTruth, who: str, key: str) -> None:
    """Replace the card's order, if what a person knows contradicts it."""
    finding = incidents.lead(env.db, incident_id).progress.finding
    if finding and (corrected := order.correction(finding, known)):
        text = f"corrected the order: {corrected}"
        record(env, incident_id, f"corrected/{key}", "corrected", text, who, detail=corrected)


def require_live(env: Env, service: str, act: str) -> None:
    if env.config.team(service).mode == "shadow":
        raise Refused(f"{service} is in shadow mode, so I will not {act} it. Set `mode: live` to allow that.")
