"""Read what the search for a cause needs: where errors fall, what changed, and how the callees are."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from datetime import datetime
from functools import partial
from math import inf
from typing import TypeVar

import numpy as np

from bot.budgets.rounds import read_rounds
from bot.changes.queries import DEFAULT_REACH, recent_deploys, recent_history, recorded_changes
from bot.changes.verdicts import still_bad, was_bad
from bot.concurrency import begin, seconds_until
from bot.env import Env
from bot.triage.breakdown import read_breakdown
from bot.triage.calls import kept_graph, read_service
from core.budgets.counts import Counts
from core.budgets.likelihood import Floats
from core.budgets.lulls import Span, find_lulls, span_to_search, split_at
from core.cause.calls.period import plan_rate_seconds, plan_times
from core.cause.calls.queries import group_in, place_of
from core.cause.calls.readings import CallReadings, Requests, ServiceReadings
from core.cause.calls.trace import Trace
from core.cause.origin import changes_to_read, decided_trace, explain, trace_calls
from core.cause.readings import CauseReadings
from core.cause.start import find_start
from core.changes.change import Change
from core.changes.deploy import Deploy
from core.common.errors import Refused, Unavailable
from core.common.model import Labels
from core.slo.selectors import narrow
from core.slo.slo import Slo
from core.triage.evidence import Readings

T = TypeVar("T")
Later = Callable[[], T | None]
log = logging.getLogger(__name__)
_SHARE_FOR_LULLS = 0.2  # of the time allowed; every other read waits for that one


def read_for_cause(
    env: Env, slo: Slo, readings: Readings, timeout: float | None, steady_since: datetime | None = None
) -> Readings:
    """Whatever cannot be read within `timeout` seconds is left out."""
    deadline = time.monotonic() + (inf if timeout is None else timeout)
    readings = readings.replace(calls=None)  # an earlier triage's were read for other times
    readings = _with_lulls(env, slo, readings, timeout and timeout * _SHARE_FOR_LULLS)
    reader = _CauseReader(env, slo, readings, deadline, steady_since)
    read_own = reader.begin_history(slo.service, readings.counts)
    read_callees: dict[str, Callable[[], CauseReadings]] = {}

    def begin_histories(trace: Trace | None) -> list[str]:
        """Of the callees on the way to its origin."""
        services = changes_to_read(trace) if trace else []
        for service in services:
            if trace and service not in read_callees:
                counts = readings.counts if trace.counts_errors(service) else None
                read_callees[service] = reader.begin_history(service, counts)
        return services

    calls, trace = reader.follow_calls(readings)
    begin_histories(trace)
    own = read_own()
    readings = readings.replace(
        breakdown=own.breakdown, deploys=own.deploys, changes=own.changes, was_bad=own.was_bad, calls=calls
    )
    if calls and trace and trace.calls[slo.service]:
        # Its own changes can show that the trouble began later, and then the calls may lead elsewhere.
        calls, trace = reader.follow_calls(readings)
        if calls and trace and trace.needs_failing_slice():
            calls = calls.replace(failing_slice=reader.read_failing_slice(readings.replace(calls=calls)))
            calls, trace = reader.follow_calls(readings.replace(calls=calls))
        if trace and len(trace.services) > len(trace.candidates[0].path):  # another callee is in trouble too
            trace = decided_trace(slo.service, readings.replace(calls=calls))
    callees = {name: _with_counts(read_callees[name](), readings.lulls) for name in begin_histories(trace)}
    return readings.replace(calls=calls, calls_unread=reader.calls_unread(), callees=callees)


def read_for_death(env: Env, slo: Slo, readings: Readings) -> Readings:
    """Only what is already known, so that the card does not wait."""
    log, graph = _recorded_changes(env, slo.service, slo, readings.at), kept_graph(env)
    callers = tuple(graph.callers_of(slo.service)) if graph else ()
    return readings.replace(deploys=log.deploys, changes=log.changes, callers=callers)


def if_readable(service: str, what: str, read: Callable[[], T]) -> T | None:
    """None if the read fails or times out: a card without this part is better than no card."""
    try:
        return read()
    except (Refused, Unavailable) as error:
        log.warning("%s: could not read %s. %s", service, what, error)
    except TimeoutError:
        log.info("%s: did not wait for %s.", service, what)
    return None


def _with_lulls(env: Env, slo: Slo, readings: Readings, timeout: float | None) -> Readings:
    if not ((counts := readings.counts) and (span := span_to_search(counts, slo.allowance))):
        return readings
    reading = begin(partial(read_rounds, env, slo, span, counts.edges[-1]))
    rounds = if_readable(slo.service, "its scrapes", partial(reading.result, timeout))
    if not (rounds and (lulls := find_lulls(rounds))):
        return readings
    return readings.replace(lulls=tuple(lulls), counts=split_at(lulls, counts, rounds))


class _CauseReader:
    def __init__(
        self, env: Env, slo: Slo, readings: Readings, deadline: float, steady_since: datetime | None
    ) -> None:
        self.env, self.slo, self.readings, self.deadline = env, slo, readings, deadline
        self._steady_since = steady_since  # when the error ratio last changed
        self._unanswered: list[str] = []
        self._spans: Sequence[Floats] = ()  # the times at which the calls were read

    def place_of(self, service: str) -> Labels:
        return place_of(service, self.slo, kept_graph(self.env))

    def slo_of(self, service: str) -> Slo | None:
        """The one that counts a callee's errors, in the place that its caller reaches."""
        if service == self.slo.service:
            return self.slo
        slos = sorted(
            (slo for slo in self.env.config.slos if slo.service == service),
            key=lambda slo: slo.sli.is_latency,
        )
        return group_in(self.place_of(service), slos[0]) if slos else None

    def follow_calls(self, readings: Readings) -> tuple[CallReadings | None, Trace | None]:
        """Read a hop at a time, and only where the trouble leads. It goes on from the calls in `readings`."""
        root, now = self.slo.service, readings.at.timestamp()
        start = find_start(root, readings)
        if not (calls := readings.calls):
            self._spans = plan_times(start.onset or now, now)
            rate_seconds = plan_rate_seconds(start.latest.start, now)
            calls = CallReadings(times=np.concatenate(self._spans), services={}, rate_seconds=rate_seconds)
        trace, rate_seconds = trace_calls(root, readings, start), calls.rate_seconds

        def read(name: str) -> ServiceReadings:
            counts = readings.counts if name == root else None
            return read_service(
                self.env, name, self.slo_of(name), self.place_of(name), counts, self._spans, rate_seconds
            )

        while not self._unanswered and (unread := trace.unread() if trace else [root]):
            answers = {name: self._begin(name, "its calls", partial(read, name)) for name in unread}
            services = {name: service for name, answer in answers.items() if (service := answer())}
            self._unanswered += [name for name in unread if name not in services]
            if not services:
                break
            calls = calls.replace(services=calls.services | services)
            known = readings.replace(calls=calls)
            trace = trace_calls(root, known, start if start.has_errors else find_start(root, known))
        return calls if trace else None, trace

    def read_failing_slice(self, readings: Readings) -> Requests | None:
        """The requests of the first, and their latency, which show what it may depend on."""
        cause, service = explain(self.slo, readings), self.slo.service
        if not (readings.calls and cause and cause.slices and (first := cause.slices[0]).labels):
            return None
        part, place = narrow(self.slo, first.labels), self.place_of(service)
        read = partial(read_service, self.env, service, part, place, None, self._spans)
        answer = self._begin(service, "its failing slice", partial(read, readings.calls.rate_seconds))()
        return answer.served if answer else None

    def calls_unread(self) -> tuple[str, ...]:
        """The services that `follow_calls` could not read, but for those known to call nothing."""
        graph = kept_graph(self.env)
        return tuple(service for service in self._unanswered if not graph or graph.callees(service))

    def begin_history(self, service: str, counts: Counts | None) -> Callable[[], CauseReadings]:
        """A service's changes and, given `counts` with an onset to explain, its errors by label."""
        env, at, slo = self.env, self.readings.at, self.slo_of(service)
        read_changes = partial(_read_changes, env, service, slo, at, self._steady_since)
        changes = self._begin(service, "its changes", read_changes)
        recorded = partial(_recorded_changes, env, service, slo, at)

        def judged() -> CauseReadings:
            return (changes() or recorded()).replace(
                found_bad=tuple(still_bad(env, service, at)), was_bad=tuple(was_bad(env, service, at))
            )

        if not (slo and counts):
            return judged
        breakdown = self._begin(service, "where it fails", partial(read_breakdown, env, slo, counts, at))
        return lambda: judged().replace(breakdown=breakdown())

    def _begin(self, service: str, what: str, read: Callable[[], T]) -> Later[T]:
        future: Future[T] = begin(read)

        def wait() -> T:
            return future.result(seconds_until(self.deadline))

        return partial(if_readable, service, what, wait)


