"""What release 9329779 stored, restored for today's burnbot to open."""

import gzip
import json
import time
from datetime import UTC, datetime, timedelta
from functools import partialmethod
from pathlib import Path

import psycopg
from sqlalchemy import MetaData, NullPool, create_engine, func, select, text

from bot.env import Env
from bot.jobs.store import StoredJobs
from tests.support.fakes.slack import Message

PINS = Path(__file__).parents[2] / "fixtures" / "releases" / "9329779"
UPGRADED_AT = datetime(2027, 1, 2, 10, 42, tzinfo=UTC)


def set_clock(assign=setattr):
    """Run on from just after the recording, or in time everything in it would be pruned."""
    began = time.monotonic()

    def now():
        return UPGRADED_AT + timedelta(seconds=time.monotonic() - began)

    assign(Env, "__init__", partialmethod(Env.__init__, now=now))


def prepare_server():
    """A new server gives other replicas 15 s to show that they are alive. The release's never will."""
    set_clock()
    start = StoredJobs.start

    def start_as_if_long_ago(jobs):
        jobs._beating_since -= timedelta(minutes=1)
        start(jobs)

    StoredJobs.start = start_as_if_long_ago


class ReleasedDatabase:
    """Read with plain SQL, so that no test depends on today's stores."""

    def __init__(self, url):
        self.url = url
        self._engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)
        if url.startswith("sqlite"):
            self._queue_schema = None
            Path(self._engine.url.database).write_bytes(_unpack("burnbot.sqlite.gz"))
        else:
            self._queue_schema = "dbos"
            with psycopg.connect(url) as connection:
                connection.execute(_unpack("burnbot.postgresql.sql.gz"))
        queue = self._reflect(self._queue_schema)
        self._statuses, self._inputs = queue["workflow_status"], queue["workflow_input"]

    def rows(self, query):
        with self._engine.connect() as connection:
            return connection.execute(text(query) if isinstance(query, str) else query).all()

    def primary_keys(self):
        """For each table, those of its rows."""
        tables = self._reflect(None)
        del tables["alembic_version"]
        return {
            name: {*map(tuple, self.rows(select(*table.primary_key)))}
            for name, table in tables.items()
            if table.primary_key
        }

    def records(self, table, column):
        stored = (value for (value,) in self.rows(f"SELECT {column} FROM {table}"))
        return [json.loads(value) if isinstance(value, str) else value for value in stored]

    def add_field(self, table, column):
        """Give each record a field that burnbot does not know."""
        added = f"""'{{"retired":1,' || substr(CAST({column} AS TEXT), 2)"""
        as_json = f"CAST({added} AS JSON)" if self._queue_schema else added
        with self._engine.begin() as connection:
            connection.exec_driver_sql(f"UPDATE {table} SET {column} = {as_json}")

    def job_statuses(self):
        return dict(self.rows(select(self._statuses.c.workflow_uuid, self._statuses.c.status)))

    def move_to(self, slack):
        """Give the fake Slack what had been posted, and send it the answers to waiting requests."""
        threads = dict(self.rows("SELECT key, ts FROM messages"))
        for channel, ts, parent, content in self.rows(
            "SELECT channel_id, ts, parent, content FROM messages WHERE ts IS NOT NULL"
        ):
            body = json.loads(content) | {"channel": channel, "thread_ts": threads.get(parent)}
            slack.messages.append(Message(body, ts, first_body=body))
        inputs = func.replace(self._inputs.c.inputs, "http://slack.test", slack.url)
        delayed = self._statuses.update().where(self._statuses.c.status == "DELAYED")
        with self._engine.begin() as connection:
            connection.execute(self._inputs.update().values(inputs=inputs))
            connection.execute(delayed.values(delay_until_epoch_ms=1))  # the queue keeps the machine's time

    def _reflect(self, schema):
        metadata = MetaData(schema)
        metadata.reflect(self._engine)
        return {table.name: table for table in metadata.tables.values()}


def _unpack(name):
    return gzip.decompress((PINS / name).read_bytes())
