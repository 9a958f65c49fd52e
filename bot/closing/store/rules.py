"""The rules, and which runs have been reported for breaking them."""

from collections.abc import Sequence

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Engine,
    Integer,
    String,
    Table,
    Text,
    insert,
    select,
    update,
)

from bot.agents.store.batches import in_batches
from bot.db.schema import metadata, upsert
from core.closing.guard import Breach
from core.closing.rule import Rule
from core.common.errors import Refused

table = Table(
    "rules",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("kind", String, index=True),
    Column("body", Text, nullable=False),
)
reported = Table(
    "rule_breaches",
    metadata,
    Column("run_id", String, primary_key=True),
    Column("kind", String, primary_key=True),
    Column("rule_id", Integer, primary_key=True),
)
c = table.c
_BATCH = 2000


def write(connection: Connection, rule: Rule) -> Rule:
    """A new rule comes back with its id."""
    row = {"kind": rule.test and rule.test.kind, "body": rule.model_dump_json(exclude={"id"})}
    change = update(table).where(c.id == rule.id) if rule.id else insert(table)
    return rule.replace(id=connection.execute(change.values(row).returning(c.id)).scalar_one())


def save(db: Engine, rule: Rule) -> Rule:
    with db.begin() as connection:
        return write(connection, rule)


def rules(db: Engine, *conditions: ColumnElement[bool]) -> list[Rule]:
    with db.connect() as connection:
        rows = connection.execute(select(c.id, c.body).where(*conditions).order_by(c.id))
        return [Rule.from_stored(body).replace(id=id) for id, body in rows]


def get(db: Engine, id: int) -> Rule:
    if not (stored := rules(db, c.id == id)):
        raise Refused(f"There is no R-{id} in the rulebook.")
    return stored[0]


def unreported(db: Engine, breaches: Sequence[Breach]) -> list[Breach]:
    known: set[tuple[object, ...]] = set()
    with db.connect() as connection:
        for ids in in_batches([breach.run_id for breach in breaches], _BATCH):
            known.update(map(tuple, connection.execute(select(reported).where(reported.c.run_id.in_(ids)))))
    return [breach for breach in breaches if (breach.run_id, breach.kind, breach.rule.id) not in known]


def mark_reported(db: Engine, breaches: Sequence[Breach]) -> None:
    rows = [{"run_id": breach.run_id, "kind": breach.kind, "rule_id": breach.rule.id} for breach in breaches]
    for batch in in_batches(rows, _BATCH):
        with db.begin() as connection:
            connection.execute(upsert(db, reported).on_conflict_do_nothing(), batch)
