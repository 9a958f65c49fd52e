"""Each budget's status, with what its burn-down chart marks: changes and incidents."""

from collections.abc import Sequence

import numpy as np

from bot.agents.store import tallies
from bot.changes.queries import recorded_changes
from bot.dashboard import store
from bot.dashboard.views.charts import BudgetPanel
from bot.env import Env
from bot.status.status import Status
from core.agents.agent import Agent
from core.budgets.burn import BurnDown
from core.common.model import DAY

_AGENT_POINTS = 120


def panels(env: Env, statuses: Sequence[Status]) -> list[BudgetPanel]:
    now = env.now()
    window = max((status.subject.window for status in statuses), default=DAY)
    spans = store.spans(env.db, now - window, {status.subject.service for status in statuses})

    def panel(status: Status) -> BudgetPanel:
        subject = status.subject
        changes = recorded_changes(env, subject.service, now, subject.window, subject.group)
        marked = [
            span for group, span in spans[subject.service, subject.name] if subject.group in ({}, group)
        ]
        return BudgetPanel(status, _spending(env, status), changes, marked, now)

    return [*map(panel, statuses)]


def _spending(env: Env, status: Status) -> BurnDown | None:
    agent, runs, now = status.subject, status.evidence.runs, env.now()
    if not (isinstance(agent, Agent) and runs and runs.runs):
        return status.burn_down
    times = np.linspace((now - agent.window).timestamp(), now.timestamp(), _AGENT_POINTS)
    so_far = np.searchsorted(tallies.miss_times(env.db, agent, now), times, "right")
    first_run_at = tallies.first_run_at(env.db, agent.service) or now
    watched = times + (times[1] - times[0]) > first_run_at.timestamp()
    return BurnDown(times=times, left=np.where(watched, 1 - so_far / max(runs.allowed, 1), np.nan))
