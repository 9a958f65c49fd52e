"""Readings in; evidence and a verdict out."""

from core.agents.agent import Agent
from core.budgets.budget import Budget
from core.budgets.burn import Burn
from core.budgets.counters import LONGEST_SCRAPE_SECONDS
from core.budgets.pace import (
    Pace,
    find_pace,
    held_pace,
    no_traffic_since,
    pace_since_rise,
    rate_after_first_minute,
    surely,
)
from core.budgets.recovery import find_pause, find_recovery
from core.cause.death import explain_death
from core.cause.onset import find_onset
from core.cause.origin import explain
from core.common.model import MINUTE, format_span, moment
from core.common.times import parse_span
from core.slo.labels import REPLICA_LABELS, is_one_of
from core.slo.slo import Severity, Slo
from core.triage.agent_evidence import agent_evidence
from core.triage.bundle import Bundle
from core.triage.evidence import Evidence, Readings, Subject
from core.triage.verdict import burning_fast, judge

BURN_WINDOWS = {name: parse_span(name).total_seconds() for name in ("5m", "30m", "1h", "6h", "1d", "3d")}
_NO_DATA = "The SLI matches no data in its window; burnbot doctor says why."
BURNING = 0.9  # the slowest alerts in use fire at 0.93x
_SURELY_RAISED = 0.5  # of that rate


def decide(subject: Subject, readings: Readings, floor: Severity | None = None) -> Bundle:
    if isinstance(subject, Agent):
        evidence = agent_evidence(subject, readings)
    else:
        evidence = measure(subject, readings)
        if (readings.since and readings.counts) or needs_cause(subject, readings, evidence):
            evidence = _of_this_episode(subject, readings, evidence.replace(cause=explain(subject, readings)))
            evidence = _without_replica_if_early(readings, evidence)
        elif evidence.all_targets_down and evidence.last_data_at:
            evidence = evidence.replace(death=explain_death(readings, evidence.last_data_at))
    verdict = judge(subject, evidence, floor)
    return Bundle(subject=subject, floor=floor, readings=readings, evidence=evidence, verdict=verdict)


def measure(slo: Slo, readings: Readings) -> Evidence:
    """All of the evidence but the cause."""
    at = readings.at.timestamp()
    if not readings.counts:
        nothing = "Its history has not been read yet." if readings.partial else _NO_DATA
        return Evidence(
            at=readings.at,
            gap=readings.problem or nothing,
            all_targets_down=readings.all_targets_down,
            clock_offset=readings.clock_offset,
        )
    burn = Burn(slo, readings.counts)
    stale = at - burn.end > LONGEST_SCRAPE_SECONDS
    gap = readings.problem or ("No new data has arrived." if stale else None)
    quiet_since = None if gap else no_traffic_since(burn)
    pace = None if gap or quiet_since else find_pace(burn)
    if pace and readings.rounds:
        pace = pace_since_rise(burn, pace, readings.rounds)
    recovery = find_recovery(burn.counts, slo.allowance, readings.rounds) if pace else None
    if pace and recovery and recovery.since.timestamp() > pace.since:
        rate = recovery.failed / recovery.events / slo.allowance
        pace = Pace(rate, recovery.since.timestamp(), recovery.failed, rate * surely(recovery.failed))
    # Between two scrapes, the present is the last of them.
    budget = _budget(burn, at if stale else burn.end, pace, readings.partial)
    burning = bool(pace and not recovery and _burning(burn, pace))
    pause = find_pause(burn.counts, slo.allowance, readings.rounds) if burning else None
    if budget and pause:
        budget = budget.replace(error_ratio=pause.error_ratio)
    return Evidence(
        at=readings.at,
        budget=budget,
        burning=burning,
        recovery=recovery,
        paused_since=pause.since if pause else None,
        gap=gap or (None if budget else "The SLI counted no events in the window."),
        all_targets_down=readings.all_targets_down,
        last_data_at=moment(burn.end),
        no_traffic_since=moment(quiet_since) if quiet_since else None,
        clock_offset=readings.clock_offset,
    )


def needs_cause(slo: Slo, readings: Readings, evidence: Evidence) -> bool:
    """Something is burning, or the verdict rests on a burn, or this is a lull between bursts."""
    if evidence.gap or not (budget := evidence.budget) or not readings.counts:
        return False
    if evidence.burning or readings.found_bad or budget.days_to_exhaustion or burning_fast(slo, budget):
        return True
    onset = find_onset(readings.counts) if (budget.burn_rates["1h"] or 0) > 1 else None
    return bool(onset and onset.flapping)


