"""The close form, and what is said when an incident closes or stays open."""

from collections.abc import Sequence
from datetime import datetime

from bot.closing.views import rulebook
from bot.incidents.views.lists import summary
from bot.render import terminal
from bot.render.document import (
    Button,
    Buttons,
    Document,
    Form,
    Line,
    Mention,
    Question,
    Title,
    day_and_time,
    joined,
)
from bot.triage.views import cause as cause_views
from bot.triage.views.words import Words
from core.agents.trace import Checked
from core.cause.cause import Cause
from core.closing import check, guard, place
from core.closing.culprit import PARTS, WHOLE
from core.closing.draft import READY, CloseResult, Draft
from core.common.numbers import count, lasting
from core.incidents.alert import Alert
from core.incidents.incident import Event, Incident

_HOW = {
    "rule": "With a rule",
    "false alarm": "As a false alarm",
    "duplicate": "As a duplicate",
    "accepted risk": "As an accepted risk",
}
_CONFIRMED = {
    " ".join(PARTS): "Yes, all of it",
    "slice": "Only what failed",
    "origin": "Only where it started",
    "deploy change": "Only the deploy or change",
}
_CONFIRM_HINT = "The scorecard counts only what you check or correct."
_KINDS = {
    "alert": "An alert, in PromQL",
    "guard": "A guard on the agent's tools",
    "check": "A CI check on GitHub",
}
_TEST_HINTS = {
    "alert": "An alert must fire in the incident and not in the 7 days before. "
    f'It may end in "for 5m"; "{READY}" builds one from the slice.',
    "guard": f"A guard is {guard.FORMS}.",
    "check": f"A CI check is {check.FORM}.",
}


def choose(incidents: Sequence[Incident], now: datetime) -> Document:
    likeliest = sorted(
        incidents, key=lambda incident: (incident.progress.phase != "recovered", -incident.id)
    )[:20]
    return [
        Title("Which incident?"),
        *(summary(incident, now) for incident in likeliest),
        Buttons([Button(f"Close {incident.name}", "close", str(incident.id)) for incident in likeliest]),
    ]


def form(incident: Incident, draft: Draft, agent: bool, now: datetime) -> Form:
    """No field is required in Slack, so that burnbot can list everything that is missing in one answer."""

    def ask(name: str, label: str, hint: str | None = None, long: bool = False) -> Question:
        return Question(name, label, getattr(draft, name), hint, long=long, optional=True)

    kinds = {kind: text for kind, text in _KINDS.items() if agent or kind != "guard"}
    asks_when_it_began = not agent and (draft.began or not incident.progress.began_at)
    confirmations = _CONFIRMED
    if draft.confirmed not in ("", *confirmations):  # the terminal can confirm any parts
        confirmations = confirmations | {draft.confirmed: f"Only the {', '.join(draft.confirmed.split())}"}
    questions = [
        Question("how", "Close it", draft.how, choices=_HOW),
        ask("reason", "Reason, if there is no rule", "Then the rule and its test are not needed."),
        ask("evidence", "Evidence", long=True),
        ask(
            "slice", "Cause: what failed", f'Correct it if it is wrong: route=/pay, region=eu, or "{WHOLE}".'
        ),
        ask("deploy", "Cause: which deploy", "Empty if it was not a deploy."),
        *([] if agent else [ask("origin", "Cause: where it started", "This service, or one that it calls.")]),
        ask(
            "change",
            "Cause: any other change",
            "A flag, a config push, or a deploy of a service that it calls.",
        ),
        Question(
            "confirmed",
            "Did you check the cause?",
            draft.confirmed,
            _CONFIRM_HINT,
            confirmations,
            optional=True,
        ),
        *([ask("runs", "The runs that went wrong", "A guard must reject each of them.")] if agent else []),
        *([ask("began", "When it began", "I saw no onset in the numbers.")] if asks_when_it_began else []),
        ask(
            "rule",
            "Rule",
            "When <condition>, <system> does <action>. Or name an existing rule: R-3.",
            long=True,
        ),
        ask("loads", "Where it loads", f"A file, such as {place.EXAMPLES}."),
        Question("kind", "Kind of test", draft.kind, choices=kinds),
        ask("test", "Test, which I will replay", " ".join(_TEST_HINTS[kind] for kind in kinds), long=True),
    ]
    return Form(
        f"Close {incident.name}",
        "close",
        f"{incident.id}/{draft.cause_bundle_id or 0}",
        [
            summary(incident, now),
            Line("It closes with a rule, where that loads, and a test that I see pass."),
        ],
        questions,
        "Replay and close",
    )


