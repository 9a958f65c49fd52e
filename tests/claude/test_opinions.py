import json

import pytest

from bot.clients.claude import Claude
from bot.config.settings import ClaudeSettings, Secrets
from bot.demo.agent import AGENT, sample_runs
from bot.incidents import agent_alerts
from core.common.errors import Refused
from tests.support.fakes.claude import BAD_DEPLOY, KEY, cite
from tests.support.fakes.server import Reply


def explained(stage):
    stage.bad_deploy()
    stage.fire()
    stage.wait(0.1)
    [card] = stage.slack.cards
    return card


def test_the_card_is_posted_first_and_claude_is_edited_in(stage, claude):
    card = explained(stage)

    assert "Claude" not in json.dumps(card.first_body)
    assert f"Claude: (as of 02:00 UTC) {BAD_DEPLOY['explanation']}" in card.text
    assert "disagrees" not in card.text


def test_claude_sees_the_evidence_and_not_the_verdict(stage, claude):
    explained(stage)

    [prompt] = claude.prompts
    policy, evidence = prompt.split("<evidence>")
    assert "14.4x" in policy
    assert "/api/v1/payment" in evidence
    assert not [word for word in ("page", "ticket", "severity", "freeze") if word in evidence]


def test_a_disagreement_is_flagged_and_kept_and_lowers_nothing(stage, claude):
    claude.says = json.dumps(BAD_DEPLOY | {"severity": "Note", "freeze_recommended": False})

    card = explained(stage)

    assert card.text.startswith("🔴 PAGE")
    assert "it says note where the numbers say page, and it would not freeze" in card.text
    assert "Freeze: recommended" in card.text
    assert "Claude disagreed" in stage.command("/incident show").text


@pytest.mark.parametrize("field", ["explanation", "attribution"])
def test_invented_prose_is_withheld(stage, claude, field):
    claude.says = BAD_DEPLOY | {field: "It began with v9.9.9."}

    card = explained(stage)

    assert "v9.9.9" not in card.text
    assert "explanation withheld" in card.text


def test_cited_values_are_filled_in_with_their_labels(stage, claude):
    claude.says = lambda shown: (
        BAD_DEPLOY | {"explanation": f"It burns at {cite(shown, '5m')} on {cite(shown, 'route')}."}
    )

    assert "It burns at 40x (budget burn rate 5m) on /api/v1/payment (slices route)" in explained(stage).text


@pytest.mark.parametrize(
    ("order", "shown"),
    [
        ("Undo v2.41.0 and go to v2.40.3.", "Undo v2.41.0 (suspected deploy) and go to v2.40.3"),
        ("Undo v2.40.3 and go to v2.41.0.", "explanation withheld"),
    ],
)
def test_a_backwards_rollback_is_withheld(stage, claude, order, shown):
    claude.says = BAD_DEPLOY | {"explanation": order}

    assert shown in explained(stage).text


def test_claude_is_asked_again_only_when_the_answer_changes(stage, claude):
    stage.service(errors=[(-23, 20, 0.4)])
    stage.fire()
    stage.wait(4)
    [card] = stage.slack.cards
    assert len(claude.prompts) == 1

    claude.fail(400)
    stage.post(
        "/deploys",
        json={"service": "checkout-api", "version": "v7", "deployed_at": stage.at(-25).isoformat()},
    )
    stage.wait(3)

    assert len(claude.requests) == 2
    assert "v7" in card.text
    assert "Claude" not in card.text  # what it said was of another answer


@pytest.mark.parametrize(
    "fault",
    [
        "hang",
        "rubbish",
        401,
        Reply({}),
        Reply({}, 429, {"Retry-After": "600"}),
        "refusal",
        "max_tokens",
        "prose",
    ],
)
def test_the_card_is_whole_without_claude(stage, claude, fault):
    claude.join(stage, timeout="1s")
    if fault == "prose":
        claude.says = "I think it is a page."
    elif fault in ("refusal", "max_tokens"):
        claude.stop_reason = fault
    else:
        claude.fail(fault)

    card = explained(stage)

    assert len(claude.requests) == 1
    assert "Do now" in card.text
    assert "Claude" not in card.text
    assert not stage.env.jobs.failed


def test_an_answer_that_missed_the_schema_is_asked_for_once_more(stage, claude):
    claude.fail(Reply({"type": "message", "content": [], "stop_reason": "schema_enforcement_failed"}))

    assert BAD_DEPLOY["explanation"] in explained(stage).text
    assert len(claude.requests) == 2


def test_the_address_may_come_from_the_environment(claude, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", claude.url)

    Claude(ClaudeSettings(), Secrets(anthropic_api_key=KEY)).check()

    assert len(claude.requests) == 1


def test_an_agent_gets_an_opinion_too(stage, claude):
    stage.config["agents"] = [{"name": AGENT.service, "budget": 3}]
    claude.says = lambda shown: (
        BAD_DEPLOY
        | {
            "severity": "ticket",
            "attribution": "send",
            "explanation": f"All {cite(shown, 'misses')} ran {cite(shown, 'version')}.",
        }
    )

    stage.post("/runs", content=sample_runs(stage.now))
    stage.wait(1, agent_alerts.sweep, step=0.25)

    assert any("All 3 (runs misses) ran 1.5.0 (" in card.text for card in stage.slack.cards)


@pytest.mark.parametrize(
    ("key", "model", "advice"),
    [
        ("sk-ant-wrong-0000000000", "claude-sonnet-5-6", "ANTHROPIC_API_KEY"),
        (KEY, "claude-2", "claude.model"),
    ],
)
def test_the_check_says_what_to_fix(claude, key, model, advice):
    client = Claude(ClaudeSettings(model=model, api_url=claude.url), Secrets(anthropic_api_key=key))

    with pytest.raises(Refused, match=advice):
        client.check()
