"""Open the database and bring its schema up to date."""

import sqlite3
from contextlib import suppress
from typing import Any

from sqlalchemy import Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DatabaseError

from bot.store import migrations
from core.errors import Refused, Unavailable


def connect(address: str) -> Engine:
    db = _engine(address)
    try:
        migrations.upgrade(db)
    except DatabaseError as error:
        raise Unavailable(f"Cannot open the database at {db.url}: {error.orig}") from None
    return db


def _engine(address: str) -> Engine:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = None
    if url and url.get_backend_name() == "sqlite" and url.database:
        db = create_engine(url, connect_args={"timeout": 30}, pool_size=10, max_overflow=-1)
        event.listen(db, "connect", _tune_sqlite)
        return db
    if url and url.get_backend_name() in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
        return create_engine(
            url, pool_pre_ping=True, pool_size=10, max_overflow=5, connect_args={"connect_timeout": 5}
        )
    raise Refused("BURNBOT_DATABASE_URL must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE.")


def _tune_sqlite(connection: Any, _: object) -> None:
    connection.execute("PRAGMA cache_size=-256")  # KiB for each connection; the system caches the file anyway
    # Switching takes a lock that SQLite does not wait for. Whoever holds it is making the same switch.
    with suppress(sqlite3.OperationalError):
        connection.execute("PRAGMA journal_mode=WAL")
