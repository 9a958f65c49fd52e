"""Incidents that the metrics cannot tell from another kind, and what the card may say of both."""

import pytest

from benchmarks import offline
from benchmarks.offline import NOW
from bot.changes import verdicts
from bot.demo.world import Fault
from bot.render import terminal
from bot.triage.views import cause as cause_view
from bot.triage.views.advice import advice
from core.cause.origin import explain
from core.changes.judgement import Judgement
from core.common.model import MINUTE
from tests.cause.fleet import ONSET, during
from tests.cause.test_cause import shop as simulated_shop
from tests.cause.test_origin import fleet as fleet
from tests.cause.test_origin import order, origin
from tests.watch.test_judge import SLO


def words(cause):
    lines = [*advice(cause), cause_view.why(cause, NOW), *cause_view.ruled_out(cause, NOW)]
    return terminal.render([*lines, *cause_view.where(cause)])


def simulated_words(service):
    return words(explain(SLO, offline.simulated(service, list(service.leaves()))))


@pytest.mark.parametrize(("clean_minutes", "verb"), [(0, "roll back"), (2, "consider rolling back")])
def test_a_version_that_first_served_cleanly_gets_no_firm_order(fleet, clean_minutes, verb):
    shop = fleet("web>cart")
    shop["web"].fails, shop["web"].replaced_at = 0.3 * during(), ONSET - clean_minutes
    shop.deploy("web", "2.0.0", ONSET - clean_minutes)

    text = shop.plain(words(shop.triage().evidence.cause))

    assert text.startswith(f"Do now: {verb} web from 2.0.0")
    assert ("served this traffic cleanly" in text and "may be a dependency" in text) == bool(clean_minutes)


@pytest.mark.parametrize(("lead", "is_cleared"), [(0, False), (15, True)])
def test_a_deploy_with_which_the_old_version_began_to_fail_is_not_cleared(lead, is_cleared):
    service, route, onset = simulated_shop()
    version = service.deploy(onset - lead, service.pods[::2])
    service.deploys = [(onset - lead, version)]
    service.faults.append(Fault({"route": route}, onset, 0.3))

    text = simulated_words(service)

    assert "roll" not in text.splitlines()[0]
    assert ("Ruled out" in text, "No deploy lines up" in text) == (is_cleared, is_cleared)
    assert ("migration" in text) != is_cleared


def test_mid_rollout_the_failing_traffic_is_said_to_be_the_new_versions():
    service, _, onset = simulated_shop()
    service.hidden = {"version", "region"}
    version = service.deploy(onset, service.pods[:4])
    service.faults.append(Fault({"version": version}, onset, 0.3))

    assert f" on {version}" in simulated_words(service).splitlines()[-1]


def test_a_callee_that_only_depends_on_names_does_not_clear_the_callers_deploy(fleet):
    shop = fleet("web>cart", source="depends_on")
    shop["web"].fails, shop["cart"].fails, shop["web", "cart"].vital = 0.3 * during(), 0.3 * during(), False
    shop.deploy("web", "2.0", ONSET - 1)

    text = shop.plain(words(shop.triage().evidence.cause))

    assert order(shop).endswith("If that is not it, consider rolling back web 2.0")
    assert "No metric shows web's calls to cart" in text and "Ruled out: web" not in text


@pytest.mark.parametrize(("vital", "callee_fails"), [(True, 0.2), (False, 0.9)])
def test_a_callee_whose_failures_are_mostly_survived_is_named_with_that_doubt(fleet, vital, callee_fails):
    shop = fleet()
    shop["search"].fails, shop["web", "search"].vital = callee_fails * during(), vital
    shop["web"].fails = 0.2 * during() * (not vital)

    assert ("web survives most" in shop.plain(words(shop.triage().evidence.cause))) != vital


def survived_earlier(fleet, earlier):
    """web outlived timeouts of cart, as by a fallback, and fails with its errors. It was just deployed."""
    shop = fleet("web>cart")
    shop["web"].fails, shop["cart"].fails = 0.4 * during(), 0.4 * (earlier | during())
    shop["web", "cart"].vital = False
    shop.deploy("web", "2.0", ONSET - 0.5)
    return shop


