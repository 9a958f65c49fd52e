"""A freeze from proposal to expiry: in at Slack or the gate's announcement, out at GitHub and the card."""

import json

import pytest

from bot.freezes.sync import sync
from bot.incidents import agent_alerts
from core.common.model import DAY
from core.freezes.edit import put
from core.freezes.freeze import Freeze, parse
from tests.support import person
from tests.support.fakes.github_repo import FREEZE_FILE
from tests.support.person import USER
from tests.support.stage import START

OPEN = "Open freeze PR"
ONCE = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def day(n):
    return (START + n * DAY).date()


def freeze_line(card):
    [line] = [line for line in card.text.splitlines() if line.startswith("Freeze:")]
    return line


def by_hand(github, app="checkout-api", until=3):
    github.commit(
        {FREEZE_FILE: f"frozen:\n  - app: {app}  # ours\n    until: {day(until)}\n    reason: Sale\n"}
    )


@pytest.fixture
def card(stage, github):
    stage.bad_deploy(until=30)
    stage.fire()
    return stage.slack.cards[0]


@pytest.fixture
def quiet(stage, github):
    for name in ("checkout-api", "search.api"):
        stage.service(name, history=60)
    stage.restart()


def test_from_two_clicks_to_one_freeze_to_its_end(stage, github, card):
    assert "recommended, because" in freeze_line(card) and card.buttons[OPEN]["confirm"]
    stale = type(card)(card.body, card.ts)
    stage.wait(5)

    replies = [stage.click(stale, OPEN), stage.click(stale, OPEN, user="U0OTHER")]

    [pull] = github.pulls
    assert all(pull.url in message.text for message in (card, *replies)) and OPEN not in card.buttons
    assert pull.title == f"Freeze checkout-api through {day(7)}"
    for fact in ("Asked by", "INC-1", "v2.41.0", "/api/v1/payment", "02:05 UTC"):
        assert fact in pull.body
    assert parse(github.file()) == []

    github.merge(pull)
    stage.wait(1, sync)
    [entry] = parse(github.file())
    assert (entry.app, entry.until, entry.proposed_by) == ("checkout-api", day(7), "burnbot")
    assert "/api/v1/payment 500s began with v2.41.0 at 01:35 UTC" in entry.reason
    assert "frozen through" in freeze_line(card)
    assert [m for m in stage.slack.thread(card) if "reviewer (GitHub)" in m.text and "merged" in m.text]
    assert "already frozen" in stage.click(stale, OPEN).text

    stage.wait(8 * 1440, sync, step=2880)
    assert "expired" in freeze_line(card) and len(github.pulls) == 1
    log = stage.command("/freeze log").text
    assert all(act in log for act in (f"<@{USER}>", "<@U0OTHER>", "opened freeze PR #1", "merged", "lapsed"))


@ONCE
@pytest.mark.parametrize("how", ["drop", 502])
def test_a_click_outlasts_trouble_at_github_and_the_loss_of_its_job(stage, github, card, how):
    github.fail(how, times=3, on="POST /repos/acme/deploy-policy/pulls")

    assert "keep trying" in stage.click(card, OPEN).text
    stage.restart()
    stage.wait(12, sync, step=6)

    [pull] = github.pulls
    assert pull.url in freeze_line(card)


@ONCE
def test_the_card_says_why_github_refused(stage, github, card):
    github.read_only = True
    stage.click(card, OPEN)
    assert "Resource not accessible" in freeze_line(card) and "write access" in freeze_line(card)

    github.read_only = False
    stage.click(card, OPEN)
    assert github.pulls[0].url in freeze_line(card)


@ONCE
@pytest.mark.parametrize("where", ["github", "card", "card, with a PR", "command"])
def test_a_declined_freeze_keeps_its_reason_and_is_not_urged_again(stage, github, card, where):
    why = "2 fixes are <!here> on the way"
    if where in ("github", "card, with a PR"):
        stage.click(card, OPEN)
    if where == "github":
        github.close(github.pulls[0], why)
    elif where == "command":
        stage.command(f"/freeze decline checkout-api {why}")
    else:
        stage.submit(stage.click(card, "Decline freeze"), reason=why)
    stage.wait(10, sync, step=5)

    assert "declined" in freeze_line(card) and why in freeze_line(card)
    assert "<!here>" not in card.markup and OPEN not in card.buttons
    assert all(pull.state == "closed" for pull in github.pulls)


