"""`/watch/SERVICE`, for pipelines, Argo Rollouts and Flagger."""

from typing import get_args

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from bot.env import Env
from bot.http import Endpoint, MaskedJson, require_token
from bot.watch.queries import judge_latest
from bot.watch.views import report
from core.changes.judgement import Answer
from core.common.errors import Refused


def watch(env: Env) -> Endpoint:
    """Flagger can only POST, and reads only the status. So `expect` makes any other verdict a 409."""

    async def endpoint(request: Request) -> Response:
        require_token(env, request, also=env.secrets.burnbot_watch_token)
        version = request.query_params.get("version", "").strip()[:200]
        expected = request.query_params.get("expect", "ok" if request.method == "POST" else None)
        if expected not in (None, *get_args(Answer)):
            raise Refused(f"`expect` is one of {', '.join(get_args(Answer))}.")
        judgement = await run_in_threadpool(judge_latest, env, request.path_params["service"], version)
        status = 200 if expected in (None, judgement.verdict) else 409
        return MaskedJson(report(judgement, version), status)

    return endpoint