def test_a_callees_earlier_outage_does_not_hide_its_present_one(fleet):
    shop = survived_earlier(fleet, during(-35, ONSET - 4))

    assert order(shop) == "look at cart. If that is not it, consider rolling back web 2.0"


def test_calls_that_were_failing_already_are_not_called_well(fleet):
    shop = survived_earlier(fleet, during(-35))

    text = shop.plain(words(shop.triage().evidence.cause))

    assert text.startswith("Do now: consider rolling back web")
    assert "40% of its calls to cart fail" in text and "Nothing that" not in text


def test_calls_are_not_ruled_out_by_rates_that_do_not_show_the_errors_yet(fleet):
    shop = fleet("web>cart")
    shop["web"].fails = 0.3 * during()
    readings = shop.triage().readings
    web = readings.calls.services[shop.slo.service]
    well = web.replace(served=web.served.replace(bad=0 * web.served.bad))
    calls = readings.calls.replace(services=readings.calls.services | {shop.slo.service: well})

    assert not explain(shop.slo, readings.replace(calls=calls)).origin.calls_known


def outlasted(fleet):
    """cart fails for three minutes, and web goes on failing after it."""
    shop = fleet("web>cart")
    shop["cart"].fails, shop["web"].fails = 0.4 * during(ONSET, ONSET + 3), 0.4 * during(ONSET + 3)
    return shop


def test_an_origin_that_has_recovered_is_not_said_to_fail(fleet):
    shop = outlasted(fleet)

    cause = shop.triage().evidence.cause

    assert shop.plain(cause.origin.seen) == "cart failed 40% of its requests, and has recovered."
    assert order(shop) == "look at web, which still fails though cart has recovered"


def test_a_callers_deploy_is_considered_once_its_errors_outlast_the_callees(fleet):
    shop = outlasted(fleet)
    shop.deploy("web", "2.0", ONSET - 1)

    assert order(shop) == "consider rolling back web from 2.0"


def test_a_callee_that_recovers_a_moment_before_its_caller_is_still_the_origin(fleet):
    shop = fleet("web>cart")
    shop["cart"].fails, shop["web"].fails = 0.4 * during(ONSET, -1), 0.4 * during(-1)
    shop.deploy("web", "2.0", ONSET - 1)

    assert order(shop).startswith("watch cart")


@pytest.mark.parametrize(("minutes_down", "verb"), [(0.5, "roll back"), (6, "consider rolling back")])
def test_a_callee_that_was_all_down_for_longer_than_a_restart_gets_no_firm_order(fleet, minutes_down, verb):
    shop, up_again = fleet("web>cart>stock"), ONSET + minutes_down
    vars(shop["cart"]).update(replicas_down=2 * during(ONSET, up_again), fails=0.3 * during(up_again))
    shop.deploy("cart", "2.0", ONSET - 0.5)

    assert order(shop) == f"{verb} cart from 2.0"


def test_a_deployment_that_nothing_confirms_gets_no_firm_order(fleet):
    shop = fleet("web>cart")
    shop["web"].fails = 0.3 * during()
    shop.deploy("web", "2.0", ONSET - 1)
    shop.changes[0] = shop.changes[0].replace(source="github, unconfirmed")

    text = shop.plain(words(shop.triage().evidence.cause))

    assert text.startswith("Do now: consider rolling back") and "may not have deployed web" in text


@pytest.mark.parametrize(("clean_minutes", "words"), [(0, "If that is not it"), (3, "Leave web 2.0.0")])
def test_a_new_version_may_be_why_calls_to_a_database_fail(fleet, clean_minutes, words):
    shop = fleet("web>db", source="otel database")
    vars(shop["db"]).update(configured=False, host="db.example", fails=0.3 * during())
    shop["web"].replaced_at = ONSET - clean_minutes
    shop.deploy("web", "2.0.0", ONSET - clean_minutes)

    assert order(shop).startswith(f"look at db.example. {words}")


def test_a_deploy_that_the_errors_outlive_is_ruled_out_once(fleet):
    shop = fleet("web")
    shop["web"].fails = 0.3 * during()
    for version, minute in (("1.0", -300), ("2.0", ONSET), ("1.0", -5)):
        shop.deploy("web", version, minute)
    bad = Judgement(service="web", at=NOW - 6 * MINUTE, verdict="bad", reason="It fails.")
    verdicts.save(shop.env.db, shop.changes[1], bad)

    cleared = [other.why for other in shop.triage().evidence.cause.ruled_out if other.deploy.version == "2.0"]

    assert cleared == ["The trouble went on after it was rolled back."]


