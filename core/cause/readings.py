"""What the search for a cause is given."""

from collections.abc import Sequence
from datetime import datetime

from core.budgets.counts import Breakdown, Counts
from core.budgets.lulls import Span
from core.cause.calls.readings import CallReadings
from core.changes.change import AnyChange, Change
from core.changes.deploy import Deploy
from core.changes.judgement import Judgement
from core.common.model import Model, Moment


class CauseReadings(Model):
    at: Moment
    counts: Counts | None = None  # the whole window: hours long ago, minutes lately
    rounds: Counts | None = None  # the last minutes scrape by scrape, just after errors rise or fall
    lulls: tuple[Span, ...] = ()  # that the scrapes show between errors. The counts have their edges.
    breakdown: Breakdown | None = None
    deploys: tuple[Deploy, ...] | None = None  # None when there is no deploy history to consult
    changes: tuple[Change, ...] = ()  # flags, config and the like
    found_bad: tuple[Judgement, ...] = ()  # by the deploy watch, and still in place
    was_bad: tuple[Judgement, ...] = ()  # by the deploy watch, and replaced since
    since: Moment | None = None  # someone asked what has got worse since then, though no budget burns
    calls: CallReadings | None = None
    calls_unread: tuple[str, ...] = ()  # the services whose calls were asked for in vain
    callers: tuple[str, ...] = ()  # read only when every target is down
    callees: dict[str, "CauseReadings"] = {}  # the same of a callee whose changes may be to blame

    @property
    def change_logs(self) -> list[Sequence[AnyChange]]:
        """The service's own, and that of each callee on the way to the origin."""
        return [[*(own.deploys or ()), *own.changes] for own in (self, *self.callees.values())]

    @property
    def change_times(self) -> list[datetime]:
        return [change.at for log in self.change_logs for change in log]
