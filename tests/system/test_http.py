"""What the HTTP doors take, and what they refuse."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from bot.http import MAX_BODY, MAX_VALUES
from bot.incidents.store import alerts
from core.incidents.webhook import MAX_ALERTS, MAX_LABEL_LENGTH
from tests.support.stage import START, webhook

GOOD = webhook([{"service": "checkout-api"}], START)


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/burnbot.db"


@pytest.fixture(autouse=True)
def configured(stage):
    stage.service(history=60, until=0)


def with_alert(**changes):
    return json.dumps(GOOD | {"alerts": [GOOD["alerts"][0] | changes]})


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("", 400, "Invalid JSON"),
        (b"\xff\xfe", 400, "Invalid JSON"),
        ("{}", 400, "alerts: Field required"),
        (with_alert(status="pending"), 400, "alerts.0.status"),
        (with_alert(startsAt="soon"), 400, "alerts.0.startsAt"),
        (with_alert(labels={"a": "x" * (MAX_LABEL_LENGTH + 1)}), 400, "at most 16384 characters"),
        (json.dumps(GOOD | {"alerts": GOOD["alerts"] * (MAX_ALERTS + 1)}), 400, "at most 5000"),
        ('{"x":' * 100_000, 400, "recursion limit"),
        (b" " * (MAX_BODY + 1), 413, "over the limit of 16 MB"),
        (json.dumps({"alerts": [[[0]]] * (MAX_VALUES // 2)}), 413, "500,000 values"),
    ],
    ids=range(10),
)
def test_a_bad_body_gets_a_4xx_that_names_the_cause(stage, body, status, cause):
    answer = stage.http.post("/alerts", content=body)

    assert answer.status_code == status
    assert cause in answer.json()["error"]


@pytest.mark.parametrize("field", ["labels", "annotations"])
def test_reading_stops_at_the_first_bad_label(stage, field):
    answer = stage.http.post("/alerts", content=with_alert(**{field: {"first": 1, "second": 2}}))

    assert "first" in answer.text and "second" not in answer.text


def test_gzip_is_read_and_limited_after_decompression(stage):
    def post(body):
        return stage.http.post("/alerts", content=body, headers={"Content-Encoding": "gzip"}).status_code

    assert post(gzip.compress(json.dumps(GOOD).encode())) == 200
    assert post(gzip.compress(b" " * (MAX_BODY + 1), 1)) == 413
    assert post(b"not gzip") == 400


@pytest.mark.parametrize("path", ["/alerts", "/deploys", "/runs", "/v1/traces", "/overrides"])
def test_the_token_guards_every_way_in(stage, path):
    stage.secrets["burnbot_token"] = "the-token\n"  # as a mounted file holds it

    def status(header):
        return stage.http.post(path, json=GOOD, headers={"Authorization": header}).status_code

    assert [status(header) for header in ("", "Bearer wrong", "Basic !", "the-token")] == [401] * 4
    assert status("Bearer the-token") != 401


def test_a_web_page_cannot_post_to_a_burnbot_with_no_token(stage):
    assert stage.http.post("/alerts", json=GOOD, headers={"Origin": "https://example.com"}).status_code == 403


def test_a_bad_webhook_does_not_spoil_those_that_are_stored_with_it(stage):
    def post(number):
        body = webhook([{"service": f"svc-{number}"}], START) if number % 2 else {}
        return http.post("/alerts", json=body).status_code

    with stage.http as http, ThreadPoolExecutor(8) as senders:
        assert list(senders.map(post, range(40))) == [400, 200] * 20
    assert len(alerts.unread(stage.env.db, 100)) == 20


def test_no_webhook_is_acknowledged_when_its_commit_fails(stage):
    def post(number):
        return http.post("/alerts", json=webhook([{"service": f"svc-{number}"}], START)).status_code

    with stage.env.db.begin() as connection:
        connection.execute(text("ALTER TABLE alerts RENAME TO away"))
    with stage.http as http, ThreadPoolExecutor(8) as senders:
        assert list(senders.map(post, range(40))) == [503] * 40
        with stage.env.db.begin() as connection:
            connection.execute(text("ALTER TABLE away RENAME TO alerts"))
        assert list(senders.map(post, range(40))) == [200] * 40
    assert len(alerts.unread(stage.env.db, 100)) == 40