def test_a_broken_replica_that_is_stopped_is_not_ordered_back(fleet):
    shop = fleet("web")
    vars(shop["web"]).update(fails=0.3 * during(), broken_replica="10.0.0.1:8080", replicas_down=during(-1))

    assert order(shop) == "look at instance=10.0.0.1:8080 in web, which was failing before it went down"


@pytest.mark.parametrize(("lead", "freeze"), [(1, True), (6, False)])
def test_timing_alone_advises_no_freeze_for_a_deploy_that_had_run_well(fleet, lead, freeze):
    shop = fleet("web")
    shop["web"].fails = 0.1 * during(-12)
    shop.deploy("web", "2.0", -12 - lead)

    bundle = shop.triage()

    assert (bundle.evidence.cause.deploy.version, bundle.verdict.freeze_recommended) == ("2.0", freeze)


def test_a_pause_in_calls_that_always_fail_is_not_the_end_of_an_outage(fleet):
    shop = fleet("web>ads")
    shop["web"].fails, shop["ads"].fails = 0.3 * during(), 0.3
    vars(shop["web", "ads"]).update(vital=False, times=1 - during(ONSET - 5, ONSET))

    assert origin(shop)[0] == "web"


@pytest.mark.parametrize(("chain", "is_hedged"), [("web", True), ("web>cart", False)])
def test_the_rollback_of_a_mere_suspect_comes_with_what_to_do_if_it_does_not_help(fleet, chain, is_hedged):
    shop = fleet(chain)
    shop["web"].fails = 0.3 * during()
    for version, minute in (("1.0", -70), ("2.0", ONSET - 1), ("1.0", -1)):
        shop.deploy("web", version, minute)

    hedge = ". If the trouble outlasts the rollout, look at what web depends on" * is_hedged
    assert order(shop) == f"watch web 1.0, which has replaced 2.0{hedge}"


def test_a_clean_start_is_counted_from_the_deploy_and_not_from_its_minute(fleet):
    shop = fleet("web>cart")
    shop["web"].fails, shop["web"].replaced_at = 0.3 * during(), ONSET - 1.5
    shop.deploy("web", "2.0.0", ONSET - 1.5)

    assert "cleanly for at least 90 s" in words(shop.triage().evidence.cause)


def test_a_callee_whose_latest_calls_succeed_is_not_said_to_fail(fleet):
    shop = fleet("web>cart")
    shop["web", "cart"].dropped = 1.0 * during(ONSET, -1.5)

    text = shop.plain(words(shop.triage().evidence.cause))

    assert text.startswith("Do now: watch cart: the latest calls") and "may not reach it" not in text


def test_errors_that_have_stopped_are_not_put_down_to_slowness_that_came_after(fleet):
    shop = fleet("web>cart>pay")
    shop["cart"].fails, shop["pay"].delay = 0.3 * during(-5, -1.5), 0.9 * during(-1)

    assert origin(shop)[0] == "web>cart"


def test_a_callee_that_is_back_in_part_was_still_down_as_a_whole(fleet):
    shop = fleet("web>cart")
    shop["cart"].replicas_down = 2 * during(ONSET, -1) + during(-1)

    line = cause_view.why(shop.triage().evidence.cause, NOW, is_past=True)

    assert "cart was down." in shop.plain(terminal.render([line]))


@pytest.mark.parametrize("has_metrics", [True, False])
def test_a_callers_deploy_that_has_been_rolled_back_is_in_no_order(fleet, has_metrics):
    shop = fleet("web>db")
    vars(shop["db"]).update(configured=has_metrics, host=None if has_metrics else "db", fails=0.3 * during())
    for version, minute in (("1.0", -600), ("2.0", ONSET - 0.5), ("1.0", -1.5)):
        shop.deploy("web", version, minute)

    assert order(shop) == "look at db"
    assert shop.triage().evidence.cause.ruled_out[0].why.endswith("the trouble. It has been replaced.")
