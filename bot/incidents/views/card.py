"""The incident card: is it real, is it still going, what changed, what do I do."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from bot.incidents.views import order
from bot.incidents.views.card_contents import Card
from bot.incidents.views.headline import headline
from bot.render.document import (
    Code,
    Document,
    Footer,
    Line,
    Link,
    Mention,
    Order,
    Part,
    Title,
    joined,
)
from bot.triage.views import cause as cause_views
from bot.triage.views import evidence
from bot.triage.views.advice import about_replicas_back_up, advice
from core.budgets.clock import clock_warning
from core.common.numbers import first_few, percent, plural
from core.incidents.alert import Alert
from core.incidents.incident import Event
from core.incidents.phases import STEADY_AFTER, floor
from core.triage.bundle import Bundle

_ALERT_NAMES = 15
_SERVICES_NAMED = 20
_CALLERS_IN_IMPACT = 8


def card(card: Card, mentions: Sequence[str] = ()) -> Document:
    incident, bundle = card.incident, card.bundle
    offset = bundle and bundle.evidence.clock_offset
    name = Link(incident.name, card.url) if card.url else incident.name
    return [
        Title(*headline(card)),
        *([Line(*joined(map(Mention, mentions), " "))] if mentions else []),
        *_paragraphs(
            [*_reported(card), *_alerts(card), *_mismatch(card), *what_to_do(card), *_findings(card)]
        ),
        *([Line(clock_warning(offset), label="⚠️ Clock")] if offset else []),
        *card.notes,
        *_people(card),
        *(evidence.chart(bundle) if bundle and incident.active else []),
        card.buttons,
        Footer(name, " · shadow mode" if card.shadow else "", " · data as of ", card.read_at),
    ]


def what_to_do(card: Card) -> Document:
    """The card's order. There is none once the errors have stopped."""
    incident, bundle = card.incident, card.bundle
    if not (bundle and incident.active) or incident.progress.quiet_since:
        return []
    if card.correction:
        return order.corrected(card.correction)
    latest = bundle.evidence
    if latest.recovery and not card.bad_changes:
        return []
    if latest.all_targets_down:
        return [evidence.bring_back(bundle)]
    suspect = card.cause and card.cause.suspect
    if card.cause and suspect and suspect.change and not suspect.replaced_at and card.undone_by:
        if latest.is_failing and order.has_not_helped(suspect, card.undone_by, latest.at):
            return order.after_failed_fix(suspect, card.undone_by)
        # The log of changes is ahead of a triage that is old, or that Prometheus did not answer.
        undone = suspect.replace(replaced_by=card.undone_by.name)
        return advice(card.cause.replace(suspects=(undone,)))
    if latest.gap or incident.progress.phase == "unconfirmed":
        if card.alerts and not bundle.readings.problem:
            return [Order(f"check that {bundle.subject.service} is up, getting traffic and being scraped")]
        is_firing, down_at = incident.progress.phase == "firing", incident.progress.down_at
        if is_firing and down_at and card.died_after_cause:
            return order.was_down(bundle.subject.service, down_at, latest.at)
        return order.without_data(card.cause_bundle, latest.at) if card.cause_bundle and is_firing else []
    if card.is_back_up:
        return [Order(about_replicas_back_up(incident.origin))]
    if latest.cause and not latest.runs:
        return advice(latest.cause, card.callers_causes)
    return [line for line in evidence.lines(bundle) if isinstance(line, Order)]


