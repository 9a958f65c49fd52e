"""The card is about now: fixes, recoveries, second outages and corrections."""

import re

import numpy as np
import pytest

from bot.demo import tsdb
from bot.demo.servers import free_port
from bot.incidents import update
from bot.incidents.store import incidents
from core.common.errors import Unavailable
from tests.support.person import filled
from tests.support.stage import DENSE, on_two_replicas

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def deploy(stage, version, minute):
    body = {"service": "checkout-api", "version": version, "deployed_at": stage.at(minute).isoformat()}
    stage.post("/deploys", json=body)


def bad_deploy(stage, *errors, **traffic):
    """v2 lands four minutes before the page."""
    stage.service(errors=errors, history=90, until=40, owners=["SONCALL"], **traffic)
    deploy(stage, "v1", -80)
    deploy(stage, "v2", -4)
    stage.fire()
    [card] = stage.slack.cards
    assert "back checkout-api from v2 to v1" in card.first_body["text"]
    return card


def roll_back(stage):
    stage.wait(1)
    deploy(stage, "v1", 1)


def move_prometheus(stage, url=None):
    """By default, to where nothing answers."""
    stage.config["prometheus"]["url"] = url or f"http://127.0.0.1:{free_port()}"
    stage.restart()


def test_a_rollback_that_works_is_counted_and_can_be_closed(stage):
    card = bad_deploy(stage, (-4, 1, 1))
    roll_back(stage)

    stage.wait(0.5, step=0.25)
    assert "v2 to v1" not in card.text
    stage.wait(1, step=0.5)

    assert card.text.startswith("🟡 checkout-api: rolled back 02:01 UTC, no errors in 100 requests")
    assert "Do now" not in card.text and stage.slack.notifications == [card]
    assert stage.slack.thread(card)[-1].text.startswith("That worked")
    stage.fire(started=2, alertname="SlowBurn")
    assert card.text.startswith("🟡")
    form = stage.command("/incident close")
    assert "CLOSED" in stage.submit(form, how="accepted risk", reason="the rollback fixed it").text


def test_a_recovery_that_no_count_shows_must_last_before_the_thread_hears_of_it(stage):
    earlier_bursts = [(minute, minute + 1, 0.6) for minute in (-55, -45, -35)]
    # Only on dense traffic, in single buckets, do the earlier bursts show that failures come in clumps.
    card = bad_deploy(stage, *earlier_bursts, (-4, 1, 1), **DENSE)
    roll_back(stage)

    while not card.text.startswith("🟡"):
        assert stage.now < stage.at(15)
        stage.wait(0.5)
    assert "requests since" not in card.text and "That worked" not in stage.slack.thread(card)[-1].text
    stage.wait(2)
    assert stage.slack.thread(card)[-1].text.startswith("That worked")


def test_a_recorded_rollback_drops_the_order_though_prometheus_does_not_answer(stage):
    card = bad_deploy(stage, (-4, 40, 1))
    move_prometheus(stage)
    roll_back(stage)

    stage.wait(1)

    assert "no data" in card.text and "Do now: watch checkout-api v1" in card.text


def test_an_order_that_no_data_has_confirmed_for_a_minute_is_dropped(stage):
    stage.service(errors=[(-4, 40, 1)], history=90, until=40)
    stage.fire()
    [card] = stage.slack.cards
    move_prometheus(stage)

    stage.wait(0.5)
    assert "no data" in card.text and "Do now: look at /api/v1/payment" in card.text
    stage.wait(1)
    assert "Do now: check for yourself what fails now. My last finding is from 02:00" in card.text


def test_an_outage_that_began_while_prometheus_was_away_has_its_own_card(stage):
    first = bad_deploy(stage, (-4, 1, 0.5), (10, 40, 1))
    move_prometheus(stage)
    roll_back(stage)
    stage.wait(10, step=5)
    flag = {"service": "checkout-api", "kind": "flag", "name": "fast_pay", "at": stage.at(10).isoformat()}
    stage.post("/changes", json=flag)

    move_prometheus(stage, stage.prometheus)
    stage.wait(1)

    _, second = stage.slack.cards
    assert "This outage ended 02:01" in first.text and "Do now" not in first.text
    assert "turn fast_pay back" in second.text and "SONCALL" in second.first_body["text"]


def test_errors_that_outlive_a_rollback_clear_the_deploy(stage):
    card = bad_deploy(stage, (-4, 40, 1))
    roll_back(stage)

    stage.wait(5)

    _, notice = stage.slack.notifications
    assert "so it was not v2" in notice.text and "Do now: look at /api/v1/payment" in notice.text
    assert "Do now: look at" in card.text and "Freeze: " not in card.text


