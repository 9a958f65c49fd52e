"""A rollback is an experiment: errors that outlive it clear the change that was undone."""

from collections.abc import Sequence

import numpy as np

from core.budgets.counts import Counts
from core.budgets.likelihood import Mask
from core.cause.deploy import LASTED
from core.cause.suspect import Suspect
from core.changes.change import AnyChange
from core.changes.deploy import Deploy
from core.changes.judgement import Judgement, replacements
from core.changes.merge import same_version

# The seconds that undoing a change may take to reach every replica.
ROLLBACK_TIME = 150
_REVERSAL_TIME = 45
_TELLING_FAILURES = 10
_UNCHANGED = 0.5  # of the error ratio before it was undone
_CLEAN = 0.2  # of the same
_NOW = 90  # seconds
_REPORT_LAG = 30  # seconds by which a deploy may be logged after it took effect


def is_outlived(suspect: Suspect, onset: float, counts: Counts) -> bool:
    """Whether errors have gone on much as before, long enough after the suspect was undone."""
    if not suspect.replaced_at:
        return False
    undone_at, starts, ends = suspect.replaced_at.timestamp(), counts.edges[:-1], counts.edges[1:]
    gone_at = suspect.gone_at.timestamp() if suspect.gone_at else undone_at + _time_to_undo(suspect.change)
    after = starts >= max(gone_at, undone_at)
    if np.nansum(counts.bad[after]) < _TELLING_FAILURES:
        return False
    before = _error_ratio(counts, (ends > onset) & (starts < undone_at))
    # Errors that come back after a clean spell are another outage.
    if _stopped_them(undone_at, before, suspect.change, counts):
        return False
    lately = after & (ends > ends[-1] - _NOW)
    return min(_error_ratio(counts, after), _error_ratio(counts, lately)) > _UNCHANGED * before


def is_remedy(
    change: AnyChange,
    onset: float,
    log: Sequence[AnyChange],
    was_bad: Sequence[Judgement],
    counts: Counts | None,
) -> bool:
    """Whether it undid a harmful change, so that undoing it in turn would bring the harm back."""
    harmful = [bad.change for bad in was_bad if bad.change and bad.change.at < change.at]
    undone = next((earlier for earlier in log if replacements(earlier, log)[:1] == [change]), None)
    if isinstance(change, Deploy):
        return bool(undone and counts and _ended_outage_of(undone, change, onset, counts)) or any(
            isinstance(bad, Deploy)
            and same_version(bad.version, change.replaces or "")
            and same_version(change.version, bad.replaces or "")
            for bad in harmful
        )
    if not (undone and counts):
        return undone in harmful
    at, starts, ends = change.at.timestamp(), counts.edges[:-1], counts.edges[1:]
    before = _error_ratio(counts, (ends > undone.at.timestamp()) & (starts < at))
    # If other errors follow at once, no clean bucket shows that it helped. It still came after the trouble.
    failed = np.nansum(counts.bad[(starts >= undone.at.timestamp()) & (ends <= at)])
    was_failing = failed >= _TELLING_FAILURES and before > _CLEAN * _error_ratio(counts, starts >= at) > 0
    is_an_answer = was_failing and at - undone.at.timestamp() < LASTED
    return undone in harmful or bool(is_an_answer) or _stopped_them(at, before, undone, counts)


def _ended_outage_of(replaced: AnyChange, deploy: Deploy, onset: float, counts: Counts) -> bool:
    """What ran before the first deploy in the log is not known, so only the errors show its rollback."""
    at, ends = deploy.at.timestamp(), counts.edges[1:]
    if at - replaced.at.timestamp() > LASTED:
        return False
    # The errors of the bucket that the deploy falls in may be those of the restart.
    before = _error_ratio(counts, (ends > at - _NOW) & (ends <= at))
    as_it_came = (ends > at - _REPORT_LAG) & (counts.edges[:-1] < at) & (ends <= onset)
    if not (counts.bad > _CLEAN * before * counts.total)[as_it_came].any():
        return False  # the outage was over before it came
    return _stopped_them(at, before, deploy, counts.replace(total=counts.total * (ends <= onset)))


def last_good_version(version: str | None, was_bad: Sequence[Judgement]) -> str | None:
    """This version or, if it was shown to be bad, the one before it. None if that is not known."""
    for bad in sorted(was_bad, key=lambda bad: bad.at, reverse=True):
        is_shown = bad.by_versions or bad.from_first_requests
        if is_shown and isinstance(bad.change, Deploy) and same_version(bad.change.version, version or ""):
            version = bad.change.replaces
    return version


def _stopped_them(undone_at: float, error_ratio: float, change: AnyChange | None, counts: Counts) -> bool:
    """Whether errors at this ratio gave way to a clean bucket once the change had been undone."""
    starts, ends = counts.edges[:-1], counts.edges[1:]
    expected = counts.total * error_ratio
    is_clean = (expected >= _TELLING_FAILURES) & (counts.bad < _CLEAN * expected)
    return bool(is_clean[(ends > undone_at) & (starts < undone_at + _time_to_undo(change))].any())


def _time_to_undo(change: AnyChange | None) -> float:
    return ROLLBACK_TIME if isinstance(change, Deploy) else _REVERSAL_TIME


def _error_ratio(counts: Counts, buckets: Mask) -> float:
    return float(np.nansum(counts.bad[buckets]) / max(np.nansum(counts.total[buckets]), 1))
