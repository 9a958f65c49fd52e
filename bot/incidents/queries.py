"""Finding incidents, and what they are about."""

from bot.agents.store import runs
from bot.env import Env
from bot.incidents.store import incidents
from bot.triage import queries as triage_queries
from bot.triage.store import bundles
from core.common.errors import Refused
from core.incidents.incident import Incident, parse_id
from core.slo import selectors
from core.slo.slo import Slo
from core.triage.evidence import Subject
from core.triage.verdict import judge


def subject_of(env: Env, incident: Incident) -> Subject | None:
    """None when its alerts match no SLO, or the SLO has since left the config."""
    for subject in env.config.subjects:
        if (subject.service, subject.name) == (incident.service, incident.slo):
            return (
                selectors.narrow(subject, incident.group)
                if incident.group and isinstance(subject, Slo)
                else subject
            )
    return None


def measured_by(env: Env, incident: Incident) -> Subject | None:
    """The SLO whose numbers the card shows. It is a caller's if the origin's own shows less."""
    shown_id = incident.progress.shown_id
    return subject_of(env, incidents.get(env.db, shown_id) if shown_id else incident)


def has_recurred(env: Env, incident: Incident) -> bool:
    """Whether the trouble has come back since the incident ended, with no newer incident to cover it."""
    subject = subject_of(env, incident)
    if not subject or incidents.current(env.db, incident.service, incident.slo, incident.group):
        return False
    if isinstance(subject, Slo):
        evidence = triage_queries.current_evidence(env, subject)
        since = evidence.budget and evidence.budget.pace_since
        held = since and evidence.at - since >= subject.policy.pace_held
        return evidence.burning and judge(subject, evidence).computed in (
            ("ticket", "page") if held else ("page",)
        )
    # An agent's budget is still spent, so only a miss that the incident did not count is news.
    later = [
        runs.c.at > miss.at.timestamp()
        for bundle in bundles.decided(env.db, [incident.progress.bundle_id]).values()
        for miss in (bundle.evidence.runs.missed[:1] if bundle.evidence.runs else ())
    ]
    new = runs.c.stored_at >= (incident.closed_at or incident.opened_at).timestamp()
    finished_misses = runs.in_window(subject, env.now()), runs.missed(subject), runs.c.open_until.is_(None)
    return bool(runs.where(env.db, *finished_misses, new, *later, limit=1))


def open_for(env: Env, service: str) -> list[Incident]:
    """The open incidents whose cards show a service, as the origin or as a caller."""
    unclosed = incidents.unclosed(env.db, with_parts=True)
    lead_ids = {incident.lead_id for incident in unclosed if incident.service.lower() == service.lower()}
    return [incident for incident in unclosed if incident.id in lead_ids]


def find(env: Env, typed: str) -> Incident:
    """By its number, by its service, or with nothing typed, the only one that is open."""
    still_open = incidents.unclosed(env.db)
    if typed:
        still_open = open_for(env, typed)
        if not still_open:
            if any(subject.service.lower() == typed.lower() for subject in env.config.subjects):
                raise Refused(f"{typed} has no open incident.")
            return incidents.lead(env.db, parse_id(typed))
    if not still_open:
        raise Refused("No incident is open.")
    if len(still_open) > 1:
        names = ", ".join(f"{incident.name} ({incident.service})" for incident in still_open[-10:])
        raise Refused(f"Say which incident: {names}.")
    return still_open[0]
