"""An incident's life: which alerts belong to it, whether it is over, and when to notify again."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from core.common.model import HOUR, MINUTE
from core.incidents import phases, silences
from core.incidents.alert import Alert, firing
from core.incidents.finding import finding_of
from core.incidents.incident import Event, Incident, Notice, Progress
from core.incidents.missed_recovery import with_missed_recovery
from core.incidents.outage import Member
from core.incidents.phases import FIRINGS_THAT_FLAP, STEADY_AFTER
from core.incidents.schedule import COUNTED_WITHIN, next_triage
from core.incidents.shown import CALLEES_LAG, Triage, shown_member
from core.incidents.spell import SAME_ONSET
from core.incidents.timeline import new_events
from core.triage.bundle import Bundle

NEW_INCIDENT_AFTER = HOUR
_LEAST_PAUSE = timedelta(seconds=10)
_MOST_NOTICES = 6  # after so many, a finding that keeps changing is only redrawn


class Effects(NamedTuple):
    """What the caller does after a step. A notice is in the incident's progress, to survive a crash."""

    events: dict[str, Event]  # for the timeline, by key
    late: list[Alert]  # filed just as the incident ended, so they need a card of their own
    outlasting: list[Alert]  # firing after its end, so they will not fire anew if the errors return
    next_outage: list[Alert]  # still firing, and by now about other trouble
    fails_again: bool  # its own SLO shows that trouble, whether or not an alert does
    due_at: datetime | None  # None when only a new alert could change anything


def needs_triage(incident: Incident, alerts: Sequence[Alert], now: datetime, afresh: bool = False) -> bool:
    if incident.closed_at or _is_over(incident, alerts, now):
        return False
    due_at = next_triage(incident)
    return afresh or incident.progress.heard != phases.digest(alerts, now) or bool(due_at and due_at <= now)


def step(
    incident: Incident, alerts: Sequence[Alert], triage: Triage | None, now: datetime
) -> tuple[Incident, Effects]:
    """Move an incident on. `alerts` include its parts'. `triage` is there if `needs_triage` asked for one."""
    before = after = incident.progress
    shown = shown_member(incident, alerts, triage, now) if triage else None
    if shown:
        before = after = with_missed_recovery(incident, shown.bundle)
    # A part has done its own waiting before its triage is shown.
    is_own = shown and shown.incident.id == incident.id
    is_too_early = bool(shown and is_own and _is_too_early(before, alerts, shown.bundle, now))
    is_followed = bool(shown and not is_too_early and _is_next_outage(before, shown.bundle))
    if is_too_early:
        after = before.replace(doubted_since=before.doubted_since or now, triaged_at=now)
    elif shown and is_followed:
        after = _ended(before, shown.bundle.evidence.began_at)
        incident = incident.replace(current=False)
    elif triage:
        at = now
        if triage.bundle:  # its time is by Prometheus's clock, and an incident's is by burnbot's
            at = triage.bundle.evidence.at - timedelta(seconds=triage.bundle.evidence.clock_offset)
        after = silences.follow(incident, _advance(incident, alerts, triage, shown, at), alerts, at)
        if notice := _notice(before, after, alerts, at):
            relapsed = after.relapsed or notice == "relapsed"
            after = after.replace(unsent_notice=notice, notices=after.notices + 1, relapsed=relapsed)
        if notice or not after.announced:
            after = after.replace(announced=after.finding)
    elif not incident.closed_at and _is_over(incident, alerts, now):
        after = _ended(before).replace(triaged_at=before.triaged_at or now)
        incident = incident.replace(current=False)
    recorded, incident = incident.progress, incident.replace(progress=after)
    ended = incident.closed_at or is_followed or (not incident.current and after.phase == "recovered")
    outlasting = firing(alerts, now) if ended else []
    due_at = now + MINUTE if outlasting else next_triage(incident)
    if triage and due_at:  # readings may lag the clock by as long as there is between two triages
        due_at = max(due_at, now + _LEAST_PAUSE)
    return incident, Effects(
        events=new_events(recorded, incident, alerts, shown and shown.bundle) if after != recorded else {},
        late=[] if incident.current else _newly_firing(before, alerts, now),
        outlasting=outlasting,
        next_outage=outlasting if is_followed else [],
        fails_again=bool(is_followed and is_own),
        due_at=due_at,
    )


