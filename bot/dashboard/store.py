"""Questions that only the dashboard asks: a page of rows, or the bare times to mark on a chart."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Engine, func, select

from bot.incidents.store import incidents
from core.common.model import Labels
from core.incidents.incident import Incident

Key = tuple[str, str | None]
IncidentSpan = tuple[int, datetime, datetime | None]  # its card's id, start, and end if it is over


def spans(
    db: Engine, since: datetime, services: Collection[str]
) -> dict[Key, list[tuple[Labels, IncidentSpan]]]:
    """The group and span of each incident that is open or was opened since then, by service and SLO."""
    c, by_slo = incidents.c, defaultdict(list)
    times = (c.progress[name].as_string() for name in ("began_at", "quiet_since"))
    lead_id = func.coalesce(c.part_of, c.id)
    query = select(lead_id, c.service, c.slo, c.group, c.opened_at, c.closed_at, *times).where(
        (c.opened_at >= since) | c.closed_at.is_(None), c.service.in_(services)
    )
    with db.connect() as connection:
        for id, name, slo, group, opened, closed, began, quiet in connection.execute(query):
            start = datetime.fromisoformat(began) if began else opened
            end = datetime.fromisoformat(quiet) if quiet else closed
            by_slo[name, slo].append((group, (id, start, end)))
    return by_slo


def closed_incidents(db: Engine, skip: int, most: int) -> list[Incident]:
    """The latest first."""
    c = incidents.c
    query = (
        select(c.id)
        .where(c.closed_at.is_not(None), c.part_of.is_(None))
        .order_by(c.opened_at.desc(), c.id.desc())
    )
    with db.connect() as connection:
        ids = connection.scalars(query.offset(skip).limit(most)).all()
    return [incidents.get(db, id) for id in ids]
