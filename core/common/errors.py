"""The two ways that something fails, told apart by whether trying again can help."""

from collections.abc import Iterator
from contextlib import contextmanager

from core.common.masking import mask


class _Failure(Exception):
    def __init__(self, message: str) -> None:
        super().__init__(mask(message))  # it may quote what a person or another service sent


class Refused(_Failure):
    """It will not work as asked. The message is for a person: the cause, and what to do."""


class Unavailable(_Failure):
    """Another service failed or did not answer. It may work later."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@contextmanager
def refusing(where: str = "") -> Iterator[None]:
    """Raise a ValueError or a refusal again as a refusal that begins with the place of the fault."""
    try:
        yield
    except (ValueError, Refused) as error:
        cause = str(error) if isinstance(error, Refused) else f"{error}."
        raise Refused(f"{where}: {cause}" if where else cause) from None


def backoff(earlier_failures: int, longest: float, shortest: float = 1) -> float:
    """Seconds to wait before trying again. The wait doubles with each failure."""
    return min(shortest * 2.0**earlier_failures, longest) if earlier_failures < 30 else longest
