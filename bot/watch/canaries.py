"""Read which instances run a deploy, from build info, where requests carry no version."""

from collections import defaultdict
from functools import partial

import numpy as np

from bot.changes import notice
from bot.env import Env
from bot.triage.cause_readings import if_readable
from core.budgets.counts import Breakdown
from core.budgets.likelihood import Mask
from core.changes.change import AnyChange
from core.changes.deploy import Deploy
from core.changes.merge import same_version
from core.changes.workload import Workload
from core.common.model import MINUTE, moment
from core.slo.selectors import fixed_labels
from core.slo.slo import Slo
from core.watch.canaries import by_version, hides_versions


def with_versions(env: Env, slo: Slo, change: AnyChange, breakdown: Breakdown | None) -> Breakdown | None:
    """Otherwise the old replicas' requests would pass a canary, and its failures be one replica's."""
    if not (isinstance(change, Deploy) and breakdown and hides_versions(breakdown)):
        return breakdown
    runs_it = if_readable(slo.service, "its build info", partial(_instances, env, slo, change, breakdown))
    return by_version(breakdown, change, runs_it) if runs_it else breakdown


def _instances(env: Env, slo: Slo, deploy: Deploy, breakdown: Breakdown) -> dict[str, Mask]:
    """For each instance that has run the deploy, the buckets at whose end it did."""
    ends, runs_it = breakdown.edges[1:], defaultdict[str, Mask](lambda: np.zeros(len(ends), bool))
    since = ends[ends > deploy.at.timestamp()]
    workload = Workload.of(slo.service, fixed_labels(slo.sli.total[0].selector), breakdown.labels)
    for running in notice.build_info(env, workload, moment(ends[-1])) if len(since) else ():
        if len(running.versions) < 2:
            continue
        source = running.source
        for labels, times, _ in env.prometheus.range(source.by_instance(), since[0], since[-1], MINUTE):
            if any(same_version(value, deploy.version) for value in source.version(labels)):
                runs_it[labels.get("instance", "")][abs(times[:, None] - ends).argmin(axis=1)] = True
    return runs_it
