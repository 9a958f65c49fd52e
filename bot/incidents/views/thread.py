"""What an incident's thread gets: how the verdict was reached, and notices that it is worse."""

from collections.abc import Sequence

from bot.incidents.views import order
from bot.incidents.views.card import what_to_do
from bot.incidents.views.card_contents import Card
from bot.incidents.views.headline import headline, recovery
from bot.render.document import Document, Line, Link, Mention, joined
from bot.triage.views import cause as cause_views
from bot.triage.views import evidence
from core.incidents.incident import Notice
from core.triage.bundle import Bundle

_LEADS: dict[Notice, str] = {"escalated": "Worse. ", "relapsed": "It is back. ", "revised": "New cause. "}


def notice(card: Card, why: Notice, mentions: Sequence[str]) -> Document:
    """The thread reply that tells people again."""
    lead = _LEADS[why]
    if card.incident.progress.phase == "easing":
        lead = "A page has fired. "
    called = [" ", *joined(map(Mention, mentions), " ")] if mentions else []
    progress, withdrawn = card.incident.progress, []
    if why == "revised" and (earlier := progress.withdrawn) and earlier.change:
        withdrawn = [order.withdrawn(earlier.change, earlier.undone, bool(progress.last_quiet_since))]
    return [Line(lead, *headline(card), *called), *withdrawn, *what_to_do(card)]


def corrected(card: Card) -> Document:
    return [Line("Corrected. ", *headline(card)), *what_to_do(card)]


def fixed(card: Card) -> Document:
    return [Line(f"That worked. {card.name}: ", *recovery(card), ".")]


def sources(bundle: Bundle, queries: Sequence[tuple[str, str]]) -> Document:
    """The thread reply that backs the verdict: the reason, each query, and every deploy ruled out."""
    cause, budget = bundle.evidence.cause, bundle.evidence.budget
    return [
        Line(f"{bundle.verdict.computed}: {bundle.verdict.reason}", label="By the numbers"),
        *(evidence.burn(budget, tuple(budget.burn_rates)) if budget else []),
        *([cause_views.ruled_out_line(cause, cleared) for cleared in cause.ruled_out[:8]] if cause else []),
        *(Line(Link(title, url), label="Query") for title, url in queries),
    ]
