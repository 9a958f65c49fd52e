"""Tell that an outage has ended from the counts since its last errors, minutes before a burn rate does."""

from datetime import datetime
from typing import NamedTuple

import numpy as np

from core.budgets.counts import Counts
from core.budgets.likelihood import Floats, log_likelihood_ratio, ratio, true_runs
from core.common.model import Model, Moment, moment

_LOOK_BACK = 3600  # seconds
_SHORTEST = 30  # seconds; less may hold the scrapes of only the healthy replicas
_FEWEST_FAILURES = 5
_STRAYS = 2  # failures that do not undo a recovery
_PROOF = 8  # a log-likelihood ratio: about one chance in 3,000
_MOST_BURSTS = 3  # with more brief ones, errors come in clumps, and a pause says nothing
_BRIEF = 60  # seconds
_FALLEN = 0.75  # of an error ratio
_PAUSES = 2  # errors that come in bursts have stopped only after this many times their longest pause


class Recovery(Model):
    since: Moment
    events: float
    failed: float


class Pause(NamedTuple):
    since: datetime
    error_ratio: float  # until then


def is_falling(counts: Counts) -> bool:
    """Whether the last bucket fails clearly less than one just before it."""
    bad, total = counts.bad[-3:], counts.total[-3:]
    ratios = ratio(bad, total)
    return bool(bad.sum() >= _FEWEST_FAILURES and ratios[-1] < _FALLEN * ratios.max())


def find_recovery(counts: Counts, allowance: float, rounds: Counts | None = None) -> Recovery | None:
    """`rounds` are the last of the `counts` again, in a bucket for each round of scrapes."""
    if not rounds:
        return _find(counts, allowance)
    recovery = _find(_ending_with(counts, rounds), allowance) or _find(counts, allowance)
    return recovery if recovery and _has_held(recovery.since.timestamp(), counts, rounds, allowance) else None


def find_pause(counts: Counts, allowance: float, rounds: Counts | None) -> Pause | None:
    """Errors have paused if several were to be expected in the rounds since the last."""
    if not rounds or not len(failing := np.flatnonzero(rounds.bad > 0)):
        return None
    burst, since = slice(failing[0], failing[-1] + 1), float(rounds.edges[failing[-1] + 1])
    error_ratio = np.nansum(rounds.bad[burst]) / max(np.nansum(rounds.total[burst]), 1)
    expected = error_ratio * np.nansum(rounds.total[burst.stop :])
    is_telling = expected >= _FEWEST_FAILURES and _has_held(since, counts, rounds, allowance)
    return Pause(moment(since), float(error_ratio)) if is_telling else None


def _has_held(since: float, counts: Counts, rounds: Counts, allowance: float) -> bool:
    """Whether errors have stayed away for longer than they pause, and are not back since the last round."""
    last_bucket = _is_over_budget(counts.bad[-1:], counts.total[-1:], allowance, _STRAYS)
    are_back = counts.edges[-2] >= since and last_bucket.any()
    return not are_back and bool(
        counts.edges[-1] - since > _PAUSES * _longest_pause(rounds, since, allowance)
    )


def _ending_with(counts: Counts, rounds: Counts) -> Counts:
    earlier = counts.edges[:-1] < rounds.edges[0]
    return Counts(
        edges=np.r_[counts.edges[:-1][earlier], rounds.edges],
        total=np.r_[counts.total[earlier], rounds.total],
        bad=np.r_[counts.bad[earlier], rounds.bad.clip(0)],
    )


def _longest_pause(rounds: Counts, until: float, allowance: float) -> float:
    """In seconds, between two rounds that failed. Rounds with no data are no pause.

    Errors that have gone on unbroken since a pause do not come in clumps, so that one is left out.
    """
    is_failing = _is_over_budget(rounds.bad, rounds.total.clip(0), allowance)
    failing = np.flatnonzero(is_failing & (rounds.edges[:-1] < until))
    seen = np.r_[0, np.cumsum(np.diff(rounds.edges) * (rounds.total > 0))]
    pauses = seen[failing[1:]] - seen[failing[:-1] + 1]
    return float(pauses[seen[failing[-1:]] - seen[failing[1:]] < _BRIEF].max(initial=0))


def _find(counts: Counts, allowance: float) -> Recovery | None:
    seen = (counts.total > 0) & (counts.edges[1:] > counts.edges[-1] - _LOOK_BACK)
    total, bad, ends = counts.total[seen], np.nan_to_num(counts.bad[seen]), counts.edges[1:][seen]
    later_total, later_bad = (np.cumsum(events[::-1])[::-1] for events in (total, bad))
    if not len(over := np.flatnonzero(_is_over_budget(later_bad, later_total, allowance, _STRAYS))):
        return None
    first_clean = over[-1] + 1
    while first_clean < len(bad) and bad[first_clean] > allowance * total[first_clean]:
        first_clean += 1  # the outage's last few errors
    if first_clean == len(bad) or ends[-1] - ends[first_clean - 1] < _SHORTEST:
        return None
    if not len(bursts := true_runs(_is_over_budget(bad, total, allowance)[:first_clean])):
        return None
    lengths = ends[bursts[:, 1] - 1] - counts.edges[:-1][seen][bursts[:, 0]]
    if len(bursts) > _MOST_BURSTS and np.median(lengths) <= _BRIEF:
        return None
    burst = slice(bursts[-1, 0], first_clean)
    events, failed = later_total[first_clean], later_bad[first_clean]
    proof = log_likelihood_ratio(bad[burst].sum(), total[burst].sum(), failed, events)
    if bad[burst].sum() < _FEWEST_FAILURES or proof < _PROOF:
        return None
    return Recovery(since=moment(ends[first_clean - 1]), events=float(events), failed=float(failed))


def _is_over_budget(bad: Floats, total: Floats, allowance: float, strays: int = 1) -> np.ndarray:
    """By more than chance. So many stray failures never are."""
    allowed = allowance * total
    return np.asarray(bad > allowed + 2 * np.sqrt(allowed) + strays)
