"""Closing an incident in Slack: it takes a concrete rule, and a test that burnbot saw pass."""

import subprocess

import numpy as np
import pytest

from bot.closing import rulebook
from bot.closing.close import close, close_waiting, remind
from bot.closing.store import closures, rules
from bot.demo import tsdb
from bot.incidents import update
from bot.incidents.store import incidents
from core.closing.culprit import PARTS
from core.closing.draft import Draft
from core.closing.rule import Undecided
from tests.support.person import USER, filled

RULE = "When /api/v1/payment fails over 2% of requests for 5 minutes, Prometheus pages on-call."
SOUND = {"rule": RULE, "loads": "prometheus/rules.yml"}
# These are about Prometheus or GitHub, so one database will do.
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def recover(stage, errors=(), **settings):
    """A bad deploy that was rolled back ten minutes after its alert."""
    stage.service(errors=[(-23, 10, 0.4), *errors], **settings)
    deploy = {"service": "checkout-api", "version": "v2.41.0", "deployed_at": stage.at(-25).isoformat()}
    stage.post("/deploys", json=deploy)
    stage.fire()
    stage.now = stage.at(20)
    stage.fire(ended=16)
    return stage.slack.cards[-1]


def errors_of(stage, more=""):
    return f'http_requests_total{{stage="{stage.id}",status="500"{more}}}'


def test_a_refusal_lists_every_gap_and_keeps_what_was_typed_until_it_closes(stage):
    card = recover(stage)
    form = stage.click(card, "Close incident")
    offered = filled(form)
    assert (offered["slice"], offered["deploy"]) == ("route=/api/v1/payment", "v2.41.0")
    assert "failed" in offered["evidence"] and 'route="/api/v1/payment"' in offered["test"]

    refusal = stage.submit(form, rule="Be more careful.", test="", deploy="v2.40.9")
    assert "INC-1 stays open" in refusal.text
    assert all(gap in refusal.text for gap in ("when <condition>", "Where it loads:", "Test: there is none"))
    assert not rules.rules(stage.env.db)

    stage.restart()
    form = stage.click(refusal, "Edit")
    assert filled(form)["rule"] == "Be more careful."
    closed = stage.submit(form, **SOUND, test=offered["test"])
    assert "CLOSED" in closed.text and "21 min sooner than the real alert" in closed.text
    assert "silent on the 2 quiet days" in closed.text
    assert "closed" in card.text and RULE in card.text and "Close incident" not in card.buttons
    closure = closures.find(stage.env.db, 1)
    assert closure.corrects("deploy") and not closure.corrects("slice")

    assert "CLOSED" in stage.submit(form, user="UOTHER", **SOUND, test="ready").text
    assert len(rules.rules(stage.env.db)) == 1
    assert RULE in stage.command("/incident rules").text


@on_sqlite
def test_an_alert_that_could_not_have_failed_closes_nothing(stage):
    form = stage.click(recover(stage), "Close incident")
    errors, began = errors_of(stage), stage.at(-23).timestamp()
    rate = f"sum(rate({errors}[5m]))"
    for test, fault in {
        f"{rate} >= 0": "also fires on 2 of the 2 quiet days",
        f"{rate} > 1000": "never fires",
        f"{rate} > 0.02 for 1h": "never fires",
        f"{rate} > bool 1": "without bool",
        rate: "fires on any result",
        f"{rate} > 0.02 or vector(1)": "also fires",
        "absent(nothing_at_all)": "also fires",
        "vector(1)": "real series",
        f"{errors} and on() vector(time()) > {began}": "reads the clock",
        f"{rate} < 0 or sum(rate(only_in_the_incident[5m])) > 0": "never fires",
        f"{rate} > 0.02 for 5 parsecs": "a length of time",
        f"scalar({rate}) > bool 1": "not a condition",
        "rm -rf /": "not PromQL",
    }.items():
        reply = stage.submit(form, **SOUND, test=test).text
        assert "stays open" in reply and fault in reply, test
    assert "19 min sooner" in stage.submit(form, **SOUND, test=f"{rate} > 0.02 # any route\nFOR 2M").text


