"""How far Prometheus's clock is from burnbot's."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from math import inf

from bot.concurrency import begin, seconds_until
from core.budgets.clock import clock_warning
from core.common.errors import Refused, Unavailable

log = logging.getLogger(__name__)
_CLOCK_TOLERANCE = 45  # seconds. VictoriaMetrics answers as of 30 s ago.
_CHECK_SECONDS = 50
_FIRST_TIMEOUT = 2


class Clock:
    def __init__(self, ask_time: Callable[[], float]) -> None:
        self.offset = 0.0  # seconds by which Prometheus's clock is ahead, if that is enough to matter
        self._ask_time = ask_time
        self._checked = self._wait_until = -inf
        self._check: Future[None] = Future()

    def check(self) -> None:
        """Keep `offset` current. Only the first check is waited for."""
        last, now = self._checked, time.monotonic()
        if now - last > _CHECK_SECONDS:
            self._checked = now
            self._check = begin(self._measure)
            self._wait_until = now + _FIRST_TIMEOUT if last == -inf else now
        wait([self._check], seconds_until(self._wait_until))

    def _measure(self) -> None:
        with suppress(Refused, Unavailable):
            asked, theirs, answered = time.time(), self._ask_time(), time.time()
            # Prometheus read its clock at some moment between the question and the answer.
            offset = theirs - min(max(theirs, asked), answered)
            self.offset = round(offset) if abs(offset) > _CLOCK_TOLERANCE else 0
            if self.offset:
                log.warning("%s", clock_warning(self.offset))
