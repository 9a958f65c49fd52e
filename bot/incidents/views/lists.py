"""Lists of incidents, and one incident's timeline."""

from collections.abc import Sequence
from datetime import datetime

from bot.incidents.views.card import happening
from bot.render.document import Document, Line, Title
from bot.triage.views.cause import when
from bot.triage.views.evidence import SIGNS
from core.common.numbers import plural
from core.incidents.incident import PHASE_NAMES, Event, Incident, Phase
from core.slo.slo import worst

PHASE_SIGNS: dict[Phase, str] = {"recovered": "🟢", "easing": "🟡", "reported": "🔵"}


def state(incident: Incident) -> str:
    if incident.closed_at:
        return f"closed ({incident.closed_as})"
    phase = incident.progress.phase
    return PHASE_NAMES[phase] + (", not closed" if phase == "recovered" else "")


def listing(incidents: Sequence[Incident], now: datetime) -> Document:
    if not incidents:
        return [Line("No incident is open.")]
    return [
        Title(plural(len(incidents), "open incident")),
        *(summary(incident, now) for incident in incidents),
    ]


def summary(incident: Incident, now: datetime) -> Line:
    progress = incident.progress
    sign = PHASE_SIGNS.get(progress.phase, SIGNS[worst(progress.severity, "ticket")])
    starts_in = f", starts in {incident.origin}" if incident.is_caller else ""
    return Line(
        f"{sign} {incident.lead_name} {incident.service}: {state(incident)}{starts_in}. Began ",
        *when(incident.began_at, now),
    )


def timeline(events: Sequence[Event], now: datetime) -> Document:
    return [Title("Timeline"), *(Line(*when(event.at, now), "  ", *happening(event)) for event in events)]
