"""Past the series limit, where Prometheus does the sums, what is missing still does not read as failure."""

import numpy as np
import pytest

from bot.budgets.counts import read_terms
from bot.clients import sizes
from bot.triage.breakdown import read_spans
from tests.budgets import test_missing_series as one_by_one
from tests.budgets.test_missing_series import NOW, STEADY, TOTALS, during, events, histogram, latency

fleet = one_by_one.fleet


@pytest.fixture(autouse=True)
def no_series_is_read_one_by_one(monkeypatch):
    monkeypatch.setattr(sizes, "SERIES_LIMIT", 0)


@pytest.mark.parametrize("exported", [False, ~during(50), ~during(615, 130)])
@pytest.mark.parametrize("total", TOTALS)
def test_a_pod_without_the_bucket_is_left_out(fleet, total, exported):
    one_by_one.test_a_pod_without_the_bucket_is_left_out_and_the_others_are_judged(fleet, total, exported)


def test_a_bucket_that_stops_being_exported_is_no_data(fleet):
    one_by_one.test_a_bucket_that_stops_being_exported_is_no_data(fleet)


def test_a_pod_without_the_bucket_is_not_slow_when_the_total_is_from_other_targets(fleet):
    one_by_one.test_a_pod_without_the_bucket_is_not_slow_when_the_total_is_from_other_targets(
        fleet, during(60), "unknown"
    )


def test_a_route_without_the_bucket_is_left_out_and_slow_requests_still_count(fleet):
    slow = events(50 * during(20), seed=1)
    for route, bound, quick, late in (("/a", "0.5", events(100), slow), ("/b", "0.25", events(900), 0)):
        fleet.count("_wait_count", quick + late, instance="a", route=route)
        fleet.count("_wait_bucket", quick, instance="a", route=route, le=bound)
    bundle = fleet.triage(latency(fleet))
    assert bundle.evidence.budget.failed == pytest.approx(50 * 19.5, rel=0.1)
    assert bundle.verdict.severity == "page"


@pytest.mark.parametrize("total", TOTALS)
def test_a_breakdown_has_no_failures_on_pods_without_the_bucket(fleet, monkeypatch, total):
    monkeypatch.setattr(sizes, "SERIES_LIMIT", 21)
    for pod in range(24):
        histogram(fleet, f"pod-{pod}", during(30), bounds={"0.5" if pod < 2 else "0.25": True})
    slo, edges = latency(fleet, total=total), NOW.timestamp() - 60 * np.arange(10, -1, -1)

    breakdown = read_spans(fleet.env, slo, [edges], NOW)

    assert (breakdown.total.sum(), breakdown.bad.sum()) == pytest.approx((2000, 0), rel=0.1, abs=0.1)
    by_code = read_terms(fleet.env, slo.sli, edges, ["code"])
    every, quick = (np.nansum(by_code[term].events) for term in slo.sli.bad)
    assert every == pytest.approx(quick)


def test_a_target_with_only_good_events_that_is_not_scraped_is_no_data(fleet):
    slo = one_by_one.workers(fleet, STEADY, unscraped=during(30))
    for ago in (28.5, 27, 10):
        bundle = fleet.triage(slo, ago, with_deadline=ago < 28)
        assert (bundle.verdict.severity != "page", bundle.verdict.freeze_recommended) == (True, False)
    assert 'instance="a"' in bundle.evidence.gap


@pytest.mark.parametrize("side", ["_stored", "_received"])
def test_the_share_of_a_target_that_is_back_neither_fails_nor_hides_failures(fleet, side):
    one_by_one.test_the_share_of_a_target_that_was_not_scraped_neither_fails_nor_hides_failures(
        fleet, side, "restarted", "ab", 30, 12
    )


def test_workers_that_restart_in_turn_did_not_fail(fleet):
    one_by_one.test_what_a_worker_counted_after_its_last_scrape_did_not_fail(fleet, "abc", 9)


def test_rates_lose_no_events_between_minutes(fleet):
    one_by_one.test_good_and_total_scraped_apart_cancel(fleet, "every 15 s")


def test_failures_between_two_targets_still_page(fleet):
    one_by_one.test_real_failures_still_count_under_skew(fleet)


def test_a_service_whose_targets_are_all_down_is_never_green(fleet):
    one_by_one.test_a_service_whose_targets_are_all_down_is_never_green(fleet, "ab", "unknown", 1.5)


@pytest.mark.parametrize("ago", [3, 200])
def test_good_events_whose_label_is_respelled_do_not_become_failures(fleet, monkeypatch, ago):
    monkeypatch.setattr(sizes, "SERIES_LIMIT", 6)
    for instance in "abcdefg":
        fleet.count("_requests", events(1000), ~during(ago), instance=instance, code="200")
        fleet.count("_requests", events(1000), during(ago), instance=instance, code="OK")
    slo = fleet.slo("_requests", good='_requests{code="200"}')
    for later in (0, 20):
        bundle = fleet.triage(slo, -later, with_deadline=later > 0)
        assert (bundle.verdict.severity, bundle.verdict.freeze_recommended) == ("unknown", False)
        assert 'code="200" became code="OK"' in bundle.evidence.gap
