"""The jobs that survive a crash, and the only file that knows DBOS."""

import contextvars
import logging
import threading
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext, suppress
from datetime import datetime, timedelta
from typing import Any

from dbos import DBOS, DBOSPortableJSONSerializer, SetEnqueueOptions, SetWorkflowID, WorkflowStatus
from dbos import error as dbos_errors

from bot.db import database, replicas
from bot.env import Env
from bot.jobs.workers import WORKERS, Workers, queue_of

log = logging.getLogger(__name__)
STUCK_AFTER = timedelta(minutes=2)
_DEAD_AFTER = timedelta(seconds=15)
_LONGEST_JOB = timedelta(minutes=30)
_RETENTION = timedelta(hours=2)  # longer than any schedule's interval, so that a tick's id stays taken
_UNFINISHED = ["ENQUEUED", "PENDING"]  # DBOS calls a running job PENDING


class StoredJobs:
    """Replicas take turns at a queue key through the database, and take up each other's jobs."""

    def __init__(self, env: Env, workers: Workers, run: Callable[[str, str, int], None]) -> None:
        """`run` is given a job's queue key, call and attempt, once it has a worker."""
        self._env = env
        self._workers = workers
        is_sqlite = env.db.dialect.name == "sqlite"
        # With one id for SQLite's one server, a restart takes up its own jobs at once.
        self._replica = "only" if is_sqlite else uuid.uuid4().hex
        self._poll_seconds = 1.0 if is_sqlite else 0.25
        self._running: set[str] = set()
        self._held_back: set[str] = set()  # of those, the ones that wait for a job that was not stored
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
                contextvars.Context().run(run, queue_key, call, attempt)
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

    def stop(self, seconds_to_wait: int) -> None:
        DBOS.destroy(workflow_completion_timeout_sec=seconds_to_wait, destroy_registry=True)

    def add(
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
            DBOS.enqueue_workflow(queue_of(queue_key), self._job, queue_key, call, attempt)
        _wake(queue_key)

    def has_unfinished(self, id_prefix: str) -> bool:
        return bool(_jobs(workflow_id_prefix=id_prefix, status=_UNFINISHED, limit=1))

    def beat(self) -> None:
        """Say that this replica is alive, and take up the jobs that nobody is running."""
        now = self._env.now()
        last_seen = replicas.beat(self._env.db, self._replica, now)
        started = _jobs(status="PENDING")
        self._take_over_from_dead_replicas(started, last_seen, now)
        self._resume_stranded(started)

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
        } - {name for name, at in self._workers.last_finished.copy().items() if now - at < STUCK_AFTER}
        stalled = {name for name in waiting if not _jobs(queue_name=name, completed_after=recently, limit=1)}
        endless = _jobs(status="PENDING", dequeued_before=(now - _LONGEST_JOB).isoformat())
        return {name for name in stalled | {job.queue_name for job in endless} if name}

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


def _jobs(**filters: Any) -> list[WorkflowStatus]:
    return DBOS.list_workflows(load_input=False, load_output=False, **filters)


def _wake(queue_key: str) -> None:
    with suppress(dbos_errors.DBOSException):  # the queue has just stopped
        DBOS.wake_queue(queue_of(queue_key))
