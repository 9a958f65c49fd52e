"""Planned steps and calls as people write them: a tool's name, or an object with `tool` and `args`."""

from functools import lru_cache
from typing import Any, NamedTuple

from core.agents.arguments import Arguments, canonical, digested
from core.agents.run import MAX_STEPS, Call, dump_call, named_call, parse_name
from core.common.keys import respell

MAX_STEPS_WITH_ARGUMENTS = 1_000  # in a plan: each is matched against every call of its tool
_KEYS = ("tool", "args", "arguments", "error")
_NO = ("", "false", "no", "0", "none", "null")


class Plan(NamedTuple):
    tools: tuple[str, ...]
    arguments: tuple[Arguments, ...]  # of each step, or empty if no step has any

    def as_fields(self, key: bytes) -> dict[str, Any]:
        """The fields of a run that has this plan."""
        digests = tuple(digested(key, arguments) for arguments in self.arguments)
        return {"planned": self.tools, "planned_digests": digests or None}


def read_plan(written: object) -> Plan:
    listed = _listed(written)
    if {*map(type, listed)} <= {str}:
        return _plan_of_names(tuple(listed))
    steps = [_read_step(step) for step in listed]
    with_arguments = sum(bool(arguments) for _, _, arguments in steps)
    if with_arguments > MAX_STEPS_WITH_ARGUMENTS:
        raise ValueError(f"expected up to {MAX_STEPS_WITH_ARGUMENTS:,} steps with args")
    return Plan(
        tuple(tool for tool, _, _ in steps),
        tuple(arguments or () for _, _, arguments in steps) if with_arguments else (),
    )


def read_calls(written: object, key: bytes) -> list[str | dict[str, Any]]:
    """As a run stores them."""
    steps = _listed(written)
    return [named_call(step).tool if isinstance(step, str) else dump_call(_call(step, key)) for step in steps]


@lru_cache(maxsize=128)  # most runs of a kind bring the same plan
def _plan_of_names(tools: tuple[str, ...]) -> Plan:
    return Plan(tuple(map(parse_name, tools)), ())


def _call(step: object, key: bytes) -> Call:
    tool, error, arguments = _read_step(step)
    return Call(tool, error, arguments and digested(key, arguments))


def _read_step(step: object) -> tuple[str, bool, Arguments | None]:
    if isinstance(step, str):
        return named_call(step).tool, False, None
    fields = respell(step, _KEYS) if isinstance(step, dict) else {}
    if "tool" not in fields:
        raise ValueError('expected a tool\'s name, or {"tool": "send", "args": {…}}')
    error = str(fields.get("error") or "").strip().lower() not in _NO
    arguments = fields.get("args", fields.get("arguments"))
    return parse_name(fields["tool"]), error, None if arguments in (None, "") else canonical(arguments)


def _listed(steps: object) -> list[Any] | tuple[Any, ...]:
    if not isinstance(steps, list | tuple) or len(steps) > MAX_STEPS:
        raise ValueError(f"expected a list of up to {MAX_STEPS:,} steps")
    return steps
