"""Load an SLO's stored history, and read from Prometheus what it lacks."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bot.budgets import store
from bot.budgets.counts import Reading, read_counts, size_of
from bot.budgets.gaps import find_gap
from bot.budgets.steps import read_steps
from bot.budgets.terms import subtracts
from bot.env import Env
from core.budgets.history import (
    HOUR,
    KEY_PREFIX,
    MINUTE,
    Gap,
    History,
    Range,
    reach,
    storage_key,
)
from core.common.errors import Unavailable
from core.slo.queries import group_traffic
from core.slo.slo import Slo

_TENANT = re.compile("tenant|scope|org|history|project|namespace|extra_label|extra_filters")
_USUAL_POINTS = {MINUTE: 100_000, HOUR: 40_000}  # that one request returns
_WORTH_ASKING = {MINUTE: 120, HOUR: 48}  # the fewest cells that repay a request's fixed cost for each series
_MOST_POINTS = 400_000  # each takes about 250 bytes while its answer is parsed
_MOST_SUMMED_POINTS = 4_000_000  # which stay in Prometheus
_FEWEST_CELLS = 12
_MOST_HOURS = 240
_IN_FLIGHT = 15  # seconds from a scrape until all its samples can be read


class Entry(NamedTuple):
    """One piece of history, read but not yet written down."""

    span: Range
    reading: Reading
    gap: Gap | None

    def enter(self, history: History) -> None:
        history.enter(self.span, self.reading.counts, self.reading.corrected)
        history.gap = self.gap or history.gap
        if self.gap and self.reading.split and self.reading.split.unscraped:
            history.withdraw(self.reading.split.unscraped.since)


def histories(env: Env, slos: Sequence[Slo]) -> list[History]:
    """Each SLO's stored history. Its times are Prometheus's, as those of its samples are."""
    if not slos:
        return []
    is_live, offset, now = _is_live(env), _clock_offset(env), prometheus_now(env)
    keys = [key(env, slo) for slo in slos]
    pages = store.load(env.db, set(keys), now - _IN_FLIGHT - max(map(reach, slos), default=0))
    by_prefix = defaultdict(list)
    for stored in pages:
        by_prefix[stored[:KEY_PREFIX]].append(stored)
    return [
        History(
            slo,
            _horizon(slo, now) if is_live else now,
            dict(pages[own]),
            [pages[other] for other in by_prefix[own[:KEY_PREFIX]] if other != own],
            clock_offset=offset,
        )
        for slo, own in zip(slos, keys, strict=True)
    ]


def present(env: Env, slo: Slo) -> History:
    """One SLO's stored history, after checking Prometheus's clock. Call it before reading new data."""
    check_clock(env)
    return histories(env, [slo])[0]


def prometheus_now(env: Env) -> float:
    return round(env.now().timestamp() + _clock_offset(env), 3)


def check_clock(env: Env) -> None:
    """Call this before reading the present. It asks Prometheus once a minute at most."""
    if _is_live(env) and env.config.prometheus:
        env.prometheus.clock.check()


def with_group_labels(env: Env, slo: Slo) -> Slo:
    """The SLO, with the labels that its `sum without` leaves named in `group_by`.

    Sloth keeps a budget for each series of a query, and only Prometheus knows which labels those have.
    """
    if not slo.has_unnamed_groups:
        return slo
    groups = env.prometheus.instant(group_traffic(slo), prometheus_now(env))
    names = sorted({name for labels, _ in groups for name in labels} - {"__name__"})
    return slo.replace(group_by=tuple(names))


def key(env: Env, slo: Slo) -> str:
    """Tenants never share history. Addresses do if their counts agree, which `History` checks."""
    if not (backend := env.config.prometheus):
        return storage_key(slo)
    sent = sorted(
        (name.lower(), value) for name, value in (*backend.headers.items(), *backend.params.items())
    )
    tenant = [(name, value) for name, value in sent if _TENANT.search(name)]
    return storage_key(slo, tenant, (backend.url.rstrip("/"), backend.username, sent))


def entries(env: Env, history: History, due: Sequence[Range], so_far: bool = False) -> Iterator[Entry]:
    """Read these in bounded pieces, newest first. `so_far` adds the minute in progress to the first."""
    sli, most_hours = history.slo.sli, _MOST_HOURS
    for width, first, last in due:
        while last > first:
            size = size_of(env, sli, last * width)
            series = size.series or 1
            cells = _USUAL_POINTS[width] // series
            if not so_far:  # nobody waits for these
                is_summed = size.is_past_limit and width == MINUTE and not subtracts(sli)
                most_points = _MOST_SUMMED_POINTS if is_summed else _MOST_POINTS
                cells = max(cells, min(_WORTH_ASKING[width], most_points // series))
            cells = max(_FEWEST_CELLS, min(cells, most_hours * HOUR // width))
            piece = Range(width, max(first, last - cells), last)
            edges = np.r_[piece.edges, history.edges_so_far(size.scrape_seconds)] if so_far else piece.edges
            try:
                if sli.is_stepwise:
                    reading = read_steps(env, history.slo, edges, size, history.now)
                else:
                    reading = read_counts(env, sli, edges, size, history.now)
                yield Entry(piece, reading, find_gap(env, history, reading) if so_far else None)
            except Unavailable:
                # Prometheus has just answered a short query, so a shorter range may work.
                if width < HOUR or last - piece.first <= _FEWEST_CELLS:
                    raise
                most_hours = (last - piece.first) // 4
            else:
                last, so_far = piece.first, False


def _horizon(slo: Slo, now: float) -> float:
    """The latest time to read. A scrape whose total has arrived before its good events would look bad."""
    return now - _IN_FLIGHT if subtracts(slo.sli) else now


def _clock_offset(env: Env) -> float:
    return env.prometheus.clock.offset if _is_live(env) and env.config.prometheus else 0


def _is_live(env: Env) -> bool:
    """False when asked about another time, as with `--at`."""
    return abs(time.time() - env.now().timestamp()) < _IN_FLIGHT
