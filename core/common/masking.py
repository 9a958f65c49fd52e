"""Replaces secrets in text with `[secret]`.

Text is masked on its way into the database, and on its way out: as an error or a `Document` is built, and by
whatever prints, logs or sends it. A secret that has been cut, hashed or compressed can no longer be found, so
a feature cuts outside text with `excerpt`, and takes `Model.masked` before the other two.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar, cast
from urllib.parse import quote, quote_plus

T = TypeVar("T")
MASK = "[secret]"
_SHORTEST_SECRET = 6  # masking a shorter one would wreck ordinary words
_LONGEST_CACHED = 100  # labels are short, and repeat
_PEM = "[A-Z ]{0,20}PRIVATE KEY-----"
_URL_VALUE = r"(?!%5Bsecret%5D)[^\s&#\"'`<>\\|()\[\]{},;]"

# Each pattern runs only on text that contains its key, in any case. Finding the key is far quicker.
_SHAPES = {
    "xox": r"xox[abcdeprs](?:\.xox[bp])?-[\w-]{10,}",
    "xapp-": r"xapp-\d-[\w-]{10,}",
    "hooks.slack": r"(?<=hooks\.slack\.com/services/)[\w/]{20,}",
    "gh": r"gh[pousr]_[A-Za-z0-9]{20,}",
    "github_pat_": r"github_pat_\w{20,}",
    "glpat-": r"glpat-[\w-]{20,}",
    "glsa_": r"glsa_\w{30,}",
    "sk-ant-": r"sk-ant-(?:(?<![a-z]sk-ant-)|(?=[a-z]{3,5}\d\d-))[\w-]{10,}",  # but not risk-ant-detector
    "sk-": r"(?<![A-Za-z0-9])sk-(?:(?:proj|svcacct|admin)-[\w-]{20,}|[A-Za-z0-9]{32,})",
    "k_live_": r"[sr]k_live_[A-Za-z0-9]{16,}",
    "akia": r"AKIA[A-Z0-9]{16}",
    "asia": r"ASIA[A-Z0-9]{16}(?![A-Z0-9])",
    "aiza": r"AIza[\w-]{35}",
    "ya29.": r"ya29\.[\w.-]{20,}",
    "npm_": r"npm_[A-Za-z0-9]{36}",
    "eyj": r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    "private key": rf"-----BEGIN {_PEM}(?:[\w\s+/=\\:,]++|-(?!-))*+(?:-----END {_PEM})?",
    "bearer ": r"(?<=(?i:bearer) )[\w.~+/=-]{20,}",
    "basic ": r"(?<=(?i:authorization: basic) )[\w+/=]{8,}",
    # A user and password in an address, but not a host and port, or an image and tag.
    "@": r"(?<=://)[^\s:/@\"]{0,100}:(?!\d+[|?#])[^\s/@\"]{1,200}(?=@(?!sha256:))",
    # A parameter such as access_token=…, in a plain address or an encoded one.
    **{
        name + equals: rf"(?<=(?i:{name}{equals})){_URL_VALUE}{{6,}}"
        for name in ("token", "secret", "password", "apikey", "api_key", "api-key", "signature")
        for equals in ("=", "%3d")
    },
    # These are ordinary words too, as in ?key=PAY-12, so their values must be long.
    **{name: rf"(?<=[?&;](?i:{name})){_URL_VALUE}{{16,}}" for name in ("key=", "sig=", "auth=")},
}
# Looking for one rare character of a key is quicker still, and rules most keys out.
_RAREST_FIRST = "%=@jzxqkyb g"
_PATTERNS = [
    (next((sign for sign in _RAREST_FIRST if sign in keyword), ""), keyword, re.compile(shape))
    for keyword, shape in _SHAPES.items()
]


class Masker:
    """Masks secrets of well-known shapes, and the exact values that it has been given."""

    def __init__(self, own_secrets: Iterable[str] = ()) -> None:
        self._own_secrets: set[str] = set()
        self._mask_short_text = lru_cache(4096)(self._mask_text)
        self.add(own_secrets)

    def add(self, secrets: Iterable[str]) -> None:
        # Branches, freeze entries and Slack metadata carry burnbot's name, so that is never masked.
        maskable = {secret for secret in secrets if len(secret) >= _SHORTEST_SECRET} - {"burnbot"}
        spellings = {spell(secret) for secret in maskable for spell in (str, quote, quote_plus, _as_in_json)}
        own_secrets = self._own_secrets | spellings
        # MASK is matched too, or a password of "secret" would be found again inside it.
        longest_first = sorted({MASK, *own_secrets}, key=len, reverse=True)
        self._own_pattern = re.compile("|".join(map(_exactly, longest_first)))
        self._own_secrets = own_secrets
        self._mask_short_text.cache_clear()

    def __call__(self, value: T) -> T:
        """A string, or JSON with strings anywhere in it."""
        return cast("T", self._mask(value))

    def _mask(self, value: Any) -> Any:
        match value:
            case str():
                is_short = len(value) < _LONGEST_CACHED
                return self._mask_short_text(value) if is_short else self._mask_text(value)
            case dict():
                return {self._mask(key): self._mask(item) for key, item in value.items()}
            case list():
                return [self._mask(item) for item in value]
            case tuple():
                return tuple(self._mask(item) for item in value)
            case _:
                return value

    def _mask_text(self, text: str) -> str:
        masked = text.replace("\0", "")  # PostgreSQL cannot hold a NUL
        lower_case = masked.lower()
        if any(secret in masked for secret in self._own_secrets):
            masked = self._own_pattern.sub(MASK, masked)
        for sign, keyword, pattern in _PATTERNS:
            if sign in lower_case and keyword in lower_case:
                masked = pattern.sub(MASK, masked)
        if masked != text and text.startswith(("{", "[")):
            # JSON is masked string by string, since a match could take in a quote's backslash or a number.
            with suppress(ValueError, RecursionError):
                return json.dumps(self._mask(json.loads(text))) + text[len(text.rstrip()) :]
        return masked


def _as_in_json(secret: str) -> str:
    return json.dumps(secret)[1:-1]


def _exactly(secret: str) -> str:
    """A secret that is all digits does not match inside a longer number, or a time's fraction."""
    return rf"(?<![\d.]){secret}(?!\d)" if secret.isdigit() else re.escape(secret)


# One for the process, as its secrets are. Building an `Env` adds that environment's secrets to it.
mask = Masker()


def excerpt(text: str, length: int = 300) -> str:
    """The start of outside text, with no part of a secret at its end."""
    return mask(text).strip()[:length].rstrip()