@on_sqlite
def test_an_alert_must_stop_when_the_incident_does(stage):
    form = stage.click(recover(stage), "Close incident")
    minutes = np.arange(-2 * 1440, 60)
    flag = {"__name__": "new_cart_enabled", "stage": stage.id}
    times, on = stage.start.timestamp() + 60 * minutes, 1.0 * (minutes > -23)
    pods = [
        ({"__name__": "started", "stage": stage.id, "pod": pod}, times, times[0] + 1e5 * on) for pod in "ab"
    ]
    tsdb.write(stage.prometheus, [(flag, times, on), *pods])
    errors = errors_of(stage)
    [(_, total)] = stage.env.prometheus.instant(f"sum({errors})", stage.at(-20))
    stage.now = stage.at(40)
    for test in (
        f'new_cart_enabled{{stage="{stage.id}"}} == 1',
        f'started{{stage="{stage.id}"}} > {times[1]}',
        f"sum({errors}) > {total}",
    ):
        assert "has not stopped since the recovery" in stage.submit(form, **SOUND, test=test).text
    assert "CLOSED" in stage.submit(form, **SOUND, test=f"{errors} - {errors} offset 5m > 2").text


@on_sqlite
def test_an_earlier_start_excuses_an_earlier_burst_but_does_not_replace_the_incident(stage):
    recover(stage, errors=[(-600, -590, 0.9)])
    rate = f"sum(rate({errors_of(stage)}[5m]))"
    earlier = f"{stage.at(-600):%d %b %Y %H:%M} UTC"

    def gaps(test, began=earlier):
        draft = Draft(**SOUND, evidence="payments failed", test=test, began=began)
        return close(stage.env, 1, draft, USER).gaps

    assert "also fires" in gaps(f"{rate} > 0.02", began="")["Test"]
    assert "a zone" in gaps(f"{rate} > 0.02", began=f"{stage.at(-600):%F %H:%M}")["Began"]
    assert "never fires" in gaps(f"{rate} > 0.1")["Test"]
    assert not gaps(f"{rate} > 0.02")


@on_sqlite
def test_a_long_condition_is_shown_whole(stage):
    test = " or ".join(f"sum(rate({errors_of(stage)}[5m])) > 0.0{digit}" for digit in range(2, 10))
    assert "> 0.09" in stage.submit(stage.click(recover(stage), "Close incident"), **SOUND, test=test).text


@on_sqlite
def test_an_alert_that_has_yet_to_clear_closes_the_incident_once_it_does(stage):
    form = stage.click(recover(stage), "Close incident")
    reply = stage.submit(form, **SOUND, test=f"sum(rate({errors_of(stage)}[1h])) > 0.01")
    assert "waits with its rule" in reply.text and "still firing" in reply.text
    stage.wait(60, close_waiting, step=60)
    assert not incidents.unclosed(stage.env.db)


@pytest.mark.parametrize("test", ["ready", "sum(rate({errors}[5m])) > 0.02"])
def test_with_no_quiet_day_it_waits_with_its_rule_and_closes_by_itself(stage, test):
    card = recover(stage, history=300, until=1440)
    reply = stage.submit(
        stage.click(card, "Close incident"), **SOUND, test=test.format(errors=errors_of(stage))
    )
    assert "waits with its rule" in reply.text and "no quiet day with data" in reply.text
    assert f"Closes by itself once I can replay: {RULE}" in card.text

    stage.restart()
    stage.wait(300, close_waiting, step=300)
    assert incidents.unclosed(stage.env.db) and not rules.rules(stage.env.db)
    stage.wait(600, remind, step=600)
    stage.wait(1, close_waiting)

    [news] = [message for message in stage.slack.thread(card) if "I have replayed" in message.text]
    assert "CLOSED" in news.text and "silent on the 1 quiet day since" in news.text
    assert closures.find(stage.env.db, 1).who == USER and "Closes by itself" not in card.text


