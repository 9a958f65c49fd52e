"""Sorts an import of any size in a temporary file, and hands it back in batches."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing

from pydantic_core import to_json

_BATCH_BYTES = 4 * 2**20
_SORT = """
    CREATE TABLE sorted AS SELECT rowid AS place FROM arrived
    ORDER BY min(rank) OVER (PARTITION BY key), key, rowid
"""
_READ = "SELECT key, item FROM sorted CROSS JOIN arrived ON arrived.rowid = place ORDER BY sorted.rowid"


def sorted_batches(items: Iterable[tuple[str, int, object]], most_keys: int) -> Iterator[bytes]:
    """Takes (key, rank, item) triples, and gives JSON lists of the items.

    Items with the same key share a batch. Keys come in the order of their lowest rank.
    """
    with closing(sqlite3.connect("")) as db:  # a temporary file, which SQLite removes
        db.execute("CREATE TABLE arrived (key, rank, item)")
        rows = ((key, rank, to_json(item)) for key, rank, item in items)
        db.executemany("INSERT INTO arrived VALUES (?, ?, ?)", rows)
        db.execute(_SORT)
        batch: list[bytes] = []
        size, keys, last_key = 0, 0, None
        for key, item in db.execute(_READ):
            if key != last_key and (size > _BATCH_BYTES or keys == most_keys):
                yield b"[%b]" % b",".join(batch)
                batch, size, keys = [], 0, 0
            batch.append(item)
            size, keys, last_key = size + len(item), keys + (key != last_key), key
        yield b"[%b]" % b",".join(batch)
