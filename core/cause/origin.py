"""From readings to a whole cause: this service's own errors, where they start, and what changed there."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

from core.cause.bursts import Burst
from core.cause.calls.period import AnomalyTimes, Period
from core.cause.calls.resources import is_back_up, replicas_up, was_all_down
from core.cause.calls.signs import find_doubt, find_failing_calls, find_signs, find_surge
from core.cause.calls.trace import Trace
from core.cause.cause import Cause, LaterFault, Origin
from core.cause.deploy import blame_by_time
from core.cause.episode import lull_after_other_outage, without_outages_before
from core.cause.explain import failed_since, find_cause
from core.cause.readings import CauseReadings
from core.cause.start import Start, find_start
from core.cause.suspect import RuledOut, Sign, Suspect
from core.cause.suspects import ONSET_MINUTE, ServiceFacts, find_suspects
from core.changes.deploy import Deploy
from core.changes.judgement import replacements
from core.common.model import moment
from core.slo.labels import REPLICA_LABELS, is_one_of
from core.slo.slo import Slo

_SAME_ONSET = 180  # seconds; a callee's own errors that began further from ours are another matter
_SOME_BLAME = 0.2
_WORTH_NAMING = 0.05  # of the blame
_MOST_SERVICES = 3


def explain(slo: Slo, readings: CauseReadings) -> Cause | None:
    """None only when a cause was asked for, and nothing fails more or is slower."""
    start, trace, cause = _traced(slo.service, readings)
    if not cause:
        return None
    later = _fault_of_its_own(cause, start, trace)
    # By now it may be most of the trouble, unless the callee is down or the like.
    is_own = bool(trace and later and later.leads and not trace.signs.get(trace.candidates[0].service))
    if later and is_own:
        cause, trace = cause.replace(onset=later.onset, suspects=(later.suspect,)), None

    def history_of(service: str) -> CauseReadings:
        if service == slo.service:
            return readings
        return readings.callees.get(service, CauseReadings(at=readings.at))

    @cache
    def cause_in(service: str) -> Cause:
        return cause if service == slo.service else _callee_cause(history_of(service), cause)

    def facts_of(service: str) -> ServiceFacts:
        history, judged = history_of(service), cause_in(service)
        signs = find_signs(trace, service) if trace else {}
        return ServiceFacts(
            service=service,
            onset=judged.onset.timestamp() if judged.onset else None,
            signs=signs or _symptom(slo, service),
            calls_known=bool(trace and trace.sees_calls_of(service) and not trace.failing_callee(service)),
            deploy=judged.suspect,
            ruled_out=judged.ruled_out,
            deploys_known=judged.deploys_known,
            changes=history.changes,
            deploys=history.deploys or (),
            found_bad=history.found_bad,
            was_bad=history.was_bad,
            counts=readings.counts,
            is_on_one_replica=len(judged.slices) == 1
            and any(is_one_of(label, REPLICA_LABELS) for label in judged.slices[0].labels),
            was_down=bool(trace and (own := trace.services.get(service)) and was_all_down(own, trace.period)),
            surge=find_surge(trace, service) if trace else "",
        )

    path_facts = [facts_of(service) for service in (trace.candidates[0].path if trace else [slo.service])]
    if trace and (not later or later.suspect.is_proven):
        path_facts = _as_far_as_the_origin(path_facts, trace, cause)
    facts = path_facts[-1]
    is_failing_callee = len(path_facts) > 1 and [*facts.signs] == ["errors"]
    has_recovered = bool(trace and is_failing_callee and trace.has_recovered(facts.service))
    # The caller's errors say nothing of a rollback that has mended its callee.
    suspects, ruled_out = find_suspects(replace(facts, counts=None) if has_recovered else facts)
    if is_too_soon := bool(trace and len(path_facts) > 1 and trace.awaits_scrape(facts.service)):
        suspects = [suspect for suspect in suspects if not suspect.change]
    doubt = _doubt(path_facts, trace) if trace else ""
    scraped = trace.services.get(facts.service) if trace else None
    return cause.replace(
        origin=Origin(
            path=tuple(facts.service for facts in path_facts),
            signs=tuple(facts.signs),
            seen=" ".join([*facts.signs.values(), facts.surge]).strip(),
            slices=() if facts.service == slo.service else cause_in(facts.service).slices,
            is_all_down=bool(
                trace
                and "down" in facts.signs
                and not replicas_up(trace.services[facts.service], trace.period)
            ),
            was_all_down=facts.was_down,
            targets_down=scraped.targets_down if scraped else (),
            has_surge=bool(facts.surge),
            calls_known=facts.calls_known,
            has_calls=is_own or bool(trace and trace.calls.get(facts.service)),
            calls_unread=is_too_soon or (facts.service in readings.calls_unread and not suspects[0].firm),
            doubt=doubt,
            failing_calls=find_failing_calls(trace, facts.service) if trace else "",
            has_recovered=has_recovered,
            has_stopped_failing=is_failing_callee and _has_stopped(path_facts, readings, start, trace),
        ),
        suspects=(*suspects, *(_other_services(trace, facts.service) if trace else ())),
        ruled_out=(*_cleared_by_calls(path_facts, firm=not doubt, later=later), *ruled_out),
        later=later,
        back_up=_back_up(trace) if trace else (),
        stopped=tuple(callee for name in trace.calls for callee in trace.stopped_callees(name))
        if trace
        else (),
        deploys_known=facts.deploys_known,
    )


def trace_calls(service: str, readings: CauseReadings, start: Start) -> Trace | None:
    if not (calls := readings.calls):
        return None
    period = Period.of(calls, start.latest, calls.services[service].served)
    return Trace(calls, service, period, start.has_errors, is_asked=bool(readings.since))


def decided_trace(service: str, readings: CauseReadings) -> Trace | None:
    """The one that `explain` goes by, once the failing slices have been read."""
    return _traced(service, readings)[1]


def _traced(service: str, readings: CauseReadings) -> tuple[Start, Trace | None, Cause | None]:
    """There is no cause when one was asked for, and nothing fails more or is slower."""
    start = find_start(service, readings)
    trace = trace_calls(service, readings, start)
    if not (start.has_errors or (trace and trace.shows_trouble())):
        return start, trace, None
    cause = _own_cause(service, readings, start, trace)
    if trace and (since_onset := _from_its_onset(cause, readings, start, trace)):
        start, trace = since_onset
    return start, trace, cause


def changes_to_read(trace: Trace) -> list[str]:
    """Every callee on the way to the origin, since a version that fails alone wins at any depth."""
    return list(trace.candidates[0].path[1:])


def _own_cause(service: str, readings: CauseReadings, start: Start, trace: Trace | None) -> Cause:
    if not start.has_errors:
        assert start.onset
        is_over = start.latest.end < readings.at.timestamp()
        return _by_time(readings, start.onset).replace(
            is_onset_seen=start.is_seen, ended_at=moment(start.latest.end) if is_over else None
        )

    def starts_elsewhere(burst: Burst) -> bool:
        earlier = trace_calls(service, readings, start._replace(latest=AnomalyTimes(burst.start, *burst)))
        if not (trace and earlier and earlier.period.before.any()):
            return False
        return earlier.blame(trace.candidates[0].service) < _SOME_BLAME

    return _present_cause(readings, lull_after_other_outage(readings, starts_elsewhere))


def _from_its_onset(
    cause: Cause, readings: CauseReadings, start: Start, trace: Trace
) -> tuple[Start, Trace] | None:
    """The calls since the failing slices' own onset, if their origin until then explains little of that.

    With no clean spell between two outages, the whole service's errors show only the first one's onset.
    """
    onset = cause.onset.timestamp() if cause.onset else 0
    if not (start.has_errors and start.latest.start + _SAME_ONSET < onset < start.latest.end):
        return None
    start = start._replace(latest=start.latest._replace(start=onset))
    since = trace_calls(trace.root, readings, start)
    return (start, since) if since and since.blame(trace.candidates[0].service) < _SOME_BLAME else None


def _fault_of_its_own(cause: Cause, start: Start, trace: Trace | None) -> LaterFault | None:
    """A callee does not explain traffic that survived it until the caller was deployed."""
    if not (trace and len(trace.candidates[0].path) > 1 and (later := cause.later)):
        return None
    return later if later.deploy.at.timestamp() > start.latest.start + ONSET_MINUTE / 2 else None


def _present_cause(readings: CauseReadings, lull: Burst | None) -> Cause:
    if not lull:
        return find_cause(readings)
    cause = find_cause(without_outages_before(readings, lull))
    ended_at, suspect = moment(lull.start), cause.suspect
    cause = cause.replace(curve=cause.curve and cause.curve.since(ended_at))
    if not cause.onset or cause.onset < ended_at:
        return cause
    if suspect and suspect.change and suspect.change.at < ended_at and not suspect.firm:
        cause = cause.replace(suspects=(suspect.replace(ran_cleanly=True),))  # all through the lull
    return cause.replace(earlier_ended_at=ended_at)


def _by_time(readings: CauseReadings, onset: float) -> Cause:
    """For trouble that the service's own errors do not show, so that versions cannot be compared."""
    suspect, ruled_out = blame_by_time(onset, readings.deploys or ())
    counts = readings.counts
    return Cause(
        onset=moment(onset),
        failed=failed_since(counts, onset) if counts else 0,
        suspects=(suspect,) if suspect else (),
        ruled_out=ruled_out,
        deploys_known=readings.deploys is not None,
    )


