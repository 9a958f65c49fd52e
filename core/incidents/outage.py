"""One outage, one card.

Each SLO that alerts has an incident, which is triaged by itself. Where the trouble starts in another
service, that incident becomes a part of the origin's. The origin's leads: it has the card, the notices
and the close.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from core.common.model import HOUR, Labels
from core.incidents.incident import Incident, Progress
from core.slo.labels import NAMESPACE_LABELS, PLACE_LABELS
from core.triage.bundle import Bundle

_TELLING_SHARE = 0.1  # of the highest error ratio in the outage; a slow origin may hardly fail itself


class Member(NamedTuple):
    """One of an outage's incidents, with its own latest triage."""

    incident: Incident
    bundle: Bundle
    bundle_id: int | None

    @property
    def is_outdated(self) -> bool:
        """Whether the triage shows errors that have since been found to have stopped."""
        return bool(self.bundle.evidence.burning and self.incident.progress.quiet_since)


def stays(incident: Incident) -> bool:
    """Whether it keeps its place, whatever other incidents there are."""
    progress = incident.progress
    is_over = not incident.current or bool(progress.quiet_since)
    has_followed_callers = bool(incident.part_of and progress.burning_at) and is_only_for_callers(incident)
    is_only_reported = bool(incident.opened_by) and not progress.failed_itself
    return is_over or has_followed_callers or is_only_reported or not incident.may_be_grouped


def is_only_for_callers(incident: Incident) -> bool:
    """Whether its own SLO has shown no trouble."""
    return not (incident.progress.failed_itself or incident.progress.down_at or incident.opened_by)


def next_card(ended: Incident, of_its_origin: Sequence[Incident]) -> int | None:
    """The lead of a later outage that is still going on, in the service that a quiet card calls well."""
    names_no_slo = ended.is_caller or ended.progress.shown_id not in (None, ended.id)
    for other in of_its_origin:
        is_same_slo = (other.slo, other.group) == (ended.slo, ended.group)
        is_about_it = is_same_slo or (names_no_slo and _agree(place_of_origin(ended), _place_of(other)))
        if is_about_it and is_soon_after(other, ended) and other.is_unmended and other.lead_id != ended.id:
            return other.lead_id
    return None


def is_soon_after(incident: Incident, ended: Incident) -> bool:
    """An older card has left the screen."""
    return bool(ended.progress.quiet_since and incident.began_at - ended.progress.quiet_since < HOUR)


def lead_for(incident: Incident, current: Sequence[Incident]) -> Incident | None:
    """The incident whose card shows this one, which may be itself. None if the origin needs one opened.

    `current` are the incidents that accept alerts, oldest first.
    """
    others = [other for other in current if other.may_be_grouped and _in_one_place(incident, other)]
    if incident.is_caller:
        hosts = [other for other in others if other.service == incident.origin]
    else:
        # Its present lead may be the younger, if that was opened for a second outage.
        leading = (other for other in others if other.id < incident.id or other.id == incident.part_of)
        hosts = [other for other in leading if _is_host(other, incident, others)]
    by_id = {other.id: other for other in current}
    for host in hosts:
        # The origin may be a caller too, as its own triage can see further.
        if lead := by_id.get(host.part_of or host.id):
            return lead
    return None if incident.is_caller else incident


def is_leaving(part: Incident, lead: Incident) -> bool:
    """Whether a part began after the lead's recovery and blames another origin, whose card it will join."""
    quiet_since = lead.progress.quiet_since
    return bool(quiet_since and quiet_since <= part.began_at and part.origin != lead.origin)


def withdrawn_order(part: Incident, lead: Incident) -> str | None:
    """The change that its own card had blamed. It may move with its lead before it is triaged again."""
    finding = part.progress.finding
    was = finding if finding and finding.change and finding.origin != lead.origin else part.progress.withdrawn
    return was.change if was and not was.undone else None


def recovered_as_left(origin: Incident, last_caller: Incident) -> Progress | None:
    """How an incident that only callers show ends when the last one moves on. None if it was a mistake."""
    finding, progress = last_caller.progress.finding, origin.progress
    if finding and origin.service in finding.stopped:
        at = progress.triaged_at
        return progress.replace(phase="recovered", quiet_since=at, last_quiet_since=at, when_quiet=None)
    return progress.when_quiet and progress.when_quiet.replace(phase="recovered")


def left_behind(incident: Incident, current: Sequence[Incident]) -> list[Incident]:
    """The origin's incidents from an outage of its own callee that is over. They would lead to that one."""
    finding = incident.progress.finding

    def is_over(other: Progress) -> bool:
        if other.quiet_since:
            return other.quiet_since <= incident.began_at
        # Its own next triage would see the same lull.
        return bool(finding and other.finding and finding.follows(other.finding))

    return [
        other
        for other in current
        if incident.is_caller
        and incident.progress.is_failing
        and other.service == incident.origin
        and other.is_caller
        and is_over(other.progress)
        and other.id < incident.id
        and _in_one_place(incident, other)
    ]