def _impact(card: Card) -> str:
    failing = (part.progress for part in card.parts if part.progress.is_failing)
    called = {service for progress in failing for service in progress.path[1:]}

    def state(bundle: Bundle) -> str:
        budget = bundle.evidence.budget
        if bundle.evidence.gap or not budget or budget.error_ratio is None:
            return "has no data"
        if not bundle.evidence.burning:
            # A request that its caller gives up on may never be counted as failed.
            recovery = bundle.evidence.recovery
            own = (part.progress for part in card.parts if part.service == bundle.subject.service)
            ends = [recovery and recovery.since, *(part.quiet_since for part in own if part.failed_itself)]
            has_recovered = any(end and end > card.incident.began_at for end in ends)
            if bundle.subject.service in called and not has_recovered:
                return f"counts no {evidence.words(bundle.subject).many} itself"
            return "is back to normal"
        return f"{percent(budget.error_ratio)} {evidence.words(bundle.subject).are}"

    states = [f"{evidence.name(other.subject)} {state(other)}" for other in card.others]
    affected = first_few(states, _CALLERS_IN_IMPACT)
    others = plural(card.others_alerting, "other service") if card.others_alerting else "No other service is"
    unalerted = first_few(card.others_failing, _CALLERS_IN_IMPACT)
    return (
        (f"{affected}. " if affected else "")
        + f"{others} alerting."
        + (f" Burning with no alert: {unalerted}." if unalerted else "")
    )


def _reported(card: Card) -> Document:
    incident, bundle = card.incident, card.bundle
    if incident.progress.phase != "reported":
        return [Line(member.title, label="Reported") for member in (incident, *card.parts) if member.title]
    seen = "I have no data." if not bundle or bundle.evidence.gap else "The numbers show nothing wrong."
    who = Mention(incident.opened_by) if incident.opened_by and not card.shadow else "hand"
    return [Line("by ", who, f". {seen}", label="Reported")]


def _alerts(card: Card) -> Document:
    """The alerts' own words, for when the numbers do not show the trouble."""
    bundle, shown = card.bundle, card.firing or card.alerts
    if card.incident.is_catch_all and len(card.alerts) > 1:
        return _unmatched(shown)
    is_firing = card.incident.progress.phase == "firing"
    if bundle and not bundle.evidence.gap and (bundle.evidence.burning or card.bad_changes or not is_firing):
        return []
    lines: Document = [
        Line(Link(alert.name, alert.url or ""), alert.summary and f": {alert.summary}", label="Alert")
        for alert in [*{alert.name: alert for alert in shown}.values()][-3:]
    ]
    if not (card.incident.slo or card.shows_a_caller) and card.alerts:
        pairs = card.alerts[-1].labels.items()
        labels = [Code(f"{name}={value}") for name, value in pairs if name != "alertname"]
        lines += [Line(*joined(labels[:12], " "), label="Labels")] if labels else []
        lines.append(_how_to_match())
    return lines


def _mismatch(card: Card) -> Document:
    bundle, progress = card.bundle, card.incident.progress
    if not bundle or bundle.evidence.gap or bundle.readings.partial or progress.phase != "firing":
        return []
    if bundle.evidence.burning and card.now - card.incident.began_at < STEADY_AFTER:
        return []  # the long windows have yet to fill
    alert_says, verdict = floor(card.firing, card.now), bundle.verdict
    if alert_says in (None, verdict.computed) or card.bad_changes == card.firing:
        return []
    outcome = "The alert stands." if progress.severity == alert_says else "I have raised it."
    text = f"the alert says {alert_says}, the numbers say {verdict.computed}: {verdict.reason}. {outcome}"
    return [Line(text, label="⚠️ Mismatch")]


def _unmatched(alerts: Sequence[Alert]) -> Document:
    """A line for each alert name, newest first, with the services that it fires for."""
    by_name: dict[str, list[Alert]] = defaultdict(list)
    for alert in reversed(alerts):
        by_name[alert.name].append(alert)
    lines: Document = []
    for name, same in [*by_name.items()][:_ALERT_NAMES]:
        services = {alert.service for alert in same} - {name}
        lines.append(Line(Link(name, same[0].url or ""), f" ({len(same)}) ", listed(services), label="Alert"))
    if more := len(by_name) - len(lines):
        lines.append(Line(f"and {plural(more, 'other alert name')}"))
    return [*lines, _how_to_match()]


def _how_to_match() -> Line:
    return Line("add its service to burnbot.yaml, or give one ", Code("matchers"), label="To get a verdict")


def listed(services: Iterable[str]) -> str:
    return first_few(sorted(services), _SERVICES_NAMED)