def has_lapsed(incident: Incident, alerts: Sequence[Alert], new: Alert) -> bool:
    """Whether a new alert comes too long after this incident to be part of it.

    The gap is between the alerts' own times, so alerts that are delivered late still share one incident.
    """
    progress, now = incident.progress, new.heard_at
    others = [alert for alert in alerts if alert.fingerprint != new.fingerprint]
    if _newly_firing(progress, others, now):
        return False  # they arrive together, however far apart they began
    if not new.ended_at and _is_over(incident, alerts, now):
        return True
    ends = [alert.ended_at for alert in alerts if alert.ended_at]
    if incident.is_catch_all:
        last = max((alert.starts_at for alert in alerts), default=incident.opened_at)
    elif progress.quiet_since:
        last = max([progress.quiet_since, *(alert.starts_at for alert in alerts)])
    elif firing(others, now) and (progress.severity, new.severity) != ("page", "page"):
        return False  # an escalation is announced on the card that people already know
    elif ends and not firing(alerts, now):
        last = max(ends)  # after an hour with no alert, even errors that never stopped need a new card
    else:
        last = phases.last_activity(progress, alerts) or incident.opened_at
    return new.starts_at - last >= NEW_INCIDENT_AFTER


def _ended(progress: Progress, next_began_at: datetime | None = None) -> Progress:
    """It is left as it stood when it recovered, if whatever was seen after that is the next outage's."""
    if not (quiet := phases.last_quiet(progress)):
        return progress.replace(phase="superseded")
    if (quiet.burning_at, quiet.down_at) != (progress.burning_at, progress.down_at):
        back_at = progress.spell and progress.spell != quiet.spell and progress.spell.began_at
        if not (back_at and next_began_at and next_began_at <= back_at + SAME_ONSET):
            return progress.replace(phase="superseded")  # it had a relapse of its own
    latest = {"triaged_at": progress.triaged_at, "heard": progress.heard, "live": progress.live}
    return quiet.replace(phase="recovered", doubted_since=None, **latest)


def _advance(
    incident: Incident, alerts: Sequence[Alert], triage: Triage, shown: Member | None, now: datetime
) -> Progress:
    before = incident.progress
    after = phases.advance(incident, alerts, shown and shown.bundle, shown and shown.bundle_id, now)
    if shown and shown.incident.id != incident.id:  # a part's bundle comes without its counts
        counted = shown.incident.progress
        after = after.replace(failed=counted.failed)
        if after.spell:
            is_same = counted.spell and counted.spell.began_at == after.spell.began_at
            failed = counted.spell.failed if counted.spell and is_same else None
            after = after.replace(spell=after.spell.replace(failed=failed))
    has_callers = any(part.incident.is_caller for part in triage.parts)
    after = after.replace(
        shown_id=shown and shown.incident.id, origin_in_sight=before.origin_in_sight or has_callers
    )
    if not (bundle := triage.bundle):
        return after
    after = after.replace(
        failed_itself=before.failed_itself or bundle.evidence.burning,
        origin_in_sight=after.origin_in_sight or bundle.evidence.all_targets_down,
    )
    cause = bundle.evidence.cause
    if not (cause and cause.origin):
        # An alert that begins once its metrics have gone is about the service itself.
        is_own = bundle.evidence.gap and not bundle.readings.problem and _newly_firing(before, alerts, now)
        return after.replace(path=()) if is_own or bundle.evidence.all_targets_down else after
    # Calls that could not be read are not calls that are well.
    if cause.origin.service in bundle.readings.calls_unread and cause.origin.service in before.path[:-1]:
        if before.finding and before.finding.calls_unread:
            return after
        return after.replace(
            cause_bundle_id=before.cause_bundle_id, finding=before.finding, withdrawn=before.withdrawn
        )
    if before.path and (after.doubted_since or not bundle.evidence.burning):
        return after
    is_for_other_trouble = has_callers or before.follows_outage or before.burning_at or before.down_at
    if is_for_other_trouble and not bundle.evidence.burning:
        return after  # its own last errors were an earlier outage
    after = after.replace(origin_namespace=triage.origin_namespace)
    if triage.likely_path:
        return after.replace(path=triage.likely_path, origin_in_sight=True, in_call_graph=True)
    is_telling = set(cause.origin.signs) - {"errors", "slow"} or (cause.suspect and cause.suspect.firm)
    in_sight = after.origin_in_sight or cause.origin.is_callee or bool(is_telling)
    return after.replace(path=cause.origin.path, origin_in_sight=in_sight, in_call_graph=triage.in_call_graph)


def _is_too_early(before: Progress, alerts: Sequence[Alert], bundle: Bundle, now: datetime) -> bool:
    """Whether the first errors after a recovery say too little to tell what has broken now."""
    finding = finding_of(bundle)
    if not (finding and before.quiet_since and bundle.evidence.burning):
        return False
    cause = bundle.evidence.cause
    # Unless its version fails alone, a deploy is firmly blamed only because the callees look well.
    rests_on_callees = bool(cause and cause.deploy and cause.suspect and not cause.suspect.is_proven)
    is_unsure = rests_on_callees or not finding.firm
    may_be_a_callees = is_unsure and before.in_call_graph  # one that has not been scraped yet
    # A few new errors are taken for the tail of the earlier outage, and would bring back its order.
    is_about_the_earlier = bool(finding.onset and finding.onset < before.quiet_since)
    is_weak = may_be_a_callees or is_about_the_earlier
    has_waited = now - (before.doubted_since or now) >= CALLEES_LAG
    return is_weak and not has_waited and not _newly_firing(before, alerts, now)


