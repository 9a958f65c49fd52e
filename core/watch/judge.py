"""From each SLO's minutes around a change to one verdict."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np

from core.budgets.counts import Breakdown
from core.budgets.likelihood import Floats
from core.cause.rollout import WITH_THE_ROLLOUT
from core.cause.suspects import ONSET_MINUTE, SAME_TIME
from core.changes.change import AnyChange
from core.changes.deploy import REPORTED, Deploy
from core.changes.judgement import WATCH_FOR, Answer, Judgement, replacements
from core.common.model import MINUTE
from core.common.numbers import count, lasting, percent
from core.slo.slo import Slo
from core.watch.compare import ChangeComparison, SliceComparison
from core.watch.sides import Sides, telling_view

_BASELINE_MINUTES = 60
# Evidence, as a log-likelihood ratio.
_BAD = 5.5
_DOUBTFUL = 0  # no `ok` while any slice has more than this against it
_HEALTHY = 4.6
_WORSE_THAN_OLD = 4.0
_WORSE_THAN_OLD_LATER = 9  # any minute might have been the first of another fault, so it takes more
# In seconds.
# How long errors may take to show when no label shows the change: from its first scrape, or from its report.
_TAKES_EFFECT = 30
_REPORT_TAKES_EFFECT = 120
_ROLLING_OUT = 600  # the errors of a change this long before may still be growing
_FRESH = 120
_COSTLY = 0.5  # of the budget whose loss pages. No warm-up or burst is excused for more.
_ALREADY_FAILING = 0.05  # of the failures since the change
# An `ok` needs this many minutes after the warm-up. A rollout that no label shows may still be on its way.
_LEAST_MINUTES = 2
_LEAST_MINUTES_UNSEEN = 5
_WORST_FIRST: tuple[Answer, ...] = ("bad", "wait", "unknown", "ok")


def watched_until(change: AnyChange, log: Sequence[AnyChange], now: datetime) -> datetime:
    """A change is judged until its time is up, or until it is replaced."""
    return min(now, change.at + WATCH_FOR, *(later.at for later in replacements(change, log)))


def plan_minutes(change: AnyChange, until: datetime) -> Floats:
    """Whole minutes up to the change, and then up to `until`, so that each look has the latest scrape."""
    start, end = int(change.at.timestamp()), int(until.timestamp())
    before = start - 60.0 * np.arange(_BASELINE_MINUTES, -1, -1)
    return np.concatenate([before, np.arange(end, start, -60)[::-1]])


def judge(
    change: AnyChange,
    log: Sequence[AnyChange],
    breakdowns: Sequence[tuple[Slo, Breakdown | None]],
    now: datetime,
    callees_are_well: bool = False,
    explained_until: datetime | None = None,
) -> Judgement:
    """Bad for any SLO is bad. `log` holds the service's changes, this one among them.

    A minute that began before `explained_until` holds a callee's failures, and is no evidence.
    """
    since = (explained_until + MINUTE).timestamp() if explained_until else 0
    return min(
        (
            _judge_slo(change, log, slo, breakdown, now, callees_are_well, since)
            for slo, breakdown in breakdowns
        ),
        key=lambda judgement: (_WORST_FIRST.index(judgement.verdict), -judgement.burn_rate),
    )


def given_up(judgement: Judgement, log: Sequence[AnyChange], now: datetime) -> Judgement:
    """`wait` becomes `unknown` once no more evidence can come."""
    if judgement.verdict != "wait" or not (change := judgement.change):
        return judgement
    if replacements(change, log):
        return judgement.replace(
            verdict="unknown", reason=f"It was replaced too soon to tell. {judgement.reason}"
        )
    if now - change.at >= WATCH_FOR:
        return judgement.replace(
            verdict="unknown", reason=f"No verdict in {lasting(WATCH_FOR)}. {judgement.reason}"
        )
    return judgement


def costly_seconds(slo: Slo) -> float:
    """Failures worth over so many seconds of the service's traffic are harm, even in a warm-up."""
    return _COSTLY * slo.policy.fast_burn_share * slo.allowance * slo.window.total_seconds()


def takes_effect(change: AnyChange, sides: Sides, callees_are_well: bool) -> float:
    """The seconds after a change in which failures may begin and, by their timing alone, be its doing."""
    if callees_are_well and isinstance(change, Deploy):
        return WITH_THE_ROLLOUT
    if sides.is_before_and_after:
        return _REPORT_TAKES_EFFECT if change.source in REPORTED else _TAKES_EFFECT
    return 0


def excused(bad: Judgement, excuse: str) -> Judgement:
    return bad.replace(verdict="wait", reason=f"{bad.reason.removesuffix('.')}, but {excuse}.", slices=())


