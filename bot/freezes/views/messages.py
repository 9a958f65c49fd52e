"""Freezes on the card, in `/freeze` and in the channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from bot.freezes.views import pull_request
from bot.incidents.views.card import happening
from bot.incidents.views.card_contents import Card
from bot.render.document import (
    Button,
    Buttons,
    Document,
    Footer,
    Form,
    Line,
    Link,
    Mention,
    Order,
    Part,
    Question,
    Title,
    day_and_time,
)
from bot.triage.views import evidence
from core.freezes.freeze import Freeze
from core.freezes.proposal import Proposal
from core.incidents.incident import Event, Incident
from core.triage.bundle import Bundle

OUTCOMES = ("frozen", "freeze_found", "freeze_declined", "freeze_refused", "freeze_lifted", "freeze_expired")
NOUNS = {"freeze": "freeze PR", "extend": "PR to extend the freeze", "lift": "PR to lift the freeze"}
_SIGNS = {"frozen": "🧊", "override": "⚠️"}
_LONGEST_LOG = 50


@dataclass(frozen=True)
class FreezeState:
    entry: Freeze | None  # the service's, unless it ended before the incident began
    holds: bool
    pending: Proposal | None
    outcome: Event | None  # the latest in the incident's timeline
    can_propose: bool


def card_line(state: FreezeState, card: Card) -> Line | None:
    entry, pending, outcome = state.entry, state.pending, state.outcome
    kind = outcome and outcome.kind
    parts: list[Part]
    if entry and state.holds:
        parts = [f"🧊 frozen through {_day(entry.until)}"]
        # A merge shows in the file a moment before its pull request is read again.
        parts += [". ", *_waiting(pending)] if pending and pending.kind != "freeze" else []
    elif pending and pending.kind == "freeze":
        parts = _waiting(pending)
    elif outcome and kind == "freeze_declined":
        parts = [
            "declined by ",
            Mention(outcome.who or "someone"),
            ": ",
            Link(outcome.detail, outcome.url) if outcome.url else outcome.detail,
        ]
    elif outcome and kind == "freeze_refused":
        parts = ["⚠️ ", *happening(outcome)]
    elif entry or kind == "freeze_expired":
        parts = ["expired", f" after {_day(entry.until)}" if entry else ""]
        parts += [". Another is recommended" if _urged(state, card) else ""]
    elif outcome:
        parts = ["lifted"]
    elif not (card.bundle and card.bundle.verdict.freeze_recommended) or card.incident.closed_at:
        return None
    elif card.incident.in_storm:
        parts = ["not urged while several services are failing together"]
    else:
        return evidence.freeze_advice(card.bundle)
    return Line(*parts, label="Freeze")


def card_buttons(state: FreezeState, card: Card) -> Buttons:
    id, service = str(card.incident.id), card.incident.service
    decline = Button("Decline freeze", "freeze_decline", id)
    if not state.can_propose or state.holds or card.incident.closed_at:
        return Buttons([])
    if state.pending:
        return Buttons([], [decline] if state.pending.kind == "freeze" else [])
    if not _urged(state, card) and not (state.outcome and state.outcome.kind == "freeze_refused"):
        return Buttons([])
    confirm = (
        f"Open a pull request that freezes deploys of {service}? Nothing changes until a person merges it."
    )
    return Buttons([Button("Open freeze PR", "freeze", id, confirm=confirm)], [decline])


def decline_form(incident: Incident) -> Form:
    intro = Line(
        f"I will close any freeze PR for {incident.service}, and not urge one again in {incident.name}."
    )
    return Form(
        "Decline the freeze",
        "freeze_decline",
        str(incident.id),
        [intro],
        [Question("reason", "Why not?")],
        "Decline",
    )


def outcome(proposal: Proposal) -> Document:
    """The answer to whoever asked."""
    noun = NOUNS[proposal.kind]
    if not proposal.url:
        return [Line(f"The {noun} is not open yet. {proposal.trouble or ''} I will keep trying.")]
    state = (
        "is open. Nothing changes until a person merges it."
        if proposal.state == "open"
        else f"was {proposal.state}."
    )
    through = f", through {proposal.until}," if proposal.until else ""
    return [Line("The ", Link(noun, proposal.url), f" for {proposal.service}{through} {state}")]


def listing(frozen: Sequence[Freeze], pending: Sequence[Proposal], doubt: str | None) -> Document:
    lines: Document = [Line(f"⚠️ {doubt} This is what I last knew.")] if doubt else []
    for entry in sorted(frozen, key=lambda entry: (entry.until, entry.app)):
        lines.append(Line(f"🧊 {entry.app}: frozen through {entry.until} (UTC). {entry.reason}".strip()))
    lines += [] if frozen or doubt else [Line("Nothing is frozen.")]
    return [
        Title("Freezes"),
        *lines,
        *(Line(f"{proposal.service}: ", *_waiting(proposal)) for proposal in pending),
    ]


def log(events: Sequence[tuple[str, Event]]) -> Document:
    lines = [
        Line(*day_and_time(e.at), f" {service}: ", *happening(e)) for service, e in events[-_LONGEST_LOG:]
    ]
    cut = [Footer(f"The last {_LONGEST_LOG} of {len(events):,}.")] if len(events) > _LONGEST_LOG else []
    return [Title("Freeze log"), *(lines or [Line("Nothing has been recorded.")]), *cut]


def news(service: str, event: Event) -> Document:
    return [Line(f"{_SIGNS.get(event.kind, '')} {service}: ".lstrip(), *happening(event))]


def file_problem(problem: str) -> Document:
    return [Line(f"⚠️ I cannot follow the freeze file. {problem}")]


def reminder(entry: Freeze, bundle: Bundle | None, can_extend: bool) -> Document:
    confirm = f"Open a pull request that extends the freeze on {entry.app}?"
    extend = Button("Extend", "freeze_extend", f"{entry.until} {entry.app}", confirm=confirm)
    known = bundle and (bundle.verdict.freeze_recommended or not bundle.evidence.gap)
    advice = [evidence.freeze_advice(bundle)] if bundle and known else []
    return [
        Title(f"🧊 {entry.app}: the freeze ends after {_day(entry.until)} (UTC)"),
        # A reminder is never edited, so an order in it would outlast the trouble.
        *(line for line in pull_request.numbers(bundle) if not isinstance(line, Order)),
        *advice,
        Buttons([extend] if can_extend else []),
        Footer("It lapses unless it is extended."),
    ]


def _urged(state: FreezeState, card: Card) -> bool:
    decided = state.outcome and state.outcome.kind in ("freeze_declined", "freeze_lifted")
    recommended = card.bundle and card.bundle.verdict.freeze_recommended
    return bool(recommended and not decided and not card.incident.in_storm and not card.incident.closed_at)


def _waiting(proposal: Proposal) -> list[Part]:
    asked: list[Part] = [", asked by ", Mention(proposal.who)] if proposal.who else []
    if not proposal.url:
        return [
            f"opening a {NOUNS[proposal.kind]}",
            *asked,
            f". {proposal.trouble} Still trying." if proposal.trouble else "",
        ]
    purpose = "" if proposal.kind == "freeze" else f" to {proposal.kind} it"
    return [Link(f"PR #{proposal.number}", proposal.url), f" open{purpose}", *asked, ". Not merged yet"]


def _day(day: date) -> str:
    return f"{day.day} {day:%b}"
