"""Note whether a flag was turned on or off."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("changes", sa.Column("enabled", sa.Boolean()))
