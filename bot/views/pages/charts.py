"""What each chart shows."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np

from bot.views import evidence
from bot.views.budget import Standing
from bot.views.document import Chart
from bot.views.pages import addresses
from bot.views.pages.plot import Mark, Plot, Series, round_step
from core.budget import BurnDown
from core.bundle import Bundle
from core.deploy import Deploy
from core.incident import Incident
from core.model import HOUR, moment
from core.slo import Slo


@dataclass(frozen=True)
class History:
    """A budget as it stands, and how it got there over its window."""

    standing: Standing
    spending: BurnDown | None
    deploys: Sequence[tuple[str, datetime]]
    now: datetime

    @cached_property
    def burn_down(self) -> Plot:
        times, left = (self.spending.times, self.spending.left) if self.spending else np.empty((2, 0))
        lowest = np.nanmin(left, initial=0)
        step = round_step((1 - lowest) / 4)
        return Plot(
            self.now - self.standing.subject.window,
            self.now,
            [Series("budget left", times, left)],
            low=math.floor(lowest / step) * step,
            high=1,
            marks=[*_deploys(self.deploys), *(_incident(one, self.now) for one in self.standing.incidents)],
        )


def errors(incident: Incident, bundle: Bundle | None, deploys: Sequence[Deploy]) -> Plot | None:
    """The whole service, from before the incident until after it, or until its latest triage."""
    if not (bundle and (counts := bundle.readings.counts) and isinstance(bundle.subject, Slo)):
        return None
    span = _incident(incident, bundle.readings.at)
    margin = max(HOUR / 2, (span.end - span.start) / 2)
    start, end = span.start - 2 * margin, min(bundle.readings.at, span.end + margin)
    shown = (counts.edges[1:] > start.timestamp()) & (counts.edges[:-1] < end.timestamp())
    if not shown.any():
        return None
    ratios = np.divide(counts.bad, counts.total, np.full(len(shown), np.nan), where=counts.total > 0)[shown]
    steps = np.column_stack([counts.edges[:-1], counts.edges[1:]])[shown].ravel()
    series = Series(evidence.failing(bundle.subject), steps, ratios.repeat(2))
    marks = _deploys((one.version, one.deployed_at) for one in deploys)
    allowed = bundle.subject.allowance
    top = _top(np.nanmax(ratios, initial=allowed * 1.5))
    return Plot(start, end, [series], 0, top, marks, allowed)


def slices(bundle: Bundle | None) -> Plot | None:
    """The card's own chart, which sets what fails apart from the rest."""
    match evidence.chart(bundle.evidence.cause if bundle else None):
        case [Chart(times=times, series=percents)]:
            seconds = np.array([at.timestamp() for at in times])
            series = [Series(name, seconds, np.array(values) / 100) for name, values in percents.items()]
            top = _top(max(0.001, *(one.shares.max() for one in series)))
            return Plot(moment(seconds[0]), moment(seconds[-1]), series, 0, top)
        case _:
            return None


def _top(highest: float) -> float:
    step = round_step(highest / 4)
    return math.ceil(highest / step) * step


def _deploys(deploys: Iterable[tuple[str, datetime]]) -> list[Mark]:
    return [Mark("deploy", version, at, at) for version, at in deploys]


def _incident(incident: Incident, now: datetime) -> Mark:
    end = incident.progress.quiet_since or incident.closed_at or now
    return Mark("incident", incident.name, incident.began_at, end, addresses.of_incident(incident.id))
