"""Where trouble starts, from series in a real Prometheus to the order on the card."""

import json

import httpx
import numpy as np
import pytest

from benchmarks.offline import NOW
from bot.changes import verdicts
from bot.render import terminal
from bot.triage import calls
from bot.triage.views import cause as cause_view
from bot.triage.views import verdict as verdict_view
from bot.triage.views.advice import advice
from bot.triage.views.report import report
from bot.triage.why import find_why, parse_since
from core.cause.calls.period import AnomalyTimes, Period
from core.cause.calls.rise import measure_rise
from core.cause.origin import explain, trace_calls
from core.cause.start import find_start
from core.changes.judgement import Judgement
from core.common.errors import Refused
from core.common.model import MINUTE
from core.triage.bundle import Bundle
from core.triage.decide import decide
from tests.cause.fleet import MINUTES, ONSET, SOURCES, Fleet, during
from tests.support.backends import Proxy, victoria_metrics
from tests.support.sqlite import migrated_sqlite

SHOP = "web>cart>stock", "web>search"


@pytest.fixture
def fleet(prometheus, tmp_path):
    def fleet(*chains, source="otel"):
        return Fleet(prometheus, migrated_sqlite(tmp_path / "burnbot.db"), chains or SHOP, source)

    return fleet


def origin(shop, bundle=None):
    """The path, the signs and the change, as the report has them."""
    located = json.loads(shop.plain(json.dumps(report(bundle or shop.triage()))))["cause"]["origin"]
    return ">".join(located["path"]), located["signs"], located["change"] and located["change"]["name"]


def order(shop):
    [line] = advice(shop.triage().evidence.cause)
    return shop.plain(terminal.render([line])).removeprefix("Do now: ")


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("fault", "size", "sign"), [("fails", 0.3, "errors"), ("delay", 2, "slow"), ("replicas_down", 2, "down")]
)
def test_each_source_leads_past_an_innocent_deploy(fleet, source, fault, size, sign):
    shop = fleet(source=source)
    setattr(shop["stock"], fault, size * during())
    shop.deploy("web", "2.0.0", ONSET - 1)

    assert origin(shop) == ("web>cart>stock", [sign], None)


def test_the_report_and_the_order_for_a_callees_bad_deploy(fleet):
    shop = fleet("web>cart>stock")
    shop["cart"].fails = 0.3 * during()
    for service, version, minute in (
        ("cart", "1.0", -300),
        ("cart", "1.1", ONSET - 1),
        ("web", "7.0", ONSET - 2),
    ):
        shop.deploy(service, version, minute)

    bundle = shop.triage()

    cause = json.loads(shop.plain(json.dumps(report(bundle))))["cause"]
    assert (cause["deploy"], cause["suspects"], cause["origin"]["service"]) == (None, ["cart"], "cart")
    assert cause["origin"]["change"].items() >= {"kind": "deploy", "at": "2026-11-03T14:38:00Z"}.items()
    assert order(shop) == (
        "roll back cart from 1.1 to 1.0. Leave web 7.0 in place: its calls to cart are the trouble"
    )
    stored = Bundle.model_validate_json(bundle.model_dump_json())
    assert decide(stored.subject, stored.readings).evidence == bundle.evidence


@pytest.mark.parametrize(
    ("chain", "changes", "expected"),
    [
        ("web>cart", [("deploy", -1)], "roll back web from new"),
        ("web", [("deploy", -1)], "consider rolling back web from new"),
        (
            "web",
            [("deploy", -3)],
            "look at web. If that is not it, consider rolling back web from new",
        ),
        ("web>cart", [("deploy", -6)], "consider rolling back web from new"),
        ("web>cart", [("deploy", -2), ("flag", 0)], "turn new back in web"),
        ("web>cart", [("config", -4), ("deploy", -0.5)], "roll back web from new"),
        ("web>cart", [("config", -4)], "consider undoing config new in web"),
        (
            "web>cart",
            [("deploy", -0.5), ("flag", -0.2)],
            "two things changed in web: flag new and deploy new",
        ),
        ("web>cart", [("flag", -0.2), ("flag", 7.5)], "watch web, where flag new has been changed again"),
        ("web>cart", [("restart", -1)], "look at what web picked up when it was restarted"),
        ("web>cart", [("flag", -30), ("config", 4)], "look at web. Ruled out: what it calls"),
        ("web", [("deploy", -60)], "look at web. Ruled out: its deploys"),
    ],
)
def test_an_order_is_as_firm_as_its_evidence(fleet, chain, changes, expected):
    shop = fleet(chain)
    shop["web"].fails = 0.3 * during()
    for kind, lag in changes:
        if kind == "deploy":
            shop.deploy("web", "new", ONSET + lag)
        else:
            shop.change("web", kind, "new", ONSET + lag)

    assert order(shop).startswith(expected)


