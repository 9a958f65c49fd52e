"""The base of every value, and the field types that they share."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Self

import pydantic
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainSerializer
from pydantic_core import ErrorDetails

from core.common.errors import Refused
from core.common.masking import mask
from core.common.times import SPAN_UNITS, parse_span, parse_time

Labels = dict[str, str]
MINUTE = timedelta(minutes=1)
HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
_PLAIN_MESSAGES = {
    "model_type": "expected keys and values",
    "dict_type": "expected keys and values",
    "tuple_type": "expected a list",
    "string_type": "expected text",
}


class Model(BaseModel):
    # Building validators on first use keeps every command's start quick.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def from_stored(cls, record: str | Mapping[str, Any]) -> Self:
        """Read what burnbot stored, as JSON or as fields. Another version's own fields are ignored."""
        if isinstance(record, str):
            return cls.model_validate_json(record, extra="ignore")
        return cls.model_validate(record, extra="ignore")

    @classmethod
    def from_typed(cls, fields: object, where: str) -> Self:
        """Read what a person or another program wrote. The refusal names each key that is wrong."""
        try:
            return cls.model_validate(fields)
        except pydantic.ValidationError as error:
            raise refusal(error, where) from None

    def masked(self) -> Self:
        return self.model_validate(mask(self.model_dump()))

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def format_span(span: timedelta) -> str:
    unit = next((unit for unit in "dhm" if not span % SPAN_UNITS[unit]), "s")
    return f"{span // SPAN_UNITS[unit]}{unit}"


def _sensible(window: timedelta) -> timedelta:
    if not HOUR <= window <= 400 * DAY:
        raise ValueError(f"expected a window from 1h to 400d, not {format_span(window)}")
    return window


Span = Annotated[
    timedelta,
    BeforeValidator(parse_span, json_schema_input_type=str),
    PlainSerializer(format_span, when_used="json"),
]
WindowLength = Annotated[Span, AfterValidator(_sensible)]
Moment = Annotated[datetime, BeforeValidator(parse_time)]


def moment(epoch_seconds: float) -> datetime:
    return datetime.fromtimestamp(epoch_seconds, UTC)


def refusal(error: pydantic.ValidationError, where: str) -> Refused:
    """Name each key that is wrong, and what was expected of it."""
    return Refused(f"{where}: {'; '.join(map(describe, error.errors(include_url=False)[:10]))}")


def describe(fault: ErrorDetails) -> str:
    key = ".".join(str(part)[:100] for part in fault["loc"])
    message = _PLAIN_MESSAGES.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message
