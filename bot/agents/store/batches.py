"""Working on rows a batch at a time, and finding the rows that were written under an older config."""

import hashlib
import json
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Engine, Table, select

from bot.db.schema import exclusively, upsert

T = TypeVar("T")
_LOCK = 0x72756E73  # "runs" in ASCII


def in_batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def writing(db: Engine) -> AbstractContextManager[Connection]:
    """One writer of runs at a time, across processes: every write merges with what it has just read."""
    return exclusively(db, _LOCK)


def write(connection: Connection, table: Table, rows: Sequence[dict[str, Any]], plain: bool = False) -> None:
    """Columns that the rows leave out keep their values. `plain` rows hold only text and numbers."""
    if not rows:
        return
    insert, key = upsert(connection.engine, table), table.primary_key.columns
    changes = {name: insert.excluded[name] for name in rows[0] if name not in key}
    insert = insert.on_conflict_do_update(index_elements=[*key], set_=changes)
    if plain and connection.dialect.name == "sqlite":
        # SQLAlchemy takes longer to process each parameter than SQLite takes to store it.
        compiled = insert.compile(connection, column_keys=[*rows[0]])
        connection.exec_driver_sql(str(compiled), [*map(itemgetter(*compiled.positiontup or ()), rows)])
    else:
        connection.execute(insert, rows)


@lru_cache(maxsize=1024)
def config_digest(*settings: Hashable) -> str:
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:10]


def stale(
    db: Engine,
    id: ColumnElement[str],
    made_by: ColumnElement[str],
    current: str,
    size: int,
    *among: ColumnElement[bool],
) -> Iterator[Sequence[str]]:
    """Batches of the ids whose digest is not the current one."""
    # `<` and `>` can seek in the index, where `!=` would scan all of it.
    for other in (made_by < current, made_by > current):
        with db.connect() as connection:
            ids = connection.scalars(select(id).where(other, *among)).all()
        yield from in_batches(ids, size)
