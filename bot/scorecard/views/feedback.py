"""How people tell burnbot what they really did."""

from bot.env import Env
from bot.incidents.views.card_contents import Card, Section
from bot.render.document import Button, Form, Line, Question
from core.closing.culprit import format_slices
from core.incidents.incident import Incident
from core.scorecard.judgement import HumanJudgement
from core.scorecard.prediction import ESCALATED

_SEVERITIES = {"page": "A page", "ticket": "A ticket", "note": "A note: nothing needed doing"}
_DEEDS = {"escalated": "We escalated", "froze": "We froze", "ignored": "We ignored it"}
_FREEZES = {"yes": "Yes", "no": "No"}


def card_section(_: Env, card: Card) -> Section:
    id = str(card.incident.id)
    # Names are left out: a shadow card mentions nobody, and the timeline has them.
    recorded = [event.detail for event in card.events if event.kind == "judged"]
    buttons = [Button(text, action, id) for action, text in _DEEDS.items()]
    buttons += [Button("Right cause", "right_cause", id)] if card.cause_bundle else []
    return Section(
        [Line(text, label="Recorded") for text in recorded[-3:]],
        buttons if card.shadow else [],  # collecting these answers is what a shadow card is for
        [Button("Wrong verdict", "wrong_verdict", id)],
    )


def form(incident: Incident) -> Form:
    intro = Line(f"This goes on the scorecard for {incident.name} ({incident.service}). It changes no alert.")
    questions = [
        Question("severity", "It should have been", choices=_SEVERITIES),
        Question("freeze", "Was a freeze called for?", choices=_FREEZES, optional=True),
        Question(
            "slice", "What was really failing", hint="Such as route=/api/v1/cart, or: all", optional=True
        ),
        Question("origin", "The service where it started", optional=True),
        Question("deploy", "The deploy at fault", hint="Its version, or: none", optional=True),
        Question("note", "Anything else", long=True, optional=True),
    ]
    return Form("Wrong verdict", "wrong_verdict", str(incident.id), [intro], questions, "Record")


def stated(judgement: HumanJudgement) -> str:
    known, points = judgement.known, []
    if known.severity:
        points.append(
            "it was worth escalating" if known.severity == ESCALATED else f"it was a {known.severity[0]}"
        )
    if known.freeze is not None:
        points.append(f"{'a' if known.freeze else 'no'} freeze was called for")
    if known.slices:
        points.append(f"{format_slices(known.slices)} was failing")
    if known.origin:
        points.append(f"it started in {known.origin}")
    if known.change or known.deploy is not None:
        points.append(f"{known.change or known.deploy or 'no deploy'} was at fault")
    return ", ".join(points) + (f": {judgement.note}" if judgement.note else "")
