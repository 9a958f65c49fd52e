"""Requests to GitHub: signed, masked, conditional, never retried, and their failures told apart."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Annotated, Any, TypeVar

import httpx
import jwt
from pydantic import BeforeValidator, TypeAdapter, ValidationError

from bot.clients.backend import failure
from bot.clients.github.answers import Installation, Problem, Token
from bot.config.settings import Secrets
from core.common.errors import Refused, Unavailable
from core.common.masking import excerpt, mask

T = TypeVar("T")
_PAGE = 100
_MOST_PAGES = 20
_TIMEOUT_SECONDS = 10
_CACHED_ANSWERS = 4096
_CLOCK_SKEW_SECONDS = 60
_JWT_SECONDS = 300
_ADVICE = {
    401: "Check GITHUB_TOKEN, or the GitHub App's id and key.",
    403: "Give the token or App write access to contents, pull requests and issues, "
    "and read access to actions, commit statuses and deployments.",
    404: "Check the name, and that the token or App has been given this repository.",
}
_adapter = cache(TypeAdapter)


class GitHubRefused(Refused):
    def __init__(self, repo: str, status: int, reason: str) -> None:
        super().__init__(f"GitHub refused ({repo}, {status}): {reason}. {_ADVICE.get(status, '')}".strip())
        self.status = status


@dataclass
class _Cached:
    """The last answer to a GET, with its ETag. A 304 does not count against the rate limit."""

    tagged: tuple[str, Any] | None = None


class Session:
    """The connections, installation tokens and cached answers that every repository and thread shares."""

    def __init__(self, url: str, secrets: Secrets) -> None:
        headers = {"Accept": "application/vnd.github+json", "User-Agent": "burnbot"}
        self._http = httpx.Client(base_url=url, headers=headers, timeout=_TIMEOUT_SECONDS)
        self._secrets = secrets
        self._tokens: dict[str, Token] = {}  # by owner: an App is installed once on each account
        self._signing_in = threading.Lock()
        self._cached: Callable[..., _Cached] = lru_cache(_CACHED_ANSWERS)(lambda shape, url: _Cached())

    def call(self, shape: type[T], repo: str, verb: str, path: str, body: object = None) -> T:
        url = f"/repos/{repo}{path}"
        cached = self._cached(shape, url) if verb == "GET" else _Cached()
        etag, answer = cached.tagged or (None, None)
        response = self._request(repo, self._token(repo), verb, url, body, etag)
        if not etag or response.status_code != httpx.codes.NOT_MODIFIED:
            answer = _parse(shape, response)
            cached.tagged = (etag, answer) if (etag := response.headers.get("ETag")) else None
        return answer  # type: ignore[return-value]

    def _token(self, repo: str) -> str:
        if self._secrets.github_token:
            return self._secrets.github_token.get_secret_value()
        with self._signing_in:
            token = self._tokens.get(_owner(repo))
            if not token or token.expires_at.timestamp() < time.time() + _CLOCK_SKEW_SECONDS:
                app = self._app_jwt()
                installed = _parse(
                    Installation, self._request(repo, app, "GET", f"/repos/{repo}/installation")
                )
                issued = self._request(repo, app, "POST", f"/app/installations/{installed.id}/access_tokens")
                token = self._tokens[_owner(repo)] = _parse(Token, issued)
            return token.token

    def _app_jwt(self) -> str:
        app_id, key = self._secrets.github_app_id, self._secrets.github_app_private_key
        if not (app_id and key):
            raise Refused("Set GITHUB_TOKEN, or both GITHUB_APP_ID and GITHUB_APP_PRIVATE_KEY.")
        issued_at = int(time.time()) - _CLOCK_SKEW_SECONDS
        claims = {"iss": app_id, "iat": issued_at, "exp": issued_at + _JWT_SECONDS}
        try:
            # Many secret stores hold a key on one line, with its line breaks written as \n.
            return jwt.encode(claims, key.get_secret_value().replace("\\n", "\n"), "RS256")
        except (jwt.PyJWTError, ValueError):
            raise Refused("GITHUB_APP_PRIVATE_KEY is not a key. Set it to the .pem file's text.") from None

    def _request(
        self, repo: str, token: str, verb: str, url: str, body: object = None, etag: str | None = None
    ) -> httpx.Response:
        headers = {"Authorization": f"Bearer {token}"} | ({"If-None-Match": etag} if etag else {})
        try:
            response = self._http.request(
                verb, url, json=body, headers=headers, follow_redirects=verb == "GET"
            )
        except httpx.HTTPError as error:
            raise failure("GitHub", error) from None
        if response.is_success or response.status_code == httpx.codes.NOT_MODIFIED:
            return response
        if response.status_code in (401, 403):
            self._tokens.pop(_owner(repo), None)  # a new token has any permissions granted since
        raise _error(repo, response)


class Api:
    """Requests about one repository."""

    def __init__(self, session: Session, repo: str) -> None:
        self._session, self._repo = session, repo

    def get(self, shape: type[T], path: str, /, **query: str | int | None) -> T:
        given = httpx.QueryParams({name: value for name, value in query.items() if value is not None})
        return self._session.call(shape, self._repo, "GET", f"{path}?{given}" if given else path)

    def find(self, shape: type[T], path: str, missing: int = 404, /, **query: str | int | None) -> T | None:
        """As `get`, but None if GitHub answers with the status `missing`."""
        try:
            return self.get(shape, path, **query)
        except GitHubRefused as refusal:
            if refusal.status != missing:
                raise
            return None

    def pages(self, shape: type[T], path: str, **query: str) -> Iterator[T]:
        listing: Any = Annotated[list[shape], BeforeValidator(_unwrapped)]  # type: ignore[valid-type]
        for page in range(1, _MOST_PAGES + 1):
            items = self.get(listing, path, per_page=_PAGE, page=page, **query)
            yield from items
            if len(items) < _PAGE:
                return

    def send(self, shape: type[T], verb: str, path: str, content: str | None = None, **body: object) -> T:
        """`content` is a file in base64, which masking could only corrupt."""
        masked = mask({key: value for key, value in body.items() if value is not None})
        file = {} if content is None else {"content": content}
        return self._session.call(shape, self._repo, verb, path, masked | file)


def _owner(repo: str) -> str:
    return repo.partition("/")[0].lower()


def _unwrapped(listing: object) -> object:
    """Check runs, workflow runs and jobs are listed in an object, beside their count."""
    if isinstance(listing, dict):
        return next((value for value in listing.values() if isinstance(value, list)), None)
    return listing


def _parse(shape: type[T], response: httpx.Response) -> T:
    try:
        return _adapter(shape).validate_json(response.content)  # type: ignore[arg-type, no-any-return]
    except ValidationError:
        raise Unavailable("GitHub gave no usable answer.") from None


def _error(repo: str, response: httpx.Response) -> Exception:
    status, headers, reason = response.status_code, response.headers, "no reason given"
    with suppress(ValidationError):
        reason = str(Problem.model_validate_json(response.content))
    spent = headers.get("x-ratelimit-remaining") == "0"
    if status == 429 or (status == 403 and (spent or "retry-after" in headers or "rate limit" in reason)):
        after, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
        wait = max(1, int(reset) - time.time()) if spent and reset.isdigit() else 60
        return Unavailable("GitHub is rate limiting burnbot.", int(after) if after.isdigit() else wait)
    if status >= 500 or status == 408:
        return Unavailable(f"GitHub failed with {status}.")
    return GitHubRefused(repo, status, excerpt(" ".join(reason.split())).rstrip("."))
