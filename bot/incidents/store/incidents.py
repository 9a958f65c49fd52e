"""Incidents, and when each is next due an update."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import (
    JSON,
    Column,
    ColumnElement,
    Connection,
    Engine,
    Integer,
    Row,
    String,
    Table,
    Text,
    bindparam,
    func,
    or_,
    select,
    update,
)

from bot.db.schema import Utc, exclusively, metadata, upsert
from core.common.errors import Refused
from core.common.model import Labels
from core.incidents.incident import CATCH_ALL, Incident, Progress, subject_key

_GROUPING_LOCK = 0x67726F75  # any number that all replicas agree on

table = Table(
    "incidents",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("service", String, nullable=False, index=True),
    Column("slo", String),
    Column("group", JSON, nullable=False),
    Column("current", String, unique=True),  # names its SLO while current, so each SLO has one at most
    Column("opened_at", Utc, nullable=False, index=True),
    Column("title", Text),
    Column("opened_by", String),
    Column("runs", JSON, nullable=False, default=()),
    Column("storm_id", Integer, index=True),
    Column("closed_at", Utc),
    Column("closed_as", String),
    Column("progress", JSON, nullable=False, default={}),
    Column("due_at", Utc, index=True),
    Column("part_of", Integer, index=True),
)
c = table.c
# Building a query takes longer than running it, so the frequent ones are built once.
_ALL = select(table).order_by(c.id)
_BY_ID = _ALL.where(c.id == bindparam("id"))
_PARTS = _ALL.where(c.part_of == bindparam("lead_id"))
_CHANGE = update(table).where(c.id.in_(bindparam("ids")))


def current(db: Engine, service: str, slo: str | None, group: Labels) -> Incident | None:
    return next(iter(_where(db, c.current == _key(service, slo, group))), None)


def open(db: Engine, service: str, slo: str | None, group: Labels, at: datetime, **more: Any) -> Incident:
    """The SLO's current incident, which is new unless someone else got there first."""
    row = {"service": service, "slo": slo, "group": group, "opened_at": at, "due_at": at} | more
    with db.begin() as connection:
        connection.execute(
            upsert(db, table).on_conflict_do_nothing(), row | {"current": _key(service, slo, group)}
        )
    [incident] = _where(db, c.current == _key(service, slo, group))
    return incident


def get(db: Engine, id: int) -> Incident:
    with db.connect() as connection:
        if row := connection.execute(_BY_ID, {"id": id}).first():
            return _incident(row)
    raise Refused(f"There is no INC-{id}.")


def all_current(db: Engine) -> list[Incident]:
    return _where(db, c.current.is_not(None))


def current_around(db: Engine, incident: Incident) -> list[Incident]:
    """The current incidents that decide where this one belongs. A fleet's would be slow to read each time."""
    if incident.is_caller:
        return _where(db, c.current.is_not(None), or_(c.part_of.is_(None), c.service == incident.origin))
    own = select(c.id).where(c.service == incident.service, c.current.is_not(None))
    return _where(db, c.current.is_not(None), or_(c.id.in_(own), c.part_of.in_(own)))


def lead(db: Engine, id: int) -> Incident:
    """The incident whose card shows that one."""
    incident = get(db, id)
    return get(db, incident.part_of) if incident.part_of else incident


def parts(db: Engine, lead_id: int) -> list[Incident]:
    with db.connect() as connection:
        return [_incident(row) for row in connection.execute(_PARTS, {"lead_id": lead_id})]


def unclosed(db: Engine, with_parts: bool = False) -> list[Incident]:
    return _where(db, c.closed_at.is_(None), *([] if with_parts else [c.part_of.is_(None)]))


def unclosed_of(db: Engine, service: str) -> list[Incident]:
    return _where(db, c.closed_at.is_(None), c.service == service)


def closed_with_a_rule(db: Engine) -> list[int]:
    """The ids of those incidents and of their parts, whose bundles their cards show."""
    leads = select(c.id).where(c.closed_as == "rule")
    return [incident.id for incident in _where(db, or_(c.id.in_(leads), c.part_of.in_(leads)))]


def since(db: Engine, at: datetime, service: str | None = None) -> list[Incident]:
    return _where(db, c.opened_at >= at, *([c.service == service] if service else []))


def of_storm(db: Engine, storm_id: int) -> list[Incident]:
    return _where(db, c.storm_id == storm_id)


