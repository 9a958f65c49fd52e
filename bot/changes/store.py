"""Deploys and other changes as each source gave them, and when each source was last consulted."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Boolean, Column, Engine, String, Table, Text, bindparam, func, select

from bot.db.schema import Utc, metadata, upsert
from core.changes.change import AnyChange, Change
from core.changes.deploy import UNCONFIRMED, Deploy

MOST = 1000  # of one service, in one read

deploys = Table(
    "deploys",
    metadata,
    Column("service", String(200), primary_key=True),
    Column("deployed_at", Utc, primary_key=True),
    Column("version", String(200), primary_key=True),
    Column("source", String(20), primary_key=True),
    Column("place", String, primary_key=True),
    Column("author", Text),
    Column("url", Text),
    Column("replaces", Text),
    Column("failed", Boolean),
)
changes = Table(
    "changes",
    metadata,
    Column("service", String(200), primary_key=True),
    Column("at", Utc, primary_key=True),
    Column("kind", String(40), primary_key=True),
    Column("name", String(200), primary_key=True),
    Column("source", String(20), primary_key=True),
    Column("author", Text),
    Column("url", Text),
    Column("enabled", Boolean),
)
looks = Table(
    "deploy_looks",
    metadata,
    Column("service", String(200), primary_key=True),
    Column("place", String(20), primary_key=True),
    Column("at", Utc, nullable=False),
    Column("saw", String(32), nullable=False),
)

# A page runs these for each service, and building them takes longer than running them.
_SERVICE = bindparam("service", type_=String)
_START = bindparam("start", type_=Utc)
_END = bindparam("end", type_=Utc)
_CHANGES_BETWEEN = (
    select(changes)
    .where(changes.c.service == _SERVICE, changes.c.at.between(_START, _END))
    .order_by(changes.c.at.desc())
    .limit(MOST)
)
_LAST_BEFORE = (
    select(func.max(deploys.c.deployed_at))
    .where(deploys.c.service == _SERVICE, deploys.c.deployed_at < _START, deploys.c.source != UNCONFIRMED)
    .scalar_subquery()
)
_DEPLOYS_BETWEEN = (
    select(deploys)
    .where(
        deploys.c.service == _SERVICE,
        deploys.c.deployed_at.between(func.coalesce(_LAST_BEFORE, _START), _END),
    )
    .order_by(deploys.c.deployed_at.desc())
    .limit(MOST)
)


class Look(NamedTuple):
    at: datetime
    saw: str  # a digest of the versions that were running


def save(db: Engine, log: Sequence[AnyChange]) -> None:
    """Store each change once. A repeat may add or correct its author or link."""
    with db.begin() as connection:
        for table, model in ((deploys, Deploy), (changes, Change)):
            insert = upsert(db, table)
            optional = [column for column in table.c if not column.primary_key]
            filled = {column.name: func.coalesce(insert.excluded[column.name], column) for column in optional}
            rows = [
                change.model_dump(include=set(table.c.keys())) for change in log if isinstance(change, model)
            ]
            if rows:
                connection.execute(
                    insert.on_conflict_do_update(index_elements=table.primary_key, set_=filled), rows
                )


def log_between(db: Engine, service: str, start: datetime, end: datetime) -> list[AnyChange]:
    with db.connect() as connection:
        rows = connection.execute(_CHANGES_BETWEEN, {"service": service, "start": start, "end": end}).all()
    return [*between(db, service, start, end), *(Change(**row._asdict()) for row in rows)]


def between(db: Engine, service: str, start: datetime, end: datetime) -> list[Deploy]:
    """Deploys, the latest first. The last before `start` gives the first a version to roll back to."""
    with db.connect() as connection:
        rows = connection.execute(_DEPLOYS_BETWEEN, {"service": service, "start": start, "end": end}).all()
    return [Deploy(**row._asdict()) for row in rows]


def changed_services(db: Engine, start: datetime, end: datetime) -> set[str]:
    deployed = select(deploys.c.service).where(deploys.c.deployed_at.between(start, end))
    changed = select(changes.c.service).where(changes.c.at.between(start, end))
    with db.connect() as connection:
        return set(connection.scalars(deployed.union(changed)))


def last_look(db: Engine, service: str, place: str) -> Look | None:
    query = select(looks.c.at, looks.c.saw).where(looks.c.service == service, looks.c.place == place)
    with db.connect() as connection:
        row = connection.execute(query).first()
    return Look(*row) if row else None


def looked_since(db: Engine, place: str, since: datetime, until: datetime) -> set[str]:
    query = select(looks.c.service).where(looks.c.place == place, looks.c.at.between(since, until))
    with db.connect() as connection:
        return set(connection.scalars(query))


def renew_looks(db: Engine, services: Collection[str], place: str, at: datetime) -> None:
    """What the last look saw of these services still holds."""
    with db.begin() as connection:
        connection.execute(
            looks.update().where(looks.c.place == place, looks.c.service.in_(services)), {"at": at}
        )


def note_look(db: Engine, service: str, place: str, look: Look) -> None:
    insert = upsert(db, looks).values(service=service, place=place, **look._asdict())
    with db.begin() as connection:
        connection.execute(
            insert.on_conflict_do_update(index_elements=looks.primary_key, set_=look._asdict())
        )