def _of_this_episode(slo: Slo, readings: Readings, evidence: Evidence) -> Evidence:
    """On thin traffic, the pace can reach back over a clean spell to an earlier outage."""
    budget, onset = evidence.budget, evidence.cause and evidence.cause.onset
    if not (evidence.is_failing and readings.counts and budget and budget.pace_since and onset):
        return evidence
    burn, since = Burn(slo, readings.counts), onset.timestamp()
    is_young = max(budget.pace_since.timestamp(), burn.end - BURN_WINDOWS["5m"]) < since
    if not (is_young and (rate := burn.burn_rate(since, burn.end))):
        return evidence
    rate = rate_after_first_minute(burn, Pace(rate, since, failures=0, at_least=0))
    return evidence.replace(budget=budget.replace(error_ratio=rate * slo.allowance))


def _without_replica_if_early(readings: Readings, evidence: Evidence) -> Evidence:
    """Until each replica has been scraped since the errors began, the first to be scraped has them all."""
    cause, since = evidence.cause, evidence.budget and evidence.budget.pace_since
    if not (evidence.burning and cause and since and evidence.last_data_at and (rounds := readings.rounds)):
        return evidence
    if (evidence.last_data_at - since).total_seconds() >= 2 * (rounds.edges[1] - rounds.edges[0]):
        return evidence
    if len(cause.slices) != 1 or not (cause.onset and since - cause.onset < MINUTE):
        return evidence
    [part] = cause.slices
    labels = {name: value for name, value in part.labels.items() if not is_one_of(name, REPLICA_LABELS)}
    if labels == part.labels:
        return evidence
    return evidence.replace(cause=cause.replace(slices=(part.replace(labels=labels),) if labels else ()))


def _budget(burn: Burn, at: float, pace: Pace | None, partial: bool) -> Budget | None:
    since, allowance = burn.window_start(at), burn.slo.allowance
    consumed, coverage = burn.burn_rate(since, at), burn.coverage(at)
    if consumed is None:
        return None
    tiers = burn.slo.policy.page_tiers
    windows = BURN_WINDOWS | {
        format_span(span): span.total_seconds() for tier in tiers for span in (tier.long, tier.short)
    }
    # While history is on its way, a window that it does not yet span is not known.
    known = {name: span for name, span in windows.items() if not partial or at - span >= burn.start}
    rates = dict.fromkeys(windows) | {name: burn.burn_rate(at - span, at) for name, span in known.items()}
    allowed = burn.allowed(at)
    losses = () if partial else burn.losses(at, allowed)
    days = 0.0 if consumed * coverage >= 1 else _forecast(burn, pace)
    held = held_pace(burn, pace) if days else None
    # After a change in the last five minutes, their mean is neither the old ratio nor the new one.
    present = (
        rate_after_first_minute(burn, pace) if pace and pace.since > at - BURN_WINDOWS["5m"] else rates["5m"]
    )
    return Budget(
        consumed=consumed,
        coverage=coverage,
        failed=float(burn.bad(since, at)),
        allowed=allowed,
        days_to_exhaustion=days,
        days_at_held_pace=_forecast(burn, held),
        burn_rates=rates,
        failures={name: round(float(burn.bad(at - span, at)), 3) for name, span in known.items()},
        error_ratio=None if present is None else present * allowance,
        pace=pace.rate if pace else None,
        pace_since=moment(pace.since) if pace else None,
        pace_failures=round(pace.failures, 3) if pace else 0,
        losses=losses,
        comeback=burn.comeback(losses),
        partial=partial,
        resets_at=burn.slo.budget_window.resets_at(moment(at)),
        elapsed=(at - since) / (burn.window_end(at) - since),
    )


def _forecast(burn: Burn, pace: Pace | None) -> float | None:
    """None unless the budget also runs out at the lowest pace that the errors allow."""
    if not pace or burn.days_to_exhaustion(pace.at_least) is None:
        return None
    return burn.days_to_exhaustion(pace.rate)


def _burning(burn: Burn, pace: Pace) -> bool:
    if pace.rate < BURNING:
        return False
    if pace.at_least >= BURNING * _SURELY_RAISED:
        return True
    # Thin traffic takes days to show a slow burn.
    since = burn.end - BURN_WINDOWS["3d"]
    return (burn.burn_rate(since, burn.end) or 0) * surely(burn.bad(since, burn.end)) >= BURNING