def outcome(outcome: CloseResult) -> Document:
    incident, closure, id = outcome.incident, outcome.closure, str(outcome.incident.id)
    if outcome.waits:
        return [
            Title(f"OPEN: {incident.name} waits with its rule"),
            *(Line(gap, label=about) for about, gap in outcome.gaps.items()),
            Line("I will keep trying, and close it when the replay passes."),
            Buttons([Button("Edit", "close", id)]),
        ]
    if not closure:
        return [
            Title(f"OPEN: {incident.name} stays open"),
            *(Line(gap, label=about) for about, gap in outcome.gaps.items()),
            *([Line(outcome.replayed, label="The test passed")] if outcome.replayed else []),
            *([Line(outcome.sharper, label="Claude suggests")] if outcome.sharper else []),
            *(rulebook.test("Ready-made alert", outcome.ready) if outcome.ready else []),
            Buttons([Button("Edit", "close", id, style="primary"), Button("Run again", "close_again", id)]),
        ]
    if not outcome.rule:
        return [Title(f"CLOSED: {incident.name}, as {closure.how}"), Line(closure.reason, label="Reason")]
    offer: Document = (
        [Buttons([Button("Open rule PR", "rule_pr", id, style="primary")])] if outcome.may_propose else []
    )
    return [Title(f"CLOSED: {incident.name}, with a rule"), *rulebook.rule(outcome.rule), *offer]


def waited(result: CloseResult, who: str) -> Document:
    return [Line("I have replayed the rule that ", Mention(who), " left."), *outcome(result)]


def reminder(incident: Incident, owners: Sequence[str], now: datetime) -> Document:
    ago = lasting(now - (incident.progress.quiet_since or now))
    text = f"{incident.name} ({incident.service}) recovered {ago} ago and has no rule. I only ask once."
    return [
        Line(*joined(map(Mention, owners), " "), " " if owners else "", text),
        Buttons([Button("Close incident", "close", str(incident.id))]),
    ]


def evidence_text(
    incident: Incident,
    cause: Cause | None,
    alerts: Sequence[Alert],
    runs: Sequence[Checked],
    events: Sequence[Event],
    bad: Words,
) -> str:
    lines = [
        Line(f"{alert.name} fired ({alert.severity}) ", *day_and_time(alert.starts_at))
        for alert in alerts[:3]
    ]
    progress = incident.progress
    if cause:
        lines += [
            cause_views.why(cause, incident.opened_at, bad),
            *(line for line in cause_views.where(cause, bad.many) if isinstance(line, Line)),
        ]
        end, lasted = progress.quiet_since, incident.lasted
        over = Line(" over ", lasting(lasted), ", recovered ", end).parts if end and lasted else []
        lines.append(Line(f"{count(progress.failed or cause.failed)} {bad.were}", *over, label="Impact"))
    lines += [Line(_fault(checked), label=f"Run {checked.run.id}") for checked in runs[:5]]
    lines += [Line(incident.title, label="Reported")] if incident.title else []
    lines += [Line(event.detail, label="Note") for event in events if event.kind == "note"]
    return terminal.render([*lines])


def _fault(checked: Checked) -> str:
    steps = (("unplanned", checked.extra), ("never ran", checked.missing))
    return "; ".join(
        [checked.run.outcome, *(f"{how}: {', '.join(tools[:5])}" for how, tools in steps if tools)]
    )


def filled_in(draft: Draft) -> Document:
    """What a form would have shown, for the terminal."""
    cause = {
        "Slice": draft.slice or "unknown",
        "Deploy": draft.deploy or "none",
        "Origin": draft.origin,
        "Change": draft.change,
        "Began": draft.began,
        "Runs": draft.runs,
    }
    return [
        Title("To confirm or correct:"),
        *(Line(f"  {line}") for line in draft.evidence.splitlines()),
        *(Line(f"  {label}: {text}") for label, text in cause.items() if text),
    ]
