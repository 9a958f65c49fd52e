"""How many series a selector has, and how often they are scraped."""

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from core.common.model import Labels
from core.slo import promql

_SECONDS = 300  # that a count covers. It costs as much as reading them, so it is kept for as long.
_CHECKED_SERIES = 2000  # more may be counted by their rates, which must miss none that is scraped less often


class Size(NamedTuple):
    series: int
    samples_a_second: float
    scrape_seconds: int = 0  # of the series that hold most of the samples; 0 if there are none
    is_steady: bool = False  # most series have that many samples, and none has more

    @property
    def steady_scrape_seconds(self) -> int:
        return self.scrape_seconds if self.is_steady else 0


class _Count(NamedTuple):
    at: float = -inf
    size: Size = Size(0, 0)


class Sizes:
    def __init__(self, instant: Callable[[str, float], Sequence[tuple[Labels, float]]]) -> None:
        self._instant = instant
        # Two for each selector, so that reading its history does not push out its present.
        self._latest: dict[str, _Count] = {}
        self._earlier: dict[str, _Count] = {}

    def of(self, selector: str, at: float) -> Size:
        latest, earlier = self._latest.get(selector, _Count()), self._earlier.get(selector, _Count())
        for count in latest, earlier:
            if abs(at - count.at) < _SECONDS and count.size.series:
                return count.size
        size = self._measure(selector, at)
        (self._latest if at >= latest.at else self._earlier)[selector] = _Count(at, size)
        return size

    def latest_series(self, selector: str) -> int:
        """0 if they have not been counted."""
        return self._latest.get(selector, _Count()).size.series

    def _measure(self, selector: str, at: float) -> Size:
        answer = self._instant(promql.series_count(selector, _SECONDS), at)
        series_with = {int(labels["samples"]): int(series) for labels, series in answer}
        series, samples = sum(series_with.values()), sum(each * count for each, count in series_with.items())
        # Series that have just begun or ended may be the majority, but they hold few of the samples.
        usual = max(series_with, key=lambda each: each * series_with[each], default=0)
        scrape_seconds = round(_SECONDS / usual) if usual else 0
        is_steady = all(
            each <= usual + 1 and count <= series_with[usual] for each, count in series_with.items()
        )
        if is_steady and series > _CHECKED_SERIES:
            is_steady = not self._instant(promql.scraped_less_often(selector, scrape_seconds), at)
        return Size(series, samples / _SECONDS, scrape_seconds, is_steady)
