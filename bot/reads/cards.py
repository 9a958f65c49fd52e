"""Gather what an incident's card shows."""

from bot.env import Env
from bot.reads import freezes, rulebook
from bot.store import alerts, bundles, incidents, timeline
from bot.views import card as view
from bot.views import feedback, opinion
from bot.views import freezes as freeze_views
from bot.views import incidents as incident_views
from bot.views.card import Card
from bot.views.document import Button, Buttons, Document
from core import promql
from core.bundle import Bundle
from core.incident import Incident
from core.slo import Slo


def card(env: Env, incident: Incident) -> Card:
    progress, team = incident.progress, env.config.team(incident.service)
    found = bundles.decided(
        env.db, [progress.bundle_id, progress.cause_bundle_id, progress.explained_bundle_id]
    )
    bundle = found.get(progress.bundle_id or 0)
    card = Card(
        incident,
        alerts.of_incident(env.db, incident.id),
        bundle,
        found.get(progress.cause_bundle_id or 0),
        timeline.of_incident(env.db, incident.id),
        incidents.others_alerting(env.db, incident.service),
        shadow=team.mode == "shadow",
        url=env.config.public_url and f"{env.config.public_url.rstrip('/')}/incidents/{incident.id}",
    )
    freeze = freezes.state(env, incident)
    card.notes += filter(None, [freeze_views.card_line(freeze, card)])
    card.notes += [
        *opinion.lines(found.get(progress.explained_bundle_id or 0), bundle),
        *feedback.lines(card),
    ]
    card.notes += rulebook.card_lines(env, card)
    card.buttons = _buttons(env, card, freeze_views.card_buttons(freeze, card))
    return card


def story(env: Env, incident: Incident) -> Document:
    """The card, and then the timeline."""
    found = card(env, incident)
    return [*view.card(found), *incident_views.timeline(found.events, env.now())]


def queries(env: Env, bundle: Bundle | None) -> list[tuple[str, str]]:
    """A title and a link for each query behind a card."""
    if not bundle or not isinstance(bundle.subject, Slo):
        return []
    cause = bundle.evidence.cause
    behind = promql.card_queries(bundle.subject, [part.labels for part in cause.slices] if cause else [])
    return [(title, env.prometheus.graph_url(query, bundle.evidence.at)) for title, query in behind]


def _buttons(env: Env, card: Card, freeze: Buttons) -> Buttons:
    incident, id = card.incident, str(card.incident.id)
    acts = not card.shadow and not incident.closed_at
    shown, more = [], []
    if incident.going:
        shown.append(Button("I'm on it", "on_it", id, style="primary"))
    shown += freeze.shown
    if graph := next((url for _, url in queries(env, card.bundle)), None) or next(
        (a.url for a in card.alerts if a.url), None
    ):
        shown.append(Button("Graph", "link", url=graph))
    if runbook := env.config.team(incident.service).runbook or next(
        (a.runbook for a in card.alerts if a.runbook), None
    ):
        more.append(Button("Runbook", "link", url=runbook))
    if acts and env.github and not any(event.kind == "ticket" for event in card.events):
        more.append(Button("Open ticket", "ticket", id))
    if (
        acts
        and env.alertmanager
        and any(a.source == "alertmanager" and not a.silenced(card.now) for a in card.live)
    ):
        more.append(Button("Silence", "silence", id))
    if incident.going:
        more.append(Button("Close incident", "close", id))
    elif not incident.closed_at:
        shown.insert(0, Button("Close incident", "close", id, style="primary"))
    elif incident.closed_as == "rule" and rulebook.may_propose(env, incident.service, card.events):
        shown.append(Button("Open rule PR", "rule_pr", id))
    return Buttons([*shown, *feedback.buttons(card)], [feedback.wrong_verdict(card), *more, *freeze.more])
