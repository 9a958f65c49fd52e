"""Hold a model's prose to the evidence that it was shown. A quantity must match one of its own kind."""

import re
from collections.abc import Sequence

from core.claude.claims import Claim, Kind, claims, plain

# How far off a round figure ("5,000") or a hedged one ("about 25") may be.
_ROUND, _HEDGED = 0.06, 0.12
_COULD_MEAN: dict[Kind, tuple[Kind, ...]] = {
    "count": ("count", "number"),
    "number": ("count", "number", "multiple"),
    "status": ("status",),
}
_TERMS = {"4xx", "5xx", "and/or", "n/a"}
_CALLED = re.compile(r"\bthe ([a-z]+)(?<!ing)(?<!ed)(?<!st)(?<!y)(?<!al)(?<!ic) (?:route|endpoint)\b")
_ADJECTIVES = {
    "same", "other", "one", "single", "bad", "broken", "main", "new", "top", "whole", "entire", "slow", "hot",
    "culprit", "problem", "suspect", "dominant", "relevant", "responsible", "sole", "lone", "exact", "http",
}  # fmt: skip


def unsupported(prose: str, evidence: str) -> tuple[str, ...]:
    """The numbers, times, routes and versions in `prose` that `evidence` does not bear out."""
    shown, facts = plain(evidence), list(claims(evidence))
    found = [claim.text for claim in claims(prose) if claim not in facts and not _holds(claim, facts, shown)]
    routes = [m for m in _CALLED.finditer(plain(prose)) if m[1] not in _ADJECTIVES]
    return tuple(dict.fromkeys([*found, *(m[0] for m in routes if m[1].removesuffix("s") not in shown)]))


def _holds(claim: Claim, facts: Sequence[Claim], shown: str) -> bool:
    def values(*kinds: Kind) -> list[float]:
        return [fact.value for fact in facts if fact.kind in kinds]

    match claim.kind:
        case "name":
            return claim.text in _TERMS or _named(claim.text, shown)
        case "clock":
            return any(abs(claim.value - minute) <= 1 for minute in values("clock"))
        case "date" | "status":
            return claim.value in values(claim.kind)
        case "count" | "number" if claim.value in values("status") and not claim.hedge:
            return True  # "500 errors"
        case "number" if "." in claim.text and re.search(rf"\bv{re.escape(claim.text)}\b", shown):
            return True  # "2.41"
        case "number" if "." in claim.text and any(_rounds(share / 100, claim) for share in values("share")):
            return True
    return any(_rounds(value, claim) for value in values(*_COULD_MEAN.get(claim.kind, (claim.kind,))))


def _rounds(value: float, claim: Claim) -> bool:
    off = value - claim.value
    if abs(off) <= min(claim.last_digit / 2, 0.34 * claim.value) * (1 + 1e-9):
        return True
    if claim.hedge == "about":
        return abs(off) <= _HEDGED * value
    if claim.hedge:
        slack = max(min(claim.last_digit, claim.value / 2), _HEDGED * value)
        return 0 <= (off if claim.hedge == "over" else -off) <= slack
    written = str(round(claim.value / claim.last_digit))
    step = claim.last_digit * 10 ** (len(written) - len(written.rstrip("0")))
    return bool(abs(off) <= min(step / 2, _ROUND * value))


def _named(name: str, shown: str) -> bool:
    """Whole parts of a name will do: v2.41 for v2.41.0, /payment for /api/v1/payment, or a short hash."""
    if len(parts := re.split(r"[=@]|:(?=/\w)", name)) > 1:  # "status=500", "checkout-api@v2.41.0"
        return all(_named(part, shown) or f'"{part}"' in shown or f"status {part}" in shown for part in parts)
    if re.fullmatch(r"[a-z-]+/[a-z-]+", name):  # "page/ticket"
        return all(word in shown for word in name.split("/"))
    if re.fullmatch(r"[0-9a-f]{7,}", name):
        return name in shown
    if version := re.fullmatch(r"v?(\d.*)", name):
        before = r"(?<![\w.])v?" if "." in name else r"(?:(?<![\w.])v|(?<=version[ =]))"
        return bool(re.search(rf"{before}{re.escape(version[1])}(?!\w)", shown))
    start = "" if name.startswith("/") else r"(?<!\w)"
    return bool(re.search(rf"{start}{re.escape(name)}(?![\w-])", shown))
