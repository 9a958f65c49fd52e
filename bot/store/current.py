"""The stored runs as today's config sees them, though they may have been stored under another."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from sqlalchemy import Engine, StaticPool, create_engine

from bot.store import runs, traces
from core.agent import Agent


def catch_up(db: Engine, agents: runs.Agents, agent: Agent, now: datetime) -> None:
    """Bring the agent's rows up to date. It is quick when nothing has changed."""
    traces.adopt(db, agents, now)
    runs.recheck(db, agent)


@contextmanager
def reading(db: Engine, agents: runs.Agents, agent: Agent, now: datetime) -> Iterator[Engine]:
    """Where to ask about the agent's window. Until a writer has caught up, that is a copy in memory."""
    adopted = [run for run in traces.adoptable(db, agents) if run.kind == agent.service]
    if not (adopted or any(runs.unchecked(db, agent))):
        yield db
        return
    copy = create_engine("sqlite://", poolclass=StaticPool)
    try:
        with copy.begin() as connection:
            runs.table.create(connection)
            found = [*runs.where(db, runs.in_window(agent, now)), *adopted]
            runs.replace(connection, {agent.service: agent}, found, now)
        yield copy
    finally:
        copy.dispose()
