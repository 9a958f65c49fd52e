"""How many series a selector has, and how often they are scraped."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import inf
from statistics import median_low
from typing import NamedTuple

from core.common.model import Labels
from core.slo import promql, selectors

SERIES_LIMIT = 20_000  # of one selector at one time; past it, Prometheus sums its own estimates
_SECONDS = 300  # that a count covers. It costs as much as reading them, so it is kept for as long.
_CHECKED_SERIES = 2000  # more may be counted by their rates, which must miss none that is scraped less often
_TIMED_SERIES = 5
_TIMED_SAMPLES = 4  # the last of each, as older ones may be of another interval, or backfilled
_TIMED_SECONDS = 660  # which hold two samples at the longest scrape interval


class Size(NamedTuple):
    series: int
    samples_a_second: float
    scrape_seconds: int = 0  # of the series that hold most of the samples; 0 until they have two
    is_steady: bool = False  # most series have had every scrape of five minutes, and none has had more

    @property
    def is_past_limit(self) -> bool:
        return self.series > SERIES_LIMIT

    @property
    def steady_scrape_seconds(self) -> int:
        return self.scrape_seconds if self.is_steady else 0


class _Count(NamedTuple):
    at: float = -inf
    size: Size = Size(0, 0)


class Sizes:
    def __init__(
        self,
        instant: Callable[[str, float], Sequence[tuple[Labels, float]]],
        scrape_times: Callable[[str, float, float], Sequence[Sequence[float]]],
    ) -> None:
        self._instant, self._scrape_times = instant, scrape_times
        # Two for each selector, so that reading its history does not push out its present.
        self._latest: dict[str, _Count] = {}
        self._earlier: dict[str, _Count] = {}

    def of(self, selector: str, at: float) -> Size:
        latest, earlier = self._latest.get(selector, _Count()), self._earlier.get(selector, _Count())
        for count in latest, earlier:
            if abs(at - count.at) < _SECONDS and count.size.scrape_seconds:
                return count.size
        size = self._measure(selector, at, min(latest, earlier, key=lambda count: abs(at - count.at)).size)
        (self._latest if at >= latest.at else self._earlier)[selector] = _Count(at, size)
        return size

    def latest_series(self, selector: str) -> int:
        """0 if they have not been counted."""
        return self._latest.get(selector, _Count()).size.series

    def _measure(self, selector: str, at: float, known: Size) -> Size:
        answer = self._instant(promql.series_count(selector, _SECONDS), at)
        series_with = {int(labels["samples"]): int(series) for labels, series in answer}
        series, samples = sum(series_with.values()), sum(each * count for each, count in series_with.items())
        # Series that have just begun or ended may be the majority, but they hold few of the samples.
        usual = max(series_with, key=lambda each: each * series_with[each], default=0)
        if not usual:
            return Size(0, 0)
        scrape_seconds = known.scrape_seconds
        if not _is_every_scrape(usual, scrape_seconds):
            scrape_seconds = self._time_between_samples(selector, usual, at) or scrape_seconds
        is_steady = _is_every_scrape(usual, scrape_seconds) and all(
            each <= usual + 1 and count <= series_with[usual] for each, count in series_with.items()
        )
        if is_steady and series > _CHECKED_SERIES:
            is_steady = not self._instant(promql.scraped_less_often(selector, scrape_seconds), at)
        return Size(series, samples / _SECONDS, scrape_seconds, is_steady)

    def _time_between_samples(self, selector: str, samples: int, at: float) -> int:
        """Of a few series with so many. Their number alone cannot tell slow scrapes from a new pod."""
        few = self._instant(promql.series_with_samples(selector, _SECONDS, samples, _TIMED_SERIES), at)
        if not few:
            return 0
        timed = selectors.among(selector, [labels for labels, _ in few])
        pauses = [
            later - earlier
            for times in self._scrape_times(timed, at - _TIMED_SECONDS, at)
            for earlier, later in pairwise(times[-_TIMED_SAMPLES:])
        ]
        return max(1, round(median_low(pauses))) if pauses else 0


def _is_every_scrape(samples: int, scrape_seconds: int) -> bool:
    """Prometheus 2 counts a sample at each end of a range, so there may be one more."""
    return scrape_seconds > 0 and -1 < samples - _SECONDS / scrape_seconds <= 1
