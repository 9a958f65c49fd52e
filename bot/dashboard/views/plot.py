"""Where a chart's lines, ticks and marks go. Places are percentages, so one drawing fits any screen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from core.budgets.likelihood import Floats, true_runs
from core.common.model import moment

T = TypeVar("T", float, Floats)
_TIME_STEPS = [60 * m for m in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)] + [
    86400 * d for d in (1, 2, 7, 14, 30, 90)
]
_LABEL_ROOM = 24  # percent of the chart's width that a label needs on a phone


class PlotLine(NamedTuple):
    name: str
    times: Floats  # epoch seconds
    shares: Floats  # NaN where there is no data


MarkKind = Literal["deploy", "rollback", "change", "incident", "past incident"]


class Mark(NamedTuple):
    kind: MarkKind
    label: str
    start: datetime
    end: datetime
    href: str | None = None
    is_blamed: bool = False


class Placed(NamedTuple):
    mark: Mark
    x: float
    width: float
    row: int  # the row of its label, from 1; 0 if the label has no room


@dataclass(frozen=True)
class Plot:
    start: datetime
    end: datetime
    series: Sequence[PlotLine]
    low: float
    high: float
    marks: Sequence[Mark] = ()
    limit: float | None = None  # the line that must not be crossed

    def x(self, seconds: float) -> float:
        return round(min(max(self._across(seconds), 0), 100), 2)

    def y(self, share: float) -> float:
        return round(100 * (self.high - share) / (self.high - self.low), 1)

    def segments(self, series: PlotLine) -> list[tuple[str, float, float]]:
        """The points of each unbroken run of data, with where it starts and ends."""
        xs = np.clip(self._across(series.times), 0, 100).round(2)
        ys = (100 * (self.high - series.shares) / (self.high - self.low)).round(1)
        points = np.column_stack([xs, ys])
        runs = [points[first:past].ravel().tolist() for first, past in true_runs(np.isfinite(ys))]
        return [("%g " * len(run) % tuple(run), run[0], run[-2]) for run in runs]

    def blind(self, segments: Sequence[tuple[str, float, float]]) -> list[tuple[float, float]]:
        """The start and width of each gap between the segments, which the chart hatches as missing data."""
        edges = [0, *(x for _, first, last in segments for x in (first, last)), 100]
        return [(a, round(b - a, 2)) for a, b in zip(edges[::2], edges[1::2], strict=True) if b - a > 1]

    def placed(self, *kinds: MarkKind, rows: int = 1, room: float = _LABEL_ROOM) -> list[Placed]:
        """When marks are close together, the one that is blamed gets a label first, and then the latest."""
        placed: list[Placed] = []
        labelled: list[Placed] = []
        for mark in sorted(self.marks, key=lambda mark: (mark.is_blamed, mark.start), reverse=True):
            if mark.kind in kinds and mark.end >= self.start and mark.start <= self.end:
                x = self.x(mark.start.timestamp())
                taken = {other.row for other in labelled if abs(other.x - x) < room}
                row = min({*range(1, rows + 1)} - taken, default=0)
                placed.append(Placed(mark, x, round(self.x(mark.end.timestamp()) - x, 2), row))
                labelled += placed[-1:] if row else []
        return placed

    def ticks(self, times: Sequence[float], stroke: str) -> str:
        """One path that draws `stroke` at each time, for a chart too small to tell marks apart."""
        places = self._across(np.array(times))
        shown = sorted(set(places[(places >= 0) & (places <= 100)].round().astype(int).tolist()))
        return f"M%d {stroke}" * len(shown) % tuple(shown)

    def y_ticks(self) -> list[tuple[float, str]]:
        step = round_step((self.high - self.low) / 4)
        ticks = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return [(self.y(n * step), f"{100 * n * step:,.6g}%".replace("-", "−")) for n in ticks]

    def x_ticks(self) -> list[tuple[float, str]]:
        start, end = self.start.timestamp(), self.end.timestamp()
        step = next((step for step in _TIME_STEPS if (end - start) / step <= 5.5), _TIME_STEPS[-1])
        ticks = [moment(n * step) for n in range(math.ceil(start / step), int(end // step) + 1)]
        return [
            (x, f"{at:%H:%M}" if at.hour or at.minute else f"{at.day} {at:%b}")
            for at in ticks
            if 2 < (x := self.x(at.timestamp())) < 97
        ]

    def _across(self, seconds: T) -> T:
        return 100 * (seconds - self.start.timestamp()) / max((self.end - self.start).total_seconds(), 1)


def round_step(least: float) -> float:
    """The first of 1, 2, 2.5, 5 and 10 times a power of ten that is at least this."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(n * power for n in (1, 2, 2.5, 5, 10) if n * power >= least * (1 - 1e-9))
