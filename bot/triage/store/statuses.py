"""How each budget stood when its history was last refreshed, so that listing hundreds takes one query."""

import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from hashlib import sha256

from sqlalchemy import Column, Double, Engine, Insert, String, Table, Text, select

from bot.db.schema import metadata, upsert
from core.budgets.burn import BurnDown
from core.common.model import Model
from core.slo import selectors
from core.slo.slo import Slo
from core.triage.evidence import Evidence

table = Table(
    "standings",
    metadata,
    Column("slo", String(64), primary_key=True),  # a hash of all its settings, its group included
    Column("at", Double, nullable=False),
    Column("summary", Text, nullable=False),
    Column("service", Text),
    Column("failing_since", Double),  # when its present errors rose; null if it has none
)
_FRESH = 90  # seconds


class Summary(Model):
    slo: Slo
    evidence: Evidence
    burn_down: BurnDown | None = None
    groups: int = 0  # how many the whole SLO has, read or not

    def is_of(self, slo: Slo) -> bool:
        """Whether it was made with this SLO's present settings, for the whole or for a group."""
        return self.slo == selectors.narrow(slo, self.slo.group)

    @property
    def failing_since(self) -> datetime | None:
        evidence = self.evidence
        return evidence.budget.pace_since if evidence.is_failing and evidence.budget else None

    @property
    def read_at(self) -> datetime:
        """By burnbot's clock."""
        return self.evidence.at - timedelta(seconds=self.evidence.clock_offset)


def save(db: Engine, summary: Summary) -> None:
    """A summary never replaces a later one. One about the future is dated now."""
    at = min(summary.read_at.timestamp(), time.time())
    row = {
        "slo": _key(summary.slo),
        "at": at,
        "summary": summary.model_dump_json(exclude_defaults=True),
        "service": summary.slo.service,
        "failing_since": summary.failing_since and summary.failing_since.timestamp(),
    }
    with db.begin() as connection:
        connection.execute(_saving(db), row)


@lru_cache(1)  # building it takes longer than running it
def _saving(db: Engine) -> Insert:
    insert = upsert(db, table)
    new = insert.excluded
    changed = {column.name: column for column in new if column.name != "slo"}
    return insert.on_conflict_do_update(index_elements=["slo"], set_=changed, where=table.c.at <= new.at)


def by_slo(db: Engine) -> dict[tuple[str, str], list[Summary]]:
    """By service and SLO name."""
    summaries = defaultdict(list)
    with db.connect() as connection:
        bodies = connection.scalars(select(table.c.summary)).all()
    for body in bodies:
        summary = Summary.from_stored(body)
        summaries[summary.slo.service, summary.slo.name].append(summary)
    return summaries


def failing_since(db: Engine, since: datetime, now: datetime) -> set[str]:
    """The services whose errors rose after then, and were going on when they were lately read."""
    is_fresh = table.c.at > min(now.timestamp(), time.time()) - _FRESH
    query = select(table.c.service).where(is_fresh, table.c.failing_since >= since.timestamp())
    with db.connect() as connection:
        return set(connection.scalars(query))


def saved_at(db: Engine, slos: Sequence[Slo]) -> list[float]:
    """0 for an SLO that has no summary."""
    with db.connect() as connection:
        times = dict(connection.execute(select(table.c.slo, table.c.at)).all())
    return [times.get(_key(slo), 0) for slo in slos]


def prune(db: Engine, before: float) -> None:
    with db.begin() as connection:
        connection.execute(table.delete().where(table.c.at < before))


def _key(slo: Slo) -> str:
    return sha256(slo.model_dump_json().encode()).hexdigest()