@on_sqlite
def test_a_waiting_rule_that_turns_out_noisy_is_handed_back_once(stage):
    card = recover(stage, errors=[(200, 203, 0.4)], history=300)
    form = stage.click(card, "Close incident")
    assert "waits" in stage.submit(form, **SOUND, test=f"sum(rate({errors_of(stage)}[5m])) > 0.02").text

    stage.wait(600, close_waiting, step=300)

    [news] = [message for message in stage.slack.thread(card) if "I have replayed" in message.text]
    assert "stays open" in news.text and "also fires" in news.text and "Closes by itself" not in card.text
    assert filled(stage.click(news, "Edit"))["rule"] == RULE


@on_sqlite
def test_the_ready_made_alert_is_replayed_on_days_that_it_was_not_fitted_to(stage):
    form = stage.click(recover(stage, errors=[(-600, -595, 0.1)]), "Close incident")
    reply = stage.submit(form, **SOUND, test="ready").text
    assert "also fires on 1 of the 2 quiet days" in reply and "Ready-made alert" in reply


@on_sqlite
def test_the_ready_made_alert_brings_its_own_words_and_is_shown_beside_them(stage):
    card = recover(stage)
    form = stage.click(card, "Close incident")
    words = filled(form)["rule"]
    assert "checkout-api on route=/api/v1/payment is over 1.4% in the last 5m" in words

    closed = stage.submit(form, loads="rules.yml", rule="", slice="all traffic", test="ready")

    assert "R-1: When the error ratio of all of checkout-api is over" in closed.text
    assert "Its test (alert)" in card.text and "http_requests_total" in card.text


@on_sqlite
def test_a_refused_close_leaves_the_rule_that_it_named_alone(stage):
    stage.submit(stage.click(recover(stage), "Close incident"), **SOUND)
    [before] = rules.rules(stage.env.db)
    stage.service("search")
    stage.restart()
    stage.now = stage.at(400)
    stage.command("/incident open search no results")

    reply = stage.submit(stage.command("/incident close"), rule="R-1").text

    assert "never fires" in reply and "also fires" not in reply
    assert rules.rules(stage.env.db) == [before]


@on_sqlite
def test_a_replay_mends_a_wrong_mark_and_missing_data_makes_none(stage):
    stage.submit(stage.click(recover(stage), "Close incident"), **SOUND)
    [rule] = rules.rules(stage.env.db)

    def replay(condition):
        marked = rule.replace(replay=rule.replay.replace(passed=False))
        return rulebook.replay(stage.env, marked.replace(test=rule.test.replace(condition=condition)))

    assert not replay(f"{errors_of(stage)} < 0").passed
    assert replay(rule.test.condition).passed
    with pytest.raises(Undecided, match="no data"):
        replay("past_its_retention > 0")
    assert rules.get(stage.env.db, 1).replay.passed


@on_sqlite
@pytest.mark.parametrize("retry", ["Edit", "Run again", "the first form"])
def test_a_cause_that_burnbot_changed_since_it_was_filled_in_is_no_correction(stage, retry):
    stage.service(errors=[(-23, 10, 0.4)])
    stage.fire()
    form = stage.click(stage.slack.cards[0], "Close incident")
    answers = {"how": "accepted risk", "reason": "A load test.", "slice": "route=/api/v1/cart"}
    refusal = stage.submit(form, **answers)
    assert not filled(form)["deploy"] and "still burning" in refusal.text
    deploy = {"service": "checkout-api", "version": "v2.41.0", "deployed_at": stage.at(-25).isoformat()}
    stage.post("/deploys", json=deploy)
    stage.now = stage.at(5)
    update.update(stage.env, 1, afresh=True)
    stage.now = stage.at(20)
    stage.fire(ended=16)

    if retry == "the first form":
        stage.submit(form, **answers)
    elif retry == "Edit":
        stage.submit(stage.click(refusal, retry))
    else:
        stage.click(refusal, retry)

    closure = closures.find(stage.env.db, 1)
    assert closure.suspected.deploy == closure.cause.deploy == "v2.41.0"
    assert [part for part in PARTS if closure.vouches_for(part)] == ["slice"]


