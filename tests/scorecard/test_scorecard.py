import json

import pytest

from bot.freezes import sync as freeze_sync
from bot.scorecard import digest
from bot.scorecard import record as scorecard_record
from bot.scorecard.queries import scorecard
from bot.scorecard.views.score import report
from core.common.errors import Refused
from tests.support.fakes.claude import BAD_DEPLOY
from tests.support.fakes.github_repo import FREEZE_FILE
from tests.support.person import CHANNEL, SHADOW_CHANNEL
from tests.support.running import Running


def paged(stage, **settings):
    stage.bad_deploy(**settings)
    stage.fire()
    [card] = stage.slack.cards
    return card


def scored(stage):
    return report(scorecard(stage.env))


def tell(stage, *records):
    lines = [
        {"service": name, "at": stage.at(minute).isoformat(), "did": did} for name, minute, did in records
    ]
    scorecard_record.import_file(stage.env, "\n".join(map(json.dumps, lines)).encode(), "did.jsonl")


def test_one_click_on_a_shadow_card_scores_it(stage):
    card = paged(stage, mode="shadow")
    assert "of which nobody judged 1" in stage.command("/budget score").text

    for label in ("We escalated", "We froze", "Right cause"):
        stage.click(card, label)

    shown = stage.command("/budget score checkout-api").text
    assert "Recorded: it was worth escalating" in card.text
    assert "<@" not in card.markup
    assert "severity 1 of 1, freeze 1 of 1, slices 1 of 1, deploy 1 of 1, origin 1 of 1" in shown
    assert "Not enough to go live" in shown


def test_going_live_is_no_question_once_it_is_done(stage):
    paged(stage, mode="live")

    shown = stage.command("/budget score").text

    assert "of which nobody judged 1" in shown
    assert "go live" not in shown


def test_a_later_click_overrides_an_earlier_one(stage):
    card = paged(stage, mode="shadow")

    for label in ("We ignored it", "We escalated", "We ignored it"):
        stage.click(card, label)
        stage.wait(0.1)

    [alarm] = scored(stage)["code"]["false_alarms"]
    assert alarm["url"] == f"https://slack.com/archives/{SHADOW_CHANNEL}/p{card.ts.replace('.', '')}"


def test_a_live_card_can_be_called_wrong(stage):
    card = paged(stage)
    assert "We escalated" not in card.buttons

    form = stage.click(card, "Wrong verdict")
    assert "my words" in stage.submit(form, severity="page", slice="the cart", note="my words").text
    stage.submit(
        form,
        severity="page",
        slice="route=/api/v1/cart",
        deploy="none",
        origin="db",
        note="It was the database.",
    )

    code = scored(stage)["code"]
    assert [(wrong["said"], wrong["expected"]) for wrong in code["wrong_causes"]] == [
        ("route=/api/v1/payment", "route=/api/v1/cart"),
        ("v2.41.0", "no deploy"),
        ("checkout-api", "db"),
    ]
    assert "It was the database." in stage.command("/budget score").text


def test_the_severity_before_the_floor_is_scored(stage):
    stage.service(mode="shadow")
    stage.fire()
    [card] = stage.slack.cards
    assert "PAGE" in card.text

    stage.click(card, "We ignored it")

    assert scored(stage)["code"]["parts"]["severity"] == {"right": 1, "judged": 1}


def test_claude_is_scored_apart(stage, claude):
    claude.says = BAD_DEPLOY | {"severity": "note"}

    stage.click(paged(stage, mode="shadow"), "We escalated")

    card = scored(stage)
    assert (len(card["code"]["misses"]), len(card["claude"]["misses"])) == (0, 1)


@pytest.mark.parametrize(
    ("answers", "kind", "about"),
    [
        ({"how": "false alarm"}, "false_alarms", "severity"),
        ({"how": "accepted risk", "deploy": "v1"}, "wrong_causes", "deploy"),
    ],
)
def test_a_close_is_a_judgement(stage, answers, kind, about):
    card = paged(stage, until=2)
    stage.now = stage.at(20)
    stage.fire(ended=10)

    stage.submit(stage.click(card, "Close incident"), reason="A load test.", **answers)

    assert [wrong["about"] for wrong in scored(stage)["code"][kind]] == [about]


