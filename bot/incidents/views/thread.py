"""What an incident's thread gets: how the verdict was reached, and notices that it is worse."""

from collections.abc import Sequence
from datetime import timedelta

from bot.incidents.views import order
from bot.incidents.views.card import what_to_do
from bot.incidents.views.card_contents import Card
from bot.incidents.views.headline import headline, recovery
from bot.render.document import Document, Line, Link, Mention, Part, joined
from bot.triage.views import evidence
from bot.triage.views.advice import about_callers_fault
from core.cause.cause import LaterFault
from core.common.model import MINUTE
from core.incidents.incident import Notice
from core.triage.bundle import Bundle

_AT_ONCE = timedelta(seconds=75)  # for a rollback to reach every replica, and be scraped
_LEADS: dict[Notice, str] = {"escalated": "Worse. ", "relapsed": "Failing again. ", "revised": "New cause. "}


def notice(card: Card, why: Notice, mentions: Sequence[str]) -> Document:
    """The thread reply that tells people again."""
    lead = _LEADS[why]
    if card.incident.progress.phase == "easing":
        lead = "A page has fired. "
    progress, withdrawn = card.incident.progress, []
    if why == "revised" and (earlier := progress.withdrawn) and earlier.change:
        onset = progress.finding and progress.finding.onset
        began_later = onset and earlier.onset and onset - earlier.onset > MINUTE
        had_stopped = bool(progress.last_quiet_since or began_later)
        withdrawn = [order.withdrawn(earlier.change, earlier.undone, had_stopped, card.words)]
    return [Line(lead, *headline(card), *_called(mentions)), *withdrawn, *what_to_do(card)]


def callers_fault(card: Card, fault: LaterFault, mentions: Sequence[str]) -> Document:
    news = f"{fault.suspect.service} has a fault of its own, beside the outage of {card.incident.origin}. "
    return [Line(news, *about_callers_fault(fault), *_called(mentions))]


def corrected(card: Card) -> Document:
    return [Line("Corrected. ", *headline(card)), *what_to_do(card)]


def fixed(card: Card) -> Document:
    suspect, quiet_since = card.cause and card.cause.suspect, card.incident.progress.quiet_since
    was_slow = card.undone_by and quiet_since and quiet_since - card.undone_by.at > _AT_ONCE
    is_in_doubt = was_slow and not (suspect and suspect.firm)
    lead = (
        f"The {card.words.many} have stopped, though not at once, so the cause is not certain"
        if is_in_doubt
        else "That worked"
    )
    return [Line(f"{lead}. {card.name}: ", *recovery(card), ".")]


def sources(bundle: Bundle, queries: Sequence[tuple[str, str]], ruled_out: Document) -> Document:
    """The thread reply that backs the verdict: the reason, each query, and deploys ruled out."""
    budget, verdict = bundle.evidence.budget, bundle.verdict
    raised = "" if verdict.severity == verdict.computed else f". The alert's {verdict.severity} stands"
    return [
        Line(f"{verdict.computed}: {verdict.reason}{raised}", label="By the numbers"),
        *(evidence.burn(budget, tuple(budget.burn_rates)) if budget else []),
        *ruled_out,
        *(Line(Link(title, url), label="Query") for title, url in queries),
    ]


def _called(mentions: Sequence[str]) -> list[Part]:
    return [" ", *joined(map(Mention, mentions), " ")] if mentions else []
