"""What a replay found."""

from collections.abc import Iterator, Sequence

from bot.render.document import Document, Line
from core.common.numbers import plural
from core.scorecard.prediction import claudes_prediction, exactly, faults, prediction_of
from core.scorecard.replay import Replayed
from core.scorecard.score import CLAUDES_PART


def report(results: Sequence[Replayed]) -> Document:
    """Only what needs a look is listed."""
    known = [result for result in results if result.recorded.known]
    wrong = sum(bool(result.wrong) for result in known)
    changed = sum(bool(result.changes) for result in results)
    sign = "✓" if all(result.passed for result in results) else "✗"
    unknown = f", {len(results) - len(known)} with no known answer" if len(known) < len(results) else ""
    totals = f"{len(known) - wrong} right, {wrong} wrong{unknown}; {changed} changed"
    return [
        *(line for result in results for line in _findings(result)),
        *_claude(results),
        Line(f"{sign} {plural(len(results), 'bundle')}: {totals}"),
    ]


def _findings(result: Replayed) -> Iterator[Line]:
    findings = [
        f"wrong: {whose}{check.about} is {check.said}, should be {check.expected}"
        for whose, checks in (("", result.wrong), ("Claude's ", result.claude_wrong))
        for check in checks
    ]
    findings += [
        f"changed: {change.about} was {change.was}, is now {change.now}" for change in result.changes
    ]
    if result.unanswered:
        findings.append(result.unanswered)
    if (opinion := result.fresh.opinion) and opinion.unsupported:
        findings.append(f"Claude's explanation would be withheld for: {', '.join(opinion.unsupported)}")
    if findings:
        yield Line(result.name)
        yield from (Line("  ", finding) for finding in findings)


def _claude(results: Sequence[Replayed]) -> Document:
    answered = [result for result in results if result.fresh.opinion]
    if not (opinions := [result.fresh.opinion for result in answered if result.fresh.opinion]):
        return []
    agreed = sum(
        not faults(claudes_prediction(result.fresh), exactly(prediction_of(result.fresh)), CLAUDES_PART)
        for result in answered
    )
    known = [result for result in answered if result.recorded.known]
    seconds = sorted(opinion.seconds for opinion in opinions)
    return [
        Line(
            f"answered {len(answered)} of {len(results)}, agreed with the code on {agreed}, ",
            f"right on {sum(not result.claude_wrong for result in known)} of {len(known)} known, ",
            f"{plural(sum(not opinion.explanation for opinion in opinions), 'explanation')} withheld",
            label=opinions[0].model,
        ),
        Line(
            f"{sum(opinion.input_tokens for opinion in opinions):,} tokens in, ",
            f"{sum(opinion.output_tokens for opinion in opinions):,} out; ",
            f"{seconds[len(seconds) // 2]:.1f} s an answer (median), {seconds[-1]:.1f} s at most",
            label="Cost",
        ),
    ]
