"""What is triaged, what was read about it, and what the readings show."""

from datetime import datetime

from core.agents.agent import Agent
from core.agents.budget import RunBudget, RunReadings
from core.budgets.budget import Budget
from core.budgets.recovery import Recovery
from core.cause.cause import Cause
from core.cause.death import Death
from core.cause.readings import CauseReadings
from core.common.model import MINUTE, Model, Moment
from core.slo.slo import Slo

Subject = Slo | Agent  # whatever has a budget: a service's SLO, or a kind of agent run


class Readings(CauseReadings):
    """What Prometheus and the deploy log said. Everything else is worked out from this."""

    runs: RunReadings | None = None  # an agent's, in place of counts
    problem: str | None = None  # why something could not be read, as a sentence
    all_targets_down: bool = False  # that is the problem
    partial: bool = False  # older history is still on its way
    clock_offset: float = 0  # seconds by which Prometheus's clock, and so `at`, is ahead of burnbot's


class Evidence(Model):
    """How the budget stands, and what is spending it."""

    at: Moment
    budget: Budget | None = None
    runs: RunBudget | None = None  # an agent's
    burning: bool = False  # errors are raised right now
    recovery: Recovery | None = None  # an outage in the last hour has ended
    paused_since: Moment | None = None  # errors have stopped, too briefly to be a recovery yet
    cause: Cause | None = None  # None when nothing is burning
    gap: str | None = None  # why the present is unknown: no data, stale data or a failed query
    all_targets_down: bool = False  # that is the gap
    death: Death | None = None  # what is known of that
    last_data_at: Moment | None = None
    no_traffic_since: Moment | None = None  # it is still scraped, and counts no events
    clock_offset: float = 0  # seconds by which Prometheus's clock, and so `at`, is ahead of burnbot's

    @property
    def is_failing(self) -> bool:
        """It burns, and its errors have not paused."""
        return self.burning and not self.paused_since

    @property
    def began_at(self) -> datetime | None:
        """An onset is the start of a minute. A change, or the scrapes, may place it later in that minute."""
        if not (self.cause and (onset := self.cause.onset)):
            return None
        times = self.cause.change and self.cause.change.at, self.budget and self.budget.pace_since
        return max([onset, *(at for at in times if at and at - onset < MINUTE)])
