"""Tell a canary from the old version when it is deployed in place, so that its requests keep their labels."""

from collections.abc import Mapping

import numpy as np

from core.budgets.counts import Breakdown
from core.budgets.likelihood import Mask
from core.changes.deploy import Deploy
from core.slo.labels import RELEASE_LABELS, is_one_of


def hides_versions(breakdown: Breakdown) -> bool:
    """Whether it has several instances, and no label that a deploy would change."""
    names = {name for labels in breakdown.labels for name in labels}
    if breakdown.label_by_label or any(name in RELEASE_LABELS or is_one_of(name, ["pod"]) for name in names):
        return False
    return len({labels.get("instance") for labels in breakdown.labels}) > 1


def by_version(breakdown: Breakdown, deploy: Deploy, runs_it: Mapping[str, Mask]) -> Breakdown:
    """With a `version` label, while only some instances run the deploy. `runs_it` has each one's buckets."""
    never = np.zeros(len(breakdown.edges) - 1, bool)
    is_new = np.array([runs_it.get(labels.get("instance", ""), never) for labels in breakdown.labels])
    serves = breakdown.total[:, -1] > 0
    if not ((serves & is_new[:, -1]).any() and (serves & ~is_new[:, -1]).any()):
        return breakdown
    has_new = is_new.any(axis=1)
    rows = np.r_[np.arange(len(is_new)), np.flatnonzero(has_new)]
    buckets = np.r_[~is_new, is_new[has_new]]
    versions = [deploy.replaces or ""] * len(is_new) + [deploy.version] * has_new.sum()
    return breakdown.replace(
        labels=tuple(
            breakdown.labels[row] | {"version": version} for row, version in zip(rows, versions, strict=True)
        ),
        total=breakdown.total[rows] * buckets,
        bad=breakdown.bad[rows] * buckets,
        statuses=breakdown.statuses and tuple(breakdown.statuses[row] for row in rows),
    )
