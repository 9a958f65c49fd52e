"""Budgets with what their burn-down charts show: the window's spending, deploys and incidents."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from bot.env import Env
from bot.reads import budgets, freezes, handover
from bot.store import browsing, incidents
from bot.views.budget import Standing
from bot.views.pages.charts import History
from core.agent import Agent
from core.budget import BurnDown
from core.incident import Incident
from core.runs.budget import Standing as Runs
from core.verdict import judge

_AGENT_POINTS = 120


def of_all(env: Env) -> list[History]:
    """From the database alone, so that hundreds take no longer than a glance."""
    frozen = {freeze.app: freeze.until for freeze in freezes.current(env)}
    found = [
        (Standing(subject, evidence, judge(subject, evidence), frozen.get(subject.service)), burn_down)
        for subject, evidence, burn_down in budgets.overview(env)
    ]
    return _marked(env, found)


def of_one(env: Env, name: str) -> list[History]:
    """As of this second, as `/budget NAME` has it."""
    found = [
        (one, None if isinstance(one.subject, Agent) else budgets.burn_down(env, one.subject))
        for one in handover.standings(env, name)
    ]
    return _marked(env, found, found[0][0].subject.service)


def open_or_since(env: Env, since: datetime, service: str | None) -> list[Incident]:
    older = [
        one for one in incidents.unclosed(env.db) if one.opened_at < since and service in (None, one.service)
    ]
    return [*older, *incidents.since(env.db, since, service)]


def _marked(
    env: Env, found: Sequence[tuple[Standing, BurnDown | None]], service: str | None = None
) -> list[History]:
    now = env.now()
    since = min((now - standing.subject.window for standing, _ in found), default=now)
    deploys = browsing.deploy_times(env.db, since, service)
    known: dict[tuple[str, str | None], list[Incident]] = defaultdict(list)
    for incident in open_or_since(env, since, service):
        known[incident.service, incident.slo].append(incident)
    histories = []
    for standing, burn_down in found:
        subject = standing.subject
        own = [one for one in known[subject.service, subject.name] if subject.group in ({}, one.group)]
        if isinstance(subject, Agent):
            burn_down = _of_agent(env, subject, standing.evidence.runs)
        standing = replace(standing, open_incidents=[one for one in own if not one.closed_at])
        histories.append(History(standing, burn_down, deploys[subject.service], own, now))
    return histories


def _of_agent(env: Env, agent: Agent, runs: Runs | None) -> BurnDown | None:
    if not (runs and runs.runs):
        return None
    now = env.now()
    times = np.linspace((now - agent.window).timestamp(), now.timestamp(), _AGENT_POINTS)
    so_far = np.searchsorted(browsing.miss_times(env.db, agent, now), times, "right")
    return BurnDown(times=times, left=1 - so_far / max(runs.allowed, 1))
