"""The lines that say what the numbers show. Cards, tickets, pull requests and the terminal share them."""

from collections.abc import Sequence
from datetime import timedelta

from bot.agents.views import misses
from bot.render.document import Chart, Day, Document, Line, Order, Part
from bot.triage.views.advice import advice
from bot.triage.views.cause import path, ruled_out, version, when, where, why
from bot.triage.views.words import ERRORS, SLOWNESS, Words
from core.agents.agent import Agent
from core.budgets.budget import Budget
from core.budgets.clock import clock_warning
from core.budgets.recovery import Recovery
from core.cause.cause import Cause
from core.common.model import DAY
from core.common.numbers import at_least, count, first_few, lasting, percent, plural, times
from core.slo.slo import Severity, Slo
from core.triage.bundle import Bundle
from core.triage.evidence import Evidence, Subject

_MOST_CALLERS = 8
SIGNS: dict[Severity, str] = {"page": "🔴", "ticket": "🟠", "unknown": "⚪", "note": "🟢"}


def name(subject: Subject) -> str:
    """The service, and as much more as it takes to tell its SLOs apart."""
    slo = "" if subject.name in ("availability", "runs") else f" {subject.name}"
    return subject.service + slo + (f" ({', '.join(subject.group.values())})" if subject.group else "")


def failing(subject: Subject) -> str:
    if not isinstance(subject, Slo):
        return "runs missed"
    if subject.sli.time_slices and subject.sli.time_slices.target:
        return "time slices failing"
    if subject.sli.formula:
        return "the SLI failing" if subject.sli.counts_seconds else "events failing"
    return "requests too slow" if subject.sli.is_latency else "requests failing"


def words(subject: Subject | None) -> Words:
    return SLOWNESS if isinstance(subject, Slo) and subject.sli.is_latency else ERRORS


def since_recovery(recovery: Recovery, bad: Words) -> str:
    errors = plural(failed, bad.one) if (failed := round(recovery.failed)) else f"no {bad.many}"
    return f"{errors} in {count(recovery.events)} requests"


def lines(
    bundle: Bundle, impact: str = "", advise: bool = True, of_callers: Sequence[Cause] = ()
) -> Document:
    """What to do, why, where, and what it costs."""
    evidence = bundle.evidence
    if isinstance(bundle.subject, Agent):
        return _of_agent(bundle.subject, evidence, advise)
    document: Document = [bring_back(bundle)] if evidence.all_targets_down and advise else []
    document += callers(evidence)
    if cause := evidence.cause:
        document += advice(cause) if advise else []
        bad = words(bundle.subject)
        document += [
            why(cause, evidence.at, bad, is_past=bool(evidence.recovery and not advise)),
            *path(cause, of_callers, has_stopped=bool(evidence.recovery or cause.ended_at)),
            *ruled_out(cause, evidence.at),
        ]
        document += where(cause, bad.many)
        failed = f"{count(cause.failed)} {bad.were}"
        if bundle.subject.sli.counts_seconds:
            failed = f"{lasting(timedelta(seconds=cause.failed))} of failure"
        if cause.failed or evidence.burning or impact:
            document.append(Line(f"{failed} so far. {impact}".strip(), label="Impact", topic="impact"))
    if bundle.subject.sli.formula:
        document.append(Line("evaluated as written, so it cannot be split by label", label="SLI"))
    if evidence.budget:
        document.append(budget(bundle.subject, evidence.budget, _why_no_page(bundle)))
        document += [] if evidence.gap else burn(evidence.budget)  # they would pass for the present's
    return document + caveats(evidence)


def bring_back(bundle: Bundle) -> Line:
    order, death = f"bring {bundle.subject.service} back", bundle.evidence.death
    if not (death and (change := death.change)):
        return Order(order)
    changed: list[Part] = [f"{change.kind} ", version(change), " at ", change.at]
    return Order(order, ". It went down soon after the ", *changed, ", so see whether that makes it crash")


