"""Follow a service's trouble down its calls to where it starts.

The blame starts at the service that was asked about. Each service passes on to its callees as much as the
rise in their failures or waiting can account for, and keeps the rest. The origin is the one that keeps most.
"""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from core.budgets.likelihood import ratio
from core.cause.calls.period import Period
from core.cause.calls.readings import CallReadings, ServiceReadings
from core.cause.calls.resources import resource_signs
from core.cause.calls.rise import MARKED_SLOWDOWN, OUTAGE_SECONDS, QUIET, Rise, measure_rise

# Callees that account for this share of a service's excess get about half of its blame. Failures add up
# closely. Waiting does not, because a slow callee also makes requests queue in its caller.
_HALF_OF_FAILURES = 0.3
_HALF_OF_WAITING = 0.07
_SHORT_OF_CPU = 0.25  # of its caller's waiting, put down to a callee that has run short of CPU
_FLOOD = 1.75  # times a service's normal calls per request
_MOSTLY = 0.6
_NEARLY_ALL = 0.8  # a request that needs a call fails with it, so the two counts of failures agree this well
_ENOUGH_TRACES = 10  # failed calls that a sample must be large enough to have shown
_TRIPS_A_BREAKER = 0.2  # an error ratio
_LATER_SECONDS = 90  # a callee that began to fail this much later did not start the failures
_SLIGHT = 0.01  # an error ratio that matters less to someone who asks than a marked slowdown does
_HALF = 0.5
_MOST_HOPS = 50  # blame that goes round a cycle has stopped moving by then
_LEAST_BLAME = 0.02
_MOST_READ_AT_ONCE = 12
_MOST_READ = 60


class Candidate(NamedTuple):
    path: tuple[str, ...]
    blame: float

    @property
    def service(self) -> str:
        return self.path[-1]


class Excess(NamedTuple):
    failures: float
    waiting: float
    slowdown: float
    load: float  # times its normal traffic; 1 if it had none


