"""A process that is dead or keeps dying counts no failures, so its requests alone would pass it."""

from collections.abc import Sequence

import numpy as np

from bot.budgets import counters
from bot.budgets.counts import size_of
from bot.budgets.gaps import has_just_gone
from bot.env import Env
from core.budgets.counts import Breakdown
from core.changes.change import AnyChange
from core.changes.judgement import Judgement
from core.common.model import Labels
from core.slo.slo import Slo
from core.watch.sides import new_processes, telling_view

_RESTARTS_COUNTED_OVER = 600  # seconds
_CRASH_LOOP = 2  # restarts of one process; a deploy in place is one


def unless_crashing(
    env: Env,
    judgement: Judgement,
    change: AnyChange,
    log: Sequence[AnyChange],
    read: Sequence[tuple[Slo, Breakdown | None]],
) -> Judgement:
    """Turn an `ok` or a `wait` about the present into a `wait` that says so."""
    now = judgement.at.timestamp()
    for slo, breakdown in read:
        if not (view := breakdown and telling_view(breakdown, change, log)):
            continue
        processes = new_processes(*view)
        if has_just_gone(env, slo, now, processes):
            reason = f"The metrics of {change.name} have stopped. It may be down, or restarting."
            return judgement.replace(verdict="wait", reason=reason)
        since = max(change.at.timestamp(), now - _RESTARTS_COUNTED_OVER)
        if (
            judgement.verdict == "ok"
            and (restarts := _restarts(env, slo, processes, since, now)) >= _CRASH_LOOP
        ):
            reason = f"A replica has restarted {restarts} times on {change.name}. It may be crashing."
            return judgement.replace(verdict="wait", reason=reason)
    return judgement


def _restarts(env: Env, slo: Slo, processes: Sequence[Labels], since: float, now: float) -> int:
    """Of the process that had most. Past the limit of series they are not counted."""
    size = None if slo.sli.formula else size_of(env, slo.sli, now)
    if (
        not size
        or size.is_past_limit
        or (term := slo.sli.total[0]).counts not in ("increase", "observations")
    ):
        return 0
    edges = np.arange(now, since - 60, -60)[::-1]
    points = counters.counted(
        env.prometheus, counters.among(term, processes) if processes else term, edges, size
    )
    return int(np.bincount(points.series[points.restarts()]).max(initial=0))
