"""What the stored runs say of an agent."""

from bot.env import Env
from bot.store import runs, tallies
from core.agent import Agent
from core.runs.budget import RunReadings, Standing, brief, stand
from core.runs.trace import Checked, check

_LISTED = 5


def standing(env: Env, agent: Agent) -> Standing:
    return stand(agent, _tallied(env, agent))


def recent(env: Env, agent: Agent, limit: int | None = None) -> list[Checked]:
    """The window's runs, newest first."""
    return [check(agent, run) for run in runs.where(env.db, runs.in_window(agent, env.now()), limit=limit)]


def _tallied(env: Env, agent: Agent) -> RunReadings:
    db, now = env.db, env.now()
    runs.recheck(db, agent)
    readings = RunReadings(tallies=tallies.by_outcome(db, agent, now))
    counted = stand(agent, readings)
    lists = [
        (counted.misses, runs.missed(agent)),
        (counted.traces.get("REJECT", 0), runs.c.trace == "REJECT"),
        (counted.traces.get("UNKNOWN", 0), runs.c.trace == "UNKNOWN"),
    ]
    latest = {
        run.id: brief(check(agent, run))
        for count, listed in lists
        if count
        for run in runs.where(db, runs.in_window(agent, now), listed, limit=min(count, _LISTED))
    }
    spent = counted.decision == "FREEZE"
    return readings.but(
        latest=tuple(sorted(latest.values(), key=lambda run: (run.at, run.id), reverse=True)),
        last_run_at=tallies.last_run_at(db, agent.service, now),
        freeing_miss_at=tallies.nth_latest_miss_at(db, agent, now, counted.allowed or 1) if spent else None,
    )
