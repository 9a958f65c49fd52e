"""Cut a history into periods in which the error ratio held level."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from core.budgets.counts import Counts
from core.budgets.likelihood import Floats, dispersion, log_likelihood_ratio, lower_quartile

LEAST_CHANGE = 1.2  # heavy traffic makes any change significant; a smaller factor than this is none
_BUCKETS_TO_SHOW_BURSTS = 3  # for each multiple of the binomial variance
_CUT_EVIDENCE = 2
_CUT_PER_PLACE = 1.5  # times the logarithm of the number of places to cut


@dataclass(frozen=True)
class Level:
    start: float
    end: float
    bad: float
    total: float

    @property
    def ratio(self) -> float:
        return self.bad / self.total

    @property
    def seconds(self) -> float:
        return self.end - self.start


@dataclass(frozen=True)
class Buckets:
    """The buckets that saw events. A scrape gap or an idle hour says nothing of the ratio."""

    starts: Floats
    ends: Floats
    bad: Floats
    total: Floats
    dispersion: float

    @classmethod
    def of(cls, counts: Counts) -> "Buckets":
        seen = counts.total > 0
        total = counts.total[seen]
        bad = np.clip(np.nan_to_num(counts.bad[seen]), 0, total)
        starts, ends = counts.edges[:-1][seen], counts.edges[1:][seen]
        # Events that were spread over a gap in the scrapes are one observation, not a level of their own.
        spread = (total[1:] == total[:-1]) & (bad[1:] == bad[:-1]) & (total[1:] % 1 + bad[1:] % 1 > 0)
        if spread.any():
            first = np.flatnonzero(np.r_[True, ~spread])
            starts, ends = starts[first], ends[np.r_[~spread, True]]
            bad, total = np.add.reduceat(bad, first), np.add.reduceat(total, first)
        burstiness = dispersion(bad, total)
        # Clean buckets show no variance, so in a short history only the steps of outages would pass for it.
        if (bad < 1).any():
            burstiness = min(burstiness, max(1, len(total) / _BUCKETS_TO_SHOW_BURSTS))
        return cls(starts, ends, bad, total, burstiness)

    def since(self, start: float) -> "Buckets":
        kept = self.ends > start
        return Buckets(self.starts[kept], self.ends[kept], self.bad[kept], self.total[kept], self.dispersion)

    @property
    def threshold(self) -> float:
        """The log-likelihood ratio that a cut needs. It grows with the number of places to cut."""
        return self.dispersion * (_CUT_EVIDENCE + _CUT_PER_PLACE * float(np.log(max(1, len(self.total)))))

    def levels(self) -> list[Level]:
        """Cut where the two sides differ most, then cut each side, until no cut is significant."""
        bad, total = (np.concatenate([[0], np.cumsum(events)]) for events in (self.bad, self.total))
        cuts, pending = {0, len(self.total)}, [(0, len(self.total))]
        while pending:
            first, last = pending.pop()
            if last - first < 2:
                continue
            bad_by, total_by = bad[first + 1 : last], total[first + 1 : last]
            gains = log_likelihood_ratio(
                bad_by - bad[first], total_by - total[first], bad[last] - bad_by, total[last] - total_by
            )
            if gains.max() > self.threshold:
                cut = first + 1 + int(gains.argmax())
                cuts.add(cut)
                pending += [(first, cut), (cut, last)]
        levels: list[Level] = []
        for a, b in pairwise(sorted(cuts)):
            level = Level(self.starts[a], self.ends[b - 1], bad[b] - bad[a], total[b] - total[a])
            while levels and self._alike(levels[-1], level):
                earlier = levels.pop()
                level = Level(earlier.start, level.end, earlier.bad + level.bad, earlier.total + level.total)
            levels.append(level)
        return levels

    def _alike(self, first: Level, second: Level) -> bool:
        low, high = sorted([first.ratio, second.ratio])
        if high <= low * LEAST_CHANGE:
            return True
        return bool(log_likelihood_ratio(first.bad, first.total, second.bad, second.total) <= self.threshold)


def usual(levels: list[Level]) -> float:
    """The baseline ratio: the lower quartile by duration, so that earlier outages do not raise it."""
    return lower_quartile([level.ratio for level in levels], [level.seconds for level in levels])


def last_change(counts: Counts) -> float | None:
    """Since when the error ratio has been at its present level, or None if it never changed."""
    levels = Buckets.of(counts).levels()
    return float(levels[-1].start) if len(levels) > 1 else None
