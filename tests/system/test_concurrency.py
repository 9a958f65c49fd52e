import threading
from functools import partial

import pytest

from bot import concurrency
from bot.concurrency import begin, together


@pytest.mark.parametrize("idle_seconds", [2, 0.0001])  # with the second, threads end just as calls arrive
def test_a_call_never_waits_for_another(monkeypatch, idle_seconds):
    monkeypatch.setattr(concurrency, "_IDLE_SECONDS", idle_seconds)
    for size in [*range(1, 20)] * 5:
        everyone = threading.Barrier(size, timeout=60)

        calls = [begin(everyone.wait) for _ in range(size)]

        assert sorted(call.result(60) for call in calls) == [*range(size)]


def test_results_keep_their_order_and_no_more_run_at_once_than_asked():
    room, full = threading.Semaphore(3), threading.Barrier(3, timeout=60)

    def call(number):
        assert room.acquire(blocking=False)
        full.wait()
        room.release()
        return number

    assert together((partial(call, number) for number in range(30)), at_once=3) == [*range(30)]


def test_the_first_failure_is_raised_even_if_a_later_call_fails_sooner():
    second_failed = threading.Event()

    def first():
        second_failed.wait(60)
        raise IndexError

    def second():
        second_failed.set()
        raise KeyError

    with pytest.raises(IndexError):
        together([first, second])
