"""Apply today's config to runs that were stored under another."""

from sqlalchemy import Connection, Engine, select

from bot.agents.store import reviews, runs, tallies, traces
from bot.agents.store.batches import in_batches, writing
from core.agents.agent import Agent
from core.agents.assemble import assemble
from core.agents.run import kind_named


def catch_up(db: Engine, agents: runs.Agents, agent: Agent) -> None:
    """Nothing is written unless the config has changed."""
    _adopt_traces(db, agents)
    _adopt_misnamed(db, agents, agent.service)
    runs.recheck(db, agent)


def _adopt_traces(db: Engine, agents: runs.Agents) -> None:
    """A kind that is new in the config takes over the traces that have any of its names."""
    for ids in traces.unmatched(db, agents):
        with writing(db) as connection:
            stored = traces.load(connection, ids)
            for id, trace in stored.items():
                update = assemble(id, trace.tree, agents, None)
                if update and trace.run and update.run.kind in agents:
                    _rename(connection, trace.run, update.run.kind)
                    trace.run = trace.run[0], update.run.kind
            traces.save(connection, agents, stored)


def _adopt_misnamed(db: Engine, agents: runs.Agents, kind: str) -> None:
    """Runs may have come as `Nightly_Report` before `nightly-report` was in the config."""
    for name in tallies.kind_names(db):
        if name in agents or kind_named(name, agents) != kind:
            continue
        with db.connect() as connection:
            ids = connection.scalars(select(runs.c.id).where(runs.c.kind == name)).all()
        for batch in in_batches(ids, traces.BATCH):
            with writing(db) as connection:
                for id in batch:
                    _rename(connection, (id, name), kind)


def _rename(connection: Connection, key: runs.Key, kind: str) -> None:
    if key[1] != kind:
        runs.rename(connection, key, kind)
        reviews.follow(connection, key, (key[0], kind))
