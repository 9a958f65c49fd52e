"""What the read-only tools answer. Each value comes with the words that a person would be shown."""

from datetime import date
from typing import Any, Literal

from pydantic import Field

from bot.incidents.views import lists as incident_lists
from bot.render import terminal
from bot.render.document import Document, Line
from bot.status.status import State, Status
from bot.status.views import budgets
from bot.triage.breakdown import ByLabel
from bot.triage.views import cause as cause_views
from bot.triage.views import evidence as evidence_views
from bot.triage.views.report import report
from bot.triage.views.verdict import triage as triage_view
from bot.triage.views.verdict import why as why_view
from core.agents.agent import Agent
from core.agents.budget import Brief, RunBudget
from core.cause.cause import Cause, Culprit
from core.changes.change import AnyChange
from core.changes.deploy import Deploy
from core.changes.judgement import Judgement
from core.closing.rule import Closure, Rule
from core.common.model import Labels, Model, Moment, Span
from core.incidents.incident import Incident
from core.slo.slo import Severity, Slo
from core.triage.bundle import Bundle
from core.triage.evidence import Evidence, Subject

_MOST_LABEL_VALUES = 30


class Configured(Model):
    service: str
    slo: str
    kind: Literal["service", "agent"]
    objective: float | None
    window: Span


class About(Model):
    service: str
    slo: str
    group: Labels
    at: Moment
    summary: str
    gap: str | None = Field(description="Why the present is unknown: no data, stale data or a failed query.")


class BurnState(About):
    state: State = Field(description="Only `ok` means that nothing speaks against shipping.")
    severity: Severity
    spent: float | None = Field(description="The share of the budget that is surely spent.")
    budget: dict[str, Any] | None = Field(description="As `burnbot triage --json` prints it.")
    runs: RunBudget | None = Field(description="An agent's runs and misses.")
    freeze_recommended: bool
    frozen_until: date | None
    no_traffic_since: Moment | None
    groups_left_out: int = Field(description="The SLO's quieter groups, which are not listed.")
    open_incidents: dict[str, str] = Field(description="The state of each, by name.")


class BurnBreakdown(About):
    burning: bool | None
    cause: Cause | None = Field(description="Null when nothing is burning, or there is no data.")


class Services(Model):
    services: list[Configured]


class BurnStates(Model):
    budgets: list[BurnState]


class Breakdowns(Model):
    breakdowns: list[BurnBreakdown]


class Deploys(Model):
    service: str
    deploys: list[Deploy] | None = Field(description="Null when there is no deploy history to consult.")


class Triages(Model):
    reports: list[dict[str, Any]] = Field(description="As `burnbot triage --json` prints, with a summary.")


class Count(Model):
    labels: Labels
    events: int
    failed: int
    error_ratio: float | None
    share_of_failures: float | None


class LabelCount(Model):
    slo: str
    coverage: float = Field(description="The share of the period that has data.")
    overall: Count | None = Field(description="Null when the period has no events or no data.")
    values: list[Count] = Field(description="Most failures first.")
    values_left_out: int


class LabelCounts(Model):
    counts: list[LabelCount]


class Origins(Model):
    calls: list[str] | None = Field(description="What it calls. Null when no call can be seen.")
    origins: list[About]


class Changes(Model):
    changes: list[AnyChange] | None = Field(description="Null when there is no history to consult.")


class DeployVerdict(Model):
    deploy: Judgement


class PastIncident(Model):
    name: str
    service: str
    slo: str | None
    state: str
    worst_severity: Severity
    began: Moment
    quiet_since: Moment | None
    failed: float | None
    suspected: Culprit | None = Field(description="The cause, as burnbot found it.")
    at_close: Culprit | None = Field(description="The cause, as the person who closed it left it.")
    rule: str | None


class Incidents(Model):
    total: int
    incidents: list[PastIncident]


class Runs(Model):
    runs: list[Brief]


def configured(subject: Subject) -> Configured:
    return Configured(
        service=subject.service,
        slo=subject.name,
        kind="agent" if isinstance(subject, Agent) else "service",
        objective=subject.objective,
        window=subject.window,
    )


def burn_state(status: Status) -> BurnState:
    budget = status.evidence.budget
    more = {
        "spent": budget and budget.spent,
        "runs": status.evidence.runs,
        "open_incidents": {
            incident.lead_name: incident_lists.state(incident) for incident in status.open_outages
        },
    }
    about = _about(status.subject, status.evidence, budgets.describe(status))
    return BurnState.model_validate(budgets.as_json(status) | about | more)


def breakdown(bundle: Bundle) -> BurnBreakdown:
    evidence, cause = bundle.evidence, bundle.evidence.cause
    words: Document = [Line(evidence.gap or "Nothing is burning.")]
    if cause:
        bad = evidence_views.words(bundle.subject)
        words = [
            *cause_views.where(cause, bad.many),
            cause_views.why(cause, evidence.at, bad, is_past=bool(evidence.recovery)),
            *cause_views.ruled_out(cause, evidence.at),
        ]
    return BurnBreakdown(
        **_about(bundle.subject, evidence, words),
        burning=None if evidence.gap else evidence.burning,
        cause=cause and cause.replace(curve=None),
    )


def triage(bundle: Bundle) -> dict[str, Any]:
    return report(bundle) | {"summary": _text(triage_view(bundle))}


def origin(bundle: Bundle) -> About:
    return About(**_about(bundle.subject, bundle.evidence, why_view(bundle)))


def by_label(slo: Slo, counted: ByLabel) -> LabelCount:
    total, bad = counted.total, counted.bad
    all_failed = bad.total()

    def count(labels: Labels, events: int, failed: int) -> Count:
        return Count(
            labels=labels,
            events=events,
            failed=failed,
            error_ratio=min(failed / events, 1) if events else None,
            share_of_failures=failed / all_failed if all_failed else None,
        )

    values = sorted({*total, *bad}, key=lambda value: (-bad[value], -total[value], value))
    return LabelCount(
        slo=slo.name,
        coverage=counted.coverage,
        overall=count({}, total.total(), all_failed) if total else None,
        values=[
            count({counted.label: value}, total[value], bad[value]) for value in values[:_MOST_LABEL_VALUES]
        ],
        values_left_out=len(values[_MOST_LABEL_VALUES:]),
    )


def past_incident(
    incident: Incident, cause: Cause | None, closure: Closure | None, rule: Rule | None
) -> PastIncident:
    return PastIncident(
        name=incident.name,
        service=incident.service,
        slo=incident.slo,
        state=incident_lists.state(incident),
        worst_severity=incident.progress.peak,
        began=incident.began_at,
        quiet_since=incident.progress.quiet_since,
        failed=incident.progress.failed,
        suspected=cause.culprit if cause else None,
        at_close=closure.cause if closure else None,
        rule=f"{rule.name}: {rule.text}" if rule else None,
    )


def _about(subject: Subject, evidence: Evidence, words: Document) -> dict[str, Any]:
    named = {"service": subject.service, "slo": subject.name, "group": subject.group}
    return named | {"at": evidence.at, "gap": evidence.gap, "summary": _text(words)}


def _text(document: Document) -> str:
    return terminal.render([block for block in document if isinstance(block, Line)])