def test_a_freeze_merged_by_hand_is_a_judgement_and_its_extension_is_not(stage, github):
    paged(stage, mode="shadow")
    stage.wait(1, freeze_sync.sync)

    for days in (5, 9):
        until = stage.at(days * 1440).date()
        github.commit({FREEZE_FILE: f"frozen:\n- app: checkout-api\n  until: {until}\n"})
        freeze_sync.sync(stage.env)
        stage.now = stage.at(3 * 1440)
        stage.fire(ended=30)

    assert scored(stage)["code"]["parts"]["freeze"] == {"right": 1, "judged": 1}


@pytest.mark.parametrize("after_a_blip", [False, True])
def test_a_holiday_freeze_is_no_miss(stage, github, after_a_blip):
    stage.service(history=1440, until=10)
    stage.service("search", history=10, until=10)
    if after_a_blip:
        stage.fire()
    stage.wait(1, freeze_sync.sync)

    entry = {"until": str(stage.at(9000).date()), "reason": "Holidays"}
    frozen = [{"app": app} | entry for app in ("checkout-api", "search")]
    github.commit({FREEZE_FILE: json.dumps({"frozen": frozen})})
    stage.wait(1, freeze_sync.sync)

    assert "Holidays" in stage.command("/freeze log").text
    assert scored(stage)["code"]["judged"] == 0
    assert report(scorecard(stage.env, "checkout-api"))["code"]["judged"] == 0


@pytest.mark.parametrize("github_comes_later", [False, True])
def test_a_freeze_that_was_there_before_the_first_look_is_no_miss(stage, github, github_comes_later):
    stage.service(history=10, until=10)
    github.commit({FREEZE_FILE: f"frozen:\n- app: checkout-api\n  until: {stage.at(9000).date()}\n"})
    if github_comes_later:
        settings = stage.config.pop("github")
        stage.restart()
        stage.wait(1, freeze_sync.sync)
        stage.config["github"] = settings
        stage.restart()

    stage.wait(2, freeze_sync.sync)

    assert "checkout-api" in stage.command("/freeze list").text
    assert scored(stage)["code"]["judged"] == 0


def test_an_escalation_that_burnbot_never_saw_is_a_miss(stage):
    paged(stage)

    for _ in range(2):
        tell(stage, ("Checkout-API", -5, "paged"), ("checkout-api", -1440, "escalated"))

    code = scored(stage)["code"]
    assert (code["right"], code["judged"], len(code["misses"])) == (1, 2, 1)
    assert "never saw it" in stage.command("/budget score").text


def test_a_bad_file_records_nothing(stage):
    stage.service()

    with pytest.raises(Refused, match=r"line 2.*Did you mean checkout-api"):
        tell(stage, ("checkout-api", -5, "paged"), ("chekout-api", -5, "paged"))

    assert scored(stage)["code"]["judged"] == 0


def test_the_digest_comes_once_a_week_and_keeps_shadow_services_out_of_the_live_channel(stage):
    stage.service("trial-api", mode="shadow")
    card = paged(stage)
    stage.submit(stage.click(card, "Wrong verdict"), severity="ticket")
    stage.post("/overrides", json={"service": "checkout-api", "who": "ci", "reason": "rollback"})

    def digests():
        return [message for message in stage.slack.messages if message.text.startswith("The week")]

    digest.post(stage.env)
    stage.run_jobs()
    assert not digests()
    for day in range(7):
        stage.now = stage.at(day * 1440 + 8 * 60)
        stage.wait(2, digest.post)
        if day == 0:
            stage.fire(ended=60)
    stage.now = stage.at(7 * 1440 - 60)
    stage.wait(2, digest.post)

    shadow, live = sorted(digests(), key=lambda message: message.channel == CHANNEL)
    assert "trial-api" in shadow.text
    assert "trial-api" not in live.text
    for words in ("% (INC-1 ", "False alarm: ", "shipped: rollback", "still without a rule\n"):
        assert words in live.text


def recovered(stage):
    card = paged(stage, until=2)
    stage.now = stage.at(20)
    stage.fire(ended=10)
    return card


def test_a_close_that_leaves_the_cause_alone_judges_nothing_and_overrides_nothing(stage):
    card = recovered(stage)
    line = {"service": "checkout-api", "at": str(stage.start), "did": "escalated", "deploy": "none"}
    scorecard_record.import_file(stage.env, json.dumps(line).encode(), "did.jsonl")
    before = scored(stage)

    closed = stage.submit(stage.click(card, "Close incident"), how="accepted risk", reason="A load test.")

    assert "CLOSED" in closed.text
    assert scored(stage)["code"] == before["code"]
    assert [wrong["about"] for wrong in before["code"]["wrong_causes"]] == ["deploy"]


