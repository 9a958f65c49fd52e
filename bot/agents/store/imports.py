"""Checked imports, kept in batches until each is stored, so that one that is cut short can be finished.

One transaction for a whole import would keep alerts waiting on SQLite.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Column, Double, Engine, Integer, String, Table, Text, delete, func, select, update

from bot.db.schema import metadata

# This row marks an import as wholly checked, and so is written last. Its body is the import's format.
_HEADER = -1

table = Table(
    "import_batches",
    metadata,
    Column("import_id", String, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("touched_at", Double, nullable=False),
    Column("body", Text, nullable=False),
)
c = table.c
Clock = Callable[[], datetime]


class Import(NamedTuple):
    id: str
    format: str


def add(db: Engine, format: str, batches: Iterable[bytes], now: Clock) -> Import:
    """If `batches` raises, nothing is kept."""
    id = uuid.uuid4().hex

    def insert(number: int, body: str) -> None:
        with db.begin() as connection:
            row = {"import_id": id, "number": number, "touched_at": now().timestamp(), "body": body}
            connection.execute(table.insert(), row)

    try:
        for number, batch in enumerate(batches):
            insert(number, batch.decode())
    except Exception:
        _discard(db, id)
        raise
    insert(_HEADER, format)
    return Import(id, format)


def take(db: Engine, id: str, now: Clock) -> Iterator[str]:
    """The batches that are left. Each is removed only when the next is asked for."""
    first = select(c.number, c.body).where(c.import_id == id, c.number > _HEADER).order_by(c.number).limit(1)
    header = update(table).where(c.import_id == id, c.number == _HEADER)
    while True:
        with db.connect() as connection:
            if not (batch := connection.execute(first).first()):
                break
        yield batch.body
        with db.begin() as connection:
            connection.execute(delete(table).where(c.import_id == id, c.number == batch.number))
            connection.execute(header.values(touched_at=now().timestamp()))
    _discard(db, id)


def unfinished(db: Engine, idle_since: datetime) -> list[Import]:
    headers = select(c.import_id, c.body).where(c.number == _HEADER, c.touched_at <= idle_since.timestamp())
    with db.connect() as connection:
        return [Import(*row) for row in connection.execute(headers.order_by(c.touched_at))]


def any_half_stored(db: Engine) -> bool:
    """Whether a checked import of several batches has some left. A single batch is stored all at once."""
    checked = select(c.import_id).where(c.number == _HEADER).correlate(None)
    with db.connect() as connection:
        return bool(
            connection.scalar(select(c.number).where(c.import_id.in_(checked), c.number > 0).limit(1))
        )


def discard_unchecked(db: Engine, idle_since: datetime) -> None:
    """The batches of imports that were cut short before all of their file had been checked."""
    abandoned = func.min(c.number) > _HEADER, func.max(c.touched_at) < idle_since.timestamp()
    with db.connect() as connection:
        ids = connection.scalars(select(c.import_id).group_by(c.import_id).having(*abandoned)).all()
    for id in ids:
        _discard(db, id)


def _discard(db: Engine, id: str) -> None:
    with db.begin() as connection:
        connection.execute(delete(table).where(c.import_id == id))
