"""The ready-made alert: a threshold between the incident and the worst moment of the older quiet days.

The threshold is fitted without the newer half of the quiet days, so that its replay is a real test.
"""

from typing import NamedTuple

import numpy as np

from core.budgets.likelihood import Floats
from core.closing.alert import ReplayPeriod
from core.closing.condition import parse
from core.closing.culprit import format_slices
from core.common.errors import Refused
from core.common.model import Labels
from core.common.times import parse_span
from core.slo import expressions, formulas
from core.slo import queries as slo_queries
from core.slo.slo import Slo

WINDOWS = {"5m": 300, "30m": 1800, "2h": 7200, "6h": 21_600}  # thin traffic and slow burns need the longer
_LONGEST_ABSENCE = "6h"
_FLOORS = (5, 10, 20, 50, 3, 2)  # least numbers of failures to try, so one in thin traffic pages nobody
_HEADROOM = 1.5
_FAST_BURN = 14.4
_PAGING_BURN = 6


class ReadyAlert(NamedTuple):
    condition: str
    words: str  # the same, as a rule


def traffic(slo: Slo) -> str:
    return slo_queries.total_rate(_as_a_whole(slo), parse_span("5m"))


def queries(slo: Slo, window: str) -> tuple[str, str]:
    """Failed events in the window, and their share of all."""
    whole, span = _as_a_whole(slo), parse_span(window)
    bad = slo_queries.bad_rate(whole, span)
    if not (formula := whole.sli.formula):
        return f"{bad} * {WINDOWS[window]}", f"{bad} / ({slo_queries.total_rate(whole, span)})"
    share = slo_queries.error_ratio(whole, span)
    if window == expressions.WINDOW:  # the formula's own, so it needs no subquery
        bad = f"{formulas.bad(whole, formula)} / {formula.seconds:g}"
        share = f"{formulas.bad(whole, formula)} / {formulas.total(whole, formula)}"
    # A formula may count missing data as failure, and would then fire for the time before its metric existed.
    existed = formulas.has_data(formula, _LONGEST_ABSENCE, ago="10m")
    return f"({bad} * {WINDOWS[window]} and on () {existed})", share


def _as_a_whole(slo: Slo) -> Slo:
    """The SLO without time slices or groups, since the alert is one series. A formula keeps its own group."""
    group_by = tuple(slo.group) if slo.sli.formula else ()
    return slo_queries.without_time_slices(slo).replace(group_by=group_by, group_without=None)


def fitted_until(period: ReplayPeriod, seen: Floats) -> float:
    return float(np.median(seen[period.quiet(seen, 0)]))


def fit(
    slo: Slo,
    labels: Labels,
    window: str,
    period: ReplayPeriod,
    until: float,
    times: Floats,
    failed: Floats,
    ratio: Floats,
) -> ReadyAlert | None:
    """None if this window cannot tell the incident from the quiet days up to `until`."""
    quiet, during = period.quiet(times, WINDOWS[window]) & (times <= until), period.during(times)
    for floor in _FLOORS:
        enough = (failed >= floor) & np.isfinite(ratio)
        usual, peak = ratio[quiet & enough].max(initial=0), ratio[during & enough].max(initial=0)
        threshold = float(f"{max(_HEADROOM * usual, min(_FAST_BURN * slo.allowance, peak / 2)):.2g}")
        if usual < threshold < peak:
            count, share = queries(slo, window)
            try:
                test = parse(f"{share} > {threshold:g} and {count} >= {floor}")
            except Refused:  # a formula may read the clock, or be too costly to replay
                return None
            scope = f"{slo.service} on {format_slices([labels])}" if labels else f"all of {slo.service}"
            action = "pages on-call" if threshold >= _PAGING_BURN * slo.allowance else "opens a ticket"
            when = f"the error ratio of {scope} is over {100 * threshold:g}% in the last {window}"
            return ReadyAlert(
                test.condition, f"When {when}, with {floor} or more failures, Prometheus {action}."
            )
    return None
