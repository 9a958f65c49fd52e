"""Starts what `app.py` lists: the HTTP routes, the jobs and the schedules."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, timedelta
from threading import Thread

from apscheduler.schedulers.background import BackgroundScheduler
from sqlalchemy.exc import SQLAlchemyError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute

from bot import app, metrics, tuning, upkeep
from bot.dashboard import routes as dashboard_routes
from bot.db import database
from bot.env import Env
from bot.health import Health
from bot.jobs.queue import HEARTBEAT, Queue
from bot.slack import connect, outbox
from core.common.errors import Refused, Unavailable

log = logging.getLogger(__name__)


def http_app(env: Env) -> Starlette:
    """The HTTP side, with nothing running behind it."""
    env.card_sections = app.CARD_SECTIONS
    routes: list[BaseRoute] = [*app.routes(env)]
    if env.slack and env.secrets.slack_signing_secret:
        routes.append(connect.http_route(app.SLACK.build(env)))

    def refuse(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            if error.status_code == 404 and "text/html" in request.headers.get("accept", ""):
                return dashboard_routes.not_found(env, request)
            return JSONResponse({"error": error.detail}, error.status_code, error.headers)
        if isinstance(error, Refused):
            return JSONResponse({"error": str(error)}, 400)
        log.warning("Could not take a request: %s", error)
        if request.method == "POST":
            metrics.FAILED_POSTS.inc()
        return JSONResponse(
            {"error": "burnbot cannot do that just now. Try again."}, 503, {"Retry-After": "1"}
        )

    known = (HTTPException, Refused, Unavailable, SQLAlchemyError)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(known, refuse))


@contextmanager
def working(env: Env, stop_timeout: timedelta) -> Iterator[Starlette]:
    """The whole bot. Jobs, schedules and Slack's socket run until the block ends.

    A job that outlasts `stop_timeout` runs on without its queue, so the caller must then end the process.
    """
    with ExitStack() as running:
        running.enter_context(database.one_server_only(env.db))
        env.jobs = queue = Queue(env, app.JOBS, upkeep.SWEPT, upkeep.give_up)
        http = http_app(env)
        http.router.routes += Health(env, queue.stored).routes()
        upkeep.resume(env)
        queue.start()
        running.callback(queue.stop, stop_timeout)
        running.callback(_schedule(env, queue).shutdown, wait=False)
        Thread(target=dashboard_routes.warm, args=[env], daemon=True).start()
        if env.slack and (token := env.secrets.slack_app_token):
            running.enter_context(connect.socket(app.SLACK.build(env), token.get_secret_value()))
        yield http


def missing(env: Env) -> Iterator[str]:
    """A warning for each service that is not set up, saying which features are off."""
    config, secrets = env.config, env.secrets
    if not secrets.slack_bot_token:
        yield "No SLACK_BOT_TOKEN: nothing is posted. Incidents are on the dashboard."
    else:
        if not (secrets.slack_app_token or secrets.slack_signing_secret):
            yield "No SLACK_APP_TOKEN or SLACK_SIGNING_SECRET: commands and buttons will do nothing."
        services = config.service_names
        if no_channel := sorted(name for name in services if not outbox.channel_of(env, name)):
            yield f"No channel for {', '.join(no_channel[:5])}: set slack.shadow_channel, or go live."
    if not env.github:
        yield "No github.repo with GITHUB_TOKEN or a GitHub App: no freeze pull requests or tickets."
    if not secrets.anthropic_api_key:
        yield "No ANTHROPIC_API_KEY: cards come without Claude's explanation."


def _schedule(env: Env, queue: Queue) -> BackgroundScheduler:
    scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True})
    at_once = {"trigger": "interval", "next_run_time": env.now()}
    for function, every in app.SCHEDULES.items():
        scheduler.add_job(queue.tick, args=[function, every], seconds=every.total_seconds(), **at_once)
    # These only read and enqueue, so each replica does its own.
    scheduler.add_job(upkeep.sweep, args=[env], seconds=1, **at_once)
    scheduler.add_job(queue.beat, seconds=HEARTBEAT.total_seconds(), **at_once)
    scheduler.add_job(queue.stored.prune, "interval", minutes=5)
    scheduler.add_job(tuning.return_freed_memory, "interval", seconds=10)
    scheduler.start()
    return scheduler
