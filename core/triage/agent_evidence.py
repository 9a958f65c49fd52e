"""An agent's readings, as the evidence that a service has too."""

from core.agents import cause
from core.agents.agent import Agent
from core.agents.budget import run_budget
from core.budgets.budget import Budget, Comeback
from core.common.model import format_span
from core.triage.evidence import Evidence, Readings


def agent_evidence(agent: Agent, readings: Readings) -> Evidence:
    if not readings.runs:
        return Evidence(at=readings.at, gap=readings.problem or "Its runs could not be read.")
    runs = run_budget(agent, readings.runs)
    evidence = Evidence(at=readings.at, runs=runs, last_data_at=runs.last_run_at)
    if runs.importing:
        return evidence.replace(gap="An import of runs is still being stored.")
    if runs.decision == "UNKNOWN":
        gap = f"No run has ended in the last {format_span(agent.window)}."
        if runs.last_run_at and runs.last_run_at <= readings.at - agent.window:
            gap += f" Its last run was on {runs.last_run_at:%F}."
        return evidence.replace(gap=gap)
    spent = runs.decision == "FREEZE"
    if spent and readings.breakdown:
        faults = readings.runs.faults
        evidence = evidence.replace(
            cause=cause.explain(readings, faults), runs=runs.replace(shared=cause.shared(readings, faults))
        )
    budget = Budget(
        consumed=runs.consumed,
        coverage=1,  # a count of misses needs no scaling up to a whole window
        failed=runs.misses,
        allowed=runs.allowed,
        days_to_exhaustion=0 if spent else None,
        comeback=Comeback(at=runs.back_at, left=1 / max(runs.allowed, 1)) if runs.back_at else None,
    )
    return evidence.replace(budget=budget, burning=spent)
