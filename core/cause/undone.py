"""A rollback is an experiment: errors that outlive it clear the change that was undone."""

import numpy as np

from core.budgets.counts import Counts
from core.cause.suspect import Suspect
from core.changes.deploy import Deploy

# The seconds that undoing a change may take to reach every replica.
_ROLLBACK_TIME = 150
_REVERSAL_TIME = 45
_TELLING_FAILURES = 10
_UNCHANGED = 0.5  # of the error ratio before it was undone
_NOW = 90  # seconds


def is_outlived(suspect: Suspect, onset: float, counts: Counts) -> bool:
    """Whether errors have gone on much as before, long enough after the suspect was undone."""
    if not suspect.replaced_at:
        return False
    undone_at, starts, ends = suspect.replaced_at.timestamp(), counts.edges[:-1], counts.edges[1:]
    after = starts >= undone_at + (_ROLLBACK_TIME if isinstance(suspect.change, Deploy) else _REVERSAL_TIME)

    def error_ratio(buckets: np.ndarray) -> float:
        return float(np.nansum(counts.bad[buckets]) / max(np.nansum(counts.total[buckets]), 1))

    if np.nansum(counts.bad[after]) < _TELLING_FAILURES:
        return False
    before = error_ratio((ends > onset) & (starts < undone_at))
    # Errors that come back after a clean spell are another outage.
    return min(error_ratio(after), error_ratio(after & (ends > ends[-1] - _NOW))) > _UNCHANGED * before
