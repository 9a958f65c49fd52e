"""What the stored runs say of an agent."""

from datetime import datetime

from bot.agents.store import imports, runs, tallies
from bot.agents.store.catch_up import catch_up
from bot.agents.store.runs import digest_key
from bot.changes.queries import recent_deploys
from bot.env import Env
from core.agents.agent import Agent, unconfigured
from core.agents.budget import RunBudget, RunReadings, brief, run_budget
from core.agents.cause import as_traffic, deploys
from core.agents.run import kind_named
from core.agents.trace import Checked, check
from core.changes.deploy import Deploy
from core.common.errors import Refused
from core.triage.evidence import Readings

_LISTED = 5


def configured(env: Env) -> dict[str, Agent]:
    return {agent.service: _with_key(env, agent) for agent in env.config.agents}


def agent_of(env: Env, kind: str) -> Agent:
    return configured(env).get(kind) or unconfigured(kind)


def named(env: Env, typed: str) -> Agent:
    """The configured agent, as a person typed its kind."""
    if (agent := any_kind(env, typed)).service not in configured(env):
        raise Refused(f"{agent.service} has runs but no budget. Add it under `agents` in the config.")
    return agent


def any_kind(env: Env, typed: str) -> Agent:
    if kind := kind_named(typed, configured(env)) or kind_named(typed, tallies.kind_names(env.db)):
        return agent_of(env, kind)
    service = env.config.service_named(typed)  # raises for an unknown name, with a suggestion
    raise Refused(f"{service} is a service, not a kind of agent run.")


def caught_up(env: Env, agent: Agent) -> Agent:
    """The agent, ready to check runs with, once its stored runs reflect today's config."""
    agent = _with_key(env, agent)
    catch_up(env.db, configured(env), agent)
    return agent


def counted(env: Env, agent: Agent) -> RunBudget:
    """The budget's counts, without the lists of latest misses."""
    return run_budget(agent, _tallied(env, caught_up(env, agent)))


def budget(env: Env, agent: Agent) -> RunBudget:
    return run_budget(agent, _listed(env, caught_up(env, agent)))


def readings(env: Env, agent: Agent, cause: bool = True) -> Readings:
    """The data for finding a cause is read only if `cause` is set and the budget is spent."""
    now, listed = env.now(), _listed(env, caught_up(env, agent))
    is_spent = run_budget(agent, listed).decision == "FREEZE"
    if not (cause and is_spent and (cells := tallies.cells(env.db, agent, now))):
        return Readings(at=now, runs=listed)
    listed = listed.replace(faults=tallies.faults(env.db, agent, now))
    counts, breakdown = as_traffic(cells)
    changes = deploys(agent.service, cells, recent_deploys(env, agent, now))
    return Readings(at=now, runs=listed, counts=counts, breakdown=breakdown, deploys=changes)


def releases(env: Env, agent: Agent) -> tuple[Deploy, ...] | None:
    """Its logged deploys, and each new version that its runs show."""
    cells = tallies.cells(env.db, caught_up(env, agent), env.now())
    return deploys(agent.service, cells, recent_deploys(env, agent, env.now()))


def recent(env: Env, agent: Agent, limit: int | None = None) -> list[Checked]:
    """The window's runs, newest first."""
    agent = caught_up(env, agent)
    return [check(agent, run) for run in runs.where(env.db, runs.in_window(agent, env.now()), limit=limit)]


def require_whole_window(env: Env, agent: Agent, today: datetime) -> None:
    """Refuse a past window whose first runs may have been pruned, since it would look healthy."""
    now, kept_from = env.now(), today - env.config.retention
    edge = tallies.first_run_at(env.db, agent.service, kept_from) if now < kept_from else None
    if edge and now - agent.window < edge <= now:
        raise Refused(
            f"Runs of {agent.service} from before {edge:%F} may have been pruned from that window. "
            "Ask about a time within the `retention`, or import the runs again."
        )


def _with_key(env: Env, agent: Agent) -> Agent:
    return agent.replace(digest_key=digest_key(env.db)) if agent.plan_arguments else agent


def _tallied(env: Env, agent: Agent) -> RunReadings:
    if imports.any_half_stored(env.db):
        return RunReadings(importing=True)
    return RunReadings(tallies=tallies.by_outcome(env.db, agent, env.now()))


def _listed(env: Env, agent: Agent) -> RunReadings:
    now, tallied = env.now(), _tallied(env, agent)
    counts = run_budget(agent, tallied)
    lists = [
        (counts.misses, runs.missed(agent)),
        (counts.traces.get("REJECT", 0), runs.c.trace == "REJECT"),
        (counts.traces.get("UNKNOWN", 0), runs.c.trace == "UNKNOWN"),
    ]
    latest = {
        run.id: brief(check(agent, run))
        for count, condition in lists
        if count
        for run in runs.where(env.db, runs.in_window(agent, now), condition, limit=min(count, _LISTED))
    }
    is_spent = counts.decision == "FREEZE"
    return tallied.replace(
        latest=tuple(sorted(latest.values(), key=lambda run: (run.at, run.id), reverse=True)),
        last_run_at=tallies.last_run_at(env.db, agent.service, now),
        freeing_miss_at=tallies.nth_latest_miss_at(env.db, agent, now, counts.allowed or 1)
        if is_spent
        else None,
    )