@pytest.mark.parametrize(
    "failing", [during(-np.inf), during(ONSET - 4), during(ONSET + 4)], ids=["always", "earlier", "later"]
)
def test_a_callee_whose_failures_are_survived_is_not_the_origin(fleet, failing):
    shop = fleet()
    shop["web"].fails, shop["search"].fails = 0.3 * during(), 0.4 * failing
    shop["web", "search"].vital = False

    assert origin(shop) == ("web", ["errors"], None)


def test_of_two_failing_callees_the_one_whose_count_fits_is_the_origin(fleet):
    shop = fleet("web>banners", "web>cart")
    shop["banners"].fails, shop["cart"].fails = 0.9 * during(), 0.2 * during()
    shop["web", "banners"].vital = False
    assert origin(shop)[0] == "web>cart"


def test_the_queries_work_on_victoria_metrics(tmp_path):
    with victoria_metrics(tmp_path) as url:
        shop = Fleet(url, migrated_sqlite(tmp_path / "burnbot.db"), SHOP, "istio")
        shop["stock"].delay, shop["stock"].throttled = 2 * during(), 0.6 * during()
        assert shop.env
        httpx.get(f"{url}/internal/force_flush", trust_env=False).raise_for_status()

        assert origin(shop) == ("web>cart>stock", ["throttled", "slow"], None)


def test_a_service_that_is_down_does_not_pass_the_blame_to_a_slow_callee(fleet):
    shop = fleet(source="depends_on")
    shop["cart"].replicas_down, shop["stock"].delay = 2 * during(), 0.1 * during()
    assert origin(shop) == ("web>cart", ["down"], None)


def test_a_callee_that_fails_too_little_is_not_the_origin(fleet):
    shop = fleet()
    shop["web"].fails, shop["search"].fails = 0.3 * during(), 0.02 * during()
    assert origin(shop)[0] == "web"


def test_a_deploy_is_preferred_to_a_callee_that_fails_far_more_than_its_caller(fleet):
    shop = fleet()
    shop["web"].fails, shop["search"].fails = 0.2 * during(), 0.9 * during()
    shop["web", "search"].vital = False
    shop.deploy("web", "2.0", ONSET - 1)

    assert order(shop) == "consider rolling back web from 2.0"


@pytest.mark.parametrize(
    ("times", "fails", "expected"), [(8, 0.65, ("web", "2.0")), (1.4, 0.4, ("web>search", None))]
)
def test_a_deploy_that_floods_a_callee_is_the_origin_but_retries_are_no_flood(fleet, times, fails, expected):
    shop = fleet()
    shop["search"].fails = fails * during()
    shop["web", "search"].times = np.where(during(), times, 1)
    shop.deploy("web", "2.0", ONSET - 1)

    assert origin(shop)[::2] == expected


def test_failing_calls_to_something_new_are_the_callers_doing(fleet):
    shop = fleet("web>cart", "web>typo")
    shop["typo"].configured, shop["typo"].replicas_down = False, 2
    shop["web", "typo"].times = 0.3 * during()
    assert origin(shop)[0] == "web"


@pytest.mark.parametrize(
    ("culprit", "path"), [("cart", "web>cart"), ("stock", "web>cart>stock"), ("web", "web")]
)
def test_a_cycle_is_followed(fleet, culprit, path):
    shop = fleet("web>cart>stock>web")
    shop["stock", "web"].times = 0.2
    shop[culprit].fails = 0.3 * during()
    assert origin(shop)[0] == path


