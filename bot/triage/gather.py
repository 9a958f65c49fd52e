"""Gather the readings for a triage: from stored history, Prometheus and the log of changes."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from functools import partial
from math import inf
from typing import NamedTuple

from bot.agents import queries as agent_queries
from bot.budgets import queries as budget_queries
from bot.budgets import refresh as budget_refresh
from bot.budgets.gaps import lacks_group_label
from bot.budgets.queries import with_group_labels
from bot.budgets.rounds import read_last_rounds
from bot.budgets.sharing import remembering
from bot.changes.verdicts import still_bad
from bot.clients.prometheus import TIMEOUT_SECONDS
from bot.concurrency import begin, seconds_until, together
from bot.env import Env
from bot.triage.cause_readings import if_readable, read_for_cause, read_for_death
from bot.triage.store import statuses
from core.agents.agent import Agent
from core.budgets.history import Gap, History
from core.budgets.pace import is_rising
from core.budgets.recovery import is_falling
from core.common.errors import Refused, Unavailable
from core.common.model import moment
from core.slo import queries as slo_queries
from core.slo import selectors
from core.slo.slo import Severity, Slo
from core.triage.bundle import Bundle
from core.triage.decide import BURNING, decide, measure, needs_cause
from core.triage.evidence import Readings, Subject
from core.triage.verdict import judge

BUSIEST_GROUPS = 50
MOST_BURNING_GROUPS = 1000
# The seconds that a first card waits for each part.
_PRESENT_TIMEOUT = 4
_HISTORY_TIMEOUT = 0.7  # from the start
_ROUNDS_TIMEOUT = 2
_CAUSE_TIMEOUT = 10
_SERIES_A_SECOND = 7500  # whose last minutes a busy Prometheus reads


def investigate(
    env: Env,
    subject: Subject,
    floor: Severity | None = None,
    *,
    with_deadline: bool = False,
    save: bool = True,
) -> Bundle:
    """Decide as of now. `with_deadline` leaves out history that is slow to come, and the readings say so."""
    if isinstance(subject, Agent):
        return decide(subject, agent_queries.readings(env, subject), floor)
    history = budget_queries.present(env, subject)
    env = remembering(env)
    readings = read_latest(env, history, _HISTORY_TIMEOUT if with_deadline else None)
    readings = with_rounds(env, subject, readings, with_deadline)
    readings = with_cause_readings(env, subject, readings, with_deadline)
    if save:
        budget_refresh.save(env, history)
    return decide(subject, readings, floor)


def examine(env: Env, subject: Subject) -> Bundle:
    """A triage that writes nothing."""
    return investigate(env, subject, save=False)


def with_rounds(env: Env, slo: Slo, readings: Readings, with_deadline: bool) -> Readings:
    """A burn that has held for a few minutes does not need them."""
    if readings.problem or not (counts := readings.counts) or not (is_rising(counts) or is_falling(counts)):
        return readings
    rounds = begin(partial(read_last_rounds, env, slo, counts))
    wait_for_rounds = partial(rounds.result, _ROUNDS_TIMEOUT if with_deadline else None)
    return readings.replace(rounds=if_readable(slo.service, "its last scrapes", wait_for_rounds))


def with_cause_readings(env: Env, slo: Slo, readings: Readings, with_deadline: bool) -> Readings:
    """Add what the search for a cause needs, if there is a cause to find."""
    readings = readings.replace(found_bad=tuple(still_bad(env, slo.service, readings.at)))
    if readings.all_targets_down:
        return read_for_death(env, slo, readings)
    if not (readings.counts and needs_cause(slo, readings, evidence := measure(slo, readings))):
        return readings
    steady_since = evidence.budget.pace_since if evidence.budget and evidence.burning else None
    return read_for_cause(env, slo, readings, _CAUSE_TIMEOUT if with_deadline else None, steady_since)


def read_latest(env: Env, history: History, timeout: float | None) -> Readings:
    """Read the present, then what else is missing for `timeout` seconds; with None, all that may change."""
    deadline = time.monotonic() + (inf if timeout is None else timeout)
    thorough = timeout is None
    due = [history.due_minutes(trust=0 if thorough else inf), *history.due_history(recheck=thorough)]
    entries = budget_queries.entries(env, history, due, so_far=True)
    series = env.prometheus.sizes.latest_series(history.slo.sli.total[0].selector)
    present_timeout = max(_PRESENT_TIMEOUT, min(series / _SERIES_A_SECOND, TIMEOUT_SECONDS))
    try:
        begin(partial(next, entries)).result(None if thorough else present_timeout).enter(history)
    except (Refused, Unavailable, TimeoutError) as error:
        history.gap = Gap(str(error) or "Prometheus timed out.")
    else:
        if_readable(history.slo.service, "its history", partial(_enter_until, history, entries, deadline))
    return stored_readings(history)


def stored_readings(history: History) -> Readings:
    counts, unread = history.counts()
    return Readings(
        at=moment(history.now),
        counts=counts,
        partial=unread,
        problem=history.gap.reason if history.gap else None,
        all_targets_down=bool(history.gap and history.gap.all_targets_down),
        clock_offset=history.clock_offset,
    )


class Groups(NamedTuple):
    read: list[Slo]  # or the SLO itself, if it is judged as a whole
    number: int = 0  # of all its groups with traffic


def each_group(env: Env, subject: Subject) -> Sequence[Subject]:
    return [subject] if isinstance(subject, Agent) else groups_of(env, [subject])[0].read


def groups_of(env: Env, slos: Sequence[Slo], timeout: float = _PRESENT_TIMEOUT) -> list[Groups]:
    """An SLO with `group_by` stands for its busiest groups, and all that are burning or spent."""
    budget_queries.check_clock(env)
    asked = {
        number: begin(partial(_active_groups, env, slo))
        for number, slo in enumerate(slos)
        if (slo.group_by or slo.has_unnamed_groups) and not slo.group
    }
    wait(asked.values(), timeout)
    stored = statuses.by_slo(env.db) if asked else {}

    def groups(number: int, slo: Slo) -> Groups:
        if number not in asked:
            return Groups([slo])
        known = [old for old in stored[slo.service, slo.name] if old.slo.group and old.is_of(slo)]
        active = if_readable(slo.service, "its groups", partial(asked[number].result, 0))
        if not active:
            return Groups([old.slo for old in known] or [slo], max((old.groups for old in known), default=0))
        if active.read == [slo]:
            return active
        # Draining a group of traffic does not give its budget back.
        spent = [old.slo for old in known if judge(old.slo, old.evidence).freeze_recommended]
        read = active.read + [group for group in spent if group not in active.read]
        return Groups(read or [slo], active.number)

    return [groups(number, slo) for number, slo in enumerate(slos)]


def _active_groups(env: Env, slo: Slo) -> Groups:
    now, configured, slo = budget_queries.prometheus_now(env), slo, with_group_labels(env, slo)

    def ranked(query: str) -> list[tuple[str, ...]]:
        samples = sorted(env.prometheus.instant(query, now), key=lambda sample: -sample.value)
        return [tuple(labels.get(name, "") for name in slo.group_by) for labels, _ in samples]

    ungrouped = begin(partial(lacks_group_label, env.prometheus, slo, now))
    queries = slo_queries.group_traffic(slo), slo_queries.burning_groups(slo, BURNING)
    busy, burning = together(partial(ranked, query) for query in queries)
    if ungrouped.result() or not slo.group_by:
        return Groups([configured])
    chosen = sorted({*busy[:BUSIEST_GROUPS], *burning[:MOST_BURNING_GROUPS]})
    return Groups(
        [selectors.narrow(slo, dict(zip(slo.group_by, values, strict=True))) for values in chosen], len(busy)
    )


def _enter_until(history: History, entries: Iterator[budget_queries.Entry], deadline: float) -> None:
    while time.monotonic() < deadline:
        if not (entry := begin(partial(next, entries, None)).result(seconds_until(deadline))):
            return
        entry.enter(history)
