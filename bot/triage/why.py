"""Look for a cause because someone asks, whether or not a budget burns."""

from datetime import datetime

from bot.env import Env
from bot.triage.cause_readings import read_for_cause
from bot.triage.gather import examine
from core.common.errors import Refused
from core.common.model import HOUR, format_span
from core.common.times import parse_span, parse_time
from core.slo.slo import Slo
from core.triage.bundle import Bundle
from core.triage.decide import decide
from core.triage.evidence import Subject


def find_why(
    env: Env, subject: Subject, since: datetime | None = None, timeout: float | None = None
) -> Bundle:
    """What has got worse since then: by default since a burn began, or else in the last hour."""
    bundle = examine(env, subject)
    if not isinstance(subject, Slo) or bundle.readings.problem or (bundle.evidence.cause and not since):
        return bundle
    now = bundle.readings.at
    if since and since < now - subject.window:
        raise Refused(
            f"I can look back over {subject.service}'s window of {format_span(subject.window)} at most."
        )
    readings = bundle.readings.replace(since=since or now - HOUR)
    asked = decide(subject, read_for_cause(env, subject, readings, timeout))
    return bundle if bundle.evidence.cause and not asked.evidence.cause else asked


def parse_since(typed: str, now: datetime) -> datetime:
    """A time, or how long ago."""
    try:
        since = now - parse_span(typed.removesuffix("ago"))
    except (ValueError, OverflowError):
        try:
            since = parse_time(typed)
        except ValueError as error:
            raise Refused(f"Since when? Give a time or a length such as 20m: {error}.") from None
    if since >= now:
        raise Refused(f"{since:%Y-%m-%d %H:%M} UTC is not in the past.")
    return since
