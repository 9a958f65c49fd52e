"""Gather what an incident's card shows."""

from collections.abc import Sequence

from bot.changes.queries import recorded_changes
from bot.env import Env
from bot.incidents import outages, threads
from bot.incidents.store import alerts, incidents, timeline
from bot.incidents.views import card as card_views
from bot.incidents.views import lists
from bot.incidents.views.card_contents import Card, Section
from bot.render.document import Button, Buttons, Document
from bot.triage.calls import kept_graph
from bot.triage.store import bundles, statuses
from core.changes.change import AnyChange
from core.changes.deploy import Deploy
from core.changes.judgement import replacements
from core.changes.merge import same_version
from core.common.model import HOUR, MINUTE
from core.incidents import outage
from core.incidents.incident import Incident
from core.incidents.spell import SAME_ONSET
from core.slo import queries as slo_queries
from core.slo.slo import Slo
from core.triage.bundle import Bundle

_DEPLOY_REPORTED_WITHIN = 5 * MINUTE


def card(env: Env, incident: Incident) -> Card:
    progress = incident.progress
    triages = bundles.decided(env.db, [progress.bundle_id, progress.cause_bundle_id])
    parts = incidents.parts(env.db, incident.id)
    own, alerting = {member.service for member in (incident, *parts)}, incidents.alerting_services(env.db)
    card = Card(
        incident,
        alerts.of_incident(env.db, incident.id),
        triages.get(progress.bundle_id or 0),
        triages.get(progress.cause_bundle_id or 0),
        timeline.of_incident(env.db, incident.id),
        len(alerting - own),
        parts,
        outages.members(env, parts),
        shadow=env.config.team(incident.service).mode == "shadow",
        url=env.config.incident_url(incident.id),
    )
    if card.bundle and card.bundle.evidence.cause and card.cause and progress.doubted_since:
        card.bundle = card.bundle.replace(evidence=card.bundle.evidence.replace(cause=card.cause))
    if progress.is_failing and (graph := kept_graph(env)):
        since = (card.began_at or incident.began_at) - SAME_ONSET
        failing = statuses.failing_since(env.db, since, env.now())
        others = sorted(failing - own - alerting)
        card.others_failing = [name for name in others if incident.origin in graph.paths_from(name)]
    card.undone_by = _undone_by(env, card)
    is_calm = progress.quiet_since and not incident.closed_at
    if is_calm and (next_id := outage.next_card(incident, incidents.unclosed_of(env.db, incident.origin))):
        card.followed_by = incidents.get(env.db, next_id)
        card.followed_at = threads.address(env, card.followed_by)
    # A freeze is advised only for the origin, and not for a deploy that a person has cleared.
    if card.bundle and (card.shows_a_caller or (card.correction and card.cause and card.cause.deploy)):
        card.bundle = card.bundle.replace(verdict=card.bundle.verdict.replace(freeze_recommended=False))
    sections: list[Section] = [section(env, card) for section in env.card_sections]
    card.notes = [line for section in sections for line in section.lines]
    card.buttons = _buttons(env, card, sections)
    return card


def story(env: Env, incident: Incident) -> Document:
    """The card, and then the timeline."""
    gathered = card(env, incidents.lead(env.db, incident.id))
    return [*card_views.card(gathered), *lists.timeline(gathered.events, env.now())]


def queries(env: Env, bundle: Bundle | None) -> list[tuple[str, str]]:
    """A title and a link for each query behind a card."""
    if not bundle or not isinstance(bundle.subject, Slo):
        return []
    cause = bundle.evidence.cause
    behind = slo_queries.for_card(bundle.subject, [part.labels for part in cause.slices] if cause else [])
    links = ((title, env.prometheus.graphs.url(query, bundle.evidence.at)) for title, query in behind)
    return [(title, url) for title, url in links if url]


def _undone_by(env: Env, card: Card) -> AnyChange | None:
    """What replaced the blamed change. It is read from the log, as a triage with no errors has no cause."""
    if not (change := card.cause and card.cause.change):
        return None
    stopped_at = card.incident.progress.quiet_since or env.now()
    until = min(env.now(), stopped_at + _DEPLOY_REPORTED_WITHIN)
    later = replacements(change, recorded_changes(env, change.service, until, until - change.at + HOUR))
    if in_time := [other for other in later if other.at <= stopped_at]:
        return in_time[-1]
    if not later:
        return None
    # The first to come after the errors stopped may have been reported late. A new version was not the fix.
    first, back = later[0], card.cause and card.cause.suspect and card.cause.suspect.roll_back_to
    undoes_it = not isinstance(first, Deploy) or same_version(first.version, back or "")
    return first if undoes_it or first.at - stopped_at <= MINUTE else None


def _buttons(env: Env, card: Card, sections: Sequence[Section]) -> Buttons:
    incident, id = card.incident, str(card.incident.id)
    shown, more = [], []
    if incident.active:
        shown.append(Button("I'm on it", "on_it", id, style="primary"))
    elif not incident.closed_at:
        shown.append(Button("Close incident", "close", id, style="primary"))
    shown += [button for section in sections for button in section.shown]
    graphs = [*(url for _, url in queries(env, card.bundle)), *(alert.url for alert in card.alerts)]
    if graph := next(filter(None, graphs), None):
        shown.append(Button("Graph", "link", url=graph))
    runbooks = [env.config.team(incident.service).runbook, *(alert.runbook for alert in card.alerts)]
    if runbook := next(filter(None, runbooks), None):
        more.append(Button("Runbook", "link", url=runbook))
    if not card.shadow and not incident.closed_at:
        if env.github and not any(event.kind == "ticket" for event in card.events):
            more.append(Button("Open ticket", "ticket", id))
        unsilenced = [alert for alert in card.firing if not alert.silenced(card.now)]
        if env.alertmanager and any(alert.source == "alertmanager" for alert in unsilenced):
            more.append(Button("Silence", "silence", id))
    if incident.active:
        more.append(Button("Close incident", "close", id))
    # Slack's menu holds five, and the rest become buttons. The first sections most deserve one.
    return Buttons(shown, [*more, *(button for section in reversed(sections) for button in section.more)])
