"""The burn rate of an outage that began partway through a minute."""

import numpy as np
import pytest

from core.budgets.burn import Burn
from core.budgets.counts import Counts
from core.budgets.pace import find_pace, is_rising, pace_since_rise
from core.slo.slo import Sli, Slo

SLO = Slo(service="checkout-api", objective=99.9, sli=Sli(total=(), bad=()))
START = 60.0 * 33_000_000


def counted(failed, first, width):
    """Buckets of `width` rounds from the round `first` on. A round is 10 s and 50 requests."""
    bad = failed[first:].reshape(-1, width).sum(axis=1).astype(float)
    edges = START + 10 * (first + width * np.arange(len(bad) + 1))
    return Counts(edges=edges, total=0 * bad + 50 * width, bad=bad)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("earlier_outage", [0, 0.4])
def test_the_pace_leaves_out_the_clean_start_of_the_minute(seed, earlier_outage):
    random = np.random.default_rng(seed)
    chance, rounds_failing = np.zeros(360), random.integers(2, 5)
    chance[-36:-20], chance[-rounds_failing:] = earlier_outage, 0.5
    failed = random.binomial(50, chance)
    burn = Burn(SLO, counted(failed, 0, 6))

    pace = pace_since_rise(burn, find_pace(burn), counted(failed, 336, 1))

    assert is_rising(burn.counts) and pace.since == burn.end - 10 * rounds_failing
    assert pace.rate * SLO.allowance == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize("seed", range(20))
def test_a_steady_burn_keeps_its_pace(seed):
    failed = np.random.default_rng(seed).binomial(50, np.r_[np.zeros(300), np.full(60, 0.03)])
    burn = Burn(SLO, counted(failed, 0, 6))

    assert pace_since_rise(burn, find_pace(burn), counted(failed, 336, 1)) == find_pace(burn)


def test_the_backlog_after_a_gap_in_the_scrapes_hides_no_rise():
    failed = np.r_[np.zeros(358), 25, 25]
    burn, rounds = Burn(SLO, counted(failed, 0, 6)), counted(failed, 336, 1)
    rounds.total[0], rounds.total[1], rounds.bad[0] = np.nan, 700, np.nan

    assert pace_since_rise(burn, find_pace(burn), rounds).rate * SLO.allowance == pytest.approx(0.5)


def test_an_outage_keeps_its_start_once_a_whole_minute_of_it_is_counted():
    failed = np.r_[np.zeros(352), np.full(8, 25)]
    burn = Burn(SLO, counted(failed, 0, 6))

    assert pace_since_rise(burn, find_pace(burn), counted(failed, 336, 1)).since == burn.end - 80
