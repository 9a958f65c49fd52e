"""The spans of each trace so far, kept so that a late batch can add to its run."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from pydantic_core import from_json, to_json
from sqlalchemy import Column, Connection, String, Table, Text, and_, delete, or_, select

from bot.store import runs
from bot.store.schema import Utc, metadata, upsert
from core.runs.span import Span

table = Table(
    "traces",
    metadata,
    Column("id", String, primary_key=True),
    Column("heard_at", Utc, nullable=False, index=True),
    Column("run_id", String),  # null while no span is about an agent
    Column("kind", String),
    Column("spans", Text, nullable=False),
)
c = table.c


class Trace(NamedTuple):
    spans: dict[str, Span]
    run: tuple[str, str] | None = None  # the id and kind that it is stored under


def load(connection: Connection, ids: Sequence[str]) -> dict[str, Trace]:
    return {
        row.id: Trace(
            {fields[0]: Span(*fields) for fields in from_json(row.spans)},
            (row.run_id, row.kind) if row.run_id else None,
        )
        for row in connection.execute(select(table).where(c.id.in_(ids)))
    }


def save(connection: Connection, traces: dict[str, Trace], now: datetime) -> None:
    insert = upsert(connection.engine, table)
    changes = {name: insert.excluded[name] for name in ("heard_at", "run_id", "kind", "spans")}
    rows = [
        {"id": id, "heard_at": now, "spans": to_json([*trace.spans.values()]).decode()}
        | dict(zip(("run_id", "kind"), trace.run or (None, None), strict=True))
        for id, trace in traces.items()
    ]
    connection.execute(insert.on_conflict_do_update(index_elements=[c.id], set_=changes), rows)


def prune(connection: Connection, runless_before: datetime) -> None:
    """A trace lasts as long as its run: without its earlier spans, a late one would rewrite the run."""
    has_run = select(runs.c.id).where(runs.c.id == c.run_id, runs.c.kind == c.kind).exists()
    runless = and_(c.run_id.is_(None), c.heard_at < runless_before)
    connection.execute(delete(table).where(or_(runless, and_(c.run_id.is_not(None), ~has_run))))
