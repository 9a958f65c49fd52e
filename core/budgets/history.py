"""An SLO's stored history: events by the hour and, lately, by the minute, and which cells are due a read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from core.budgets import skew
from core.budgets.counters import bridged
from core.budgets.counts import Counts
from core.budgets.likelihood import Floats, Indices, Mask, true_runs
from core.slo import selectors
from core.slo.slo import Maintenance, Slo

MINUTE = 60
HOUR = 3600
PAGE = 120  # cells
# A page's rows. A count of NaN means no data.
TOTAL = 0
BAD = 1
READ_AT = 2  # 0 until the cell has been read

BY_THE_MINUTE = 6 * HOUR  # at this age an hour is read as a whole, with the samples that came late
_HOURS_READ_DAILY = 72  # the latest, for samples that come later still, as after an outage of remote write
_DAY = 24 * HOUR
_LONGEST_BURN_WINDOW = 72 * HOUR
_LATE_SAMPLES = 5 * MINUTE  # for so long, samples of a minute may still arrive
_EMPTY_TRUSTED = HOUR  # then an hour with no data is asked for again
_OUTAGE_FACTOR = 10  # times the mean hour's failures
_OUTAGE_FAILURES = 100
KEY_PREFIX = 20  # the characters of a key that stand for the SLI and tenant; the rest are for the address
_SAME_COUNTS = 0.03  # two replicas scrape at different moments, so their hours differ a little

Pages = dict[tuple[int, int], Floats]  # by the width of a cell, and the page's number


class Range(NamedTuple):
    """Cells from `first` up to but not including `last`, numbered from the epoch."""

    width: int
    first: int
    last: int

    @property
    def edges(self) -> Floats:
        return np.arange(self.first, self.last + 1, dtype=float) * self.width


class Gap(NamedTuple):
    """Why the present is unknown."""

    reason: str
    since: float = inf  # counts after this time mean nothing
    all_targets_down: bool = False


def storage_key(slo: Slo, tenant: object = "", address: object = "") -> str:
    """History belongs to what is counted and where. A changed objective or name keeps it.

    Keys that differ only in the address have the same first `KEY_PREFIX` characters.
    """
    sides = [
        sorted(
            (selectors.canonical(term.selector), term.sign, term.counts, term.within or 0) for term in side
        )
        for side in (slo.sli.total, slo.sli.bad)
    ]
    steps = (slo.sli.formula, slo.sli.time_slices) if slo.sli.is_stepwise else ()
    what, where = (sha256(repr(part).encode()).hexdigest() for part in ((sides, tenant, *steps), address))
    return what[:KEY_PREFIX] + where[: 32 - KEY_PREFIX]


def reach(slo: Slo) -> float:
    """How many seconds of history a triage needs."""
    return max(slo.budget_window.longest.total_seconds(), _LONGEST_BURN_WINDOW)


def cut_hours(slo: Slo) -> set[int]:
    """Hours that are only partly maintenance. They are kept by the minute, to leave out just that part."""
    ends = (end.timestamp() for period in slo.maintenance for end in (period.start, period.end))
    return {int(end // HOUR) for end in ends if end % HOUR}


def outage_hours(pages: Pages) -> list[int]:
    """The few hours that hold far more than their share of the stored failures."""
    own = {number: page for (width, number), page in pages.items() if width == HOUR}
    hours = np.concatenate([number * PAGE + np.arange(PAGE) for number in own])
    bad = np.concatenate([page[BAD] for page in own.values()])
    mean = np.nansum(bad) / max(1, np.isfinite(bad).sum())
    return [int(hour) for hour in hours[bad > max(_OUTAGE_FAILURES, _OUTAGE_FACTOR * mean)]]


def outside_maintenance(edges: Floats, planned: Sequence[Maintenance]) -> Mask:
    """The buckets that no period of maintenance touches."""
    outside = np.ones(len(edges) - 1, bool)
    for period in planned:
        outside &= (edges[1:] <= period.start.timestamp()) | (edges[:-1] >= period.end.timestamp())
    return outside


def blank(cells: int = PAGE) -> Floats:
    page = np.full((3, cells), np.nan)
    page[READ_AT] = 0
    return page


def newest(page: Floats, other: Floats) -> Floats:
    return np.where(other[READ_AT] > page[READ_AT], other, page)


@dataclass
class History:
    slo: Slo
    now: float
    pages: Pages
    elsewhere: Sequence[Pages] = ()  # the same SLI, as it was read at other addresses
    changed: set[tuple[int, int]] = field(default_factory=set)
    so_far: Counts | None = None  # the minute in progress, which is never stored
    gap: Gap | None = None
    clock_offset: float = 0  # seconds by which `now`, on Prometheus's clock, is ahead of burnbot's

    def __post_init__(self) -> None:
        split = int((self.now - BY_THE_MINUTE) // HOUR)
        self.hours = Range(HOUR, int((self.now - reach(self.slo)) // HOUR), split)
        self.minutes = Range(MINUTE, split * 60, int(self.now // MINUTE))
        cuts = [hour for hour in sorted(cut_hours(self.slo)) if self.hours.first <= hour < split]
        self.cuts = {hour: Range(MINUTE, hour * 60, hour * 60 + 60) for hour in cuts}

    def due_minutes(self, trust: float) -> Range:
        """From the oldest minute that may still change, or was read over `trust` seconds ago, up to now."""
        total, _, read_at = self._cells(self.minutes)
        due = (read_at < self._slice_ends(self.minutes) + _LATE_SAMPLES) | (read_at <= self.now - trust)
        due[_after_last(~np.isnan(total)) :] = True  # samples that are late look like none at all
        return self.minutes._replace(first=self.minutes.first + int(np.argmax(np.r_[due[:-1], True])))

    def due_history(self, recheck: bool) -> list[Range]:
        """Newest first. `recheck` adds hours that were read early, were empty, or may have late samples."""
        total, _, read_at = self._cells(self.hours)
        due = read_at == 0
        if recheck:
            empty = np.isnan(total) & ((read_at < self.now - _EMPTY_TRUSTED) | np.isnan(total).all())
            due |= empty | (read_at < self._slice_ends(self.hours) + BY_THE_MINUTE)
            due[1:] |= empty[:-1]  # the hour after a gap holds its events until it is filled
            due[-_HOURS_READ_DAILY:] |= (read_at[-_HOURS_READ_DAILY:] < self.now - _DAY).any()
        bounds = true_runs(due) + self.hours.first
        cuts = [cut for cut in self.cuts.values() if (self._cells(cut)[READ_AT] < cut.edges[1:]).any()]
        return [*(Range(HOUR, first, last) for first, last in bounds[::-1].tolist()), *cuts]

    def edges_so_far(self, scrape_seconds: int) -> list[float]:
        """The minute in progress is cut where every target has been scraped equally often."""
        start = self.minutes.last * MINUTE
        rounds = np.arange(start, self.now, scrape_seconds or MINUTE)[1:]
        return [*rounds[-1:], self.now] if self.now > start else []

    def enter(self, span: Range, counts: Counts, corrected: Mask | None = None) -> None:
        """Write down what was read. It may run on past the range, into the minute in progress.

        A `corrected` cell replaces the stored one even if it has fewer events.
        """
        size = span.last - span.first
        corrected = np.zeros(size, bool) if corrected is None else corrected[:size]
        if len(counts.total) > size:
            self.so_far = Counts(edges=counts.edges[size:], total=counts.total[size:], bad=counts.bad[size:])
        cells = np.array([counts.total[:size], counts.bad[:size], np.full(size, self.now)])
        self._write(span, cells, corrected)
        if span.width == MINUTE:
            hours = Range(HOUR, span.first // 60, ceil(span.last / 60))
            self._sum_up(hours, (span.first + np.flatnonzero(corrected)) // 60)

    def withdraw(self, since: float) -> None:
        """Blank the minutes from this time on, which makes them due until their counts can be known."""
        span = self.minutes._replace(first=max(self.minutes.first, ceil(since / MINUTE)))
        if span.first < span.last:
            unknown = np.full(span.last - span.first, np.nan)
            self.enter(span, Counts(edges=span.edges, total=unknown, bad=unknown), np.isnan(unknown))

    def last_read(self) -> float:
        """When its minutes were last read from Prometheus; 0 if not in the last hours."""
        return float(self._cells(self.minutes)[READ_AT].max())

    def counts(self) -> tuple[Counts | None, bool]:
        """The newest unbroken history, without maintenance; and whether some history is still unread."""
        minutes = self._cells(self.minutes)
        # Hours stand in for minutes that neither the database nor Prometheus still has.
        split = self.hours.last + int(np.argmax(np.r_[~np.isnan(minutes[TOTAL]), True])) // 60
        hours, recent = self.hours._replace(last=split), self.minutes._replace(first=split * 60)
        edges = np.r_[hours.edges[:-1], recent.edges]
        cells = np.c_[self._inherited(hours), self._cells(recent)]
        swing = skew.swing(edges, cells[BAD])
        if self.so_far and not swing and (latest := _representative(self.so_far, *cells[:READ_AT, -1])):
            end, *events_so_far = latest
            edges, cells = np.r_[edges, end], np.c_[cells, [*events_so_far, self.now]]

        has_data, unread = ~np.isnan(cells[TOTAL]), cells[READ_AT] == 0
        if self.gap:
            has_data &= edges[1:] <= self.gap.since
        last = _after_last(has_data)
        partial = bool(unread[: last or None].any())
        if not last:
            return None, partial
        first = _after_last(unread[: last - 1])  # the last may be an hour in which reading stopped
        first += int(np.argmax(has_data[first:]))
        edges = edges[first : last + 1]
        events = skew.with_their_totals(*cells[:READ_AT, first:last])
        events[:, 0] = np.nan_to_num(events[:, 0])
        total, bad = bridged(edges, events)
        bad = skew.cancelled(edges, total, bad, swing)
        total, bad = self._without_maintenance(edges, np.array([total, bad])).clip(0).round(3)
        return Counts(edges=edges, total=total, bad=bad), partial

    def _slice_ends(self, span: Range) -> Floats:
        """When each cell's count is complete: at its own end, or at the end of its time slice."""
        slices = self.slo.sli.time_slices
        length = slices.length.total_seconds() if slices else span.width
        return np.ceil(span.edges[1:] / length) * length

    def _inherited(self, hours: Range) -> Floats:
        """The hours, with older ones from a former address if the hours that both addresses have agree."""
        if not self.elsewhere:
            return self._cells(hours)
        every = hours._replace(last=int(self.now // HOUR) + 1)
        cells = self._cells(every)
        others = [self._cells(every, pages) for pages in self.elsewhere]
        for other in sorted(others, key=lambda other: -other[READ_AT].max()):
            has_data = ~np.isnan(cells[TOTAL])
            # The first and last of the shared hours may each be partly missing.
            shared = np.flatnonzero(has_data & ~np.isnan(other[TOTAL]))[1:-1]
            own, theirs = cells[:READ_AT, shared].sum(axis=1), other[:READ_AT, shared].sum(axis=1)
            if (
                has_data.any()
                and cells[READ_AT, : has_data.argmax()].all()
                and np.allclose(own, theirs, _SAME_COUNTS, 3)
            ):
                older = np.arange(has_data.argmax() + 1)
                older = older[other[TOTAL, older] > np.nan_to_num(cells[TOTAL, older], nan=-1)]
                cells[:READ_AT, older] = other[:READ_AT, older]
        return cells[:, : hours.last - hours.first]

    def _without_maintenance(self, edges: Floats, events: Floats) -> Floats:
        kept = events * outside_maintenance(edges, self.slo.maintenance)
        for hour, cut in self.cuts.items():
            if edges[0] <= hour * HOUR < edges[-1]:
                minutes = self._cells(cut)[:READ_AT] * outside_maintenance(cut.edges, self.slo.maintenance)
                kept[:, np.searchsorted(edges, hour * HOUR)] = np.nansum(minutes, axis=1)
        return kept

    def _sum_up(self, hours: Range, corrected: Indices) -> None:
        """Store each hour as the sum of its minutes, until it is old enough to be read as a whole."""
        minutes = self._cells(Range(MINUTE, hours.first * 60, hours.last * 60)).reshape(3, -1, 60)
        cells = np.where(np.isnan(minutes).all(axis=2), np.nan, np.nansum(minutes, axis=2))
        cells[READ_AT] = minutes[READ_AT].min(axis=1)
        self._write(hours, cells, np.isin(np.arange(hours.first, hours.last), corrected))

    def _write(self, span: Range, cells: Floats, corrected: Mask) -> None:
        old = self._cells(span)
        # Late samples move events to earlier cells. Retention drops the oldest data, so its falls come first.
        now, before = np.nan_to_num([cells[TOTAL], old[TOTAL]], nan=-1)
        dropped = ~corrected & (now < before) & ((now < 0) | ~np.logical_or.accumulate(now >= before.clip(0)))
        cells[:READ_AT, dropped] = old[:READ_AT, dropped]
        cells = newest(cells, old)
        for page, within, place in _pages(span):
            self.pages[page] = self.pages.get(page, blank()).copy()
            self.pages[page][:, within] = cells[:, place]
            self.changed.add(page)

    def _cells(self, span: Range, pages: Pages | None = None) -> Floats:
        cells, pages = blank(span.last - span.first), pages or self.pages
        for page, within, place in _pages(span):
            if page in pages:
                cells[:, place] = pages[page][:, within]
        return cells


def _representative(so_far: Counts, total_before: float, bad_before: float) -> tuple[float, ...] | None:
    """The end, events and failures of as much of the minute in progress as can be trusted.

    An unfinished round of scrapes holds only some pods, which may all be failing, or all not.
    """
    total, bad = np.nancumsum(so_far.total), np.nancumsum(so_far.bad)
    is_whole = total[-1] >= 0.9 * total_before and bad[-1] >= 0.9 * bad_before
    if np.isnan(so_far.total).all():
        return None
    if is_whole or not bad[-1] < 2 * bad_before:
        return so_far.edges[-1], total[-1], bad[-1]
    return (so_far.edges[1], so_far.total[0], so_far.bad[0]) if len(total) > 1 else None


def _pages(span: Range) -> Iterator[tuple[tuple[int, int], slice, slice]]:
    """Each page that a range touches, the cells on that page, and their place in the range."""
    for number in range(span.first // PAGE, ceil(span.last / PAGE)):
        top = number * PAGE
        first, last = max(span.first, top), min(span.last, top + PAGE)
        yield (
            (span.width, number),
            slice(first - top, last - top),
            slice(first - span.first, last - span.first),
        )


def _after_last(flags: Mask) -> int:
    return int(np.flatnonzero(flags)[-1]) + 1 if flags.any() else 0
