"""A cause as people type it, and whether two causes look alike."""

import json
import re
from collections.abc import Sequence
from typing import Literal, get_args

from core.cause.cause import Cause, Culprit
from core.common.errors import Refused
from core.common.model import Labels
from core.slo.labels import POD_LABELS, RELEASE_LABELS, RELEASE_WORDS, is_one_of

Part = Literal["slice", "deploy", "origin", "change"]
PARTS: tuple[Part, ...] = get_args(Part)
WHOLE = "all traffic"
_NOTHING = ("", "none", "no", "unknown", "n/a", "-")
_PAIR = re.compile(r'\s*([\w.]+)\s*=\s*(?:("(?:[^"\\]|\\.)*")|([^\s,;"~][^\s,;"]*))\s*,?')
# Labels whose values change between incidents. A pod's name does, and a host's does not.
_SHORT_LIVED = (*RELEASE_LABELS, *RELEASE_WORDS, *POD_LABELS)


def of(cause: Cause | None) -> Culprit:
    return cause.culprit if cause else Culprit()


def as_typed(culprit: Culprit) -> dict[Part, str]:
    """The form's fields. The service's own deploy is not repeated as the change."""
    return {
        "slice": format_slices(culprit.slices),
        "deploy": culprit.deploy or "",
        "origin": culprit.origin or "",
        "change": "" if culprit.change == culprit.deploy else culprit.change or "",
    }


def format_slices(slices: Sequence[Labels]) -> str:
    return "; ".join(
        ", ".join(f"{k}={_format_value(v)}" for k, v in labels.items()) or WHOLE for labels in slices
    )


def parse_slices(typed: str) -> tuple[Labels, ...]:
    """`route=/pay, region=eu; route=/cart` is two slices."""
    text = typed.strip().replace("“", '"').replace("”", '"')
    text = text[1:-1] if text.startswith("{") and text.endswith("}") else text
    if text.lower() in _NOTHING:
        return ()
    if text.lower() in (WHOLE, "all"):
        return ({},)
    slices: list[Labels] = [{}]
    while text:
        if text.startswith(";"):
            slices.append({})
            text = text[1:].strip()
        elif pair := _PAIR.match(text):
            slices[-1][pair[1]] = pair[3] or _unquoted(pair[2])
            text = text[pair.end() :].strip()
        else:
            raise Refused(
                f'{text[:60]!r} is not a label and its value. Write route=/pay, region=eu, or "{WHOLE}".'
            )
    return tuple(filter(None, slices))


def parse_name(typed: str) -> str | None:
    return None if typed.strip().lower() in _NOTHING else typed.strip()


def stable(labels: Labels) -> Labels:
    """Without the labels whose values will be different next time: releases and replicas."""
    return {k: v for k, v in labels.items() if not is_one_of(k, _SHORT_LIVED)}


def alike(first: Culprit, second: Culprit) -> bool:
    """Whether a slice of one is, or lies within, a slice of the other. All traffic is like only itself."""
    if first.origin and second.origin and first.origin != second.origin:
        return False
    ours, theirs = ([_shape(labels) for labels in culprit.slices] for culprit in (first, second))
    return any(a == b or (a and b and (a <= b or b <= a)) for a in ours for b in theirs)


def _shape(labels: Labels) -> set[tuple[str, str]]:
    return {*stable(labels).items()} or {(name, "") for name in labels if is_one_of(name, POD_LABELS)}


def _format_value(value: str) -> str:
    return value if re.fullmatch(r'[^\s,;"~“”][^\s,;"“”]*', value) else json.dumps(value)


def _unquoted(quoted: str) -> str:
    try:
        return str(json.loads(quoted))
    except ValueError:
        return quoted[1:-1]
