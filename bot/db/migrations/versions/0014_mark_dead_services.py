"""Store that every target is down in a budget's summary. Until now it was told by the words of its gap."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    connection = op.get_bind()
    standings = sa.table("standings", sa.column("slo"), sa.column("summary"))
    for slo, body in connection.execute(sa.select(standings)).all():
        summary = json.loads(body)
        if (summary["evidence"].get("gap") or "").startswith("Every target is down"):
            summary["evidence"]["all_targets_down"] = True
            connection.execute(
                standings.update().where(standings.c.slo == slo).values(summary=json.dumps(summary))
            )