def _findings(card: Card) -> Document:
    """The evidence lines: the latest triage's while errors last, and after that the earlier cause."""
    incident, bundle = card.incident, card.present
    if not bundle:
        return []
    latest, earlier_cause = bundle.evidence, card.cause
    phase = incident.progress.phase
    failing_now = incident.current and (phase == "firing" or (latest.burning and phase != "unconfirmed"))
    lines: Document = []
    if latest.runs or (latest.cause and failing_now):
        suspect = earlier_cause.suspect if earlier_cause and not latest.cause else None
        if suspect and suspect.change:
            version = cause_views.version(suspect.change)
            lines.append(Line(version, ". ", suspect.why, label="Why", topic="why"))
        if latest.cause and card.undone_by:  # nobody suspects the fix
            others = tuple(other for other in latest.cause.ruled_out if other.deploy != card.undone_by)
            bundle = bundle.replace(evidence=latest.replace(cause=latest.cause.replace(ruled_out=others)))
        lines += evidence.lines(bundle, _impact(card), advise=False, of_callers=card.callers_causes)
        return _as_shown(card, lines)
    lines += evidence.callers(latest) if incident.active else []
    no_data = incident.active and bool(latest.gap or phase == "unconfirmed")
    if earlier_cause:
        if (spell := incident.progress.spell) and spell.began_about(earlier_cause.onset):
            earlier_cause = earlier_cause.replace(onset=spell.began_at)
        lines.append(cause_views.why(earlier_cause, card.now, card.words, is_past=True))
        # Another service's routes would pass for those of the one whose numbers are shown.
        if card.cause_bundle and card.cause_bundle.subject.service == bundle.subject.service:
            lines += cause_views.where(earlier_cause, card.words.many)
    if latest.budget and incident.active and not no_data:
        lines += [evidence.budget(bundle.subject, latest.budget), *evidence.burn(latest.budget)]
    elif latest.budget:  # there is no present rate to forecast from
        lines.append(evidence.budget(bundle.subject, latest.budget.replace(days_to_exhaustion=None)))
    return _as_shown(card, lines + evidence.caveats(latest) if incident.active else lines)


def _as_shown(card: Card, lines: Document) -> Document:
    """A caller's numbers say whose they are, and reasons that a person has overruled are left out."""
    caller = card.bundle.subject.service if card.bundle and card.shows_a_caller else None
    shown: Document = []
    for line in lines:
        if not isinstance(line, Line):
            shown.append(line)
        elif caller and line.topic in ("where", "budget", "burn"):
            shown.append(Line(*line.parts, label=f"{line.label} ({caller})", topic=line.topic))
        elif caller and line.topic == "impact":
            shown.append(Line(f"in {caller}, ", *line.parts, label=line.label, topic=line.topic))
        elif not (card.correction and line.topic == "why"):
            shown.append(line)
    return shown


def _paragraphs(lines: Document) -> Document:
    """A blank line between what is wrong and what it costs, or on a phone they are a wall of text."""
    for place, line in enumerate(lines):
        if isinstance(line, Line) and line.topic in ("impact", "budget"):
            return [*lines[:place], Line(), *lines[place:]] if place > 1 else lines
    return lines


def _people(card: Card) -> Document:
    lines: Document = []
    if on_it := [Mention(event.who) for event in card.events if event.kind == "on_it" and event.who]:
        lines.append(Line(*joined(on_it[:10]), label="On it"))
    latest = {event.kind: event for event in card.events}
    for kind, label in (("left", "Elsewhere"), ("ticket", "Ticket"), ("closed", "Closed")):
        if event := latest.get(kind):
            lines.append(Line(*happening(event), label=label))
    if until := [
        alert.silenced_until for alert in card.firing if alert.silenced_until and alert.silenced(card.now)
    ]:
        whose = (
            "" if card.incident.was_silenced else ", for other trouble, so the pager may not have gone off"
        )
        lines.append(Line("until ", *cause_views.when(max(until), card.now), whose, label="Silenced"))
    return lines


def happening(event: Event) -> list[Part]:
    who: list[Part] = [Mention(event.who), " "] if event.who else []
    return [*who, Link(event.text, event.url) if event.url else event.text]
