"""What the rulebook holds, and what it has to say of an incident or a run."""

from collections import Counter
from collections.abc import Sequence

from bot.closing.store import closures, rules
from bot.closing.views import rulebook as rulebook_views
from bot.env import Env
from bot.incidents.store import incidents
from bot.incidents.views.card_contents import Card, Section
from bot.render.document import Button, Document
from core.agents.run import Run
from core.closing import culprit, guard
from core.closing.guard import Breach
from core.incidents.incident import Event

_COMPARED = 200  # of a service's latest closures


def overview(env: Env) -> Document:
    closed = Counter(closure.how for closure in closures.where(env.db))
    return rulebook_views.overview(rules.rules(env.db), closed, incidents.unclosed(env.db))


def breaches(env: Env, runs: Sequence[Run]) -> list[Breach]:
    return guard.breaches(rules.rules(env.db, rules.c.kind == "guard"), runs)


def card_section(env: Env, card: Card) -> Section:
    incident = card.incident
    offer = incident.closed_as == "rule" and may_propose(env, incident.service, card.events)
    return Section(
        _card_lines(env, card), [Button("Open rule PR", "rule_pr", str(incident.id))] if offer else []
    )


def _card_lines(env: Env, card: Card) -> Document:
    """A closed incident's rule. For an open one, its waiting rule, or an earlier incident like it."""
    incident = card.incident
    if incident.closed_at:
        own = closures.find(env.db, incident.id)
        return (
            rulebook_views.left_behind(rules.get(env.db, own.rule_id), card.events)
            if own and own.rule_id
            else []
        )
    if (draft := closures.draft(env.db, incident.id)) and draft.waiting:
        return rulebook_views.waiting(draft)
    suspected = culprit.of(card.cause_bundle.evidence.cause if card.cause_bundle else None)
    if not suspected.slices:
        return []
    earlier = closures.where(
        env.db, closures.c.service == incident.service, closures.c.incident_id < incident.id, limit=_COMPARED
    )
    alike = [
        closure
        for closure in earlier
        if closure.how != "duplicate" and culprit.alike(closure.cause, suspected)
    ]
    if not (closest := max(alike, key=lambda closure: closure.how == "rule", default=None)):
        return []
    return rulebook_views.seen_before(
        closest, rules.get(env.db, closest.rule_id) if closest.rule_id else None
    )


def may_propose(env: Env, service: str, events: Sequence[Event]) -> bool:
    proposed = any(event.kind == "rule_pr" for event in events)
    return env.config.team(service).mode == "live" and env.github is not None and not proposed
