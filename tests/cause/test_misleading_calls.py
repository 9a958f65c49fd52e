"""Incidents in which the first reading of the calls would give a wrong order."""

import numpy as np
import pytest

from benchmarks.offline import NOW
from bot.changes import verdicts
from bot.config.file import parse
from bot.demo import servers, tsdb
from bot.render import terminal
from bot.triage import cause_readings
from bot.triage.calls import call_graph
from bot.triage.gather import examine
from bot.triage.views import cause as cause_view
from bot.triage.views import verdict as verdict_view
from bot.triage.why import find_why
from core.cause.calls.period import AnomalyTimes
from core.cause.calls.readings import ServiceReadings
from core.cause.calls.resources import last_downtime
from core.changes.judgement import Judgement
from core.common.model import MINUTE
from core.slo.selectors import narrow
from tests.cause.fleet import MINUTES, ONSET, OTHER_SPELLINGS, Fleet, during
from tests.cause.test_origin import fleet as fleet
from tests.cause.test_origin import order, origin
from tests.support.backends import env_for, write_native_histogram
from tests.support.stage import STALE


@pytest.mark.parametrize("source", OTHER_SPELLINGS)
def test_each_spelling_of_a_source_counts_errors_and_lost_calls(fleet, source):
    shop = fleet("web>stock", source=source)
    vars(shop["stock"]).update(configured=False, host="stock.example", fails=0.2 * during())
    shop["web", "stock"].dropped = 0.25 * during()

    assert shop.triage().evidence.cause.origin.seen == "40% of calls to stock.example fail."


@pytest.mark.parametrize("source", ["otel, no unit", "otel, old names, no unit"])
def test_a_duration_with_no_unit_in_its_name_has_that_of_its_convention(fleet, source):
    shop = fleet("web>stock", source=source)
    vars(shop["stock"]).update(configured=False, host="stock.example", delay=2 * during())

    assert "take 1.0 s, up from 20 ms" in shop.triage().evidence.cause.origin.seen


def test_retried_calls_may_fail_far_more_often_than_their_caller(fleet):
    shop = fleet("web>cart")
    shop["web"].fails, shop["cart"].fails = 0.6**3 * during(), 0.6 * during()
    vars(shop["web", "cart"]).update(vital=False, times=np.where(during(), 1 + 0.6 + 0.6**2, 1))
    shop.deploy("web", "2.0", ONSET - 1)

    assert origin(shop)[::2] == ("web>cart", None)


def test_calls_that_a_failing_caller_no_longer_makes_are_not_the_callees_failures(fleet):
    shop = fleet("web>cart")
    shop["web", "cart"].cut_off, shop["cart"].fails = 0.6 * during(), 0.05 * during()

    assert origin(shop)[0] == "web"


def test_of_two_deploys_on_the_path_the_failing_callees_is_blamed(fleet):
    shop = fleet("web>cart")
    shop["web"].fails, shop["cart"].fails, shop["web", "cart"].vital = 0.3 * during(), 0.22 * during(), False
    shop.deploy("web", "2.0", ONSET - 1)
    shop.deploy("cart", "5.0", ONSET - 1)

    assert origin(shop)[::2] == ("web>cart", "5.0")


def test_a_deploy_after_which_cpu_runs_short_gets_no_firm_order(fleet):
    shop = fleet("web>cart")
    shop["web"].fails, shop["web"].throttled = 0.3 * during(), 0.6 * during()
    shop.deploy("web", "2.0", ONSET - 1)

    assert order(shop) == "consider rolling back web from 2.0"


def test_calls_in_a_native_histogram(tmp_path):
    with servers.prometheus(tmp_path, "--enable-feature=native-histograms") as url:
        shop = Fleet(url, f"sqlite:///{tmp_path}/burnbot.db", ("web",))
        shop["web"].fails = 0.3 * during()
        calls = {"__name__": "http_client_request_duration_seconds", "job": shop.slo.service}
        calls["server_address"], times = "stock", NOW.timestamp() + 60 * MINUTES - 1
        write_native_histogram(url, calls, times, 420, 0)
        write_native_histogram(url, calls | {"error_type": "timeout"}, times[during(ONSET - 0.5)], 0, 180)

        assert shop.triage().evidence.cause.origin.seen == "30% of calls to stock fail."


