"""Whose triage an outage's card shows, when its services fail and recover a little apart."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from core.common.model import MINUTE
from core.incidents import outage
from core.incidents.alert import Alert, firing
from core.incidents.incident import Incident
from core.incidents.outage import Member
from core.incidents.spell import SAME_ONSET
from core.slo.slo import worst
from core.triage.bundle import Bundle
from core.triage.evidence import Evidence

# Services are scraped at different moments, so a caller's counts can be this far behind or ahead.
_CALLERS_LAG = timedelta(seconds=75)
CALLEES_LAG = timedelta(seconds=30)
_RECOVERY_LAG = 3 * MINUTE  # a caller can be seen to fail for this long after the same errors stopped


class Triage(NamedTuple):
    bundle: Bundle | None = None  # None when the incident has no SLO in the config
    bundle_id: int | None = None
    parts: Sequence[Member] = ()
    in_call_graph: bool = False
    likely_path: tuple[str, ...] = ()  # to an open outage, when the calls could not be read
    origin_namespace: str | None = None


def shown_member(incident: Incident, alerts: Sequence[Alert], triage: Triage, now: datetime) -> Member | None:
    members = [part for part in triage.parts if not outage.is_leaving(part.incident, incident)]
    has_alerts = len(firing(alerts, now)) > sum(len(part.incident.progress.live) for part in members)
    if quiet_since := incident.progress.quiet_since:
        members = [
            member for member in members if not _is_behind(member.bundle.evidence, quiet_since)
        ] or members
    if bundle := triage.bundle:
        # An origin that has no alert and never had data would keep its callers' recovery unconfirmed.
        if not (members and bundle.evidence.gap) or has_alerts or bundle.evidence.last_data_at:
            members.append(Member(incident, bundle, triage.bundle_id))
        if stopped_at := _own_errors_stopped_at(incident, bundle):
            # A caller can take longer to prove the same recovery, which must not turn the card red again.
            behind = stopped_at + (_RECOVERY_LAG if incident.progress.quiet_since else _CALLERS_LAG)
            members = [member for member in members if not _lags(member.bundle.evidence, stopped_at, behind)]
    members = [member for member in members if not _lags_a_callee(member, members)]
    if not (shown := outage.most_telling(incident, _without_earlier_recoveries(members, triage.parts))):
        return None
    # An outage is a page if it is one for any of its services.
    burning = (member.bundle.verdict.computed for member in members if member.bundle.evidence.burning)
    verdict = shown.bundle.verdict.replace(computed=worst(shown.bundle.verdict.computed, *burning))
    return shown._replace(bundle=shown.bundle.replace(verdict=verdict))


def _is_behind(evidence: Evidence, quiet_since: datetime) -> bool:
    """Whether a part has only been slower to prove the same recovery."""
    return evidence.burning and bool(evidence.paused_since or evidence.at <= quiet_since + CALLEES_LAG)


def _lags(evidence: Evidence, stopped_at: datetime, behind: datetime) -> bool:
    """Whether it still shows errors that have stopped at the origin, and not new ones."""
    onset = evidence.cause and evidence.cause.onset
    return evidence.burning and evidence.at <= behind and not (onset and onset >= stopped_at)


def _lags_a_callee(caller: Member, members: Sequence[Member]) -> bool:
    """Whether a service on its way to the origin has only just recovered from the same trouble."""
    return any(
        _lags(caller.bundle.evidence, recovery.since, recovery.since + _CALLERS_LAG)
        for callee in members
        if callee.incident.service in caller.incident.progress.path[1:]
        and (recovery := callee.bundle.evidence.recovery)
        and recovery.since > caller.incident.began_at + SAME_ONSET
    )


def _own_errors_stopped_at(incident: Incident, bundle: Bundle) -> datetime | None:
    evidence = bundle.evidence
    if evidence.recovery:
        return evidence.recovery.since
    has_fallen = incident.progress.failed_itself and not (evidence.burning or evidence.gap)
    return evidence.budget.pace_since if has_fallen and evidence.budget else None


def _without_earlier_recoveries(members: Sequence[Member], parts: Sequence[Member]) -> Sequence[Member]:
    """A slow origin counts no errors while its callers fail, so its count would hide their outage."""
    seen_failing = [part.incident.progress.burning_at for part in parts]
    if not (last_failed := max(filter(None, seen_failing), default=None)):
        return members
    return [
        member
        for member in members
        if not (recovery := member.bundle.evidence.recovery) or last_failed - recovery.since < _RECOVERY_LAG
    ] or members
