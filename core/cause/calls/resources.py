"""What Kubernetes and Prometheus's own scrapes show to be wrong with a service."""

from collections.abc import Callable

import numpy as np

from core.budgets.likelihood import Floats, true_runs
from core.cause.calls.period import Period
from core.cause.calls.readings import Resource, ServiceReadings
from core.cause.calls.rise import median
from core.cause.suspect import Sign
from core.common.numbers import percent, plural

_THROTTLED = 0.25  # of CPU periods
_THROTTLED_RISE = 0.15
_MORE_RESTARTS = 2  # times as often as before
_LAST_TIMES = 4  # of the trouble
_BUSY_FACTOR = 2
_BUSY_CORES = 0.005


def resource_signs(name: str, service: ServiceReadings, period: Period) -> dict[Sign, str]:
    """Each sign that came with the trouble, most telling first, with a sentence."""
    sentences = {sign: check(name, service, period) for sign, check in _CHECKS.items()}
    return {sign: sentence for sign, sentence in sentences.items() if sentence}


def replicas_up(service: ServiceReadings, period: Period) -> int:
    return int(np.nan_to_num(_series(service, "up", period))[period.during][-1])


def was_all_down(service: ServiceReadings, period: Period) -> bool:
    """At two or more times in the trouble. One may be a restart."""
    first, last = np.flatnonzero(period.during)[[0, -1]]
    # `during` begins once a whole rate is of the trouble, and `up` shows it sooner.
    since = max(0, first - round(period.rate_seconds / period.step))
    up = np.nan_to_num(_series(service, "up", period))  # Kubernetes has no `up` for a pod that is gone
    return bool(up[:since].any() and (up[since : last + 1] == 0).sum() > 1)


def last_downtime(service: ServiceReadings, times: Floats, since: float) -> tuple[float, float] | None:
    """The first and last time at which every target was last down, for longer than a restart."""
    # With no `up` at all, Prometheus itself may have been away.
    is_down = (service.resources.get("up", np.full(len(times), np.nan)) == 0) & (times > since)
    spells = [(times[start], times[stop - 1]) for start, stop in true_runs(is_down) if stop - start > 1]
    return spells[-1] if spells else None


def is_back_up(service: ServiceReadings, period: Period) -> bool:
    """Whether a replica was missing, and none is at the last scrape, which may be after the trouble."""
    targets, up = _targets_and_up(service, period)
    is_missing = (up < targets) | (up == 0)
    return bool(is_missing.any() and not is_missing[-1])


def _down(name: str, service: ServiceReadings, period: Period) -> str | None:
    targets, up = _targets_and_up(service, period)
    down, now = targets - up, np.flatnonzero(period.during)[-1]
    if not targets[now] and median(up[period.just_before], 0):
        # Kubernetes takes a pod that is gone out of the targets, so nothing reports it as down.
        return f"{name} has no replica left."
    if down[now] <= median(down[period.just_before], 0):
        # Callers fail for a little longer than their callee is down.
        is_over = not period.during[-1] and not up[period.during][-_LAST_TIMES:].all()
        return f"{name} was down." if is_over and was_all_down(service, period) else None
    addresses = f": {', '.join(service.targets_down)}" if service.targets_down else ""
    if targets[now] == 1:
        return f"{name} is down{addresses}."
    verb = "is" if down[now] == 1 else "are"
    return f"{down[now]:.0f} of {targets[now]:.0f} {name} replicas {verb} down{addresses}."


def _out_of_memory(name: str, service: ServiceReadings, period: Period) -> str | None:
    return f"{name} was killed for lack of memory." if _events(service, "oom_kills", period) else None


def _restarts(name: str, service: ServiceReadings, period: Period) -> str | None:
    restarts = _events(service, "restarts", period)
    return f"{name} has had {plural(restarts, 'restart')}." if restarts else None


def _throttled(name: str, service: ServiceReadings, period: Period) -> str | None:
    normal, now = _levels(service, "throttled", period)
    if now > _THROTTLED and now > normal + _THROTTLED_RISE:
        return f"{name} is CPU-throttled {percent(min(now, 1))} of the time."
    return None


def _busy(name: str, service: ServiceReadings, period: Period) -> str | None:
    normal, now = _levels(service, "cpu", period)
    if now > normal * _BUSY_FACTOR and now > normal + _BUSY_CORES:
        return f"{name} uses {now:.2g} CPU cores, up from {normal:.2g}."
    return None


_CHECKS: dict[Sign, Callable[[str, ServiceReadings, Period], str | None]] = {
    "down": _down,
    "out_of_memory": _out_of_memory,
    "restarts": _restarts,
    "throttled": _throttled,
    "busy": _busy,
}


def _series(service: ServiceReadings, name: Resource, period: Period) -> Floats:
    return service.resources.get(name, np.full(len(period.during), np.nan))


def _targets_and_up(service: ServiceReadings, period: Period) -> tuple[Floats, Floats]:
    return np.nan_to_num(_series(service, "targets", period)), np.nan_to_num(_series(service, "up", period))


def _levels(service: ServiceReadings, name: Resource, period: Period) -> tuple[float, float]:
    values = _series(service, name, period)
    return median(values[period.before]), median(values[period.during])


def _events(service: ServiceReadings, name: Resource, period: Period) -> int:
    """How many there were from just before the onset on, unless they came as often before."""
    rates = np.nan_to_num(_series(service, name, period))
    first, last = np.flatnonzero(period.during | period.just_before)[[0, -1]]
    lately, earlier = rates[first : last + 1], rates[: first // 2]  # earlier bursts may have had theirs
    if earlier.any() and lately.mean() < _MORE_RESTARTS * earlier.mean():
        return 0
    return int(np.ceil(round(float(lately.sum()) * period.step, 1)))
