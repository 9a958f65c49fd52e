"""Finding incidents, and what they are about."""

from bot.env import Env
from bot.store import incidents
from core import promql
from core.errors import Refused
from core.incident import Incident, parse_id
from core.slo import Slo
from core.subject import Subject


def subject_of(env: Env, incident: Incident) -> Subject | None:
    """None when its alerts match no SLO, or the SLO has since left the config."""
    for subject in env.config.subjects:
        if (subject.service, subject.name) == (incident.service, incident.slo):
            return (
                promql.narrow(subject, incident.group)
                if incident.group and isinstance(subject, Slo)
                else subject
            )
    return None


def find(env: Env, typed: str) -> Incident:
    """By its number, by its service, or with nothing typed, the only one that is open."""
    still_open = incidents.unclosed(env.db)
    if typed:
        still_open = [incident for incident in still_open if incident.service.lower() == typed.lower()]
        if not still_open:
            if any(subject.service.lower() == typed.lower() for subject in env.config.subjects):
                raise Refused(f"{typed} has no open incident.")
            return incidents.get(env.db, parse_id(typed))
    if not still_open:
        raise Refused("No incident is open.")
    if len(still_open) > 1:
        names = ", ".join(f"{incident.name} ({incident.service})" for incident in still_open[-10:])
        raise Refused(f"Say which incident: {names}.")
    return still_open[0]
