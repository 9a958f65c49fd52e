"""Agent runs. Each row also holds its trace check, so that SQL can count misses without reading runs."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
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
    func,
    or_,
    select,
    text,
    update,
)

from bot.store.schema import metadata, upsert
from core.agent import Agent, unconfigured
from core.runs.budget import traits
from core.runs.run import MISSES, Run, Update
from core.runs.trace import check

TRAITS = ("version", "prompt_version", "model", "tool", "error")
BATCH = 2000  # rows to a transaction: on SQLite, alerts wait for each one to end
_LOCK = 0x72756E73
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


@contextmanager
def writing(db: Engine) -> Iterator[Connection]:
    """One writer of runs at a time, across processes: every write merges with what it has just read."""
    with db.begin() as connection:
        if db.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(select(func.pg_advisory_xact_lock(_LOCK)))
        yield connection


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
            _write(connection, [*rows.values()])
    return [*saved.values()]


def replace(connection: Connection, agents: Agents, runs: Iterable[Run]) -> None:
    _write(connection, [_row(agents, run) for run in runs])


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
    digest = _digest(agent.plan, agent.lookups)
    # Two ranges are found in the index at once, where `!=` would read all of it.
    for stale in (c.checked_by < digest, c.checked_by > digest):
        with db.connect() as connection:
            ids = connection.scalars(select(c.id).where(c.kind == agent.service, stale)).all()
        for start in range(0, len(ids), BATCH):
            with writing(db) as connection:
                found = with_ids(connection, ids[start : start + BATCH]).values()
                replace(connection, {agent.service: agent}, (r for r in found if r.kind == agent.service))


def settle(db: Engine, agents: Agents, now: datetime) -> None:
    """Stop waiting for the rest of traces that have gone quiet."""
    if where(db, c.open_until <= now.timestamp(), limit=1):
        with writing(db) as connection:
            overdue = _runs(connection, c.open_until <= now.timestamp())
            replace(connection, agents, (run.but(open_until=None, running=False) for run in overdue))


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


def _write(connection: Connection, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        insert = upsert(connection.engine, table)
        changes = {name: insert.excluded[name] for name in rows[0] if name not in ("id", "kind")}
        connection.execute(insert.on_conflict_do_update(index_elements=[c.id, c.kind], set_=changes), rows)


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
        "checked_by": _digest(agent.plan, agent.lookups),
        **dict.fromkeys(TRAITS),
        **traits(checked),
    }


@lru_cache(maxsize=1024)
def _digest(plan: tuple[str, ...] | None, lookups: tuple[str, ...]) -> str:
    return hashlib.sha256(json.dumps([plan, lookups]).encode()).hexdigest()[:10]
