"""The scrape interval, from how many samples a selector's series have in five minutes."""

import pytest

from bot.clients.sizes import Sizes


@pytest.mark.parametrize(
    ("series_by_samples", "scrape_seconds", "is_steady"),
    [
        ({30: 6}, 10, True),
        ({30: 6, 2: 3}, 10, True),
        ({29: 2, 25: 1, 2: 3}, 10, False),  # most series have just begun or ended
        ({5: 40, 20: 2}, 60, False),
    ],
)
def test_short_lived_series_do_not_pass_for_slow_scrapes(series_by_samples, scrape_seconds, is_steady):
    answer = [({"samples": str(samples)}, series) for samples, series in series_by_samples.items()]

    size = Sizes(lambda *_: answer).of("requests_total", 1000)

    assert (size.scrape_seconds, size.is_steady) == (scrape_seconds, is_steady)
