"""Keep every SLO's history and stored status current."""

import logging
import random
import time
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from math import inf
from threading import Lock

from bot import metrics
from bot.budgets import queries as budget_queries
from bot.budgets import refresh as budget_refresh
from bot.budgets.gaps import has_just_gone
from bot.budgets.sharing import sharing
from bot.concurrency import in_turn
from bot.env import Env
from bot.triage import gather, queries
from bot.triage.store import statuses
from core.budgets.history import BY_THE_MINUTE, Gap, History
from core.common.errors import Refused, Unavailable
from core.slo.slo import Slo

log = logging.getLogger(__name__)
_ROUND_SECONDS = 50
_PRESENT_SHARE = 0.8  # of a round. The rest is kept for older history, or that might never be read.
_PACED_SHARE = 0.6
_GROUPS_TIMEOUT = 10
_AT_ONCE = 8
_BACKFILLS_AT_ONCE = 3
_TURN_SECONDS = 1  # an SLO that takes longer stops holding up the next
_BACKFILL_TURN_SECONDS = 10
_FEW_SLOS = 30  # a round of these costs Prometheus so little that it is repeated between the minutes
_REST = 8  # times as long as that round took
_LEAST_REST_SECONDS = 5
_REPEAT_TIMEOUT = 10


class _BeingRead(set[str]):
    """The SLOs whose latest minutes are being read. A large one's first read can outlast its round."""


@dataclass
class _Rounds:
    running: Lock = field(default_factory=Lock)
    repeat_at: float = inf  # in epoch seconds


def keep_current(env: Env, timeout: float = _ROUND_SECONDS) -> None:
    """Read every SLO's latest minutes, then its older history, until the timeout."""
    with env.kept(_Rounds).running:
        _read_all(env, timeout, with_past=True)


def repeat_if_quick(env: Env) -> None:
    """So that the lists and the pages are seconds behind an outage, and not a minute."""
    rounds = env.kept(_Rounds)
    with rounds.running:
        if env.now().timestamp() >= rounds.repeat_at:
            _read_all(env, _REPEAT_TIMEOUT, with_past=False)


def _read_all(env: Env, timeout: float, with_past: bool) -> None:
    """The SLO that has waited longest goes first, so one that a round does not reach leads the next."""
    rounds = env.kept(_Rounds)
    rounds.repeat_at, began = inf, env.now().timestamp()
    every_slos_groups = gather.groups_of(env, env.config.slos, timeout=_GROUPS_TIMEOUT)
    histories = budget_queries.histories(env, [slo for groups in every_slos_groups for slo in groups.read])
    group_counts = [groups.number for groups in every_slos_groups for _ in groups.read]
    faults: dict[str, list[str]] = defaultdict(list)
    tried: list[History] = []
    gone: list[Slo] = []
    backfills: list[partial[None]] = []
    being_read = env.kept(_BeingRead)

    def read_present(index: int, latest_start: float) -> None:
        env.jobs.wait_for_cards(latest_start)
        history, group_count = histories[index], group_counts[index]
        if (slo := history.slo.model_dump_json()) in being_read:
            return  # asking again would only make a slow Prometheus slower
        being_read.add(slo)
        try:
            budget_refresh.read_present(own := shared.pop(index), history)
            if not history.gap and has_just_gone(own, history.slo, history.now):
                gone.append(history.slo)
            backfill = [partial(read_past, history, group_count)]
        except (Refused, Unavailable) as error:
            faults[str(error)].append(history.slo.service)
            history.gap, backfill = Gap(str(error)), []
        finally:
            being_read.remove(slo)
        save_status(history, group_count)
        tried.append(history)
        backfills.extend(backfill)

    def read_past(history: History, group_count: int) -> None:
        env.jobs.wait_for_cards(deadline)
        try:
            if not budget_refresh.read_past(env, history, deadline):
                return
        except (Refused, Unavailable) as error:
            faults[str(error)].append(history.slo.service)
        save_status(history, group_count)

    def save_status(history: History, group_count: int) -> None:
        summary = queries.summary(history, env)
        evidence = queries.as_gone(summary.evidence) if history.slo in gone else summary.evidence
        statuses.save(env.db, summary.replace(evidence=evidence, groups=group_count))

    saved_at = statuses.saved_at(env.db, [history.slo for history in histories])
    started = time.monotonic()  # only now, so that slow preparation cannot use up every round
    deadline = started + timeout
    order = sorted(range(len(histories)), key=saved_at.__getitem__)
    shared = dict(zip(order, sharing(env, [histories[index].slo for index in order]), strict=True))
    # A round gives way to cards for as long as it is ahead of an even pace.
    pace = _PACED_SHARE * timeout / (len(order) or 1)
    turns = (
        partial(read_present, index, started + _TURN_SECONDS + place * pace)
        for place, index in enumerate(order, 1)
    )
    in_turn(turns, _AT_ONCE, _TURN_SECONDS, started + _PRESENT_SHARE * timeout)
    if len(histories) <= _FEW_SLOS and not faults:
        rounds.repeat_at = began + max(_LEAST_REST_SECONDS, _REST * (env.now().timestamp() - began))
    shuffled = random.SystemRandom().sample(backfills, len(backfills))
    in_turn(shuffled if with_past else (), _BACKFILLS_AT_ONCE, _BACKFILL_TURN_SECONDS, deadline)

    metrics.SLOS_BEHIND.set(behind := len(histories) - len(tried))
    if behind:
        log.warning(
            "burnbot is behind: it had no time for %s of %s SLOs this minute.", behind, len(histories)
        )
    for fault, services in [*faults.items()]:
        log.warning("Could not read %s. %s", ", ".join(sorted(services)[:10]), fault)


def prune(env: Env) -> None:
    statuses.prune(env.db, env.now().timestamp() - BY_THE_MINUTE)
    budget_refresh.prune(env)
