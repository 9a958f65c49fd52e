"""A run's plan beside its trace, a suggested budget, and what an import did."""

import json

from bot.agents.store.reviews import Review
from bot.agents.views.summary import OUTCOMES
from bot.closing.views.rulebook import breaches
from bot.render.document import (
    Button,
    Buttons,
    Code,
    Document,
    Form,
    Line,
    Listing,
    Mention,
    Question,
    Title,
    day_and_time,
)
from bot.runs.follow_up import Receipt
from bot.runs.queries import RunDetail
from core.agents.agent import Agent
from core.agents.budget import Suggestion
from core.agents.trace import FAULTS, Step, StepMark
from core.common.model import MINUTE, format_span
from core.common.numbers import lasting, percent, plural

_MARKS: dict[StepMark, str] = {
    "done": "ok",
    "extra": "NOT PLANNED",
    "missing": "NO TRACE",
    "differs": "DIFFERS",
    "unverified": "NO ARGUMENTS RECORDED",
    "failed": "failed try",
    "builtin": "built in",
    "lookup": "lookup",
    "unchecked": "",
}
_VERDICTS = {
    "PASS": "🟢 PASS",
    "REJECT": "🟠 REJECT",
    "UNKNOWN": "⚪ UNKNOWN",
    None: "⚪ Not checked:",
}
_WIDEST = 40
_ENOUGH_RUNS = 30


def detail(detail: RunDetail, most_steps: int | None = None) -> Document:
    run, checked = detail.checked.run, detail.checked
    traits = {"version": run.version, "prompt": run.prompt_version, "model": run.model, "error": run.error}
    facts = [OUTCOMES[run.outcome], *(["a miss"] if checked.miss else [])]
    facts += [f"{name} {value}" for name, value in traits.items() if value]
    planless = run.planned is None and detail.agent.plan is None
    return [
        Title(f"{_VERDICTS[checked.trace]} {run.kind} run ", Code(run.id)),
        Line(*day_and_time(run.at), " · ", " · ".join(facts)),
        *([Line("It has no plan, and the config gives it none.")] if planless else []),
        *_steps(detail.steps, most_steps),
        *breaches(detail.breaches),
        *(finding(review) for review in detail.reviews[-10:] if review.finding),
        Buttons(
            [
                Button("Record a finding", "finding", _value(detail), style="primary"),
                Button("Another run", "next_trace", run.kind),
            ]
        ),
    ]


def finding(review: Review) -> Line:
    incident = f" (INC-{review.incident_id})" if review.incident_id else ""
    return Line(review.finding, " — ", Mention(review.who), incident, label="Finding")


def form(detail: RunDetail) -> Form:
    run = detail.checked.run
    choices = {"no": "Only record it", "yes": "Open an incident"}
    questions = [
        Question("finding", "What did you find?", hint="“Nothing wrong” is a finding too.", long=True),
        Question("incident", "And then", "no", choices=choices),
    ]
    return Form(
        "Record a finding", "finding", _value(detail), [Line(f"{run.kind} run ", Code(run.id))], questions
    )


def suggestion(agent: Agent, suggested: Suggestion) -> Document:
    share = percent(suggested.misses / suggested.runs)
    seen = f"{plural(suggested.misses, 'miss')} in {plural(suggested.runs, 'run')} ({share})"
    other = f"   # or `objective: {suggested.objective:g}`" if suggested.objective else ""
    thin = suggested.runs < _ENOUGH_RUNS or suggested.history < suggested.window
    stretched = suggested.taken_as - suggested.history > MINUTE
    rate = f"If that is all there is in {lasting(suggested.taken_as)}" if stretched else "At that rate"
    name, window = json.dumps(agent.service, ensure_ascii=False), format_span(suggested.window)
    return [
        Title(f"{agent.service}: a budget of {plural(suggested.budget, 'miss')} in {window}"),
        Line(f"{seen} over {lasting(suggested.history)}", label="So far"),
        Line(f"{rate}, chance alone would spend it in at most about one window in twenty."),
        *([Line("This is little history. Ask again after a whole window and 30 runs.")] if thin else []),
        Listing(f"agents:\n  - name: {name}\n    budget: {suggested.budget}{other}\n    window: {window}"),
    ]


def receipt(imported: Receipt) -> Document:
    kinds = ", ".join(f"{number:,} of {kind}" for kind, number in [*imported.kinds.items()][:10])
    return [
        Line(f"Stored {plural(imported.stored, 'run')}", kinds and f": {kinds}", "."),
        *map(Line, imported.notes),
    ]


def _value(detail: RunDetail) -> str:
    return json.dumps([detail.checked.run.id, detail.checked.run.kind], ensure_ascii=False)


def _steps(steps: list[Step], most: int | None) -> Document:
    if not steps:
        return [Line("It called no tools.")]
    rows = [(str(number), *_cells(step)) for number, step in enumerate(steps, 1)]
    cut: Document = []
    if most and len(rows) > most:
        rows = [row for row, step in zip(rows, steps, strict=True) if step.mark in FAULTS] or rows
        rows = rows[:most]
        cut = [
            Line(f"{len(rows):,} of {len(steps):,} steps. ", Code("burnbot runs trace"), " shows them all.")
        ]
    rows.insert(0, ("", "Plan", "Trace", ""))
    widths = [min(max(len(row[column]) for row in rows), _WIDEST) for column in range(4)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return [Listing("\n".join(lines)), *cut]


def _cells(step: Step) -> tuple[str, str, str]:
    names = ", ".join(name or "args" for name in step.differing)
    mark = [
        _MARKS[step.mark] + (names and f" in {names}"),
        "failed" if step.error and step.mark != "failed" else "",
    ]
    return step.planned or "·", step.ran or "·", ", ".join(filter(None, mark))
