"""Counts by rounds of scrapes, in which each target is scraped once.

They show when errors begin or stop in the middle of a minute.
"""

import numpy as np

from bot.budgets.counts import read_counts, size_of
from bot.env import Env
from core.budgets.counts import Counts
from core.budgets.lulls import Span
from core.budgets.steps import joined, resampled
from core.slo.slo import Slo

_BUCKETS = 4
_MOST_SAMPLES = 60_000  # in one read, which then takes about a tenth of a second
# In seconds.
_LONGEST_SCRAPE = 30
_SHORTEST_READ = 6 * 60
_SETTLED = 180  # no more samples arrive for a round that is this old
_LONGEST_KEPT = 2 * 3600


class _SettledRounds(dict[str, Counts]):
    """By SLO. Each triage of an outage then reads only the last minutes, however many series there are."""


def read_last_rounds(env: Env, slo: Slo, counts: Counts) -> Counts | None:
    """None where they would show no more than `counts` do."""
    start, end = counts.edges[-_BUCKETS - 1 :][0], counts.edges[-1]
    if not 60 < end - start <= 60 * _BUCKETS or not (step := _scrape_seconds(env, slo, end)):
        return None
    edges = np.arange(start, end + 1e-6, step)
    return read_counts(env, slo.sli, edges, size_of(env, slo.sli, end), end).counts


def read_rounds(env: Env, slo: Slo, span: Span, now: float) -> Counts | None:
    """Of a span that would be slow to read, only the last minutes and those that were read before."""
    if not (step := _scrape_seconds(env, slo, now)):
        return None
    size, settled, key = size_of(env, slo.sli, now), env.kept(_SettledRounds), slo.model_dump_json()
    edges = np.arange(max(span.start, span.end - _LONGEST_KEPT) // step * step, span.end + 1e-6, step)
    longest_read = max(_SHORTEST_READ, _MOST_SAMPLES / max(size.series, 1) * step)
    parts, unread = [], edges[edges >= span.end - longest_read]
    if (kept := settled.get(key)) and kept.edges[0] <= unread[0] and edges[0] < kept.edges[-1]:
        # Any rounds between those and the first to be read now have no data.
        unread = edges[edges >= max(unread[0], min(kept.edges[-1], edges[-1]))]
        known = edges[(kept.edges[0] <= edges) & (edges <= unread[0])]
        parts = [resampled(kept, known)] if len(known) > 1 else []
    if len(unread) > 1:
        parts.append(read_counts(env, slo.sli, unread, size, now).counts)
    rounds = joined(parts)
    if len(old := rounds.edges[rounds.edges <= now - _SETTLED]) > 1:
        settled[key] = resampled(rounds, old)
    return rounds


def _scrape_seconds(env: Env, slo: Slo, at: float) -> float | None:
    seconds = 0 if slo.sli.is_stepwise else size_of(env, slo.sli, at).scrape_seconds
    return seconds if 0 < seconds <= _LONGEST_SCRAPE else None
