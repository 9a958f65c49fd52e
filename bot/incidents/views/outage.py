"""Lines that send people to the card of an outage."""

from bot.incidents.views.card_contents import Card
from bot.incidents.views.headline import headline
from bot.render.document import Code, Document, Line, Link, Part
from core.incidents.incident import Incident
from core.incidents.outage import withdrawn_order


def pointer(card: Card, address: str | None) -> Document:
    """For the channel of a service whose trouble starts elsewhere."""
    return [Line(*headline(card), " · Follow ", _name(card.incident, address))]


def moved(part: Incident, lead: Incident, address: str | None) -> Document:
    """In place of a card that was posted before the origin was found."""
    change = withdrawn_order(part, lead)
    withdrawn: list[Part] = [" The order about ", Code(change), " is withdrawn."] if change else []
    where = (
        "this is part of its other trouble"
        if part.service == lead.origin
        else f"the trouble starts in {lead.origin}"
    )
    return [Line(f"↪️ {part.service}: {where}.", *withdrawn, " Follow ", _name(lead, address))]


def _name(lead: Incident, address: str | None) -> Part:
    return Link(lead.name, address) if address else lead.name
