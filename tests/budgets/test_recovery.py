"""When the counts since the last errors show that an outage has ended."""

import numpy as np
import pytest

from core.budgets.counts import Counts
from core.budgets.recovery import find_recovery


def recovery(bad, requests=90):
    bad = np.array(bad, float)
    return find_recovery(
        Counts(edges=60.0 * np.arange(len(bad) + 1) + 2e9, total=0 * bad + requests, bad=bad), 0.001
    )


@pytest.mark.parametrize(
    ("bad", "clean_events"),
    [
        ([0, 16, 16, 16, 0], 90),
        ([0, 16, 16, 1, 0, 0], 180),
        ([0, 16, 16, 0, 0, 1], 270),
        pytest.param([0, 16, 16, 0, 0, 2], 270, id="two strays"),
        pytest.param([*[0, 0, 16, 16] * 4, 0], 90, id="the fourth outage in an hour"),
        ([0, 16, 16, 0, 0, 4], None),
        ([0, 16, 16, 16], None),
        ([0, 2, 2, 2, 0], None),
        ([16, 0, 0] * 4, None),
        ([0, 0, 0], None),
    ],
)
def test_a_story(bad, clean_events):
    found = recovery(bad)

    assert (found and found.events) == clean_events


@pytest.mark.parametrize("requests", [10, 100, 10_000])
@pytest.mark.parametrize("ratio", [0.003, 0.02, 0.3])
def test_a_steady_burn_is_hardly_ever_called_over(requests, ratio):
    nights = np.random.default_rng(0).binomial(requests, ratio, (300, 20))

    assert sum(bool(recovery([0] * 20 + [*night], requests)) for night in nights) <= 1


def test_scrapes_that_prometheus_missed_are_no_pause_in_the_errors():
    bad = np.array([0, 0, 0, 0, 12, 12, 12, 12, np.nan, np.nan, np.nan, 36, 0, 0, 0, 0])
    rounds = Counts(edges=15.0 * np.arange(17) + 2e9, total=0 * bad + 130, bad=bad)
    minutes = (np.nansum(events.reshape(4, 4), axis=1) for events in (rounds.total, rounds.bad))
    counts = Counts(edges=rounds.edges[::4], total=next(minutes), bad=next(minutes))

    assert find_recovery(counts, 0.001, rounds).events == 520
