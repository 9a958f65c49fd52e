"""When a job may start: its queue key is free, its queue has a worker, and no webhooks are pouring in."""

import threading
import time
from collections import deque
from collections.abc import Callable
from datetime import datetime
from functools import partial
from math import inf

WORKERS = {"intake": 1, "slack": 8, "triage": 4, "people": 8, "forms": 8, "questions": 4, "other": 12}
_FLOOD_WEBHOOKS = 10  # this many within _FLOOD_SECONDS are a flood
_FLOOD_SECONDS = 0.25
_CARD_SECONDS = 0.5  # enough for a card that has the interpreter to itself
_BACK_PRESSURE_SECONDS = {"intake": 1, "slack": 1, "triage": 5, "other": 5}  # people never wait


def queue_of(queue_key: str) -> str:
    prefix = queue_key.partition(":")[0]
    return prefix if prefix in WORKERS else "other"


class Workers:
    """The queue keys that this process is working on, whether their jobs were stored or not."""

    def __init__(self, now: Callable[[], datetime]) -> None:
        self.last_finished: dict[str, datetime] = {}  # by queue
        self._now = now
        self._taken: set[str] = set()
        self._changed = threading.Condition()

    def take_if_free(self, queue_key: str) -> bool:
        with self._changed:
            is_free = self._is_free(queue_key)
            if is_free:
                self._taken.add(queue_key)
            return is_free

    def wait_and_take(self, queue_key: str) -> None:
        with self._changed:
            self._changed.wait_for(partial(self.take_if_free, queue_key))

    def give_back(self, queue_key: str) -> None:
        with self._changed:
            self._taken.remove(queue_key)
            self._changed.notify_all()
        self.last_finished[queue_of(queue_key)] = self._now()

    def _is_free(self, queue_key: str) -> bool:
        queue = queue_of(queue_key)
        return (
            queue_key not in self._taken
            and sum(queue_of(key) == queue for key in self._taken) < WORKERS[queue]
        )


class BackPressure:
    """Background work gives way to webhooks."""

    def __init__(self) -> None:
        self._webhook_times = deque([-inf] * _FLOOD_WEBHOOKS, maxlen=_FLOOD_WEBHOOKS)

    def note_webhook(self) -> None:
        self._webhook_times.append(time.monotonic())

    def wait_for_cards(self, deadline: float) -> None:
        time.sleep(max(0, min(deadline, self._webhook_times[-1] + _CARD_SECONDS) - time.monotonic()))

    def wait_out_a_flood(self, queue_key: str) -> None:
        """Leave the processor to webhooks while they pour in. Alerts are then filed in large batches."""
        deadline = time.monotonic() + _BACK_PRESSURE_SECONDS.get(queue_of(queue_key), 0)
        while time.monotonic() < min(deadline, self._webhook_times[0] + _FLOOD_SECONDS):
            time.sleep(_FLOOD_SECONDS)
