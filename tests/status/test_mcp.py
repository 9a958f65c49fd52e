"""`burnbot mcp`, the real command, driven by the official client."""

import asyncio
import json

import pytest

from bot.demo.servers import free_port
from bot.freezes import sync as freeze_sync
from bot.watch.queries import judge_latest
from core.common.model import DAY
from tests.support.fakes.github_repo import FREEZE_FILE
from tests.support.reading import busy_day, every_row, mcp_command
from tests.support.running import Running

TOOLS = ("get_burn_state", "burn_breakdown", "recent_deploys", "triage", "find_origin", "recent_changes")
OTHER_TOOLS = ("list_services", "errors_by_label", "judge_deploy", "past_incidents", "agent_runs")


def session(command, talk):
    from mcp import Client  # at the top, every worker would spend half a second on it

    async def connected():
        async with Client(command) as client:
            await talk(client)

    asyncio.run(connected())


async def ask(client, tool, service, **more):
    answer = await client.call_tool(tool, {"service": service} | more)
    assert not answer.is_error, answer.content
    assert json.loads(answer.content[0].text) == answer.structured_content
    return answer.structured_content


async def refusal(client, tool, service, **more):
    answer = await client.call_tool(tool, {"service": service} | more)
    assert answer.is_error
    return answer.content[0].text


def test_an_agent_can_learn_it_all_and_change_nothing(stage, github, tmp_path):
    stage.use_real_time()
    busy_day(stage)
    until, secret = (stage.now + 3 * DAY).date().isoformat(), stage.secrets["slack_bot_token"]
    deploy = {
        "service": "cart-api",
        "version": "v1",
        "deployed_at": stage.at(-9).isoformat(),
        "author": secret,
    }
    stage.post("/deploys", json=deploy)
    github.commit({FREEZE_FILE: f'frozen:\n  - app: cart-api\n    reason: sale\n    until: "{until}"\n'})
    freeze_sync.sync(stage.env)
    before = every_row(stage.env.db), len(stage.slack.requests), len(github.requests)

    async def talk(client):
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools.keys() == {*TOOLS, *OTHER_TOOLS}
        for tool in tools.values():
            assert tool.annotations.read_only_hint and tool.output_schema
            assert "query" not in tool.input_schema["properties"]
        listed = (await client.call_tool("list_services")).structured_content["services"]
        answers = {
            (tool, one["service"]): await ask(client, tool, one["service"])
            for one in listed
            for tool in TOOLS
        }

        [state] = answers["get_burn_state", "checkout-api"]["budgets"]
        assert (state["severity"], state["open_incidents"]) == ("page", {"INC-1": "firing"})
        assert state["freeze_recommended"] and state["spent"] < 0.9  # for the deploy
        assert state["budget"]["burn_rates"]["5m"] == pytest.approx(40, rel=0.05)
        [breakdown] = answers["burn_breakdown", "checkout-api"]["breakdowns"]
        assert breakdown["cause"]["slices"][0]["labels"] == {"route": "/api/v1/payment"}
        deploys = answers["recent_deploys", "checkout-api"]["deploys"]
        assert [entry["version"] for entry in deploys] == ["v2.41.0", "v2.40.3"]
        assert (await ask(client, "recent_deploys", "Checkout-API", limit=1))["deploys"] == deploys[:1]
        [report] = (await ask(client, "triage", "checkout-api", slo="availability"))["reports"]
        assert report["freeze_recommended"] and report["cause"]["deploy"]["version"] == "v2.41.0"

        assert answers["get_burn_state", "cart-api"]["budgets"][0]["frozen_until"] == until
        assert answers["burn_breakdown", "cart-api"]["breakdowns"][0]["burning"] is False
        assert answers["recent_deploys", "cart-api"]["deploys"][0]["author"] == "[secret]"
        assert answers["get_burn_state", "silent-api"]["budgets"][0]["severity"] == "unknown"
        assert answers["burn_breakdown", "silent-api"]["breakdowns"][0]["burning"] is None
        assert answers["recent_deploys", "silent-api"]["deploys"] is None
        assert answers["get_burn_state", "nightly-report"]["budgets"][0]["runs"]["decision"] == "FREEZE"
        assert answers["recent_deploys", "nightly-report"]["deploys"][0]["version"] == "1.5.0"

        [origin] = answers["find_origin", "checkout-api"]["origins"]
        assert "checkout-api from v2.41.0 to v2.40.3" in origin["summary"]
        assert answers["find_origin", "checkout-api"]["calls"] is None
        assert answers["recent_changes", "checkout-api"]["changes"] == deploys
        assert (await ask(client, "recent_changes", "checkout-api", since="1h"))["changes"] == deploys[:1]
        judged = (await ask(client, "judge_deploy", "checkout-api"))["deploy"]
        assert (judged["change"], judged["verdict"]) == (
            deploys[0],
            judge_latest(stage.env, "checkout-api").verdict,
        )
        [incident] = (await ask(client, "past_incidents", "checkout-api"))["incidents"]
        assert (incident["name"], incident["suspected"]["deploy"]) == ("INC-1", "v2.41.0")
        assert len((await ask(client, "agent_runs", "nightly-report", limit=3))["runs"]) == 3
        [by_route] = (await ask(client, "errors_by_label", "checkout-api", label="route"))["counts"]
        assert by_route["values"][0]["labels"] == {"route": "/api/v1/payment"}

        for tool in TOOLS:
            assert "Did you mean checkout-api?" in await refusal(client, tool, "chekout-api")
            assert "No service or agent" in await refusal(client, tool, 'sum(http_requests_total{app!=""})')
        assert "It has: availability" in await refusal(client, "triage", "cart-api", slo="latency")
        assert secret not in await refusal(client, "triage", secret)

    session(mcp_command(Running(tmp_path, stage.config, stage.secrets)), talk)

    assert (every_row(stage.env.db), len(stage.slack.requests), len(github.requests)) == before


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_started_from_anywhere_with_prometheus_down(stage, tmp_path):
    stage.use_real_time()
    stage.bad_deploy(until=0)
    stage.config["prometheus"]["url"] = f"http://127.0.0.1:{free_port()}"
    (elsewhere := tmp_path / "elsewhere").mkdir()

    async def talk(client):
        assert len((await ask(client, "recent_deploys", "checkout-api"))["deploys"]) == 2
        [report] = (await ask(client, "triage", "checkout-api"))["reports"]
        assert (report["severity"], report["budget"]) == ("unknown", None) and "Prometheus" in report[
            "reason"
        ]

    bot = Running(tmp_path, stage.config, {})
    session(mcp_command(bot, "--config", str(tmp_path / "burnbot.yaml"), cwd=elsewhere), talk)

    assert not [*elsewhere.iterdir()]
