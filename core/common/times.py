"""Times, days and lengths of time in any spelling that has only one meaning."""

import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo

_EPOCH = re.compile(r"[0-9]{10}(?:[0-9]{3})?(?:\.[0-9]+)?")
_A_TIME = "a time such as 2026-11-03T14:20:00Z"
_A_DAY = "a date such as 2026-11-10"
_LONGEST = 80
_UNIT_WORDS = "(?:week|day|hour|minute|min|second|sec)s?"
SPAN_UNITS = {name[0]: timedelta(**{name: 1}) for name in ("weeks", "days", "hours", "minutes", "seconds")}


def parse_time(value: object) -> datetime:
    """A moment, in UTC. Raises ValueError if it has no time zone, as a guess could be hours out."""
    parsed = _parse(value, _A_TIME)
    if not parsed.tzinfo:
        raise ValueError(
            f"{str(value)!r} needs a time of day and a zone (Z or an offset): expected {_A_TIME}"
        )
    try:
        return parsed.astimezone(UTC)
    except (OverflowError, ValueError):
        raise ValueError(f"{str(value)!r} is out of range: expected {_A_TIME}") from None


def parse_plausible_time(value: object) -> datetime:
    """As `parse_time`, but it also refuses a year that a zero or a slip of the hand would give."""
    at = parse_time(value)
    if not 2000 <= at.year < 2200:
        raise ValueError(f"the year {at.year} cannot be right")
    return at


def parse_local_time(value: object, zone: tzinfo) -> datetime:
    """A time on the clock of this zone, with no zone attached. Raises ValueError."""
    moment = _parse(value, "a time such as 2026-01-01 00:00:00")
    return parse_time(moment).astimezone(zone).replace(tzinfo=None) if moment.tzinfo else moment


def parse_day(value: object) -> date:
    """A day. A time with a zone gives its day in UTC. Raises ValueError."""
    parsed = _parse(value, _A_DAY)
    return (parse_time(parsed) if parsed.tzinfo else parsed).date()


def parse_span(text: object) -> timedelta:
    """A length of time as Prometheus spells it: 30d, 4w, 1h30m."""
    if isinstance(text, timedelta):
        return text
    short_form = re.sub(_UNIT_WORDS, lambda word: word[0][0], str(text)[:100].lower().replace(" ", ""))
    if re.fullmatch(r"\d+M", str(text)):
        raise ValueError(
            f"{text!r} could be months or minutes: write it in days, such as 30d, or as {short_form}"
        )
    if not re.fullmatch(r"(\d{1,7}[wdhms]){1,5}", short_form):
        raise ValueError(f"expected a length of time such as 30d, 4w or 90m, not {str(text)[:100]!r}")
    return sum((int(n) * SPAN_UNITS[unit] for n, unit in re.findall(r"(\d+)(\w)", short_form)), timedelta())


def _parse(value: object, expected: str) -> datetime:
    if isinstance(value, datetime):
        return value
    text = str(value).strip()
    if _EPOCH.fullmatch(text):
        number = float(text)
        return datetime.fromtimestamp(number / 1000 if number >= 1e10 else number, UTC)
    try:
        return datetime.fromisoformat(text.upper())
    except ValueError:
        readings = _readings(text) if len(text) <= _LONGEST and re.search("[0-9]{4}", text) else set()
    if len(readings) == 1:
        return readings.pop()
    doubt = "could mean more than one day" if readings else "cannot be read"
    raise ValueError(f"{text[:_LONGEST]!r} {doubt}: expected {expected}")


def _readings(text: str) -> set[datetime]:
    """Parse it day first and month first, with different defaults. Two results mean it is ambiguous."""
    from dateutil.parser import parse

    # Beside an offset, a zone's name only misleads: dateutil reads UTC+2 as POSIX does, two hours behind.
    text = re.sub(r"(?i)(?:UTC|GMT) ?(?=[+-])|(?<=[+-][0-9]{4}) (?:[a-z]{3,5}|\(.*\))$", "", text)
    year_first = bool(re.match("[0-9]{4}", text))
    try:
        return {
            parse(text, default=datetime(2000, 1, 1), dayfirst=False, tzinfos=_zone),  # noqa: DTZ001
            parse(text, default=datetime(2004, 3, 3), dayfirst=not year_first, tzinfos=_zone),  # noqa: DTZ001
        }
    except (ValueError, ArithmeticError):
        return set()


def _zone(_name: str | None, offset: int | None) -> tzinfo | None:
    # Only offsets count: a name such as CST or IST stands for several zones.
    return None if offset is None else timezone(timedelta(seconds=offset))
