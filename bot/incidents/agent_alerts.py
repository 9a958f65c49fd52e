"""Watch each agent's budget: raise an alert while it is spent, and tell people of each REJECT."""

import hashlib
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from bot.agents import queries as agent_queries
from bot.agents.store import reviews, runs, tallies, traces
from bot.agents.store.batches import writing
from bot.agents.views import summary as agent_summary
from bot.env import Env
from bot.incidents import intake
from bot.incidents.store import alerts
from bot.slack import outbox
from core.agents.agent import Agent
from core.agents.budget import brief
from core.agents.trace import check
from core.common.model import HOUR
from core.incidents.alert import Alert

_QUEUE_KEY = "agents"
MOST_UNCONFIGURED_RUNS = 200_000
_ALERT = "AgentBudgetSpent"
_REJECTS_LISTED = 5


def enqueue(env: Env, kinds: Collection[str]) -> None:
    if kinds:
        env.jobs.enqueue(_QUEUE_KEY, watch, sorted(kinds))


def sweep(env: Env) -> None:
    """Check every agent: time alone changes budgets, and the CLI stores runs without the server."""
    configured = agent_queries.configured(env)
    enqueue(env, configured)
    orphans = [key for key, alert in _firing(env).items() if alert.service not in configured]
    _refresh(env, orphans, ended_at=env.now())


def watch(env: Env, kinds: list[str]) -> None:
    for agent in filter(None, map(agent_queries.configured(env).get, kinds)):
        _alert(env, agent)
        _announce_rejects(env, agent)


def prune(env: Env, keep: timedelta) -> None:
    now = env.now()
    with writing(env.db) as connection:
        runs.prune(connection, agent_queries.configured(env), now - keep, MOST_UNCONFIGURED_RUNS)
        traces.prune(connection, now - HOUR)
        reviews.prune(connection)


def _alert(env: Env, agent: Agent) -> None:
    budget, now = agent_queries.counted(env, agent), env.now()
    if budget.importing:
        return
    firing = {key: alert for key, alert in _firing(env).items() if alert.service == agent.service}
    if budget.decision != "FREEZE":
        _refresh(env, firing, ended_at=now)
    elif firing:
        _refresh(env, [key for key, alert in firing.items() if now - alert.heard_at >= HOUR])
    elif budget.misses - tallies.open_misses(env.db, agent, now) >= max(budget.allowed, 1):
        labels = {"alertname": _ALERT, "service": agent.service, "severity": "ticket"}
        intake.accept(env, [Alert(labels=labels, starts_at=now, heard_at=now, source="burnbot")])


def _firing(env: Env) -> dict[str, Alert]:
    return alerts.unended(env.db, alerts.c.source == "burnbot")


def _refresh(env: Env, keys: Iterable[str], ended_at: datetime | None = None) -> None:
    """Repeat or resolve the alerts, as Alertmanager would."""
    for key in keys:
        alerts.change(env.db, key, heard_at=env.now(), ended_at=ended_at)
        intake.enqueue(env)


def _announce_rejects(env: Env, agent: Agent) -> None:
    """One message for all that are new, so that an import is not a flood."""
    if not (ids := runs.unannounced_rejects(env.db, agent, env.now())):
        return
    newest = runs.where(env.db, runs.c.kind == agent.service, runs.c.id.in_(ids[:_REJECTS_LISTED]))
    key = hashlib.sha256(repr([agent.service, sorted(ids)]).encode()).hexdigest()[:24]
    notice = agent_summary.rejects(agent, [brief(check(agent, run)) for run in newest], len(ids))
    outbox.announce(env, agent.service, f"rejects/{key}", notice)
    runs.mark_announced(env.db, agent.service, ids)
