"""Budgets with what their burn-down charts show: the window's spending, deploys and incidents."""

from collections import defaultdict
from datetime import datetime

import numpy as np

from bot.env import Env
from bot.reads import budgets, freezes
from bot.reads.runs import window
from bot.store import browsing, incidents
from bot.views.budget import Standing
from bot.views.pages.charts import History
from core.agent import Agent
from core.budget import BurnDown
from core.incident import Incident
from core.model import DAY
from core.runs.budget import Standing as Runs
from core.verdict import judge

_AGENT_POINTS = 120


def histories(env: Env, service: str | None = None) -> list[History]:
    """From the database alone, so that a page is as quick when Prometheus is down."""
    since = env.now() - max((subject.window for subject in env.config.subjects), default=DAY)
    frozen = {freeze.app: freeze.until for freeze in freezes.current(env)}
    known: dict[tuple[str, str | None], list[Incident]] = defaultdict(list)
    for incident in _open_or_since(env, since, service):
        known[incident.service, incident.slo].append(incident)
    deploys, found = browsing.deploy_times(env.db, since, service), []
    for subject, evidence, burn_down in budgets.overview(env):
        if service not in (None, subject.service):
            continue
        own = [one for one in known[subject.service, subject.name] if subject.group in ({}, one.group)]
        standing = Standing(subject, evidence, judge(subject, evidence), frozen.get(subject.service), own)
        spending = _of_agent(env, subject, evidence.runs) if isinstance(subject, Agent) else burn_down
        found.append(History(standing, spending, deploys[subject.service], env.now()))
    return found


def _open_or_since(env: Env, since: datetime, service: str | None) -> list[Incident]:
    older = [incident for incident in incidents.unclosed(env.db) if incident.opened_at < since]
    return [*older, *incidents.since(env.db, since, service)]


def _of_agent(env: Env, agent: Agent, runs: Runs | None) -> BurnDown | None:
    if not (runs and runs.runs):
        return None
    now = env.now()
    times = np.linspace((now - agent.window).timestamp(), now.timestamp(), _AGENT_POINTS)
    with window(env, agent) as db:
        so_far = np.searchsorted(browsing.miss_times(db, agent, now), times, "right")
    watched = times + (times[1] - times[0]) > browsing.first_run_time(env.db, agent)
    return BurnDown(times=times, left=np.where(watched, 1 - so_far / max(runs.allowed, 1), np.nan))
