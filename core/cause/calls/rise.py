"""How much more some requests fail, and how much longer they take, than before an onset."""

from dataclasses import dataclass, replace

import numpy as np

from core.budgets.levels import LEAST_CHANGE
from core.budgets.likelihood import Floats, Mask, ratio, true_runs
from core.cause.calls.period import Period
from core.cause.calls.readings import Requests

_SIGMAS = 3
_MAD_TO_SIGMA = 1.48
_LEAST_FAILURES = 2
QUIET = 0.2  # of the mean excess of failures
OUTAGE_SECONDS = 150  # longer than the minute of a rate, and the skew between two services' scrapes
_RECOVERED_SECONDS = 120  # a caller's errors may take this long to follow its callee's
_TELLING_FAILURES = 10
_ABOUT_AS_MANY = 0.5
MARKED_SLOWDOWN = 1.5  # enough to say that something is slow


@dataclass(frozen=True)
class Rise:
    """An excess is 0 unless it is beyond chance."""

    rate: float  # requests a second
    normal_rate: float
    baseline_seconds: float  # in which there were any before
    error_ratio: float
    latest_error_ratio: float  # over the later half of its failures, as the first minute may be partly well
    latency: float  # the mean, in seconds; NaN if unknown
    normal_latency: float
    excess_failures: float  # a second
    excess_waiting: float  # seconds a second
    failures: Floats  # in excess of normal, a second, at each time of the period
    earlier_failures: Floats  # the same, at each time of the baseline
    quiet_seconds: float  # for which its rates have shown that its failures stopped; 0 if they have not
    failed_first: bool  # it failed about as much before it became slower, so not by timeouts

    @property
    def has_recovered(self) -> bool:
        return self.quiet_seconds >= _RECOVERED_SECONDS

    @property
    def latest_failures(self) -> float:
        """In excess, a second, at the end of the period."""
        return max(0, float(self.failures[-1])) if self.excess_failures and not self.quiet_seconds else 0

    @property
    def is_new(self) -> bool:
        return not self.baseline_seconds

    @property
    def is_as_quick(self) -> bool:
        """False if its latency is not known."""
        return bool(np.isfinite(self.latency + self.normal_latency)) and not self.excess_waiting

    @property
    def slowdown(self) -> float:
        return float(ratio(self.latency, self.normal_latency)) if self.excess_waiting else 1

    def scaled(self, factor: float) -> "Rise":
        amounts = ("rate", "normal_rate", "excess_failures", "excess_waiting", "failures", "earlier_failures")
        return replace(self, **{name: getattr(self, name) * factor for name in amounts})


def measure_rise(requests: Requests, period: Period) -> Rise:
    total = np.nan_to_num(requests.total)
    rate = float(total[period.during].mean())
    error_ratios, latencies = (_per_request(values, total) for values in (requests.bad, requests.seconds))

    error_ratio = _mean(error_ratios, total, period.during, 0)
    baseline = _without_outages(period, error_ratios, QUIET * error_ratio)
    # Calls that already failed while the caller was well are calls that it survives.
    normal_ratio = max(median(error_ratios[times], 0) for times in (baseline, period.just_before))
    excess = requests.bad - normal_ratio * total
    failures = excess[period.during]
    # Rare errors have a median of 0.
    expected = max(normal_ratio, _mean(error_ratios, total, baseline, 0)) * rate * period.seconds
    fails_more = (
        error_ratio > normal_ratio * LEAST_CHANGE
        and error_ratio > normal_ratio + _SIGMAS * _spread(error_ratios[baseline])
        and failures.mean() * period.seconds > _LEAST_FAILURES + _SIGMAS * np.sqrt(expected)
    )

    normal_latency, latency = median(latencies[period.before]), _mean(latencies, total, period.during, np.nan)
    slow = slow_above(latencies[period.before], LEAST_CHANGE)
    is_slower = latency > slow
    is_failing = period.during & (excess > QUIET * failures.mean())
    quiet = period.during & (np.cumsum(is_failing[::-1])[::-1] == 0)
    until_quiet = period.during & ~quiet & ~np.r_[quiet[1:], False]  # the last failing rate is partly well
    failed = np.cumsum(np.where(until_quiet, excess.clip(0), 0))
    later_half = until_quiet & (np.cumsum(until_quiet) > until_quiet.sum() / 2) & (failed >= failed[-1] / 2)
    latest_error_ratio = _mean(error_ratios, total, later_half, error_ratio)
    missing_failures = latest_error_ratio * total[quiet].sum() * period.step
    return Rise(
        rate=rate,
        normal_rate=median(requests.total[period.before], 0),
        baseline_seconds=np.count_nonzero(total[period.before]) * period.step,
        error_ratio=error_ratio,
        latest_error_ratio=latest_error_ratio,
        latency=latency,
        normal_latency=normal_latency,
        excess_failures=float(failures.mean()) if fails_more else 0,
        excess_waiting=(latency - normal_latency) * rate if is_slower else 0,
        failures=failures,
        earlier_failures=excess[period.before],
        quiet_seconds=quiet.sum() * period.step if fails_more and missing_failures > _TELLING_FAILURES else 0,
        failed_first=_failed_first(failures, latencies[period.during] > slow, period.step),
    )


def slow_above(normal_latencies: Floats, slowdown: float) -> float:
    """The latency that is so many times the normal one, and beyond chance. NaN if none is known."""
    normal = median(normal_latencies)
    return max(normal * slowdown, normal + _SIGMAS * _spread(normal_latencies))


def _failed_first(failures: Floats, is_slow: Mask, step: float) -> bool:
    quick, since = np.split(failures, [is_slow.argmax()])
    return bool(quick.sum() * step > _TELLING_FAILURES and quick.mean() > _ABOUT_AS_MANY * since.mean())


def _without_outages(period: Period, error_ratios: Floats, failing_ratio: float) -> Mask:
    """The baseline, less earlier outages that were seen to end before this one began."""
    baseline, was_well = period.before.copy(), period.before & (error_ratios <= failing_ratio)
    for start, end in true_runs(error_ratios > failing_ratio):
        if (end - start) * period.step >= OUTAGE_SECONDS and was_well[end:].any():
            baseline[start:end] = False
    return baseline


def median(values: Floats, if_none: float = np.nan) -> float:
    known = np.sort(values[np.isfinite(values)])
    return float(known[(len(known) - 1) // 2]) if len(known) else if_none


def _spread(values: Floats) -> float:
    """A standard deviation that a few wild values do not move."""
    return _MAD_TO_SIGMA * median(np.abs(values - median(values)), 0)


def _per_request(values: Floats, total: Floats) -> Floats:
    return np.asarray(values / np.where(total > 0, total, np.nan))


def _mean(values: Floats, weights: Floats, times: Mask, if_none: float) -> float:
    known = times & np.isfinite(values)
    return float(np.average(values[known], weights=weights[known])) if known.any() else if_none
