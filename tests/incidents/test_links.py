"""From the card to the next tool."""

import json
import re
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.config.file import parse
from bot.incidents import cards, links
from bot.incidents.store import incidents
from core.cause.cause import Origin
from core.common.errors import Refused
from core.incidents.links import fill
from tests.support.backends import Proxy
from tests.support.fakes.server import Reply
from tests.support.running import eventually

LOGS = "https://logs.example.com/?q={service}&where={slice}&from={from}&to={to}"
NOON = datetime(2026, 11, 3, 12, tzinfo=UTC)


def query(button):
    return {name: value for name, [value] in parse_qs(urlsplit(button["url"]).query).items()}


def test_buttons_lead_to_the_service_its_slice_and_the_time(stage):
    stage.config["links"] = {"Logs": LOGS, "Traces": "https://traces.example.com", "Board": LOGS}
    stage.bad_deploy(
        until=0, history=120, links={"Traces": "https://own.example.com/?r={label.route}", "Board": None}
    )

    stage.fire()

    buttons = stage.slack.cards[0].buttons
    logs = query(buttons["Logs"])
    assert (logs["q"], logs["where"]) == ("checkout-api", 'route="/api/v1/payment"')
    assert (int(logs["from"]), int(logs["to"])) == (
        stage.at(-38).timestamp() * 1000,
        stage.at(0).timestamp() * 1000,
    )
    assert buttons["Traces"]["url"] == "https://own.example.com/?r=%2Fapi%2Fv1%2Fpayment"
    assert "Board" not in buttons


def test_they_lead_to_the_origin_without_its_callers_slice(stage):
    stage.config["links"] = {"Logs": LOGS}
    stage.bad_deploy(until=0, history=120)
    stage.fire()
    card = cards.card(stage.env, incidents.get(stage.env.db, 1))
    evidence = card.cause_bundle.evidence
    cause = evidence.cause.replace(origin=Origin(path=("checkout-api", "payments")))
    card.cause_bundle = card.cause_bundle.replace(evidence=evidence.replace(cause=cause))

    [logs] = links.card_section(stage.env, card).shown

    assert logs.url.startswith("https://logs.example.com/?q=payments&where=&from=")


@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_a_value_stays_one_value(text):
    url = fill("https://logs.example.com/?q={service}&r={label.route}", text, {"route": text}, NOON, NOON)

    assert parse_qs(urlsplit(url).query) == {"q": [text], "r": [text]}


def test_json_in_an_address_is_kept_and_a_pasted_placeholder_is_filled():
    url = fill('https://g.example.com/?p={"app":"%7BService%7D","from":"{from_iso}"}', "cart", {}, NOON, NOON)

    assert url == 'https://g.example.com/?p={"app":"cart","from":"2026-11-03T12%3A00%3A00Z"}'


@pytest.mark.parametrize(
    ("link", "cause"),
    [
        ("https://l.example.com/{servce}", "{servce} is not a placeholder"),
        ("javascript:{service}", "http://"),
    ],
)
def test_a_bad_link_is_refused_by_name(link, cause):
    with pytest.raises(Refused, match=f"links.Logs.*{re.escape(cause)}"):
        parse({"agents": [{"name": "a", "budget": 1}], "links": {"Logs": link}})


def test_graph_opens_grafana_explore(stage):
    stage.config["grafana"] = {"url": "https://example.com/grafana/?orgId=2", "datasource": "mimir"}
    stage.bad_deploy(until=0, history=120)

    stage.fire()

    graph = stage.slack.cards[0].buttons["Graph"]
    [pane] = json.loads(query(graph)["panes"]).values()
    assert graph["url"].startswith("https://example.com/grafana/explore?orgId=2")
    assert (pane["datasource"], int(pane["range"]["to"])) == ("mimir", stage.now.timestamp() * 1000)
    [ratio] = stage.env.prometheus.instant(pane["queries"][0]["expr"], stage.now)
    assert ratio.value == pytest.approx(0.04, rel=0.05)


class ApiOnly(Proxy):
    def respond(self, request):
        return super().respond(request) if request.path.startswith("/api/") else Reply(b"not found", 404)


def test_graph_is_left_out_where_there_is_no_such_page(stage):
    with ApiOnly(stage.prometheus) as mimir:
        stage.config["prometheus"] = {"url": mimir.url}
        stage.bad_deploy(until=0, history=120)
        eventually(lambda: not stage.env.prometheus.graphs.url("up", stage.now))

        stage.fire()

    [card] = stage.slack.cards
    assert "Graph" not in card.buttons
    assert mimir.url not in stage.slack.thread(card)[0].markup
