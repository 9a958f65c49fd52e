"""How each incident was closed, and what was typed for those that stayed open."""

from sqlalchemy import Column, ColumnElement, Engine, Integer, String, Table, Text, delete, select

from bot.closing.store import rules
from bot.db.schema import Utc, metadata, upsert
from core.closing.draft import Draft
from core.closing.rule import Closure, Rule

table = Table(
    "closures",
    metadata,
    Column("incident_id", Integer, primary_key=True, autoincrement=False),
    Column("service", String, nullable=False, index=True),
    Column("at", Utc, nullable=False),
    Column("body", Text, nullable=False),
)
drafts = Table(
    "closure_drafts",
    metadata,
    Column("incident_id", Integer, primary_key=True, autoincrement=False),
    Column("body", Text, nullable=False),
)
c = table.c


def add(db: Engine, closure: Closure, rule: Rule | None) -> None:
    """Store the closure and its rule in one transaction. Of two closes at once, the second is dropped."""
    with db.connect() as connection:
        closure = closure.replace(rule_id=rules.write(connection, rule).id if rule else None)
        row = closure.model_dump(include={"incident_id", "service", "at"}) | {
            "body": closure.model_dump_json()
        }
        if connection.execute(
            upsert(db, table).values(row).on_conflict_do_nothing().returning(c.incident_id)
        ).first():
            connection.execute(delete(drafts).where(drafts.c.incident_id == closure.incident_id))
            connection.commit()


def find(db: Engine, incident_id: int) -> Closure | None:
    return next(iter(where(db, c.incident_id == incident_id)), None)


def where(db: Engine, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Closure]:
    """Newest first."""
    query = select(c.body).where(*conditions).order_by(c.at.desc(), c.incident_id.desc()).limit(limit)
    with db.connect() as connection:
        return [Closure.from_stored(body) for body in connection.scalars(query)]


def keep_draft(db: Engine, incident_id: int, draft: Draft) -> None:
    body = {"body": draft.model_dump_json()}
    insert = upsert(db, drafts).values(incident_id=incident_id, **body)
    with db.begin() as connection:
        connection.execute(insert.on_conflict_do_update(index_elements=[drafts.c.incident_id], set_=body))


def draft(db: Engine, incident_id: int) -> Draft | None:
    with db.connect() as connection:
        body = connection.scalar(select(drafts.c.body).where(drafts.c.incident_id == incident_id))
    return Draft.from_stored(body) if body else None