@ONCE
def test_a_reopened_pull_request_is_followed_again(stage, github, card):
    stage.click(card, OPEN)
    [pull] = github.pulls
    for _ in range(2):
        github.close(pull)
        stage.wait(1, sync)
        pull.state = "open"
        stage.wait(1, sync)
        assert "PR #1" in freeze_line(card) and "declined" not in freeze_line(card)


@ONCE
def test_only_the_named_people_may_and_a_refusal_is_recorded(stage, github, card):
    stage.config["slack"]["may_freeze"] = ["S0ONCALL"]
    stage.slack.groups["S0ONCALL"] = ["U0LEAD"]
    stage.restart()

    refusals = [stage.click(card, OPEN), stage.click(card, "Decline freeze")]
    refusals += [
        stage.command(f"/freeze {verb} checkout-api x") for verb in ("propose", "extend", "lift", "decline")
    ]

    assert all("Sorry" in refusal.text for refusal in refusals) and not github.pulls
    assert stage.command("/incident show").text.count("may not") == 6
    stage.click(card, OPEN, user="U0LEAD")
    assert len(github.pulls) == 1


@ONCE
def test_shadow_mode_opens_nothing(stage, github):
    stage.config["mode"] = "shadow"
    stage.bad_deploy(until=30)
    stage.fire()

    [card] = stage.slack.cards
    assert "recommended" in freeze_line(card) and OPEN not in card.buttons
    assert "shadow mode" in stage.command("/freeze propose checkout-api").text
    assert {request.method for request in github.requests} <= {"GET"}


@ONCE
def test_a_revert_and_a_hand_edit_are_noticed(stage, github, card):
    stage.click(card, OPEN)
    github.merge(github.pulls[0])
    stage.wait(1, sync)

    github.revert(github.pulls[0])
    stage.wait(2, sync)
    assert freeze_line(card) == "Freeze: lifted" and OPEN not in card.buttons
    by_hand(github)
    stage.wait(2, sync)

    assert f"frozen through {day(3).day} " in freeze_line(card)
    shown = [message.text for message in stage.slack.thread(card)]
    assert [sum(news in text for text in shown) for news in ("by a revert", "Sale")] == [1, 1]
    assert len(stage.slack.notifications) == 1


@ONCE
@pytest.mark.parametrize(("text", "said"), [("frozen:\n  - app: a\n", "line 2"), (None, "is gone")])
def test_a_broken_file_is_reported_once(stage, github, quiet, text, said):
    by_hand(github)
    stage.wait(1, sync)
    github.commit({FREEZE_FILE: text})
    stage.wait(3, sync)

    assert sum(said in message.text for message in stage.slack.cards) == 1
    assert "⚠️" in stage.command("/freeze").text


def test_a_second_pull_request_is_kept_mergeable(stage, github, quiet):
    stage.command("/freeze propose checkout-api")
    stage.command("/freeze propose search.api 3d")
    first, second = github.pulls
    reviewed = github.file(ref=second.branch).replace(str(day(3)), str(day(4)))
    github.commit({FREEZE_FILE: reviewed}, second.branch)
    github.merge(first)
    github.commit({"README.md": "Policy"})
    assert not github.mergeable(second)

    stage.wait(1, sync)
    github.merge(second)

    assert [(e.app, e.until) for e in parse(github.file())] == [
        ("checkout-api", day(7)),
        ("search.api", day(4)),
    ]
    assert github.file("README.md") == "Policy"


@ONCE
def test_a_pull_request_that_a_hand_edit_overtook_is_closed(stage, github, quiet):
    stage.command("/freeze propose checkout-api 2d")
    by_hand(github)
    stage.wait(1, sync)
    assert github.pulls[0].state == "closed" and "PR" not in stage.command("/freeze").text