def paging_in_storm_before(db: Engine, member: Incident) -> list[str]:
    """The services of the older members that page."""
    pages = c.progress["severity"].as_string() == "page", c.progress["phase"].as_string() == "firing"
    query = select(c.service).where(
        c.storm_id == member.storm_id, c.id < member.id, c.part_of.is_(None), *pages
    )
    with db.connect() as connection:
        return list(connection.scalars(query))


def with_an_slo(db: Engine, ids: Sequence[int]) -> list[int]:
    return [incident.id for incident in _where(db, c.id.in_(ids), c.slo.is_not(None))]


def alerting_services(db: Engine) -> set[str]:
    # An incident that has not been triaged yet has no phase, and has only just fired.
    alerting = func.coalesce(c.progress["phase"].as_string(), "firing").in_(("firing", "silenced"))
    query = select(c.service).where(c.current.is_not(None), c.service != CATCH_ALL, alerting)
    with db.connect() as connection:
        return set(connection.scalars(query))


def change(db: Engine, ids: Sequence[int], **columns: Any) -> None:
    with db.begin() as connection:
        connection.execute(_CHANGE, {"ids": [*ids], **columns})


def save_progress(db: Engine, id: int, progress: Progress, retired: bool = False) -> None:
    """Once it is `retired`, new alerts open another incident."""
    change(db, [id], progress=progress.model_dump(mode="json"), **({"current": None} if retired else {}))


def close(db: Engine, id: int, at: datetime, how: str) -> None:
    """Its parts close with it."""
    closed = update(table).values(closed_at=at, current=None, due_at=at)
    with exclusively(db, _GROUPING_LOCK) as connection:
        connection.execute(closed.where(c.id == id).values(closed_as=how))
        connection.execute(closed.where(c.part_of == id, c.closed_at.is_(None)).values(closed_as="duplicate"))


def move(db: Engine, incident: Incident, choose: Callable[[list[Incident]], Incident | None]) -> int:
    """Put an incident and its parts under the lead that is chosen from all that are current. Returns its id.

    One replica chooses at a time, so two incidents never become parts of each other.
    """
    with exclusively(db, _GROUPING_LOCK) as connection:
        lead_id = (choose(_read(connection, c.current.is_not(None))) or incident).id
        if lead_id == incident.id:
            connection.execute(update(table).where(c.id == incident.id).values(part_of=None))
        else:
            moving = or_(c.id == incident.id, c.part_of == incident.id)
            connection.execute(update(table).where(moving).values(part_of=lead_id))
    return lead_id


def join_storms(
    db: Engine, now: datetime, gather: Callable[[list[Incident]], Mapping[int, Sequence[Incident]]]
) -> Mapping[int, Sequence[Incident]]:
    """Store the storms that `gather` forms. One replica does so at a time, so none is formed twice."""
    with exclusively(db, _GROUPING_LOCK) as connection:
        joining = gather(_read(connection, c.current.is_not(None)))
        for storm_id, members in joining.items():
            ids = [member.id for member in members]
            connection.execute(update(table).where(c.id.in_(ids)).values(storm_id=storm_id, due_at=now))
    return joining


def claim_due(db: Engine, now: datetime, again: datetime, most: int) -> list[int]:
    """The ids of incidents due an update. Each falls due `again`, unless its update calls `reschedule`."""
    with db.connect() as connection:
        ids = list(connection.scalars(select(c.id).where(c.due_at <= now).order_by(c.due_at).limit(most)))
    if ids:
        change(db, ids, due_at=again)
    return ids


def bring_forward(db: Engine, now: datetime) -> None:
    """Make every update that is due later due now."""
    with db.begin() as connection:
        connection.execute(update(table).where(c.due_at > now).values(due_at=now))


def reschedule(db: Engine, id: int, was: datetime, due: datetime | None) -> None:
    """Does nothing if something has asked for another update since `was` was set."""
    with db.begin() as connection:
        connection.execute(update(table).where(c.id == id, c.due_at == was).values(due_at=due))


def _key(service: str, slo: str | None, group: Labels) -> str:
    return hashlib.sha256(subject_key(service, slo, group).encode()).hexdigest()


def _where(db: Engine, *conditions: ColumnElement[bool]) -> list[Incident]:
    with db.connect() as connection:
        return _read(connection, *conditions)


def _read(connection: Connection, *conditions: ColumnElement[bool]) -> list[Incident]:
    return [_incident(row) for row in connection.execute(_ALL.where(*conditions))]


def _incident(row: Row[Any]) -> Incident:
    return Incident.from_stored(row._asdict() | {"current": row.current is not None})
