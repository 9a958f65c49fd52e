"""What is known of a service with every target down, which counts no errors to trace."""

from datetime import datetime

from core.cause.readings import CauseReadings
from core.changes.change import AnyChange
from core.changes.judgement import replacements
from core.common.model import MINUTE, Model

_SHORTLY_BEFORE = 10 * MINUTE
_AFTER_LAST_SCRAPE = MINUTE / 2  # a deploy that stops every replica comes after their last scrape


class Death(Model):
    change: AnyChange | None = None  # it came shortly before, and is still in place
    callers: tuple[str, ...] = ()


def explain_death(readings: CauseReadings, last_data_at: datetime) -> Death:
    log = readings.change_logs[0]
    near = (
        change
        for change in log
        if last_data_at - _SHORTLY_BEFORE <= change.at <= last_data_at + _AFTER_LAST_SCRAPE
        and not replacements(change, log)
    )
    return Death(change=max(near, key=lambda change: change.at, default=None), callers=readings.callers)
