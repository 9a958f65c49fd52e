"""What the client sends, and what it makes of each kind of answer."""

from base64 import b64encode
from urllib.parse import parse_qs, urlsplit

import pytest

from bot.clients.prometheus import Prometheus
from bot.config.settings import Backend, Secrets
from core.common.errors import Refused, Unavailable
from core.common.model import moment
from tests.support.fakes.server import FakeServer, Reply

ONE = {"status": "success", "data": {"resultType": "vector", "result": [{"metric": {}, "value": [0, "1"]}]}}


class Answering(FakeServer):
    def answer(self, request):
        return Reply(ONE)


@pytest.fixture
def server():
    with Answering() as server:
        yield server


def client(url, secrets=None, **settings):
    return Prometheus(
        Backend(url=url, **settings),
        Secrets(**dict.fromkeys(["prometheus_token"]) | (secrets or {})),
        timeout=0.5,
    )


def test_token_tenant_parameters_and_prefix_are_sent(server):
    settings = {"headers": {"X-Scope-OrgID": "payments"}, "params": {"dedup": "true"}}
    prometheus = client(f"{server.url}/prometheus", {"prometheus_token": "sesame-open"}, **settings)
    prometheus.instant("up", 0)
    prometheus.get("rules", type="record")
    assert [request.path for request in server.requests] == [
        "/prometheus/api/v1/query",
        "/prometheus/api/v1/rules",
    ]
    for request in server.requests:
        assert request.headers["Authorization"] == "Bearer sesame-open"
        assert (request.headers["X-Scope-OrgID"], request.query["dedup"]) == ("payments", "true")


def test_basic_auth(server):
    client(server.url, {"prometheus_password": "sesame"}, username="bot").instant("up", 0)
    assert server.requests[0].headers["Authorization"] == f"Basic {b64encode(b'bot:sesame').decode()}"


@pytest.mark.parametrize(
    ("fault", "error", "says"),
    [
        (Reply(ONE | {"warnings": ["store eu-west is down"]}), Unavailable, "only part.*eu-west"),
        (Reply(ONE | {"isPartial": True}), Unavailable, "only part"),
        (Reply({"status": "error", "error": "parse error"}, 400), Refused, "parse error"),
        (Reply({"status": "success", "data": {}}), Unavailable, "no result"),
        (401, Refused, "PROMETHEUS_TOKEN"),
        (404, Refused, "prefix"),
        (429, Unavailable, "429"),
        (503, Unavailable, "503"),
        ("rubbish", Unavailable, "JSON"),
        ("drop", Unavailable, "could not be reached"),
        ("hang", Unavailable, "timed out"),
    ],
)
def test_a_bad_answer_is_never_data(server, fault, error, says):
    server.fail(fault)
    with pytest.raises(error, match=says):
        client(server.url).instant("up", 0)


def test_a_query_is_repeated_after_the_connection_is_reset(server):
    server.fail("reset")
    assert client(server.url).instant("up", 0) == [({}, 1)]


def test_it_is_repeated_only_once(server):
    server.fail("reset", times=3)
    with pytest.raises(Unavailable, match="could not be reached"):
        client(server.url).instant("up", 0)
    assert len(server.requests) == 2


def test_a_remark_on_style_is_not_a_partial_answer(server):
    server.fail(Reply(ONE | {"warnings": ["PromQL info: metric might not be a counter"]}))
    assert client(server.url).instant("up", 0) == [({}, 1)]


def test_a_link_has_the_query_and_the_prefix(server):
    link = urlsplit(
        client(server.url, public_url="http://prometheus.example/prom/").graphs.url('up{a="b&c"}', moment(0))
    )
    assert (link.netloc, link.path) == ("prometheus.example", "/prom/graph")
    assert parse_qs(link.query)["g0.expr"] == ['up{a="b&c"}']


def test_an_unreadable_ca_file_is_named(tmp_path):
    with pytest.raises(Refused, match=r"ca\.pem"):
        client("https://prometheus.example", ca_file=str(tmp_path / "ca.pem"))


def test_a_token_in_a_file_is_read_again_and_masked(server, tmp_path):
    file = tmp_path / "token"
    prometheus = client(server.url, token_file=str(file))
    for saved in (b"first-sesame\n", b"\xef\xbb\xbfsecond-sesame\r\n"):
        file.write_bytes(saved)
        prometheus.instant("up", 0)

    sent = [request.headers["Authorization"] for request in server.requests]
    assert sent == ["Bearer first-sesame", "Bearer second-sesame"]
    server.fail(Reply({"error": "second-sesame has expired"}, 400))
    with pytest.raises(Refused, match=r"\[secret\] has expired"):
        prometheus.instant("up", 0)


@pytest.mark.parametrize("saved", [None, "", "one\ntwo"])
def test_a_file_with_no_token_is_named(server, tmp_path, saved):
    if saved is not None:
        (tmp_path / "token").write_text(saved)
    with pytest.raises(Refused, match=str(tmp_path)):
        client(server.url, token_file=str(tmp_path / "token")).instant("up", 0)


def test_two_ways_to_log_in_are_refused(server):
    with pytest.raises(Refused, match="`username` and `token_file`"):
        client(server.url, username="bot", token_file="token")
