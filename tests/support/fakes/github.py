"""A strict GitHub: it checks tokens, shas and limits, and refuses duplicate and empty pull requests."""

import re
from datetime import UTC, datetime, timedelta
from functools import cache
from urllib.parse import unquote

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.fakes.git import digest
from tests.support.fakes.github_repo import FREEZE_FILE, Repository, timestamp
from tests.support.fakes.github_routes import ROUTES, Refusal, need
from tests.support.fakes.server import FakeServer, Reply

APP_ID, INSTALLATION, APP_TOKEN = "4242", 7, "ghs_" + "i" * 36
PERMISSIONS = {"contents": "write", "pull_requests": "write", "issues": "write"}


@cache
def app_key():
    return rsa.generate_private_key(65537, 2048)


class FakeGitHub(FakeServer, Repository):
    token = "ghp_" + "t" * 36

    def __init__(self, repo="acme/deploy-policy"):
        FakeServer.__init__(self)
        Repository.__init__(self, repo, self.lock, {FREEZE_FILE: "frozen: []\n"})
        self.repos = {repo: self}
        self.quota_used = 0

    def join(self, stage):
        stage.config["github"] = {"repo": self.repo, "api_url": self.url}
        stage.secrets["github_token"] = self.token
        stage.restart()

    def add_repo(self, name):
        return self.repos.setdefault(name, Repository(name, self.lock, {"README.md": ""}))

    def app_secrets(self):
        pem = app_key().private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return {"github_app_id": APP_ID, "github_app_private_key": pem.decode()}

    def answer(self, request):
        try:
            body = self._route(request)
        except Refusal as refusal:
            return refusal.reply
        etag = f'W/"{digest(body)}"'
        if request.method == "GET" and request.headers.get("If-None-Match") == etag:
            return Reply(b"", 304, {"ETag": etag})
        self.quota_used += 1
        return Reply(body, 201 if request.method == "POST" else 200, {"ETag": etag})

    def _route(self, request):
        credential = request.headers.get("Authorization", "").partition(" ")[2]
        if request.path == f"/app/installations/{INSTALLATION}/access_tokens":
            _check_app(credential)
            return {"token": APP_TOKEN, "expires_at": timestamp(datetime.now(UTC) + timedelta(hours=1))}
        name, rest = need(re.fullmatch(r"/repos/([^/]+/[^/]+)(.*)", request.path)).groups()
        if rest == "/installation":
            _check_app(credential)
            return need(name in self.repos) and {"id": INSTALLATION, "permissions": PERMISSIONS}
        need(credential in (self.token, APP_TOKEN), 401, "Bad credentials")
        repo = need(self.repos.get(name))
        need(
            (request.method == "GET" or not repo.read_only)
            and not any(part in rest for part in repo.forbidden),
            403,
            "Resource not accessible by personal access token",
        )
        for pattern, handler in ROUTES:
            if match := re.fullmatch(pattern, f"{request.method} {rest}"):
                asked = request.query if request.method == "GET" else request.json()
                return handler(repo, asked, *map(unquote, match.groups()))
        raise Refusal(404, "Not Found")


def _check_app(credential):
    try:
        jwt.decode(credential, app_key().public_key(), ["RS256"], issuer=APP_ID)
    except jwt.PyJWTError:
        raise Refusal(401, "A JSON web token could not be decoded") from None