def test_a_second_outage_under_the_same_alert_has_its_own_card_and_figures(stage):
    first = bad_deploy(stage, (-4, 1, 0.5), (10, 40, 1))
    roll_back(stage)
    stage.wait(8)
    flag = {"service": "checkout-api", "kind": "flag", "name": "fast_pay", "at": stage.at(10).isoformat()}
    stage.now = stage.at(10)
    stage.post("/changes", json=flag)

    stage.wait(1.5, step=0.5)

    _, second = stage.slack.notifications
    assert first.text.startswith("⚪") and len(incidents.unclosed(stage.env.db)) == 2
    failing = re.search(r"([\d.]+)% of requests failing", second.text)[1]
    assert float(failing) == pytest.approx(10, abs=0.7)  # one of the 150 requests since
    assert "turn fast_pay back" in second.text
    assert "SONCALL" in second.first_body["text"]


def test_a_correction_replaces_the_order_on_the_card_and_in_the_ticket(stage, github):
    card = bad_deploy(stage, (-4, 40, 1))
    stage.click(card, "Open ticket")

    stage.submit(stage.click(card, "Wrong verdict"), severity="page", deploy="none")
    stage.wait(2)

    _, notice = stage.slack.notifications
    for text in (card.text, notice.text, github.issues[0].body.partition("---")[0]):
        assert "The order about v2 is withdrawn" in text and "from v2" not in text


def test_a_young_incident_has_no_mismatch(stage):
    stage.service(errors=[(-1, 40, 0.5)], history=90, until=5)

    stage.fire()

    assert "failing" in stage.slack.cards[0].text and "Mismatch" not in stage.slack.cards[0].text


@pytest.mark.parametrize("seconds_in", [10, 20, 35])
def test_the_first_card_is_not_diluted_by_the_clean_start_of_its_minute(stage, seconds_in):
    onset, seconds = stage.at(0).timestamp() + seconds_in, stage.at(0).timestamp() + np.arange(-3600, 150)
    selector = {"__name__": "requests_total", "stage": stage.id}
    failed = 3 * (seconds - onset).clip(0)  # 30% of ten requests a second
    counters = {"200": 10 * (seconds - seconds[0]) - failed, "500": failed}
    replicas = [
        replica
        for status, counter in counters.items()
        for replica in on_two_replicas(selector | {"status": status}, seconds, counter, onset)
    ]
    tsdb.write(stage.prometheus, replicas)
    total = f'requests_total{{stage="{stage.id}"}}'
    sli = {"total": total, "bad": total.replace("}", ',status="500"}')}
    stage.config["services"].append({"name": "checkout-api", "objective": 99.9, "sli": sli})

    stage.now = stage.at((seconds_in + 45) / 60)
    stage.fire()

    failing = re.search(r"([\d.]+)% of requests failing", stage.slack.cards[0].text)[1]
    assert float(failing) == pytest.approx(30, rel=0.15)


def test_errors_that_return_slowly_after_a_rollback_are_news_and_did_not_outlive_it(stage):
    bad_deploy(stage, (-4, 1, 1), (8, 9, 0.3), (9, 40, 1))
    roll_back(stage)

    stage.wait(2, step=0.25)
    stage.wait(5, step=2.5)  # no errors
    stage.wait(4, step=0.25)

    _, back = stage.slack.notifications
    assert back.text.startswith("Failing again") and "Do now: look at /api/v1/payment" in back.text
    assert not any("so it was not" in message.text for message in stage.slack.messages)


def test_a_rollback_on_a_hunch_gets_no_credit_for_errors_that_stop_well_after_it(stage):
    stage.service(errors=[(-4, 3, 1)], history=90, until=40)
    deploy(stage, "v1", -80)
    deploy(stage, "v2", -6)
    stage.fire()
    [card] = stage.slack.cards
    assert "consider rolling back" in card.text
    roll_back(stage)

    stage.wait(4, step=0.5)

    assert stage.slack.thread(card)[-1].text.startswith("The errors have stopped, though not at once")


def test_a_deploy_after_the_recovery_gets_no_credit_for_it(stage):
    card = bad_deploy(stage, (-4, 1, 1))
    roll_back(stage)
    stage.wait(3)

    deploy(stage, "v3", 4)
    stage.wait(2)

    assert "rolled back 02:01" in card.text
    assert sum("That worked" in reply.text for reply in stage.slack.thread(card)) == 1


