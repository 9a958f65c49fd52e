"""The freeze file as it was last read, and the log of all that was done about freezes."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Column, Engine, Integer, String, Table, Text, select, update

from bot.db.schema import Utc, metadata, upsert
from core.incidents.incident import Event

file = Table(
    "freeze_file",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),  # there is one row
    Column("text", Text),
    Column("version", Integer, nullable=False, default=0),
    Column("tried_at", Utc),
)
log = Table(
    "freeze_log",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("key", String, nullable=False, unique=True),
    Column("service", String, nullable=False),
    Column("at", Utc, nullable=False, index=True),
    Column("kind", String, nullable=False),
    Column("text", Text, nullable=False),
    Column("who", String),
    Column("url", Text),
    Column("detail", Text, nullable=False, server_default=""),
)


@dataclass(frozen=True)
class Seen:
    text: str | None = None  # None when there is no such file
    version: int = 0  # 0 until it has been read
    tried_at: datetime | None = None


def seen(db: Engine) -> Seen:
    with db.connect() as connection:
        return Seen(*connection.execute(select(file.c.text, file.c.version, file.c.tried_at)).first() or ())


def note_try(db: Engine, now: datetime) -> None:
    insert = upsert(db, file).values(id=1, tried_at=now)
    with db.begin() as connection:
        connection.execute(insert.on_conflict_do_update(index_elements=[file.c.id], set_={"tried_at": now}))


def save(db: Engine, before: Seen, text: str | None) -> None:
    """Does nothing if another reader has saved since `before`: its text may be the newer."""
    unchanged = update(file).where(file.c.version == before.version)
    with db.begin() as connection:
        connection.execute(unchanged.values(text=text, version=before.version + 1))


def add_event(db: Engine, key: str, service: str, event: Event) -> None:
    row = {"key": key, "service": service} | event.model_dump()
    with db.begin() as connection:
        connection.execute(upsert(db, log).values(row).on_conflict_do_nothing())


def has_event(db: Engine, key: str) -> bool:
    with db.connect() as connection:
        return connection.scalar(select(log.c.id).where(log.c.key == key)) is not None


def events(db: Engine, since: datetime, kind: str | None = None) -> list[tuple[str, Event]]:
    """Each with its service, oldest first."""
    query = select(log).where(log.c.at >= since, *([log.c.kind == kind] if kind else [])).order_by(log.c.id)
    with db.connect() as connection:
        rows = connection.execute(query).mappings()
        return [(row["service"], Event(**{name: row[name] for name in Event.model_fields})) for row in rows]