@pytest.mark.parametrize("configured", [True, False])
@pytest.mark.parametrize("sampled", [0.3, 0.01])
def test_a_service_graph_of_sampled_traces_leads_past_an_innocent_deploy(fleet, sampled, configured):
    shop = fleet(source="service graph")
    shop.sampled, shop["stock"].fails = sampled, 0.3 * during()
    shop["cart"].configured = shop["stock"].configured = configured
    shop.deploy("web", "2.0", ONSET - 1)

    assert origin(shop) == ("web>cart>stock", ["errors"], None)


@pytest.mark.parametrize(("sampled", "verb"), [(0.1, "roll back"), (0.0005, "consider rolling back")])
def test_too_few_traces_do_not_clear_the_callees(fleet, sampled, verb):
    shop = fleet(source="service graph")
    shop.sampled, shop["web"].fails = sampled, 0.3 * during()
    shop.deploy("web", "2.0", ONSET - 1)

    assert order(shop) == f"{verb} web from 2.0"


def test_calls_that_a_circuit_breaker_cuts_off_are_the_callees_failures(fleet):
    shop = fleet()
    shop["cart"].fails, shop["web", "cart"].cut_off = 0.7 * during(), 0.9 * during()
    shop.deploy("web", "2.0", ONSET - 1)

    assert origin(shop) == ("web>cart", ["errors"], None)


@pytest.mark.parametrize(("chain", "path"), [("cart>stock", "cart"), ("web>cart>stock", "web>cart")])
def test_a_version_that_fails_alone_wins_over_a_callee_that_fails_as_often(fleet, chain, path):
    shop = fleet(chain)
    shop["cart"].canary, shop["cart"].fails, shop["stock"].fails = "2.0.0", 0.3 * during(), 0.3 * during()
    shop["cart", "stock"].vital = False
    shop.deploy("cart", "2.0.0", ONSET)

    assert origin(shop) == (path, ["errors"], "2.0.0")


@pytest.mark.parametrize("callee_fails", [0.22, 0.4])
def test_a_deploy_is_preferred_to_a_callee_whose_count_is_only_roughly_right(fleet, callee_fails):
    shop = fleet()
    shop["web"].fails, shop["search"].fails = 0.3 * during(), callee_fails * during()
    shop["web", "search"].vital = False
    shop.deploy("web", "2.0", ONSET - 1)

    assert order(shop) == "consider rolling back web from 2.0"


def test_a_deploy_is_preferred_to_a_callee_that_is_up_and_sees_nothing_wrong(fleet):
    """As when the new version has a wrong certificate, or too short a timeout."""
    shop = fleet()
    shop["web", "search"].dropped = 0.3 * during()
    shop.deploy("web", "2.0", ONSET - 1)

    assert order(shop) == "consider rolling back web from 2.0"


@pytest.mark.parametrize("watch_says", ["wait", "bad"])
def test_a_surge_of_traffic_is_named_and_makes_timing_no_proof(fleet, watch_says):
    shop = fleet()
    shop["web"].fails, shop["web"].visitors = 0.3 * during(), np.where(during(), 100, 20)
    shop.deploy("web", "2.0", ONSET - 1)
    judgement = Judgement(service=shop.slo.service, at=NOW, verdict=watch_says, reason="It fails.")
    verdicts.save(shop.env.db, shop.changes[0], judgement)

    assert order(shop) == "consider rolling back web from 2.0"
    assert "5x its usual traffic" in terminal.render([cause_view.why(shop.triage().evidence.cause, NOW)])


@pytest.mark.parametrize("first_visitors", [0, 4])
def test_traffic_with_no_normal_to_compare_with_is_no_surge(fleet, first_visitors):
    shop = fleet()
    visitors = np.where(during(ONSET - 0.5), 20, first_visitors * during(ONSET - 3))
    shop["web"].fails, shop["web"].visitors = 0.3 * during(), visitors

    assert "usual traffic" not in terminal.render([cause_view.why(shop.triage().evidence.cause, NOW)])