def test_a_recovered_slo_does_not_take_over_its_services_page_when_prometheus_returns(stage):
    stage.service(slo="search", errors=[(-4, 1, 1)], history=90, until=40, labels={"kind": "search"})
    stage.service(slo="pay", errors=[(4, 40, 1)], history=90, until=40, labels={"kind": "pay"})
    for service in stage.config["services"]:
        service["sli"] = {k: v.replace("{", f'{{kind="{service["slo"]}",') for k, v in service["sli"].items()}
    stage.fire(slo="search", severity="ticket")
    stage.wait(6)
    stage.fire(slo="pay", started=6)
    move_prometheus(stage)
    stage.wait(1)

    move_prometheus(stage, stage.prometheus)
    update.update(stage.env, 2, afresh=True)
    stage.wait(1)

    search, pay = stage.slack.notifications
    assert search.text.startswith("🟡") and pay.text.startswith("🔴 PAGE checkout-api pay: ")
    assert not any("↪️" in message.text for message in stage.slack.messages)


def test_a_card_is_not_calm_about_a_service_that_fails_again_and_is_green_afterwards(stage):
    first = bad_deploy(stage, (-4, 1, 1), (10, 14, 1))
    roll_back(stage)
    stage.wait(9)
    flag = {"service": "checkout-api", "kind": "flag", "name": "fast_pay", "at": stage.at(10).isoformat()}
    stage.post("/changes", json=flag)

    stage.wait(2, step=0.5)
    _, second = stage.slack.cards
    assert first.body["text"].startswith("⚪ checkout-api is failing again: follow INC-2")
    assert second.ts.replace(".", "") in first.text and "after 5 min. 50 failed" in first.text
    stage.wait(5)
    assert first.text.startswith("🟢 checkout-api: recovered 02:01 UTC after 5 min. 50 failed")


def test_closing_figures_leave_out_the_clean_spell_between_two_bursts(stage):
    stage.service(errors=[(-4, 1, 1), (10, 13, 1)], history=90, until=40)
    stage.fire()
    stage.wait(3, step=0.5)
    stage.wait(7, step=3.5)  # the clean spell
    stage.wait(5, step=0.5)
    stage.wait(3, step=3)

    stage.fire(ended=18)

    [card] = stage.slack.cards
    assert "recovered 02:13 UTC after 8 min of trouble in 2 spells since 01:56 UTC. 80 failed" in card.text


def test_a_card_that_was_seen_clean_keeps_its_recovery_when_the_next_outage_begins_unseen(stage):
    first = bad_deploy(stage, (-4, 1, 1), (10, 14, 1))
    roll_back(stage)
    stage.wait(4)
    move_prometheus(stage)
    stage.wait(7)
    flag = {"service": "checkout-api", "kind": "flag", "name": "fast_pay", "at": stage.at(10).isoformat()}
    stage.post("/changes", json=flag)

    move_prometheus(stage, stage.prometheus)
    stage.wait(6)

    assert first.text.startswith("🟢 checkout-api: recovered 02:01 UTC after 5 min. 50 failed")


def test_a_service_with_no_deploy_has_none_ruled_out(stage):
    stage.service(errors=[(-4, 40, 1)], history=90, until=5, labels={"version": "v1"})

    stage.fire()

    assert "No deploy lines up" in stage.slack.cards[0].text and "Ruled out" not in stage.slack.cards[0].text


def test_a_deploy_is_ruled_out_once(stage):
    stage.service(errors=[(-4, 40, 1)], history=90, until=5)
    for version, minute in (("v1", -80), ("v2", -40), ("v2", -30)):
        deploy(stage, version, minute)

    stage.fire()

    said = "\n".join(message.text for message in stage.slack.messages)
    assert (said.count("Ruled out: v2"), said.count("Ruled out: v1")) == (1, 1)


def test_a_rollback_to_a_version_never_seen_is_not_called_a_deploy(stage):
    stage.service(errors=[(-4, 1, 1)], history=90, until=40)
    deploy(stage, "v2", -4)
    stage.fire()
    roll_back(stage)

    stage.wait(3)

    assert stage.slack.cards[0].text.startswith("🟡 checkout-api: v2 replaced by v1 02:01 UTC, no errors")


