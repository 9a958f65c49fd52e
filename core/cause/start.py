"""When the trouble to explain began: by the errors, or, when someone asks why, by the latency."""

from math import inf
from typing import NamedTuple

import numpy as np

from core.cause.bursts import Burst, bursts_in
from core.cause.calls.period import AnomalyTimes, Period
from core.cause.calls.readings import RATE_SECONDS, CallReadings
from core.cause.calls.rise import MARKED_SLOWDOWN, median, slow_above
from core.cause.onset import find_onset
from core.cause.readings import CauseReadings

_ABOUT_THEN = 300  # seconds; a time that someone gives is used as it is, if the data shows one this near
_CLEAN_FOR = 45  # seconds
_LATELY = 900  # the seconds of trouble that are explained when it has no onset


class Start(NamedTuple):
    onset: float | None  # None when it has been like this for as long as there is data
    latest: AnomalyTimes  # its latest burst, if it comes and goes
    has_errors: bool = True
    is_seen: bool = True  # otherwise the onset is only the time that was asked about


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
        end = min(burst.end if now - burst.end > RATE_SECONDS else now, max(start, _clean_since(readings)))
        return Start(min(baseline_until, began), AnomalyTimes(baseline_until, start, end, earlier))
    if since is None:
        return Start(None, AnomalyTimes(-inf, now - _LATELY, now))
    if not (slow := _slow_spell(service, readings.calls, since) if readings.calls else None):
        return Start(since, AnomalyTimes(since, since, now), has_errors=False, is_seen=False)
    start = slow.start if slow.start - since > 2 * RATE_SECONDS else since
    return Start(start, AnomalyTimes(since, start, slow.end), has_errors=False)


def _clean_since(readings: CauseReadings) -> float:
    """The last failure's time, if none has followed for a while. Later trouble must not explain it."""
    if not ((counts := readings.counts) and (counts.bad > 0).any()):
        return inf
    at = counts.edges[1:][counts.bad > 0][-1]
    if (rounds := readings.rounds) and at <= rounds.edges[-1] and (rounds.bad > 0).any():
        at = min(at, rounds.edges[1:][rounds.bad > 0][-1])
    return float(at) if counts.edges[-1] - at >= _CLEAN_FOR else inf


def _slow_spell(service: str, calls: CallReadings, since: float) -> Burst | None:
    """When a service's answers last became markedly slower than before `since`, and until when."""
    if not (served := calls.services[service].served):
        return None
    times = calls.times
    latencies = served.seconds / np.where(served.total > 0, served.total, np.nan)
    normal = latencies[Period.of(calls, AnomalyTimes(since, since, times[-1]), None).before]
    is_marked = (times > since) & (latencies > slow_above(normal, MARKED_SLOWDOWN))
    if not len(held := np.flatnonzero(is_marked[1:] & is_marked[:-1])):  # one slow moment may be chance
        return None
    end = times[held[-1] + 1]
    level = np.median(latencies[is_marked & (times <= end) & (times > end - _ABOUT_THEN)])
    is_slow = (times <= end) & (latencies > (level + median(normal)) / 2)
    # The split that leaves fewest slow times before it and fewest normal ones after it.
    balance = np.cumsum(np.where(is_slow, -1, 1) * ((times > since) & (times <= end)))
    last = times[-1] if is_marked[-1] else times[is_slow].max(initial=since)
    return Burst(float(times[balance.argmax()]) - RATE_SECONDS / 2, float(last))
