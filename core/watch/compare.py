"""Set what a change serves against what is to be expected without it, slice by slice."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.budgets.likelihood import Floats, Mask, dispersion, log_likelihood_ratio, ratio, true_runs
from core.cause.comparison import Events
from core.cause.normal import normal_ratios
from core.cause.table import Table
from core.cause.traffic import Traffic, summed
from core.common.model import Labels
from core.watch.sequential import evidence_of_fewer, evidence_of_more
from core.watch.sides import Sides

_MARGIN = 1.5  # what is expected is an estimate, so this many times it is tolerated
_HARMFUL_BURN = 4  # `ok` rules out a rise of this burn rate,
_HARMFUL_RISE = 0.5  # or of this share of the expected failures, if that is more
_RECENT_MINUTES = (1, 5)  # trouble in so many minutes before a change is not the change's
_FLAPS_WITHIN = 15  # minutes
_OUTLIER = 3  # a minute with this many times the median's failures and the budget's is no guide to the usual
_SHOWN = 5  # failures that traffic would have had at some rate; none at all happens 1 time in 150
_SPARED = 0.15  # of a rate
_ALIKE = 0.3  # traffic that fails at this share of a rate has the same fault
_SHARED = 0.1  # the old version may have been on its way out when a shared fault began
_FALLING = 0.7  # of the minute before
_SURELY = 2.5  # a log-likelihood ratio that chance gives 1 time in 40
_LONGEST_WARM_UP = 10  # minutes
LONGER_WARM_UP = 1.5  # times as long as another warm-up
_LONGEST_BURST = 3
_USUAL_BURSTS = 3  # so many before a change are the service's habit
_LAST_MINUTES = 2
_MOST_RATIO = 0.99


class ChangeComparison:
    """One SLO's traffic. Only the minutes that end after `since` count as evidence."""

    def __init__(self, traffic: Traffic, sides: Sides, allowance: float, since: float = 0) -> None:
        self.traffic, self.sides, self.allowance = traffic, sides, allowance
        self.since = since
        self.before = traffic.ends <= sides.start
        self.new = (sides.age >= 0) & (traffic.ends > since)
        self.counted = self.new & (sides.age > 0)
        self.warm = self.counted & (sides.still_warming == 0)
        labels = [label for label in traffic.table.values if label not in sides.process_labels]
        self.table = Table([traffic.table.labels_of(row, labels) for row in range(traffic.table.size)])
        self.usual = self._usual_ratios()[:, None] * traffic.total
        self.shared = self._old_ratios() * traffic.total

    def events(self, cells: Mask, expected: Floats | None = None) -> Events:
        columns = self.traffic.bad, self.usual if expected is None else expected, self.traffic.total
        return Events(*(float(column[cells].sum()) for column in columns))

    @cached_property
    def served(self) -> Events:
        return self.events(self.counted)

    def seconds_lost(self) -> float:
        """The failures that the change has added, warm-up included, in seconds of the service's traffic."""
        total, widths = self.traffic.total.sum(axis=0), np.diff(self.traffic.edges)
        excess = min(self.events(self.new).excess, self.events(self.new, self.shared).excess)
        return float(ratio(excess, np.median(total[total > 0] / widths[total > 0])))

    def worst_slice(self) -> "SliceComparison":
        """The whole service, unless one value of a label is clearly where the failures are."""
        slices = [SliceComparison(self, {})]
        for label in self.table.telling:
            failed = np.bincount(self.table.codes[label], (self.traffic.bad * self.counted).sum(axis=1))
            # With no more failures than the whole budget allows, a slice cannot be bad.
            suspicious = np.flatnonzero(failed > self.allowance * self.served.total)
            slices += [SliceComparison(self, {label: self.table.values[label][code]}) for code in suspicious]
        return max(slices, key=lambda part: (part.distinction, part.evidence))

    def evidence_of_health(self) -> float:
        # An old process that fails in the last minute may be draining, which excuses nothing.
        finished = self.shared * (self.traffic.ends < self.traffic.ends[-1])
        bad, usual, total = self.events(self.warm)
        expected = min(_MOST_RATIO, ratio(max(usual, self.events(self.warm, finished).expected), total))
        rise = max(_HARMFUL_BURN * self.allowance, _HARMFUL_RISE * expected)
        harmful = min(expected + rise, (1 + expected) / 2)
        return (
            evidence_of_fewer(bad, total, max(expected, self.allowance / 2), harmful)
            / SliceComparison(self, {}).dispersion
        )

    @property
    def old_broke_with_it(self) -> bool:
        """Whether the old version has been failing since the change's first minute, and was well before."""
        traffic, burstiness = self.traffic, SliceComparison(self, {}).dispersion
        periods = traffic.starts < self.sides.start + 60, traffic.ends >= traffic.ends[-_LAST_MINUTES]
        return all(
            old.rate > self.allowance and old.excess > _beyond_chance(old.expected, burstiness)
            for old in (self.events(self.sides.old & minutes) for minutes in periods)
        )

    def _usual_ratios(self) -> Floats:
        bad, total = self.traffic.bad.sum(axis=0), self.traffic.total.sum(axis=0)
        earlier = np.flatnonzero(self.before & (total > 0))
        if not len(earlier):
            return np.zeros(self.table.size)
        typical = np.median(bad[earlier] / total[earlier]) + self.allowance
        is_raised = bad[earlier] > _OUTLIER * (typical * total[earlier] + 1)
        baseline = earlier[~is_raised]
        recent = baseline if _is_one_past_outage(is_raised) else earlier
        periods = (baseline, *(recent[-minutes:] for minutes in _RECENT_MINUTES))
        ratios = [
            normal_ratios(
                self.table, self.traffic.bad[:, period].sum(axis=1), self.traffic.total[:, period].sum(axis=1)
            )
            for period in periods
        ]
        return np.asarray(np.max(ratios, axis=0))

    def _old_ratios(self) -> Floats:
        """For each row and minute, how the same traffic fares on the old version.

        Where the old has none of it, as in a region that is all canaries, one label in common will do.
        """

        def by(labels: tuple[str, ...]) -> tuple[Floats, Floats]:
            group, sides = self.table.groups(labels), (self.traffic.bad, self.traffic.total)
            bad, total = (summed(group, group.max() + 1, self.sides.old * events)[group] for events in sides)
            return ratio(bad, total), total

        same, total = by(tuple(self.table.telling))
        alike = np.max([same, *(by((label,))[0] for label in self.table.telling)], axis=0)
        return np.where(total > 0, same, alike)