def test_a_latency_card_speaks_of_slow_requests(stage):
    stage.service(errors=[(-4, 1, 1)], history=90, until=40)
    seconds = stage.at(0).timestamp() + np.arange(-3600, 900, 15)
    total, slow = 5 * (seconds - seconds[0]), (seconds - stage.at(-4).timestamp()).clip(0, 300)
    labels = {"stage": stage.id, "route": "/pay"}
    count, bucket = {"__name__": "seconds_count"}, {"__name__": "seconds_bucket", "le": "0.5"}
    tsdb.write(stage.prometheus, [(labels | count, seconds, total), (labels | bucket, seconds, total - slow)])
    own = f'stage="{stage.id}"'
    sli = {"total": f"seconds_count{{{own}}}", "good": f'seconds_bucket{{{own},le="0.5"}}'}
    stage.config["services"][0]["sli"] = sli
    stage.fire()
    [card] = stage.slack.cards
    texts = [card.text]

    stage.wait(4)
    texts.append(card.text)
    stage.fire(ended=4)

    assert [text[0] for text in (*texts, card.text)] == ["🔴", "🟡", "🟢"]
    evidence = filled(stage.click(card, "Close incident"))["evidence"]
    assert not re.findall(r".*(?:[Ee]rrors?\b|failed).*", "\n".join([*texts, card.text, evidence]))


def busy_service(stage, *outages):
    """Nine requests a second, of which 8% fail in each outage. Those are in seconds from the start."""
    since_start = np.arange(-3600, 600)
    failed = np.floor(sum(0.72 * (since_start - start).clip(0, end - start) for start, end in outages))
    seconds, selector = stage.at(0).timestamp() + since_start, {"__name__": "calls_total", "stage": stage.id}
    for status, counter in {"200": 9 * (since_start + 3600) - failed, "500": failed}.items():
        labels = selector | {"status": status}
        tsdb.write(stage.prometheus, [*on_two_replicas(labels, seconds, counter, stage.at(0).timestamp())])
    total = f'calls_total{{stage="{stage.id}"}}'
    sli = {"total": total, "bad": total.replace("}", ',status="500"}')}
    stage.config["services"].append({"name": "checkout-api", "objective": 99.9, "sli": sli})


def headlines(stage, until):
    """The newest card's first line every five seconds, by the second."""
    seen = {}
    while (second := round((stage.now - stage.start).total_seconds())) < until:
        seen[second] = stage.slack.cards[-1].text.partition("\n")[0]
        stage.wait(1 / 12, step=1 / 12)
    return seen


@pytest.mark.parametrize("fixed_at", [61, 80, 100])
def test_the_headline_drops_its_rate_within_a_minute_of_the_last_error(stage, fixed_at):
    busy_service(stage, (-180, fixed_at))
    stage.fire()

    seen = headlines(stage, until=fixed_at + 90)

    assert all("% of requests failing" in line for second, line in seen.items() if second <= fixed_at)
    assert not [line for second, line in seen.items() if second >= fixed_at + 60 and "failing, " in line]
    assert [*seen.values()][-1].startswith("🟡")


def test_a_pause_in_the_errors_does_not_dilute_the_rate_that_they_had(stage):
    busy_service(stage, (-180, 35))
    stage.fire()

    seen = "\n".join(headlines(stage, until=95).values())

    rates = re.findall(r"([\d.]+)% of requests failing until \d+ s ago, and none since", seen)
    assert rates and all(float(rate) == pytest.approx(8, abs=0.5) for rate in rates)


@pytest.mark.parametrize("back_at", [245, 265, 285])
def test_a_card_is_not_yellow_a_minute_after_errors_return(stage, back_at):
    busy_service(stage, (-180, 30), (back_at, 600))
    stage.fire()
    stage.wait(3.5, step=0.5)

    seen = headlines(stage, until=back_at + 90)

    assert not [line for second, line in seen.items() if second >= back_at + 60 and line.startswith("🟡")]


def test_a_deploy_minutes_after_errors_stopped_by_themselves_gets_no_credit(stage):
    card = bad_deploy(stage, (-4, 1, 1))
    stage.wait(4)

    deploy(stage, "v3", 4)
    stage.wait(2)

    assert "v3" not in card.text and "That worked" not in stage.slack.thread(card)[-1].text


def test_errors_that_outlive_a_fix_bring_back_the_order_to_roll_back(stage):
    card = bad_deploy(stage, (-4, 40, 1))
    stage.wait(1)
    deploy(stage, "v3", 1)

    stage.wait(1)
    assert "Do now: watch checkout-api v3" in card.text and "Ruled out: v3" not in card.text
    stage.wait(3)
    assert "Do now: consider rolling back checkout-api from v3 to v1" in card.text


def test_a_deploy_is_not_ruled_out_in_favour_of_one_that_is_cleared(stage):
    stage.service(errors=[(-4, 40, 1)], history=90, until=40)
    for version, minute in (("v0", -80), ("v1", -5), ("v2", -4)):
        deploy(stage, version, minute)
    stage.fire()
    [card] = stage.slack.cards
    roll_back(stage)

    stage.wait(5)

    assert "Ruled out: v2" in card.text and "fits the trouble better" not in card.text


