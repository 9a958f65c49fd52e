"""What an incident's alerts and one triage say about how it stands."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from core.common.model import MINUTE
from core.incidents import spell
from core.incidents.alert import Alert, firing
from core.incidents.finding import finding_of
from core.incidents.incident import Incident, Phase, Progress
from core.slo.slo import Severity, worst
from core.triage.bundle import Bundle

STEADY_AFTER = 15 * MINUTE
FIRINGS_THAT_FLAP = 3
# Signs go before the errors do: a replica is up again a minute before the counts are clean.
_DOUBTED_FOR = 2 * MINUTE
_ALERT_LAG = 30 * MINUTE  # a burn alert's short window holds an outage's errors for this long


def advance(
    incident: Incident, alerts: Sequence[Alert], bundle: Bundle | None, bundle_id: int | None, now: datetime
) -> Progress:
    """The incident after one more triage. There is no bundle when it has no SLO in the config."""
    before, firing_alerts = incident.progress, firing(alerts, now)
    no_data = not bundle or bool(bundle.evidence.gap)
    burning = bool(bundle and bundle.evidence.burning and not no_data)
    severity = worst(bundle.verdict.computed if bundle else "unknown", floor(alerts, now) or "note")
    after = before.replace(
        severity=severity,
        peak=worst(before.peak, severity),
        burning_at=now if burning else before.burning_at,
        active_at=now if burning or (firing_alerts and bundle and no_data) else before.active_at,
        spells=max(Counter(alert.fingerprint for alert in alerts).values(), default=0),
        triaged_at=now,
        heard=digest(alerts, now),
        live=tuple(alert.key for alert in firing_alerts),
        bundle_id=bundle_id,
        all_targets_down=bool(bundle and bundle.evidence.all_targets_down),
        has_no_data=bool(bundle and no_data and not bundle.evidence.all_targets_down),
        down_at=now if bundle and bundle.evidence.all_targets_down else before.down_at,
        is_paused=bool(bundle and bundle.evidence.paused_since),
        doubted_since=before.doubted_since if burning and not before.quiet_since else None,
    )
    # Traffic that has stopped proves no recovery, but neither does it undo one that was seen.
    no_traffic = bool(bundle and has_no_traffic(bundle))
    healthy = not no_data and not burning and bool(before.quiet_since or not no_traffic)
    quiet_since = _quiet_since(after, alerts, bundle, now) if bundle and healthy else None
    after = after.replace(
        quiet_since=quiet_since,
        last_quiet_since=quiet_since or before.last_quiet_since,
        when_quiet=None if quiet_since else last_quiet(before),
    )
    after = after.replace(phase=_phase(after, alerts, burning and not no_traffic, now))
    # Only new errors, a new alert or dead targets turn a card red again. A failed query does not.
    had_eased = before.phase == "easing" or (before.phase == "unconfirmed" and before.live)
    if had_eased and no_data and not after.all_targets_down and {*after.live} <= {*before.live}:
        after = after.replace(phase="unconfirmed")
    notifies = after.phase in ("firing", "burning") or any_pages(firing_alerts, now)
    after = after.replace(paged_at=now if severity == "page" and notifies else before.paged_at)
    return _with_findings(incident, after, bundle) if bundle else after


def last_quiet(progress: Progress) -> Progress | None:
    return progress if progress.quiet_since else progress.when_quiet


def floor(alerts: Sequence[Alert], now: datetime) -> Severity | None:
    """The worst severity of the firing alerts. No verdict is lower."""
    severities = [alert.severity for alert in firing(alerts, now)]
    return worst(*severities) if severities else None


def has_no_traffic(bundle: Bundle) -> bool:
    budget = bundle.evidence.budget
    return bool(bundle.evidence.no_traffic_since or (budget and budget.burn_rates.get("5m", 0) is None))


def any_pages(alerts: Sequence[Alert], now: datetime) -> bool:
    return any(alert.severity == "page" and not alert.silenced(now) for alert in alerts)


def digest(alerts: Sequence[Alert], now: datetime) -> str:
    """Changes whenever an alert fires, ends, expires or is silenced."""
    firing_keys = {alert.key for alert in firing(alerts, now)}
    states = [
        (alert.key, bool(alert.ended_at), alert.key in firing_keys, alert.silenced(now)) for alert in alerts
    ]
    return hashlib.sha256(repr(states).encode()).hexdigest()[:16]


def last_activity(progress: Progress, alerts: Sequence[Alert]) -> datetime | None:
    times = [progress.active_at, *(alert.ended_at or alert.starts_at for alert in alerts)]
    return max(filter(None, times), default=None)


def _quiet_since(
    progress: Progress, alerts: Sequence[Alert], healthy: Bundle, now: datetime
) -> datetime | None:
    firing_alerts = firing(alerts, now)
    burning_at = max(filter(None, (progress.burning_at, progress.down_at)), default=None)
    if not burning_at and (firing_alerts or not alerts):
        return None  # the metrics never showed the trouble, so they cannot show its end
    pages = [alert for alert in firing_alerts if alert.severity == "page"]
    if burning_at and any(
        page.starts_at > burning_at + _ALERT_LAG * page.looks_like_a_burn for page in pages
    ):
        return None  # nor have they shown what this later page is about
    is_unbroken = healthy.evidence.recovery or all(
        alert.starts_at <= (progress.quiet_since or now) for alert in alerts
    )
    if progress.quiet_since and is_unbroken:
        return progress.quiet_since
    if progress.down_at and burning_at == progress.down_at:
        return progress.down_at  # a dead service counts no errors, so its counts would give an earlier time
    budget, recovery = healthy.evidence.budget, healthy.evidence.recovery
    fell_at = budget and budget.pace_since
    if recovery and fell_at and fell_at - recovery.since < MINUTE:
        fell_at = recovery.since  # by the scrape, where the pace goes by the minute
    # When only a caller showed the trouble, the origin's own errors fell at the end of an earlier outage.
    is_earlier = fell_at and progress.spell and fell_at <= progress.spell.began_at
    if burning_at and fell_at and fell_at > burning_at - STEADY_AFTER and not is_earlier:
        return fell_at
    return now if firing_alerts else min(now, last_activity(progress, alerts) or now)


def _phase(progress: Progress, alerts: Sequence[Alert], burning: bool, now: datetime) -> Phase:
    firing_alerts, quiet_since = firing(alerts, now), progress.quiet_since
    if firing_alerts and quiet_since:
        return "easing"
    if firing_alerts:
        return "silenced" if all(alert.silenced(now) for alert in firing_alerts) else "firing"
    if not alerts and not progress.burning_at:
        return "reported"
    if not quiet_since:
        return "burning" if burning else "unconfirmed"
    flaps = progress.spells >= FIRINGS_THAT_FLAP
    return "flapping" if flaps and now - quiet_since < STEADY_AFTER else "recovered"


def _with_cause(progress: Progress, bundle: Bundle) -> Progress:
    """An order stands until better evidence replaces it, or triages have doubted it for a while."""
    was, finding, now = progress.finding, finding_of(bundle), progress.triaged_at
    if was and finding and now and finding.says_less_than(was):
        doubted_since = progress.doubted_since or now
        if now - doubted_since < _DOUBTED_FOR:
            is_all_up = bool(bundle.evidence.cause and was.origin in bundle.evidence.cause.back_up)
            return progress.replace(doubted_since=doubted_since, finding=was.replace(is_all_up=is_all_up))
    withdrawn = was if was and finding and was.change and was.change != finding.change else progress.withdrawn
    is_given_again = withdrawn and finding and withdrawn.change == finding.change
    return progress.replace(
        cause_bundle_id=progress.bundle_id,
        finding=finding,
        doubted_since=None,
        withdrawn=None if is_given_again else withdrawn,
    )


def _with_spell(incident: Incident, progress: Progress, bundle: Bundle) -> Progress:
    latest = progress.spell
    # The onset of a cause that is doubted is in doubt too, unless errors have only now come back.
    if not (latest and progress.doubted_since and not incident.progress.quiet_since):
        latest = spell.follow(latest, progress.last_quiet_since, bundle.evidence)
    began_at = progress.began_at or incident.opened_at
    # An onset after the first alert is that of further trouble, and corrects nothing.
    if latest and latest.number == 1 and latest.began_at <= incident.opened_at:
        began_at = latest.began_at
    return progress.replace(began_at=began_at, spell=latest and latest.counted(bundle.readings.counts))


def _with_findings(incident: Incident, progress: Progress, bundle: Bundle) -> Progress:
    cause, computed, counts = bundle.evidence.cause, bundle.verdict.computed, bundle.readings.counts
    # A cause that is not burning explains a short outage, unless it is that of the outage before this one.
    lacks_cause = not (progress.follows_outage or (progress.cause_bundle_id and progress.finding))
    if cause and (progress.is_failing or lacks_cause):
        progress = _with_cause(progress, bundle)
        progress = _with_spell(incident, progress, bundle)
    if bundle.evidence.all_targets_down and not progress.began_at:  # its alert waits for several scrapes
        progress = progress.replace(
            began_at=min(incident.opened_at, bundle.evidence.last_data_at or incident.opened_at)
        )
    scored = progress.scored_severity
    worse = not scored or worst(computed, scored) != scored
    if worse and not bundle.readings.partial and not bundle.evidence.gap:
        progress = progress.replace(scored_bundle_id=progress.bundle_id, scored_severity=computed)
    if counts and progress.burning_at:
        began, ended = progress.began_at or incident.opened_at, progress.quiet_since or bundle.evidence.at
        during = (counts.edges[1:] > began.timestamp()) & (counts.edges[:-1] < ended.timestamp())
        progress = progress.replace(failed=float(np.nansum(counts.bad[during])))
    return progress
