"""Plan against trace: did the run do what it said it would, and nothing else?"""

import re
from collections.abc import Callable
from fnmatch import translate
from functools import lru_cache
from itertools import repeat
from typing import Literal, NamedTuple

from core.agents.agent import Agent
from core.agents.arguments import Arguments, digested
from core.agents.pairing import differing, pair
from core.agents.run import MISSES, Call, Outcome, Run

Trace = Literal["PASS", "REJECT", "UNKNOWN"]
StepMark = Literal[
    "done",
    "extra",
    "missing",
    "differs",  # the planned tool with other arguments, so it is both extra and missing
    "unverified",  # the planned tool, but its arguments were not recorded
    "failed",  # a failed try at a planned tool
    "lookup",
    "builtin",
    "unchecked",  # there is no plan
]
_EXTRA: tuple[StepMark, ...] = ("extra", "differs")
_MISSING: tuple[StepMark, ...] = ("missing", "differs", "unverified")
FAULTS = frozenset(_EXTRA + _MISSING)


class Step(NamedTuple):
    """A row of plan beside trace."""

    planned: str | None
    ran: str | None
    mark: StepMark
    error: bool = False
    differing: tuple[str, ...] = ()  # the names of arguments


class Checked(NamedTuple):
    run: Run
    trace: Trace | None  # None when there is no plan, or the run is still going
    faults: tuple[Step, ...]
    miss: bool

    @property
    def extra(self) -> tuple[str, ...]:
        return tuple(step.ran for step in self.faults if step.ran and step.mark in _EXTRA)

    @property
    def missing(self) -> tuple[str, ...]:
        return tuple(step.planned for step in self.faults if step.planned and step.mark in _MISSING)

    @property
    def tool_at_fault(self) -> str | None:
        run = self.run
        failed = [call.tool for call in reversed(run.ran) if call.error] if run.outcome in MISSES else []
        return run.tool or next(iter(failed or self.extra or self.missing), None)


def check(agent: Agent, run: Run) -> Checked:
    """Compare a run with its plan. Repeats matter, and order does not: agents call tools in parallel."""
    plan, outcome = _plan(agent, run), run.outcome
    if plan is None:
        return Checked(run, None, (), is_miss(agent, outcome, None))
    is_lookup = _lookup_matcher(agent.lookups)
    actions = tuple([call for call in run.ran if not is_lookup(call.tool)])
    faults = _faults(plan, actions, is_lookup)
    trace: Trace | None = "UNKNOWN" if faults else "PASS"
    if any(step.mark in _EXTRA for step in faults):
        trace = "REJECT"
    elif outcome == "RUNNING":
        trace = None
    return Checked(run, trace, faults, is_miss(agent, outcome, trace))


def is_miss(agent: Agent, outcome: Outcome, trace: Trace | None) -> bool:
    return outcome in MISSES or (trace in agent.count_as_miss and outcome != "RUNNING")


def side_by_side(agent: Agent, run: Run) -> list[Step]:
    """The calls in the order they were made, with each step that never ran where the plan had it."""
    plan = _plan(agent, run)
    if plan is None:
        return [Step(None, call.tool, "unchecked", call.error) for call in run.ran]
    return _steps(plan, run.ran, _lookup_matcher(agent.lookups))


@lru_cache(maxsize=128)  # lookups aside, most runs of a kind take the same steps
def _faults(
    plan: tuple[Call, ...], calls: tuple[Call, ...], is_lookup: Callable[[str], object]
) -> tuple[Step, ...]:
    return tuple(step for step in _steps(plan, calls, is_lookup) if step.mark in FAULTS)


def _steps(plan: tuple[Call, ...], calls: tuple[Call, ...], is_lookup: Callable[[str], object]) -> list[Step]:
    places = pair(plan, {number: call for number, call in enumerate(calls) if not call.error})
    planned_tools = {step.tool for step in plan}
    rows: list[tuple[int, Step]] = []
    reached = -1
    for number, call in enumerate(calls):
        if number in places:
            reached = max(reached, places[number])
            step = _paired(plan[places[number]], call)
        elif call.builtin:
            step = Step(None, call.tool, "builtin", call.error)
        else:
            is_failed_try = call.error and call.tool in planned_tools
            step = Step(None, call.tool, "failed" if is_failed_try else "extra", call.error)
        rows.append((reached, step))
    unmet = sorted({*range(len(plan))} - {*places.values()})
    rows += [(place, Step(plan[place].tool, None, "missing")) for place in unmet]
    return [
        step._replace(mark="lookup", differing=()) if is_lookup(step.planned or step.ran or "") else step
        for _, step in sorted(rows, key=lambda row: row[0])
    ]


def _paired(planned: Call, call: Call) -> Step:
    if names := differing(planned.digests, call.digests):
        return Step(planned.tool, call.tool, "differs", differing=names)
    return Step(planned.tool, call.tool, "unverified" if planned.digests and call.digests is None else "done")


def _plan(agent: Agent, run: Run) -> tuple[Call, ...] | None:
    tools, digests = run.planned, run.planned_digests
    if tools is None:
        tools, digests = agent.plan, plan_digests(agent.plan_arguments, agent.digest_key)
    return None if tools is None else _as_calls(tools, digests if run.compares_arguments else None)


@lru_cache(maxsize=128)
def plan_digests(arguments: tuple[Arguments, ...], key: bytes | None) -> tuple[Arguments, ...]:
    if not arguments:
        return ()
    assert key, "digests need the key that is stored in the database, which the config's agent lacks"
    return tuple(digested(key, of_step) for of_step in arguments)


@lru_cache(maxsize=128)
def _as_calls(tools: tuple[str, ...], digests: tuple[Arguments, ...] | None) -> tuple[Call, ...]:
    steps = zip(tools, digests or repeat(()), strict=False)
    return tuple(Call(tool, digests=of_step) for tool, of_step in steps)


@lru_cache(maxsize=1024)
def _lookup_matcher(patterns: tuple[str, ...]) -> Callable[[str], object]:
    return lru_cache(maxsize=4096)(re.compile("|".join(map(translate, patterns)) or "(?!)").match)
