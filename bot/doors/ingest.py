"""Where other programs send alerts, deploys, runs and traces."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from bot.doors.token import require_token
from bot.env import Env
from bot.flows import alerts, deploys, overrides, runs, traces

MAX_BODY = 16 * 2**20
# Parsed, a JSON value takes 100 bytes or more, however short it is. So their number has a limit too.
MAX_VALUES, MAX_RUN_VALUES, MAX_OVERRIDE_VALUES = 500_000, 2_000_000, 10_000


def routes(env: Env) -> list[Route]:
    async def read(request: Request, most_values: int) -> bytes:
        require_token(env, request)
        body = await read_body(request)
        if sum(map(body.count, b",[{")) > most_values:
            raise HTTPException(413, f"The body is over the limit of {most_values:,} values. Split it up.")
        return body

    def storing(flow: Callable[[Env, bytes], object], most: int) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            receipt = await run_in_threadpool(flow, env, await read(request, most))
            return JSONResponse(env.secrets.mask(receipt))

        return endpoint

    waiting: list[tuple[bytes, Future[int]]] = []
    turn = asyncio.Lock()

    async def take_alerts(request: Request) -> Response:
        """Webhooks that arrive while one is being stored are stored together next, for one commit."""
        body, stored = await read(request, MAX_VALUES), Future[int]()
        waiting.append((body, stored))
        async with turn:
            if not stored.done():
                batch, waiting[:] = waiting[:], []
                await run_in_threadpool(_store_together, env, batch)
        return JSONResponse({"stored": stored.result(timeout=0)})

    async def take_runs(request: Request) -> Response:
        receipt = await run_in_threadpool(runs.receive, env, await read(request, MAX_RUN_VALUES))
        return JSONResponse(env.secrets.mask(receipt.model_dump()))

    async def take_traces(request: Request) -> Response:
        body = await read(request, MAX_RUN_VALUES)
        reply = await run_in_threadpool(traces.receive, env, body, request.headers.get("content-type", ""))
        return Response(reply.body, reply.status, media_type=reply.content_type)

    return [
        Route("/alerts", take_alerts, methods=["POST"]),
        Route("/deploys", storing(deploys.record, MAX_VALUES), methods=["POST"]),
        Route("/overrides", storing(overrides.receive, MAX_OVERRIDE_VALUES), methods=["POST"]),
        Route("/runs", take_runs, methods=["POST"]),
        Route("/v1/traces", take_traces, methods=["POST"]),
    ]


def _store_together(env: Env, batch: Sequence[tuple[bytes, Future[int]]]) -> None:
    outcomes: Sequence[int | Exception]
    try:
        outcomes = alerts.receive(env, [body for body, _ in batch])
    except Exception as error:
        outcomes = [error] * len(batch)
    for (_, stored), outcome in zip(batch, outcomes, strict=True):
        if isinstance(outcome, Exception):
            stored.set_exception(outcome)
        else:
            stored.set_result(outcome)


async def read_body(request: Request, limit: int = MAX_BODY) -> bytes:
    too_large = HTTPException(413, f"The body is over the limit of {limit // 2**20} MB, once decompressed.")
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(415, f"Content-Encoding must be gzip or absent, not {encoding[:40]}.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    if encoding == "identity":
        return bytes(body)
    try:
        unpacked = await run_in_threadpool(gzip.GzipFile(fileobj=io.BytesIO(body)).read, limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise HTTPException(400, f"The body is not valid gzip: {error}") from None
    if len(unpacked) > limit:
        raise too_large
    return unpacked