def _judge_slo(
    change: AnyChange,
    log: Sequence[AnyChange],
    slo: Slo,
    breakdown: Breakdown | None,
    now: datetime,
    callees_are_well: bool,
    since: float,
) -> Judgement:
    blank = Judgement(service=change.service, change=change, at=now, slo=slo.name, verdict="wait", reason="")
    if not (breakdown and np.nansum(breakdown.total)):
        return blank.replace(verdict="unknown", reason=f"The SLO {slo.name} has no data.")
    if not (view := telling_view(breakdown, change, log)):
        return blank.replace(reason=f"{_called(change)} has served no requests yet.")
    traffic, sides = view
    comparison = ChangeComparison(traffic, sides, slo.allowance, since)
    worst = comparison.worst_slice()
    while worst.evidence > _DOUBTFUL and worst.ended:  # failures that are over say nothing of the change now
        comparison = ChangeComparison(traffic, sides, slo.allowance, since=worst.ended)
        worst = comparison.worst_slice()

    if is_costly := comparison.seconds_lost() > costly_seconds(slo):
        comparison = ChangeComparison(traffic, sides.without_warm_up(), slo.allowance, comparison.since)
        worst = comparison.worst_slice()
    served = comparison.events(comparison.new)
    blank = blank.replace(burn_rate=served.error_ratio / slo.allowance)
    if worst.evidence > _BAD:
        failures = describe_failures(change, slo, worst)
        if excuse := _excuse(change, log, worst, is_costly, callees_are_well):
            return blank.replace(reason=f"{failures}, but {excuse}.")
        by_versions = worst.evidence_against_old > _WORSE_THAN_OLD
        reason = f"{failures}; {_otherwise(change, worst, by_versions)}."
        return blank.replace(verdict="bad", reason=reason, slices=(worst.labels,), by_versions=by_versions)

    if isinstance(change, Deploy) and comparison.old_broke_with_it:
        reason = f"The old version began to fail as {change.name} landed, as it would after a bad migration."
        return blank.replace(reason=reason)
    is_ok = worst.evidence <= _DOUBTFUL and _has_shown_health(change, comparison)
    start = max(
        change.at.timestamp(), traffic.starts[traffic.ends > comparison.since].min(initial=traffic.ends[-1])
    )
    span = lasting(timedelta(seconds=traffic.ends[-1] - start))
    if comparison.since:
        span = f"the last {span}"
    seen = f"{_called(change)} has served {count(served.total)} requests in {span}, and {count(served.bad)}"
    outcome = "were too slow" if slo.sli.is_latency else "failed"
    shown = "is no worse than what it replaced" if served.error_ratio > slo.allowance else "does no harm"
    finding = f"enough to show that it {shown}" if is_ok else "too early to tell"
    return blank.replace(verdict="ok" if is_ok else "wait", reason=f"{seen} {outcome}: {finding}.")


def _has_shown_health(change: AnyChange, comparison: ChangeComparison) -> bool:
    traffic = comparison.traffic
    minutes = traffic.ends[(traffic.total * comparison.counted).any(axis=0)]
    is_unseen = comparison.sides.is_before_and_after and isinstance(change, Deploy)
    return bool(
        len(minutes) >= (_LEAST_MINUTES_UNSEEN if is_unseen else _LEAST_MINUTES)
        and traffic.ends[-1] - minutes[-1] < _FRESH
        # Failures may come and go, so they must have been over for as long as they went on.
        and traffic.ends[-1] - comparison.since >= comparison.since - comparison.sides.start
        and comparison.evidence_of_health() > _HEALTHY
    )


def _excuse(
    change: AnyChange,
    log: Sequence[AnyChange],
    part: SliceComparison,
    is_costly: bool,
    callees_are_well: bool,
) -> str | None:
    """Why failures that are beyond doubt may not be the change's doing."""
    sides = part.whole.sides
    if part.old_fails_too:
        return "the old version fails too"
    if part.is_one_burst and not is_costly:
        return "so far within one minute"
    if part.is_warming_up and not is_costly:
        return "less with each minute, as in a warm-up"
    if part.warms_up_in_turn and not is_costly:
        return "each replica only for a while, as in a warm-up"
    if part.is_one_process:
        return "only on one replica"
    if part.evidence_against_old > (_WORSE_THAN_OLD_LATER if part.onset else _WORSE_THAN_OLD):
        return None
    if part.has_just_stopped:
        return "not in the last minute"
    if part.is_usual_burst:
        return "no more than in this service's usual bursts"
    if part.old_still_serves:
        return "the old version has had too little of that traffic to compare"
    began = part.onset or sides.start
    # A change that was noticed is timed by its first scrape, which may already count its failures.
    if part.was_failing_at(sides.start - (0 if change.source in REPORTED else _TAKES_EFFECT)):
        return "the failures began before it"
    if part.onset and part.onset > sides.start + takes_effect(change, sides, callees_are_well):
        return "it ran well at first, and no old version is left to compare"
    was_failing = part.failing.expected > _ALREADY_FAILING * part.failing.bad
    earliest = sides.start - (_ROLLING_OUT if was_failing else SAME_TIME)
    is_near = (other for other in log if earliest < other.at.timestamp() < began + ONSET_MINUTE + SAME_TIME)
    rival = next((other for other in is_near if (other.kind, other.name) != (change.kind, change.name)), None)
    return f"{_called(rival)} changed at about the same time" if rival else None


def describe_failures(change: AnyChange, slo: Slo, part: SliceComparison) -> str:
    where = ", ".join(
        value if value.startswith("/") else f"{name}={value}" for name, value in part.labels.items()
    )
    share = f"{percent(part.failing.error_ratio)} of {where or 'requests'}"
    if isinstance(change, Deploy):
        return f"{change.name} {'is too slow for' if slo.sli.is_latency else 'fails'} {share}"
    return f"Since {_called(change)} changed, {share} {'were too slow' if slo.sli.is_latency else 'failed'}"


def _otherwise(change: AnyChange, part: SliceComparison, by_versions: bool) -> str:
    if by_versions:
        old = change.replaces if isinstance(change, Deploy) and change.replaces else "the old version"
        return f"on {old} it is {percent(part.old.error_ratio)}"
    return f"before, it was {percent(part.failing.expected / part.failing.total)}"


def _called(change: AnyChange) -> str:
    return change.name if isinstance(change, Deploy) else f"{change.kind} {change.name}"