@on_sqlite
@pytest.mark.parametrize(("until", "fault"), [(600, "still burning"), (5, "missing data is not one")])
def test_fresh_numbers_decide_whether_it_is_over(stage, until, fault):
    stage.service(errors=[(-23, 600, 0.4)], until=until)
    stage.fire()
    stage.now = stage.at(30)
    stage.fire(ended=25)
    for answers in (SOUND | {"test": "ready"}, {"how": "false alarm", "reason": "a load test"}):
        assert fault in stage.submit(stage.command("/incident close"), **answers).text
    assert incidents.unclosed(stage.env.db)


@on_sqlite
def test_a_relapse_that_the_card_has_not_seen_keeps_it_open_until_run_again(stage):
    form = stage.click(recover(stage, errors=[(25, 40, 0.4)]), "Close incident")
    stage.now = stage.at(35)
    refusal = stage.submit(form, **SOUND)
    assert "still burning" in refusal.text and "The test passed" in refusal.text
    stage.now = stage.at(60)
    assert "CLOSED" in stage.click(refusal, "Run again").text


def test_a_lookalike_shows_the_old_rule_which_is_replayed_and_not_blamed_for_the_old_incident(stage):
    stage.submit(stage.click(recover(stage, errors=[(400, 430, 0.3)]), "Close incident"), **SOUND)
    stage.now = stage.at(410)
    stage.fire(started=408)
    card = stage.slack.cards[-1]
    assert "looks like INC-1" in card.text and RULE in card.text
    stage.now = stage.at(445)
    stage.fire(started=408, ended=436)

    form = stage.click(card, "Close incident")
    assert "There is no R-9" in stage.submit(form, rule="R-9").text
    assert "CLOSED" in stage.submit(form, rule="r-1", test="").text
    [rule] = rules.rules(stage.env.db)
    assert rule.source == "INC-1" and rule.replay.at >= stage.at(445)


def test_a_reason_stands_in_for_a_rule_and_is_counted_apart(stage):
    stage.service()
    stage.fire()
    stage.fire("mystery")
    choice = stage.command("/incident close")
    form, unknown = stage.click(choice, "Close INC-1"), stage.click(choice, "Close INC-2")
    assert "takes a reason" in stage.submit(form, how="false alarm").text
    assert "duplicate of itself" in stage.submit(form, how="duplicate", reason="see INC-1").text
    assert "CLOSED" in stage.submit(form, how="false alarm", reason="the threshold is wrong").text
    assert "Mismatch" not in stage.slack.cards[0].text

    assert "still firing" in stage.submit(unknown, how="duplicate", reason="INC-1").text
    stage.wait(5, step=5)
    stage.fire("mystery", ended=4)
    assert "CLOSED" in stage.submit(unknown, how="duplicate", reason="INC-1").text
    assert closures.find(stage.env.db, 2).duplicate_of == 1
    assert "1 as duplicate, 1 as false alarm" in stage.command("/incident rules").text
    stage.fire()
    assert not incidents.unclosed(stage.env.db)


@on_sqlite
def test_an_incident_opened_by_hand_after_the_fact_is_replayed_from_when_it_began(stage):
    stage.service(errors=[(-300, -280, 0.4)])
    stage.command("/incident open checkout-api customers could not pay")
    form = stage.command("/incident close")
    assert "stays open" in stage.submit(form, **SOUND, test="ready").text
    reply = stage.submit(form, **SOUND, test="ready", began=f"{stage.at(-300):%F %H:%M} UTC")
    assert "CLOSED" in reply.text and "no real alert fired" in reply.text