@pytest.mark.parametrize("kind", ["deploy", "flag"])
def test_a_change_after_the_first_minute_of_errors_gets_no_firm_order(fleet, kind):
    shop = fleet()
    shop["web"].fails = 0.3 * during()
    if kind == "deploy":
        shop.deploy("web", "2.0", ONSET + 1.4)
    else:
        shop.change("web", kind, "shed_load", ONSET + 1.4)

    assert order(shop).startswith("consider")


def test_a_shared_database_is_the_origin_though_no_one_caller_accounts_for_much(fleet):
    shop = fleet(*(f"web>{name}>db" for name in ("cart", "search", "users", "ads")), source="otel database")
    vars(shop["db"]).update(configured=False, host="db.example", fails=0.1 * during())
    shop.deploy("cart", "2.0", ONSET - 1)

    assert shop.triage().evidence.cause.culprit.origin == "db.example"


def test_two_origins_at_once_are_both_suspects(fleet):
    shop = fleet()
    shop["stock"].fails, shop["search"].fails = 0.25 * during(), 0.15 * during()
    shop.deploy("web", "2.0", ONSET - 1)

    lines = shop.plain(terminal.render(cause_view.path(shop.triage().evidence.cause)))

    assert lines.splitlines() == ["Calls: web → cart → stock", "Also: search fails 15% of its requests."]
    assert order(shop).startswith("look at stock")


def test_a_second_origin_is_not_said_to_fail_once_the_errors_have_stopped(fleet):
    shop = fleet()
    shop["stock"].fails, shop["search"].fails = 0.25 * during(ONSET, -2), 0.15 * during(ONSET, -2)

    text = shop.plain(terminal.render(verdict_view.why(shop.triage())))

    assert "Recovered: " in text and "Also: search was failing." in text


def graph_of(prometheus, slis, *series):
    times = NOW.timestamp() - np.array([60, 30])
    tsdb.write(prometheus, [(labels, times, np.array([1, 2])) for labels in series])
    env = env_for(prometheus, now=NOW)
    services = [
        {"name": name, "objective": 99, "sli": {"total": sli, "bad": sli[:-1] + ',code="500"}'}}
        for name, sli in slis.items()
    ]
    env.config = parse({"prometheus": {"url": prometheus}, "services": services})
    return call_graph(env)


def test_a_job_with_a_namespace_is_found_by_its_host_and_kept_apart_from_its_namesake(prometheus):
    def call(job, host):
        return {"__name__": "http_client_request_duration_seconds_count", "job": job, "server_address": host}

    graph = graph_of(
        prometheus,
        {"till": 'served{job="prod/till"}', "billing": 'served{job="prod/invoicer"}'},
        call("prod/till", "invoicer.prod.svc.cluster.local"),
        call("staging/till", "sandbox.example"),
    )

    assert graph.callees("till") == ["billing"]


@pytest.mark.parametrize("stock_runs_in", ["prod", "prod-data"])
def test_a_callees_namesake_in_staging_is_not_taken_for_it(fleet, stock_runs_in):
    """As `burnbot init` writes them, the SLOs are grouped by namespace."""
    prod, staging = fleet("web>stock"), fleet("web>stock")
    staging.suffix = prod.suffix
    prod.namespaces = {"web": "prod", "stock": stock_runs_in}
    staging.namespaces = {"web": "staging", "stock": "staging"}
    prod["stock"].fails, staging["stock"].replicas_down = 0.3 * during(), 2 * during()
    assert staging.env

    cause = examine(prod.env, narrow(prod.slo, {"namespace": "prod"})).evidence.cause

    assert prod.plain(cause.origin.seen) == "stock fails 30% of its requests."