@ONCE
@pytest.mark.parametrize("path", ["notes.md", FREEZE_FILE])
def test_a_conflict_among_other_peoples_changes_is_left_to_them(stage, github, quiet, path):
    stage.command("/freeze propose checkout-api")
    branch = github.pulls[0].branch
    theirs = github.commit({path: "# Mine\n" + github.file(ref=branch)}, branch)
    by_hand(github, "other")
    stage.wait(2, sync)

    assert github.git.branches[branch] == theirs
    assert ["cannot resolve" in message.text for message in stage.slack.cards] == [True]


@ONCE
def test_a_comment_in_the_entry_is_not_lost_to_keep_it_mergeable(stage, github, quiet):
    stage.command("/freeze propose checkout-api")
    branch = github.pulls[0].branch
    theirs = github.commit({FREEZE_FILE: github.file(ref=branch).rstrip() + "  # frozen until\n"}, branch)
    by_hand(github, "other")
    stage.wait(2, sync)

    assert github.git.branches[branch] == theirs


@ONCE
def test_an_old_lift_does_not_undo_a_newer_freeze(stage, github, quiet):
    by_hand(github)
    stage.command("/freeze lift checkout-api")
    github.commit({FREEZE_FILE: put(github.file(), Freeze("checkout-api", day(30), "corrupt data"))})
    stage.wait(2, sync)

    assert not github.mergeable(github.pulls[0])
    assert any("has changed the freeze" in message.text for message in stage.slack.messages)


@ONCE
def test_a_pull_request_whose_last_day_has_passed_makes_way_for_another(stage, github, quiet):
    stage.command("/freeze propose checkout-api 1d")
    stage.wait(3 * 1440, sync, step=3 * 1440)
    stage.command("/freeze propose checkout-api")

    assert [pull.state for pull in github.pulls] == ["closed", "open"]


@ONCE
def test_a_pull_request_left_in_another_repository_is_not_waited_for(stage, github, quiet):
    stage.command("/freeze propose checkout-api")
    stage.config["github"]["repo"] = github.add_repo("acme/moved").repo
    stage.restart()
    assert "acme/moved/pull/1" in stage.command("/freeze propose checkout-api").text


@ONCE
def test_a_fork_cannot_pass_for_burnbot(stage, github, quiet):
    github.commit({"a": "b"}, "burnbot/freeze/checkout-api/x")
    github.open("Freeze", "", "burnbot/freeze/checkout-api/x", fork="stranger/deploy-policy")
    assert "/pull/2" in stage.command("/freeze propose checkout-api").text


@pytest.mark.parametrize("is_listed", [False, True])
def test_someone_from_another_organisation_may_freeze_only_if_listed(stage, github, card, is_listed):
    stage.config["slack"]["may_freeze"] = ["UGUEST"] if is_listed else []
    stage.restart()
    click = person.click(stage.slack, card, OPEN, "UGUEST")
    click["user"]["team_id"] = "TOTHER"

    answer = stage._ask(click)

    assert (len(github.pulls), "only some people" in answer.text) == (is_listed, not is_listed)


def test_a_reminder_during_an_outage_gives_no_order(stage, github, card):
    by_hand(github, until=1)

    stage.wait(1, sync)

    [reminder] = (message for message in stage.slack.messages if "the freeze ends" in message.text)
    assert "Why: " in reminder.text and "Do now" not in reminder.text and "Do now" in card.text


def test_the_reminder_extends_once_and_a_lift_ends_it(stage, github):
    stage.service(history=60, until=1500)
    stage.restart()
    by_hand(github, until=2)
    stage.wait(21 * 60, sync, step=21 * 30)
    assert not stage.slack.cards

    stage.wait(120, sync, step=60)
    [reminder] = stage.slack.cards
    assert "the freeze ends" in reminder.text and "Budget:" in reminder.text
    stage.click(reminder, "Extend")
    assert "Merge or decline that first" in stage.command("/freeze lift checkout-api").text
    before = github.file()
    github.merge(github.pulls[0])
    assert github.file() == before.replace(str(day(2)), f'"{day(9)}"')
    assert "extended already" in stage.click(reminder, "Extend").text

    stage.command("/freeze lift checkout-api the sale is over")
    assert f"through {day(9)}" in (listed := stage.command("/freeze").text) and "to lift it" in listed
    github.merge(github.pulls[1])
    assert github.file() == "frozen: []\n" and "Nothing is frozen" in stage.command("/freeze").text


