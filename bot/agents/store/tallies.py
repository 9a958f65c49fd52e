"""Questions about many runs, which the database answers without handing the runs over."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Engine, Select, func, select

from bot.agents.store.runs import c, in_window, missed
from core.agents.agent import Agent
from core.agents.budget import RunTally, ToolMisses
from core.agents.cause import SETUP, Cell
from core.common.model import moment

_BUCKETS = 150
_MOST_FAULTS = 200


def by_outcome(db: Engine, agent: Agent, now: datetime) -> tuple[RunTally, ...]:
    # Grouped in the order of an index, so nothing is sorted.
    query = select(c.outcome, c.trace, func.count()).where(in_window(agent, now))
    with db.connect() as connection:
        return tuple(
            RunTally(*row) for row in connection.execute(query.group_by(c.checked_by, c.outcome, c.trace))
        )


def last_run_at(db: Engine, kind: str, now: datetime) -> datetime | None:
    return _time(db, select(func.max(c.at)).where(c.kind == kind, c.at <= now.timestamp()))


def first_run_at(db: Engine, kind: str, stored_before: datetime | None = None) -> datetime | None:
    stored = [c.stored_at < stored_before.timestamp()] if stored_before else []
    return _time(db, select(func.min(c.at)).where(c.kind == kind, *stored))


def nth_latest_miss_at(db: Engine, agent: Agent, now: datetime, n: int) -> datetime | None:
    return _time(db, _misses(agent, now).order_by(c.at.desc()).offset(n - 1).limit(1))


def miss_times(db: Engine, agent: Agent, now: datetime) -> list[float]:
    with db.connect() as connection:
        return sorted(connection.scalars(_misses(agent, now)))


def cells(db: Engine, agent: Agent, now: datetime) -> list[Cell]:
    """Runs and misses by versions, model and time. Buckets span the first run to the last, not the window."""
    inside, setup = in_window(agent, now), [c[name] for name in SETUP]
    with db.connect() as connection:
        first, last = (
            connection.scalar(select(end(c.at)).where(inside)) or 0 for end in (func.min, func.max)
        )
        bucket = func.round((c.at - first) * (_BUCKETS / max(last - first, 1))).label("bucket")
        query = select(*setup, bucket, func.min(c.at), func.count(), func.count().filter(missed(agent)))
        rows = connection.execute(query.where(inside, c.outcome != "RUNNING").group_by(*setup, bucket))
        return [Cell(row[: len(SETUP)], *row[len(SETUP) :]) for row in rows]


def faults(db: Engine, agent: Agent, now: datetime) -> tuple[ToolMisses, ...]:
    query = select(c.tool, c.error, func.count()).where(in_window(agent, now), missed(agent))
    query = query.group_by(c.tool, c.error).order_by(func.count().desc(), c.tool, c.error).limit(_MOST_FAULTS)
    with db.connect() as connection:
        return tuple(ToolMisses(*row) for row in connection.execute(query))


def so_far(db: Engine, agent: Agent, now: datetime) -> tuple[int, int, datetime | None]:
    """Over all the history there is: how many runs, how many misses, and when the first run was."""
    ended = c.kind == agent.service, c.at <= now.timestamp(), c.outcome != "RUNNING"
    query = select(func.count(), func.count().filter(missed(agent)), func.min(c.at)).where(*ended)
    with db.connect() as connection:
        runs, misses, first = connection.execute(query).one()
    return runs, misses, moment(first) if first else None


def open_misses(db: Engine, agent: Agent, now: datetime) -> int:
    """How many misses have spans still to come, which may show that the run ended well."""
    query = select(c.kind, c.at).where(c.open_until > now.timestamp(), missed(agent))
    with db.connect() as connection:
        # Filtering in Python makes the database use the small index of open runs, not the one by time.
        return sum(
            kind == agent.service and now - agent.window < moment(at) <= now
            for kind, at in connection.execute(query)
        )


def kind_names(db: Engine) -> Sequence[str]:
    """The query hops from one kind to the next in the index, where DISTINCT would read every run."""
    hops = select(func.min(c.kind).label("kind")).cte(recursive=True)
    following = select(func.min(c.kind)).where(c.kind > hops.c.kind).scalar_subquery()
    hops = hops.union_all(select(following).where(hops.c.kind.is_not(None)))
    with db.connect() as connection:
        return connection.scalars(select(hops.c.kind).where(hops.c.kind.is_not(None))).all()


def kinds(db: Engine) -> dict[str, int]:
    with db.connect() as connection:
        return dict(connection.execute(select(c.kind, func.count()).group_by(c.kind)).all())


def _misses(agent: Agent, now: datetime) -> Select[Any]:
    return select(c.at).where(in_window(agent, now), missed(agent))


def _time(db: Engine, query: Select[Any]) -> datetime | None:
    with db.connect() as connection:
        return moment(at) if (at := connection.scalar(query)) else None
