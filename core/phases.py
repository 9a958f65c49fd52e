"""How alerts and numbers move an incident from one phase to the next, and when people are told again."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import numpy as np

from core.alert import Alert, firing
from core.bundle import Bundle
from core.incident import Incident, Phase, Progress
from core.model import DAY, HOUR, MINUTE
from core.slo import Severity, worst

NEW_INCIDENT_AFTER = HOUR
_SETTLED_AFTER = 15 * MINUTE
_FLAPS = 3


def has_lapsed(incident: Incident, alerts: Sequence[Alert], new: Alert) -> bool:
    """Whether a new alert comes too long after this incident to be part of it."""
    progress = incident.progress
    if (progress.phase, progress.severity, new.severity) == ("firing", "ticket", "page"):
        return False  # an escalation, which is announced on the card that people already know
    if is_over(incident, new.heard_at):
        return new.starts_at > (progress.quiet_since or incident.opened_at)
    ends = [alert.ended_at for alert in alerts if alert.ended_at]
    # After an hour with no alert, even errors that never quite stopped need a card that people will see.
    last = max(ends) if ends and not firing(alerts, new.heard_at) else _last_sign(progress, alerts)
    return new.starts_at - (last or incident.opened_at) >= NEW_INCIDENT_AFTER


def floor(alerts: Sequence[Alert], now: datetime) -> Severity | None:
    live = firing(alerts, now)
    return worst(*(alert.severity for alert in live)) if live else None


def needs_triage(incident: Incident, alerts: Sequence[Alert], now: datetime) -> bool:
    due = next_look(incident)
    return incident.progress.heard != _digest(alerts, now) or bool(due and due <= now)


def advance(
    incident: Incident, alerts: Sequence[Alert], bundle: Bundle | None, bundle_id: int | None, now: datetime
) -> Progress:
    """The incident after one more triage. There is no bundle when its alerts match no SLO."""
    before, alerting = incident.progress, floor(alerts, now)
    blind = not bundle or bool(bundle.evidence.gap)
    burning = bool(bundle and bundle.evidence.burning and not blind)
    severity = worst(bundle.verdict.computed if bundle else "unknown", alerting or "note")
    after = before.but(
        severity=severity,
        peak=worst(before.peak, severity),
        burning_at=now if burning else before.burning_at,
        active_at=now if burning or (alerting and bundle and blind) else before.active_at,
        paged_at=now if severity == "page" else before.paged_at,
        spells=max(Counter(alert.fingerprint for alert in alerts).values(), default=0),
        triaged_at=now,
        heard=_digest(alerts, now),
    )
    after = after.but(
        quiet_since=_quiet_since(after, alerts, bundle, now) if bundle and not (blind or burning) else None
    )
    after = after.but(phase=_phase(after, alerts, firing(alerts, now), burning, now))
    return _with_bundle(incident, after, bundle, bundle_id) if bundle else after


def is_over(incident: Incident, now: datetime) -> bool:
    """Whether errors from now on belong to another incident, even if an alert of this one lingers."""
    quiet_since = incident.progress.quiet_since
    return not incident.current or bool(quiet_since and now - quiet_since >= NEW_INCIDENT_AFTER)


def retire(progress: Progress, now: datetime) -> Progress:
    phase = "recovered" if progress.quiet_since else "superseded"
    return progress.but(phase=phase, triaged_at=progress.triaged_at or now)


def _quiet_since(progress: Progress, alerts: Sequence[Alert], calm: Bundle, now: datetime) -> datetime | None:
    live, burning_at = firing(alerts, now), progress.burning_at
    # An alert that the numbers have not borne out is not over just because they are calm.
    if live and (not burning_at or any(a.severity == "page" and a.starts_at > burning_at for a in live)):
        return None
    if progress.quiet_since and all(alert.starts_at <= progress.quiet_since for alert in alerts):
        return progress.quiet_since
    fell_at = calm.evidence.budget.pace_since if calm.evidence.budget else None
    if burning_at and fell_at and fell_at > burning_at - _SETTLED_AFTER:
        return fell_at
    return now if live else min(now, _last_sign(progress, alerts) or now)


def _phase(
    progress: Progress, alerts: Sequence[Alert], live: Sequence[Alert], burning: bool, now: datetime
) -> Phase:
    quiet_since = progress.quiet_since
    if any(not alert.silenced(now) for alert in live):
        return "easing" if quiet_since else "firing"
    if live and not quiet_since:
        return "silenced"
    if not alerts and not progress.burning_at:
        return "reported"
    if not quiet_since:
        return "burning" if burning else "unconfirmed"
    return "flapping" if progress.spells >= _FLAPS and now - quiet_since < _SETTLED_AFTER else "recovered"


def _with_bundle(incident: Incident, progress: Progress, bundle: Bundle, bundle_id: int | None) -> Progress:
    cause, computed, counts = bundle.evidence.cause, bundle.verdict.computed, bundle.readings.counts
    progress = progress.but(bundle_id=bundle_id)
    if cause:
        onset = min(cause.onset or incident.opened_at, incident.opened_at)
        progress = progress.but(cause_bundle_id=bundle_id, began_at=progress.began_at or onset)
    worse = (
        not progress.scored_severity or worst(computed, progress.scored_severity) != progress.scored_severity
    )
    if not bundle.readings.partial and not bundle.evidence.gap and worse:
        progress = progress.but(scored_bundle_id=bundle_id, scored_severity=computed)
    if counts and progress.burning_at:
        began, ended = progress.began_at or incident.opened_at, progress.quiet_since or bundle.evidence.at
        during = (counts.edges[1:] > began.timestamp()) & (counts.edges[:-1] < ended.timestamp())
        progress = progress.but(failed=float(np.nansum(counts.bad[during])))
    return progress


def worsening(before: Progress, after: Progress, now: datetime) -> Literal["escalated", "relapsed"] | None:
    """Why people should be told again, if they should. The card itself is the first telling."""
    if not before.triaged_at or after.phase == "silenced":
        return None
    if after.severity == "page" and (not before.paged_at or now - before.paged_at >= NEW_INCIDENT_AFTER):
        # A bot that was down for an hour has not seen anything get worse.
        return None if before.severity == "page" else "escalated"
    if after.phase == "firing" and before.peak in ("note", "unknown"):
        return "escalated"
    had_settled = before.quiet_since and now - before.quiet_since >= _SETTLED_AFTER
    return "relapsed" if had_settled and after.phase == "firing" and not before.relapsed else None


def next_look(incident: Incident) -> datetime | None:
    """When to triage again, or None when only a new alert could change anything."""
    progress = incident.progress
    last, age = progress.triaged_at, (progress.triaged_at or incident.opened_at) - incident.opened_at
    if not last or not incident.current or progress.phase in ("reported", "recovered"):
        return None
    if progress.phase == "unconfirmed" and (not incident.slo or age > 7 * DAY):
        return None
    urgent = progress.severity == "page" or progress.phase == "flapping" or age < HOUR
    return last + (MINUTE if urgent else 5 * MINUTE)


def outline(progress: Progress) -> object:
    """What a storm's card shows of one of its incidents."""
    return progress.phase, progress.severity, progress.began_at


def _digest(alerts: Sequence[Alert], now: datetime) -> str:
    standing = [(alert.key, bool(alert.ended_at), alert.silenced(now)) for alert in alerts]
    return hashlib.sha256(repr(standing).encode()).hexdigest()[:16]


def _last_sign(progress: Progress, alerts: Sequence[Alert]) -> datetime | None:
    signs = [progress.active_at, *(alert.ended_at or alert.starts_at for alert in alerts)]
    return max(filter(None, signs), default=None)
