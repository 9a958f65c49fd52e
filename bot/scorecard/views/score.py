"""The scorecard."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from bot.render.document import Day, Document, Footer, Line, Link, Title
from core.common.numbers import plural
from core.scorecard.score import Results, Scorecard, Wrong

_LISTED = 10


def scorecard(card: Scorecard) -> Document:
    readiness = (
        Line("✅ The evidence is enough to go live.")
        if card.ready
        else Line("⏳ Not enough to go live. It needs ", "; ".join(card.lacking), ".")
    )
    return [
        Title(f"Scorecard for {card.service or 'all services'}, since ", Day(card.since)),
        *([] if card.has_gone_live else [readiness]),
        Line(f"{card.verdicts:,}, of which nobody judged {card.unjudged:,}", label="Verdicts"),
        *_results("The code", card.code),
        *_results("Claude", card.claude),
        Footer("The severity that is scored is burnbot's own, before the alert's floor."),
    ]


def report(card: Scorecard) -> dict[str, Any]:
    def listed(wrongs: Sequence[Wrong]) -> list[dict[str, Any]]:
        shown = ("service", "at", "incident", "url", "note")
        return [{name: getattr(case, name) for name in shown} | check._asdict() for case, check in wrongs]

    def as_json(results: Results) -> dict[str, Any]:
        return results.cases._asdict() | {
            "parts": {about: marks._asdict() for about, marks in results.parts.items()},
            "misses": listed(results.misses),
            "false_alarms": listed(results.false_alarms),
            "wrong_causes": listed(results.wrong_causes),
        }

    parts = {"ready": card.ready, "code": as_json(card.code), "claude": as_json(card.claude)}
    return dict(to_jsonable_python(card._asdict() | parts))


def wrongs(results: Results, most: int = _LISTED) -> Document:
    """The latest few of each kind."""
    lines: Document = []
    kinds = {"Miss": results.misses, "False alarm": results.false_alarms, "Wrong cause": results.wrong_causes}
    for label, of_kind in kinds.items():
        lines += [_wrong(wrong, label) for wrong in of_kind[:most]]
        if more := len(of_kind[most:]):
            lines.append(Line(f"{more:,} more, in burnbot score --json", label=label))
    return lines


def _results(whose: str, results: Results) -> Document:
    right, judged = results.cases
    if not judged:
        return [Title(f"{whose}: nothing judged yet")]
    parts = [
        f"{about} {marks.right} of {marks.judged}" for about, marks in results.parts.items() if marks.judged
    ]
    misses = plural(len(results.misses), "miss")
    alarms = plural(len(results.false_alarms), "false alarm")
    return [
        Title(f"{whose}: right on {right:,} of {judged:,}, with {misses} and {alarms}"),
        Line(", ".join(parts), label="Right"),
        *wrongs(results),
    ]


def _wrong(wrong: Wrong, label: str) -> Line:
    case, check = wrong
    name = f"{case.incident} {case.service}" if case.incident else case.service
    outcome = f"said {check.said}" if case.code else "gave no verdict" if case.incident else "never saw it"
    return Line(
        Link(name, case.url) if case.url else name,
        ", ",
        Day(case.at),
        f": {outcome}; it should have been {check.expected}.",
        case.note and f" “{case.note[:200]}”",
        label=label,
    )