@ONCE
def test_what_makes_no_sense_is_refused(stage, github, quiet):
    by_hand(github, "search.api")
    for typed, said in {
        "propose": "Say which",
        "propose chekout-api": "Did you mean checkout-api",
        "propose checkout-api 0d": "1 to 366 days",
        "propose checkout-api 2020-01-01": "in the past",
        "propose checkout-api 9999-12-31": "over 366 days",
        "propose checkout-api 01/02/2030": "more than one day",
        "propose checkout-api " + "x" * 1001: "up to 1,000",
        "propose search.api": "already frozen",
        f"extend search.api {day(2)}": "already frozen",
        "extend checkout-api": "not frozen",
        "lift checkout-api": "not frozen",
        "decline checkout-api": "Say why",
        "decline checkout-api no": "nothing to decline",
    }.items():
        assert said in stage.command(f"/freeze {typed}").text
    assert not github.pulls


def test_an_override_is_announced_in_the_thread_once(stage, github, card):
    override = {"id": "1", "service": "checkout-api", "who": "S0ONCALL", "reason": "rollback <!channel>\0"}
    for _ in range(2):
        stage.post("/overrides", json=override)
    stage.wait(1)

    [news] = [message for message in stage.slack.thread(card) if "overrode" in message.text]
    assert "S0ONCALL" in news.text and "rollback" in news.text and "<!" not in news.markup
    assert "who: Field required" in stage.http.post("/overrides", json={"service": "a"}).json()["error"]


@ONCE
def test_an_agent_is_frozen_by_the_same_button(stage, github):
    stage.config["agents"] = [{"name": "nightly-report", "budget": 1}]
    stage.restart()
    run = {"id": "a", "kind": "nightly-report", "at": stage.at(-1).isoformat(), "end": "FAILED"}
    stage.post("/runs", content=json.dumps(run))
    stage.wait(1, agent_alerts.sweep)

    stage.click(stage.slack.cards[0], OPEN)
    github.merge(github.pulls[0])

    [entry] = parse(github.file())
    assert entry.app == "nightly-report" and "1 miss of 1 allowed" in entry.reason


def test_a_proposal_rests_on_the_slo_that_is_spent_and_not_on_the_latest_incident(stage, github):
    stage.service(errors=[(-600, -100, 1.0)])
    [spent] = stage.config["services"]
    stage.config["services"].append(spent | {"slo": "loose", "objective": 50})
    stage.restart()
    stage.command("/incident open checkout-api loose")

    stage.command("/freeze propose checkout-api")

    assert "the budget is gone" in github.pulls[0].body


@ONCE
def test_a_name_may_have_spaces(stage, github):
    for name in ("Checkout", "Checkout API"):
        stage.service(name, history=60)
    stage.restart()

    assert "is open for Checkout API" in stage.command("/incident open checkout api cards fail").text
    assert "is declined" in stage.command('/freeze decline "Checkout API" a fix is on its way').text
    stage.command("/freeze propose Checkout API 3d the sale")
    github.merge(github.pulls[0])

    [entry] = parse(github.file())
    assert (entry.app, entry.until, entry.reason[:9]) == ("Checkout API", day(3), "the sale.")
    assert "burnbot gate 'Checkout API'" in github.pulls[0].body
    by_hand(github, "old billing")
    stage.wait(1, sync)
    assert "for old billing" in stage.command("/freeze lift old billing it is gone").text


@ONCE
def test_an_extension_can_be_declined_to_make_way_for_a_lift(stage, github, quiet):
    by_hand(github)
    stage.command("/freeze extend checkout-api 3d")

    answer = stage.command("/freeze decline checkout-api it is fixed")
    stage.command("/freeze lift checkout-api")

    assert "PR to extend the freeze on checkout-api is closed" in answer.text
    assert f"through {day(3)}" in (listed := stage.command("/freeze").text) and "to lift it" in listed
