"""Enqueue a job, run it, and try it again or give it up when it fails."""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, wait
from datetime import timedelta
from functools import partial
from math import inf
from typing import Concatenate

from bot import metrics
from bot.concurrency import begin
from bot.db import database, dead_letters
from bot.db.dead_letters import DeadLetter
from bot.env import Env, Jobs, P
from bot.jobs.store import StoredJobs
from bot.jobs.workers import BackPressure, Workers
from core.common.errors import Refused, Unavailable, backoff

log = logging.getLogger(__name__)
HEARTBEAT = timedelta(seconds=3)
_ATTEMPTS = 3
_ATTEMPTS_WHILE_UNAVAILABLE = 120  # about two hours


class Queue(Jobs):
    """Storing a job takes five commits, and a card waits for three jobs in a row.

    A `swept` job needs no record, since the sweep finds its work again after a crash. So SQLite's one server
    starts it at once if it would not have to wait.
    """

    def __init__(
        self,
        env: Env,
        jobs: Mapping[str, Callable[..., object]],
        swept: Collection[Callable[..., object]],
        give_up: Callable[[Env, DeadLetter], None],
    ) -> None:
        self._env = env
        self._functions = jobs
        self._names = {function: name for name, function in jobs.items()}
        self._give_up = give_up
        is_sqlite = env.db.dialect.name == "sqlite"
        self._swept = swept if is_sqlite else ()
        self._unstored: set[Future[None]] = set()  # the swept jobs that are running
        self._enqueued_at: dict[str, float] = {}  # calls that have not started yet
        self._trust_enqueued_seconds = 30 if is_sqlite else 1  # another replica may have started the call
        self._back_pressure = BackPressure()
        self._workers = Workers(env.now)
        self.stored = StoredJobs(env, self._workers, self._run)

    def start(self) -> None:
        self.stored.start()

    def stop(self, timeout: timedelta) -> None:
        deadline = time.monotonic() + timeout.total_seconds()
        # DBOS waits only for the jobs that it stored, and the others need it for as long as they run.
        self._swept = ()
        wait(self._unstored.copy(), timeout.total_seconds())
        self.stored.stop(round(deadline - time.monotonic()))

    def enqueue(
        self,
        queue_key: str,
        function: Callable[Concatenate[Env, P], object],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> None:
        call = json.dumps([self._names[function], args, kwargs])
        if self._is_waiting(call):
            return  # that job will see whatever this one would have
        self._enqueued_at[call] = time.monotonic()
        needs_no_record = function in self._swept and not kwargs  # the sweep knows nothing of options
        try:
            if needs_no_record and self._workers.take_if_free(queue_key):
                self._unstored.add(job := begin(partial(self._run, queue_key, call, attempt=1)))
                job.add_done_callback(self._unstored.discard)
            else:
                self.stored.add(queue_key, call)
        except BaseException:
            self._enqueued_at.pop(call, None)
            raise

    def note_webhook(self) -> None:
        self._back_pressure.note_webhook()

    def wait_for_cards(self, deadline: float) -> None:
        self._back_pressure.wait_for_cards(deadline)

    def backlog(self, prefix: str) -> int:
        return self.stored.backlog(prefix)

    def tick(self, function: Callable[[Env], object], every: timedelta) -> None:
        """Every replica ticks. They give the job the same id, so it runs once."""
        name = self._names[function]
        if not self.stored.has_unfinished(f"{name}:"):
            slot = round(self._env.now().timestamp() / every.total_seconds())
            self.stored.add(f"schedule:{name}", json.dumps([name, [], {}]), job_id=f"{name}:{slot}")

    def beat(self) -> None:
        self.stored.beat()
        self._retry_dead_letters()
        for call in [*self._enqueued_at]:
            if not self._is_waiting(call):
                self._enqueued_at.pop(call, None)

    def _is_waiting(self, call: str) -> bool:
        return time.monotonic() - self._enqueued_at.get(call, -inf) < self._trust_enqueued_seconds

    def _retry_dead_letters(self) -> None:
        for letter in dead_letters.to_retry(self._env.db):
            assert letter.queue_key and letter.call
            # Replicas that read the same row give the job the same id, so it runs once.
            self.stored.add(
                letter.queue_key, letter.call, job_id=f"retry/{letter.key}/{letter.retry_asked_at}"
            )
            dead_letters.remove_retried(self._env.db, letter)

    def _run(self, queue_key: str, call: str, attempt: int) -> None:
        """Call it with a worker taken for the queue key."""
        try:
            self._back_pressure.wait_out_a_flood(queue_key)
            self._enqueued_at.pop(call, None)
            name, args, kwargs = json.loads(call)
            self._functions[name](self._env, *args, **kwargs)
        except Exception as error:
            metrics.JOB_FAILURES.inc()
            is_a_bug = not isinstance(error, (Refused, Unavailable, *database.OUTAGES))
            log.warning("%s failed: %s", _describe(call), error, exc_info=is_a_bug)
            # If the job ended before its retry was stored, it would be lost.
            while True:
                try:
                    return self._retry_or_give_up(queue_key, call, attempt, error)
                except database.OUTAGES:
                    time.sleep(1)
        finally:
            self._workers.give_back(queue_key)

    def _retry_or_give_up(self, queue_key: str, call: str, attempt: int, error: Exception) -> None:
        is_temporary = isinstance(error, (Unavailable, *database.OUTAGES))
        if is_temporary and queue_key.startswith("schedule:"):
            return  # its next tick is the retry
        attempts = _ATTEMPTS_WHILE_UNAVAILABLE if is_temporary else _ATTEMPTS
        if attempt < attempts and not isinstance(error, Refused):
            delay = getattr(error, "retry_after", None) or backoff(attempt - 1, longest=60)
            self.stored.add(queue_key, call, attempt + 1, delay)
        else:
            key = hashlib.sha256(call.encode()).hexdigest()
            letter = DeadLetter(
                key, self._env.now(), _describe(call), str(error) or repr(error), queue_key, call
            )
            self._give_up(self._env, letter)


def _describe(call: str) -> str:
    name, args, _ = json.loads(call)
    return f"{name}({', '.join(str(arg) for arg in args if not isinstance(arg, dict))[:200]})"
