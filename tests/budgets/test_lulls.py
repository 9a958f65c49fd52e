"""Clean spells that are too short to show by the minute. Times are in seconds, and scrapes are 10 s apart."""

import numpy as np
import pytest

from core.budgets.counts import Counts
from core.budgets.lulls import Span, find_lulls, span_to_search, split_at
from core.budgets.steps import resampled

START = 2_000_000_040  # a whole minute
ALLOWANCE = 0.001


def rounds_of(*outages, seed=0, until=600, requests=100):
    """Each outage is (from, to, the share of requests that fail). `requests` come in each round."""
    edges = np.arange(-600, until + 1, 10.0)
    share = sum(share * np.diff(edges.clip(start, end)) / 10 for start, end, share in outages)
    bad = np.random.default_rng(seed).poisson(requests * share).clip(max=requests)
    return Counts(edges=START + edges, total=np.full(len(bad), requests), bad=bad)


def by_the_minute(rounds):
    return resampled(rounds, rounds.edges[::6])


def lulls_in(rounds):
    """As a triage finds them: only within the span that the minutes give reason to read."""
    if not (span := span_to_search(by_the_minute(rounds), ALLOWANCE)):
        return []
    read = resampled(rounds, np.arange(span.start, span.end + 1, 10))
    return [(start - START, end - START) for start, end in find_lulls(read)]


@pytest.mark.parametrize(
    ("first", "second"), [(0.3, 0.3), (0.9, 0.12), (0.12, 0.9)], ids=["alike", "large first", "small first"]
)
@pytest.mark.parametrize("stops_at", [130, 160, 170])
def test_half_a_clean_minute_between_two_outages_is_found(first, second, stops_at):
    outages = (0, stops_at, first), (stops_at + 30, 600, second)

    for seed in range(20):
        assert lulls_in(rounds_of(*outages, seed=seed, until=300)) == [(stops_at, stops_at + 30)], seed


@pytest.mark.parametrize(("first", "lulls"), [(0.9, [(130, 170)]), (0.03, [])], ids=["steep fall", "no fall"])
def test_few_failures_show_a_new_outage_only_after_a_steep_fall(first, lulls):
    rounds = rounds_of((0, 130, first), until=300)
    rounds.bad[rounds.edges[:-1] >= START + 170] = 3

    assert lulls_in(rounds) == lulls


def test_each_lull_between_three_outages_is_found():
    rounds = rounds_of((0, 130, 0.3), (170, 310, 0.5), (360, 600, 0.2))

    assert lulls_in(rounds) == [(130, 170), (310, 360)]


def test_a_lull_is_found_just_after_scrapes_were_missed():
    rounds = rounds_of((0, 130, 0.3), (170, 600, 0.3), until=300)
    missed = (rounds.edges[:-1] >= START + 90) & (rounds.edges[:-1] < START + 110)
    rounds.total[missed] = rounds.bad[missed] = 0

    assert [(start - START, end - START) for start, end in find_lulls(rounds)] == [(130, 170)]


def test_a_stray_failure_does_not_break_a_lull():
    rounds = rounds_of((0, 130, 0.3), (170, 600, 0.3), until=300)
    rounds.bad[rounds.edges[:-1] == START + 150] = 1

    assert lulls_in(rounds) == [(130, 170)]


@pytest.mark.parametrize(
    "outages",
    [
        pytest.param([(0, 130, 0.3)], id="errors that do not come back"),
        pytest.param([(0, 130, 0.3), (140, 600, 0.3)], id="one clean round"),
        pytest.param([(0, 130, 0.5), (130, 600, 0.05)], id="errors that only fall"),
        pytest.param([(0, 130, 0.01), (160, 600, 0.01)], id="too few failures to be missed"),
    ],
)
def test_what_is_no_lull(outages):
    assert find_lulls(rounds_of(*outages)) == []


@pytest.mark.parametrize("requests", [15, 100, 10_000])
@pytest.mark.parametrize("share", [0.01, 0.04, 0.3])
def test_steady_errors_have_hardly_any_lulls(requests, share):
    nights = (rounds_of((0, 600, share), seed=seed, requests=requests) for seed in range(50))

    assert sum(bool(find_lulls(rounds)) for rounds in nights) <= 1


@pytest.mark.parametrize("seed", range(10))
def test_the_pauses_between_brief_clumps_are_no_lulls(seed):
    starts = np.cumsum(10 * np.random.default_rng(seed).integers(5, 12, 8))

    assert find_lulls(rounds_of(*((start, start + 20, 0.5) for start in starts), seed=seed)) == []


@pytest.mark.parametrize("share", [0, 0.05, 0.3, 0.9])
def test_a_long_steady_burn_on_busy_traffic_costs_no_query(share):
    nights = (rounds_of((25, 3600, share), seed=seed, until=3600, requests=10_000) for seed in range(20))

    assert not any(span_to_search(by_the_minute(rounds), ALLOWANCE) for rounds in nights)


def test_only_the_minutes_around_a_dip_in_a_long_burn_are_read():
    minutes = by_the_minute(rounds_of((0, 1810, 0.3), (1850, 3600, 0.3), until=3600, requests=10_000))

    assert span_to_search(minutes, ALLOWANCE) == (START + 1620, START + 2040)


def test_a_minute_is_split_as_its_rounds_say():
    minutes = Counts(edges=START + np.array([0, 60, 120]), total=[600, 600], bad=[90, 300])
    rounds = Counts(edges=START + np.arange(0, 61, 10), total=[100] * 6, bad=[60, 0, 0, 0, 10, 20])

    split = split_at([Span(START + 10, START + 40)], minutes, rounds)

    assert [*split.edges - START] == [0, 10, 40, 60, 120]
    assert ([*split.total], [*split.bad]) == ([100, 300, 200, 600], [60, 0, 30, 300])


@pytest.mark.parametrize("seed", range(20))
def test_splitting_keeps_the_sums_of_each_minute_whatever_the_rounds_say(seed):
    random = np.random.default_rng(seed)
    minutes, rounds = by_the_minute(rounds_of((0, 600, 0.3))), rounds_of((0, 300, 0.1), seed=seed, until=420)
    for counts in (minutes, rounds):
        unseen = random.random(len(counts.bad)) < 0.1
        counts.total[unseen] = counts.bad[unseen] = np.nan
    ends = np.sort(random.choice(rounds.edges, 4, replace=False))

    split = split_at([Span(*ends[:2]), Span(*ends[2:])], minutes, rounds)

    assert {*split.edges} == {*minutes.edges, *ends}
    whole = resampled(split, minutes.edges)
    np.testing.assert_allclose([whole.total, whole.bad], [minutes.total, minutes.bad], atol=0.01)
