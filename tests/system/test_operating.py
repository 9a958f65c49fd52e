"""/healthz, /metrics, and the alerts about burnbot itself."""

import json
import re
import subprocess
import threading
from datetime import UTC, datetime
from pathlib import Path

import pytest
from dbos import DBOS
from starlette.testclient import TestClient

from bot import app, server, upkeep
from core.common.model import HOUR, MINUTE
from tests.support.running import eventually
from tests.support.stage import webhook

RULES = Path(__file__).parents[2] / "docs" / "burnbot.rules.yaml"


def test_health_fails_while_workers_are_stuck_and_metrics_say_how_things_go(stage):
    stage.use_real_time()
    stage.service(history=60, until=0)
    env, ahead, released = stage.env, [0 * MINUTE], threading.Event()
    env.now, env.sleep = lambda: datetime.now(UTC) + ahead[0], lambda _: released.wait()
    stage.slack.fail(429, on="chat.postMessage")  # the worker then sleeps, and is not let wake

    with (
        server.working(env, stop_timeout=MINUTE) as served,
        TestClient(served, base_url="http://localhost") as http,
    ):
        try:
            http.post("/alerts", json=webhook([{"service": "billing-api"}], stage.now))
            eventually(lambda: stage.slack.requests)
            assert http.get("/healthz").status_code == 200
            ahead[0] = 3 * MINUTE
            eventually(lambda: "slack" in http.get("/healthz").json().get("error", ""))
        finally:
            released.set()
        eventually(lambda: stage.slack.cards and http.get("/healthz").is_success)
        exposed = http.get("/metrics").text

        finished = {job.workflow_id for job in DBOS.list_workflows(status="SUCCESS")}
        ahead[0] = 3 * HOUR
        env.jobs.stored.prune()
        assert finished and not finished & {job.workflow_id for job in DBOS.list_workflows()}

    assert re.search(r"burnbot_alert_to_card_seconds_count [1-9]", exposed)
    assert 'burnbot_queue_depth{queue="triage"}' in exposed
    assert all(f"\n{name} " in exposed for name in re.findall(r"burnbot_\w+", RULES.read_text()))


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("is_stored", [True, False])
def test_a_stop_waits_for_a_running_job_which_can_still_enqueue(stage, monkeypatch, is_stored):
    started, released, ended = (threading.Event() for _ in range(3))

    def slow(env):
        started.set()
        released.wait()
        env.jobs.enqueue("other", upkeep.prune)
        ended.set()

    stage.use_real_time()
    stage.service(history=60, until=0)
    monkeypatch.setitem(app.JOBS, "slow", slow)
    monkeypatch.setattr(app, "SCHEDULES", {})
    monkeypatch.setattr(upkeep, "SWEPT", [] if is_stored else [slow])

    with server.working(stage.env, stop_timeout=HOUR):
        stage.env.jobs.enqueue("slow", slow)
        assert started.wait(60)
        threading.Timer(2, released.set).start()  # an idle DBOS stops after one second

    assert ended.is_set()


@pytest.mark.parametrize(
    ("alert", "series", "values"),
    [
        ("BurnbotDown", 'up{job="burnbot"}', "1x20 0x20"),
        ("BurnbotCannotWrite", "burnbot_database_writable", "1x20 0x20"),
        ("BurnbotRefusesWebhooks", "burnbot_failed_posts_total", "0 1x19 1+3x20"),
    ],
)
def test_a_rule_is_quiet_at_first_and_fires_once_the_fault_lasts(tmp_path, alert, series, values):
    firing = f'count(ALERTS{{alertname="{alert}", alertstate="firing", severity="page"}})'
    case = {
        "interval": "1m",
        "input_series": [{"series": series, "values": values}],
        "promql_expr_test": [
            *({"expr": firing, "eval_time": f"{minute}m"} for minute in range(20)),
            {"expr": firing, "eval_time": "35m", "exp_samples": [{"labels": "{}", "value": 1}]},
        ],
    }
    (tmp_path / "test.json").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case]}))

    done = subprocess.run(
        ["promtool", "test", "rules", tmp_path / "test.json"], capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
