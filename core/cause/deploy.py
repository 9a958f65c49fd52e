"""Blame one deploy or none, and say why each other was ruled out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from core.cause.likelihood import Floats, Mask, contrast, ratio
from core.cause.onset import Onset
from core.cause.rollout import Rollout, find_rollout, same_version
from core.cause.traffic import Traffic
from core.deploy import Deploy
from core.evidence import Blame, RuledOut
from core.model import Labels

SOON = 10 * 60  # errors that begin this soon after a rollout line up with it
STAMP_BEFORE_END, STAMP_AFTER_START = 5 * 60, 8 * 60  # what is assumed of a rollout that no label shows
SLOWEST_LEAK = 90 * 60  # how long a gradual rise may have gone unseen
_WORTH_A_WORD = 6 * 3600  # older deploys are not listed, but for the last of them
_MOST_JUDGED, _MOST_LISTED = 12, 4
_PLACE = re.compile(r"region|zone|cluster|datacenter|\b(az|dc|site)\b|node|host|instance|pod", re.IGNORECASE)


@dataclass(frozen=True)
class Finding:
    deploy: Deploy
    why: str
    basis: Literal["versions", "timing"] | None = None  # None rules the deploy out
    distance: float = 0  # from the onset
    replaced: str | None = None


@dataclass(frozen=True)
class Trouble:
    """What a deploy would have to explain."""

    traffic: Traffic
    slices: Sequence[Labels]
    normal: Floats  # each row's
    onset: Onset | None

    def sums(self, rows: Mask, buckets: Mask) -> tuple[float, float]:
        """Excess errors, and all events."""
        bad, total = (events @ buckets for events in (self.traffic.bad, self.traffic.total))
        return max(0.0, float(rows @ (bad - self.normal * total))), float(rows @ total)


def blame_deploy(trouble: Trouble, deploys: Sequence[Deploy]) -> tuple[Blame | None, tuple[RuledOut, ...]]:
    deploys = sorted(deploys, key=lambda deploy: deploy.deployed_at)
    began = trouble.onset.at if trouble.onset else trouble.traffic.edges[-1]
    older = sum(deploy.deployed_at.timestamp() < began - _WORTH_A_WORD for deploy in deploys)
    near = sorted(deploys[max(0, older - 1) :], key=lambda d: abs(d.deployed_at.timestamp() - began))
    findings = [
        _judge(trouble, one, find_rollout(trouble.traffic, one, deploys)) for one in near[:_MOST_JUDGED]
    ]
    suspects = [finding for finding in findings if finding.basis]
    guilty = min(suspects, key=lambda one: (one.basis != "versions", one.distance), default=None)
    ruled_out = tuple(
        RuledOut(deploy=one.deploy, why="Another deploy fits the errors better." if one.basis else one.why)
        for one in findings
        if one is not guilty
    )[:_MOST_LISTED]
    if not guilty or not guilty.basis:
        return None, ruled_out
    back = _roll_back_to(guilty, deploys)
    return Blame(deploy=guilty.deploy, basis=guilty.basis, why=guilty.why, roll_back_to=back), ruled_out


def _roll_back_to(guilty: Finding, deploys: Sequence[Deploy]) -> str | None:
    """What served before, spelled as the deploy log does."""
    before = [one.version for one in deploys[: deploys.index(guilty.deploy)]]
    before = [version for version in reversed(before) if version != guilty.deploy.version]
    if guilty.replaced:
        return next(
            (version for version in before if same_version(guilty.replaced, version)), guilty.replaced
        )
    return next(iter(before), None)


def _judge(trouble: Trouble, deploy: Deploy, rollout: Rollout | None) -> Finding:
    onset, stamp = trouble.onset, deploy.deployed_at.timestamp()
    compared = rollout and _compare(trouble, deploy, rollout)
    if not onset:
        return compared or Finding(deploy, "The error ratio did not rise with it.")
    start, end = (rollout.start, rollout.end) if rollout else (stamp, stamp + STAMP_BEFORE_END)
    unseen = min(SLOWEST_LEAK, max(3 * SOON, (onset.raised[-1].end - onset.at) / 2)) if onset.gradual else 0
    slack = onset.blur + unseen / 4 + (120 if rollout else STAMP_AFTER_START)
    if start > onset.at + slack and not (compared and compared.basis):
        return Finding(deploy, f"It landed {_span(max(start, stamp) - onset.at)} after the errors began.")
    if compared:
        return compared
    if onset.at - end > max(SOON, unseen) + onset.blur and not _untried(trouble, end, onset.at):
        return Finding(deploy, f"It had run for {_span(onset.at - stamp)} before the errors began.")
    lag = onset.at - stamp
    when = f"{_span(lag)} after it" if lag >= 60 else "as it rolled out"
    why = f"Errors began {when}. That is timing only: no old version served beside it to compare."
    return Finding(deploy, why, "timing", abs(start - onset.at), rollout.replaced if rollout else None)


def _untried(trouble: Trouble, start: float, end: float) -> bool:
    """Whether so little of the failing traffic came in between that no failure was to be expected."""
    traffic = trouble.traffic
    if start < traffic.edges[0]:
        return False
    rows = traffic.table.rows(*trouble.slices)
    if not trouble.sums(rows, traffic.ends <= start)[1]:
        rows = traffic.table.rows({})  # a slice that is newer than the deploy says nothing of it
    rate = ratio(*trouble.sums(rows, traffic.ends > end))
    return bool(rate * trouble.sums(rows, (traffic.ends > start) & (traffic.ends <= end))[1] < 2)


def _compare(trouble: Trouble, deploy: Deploy, rollout: Rollout) -> Finding | None:
    """Set what the deploy brought against what it replaced, on the same traffic at the same time."""
    traffic, table = trouble.traffic, trouble.traffic.table
    since = traffic.ends > (trouble.onset.at if trouble.onset else rollout.start)
    # A label that only new rows have, such as the version itself, would leave nothing to compare with.
    scope = table.rows(
        *(
            {k: v for k, v in one.items() if (table.rows({k: v}) & rollout.old).any()}
            for one in trouble.slices
        )
    )
    new, old = scope & rollout.new, scope & rollout.old
    rate = ratio(*trouble.sums(scope, since))
    overlap = since & (old @ traffic.total > 0)
    old_excess, old_total = trouble.sums(old, since)
    beside = trouble.sums(new, overlap)
    elder = rollout.replaced or "the pods that it replaced"
    if old_excess >= 3 and ratio(old_excess, old_total) > 0.3 * (ratio(*beside) if beside[1] else rate):
        if contrast(old_excess, old_total, 0, old_total) > 2 and _above_normal(trouble, old, since):
            return Finding(deploy, f"The same traffic failed on {elder} too.")
    new_excess, new_total = trouble.sums(new, since)
    if new_total * rate > 10 and new_excess < 0.1 * new_total * rate:
        return Finding(deploy, "The traffic that it serves is healthy.")
    if _confined(trouble, rollout, since):
        return Finding(deploy, "It fails in one place only, and is healthy everywhere else that it runs.")
    served = new_excess, new_total
    if ratio(old_excess, old_total) < 0.3 * ratio(*served) and contrast(*served, old_excess, old_total) > 5:
        why = (
            f"{_percent(ratio(*served))} of this traffic fails on {deploy.version}, "
            f"against {_percent(ratio(old @ traffic.bad @ since, old_total))} on {elder}."
        )
        distance = abs(rollout.start - trouble.onset.at) if trouble.onset else 0
        return Finding(deploy, why, "versions", distance, rollout.replaced)
    return None


def _above_normal(trouble: Trouble, rows: Mask, buckets: Mask) -> bool:
    excess, _ = trouble.sums(rows, buckets)
    expected = (rows * trouble.normal) @ trouble.traffic.total @ buckets
    return bool(excess > 4 * np.sqrt(expected))


def _confined(trouble: Trouble, rollout: Rollout, since: Mask) -> bool:
    """Whether one pod of many fails, or a place where the deploy had first run well."""
    traffic, table = trouble.traffic, trouble.traffic.table
    places = _places(traffic, rollout)
    if not all(places & one.keys() for one in trouble.slices):
        return False
    failing = table.rows(*trouble.slices)
    alike = table.rows(*({k: v for k, v in one.items() if k not in places} for one in trouble.slices))
    rate = ratio(*trouble.sums(failing & rollout.new, since))
    excess, total = trouble.sums(alike & ~failing & rollout.new, since)
    if total * rate < 10 or excess > 0.1 * total * rate:
        return False
    return not (failing & rollout.old).any() or trouble.sums(failing & rollout.new, ~since)[1] * rate > 10


def _places(traffic: Traffic, rollout: Rollout) -> set[str]:
    """The labels that say where a process runs: by their name, or as each pod has one value of them."""
    table = traffic.table
    turned = [
        label
        for label in table.telling
        if not np.intersect1d(table.codes[label][rollout.new], table.codes[label][rollout.old]).size
    ]
    pods = [label for label in turned if len(np.unique(table.codes[label][rollout.new])) > 1][-1:]
    return {
        label
        for label in table.telling
        if _PLACE.search(label.replace("_", " "))
        or any(label == pod or (label not in turned and table.decides(pod, label)) for pod in pods)
    }


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 or share < 0.0005 else f"{share:.1%}"


def _span(seconds: float) -> str:
    minutes = max(1, round(seconds / 60))
    if minutes < 120:
        return f"{minutes} min"
    return f"{round(minutes / 60)} h" if minutes < 48 * 60 else f"{round(minutes / 1440)} days"
