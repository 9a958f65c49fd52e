"""Each request to change the freeze file, and its pull request."""

from typing import Any

from sqlalchemy import Column, ColumnElement, Date, Engine, Integer, String, Table, Text, select, update

from bot.db.schema import Utc, metadata, upsert
from core.freezes.proposal import Proposal

table = Table(
    "freeze_proposals",
    metadata,
    Column("key", String, primary_key=True),
    Column("kind", String, nullable=False),
    Column("service", String, nullable=False),
    Column("pending", String, unique=True),  # the service's name while pending, so it has one at most
    Column("asked_at", Utc, nullable=False),
    Column("who", String),
    Column("name", String, nullable=False),
    Column("days", Integer),
    Column("until", Date),
    Column("note", Text, nullable=False),
    Column("incident_id", Integer),
    Column("state", String, nullable=False),
    Column("branch", String, nullable=False),
    Column("number", Integer),
    Column("url", Text),
    Column("trouble", Text),
    Column("mergeable_with", Integer),
)
c = table.c


def add(db: Engine, proposal: Proposal) -> Proposal:
    """Store a proposal and return it. If the service has a pending one, return that in its place."""
    row = proposal.model_dump() | {"pending": proposal.service}
    while not (stored := _where(db, c.key == proposal.key) or _where(db, c.pending == proposal.service)):
        with db.begin() as connection:
            connection.execute(upsert(db, table).values(row).on_conflict_do_nothing())
    return stored[0]


def get(db: Engine, key: str) -> Proposal:
    return _where(db, c.key == key)[0]


def pending(db: Engine) -> list[Proposal]:
    return _where(db, c.pending.is_not(None))


def pending_for(db: Engine, service: str) -> Proposal | None:
    return next(iter(_where(db, c.pending == service)), None)


def last_merged(db: Engine, service: str) -> Proposal | None:
    return next(reversed(_where(db, c.service == service, c.state == "merged")), None)


def change(db: Engine, proposal: Proposal, **columns: Any) -> Proposal:
    """Does nothing if its state has moved on since it was read."""
    if columns.get("state") in ("merged", "closed", "refused"):
        columns["pending"] = None
    with db.begin() as connection:
        connection.execute(
            update(table).where(c.key == proposal.key, c.state == proposal.state).values(columns)
        )
    return get(db, proposal.key)


def _where(db: Engine, *conditions: ColumnElement[bool]) -> list[Proposal]:
    query = select(*(c[name] for name in Proposal.model_fields)).where(*conditions).order_by(c.asked_at)
    with db.connect() as connection:
        return [Proposal(**row._asdict()) for row in connection.execute(query)]
