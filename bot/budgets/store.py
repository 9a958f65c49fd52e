"""Each SLI's event counts, in pages of 120 hours or minutes, so that a month is a dozen rows."""

import time
from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache

import numpy as np
from sqlalchemy import (
    BigInteger,
    Column,
    Engine,
    Executable,
    Insert,
    Integer,
    LargeBinary,
    String,
    Table,
    bindparam,
    func,
    select,
)

from bot.db.schema import metadata, upsert
from core.budgets.history import (
    HOUR,
    KEY_PREFIX,
    MINUTE,
    PAGE,
    READ_AT,
    Pages,
    Range,
    blank,
    newest,
    outage_hours,
)

table = Table(
    "ledger",
    metadata,
    Column("sli", String(32), primary_key=True),
    Column("width", Integer, primary_key=True),  # of a cell, in seconds
    Column("page", BigInteger, primary_key=True),  # counted from the epoch
    Column("cells", LargeBinary, nullable=False),  # little-endian doubles: totals, bad counts, times read
)
_HOURS_A_PAGE = PAGE * MINUTE // HOUR  # of minutes
_page_end = (table.c.page + 1) * table.c.width * PAGE
# Building a query takes longer than running it, so the frequent ones are built once.
_OF_PREFIXES = select(table).where(
    table.c.sli.between(bindparam("first"), bindparam("last")),  # so that the index is used
    func.substr(table.c.sli, 1, KEY_PREFIX).in_(bindparam("prefixes")),
    _page_end > bindparam("since"),
)
_OF_KEY = select(table).where(table.c.sli == bindparam("key"), table.c.page.in_(bindparam("numbers")))


def load(db: Engine, keys: Collection[str], since: float) -> dict[str, Pages]:
    """These keys' pages, and those of the same SLIs at other addresses."""
    prefixes = sorted({key[:KEY_PREFIX] for key in keys}) or [""]
    first, last = prefixes[0], prefixes[-1].ljust(32, "f")
    return _load(db, _OF_PREFIXES, first=first, last=last, prefixes=prefixes, since=int(since))


def save(db: Engine, key: str, pages: Pages, clock_offset: float = 0) -> None:
    """The later reading of each cell wins. If two writers race, what one loses is due to be read again."""
    if not pages:
        return
    stored = _load(db, _OF_KEY, key=key, numbers=[*{number for _, number in pages}])[key]
    rows, now = [], time.time() + clock_offset
    for (width, number), page in sorted(pages.items()):
        # A triage asked about the future found nothing there, which must not be taken for a fact later.
        over = Range(width, number * PAGE, (number + 1) * PAGE).edges[1:] <= now
        page = np.where(over, page, blank())
        page[READ_AT] = page[READ_AT].clip(max=now)
        cells = newest(page, stored.get((width, number), page)).astype("<f8").tobytes()
        rows.append({"sli": key, "width": width, "page": number, "cells": cells})
    with db.begin() as connection:
        connection.execute(_saving(db), rows)


@lru_cache(1)  # building it takes longer than running it
def _saving(db: Engine) -> Insert:
    insert = upsert(db, table)
    return insert.on_conflict_do_update(
        index_elements=table.primary_key, set_={"cells": insert.excluded.cells}
    )


def prune(db: Engine, hours_before: float, minutes_before: float, spared_hours: Collection[int]) -> None:
    """The minutes of an outage are kept too: it may yet be declared maintenance, to the minute."""
    old_minutes = (table.c.width == MINUTE) & (_page_end < int(minutes_before))
    unspared = old_minutes & table.c.page.not_in({hour // _HOURS_A_PAGE for hour in spared_hours})
    with db.begin() as connection:
        connection.execute(table.delete().where(_page_end < int(hours_before)))
        stale = connection.execute(select(table.c.sli, table.c.page).where(unspared)).all()
    hours = _load(db, select(table).where(table.c.width == HOUR))
    outages = {key: {hour // _HOURS_A_PAGE for hour in outage_hours(pages)} for key, pages in hours.items()}
    rows = [{"key": key, "number": number} for key, number in stale if number not in outages.get(key, ())]
    one_page = old_minutes & (table.c.sli == bindparam("key")) & (table.c.page == bindparam("number"))
    if rows:
        with db.begin() as connection:
            connection.execute(table.delete().where(one_page), rows)


def _load(db: Engine, query: Executable, **parameters: object) -> dict[str, Pages]:
    by_key: dict[str, Pages] = defaultdict(dict)
    with db.connect() as connection:
        for key, width, number, cells in connection.execute(query, parameters):
            by_key[key][width, number] = np.frombuffer(cells, "<f8").reshape(3, PAGE)
    return by_key
