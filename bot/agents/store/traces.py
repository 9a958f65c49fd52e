"""The spans of each trace so far, kept so that a late batch can add to its run."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import (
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
    func,
    or_,
    select,
    tuple_,
)

from bot.agents.store import runs
from bot.agents.store.batches import config_digest, stale, write
from bot.db.schema import Utc, metadata
from core.agents.resume import link_forward
from core.agents.span import Span, Tree

BATCH = 500  # traces to a transaction

table = Table(
    "traces",
    metadata,
    Column("id", String, primary_key=True),
    Column("heard_at", Utc, nullable=False, index=True),
    Column("run_id", String, index=True),  # null while no span is about an agent
    Column("kind", String),
    Column("unmatched_by", String, index=True),  # a digest of the configured kinds, if its own is not one
    Column("spans", Text, nullable=False),
    Column("link", String),  # the key by which a trace that resumes this one finds it
    Column("started_at", Double),
    Index("ix_traces_link", "link", "started_at"),
)
c = table.c


@dataclass
class StoredTrace:
    tree: Tree
    received_at: datetime
    run: runs.Key | None = None


def load(connection: Connection, ids: Collection[str]) -> dict[str, StoredTrace]:
    return _where(connection, c.id.in_(ids))


def of_runs(connection: Connection, run_ids: Collection[str], but: Collection[str]) -> dict[str, StoredTrace]:
    return _where(connection, c.run_id.in_(run_ids), c.id.not_in(but))


def latest_with(
    connection: Connection, links: Collection[str], but: Collection[str]
) -> dict[str, StoredTrace]:
    """The latest trace of each kind that has each link."""
    if not links:
        return {}
    latest = select(c.link, func.max(c.started_at)).where(c.link.in_(links), c.id.not_in(but))
    return _where(
        connection, tuple_(c.link, c.started_at).in_(latest.group_by(c.link, c.kind).correlate(None))
    )


def save(connection: Connection, agents: runs.Agents, traces: dict[str, StoredTrace]) -> None:
    kinds = config_digest(*sorted(agents))
    rows = [
        {
            "id": id,
            "heard_at": trace.received_at,
            "run_id": trace.run and trace.run[0],
            "kind": trace.run and trace.run[1],
            "unmatched_by": kinds if trace.run and trace.run[1] not in agents else None,
            "spans": to_json(trace.tree.spans).decode(),
            "link": link_forward(trace.tree),
            "started_at": trace.tree.start / 1e9,
        }
        for id, trace in traces.items()
    ]
    write(connection, table, rows)


def unmatched(db: Engine, agents: runs.Agents) -> Iterator[Sequence[str]]:
    """Batches of the ids of traces that matched no kind under an earlier config."""
    return stale(db, c.id, c.unmatched_by, config_digest(*sorted(agents)), BATCH)


def prune(connection: Connection, runless_before: datetime) -> None:
    """A trace lasts as long as its run: without its earlier spans, a late one would rewrite the run."""
    has_run = select(runs.c.id).where(runs.c.id == c.run_id, runs.c.kind == c.kind).exists()
    runless = and_(c.run_id.is_(None), c.heard_at < runless_before)
    connection.execute(delete(table).where(or_(runless, and_(c.run_id.is_not(None), ~has_run))))


def _where(connection: Connection, *conditions: ColumnElement[bool]) -> dict[str, StoredTrace]:
    return {
        row.id: StoredTrace(
            Tree(map(span_from, from_json(row.spans))),
            row.heard_at,
            (row.run_id, row.kind) if row.run_id else None,
        )
        for row in connection.execute(select(table).where(*conditions))
    }


def span_from(fields: list[Any]) -> Span:
    """Read a stored span. JSON has turned its tuples into lists."""
    span = Span(*fields)
    return (
        span._replace(digests=tuple((name, digest) for name, digest in span.digests))
        if span.digests
        else span
    )
