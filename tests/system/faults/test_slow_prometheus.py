"""A Prometheus that is slow, or whose clock is not burnbot's, against the real server."""

import json
import socket
import threading
import time
from contextlib import contextmanager, suppress
from datetime import timedelta

import pytest

from bot.budgets import refresh as budget_refresh
from bot.clients.prometheus import Prometheus
from bot.config.settings import Backend, Secrets
from bot.triage import queries as triage_queries
from bot.triage.refresh import keep_current
from bot.triage.store import statuses
from core.common.errors import Unavailable
from tests.support.backends import Proxy
from tests.support.running import Running, eventually


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/burnbot.db"


def many_slos(stage, number):
    """Each has an SLI of its own, so that none is read along with another."""
    stage.use_real_time()
    stage.service(history=30, until=10)
    [service] = stage.config["services"]
    stage.config["services"] = [
        service
        | {
            "name": f"svc-{n}",
            "window": "1d",
            "sli": {side: f'{selector[:-1]},other!="{n}"}}' for side, selector in service["sli"].items()},
        }
        for n in range(number)
    ]


def services_read(env):
    stored = statuses.by_slo(env.db).items()
    return {service for (service, _), [summary] in stored if summary.evidence.budget}


def test_slos_that_a_round_does_not_reach_lead_the_next(stage, caplog):
    many_slos(stage, 24)
    with Proxy(stage.prometheus) as proxy:
        stage.config["prometheus"] = {"url": proxy.url}
        proxy.delay = 0.4
        keep_current(stage.env, 1)
        assert "burnbot is behind" in caplog.text
        assert "burnbot is behind" in triage_queries.stored_evidence(stage.env)[-1][1].gap

        eventually(lambda: keep_current(stage.env, 1) or len(services_read(stage.env)) == 24)


def test_a_read_that_outlasts_its_round_is_not_begun_again(stage, monkeypatch):
    many_slos(stage, 1)
    reads, answered = [], threading.Event()
    monkeypatch.setattr(budget_refresh, "read_present", lambda *_: (reads.append(1), answered.wait(60)))

    keep_current(stage.env, 0.5)
    eventually(lambda: reads)
    keep_current(stage.env, 0.5)
    assert len(reads) == 1

    answered.set()
    eventually(lambda: keep_current(stage.env, 1) or len(reads) > 1)


def test_300_slos_are_all_read_at_a_second_a_query(request, stage, tmp_path):
    if not request.config.getoption("--full"):
        pytest.skip("takes two minutes")
    many_slos(stage, 300)
    with Proxy(stage.prometheus) as proxy:
        stage.config["prometheus"] = {"url": proxy.url}
        proxy.delay = 1
        with Running(tmp_path, stage.config, stage.secrets) as bot:
            eventually(lambda: len(services_read(stage.env)) == 300, timeout=240, pause=2)
            assert "burnbot_slos_behind" in bot.http.get("/metrics").text


@contextmanager
def trickling(start):
    """A server that sends this, and then a byte every 50 ms for 20 s."""

    def serve():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(start)
            for _ in range(400):
                connection.sendall(b" ")
                time.sleep(0.05)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize(
    "start",
    [b"HTTP/1.1 200 OK\r\nServer:", b"HTTP/1.1 200 OK\r\nContent-Length: 400\r\n\r\n"],
    ids=["head", "body"],
)
def test_an_answer_that_trickles_in_times_out(start):
    with trickling(start) as url, pytest.raises(Unavailable, match="timed out"):
        Prometheus(Backend(url=url), Secrets(), timeout=0.3).instant("up", 0)


def test_a_round_does_not_wait_for_an_slo_that_hangs(stage):
    many_slos(stage, 3)
    with Proxy(stage.prometheus) as proxy:
        stage.config["prometheus"] = {"url": proxy.url}
        proxy.hang_on = 'other!="0"'
        keep_current(stage.env, 1)
        eventually(lambda: services_read(stage.env) == {"svc-1", "svc-2"})
        assert ("svc-0", "availability") not in statuses.by_slo(stage.env.db)


@pytest.mark.parametrize(("minutes", "named"), [(-10, "10 min ahead of"), (10, "10 min behind")])
def test_a_clock_that_is_minutes_out_is_named_and_changes_no_ratio(stage, tmp_path, minutes, named):
    stage.use_real_time()
    stage.start += timedelta(minutes=minutes)
    # Dense, because on thin traffic one failure more or less moves a five-minute ratio by 5%.
    stage.service(errors=[(-8, 5, 0.4)], history=90, until=5 if minutes > 0 else 3, thin=False)
    with Proxy(stage.prometheus) as proxy:
        stage.config["prometheus"] = {"url": proxy.url}
        proxy.clock_offset = 60 * minutes
        with Running(tmp_path, stage.config, stage.secrets) as bot:
            eventually(lambda: services_read(stage.env))
            report = json.loads(bot.cli("triage", "checkout-api", "--json").stdout)
    stage.now = stage.now.now(stage.now.tzinfo)
    [(_, stored)] = triage_queries.stored_evidence(stage.env)

    assert report["budget"]["burn_rates"]["5m"] == pytest.approx(40, rel=0.02)
    assert stored.budget.burn_rates["5m"] == pytest.approx(40, rel=0.02)
    assert f"burnbot's clock is {named} Prometheus's" in bot.log.read_text()
