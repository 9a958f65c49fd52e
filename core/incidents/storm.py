"""Several services that begin to fail together, with no origin in sight."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta

from core.cause.cause import Cause
from core.common.model import MINUTE
from core.incidents.incident import Incident

TOGETHER = 5 * MINUTE
SERVICES = 3
LONGEST_WAIT = timedelta(seconds=3)  # of a first card, for the triage of the alerts that came with it
_SURELY_A_STORM = 6  # services


def may_join(incident: Incident) -> bool:
    return incident.may_be_grouped and not incident.opened_by


def gather(incidents: Sequence[Incident], may_wait: bool = True) -> dict[int, list[Incident]]:
    """Which incidents should join which storm. A storm is known by the id of its first incident."""
    incidents = sorted(incidents, key=lambda incident: (incident.opened_at, incident.id))
    unexplained = _unexplained(incidents)
    failing = [incident for incident in incidents if incident.active and not incident.progress.quiet_since]
    waiting = [incident for incident in failing if not incident.storm_id]
    began = {incident.storm_id: incident.opened_at for incident in reversed(incidents) if incident.storm_id}
    joining: dict[int, list[Incident]] = {}
    for position, incident in enumerate(waiting):
        storm_id = next((id for id, at in began.items() if abs(incident.opened_at - at) <= TOGETHER), None)
        if not storm_id:
            if not _is_a_storm(_beginning_with(incident, waiting[position:]), unexplained, may_wait):
                continue
            storm_id, began[incident.id] = incident.id, incident.opened_at
        joining.setdefault(storm_id, []).append(incident)
    return joining


def should_wait(incident: Incident, incidents: Sequence[Incident]) -> bool:
    """Whether alerts that are still being triaged may give this one another first notification."""
    together = _beginning_with(incident, [other for other in incidents if other.active])
    if all(other.progress.triaged_at for other in together):
        return False
    unexplained = _unexplained(together)
    may_storm = incident.service in unexplained and len(unexplained) >= SERVICES
    return may_storm or incident.progress.severity != "page"  # a caller's page would make its card a page


def failing(members: Sequence[Incident]) -> set[str]:
    """The services that are still failing."""
    phases = ("firing", "burning", "silenced")
    return {member.service for member in members if member.active and member.progress.phase in phases}


def paging(members: Sequence[Incident]) -> set[str]:
    return failing([member for member in members if member.progress.severity == "page"])


def needs_redraw(before: Incident, after: Incident) -> bool:
    """Whether a member has changed in a way that its storm's card shows."""
    was, now = before.progress, after.progress
    changed = (was.phase, was.severity, was.finding) != (now.phase, now.severity, now.finding)
    changed = changed or was.has_no_data != now.has_no_data
    return (
        changed or (before.storm_id, before.in_storm) != (after.storm_id, after.in_storm) or not after.active
    )


def shared(causes: Iterable[Cause]) -> list[tuple[str, str, int]]:
    """Labels that most of the failing slices have in common, and how many services have each."""
    labelled = [{pair for part in cause.slices for pair in part.labels.items()} for cause in causes]
    counts = Counter(pair for pairs in labelled for pair in sorted(pairs))
    return [(*pair, n) for pair, n in counts.most_common(3) if n >= 2 and n > len(labelled) / 2]


def _is_a_storm(together: Sequence[Incident], unexplained: set[str], may_wait: bool) -> bool:
    triaged = [incident for incident in together if incident.progress.triaged_at]
    if len({incident.service for incident in triaged} & unexplained) >= _SURELY_A_STORM:
        return True
    if may_wait and len(triaged) < len(together):
        return False  # the next triage may name the origin of them all
    # A few services whose calls can be seen, and do not explain them, are each an origin.
    unmapped = {
        incident.service
        for incident in triaged
        if not (incident.progress.in_call_graph or _blames_a_change(incident))
    }
    return len(unmapped & unexplained) >= SERVICES


def _blames_a_change(incident: Incident) -> bool:
    """Even on timing alone, that order should not give way to a search for a cause that a few may share."""
    return bool(incident.progress.finding and incident.progress.finding.change)


def _beginning_with(incident: Incident, incidents: Sequence[Incident]) -> list[Incident]:
    return [other for other in incidents if abs(other.opened_at - incident.opened_at) <= TOGETHER]


def _unexplained(incidents: Sequence[Incident]) -> set[str]:
    """The services with no origin in sight: neither their own triage nor a caller's has found one."""
    origins = {incident.origin for incident in incidents if incident.is_caller and incident.active}
    return {incident.service for incident in incidents if not incident.progress.origin_in_sight} - origins
