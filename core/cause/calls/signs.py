"""What is seen at one service, in words."""

from core.cause.calls.rise import MARKED_SLOWDOWN, Rise
from core.cause.calls.trace import Trace
from core.cause.suspect import Sign
from core.common.numbers import percent, times

_SURGE = 2.5  # times the normal traffic
_USUAL_TRAFFIC_SECONDS = 300  # a rate is too low in the first minute of its series
# A request that times out takes at least this much longer than normal:
_TIMEOUT_SECONDS = 0.25
_TIMEOUT_FACTOR = 4  # or, for a quick service, this many times its normal latency


def find_signs(trace: Trace, service: str) -> dict[Sign, str]:
    """The most telling first, each with its sentence. The service's own count comes before its callers'."""
    signs, own = dict(trace.signs.get(service, {})), trace.served.get(service)
    inbound = [] if service == trace.root else trace.inbound(service)
    slowest = max(inbound, key=lambda calls: calls.excess_waiting, default=None)
    worst = max(inbound, key=lambda calls: calls.excess_failures, default=None)
    calls_still_fail = worst and worst.excess_failures and not worst.has_recovered
    fails = own and own.excess_failures and not (own.has_recovered and calls_still_fail)
    # Where nothing fails, a slight slowdown is all that there is to say.
    least = MARKED_SLOWDOWN if fails or (worst and worst.excess_failures) else 1

    slow = None
    if own and own.slowdown > least:
        slow = own
        signs["slow"] = f"{service} answers in {_latencies(own)}."
    elif slowest and slowest.slowdown > least:
        slow = slowest
        signs["slow"] = f"Calls to {service} take {_latencies(slowest)}."

    # A slowdown that cannot be why requests fail comes after the errors.
    failing = own if fails else worst
    is_aside = (
        slow
        and failing
        and failing.excess_failures
        and (trace.fails_without_waiting(service) or not _could_be_timeouts(slow, failing))
    )
    aside: dict[Sign, str] = {"slow": signs.pop("slow")} if is_aside else {}

    if failing and failing.has_recovered:
        share = percent(min(failing.latest_error_ratio, 1))
        signs["errors"] = f"{service} failed {share} of its requests, and has recovered."
    elif own and fails:
        signs["errors"] = f"{service} fails {percent(own.latest_error_ratio)} of its requests."
    elif worst and worst.excess_failures and not (own and signs):
        elsewhere = " It counts no errors itself, so they may not reach it." if own else ""
        signs["errors"] = (
            f"{percent(min(worst.latest_error_ratio, 1))} of calls to {service} fail.{elsewhere}"
        )
    return signs | aside


def find_doubt(trace: Trace, caller: str, callee: str) -> str:
    """A sentence if the caller's trouble may not come from this callee, though both have trouble."""
    if callee in trace.services[caller].depends_on:
        return f"No metric shows {caller}'s calls to {callee}, so only the timing links their trouble."
    if trace.fails_though_calls_do_not(caller, callee) and trace.calls[caller][callee].excess_waiting:
        return f"Calls to {callee} are slow but do not fail, so {caller} may have a fault of its own."
    if trace.mostly_survives(caller, callee):
        return f"{caller} survives most of its failed calls to {callee}, so it may have a fault of its own."
    if trace.survived_before(caller, callee):
        return (
            f"{caller} lately survived as many failed calls to {callee}, so it may have a fault of its own."
        )
    return ""


def find_failing_calls(trace: Trace, service: str) -> str:
    """A sentence if a callee fails enough to be the cause, for when the service itself is blamed."""
    if not (callee := trace.failing_callee(service)):
        return ""
    share = percent(min(trace.calls[service][callee].latest_error_ratio, 1))
    failing = f"its calls to {callee}" if callee in trace.services[service].calls else f"{callee}'s requests"
    return f"{share} of {failing} fail too, which may be the cause instead."


def find_surge(trace: Trace, service: str) -> str:
    """A sentence if the service has far more traffic than before, which can break it with no change."""
    load = trace.excess(service).load
    is_surge = load >= _SURGE and trace.seconds_of_baseline(service) >= _USUAL_TRAFFIC_SECONDS
    return f"{service} gets {times(load)} its usual traffic." if is_surge else ""


def _could_be_timeouts(slow: Rise, failing: Rise) -> bool:
    """Whether there is enough extra waiting for each failure to have been a timeout."""
    shortest_timeout = min(_TIMEOUT_SECONDS, _TIMEOUT_FACTOR * slow.normal_latency)
    return slow.latency - slow.normal_latency >= shortest_timeout * failing.error_ratio


def _latencies(rise: Rise) -> str:
    return f"{_latency(rise.latency)}, up from {_latency(rise.normal_latency)}"


def _latency(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:,.1f} s"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.01 else f"{seconds * 1000:.2g} ms"
