"""OpenSLO's `timeWindow`."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter

from core.common.model import DAY, WindowLength
from core.common.times import parse_local_time
from core.slo.window import Calendar, Window
from core.specs.base import SpecPart

_MONTHS = {"M": 1, "Q": 3, "Y": 12}
_NEW_YEAR_ON_A_MONDAY = datetime.fromisoformat("2024-01-01")
_LENGTH: TypeAdapter[timedelta] = TypeAdapter(WindowLength)


class _CalendarStart(SpecPart):
    start_time: str = ""
    time_zone: str = "UTC"

    def zone(self) -> ZoneInfo:
        try:
            return ZoneInfo(self.time_zone.strip())
        except (KeyError, ValueError, OSError):
            cause = f"expected a zone such as America/New_York, not {self.time_zone[:100]!r}"
            raise ValueError(f"calendar.timeZone: {cause}") from None

    def local_start(self) -> datetime:
        try:
            start = parse_local_time(self.start_time, self.zone())
        except OverflowError:
            start = None
        if not start or not 1970 <= start.year < 3000:
            raise ValueError(f"calendar.startTime: {self.start_time[:100]!r} is out of range")
        return start


class TimeWindow(SpecPart):
    duration: str = ""
    count: str = ""  # this and `unit` are v1alpha's
    unit: str = ""
    is_rolling: bool | None = None
    calendar: _CalendarStart | None = None

    def read(self) -> Window:
        unit = self.unit[:1].upper() if self.unit.lower() in ("month", "quarter", "year") else self.unit
        text = self.duration.strip() or f"{self.count}{unit}"
        months = int(text[:-1]) * _MONTHS.get(text[-1], 0) if text[:-1].isdecimal() else 0
        length = _LENGTH.validate_python(f"{months // 12 * 365 + months % 12 * 30}d" if months else text)
        if self.is_rolling and self.calendar:
            raise ValueError("timeWindow: expected `isRolling: true` or `calendar`, and not both")
        if not (self.calendar or self.is_rolling is False):
            return Window(length)
        calendar = self.calendar or _CalendarStart()
        if not (calendar.start_time or months in _MONTHS.values() or length in (DAY, 7 * DAY)):
            raise ValueError(f"timeWindow: expected `calendar.startTime`, to tell when each {text} begins")
        start = calendar.local_start() if calendar.start_time else _NEW_YEAR_ON_A_MONDAY
        return Window(length, Calendar(start=start, zone=calendar.zone().key, months=months))