def lead_among_callers(incident: Incident, current: Sequence[Incident]) -> Incident:
    """For an origin that can have no card of its own, the first caller to find it leads."""
    leads = (other for other in current if not other.part_of and other.id != incident.id)
    alike = (lead for lead in leads if lead.origin == incident.origin and _in_one_place(incident, lead))
    return next(alike, incident)


def path_to_outage(
    incident: Incident, paths: Mapping[str, tuple[str, ...]], current: Sequence[Incident]
) -> tuple[str, ...]:
    """The path to the nearest service below that is failing now, and on to its origin. Empty if none is."""
    failing = {
        other.service: other
        for other in current
        if (other.progress.is_failing or other.progress.all_targets_down)
        and other.may_be_grouped
        and _in_one_place(incident, other)
        and incident.service not in (other.service, *other.progress.path)
    }
    for service, path in paths.items():
        if service in failing:
            return *path, *failing[service].progress.path[1:]
    return ()


def place_of_origin(incident: Incident) -> Labels:
    """Calls stay in their cluster and the like, and may go to another namespace."""
    place, namespace = _place_of(incident), incident.is_caller and incident.progress.origin_namespace
    return place | {"namespace": namespace} if namespace and "namespace" in place else place


def _place_of(incident: Incident) -> Labels:
    group = incident.group
    namespace = next((group[name] for name in NAMESPACE_LABELS if name in group), None)
    place = {name: value for name, value in group.items() if name in PLACE_LABELS}
    return place | {"namespace": namespace} if namespace else place


def most_telling(lead: Incident, members: Sequence[Member]) -> Member | None:
    """Whose triage the card shows: of those that show the trouble, the nearest to the origin."""
    highest = max((_error_ratio(member) for member in members), default=0)

    def rank(member: Member) -> tuple[int, bool, bool, int, int]:
        evidence, incident = member.bundle.evidence, member.incident
        origin = evidence.cause and evidence.cause.origin
        if not evidence.burning or evidence.gap:
            # A recovery is told by numbers that showed the trouble.
            hops = len(incident.progress.path)
            return int(bool(evidence.gap)), incident.progress.failed_itself, True, -hops, -incident.id
        agrees = not origin or origin.service == lead.origin
        if incident.id == lead.id and not agrees:
            return 3, True, True, 0, 0  # its own triage is what moves it to another origin
        is_telling = _error_ratio(member) >= highest * _TELLING_SHARE
        return 2, agrees, is_telling, -len(origin.path if origin else ()), -incident.id

    return max(members, key=rank, default=None)


def nearest_first(lead: Incident, parts: Sequence[Incident]) -> list[str]:
    """The origin, and then every service on the way to it."""
    paths = [incident.progress.path for incident in (lead, *parts) if incident.origin == lead.origin]
    hops = sorted((hop, service) for path in paths for hop, service in enumerate(reversed(path)))
    services = [lead.origin, *(service for _, service in hops), lead.service]
    return [*dict.fromkeys([*services, *(part.service for part in parts)])]


def is_news_to_the_lead(before: Incident, after: Incident) -> bool:
    was, now = before.progress, after.progress
    changed = (was.phase, was.severity, was.finding) != (now.phase, now.severity, now.finding)
    changed = changed or (was.is_paused, was.errors_are_back) != (now.is_paused, now.errors_are_back)
    return changed or (before.part_of, was.heard) != (after.part_of, now.heard)


def _error_ratio(member: Member) -> float:
    evidence = member.bundle.evidence
    return (evidence.budget.error_ratio or 0) if evidence.burning and evidence.budget else 0


def _is_host(older: Incident, incident: Incident, current: Sequence[Incident]) -> bool:
    """Whether another SLO of the same service has the card for trouble that starts in that service."""
    if older.service != incident.service or older.is_caller:
        return False
    has_callers = any(other.is_caller and other.origin == older.service for other in current)
    has_stopped = older.progress.quiet_since or older.progress.phase == "unconfirmed"
    both_are_down = incident.progress.all_targets_down and older.progress.all_targets_down
    both_fail = (incident.progress.path or both_are_down) and older.active and not has_stopped
    return has_callers or bool(both_fail and older.group == incident.group)


def _in_one_place(incident: Incident, other: Incident) -> bool:
    """A service that fails in two clusters has two outages."""
    is_the_origin = incident.is_caller and other.service == incident.origin
    return _agree(place_of_origin(incident), _place_of(other) if is_the_origin else place_of_origin(other))


def _agree(place: Labels, other: Labels) -> bool:
    return all(other.get(name, value) == value for name, value in place.items())
