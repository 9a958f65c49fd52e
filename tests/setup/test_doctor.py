"""`burnbot doctor` says what is wrong and what to do."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

from bot.demo import servers, tsdb
from bot.setup.doctor_cli import diagnose
from tests.support.fakes.server import Reply
from tests.support.person import CHANNEL, SHADOW_CHANNEL


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/burnbot.db"


def said(stage, grade, post=False):
    return "\n".join(
        f.text for _, findings in diagnose(stage.env, post) for f in findings if f.grade == grade
    )


def test_a_sound_set_up_has_no_failure(stage, github, claude):
    stage.secrets["slack_app_token"] = "xapp-1-test"
    stage.service(history=120, until=0)

    assert said(stage, "FAIL") == ""
    for part in (
        "every scope",
        "Socket Mode",
        f"{CHANNEL}: burnbot is in it",
        "freeze.yaml is valid",
        "The key can use",
        "queries work",
    ):
        assert part in said(stage, "ok")
    assert not stage.slack.messages
    assert "History covers 0% of the 30d window" in said(stage, "warn")


@pytest.mark.parametrize(
    ("sli", "grade", "advice"),
    [
        ({"total": "http_request_total{ID}", "bad": "x"}, "FAIL", "Did you mean http_requests_total?"),
        (
            {"total": "http_requests_total{ID,app='checkout-ap'}", "bad": "x"},
            "FAIL",
            "`app` has only the values checkout-api",
        ),
        ({"bad": "http_requests_total{ID,code=~'5..'}"}, "FAIL", "no series has a label `code`"),
        ({"bad": "http_requests_total{ID,status='503'}"}, "warn", "only if nothing has failed"),
        (
            {"total": "http_requests_total{ID,status='500'}", "bad": "http_requests_total{ID}"},
            "FAIL",
            "`bad` is above `total`",
        ),
        ({"bad": "http_requests_total{ID,status='200'}"}, "warn", "swapped"),
        (
            {"total": "wait_count{ID}", "good": "wait_bucket{ID,le='0.3'}"},
            "FAIL",
            "no such `le` bucket. Use one of: 0.25, 0.5",
        ),
        ({"total": "wait_count{ID}", "good": "wait_bucket{ID}"}, "FAIL", "`good` is above `total`"),
    ],
)
def test_a_wrong_selector_is_explained(stage, sli, grade, advice):
    stage.service(errors=[(-20, -19, 0.1)], history=30, until=0)
    minutes = np.arange(30)
    kinds = [{"__name__": "wait_count"}, *({"__name__": "wait_bucket", "le": le} for le in ("0.25", "0.5"))]
    tsdb.write(
        stage.prometheus,
        [(k | {"stage": stage.id}, stage.at(-29).timestamp() + 60 * minutes, minutes) for k in kinds],
    )
    typed = {"total": "http_requests_total{ID}"} | sli
    stage.config["services"][0]["sli"] = {k: v.replace("ID", f"stage='{stage.id}'") for k, v in typed.items()}

    assert advice in said(stage, grade)


def test_retention_shorter_than_the_window_is_spotted(stage, tmp_path):
    address = f"127.0.0.1:{servers.free_port()}"
    (tmp_path / "empty.yml").touch()
    flags = [
        f"--config.file={tmp_path}/empty.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        "--web.enable-remote-write-receiver",
    ]
    command = [servers.program("prometheus"), f"--web.listen-address={address}", *flags]
    with servers.running(command, f"http://{address}", "/-/ready", tmp_path / "log") as url:
        stage.prometheus = stage.config["prometheus"]["url"] = url
        stage.service(history=30, until=0)

        assert "retention is 15d, shorter than the 30d window" in said(stage, "warn")


def test_a_period_that_is_not_sloths_is_spotted(stage):
    stage.service(stage.id, history=30, until=0)
    period = {"__name__": "slo:time_period:days", "sloth_id": f"{stage.id}-availability"}
    tsdb.write(stage.prometheus, [(period, np.array([stage.start.timestamp()]), np.array([28]))])

    assert "Set `sloth_window: 28d`" in said(stage, "warn")


def test_a_token_that_can_read_no_ci_check_is_named(stage, github):
    stage.service(history=30, until=0)
    github.forbidden = ["/check-runs"]
    assert "CI check" not in said(stage, "warn")
    github.forbidden += ["/actions/", "/statuses"]
    assert "read access to actions, commit statuses" in said(stage, "warn")


def test_each_broken_service_is_reported_beside_the_others(stage, github):
    stage.service(history=30, until=0)
    stage.config["prometheus"]["url"] += "/wrong"
    stage.slack.scopes = [scope for scope in stage.slack.scopes if scope != "usergroups:read"]
    stage.slack.closed_channels.add(CHANNEL)
    github.commit({".deploy-policy/freeze.yaml": None})

    failures = said(stage, "FAIL")

    for advice in ("path prefix", "lacks usergroups:read", "not_in_channel", "Commit it with `frozen: []`"):
        assert advice in failures


def test_it_says_what_is_called_and_where_it_is_blind(stage):
    stage.service(history=30, until=0, depends_on=["cart-api", "paymnets"])
    stage.service("cart-api", history=30, until=0)

    assert "It calls cart-api, paymnets (from depends_on)." in said(stage, "ok")
    assert "No metric shows any calls" in said(stage, "off")
    warnings = said(stage, "warn")
    assert "names paymnets, which has no SLO" in warnings and "names cart-api" not in warnings
    assert "routes apart" not in warnings


def test_an_sli_with_no_routes_is_spotted(stage):
    stage.service(history=30, until=0)
    minutes, labels = np.arange(30), {"__name__": "served_total", "stage": stage.id, "handler": "proxy"}
    tsdb.write(stage.prometheus, [(labels, stage.at(-29).timestamp() + 60 * minutes, minutes)])
    total = f'served_total{{stage="{stage.id}"}}'
    stage.config["services"][0]["sli"] = {"total": total, "bad": total[:-1] + ',handler="error"}'}

    assert "cannot tell routes apart" in said(stage, "warn")


def test_a_wrong_clock_is_named(stage, monkeypatch):
    stage.service(history=30, until=0)
    monkeypatch.setattr(
        "bot.clients.clock.time", SimpleNamespace(time=lambda: time.time() + 600, monotonic=time.monotonic)
    )

    assert "clock is 10 min ahead of Prometheus's" in said(stage, "warn")


def test_an_app_from_before_questions_is_told_how_to_turn_them_on(stage):
    stage.service(history=10, until=0)
    stage.slack.scopes = [scope for scope in stage.slack.scopes if scope != "app_mentions:read"]

    assert "To turn on questions" in said(stage, "off")
    assert said(stage, "FAIL") == ""


def test_a_trial_card_is_posted_edited_and_deleted(stage):
    stage.service(history=10, until=0)

    assert "edited it and deleted it" in said(stage, "ok", post=True)

    writes = [request for request in stage.slack.requests if "chat." in request.path]
    assert [write.path.partition(".")[2] for write in writes] == ["postMessage", "update", "delete"]
    assert {write.json()["channel"] for write in writes} == {SHADOW_CHANNEL}
    assert {"data_visualization", "actions"} <= {block["type"] for block in writes[0].json()["blocks"]}
    assert not stage.slack.messages


def test_a_trial_card_reports_what_slack_refused(stage):
    stage.service(history=10, until=0)
    refused = {"ok": False, "error": "invalid_blocks", "errors": ["unsupported type data_visualization"]}
    stage.slack.fail(Reply(refused), on="postMessage")
    assert "unsupported type data_visualization" in said(stage, "warn", post=True)

    stage.slack.fail(Reply({"ok": False, "error": "cant_update_message"}), on="update")
    assert "cant_update_message" in said(stage, "FAIL", post=True)
    assert not stage.slack.messages