def test_a_mesh_workload_is_found_by_the_name_in_its_sli_or_by_its_app(prometheus):
    linkerd = {"__name__": "response_total", "job": "linkerd-proxy", "direction": "outbound"}
    istio = {"__name__": "istio_requests_total", "reporter": "source", "destination_service_name": "vault"}
    graph = graph_of(
        prometheus,
        {"kiosk": 'response_total{job="linkerd-proxy",deployment="kiosk-web"}', "gate": 'served{app="gate"}'},
        linkerd | {"deployment": "kiosk-web", "authority": "vault:80"},
        istio | {"source_workload": "gate-v2", "source_canonical_service": "gate"},
    )

    assert (graph.callees("kiosk"), graph.callees("gate")) == (["vault"], ["vault"])


def test_a_deploy_that_was_rolled_back_before_the_onset_is_ruled_out(fleet):
    shop = fleet()
    shop["web"].fails = 0.3 * during()
    for version, minute in (("1.0", -300), ("2.0", ONSET - 6), ("1.0", ONSET - 3)):
        shop.deploy("web", version, minute)

    reasons = {cleared.deploy.version: cleared.why for cleared in shop.triage().evidence.cause.ruled_out}

    assert reasons["2.0"] == "It had been rolled back before the trouble began."


def test_failed_calls_count_from_the_first_scrape_of_their_series(fleet):
    shop = fleet("web>cart")
    shop["cart"].fails = 0.3 * during(-0.5)
    shop.deploy("web", "2.0", -2)

    assert order(shop).startswith("look at cart")


@pytest.mark.parametrize(
    ("help_fails", "expected"),
    [
        (0, "look at cart"),
        (0.1, "look at cart. Consider rolling back web 2.0 too: /help began to fail with it"),
        (0.8, "consider rolling back web from 2.0"),
    ],
)
def test_a_callee_does_not_explain_what_began_with_a_deploy_during_its_outage(fleet, help_fails, expected):
    shop = fleet("web>cart")
    shop["cart"].fails, shop["web"].help_fails = 0.3 * during(), help_fails * during(ONSET + 2)
    shop.deploy("web", "2.0", ONSET + 2)

    assert order(shop) == expected


def test_the_last_sample_of_a_series_that_ended_is_no_first_failure(fleet):
    shop = fleet("web>cart")
    shop["cart"].fails = 0.3 * during()
    shop.deploy("web", "2.0", ONSET - 1)
    name = "http_server_request_duration_seconds_count"
    ended = {"__name__": name, "job": f"web{shop.suffix}", "code": "500", "pod": "gone"}
    # With no staleness marker, as when it was pushed, Prometheus gives its last sample for five minutes.
    tsdb.write(shop.url, [(ended, NOW.timestamp() - np.array([345, 315, 285]), np.full(3, 1e5))])

    served = shop.triage().readings.calls.services[f"web{shop.suffix}"].served

    assert served.bad[-1] == pytest.approx(0.3 * served.total[-1], rel=0.05)


def test_the_last_sample_of_a_caller_that_restarted_holds_no_new_failures(fleet):
    shop = fleet("web>stock")
    vars(shop["stock"]).update(configured=False, host="stock.example")
    shop["web"].fails = 0.3 * during(-1)
    shop.deploy("web", "2.0", -1.2)
    old_process = {
        "__name__": "http_client_request_duration_seconds_count",
        "job": "web" + shop.suffix,
        "instance": "old",
        "server_address": "stock.example",
        "http_response_status_code": "500",
        "error_type": "500",
    }
    seconds = np.arange(-3605, -40, 10)  # its last sample is 55 s old, and its 900 failures over an hour
    failed = np.r_[np.full(len(seconds) - 1, 900), STALE]
    tsdb.write(shop.url, [(old_process, NOW.timestamp() + seconds, failed)])

    bundle = shop.triage()

    assert not bundle.readings.calls.services["web" + shop.suffix].calls["stock.example"].bad.any()
    assert origin(shop, bundle)[::2] == ("web", "2.0")


