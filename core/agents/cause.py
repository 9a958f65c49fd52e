"""What an agent's misses share, and whether a deploy is to blame. Runs are searched as traffic is."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from core.agents.budget import SharedTrait, ToolMisses
from core.budgets.counts import Breakdown, Counts
from core.budgets.likelihood import Mask
from core.cause.cause import Cause
from core.cause.explain import find_cause
from core.cause.readings import CauseReadings
from core.cause.slices import find_slices
from core.cause.suspect import Suspect
from core.changes.deploy import Deploy
from core.changes.merge import same_version
from core.common.model import Labels, moment

_VERSION_LABELS = ("version", "prompt_version")
# A run's set-up. Only misses have a tool at fault or an error, so those would always stand out.
SETUP = (*_VERSION_LABELS, "model")
_MOST_ROWS = 40
_BY_CHANCE = 0.1  # how often a blameless deploy may be blamed


class Cell(NamedTuple):
    """The runs with one set-up in one bucket of time."""

    setup: tuple[str | None, ...]
    bucket: float
    first_at: float
    runs: int
    misses: int


def as_traffic(cells: Sequence[Cell]) -> tuple[Counts, Breakdown]:
    starts: dict[float, float] = {}
    weights = Counter[tuple[str | None, ...]]()
    for cell in sorted(cells, key=lambda cell: cell.first_at):
        starts.setdefault(cell.bucket, cell.first_at)
        weights[cell.setup] += 10 * cell.misses + cell.runs  # set-ups that miss get rows first
    times = np.array([*starts.values()])
    edges = np.r_[times, times[-1] + (np.median(np.diff(times)) if len(times) > 1 else 60)]
    rows = {setup: row for row, (setup, _) in enumerate(weights.most_common(_MOST_ROWS))}
    columns = {bucket: column for column, bucket in enumerate(starts)}
    labels = [{name: value for name, value in zip(SETUP, setup, strict=True) if value} for setup in rows]
    labels += [{}] * (len(weights) > len(rows))  # one row for all the rarer ones
    total, bad = np.zeros((2, len(labels), len(columns)))
    for cell in cells:
        place = rows.get(cell.setup, -1), columns[cell.bucket]
        total[place] += cell.runs
        bad[place] += cell.misses
    counts = Counts(edges=edges, total=total.sum(axis=0), bad=bad.sum(axis=0))
    return counts, Breakdown(edges=edges, labels=tuple(labels), total=total, bad=bad)


def deploys(kind: str, cells: Sequence[Cell], logged: Sequence[Deploy] | None) -> tuple[Deploy, ...] | None:
    """The first run on a new agent or prompt version is a deploy, unless the deploy log has it already."""
    known = [*(logged or ())]
    cells = sorted(cells, key=lambda cell: cell.first_at)
    for column in range(len(_VERSION_LABELS)):
        first_seen: dict[str, float] = {}
        for cell in cells:
            if version := cell.setup[column]:
                first_seen.setdefault(version, cell.first_at)
        in_log = {deploy.version for deploy in logged or ()}
        known += [
            Deploy(service=kind, version=version, deployed_at=moment(at), source="version label")
            for version, at in [*first_seen.items()][1:][-_MOST_ROWS:]
            if version not in in_log
        ]
    if logged is None and not any(any(cell.setup[: len(_VERSION_LABELS)]) for cell in cells):
        return None
    return tuple(sorted(known, key=lambda deploy: deploy.deployed_at))


def explain(readings: CauseReadings, faults: Sequence[ToolMisses]) -> Cause:
    assert readings.counts
    cause = find_cause(readings)
    slices = [part for part in cause.slices if part.labels and all(part.labels.values())]
    if not slices:
        # No set-up stands out, so perhaps a tool does.
        tools: list[Labels] = [{"tool": fault.tool or ""} for fault in faults]
        misses = [fault.misses for fault in faults]
        good = readings.counts.total.sum() - sum(misses)
        by_tool = find_slices([*tools, {"tool": ""}], [*misses, good], [*misses, 0])
        slices = [part for part in by_tool if part.labels.get("tool")]
    errors = [share.value for share in _fault_shares(faults) if share.label == "error"]
    whole = [part for part in cause.slices if not part.labels]
    cause = cause.replace(slices=tuple(slices or whole), statuses=tuple(errors[:3]))
    blame = _blame(cause, readings)
    cleared = [ruled for ruled in cause.ruled_out if not blame or ruled.deploy != blame.change]
    return cause.replace(suspects=(blame,) if blame else (), ruled_out=tuple(cleared))


def shared(readings: CauseReadings, faults: Sequence[ToolMisses]) -> tuple[SharedTrait, ...]:
    """The values that most misses share. It works on too few misses for the search for slices."""
    assert readings.breakdown
    total, bad = readings.breakdown.total.sum(axis=1), readings.breakdown.bad.sum(axis=1)
    runs, misses = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for row, labels in enumerate(readings.breakdown.labels):
        for pair in labels.items():
            runs[pair] += int(total[row])
            misses[pair] += int(bad[row])
    # A value whose runs miss no more than the others do says nothing, however common it is.
    setups = [
        SharedTrait(*pair, count, runs[pair])
        for pair, count in misses.most_common()
        if count * (total.sum() - runs[pair]) > 1.5 * (bad.sum() - count) * runs[pair]
    ]
    return tuple(share for share in [*_fault_shares(faults), *setups] if share.misses > max(bad.sum() / 2, 1))


def _fault_shares(faults: Sequence[ToolMisses]) -> list[SharedTrait]:
    misses = Counter[tuple[str, str]]()
    for tool, error, count in faults:
        misses.update({(label, value): count for label, value in (("tool", tool), ("error", error)) if value})
    return [SharedTrait(*pair, count, None) for pair, count in misses.most_common()]


def _blame(cause: Cause, readings: CauseReadings) -> Suspect | None:
    """The deploy that the search blamed, or the one whose version is its slice, if beyond chance."""
    assert readings.breakdown
    rows, deploys = readings.breakdown, readings.deploys or ()
    sliced = [
        part.labels[label] for part in cause.slices[:1] for label in _VERSION_LABELS if label in part.labels
    ]
    suspects = [cause.deploy] if cause.deploy else []
    suspects += [
        deploy for deploy in reversed(deploys) if any(same_version(value, deploy.version) for value in sliced)
    ]
    limit = _BY_CHANCE / max(len(deploys), 1)  # the more deploys, the likelier that one lines up by luck
    for deploy in suspects:
        for label in _VERSION_LABELS:
            values = np.array([row.get(label, "") for row in rows.labels])
            new = np.array([same_version(value, deploy.version) for value in values])
            if new.any():
                suspect = _against_earlier(rows, values, new, limit, deploy)
                break
        else:
            since = np.broadcast_to(rows.edges[1:] > deploy.deployed_at.timestamp(), rows.total.shape)
            suspect = cause.suspect if _chance(rows, since, ~since) <= limit else None
        if suspect:
            return suspect
    return None


def _against_earlier(
    rows: Breakdown, values: np.ndarray, new: Mask, limit: float, deploy: Deploy
) -> Suspect | None:
    """Blame the deploy if the `new` rows miss more than the versions that ran before it."""
    ran = np.flatnonzero(new @ rows.total)
    before = rows.total[:, : ran[0] + 1] * ~new[:, None]
    old = np.isin(values, values[before.any(axis=1)])
    if not old.any() or _chance(rows, new, old) > limit:
        return None
    on, off = (f"{rows.bad[side].sum():,.0f} of {rows.total[side].sum():,.0f}" for side in (new, old))
    return Suspect(
        service=deploy.service,
        change=deploy,
        basis="versions",
        firm=True,
        why=f"{on} runs on {deploy.version} missed, against {off} on earlier versions.",
        roll_back_to=_latest(values, before),
        replaced_by=_successor(rows, values, new),
    )


def _successor(rows: Breakdown, values: np.ndarray, new: Mask) -> str | None:
    """The version that runs now, if the blamed one has stopped and runs have missed less since."""
    ran = np.flatnonzero(new @ rows.total)
    share = rows.total[new].sum() / rows.total[:, ran[0] : ran[-1] + 1].sum()
    later, later_bad = rows.total[:, ran[-1] + 1 :], rows.bad[:, ran[-1] + 1 :]
    gone = (1 - share) ** later.sum() < _BY_CHANCE
    better = later_bad.sum() < later.sum() * rows.bad[new].sum() / rows.total[new].sum() / 2
    return _latest(values, later) if gone and better else None


def _latest(values: np.ndarray, runs: np.ndarray) -> str | None:
    """The version with the most runs in the last bucket that has any."""
    return str(values[runs[:, np.flatnonzero(runs.sum(axis=0))[-1]].argmax()]) or None


def _chance(rows: Breakdown, on: Mask, off: Mask) -> float:
    """Fisher's exact test: the chance that `on` gets this many misses or more, if they fall at random."""
    runs, others = int(rows.total[on].sum()), int(rows.total[off].sum())
    own = int(rows.bad[on].sum())
    misses = own + int(rows.bad[off].sum())
    return sum(
        math.exp(_ways(runs, n) + _ways(others, misses - n) - _ways(runs + others, misses))
        for n in range(own, min(runs, misses) + 1)
    )


def _ways(among: int, chosen: int) -> float:
    """The logarithm of the binomial coefficient."""
    return math.lgamma(among + 1) - math.lgamma(chosen + 1) - math.lgamma(among - chosen + 1)
