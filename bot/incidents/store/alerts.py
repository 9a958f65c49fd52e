"""The inbox: every alert, stored before it is acknowledged."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    ColumnElement,
    Engine,
    Insert,
    Integer,
    Row,
    String,
    Table,
    and_,
    bindparam,
    case,
    delete,
    false,
    func,
    null,
    or_,
    select,
    update,
)

from bot.db.schema import Utc, metadata, upsert
from bot.incidents.store import incidents
from core.common.model import MINUTE
from core.incidents.alert import Alert

# With several Alertmanagers, `firing` can arrive seconds after `resolved`. Much later, it is a real re-fire.
_OUT_OF_ORDER = 10 * MINUTE
_IN_COLUMNS = {"source", "receiver", "starts_at", "heard_at", "ended_at", "silenced_until"}

table = Table(
    "alerts",
    metadata,
    Column("key", String, primary_key=True),
    Column("body", JSON, nullable=False),
    Column("source", String, nullable=False, index=True),
    Column("receiver", String),
    Column("starts_at", Utc, nullable=False),
    Column("heard_at", Utc, nullable=False),
    Column("ended_at", Utc),
    Column("silenced_until", Utc),
    Column("chosen_slo", JSON(none_as_null=True)),
    Column("incident_id", Integer, index=True),
    Column("unread", Integer, nullable=False, index=True),  # counts changes, so none is lost while filing
    Column("is_page", Boolean, nullable=False, server_default=false()),
)
c = table.c


class Unread(NamedTuple):
    key: str
    alert: Alert
    incident_id: int | None
    chosen_slo: list[Any] | None  # service, name and group
    changes: int


def store(db: Engine, alerts: Sequence[Alert]) -> None:
    rows = {alert.key: _row(alert) for alert in sorted(alerts, key=lambda a: (a.key, bool(a.ended_at)))}
    if rows:
        with db.begin() as connection:
            connection.execute(_storing(db), [*rows.values()])


@lru_cache(1)  # building it takes longer than running it
def _storing(db: Engine) -> Insert:
    insert = upsert(db, table)
    new = insert.excluded
    after_its_end = and_(new.ended_at.is_(None), c.ended_at.is_not(None))
    refired = and_(after_its_end, c.heard_at < bindparam("refired_if_heard_before", type_=Utc))
    changes = {
        "heard_at": case((refired, new.heard_at), (after_its_end, c.heard_at), else_=new.heard_at),
        "starts_at": case((refired, new.heard_at), else_=c.starts_at),
        "ended_at": case((refired, null()), else_=func.coalesce(c.ended_at, new.ended_at)),
        "incident_id": case((refired, null()), else_=c.incident_id),
        "silenced_until": func.coalesce(new.silenced_until, c.silenced_until),
        "receiver": func.coalesce(new.receiver, c.receiver),
        "unread": c.unread + 1,
    }
    return insert.on_conflict_do_update(index_elements=[c.key], set_=changes)


def unread(db: Engine, most: int) -> list[Unread]:
    """In the order in which they began. If there are too many, tickets are left out before pages."""
    query = select(table).where(c.unread > 0).order_by(c.is_page.desc(), c.starts_at, c.key).limit(most)
    with db.connect() as connection:
        rows = sorted(connection.execute(query), key=lambda row: (row.starts_at, row.key))
    return [Unread(row.key, _alert(row), row.incident_id, row.chosen_slo, row.unread) for row in rows]


def has_unread_page(db: Engine) -> bool:
    with db.connect() as connection:
        return connection.scalar(select(c.key).where(c.unread > 0, c.is_page).limit(1)) is not None


def file(db: Engine, read: Mapping[int, Sequence[Unread]]) -> None:
    """Mark alerts as read, each under its incident."""
    rows = [
        {"of": alert.key, "to": id, "seen": alert.changes} for id, batch in read.items() for alert in batch
    ]
    mark = update(table).where(c.key == bindparam("of"))
    if rows:
        with db.begin() as connection:
            marked = mark.values(incident_id=bindparam("to"), unread=c.unread - bindparam("seen"))
            connection.execute(marked, sorted(rows, key=lambda row: str(row["of"])))


def unread_since(db: Engine) -> datetime | None:
    with db.connect() as connection:
        at: datetime | None = connection.scalar(select(func.min(c.heard_at)).where(c.unread > 0))
    return at


def change(db: Engine, key: str, **columns: Any) -> None:
    with db.begin() as connection:
        connection.execute(update(table).where(c.key == key).values(unread=c.unread + 1, **columns))


def confirm_firing(db: Engine, keys: Sequence[str], at: datetime) -> None:
    with db.begin() as connection:
        connection.execute(update(table).where(c.key.in_(keys), c.ended_at.is_(None)).values(heard_at=at))


def presume_ended(db: Engine, key: str, at: datetime) -> None:
    """No `resolved` arrived, so `heard_at` is set back: a later `firing` is then believed at once."""
    change(db, key, ended_at=at, heard_at=at - _OUT_OF_ORDER)


def release(
    db: Engine, incident_id: int, alerts: Sequence[Alert], to: int | None = None, **columns: Any
) -> None:
    """Put firing alerts back in the inbox, to be filed afresh or under the incident `to`."""
    wanted = {alert.key for alert in alerts}
    keys = [key for key, alert in unended(db, c.incident_id == incident_id).items() if alert.key in wanted]
    unfiled = {"incident_id": to, "chosen_slo": None, "unread": c.unread + 1}
    with db.begin() as connection:
        connection.execute(update(table).where(c.key.in_(keys)).values(**unfiled, **columns))


def get(db: Engine, key: str) -> Alert:
    with db.connect() as connection:
        return _alert(connection.execute(select(table).where(c.key == key)).one())


def of_incident(db: Engine, incident_id: int) -> list[Alert]:
    """An incident's alerts, with those of its parts."""
    with db.connect() as connection:
        query = select(table).where(is_of(incident_id)).order_by(c.starts_at, c.key)
        return [_alert(row) for row in connection.execute(query)]


