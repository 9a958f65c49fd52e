"""Agent runs. Each row also holds its trace check, so that SQL can count misses without reading runs."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Double,
    Engine,
    Index,
    String,
    Table,
    Text,
    and_,
    delete,
    false,
    or_,
    select,
    text,
    update,
)

from bot.store.batches import digest, stale, write, writing
from bot.store.schema import metadata
from core.agent import Agent, unconfigured
from core.runs.budget import traits
from core.runs.run import MISSES, Run, Update
from core.runs.trace import check

TRAITS = ("version", "prompt_version", "model", "tool", "error")
BATCH = 2000  # rows to a transaction: on SQLite, alerts wait for each one to end
_UNTOLD = text("trace = 'REJECT' AND NOT announced AND open_until IS NULL")

table = Table(
    "runs",
    metadata,
    Column("id", String, primary_key=True),
    Column("kind", String, primary_key=True),
    Column("at", Double, nullable=False),  # epoch seconds, so that both databases can put runs in buckets
    Column("body", Text, nullable=False),
    Column("open_until", Double, index=True),
    Column("outcome", String, nullable=False),
    Column("trace", String),
    Column(
        "checked_by", String, nullable=False
    ),  # a digest of the plan and lookups behind `trace` and `tool`
    *(Column(name, String) for name in TRAITS),
    Column("announced", Boolean, nullable=False, server_default=false()),
    Index("ix_runs_tally", "kind", "checked_by", "outcome", "trace", "at"),
    Index("ix_runs_time", "kind", "at", "outcome", "trace"),
    Index("ix_runs_untold", "kind", "at", sqlite_where=_UNTOLD, postgresql_where=_UNTOLD),
)
c = table.c
Agents = Mapping[str, Agent]


def save(db: Engine, agents: Agents, updates: Sequence[Update]) -> list[Run]:
    """The runs as they now are. There must be at most one update to each."""
    saved: dict[tuple[str, str], Run] = {}
    for start in range(0, len(updates), BATCH):
        batch = {(change.run.id, change.run.kind): change for change in updates[start : start + BATCH]}
        rows = {key: _row(agents, change.run) for key, change in batch.items()}  # before the lock is taken
        with writing(db) as connection:
            known = with_ids(connection, [id for id, _ in batch])
            for key, change in batch.items():
                run = saved[key] = change.onto(known.get(key))
                if run == known.get(key):
                    del rows[key]
                elif key in known:
                    rows[key] = _row(agents, run)
            write(connection, table, [*rows.values()])
    return [*saved.values()]


def replace(connection: Connection, agents: Agents, runs: Iterable[Run]) -> None:
    write(connection, table, [_row(agents, run) for run in runs])


def remove(connection: Connection, id: str, kind: str) -> None:
    connection.execute(delete(table).where(c.id == id, c.kind == kind))


def with_ids(connection: Connection, ids: Sequence[str]) -> dict[tuple[str, str], Run]:
    batches = (ids[start : start + BATCH] for start in range(0, len(ids), BATCH))
    return {(run.id, run.kind): run for batch in batches for run in _runs(connection, c.id.in_(batch))}


def find(db: Engine, ids: Sequence[str]) -> list[Run]:
    with db.connect() as connection:
        return [*with_ids(connection, ids).values()]


def where(db: Engine, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Run]:
    """Newest first."""
    with db.connect() as connection:
        query = select(c.body).where(*conditions).order_by(c.at.desc()).limit(limit)
        return [Run.model_validate_json(body) for body in connection.scalars(query)]


def in_window(agent: Agent, now: datetime) -> ColumnElement[bool]:
    return and_(c.kind == agent.service, c.at > (now - agent.window).timestamp(), c.at <= now.timestamp())


def missed(agent: Agent) -> ColumnElement[bool]:
    """`core.runs.trace.is_miss`, in SQL."""
    if not agent.count_as_miss:
        return c.outcome.in_(MISSES)
    return or_(c.outcome.in_(MISSES), and_(c.trace.in_(agent.count_as_miss), c.outcome != "RUNNING"))


def recheck(db: Engine, agent: Agent) -> None:
    """Check again the runs that were checked against another plan or other lookups."""
    for ids in stale(
        db, c.id, c.checked_by, digest(agent.plan, agent.lookups), BATCH, c.kind == agent.service
    ):
        with writing(db) as connection:
            found = [run for run in with_ids(connection, ids).values() if run.kind == agent.service]
            replace(connection, {agent.service: agent}, found)


def settle(db: Engine, agents: Agents, now: datetime) -> list[Run]:
    """Stop waiting for the rest of traces that have gone quiet."""
    overdue = c.open_until <= now.timestamp()
    with db.connect() as connection:
        if not connection.scalar(select(c.id).where(overdue).limit(1)):
            return []
    with writing(db) as connection:
        settled = [run.but(open_until=None, running=False) for run in _runs(connection, overdue)]
        replace(connection, agents, settled)
    return settled


def unannounced_rejects(db: Engine, agent: Agent, now: datetime) -> list[str]:
    """Their ids, newest first."""
    with db.connect() as connection:
        return [*connection.scalars(select(c.id).where(in_window(agent, now), _UNTOLD).order_by(c.at.desc()))]


def mark_announced(db: Engine, kind: str, ids: Sequence[str]) -> None:
    for start in range(0, len(ids), BATCH):
        with writing(db) as connection:
            these = and_(c.kind == kind, c.id.in_(ids[start : start + BATCH]))
            connection.execute(update(table).where(these).values(announced=True))


def prune(connection: Connection, before: Mapping[str, datetime], others_before: datetime, most: int) -> None:
    """`before` has a time for each configured kind. Of all the other kinds' runs, `most` are kept."""
    for kind, at in before.items():
        connection.execute(delete(table).where(c.kind == kind, c.at < at.timestamp()))
    others = c.kind.not_in(before)
    one_too_many = connection.scalar(select(c.at).where(others).order_by(c.at.desc()).offset(most).limit(1))
    connection.execute(delete(table).where(others, c.at <= max(one_too_many or 0, others_before.timestamp())))


def _runs(connection: Connection, condition: ColumnElement[bool]) -> list[Run]:
    return [Run.model_validate_json(body) for body in connection.scalars(select(c.body).where(condition))]


def _row(agents: Agents, run: Run) -> dict[str, Any]:
    agent = agents.get(run.kind) or unconfigured(run.kind)
    checked = check(agent, run)
    return {
        "id": run.id,
        "kind": run.kind,
        "at": run.at.timestamp(),
        "body": run.model_dump_json(exclude_none=True),
        "open_until": run.open_until and run.open_until.timestamp(),
        "outcome": run.outcome,
        "trace": checked.trace,
        "checked_by": digest(agent.plan, agent.lookups),
        **dict.fromkeys(TRAITS),
        **traits(checked),
    }