def _callee_cause(readings: CauseReadings, callers: Cause) -> Cause:
    """By the callee's own errors if they began with its caller's, as its own card would have it."""
    if not callers.onset:
        return Cause(onset=None, failed=0, deploys_known=readings.deploys is not None)
    if readings.counts:
        cause = _present_cause(readings, lull_after_other_outage(readings, lambda _: False))
        is_near = cause.onset and abs(cause.onset - callers.onset).total_seconds() <= _SAME_ONSET
        is_earlier = cause.onset and callers.earlier_ended_at and cause.onset < callers.earlier_ended_at
        if is_near and not is_earlier:
            return cause
    return _by_time(readings, callers.onset.timestamp())


def _symptom(slo: Slo, service: str) -> dict[Sign, str]:
    """For when the calls show nothing, or could not be read."""
    if slo.sli.is_latency:
        return {"slow": f"{service} is too slow."}
    return {"errors": f"{service} is failing."}


def _as_far_as_the_origin(path_facts: list[ServiceFacts], trace: Trace, cause: Cause) -> list[ServiceFacts]:
    """The path to the most blamed service, cut short if a change on the way explains it as well."""
    last_has_changed = find_suspects(path_facts[-1])[0][0].change
    for depth, (caller, callee) in enumerate(pairwise(path_facts), 1):
        suspect = find_suspects(caller)[0][0]
        failing_ratio = _peak_ratio(cause) if depth == 1 else None
        is_doubtful = trace.may_be_the_callers_doing(caller.service, callee.service, failing_ratio)
        if suspect.is_proven:
            return path_facts[:depth]
        if suspect.change and is_doubtful and not last_has_changed:
            return [*path_facts[: depth - 1], replace(caller, calls_known=False)]
    return path_facts


