"""Tell Slack about an incident: its card, lines that point to the card, and notices."""

from collections.abc import Sequence

from bot.env import Env
from bot.incidents import cards, outages, storms, threads, tickets
from bot.incidents.store import incidents
from bot.incidents.views import card as card_views
from bot.incidents.views import outage as outage_views
from bot.incidents.views import thread as thread_views
from bot.incidents.views.card_contents import Card
from bot.render import markdown
from bot.render.document import Document
from bot.slack import outbox
from bot.triage.views import cause as cause_views
from core.incidents.incident import Incident
from core.incidents.outage import withdrawn_order
from core.incidents.schedule import COUNTED_WITHIN


def about_lead(env: Env, card: Card) -> None:
    incident = card.incident
    was_shown = threads.card(env, incident) or incident.in_storm
    _show(env, card)
    for channel in _other_channels(env, card):
        threads.point_to_card(
            env, incident, channel, outage_views.pointer(card, threads.address(env, incident))
        )
    if was_shown:  # a new card is itself the notification
        _notify(env, card)
    _notify_callers(env, card)
    progress = incident.progress
    if incident.active and not progress.quiet_since and (correction := card.correction):
        key = f"corrected/{correction.at.timestamp()}"
        if not threads.has_reply(env, incident, key):
            _tell_ticket(env, card, key, thread_views.corrected(card))
            threads.reply(env, incident, key, thread_views.corrected(card), broadcast=not card.shadow)
    if card.undone_by and _is_surely_over(card) and not incident.closed_at:
        threads.reply(env, incident, f"fixed/{card.undone_by.name}", thread_views.fixed(card))
    if card.bundle and threads.card(env, incident) and progress.scored_bundle_id == progress.bundle_id:
        older = cause_views.others_ruled_out(card.cause, card.now) if card.cause else []
        queries = cards.queries(env, card.bundle)
        sources = thread_views.sources(card.bundle, queries, older)
        threads.reply(env, incident, "sources", sources)


def about_part(env: Env, part: Incident) -> None:
    """A card that it had before its origin was found now points to the origin's."""
    own_card, in_storm = threads.card(env, part), threads.card_in_storm(env, part)
    if not (own_card or in_storm):
        return
    lead = incidents.get(env.db, part.lead_id)
    moved = outage_views.moved(part, lead, threads.address(env, lead))
    if in_storm and part.storm_id and (storm_card := storms.message(env, part.storm_id)):
        threads.show_in_storm(env, part, storm_card, moved)
    if own_card:
        threads.show_card(env, part, moved, None)
        # Only a withdrawn order is worth a second notification.
        is_withdrawn = bool(withdrawn_order(part, lead))
        threads.reply_under_own_card(env, part, f"moved/{lead.id}", moved, is_withdrawn)


def awaits_link(env: Env, card: Card) -> bool:
    """A line can link to a card only once Slack has taken that card."""

    def is_on_its_way(incident: Incident) -> bool:
        posted = threads.card(env, incident)
        return bool(posted and not posted.ts and not posted.failures)

    if card.followed_by and not card.followed_at and is_on_its_way(card.followed_by):
        return True
    return is_on_its_way(card.incident) and bool(_other_channels(env, card))


def _show(env: Env, card: Card) -> None:
    incident = card.incident
    threads.follow_mode(env, incident)
    channel = outbox.channel_of(env, incident.service)
    in_thread = incident.in_storm or threads.card_in_storm(env, incident)
    storm_card = storms.message(env, incident.storm_id) if incident.storm_id and in_thread else None
    is_covered = storm_card and incident.in_storm and channel in (None, storm_card.channel)
    has_own_card = not is_covered or threads.card(env, incident)
    mentions = _mentions(env, card) if incident.progress.phase in ("firing", "burning") else ()
    if has_own_card:
        arrived_at = min((alert.heard_at for alert in card.alerts), default=None)
        threads.show_card(env, incident, card_views.card(card, mentions), arrived_at)
    if storm_card:
        mentions = () if has_own_card else storms.not_yet_mentioned(env, incident, mentions)
        threads.show_in_storm(env, incident, storm_card, card_views.card(card, mentions))


def _notify(env: Env, card: Card) -> None:
    """Each notice is posted once, however often this runs."""
    incident, progress = card.incident, card.incident.progress
    if not (progress.unsent_notice and incident.active):
        return
    if progress.unsent_notice == "revised":
        if card.correction:
            return
        _tell_ticket(env, card, f"revised/{progress.notices}", thread_views.notice(card, "revised", ()))
    mentions, broadcast = _mentions(env, card), True
    if incident.storm_id and not threads.card(env, incident):
        mentions, broadcast = storms.not_just_notified(env, incident.storm_id, mentions)
    notice = thread_views.notice(card, progress.unsent_notice, mentions)
    threads.reply(env, incident, f"worse-{progress.notices}", notice, broadcast, progress.severity)


def _notify_callers(env: Env, card: Card) -> None:
    """The card mentions only the origin's owners, who cannot undo a caller's deploy."""
    if card.incident.closed_at:
        return
    for fault in filter(None, (cause.callers_fault for cause in card.callers_causes)):
        owners = () if card.shadow else env.config.team(fault.deploy.service).owners
        key = f"fault/{fault.deploy.service}/{fault.deploy.name}"
        news = thread_views.callers_fault(card, fault, owners)
        threads.reply(env, card.incident, key, news, broadcast=not card.shadow)


def _is_surely_over(card: Card) -> bool:
    """A reply is never edited, so it waits for the count that shows the recovery, if one can come."""
    if card.incident.progress.errors_are_back or card.followed_by:
        return False
    quiet_since = card.incident.progress.quiet_since
    is_counted = card.bundle and card.bundle.evidence.recovery
    return bool(quiet_since and (is_counted or card.now - quiet_since >= COUNTED_WITHIN))


def _tell_ticket(env: Env, card: Card, key: str, news: Document) -> None:
    if any(event.kind == "ticket" for event in card.events):
        env.jobs.enqueue("tickets", tickets.add_news, card.incident.id, key, markdown.render(news))


def _other_channels(env: Env, card: Card) -> list[str]:
    """Where the parts' alerts would have gone, unless a card there points to this one already."""
    if not (card.parts and (posted := threads.card(env, card.incident))):
        return []
    by_channel = {outbox.channel_of(env, part.service): part for part in reversed(card.parts)}
    return [
        channel
        for channel, part in by_channel.items()
        if channel and channel != posted.channel and not threads.card(env, part)
    ]


def _mentions(env: Env, card: Card) -> Sequence[str]:
    """Owners hear of a bad deploy even as a ticket: they have just shipped it, and can undo it at once."""
    incident = card.incident
    had_no_pager = any(member.progress.follows_outage for member in (incident, *card.parts))
    is_urgent = incident.progress.severity == "page" or card.bad_changes or had_no_pager
    wanted = is_urgent and not card.shadow and not incident.closed_at
    return outages.owners(env, incident, card.parts) if wanted else ()
