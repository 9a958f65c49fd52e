"""A verdict with no incident around it, as the terminal and MCP show it."""

from datetime import datetime

from bot.render.document import Document, Footer, Line, Title, day_and_time
from bot.triage.views import evidence as evidence_view
from bot.triage.views.cause import when
from core.cause.calls.resources import last_downtime
from core.changes.judgement import replacements
from core.common.model import moment
from core.common.numbers import lasting, percent
from core.incidents.spell import Spell
from core.slo.slo import Severity
from core.triage.bundle import Bundle


def triage(bundle: Bundle, began_at: datetime | None = None) -> Document:
    verdict, evidence = bundle.verdict, bundle.evidence
    summary = symptom(bundle, began_at) if evidence.burning else evidence.gap or verdict.reason
    has_other_reason = summary != verdict.reason and not evidence.gap
    if evidence.recovery and verdict.severity != "note":
        summary += f", though {evidence_view.words(bundle.subject).many} have stopped"
    read_at = evidence.gap and evidence.last_data_at
    return [
        Title(heading(verdict.severity, evidence_view.name(bundle.subject)), summary),
        *([Line(verdict.reason, label="Because")] if has_other_reason else []),
        *findings(bundle),
        *([evidence_view.freeze_advice(bundle)] if evidence.budget else []),
        *evidence_view.chart(bundle),
        Footer("data as of ", *day_and_time(read_at or evidence.at)),
    ]


def findings(bundle: Bundle) -> Document:
    """Burn rates stay high after an outage has ended. Only a firm order that nobody has acted on stands."""
    cause = bundle.evidence.cause
    if not (recovery := bundle.evidence.recovery):
        return evidence_view.lines(bundle, advise=not (cause and cause.ended_at))
    order_stands = False
    if cause and cause.change and cause.suspects[0].firm:
        log = [other for log in bundle.readings.change_logs for other in log]
        own = [other for other in log if other.service == cause.change.service]
        order_stands = cause.suspects[0].action == "watch" or not replacements(cause.change, own)
    clean = evidence_view.since_recovery(recovery, evidence_view.words(bundle.subject))
    recovered = Line(f"{clean} since ", *when(recovery.since, bundle.evidence.at), label="Recovered")
    return [recovered, *evidence_view.lines(bundle, advise=order_stands)]


def why(bundle: Bundle, spell: Spell | None = None) -> Document:
    """The same, led by where the trouble starts, for a service whose budget may be well.

    `spell` is that of its open incident, whose card must not give another age.
    """
    cause, since = bundle.evidence.cause, bundle.readings.since
    if not since:
        is_on_the_card = spell and cause and spell.began_about(cause.onset)
        return triage(spell.kept_to(bundle), spell.began_at) if spell and is_on_the_card else triage(bundle)
    name, now = evidence_view.name(bundle.subject), bundle.evidence.at
    if cause and cause.origin and cause.ended_at:
        title = f"{name}: the trouble started in {cause.origin.service}, and ended "
        return [Title(title, *when(cause.ended_at, now)), *triage(bundle)[1:]]
    if cause and cause.origin:
        starts = "started" if bundle.evidence.recovery else "starts"
        return [Title(f"{name}: the trouble {starts} in {cause.origin.service}"), *triage(bundle)[1:]]
    if gap := bundle.evidence.gap:
        return [Title(f"{name}: I cannot tell. {gap}")]
    calls = bundle.readings.calls
    if calls and (
        down := last_downtime(calls.services[bundle.subject.service], calls.times, since.timestamp())
    ):
        start, end = (when(moment(at), now) for at in down)
        return [
            Title(
                f"{name}: every target was down from about ", *start, " to ", *end, ", and counted no errors"
            )
        ]
    if calls and calls.has_latency(bundle.subject.service):
        return [Title(f"{name}: no rise in errors or latency since ", *when(since, now))]
    return [Title(f"{name}: no rise in errors since ", *when(since, now), ". I cannot see its latency.")]


def heading(severity: Severity, name: str) -> str:
    return f"{evidence_view.SIGNS[severity]} {severity.upper()} {name}: "


def symptom(bundle: Bundle, began_at: datetime | None = None) -> str:
    evidence = bundle.evidence
    if not (ratio := evidence.budget and evidence.budget.error_ratio):
        return bundle.verdict.reason
    failing = f"{percent(ratio)} of {evidence_view.failing(bundle.subject)}"
    if evidence.paused_since:
        return f"{failing} until {lasting(evidence.at - evidence.paused_since)} ago, and none since"
    began_at = began_at or evidence.began_at
    return f"{failing}, {lasting(evidence.at - began_at)}" if began_at else failing
