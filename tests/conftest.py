import gc
import os
import sqlite3
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings
from sqlalchemy import Engine, event, make_url

from bot.db.database import connect
from bot.demo import servers
from tests.support.backends import BACKENDS, Proxy, use_test_aws_keys
from tests.support.fakes.slack import FakeSlack
from tests.support.forked import Forked
from tests.support.postgres import Postgres
from tests.support.running import Running
from tests.support.sqlite import migrated_sqlite

os.environ["PATH"] += os.pathsep + str(Path(__file__).parent.parent / ".tools" / "bin")
# Tests reach only loopback. Without this, each HTTP client spends 25 ms loading certificate authorities.
os.environ.pop("SSL_CERT_FILE", None)
os.environ["SSL_CERT_DIR"] = str(Path(__file__).parent)
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or its threads spin for a while in each new process
os.environ["GOGC"] = "300"  # Prometheus and promtool then collect garbage a third as often
Running.popen = Forked
use_test_aws_keys()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the fault tests at full length")
    parser.addoption("--backend", choices=BACKENDS, help="put the shared Prometheus behind that proxy")


def pytest_configure(config):
    config.addinivalue_line("markers", "real_deadlines: the stage leaves burnbot's deadlines as they are")


def pytest_sessionstart():
    gc.set_threshold(1_000_000)  # importing the tests makes many objects and little garbage


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    """Two workers take the tests that wait on the real clock. The others take files, the quickest last.

    With more busy workers than cores, each test takes a quarter more CPU.
    """
    real_clock = {"live": "system", "system": "system", "faults": "faults"}  # each folder's worker
    uses_servers = {item.path for item in items if "prometheus" in item.fixturenames}
    sizes = Counter(item.path for item in items)

    def turn(item):
        if item.path.parent.name in real_clock:
            return 0, 0
        return 1 if item.path in uses_servers else 2, -sizes[item.path]

    items.sort(key=lambda item: (turn(item), item.path))
    for item in items:
        folder = item.path.parent.name
        item.add_marker(pytest.mark.xdist_group(real_clock.get(folder, f"{folder}.{item.path.stem}")))


def pytest_collection_finish():
    gc.freeze()  # what has been imported stays, so no collection needs to walk it again
    gc.set_threshold(50_000)


def pytest_runtest_setup():
    # This closes the last test's HTTP connections. Once 512 are open, Prometheus accepts no more.
    gc.collect(1)


@event.listens_for(Engine, "connect")
def skip_fsync(connection, _):
    """In this process only: the servers that tests kill keep their own settings."""
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous=OFF")


class CompiledSql(dict):
    """One cache for all engines of a kind. SQLAlchemy's own would start empty in each test."""

    def get(self, key):
        return super().get((key[0].name, *key[1:]))

    def __setitem__(self, key, compiled):
        super().__setitem__((key[0].name, *key[1:]), compiled)


COMPILED_SQL = CompiledSql()


@event.listens_for(Engine, "engine_connect")
def share_compiled_sql(connection):
    connection.execution_options(compiled_cache=COMPILED_SQL)


@pytest.fixture(scope="session")
def prometheus(request, tmp_path_factory):
    """The address of one real Prometheus that all tests share: give your series a name of their own."""
    with servers.prometheus(tmp_path_factory.mktemp("prometheus")) as url:
        if backend := request.config.getoption("--backend"):
            with Proxy(url, backend) as proxy:
                yield proxy.url
        else:
            yield url


@pytest.fixture(scope="session")
def postgres():
    with Postgres("fsync=off", "full_page_writes=off", "autovacuum=off") as server:
        yield server


@pytest.fixture(scope="session")
def postgres_template(postgres):
    connect(url := postgres.new_database()).dispose()
    return url


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """Whatever touches the database is tested on both. It is empty unless the test uses `db` or `stage`."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/burnbot.db"
        return
    postgres, is_migrated = request.getfixturevalue("postgres"), "migrated_url" in request.fixturenames
    yield (
        url := postgres.new_database(request.getfixturevalue("postgres_template") if is_migrated else None)
    )
    postgres.drop_database(url)


@pytest.fixture
def migrated_url(database_url):
    """The migrations run once, and each test gets a copy of what they made."""
    if database_url.startswith("sqlite"):
        migrated_sqlite(make_url(database_url).database)
    return database_url


@pytest.fixture
def db(migrated_url):
    engine = connect(migrated_url)
    yield engine
    engine.dispose()


@pytest.fixture
def slack():
    with FakeSlack() as fake:
        yield fake
    assert not fake.invalid


@pytest.fixture
def claude(stage):
    from tests.support.fakes.claude import FakeClaude

    with FakeClaude() as fake:
        fake.join(stage)
        yield fake
    assert not fake.invalid


@pytest.fixture
def github(stage):
    from tests.support.fakes.github import FakeGitHub

    with FakeGitHub() as fake:
        fake.join(stage)
        yield fake


@pytest.fixture
def stage(request, prometheus, migrated_url, slack, monkeypatch):
    from tests.support.stage import DEADLINES, Stage

    for deadline in () if request.node.get_closest_marker("real_deadlines") else DEADLINES:
        monkeypatch.setattr(deadline, 60)
    stage = Stage(prometheus, migrated_url, slack)
    yield stage
    stage.restart()
