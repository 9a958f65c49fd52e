"""`GET /healthz` and `GET /metrics`."""

import asyncio
from concurrent.futures import Future

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from sqlalchemy.exc import SQLAlchemyError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from bot import metrics
from bot.concurrency import begin
from bot.db import dead_letters, replicas
from bot.env import Env
from bot.http import require_token
from bot.incidents.store import alerts
from bot.jobs.store import STUCK_AFTER, StoredJobs
from bot.slack import store as messages
from core.common.model import DAY

_TIMEOUT_SECONDS = 4


class Health:
    """Checks run on their own thread, since webhooks that wait for a locked database fill the pool."""

    def __init__(self, env: Env, jobs: StoredJobs) -> None:
        self._env = env
        self._jobs = jobs
        self._check: Future[list[str] | None] | None = None

    def routes(self) -> list[Route]:
        return [Route("/healthz", self._healthz), Route("/metrics", self._metrics)]

    async def _healthz(self, _: Request) -> Response:
        stuck = await self._stuck_queues()
        if stuck is None:
            raise HTTPException(503, "The database does not take writes, so alerts cannot be stored.")
        if stuck:
            raise HTTPException(503, f"Workers are stuck: {', '.join(stuck)}.")
        return JSONResponse({"ok": True})

    async def _metrics(self, request: Request) -> Response:
        require_token(self._env, request)
        stuck = await self._stuck_queues()
        metrics.DATABASE_WRITABLE.set(stuck is not None)
        metrics.STUCK.set(len(stuck or ()))
        await run_in_threadpool(self._measure_backlogs)
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    async def _stuck_queues(self) -> list[str] | None:
        """None if the database fails, or does not answer in time. Requests share a check that is running."""
        if not self._check or self._check.done():
            self._check = begin(self._write_and_find_stuck_queues)
        done, _ = await asyncio.wait([asyncio.wrap_future(self._check)], timeout=_TIMEOUT_SECONDS)
        return done.pop().result() if done else None

    def _write_and_find_stuck_queues(self) -> list[str] | None:
        db, now = self._env.db, self._env.now()
        try:
            replicas.try_a_write(db, now)
            stuck = self._jobs.stuck()
            if now - (alerts.unread_since(db) or now) > STUCK_AFTER:
                stuck.add("intake")
        except SQLAlchemyError:
            return None
        return sorted(stuck)

    def _measure_backlogs(self) -> None:
        db, now = self._env.db, self._env.now()
        for name, depth in self._jobs.depths().items():
            metrics.QUEUE_DEPTH.labels(name).set(depth)
        metrics.UNSENT.set(messages.waiting(db))
        metrics.UNPOSTED_FOR.set((now - (messages.unposted_since(db) or now)).total_seconds())
        metrics.DEAD_LETTERS.set(dead_letters.count_since(db, now - DAY))
