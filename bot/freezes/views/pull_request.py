"""The words of a freeze's pull request and of its entry in the file."""

import shlex
from dataclasses import dataclass

from bot.agents.views import summary as agent_summary
from bot.render import terminal
from bot.render.document import Code, Day, Document, Footer, Line, Link, Part, Title, day_and_time
from bot.triage.views import cause as cause_views
from bot.triage.views import evidence
from bot.triage.views.verdict import findings
from core.agents.agent import Agent
from core.cause.cause import Cause
from core.common.model import DAY
from core.common.numbers import lasting, percent
from core.freezes.freeze import Freeze
from core.freezes.proposal import Proposal
from core.incidents.incident import Incident
from core.triage.bundle import Bundle


@dataclass(frozen=True)
class PlannedEdit:
    proposal: Proposal
    entry: Freeze | None  # None lifts it
    bundle: Bundle | None  # None for an app that is not in the config
    incident: Incident | None = None


def title(plan: PlannedEdit) -> str:
    service = plan.proposal.service
    if not plan.entry:
        return f"Lift the freeze on {service}"
    verb = "Freeze" if plan.proposal.kind == "freeze" else "Extend the freeze on"
    return f"{verb} {service} through {plan.entry.until}"


def body(plan: PlannedEdit, incident_url: str | None) -> Document:
    proposal, incident = plan.proposal, plan.incident
    gate = Code(f"burnbot gate {shlex.quote(proposal.service)}")
    effect: list[Part] = [" lets deploys through again."]
    if plan.entry:
        effect = [f" stops deploys through {plan.entry.until} (UTC). Then the freeze lapses. "]
        effect += ["A rollback or a fix can still ship, with ", Code('--override "REASON"'), "."]
    during: list[Part] = []
    if incident:
        during = [", in ", Link(incident.name, incident_url) if incident_url else incident.name]
    return [
        Line("Once this is merged, ", gate, *effect),
        Line(proposal.name, *during, label="Asked by"),
        *([Line(proposal.note, label="Their reason")] if proposal.note else []),
        Title("Evidence"),
        *numbers(plan.bundle),
        *([evidence.freeze_advice(plan.bundle)] if plan.bundle and plan.bundle.evidence.budget else []),
        *([Footer("Data as of ", *day_and_time(plan.bundle.evidence.at), ".")] if plan.bundle else []),
        Footer(
            "burnbot never merges. To decline, close this with a comment: the comment is kept as the reason."
        ),
    ]


def numbers(bundle: Bundle | None) -> Document:
    if not bundle:
        return [Line("It is not in burnbot's config, so there are no numbers.")]
    subject = bundle.subject
    gap = [Line(bundle.evidence.gap, label="No current data")] if bundle.evidence.gap else []
    if isinstance(subject, Agent):
        return [*gap, *evidence.lines(bundle)]
    slo = Line(f"{subject.name}, {subject.objective:g}% over {subject.budget_window}", label="SLO")
    return [*gap, slo, *findings(bundle)]


def reason(bundle: Bundle | None, note: str) -> str:
    """What the gate tells whoever it stops."""
    sentences = [note]
    if bundle and isinstance(bundle.subject, Agent):
        sentences += [agent_summary.summary(runs)] if (runs := bundle.evidence.runs) else []
        sentences += [cause.suspect.why] if (cause := bundle.evidence.cause) and cause.suspect else []
    elif bundle and (budget := bundle.evidence.budget):
        least = "" if budget.has_whole_history else "At least "
        days = budget.days_to_exhaustion
        rest = f", and the rest was set to go in about {lasting(days * DAY)}" if days else ""
        sentences.append(f"{least}{percent(budget.spent)} of the budget is spent{rest}")
        sentences += [_began(cause)] if (cause := bundle.evidence.cause) else []
    text = " ".join(s if s.endswith((".", "!", "?")) else f"{s}." for s in sentences if s)
    return terminal.plain(text) or "No numbers could be read when this was proposed."


def _began(cause: Cause) -> str:
    where = cause_views.labels(cause.slices[0]) if cause.slices else []
    status = next((f"{status}s" for status in cause.statuses[:1] if status.isdigit()), "errors")
    what: list[Part] = [*where, " ", status] if where else [status.capitalize()]
    if deploy := cause.deploy:
        at = deploy.deployed_at
        return terminal.sentence(Line(*what, f" began with {deploy.version} at ", at, " on ", Day(at)))
    return (
        terminal.sentence(Line(*what, " began at ", cause.onset, " on ", Day(cause.onset)))
        if cause.onset
        else ""
    )
