"""What the rulebook holds, and what it has to say of an incident or a run."""

from collections import Counter
from collections.abc import Sequence

from bot.env import Env
from bot.store import closures, incidents, rulebook
from bot.views import rulebook as view
from bot.views.card import Card
from bot.views.document import Document
from core.incident import Event
from core.rulebook import culprit, guard
from core.rulebook.guard import Breach
from core.runs.run import Run

_COMPARED = 200  # of a service's latest closures


def overview(env: Env) -> Document:
    closed = Counter(closure.how for closure in closures.where(env.db))
    return view.overview(rulebook.rules(env.db), closed, incidents.unclosed(env.db))


def breaches(env: Env, runs: Sequence[Run]) -> list[Breach]:
    return guard.breaches(rulebook.guards(env.db), runs)


def card_lines(env: Env, card: Card) -> Document:
    """A closed incident's own rule; for an open one, the closed one that it looks like."""
    incident = card.incident
    if incident.closed_at:
        own = closures.find(env.db, incident.id)
        return view.left_behind(rulebook.get(env.db, own.rule_id), card.events) if own and own.rule_id else []
    suspected = culprit.suspect(card.cause_bundle.evidence.cause if card.cause_bundle else None)
    if not suspected.slices:
        return []
    earlier = closures.where(
        env.db, closures.c.service == incident.service, closures.c.incident_id < incident.id, limit=_COMPARED
    )
    alike = [one for one in earlier if one.how != "duplicate" and culprit.alike(one.cause, suspected)]
    if not (closest := max(alike, key=lambda one: one.how == "rule", default=None)):
        return []
    return view.seen_before(closest, rulebook.get(env.db, closest.rule_id) if closest.rule_id else None)


def may_propose(env: Env, service: str, events: Sequence[Event]) -> bool:
    proposed = any(event.kind == "rule_pr" for event in events)
    return env.config.team(service).mode == "live" and env.github is not None and not proposed