def test_calls_that_are_lost_on_the_way(fleet):
    shop = fleet()
    shop["cart", "stock"].dropped = 0.3 * during()
    seen = shop.plain(shop.triage().evidence.cause.origin.seen)
    assert seen == "30% of calls to stock fail. It counts no errors itself, so they may not reach it."


@pytest.mark.parametrize(
    ("state", "signs", "words"),
    [
        ({"replicas_down": during()}, ["down"], "1 of 2 stock replicas is down: 10.0.0.1:8080."),
        (
            {"delay": 2 * during(), "throttled": 0.6 * during()},
            ["throttled", "slow"],
            "stock is CPU-throttled 65% of the time. stock answers in 2.0 s, up from 20 ms.",
        ),
        (
            {"fails": 0.3 * during(), "oom_kills": np.isin(MINUTES, (ONSET, -3))},
            ["out_of_memory", "restarts", "errors"],
            "stock was killed for lack of memory. stock has had 2 restarts.",
        ),
        ({"fails": 0.3 * during(), "replicas_down": 1, "throttled": 0.6}, ["errors"], "stock fails 30%"),
        ({"fails": 0.42 * during(), "delay": 0.03 * during()}, ["errors", "slow"], "stock fails 42%"),
        ({"fails": 0.03 * during(), "delay": 0.03 * during()}, ["slow", "errors"], "stock answers in 50 ms"),
    ],
    ids=["one replica", "throttled", "killed", "as it always was", "failing fast", "timing out"],
)
def test_what_is_seen_at_the_origin(fleet, state, signs, words):
    shop = fleet()
    vars(shop["stock"]).update(state)
    located = shop.triage().evidence.cause.origin
    assert [*located.signs] == signs
    assert shop.plain(located.seen).startswith(words)


@pytest.mark.parametrize(("replicas_down", "is_all_down"), [(1, False), (2, True)])
def test_an_origin_is_all_down_only_with_no_replica_up(fleet, replicas_down, is_all_down):
    shop = fleet()
    shop["stock"].replicas_down = replicas_down * during()
    located = shop.triage().evidence.cause.origin
    assert (located.signs[0], located.is_all_down) == ("down", is_all_down)


@pytest.mark.parametrize(
    ("host", "configured", "name"),
    [("api.vendor.example", False, "api.vendor.example"), ("10.9.8.7", True, "stock")],
)
def test_a_host_is_named_by_its_service_if_it_has_one(fleet, host, configured, name):
    shop = fleet("web>api", "web>stock")
    vars(shop["stock"]).update(host=host, configured=configured, fails=0.3 * during())
    assert origin(shop)[0] == f"web>{name}"


def test_a_new_outage_is_not_joined_to_an_earlier_one_elsewhere(fleet):
    shop = fleet()
    shop["search"].fails, shop["stock"].fails = 0.3 * during(-20, -14), 0.3 * during()
    shop.deploy("search", "2.0", -21)

    bundle = shop.triage()

    assert origin(shop, bundle) == ("web>cart>stock", ["errors"], None)
    assert bundle.evidence.cause.onset == NOW + ONSET * MINUTE
    assert bundle.evidence.cause.failed == pytest.approx(0.3 * 20 * 60 * -ONSET, rel=0.01)


def test_trouble_that_comes_and_goes_keeps_its_onset_and_its_deploy(fleet):
    shop = fleet()
    shop["stock"].fails = 0.3 * (during(-34, -30) | during(-19, -15) | during(-4))
    shop.deploy("stock", "2.0", -35)

    bundle = shop.triage()

    assert origin(shop, bundle) == ("web>cart>stock", ["errors"], "2.0")
    assert bundle.evidence.cause.onset == NOW - 34 * MINUTE


def test_a_rollback_ends_an_episode(fleet):
    shop = fleet("web")
    shop["web"].fails = 0.3 * (during(-26, -22) | during())
    shop.deploy("web", "2.0", -27)
    shop.deploy("web", "1.0", -22)

    cause = shop.triage().evidence.cause

    assert (cause.onset, cause.deploy) == (NOW + ONSET * MINUTE, None)


