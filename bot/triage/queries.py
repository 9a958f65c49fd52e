"""How budgets stand, with a cause only where the freeze advice depends on it."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from bot.agents import queries as agent_queries
from bot.budgets import queries as budget_queries
from bot.budgets.gaps import has_just_gone
from bot.budgets.sharing import remembering
from bot.env import Env
from bot.triage import gather
from bot.triage.store import statuses
from bot.triage.store.statuses import Summary
from core.agents.agent import Agent
from core.budgets.burn import Burn
from core.budgets.history import Gap, History
from core.common.errors import Refused, Unavailable
from core.slo.slo import Slo
from core.triage.agent_evidence import agent_evidence
from core.triage.decide import decide, measure
from core.triage.evidence import Evidence, Readings, Subject

_FRESH = timedelta(seconds=150)  # two refreshes, and a little
_SKEW = timedelta(seconds=1)  # a reading's time is rounded, and may be by another replica's clock
_HISTORY_TIMEOUT = 2
_JUST_GONE = "Its metrics have just stopped. It may be down, or restarting."
_BEHIND = "burnbot is behind: it has not read this SLO lately. It reads each one every minute while it runs."


def current_evidence(env: Env, subject: Subject) -> Evidence:
    """As of this second: stored history, and what Prometheus has beyond it."""
    if isinstance(subject, Agent):
        return agent_evidence(subject, agent_queries.readings(env, subject, cause=False))
    history = budget_queries.present(env, subject)
    env = remembering(env)
    return _evidence(env, subject, gather.read_latest(env, history, _HISTORY_TIMEOUT))


def live_evidence(env: Env, subject: Subject) -> Evidence:
    """For a status, which must not call a service well in the seconds before it is known to be down."""
    evidence = current_evidence(env, subject)
    if isinstance(subject, Agent) or evidence.gap:
        return evidence
    try:
        return as_gone(evidence) if has_just_gone(env, subject, evidence.at.timestamp()) else evidence
    except (Refused, Unavailable) as error:
        return evidence.replace(gap=str(error))


def as_gone(evidence: Evidence) -> Evidence:
    """A service that has just died has counted no errors."""
    return evidence if evidence.gap or evidence.burning else evidence.replace(gap=_JUST_GONE)


def stored_evidence(env: Env) -> list[tuple[Subject, Evidence]]:
    """Every budget, from the database alone."""
    return [
        *((summary.slo, summary.evidence) for summary in summaries(env, env.config.slos)),
        *((agent, current_evidence(env, agent)) for agent in env.config.agents),
    ]


def summaries(env: Env, slos: Sequence[Slo], find_causes: bool = False) -> list[Summary]:
    """The stored summaries while they are fresh. Others are worked out from the history, and may be gaps."""
    known, now = statuses.by_slo(env.db), env.now()
    fresh: list[Summary] = []
    behind: list[Slo] = []
    for slo in slos:
        stored = [old for old in known[slo.service, slo.name] if old.is_of(slo)]
        if recent := _groups_or_whole([old for old in stored if -_SKEW <= now - old.read_at <= _FRESH]):
            fresh += recent
        else:
            behind += [old.slo for old in _groups_or_whole(stored)] or [slo]
    histories = budget_queries.histories(env, behind)
    for history in histories:
        if history.now - history.last_read() > _FRESH.total_seconds():
            history.gap = Gap(_BEHIND)
    return [*fresh, *(summary(history, env if find_causes else None) for history in histories)]


def groups_left_out(summaries: Sequence[Summary]) -> dict[tuple[str, str], int]:
    """By service and SLO name, how many groups with traffic are not among these summaries."""
    listed = Counter((summary.slo.service, summary.slo.name) for summary in summaries)
    by_age = sorted(summaries, key=lambda summary: summary.read_at)
    groups = {(summary.slo.service, summary.slo.name): summary.groups for summary in by_age}
    return {slo: number - listed[slo] for slo, number in groups.items() if number > listed[slo]}


def spent_between(env: Env, subject: Subject, start: datetime, end: datetime) -> float | None:
    """The share of the present window's budget that went in this period, if its history is stored."""
    if isinstance(subject, Agent):
        return None
    [history] = budget_queries.histories(env, [subject])
    if not (counts := history.counts()[0]):
        return None
    burn = Burn(subject, counts)
    allowed = burn.allowed(history.now)
    return float(burn.bad(start.timestamp(), end.timestamp())) / allowed if allowed else None


def summary(history: History, env: Env | None = None) -> Summary:
    """Without `env`, Prometheus is not asked for a cause."""
    slo, readings = history.slo, gather.stored_readings(history)
    chart = readings.counts and Burn(slo, readings.counts).burn_down(history.now)
    evidence = _evidence(env, slo, readings) if env else measure(slo, readings)
    return Summary(slo=slo, evidence=evidence, burn_down=chart)


def _evidence(env: Env, slo: Slo, readings: Readings) -> Evidence:
    """A budget that is running out calls for a freeze if a deploy is to blame."""
    readings = gather.with_rounds(env, slo, readings, with_deadline=True)  # or it would lag the card
    evidence = measure(slo, readings)
    if not (evidence.budget and evidence.budget.days_to_exhaustion):
        return evidence
    return decide(slo, gather.with_cause_readings(env, slo, readings, with_deadline=True)).evidence


def _groups_or_whole(summaries: Sequence[Summary]) -> list[Summary]:
    groups = [summary for summary in summaries if summary.slo.group]
    return sorted(groups or summaries, key=lambda summary: [*summary.slo.group.values()])
