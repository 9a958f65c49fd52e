"""An agent's budget, its misses, and the runs that left their plan."""

import json
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from bot.render.document import (
    Button,
    Buttons,
    Code,
    Document,
    Footer,
    Line,
    Part,
    Title,
    and_more,
    day_and_time,
    joined,
)
from core.agents.agent import Agent
from core.agents.budget import Brief, RunBudget, brief
from core.agents.run import MISSES, Outcome
from core.agents.trace import Checked
from core.common.model import format_span
from core.common.numbers import plural

OUTCOMES: dict[Outcome, str] = {
    "FAILED": "failed",
    "RETRIED": "retried",
    "TIMED_OUT": "timed out, unreconciled",
    "RECONCILED": "timed out, reconciled to DONE",
    "RUNNING": "still running",
    "DONE": "done",
}
_SIGNS = {"SHIP": "🟢", "FREEZE": "🟠", "UNKNOWN": "⚪"}
_LISTED = 5


def budget(agent: Agent, budget: RunBudget) -> Document:
    """All of `/budget KIND`."""
    frozen = "FREEZE, the budget is spent" + ("" if agent.stop == "freeze" else " (notify only)")
    verdict = {"SHIP": "OK to ship (SHIP)", "FREEZE": frozen, "UNKNOWN": "UNKNOWN"}[budget.decision]
    last = budget.last_run_at
    return [
        Title(f"{_SIGNS[budget.decision]} {agent.service}: {verdict}"),
        Line(summary(budget)),
        *([Line(*day_and_time(last), label="Last run")] if last and not budget.runs else []),
        *comeback(agent, budget),
        *details(budget),
        Footer(policy(agent)),
    ]


def summary(budget: RunBudget) -> str:
    if budget.importing:
        return "not counted until an import has been stored"
    if budget.left is None:
        return "no finished runs in the window"
    left = f"{budget.left:,} left" if budget.left >= 0 else f"{-budget.left:,} over"
    misses, runs = plural(budget.misses, "miss"), plural(budget.runs, "run")
    return f"{misses} of {budget.allowed:,} allowed in {runs}, {left}"


def policy(agent: Agent) -> str:
    target = (
        f"{plural(agent.budget or 0, 'miss')} allowed"
        if agent.objective is None
        else f"{agent.objective:g}% of runs"
    )
    return f"{target} over a rolling {format_span(agent.window)} · stop: {agent.stop}{strictness(agent)}"


def strictness(agent: Agent) -> str:
    return f" · a trace that is {' or '.join(agent.count_as_miss)} is a miss" if agent.count_as_miss else ""


def counts_as(agent: Agent | None, checked: Checked, now: datetime) -> str:
    """What the run does to the budget today."""
    run = checked.run
    if not agent:
        return "nothing: its kind has no budget"
    if run.at <= now - agent.window:
        return f"nothing: it is older than the {format_span(agent.window)} window"
    if run.at > now or run.outcome == "RUNNING":
        return "nothing yet"
    if run.outcome in MISSES:
        return "a miss"
    return f"a miss, since count_as_miss lists {checked.trace}" if checked.miss else "done"


def comeback(agent: Agent, budget: RunBudget) -> Document:
    if not budget.back_at:
        return []
    pace = "" if agent.objective is None else " and as many are made"
    sooner = ", or sooner as timeouts are reconciled to DONE" if budget.outcomes.get("TIMED_OUT") else ""
    return [
        Line(*day_and_time(budget.back_at), f" if no more runs miss{pace}{sooner}", label="Budget is back")
    ]


def details(budget: RunBudget, off_plan: bool = True) -> Document:
    """How the runs ended, then the latest misses; with `off_plan`, the latest REJECTs and UNKNOWNs too."""
    ends = [f"{n:,} {words}" for outcome, words in OUTCOMES.items() if (n := budget.outcomes.get(outcome))]
    lines: Document = [Line(" · ".join(ends), label="Runs")] if ends else []
    lines += _listing("Misses", budget.misses, budget.missed)
    if off_plan:
        traces = budget.traces
        lines += _listing("REJECT, ran an unplanned step", traces.get("REJECT", 0), budget.rejects)
        lines += _listing("UNKNOWN, a planned step left no trace", traces.get("UNKNOWN", 0), budget.unknowns)
    return lines


def rejects(agent: Agent, newest: Sequence[Brief], count: int) -> Document:
    """The message that announces runs which took an unplanned step."""
    first = newest[0]
    who: list[Part] = ["run ", Code(first.id)] if count == 1 else [plural(count, "run")]
    unplanned = dict.fromkeys(tool for run in newest for tool in run.extra)
    spends = "It counts as a miss" if "REJECT" in agent.count_as_miss else "A REJECT alone spends no budget"
    how = " with other arguments than planned" if _only_differs(newest) else ", which was not planned"
    return [
        Title(f"🟠 REJECT {agent.service}: ", *who, " ran ", *_tools([*unplanned][:_LISTED]), how),
        *map(_run, newest),
        *and_more(count - len(newest)),
        Buttons(
            [Button("Plan beside trace", "trace", json.dumps([first.id, agent.service], ensure_ascii=False))]
        ),
        Footer(spends),
    ]


def _listing(title: str, count: int, latest: Sequence[Brief]) -> Document:
    if not count:
        return []
    some = f", the latest {_LISTED}" if count > _LISTED else ""
    return [Line(f"{count:,}{some}", label=title), *map(_run, latest[:_LISTED])]


def _run(run: Brief) -> Line:
    facts: list[list[Part]] = [[OUTCOMES[run.outcome]]]
    if (tool := run.traits.get("tool")) and tool not in run.extra + run.missing and run.outcome != "DONE":
        facts[0] += [" at ", Code(tool)]
    if error := run.traits.get("error"):
        facts[0].append(f" ({error})")
    return Line(
        "• ", Code(run.id), " ", *day_and_time(run.at), ": ", *joined([*facts, *_against_plan(run)], "; ")
    )


def faults(checked: Checked) -> list[Part]:
    return joined(_against_plan(brief(checked)), "; ")


def _against_plan(run: Brief) -> list[list[Part]]:
    """A clause for each way in which the run left its plan."""
    differing = Counter(tool for tool, _ in run.differs)
    clauses: list[list[Part]] = [
        [Code(tool), " differs in ", *arguments(names)] for tool, names in run.differs
    ]
    for words, tools in (
        ("unplanned ", Counter(run.extra) - differing),
        ("never did ", Counter(run.missing) - differing - Counter(run.unverified)),
        ("no arguments recorded for ", Counter(run.unverified)),
    ):
        if tools:
            clauses.append([words, *_tools([*tools.elements()])])
    return clauses


def arguments(names: Sequence[str]) -> list[Part]:
    return joined(Code(name or "args") for name in names[:_LISTED])


def _only_differs(runs: Sequence[Brief]) -> bool:
    return all(len(run.differs) == len(run.extra) for run in runs)


def _tools(tools: Sequence[str]) -> list[Part]:
    return joined(map(Code, tools))
