"""Which buckets a breakdown needs: minutes around the onset and lately, and little else."""

from collections.abc import Mapping, Sequence

import numpy as np

from core.budgets.counters import Rows
from core.budgets.counts import Breakdown, Counts
from core.budgets.history import outside_maintenance
from core.budgets.likelihood import Floats
from core.cause.onset import find_onset
from core.slo.slo import Maintenance, Term

# In seconds.
_MINUTE = 60
_ROUND = 300  # spans start at a multiple of this
_QUARTER = 900
_LONGEST_READ = 12 * 3600  # the middle of longer trouble is skipped, so an old onset costs no more

# In quarter hours.
_BASELINE = 4
_BASELINE_OF_A_CLIMB = 6
_BESIDE_THE_SKIP = 8


def plan_buckets(counts: Counts) -> list[Floats]:
    """The edges of one span, or of two when the onset is long ago. The last ends where the counts do."""
    # The counts have an edge within a minute only where a lull begins or ends.
    of_lulls = counts.edges[1:-1][counts.edges[1:-1] % _MINUTE > 0]
    return [
        np.union1d(span, of_lulls[(span[0] < of_lulls) & (of_lulls < span[-1])]) for span in _spans(counts)
    ]


def _spans(counts: Counts) -> list[Floats]:
    end = float(counts.edges[-1])
    onset = find_onset(counts)
    began, blur = (onset.at, onset.blur) if onset else (end - _QUARTER, 0)
    fine = 2 * _MINUTE if blur > _QUARTER else _MINUTE
    first = _floor(began - blur - _QUARTER, 2 * _QUARTER if fine > _MINUTE else _ROUND)
    last = began + blur + 2 * _QUARTER
    baseline = first - _QUARTER * np.arange(
        _BASELINE_OF_A_CLIMB if onset and onset.gradual else _BASELINE, 0, -1
    )
    lately = _floor(end - 2 * _QUARTER, _ROUND)
    if lately - last < _QUARTER:
        return [np.r_[baseline, np.arange(first, end, fine), end]]
    last = lately - _floor(lately - last, _QUARTER)
    last -= (last - first) % fine
    around, present = (
        np.r_[baseline, np.arange(first, last, fine)],
        np.r_[np.arange(lately, end, _MINUTE), end],
    )
    if end - began <= _LONGEST_READ:
        return [np.r_[around, np.arange(last, lately, _QUARTER), present]]
    return [
        np.r_[around, last + _QUARTER * np.arange(_BESIDE_THE_SKIP + 1)],
        np.r_[lately - _QUARTER * np.arange(_BESIDE_THE_SKIP, 0, -1), present],
    ]


def without_maintenance(breakdown: Breakdown, planned: Sequence[Maintenance]) -> Breakdown:
    counted = outside_maintenance(breakdown.edges, planned)
    return breakdown.replace(total=breakdown.total * counted, bad=breakdown.bad * counted)


def stitch(spans: Sequence[Floats], parts: Sequence[Mapping[Term, Rows]]) -> tuple[dict[Term, Rows], Floats]:
    """Put the spans' rows on one set of edges, with a bucket of no data between two spans."""
    edges, terms = np.concatenate(spans), {}
    for term in parts[0]:
        labels = [own for part in parts for own in part[term].labels]
        events, row, column = np.zeros((len(labels), len(edges) - 1)), 0, 0
        for part in parts:
            height, width = part[term].events.shape
            events[row : row + height, column : column + width] = part[term].events
            events[:, column + width : column + width + 1] = np.nan
            row, column = row + height, column + width + 1
        terms[term] = Rows(labels, events)
    return terms, edges


def _floor(seconds: float, unit: int) -> float:
    return seconds // unit * unit