def _read_changes(
    env: Env, service: str, slo: Slo | None, at: datetime, steady_since: datetime | None
) -> CauseReadings:
    history = recent_history(env, service, at, steady_since=steady_since)
    changes = tuple(change for change in history.changes if isinstance(change, Change))
    if slo and slo.group:  # a deploy may have reached only some of the groups
        return CauseReadings(at=at, changes=changes, deploys=recent_deploys(env, slo, at))
    return CauseReadings(at=at, changes=changes, deploys=history.deploys)


def _recorded_changes(env: Env, service: str, slo: Slo | None, at: datetime) -> CauseReadings:
    """What the database holds, for when Prometheus is too slow to say if there is more."""
    history = recorded_changes(env, service, at, DEFAULT_REACH, slo.group if slo else None)
    changes = tuple(change for change in history if isinstance(change, Change))
    deploys = tuple(change for change in history if isinstance(change, Deploy))
    return CauseReadings(at=at, changes=changes, deploys=deploys or None)


def _with_counts(readings: CauseReadings, callers_lulls: Sequence[Span]) -> CauseReadings:
    """A callee's counts are needed only around the onset, which its breakdown covers."""
    if not ((rows := readings.breakdown) and rows.labels):
        return readings
    return readings.replace(
        counts=Counts(edges=rows.edges, total=rows.total.sum(axis=0), bad=rows.bad.sum(axis=0)),
        lulls=tuple(lull for lull in callers_lulls if lull.start > rows.edges[0]),
    )