@pytest.mark.parametrize(
    ("answers", "slices", "deploy"),
    [
        ({"confirmed": "slice deploy origin change"}, (1, 1), (1, 1)),
        ({"confirmed": "slice"}, (1, 1), (0, 0)),
        ({"slice": "route=/api/v1/cart"}, (0, 1), (0, 0)),
        ({"deploy": "none"}, (0, 0), (0, 1)),
    ],
)
def test_a_close_counts_only_the_part_that_a_person_confirmed_or_corrected(stage, answers, slices, deploy):
    form = stage.click(recovered(stage), "Close incident")

    stage.submit(form, how="accepted risk", reason="A load test.", **answers)

    parts = scorecard(stage.env).code.parts
    assert (parts["slices"], parts["deploy"]) == (slices, deploy)


def test_a_close_can_correct_the_origin_and_the_change(stage):
    form = stage.click(recovered(stage), "Close incident")

    stage.submit(form, how="accepted risk", reason="A load test.", origin="payments", change="new-ledger")

    parts = scorecard(stage.env).code.parts
    assert [parts[about] for about in ("origin", "change", "deploy")] == [(0, 1), (0, 1), (0, 0)]


def test_an_import_can_name_the_origin_and_the_change(stage):
    recovered(stage)
    line = {"service": "checkout-api", "at": stage.at(1).isoformat(), "did": "escalated"}
    line |= {"Origin": "checkout-api", "change": "new-ledger"}

    scorecard_record.import_file(stage.env, json.dumps(line).encode(), "did.jsonl")

    parts = scorecard(stage.env).code.parts
    assert (parts["origin"], parts["change"]) == ((1, 1), (0, 1))


def test_a_cause_that_is_typed_in_the_terminal_is_confirmed(stage, tmp_path):
    stage.use_real_time()
    stage.service(errors=[(-60, -30, 0.4)], history=1440, until=0)
    stage.fire(started=-55, ended=-25)

    Running(tmp_path, stage.config, stage.secrets).cli(
        "incident",
        "close",
        "--as",
        "accepted-risk",
        "--reason",
        "A load test.",
        "--deploy",
        "none",
        "--origin",
        "checkout-api",
    )

    parts = scorecard(stage.env).code.parts
    assert (parts["slices"], parts["deploy"], parts["origin"]) == ((0, 0), (1, 1), (0, 1))


def test_a_corrected_import_replaces_the_wrong_record(stage):
    stage.service(history=10, until=10)
    tell(stage, ("checkout-api", -600, "froze"), ("checkout-api", -300, "escalated"))
    tell(stage, ("checkout-api", -900, "escalated"))

    tell(stage, ("checkout-api", -600, "ignored"), ("checkout-api", -300, "escalated"))

    assert [miss["about"] for miss in scored(stage)["code"]["misses"]] == ["severity", "severity"]


@pytest.mark.parametrize("alerted", [False, True])
def test_an_ignored_that_comes_later_does_not_erase_a_missed_escalation(stage, alerted):
    stage.service(history=1440, until=10)
    if alerted:
        stage.fire()

    tell(stage, ("checkout-api", -10, "escalated"), ("checkout-api", 30, "ignored"))

    assert len(scored(stage)["code"]["misses"]) == 1


def test_records_are_listed_and_removed_and_those_with_no_incident_are_named(stage, tmp_path):
    paged(stage)
    burnbot, file = Running(tmp_path, stage.config, stage.secrets), tmp_path / "did.jsonl"

    def run_import(minutes, *options):
        lines = [{"service": "checkout-api", "at": str(stage.at(m)), "did": "escalated"} for m in minutes]
        file.write_text("\n".join(map(json.dumps, lines)))
        return burnbot.cli("score", "import", str(file), *options).stdout

    imported = run_import([0, -600])
    listed = [json.loads(line) for line in burnbot.cli("score", "list", "--json").stdout.splitlines()]

    assert "1 record matches no incident" in imported and "#2 checkout-api" in imported
    assert [(record["id"], record["incident"]) for record in listed] == [(2, None), (1, "INC-1")]
    with pytest.raises(Refused, match="no record #9"):
        scorecard_record.remove(stage.env, [2, 9])
    assert len(scored(stage)["code"]["misses"]) == 1
    burnbot.cli("score", "remove", "2")
    assert not scored(stage)["code"]["misses"]
    with pytest.raises(Refused, match="is empty"):
        scorecard_record.import_file(stage.env, b"", str(file), replace=True)
    assert "Replaced" in run_import([-900], "--replace")
    assert scorecard(stage.env).code.cases == (0, 1)