def is_of(incident_id: int) -> ColumnElement[bool]:
    itself_or_part = or_(incidents.c.id == incident_id, incidents.c.part_of == incident_id)
    return c.incident_id.in_(select(incidents.c.id).where(itself_or_part))


def by_incident(db: Engine, incident_ids: Sequence[int]) -> dict[int, list[Alert]]:
    filed: dict[int, list[Alert]] = {id: [] for id in incident_ids}
    with db.connect() as connection:
        query = select(table).where(c.incident_id.in_(incident_ids)).order_by(c.starts_at, c.key)
        for row in connection.execute(query):
            filed[row.incident_id].append(_alert(row))
    return filed


def unended(db: Engine, *only: ColumnElement[bool]) -> dict[str, Alert]:
    with db.connect() as connection:
        rows = connection.execute(select(table).where(c.ended_at.is_(None), *only).order_by(c.starts_at))
        return {row.key: _alert(row) for row in rows}


def still_silenced(db: Engine, now: datetime, incident_ids: Sequence[int]) -> set[str]:
    """The fingerprints of these incidents' alerts whose silence has time left, cleared ones too."""
    with db.connect() as connection:
        rows = connection.execute(select(table).where(c.silenced_until > now))
        return {_alert(row).fingerprint for row in rows if row.incident_id in incident_ids}


def receivers(db: Engine) -> set[str]:
    with db.connect() as connection:
        return set(filter(None, connection.scalars(select(c.receiver).distinct())))


def prune(db: Engine, before: datetime, open_incidents: Sequence[int]) -> None:
    with db.begin() as connection:
        old = and_(c.heard_at < before, c.unread == 0, c.incident_id.not_in(open_incidents))
        connection.execute(delete(table).where(old))


def _row(alert: Alert) -> dict[str, Any]:
    # The sender's clock may run ahead of ours. The key keeps its own time, so that repeats still match.
    columns = alert.model_dump(include=_IN_COLUMNS) | {"starts_at": min(alert.starts_at, alert.heard_at)}
    columns["refired_if_heard_before"] = alert.heard_at - _OUT_OF_ORDER
    columns["is_page"] = alert.severity == "page"
    return columns | {"key": alert.key, "body": alert.model_dump(exclude=_IN_COLUMNS), "unread": 1}


def _alert(row: Row[Any]) -> Alert:
    return Alert.from_stored(row.body | {name: getattr(row, name) for name in _IN_COLUMNS})
