"""Compare a new version with the one that it replaced, on the same traffic at the same time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from core.budgets.likelihood import Floats, Mask, log_likelihood_ratio, ratio
from core.cause.onset import Onset
from core.cause.rollout import Rollout
from core.cause.traffic import Traffic
from core.common.model import Labels
from core.slo.labels import LOCATION_LABELS, MACHINE_LABELS, POD_LABELS

# Where a process runs, which can fail by itself. A namespace or an environment cannot.
_RUNS_IN = "|".join((*LOCATION_LABELS, *MACHINE_LABELS, *POD_LABELS, "location"))
# Enough of a hint here, but too ambiguous for queries and alerts to be matched by, as place labels are.
_SHORT_NAMES = "az|dc|cell|colo|pop|rack"
# At the start of a word, in snake case or camel case.
_PLACE = re.compile(rf"(\b|(?=[A-Z]))(?i:{_RUNS_IN}|({_SHORT_NAMES})\b)")
_CLEAR_DIFFERENCE = 5  # a log-likelihood ratio
_ALIKE = 0.3  # traffic that fails at this share of a rate has the same fault
_WELL = 0.1  # traffic that fails at under this share of a rate is well
_ENOUGH_FAILURES = 10  # traffic shows that it is well only if a fault would have failed this many
_LEAST_EXCESS = 2  # failures
_SIGMAS = 4


class Events(NamedTuple):
    bad: float
    expected: float  # the failures that would be normal
    total: float

    @property
    def excess(self) -> float:
        return max(0, self.bad - self.expected)

    @property
    def rate(self) -> float:
        return float(ratio(self.excess, self.total))

    @property
    def error_ratio(self) -> float:
        return float(ratio(self.bad, self.total))

    def spared(self, rate: float, failures: float = _ENOUGH_FAILURES, share: float = _WELL) -> bool:
        """Whether this is enough traffic to have shown a fault of that rate, and did not."""
        return self.total * rate > failures and self.rate < share * rate


@dataclass(frozen=True)
class Anomaly:
    """What a deploy would have to explain."""

    traffic: Traffic
    slices: Sequence[Labels]
    normal: Floats  # each row's error ratio
    dispersion: float
    onset: Onset | None

    def events(self, rows: Mask, buckets: Mask) -> Events:
        bad, total = self.traffic.bad @ buckets, self.traffic.total @ buckets
        return Events(float(rows @ bad), float(rows @ (self.normal * total)), float(rows @ total))

    def named_places(self) -> set[str]:
        return {label for label in self.traffic.table.telling if _PLACE.search(label.replace("_", " "))}

    def only_in(self, places: set[str]) -> bool:
        return all(places & labels.keys() for labels in self.slices)


class VersionComparison:
    def __init__(self, anomaly: Anomaly, rollout: Rollout) -> None:
        self.anomaly, self.rollout, self.table = anomaly, rollout, anomaly.traffic.table
        self.since = anomaly.traffic.ends > (anomaly.onset.at if anomaly.onset else rollout.start)
        # A label that only new rows have, such as the version itself, would leave nothing to compare with.
        self.scope = self.table.rows(
            *(
                {
                    name: value
                    for name, value in labels.items()
                    if rollout.old @ self.table.rows({name: value})
                }
                for labels in anomaly.slices
            )
        )
        self.new, self.old, self.both = (
            anomaly.events(self.scope & rows, self.since) for rows in (rollout.new, rollout.old, self.scope)
        )

    @property
    def old_fails_too(self) -> bool:
        overlap = self.since & ((self.scope & self.rollout.old) @ self.anomaly.traffic.total > 0)
        beside = self.anomaly.events(self.scope & self.rollout.new, overlap)
        # Early in a slow climb both versions are near normal, and a burst on the old one proves nothing.
        rate = max(beside.rate, self.both.rate * _WELL) if beside.total else self.both.rate
        beyond_chance = _LEAST_EXCESS + _SIGMAS * np.sqrt(self.old.expected * self.anomaly.dispersion)
        return bool(self.old.rate > _ALIKE * rate and self.old.excess > beyond_chance)

    @property
    def new_is_healthy(self) -> bool:
        return self.new.spared(self.both.rate)

    @property
    def only_new_fails(self) -> bool:
        return _fails_alone(self.new, self.old)

    @property
    def ran_side_by_side(self) -> bool:
        """Whether the old version did well after the minute of the onset, part of which was before it."""
        later = self.since & (np.cumsum(self.since) > 1)
        new, old = (
            self.anomaly.events(self.scope & rows, later) for rows in (self.rollout.new, self.rollout.old)
        )
        return _fails_alone(new, old)

    @property
    def ran_cleanly(self) -> bool:
        """Whether the new version served enough of this traffic before the onset to have shown the fault."""
        first_minutes = ~self.since & (self.anomaly.traffic.ends > self.rollout.start)
        return self.anomaly.events(self.scope & self.rollout.new, first_minutes).spared(self.new.rate)

    @property
    def confined(self) -> bool:
        """Whether one of its pods fails among many, or one place in which it had first run well."""
        anomaly, new = self.anomaly, self.rollout.new
        if not anomaly.only_in(self._places):
            return False
        failing = self.table.rows(*anomaly.slices)
        alike = self.table.rows(
            *({k: v for k, v in labels.items() if k not in self._places} for labels in anomaly.slices)
        )
        rate = anomaly.events(failing & new, self.since).rate
        if not anomaly.events(alike & ~failing & new, self.since).spared(rate):
            return False
        return self._only_some_pods or anomaly.events(failing & new, ~self.since).spared(rate)

    @property
    def _only_some_pods(self) -> bool:
        places = ({k: v for k, v in labels.items() if k in self._places} for labels in self.anomaly.slices)
        return not self.table.rows(*places) @ self.rollout.old

    @cached_property
    def _places(self) -> set[str]:
        """The labels that say where a process runs: by their name, or as each pod has one value of them."""
        table, new, old = self.table, self.rollout.new, self.rollout.old
        replaced = [k for k in table.telling if not np.isin(table.codes[k][new], table.codes[k][old]).any()]
        pods = [label for label in replaced if len(np.unique(table.codes[label][new])) > 1][-1:]
        around = {k for k in table.telling for pod in pods if k not in replaced and table.decides(pod, k)}
        return self.anomaly.named_places() | {*pods} | around


def _fails_alone(new: Events, old: Events) -> bool:
    evidence = log_likelihood_ratio(new.excess, new.total, old.excess, old.total)
    return old.rate < _ALIKE * new.rate and bool(evidence > _CLEAR_DIFFERENCE)