@on_sqlite
def test_an_alert_that_matches_no_slo_can_leave_a_rule_too(stage):
    stage.service(errors=[(-23, 10, 0.4)])
    stage.fire("mystery")
    stage.now = stage.at(20)
    stage.fire("mystery", ended=16)
    test = f"sum(rate({errors_of(stage)}[5m])) > 0.02"
    assert "CLOSED" in stage.submit(stage.command("/incident close"), **SOUND, test=test).text


@on_sqlite
def test_a_ci_check_must_have_failed_and_then_pass_on_the_default_branch(stage, github):
    form = stage.click(recover(stage), "Close incident")
    broken, fixed = github.commit({"pay.py": "1"}), github.commit({"pay.py": "2"})
    github.git.branches["v2.41.0"] = broken
    aside = github.commit({"pay.py": "3"}, branch="fix")
    for commit, conclusion in ((broken, "failure"), (fixed, "success"), (aside, "success")):
        github.add_check(commit, "unit tests", conclusion)
    answers = {"rule": RULE, "loads": ".github/workflows/ci.yml", "kind": "check"}
    for test, fault in {
        f"e2e {broken} {fixed}": "no check called e2e, only unit tests",
        f"unit tests {fixed} {broken}": "not later",
        f"unit tests {broken} {aside}": "not on the default branch",
        "make test": "a CI check is written as",
    }.items():
        assert fault in stage.submit(form, **answers, test=test).text
    closed = stage.submit(form, **answers, test=f"unit tests {broken[:7]} {fixed[:7]}")
    stage.click(closed, "Open rule PR")
    [pull] = github.pulls
    assert "yourself" in pull.body and github.file(".github/workflows/ci.yml", pull.branch) is None


@on_sqlite
def test_a_ci_check_must_be_about_this_incident_and_is_named_wherever_the_rule_is(stage, github):
    def commit(path, minute, check, conclusion):
        sha = github.commit({path: str(minute)}, at=stage.at(minute))
        github.add_check(sha, check, conclusion)
        return sha

    old = commit("pay.py", -900, "unit", "failure"), commit("pay.py", -800, "unit", "success")
    guilty = github.git.branches["v2.41.0"] = commit("pay.py", -100, "unit", "failure")
    typo = commit("README.md", 1, "build", "failure"), commit("README.md", 2, "build", "success")
    style = commit("cart.py", 2.1, "CI / Lint", "failure"), commit("cart.py", 2.2, "CI / Lint", "success")
    fixed = commit("pay.py", 3, "unit", "success")
    github.forbidden = ["/check-runs"]
    card = recover(stage, errors=[(400, 430, 0.3)])
    form = stage.click(card, "Close incident")

    def close_with(*test):
        return stage.submit(
            form, rule=RULE, loads="tests/test_pay.py", kind="check", test=" ".join(test)
        ).text

    assert "was not committed since it began" in close_with("unit", *old)
    assert "Only documentation changes" in close_with("build", *typo)
    assert "checks how code is written" in close_with("CI / Lint", *style)
    assert "CLOSED" in close_with("unit", guilty, fixed)
    stage.now = stage.at(410)
    stage.fire(started=408)
    cited = f"unit failed on {guilty[:7]} and passes on {fixed[:7]}"
    assert "Seen before" in stage.slack.cards[-1].text
    assert [cited in card.text for card in stage.slack.cards] == [True, True]


