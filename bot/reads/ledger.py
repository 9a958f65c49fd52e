"""Open an SLO's account in the ledger, and read from Prometheus what it lacks."""

from collections.abc import Iterator, Sequence

import numpy as np

from bot.env import Env
from bot.reads.counts import count_series, read_counts
from bot.store import ledger as store
from core import ledger
from core.ledger import HOUR, Account, Stretch
from core.readings import Counts
from core.slo import Slo

Entry = tuple[Stretch, Counts]
# One request's size: the points that it returns, the samples that it has Prometheus read, and its length.
_MOST_POINTS, _MOST_SERIES_HOURS, _MOST_HOURS = 100_000, 40_000, 240
_FEWEST_CELLS = 12


def accounts(env: Env, slos: Sequence[Slo]) -> list[Account]:
    now = round(env.now().timestamp(), 3)
    keys, starts = [ledger.key(slo) for slo in slos], [now - ledger.reach(slo) for slo in slos]
    pages = store.load(env.db, set(keys), min(starts, default=now))
    return [
        Account(slo, now, start, dict(pages[key])) for slo, key, start in zip(slos, keys, starts, strict=True)
    ]


def entries(env: Env, account: Account, due: Sequence[Stretch], so_far: bool = False) -> Iterator[Entry]:
    """Read these in bounded pieces, newest first. `so_far` adds the minute in progress to the first."""
    for width, first, last in due:
        while last > first:
            series = count_series(env, account.slo.sli, last * width)
            hours = min(_MOST_HOURS, _MOST_SERIES_HOURS / (series or 1))
            size = max(_FEWEST_CELLS, int(min(_MOST_POINTS / (series or 1), hours * HOUR / width)))
            piece = Stretch(width, max(first, last - size), last)
            edges = piece.edges
            if so_far and account.now > edges[-1]:
                edges = np.r_[edges, account.now]
            yield piece, read_counts(env, account.slo.sli, edges, series)
            last, so_far = piece.first, False
