"""Store the note, reason or order in an event. Until now it was cut out of the event's text."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"
# For each kind of event, what came just before its detail.
_AFTER = {"note": "noted: ", "corrected": ": ", "judged": "says ", "freeze_declined": ": "}


def upgrade() -> None:
    connection = op.get_bind()
    for name in ("timeline", "freeze_log"):
        op.add_column(name, sa.Column("detail", sa.Text(), nullable=False, server_default=""))
        events = sa.table(name, sa.column("id"), sa.column("kind"), sa.column("text"), sa.column("detail"))
        wanted = sa.select(events.c.id, events.c.kind, events.c.text).where(events.c.kind.in_(_AFTER))
        for id, kind, text in connection.execute(wanted).all():
            detail = text.split(_AFTER[kind], 1)[-1]
            connection.execute(events.update().where(events.c.id == id).values(detail=detail))
