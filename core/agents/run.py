"""One run of an agent. There is no field that a prompt, a reply or an argument's value could go in."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import AwareDatetime, BeforeValidator, PlainSerializer, PlainValidator

from core.agents.arguments import Arguments
from core.common.masking import mask
from core.common.model import Model, Moment

MAX_STEPS = 20_000
MAX_NAME = 200
MAX_TRAIT = 100

Ending = Literal["DONE", "FAILED", "RETRIED", "TIMED_OUT"]
Outcome = Literal[Ending, "RECONCILED", "RUNNING"]
ENDINGS: tuple[Ending, ...] = get_args(Ending)
MISSES: tuple[Outcome, ...] = ("FAILED", "RETRIED", "TIMED_OUT")

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class Call(NamedTuple):
    tool: str
    error: bool = False
    digests: Arguments | None = None  # None when its arguments were not recorded
    builtin: bool = False  # a framework's own step, such as a handoff


def kind_named(name: str, kinds: Collection[str]) -> str | None:
    """Frameworks want identifiers, so `Nightly_Report` is the configured `nightly-report`."""
    if name in kinds:
        return name
    return next((kind for kind in kinds if plain_name(kind) == plain_name(name)), None)


def plain_name(name: str) -> str:
    return name.lower().replace("_", "-").replace(" ", "-")


def storable(text: str) -> str:
    return text if text.isprintable() else _UNSTORABLE.sub("\ufffd", text)


def parse_name(value: object) -> str:
    name = value.strip() if isinstance(value, str) else str(value) if type(value) is int else ""
    if not 0 < len(name) <= MAX_NAME:
        raise ValueError(f"expected a name of 1 to {MAX_NAME} characters")
    return storable(name)


@lru_cache(maxsize=4096)  # many runs name the same few tools
def named_call(tool: str) -> Call:
    return Call(parse_name(tool))


def parse_ending(word: object) -> Ending:
    if word in ENDINGS:
        return word
    spelled = str(word).strip().upper().replace("-", "_").replace(" ", "_")
    if spelled not in ENDINGS:
        raise ValueError(f"{str(word)[:50]!r} is not an ending: expected DONE, FAILED, RETRIED or TIMED_OUT")
    return spelled


def parse_trait(value: object) -> str | None:
    if value is None or isinstance(value, bool):
        return None
    if not isinstance(value, (str, int, float)):
        raise ValueError("expected a short piece of text")
    text = str(value)
    if len(text) > MAX_TRAIT:
        text = mask(text)  # half a secret would not be recognised
    return storable(text.strip().partition("\n")[0][:MAX_TRAIT]) or None


def _load_call(stored: Any) -> Call:
    if isinstance(stored, str):
        return named_call(stored)
    if isinstance(stored, Call):
        return stored
    digests = tuple(stored["digests"].items()) if "digests" in stored else None
    return Call(stored["tool"], stored.get("error", False), digests, stored.get("builtin", False))


def dump_call(call: Call) -> str | dict[str, Any]:
    if not call.error and call.digests is None and not call.builtin:
        return call.tool
    details: dict[str, Any] = {"error": True} if call.error else {}
    if call.digests is not None:
        details["digests"] = dict(call.digests)
    if call.builtin:
        details["builtin"] = True
    return {"tool": call.tool} | details


Name = Annotated[str, PlainValidator(parse_name)]
Trait = Annotated[str | None, PlainValidator(parse_trait)]
SpelledEnding = Annotated[Ending, BeforeValidator(parse_ending)]
_Calls = Annotated[
    tuple[Call, ...],
    PlainValidator(lambda calls: tuple(map(_load_call, calls))),
    PlainSerializer(lambda calls: [*map(dump_call, calls)]),
]


class Run(Model):
    """Names and times are checked as a record or a span is read, and not again with each load."""

    id: str
    kind: str
    at: AwareDatetime
    end: SpelledEnding
    reconciled: SpelledEnding | None = None
    planned: tuple[str, ...] | None = None
    planned_digests: tuple[Arguments, ...] | None = None  # of each planned step, if any step has arguments
    ran: _Calls = ()
    compares_arguments: bool = False  # false for runs from before arguments were read: names alone count
    version: str | None = None
    prompt_version: str | None = None
    model: str | None = None
    error: str | None = None  # its type, such as RateLimitError
    tool: str | None = None  # the one at fault, when `ran` does not show it
    open_until: Moment | None = None  # more of its trace is expected until then
    running: bool = False  # no span has said how it ended yet; `end` applies if none ever does

    @property
    def paused(self) -> bool:
        """Whether the run is waiting for a person, which has no deadline."""
        return self.running and not self.open_until

    @property
    def outcome(self) -> Outcome:
        if self.end != "TIMED_OUT":
            return self.end
        if self.reconciled == "DONE":
            return "RECONCILED"
        return self.reconciled or ("RUNNING" if self.running else "TIMED_OUT")


class Update(NamedTuple):
    """A record of a run. A run that is already known takes only the fields that the record gave."""

    run: Run
    given: frozenset[str]

    def onto(self, known: Run | None) -> Run:
        return known.replace(**{name: getattr(self.run, name) for name in self.given}) if known else self.run
