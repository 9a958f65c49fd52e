"""Migrations, on both databases."""

import subprocess
import sys
from importlib import import_module

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import text

from bot import app
from bot.db.database import connect
from bot.db.schema import metadata
from bot.triage.store import statuses
from core.common.errors import Refused, Unavailable
from core.slo.slo import Sli, Slo, Term
from core.triage.evidence import Evidence


def test_the_migrations_make_the_tables_that_the_code_declares(db):
    assert set(app.TABLES) == set(metadata.tables.values())
    with db.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_replicas_may_migrate_at_the_same_moment(database_url):
    script = "import sys, bot.db.database as d; print(flush=True); input(); d.connect(sys.argv[1])"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    replicas = [subprocess.Popen([sys.executable, "-c", script, database_url], **pipes) for _ in range(3)]
    for replica in replicas:
        replica.stdout.readline()

    for replica in replicas:
        print(file=replica.stdin, flush=True)

    assert [replica.wait() for replica in replicas] == [0, 0, 0]


def test_a_summary_that_said_every_target_is_down_is_marked(db):
    sli = Sli(total=(Term(selector="requests"),), bad=(Term(selector="failures"),))
    gaps = {"dead": "Every target is down: up is 0 for 2 of 2.", "blind": "It timed out.", "well": None}
    for service, gap in gaps.items():
        slo = Slo(service=service, name="availability", objective=99, sli=sli)
        statuses.save(db, statuses.Summary(slo=slo, evidence=Evidence(at="2026-11-03T14:20:00Z", gap=gap)))

    with db.begin() as connection, Operations.context(MigrationContext.configure(connection)):
        import_module("bot.db.migrations.versions.0014_mark_dead_services").upgrade()

    marked = {
        service: found.evidence.all_targets_down for (service, _), [found] in statuses.by_slo(db).items()
    }
    assert marked == {"dead": True, "blind": False, "well": False}


def test_a_database_from_a_newer_release_is_refused(db, database_url):
    with db.begin() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))

    with pytest.raises(Refused, match="newer burnbot"):
        connect(database_url)


def test_a_database_that_cannot_be_used_is_named_without_its_password(tmp_path):
    (tmp_path / "notes.db").write_text("These are notes, and not a database.")

    with pytest.raises(Unavailable, match="not a database"):
        connect(f"sqlite:///{tmp_path}/notes.db")
    with pytest.raises(Refused, match="must be sqlite") as refusal:
        connect("mysql://app:hunter2@localhost/burnbot")
    assert "hunter2" not in str(refusal.value)
