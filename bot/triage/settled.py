"""Keep the settled part of a breakdown, so that the next read of it asks only for the last minutes.

The server reads a burning SLO's breakdown every minute, and has mostly done so before the alert fires.
"""

from collections.abc import Callable, Hashable
from datetime import datetime
from threading import Lock
from typing import NamedTuple

import numpy as np

from core.budgets.counters import Rows
from core.budgets.likelihood import Floats, Mask
from core.common.model import MINUTE
from core.slo.slo import Term

Terms = dict[Term, Rows]
_SETTLED_SECONDS = 180
_TRUSTED = 10 * MINUTE  # then all is read again, for late samples that the overlap did not show
_MOST_ROWS = 40_000  # about 40 MB


class _Read(NamedTuple):
    edges: Floats
    terms: Terms
    whole_at: datetime  # when it was last read from its first bucket

    @property
    def rows(self) -> int:
        return sum(len(rows.labels) for rows in self.terms.values())


class SettledBuckets:
    def __init__(self) -> None:
        self._reads: dict[Hashable, _Read] = {}  # the least recently read first
        self._lock = Lock()

    def read(self, what: Hashable, edges: Floats, at: datetime, read: Callable[[Floats], Terms]) -> Terms:
        """As `read(edges)`. `what` stands for all else that its answer depends on."""
        key = what, edges[0]
        last = self._reads.get(key)
        if last and abs(at - last.whole_at) < _TRUSTED and (terms := _continued(last, edges, read)):
            present = _Read(edges, terms, last.whole_at)
        else:
            present = _Read(edges, read(edges), at)
        self._keep(key, present, at)
        return present.terms

    def _keep(self, key: Hashable, present: _Read, at: datetime) -> None:
        with self._lock:
            reads = {
                other: read
                for other, read in self._reads.items()
                if other != key and abs(at - read.whole_at) < _TRUSTED
            }
            if present.rows <= _MOST_ROWS:
                reads[key] = present
            while sum(read.rows for read in reads.values()) > _MOST_ROWS:
                del reads[next(iter(reads))]
            self._reads = reads


def _continued(last: _Read, edges: Floats, read: Callable[[Floats], Terms]) -> Terms | None:
    """The last settled bucket is read again. If it differs, samples came late or a gap lies across it."""
    settled = last.edges[last.edges <= min(last.edges[-1], edges[-1]) - _SETTLED_SECONDS][: len(edges)]
    alike = int(np.argmin(np.r_[settled == edges[: len(settled)], False]))
    overlap = alike - 2
    if overlap < 1:
        return None
    later = read(edges[overlap:])
    was, now = (
        np.array([terms[term].events[:, column].sum() for term in later])
        for terms, column in ((last.terms, overlap), (later, 0))
    )
    if not (was.any() and np.allclose(was, now, rtol=1e-9)):
        return None
    earlier = {term: Rows(labels, events[:, :overlap]) for term, (labels, events) in last.terms.items()}
    blank = np.where(np.r_[_has_no_data(earlier), _has_no_data(later)], np.nan, 0)
    return {term: _joined(earlier[term], later[term], blank) for term in later}


def _has_no_data(terms: Terms) -> Mask:
    return np.asarray(np.any([np.isnan(rows.events).any(axis=0) for rows in terms.values()], axis=0))


def _joined(earlier: Rows, later: Rows, blank: Floats) -> Rows:
    """`blank` is a row with no events. A row that both have keeps its place."""
    row_of = {frozenset(labels.items()): row for row, labels in enumerate(earlier.labels)}
    labels, rows = list(earlier.labels), []
    for own in later.labels:
        if (row := row_of.get(frozenset(own.items()))) is None:
            row = len(labels)
            labels.append(own)
        rows.append(row)
    events = np.tile(blank, (len(labels), 1))
    height, width = earlier.events.shape
    events[:height, :width] = earlier.events
    events[rows, width:] = later.events
    return Rows(labels, events)