@pytest.mark.parametrize(("is_scraped", "path"), [(False, "web>cart"), (True, "web>cart>stock")])
def test_a_callees_deploy_is_not_blamed_before_it_has_been_scraped_since_errors_began(
    fleet, is_scraped, path
):
    shop = fleet("web>cart>stock")
    shop["stock"].fails = 0.5 * during(-0.5)
    for name in ("cart", "stock"):
        shop[name].awaits_scrape = not is_scraped
    shop.deploy("cart", "5.0", -1)

    bundle = shop.triage()

    assert origin(shop, bundle)[::2] == (path, None)
    assert bundle.evidence.cause.origin.calls_unread != is_scraped


@pytest.mark.parametrize("source", ["otel", "depends_on"])
def test_a_callee_that_slows_down_later_did_not_start_the_errors(fleet, source):
    shop = fleet("web>stock", source=source)
    shop["web"].fails, shop["stock"].delay = 0.2 * during(), 0.8 * during(-3)
    shop.change("web", "flag", "map", ONSET - 0.2)

    assert order(shop) == "turn map back in web"
    assert shop.triage().evidence.cause.origin.signs[0] == "errors"


@pytest.mark.parametrize("source", ["otel", "depends_on"])
@pytest.mark.parametrize(("failing", "origin"), [("help_fails", "web"), ("fails", "stock")])
def test_a_slow_callee_explains_failures_only_on_traffic_that_waits_for_it(fleet, source, failing, origin):
    shop = fleet("web>stock", source=source)
    vars(shop["web"]).update({"help_fails": 0} | {failing: 0.2 * during()})
    shop["stock"].delay = 0.8 * during()

    assert shop.plain(shop.triage().evidence.cause.origin.service) == origin


def test_a_few_errors_before_a_callee_slows_down_do_not_clear_it(fleet):
    shop = fleet("web>stock")
    shop["web"].fails, shop["stock"].delay = 0.003 * during(), 0.8 * during(ONSET + 2)

    assert shop.plain(shop.triage().evidence.cause.origin.service) == "stock"


def test_a_callee_that_had_recovered_by_the_onset_is_not_the_origin(fleet):
    shop = fleet("web>stock")
    shop["stock"].fails, shop["web"].help_fails = 0.2 * during(-14, -7), 0.3 * during(-7)

    cause = shop.triage().evidence.cause

    assert (shop.plain(cause.origin.service), cause.onset) == ("web", NOW - 7 * MINUTE)
    assert len(cause.suspects) == 1


@pytest.mark.parametrize("source", ["otel", "depends_on"])
def test_a_callers_deploy_is_not_blamed_when_one_of_two_failing_callees_recovers(fleet, source):
    shop = fleet("web>pay", "web>search", source=source)
    shop["pay"].fails, shop["search"].fails = 0.7 * during(end=-1.5), 0.45 * during()
    shop["web", "pay"].times = shop["web", "search"].times = 0.3
    shop.deploy("web", "2.0", ONSET - 0.5)

    assert order(shop).startswith("look at search")


def test_a_busy_callee_that_is_only_declared_is_not_passed_over_for_having_many_failures(fleet):
    shop = fleet("web>stock", "web>locks", source="depends_on")
    vars(shop["stock"]).update(visitors=400, fails=0.2 * during())
    shop["locks"].fails = 0.02 * during()

    assert order(shop).startswith("look at stock")


@pytest.mark.parametrize("source", ["otel", "depends_on"])
def test_why_names_a_callee_that_was_down_and_is_back(fleet, source):
    shop = fleet("web>stock", source=source)
    shop["stock"].replicas_down = 2 * during(-9, -5.5)
    shop["web"].fails = 0.5 * during(-5.5, -5)  # until it has connected again

    bundle = find_why(shop.env, shop.slo)

    text = shop.plain(terminal.render(verdict_view.why(bundle)))
    assert "Calls: web → stock" in text and "stock was down." in text and "Do now" not in text
    assert order(shop) == "watch stock, whose replicas are up again"


def test_why_does_not_call_the_hour_clean_in_which_a_service_was_down(fleet):
    shop = fleet("stock")
    shop["stock"].replicas_down = 2 * during(-9, -5.5)

    text = shop.plain(terminal.render(verdict_view.why(find_why(shop.env, shop.slo))))

    assert text.startswith("stock: every target was down from about 14:39 UTC to 14:41 UTC")


