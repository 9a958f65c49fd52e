"""A breakdown made ready to search: a row for each set of labels, a column for each bucket."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from core.budgets import likelihood
from core.budgets.counts import Breakdown, Counts
from core.budgets.likelihood import Floats, Indices, Mask
from core.cause.table import Table


@dataclass(frozen=True)
class Traffic:
    table: Table
    edges: Floats
    total: Floats
    bad: Floats
    merged_into: Indices  # for each row of the breakdown, or -1 if it is left out
    _served: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def views(cls, breakdown: Breakdown) -> Iterator["Traffic"]:
        """Each holds all the events once: one with every label, or else one for each label."""
        rows = defaultdict(list)
        for row, labels in enumerate(breakdown.labels):
            rows[tuple(labels) if breakdown.label_by_label else ()].append(row)
        return (cls._of(breakdown, own) for own in rows.values())

    @classmethod
    def _of(cls, breakdown: Breakdown, rows: Sequence[int]) -> "Traffic":
        row_of: dict[tuple[tuple[str, str], ...], int] = {}
        merged_into = np.full(len(breakdown.labels), -1)
        merged_into[rows] = [row_of.setdefault(tuple(breakdown.labels[r].items()), len(row_of)) for r in rows]
        total, bad = (
            summed(merged_into[rows], len(row_of), np.nan_to_num(events[rows]))
            for events in (breakdown.total, breakdown.bad)
        )
        return cls(Table([*map(dict, row_of)]), breakdown.edges, np.maximum(total, bad), bad, merged_into)

    @property
    def starts(self) -> Floats:
        return self.edges[:-1]

    @property
    def ends(self) -> Floats:
        return self.edges[1:]

    def includes(self, rows: Mask) -> Mask:
        """Which of the breakdown's rows these rows stand for."""
        return rows[self.merged_into] & (self.merged_into >= 0)

    def counts(self, rows: Mask) -> Counts:
        return Counts(edges=self.edges, total=rows @ self.total, bad=rows @ self.bad)

    def served(self, label: str) -> Floats:
        """Events in each bucket, for each value of the label."""
        if label not in self._served:
            self._served[label] = self._by(label, self.total)
        return self._served[label]

    def failed(self, label: str) -> Floats:
        return self._by(label, self.bad)

    def dispersion(self, buckets: Mask) -> float:
        """How bursty failures are within the values of the burstiest label."""
        bad = self.bad[:, buckets]
        by_label = (
            likelihood.dispersion(self._by(label, bad), self.served(label)[:, buckets])
            for label in self.table.telling
        )
        return max(by_label, default=1)

    def _by(self, label: str, events: Floats) -> Floats:
        return summed(self.table.codes[label], len(self.table.values[label]), events)


def summed(group: Indices, groups: int, events: Floats) -> Floats:
    width = events.shape[1]
    cells = group[:, None] * width + np.arange(width)
    return np.bincount(cells.ravel(), events.ravel(), groups * width).astype(float).reshape(groups, width)
