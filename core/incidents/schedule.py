"""When an incident is triaged again."""

from datetime import datetime, timedelta

from core.common.model import DAY, HOUR, MINUTE
from core.incidents.incident import Incident

COUNTED_WITHIN = 2 * MINUTE  # by then, the requests since a recovery show it if they ever will
_STALE_AFTER = 7 * DAY


def next_triage(incident: Incident) -> datetime | None:
    """None when only a new alert could change anything."""
    progress = incident.progress
    if not progress.triaged_at or not incident.current:
        return None
    if progress.phase == "recovered":
        # The watch's alert clears at a rollback, sooner than a count can show that it worked.
        is_fresh = progress.quiet_since and progress.triaged_at - progress.quiet_since < COUNTED_WITHIN
        if not (is_fresh and progress.finding and progress.finding.change):
            return None
    age = progress.triaged_at - incident.opened_at
    if progress.phase == "unconfirmed" and (not incident.slo or age > _STALE_AFTER):
        return None
    return progress.triaged_at + _interval(incident, age)


def _interval(incident: Incident, age: timedelta) -> timedelta:
    progress, finding = incident.progress, incident.progress.finding
    # Someone may be undoing the change right now, and the order has to go when they have.
    has_order = progress.is_failing and finding and finding.change and not finding.undone
    if age < HOUR and (has_order or not incident.in_storm):
        lacks_origin = progress.is_failing and finding and finding.calls_unread
        # Or they have, and are waiting to see whether it worked.
        may_end = progress.is_failing and (progress.is_paused or (finding and finding.change))
        is_urgent = progress.doubted_since or lacks_origin or (may_end and not incident.part_of)
        return MINUTE / 4 if is_urgent else MINUTE / 2
    if progress.severity == "page" or progress.phase in ("flapping", "easing") or age < HOUR:
        return MINUTE
    return HOUR if age > _STALE_AFTER else 5 * MINUTE