def test_of_two_declared_callees_the_one_that_fails_as_the_route_does_is_followed(fleet):
    shop = fleet("web>pay", "web>search", source="depends_on")
    shop["pay"].fails, shop["search"].fails = 0.45 * during(), 0.15 * during()
    shop["web", "search"].vital, shop["web"].help_fails = False, 0
    shop.deploy("pay", "2.0", ONSET - 0.5)

    assert "pay from 2.0" in order(shop)


@pytest.mark.parametrize("source", ["otel", "depends_on"])
@pytest.mark.parametrize("delay", [0.3, 0.9])
def test_failed_calls_that_explain_the_errors_beat_another_callees_slowness(fleet, source, delay):
    shop = fleet("web>pay", "web>search", source=source)
    shop["search"].fails, shop["pay"].delay = 0.15 * during(), delay * during(ONSET - 0.5)
    shop["web"].fails = 0.02 * during()
    shop.deploy("pay", "2.0", ONSET - 1)

    assert order(shop).startswith("look at search")


def test_the_calls_are_followed_from_the_onset_that_the_services_own_change_shows(fleet, monkeypatch):
    shop = fleet("web>pay", "web>search")
    shop["pay"].fails, shop["search"].fails = 0.9 * during(-14, -5), 0.2 * during(-4)
    shop.deploy("search", "2.0", -4.2)
    find = cause_readings.find_start

    def without_its_changes(service, readings):
        """As when only a change shows that a quiet minute lay between two outages."""
        start = find(service, readings)
        is_early = readings.deploys is None and not readings.breakdown
        return (
            start._replace(latest=AnomalyTimes(start.onset, start.onset, start.onset + 540))
            if is_early
            else start
        )

    monkeypatch.setattr(cause_readings, "find_start", without_its_changes)

    assert "search from 2.0" in order(shop)


@pytest.mark.parametrize("has_changed", [True, False])
def test_a_slow_callee_whose_calls_all_succeed_does_not_clear_its_caller(fleet, has_changed):
    shop = fleet("web>stock")
    shop["web"].fails, shop["stock"].delay = 0.2 * during(), 0.8 * during(ONSET - 0.5)
    if has_changed:
        shop.change("web", "flag", "map", ONSET - 0.2)

    origin = shop.triage().evidence.cause.origin

    assert order(shop) == ("turn map back in web" if has_changed else "look at stock")
    assert has_changed or "are slow but do not fail, so web may have a fault" in shop.plain(origin.doubt)


@pytest.mark.parametrize(
    ("again", "said"),
    [(True, "turn map off in web"), (False, "watch web, where flag map has been turned back")],
)
def test_a_flag_is_turned_back_only_by_its_other_value(fleet, again, said):
    shop = fleet("web")
    shop["web"].fails = 0.2 * during()
    for minute, enabled in ((ONSET - 0.2, True), (-0.5, again)):
        shop.change("web", "flag", "map", minute)
        shop.changes[-1] = shop.changes[-1].replace(enabled=enabled)

    assert order(shop) == said


def test_a_gap_in_every_scrape_is_no_downtime():
    times = np.arange(0, 600, 60.0)
    away, down = (np.where((times > 100) & (times < 400), up, 1) for up in (np.nan, 0))

    assert last_downtime(ServiceReadings(resources={"up": away}), times, 0) is None
    assert last_downtime(ServiceReadings(resources={"up": down}), times, 0) == (120, 360)


def test_the_deploys_are_read_of_the_origin_that_the_slices_own_onset_leads_to(fleet):
    shop = fleet("web>stock", "web>search")
    shop["web", "search"].vital = False
    shop["stock"].fails, shop["web"].help_fails = 0.2 * during(-14, -7), 0.3 * during(-7)
    shop["search"].fails = 0.15 * during(-7)
    shop.deploy("search", "2.0", -7.2)

    assert "search from 2.0" in order(shop)
