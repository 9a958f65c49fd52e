"""The scrape interval of a selector's series, however young they are."""

import time
from uuid import uuid4

import numpy as np
import pytest

from bot.demo import tsdb
from tests.support.backends import Proxy, env_for

NOW = time.time() // 60 * 60 - 3600


def scraped(prometheus, *lives):
    """Each life is a number of idle series, their scrape interval, and from when until when ago they ran."""
    name, series = f"m{uuid4().hex}", []
    for count, every, since, until in lives:
        times = NOW - np.arange(since, until, -every) + 1
        series += [({"__name__": name, "pod": uuid4().hex}, times, 0 * times) for _ in range(count)]
    tsdb.write(prometheus, series)
    return name


CASES = {
    "old": ([(6, 10, 900, 0)], 10, True),
    "some are new": ([(6, 10, 900, 0), (3, 10, 20, 0)], 10, True),
    "most have just begun or ended": ([(2, 10, 900, 0), (3, 10, 20, 0)], 10, False),
    "a few are scraped more often": ([(40, 60, 900, 0), (2, 15, 900, 0)], 60, False),
    "all are new": ([(4, 15, 45, 0)], 15, False),
    "all were replaced": ([(4, 15, 900, 150), (4, 15, 150, 0)], 15, False),
    "every 2 minutes": ([(4, 120, 900, 0)], 120, True),
    "every 5 minutes": ([(4, 300, 1000, 0)], 300, True),
}


@pytest.mark.parametrize("case", CASES)
def test_short_lived_series_do_not_pass_for_slow_scrapes(prometheus, case):
    lives, scrape_seconds, is_steady = CASES[case]

    size = env_for(prometheus).prometheus.sizes.of(scraped(prometheus, *lives), NOW)

    assert (size.scrape_seconds, size.is_steady) == (scrape_seconds, is_steady)


@pytest.mark.parametrize("before, since", [(60, 15), (15, 60)])
def test_the_interval_is_the_present_one_after_three_scrapes(prometheus, before, since):
    name, changed = f"m{uuid4().hex}", 3 * since
    times = NOW - np.r_[np.arange(900, changed, -before), np.arange(changed, 0, -since)] + 1
    tsdb.write(prometheus, [({"__name__": name}, times, 0 * times)])

    assert env_for(prometheus).prometheus.sizes.of(name, NOW).scrape_seconds == since


def test_the_interval_is_known_from_the_second_scrape(prometheus):
    sizes, name = env_for(prometheus).prometheus.sizes, scraped(prometheus, (2, 15, 30, 0))
    assert [sizes.of(name, NOW - ago).scrape_seconds for ago in (20, 0)] == [0, 15]


def test_an_interval_that_still_fits_costs_no_query(prometheus):
    name = scraped(prometheus, (2, 60, 1800, 0))
    with Proxy(prometheus) as proxy:
        sizes = env_for(proxy.url).prometheus.sizes
        sizes.of(name, NOW - 600)
        asked = len(proxy.requests)
        assert (sizes.of(name, NOW).scrape_seconds, len(proxy.requests)) == (60, asked + 1)
