"""The job queue, and the only file that knows DBOS. A job is a name from `app.JOBS` and JSON arguments."""

import contextvars
import hashlib
import json
import logging
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, wait
from contextlib import nullcontext, suppress
from datetime import datetime, timedelta
from functools import partial
from math import inf
from typing import Any, Concatenate

from dbos import DBOS, DBOSPortableJSONSerializer, SetEnqueueOptions, SetWorkflowID, WorkflowStatus
from dbos import error as dbos_errors

from bot import metrics
from bot.concurrency import begin
from bot.db import database, dead_letters, replicas
from bot.db.dead_letters import DeadLetter
from bot.env import Env, Jobs, P
from core.common.errors import Refused, Unavailable, backoff

log = logging.getLogger(__name__)
WORKERS = {"intake": 1, "slack": 8, "triage": 4, "people": 8, "forms": 8, "questions": 4, "other": 12}
HEARTBEAT = timedelta(seconds=3)
STUCK_AFTER = timedelta(minutes=2)
_DEAD_AFTER = timedelta(seconds=15)
_LONGEST_JOB = timedelta(minutes=30)
_RETENTION = timedelta(hours=2)  # longer than any schedule's interval, so that a tick's id stays taken
_ATTEMPTS = 3
_ATTEMPTS_WHILE_UNAVAILABLE = 120  # about two hours
_FLOOD_WEBHOOKS = 10  # this many within _FLOOD_SECONDS are a flood
_FLOOD_SECONDS = 0.25
_CARD_SECONDS = 0.5  # enough for a card that has the interpreter to itself
_BACK_PRESSURE_SECONDS = {"intake": 1, "slack": 1, "triage": 5, "other": 5}  # people never wait
_UNFINISHED = ["ENQUEUED", "PENDING"]  # DBOS calls a running job PENDING


