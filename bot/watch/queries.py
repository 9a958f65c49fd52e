"""Read the minutes around a change, and judge it."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from bot.budgets.counts import size_of
from bot.budgets.steps import read_steps
from bot.changes import verdicts
from bot.changes.queries import recent_changes
from bot.env import Env
from bot.triage.breakdown import read_spans
from bot.triage.cause_readings import if_readable, read_for_cause
from bot.watch.canaries import with_versions
from bot.watch.crashes import unless_crashing
from core.budgets.counts import Breakdown
from core.budgets.likelihood import Floats
from core.cause.cause import Origin
from core.cause.origin import explain
from core.cause.traffic import Traffic
from core.changes.change import AnyChange
from core.changes.deploy import Deploy
from core.changes.judgement import Judgement
from core.changes.merge import same_version
from core.common.errors import Refused, Unavailable
from core.common.model import HOUR
from core.common.numbers import lasting
from core.slo.slo import Slo
from core.triage.evidence import Readings
from core.watch import first_requests, warm_up
from core.watch.judge import costly_seconds, excused, given_up, judge, plan_minutes, watched_until

# An earlier deploy's `ok` must not pass for that of one which burnbot has yet to hear of.
RECENT = 2 * HOUR
_CALLS_TIMEOUT_SECONDS = 10


def slos_of(env: Env, typed: str) -> list[Slo]:
    service = env.config.service_named(typed)
    if not (slos := [slo for slo in env.config.slos if slo.service == service]):
        raise Refused(f"{service} is an agent, and only a service's deploys can be watched.")
    return slos


def judge_latest(env: Env, typed: str, version: str = "") -> Judgement:
    """The latest deploy, or the latest of that version."""
    service, now = slos_of(env, typed)[0].service, env.now()
    log = recent_changes(env, service, now, RECENT) or ()
    deploys = [change for change in log if isinstance(change, Deploy) and now - change.at <= RECENT]
    if not (
        deploys := [deploy for deploy in deploys if not version or same_version(deploy.version, version)]
    ):
        deploy = f"deploy of {version}" if version else "deploy"
        reason = f"No {deploy} was reported or noticed in the last {lasting(RECENT)}."
        return Judgement(service=service, at=now, verdict="unknown", reason=reason)
    stored = verdicts.of_changes(env.db, log).get(deploys[-1])
    return judge_change(env, deploys[-1], log, now, stored if stored and stored.at <= now else None)


def judge_change(
    env: Env, change: AnyChange, log: Sequence[AnyChange], now: datetime, last: Judgement | None
) -> Judgement:
    """`last` is the server's verdict so far. A `bad` stands unless the change goes on to serve well."""
    until = watched_until(change, log, now)
    earlier_bad = last if last and last.verdict == "bad" else None
    explained_until = last.explained_until if last else None
    try:
        as_scraped = [
            (slo, _read(env, slo, plan_minutes(change, until), until)) for slo in slos_of(env, change.service)
        ]
        read = [(slo, with_versions(env, slo, change, breakdown)) for slo, breakdown in as_scraped]
        # The calls are read only if the verdict depends on them.
        judgement = judge(change, log, read, now, callees_are_well=True)
        if judgement.verdict == "wait" and explained_until:
            judgement = _since_the_callee_recovered(
                judgement, judge(change, log, read, now, True, explained_until)
            )
        if judgement.verdict in ("ok", "wait") and until == now:
            judgement = unless_crashing(env, judgement, change, log, as_scraped)
    except (Refused, Unavailable) as error:
        unknown = Judgement(
            service=change.service, change=change, at=now, verdict="unknown", reason=str(error)
        )
        return earlier_bad or unknown.replace(
            is_unread=isinstance(error, Unavailable), explained_until=explained_until
        )
    if earlier_bad:
        return judgement if judgement.verdict == "ok" else earlier_bad
    slo, breakdown = next(pair for pair in read if pair[0].name == judgement.slo)
    callees_are_well = False
    if judgement.verdict == "bad" and breakdown and not judgement.by_versions:
        origin = _origin(env, slo, breakdown, change, until)
        if origin and origin.is_callee:
            judgement, explained_until = excused(judgement, f"the trouble starts in {origin.service}"), until
        elif explained_until and (not origin or origin.calls_unread):
            judgement = excused(
                judgement, "the trouble started in a callee when its calls could last be read"
            )
        else:
            callees_are_well = bool(origin and origin.calls_known)
            judgement = judge(change, log, read, now, callees_are_well, explained_until)
    judgement = judgement.replace(explained_until=explained_until)
    if judgement.verdict == "bad" and isinstance(change, Deploy):
        slo, breakdown = next(pair for pair in read if pair[0].name == judgement.slo)
        judgement = _unless_warm_up(env, judgement, slo, breakdown, change, log)
        if judgement.verdict == "bad" and not judgement.by_versions:
            # First requests that failed in a callee say nothing of the deploy.
            first = None if explained_until else _read_first_requests(env, slo, change, until)
            judgement = first_requests.weigh(judgement, change, log, slo, first, callees_are_well)
    return given_up(judgement, log, now)


