"""Runs as people write them in JSON, whole or in part."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from core.agents.run import Run, kind_named, parse_ending, parse_name, parse_trait, storable
from core.agents.steps import read_calls, read_plan
from core.common.errors import Refused
from core.common.keys import respell
from core.common.times import parse_plausible_time

_PARSERS: dict[str, Callable[[Any], object]] = {
    "id": parse_name,
    "at": parse_plausible_time,
    "end": parse_ending,
    "reconciled": parse_ending,
    **dict.fromkeys(("version", "prompt_version", "model", "error", "tool"), parse_trait),
}
_FIELDS = frozenset({*_PARSERS, "kind", "planned", "ran"})
_ALIASES = {"plan": "planned", "agent_version": "version"}
_KEYS = _FIELDS | _ALIASES.keys()
_NEEDED = frozenset({"kind", "at", "end"})
_MOST_IGNORED = 10

Fields = dict[str, Any]  # of a run, as it is stored
_Record = tuple[str, Fields]  # its place in the file, and the fields that it gives
_Runs = dict[str, tuple[Fields, set[str]]]  # with one id, by kind: the fields, and which of them were given


@dataclass
class RecordReader:
    kinds: Collection[str]  # the configured ones
    key: bytes  # for the digests of arguments
    ignored: set[str] = field(default_factory=set)  # keys that were dropped, since they may hold prompts

    def read(self, where: str, written: dict[str, Any]) -> _Record:
        try:
            known = written if written.keys() <= _FIELDS else self._known(respell(written, _KEYS))
        except ValueError as error:
            raise Refused(f"{where}: {error}") from None
        fields: Fields = {}
        for name, value in ({"id": None} | known).items():
            # A null says nothing, so importing an old file again cannot undo a reconciliation.
            if (value is None or value is False or value == "") and name != "id":
                continue
            try:
                if parse := _PARSERS.get(name):
                    fields[name] = parse(value)
                elif name == "kind":
                    fields[name] = kind_named(kind := parse_name(value), self.kinds) or kind
                elif name == "planned":
                    fields |= read_plan(value).as_fields(self.key)
                else:
                    fields |= {"ran": read_calls(value, self.key), "compares_arguments": True}
            except ValueError as error:
                raise Refused(f"{where}: {name}: {error}") from None
        return where, fields

    def _known(self, written: dict[str, Any]) -> dict[str, Any]:
        fields = {_ALIASES.get(key, key): value for key, value in written.items()}
        for key in fields.keys() - _FIELDS:
            if (meant := _misspelt(key[:50])) and meant not in fields:
                raise ValueError(f"{key!r} is not a key of a run. Did you mean {meant!r}?")
            if len(self.ignored) < _MOST_IGNORED:
                self.ignored.add(storable(key[:50]))
            del fields[key]
        return fields


def fold(
    records: Sequence[_Record], find: Callable[[list[str]], Iterable[Run]]
) -> list[tuple[Fields, set[str]]]:
    """One `Update` for each run, as plain values. `find` gives the stored runs with some ids."""
    by_id: dict[str, _Runs] = defaultdict(dict)
    for run in find([fields["id"] for _, fields in records if not fields.keys() >= _NEEDED]):
        by_id[run.id][run.kind] = run.model_dump(mode="json"), set()
    # A reconciliation may come before its run, in a file that is sorted newest first.
    early = [(where, fields) for where, fields in records if not _apply(where, fields, by_id[fields["id"]])]
    for where, fields in early:
        if not _apply(where, fields, by_id[fields["id"]]):
            lacking = " and ".join(f"`{key}`" for key in sorted(_NEEDED - fields.keys()))
            raise Refused(
                f"{where}: there is no run {fields['id']!r} to update, and a new one needs {lacking}."
            )
    return [(fields, given) for runs in by_id.values() for fields, given in runs.values() if given]


def _apply(where: str, fields: Fields, runs: _Runs) -> bool:
    """Add a record to the run that it is about. False if there is none, and it is too little to be one."""
    if "kind" not in fields and len(runs) > 1:
        raise Refused(f"{where}: several kinds have a run {fields['id']!r}. Add `kind`.")
    if (kind := fields.get("kind") or next(iter(runs), "")) not in runs:
        if not fields.keys() >= _NEEDED:
            return False
        runs[kind] = {}, set()
    if "end" in fields:  # this also ends the wait for the run's trace
        fields = fields | {"open_until": None, "running": False}
    merged, given = runs[kind]
    merged.update(fields)
    given.update(fields)
    return True


@lru_cache(maxsize=1024)
def _misspelt(key: str) -> str | None:
    """Only keys whose absence would silently change the verdict."""
    return next(iter(get_close_matches(key.lower(), ("reconciled", "planned", "ran"), cutoff=0.85)), None)