class Queue(Jobs):
    """Storing a job takes five commits, and a card waits for three jobs in a row.

    A `swept` job needs no record, since the sweep finds its work again after a crash. So SQLite's one server
    starts it at once if it would not have to wait. Replicas take turns at a queue key through the database.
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
        # With one id for SQLite's one server, a restart takes up its own jobs at once.
        self._replica = "only" if is_sqlite else uuid.uuid4().hex
        self._swept = swept if is_sqlite else ()
        self._unstored: set[Future[None]] = set()  # the swept jobs that are running
        self._workers = _Workers()
        self._poll_seconds = 1.0 if is_sqlite else 0.25
        self._enqueued_at: dict[str, float] = {}  # calls that have not started yet
        self._trust_enqueued_seconds = 30 if is_sqlite else 1  # another replica may have started the call
        self._webhook_times = deque([-inf] * _FLOOD_WEBHOOKS, maxlen=_FLOOD_WEBHOOKS)
        self._running: set[str] = set()
        self._held_back: set[str] = set()  # of those, the ones that wait for a job that was not stored
        self._last_finished: dict[str, datetime] = {}  # by queue
        self._finished: deque[str] = deque(maxlen=1000)  # the latest jobs, whose ends may not be recorded yet
        self._not_running_at_last_beat: set[str] = set()
        self._launched = threading.Event()
        self._beating_since = self._last_beat = env.now()
        self._dbos = DBOS(
            config={
                "name": "burnbot",
                "system_database_url": env.db.url.render_as_string(hide_password=False),
                "application_version": "1",  # or any change to the code would strand waiting jobs
                "executor_id": self._replica,
                "serializer": DBOSPortableJSONSerializer(),
                "sys_db_pool_size": 10,
                "db_engine_kwargs": {}
                if is_sqlite
                else {"pool_pre_ping": True, "connect_args": database.POSTGRES_TIMEOUTS},
                "use_listen_notify": False,
                "log_level": "WARNING",
            }
        )

        @DBOS.workflow(name="job", max_recovery_attempts=None)
        def job(queue_key: str, call: str, attempt: int) -> None:
            job_id = DBOS.workflow_id or ""
            if job_id in self._finished:
                return  # it was resumed only to record its end
            self._running.add(job_id)
            self._held_back.add(job_id)
            self._workers.wait_and_take(queue_key)
            self._held_back.discard(job_id)
            try:
                # Outside DBOS's context, what a job enqueues is a job of its own and not a step to replay.
                contextvars.Context().run(self._run, queue_key, call, attempt)
                self._finished.append(job_id)
            finally:
                self._running.discard(job_id)
                # The queue key is free only once this job's end is recorded, a moment from now.
                threading.Timer(0.01, _wake, [queue_key]).start()

        self._job = job

    def start(self) -> None:
        replicas.beat(self._env.db, self._replica, self._env.now())
        DBOS.launch()
        # DBOS would block its callers during an outage, and sleep on for up to 90 s after it.
        # Only its client class has a public setting for this.
        self._dbos._sys_db._retry_connection_errors = False
        for name, size in WORKERS.items():
            DBOS.register_queue(
                name,
                worker_concurrency=size,
                partition_concurrency=1,
                polling_interval_sec=self._poll_seconds,
            )
        self._launched.set()

    def stop(self, timeout: timedelta) -> None:
        deadline = time.monotonic() + timeout.total_seconds()
        # DBOS waits only for the jobs that it stored, and the others need it for as long as they run.
        self._swept = ()
        wait(self._unstored.copy(), timeout.total_seconds())
        seconds_left = round(deadline - time.monotonic())
        DBOS.destroy(workflow_completion_timeout_sec=seconds_left, destroy_registry=True)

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
                self._push(queue_key, call)
        except BaseException:
            self._enqueued_at.pop(call, None)
            raise

    def note_webhook(self) -> None:
        self._webhook_times.append(time.monotonic())

    def wait_for_cards(self, deadline: float) -> None:
        time.sleep(max(0, min(deadline, self._webhook_times[-1] + _CARD_SECONDS) - time.monotonic()))

    def tick(self, function: Callable[[Env], object], every: timedelta) -> None:
        """Every replica ticks. They give the job the same id, so it runs once."""
        name = self._names[function]
        if not _jobs(workflow_id_prefix=f"{name}:", status=_UNFINISHED, limit=1):
            slot = round(self._env.now().timestamp() / every.total_seconds())
            self._push(f"schedule:{name}", json.dumps([name, [], {}]), job_id=f"{name}:{slot}")

    def beat(self) -> None:
        """Say that this replica is alive, and take up the jobs that nobody is running."""
        now = self._env.now()
        last_seen = replicas.beat(self._env.db, self._replica, now)
        started = _jobs(status="PENDING")
        self._take_over_from_dead_replicas(started, last_seen, now)
        self._resume_stranded(started)
        self._retry_dead_letters()
        for call in [*self._enqueued_at]:
            if not self._is_waiting(call):
                self._enqueued_at.pop(call, None)

    def prune(self) -> None:
        done_by = (self._env.now() - _RETENTION).isoformat()
        while old := _jobs(status=["SUCCESS", "ERROR", "CANCELLED"], completed_before=done_by, limit=500):
            DBOS.delete_workflows([job.workflow_id for job in old])

    def backlog(self, prefix: str) -> int:
        return len(_jobs(queue_name=prefix, status="ENQUEUED", limit=1000))

    def depths(self) -> dict[str, int]:
        jobs = _jobs(status=[*_UNFINISHED, "DELAYED"], limit=10_000)
        return {name: sum(job.queue_name == name for job in jobs) for name in WORKERS}

    def stuck(self) -> set[str]:
        """Queues that have work waiting and finish none, or have a job that never ends."""
        now = self._env.now()
        recently = (now - STUCK_AFTER).isoformat()
        old = _jobs(status=_UNFINISHED, end_time=recently, limit=1000)
        waiting = {
            job.queue_name for job in old if job.status == "ENQUEUED" or job.workflow_id in self._held_back
        } - {name for name, at in self._last_finished.copy().items() if now - at < STUCK_AFTER}
        stalled = {name for name in waiting if not _jobs(queue_name=name, completed_after=recently, limit=1)}
        endless = _jobs(status="PENDING", dequeued_before=(now - _LONGEST_JOB).isoformat())
        return {name for name in stalled | {job.queue_name for job in endless} if name}

    def _is_waiting(self, call: str) -> bool:
        return time.monotonic() - self._enqueued_at.get(call, -inf) < self._trust_enqueued_seconds

    def _take_over_from_dead_replicas(
        self, started: list[WorkflowStatus], last_seen: dict[str, datetime], now: datetime
    ) -> None:
        if now - self._last_beat > _DEAD_AFTER / 2:
            self._beating_since = now  # the database was away, so the others could not beat either
        self._last_beat = now
        if now - self._beating_since > _DEAD_AFTER:
            alive = {replica for replica, seen_at in last_seen.items() if now - seen_at <= _DEAD_AFTER}
            if dead := {job.executor_id or "" for job in started} - alive:
                DBOS.recover_workflows(sorted(dead))

    def _resume_stranded(self, started: list[WorkflowStatus]) -> None:
        """A job whose end the database refused to record stays PENDING, and blocks its queue key.

        A job that is just starting or ending looks the same, so it must be seen at two beats in a row.
        """
        not_running = {job.workflow_id for job in started if job.executor_id == self._replica} - self._running
        stranded = not_running & self._not_running_at_last_beat
        self._not_running_at_last_beat = not_running - stranded
        for job_id in stranded:
            log.warning("Resuming job %s, since its end was not recorded.", job_id)
            DBOS.resume_workflow(job_id)

    def _retry_dead_letters(self) -> None:
        for letter in dead_letters.to_retry(self._env.db):
            assert letter.queue_key and letter.call
            # Replicas that read the same row give the job the same id, so it runs once.
            self._push(letter.queue_key, letter.call, job_id=f"retry/{letter.key}/{letter.retry_asked_at}")
            dead_letters.remove_retried(self._env.db, letter)

    def _push(
        self,
        queue_key: str,
        call: str,
        attempt: int = 1,
        delay: float | None = None,
        job_id: str | None = None,
    ) -> None:
        self._launched.wait()
        options = SetEnqueueOptions(queue_partition_key=queue_key[:200], delay_seconds=delay)
        with options, SetWorkflowID(job_id) if job_id else nullcontext():
            DBOS.enqueue_workflow(_queue(queue_key), self._job, queue_key, call, attempt)
        _wake(queue_key)

    def _run(self, queue_key: str, call: str, attempt: int) -> None:
        """Call it with a worker taken for the queue key."""
        try:
            self._wait_out_a_flood(_BACK_PRESSURE_SECONDS.get(_queue(queue_key), 0))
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
            self._last_finished[_queue(queue_key)] = self._env.now()

    def _wait_out_a_flood(self, most_seconds: float) -> None:
        """Leave the processor to webhooks while they pour in. Alerts are then filed in large batches."""
        deadline = time.monotonic() + most_seconds
        while time.monotonic() < min(deadline, self._webhook_times[0] + _FLOOD_SECONDS):
            time.sleep(_FLOOD_SECONDS)

    def _retry_or_give_up(self, queue_key: str, call: str, attempt: int, error: Exception) -> None:
        is_temporary = isinstance(error, (Unavailable, *database.OUTAGES))
        if is_temporary and queue_key.startswith("schedule:"):
            return  # its next tick is the retry
        attempts = _ATTEMPTS_WHILE_UNAVAILABLE if is_temporary else _ATTEMPTS
        if attempt < attempts and not isinstance(error, Refused):
            delay = getattr(error, "retry_after", None) or backoff(attempt - 1, longest=60)
            self._push(queue_key, call, attempt + 1, delay)
        else:
            key = hashlib.sha256(call.encode()).hexdigest()
            letter = DeadLetter(
                key, self._env.now(), _describe(call), str(error) or repr(error), queue_key, call
            )
            self._give_up(self._env, letter)


class _Workers:
    """The queue keys that this process is working on, whether their jobs were stored or not."""

    def __init__(self) -> None:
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

    def _is_free(self, queue_key: str) -> bool:
        queue = _queue(queue_key)
        return (
            queue_key not in self._taken and sum(_queue(key) == queue for key in self._taken) < WORKERS[queue]
        )


def _describe(call: str) -> str:
    name, args, _ = json.loads(call)
    return f"{name}({', '.join(str(arg) for arg in args if not isinstance(arg, dict))[:200]})"


def _jobs(**filters: Any) -> list[WorkflowStatus]:
    return DBOS.list_workflows(load_input=False, load_output=False, **filters)


def _wake(queue_key: str) -> None:
    with suppress(dbos_errors.DBOSException):  # the queue has just stopped
        DBOS.wake_queue(_queue(queue_key))


def _queue(queue_key: str) -> str:
    prefix = queue_key.partition(":")[0]
    return prefix if prefix in WORKERS else "other"
