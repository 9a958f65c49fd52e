"""Which traffic a change serves, which it replaced, and what their first and last minutes excuse."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from core.budgets.counts import Breakdown
from core.budgets.likelihood import Floats, Indices, Mask, ratio
from core.cause.rollout import SHORTEST_VERSION, find_rollout
from core.cause.traffic import Traffic, summed
from core.changes.change import AnyChange
from core.changes.deploy import Deploy
from core.changes.merge import same_version, shape
from core.common.model import Labels
from core.slo.labels import RELEASE_LABELS, REPLICA_LABELS, is_one_of

_WHOLE_MINUTE = 0.8  # a first bucket with this share of the second one's events is a whole minute
_SLIVER = 0.4  # with less, the second bucket is the warm-up too


@dataclass(frozen=True)
class Sides:
    """Each array has a row for each row of the traffic, and a column for each minute."""

    start: float
    age: Indices  # minutes that a new process has served before this one; below 0 where the change is not
    still_warming: Floats  # the share of a process's second minute that is really the rest of its first
    old: Mask  # served beside the change by what it replaces, but for a process's last minute, when it drains
    process: Indices  # for each row
    process_labels: tuple[str, ...]
    is_before_and_after: bool  # no label tells the new from the old

    def without_warm_up(self) -> "Sides":
        return replace(self, age=self.age + (self.age >= 0), still_warming=np.zeros(self.age.shape))


def telling_view(
    breakdown: Breakdown, change: AnyChange, log: Sequence[AnyChange]
) -> tuple[Traffic, Sides] | None:
    """With too many series for one breakdown there is one for each label, and only some show the rollout."""
    views = []
    for traffic in Traffic.views(breakdown):
        if not (sides := find_sides(traffic, change, log)):
            return None
        views.append((traffic, sides))
    return min(views, key=lambda view: view[1].is_before_and_after)


def new_processes(traffic: Traffic, sides: Sides) -> list[Labels]:
    """The labels of those that run the change; none if no label tells them from the old."""
    rows = () if sides.is_before_and_after else np.flatnonzero(sides.age[:, -1] >= 0)
    return [traffic.table.labels_of(int(row), sides.process_labels) for row in rows]


def find_sides(traffic: Traffic, change: AnyChange, log: Sequence[AnyChange]) -> Sides | None:
    """None while the labels show that a deploy serves nothing yet."""
    table, start = traffic.table, change.at.timestamp()
    labels = [label for label in table.values if is_one_of(label, REPLICA_LABELS) or label in RELEASE_LABELS]
    new = np.ones(table.size, bool)
    if isinstance(change, Deploy):
        if _runs_another_version(traffic, change):
            return None
        rollout = find_rollout(traffic, change, [deploy for deploy in log if isinstance(deploy, Deploy)])
        started = rollout.new if rollout else _started_since(traffic, labels, start)
        if started.any():
            new, start = started, min(start, rollout.start if rollout else start)
            labels += [
                label
                for label in table.telling
                if label not in labels
                and not np.isin(table.codes[label][new], table.codes[label][~new]).any()
            ]
        # Only a pod is sure to get a new name: outside Kubernetes, an instance is deployed to in place.
        elif any(is_one_of(label, ["pod"]) for label in table.values):
            return None

    process, minutes = table.groups(tuple(labels)), np.arange(len(traffic.ends))
    served = summed(process, int(process.max()) + 1, traffic.total)
    serving = (served > 0) & (traffic.ends > start)
    first = np.where(serving.any(axis=1), serving.argmax(axis=1), len(minutes))
    last = np.where(serving, minutes, -1).max(axis=1)
    if is_before_and_after := bool(new.all()):
        first[:] = (traffic.ends <= start).sum()
        first_share = np.full(len(served), (traffic.ends[min(first[0], minutes[-1])] - start) / 60)
    else:
        padded, processes = np.pad(served, ((0, 0), (0, 2))), np.arange(len(served))
        first_share = ratio(padded[processes, first], padded[processes, first + 1])
    # A process needs about a minute to warm up, and its first bucket may hold only the start of that.
    is_short = (first_share < _WHOLE_MINUTE) & isinstance(change, Deploy)
    is_sliver = is_short & (first_share < _SLIVER)
    age = minutes - first[process, None]
    age = np.where(new[:, None], age - ((age > 0) & is_sliver[process, None]), -1)
    rest = (is_short & ~is_sliver) * (1 - first_share)
    draining = (minutes == last[process, None]) & (minutes < minutes[-1])
    return Sides(
        start=start,
        age=age,
        still_warming=(age == 1) * rest[process, None],
        old=~new[:, None] & (traffic.ends > start) & ~draining,
        process=process,
        process_labels=tuple(labels),
        is_before_and_after=is_before_and_after,
    )


def _runs_another_version(traffic: Traffic, deploy: Deploy) -> bool:
    """Whether a label follows releases such as this one, and has yet to show it."""
    values = [value for label in RELEASE_LABELS for value in traffic.table.values.get(label, ())]
    if any(same_version(value, deploy.version) for value in values):
        return False
    return any(
        same_version(value, deploy.replaces or "")
        or (len(value) >= SHORTEST_VERSION and shape(value) and shape(value) == shape(deploy.version))
        for value in values
    )


def _started_since(traffic: Traffic, labels: Sequence[str], start: float) -> Mask:
    """The rows of processes that had served nothing before."""
    process = traffic.table.groups(tuple(labels))
    return np.asarray(np.bincount(process, traffic.total @ (traffic.ends <= start))[process] == 0)