def callers(evidence: Evidence) -> Document:
    """Those of a dead service. Their own alerts come minutes later."""
    names = evidence.death.callers if evidence.death else ()
    return [Line(first_few(names, _MOST_CALLERS), label="Called by")] if names else []


def _why_no_page(bundle: Bundle) -> str:
    """For a forecast that would page, had its pace held for long enough."""
    slo, days = bundle.subject, bundle.evidence.budget and bundle.evidence.budget.days_to_exhaustion
    is_early = isinstance(slo, Slo) and days and days * DAY < slo.policy.page_within
    return (
        ". It becomes a page if this pace holds" if is_early and bundle.verdict.severity == "ticket" else ""
    )


def caveats(evidence: Evidence) -> Document:
    silence, offset = no_traffic(evidence), evidence.clock_offset
    return [
        *([Line(*silence, label="Now")] if silence else []),
        *([Line(clock_warning(offset), label="Clock")] if offset else []),
    ]


def no_traffic(evidence: Evidence) -> list[Part]:
    since = evidence.no_traffic_since
    return ["no traffic since ", *when(since, evidence.at)] if since else []


def _of_agent(agent: Agent, evidence: Evidence, advise: bool) -> Document:
    if not (runs := evidence.runs):
        return []
    document: Document = []
    if cause := evidence.cause:
        apart = any(part.labels for part in cause.slices)
        read = Order("read the missed runs before more are started")
        if advise:
            document += advice(cause) if cause.deploy or apart else [read]
        document += misses.why(cause, runs)
        document += where(cause.replace(statuses=()), "misses") if apart else []
    return document + misses.budget(agent, runs)


def left(budget: Budget) -> str:
    whole = budget.has_whole_history
    if budget.spent >= 1:
        return f"gone ({'' if whole else 'at least '}{percent(budget.spent)} spent)"
    return f"{percent(1 - budget.spent)} left" if whole else f"{at_least(budget.spent)} spent"


def budget(subject: Subject, budget: Budget, note: str = "") -> Line:
    if budget.partial:
        return Line("still reading the history. This card will be filled in.", label="Budget", topic="budget")
    days = budget.days_to_exhaustion
    forecast = f", gone in about {lasting(days * DAY)} at this rate" if days else ""
    short = "" if budget.has_whole_history else f" ({lasting(budget.coverage * subject.window)} of data)"
    reset: list[Part] = [". Resets ", Day(at), " ", at] if (at := budget.resets_at) else []
    return Line(left(budget), short, forecast, note, *reset, label="Budget", topic="budget")


def burn(budget: Budget, windows: tuple[str, ...] = ("5m", "1h", "6h")) -> Document:
    rates = [f"{times(rate)} ({w})" for w in windows if (rate := budget.burn_rates.get(w)) is not None]
    return [Line(", ".join(rates), label="Burn", topic="burn")] if rates else []


def freeze_advice(bundle: Bundle) -> Line:
    verdict = bundle.verdict
    if not verdict.freeze_recommended:
        return Line("cannot tell" if bundle.evidence.gap else "not recommended", label="Freeze")
    return Line(f"recommended, because {verdict.freeze_reason}", label="Freeze")


def chart(bundle: Bundle) -> Document:
    cause, runs = bundle.evidence.cause, isinstance(bundle.subject, Agent)
    if not cause or not cause.curve or len(cause.curve.times) < 2:
        return []
    only = list(cause.slices[0].labels.values()) if len(cause.slices) == 1 else []
    apart = (
        only[0] if len(only) == 1 and only[0] != "the rest" else "failing runs" if runs else "failing traffic"
    )
    series = (
        {apart: cause.curve.failing, "the rest": cause.curve.rest}
        if cause.curve.rest
        else {"all runs" if runs else "all traffic": cause.curve.failing}
    )
    scaled = {name: [round(100 * ratio, 2) for ratio in ratios] for name, ratios in series.items()}
    bad = "misses" if runs else words(bundle.subject).many
    return [Chart(f"{bad.capitalize()}, % (times in UTC)", cause.curve.times, dict(scaled))]
