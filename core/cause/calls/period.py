"""Which times to read along the calls, and which of them to compare."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core.budgets.likelihood import Floats, Mask
from core.cause.calls.readings import RATE_SECONDS, CallReadings, Requests

_BASELINE = 30 * 60  # seconds read before an onset
_FINE_UNTIL = 15 * 60  # younger trouble is read at half-minute steps
_LONGEST_READ = 90 * 60  # of older trouble, only the start and the end are read
_EACH_END = 15 * 60
_SCRAPE_SKEW = 30  # two services may show the same moment this far apart
_JUST_BEFORE = 150
_PART_WAY = 0.25
_RAISED = 2  # times the typical error ratio


def plan_times(onset: float, now: float) -> list[Floats]:
    """One run of evenly spaced times that ends now, or two when the onset is long ago."""
    step = RATE_SECONDS / 2 if now - onset <= _FINE_UNTIL else RATE_SECONDS
    times = np.arange(now, min(onset, now) - _BASELINE, -step)[::-1]
    if now - onset <= _LONGEST_READ:
        return [times]
    return [times[times <= onset + _EACH_END], times[times > now - _EACH_END]]


def plan_rate_seconds(start: float, now: float) -> int:
    """A minute's rate would mix trouble that has only just started with whatever came before it."""
    return RATE_SECONDS // 2 if now - start < RATE_SECONDS + _SCRAPE_SKEW / 2 else RATE_SECONDS


class AnomalyTimes(NamedTuple):
    """When the baseline ends, and when the anomaly starts and ends, in epoch seconds."""

    baseline_until: float
    start: float
    end: float
    earlier: Sequence[tuple[float, float]] = ()  # the start and end of each burst of errors before it


@dataclass(frozen=True)
class Period:
    """Each mask has a place for every time of the readings."""

    before: Mask
    just_before: Mask
    during: Mask
    step: float  # seconds between two times
    rate_seconds: int = RATE_SECONDS

    @classmethod
    def of(cls, calls: CallReadings, anomaly: AnomalyTimes, served: Requests | None) -> "Period":
        """`served` shows earlier trouble, which is left out of the baseline."""
        times, rate_seconds = calls.times, calls.rate_seconds
        ended = times <= max(anomaly.end, times[0])
        # A rate is wholly of the trouble only once all of its seconds are.
        during = ended & (times >= min(anomaly.start + rate_seconds, times[ended][-1]))
        before = times <= anomaly.baseline_until - _SCRAPE_SKEW
        for start, end in anomaly.earlier:
            before &= (times <= start) | (times >= end + rate_seconds)
        if served:
            before &= ~_failing(served, before, during)
        just_before = before & (times > anomaly.baseline_until - _JUST_BEFORE)
        return cls(before, just_before, during, float(times[-1] - times[-2]), rate_seconds)

    @property
    def seconds(self) -> float:
        return self.rate_seconds + self.step * (int(self.during.sum()) - 1)


def _failing(served: Requests, before: Mask, during: Mask) -> Mask:
    """The times at which errors were a good part of the way from their best to their present level."""
    has_traffic = served.total > 0
    if not (before & has_traffic).any():
        return np.zeros(len(before), bool)
    ratios = np.divide(served.bad, served.total, out=np.zeros(len(before)), where=has_traffic)
    best, typical = np.quantile(ratios[before & has_traffic], [0.25, 0.5])
    present = ratios[during].mean()
    return np.asarray((ratios > best + (present - best) * _PART_WAY) & (present > typical * _RAISED))
