"""`/budget`: one budget in full, and the list of them all."""

from datetime import timedelta

from bot.agents.views import summary as agent_summary
from bot.incidents.views import lists as incident_lists
from bot.render.document import Day, Document, Footer, Line, Part, Title, day_and_time, joined
from bot.status.status import Overview, ShownState, Status
from bot.triage.views import evidence as evidence_views
from bot.triage.views.report import budget_json
from core.agents.agent import Agent
from core.budgets.budget import Budget, Loss
from core.budgets.clock import clock_warning
from core.common.model import DAY
from core.common.numbers import count, lasting, percent, plural, times
from core.incidents.incident import Incident
from core.slo.slo import Slo

_IN_FULL = 10
_CURRENT = timedelta(seconds=15)  # an older reading may have missed a scrape
_STRAY_FAILURES = 4  # in five minutes, which were no trouble to speak of
_SIGNS: dict[ShownState, str] = {
    "page": "🔴",
    "ticket": "🟠",
    "unknown": "⚪",
    "easing": incident_lists.PHASE_SIGNS["easing"],
    "incident": "🟠",
    "freeze_recommended": "🟠",
    "frozen": "🧊",
    "idle": "⚪",
    "ok": "🟢",
}


def listing(overview: Overview) -> Document:
    """Slack cuts a long message short, so whatever needs a look comes before the healthy rows."""
    rows = [*map(_row, overview.statuses)]
    return [
        Title(headline(overview)),
        *rows[: overview.troubled],
        *(incident_lists.summary(incident, overview.at) for incident in overview.unmatched),
        *map(Line, caveats(overview)),
        *rows[overview.troubled :],
        Footer("data as of ", overview.read_at),
    ]


def headline(overview: Overview) -> str:
    concerns = [f"{overview.troubled} to look at"] if overview.troubled else []
    if active := sum(incident.active for incident in overview.unmatched):
        concerns.append(f"and {plural(active, 'open incident')} with no SLO")
    if overview.statuses and not concerns:
        age = overview.at - overview.read_at
        concerns.append("all OK to ship" + (f" as of {lasting(age)} ago" if age > _CURRENT else ""))
    return ", ".join([plural(len(overview.statuses), "budget"), *concerns])


def caveats(overview: Overview) -> list[str]:
    """Groups that are left out, and a clock that is wrong."""
    left_out = {
        evidence_views.name(status.subject.replace(group={})): status.groups_left_out
        for status in overview.statuses
        if status.groups_left_out
    }
    offsets = [status.evidence.clock_offset for status in overview.statuses if status.evidence.clock_offset]
    return [
        *(f"{name}: {plural(groups, 'quieter group')} not shown" for name, groups in left_out.items()),
        *map(clock_warning, offsets[:1]),
    ]


def in_full(overview: Overview) -> Document:
    """One service's budgets. Where there are many, the worst are in full and the rest get a row each."""
    worst, rest = overview.statuses[:_IN_FULL], overview.statuses[_IN_FULL:]
    return [
        *(block for status in worst for block in describe(status)),
        *map(Line, caveats(overview)),
        *map(_row, rest),
    ]


def describe(status: Status) -> Document:
    subject, evidence = status.subject, status.evidence
    title = Title(f"{_SIGNS[status.shown_state]} {evidence_views.name(subject)}: {advice(status)}")
    incidents = [incident_lists.summary(incident, evidence.at) for incident in status.open_outages]
    if isinstance(subject, Agent) and evidence.runs:
        # The title from the runs alone says SHIP or FREEZE, and knows of no incident or freeze.
        own_title, *details = agent_summary.budget(subject, evidence.runs)
        if evidence.runs.decision == "SHIP" and status.state != "ok":
            return [title, *details, *incidents]
        return [own_title, *details, *([Line(_frozen(status))] if status.frozen_until else []), *incidents]
    gap = [Line(evidence.gap)] if evidence.gap else []
    if isinstance(subject, Agent) or not (budget := evidence.budget):
        return [title, *gap, *incidents]
    return [
        title,
        *gap,
        Line(f"{evidence_views.left(budget)} ({failures(subject, budget)})", label="Budget"),
        *([] if gap else [Line(*(evidence_views.no_traffic(evidence) or [_outlook(budget)]), label="Now")]),
        *spending(status, budget),
        *incidents,
        Footer(f"{subject.objective:g}% over {subject.budget_window} · {history(subject, budget)}"),
    ]


def failures(slo: Slo, budget: Budget) -> str:
    failed, allowed = (
        lasting(timedelta(seconds=events)) if slo.sli.counts_seconds else count(events)
        for events in (budget.failed, budget.allowed)
    )
    return f"{failed} failed, of {allowed} allowed"


def history(slo: Slo, budget: Budget) -> str:
    if (covered := budget.coverage * slo.window) < DAY:
        return f"only {lasting(covered)} of data"
    return f"{covered / DAY:.3g} of {slo.window / DAY:.3g} days of data"


