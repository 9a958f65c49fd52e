"""Questions about many runs, which the database answers without handing the runs over."""

from datetime import datetime

from sqlalchemy import Engine, func, select

from bot.store.runs import c, in_window, missed
from core.agent import Agent
from core.model import moment
from core.runs.budget import Tally


def by_outcome(db: Engine, agent: Agent, now: datetime) -> tuple[Tally, ...]:
    # Grouped in the order of an index, so nothing is sorted.
    query = select(c.outcome, c.trace, func.count()).where(in_window(agent, now))
    with db.connect() as connection:
        return tuple(
            Tally(*row) for row in connection.execute(query.group_by(c.checked_by, c.outcome, c.trace))
        )


def last_run_at(db: Engine, kind: str, now: datetime) -> datetime | None:
    with db.connect() as connection:
        at = connection.scalar(select(func.max(c.at)).where(c.kind == kind, c.at <= now.timestamp()))
    return moment(at) if at else None


def nth_latest_miss_at(db: Engine, agent: Agent, now: datetime, n: int) -> datetime | None:
    query = select(c.at).where(in_window(agent, now), missed(agent)).order_by(c.at.desc())
    with db.connect() as connection:
        at = connection.scalar(query.offset(n - 1).limit(1))
    return moment(at) if at else None