@on_sqlite
def test_a_later_failure_counts_only_once_the_rules_file_has_changed(stage, github):
    def commit(path, minute, conclusion):
        sha = github.commit({path: str(minute)}, at=stage.at(minute))
        github.add_check(sha, "unit", conclusion)
        return sha

    commit("tests/test_pay.py", -900, "success")
    unrelated = commit("cart.py", 1, "failure"), commit("cart.py", 2, "success")
    commit("tests/test_pay.py", 3, "failure")
    related = commit("conftest.py", 4, "failure"), commit("pay.py", 5, "success")
    form = stage.click(recover(stage), "Close incident")
    answers = {"rule": RULE, "loads": "tests/test_pay.py", "kind": "check"}

    refused = stage.submit(form, **answers, test=" ".join(["unit", *unrelated]))
    assert "tests/test_pay.py has not changed" in refused.text
    assert "CLOSED" in stage.submit(form, **answers, test=" ".join(["unit", *related])).text


@on_sqlite
def test_one_pull_request_holds_the_note_and_an_alerting_rule_that_prometheus_loads(stage, github, tmp_path):
    before = "# Ours\ngroups:\n- name: base\n  rules:\n  - alert: Down\n    expr: up == 0 # any\n"
    github.commit({"prometheus/rules.yml": before})
    card = recover(stage)
    closed = stage.submit(stage.click(card, "Close incident"), **SOUND | {"rule": RULE + " {{ $x"})
    stage.click(card, "Open rule PR")
    stage.click(closed, "Open rule PR")

    [pull] = github.pulls
    assert pull.url in card.text
    assert "v2.41.0" in github.file(f"incidents/{stage.now:%F}-INC-1.md", pull.branch)
    after = github.file("prometheus/rules.yml", pull.branch)
    assert after.startswith(before) and "from INC-1" in after
    (tmp_path / "rules.yml").write_text(after)
    checked = subprocess.run(["promtool", "check", "rules", tmp_path / "rules.yml"], capture_output=True)
    assert b"SUCCESS: 2 rules" in checked.stdout


@on_sqlite
def test_shadow_mode_closes_but_offers_no_pull_request(stage, github):
    card = recover(stage, mode="shadow")
    closed = stage.submit(stage.click(card, "Close incident"), **SOUND)
    assert "CLOSED" in closed.text and "Open rule PR" not in closed.buttons | card.buttons


@on_sqlite
def test_claude_suggests_a_wording_and_never_decides(stage, claude):
    form = stage.click(recover(stage), "Close incident")
    claude.says = {"rule": RULE}
    reply = stage.submit(form, **SOUND | {"rule": "improve monitoring"}).text
    assert "stays open" in reply and f"Claude suggests: {RULE}" in reply
    claude.stop_reason = "refusal"
    reply = stage.submit(form, **SOUND | {"rule": "improve monitoring"}).text
    assert "stays open" in reply and "Claude" not in reply


@on_sqlite
def test_whoever_took_a_recovered_incident_is_reminded_once(stage):
    stage.service(errors=[(-23, 10, 0.4)], until=3 * 1440)
    stage.fire()
    stage.click(stage.slack.cards[0], "I'm on it")
    stage.now = stage.at(20)
    stage.fire(ended=16)
    stage.wait(60, remind, step=60)
    assert not any("has no rule" in message.text for message in stage.slack.messages)
    stage.wait(2 * 1440, remind, step=480)
    [reminder] = [message for message in stage.slack.messages if "has no rule" in message.text]
    assert f"<@{USER}>" in reminder.markup and "Close incident" in reminder.buttons


def test_a_burn_under_an_alert_that_was_called_false_gets_a_new_card(stage):
    stage.service(errors=[(20, 60, 0.6)])
    stage.fire()
    stage.submit(stage.command("/incident close"), how="false alarm", reason="the threshold is wrong")
    stage.wait(15, step=5)
    assert len(stage.slack.cards) == 1

    stage.wait(25, step=5)
    stage.fire()

    closed, new = stage.slack.cards
    assert "closed" in closed.text and "PAGE checkout-api: 6% of requests failing" in new.text
