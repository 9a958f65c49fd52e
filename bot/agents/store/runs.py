"""Agent runs. Each row also holds its trace check, so that SQL can count misses without reading runs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import (
    ARRAY,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Double,
    Engine,
    Index,
    LargeBinary,
    String,
    Table,
    Text,
    and_,
    any_,
    column,
    delete,
    false,
    func,
    literal,
    or_,
    select,
    text,
    update,
)

from bot.agents.store.batches import config_digest, in_batches, stale, write, writing
from bot.db.schema import metadata
from core.agents.agent import Agent, unconfigured
from core.agents.budget import traits
from core.agents.run import MISSES, Run, Update
from core.agents.trace import check, plan_digests

TRAITS = ("version", "prompt_version", "model", "tool", "error")
BATCH = 10_000  # rows to a transaction: on SQLite, alerts wait for each one to end
AWAITING = "early reconciliation"  # the kind under which a reconciliation waits for its run
_NO_TRAITS = dict.fromkeys(TRAITS)
_OPEN = text("open_until IS NOT NULL")
_UNANNOUNCED = text("trace = 'REJECT' AND NOT announced AND open_until IS NULL")

table = Table(
    "runs",
    metadata,
    Column("id", String, primary_key=True),
    Column("kind", String, primary_key=True),
    Column("at", Double, nullable=False),  # epoch seconds, so that both databases can put runs in buckets
    Column("body", Text, nullable=False),
    Column("stored_at", Double, nullable=False),
    Column("open_until", Double),
    Column("outcome", String, nullable=False),
    Column("trace", String),
    Column("checked_by", String, nullable=False),  # a digest of the plan and lookups behind `trace`
    *(Column(name, String) for name in TRAITS),
    Column("announced", Boolean, nullable=False, server_default=false()),
    Index("ix_runs_tally", "kind", "checked_by", "outcome", "trace", "at"),
    Index("ix_runs_time", "kind", "at", "outcome", "trace"),
    Index("ix_runs_open", "open_until", sqlite_where=_OPEN, postgresql_where=_OPEN),
    Index("ix_runs_untold", "kind", "at", sqlite_where=_UNANNOUNCED, postgresql_where=_UNANNOUNCED),
)
c = table.c
Agents = Mapping[str, Agent]
Key = tuple[str, str]  # a run's id and kind
# The key of the digests that stand in for arguments. A migration makes one at random for each database.
keys = Table("digest_key", metadata, Column("key", LargeBinary, primary_key=True))


def save(db: Engine, agents: Agents, updates: Sequence[Update], now: datetime) -> list[Run]:
    """Store at most one update for each run, and return the merged runs."""
    saved: list[Run] = []
    for batch in in_batches(updates, BATCH):
        changed = [change.run for change in batch]
        rows = _rows(agents, changed, now)  # before the lock is taken
        with writing(db) as connection:
            known = with_ids(connection, [run.id for run in changed])
            for place, change in enumerate(batch if known else ()):
                if (old := known.get((change.run.id, change.run.kind))) and old != change.run:
                    changed[place] = change.onto(old)
                    [rows[place]] = _rows(agents, [changed[place]], now)
            write(connection, table, rows, plain=True)
        saved += changed
    return saved


def replace(connection: Connection, agents: Agents, runs: Iterable[Run], now: datetime) -> None:
    write(connection, table, _rows(agents, runs, now), plain=True)


def remove(connection: Connection, key: Key) -> None:
    connection.execute(delete(table).where(c.id == key[0], c.kind == key[1]))


def rename(connection: Connection, key: Key, kind: str) -> None:
    """Move a run to another kind. If that kind has a run with this id, the moved one is dropped."""
    known = with_ids(connection, [key[0]])
    if key not in known or (key[0], kind) in known:
        remove(connection, key)
        return
    changes = {"kind": kind, "body": _body(known[key].replace(kind=kind)), "checked_by": ""}
    connection.execute(update(table).where(c.id == key[0], c.kind == key[1]).values(changes))


def with_ids(connection: Connection, ids: Sequence[str]) -> dict[Key, Run]:
    # The ids go as one value, since binding each takes longer than looking it up.
    if connection.dialect.name == "postgresql":
        wanted = c.id == any_(literal(ids, ARRAY(String)))
    else:
        wanted = c.id.in_(select(column("value")).select_from(func.json_each(json.dumps(ids))))
    return {(run.id, run.kind): run for run in _runs(connection, wanted)}


def find(db: Engine, ids: Sequence[str]) -> list[Run]:
    with db.connect() as connection:
        return [*with_ids(connection, ids).values()]


def where(
    db: Engine, *conditions: ColumnElement[bool], limit: int | None = None, skip: int | None = None
) -> list[Run]:
    """Newest first."""
    with db.connect() as connection:
        query = select(c.body).where(*conditions).order_by(c.at.desc()).offset(skip).limit(limit)
        return [Run.from_stored(body) for body in connection.scalars(query)]


def in_window(agent: Agent, now: datetime) -> ColumnElement[bool]:
    return and_(c.kind == agent.service, c.at > (now - agent.window).timestamp(), c.at <= now.timestamp())


def missed(agent: Agent) -> ColumnElement[bool]:
    """`core.agents.trace.is_miss`, in SQL."""
    if not agent.count_as_miss:
        return c.outcome.in_(MISSES)
    return or_(c.outcome.in_(MISSES), and_(c.trace.in_(agent.count_as_miss), c.outcome != "RUNNING"))


def recheck(db: Engine, agent: Agent) -> None:
    """Check again the runs that were checked against another plan or other lookups."""
    for ids in stale(db, c.id, c.checked_by, _checked_by(agent), BATCH, c.kind == agent.service):
        with writing(db) as connection:
            stored = connection.execute(
                select(c.body, c.stored_at).where(c.kind == agent.service, c.id.in_(ids))
            )
            rows = [_row(agent, Run.from_stored(body), stored_at) for body, stored_at in stored]
            write(connection, table, rows, plain=True)


def finish_overdue(db: Engine, agents: Agents, now: datetime) -> list[Run]:
    """End the runs whose traces have been quiet for too long, and return them."""
    overdue = c.open_until <= now.timestamp()
    with db.connect() as connection:
        if not connection.scalar(select(c.id).where(overdue).limit(1)):
            return []
    with writing(db) as connection:
        finished = [run.replace(open_until=None, running=False) for run in _runs(connection, overdue)]
        replace(connection, agents, finished, now)
    return finished


def apply_early_reconciliations(db: Engine, agents: Agents, now: datetime) -> None:
    other = table.alias()
    has_its_run = select(other.c.id).where(other.c.id == c.id, other.c.kind != AWAITING).exists()
    for early in where(db, c.kind == AWAITING, has_its_run):
        with writing(db) as connection:
            remove(connection, (early.id, early.kind))
            reconciled = [
                run.replace(reconciled=run.reconciled or early.reconciled)
                for run in with_ids(connection, [early.id]).values()
            ]
            replace(connection, agents, reconciled, now)


def unannounced_rejects(db: Engine, agent: Agent, now: datetime) -> list[str]:
    """The ids of the REJECT runs that Slack has not been notified of, newest first."""
    with db.connect() as connection:
        return [
            *connection.scalars(select(c.id).where(in_window(agent, now), _UNANNOUNCED).order_by(c.at.desc()))
        ]


def mark_announced(db: Engine, kind: str, ids: Sequence[str]) -> None:
    for batch in in_batches(ids, BATCH):
        with writing(db) as connection:
            these = and_(c.kind == kind, c.id.in_(batch))
            connection.execute(update(table).where(these).values(announced=True))


def prune(connection: Connection, agents: Agents, before: datetime, most: int) -> None:
    """Keep runs stored or in a window since `before`. Unconfigured kinds share a limit of `most`."""
    others, old = c.kind.not_in(agents), c.stored_at < before.timestamp()
    kinds = [(c.kind == kind, before - agent.window) for kind, agent in agents.items()]
    for these, needed_from in [*kinds, (others, before)]:
        connection.execute(delete(table).where(these, old, c.at < needed_from.timestamp()))
    one_too_many = connection.scalar(select(c.at).where(others).order_by(c.at.desc()).offset(most).limit(1))
    connection.execute(delete(table).where(others, c.at <= (one_too_many or 0)))


def _runs(connection: Connection, condition: ColumnElement[bool]) -> list[Run]:
    return [Run.from_stored(body) for body in connection.scalars(select(c.body).where(condition))]


def _rows(agents: Agents, runs: Iterable[Run], now: datetime) -> list[dict[str, Any]]:
    stored_at = now.timestamp()
    return [_row(agents.get(run.kind) or unconfigured(run.kind), run, stored_at) for run in runs]


def _row(agent: Agent, run: Run, stored_at: float) -> dict[str, Any]:
    checked = check(agent, run)
    return {
        "id": run.id,
        "kind": run.kind,
        "at": run.at.timestamp(),
        "body": _body(run),
        "stored_at": stored_at,
        "open_until": run.open_until and run.open_until.timestamp(),
        "outcome": run.outcome,
        "trace": checked.trace,
        "checked_by": _checked_by(agent),
        **_NO_TRAITS,
        **traits(checked),
    }


def _body(run: Run) -> str:
    return run.model_dump_json(exclude_none=True)


def _checked_by(agent: Agent) -> str:
    return config_digest(agent.plan, agent.lookups, *plan_digests(agent.plan_arguments, agent.digest_key))


@lru_cache(maxsize=4)
def digest_key(db: Engine) -> bytes:
    with db.connect() as connection:
        key: bytes = connection.execute(select(keys.c.key)).scalar_one()
    return key
