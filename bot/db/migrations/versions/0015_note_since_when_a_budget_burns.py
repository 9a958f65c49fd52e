"""Let a card ask which services began to fail with its own. The next refresh fills these in."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("standings", sa.Column("service", sa.Text()))
    op.add_column("standings", sa.Column("failing_since", sa.Double()))
