"""How a budget stands, all things considered. Slack, the terminal, MCP and the pages show only this."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import Literal, get_args

from core.budgets.burn import BurnDown
from core.incidents.incident import Incident
from core.slo.slo import Severity, worst
from core.triage.evidence import Evidence, Subject
from core.triage.verdict import Verdict

State = Literal["page", "ticket", "unknown", "incident", "freeze_recommended", "frozen", "idle", "ok"]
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

    @property
    def open_incidents(self) -> list[Incident]:
        return [incident for incident in self.incidents if not incident.closed_at]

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
    def states(self) -> Counter[State]:
        return Counter(status.state for status in self.statuses)

    @property
    def troubled(self) -> int:
        return len(self.statuses) - self.states["ok"]


def worst_first(status: Status) -> tuple[int, bool, bool, bool, float, str]:
    """A sort key."""
    budget, cause = status.evidence.budget, status.evidence.cause
    return (
        WORST_FIRST.index(status.state),
        not (status.evidence.burning or status.evidence.all_targets_down),
        bool(cause and cause.origin and cause.origin.is_callee),  # an origin comes before its callers
        not status.open_incidents,
        -budget.spent if budget else 0,
        status.subject.service,
    )
