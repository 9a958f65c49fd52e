"""Open the database and bring its schema up to date."""

import importlib
import pkgutil
from typing import Any

from sqlalchemy import Engine, create_engine, event, make_url

import bot.store
from bot.store.schema import metadata


def connect(address: str) -> Engine:
    url = make_url(address)
    if url.get_backend_name() == "sqlite":
        db = create_engine(url, connect_args={"timeout": 30}, max_overflow=-1)
        event.listen(db, "connect", _use_wal)
    else:
        db = create_engine(url.set(drivername="postgresql+psycopg"), pool_pre_ping=True)
    for module in pkgutil.iter_modules(bot.store.__path__):
        importlib.import_module(f"bot.store.{module.name}")
    metadata.create_all(db)
    return db


def _use_wal(connection: Any, _: object) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
