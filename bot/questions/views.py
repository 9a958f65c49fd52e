"""An answer, and what is said when there is no Claude to ask."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bot.config.settings import Config
from bot.render.document import Code, Document, Footer, Line, Part, joined
from core.claude.references import Filled

_LONGEST_CODE = 60  # a longer value is a sentence


class _Suggestion(NamedTuple):
    words: str  # a pattern to look for in the question
    in_slack: str
    in_terminal: str
    needs_service: bool = False


# The first command whose words are in a question is the nearest.
_COMMANDS = (
    _Suggestion("freez|frozen", "{freeze} {service}", "burnbot freeze list"),
    _Suggestion(r"incident|inc-\d|happen\w* (before|last)|rule", "{incident}", "burnbot incident list"),
    _Suggestion(
        "why|cause|where|only|chang|deploy|fail|error|slow",
        "{budget} why {service}",
        "burnbot why {service}",
        needs_service=True,
    ),
    _Suggestion("", "{budget} {service}", "burnbot budget {service}"),
)


class Lookup(NamedTuple):
    tool: str
    arguments: Mapping[str, object]
    failed: bool = False


def answer(filled: Filled, lookups: Sequence[Lookup]) -> Document:
    paragraphs: list[list[Part]] = [[]]
    for part in filled.parts:
        if isinstance(part, str):
            first, *others = part.split("\n")
            paragraphs[-1].append(first)
            paragraphs += [[text] for text in others]
        else:
            value = Code(part.value) if len(part.value) <= _LONGEST_CODE else f"“{part.value}”"
            paragraphs[-1] += [value, f" ({part.label})"]
    looked_at = [f"[{number}] {_describe(lookup)}" for number, lookup in enumerate(lookups, 1)]
    return [
        *(Line(*parts) for parts in paragraphs if any(parts)),
        Footer("Claude looked at ", *joined(looked_at or ["nothing but this conversation"], "; ")),
    ]


def _describe(lookup: Lookup) -> str:
    arguments = ", ".join(f"{name}={value}" for name, value in lookup.arguments.items() if value)
    return f"{lookup.tool.replace('_', ' ')} ({'it failed' if lookup.failed else arguments[:150] or 'all'})"


def without_claude(config: Config, question: str, service: str = "", in_slack: bool = True) -> Document:
    """`service` is the one meant if the question names none."""
    words = re.findall(r"[\w.-]*\w", question.lower())
    service = next(
        (subject.service for subject in config.subjects if subject.service.lower() in words), service
    )
    nearest = next(
        command.in_slack if in_slack else command.in_terminal
        for command in _COMMANDS
        if re.search(command.words, question, re.IGNORECASE) and (service or not command.needs_service)
    )
    everything = f"{config.slack.commands.budget} help" if in_slack else "burnbot --help"
    return [
        Line("I answer questions once ANTHROPIC_API_KEY is set."),
        Line(Code(nearest.format(service=service, **dict(config.slack.commands)).strip()), label="Try"),
        Line(Code(everything), " lists all that I can do."),
    ]
