"""The simplest slices of traffic that explain the errors in excess of normal."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from core.cause.likelihood import Floats, Mask, Numbers, fit, ratio
from core.cause.normal import normal_ratios
from core.cause.table import Table
from core.evidence import Slice
from core.model import Labels

MOST_SLICES = 3
MOST_LABELS = 3  # in one slice
_COMBINED_LABELS = 7  # only the most telling labels are tried in combination
_MOST_PIECES = 8


@dataclass(frozen=True)
class Settings:
    """The choices that statistics leaves open. `benchmarks.accuracy real` cross-validates them."""

    widen_at: float = 0.2  # drop a label if the traffic that this adds fails at this share of the rate
    least_share: float = 0.08  # of the excess errors, that a further slice must hold
    sliver: float = 0.05  # drop a label if that adds no more than this share of traffic


SETTINGS = Settings()


def find_slices(
    labels: Sequence[Labels],
    total: ArrayLike,
    bad: ArrayLike,
    total_before: ArrayLike | None = None,
    bad_before: ArrayLike | None = None,
) -> tuple[Slice, ...]:
    """The search on plain counts, one number for each row. With no counts from before, no error is normal."""
    table, normal = Table(labels), np.zeros(len(labels))
    if total_before is not None and bad_before is not None:
        normal = normal_ratios(table, np.asarray(bad_before, float), np.asarray(total_before, float))
    search = Search(table, np.asarray(bad, float), np.asarray(total, float), normal)
    return search.shares(search.slices())


class Search:
    """Sums come in threes: failed events, the failures that would be normal, and all events."""

    def __init__(
        self,
        table: Table,
        bad: Floats,
        total: Floats,
        normal: Floats,
        noise: float = 1,
        settings: Settings = SETTINGS,
    ) -> None:
        self.table, self.noise, self.settings = table, noise, settings
        self.events = np.array([bad, normal * total, np.maximum(bad, total)])

    def slices(self) -> list[Labels]:
        """Pick the sharpest pieces one by one, then widen them as far as the failures reach."""
        pieces: list[Labels] = []
        left = np.ones(self.table.size, bool)
        excess = _excess(self._sum(left))
        while len(pieces) < _MOST_PIECES and left.any() and excess > 0:
            piece = self._sharpest(left)
            found = self._sum(left & self.table.rows(piece))
            if not self._raised(found) or (pieces and _excess(found) < 0.02 * excess):
                break
            pieces.append(piece)
            left &= ~self.table.rows(piece)
        return self._largest(self._widened(pieces))

    def shares(self, slices: Sequence[Labels]) -> tuple[Slice, ...]:
        """Errors that two slices hold count for the first."""
        left, held = np.ones(self.table.size, bool), []
        for labels in slices:
            held.append(max(0, _excess(self._sum(left & self.table.rows(labels)))))
            left &= ~self.table.rows(labels)
        excess = sum(held) + max(0, _excess(self._sum(left)))
        return tuple(Slice(labels=s, share=ratio(own, excess)) for s, own in zip(slices, held, strict=True))

    def fit(self, slices: Sequence[Labels]) -> float:
        """How well these slices divide the traffic, less what it costs to name them."""
        rows = self.table.rows(*slices)
        cost = sum(self._cost(label) for labels in slices for label in labels)
        return float(_contrast(self._sum(rows), self._sum(~rows))) - cost

    def _sum(self, rows: Mask) -> Floats:
        return self.events @ rows

    def _raised(self, sums: Floats) -> bool:
        bad, expected, total = sums
        gain = fit(bad, total, ratio(bad, total)) - fit(bad, total, ratio(expected, total))
        return bool(bad > expected and gain > 4 * self.noise)

    def _cost(self, label: str) -> float:
        """Among many values one stands out by chance, so naming one must earn more."""
        return self.noise * (1 + float(np.log(len(self.table.values[label]))))

    def _sharpest(self, rows: Mask) -> Labels:
        """The slice that differs most from the rest of these rows, or all of them if none does."""
        singles = {label: self._best_of([(label,)], rows) for label in self.table.telling}
        ranked = sorted(singles, key=lambda label: -singles[label][0])[:_COMBINED_LABELS]
        labels = [label for label in singles if label in ranked]
        combined = [group for size in range(2, MOST_LABELS + 1) for group in combinations(labels, size)]
        options = [(0.0, {}), *singles.values(), *([self._best_of(combined, rows)] if combined else [])]
        return max(options, key=lambda option: option[0])[1]

    def _best_of(self, groupings: list[tuple[str, ...]], rows: Mask) -> tuple[float, Labels]:
        events = self.events * rows
        sums = [np.array([np.bincount(self.table.groups(g), e) for e in events]) for g in groupings]
        sizes = [own.shape[1] for own in sums]
        inside, whole = np.concatenate(sums, axis=1), events.sum(axis=1, keepdims=True)
        worse = np.flatnonzero(_rate(inside) > _rate(whole))
        if not len(worse):
            return -np.inf, {}
        owner = np.repeat(np.arange(len(groupings)), sizes)[worse]
        costs = np.array([sum(map(self._cost, grouping)) for grouping in groupings])
        scores = _contrast(inside[:, worse], whole - inside[:, worse]) - costs[owner]
        best = int(scores.argmax())
        grouping, group = groupings[owner[best]], worse[best] - sum(sizes[: owner[best]])
        row = int((self.table.groups(grouping) == group).argmax())
        return float(scores[best]), self.table.labels_of(row, grouping)

    def _widened(self, pieces: list[Labels]) -> list[Labels]:
        """Drop a label whenever the traffic that this lets in is failing too."""
        while True:
            pieces = [p for p in pieces if not any(other.items() < p.items() for other in pieces)]
            named = self.table.rows(*pieces)
            options = [
                (self._case_for(piece, label, named), piece, label) for piece in pieces for label in piece
            ]
            case, piece, label = max(options, key=lambda option: option[0], default=(0, {}, ""))
            if case < 1:
                return pieces
            wider = {name: value for name, value in piece.items() if name != label}
            pieces = [wider if other is piece else other for other in pieces]

    def _case_for(self, piece: Labels, label: str, named: Mask) -> float:
        """1 or more if `label` should go."""
        wider = self.table.rows({name: value for name, value in piece.items() if name != label})
        held, added = self._sum(wider & named), self._sum(wider & ~named)
        if added[2] <= self.settings.sliver * (held[2] + added[2]):
            return np.inf
        if not self._raised(added):
            return 0
        return float(ratio(_rate(added), _rate(held))) / self.settings.widen_at

    def _largest(self, pieces: list[Labels]) -> list[Labels]:
        pieces = sorted(pieces, key=lambda piece: -_excess(self._sum(self.table.rows(piece))))
        shares = self.shares(pieces)
        return [s.labels for s in shares if s is shares[0] or s.share >= self.settings.least_share][
            :MOST_SLICES
        ]


def _excess(sums: Floats) -> Numbers:
    return sums[0] - sums[1]


def _rate(sums: Floats) -> Numbers:
    """The excess errors for each event."""
    return ratio(_excess(sums), sums[2])


def _contrast(one: Floats, other: Floats) -> Numbers:
    """How much better an excess rate of its own fits each side than one rate for both."""
    shared = np.maximum(0, _rate(one + other))
    return sum(
        fit(bad, total, ratio(np.maximum(bad, expected), total))
        - fit(bad, total, ratio(expected, total) + shared)
        for bad, expected, total in (one, other)
    )