def _is_next_outage(before: Progress, bundle: Bundle) -> bool:
    """Whether errors have begun anew, elsewhere or for another reason, after a clean spell or lost data."""
    was, now = before.finding, finding_of(bundle)
    if bundle.evidence.all_targets_down:
        # Data may have been lost since, but nothing else has been seen.
        quiet = phases.last_quiet(before)
        if not (was and quiet and quiet.quiet_since) or before.burning_at != quiet.burning_at:
            return False
        if before.down_at != quiet.down_at:
            return False  # this incident has shown the death already
        # A service that is crashing also stops counting errors, just before it is seen to be down.
        was_well = bundle.evidence.at - quiet.quiet_since >= COUNTED_WITHIN
        return was_well or was.origin != bundle.subject.service
    if not (now and now.onset and bundle.evidence.burning):
        return False
    if not was:  # a death has no finding, and errors just after the restart are a part of it
        return bool(
            before.down_at and before.quiet_since and now.onset - before.quiet_since >= COUNTED_WITHIN
        )
    if now.is_like(was):
        return False
    if before.quiet_since:
        return now.onset >= before.quiet_since or (now.origin, now.sign) != (was.origin, was.sign)
    if was.onset and before.last_quiet_since and was.onset < before.last_quiet_since <= now.onset:
        return True  # the card turned red again before the new onset showed
    began_unseen = before.burning_at and not before.is_failing and now.onset > before.burning_at
    return bool(began_unseen and not now.calls_unread)


def _is_over(incident: Incident, alerts: Sequence[Alert], now: datetime) -> bool:
    """Whether errors from now on belong to another incident, even if an alert of this one still fires."""
    progress = incident.progress
    if not incident.current:
        return True
    if not progress.quiet_since or now - progress.quiet_since < NEW_INCIDENT_AFTER:
        return False
    # When the `resolved` was delivered late, more delayed alerts may be on their way.
    just_resolved = progress.phase == "recovered" and now - (progress.triaged_at or now) < STEADY_AFTER
    return not just_resolved and not _newly_firing(progress, alerts, now)


def _newly_firing(progress: Progress, alerts: Sequence[Alert], now: datetime) -> list[Alert]:
    """The alerts that are firing, and were not at the last triage."""
    seen = set(progress.live)
    return [alert for alert in firing(alerts, now) if alert.key not in seen]


def _notice(before: Progress, after: Progress, alerts: Sequence[Alert], now: datetime) -> Notice | None:
    """Why people should be notified again, if they should. The card is the first notification."""
    if not before.triaged_at:
        return None
    new = _newly_firing(before, alerts, now)
    if after.paged_at == now:
        if not before.paged_at or (before.phase == "silenced" and phases.any_pages(new, now)):
            return "escalated"
        # An hour in which burnbot was down is not an hour in which the page had stopped.
        paging_all_along = before.paged_at == before.triaged_at and not before.quiet_since
        if now - before.paged_at >= NEW_INCIDENT_AFTER and not paging_all_along:
            return "escalated"
    if after.phase != "firing":
        return None
    if before.peak in ("note", "unknown"):
        return "escalated"
    has_died = after.all_targets_down and not before.all_targets_down and before.phase != "firing"
    if has_died and before.notices < _MOST_NOTICES:
        return "escalated"
    # Losing the metrics also clears `quiet_since`, so a relapse needs a new alert or new errors.
    back_at = max((alert.starts_at for alert in new), default=now if after.burning_at == now else None)
    was_steady = back_at and before.quiet_since and back_at - before.quiet_since >= STEADY_AFTER
    if after.is_paused:
        return None  # nobody is called to errors that have just stopped
    told, found = before.announced, after.finding
    has_new_onset = found and found.began_since(before.last_quiet_since)
    if (was_steady or has_new_onset) and not before.relapsed:
        return "relapsed"
    # Flapping is not said again: such errors keep their first onset, and such an alert pages by itself.
    is_untold = has_new_onset and not (told and told.began_since(before.last_quiet_since))
    if is_untold and after.spells < FIRINGS_THAT_FLAP and before.notices < _MOST_NOTICES:
        return "relapsed"
    return "revised" if _is_revised(before, after) and before.notices < _MOST_NOTICES else None


def _is_revised(before: Progress, after: Progress) -> bool:
    """A suspect that has been undone already gives nobody anything new to do."""
    was, now = before.announced, after.finding
    return bool(was and now and not now.undone and (was.origin, was.change) != (now.origin, now.change))
