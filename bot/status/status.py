"""How a budget stands, all things considered. Slack, the terminal, MCP and the pages show only this."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import Literal, get_args

from core.budgets.burn import BurnDown
from core.incidents.incident import Incident
from core.incidents.outage import is_only_for_callers
from core.incidents.spell import Spell
from core.slo.slo import Severity, worst
from core.triage.evidence import Evidence, Subject
from core.triage.verdict import Verdict

State = Literal["page", "ticket", "unknown", "incident", "freeze_recommended", "frozen", "idle", "ok"]
ShownState = State | Literal["easing"]  # to people. Programs get the state, which goes by the policy.
WORST_FIRST: tuple[State, ...] = get_args(State)


@dataclass(frozen=True)
class Status:
    subject: Subject
    evidence: Evidence
    verdict: Verdict
    frozen_until: date | None = None
    incidents: Sequence[Incident] = ()  # all that are open; for one service, the recent closed ones too
    burn_down: BurnDown | None = None
    groups_left_out: int = 0  # the SLO's other groups that have traffic and no status
    is_beside_trouble: bool = False  # another SLO of its service is not well

    @property
    def open_incidents(self) -> list[Incident]:
        return [incident for incident in self.incidents if not incident.closed_at]

    @property
    def open_outages(self) -> list[Incident]:
        """An SLO that failed twice in one outage has two incidents, and the later one is about now.

        Its part in another service's earlier outage is left for that service to list, and to close.
        """
        outages = [*{incident.lead_id: incident for incident in self.open_incidents}.values()]
        return [incident for incident in outages[:-1] if incident.active or not incident.part_of] + outages[
            -1:
        ]

    @property
    def spell(self) -> Spell | None:
        """The errors that an incident of this SLO is following now."""
        own = (incident.progress for incident in self.open_incidents if incident.slo == self.subject.name)
        return next((progress.spell for progress in own if progress.is_failing), None)

    @property
    def is_only_an_origin(self) -> bool:
        """Whether only its callers' SLOs have shown the trouble."""
        active = [incident for incident in self.incidents if incident.active]
        return bool(active) and all(map(is_only_for_callers, active))

    @cached_property
    def severity(self) -> Severity:
        """Never below that of a firing alert for this SLO."""
        floors = [
            incident.progress.severity
            for incident in self.open_incidents
            if incident.progress.phase == "firing" and incident.slo == self.subject.name
        ]
        return worst(self.verdict.severity, *floors)

    @cached_property
    def state(self) -> State:
        if self.severity != "note":
            return self.severity
        if any(incident.active for incident in self.incidents):
            return "incident"
        if self.frozen_until:
            return "frozen"
        if self.verdict.freeze_recommended:
            return "freeze_recommended"
        return "idle" if self.evidence.no_traffic_since else "ok"

    @property
    def may_ship(self) -> bool:
        """A deploy is of the whole service, so one healthy SLO does not clear it."""
        return self.state == "ok" and not self.is_beside_trouble

    @property
    def has_stopped(self) -> bool:
        """Whether nothing fails now, whatever the burn windows still hold."""
        evidence = self.evidence
        is_calm_now = bool(evidence.budget and (evidence.budget.pace or 0) < 1)
        return not (evidence.burning or evidence.gap) and (is_calm_now or bool(evidence.recovery))

    @cached_property
    def shown_state(self) -> ShownState:
        """The burn windows stay high after errors stop. The card is yellow by then, and so is this."""
        phases = {incident.progress.phase for incident in self.incidents if incident.active}
        has_eased = phases == {"easing"} and not (self.evidence.burning or self.evidence.gap)
        has_eased = has_eased or (not phases and self.state == "page" and self.has_stopped)
        return "easing" if has_eased else self.state


@dataclass(frozen=True)
class Overview:
    at: datetime
    statuses: Sequence[Status]  # worst first
    unmatched: Sequence[Incident] = ()  # open incidents of services that are not configured

    @property
    def read_at(self) -> datetime:
        """When the least recent of its budgets was read."""
        return min((status.evidence.at for status in self.statuses), default=self.at)

    @property
    def states(self) -> Counter[ShownState]:
        return Counter(status.shown_state for status in self.statuses)

    @property
    def troubled(self) -> int:
        return len(self.statuses) - self.states["ok"]


def worst_first(status: Status) -> tuple[int, bool, bool, bool, float, str]:
    """A sort key."""
    budget, cause = status.evidence.budget, status.evidence.cause
    return (
        WORST_FIRST.index("incident" if status.shown_state == "easing" else status.state),
        not (status.evidence.burning or status.evidence.all_targets_down),
        bool(cause and cause.origin and cause.origin.is_callee),  # an origin comes before its callers
        not status.open_incidents,
        -budget.spent if budget else 0,
        status.subject.service,
    )