def _peak_ratio(cause: Cause) -> float | None:
    """Of the failing traffic since the onset. By the last minute, part of it may be mended."""
    curve = (cause.curve and cause.onset and cause.curve.since(cause.onset)) or cause.curve
    return max(curve.failing, default=None) if curve else None


def _doubt(path_facts: list[ServiceFacts], trace: Trace) -> str:
    """Why a caller on the path may be failing for a reason of its own, if it may."""
    if len(path_facts) == 1:
        return ""
    doubts = (find_doubt(trace, caller.service, callee.service) for caller, callee in pairwise(path_facts))
    caller, origin = path_facts[-2:]
    is_new_version = caller.deploy and not caller.deploy.ran_cleanly
    may_have_migrated = any(not other.firm for other in caller.ruled_out)
    has_own_metrics = origin.service in trace.served or trace.signs.get(origin.service)
    if (is_new_version or may_have_migrated) and not has_own_metrics:
        return f"I see only the calls to {origin.service}, which {caller.service}'s deploy may have broken."
    return next(filter(None, doubts), "")


def _cleared_by_calls(path_facts: list[ServiceFacts], firm: bool, later: LaterFault | None) -> list[RuledOut]:
    """The deploys of the service that was asked about, when the trouble starts elsewhere."""
    if len(path_facts) == 1:
        return []
    own, callee = path_facts[:2]
    fitting = [own.deploy and own.deploy.change, *(other.deploy for other in own.ruled_out if not other.firm)]
    why = f"Its calls to {callee.service} {'explain' if firm else 'may explain'} the trouble."

    def rule_out(deploy: Deploy) -> RuledOut:
        if replacements(deploy, own.deploys):
            return RuledOut(deploy=deploy, why=f"{why} It has been replaced.", firm=firm, is_replaced=True)
        return RuledOut(deploy=deploy, why=why, firm=firm)

    cleared = [
        *(rule_out(deploy) for deploy in fitting if isinstance(deploy, Deploy)),
        *(other for other in own.ruled_out if other.firm),
    ]
    return [other for other in cleared if not (later and other.deploy == later.deploy)]


def _has_stopped(
    path_facts: list[ServiceFacts], readings: CauseReadings, start: Start, trace: Trace | None
) -> bool:
    """The trace ends with the errors, and this is about the time since. Between bursts it says nothing."""
    now = readings.at.timestamp()
    if start.latest.earlier or not start.has_errors:
        return False
    if start.latest.end < now:
        until_now = start._replace(latest=start.latest._replace(end=now))
        trace = trace_calls(path_facts[0].service, readings, until_now)
    return bool(trace and trace.has_stopped_failing(path_facts[-1].service))


def _back_up(trace: Trace) -> tuple[str, ...]:
    return tuple(name for name, service in trace.services.items() if is_back_up(service, trace.period))


def _other_services(trace: Trace, origin: str) -> list[Suspect]:
    others = (c.service for c in trace.candidates if c.service != origin and c.blame >= _WORTH_NAMING)
    return [
        Suspect(service=service, sign=sign, basis="signs", why=sentence)
        for service in others
        for sign, sentence in [*find_signs(trace, service).items()][:1]
    ][: _MOST_SERVICES - 1]
