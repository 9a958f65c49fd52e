"""The one card for services that began failing together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from bot.incidents.views.card import listed
from bot.render.document import Code, Document, Footer, Line, Order, Part, Title, joined
from bot.triage.views.advice import advice
from bot.triage.views.evidence import SIGNS
from bot.triage.views.verdict import symptom
from core.common.numbers import lasting, plural
from core.incidents import storm
from core.incidents.incident import Incident
from core.triage.bundle import Bundle

_MOST_ORDERS = 3
_ORDER = Order("look for what they all depend on")


def card(everyone: Sequence[Incident], causes: Mapping[int, Bundle]) -> Document:
    members, traced = [member for member in everyone if member.in_storm], _traced(everyone)
    if len(untraced := {member.service for member in members}) < 2:
        title = Title(f"↪️ {len({member.service for member in everyone})} services failed together")
        return [title, *traced, *(Line(service, label="In the thread") for service in untraced)]
    failing = storm.failing(members)
    going_on = [member for member in members if not _is_over(member)]
    unsure = {member.service for member in going_on if not member.progress.quiet_since} - failing
    stopped = {member.service for member in going_on} - failing - unsure
    over = {member.service for member in members} - failing - unsure - stopped
    document: Document = [_title(members, failing, len(unsure), bool(stopped))]
    by_service = {
        member.service: causes[member.id].evidence.cause for member in members if member.id in causes
    }
    if failing:
        document += [_ORDER, *_orders(everyone, causes)]
    if common := storm.shared(filter(None, by_service.values())):
        shares: list[list[Part]] = [
            [Code(f"{name}={value}"), f" in {n} of them"] for name, value, n in common
        ]
        document.append(Line(*joined(shares), label="Shared"))
    unseen = failing & {member.service for member in members if member.progress.has_no_data}
    states = {
        "Failing": failing - unseen,
        "Alerting, and I have no data": unseen,
        "Recovery not confirmed": unsure,
        "Errors have stopped": stopped,
        "Over": over,
    }
    for label, names in states.items():
        document += [Line(listed(names), label=label)] if names else []
    return [*document, *traced, Footer("Each service's verdict is in the thread.")]


def notice(members: Sequence[Incident], causes: Mapping[int, Bundle]) -> Document:
    paging, services = storm.paging(members), plural(len({member.service for member in members}), "service")
    pages = [member for member in members if member.service in paging and member.progress.is_failing]
    symptoms = [f". {page.service}: {symptom(causes[page.id])}" for page in pages if page.id in causes]
    lead = f"Worse. {SIGNS['page']} PAGE {listed(paging)}, among {services} that failed together"
    return [Line(lead, *symptoms[:1]), _ORDER]


def _orders(everyone: Sequence[Incident], causes: Mapping[int, Bundle]) -> Document:
    """The orders of members with a blamed change, since the others may depend on any of them."""
    leads = (
        member
        for member in everyone
        if member.progress.is_failing and member.active and not member.part_of and member.id in causes
    )
    blamed = [(lead, cause) for lead in leads if (cause := causes[lead.id].evidence.cause) and cause.change]
    blamed.sort(key=lambda pair: not pair[1].suspects[0].firm)
    return [
        Line(*line.parts, f" ({lead.name})", label="Also")
        for lead, cause in blamed[:_MOST_ORDERS]
        for line in advice(cause)
        if isinstance(line, Line)
    ]


def _traced(everyone: Sequence[Incident]) -> Document:
    """Lines for the members whose origin has been found, which have moved to that card."""
    by_lead: dict[int, set[str]] = defaultdict(set)
    for member in everyone:
        if not member.in_storm:
            by_lead[member.lead_id].add(member.service)
    return [
        Line(listed(services), f", on INC-{id}", label="Explained elsewhere")
        for id, services in by_lead.items()
    ]


def _is_over(member: Incident) -> bool:
    return not member.active and bool(member.closed_at or member.progress.quiet_since)


def _title(members: Sequence[Incident], failing: set[str], unsure: int, have_stopped: bool) -> Title:
    # Services are scraped at different moments, so seconds do not say which was first.
    minutes = [(member.began_at.replace(second=0, microsecond=0), member.service) for member in members]
    first, last = min(minutes)[0], max(minutes)[0]
    services = f"{len({member.service for member in members})} services"
    spread = f"within {lasting(last - first)} of " if last > first else "at "
    began: list[Part] = ["began failing ", spread, first]
    # Alerts that are evaluated together start together, and then none was first.
    tied = {service for minute, service in minutes if minute == first}
    leader = f" First: {listed(tied)}." if len(tied) < storm.SERVICES else ""
    if failing:
        paging = storm.paging(members)
        verdict = f"{SIGNS['page']} PAGE" if paging else f"{SIGNS['ticket']} TICKET"
        which = f"{listed(paging)}, among {services} that" if paging and paging != failing else services
        return Title(f"{verdict} {which} ", *began, f". I see no origin that they share.{leader}")
    if unsure:
        return Title(f"🟠 {services} ", *began, f". Recovery is not confirmed for {unsure}.{leader}")
    if have_stopped:
        return Title(
            f"🟡 {services} ", *began, f". The errors have stopped, but not every alert has.{leader}"
        )
    all_recovered = all(member.progress.quiet_since for member in members)
    ended = "have recovered" if all_recovered else "have recovered or been closed"
    return Title(f"🟢 All {services} that ", *began, f" {ended}.{leader}")
