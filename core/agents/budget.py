"""How an agent's budget stands, and what budget its runs so far would have kept to."""

import math
from collections import Counter
from datetime import timedelta
from fractions import Fraction
from operator import not_
from typing import Literal, NamedTuple

from pydantic import Field

from core.agents.agent import Agent
from core.agents.run import Outcome
from core.agents.trace import Checked, Trace, is_miss
from core.common.model import Labels, Model, Moment, Span

Decision = Literal["SHIP", "FREEZE", "UNKNOWN"]
_STEPS_LISTED = 5
_SIGMAS = 1.645  # one-sided 95%
_MOST_STRETCH = 7  # a first hour's runs say little about a week


class RunTally(NamedTuple):
    outcome: Outcome
    trace: Trace | None
    runs: int


class ToolMisses(NamedTuple):
    tool: str | None
    error: str | None
    misses: int


class SharedTrait(NamedTuple):
    label: str
    value: str
    misses: int
    runs: int | None  # all the runs with this value; None for a tool or error, which only misses have


class Brief(Model):
    """Enough of a run for one line."""

    id: str
    at: Moment
    outcome: Outcome
    trace: Trace | None = None
    extra: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    differs: tuple[
        tuple[str, tuple[str, ...]], ...
    ] = ()  # a tool, and the arguments that were not as planned
    unverified: tuple[str, ...] = ()  # tools whose arguments were planned, and not recorded
    traits: Labels = {}


class RunReadings(Model):
    """What the store said of the runs in a window. It is the same size for ten runs and a million."""

    tallies: tuple[RunTally, ...] = ()
    latest: tuple[Brief, ...] = ()  # the last few misses, REJECTs and UNKNOWNs, newest first
    faults: tuple[ToolMisses, ...] = ()  # the commonest
    last_run_at: Moment | None = None  # in the window or before it
    freeing_miss_at: Moment | None = None  # once this miss ages out, there is budget again
    importing: bool = Field(False, exclude_if=not_)  # a file is partly stored, so nothing was counted


class RunBudget(Model):
    decision: Decision
    runs: int  # that have ended
    misses: int
    allowed: int
    outcomes: dict[Outcome, int] = {}
    traces: dict[Trace, int] = {}
    missed: tuple[Brief, ...] = ()
    rejects: tuple[Brief, ...] = ()
    unknowns: tuple[Brief, ...] = ()
    shared: tuple[SharedTrait, ...] = ()
    last_run_at: Moment | None = None
    back_at: Moment | None = None
    importing: bool = Field(False, exclude_if=not_)

    @property
    def left(self) -> int | None:
        return self.allowed - self.misses if self.runs else None

    @property
    def consumed(self) -> float:
        return self.misses / max(self.allowed, 1)


def allowance(agent: Agent, runs: int) -> int:
    if agent.objective is None:
        return agent.budget or 0
    # In floats, 5% of 100 runs is a hair over 5, and would round up to 6.
    return math.ceil(runs * (100 - Fraction(str(agent.objective))) / 100)


def run_budget(agent: Agent, readings: RunReadings) -> RunBudget:
    outcomes, traces, misses = Counter[Outcome](), Counter[Trace](), 0
    for outcome, trace, runs in readings.tallies:
        outcomes[outcome] += runs
        misses += runs * is_miss(agent, outcome, trace)
        if trace:
            traces[trace] += runs
    ended = outcomes.total() - outcomes["RUNNING"]
    allowed = allowance(agent, ended)
    return RunBudget(
        decision="UNKNOWN" if not ended else "FREEZE" if misses and misses >= allowed else "SHIP",
        runs=ended,
        misses=misses,
        allowed=allowed,
        outcomes=outcomes,
        traces=traces,
        missed=tuple(run for run in readings.latest if is_miss(agent, run.outcome, run.trace)),
        rejects=tuple(run for run in readings.latest if run.trace == "REJECT"),
        unknowns=tuple(run for run in readings.latest if run.trace == "UNKNOWN"),
        last_run_at=readings.last_run_at,
        back_at=readings.freeing_miss_at and readings.freeing_miss_at + agent.window,
        importing=readings.importing,
    )


def traits(checked: Checked) -> Labels:
    """What a run can have in common with others."""
    run = checked.run
    values = {
        "version": run.version,
        "prompt_version": run.prompt_version,
        "model": run.model,
        "tool": checked.tool_at_fault,
        "error": run.error,
    }
    return {name: value for name, value in values.items() if value}


def brief(checked: Checked) -> Brief:
    run = checked.run
    faults = [step for step in checked.faults if step.ran][:_STEPS_LISTED]
    faults += [step for step in checked.faults if not step.ran][:_STEPS_LISTED]
    listed = checked._replace(faults=tuple(faults))
    return Brief(
        id=run.id,
        at=run.at,
        outcome=run.outcome,
        trace=checked.trace,
        extra=listed.extra,
        missing=listed.missing,
        differs=tuple((step.ran, step.differing) for step in faults if step.ran and step.differing),
        unverified=tuple(step.ran for step in faults if step.ran and step.mark == "unverified"),
        traits=traits(checked),
    )


class Suggestion(Model):
    runs: int
    misses: int
    history: Span
    taken_as: Span  # the time that the runs are spread over: more than the history, if that is very short
    window: Span
    budget: int
    objective: float | None  # None when so many runs miss that no objective means anything


def suggested(runs: int, misses: int, history: timedelta, window: timedelta) -> Suggestion:
    """At the same rate, chance alone would spend this budget in about one window in twenty."""
    windows = max(history / window, 1 / _MOST_STRETCH)
    # Misses are modelled as Poisson. Their rate is only an estimate, which adds to the variance.
    expected = (misses + 0.5) / windows
    budget = math.ceil(expected + _SIGMAS * math.sqrt(expected * (1 + 1 / windows))) + 1
    good = 100 * (1 - budget / (runs / windows))
    scale = 1 if good < 98 else 10 if good < 99.8 else 1000
    return Suggestion(
        runs=runs,
        misses=misses,
        history=history,
        taken_as=windows * window,
        window=window,
        budget=budget,
        objective=math.floor(good * scale) / scale if good >= 1 else None,
    )
