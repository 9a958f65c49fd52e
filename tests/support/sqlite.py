"""SQLite databases that have today's tables, without running the migrations for each."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.db.database import connect


def migrated_sqlite(file):
    """Creates that file, unless it is there, and returns its URL."""
    if not Path(file).exists():
        Path(file).write_bytes(_template())
    return f"sqlite:///{file}"


@cache
def _template():
    with TemporaryDirectory() as home:
        connect(f"sqlite:///{home}/template.db").dispose()
        return Path(home, "template.db").read_bytes()
