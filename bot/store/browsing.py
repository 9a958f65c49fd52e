"""Questions that only the dashboard asks: a page of rows, or the bare times to mark on a chart."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, Engine, func, select

from bot.store import deploys, incidents, runs
from core.agent import Agent
from core.incident import Incident
from core.runs.run import Run


def deploy_times(db: Engine, since: datetime, service: str | None) -> dict[str, list[tuple[str, datetime]]]:
    """Each version and its time, by service."""
    c, found = deploys.c, defaultdict(list)
    query = select(c.service, c.version, c.deployed_at).where(c.deployed_at >= since)
    query = query.where(c.service == service) if service else query
    with db.connect() as connection:
        for name, version, at in connection.execute(query).all():
            found[name].append((version, at))
    return found


def miss_times(db: Engine, agent: Agent, now: datetime) -> Sequence[float]:
    query = select(runs.c.at).where(runs.in_window(agent, now), runs.missed(agent))
    with db.connect() as connection:
        return connection.scalars(query.order_by(runs.c.at)).all()


def first_run_time(db: Engine, agent: Agent) -> float:
    query = select(func.min(runs.c.at)).where(runs.c.kind == agent.service)
    with db.connect() as connection:
        return float(connection.scalar(query) or 0)


def page_of_runs(db: Engine, wanted: Sequence[ColumnElement[bool]], skip: int, most: int) -> list[Run]:
    query = select(runs.c.body).where(*wanted).order_by(runs.c.at.desc())
    with db.connect() as connection:
        return [Run.model_validate_json(body) for body in connection.scalars(query.offset(skip).limit(most))]


def page_of_incidents(db: Engine, skip: int, most: int) -> list[Incident]:
    """Open ones first, then the latest."""
    c = incidents.c
    query = select(c.id).order_by(c.closed_at.is_not(None), c.opened_at.desc(), c.id.desc())
    with db.connect() as connection:
        ids = connection.scalars(query.offset(skip).limit(most)).all()
    return [incidents.get(db, id) for id in ids]
