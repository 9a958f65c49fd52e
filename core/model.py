"""The base of every value, and the field types that they share."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Self

import pydantic
from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer

from core.errors import Refused
from core.files.times import parse_time

Labels = dict[str, str]
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": timedelta(seconds=1)}
_UNIT_WORDS = "(?:week|day|hour|minute|min|second|sec)s?"


class Model(BaseModel):
    # Building validators on first use keeps every command's start quick.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def parse_span(text: object) -> timedelta:
    """A length of time as Prometheus spells it: 30d, 4w, 1h30m."""
    if isinstance(text, timedelta):
        return text
    spelled = re.sub(_UNIT_WORDS, lambda word: word[0][0], str(text)[:100].lower().replace(" ", ""))
    if re.fullmatch(r"\d+M", str(text)):
        raise ValueError(
            f"{text!r} could be months or minutes: write it in days, such as 30d, or as {spelled}"
        )
    if not re.fullmatch(r"(\d{1,7}[wdhms]){1,5}", spelled):
        raise ValueError(f"expected a length of time such as 30d, 4w or 90m, not {str(text)[:100]!r}")
    return sum((int(n) * _UNITS[unit] for n, unit in re.findall(r"(\d+)(\w)", spelled)), timedelta())


def spell_span(span: timedelta) -> str:
    unit = next((unit for unit in "dhm" if not span % _UNITS[unit]), "s")
    return f"{span // _UNITS[unit]}{unit}"


Span = Annotated[
    timedelta,
    BeforeValidator(parse_span, json_schema_input_type=str),
    PlainSerializer(spell_span, when_used="json"),
]
Moment = Annotated[datetime, BeforeValidator(parse_time)]


def moment(epoch_seconds: float) -> datetime:
    return datetime.fromtimestamp(epoch_seconds, UTC)


def refusal(error: pydantic.ValidationError, where: str) -> Refused:
    """Name each key that is wrong, and what was expected of it."""
    faults = [
        ": ".join(
            filter(None, [".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")])
        )
        for fault in error.errors(include_url=False)[:10]
    ]
    return Refused(f"{where}: {'; '.join(faults)}")
