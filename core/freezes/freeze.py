"""The freeze file, and what it says about a service. Pydantic stays out, so that the gate starts at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

from core.common.errors import Refused, refusing
from core.common.keys import respell
from core.common.times import parse_day
from core.common.yaml import Yaml, read_yaml

PATH = ".deploy-policy/freeze.yaml"
EMPTY = "frozen: []\n"
KEYS = ("app", "reason", "until", "proposed_by")


@dataclass(frozen=True)
class Freeze:
    app: str
    until: date
    reason: str = ""
    proposed_by: str = ""

    def holds(self, now: datetime) -> bool:
        return now.astimezone(UTC).date() <= self.until


def parse(text: str | bytes, source: str = PATH) -> list[Freeze]:
    """Anything doubtful is refused, since a freeze that is misread lets a deploy through."""
    file = read_yaml(text.encode() if isinstance(text, str) else text, source)
    top = _respelled(file.value, ("frozen", *KEYS), source)
    if "frozen" not in top:
        raise Refused(f"{source} has no `frozen:` list. With nothing frozen, it should read `frozen: []`.")
    key = list(file.value)[list(top).index("frozen")]
    if not isinstance(entries := top["frozen"], list | None) or "app" in top:
        raise Refused(f"{file.where([key])}: expected a list under `frozen:`, each entry starting `- app:`.")
    return [_entry(entry, file, (key, n)) for n, entry in enumerate(entries or [])]


def latest(freezes: Iterable[Freeze]) -> dict[str, Freeze]:
    """Each app's longest-lasting entry."""
    return {freeze.app: freeze for freeze in sorted(freezes, key=lambda freeze: freeze.until)}


def holding(freezes: Iterable[Freeze], app: str, now: datetime) -> Freeze | None:
    freeze = latest(freezes).get(app)
    return freeze if freeze and freeze.holds(now) else None


def _entry(typed: object, file: Yaml, path: tuple[str, int]) -> Freeze:
    entry = _respelled(typed, KEYS, file.where(path))
    for key in KEYS:
        if not isinstance(entry.get(key), str | None):
            raise Refused(f"{file.where([*path, key])}: `{key}` should be one piece of text.")
    app, reason, until, proposed_by = ((entry.get(key) or "").strip() for key in KEYS)
    if not (app and until):
        raise Refused(
            f"{file.where(path)}: this entry has no `{'until' if app else 'app'}`. "
            "Each needs `app: NAME` and `until: YYYY-MM-DD`."
        )
    with refusing(f"{file.where([*path, 'until'])}: until"):
        return Freeze(app, parse_day(until), reason, proposed_by)


def _respelled(value: object, keys: tuple[str, ...], where: str) -> dict[str, Any]:
    with refusing(where):
        return respell(value, keys) if isinstance(value, dict) else {}
