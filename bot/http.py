"""Who may use burnbot's own HTTP endpoints, and how much they may send."""

import asyncio
import gzip
import hmac
import io
import ipaddress
import zlib
from base64 import b64decode
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from pydantic import SecretStr
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from bot.env import Env
from core.common.masking import mask

MAX_BODY = 16 * 2**20
# Parsed, a JSON value takes 100 bytes or more, however short it is. So their number has a limit too.
MAX_VALUES = 500_000

Endpoint = Callable[[Request], Awaitable[Response]]


class MaskedJson(JSONResponse):
    def render(self, content: object) -> bytes:
        return super().render(mask(content))


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def require_token(env: Env, request: Request, also: SecretStr | None = None) -> None:
    """Programs send it as a bearer token; browsers ask for it as a password, under any user name.

    `also` is a token that opens only this endpoint.
    """
    writing = request.method not in ("GET", "HEAD")
    if writing and "origin" in request.headers:
        raise HTTPException(403, "A web page may not post to burnbot.")
    if not (token := env.secrets.burnbot_token):
        # DNS rebinding: a web page can point its own host name at loopback, and read the answers.
        if not writing and not is_loopback(request.url.hostname):
            raise HTTPException(403, "Use localhost, or set BURNBOT_TOKEN to reach burnbot by another name.")
        return
    scheme, _, credential = request.headers.get("authorization", "").partition(" ")
    offered = credential.strip().encode() if scheme.lower() == "bearer" else b""
    if scheme.lower() == "basic":
        with suppress(ValueError):
            offered = b64decode(credential).partition(b":")[2]
    accepted = (secret.get_secret_value().encode() for secret in (token, also) if secret)
    if not any(hmac.compare_digest(offered, secret) for secret in accepted):
        challenge = {"WWW-Authenticate": "Bearer" if writing else 'Basic realm="burnbot"'}
        raise HTTPException(
            401, "Send BURNBOT_TOKEN as `Authorization: Bearer …`, or as the password.", challenge
        )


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


async def read_authorized(env: Env, request: Request, most_values: int = MAX_VALUES) -> bytes:
    require_token(env, request)
    body = await read_body(request)
    if sum(map(body.count, b",[{")) > most_values:
        raise HTTPException(413, f"The body is over the limit of {most_values:,} values. Split it up.")
    return body


def json_endpoint(
    env: Env, receive: Callable[[Env, bytes], object], most_values: int = MAX_VALUES
) -> Endpoint:
    """Hands the body to `receive`, and answers with what that returns."""

    async def endpoint(request: Request) -> Response:
        receipt = await run_in_threadpool(receive, env, await read_authorized(env, request, most_values))
        return MaskedJson(receipt)

    return endpoint


def batching_endpoint(env: Env, receive: Callable[[Env, Sequence[bytes]], Sequence[object]]) -> Endpoint:
    """Bodies that arrive while `receive` is busy go to it together next, and so share one commit.

    It returns a receipt for each body, or the error to answer with.
    """
    waiting: list[tuple[bytes, asyncio.Future[object]]] = []
    turn = asyncio.Lock()

    async def receive_waiting() -> None:
        bodies, receipts = zip(*waiting, strict=True)
        waiting.clear()
        try:
            results = await run_in_threadpool(receive, env, bodies)
        except Exception as error:
            results = [error] * len(bodies)
        for receipt, result in zip(receipts, results, strict=True):
            receipt.set_result(result)

    async def endpoint(request: Request) -> Response:
        body, receipt = await read_authorized(env, request), asyncio.Future[object]()
        waiting.append((body, receipt))
        async with turn:
            if not receipt.done():
                await receive_waiting()
        if isinstance(result := receipt.result(), Exception):
            raise result
        return MaskedJson(result)

    return endpoint
