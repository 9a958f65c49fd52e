"""When the trouble to explain began: by the errors, or, when someone asks why, by the latency."""

from math import inf
from typing import NamedTuple

import numpy as np

from core.cause.bursts import bursts_in
from core.cause.calls.period import AnomalyTimes, Period
from core.cause.calls.readings import RATE_SECONDS, CallReadings
from core.cause.calls.rise import MARKED_SLOWDOWN, measure_rise
from core.cause.onset import find_onset
from core.cause.readings import CauseReadings

_ABOUT_THEN = 300  # seconds; a time that someone gives is used as it is, if the data shows one this near
_LATELY = 900  # the seconds of trouble that are explained when it has no onset


class Start(NamedTuple):
    onset: float | None  # None when it has been like this for as long as there is data
    latest: AnomalyTimes  # its latest burst, if it comes and goes
    has_errors: bool = True


def find_start(service: str, readings: CauseReadings) -> Start:
    now = readings.at.timestamp()
    since = readings.since.timestamp() if readings.since else None
    onset = find_onset(readings.counts) if readings.counts else None
    bursts = bursts_in(readings, onset)
    if bursts and (since is None or bursts[-1].end > since):
        *earlier, burst = bursts
        began = onset.at - onset.blur if onset else bursts[0].start
        start = burst.start if earlier else began
        baseline_until = since if since is not None and 0 < start - since <= _ABOUT_THEN else start
        end = burst.end if now - burst.end > RATE_SECONDS else now
        return Start(min(baseline_until, began), AnomalyTimes(baseline_until, start, end, earlier))
    if since is None:
        return Start(None, AnomalyTimes(-inf, now - _LATELY, now))
    slowed = _slowed_at(service, readings.calls, since) if readings.calls else None
    start = slowed if slowed and slowed - since > _ABOUT_THEN else since
    return Start(start, AnomalyTimes(since, start, now), has_errors=False)


def _slowed_at(service: str, calls: CallReadings, since: float) -> float | None:
    """The last time at which a service that is now slow was nearer to its normal latency."""
    if not (served := calls.services[service].served):
        return None
    times = calls.times
    rise = measure_rise(
        served, Period.of(calls, AnomalyTimes(since, max(since, times[-1] - _ABOUT_THEN), times[-1]), None)
    )
    if rise.slowdown < MARKED_SLOWDOWN:
        return None
    is_slow = served.seconds > served.total * (rise.latency + rise.normal_latency) / 2
    # The split that leaves fewest slow times before it and fewest normal ones after it.
    balance = np.cumsum(np.where(is_slow, -1, 1) * (times > since))
    return float(times[balance.argmax()]) - RATE_SECONDS / 2