class Trace:
    def __init__(
        self, readings: CallReadings, root: str, period: Period, has_errors: bool, is_asked: bool
    ) -> None:
        """Without `has_errors`, the root's errors may be chance, and its slowness is followed as well.

        `is_asked` is for someone's question about errors or slowness, whichever matters.
        """
        self._has_errors, self._is_asked = has_errors, is_asked
        self.root, self.period, self.services = root, period, readings.services
        self.signs = {name: resource_signs(name, service, period) for name, service in self.services.items()}
        self.served = {
            name: measure_rise(service.served, period)
            for name, service in self.services.items()
            if service.served
        }
        self.calls = {name: self._calls(service) for name, service in self.services.items()}
        self._failing_slice = readings.failing_slice and measure_rise(readings.failing_slice, period)
        self._calls_per_trace = self._estimate_sampling()
        for name, service in self.services.items():
            for callee in service.sampled:
                self.calls[name][callee] = self.calls[name][callee].scaled(self._calls_per_trace)
        self._shares = {name: self._split(name) for name in self.services}

    @cached_property
    def candidates(self) -> list[Candidate]:
        """Where the trouble may start, likeliest first."""
        kept: dict[str, float] = defaultdict(float)
        paths: dict[str, tuple[str, ...]] = {self.root: (self.root,)}
        moving = {self.root: 1.0}
        for _ in range(_MOST_HOPS):
            passed: dict[str, float] = defaultdict(float)
            for service in sorted(moving, key=moving.__getitem__, reverse=True):
                shares = self._shares.get(service, {})
                kept[service] += moving[service] * (1 - sum(shares.values()))
                for callee, share in shares.items():
                    passed[callee] += moving[service] * share
                    paths.setdefault(callee, (*paths[service], callee))
            moving = passed
        ranked = sorted(kept, key=kept.__getitem__, reverse=True)
        return [Candidate(paths[service], float(kept[service])) for service in ranked]

    def blame(self, service: str) -> float:
        return next((candidate.blame for candidate in self.candidates if candidate.service == service), 0)

    def shows_trouble(self) -> bool:
        """Whether the service is slower, or something that it calls is in a clearly bad way."""
        origin, path = self.candidates[0].service, self.candidates[0].path
        is_slow = self.excess(self.root).waiting or self.excess(origin).slowdown > MARKED_SLOWDOWN
        fails_in_callee = origin != self.root and self.excess(self.root).failures
        if fails_in_callee and path[1] in self.calls[self.root]:
            fails_in_callee = self.excess(self.root).failures > QUIET * self._failed_calls(self.root, path[1])
        return bool(is_slow or fails_in_callee or self.signs.get(origin))

    def needs_failing_slice(self) -> bool:
        """Whether its failures are put down to a callee that is only slow, or to one of several unseen."""
        path, failing = self.candidates[0].path, self._failure_shares(self.root)
        if not (self._fails(self.root) and len(path) > 1):
            return False
        unseen = [callee for callee in self.services[self.root].depends_on if failing.get(callee)]
        return path[1] not in failing or len(unseen) > 1

    def fails_without_waiting(self, service: str) -> bool:
        """Whether it failed before it was slow, or fails on traffic that is no slower."""
        if service == self.root and (part := self._failing_slice) and part.is_as_quick:
            return True
        own = self.served.get(service)
        return bool(own and own.failed_first and not (self._is_asked and own.error_ratio < _SLIGHT))

    def counts_errors(self, service: str) -> bool:
        """Whether a service's own SLI shows it failing."""
        return service in self.served and self.served[service].excess_failures > 0

    def awaits_scrape(self, callee: str) -> bool:
        """Whether a callee with calls of its own has yet to count failures that have only just begun."""
        root = self.services[self.root].served
        is_new = root and len(root.bad) > 1 and root.bad[-2] < QUIET * root.bad[-1]
        shows_nothing = callee in self.served and not (self.counts_errors(callee) or self.signs[callee])
        return bool(
            is_new and shows_nothing and self.calls[callee] and not self.served[callee].excess_waiting
        )

    def sees_calls_of(self, service: str) -> bool:
        """Whether every callee that a service is known to have could be checked, and it has some."""
        if not (calls := self.calls.get(service)):
            return False
        readings, excess = self.services[service], self.excess(service)
        # Rates that do not yet show the service's own trouble would not show a callee's either.
        if service in self.served and not (excess.failures or excess.waiting or self.signs[service]):
            return False
        traced_failures = excess.failures * self.period.seconds / self._calls_per_trace
        has_too_few_traces = readings.sampled and 0 < traced_failures < _ENOUGH_TRACES
        return calls.keys() >= {*readings.depends_on} and not has_too_few_traces

    def unread(self) -> list[str]:
        """The services whose readings could move the blame. Those that are well are never read."""
        holders = [candidate.service for candidate in self.candidates if candidate.blame > _LEAST_BLAME]
        reached = [candidate.service for candidate in self.candidates if candidate.service in self.services]
        unseen = [callee for service in reached for callee in self._unseen(service)]
        wanted = [service for service in (*holders, *unseen) if service not in self.services]
        if not wanted and self._is_slowness(origin := holders[0] if holders else self.root):
            # A callee that is short of CPU may delay requests before it starts to time them.
            calls = self.calls[origin]
            busiest = sorted(calls, key=lambda callee: -calls[callee].rate)[:_MOST_READ_AT_ONCE]
            wanted = [callee for callee in busiest if callee not in self.services]
        return list(dict.fromkeys(wanted))[: min(_MOST_READ_AT_ONCE, _MOST_READ - len(self.services))]

    def inbound(self, service: str) -> list[Rise]:
        """The calls to a service, as its callers count them."""
        return [
            self.calls[name][service] for name, caller in self.services.items() if service in caller.calls
        ]

    def excess(self, service: str) -> Excess:
        """By its own count or its callers', whichever is more: only they see the calls that never arrive."""
        own = [self.served[service]] if service in self.served else []
        views = [own] if service == self.root else [own, self.inbound(service)]
        counted = self._requests(service)
        normal_rate = sum(rise.normal_rate for rise in counted)
        return Excess(
            failures=max(sum(rise.excess_failures for rise in view) for view in views),
            waiting=max(sum(rise.excess_waiting for rise in view) for view in views),
            slowdown=max((rise.slowdown for view in views for rise in view), default=1),
            load=sum(rise.rate for rise in counted) / normal_rate if normal_rate else 1,
        )

    def seconds_of_baseline(self, service: str) -> float:
        """For how long it had traffic before the trouble."""
        return max((rise.baseline_seconds for rise in self._requests(service)), default=0)

    def may_be_the_callers_doing(self, caller: str, callee: str, failing_ratio: float | None = None) -> bool:
        """Whether a change in the caller would explain its trouble at least as well as this callee does.

        `failing_ratio` is the error ratio in the part of the caller's traffic that fails, if that is known.
        """
        if not (calls := self.calls[caller].get(callee)):
            return False
        excess = self.excess(caller)
        expected, failures = calls.normal_rate * excess.load, calls.error_ratio * calls.rate
        # Retries add failed calls, but never more successful ones than there were.
        if calls.rate - failures > _FLOOD * expected > 0:
            return True
        if self._is_slowness(caller):
            return self.fails_though_calls_do_not(caller, callee)
        if calls.has_recovered:
            return True
        # Sampling leaves counts too rough to compare closely.
        agreement = (
            _MOSTLY if callee in self.services[caller].sampled and self._calls_per_trace > 1 else _NEARLY_ALL
        )
        if sum(self._failure_shares(caller).values()) < agreement or self._is_up_and_well(callee):
            return True
        is_retried = calls.rate - expected > failures * (1 - _MOSTLY)
        fails_harder = failing_ratio is not None and calls.error_ratio * agreement > failing_ratio
        return fails_harder and calls.excess_failures * agreement > excess.failures and not is_retried

    def fails_though_calls_do_not(self, caller: str, callee: str) -> bool:
        """A call that timed out would count as failed, though a request that was turned away would not."""
        calls = self.calls[caller][callee] if callee in self.services[caller].calls else None
        return bool(self._fails(caller) and calls and not calls.excess_failures)

    def mostly_survives(self, caller: str, callee: str) -> bool:
        """Whether far more calls fail than the caller's requests do."""
        failed_calls = self._failed_calls(caller, callee)
        return not self._is_slowness(caller) and bool(self.excess(caller).failures < failed_calls * _HALF)

    def survived_before(self, caller: str, callee: str) -> bool:
        """Whether these calls failed as badly for a while before the onset, and the caller stayed well."""
        calls = self.calls[caller][callee]
        own = sum((rise.earlier_failures for rise in self._requests(caller)), 0 * calls.earlier_failures)
        was_well = own < QUIET * self.excess(caller).failures
        survived = was_well & (calls.earlier_failures > _MOSTLY * calls.excess_failures)
        return bool(calls.excess_failures and survived.sum() * self.period.step >= OUTAGE_SECONDS)

    def failing_callee(self, service: str) -> str | None:
        """One whose calls fail often enough to be most of the service's excess, whether or not they rose."""
        failures = {
            callee: calls.error_ratio * calls.rate for callee, calls in self.calls.get(service, {}).items()
        }
        worst = max(failures, key=failures.__getitem__, default=None)
        return worst if worst and failures[worst] > _MOSTLY * self.excess(service).failures > 0 else None

    def stopped_callees(self, service: str) -> list[str]:
        """Those whose calls are well again, while the service goes on failing with its other calls."""
        calls = self.calls[service]
        own = sum(rise.latest_failures for rise in self._requests(service))
        others = sum(rise.latest_failures for rise in calls.values())
        return [callee for callee, rise in calls.items() if rise.quiet_seconds and others > _MOSTLY * own > 0]

    def has_stopped_failing(self, service: str) -> bool:
        """By the latest rates, which may be a minute ahead of its callers' counts."""
        views = [*self._requests(service), *self.inbound(service)]
        return {bool(rise.quiet_seconds) for rise in views if rise.excess_failures} == {True}

    def has_recovered(self, service: str) -> bool:
        """By its own count and by its callers'."""
        views = [*self._requests(service), *self.inbound(service)]
        return {rise.has_recovered for rise in views if rise.excess_failures} == {True}

    def _failed_calls(self, caller: str, callee: str) -> float:
        """A second, with the several calls of one request counted once."""
        calls, requests = self.calls[caller][callee], sum(rise.rate for rise in self._requests(caller))
        return float(calls.excess_failures / max(1, ratio(calls.rate, requests)))

    def _nearness(self, caller: str, callee: str) -> float:
        """From 0 to 1, how well the callee's failures match its caller's in size."""
        calls, failures = self.calls[caller][callee], self.excess(caller).failures
        if callee not in self.services[caller].depends_on:
            return min(1, failures / calls.excess_failures)
        # The SLI that stands for unseen calls counts other callers' too, but a route fails as often as it.
        if caller == self.root and (part := self._failing_slice) and part.error_ratio:
            return min(calls.error_ratio, part.error_ratio) / max(calls.error_ratio, part.error_ratio)
        return min(1, failures / self._failed_calls(caller, callee))

    def _is_up_and_well(self, service: str) -> bool:
        """By its own metrics. Calls to it may still fail, as with a wrong certificate or a short timeout."""
        own = self.served.get(service)
        if not (own and "up" in self.services[service].resources):
            return False
        return not (own.excess_failures or self.signs[service])

    def _estimate_sampling(self) -> float:
        """How many calls each traced call stands for.

        A service gets at least the calls that are made to it, and is taken to make its commonest call about
        once a request. The service whose own count leaves least room for untraced calls decides.
        """
        traced = {
            (caller, callee): self.calls[caller][callee].normal_rate
            for caller, service in self.services.items()
            for callee in service.sampled
        }
        estimates = []
        for service, own in self.served.items():
            made = max((rate for (caller, _), rate in traced.items() if caller == service), default=0)
            received = sum(rate for (_, callee), rate in traced.items() if callee == service)
            if made or received:
                estimates.append(own.normal_rate / max(made, received))
        return max(1, min(estimates, default=1))

    def _fails(self, service: str) -> bool:
        """Whether errors are being followed, and it has more of them than usual."""
        return bool(self._has_errors and self.excess(service).failures)

    def _is_slowness(self, service: str) -> bool:
        """A service that fails and is much slower too may be failing by timeouts."""
        if not self._fails(service):
            return True
        return self.excess(service).slowdown > MARKED_SLOWDOWN and not self.fails_without_waiting(service)

    def _calls(self, service: ServiceReadings) -> dict[str, Rise]:
        """Where no metric shows the calls, the callee's own SLI stands for them."""
        declared = {callee: self.served[callee] for callee in service.depends_on if callee in self.served}
        measured = {callee: measure_rise(calls, self.period) for callee, calls in service.calls.items()}
        return declared | measured

    def _split(self, service: str) -> dict[str, float]:
        """The part of a service's blame that each callee gets."""
        failure_shares = self._failure_shares(service)
        splits = [_passed_on(failure_shares, _HALF_OF_FAILURES)]
        if self._fails(self.root) and sum(failure_shares.values()) > _MOSTLY:
            return splits[0]  # whatever else is slow, these calls fail
        # A service that is down is not waiting for anything.
        if self._is_slowness(service) and "down" not in self.signs[service]:
            splits.append(_passed_on(self._waiting_shares(service), _HALF_OF_WAITING))
        return max(splits, key=lambda split: sum(split.values()))

    def _failure_shares(self, service: str) -> dict[str, float]:
        """How much of a service's excess failures each callee can account for."""
        excess = self.excess(service)
        if not (failures := excess.failures):
            return {}
        if self.stopped_callees(service):  # the means over the period are no longer about now
            latest = {callee: calls.latest_failures for callee, calls in self.calls[service].items()}
            return {callee: failed / sum(latest.values()) for callee, failed in latest.items()}
        had_traffic = any(rise.normal_rate for rise in self._requests(service))
        shares = {
            callee: min(1, _lost(calls, excess.load) / failures, self._since_it_began(service, calls))
            for callee, calls in self.calls[service].items()
            # Calls to something new come from a change in the caller, such as a wrong address.
            if calls.excess_failures and not (calls.is_new and had_traffic)
            # With no baseline, only the count tells a callee that matters from one that always fails.
            if self.period.before.any() or calls.excess_failures * _MOSTLY < failures
        }
        if sum(shares.values()) > 1:
            # Of several that could account for it, the nearest in size fits best.
            fits = {callee: share * self._nearness(service, callee) for callee, share in shares.items()}
            shares = {callee: fit / sum(fits.values()) for callee, fit in fits.items()}
        for callee in self._unseen(service):
            if {"down", "restarts"} & {*self.signs.get(callee, ())}:
                shares[callee] = 1
        return shares

    def _waiting_shares(self, service: str) -> dict[str, float]:
        """How much of a service's excess waiting each callee can account for."""
        excess, calls = self.excess(service), self.calls[service]
        waiting = max(excess.waiting, sum(rise.excess_waiting for rise in calls.values()))
        shares = {callee: ratio(rise.excess_waiting, waiting) for callee, rise in calls.items()}
        for callee in calls:
            if {"throttled", "busy"} & {*self.signs.get(callee, ())}:
                shares[callee] = max(shares[callee], _SHORT_OF_CPU)
        return shares

    def _since_it_began(self, service: str, calls: Rise) -> float:
        """The share of a service's failures that were not there already while these calls were still well."""
        failing = calls.failures > QUIET * calls.excess_failures
        began = int(failing.argmax())
        if began * self.period.step < _LATER_SECONDS:
            return 1
        failures = sum((rise.failures for rise in self._requests(service)), 0 * calls.failures)
        return max(0, 1 - float(ratio(failures[:began].mean(), failures[began:].mean())))

    def _unseen(self, service: str) -> list[str]:
        """The callees to which calls could fail uncounted: some sources count only the calls that arrive."""
        dwindled = (
            callee
            for callee, calls in self.calls[service].items()
            if calls.rate < _MOSTLY * calls.normal_rate and not calls.excess_failures
        )
        return [*self.services[service].depends_on, *dwindled]

    def _requests(self, service: str) -> list[Rise]:
        return [self.served[service]] if service in self.served else self.inbound(service)


def _lost(calls: Rise, load: float) -> float:
    """The calls that failed, and those that a circuit breaker then kept from being made."""
    expected = calls.normal_rate * load
    is_cut_off = calls.rate < _MOSTLY * expected and calls.error_ratio > _TRIPS_A_BREAKER
    return calls.excess_failures + (expected - calls.rate if is_cut_off else 0)


def _passed_on(shares: dict[str, float], half: float) -> dict[str, float]:
    """An S-curve, so that neither a trace of trouble nor a small shortfall counts for much."""
    explained = sum(shares.values())
    passed = min(1, explained**2 / (explained**2 + half**2) * (1 + half**2))
    return {callee: share / explained * passed for callee, share in shares.items() if share > 0}