@pytest.mark.parametrize(("enabled", "order"), [(True, "off"), ("off", "on"), (None, "back")])
def test_the_order_says_which_way_to_turn_a_flag(stage, enabled, order):
    stage.service(errors=[(-4, 40, 1)], history=90, until=5)
    flag = {"service": "checkout-api", "kind": "flag", "name": "fast_pay", "at": stage.at(-4).isoformat()}
    stage.post("/changes", json=flag | {"enabled": enabled})

    stage.fire()

    assert f"turn fast_pay {order} in checkout-api" in stage.slack.cards[0].text


def test_lost_data_does_not_say_that_a_service_is_failing_again(stage):
    first = bad_deploy(stage, (-4, 1, 1), (10, 14, 1))
    roll_back(stage)
    stage.wait(9)
    flag = {"service": "checkout-api", "kind": "flag", "name": "fast_pay", "at": stage.at(10).isoformat()}
    stage.post("/changes", json=flag)
    stage.wait(7)
    assert first.text.startswith("🟢")

    move_prometheus(stage)
    stage.wait(1)

    assert first.text.startswith("🟢")


def test_budget_why_gives_the_age_that_the_card_has_kept_to(stage):
    card = bad_deploy(stage, (-4, 40, 1))
    [incident] = incidents.all_current(stage.env.db)
    spell = incident.progress.spell.replace(began_at=stage.at(-5.5))
    incidents.save_progress(stage.env.db, incident.id, incident.progress.replace(spell=spell))
    stage.wait(0.5)

    assert "of requests failing, 6 min" in card.text
    assert "of requests failing, 6 min" in stage.command("/budget why checkout-api").text


def test_budget_why_passes_no_old_figure_for_the_present_while_prometheus_is_away(stage, monkeypatch):
    def refused(*_):
        raise Unavailable("Prometheus could not be reached.")

    bad_deploy(stage, (-4, 40, 1))
    monkeypatch.setattr(stage.env.prometheus, "_ask", refused)
    stage.wait(2)

    text = stage.command("/budget why checkout-api").text

    assert "Burn:" not in text and "Freeze: not recommended" not in text and text.endswith("02:00 UTC")


def test_no_order_to_roll_back_outlasts_a_rollback_that_worked(stage):
    replaced = [("v1", -7200, -240), ("v2", -239, 65), ("v1", 66, 600)]
    seconds, series = np.arange(-7200, 600, 15), []
    for pod, (version, first, last) in enumerate(replaced):
        scraped = seconds[(first <= seconds) & (seconds <= last)]
        for status, events in (("200", 100), ("500", 100 * (version == "v2"))):
            labels = {"__name__": "rolled_total", "stage": stage.id, "version": version, "pod": str(pod)}
            counter = events * (1.0 + np.arange(len(scraped)))
            series.append((labels | {"status": status}, stage.start.timestamp() + scraped + 1, counter))
    tsdb.write(stage.prometheus, series)
    total = f'rolled_total{{stage="{stage.id}"'
    sli = {"total": total + "}", "bad": total + ',status="500"}'}
    stage.config["services"].append({"name": "shop", "objective": 99.9, "sli": sli})
    stage.now = stage.at(2.9)
    for version, first, _ in replaced:
        at = stage.at(first / 60).isoformat()
        stage.post("/deploys", json={"service": "shop", "version": version, "deployed_at": at})

    text = stage.command("/budget why shop").text

    assert "Recovered: no errors" in text and "roll" not in text


@pytest.mark.parametrize(("seconds", "is_named"), [(61, False), (110, True)])
def test_one_replica_is_named_only_once_the_others_have_been_scraped_since(stage, seconds, is_named):
    series = []
    for offset, instance in ((3, "vm-1"), (10, "vm-2")):
        scraped = np.arange(-3600, 300, 15) + offset
        failed = 60.0 * np.cumsum(scraped > 45) * (instance == "vm-1")
        for status, counter in (("200", 100 * np.arange(1, len(scraped) + 1) - failed), ("500", failed)):
            labels = {"__name__": "early_total", "stage": stage.id, "instance": instance, "status": status}
            series.append((labels, stage.start.timestamp() + scraped, counter))
    tsdb.write(stage.prometheus, series)
    total = f'early_total{{stage="{stage.id}"'
    sli = {"total": total + "}", "bad": total + ',status="500"}'}
    stage.config["services"].append({"name": "shop", "objective": 99.9, "sli": sli})
    stage.now = stage.at(seconds / 60)

    stage.fire("shop")

    [card] = stage.slack.cards
    assert "of requests failing" in card.text and ("instance=vm-1" in card.text) == is_named
