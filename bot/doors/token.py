"""Who may use burnbot's own HTTP endpoints."""

import hmac
import ipaddress
from base64 import b64decode
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.requests import Request

from bot.env import Env


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def require_token(env: Env, request: Request) -> None:
    """Programs send it as a bearer token; browsers ask for it as a password, under any user name."""
    writing = request.method not in ("GET", "HEAD")
    if writing and "origin" in request.headers:
        raise HTTPException(403, "A web page may not post to burnbot.")
    if not (token := env.secrets.burnbot_token):
        # A web page can point a name of its own at loopback, and read what answers.
        if not writing and not is_loopback(request.url.hostname):
            raise HTTPException(403, "Use localhost, or set BURNBOT_TOKEN to reach burnbot by another name.")
        return
    scheme, _, credential = request.headers.get("authorization", "").partition(" ")
    offered = credential.strip().encode() if scheme.lower() == "bearer" else b""
    if scheme.lower() == "basic":
        with suppress(ValueError):
            offered = b64decode(credential).partition(b":")[2]
    if not hmac.compare_digest(offered, token.get_secret_value().encode()):
        challenge = {"WWW-Authenticate": "Bearer" if writing else 'Basic realm="burnbot"'}
        raise HTTPException(
            401, "Send BURNBOT_TOKEN as `Authorization: Bearer …`, or as the password.", challenge
        )
