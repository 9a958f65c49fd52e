"""The burn rate since the error ratio last changed, and how far it can be trusted."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from core.budgets.burn import Burn
from core.budgets.counts import Counts
from core.budgets.levels import last_change
from core.budgets.likelihood import dispersion, log_likelihood_ratio, ratio

_LONGEST = 6 * 3600
_SIGMAS = 3
_SHORTEST_SILENCE = 300
_SURELY_SILENT = 3600
_MISSED_EVENTS = 10  # that the usual traffic would have brought
_RECOVERY_EVIDENCE = 6  # a log-likelihood ratio: about one chance in 400
_RISE_EVIDENCE = 8  # the same: one in 3,000
_RISEN = 3  # times an error ratio
_FEWEST_FAILURES = 5


class Pace(NamedTuple):
    rate: float
    since: float
    failures: float
    at_least: float  # the lowest rate that chance could have made look like this one


def find_pace(burn: Burn, until: float | None = None) -> Pace | None:
    end = until or burn.end
    recent = _between(burn.counts, end - _LONGEST, end)
    burstiness = dispersion(recent.bad, recent.total)
    since = last_change(recent) or float(recent.edges[0])
    since = _recovery(_between(recent, since, end), burn.slo.allowance, burstiness) or since
    rate = burn.burn_rate(since, end)
    if rate is None:
        return None
    failures = float(burn.bad(since, end))
    return Pace(rate, since, failures, rate * surely(failures / burstiness))


def is_rising(counts: Counts) -> bool:
    """Whether one of the last two buckets fails clearly more than one just before it."""
    bad, ratios = counts.bad[-3:], ratio(counts.bad[-4:], counts.total[-4:])
    lowest = ratios[:-1].min(initial=1)
    return bool(bad.sum() >= _FEWEST_FAILURES and ratios[-2:].max() > _RISEN * lowest)


def pace_since_rise(burn: Burn, pace: Pace, rounds: Counts) -> Pace:
    """The pace since a step up in the last scrapes. By the minute, clean traffic before it dilutes it."""
    # The events from each round's start up to the present, which is a little past the last round. They are
    # counted from the last minute's start, as an earlier round may hold the backlog of a gap in the scrapes.
    last = int(np.abs(rounds.edges - burn.counts.edges[-2]).argmin())
    bad, total = (
        count(rounds.edges[last], burn.end) + np.nansum(events[:last]) - np.r_[0, np.nancumsum(events)[:-1]]
        for count, events in ((burn.bad, rounds.bad), (burn.total, rounds.total))
    )
    bad = bad.clip(0, total)
    # The rounds before the first clean one may be the end of an earlier outage.
    clean = int(np.argmax(rounds.bad <= burn.slo.allowance * rounds.total))
    earlier_bad, earlier_total = (bad[clean] - bad).clip(0), (total[clean] - total).clip(0)
    has_risen = ratio(bad, total) > _RISEN * ratio(earlier_bad, earlier_total)
    proof = np.where(has_risen, log_likelihood_ratio(earlier_bad, earlier_total, bad, total), 0)
    first = int(proof.argmax())
    # By the minute, the pace may begin after the minute in which the step came.
    if proof[first] < _RISE_EVIDENCE or (since := float(rounds.edges[first])) <= pace.since - 60:
        return pace
    # The step came partway through its round, so that is left out once the later ones have enough.
    counted = first + 1 if bad[first + 1 : first + 2].sum() >= 2 * _FEWEST_FAILURES else first
    rate, failures = float(bad[counted] / total[counted] / burn.slo.allowance), float(bad[first])
    return Pace(rate, since, failures, rate * surely(failures))


def held_pace(burn: Burn, pace: Pace | None) -> Pace | None:
    """The lowest pace in the time for which one must hold: a burn that gets worse has still held that."""
    since = _last_event(burn) - burn.slo.policy.pace_held.total_seconds()  # silence holds no pace
    paces = [pace]
    while pace and pace.since > since:
        pace = find_pace(burn, pace.since)
        paces.append(pace)
    return pace and min(filter(None, paces), key=lambda earlier: earlier.rate)


def rate_after_first_minute(burn: Burn, pace: Pace) -> float:
    """Without the pace's first minute, part of which came before the change, once the rest is enough."""
    since = pace.since + 60
    is_enough = burn.bad(since, burn.end) >= burn.slo.policy.min_failures
    return (is_enough and burn.burn_rate(since, burn.end)) or pace.rate


def no_traffic_since(burn: Burn) -> float | None:
    """When the last event was, if the silence since is too long for a pause in this service's traffic."""
    last_event = _last_event(burn)
    if burn.bad(last_event, burn.end):
        return None  # failures that the total leaves out are still traffic
    silence, hour_before = burn.end - last_event, burn.total(last_event - _SURELY_SILENT, last_event)
    expected = hour_before * silence / _SURELY_SILENT
    if silence >= _SURELY_SILENT or (silence >= _SHORTEST_SILENCE and expected >= _MISSED_EVENTS):
        return last_event
    return None


def _last_event(burn: Burn) -> float:
    return float(burn.counts.edges[1:][burn.counts.total > 0].max(initial=burn.start))


def surely(failures: float) -> float:
    """The share of a count that is beyond chance. The square root of a Poisson count has a deviation of ½."""
    return max(0, 1 - _SIGMAS / 2 / sqrt(failures)) ** 2 if failures > 0 else 0


def _recovery(level: Counts, allowance: float, burstiness: float) -> float | None:
    """When a burn ended. It needs less evidence than other changes, or thin traffic would hide it."""
    bad, total = level.bad.cumsum()[:-1], level.total.cumsum()[:-1]
    later_bad, later_total = level.bad.sum() - bad, level.total.sum() - total
    ended = (bad > allowance * total) & (later_bad < allowance * later_total / 2)
    proof = np.where(ended, log_likelihood_ratio(bad, total, later_bad, later_total), 0)
    if proof.max(initial=0) < _RECOVERY_EVIDENCE * burstiness:
        return None
    return float(level.edges[proof.argmax() + 1])


def _between(counts: Counts, start: float, end: float) -> Counts:
    first, last = np.searchsorted(counts.edges[:-1], [start, end])
    total = counts.total[first:last]
    return Counts(
        edges=counts.edges[first : last + 1], total=total, bad=counts.bad[first:last].clip(max=total)
    )
