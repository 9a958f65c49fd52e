"""A lull can be over before a triage has seen enough of it. It counts as a recovery all the same."""

from datetime import datetime

from core.common.model import MINUTE
from core.incidents.finding import finding_of
from core.incidents.incident import Incident, Progress
from core.triage.bundle import Bundle

_SCRAPE_SKEW = MINUTE / 2


def with_missed_recovery(incident: Incident, bundle: Bundle) -> Progress:
    """The incident's progress as it would be, had it been triaged in the lull before this bundle's errors."""
    progress = incident.progress
    if progress.quiet_since or not (stopped_at := _errors_stopped_at(progress, bundle)):
        return progress
    if stopped_at <= incident.opened_at:
        return progress  # an incident that was opened after the lull only had the wrong onset
    seen_at, was = progress.last_quiet_since, progress.finding
    if seen_at and was and not was.began_since(seen_at) and stopped_at - seen_at < MINUTE:
        return progress  # the lull was seen, and the card has turned red again
    return progress.replace(
        phase="easing" if progress.live else "recovered",
        quiet_since=stopped_at,
        last_quiet_since=stopped_at,
        burning_at=stopped_at,
        when_quiet=None,
        doubted_since=None,
        is_paused=False,
    )


def _errors_stopped_at(progress: Progress, bundle: Bundle) -> datetime | None:
    was, now, evidence = progress.finding, finding_of(bundle), bundle.evidence
    if not (was and now and evidence.burning):
        return None
    if now.follows(was):
        return now.earlier_ended_at
    if not (paused_at := progress.is_paused and progress.triaged_at) or evidence.paused_since:
        return None
    # Where a caller showed the earlier errors and the origin shows these, neither has seen the whole lull.
    if now.onset and now.began_since(paused_at - _SCRAPE_SKEW):
        return now.onset
    # Errors that come back from elsewhere are new, whatever their onset seems to be.
    has_moved = now.origin != was.origin and not (now.calls_unread or was.calls_unread)
    return paused_at if has_moved else None
