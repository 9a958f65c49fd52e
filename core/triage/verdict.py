"""Evidence in, verdict out: the whole policy."""

from core.agents.agent import Agent
from core.budgets.budget import Budget
from core.common.model import DAY, Model, format_span
from core.common.numbers import times
from core.slo.slo import Severity, Slo, worst
from core.triage.evidence import Evidence, Subject

_FAST = 6  # a burn rate that no budget outlasts


class Verdict(Model):
    severity: Severity  # never below the alert's own
    computed: Severity  # before that floor: the one that is scored
    reason: str  # a clause: "burning at 38x over 5m and 15x over 1h"
    freeze_recommended: bool = False
    freeze_reason: str | None = None  # a clause: "the budget is gone"


def judge(subject: Subject, evidence: Evidence, floor: Severity | None = None) -> Verdict:
    if isinstance(subject, Agent):
        verdict = _agent_verdict(subject, evidence)
    else:
        severity, reason = _severity(subject, evidence)
        freeze = _freeze(subject, evidence)
        verdict = Verdict(
            severity=severity,
            computed=severity,
            reason=reason,
            freeze_recommended=bool(freeze),
            freeze_reason=freeze,
        )
    return verdict.replace(severity=worst(verdict.computed, floor or "note"))


def burning_fast(slo: Slo, budget: Budget) -> str | None:
    """Why the burn rates page by themselves, if they do."""
    policy = slo.policy
    for tier in policy.page_tiers:
        factor, long, short = (
            slo.factor(tier.share, tier.long),
            format_span(tier.long),
            format_span(tier.short),
        )
        over_long, over_short = budget.burn_rates.get(long) or 0, budget.burn_rates.get(short) or 0
        if min(over_long, over_short) > factor and budget.failures.get(long, 0) >= policy.min_failures:
            return f"burning at {times(over_short)} over {short} and {times(over_long)} over {long}"
    return None


def _agent_verdict(agent: Agent, evidence: Evidence) -> Verdict:
    """Runs never page: what they missed is missed already, so a spent budget can wait for morning."""
    if evidence.gap or not (runs := evidence.runs):
        return Verdict(severity="unknown", computed="unknown", reason="there are no runs to judge by")
    severity: Severity = "ticket" if evidence.burning else "note"
    tally = f"{runs.misses:,} missed in {format_span(agent.window)}, of {runs.allowed:,} allowed"
    freeze = evidence.burning and agent.stop == "freeze"
    return Verdict(
        severity=severity,
        computed=severity,
        reason=f"the budget is spent: {tally}" if evidence.burning else f"budget is left: {tally}",
        freeze_recommended=freeze,
        freeze_reason="the budget of misses is spent" if freeze else None,
    )


def _severity(slo: Slo, evidence: Evidence) -> tuple[Severity, str]:
    if evidence.gap or not (budget := evidence.budget):
        return "unknown", "there is no fresh data to judge by"
    if reason := burning_fast(slo, budget):
        return "page", reason
    days = budget.days_to_exhaustion
    if days == 0:
        return "ticket", "the budget is gone"
    if days is not None:
        held, enough = budget.days_at_held_pace, budget.pace_failures >= slo.policy.min_failures
        if enough and held is not None and held < slo.policy.page_within / DAY:
            return "page", "the budget will soon be gone at this pace"
        return "ticket", "the budget will be gone within the window at this pace"
    if budget.partial:
        return "unknown", "the budget's history has not been read yet"
    if since := evidence.no_traffic_since:
        return "note", f"no traffic since {since:%Y-%m-%d %H:%M} UTC"
    if not evidence.burning:
        return "note", "the budget will last"
    if (budget.pace or 0) > _FAST:
        return "note", "errors are raised, and it is too early to forecast the budget"
    return "note", "errors are raised, but the budget will last at this pace"


def _freeze(slo: Slo, evidence: Evidence) -> str | None:
    if not (budget := evidence.budget):
        return None
    if budget.spent > slo.policy.freeze_spent:
        return (
            "the budget is gone"
            if budget.spent >= 1
            else f"over {slo.policy.freeze_spent * 100:g}% of the budget is spent"
        )
    if budget.days_to_exhaustion is None or not ((cause := evidence.cause) and cause.is_a_deploys_doing):
        return None
    # A pace that was held before the errors began is not the deploy's.
    young = cause.onset and evidence.at - cause.onset < slo.policy.pace_held
    if burning_fast(slo, budget) or (budget.days_at_held_pace is not None and not young):
        if cause.suspect and cause.suspect.firm:
            return "a deploy will spend the whole budget at this pace"
        return "a deploy may be the cause, and this pace will spend the whole budget"
    return None