@dataclass
class SliceComparison:
    """Part of the traffic, and each reason why its failures may not be the change's doing."""

    whole: ChangeComparison
    labels: Labels

    @cached_property
    def rows(self) -> Mask:
        return self.whole.table.rows(self.labels)[:, None]

    @cached_property
    def served(self) -> Events:
        return self.whole.events(self.whole.counted & self.rows)

    @cached_property
    def dispersion(self) -> float:
        counts = self.whole.traffic.counts(self.rows[:, 0])
        return dispersion(counts.bad[self.whole.before], counts.total[self.whole.before])

    @cached_property
    def evidence(self) -> float:
        """That this slice alone adds more failures than the whole service's budget allows."""
        whole, sides = self.whole, self.whole.sides
        shared = whole.events(whole.counted & self.rows, whole.shared).expected
        warm_up_ratio = whole.events((sides.age == 0) & self.rows).error_ratio
        warming = warm_up_ratio * (sides.still_warming * whole.traffic.total)[whole.counted & self.rows].sum()
        tolerated = (
            _MARGIN * (max(self.served.expected, shared) + warming) + whole.allowance * whole.served.total
        )
        tolerated = min(_MOST_RATIO, ratio(tolerated, self.served.total))
        return evidence_of_more(self.served.bad, self.served.total, tolerated) / self.dispersion

    @property
    def distinction(self) -> float:
        """How clearly this slice fails and the other traffic does not, or 0."""
        own, rest = self.served, self.whole.events(self.whole.counted & ~self.rows)
        clarity = float(log_likelihood_ratio(own.excess, own.total, rest.excess, rest.total))
        return (
            clarity if clarity > _SURELY and rest.rate < _ALIKE * own.rate and rest.excess < own.excess else 0
        )

    @cached_property
    def onset(self) -> float | None:
        """The end of the minutes in which it ran well. None if it has failed from the start."""
        splits = (
            (end, self._new(self._ends <= end), self._new(self._ends > end)) for end in self._serving_ends
        )
        return _clearest(
            (end, earlier, later)
            for end, earlier, later in splits
            if earlier.spared(later.rate, _SHOWN, _SPARED)
        )

    @cached_property
    def ended(self) -> float | None:
        """When the failures stopped, though the change went on serving."""
        splits = (
            (end, self._new(self._since_onset & (self._ends <= end)), self._new(self._ends > end))
            for end in self._serving_ends[:-_LAST_MINUTES]
        )
        return _clearest(
            (end, earlier, later)
            for end, earlier, later in splits
            if later.spared(earlier.rate, _SHOWN, _SPARED)
        )

    @property
    def has_just_stopped(self) -> bool:
        """Whether the last minute was clean, which is too soon to say that the failures have `ended`."""
        return self._new(self._ends == self._ends[-1]).spared(self.failing.rate, _SHOWN, _SPARED)

    @cached_property
    def failing(self) -> Events:
        return self._new(self._since_onset)

    @cached_property
    def old(self) -> Events:
        return self.whole.events(self.whole.sides.old & self.rows & self._since_onset & self._serving)

    @property
    def old_still_serves(self) -> bool:
        return self.whole.events(self.whole.sides.old & self.rows & (self._ends == self._ends[-1])).total > 0

    @cached_property
    def _beside_old(self) -> Events:
        overlap = (self.whole.traffic.total * (self.whole.sides.old & self.rows)).any(axis=0)
        return self._new(overlap & self._since_onset)

    @property
    def old_fails_too(self) -> bool:
        beyond_chance = 1 + 3 * np.sqrt(self.old.expected * self.dispersion)
        rate = max(self._beside_old.rate, self.failing.rate)
        return bool(self.old.rate > _SHARED * rate and self.old.excess > beyond_chance)

    @property
    def evidence_against_old(self) -> float:
        """That the new fails more than the old did in the same minutes."""
        new, old = self._beside_old, self.old
        if not old.total or new.error_ratio <= old.error_ratio:
            return 0
        return float(log_likelihood_ratio(new.bad, new.total, old.bad, old.total)) / self.dispersion

    def was_failing_at(self, time: float) -> bool:
        """Whether the last minute before that time already had a good part of these failures."""
        counts = self.whole.traffic.counts(self.rows[:, 0])
        bad, total = counts.bad[self._ends <= time], counts.total[self._ends <= time]
        if not total[-1:].any():
            return False
        expected = np.median(bad[total > 0] / total[total > 0]) * total[-1]
        beyond_chance = _beyond_chance(expected, self.dispersion)
        return bool(bad[-1] - expected > max(beyond_chance, _SPARED * self.failing.rate * total[-1]))

    @property
    def is_one_burst(self) -> bool:
        """Whether it all fell in one minute. Targets are scraped in turn, so the old may yet show it."""
        cells = self.whole.new & self.rows & self._since_onset
        excess = ((self.whole.traffic.bad - self.whole.usual) * cells).sum(axis=0)
        rest = self._new(self._since_onset & (self._ends != self._ends[excess.argmax()]))
        return rest.excess < 1 / 2 or rest.rate < _SPARED * self.failing.rate

    @property
    def is_usual_burst(self) -> bool:
        """Whether the service had several short bursts as large as this before the change."""
        whole, traffic = self.whole, self.whole.traffic

        def error_ratios(cells: Mask) -> Floats:
            return np.asarray(ratio((traffic.bad * cells).sum(axis=0), (traffic.total * cells).sum(axis=0)))

        before = error_ratios(self.rows & whole.before)[whole.before]
        raised = _OUTLIER * (float(np.median(before)) + whole.allowance) if len(before) else 1
        largest = max(
            (burst.sum() for burst in _bursts(error_ratios(self.rows & whole.new), raised)), default=np.inf
        )
        usual = [burst.sum() for burst in _bursts(before, raised) if len(burst) <= _LONGEST_BURST]
        return sum(largest <= _MARGIN * size for size in usual) >= _USUAL_BURSTS

    @property
    def is_warming_up(self) -> bool:
        """Whether young processes fail less with each minute."""
        age = self.whole.sides.age
        oldest = int(age[self.rows & (self.whole.traffic.total > 0)].max(initial=0))
        then = self.whole.events(self.rows & (age >= min(1, oldest - 1)) & (age < oldest))
        now = self.whole.events(self.rows & (age == oldest))
        is_sure = log_likelihood_ratio(then.bad, then.total, now.bad, now.total) > _SURELY
        return 0 < oldest < _LONGEST_WARM_UP and now.error_ratio < _FALLING * then.error_ratio and is_sure

    @property
    def warms_up_in_turn(self) -> bool:
        """Whether the first processes to fail have recovered, and later ones have failed no longer."""
        whole, traffic = self.whole, self.whole.traffic
        process, cells = whole.sides.process, whole.new & self.rows
        excess, total = (
            summed(process, int(process.max()) + 1, events * cells)
            for events in ((traffic.bad - whole.usual).clip(0), traffic.total)
        )
        typical = ratio((excess * ratio(excess, total)).sum(), excess.sum())
        recovered, failing = list[tuple[int, int]](), list[tuple[int, int]]()  # first minutes, and lengths
        for own_excess, own_total in zip(excess, total, strict=True):
            if len(minutes := np.flatnonzero(own_excess > _ALIKE * typical * own_total)):
                first, end = minutes[0], minutes[-1] + 1
                rate = own_excess[first:end].sum() / own_total[first:end].sum()
                later = Events(own_excess[end:].sum(), 0, own_total[end:].sum())
                (recovered if later.spared(rate, _SHOWN, _ALIKE) else failing).append((first, end - first))
        return any(
            all(first > earliest and length <= LONGER_WARM_UP * longest for first, length in failing)
            for earliest, longest in recovered
            if longest < _LONGEST_WARM_UP
        )

    @property
    def is_one_process(self) -> bool:
        """Whether one process fails while others that have the change are well."""
        process, cells = self.whole.sides.process, self.whole.new & self.rows & self._since_onset
        excess = np.bincount(process, ((self.whole.traffic.bad - self.whole.usual) * cells).sum(axis=1))
        is_worst = (process == excess.argmax())[:, None]
        return self.whole.events(cells & ~is_worst).spared(
            self.whole.events(cells & is_worst).rate, _SHOWN, _SPARED
        )

    @property
    def _ends(self) -> Floats:
        return self.whole.traffic.ends

    @property
    def _since_onset(self) -> Mask:
        return self._ends > (self.onset or 0)

    @property
    def _serving(self) -> Mask:
        return np.asarray((self.whole.traffic.total * self.whole.new).any(axis=0))

    @property
    def _serving_ends(self) -> list[float]:
        return list(self._ends[(self.whole.traffic.total * (self.whole.new & self.rows)).any(axis=0)])

    @cached_property
    def _new_by_minute(self) -> Floats:
        whole = self.whole
        columns = whole.traffic.bad, whole.usual, whole.traffic.total
        return np.array([column.sum(axis=0, where=whole.new & self.rows) for column in columns])

    def _new(self, minutes: Mask) -> Events:
        return Events(*map(float, self._new_by_minute @ minutes))


def _is_one_past_outage(is_raised: Mask) -> bool:
    """Failures that have come and gone more than once are likely to be back, whatever is changed."""
    return not is_raised[-_LAST_MINUTES:].any() and len([*true_runs(is_raised[-_FLAPS_WITHIN:])]) <= 1


def _beyond_chance(expected: float, burstiness: float) -> float:
    """The most failures in excess of those expected that chance gives."""
    return float(2 + 3 * np.sqrt(expected * burstiness))


def _clearest(splits: Iterable[tuple[float, Events, Events]]) -> float | None:
    """The time at which the error ratio changed most clearly, given the events before and after each."""
    gains = {
        end: log_likelihood_ratio(before.bad, before.total, after.bad, after.total)
        for end, before, after in splits
    }
    return max(gains, key=gains.__getitem__, default=None)


def _bursts(error_ratios: Floats, raised: float) -> list[Floats]:
    """Each run of minutes above the `raised` ratio."""
    return [error_ratios[start:end] for start, end in true_runs(error_ratios > raised)]
