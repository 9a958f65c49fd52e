"""Open an SLO's account in the ledger, and read from Prometheus what it lacks."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from bot.env import Env
from bot.reads.counts import read_counts, size_of
from bot.store import ledger as store
from core import ledger
from core.errors import Unavailable
from core.ledger import HOUR, Account, Stretch
from core.readings import Counts
from core.slo import Slo

Entry = tuple[Stretch, Counts]
# One request's size: the points that it returns, the samples that it has Prometheus read, and its length.
_MOST_POINTS, _MOST_SERIES_HOURS, _MOST_HOURS = 100_000, 40_000, 240
_FEWEST_CELLS, _FEWEST_OLDER_MINUTES = 12, 90
_IN_FLIGHT = 15  # seconds from a scrape until all its samples can be read


def accounts(env: Env, slos: Sequence[Slo]) -> list[Account]:
    now = round(env.now().timestamp(), 3)
    keys = [ledger.key(slo) for slo in slos]
    pages = store.load(env.db, set(keys), now - _IN_FLIGHT - max(map(ledger.reach, slos), default=0))
    return [Account(slo, _horizon(slo, now), dict(pages[key])) for slo, key in zip(slos, keys, strict=True)]


def entries(env: Env, account: Account, due: Sequence[Stretch], so_far: bool = False) -> Iterator[Entry]:
    """Read these in bounded pieces, newest first. `so_far` adds the minute in progress to the first."""
    sli, most_hours = account.slo.sli, _MOST_HOURS
    for width, first, last in due:
        while last > first:
            size = size_of(env, sli, last * width)
            series = size.series or 1
            hours = min(most_hours, _MOST_SERIES_HOURS / series)
            cells = max(_FEWEST_CELLS, int(min(_MOST_POINTS / series, hours * HOUR / width)))
            if width < HOUR and not so_far:  # each piece has a fixed cost for every series
                cells = max(cells, _FEWEST_OLDER_MINUTES)
            piece = Stretch(width, max(first, last - cells), last)
            edges = np.r_[piece.edges, account.now] if so_far and account.now > last * width else piece.edges
            try:
                yield piece, read_counts(env, sli, edges, size)
            except Unavailable:
                # It answered about the size a moment ago, so it may only be failing at this length.
                if width < HOUR or last - piece.first <= _FEWEST_CELLS:
                    raise
                most_hours = (last - piece.first) // 4
            else:
                last, so_far = piece.first, False


def _horizon(slo: Slo, now: float) -> float:
    """A scrape whose total has arrived, but not yet its good events, would look like a burst of failures."""
    subtracts = any(term.sign < 0 for term in slo.sli.bad)
    return now - _IN_FLIGHT if subtracts and abs(time.time() - now) < _IN_FLIGHT else now
