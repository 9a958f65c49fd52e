"""Judging an alert's replay: it must fire in the incident, clear afterwards, and be silent on quiet days."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from core.budgets.likelihood import Floats, Mask
from core.closing.rule import TooEarly, Undecided
from core.common.errors import Refused
from core.common.model import moment
from core.common.numbers import plural

QUIET_DAYS = 7
STEP = 60  # seconds between evaluations of an alert
DATA_STEP = 900  # seconds between checks that the alert's series have data
_DAY = 86_400
_EARLY_WARNING = 3600  # an alert that fires this soon before an incident is no false alarm
_LAG = 300  # for scrapes and evaluations to catch up with a recovery


@dataclass(frozen=True)
class ReplayPeriod:
    """An incident and the quiet days around it, in epoch seconds.

    In these methods, `reach` is how long an alert can go on firing after the last error.
    """

    began: float
    ended: float
    now: float
    alerted: float | None = None  # when the real alert fired
    excused: Sequence[tuple[float, float]] = ()  # other incidents, and maintenance
    counts_days_after: bool = False

    @property
    def quiet_until(self) -> float:
        return (self.began - _EARLY_WARNING) // STEP * STEP

    @property
    def start(self) -> float:
        return self.quiet_until - QUIET_DAYS * _DAY

    @property
    def end(self) -> float:
        """The last moment at which firing counts as catching the incident."""
        return min(self.ended + _LAG, self.began + QUIET_DAYS * _DAY, self.now)

    @property
    def read_until(self) -> float:
        return min(self.end + QUIET_DAYS * _DAY, self.now)

    def cleared_by(self, reach: float) -> float:
        return self.ended + reach + _LAG

    def during(self, times: Floats) -> Mask:
        return (times >= self.began // STEP * STEP) & (times <= self.end)

    def quiet(self, times: Floats, reach: float) -> Mask:
        quiet = (times >= self.start) & (times < self.quiet_until)
        if self.counts_days_after:
            quiet |= times > self.cleared_by(reach)
        for began, ended in self.excused:
            quiet &= (times < began - _EARLY_WARNING) | (times > ended + reach + _LAG)
        return quiet

    def per_quiet_day(self, times: Floats, reach: float) -> NDArray[np.intp]:
        """How many of these times fall on each quiet day before the incident, and then after it."""
        times = times[self.quiet(times, reach)]
        before, after = (times - self.start) // _DAY, QUIET_DAYS + (times - self.cleared_by(reach)) // _DAY
        days = np.where(times < self.quiet_until, before, after).astype(int)
        return np.bincount(days, minlength=2 * QUIET_DAYS + 1)

    def days_with_data(self, seen: Floats, reach: float) -> Mask:
        return self.per_quiet_day(seen, reach) * DATA_STEP > _DAY / 2

    def for_data(self, seen: Floats, reach: float) -> "ReplayPeriod":
        """A new service has no quiet day before its incident, so the days after it stand in."""
        return self if self.days_with_data(seen, reach).any() else replace(self, counts_days_after=True)

    def require_quiet_day(self, seen: Floats, reach: float) -> None:
        if self.days_with_data(seen, reach).any():
            return
        lack = "there is no quiet day with data to replay an alert on"
        if self.read_until < self.now:
            raise Undecided(f"{lack}, in the {QUIET_DAYS} days before the incident or after it.")
        raise TooEarly(f"{lack} yet. That takes over 12 hours of data since the recovery.")


def replay(period: ReplayPeriod, fired: Floats, seen: Floats, reach: float, hint: str = "") -> str:
    """A sentence on how the alert passed, or Refused. `seen` is the times at which it had data."""
    period = period.for_data(seen, reach)
    caught, when_quiet = fired[period.during(fired)], fired[period.quiet(fired, reach)]
    noisy = period.per_quiet_day(fired, reach) > 0
    days = plural(int((period.days_with_data(seen, reach) | noisy).sum()), "quiet day")
    side = "since" if period.counts_days_after else "before"
    faults = []
    if not len(caught):
        faults.append(
            f"this alert never fires during the incident ({_at(period.began)} to {_at(period.end)} UTC)."
        )
        if not (seen <= period.end + DATA_STEP).any():
            raise Undecided(f"{faults[0]} Prometheus has no data for its series then.")
    if len(when_quiet):
        faults.append(
            f"this alert also fires on {noisy.sum()} of the {days}, last at {_at(when_quiet[-1])} UTC.{hint}"
        )
    if faults:
        raise Refused(" Also, ".join(faults))
    _require_cleared(period, fired, reach)
    period.require_quiet_day(seen, reach)
    first = caught[0]
    while first - STEP in fired and first > period.quiet_until:
        first -= STEP
    return f"Fires at {moment(first):%H:%M} UTC{_lead(period, first)}, and is silent on the {days} {side}."


def _require_cleared(period: ReplayPeriod, fired: Floats, reach: float) -> None:
    """Refuse an alert that has fired at every evaluation since the recovery."""
    since = min(period.ended, period.end) // STEP * STEP
    if (fired >= since).sum() <= (period.read_until - since) // STEP:
        return
    if period.now < period.cleared_by(reach) + _LAG:
        raise TooEarly("this alert is still firing, and I have yet to see it clear.")
    raise Refused(
        "this alert has not stopped since the recovery, so it cannot tell failing from healthy. "
        "If it reads a counter, use rate() or increase()."
    )


def _at(time: float) -> str:
    return f"{moment(time):%d %b %H:%M}"


def _lead(period: ReplayPeriod, first: float) -> str:
    if period.alerted is None:
        return " (no real alert fired)"
    minutes = round((period.alerted - first) / 60)
    if not minutes:
        return ", as soon as the real alert"
    return f", {abs(minutes)} min {'sooner' if minutes > 0 else 'later'} than the real alert"
