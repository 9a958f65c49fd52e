"""What happened in each incident, and who did it."""

from sqlalchemy import Column, Engine, Integer, String, Table, Text, UniqueConstraint, select

from bot.db.schema import Utc, metadata, upsert
from core.incidents.incident import Event

table = Table(
    "timeline",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("incident_id", Integer, nullable=False),
    Column("key", String, nullable=False),
    Column("at", Utc, nullable=False),
    Column("kind", String, nullable=False, index=True),
    Column("text", Text, nullable=False),
    Column("who", String),
    Column("url", Text),
    Column("detail", Text, nullable=False, server_default=""),
    UniqueConstraint("incident_id", "key"),
)
c = table.c
_EVENT = [c[name] for name in Event.model_fields]


def add(db: Engine, incident_id: int, events: dict[str, Event]) -> None:
    """An event whose key is already there is left out, so a job can be repeated."""
    rows = [{"incident_id": incident_id, "key": key} | event.model_dump() for key, event in events.items()]
    if rows:
        with db.begin() as connection:
            connection.execute(upsert(db, table).on_conflict_do_nothing(), rows)


def of_incident(db: Engine, incident_id: int) -> list[Event]:
    with db.connect() as connection:
        rows = connection.execute(select(*_EVENT).where(c.incident_id == incident_id).order_by(c.at, c.id))
        return [Event(**row._asdict()) for row in rows]
