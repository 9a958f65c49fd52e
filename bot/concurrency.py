"""Wait for several slow calls at once."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from math import inf
from queue import Empty, SimpleQueue
from threading import Semaphore, Thread
from typing import Any, TypeVar

T = TypeVar("T")
_IDLE_SECONDS = 2
_calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
_idle_threads = Semaphore(0)


def together(calls: Iterable[Callable[[], T]], at_once: int = 8) -> list[T]:
    """Each call's result, in order. The first failure is raised, and calls not yet begun are dropped."""
    calls = list(calls)
    if len(calls) < 2:
        return [call() for call in calls]
    futures: list[Future[T]] = [Future() for _ in calls]
    waiting = deque(zip(calls, futures, strict=True))

    def take_turns() -> None:
        with suppress(IndexError):
            while True:
                _run(*waiting.popleft())

    helpers = [begin(take_turns) for _ in calls[:at_once]]
    try:
        return [future.result() for future in futures]
    finally:
        waiting.clear()
        wait(helpers)


def begin(call: Callable[[], T]) -> Future[T]:
    """Start a call that the caller may stop waiting for. It does not keep the process from exiting."""
    future: Future[T] = Future()
    if not _idle_threads.acquire(blocking=False):
        Thread(target=_take_calls, daemon=True).start()
    _calls.put((call, future))
    return future


def _take_calls() -> None:
    """A triage makes over a hundred calls, so a thread stays for the next one.

    ThreadPoolExecutor's threads do too, but the process cannot exit while one of them is busy.
    """
    while True:
        try:
            _run(*_calls.get(timeout=_IDLE_SECONDS))
            _idle_threads.release()
        except Empty:
            if _idle_threads.acquire(blocking=False):  # otherwise a call is on its way to this thread
                return


def _run(call: Callable[[], T], future: Future[T]) -> None:
    try:
        future.set_result(call())
    except BaseException as error:
        future.set_exception(error)


def seconds_until(deadline: float) -> float | None:
    """A timeout for a deadline on the monotonic clock, which may be infinite."""
    return None if deadline == inf else max(0, deadline - time.monotonic())


def in_turn(
    calls: Iterable[Callable[[], object]], at_once: int, turn_seconds: float, deadline: float
) -> None:
    """Run `at_once` calls at a time. After `turn_seconds` a call runs on, and the next starts beside it.

    At the deadline no more are begun, and none is waited for.
    """
    begun: list[Future[object]] = []

    def take_turn(call: Callable[[], object]) -> None:
        if time.monotonic() < deadline:
            begun.append(future := begin(call))
            wait([future], seconds_until(min(deadline, time.monotonic() + turn_seconds)))

    together((partial(take_turn, call) for call in calls), at_once)
    for future in wait(begun, seconds_until(deadline)).done:
        future.result()
