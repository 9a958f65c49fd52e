"""The simplest slices of traffic that explain the errors in excess of normal."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from core.budgets.levels import LEAST_CHANGE
from core.budgets.likelihood import Floats, Mask, Numbers, fit, ratio
from core.cause.cause import Slice
from core.cause.normal import normal_ratios
from core.cause.table import Table
from core.common.model import Labels

MOST_SLICES = 3
MOST_LABELS = 3  # in one slice
_COMBINED_LABELS = 7  # only the most telling labels are tried in combination
_MOST_PIECES = 8
_FILLED = 0.9  # of a wider slice's traffic
_SPARED = 0.02  # of a slice's excess rate; a part of it that fails less is well
_NEGLIGIBLE = 0.1  # of the excess errors; such slices are not scored
_RAISED_EVIDENCE = 4  # a log-likelihood ratio
_WORTH_SPARING = 1 / 6  # of a slice's traffic
_TELLING_FAILURES = 30  # a part is well only if the slice's fault would have failed this many in it


@dataclass(frozen=True)
class Settings:
    """The choices that statistics leaves open. `benchmarks.accuracy real` cross-validates them."""

    saturation: float = 2  # a row's vote grows with its traffic until it expects about this many failures
    label_price: float = 0.06  # of a slice's score, for each label that it needs
    least_lift: float = 3  # times its normal ratio, at which a further slice counts as failing
    least_share: float = 0.09  # of the excess errors, that a further slice must hold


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
    """One search for slices. Each `sums` is three: failed events, normal failures, and all events."""

    def __init__(
        self,
        table: Table,
        bad: Floats,
        total: Floats,
        normal: Floats,
        dispersion: float = 1,
        settings: Settings = SETTINGS,
    ) -> None:
        self.table, self.dispersion, self.settings = table, dispersion, settings
        self.events = np.array([bad, normal * total, np.maximum(bad, total)])

    def slices(self) -> list[Labels]:
        """Pick the sharpest pieces one by one, join those that fill a wider slice, and keep the largest."""
        pieces: list[Labels] = []
        left = np.ones(self.table.size, bool)
        while len(pieces) < _MOST_PIECES and self._sum(left)[0] > 0:
            piece = self._narrowed(self._justified(self._sharpest(left), left), left)
            lift = self.settings.least_lift if pieces else LEAST_CHANGE
            if not self._raised(self._sum(left & self.table.rows(piece)), lift):
                break
            pieces.append(piece)
            left &= ~self.table.rows(piece)
            if _excess(self._sum(left)) < self.settings.least_share * _excess(self._sum(~left)):
                break
        return self._largest(self._joined(pieces))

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
        return float(_gain(self._sum(rows), self._sum(~rows))) - cost

    def _sum(self, rows: Mask) -> Floats:
        return np.asarray(self.events @ rows)

    def _raised(self, sums: Floats, lift: float) -> bool:
        bad, expected, total = sums
        gain = fit(bad, total, ratio(bad, total)) - fit(bad, total, ratio(expected, total))
        return bool(bad > expected * lift and gain > _RAISED_EVIDENCE * self.dispersion)

    def _cost(self, label: str) -> float:
        """Among many values one stands out by chance, so naming one must earn more."""
        return self.dispersion * (1 + float(np.log(len(self.table.values[label]))))

    def _sharpest(self, rows: Mask) -> Labels:
        """The slice that differs most from the rest of these rows.

        One fault hits its rows unevenly. By raw counts the worst busy row would win alone, so a row's weight
        levels off, and a slice wins by how many of its rows agree.
        """
        bad, _, total = self._sum(rows)
        votes = self.events * rows / (1 + self.events[2] * ratio(bad, total) / self.settings.saturation)
        votes = np.r_[votes, [_excess(self.events) * rows]]  # and a fourth sum, of excess errors as counted
        singles = {label: self._best_of([(label,)], votes) for label in self.table.telling}
        ranked = sorted(singles, key=lambda label: -singles[label][0])[:_COMBINED_LABELS]
        labels = [label for label in singles if label in ranked]
        combined = [group for size in range(2, MOST_LABELS + 1) for group in combinations(labels, size)]
        options = [(0.0, {}), *singles.values(), *([self._best_of(combined, votes)] if combined else [])]
        return max(options, key=lambda option: option[0])[1]

    def _best_of(self, groupings: list[tuple[str, ...]], votes: Floats) -> tuple[float, Labels]:
        """A score is a log-likelihood ratio, less a price per label, times the root of the excess share."""
        sums = [np.array([np.bincount(self.table.groups(g), own) for own in votes], float) for g in groupings]
        sizes = [own.shape[1] for own in sums]
        inside, whole = np.concatenate(sums, axis=1), votes.sum(axis=1, keepdims=True)
        share = ratio(inside[3], max(whole[3, 0], inside[3].max()))
        inside, whole = inside[:3], whole[:3]
        worse = np.flatnonzero((_rate(inside) > _rate(whole)) & (share > _NEGLIGIBLE))
        if not len(worse):
            return 0, {}
        owner = np.repeat(np.arange(len(groupings)), sizes)[worse]
        worth = (1 - self.settings.label_price) ** np.array([len(grouping) for grouping in groupings])
        scores = _gain(inside[:, worse], whole - inside[:, worse]) * worth[owner] * np.sqrt(share[worse])
        best = int(scores.argmax())
        grouping, group = groupings[owner[best]], worse[best] - sum(sizes[: owner[best]])
        row = int((self.table.groups(grouping) == group).argmax())
        return float(scores[best]), self.table.labels_of(row, grouping)

    def _justified(self, piece: Labels, rows: Mask) -> Labels:
        """Drop each label that leaves out traffic which chance alone could have spared."""
        while piece:
            inside = self._sum(rows & self.table.rows(piece))
            margins = {
                label: _gain(inside, self._sum(rows & self.table.rows(_without(piece, label))) - inside)
                - self._cost(label)
                for label in piece
            }
            weakest = min(margins, key=margins.__getitem__)
            if margins[weakest] > 0:
                break
            piece = _without(piece, weakest)
        return piece

    def _narrowed(self, piece: Labels, rows: Mask) -> Labels:
        """Two bad pods of a region's four are not the region: go down to a part if the others are well."""
        rows = rows & self.table.rows(piece)
        whole = self._sum(rows)
        for label in self.table.telling:
            parts = np.array([np.bincount(self.table.codes[label], own * rows) for own in self.events], float)
            well = ratio(parts[0], parts[2]) < _SPARED * _rate(whole)
            spared, failing = parts @ well, np.flatnonzero(~well)
            if (
                0 < len(failing) <= MOST_SLICES
                and spared[2] > whole[2] * _WORTH_SPARING
                and (parts[2] * _rate(whole))[well].max() > _TELLING_FAILURES * self.dispersion
            ):
                worst = {label: self.table.values[label][int(_excess(parts).argmax())]}
                return self._justified(piece | worst, np.ones(self.table.size, bool))
        return piece

    def _joined(self, pieces: list[Labels]) -> list[Labels]:
        """A wider slice stands for the pieces in it if they fill it."""
        failing = self.table.rows(*pieces)
        wider = {part for p in pieces for size in range(len(p) + 1) for part in combinations(p.items(), size)}
        for labels in map(dict, sorted(wider, key=lambda part: (len(part), part))):
            rows = self.table.rows(labels)
            inside = [piece for piece in pieces if not (self.table.rows(piece) & ~rows).any()]
            if len(inside) > 1 and self._sum(rows & failing)[2] >= _FILLED * self._sum(rows)[2]:
                pieces = [labels, *(piece for piece in pieces if piece not in inside)]
        return pieces

    def _largest(self, pieces: list[Labels]) -> list[Labels]:
        shares = sorted(self.shares(pieces), key=lambda part: -part.share)[:MOST_SLICES]
        return [
            part.labels for part in shares if part is shares[0] or part.share >= self.settings.least_share
        ]


def _without(piece: Labels, label: str) -> Labels:
    return {name: value for name, value in piece.items() if name != label}


def _excess(sums: Floats) -> Numbers:
    return sums[0] - sums[1]


def _rate(sums: Floats) -> Numbers:
    """The share of the events that would normally succeed which fail."""
    return ratio(_excess(sums), sums[2] - sums[1])


def _gain(inside: Floats, outside: Floats) -> Numbers:
    """How much better an excess rate of its own fits each side than one rate for both."""
    shared = np.maximum(0, _rate(inside + outside))
    return sum(
        fit(bad, total, ratio(np.maximum(bad, expected), total))
        - fit(bad, total, ratio(expected + shared * (total - expected), total))
        for bad, expected, total in (inside, outside)
    )