def as_json(status: Status) -> dict[str, object]:
    return {
        "service": status.subject.service,
        "slo": status.subject.name,
        "group": status.subject.group,
        "state": status.state,
        "severity": status.severity,
        "freeze_recommended": status.verdict.freeze_recommended,
        "frozen_until": status.frozen_until and status.frozen_until.isoformat(),
        "open_incidents": [incident.lead_name for incident in status.open_outages],
        "gap": status.evidence.gap,
        **status.evidence.model_dump(mode="json", include={"no_traffic_since"}),
        "groups_left_out": status.groups_left_out,
        "budget": budget_json(status.evidence.budget),
    }


def advice(status: Status) -> str:
    verdict = status.verdict
    if status.frozen_until:
        return _frozen(status)
    if verdict.freeze_recommended:
        return f"freeze recommended, because {verdict.freeze_reason}"
    if status.state == "ok":
        return "OK to ship" if status.may_ship else "within budget, but see this service's other SLOs"
    if status.state == "idle":
        return "no traffic to judge by"
    return "cannot tell" if verdict.severity == "unknown" else reason(status)


def reason(status: Status) -> str:
    """Why it is in its state, freezes aside."""
    if status.shown_state == "easing":
        if status.is_only_an_origin:
            return "its callers are back to normal, but their alerts have not cleared"
        return f"{_stopped(status)}, but are still in the alert's windows"
    if status.state == "incident":
        return "an incident is open"
    if status.verdict.severity == "note" != status.severity:
        idle = status.evidence.no_traffic_since
        return "an alert is firing, " + (
            "and no requests are arriving" if idle else "though the budget will last"
        )
    return status.evidence.gap or status.verdict.reason


def _row(status: Status) -> Line:
    evidence, budget = status.evidence, status.evidence.budget
    facts, gap = [], None if evidence.runs else evidence.gap
    if evidence.runs:
        facts.append(agent_summary.summary(evidence.runs))
    elif not budget:
        facts.append("no data")
    elif evidence.gap:
        facts += ["no data now", evidence_views.left(budget)]
    else:
        facts.append(evidence_views.left(budget))
        if (rate := budget.burn_rates.get("5m") or 0) >= 1:
            # The last five minutes may hold an outage that is over.
            if not status.has_stopped:
                facts.append(f"burning at {times(rate)}")
            elif status.open_incidents or budget.failures.get("5m", 0) > _STRAY_FAILURES:
                facts.append(_stopped(status))
    if status.frozen_until or status.verdict.freeze_recommended:
        facts.append(_frozen(status) if status.frozen_until else "freeze recommended")
    facts += map(_mention, status.open_outages)
    name = f"{_SIGNS[status.shown_state]} {evidence_views.name(status.subject)}: "
    idle = evidence_views.no_traffic(evidence)
    return Line(name, *idle, " · " if idle else "", " · ".join(facts), gap and f". {gap}")


def _mention(incident: Incident) -> str:
    """An outage's state is its lead's, so a part that is well gives none."""
    if incident.part_of and incident.progress.quiet_since:
        return f"part of {incident.lead_name}"
    return f"{incident.lead_name} {incident_lists.state(incident)}"


def _stopped(status: Status) -> str:
    return f"{evidence_views.words(status.subject).many} have stopped"


def _frozen(status: Status) -> str:
    return f"frozen through {status.frozen_until}"


def _outlook(budget: Budget) -> str:
    rate = budget.burn_rates.get("5m") if budget.pace is None else budget.pace
    now = "no traffic." if rate is None else f"{times(rate)}."
    if budget.days_to_exhaustion:
        return f"{now} Gone in about {lasting(budget.days_to_exhaustion * DAY)} at this rate."
    if budget.days_to_exhaustion is not None:
        return now
    return (
        f"{now} Too few errors to forecast from."
        if (rate or 0) > 1
        else f"{now} It will not run out at this rate."
    )


def spending(status: Status, budget: Budget) -> Document:
    document: Document = []
    if budget.losses:
        named = [[*_name(status, loss), f" {percent(loss.share)}"] for loss in budget.losses]
        rest = max(0, budget.spent - sum(loss.share for loss in budget.losses))
        document.append(Line(*joined(named), f", background {percent(rest)}", label="Spent on"))
    elif budget.failed:
        document.append(Line("background errors; no burst stands out", label="Spent on"))
    if back := budget.comeback:
        largest = max(budget.losses, key=lambda loss: loss.share, default=None)
        what = (largest and _incidents_during(status, largest)) or "the largest loss"
        left = percent(max(back.left, 0))
        document.append(Line(f"Back to about {left} on ", Day(back.at), f", when {what} ages out"))
    if budget.resets_at:
        document.append(Line(*day_and_time(budget.resets_at), label="Resets"))
    return document


def _name(status: Status, loss: Loss) -> list[Part]:
    names = _incidents_during(status, loss)
    return [f"{names} (", Day(loss.start), ")"] if names else ["a burst on ", Day(loss.start)]


def _incidents_during(status: Status, loss: Loss) -> str:
    """A loss is whole hours, which can hold several incidents, and false alarms that spent nothing."""
    names = []
    for incident in sorted(status.incidents, key=lambda incident: incident.id):
        ended = incident.progress.quiet_since or incident.closed_at or status.evidence.at
        if incident.progress.burning_at and incident.began_at < loss.end and loss.start < ended:
            names.append(incident.lead_name)
    return " + ".join(dict.fromkeys(names))