def _read(env: Env, slo: Slo, edges: Floats, until: datetime) -> Breakdown | None:
    if not slo.sli.formula:
        return read_spans(env, slo, [edges], until)
    counts = read_steps(env, slo, edges, size_of(env, slo.sli, edges[-1]), edges[-1]).counts
    return Breakdown(edges=edges, labels=({},), total=counts.total[None], bad=counts.bad[None])


def _since_the_callee_recovered(overall: Judgement, since: Judgement) -> Judgement:
    """A callee's failures that fade would otherwise be described as the change's warm-up."""
    if since.verdict == "wait":
        return since.replace(reason="Its failures began in a callee, and too little has been served since.")
    return since if since.verdict == "ok" else overall


def _origin(env: Env, slo: Slo, breakdown: Breakdown, change: AnyChange, until: datetime) -> Origin | None:
    traffic = next(Traffic.views(breakdown))
    readings = Readings(at=until, counts=traffic.counts(traffic.table.rows({})), since=change.at)
    cause = explain(slo, read_for_cause(env, slo, readings, _CALLS_TIMEOUT_SECONDS))
    return cause.origin if cause else None


def _unless_warm_up(
    env: Env,
    bad: Judgement,
    slo: Slo,
    breakdown: Breakdown | None,
    deploy: Deploy,
    log: Sequence[AnyChange],
) -> Judgement:
    """Excused if the last deploy that was left to run began with failures like these."""
    present = warm_up.find_warm_up(deploy, log, breakdown)
    if not present or present.seconds > warm_up.OVER_WITHIN.total_seconds():
        return bad
    history = recent_changes(env, deploy.service, deploy.at) or ()
    if earlier := warm_up.last_left_to_run(deploy, history):
        until = earlier.at + warm_up.OVER_WITHIN
        read = partial(_read, env, slo, plan_minutes(earlier, until), until)
        if (its_start := if_readable(deploy.service, "its last deploy", read)) and its_start.labels:
            last = warm_up.find_warm_up(earlier, history, its_start)
            excuse = f"{earlier.name} began as badly and recovered by itself"
            return excused(bad, excuse) if last and warm_up.is_like(present, last) else bad
    if present.seconds * present.error_ratio > costly_seconds(slo):
        return bad
    doubt = "It may be a warm-up, as I have not seen how this service usually starts."
    return bad.replace(reason=f"{bad.reason} {doubt}")


def _read_first_requests(env: Env, slo: Slo, deploy: Deploy, until: datetime) -> Breakdown | None:
    read = partial(read_spans, env, slo, [first_requests.plan_seconds(deploy, until)], until)
    return None if slo.sli.formula else if_readable(deploy.service, "its first requests", read)
