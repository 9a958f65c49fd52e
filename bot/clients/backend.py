"""An HTTP client for Prometheus or Alertmanager, as the settings describe it."""

import re
import ssl
import time
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import httpx
from pydantic import SecretStr

from bot.concurrency import begin
from bot.config.disk import read_bytes
from bot.config.settings import Backend
from core.common.errors import Refused, Unavailable
from core.common.masking import mask

_CONNECT_SECONDS = 3
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class _Client(httpx.Client):
    """Its timeout covers the whole answer. httpx's own starts again with each byte that arrives."""

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        timeout = request.extensions["timeout"]["read"]
        deadline, send = time.monotonic() + timeout, super().send

        options["stream"] = True

        def fetch() -> httpx.Response:
            response = send(request, **options)
            try:
                response.stream = _Until(response.stream, deadline)
                response.read()
            finally:
                response.close()
                # Its stream refers back to it, which would keep megabytes until the next garbage collection.
                response.stream = httpx.ByteStream(b"")
            return response

        try:
            return begin(fetch).result(timeout)
        except TimeoutError:
            raise httpx.ReadTimeout("timed out", request=request) from None


class _Until(httpx.SyncByteStream):
    """Stops reading an answer that nobody is waiting for any longer."""

    def __init__(self, stream: Any, deadline: float) -> None:
        self._stream, self._deadline = stream, deadline

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            if time.monotonic() > self._deadline:
                raise TimeoutError
            yield chunk

    def close(self) -> None:
        self._stream.close()


def connect(
    backend: Backend, token: SecretStr | None, password: SecretStr | None, timeout: float
) -> httpx.Client:
    bearer = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}
    ways = [name for name in ("username", "token_file", "sigv4_region") if getattr(backend, name)]
    if len(ways) > 1:
        raise Refused(f"`{ways[0]}` and `{ways[1]}` are two ways to log in to {backend.url}. Keep one.")
    auth: httpx.Auth | Callable[[httpx.Request], httpx.Request] | None = None
    if backend.username:
        auth = httpx.BasicAuth(backend.username, password.get_secret_value() if password else "")
    elif backend.token_file:
        auth = partial(_with_token, Path(backend.token_file))
    elif backend.sigv4_region:
        auth = _signer(backend.sigv4_region)
    # On one machine, compressing an answer takes longer than sending it.
    plain = {"Accept-Encoding": "identity"} if httpx.URL(backend.url).host in _LOOPBACK else {}
    return _Client(
        base_url=backend.url,
        headers=bearer | plain | backend.headers,
        params=backend.params,
        auth=auth,
        verify=_authorities(backend),
        timeout=httpx.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=32),
    )


def failure(name: str, error: httpx.HTTPError) -> Unavailable:
    if isinstance(error, httpx.TimeoutException):
        return Unavailable(f"{name} timed out.")
    message = re.sub(r"\[Errno -?\d+\] ", "", str(error)).rstrip(".") or type(error).__name__
    hint = " For a private CA, set `ca_file` (init: --ca-file)." if "CERTIFICATE_VERIFY" in message else ""
    return Unavailable(f"{name} could not be reached: {message}.{hint}")


def _with_token(file: Path, request: httpx.Request) -> httpx.Request:
    token = read_bytes(file).removeprefix(BOM_UTF8).strip()
    if not re.fullmatch(rb"[!-~]+", token):
        raise Refused(f"`token_file` {file} must hold a token, and nothing else.")
    if mask(text := token.decode()) == text:
        mask.add([text])
    request.headers["Authorization"] = f"Bearer {text}"
    return request


def _signer(region: str) -> Callable[[httpx.Request], httpx.Request]:
    """botocore finds the credentials where Amazon's own tools do, and renews those that expire."""
    try:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
        from botocore.session import Session
    except ImportError:
        raise Refused("`sigv4_region` needs botocore. In burnbot's checkout: pip install '.[aws]'") from None
    session = Session()

    def sign(request: httpx.Request) -> httpx.Request:
        try:
            if not (credentials := session.get_credentials()):
                raise NoCredentialsError
            keys = credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise Unavailable(f"A request could not be signed for AWS: {error}.") from None
        request.url = httpx.URL(str(request.url).replace("+", "%20"))  # as a signature spells a space
        signed = AWSRequest(request.method, str(request.url), data=request.content)
        SigV4Auth(keys, "aps", region).add_auth(signed)
        request.headers.update(dict(signed.headers))
        return request

    return sign


def _authorities(backend: Backend) -> ssl.SSLContext | bool:
    if not backend.ca_file:
        return True
    try:
        return ssl.create_default_context(cafile=backend.ca_file)
    except OSError as error:
        raise Refused(f"`ca_file` {backend.ca_file} cannot be read as PEM certificates: {error}") from None
