"""Counts scrape by scrape, which show when errors begin or stop in the middle of a minute."""

import numpy as np

from bot.budgets.counts import read_counts, size_of
from bot.env import Env
from core.budgets.counts import Counts
from core.budgets.lulls import Span
from core.slo.slo import Slo

_BUCKETS = 4
_LONGEST_SCRAPE_SECONDS = 30
_MOST_ROUNDS = 360
_MOST_SAMPLES = 60_000  # about a tenth of a second


def read_last_rounds(env: Env, slo: Slo, counts: Counts) -> Counts | None:
    start, end = counts.edges[-_BUCKETS - 1 :][0], counts.edges[-1]
    return read_rounds(env, slo, Span(start, end), end) if 60 < end - start <= 60 * _BUCKETS else None


def read_rounds(env: Env, slo: Slo, span: Span, now: float) -> Counts | None:
    """A bucket for each whole round of scrapes. None where that would show no more than minutes do.

    Of a span that would be slow to read, only the last minutes are.
    """
    if slo.sli.is_stepwise:
        return None
    size = size_of(env, slo.sli, now)
    if not 0 < size.scrape_seconds <= _LONGEST_SCRAPE_SECONDS:
        return None
    most_seconds = max(
        60 * _BUCKETS, min(_MOST_ROUNDS, _MOST_SAMPLES / max(size.series, 1)) * size.scrape_seconds
    )
    start = max(span.start, (span.end - most_seconds) // 60 * 60)
    return read_counts(env, slo.sli, np.arange(start, span.end + 1e-6, size.scrape_seconds), size, now).counts
