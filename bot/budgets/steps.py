"""Read an SLI whose budget is more than a sum of events: a formula, time slices, or both."""

from functools import partial

import numpy as np

from bot.budgets.counts import Reading, read_counts
from bot.clients.sizes import Size
from bot.concurrency import together
from bot.env import Env
from core.budgets.counts import Counts
from core.budgets.likelihood import Floats
from core.budgets.steps import as_time_slices, edges_around, joined, resampled
from core.common.errors import Refused
from core.slo import formulas
from core.slo.slo import Formula, Slo

_STEP_SECONDS = 60
_SAMPLE_STEPS = (15, 30, 60)
_MOST_STEPS = 5000  # in one request. Prometheus allows 11,000
_FEWEST_SLICES = 60
_MOST_POINTS = 200_000  # of all the series in one request for the events of time slices
_LONGEST_ABSENCE_HOURS = 168  # a metric that has been gone for longer is no longer down, but unknown


def read_steps(env: Env, slo: Slo, edges: Floats, size: Size, now: float) -> Reading:
    """Nothing later than `now` is read."""
    formula, slices = slo.sli.formula, slo.sli.time_slices
    steps = edges_around(edges[0], edges[-1], slices.length.total_seconds() if slices else _STEP_SECONDS, now)
    if formula:
        step = _sample_step(size) if slices else _STEP_SECONDS
        values = _evaluate(env, slo, formula, edges_around(steps[0], steps[-1], step, now))
        reading = Reading(resampled(values, steps))
    else:
        most = int(np.clip(_MOST_POINTS // (size.series or 1), _FEWEST_SLICES, _MOST_STEPS))
        parts = [read_counts(env, slo.sli, part, size, now) for part in _cut(steps, most)]
        reading = parts[-1]._replace(counts=joined([part.counts for part in parts]), corrected=None)
    counts = as_time_slices(reading.counts, slices) if slices else reading.counts
    return reading._replace(counts=resampled(counts, edges))


def _sample_step(size: Size) -> int:
    """One bad sample can fail a time slice, so each sample must be seen, and only once."""
    scrape_seconds = size.scrape_seconds or _STEP_SECONDS
    return min(_SAMPLE_STEPS, key=lambda step: abs(step - scrape_seconds))


def _evaluate(env: Env, slo: Slo, formula: Formula, edges: Floats) -> Counts:
    """The value at the end of each step stands for the whole step."""
    queries = formulas.total(slo, formula), formulas.bad(slo, formula), formulas.has_data(formula)
    total, bad, scraped = together(partial(_values, env, query, edges) for query in queries)
    has_data = np.isfinite(scraped)
    # With no samples, a fallback's success is no data. Its failure counts, once the metric has existed.
    missing_and_failing = ~has_data & (bad > 0)
    has_existed = np.logical_or.accumulate(has_data)
    if (missing_and_failing & ~has_existed).any():
        earlier = formulas.has_data(formula, f"{_LONGEST_ABSENCE_HOURS}h")
        has_existed |= bool(env.prometheus.instant(earlier, edges[0]))
    if (missing_and_failing & has_existed).any():
        # When other targets went missing too, it was Prometheus that was down.
        hours = _LONGEST_ABSENCE_HOURS + int(edges[-1] - edges[0]) // 3600
        if env.prometheus.instant(formulas.has_other_targets(formula, hours), edges[-1]):
            missing_and_failing &= np.isfinite(_values(env, formulas.IS_SCRAPING, edges))
    known = (has_data | (missing_and_failing & has_existed)) & np.isfinite(total + bad)
    if np.sum(known & (bad < -total)) > known.sum() / 2:
        raise Refused("The SLI's good events are far more than its total. Is a percentage used as a ratio?")
    weights = np.where(known, np.diff(edges) / formula.seconds, np.nan)
    return Counts(edges=edges, total=total.clip(0) * weights, bad=np.minimum(bad, total).clip(0) * weights)


def _values(env: Env, query: str, edges: Floats) -> Floats:
    """Summed over the series of the result. The last step may be shorter than the others."""
    step = edges[1] - edges[0]
    even = edges if np.isclose(edges[-1] - edges[-2], step) else edges[:-1]
    values = np.full(len(edges) - 1, np.nan)

    def add(steps: Floats, more: Floats) -> None:
        values[steps.astype(int)] = np.nan_to_num(values[steps.astype(int)]) + more

    for part in _cut(even, _MOST_STEPS):
        for series in env.prometheus.range(query, part[1], part[-1], step):
            # Some backends move the steps a little: each belongs to the nearest edge.
            add(np.round((series.times - edges[1]) / step).clip(0, len(values) - 1), series.values)
    for sample in env.prometheus.instant(query, edges[-1]) if len(even) < len(edges) else ():
        add(np.array([-1.0]), np.array([sample.value]))
    return values


def _cut(edges: Floats, most: int) -> list[Floats]:
    return [edges[first : first + most + 1] for first in range(0, len(edges) - 1, most)]
