"""`POST /github`, for GitHub's `deployment_status` webhooks."""

import hmac

from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from bot.changes.record import keep_deployments
from bot.clients.github.answers import DeploymentEvent
from bot.env import Env
from bot.http import Endpoint, read_body
from core.common.model import refusal

_MAX_BODY = 2**20


def github_webhook(env: Env) -> Endpoint:
    """GitHub cannot send BURNBOT_TOKEN. It signs the body instead."""

    async def endpoint(request: Request) -> Response:
        if not (secret := env.secrets.github_webhook_secret):
            raise HTTPException(403, "Set GITHUB_WEBHOOK_SECRET, and give the webhook the same secret.")
        body = await read_body(request, _MAX_BODY)
        signature = f"sha256={hmac.digest(secret.get_secret_value().encode(), body, 'sha256').hex()}"
        offered = request.headers.get("x-hub-signature-256", "")
        if not hmac.compare_digest(offered.encode(), signature.encode()):
            raise HTTPException(401, "The body was not signed with GITHUB_WEBHOOK_SECRET.")
        if "json" not in request.headers.get("content-type", ""):
            raise HTTPException(415, "Set the webhook's content type to application/json.")
        is_status = request.headers.get("x-github-event") == "deployment_status"
        return JSONResponse({"stored": await run_in_threadpool(_receive, env, body) if is_status else 0})

    return endpoint


def _receive(env: Env, body: bytes) -> int:
    try:
        event = DeploymentEvent.model_validate_json(body)
    except ValidationError as error:
        raise refusal(error, "Not a deployment_status webhook") from None
    status, run = event.status, event.workflow_run
    repo = event.repo.lower()
    services = [name for name, team in env.config.teams.items() if (team.repo or "").lower() == repo]
    # Actions queues every job, so its failure alone does not say that it ran.
    states = {status.state: status.created_at} | ({"queued": event.deployment.created_at} if run else {})
    job_name = (event.check_run and event.check_run.name) or ("" if run else None)
    deployment = event.deployment.replace(
        states=states,
        url=status.log_url or None,
        job_name=job_name,
        is_scheduled=bool(run and run.is_scheduled),
    )
    return keep_deployments(env, services, [deployment])
