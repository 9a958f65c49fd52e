"""Burn rates, what is spent, and the forecast, all from counts of events."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from core.budgets.budget import Comeback, Loss
from core.budgets.counts import Array, Counts
from core.budgets.likelihood import Floats, true_runs
from core.common.model import Model, moment
from core.slo.slo import Slo

_DAY = 86_400
_FORECAST_STEPS = 720
_CHART_POINTS = 60
_MOST_LOSSES = 4
_LEAST_LOSS = 0.01  # of the budget
_MUCH_OF_THE_SPENT = 0.25
_FEWEST_FAILURES = 10
_LEAST_COMEBACK = 0.05


class BurnDown(Model):
    times: Array  # epoch seconds
    left: Array  # share of the budget; NaN where there is no data


@dataclass
class Burn:
    """An SLO's counts, for arithmetic over any period. Times are epoch seconds, singly or in arrays."""

    slo: Slo
    counts: Counts

    @property
    def start(self) -> float:
        return float(self.counts.edges[0])

    @property
    def end(self) -> float:
        return float(self.counts.edges[-1])

    @property
    def window(self) -> float:
        return self.slo.window.total_seconds()

    def window_start(self, at: float) -> float:
        return self.slo.budget_window.bounds(moment(at))[0].timestamp()

    def window_end(self, at: float) -> float:
        return self.slo.budget_window.bounds(moment(at))[1].timestamp()

    def total(self, start: Any, end: Any) -> Any:
        return self._between(self._totals, start, end)

    def bad(self, start: Any, end: Any) -> Any:
        return self._between(self._bads, start, end)

    def burn_rate(self, start: float, end: float) -> float | None:
        total = self.total(start, end)
        if total <= 0:
            return None
        # Rounded, so that a rate exactly at a threshold is not over it by a floating-point error.
        return round(float(min(self.bad(start, end) / total, 1) / self.slo.allowance), 9)

    def coverage(self, at: float) -> float:
        since = self.window_start(at)
        return max(0, min(at, self.end) - max(since, self.start)) / (self.window_end(at) - since)

    def days_to_exhaustion(self, pace: float) -> float | None:
        """A calendar window's forecast ends at its reset."""
        horizon = self.window_end(self.end) - self.end if self.slo.calendar else self.window
        ahead = np.linspace(0, horizon, _FORECAST_STEPS + 1)
        spent = self._spent_ahead(ahead, pace)
        if not (spent >= 1).any():
            return None
        step = int(np.argmax(spent >= 1))
        crossing = slice(max(step - 1, 0), step + 1)
        return float(np.interp(1, spent[crossing], ahead[crossing])) / _DAY

    def losses(self, at: float, allowed: float) -> tuple[Loss, ...]:
        since = max(self.start, self.window_start(at))
        hours = np.r_[since, np.arange(since // 3600 + 1, self.end / 3600) * 3600, self.end]
        over = self.bad(hours[:-1], hours[1:]) > self.total(hours[:-1], hours[1:]) * self.slo.allowance
        starts, ends = hours[true_runs(over)].T
        shares = self.bad(starts, ends) / allowed
        # While little is spent, a small outage may be most of it.
        least = max(_FEWEST_FAILURES / allowed, _MUCH_OF_THE_SPENT * self.bad(since, self.end) / allowed)
        return tuple(
            Loss(start=moment(starts[i]), end=moment(ends[i]), share=shares[i])
            for i in np.sort(np.argsort(shares)[-_MOST_LOSSES:])
            if shares[i] >= min(_LEAST_LOSS, least)
        )

    def comeback(self, losses: Sequence[Loss]) -> Comeback | None:
        """How things stand once the largest loss that is over has aged out, if all else goes as usual."""
        over = [loss for loss in losses if loss.end < moment(self.end) and loss.share >= _LEAST_COMEBACK]
        if not over or self.slo.calendar:
            return None
        at = max(over, key=lambda loss: loss.share).end.timestamp() + self.window
        starts, ends = np.array([(loss.start.timestamp(), loss.end.timestamp()) for loss in losses]).T
        bad, total = (
            count(self.end - self.window, self.end) - count(starts, ends).sum()
            for count in (self.bad, self.total)
        )
        [spent] = self._spent_ahead(
            np.array([at - self.end]), max(bad, 0) / max(total, 1) / self.slo.allowance
        )
        return Comeback(at=moment(at), left=max(0.0, 1 - float(spent)))

    def allowed(self, at: float) -> float:
        """The failed events that a whole window of such traffic allows."""
        total = self.total(self.window_start(at), at)
        return float(total * self.slo.allowance / self.coverage(at)) if total > 0 else 0

    def burn_down(self, at: float) -> BurnDown:
        """How this window's budget came to be what it is."""
        times, allowed = np.linspace(self.window_start(at), at, _CHART_POINTS), self.allowed(at)
        left = 1 - self.bad(times[0], times) / (allowed or np.nan)
        step = times[1] - times[0]
        known = (times > self.start - step) & (times < self.end + step)
        return BurnDown(times=times.round(), left=np.where(known, left.round(4), np.nan))

    def _spent_ahead(self, ahead: Floats, pace: float) -> Floats:
        """The last day's traffic comes again each day and fails at this pace, while old events age out."""
        day = min(_DAY, self.end - self.start)
        days, rest = np.divmod(ahead, day)
        yesterday = self.end - day
        coming = days * self.total(yesterday, self.end) + self.total(yesterday, yesterday + rest)
        since = self.window_start(self.end) + (0 if self.slo.calendar else ahead)
        length = self.window_end(self.end) - self.window_start(self.end)
        bad = self.bad(since, self.end) + coming * pace * self.slo.allowance
        coverage = (self.end + ahead - np.maximum(since, self.start)) / length
        total = self.total(since, self.end) + coming
        ratio = np.divide(bad, total, out=np.zeros_like(bad), where=total > 0)
        return np.asarray(ratio.clip(max=1) / self.slo.allowance * coverage)

    def _between(self, running: Floats, start: Any, end: Any) -> Any:
        """A bucket that is partly inside counts in proportion."""
        edges = self.counts.edges
        return np.interp(end, edges, running) - np.interp(start, edges, running)

    @cached_property
    def _totals(self) -> Floats:
        return np.concatenate(([0], np.nancumsum(self.counts.total)))

    @cached_property
    def _bads(self) -> Floats:
        return np.concatenate(([0], np.nancumsum(self.counts.bad)))
