"""The bundles of triages. Its readings are most of its size, and are kept apart from what was decided."""

import json
import zlib
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from itertools import pairwise

from sqlalchemy import (
    Column,
    Engine,
    Integer,
    LargeBinary,
    Table,
    Text,
    bindparam,
    delete,
    insert,
    select,
    update,
)

from bot.agents.store.batches import in_batches
from bot.db.schema import Utc, metadata
from core.cause.cause import Cause
from core.common.errors import Refused
from core.scorecard.prediction import Predictions, predictions_of
from core.triage.bundle import Bundle
from core.triage.evidence import Readings

table = Table(
    "bundles",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("incident_id", Integer, nullable=False, index=True),
    Column("at", Utc, nullable=False, index=True),
    Column("calls", Text, nullable=False),  # a scorecard reads thousands, and needs no more than this
    Column("decided", Text, nullable=False),
    Column("readings", LargeBinary, nullable=False),
    sqlite_autoincrement=True,  # an id is never reused after pruning
)
c = table.c
_DECIDED = select(c.id, c.decided).where(c.id.in_(bindparam("ids")))  # built once, as every card runs it
_IDS_A_QUERY = 10_000


def add(db: Engine, incident_id: int, bundle: Bundle) -> int:
    readings = zlib.compress(bundle.readings.model_dump_json().encode(), 1)
    row = {
        "incident_id": incident_id,
        "at": bundle.evidence.at,
        **_decided(bundle),
        "readings": readings,
    }
    with db.begin() as connection:
        return int(connection.execute(insert(table).values(row).returning(c.id)).scalar_one())


def revise(db: Engine, id: int, bundle: Bundle) -> None:
    """Keep what was added to a bundle afterwards, such as Claude's opinion."""
    with db.begin() as connection:
        connection.execute(update(table).where(c.id == id).values(_decided(bundle)))


def get(db: Engine, id: int) -> Bundle:
    with db.connect() as connection:
        row = connection.execute(select(table).where(c.id == id)).first()
    if not row:
        raise Refused(f"There is no bundle {id}. It may be older than the retention.")
    return Bundle.from_stored(
        json.loads(row.decided) | {"readings": json.loads(zlib.decompress(row.readings))}
    )


def decided(db: Engine, ids: Iterable[int | None]) -> dict[int, Bundle]:
    """Bundles with their readings left out: enough to show, not to replay."""
    with db.connect() as connection:
        rows = connection.execute(_DECIDED, {"ids": [id for id in ids if id]})
        return {id: Bundle.from_stored(body) for id, body in rows}


def cause(db: Engine, id: int | None) -> Cause | None:
    return next((bundle.evidence.cause for bundle in decided(db, [id]).values()), None)


def ids(db: Engine, incident_id: int) -> list[int]:
    with db.connect() as connection:
        return list(connection.scalars(select(c.id).where(c.incident_id == incident_id).order_by(c.id)))


def calls(db: Engine, ids: Sequence[int]) -> dict[int, Predictions]:
    queries = (select(c.id, c.calls).where(c.id.in_(batch)) for batch in in_batches(ids, _IDS_A_QUERY))
    with db.connect() as connection:
        return {
            id: Predictions.from_stored(body) for query in queries for id, body in connection.execute(query)
        }


def drop_repeats(db: Engine, incident_id: int, before: datetime, kept: Collection[int | None]) -> None:
    """Delete the older bundles whose verdict is that of the one before."""
    query = select(c.id, c.calls).where(c.incident_id == incident_id, c.at < before).order_by(c.id)
    with db.connect() as connection:
        older = [(id, Predictions.from_stored(calls).code) for id, calls in connection.execute(query)]
    repeats = [
        id
        for (_, was), (id, now) in pairwise(older)
        if (was.severity, was.freeze) == (now.severity, now.freeze) and id not in kept
    ]
    for batch in in_batches(repeats, _IDS_A_QUERY):
        with db.begin() as connection:
            connection.execute(delete(table).where(c.id.in_(batch)))


def prune(db: Engine, before: datetime, kept_incidents: Sequence[int]) -> None:
    with db.begin() as connection:
        connection.execute(delete(table).where(c.at < before, c.incident_id.not_in(kept_incidents)))


def _decided(bundle: Bundle) -> dict[str, str]:
    brief = Readings(**bundle.readings.model_dump(include={"at", "problem", "all_targets_down", "partial"}))
    return {
        "calls": predictions_of(bundle).model_dump_json(),
        "decided": bundle.replace(readings=brief).model_dump_json(),
    }
