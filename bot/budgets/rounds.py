"""The last few minutes scrape by scrape, which show when errors begin or stop in the middle of a minute."""

import numpy as np

from bot.budgets.counts import read_counts, size_of
from bot.env import Env
from core.budgets.counts import Counts
from core.slo.slo import Slo

_BUCKETS = 4
_LONGEST_SCRAPE_SECONDS = 30


def read_rounds(env: Env, slo: Slo, counts: Counts) -> Counts | None:
    """A bucket for each whole round of scrapes. None where that would show no more than `counts` do."""
    start, end = counts.edges[-_BUCKETS - 1 :][0], counts.edges[-1]
    if slo.sli.is_stepwise or not 60 < end - start <= 60 * _BUCKETS:
        return None
    size = size_of(env, slo.sli, end)
    if not 0 < size.scrape_seconds <= _LONGEST_SCRAPE_SECONDS:
        return None
    return read_counts(env, slo.sli, np.arange(start, end + 1e-6, size.scrape_seconds), size, end).counts