def test_a_rollback_that_ran_cleanly_is_not_blamed_for_the_next_outage(fleet):
    shop = fleet("web>cart")
    shop["web"].fails = 0.3 * (during(-18, -12) | during())
    for version, minute in (("1.0", -300), ("2.0", -18), ("1.0", -12)):
        shop.deploy("web", version, minute)

    assert order(shop) == "look at web. Ruled out: its deploys and what it calls"


def test_a_bad_version_that_is_deployed_again_is_no_rollback(fleet):
    shop = fleet("web>cart")
    shop["web"].fails = 0.3 * during()
    for version, minute in (("1.0", -300), ("2.0", -40), ("1.0", -35), ("2.0", ONSET - 2)):
        shop.deploy("web", version, minute)

    assert order(shop) == "roll back web from 2.0 to 1.0"


@pytest.mark.parametrize("chain", ["cart", "web>cart"])
def test_a_rollback_leaves_the_evidence_as_it_was_and_is_no_suspect(fleet, chain):
    shop = fleet(chain)
    shop["cart"].fails = 0.3 * during()
    for version, minute in (("1.0", -300), ("2.0", ONSET), ("1.0", -0.5)):
        shop.deploy("cart", version, minute)
    bad = Judgement(service="cart", at=NOW - 5 * MINUTE, verdict="bad", reason="2.0 fails 30% of requests.")
    verdicts.save(shop.env.db, shop.changes[1], bad.replace(from_first_requests=True))

    cause = shop.triage().evidence.cause

    why = terminal.render([cause_view.why(cause, NOW)])
    assert "2.0 fails 30% of requests." in why and "Timing only" not in why
    assert cause.suspect.action == "watch" and not cause_view.ruled_out(cause, NOW)


def test_a_callers_order_names_what_fails_in_the_origin(fleet):
    shop = fleet()
    shop["stock"].fails, shop["stock"].broken_replica = 0.3 * during(), "10.0.0.7:80"

    assert order(shop).startswith("look at instance=10.0.0.7:80 in stock")


def test_a_reported_flag_is_blamed_though_the_search_for_other_changes_times_out(fleet, monkeypatch):
    def time_out(*_):
        raise TimeoutError

    shop = fleet()
    shop["stock"].fails = 0.3 * during()
    shop.change("stock", "flag", "new", ONSET)
    monkeypatch.setattr("bot.changes.notice.snapshot", time_out)

    assert origin(shop) == ("web>cart>stock", ["errors"], "new")


def test_why_follows_marked_slowness_though_a_few_errors_came_first(fleet):
    shop = fleet()
    shop["web"].fails, shop["stock"].delay = 0.005 * during(), 0.8 * during(-4)

    assert origin(shop, find_why(shop.env, shop.slo, NOW - 9 * MINUTE))[0] == "web>cart>stock"


@pytest.mark.parametrize("is_needed", [True, False])
def test_a_failing_callee_is_trouble_only_if_more_than_a_few_requests_fail_with_it(fleet, is_needed):
    shop = fleet("web>ads")
    shop["web", "ads"].vital = is_needed
    shop["web"].fails, shop["ads"].fails = 0.002 * during(), 0.8 * during()
    readings = find_why(shop.env, shop.slo, NOW - 9 * MINUTE).readings

    trace = trace_calls(shop.slo.service, readings, find_start(shop.slo.service, readings))

    assert trace.shows_trouble() == is_needed


def test_a_callees_error_ratio_is_that_of_its_outage_and_not_of_the_hour(fleet):
    shop = fleet("web>ads")
    shop["ads"].fails = 0.8 * during(-4)
    calls = find_why(shop.env, shop.slo, NOW - 50 * MINUTE).readings.calls
    hour = Period.of(calls, AnomalyTimes(calls.times[9], calls.times[9], calls.times[-1]), None)

    assert measure_rise(calls.services["ads" + shop.suffix].served, hour).latest_error_ratio == pytest.approx(
        0.8, abs=0.05
    )


def test_why_traces_slowness_that_burns_no_budget(fleet):
    shop = fleet()
    shop["stock"].delay = 0.3 * during()
    shop.deploy("stock", "2.0", ONSET - 1)
    assert shop.triage().evidence.cause is None

    bundle = find_why(shop.env, shop.slo)

    assert origin(shop, bundle) == ("web>cart>stock", ["slow"], "2.0")
    assert abs(bundle.evidence.cause.onset - (NOW + ONSET * MINUTE)) <= MINUTE
    assert "web: the trouble starts in stock" in shop.plain(terminal.render(verdict_view.why(bundle)))


@pytest.mark.parametrize("since", [None, NOW - 30 * MINUTE, NOW - 19 * MINUTE])
def test_why_dates_and_measures_slowness_that_is_over(fleet, since):
    shop = fleet()
    shop["stock"].delay = 0.3 * during(-15, -10)

    text = shop.plain(terminal.render(verdict_view.why(find_why(shop.env, shop.slo, since))))

    assert text.startswith("web: the trouble started in stock, and ended 14:37")
    assert "began 14:31" in text and "320 ms" in text and "Do now" not in text and "0 failed" not in text


def test_why_gives_no_order_about_slowness_that_has_only_just_ended(fleet):
    shop = fleet()
    shop["stock"].delay = 0.3 * during(-4, -1.5)

    text = terminal.render(verdict_view.why(find_why(shop.env, shop.slo, NOW - 10 * MINUTE)))

    assert "and ended" in text and "Do now" not in text


def test_why_dates_slowness_that_has_only_just_begun(fleet):
    shop = fleet()
    shop["stock"].delay = 0.3 * during(-2)

    cause = find_why(shop.env, shop.slo).evidence.cause

    assert abs(cause.onset - (NOW - 2 * MINUTE)) <= MINUTE / 2 and not cause.ended_at


def test_why_gives_no_onset_that_it_has_not_seen(fleet):
    shop = fleet()
    shop["stock"].delay = 0.03 * during(-50)

    text = terminal.render(verdict_view.why(find_why(shop.env, shop.slo)))

    assert "began at some time since 13:47" in text


def test_why_finds_a_failing_callee_though_the_counts_show_no_onset(fleet):
    shop = fleet()
    shop["stock"].fails = 0.4 * during(ONSET, -2)
    readings = find_why(shop.env, shop.slo, NOW + ONSET * MINUTE).readings
    level = readings.counts.replace(bad=0 * readings.counts.bad)

    assert shop.plain(explain(shop.slo, readings.replace(counts=level)).origin.service) == "stock"


def test_why_invents_no_cause(fleet):
    shop = fleet()
    shop["search"].fails, shop["web", "search"].vital = 0.5 * during(), False
    bundle = find_why(shop.env, shop.slo, NOW - 20 * MINUTE)
    assert bundle.evidence.cause is None
    assert "no rise in errors or latency since 14:27" in terminal.render(verdict_view.why(bundle))


@pytest.mark.parametrize("typed", ["20m", "20 minutes ago", "2026-11-03T14:27:00Z"])
def test_since_is_a_time_or_a_length(typed):
    assert parse_since(typed, NOW) == NOW - 20 * MINUTE


@pytest.mark.parametrize("typed", ["yesterday", "2026-11-03T15:00:00Z", "9999999w"])
def test_a_since_that_is_no_past_time_is_refused(typed):
    with pytest.raises(Refused):
        parse_since(typed, NOW)


def test_queries_grow_with_the_path_and_the_graph_is_kept(fleet, prometheus):
    def queries(*bystanders):
        with Proxy(prometheus) as proxy:
            shop = fleet(*SHOP, *bystanders)
            shop["stock"].fails = 0.3 * during()
            shop.env.config = shop.env.config.replace(
                prometheus=shop.env.config.prometheus.replace(url=proxy.url)
            )
            calls.learn(shop.env)
            proxy.requests.clear()
            assert origin(shop)[0] == "web>cart>stock"
            assert not any(b"response_total" in request.body for request in proxy.requests)
            return len(proxy.requests)

    assert queries() == queries(*(f"web>side{number}>leaf{number}" for number in range(10)))


def test_a_refused_graph_query_leaves_depends_on(fleet, prometheus):
    shop = fleet(source="depends_on")
    shop["stock"].fails = 0.3 * during()

    with Proxy(prometheus) as proxy:
        proxy.refuse_on = "istio_requests_total"
        shop.env.config = shop.env.config.replace(
            prometheus=shop.env.config.prometheus.replace(url=proxy.url)
        )
        assert origin(shop)[0] == "web>cart>stock"
