"""Replay a rule's test on an incident, from what Prometheus, the recorded runs or GitHub say."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import partial

import numpy as np
from sqlalchemy import or_

from bot.agents.queries import agent_of, caught_up
from bot.agents.store import runs
from bot.closing.store import closures
from bot.concurrency import together
from bot.env import Env
from bot.incidents.queries import measured_by
from bot.incidents.store import alerts, incidents
from core.agents import trace
from core.agents.agent import Agent
from core.agents.run import Run
from core.budgets.likelihood import Floats
from core.closing import alert, check, condition, culprit, guard, ready
from core.closing.alert import DATA_STEP, STEP, ReplayPeriod
from core.closing.ready import ReadyAlert
from core.closing.rule import AlertTest, CheckTest, Guard, Test, Undecided
from core.common.errors import Refused
from core.common.model import HOUR, Labels, moment
from core.incidents.incident import Incident
from core.slo import selectors
from core.slo.slo import Slo

GOOD_RUNS = 200
BAD_RUNS = 20
_CHUNK = 2 * 86_400  # seconds to a query, so that each stays inside Prometheus's limits
_NO_FILTER = " An alert fires on any result, even 0: compare with a threshold, without `bool`."


def replay(
    env: Env,
    incident: Incident,
    test: Test,
    during: ReplayPeriod,
    bad: Sequence[Run],
    deploy: str | None,
    loads: str = "",
) -> str:
    """A sentence on how the test passed. Raises Refused if it fails.

    `deploy` is the version at fault, and `loads` the file of a rule that is getting its first test.
    """
    if isinstance(test, AlertTest):
        return _alert(env, incident, test, during)
    if isinstance(test, Guard):
        return _guard(env, incident, test, bad)
    return _check(env, incident, test, moment(during.began), deploy, loads)


def period(
    env: Env,
    incident: Incident,
    typed: datetime | None = None,
    services: Sequence[str] = (),
    over_at: datetime | None = None,
) -> ReplayPeriod:
    """The incident's times, and the periods that are not quiet: maintenance, and `services`' incidents.

    The time from a `typed` start to the first errors is excused too. With no recovery, `over_at` ends it.
    """
    began = max(filter(None, [typed, incident.progress.began_at]), default=began_at(incident))
    subject = measured_by(env, incident)
    excused = [
        (other.began_at, other.progress.quiet_since or other.progress.active_at or other.opened_at)
        for service in {incident.service, *services}
        for other in incidents.since(env.db, began - env.config.retention, service)
        if other.id != incident.id and other.closed_as != "false alarm"
    ]
    excused += (
        [(window.start, window.end) for window in subject.maintenance] if isinstance(subject, Slo) else []
    )
    excused += [(typed, began)] if typed and typed < began else []
    real_alerts = alerts.of_incident(env.db, incident.id)
    # With no SLO there are no numbers, so it ended when its alerts did.
    cleared = [real.ended_at or env.now() for real in real_alerts if not subject]
    quiet_since = incident.progress.quiet_since if real_alerts or incident.progress.burning_at else None
    return ReplayPeriod(
        began.timestamp(),
        (quiet_since or max(cleared, default=over_at or env.now())).timestamp(),
        env.now().timestamp(),
        min((real.starts_at.timestamp() for real in real_alerts), default=None),
        [(start.timestamp(), end.timestamp()) for start, end in excused],
    )


def began_at(incident: Incident) -> datetime:
    """The onset, or if the numbers show none, an hour before the incident was opened."""
    return incident.progress.began_at or incident.opened_at - HOUR


def ready_alert(env: Env, incident: Incident, slices: Sequence[Labels], during: ReplayPeriod) -> ReadyAlert:
    """Build an alert for the main slice, or else for the whole service."""
    if not isinstance(slo := measured_by(env, incident), Slo):
        raise Refused("I have no ready-made alert for an incident with no SLO.")
    main = culprit.stable(slices[0]) if slices else {}
    for labels in [main, {}] if main else [main]:
        narrowed = selectors.narrow(slo, labels)
        seen, _ = _read(env, ready.traffic(narrowed), during, DATA_STEP)
        fitting = during.for_data(seen, 0)
        if labels and not fitting.days_with_data(seen, 0).any():
            continue
        fitting.require_quiet_day(seen, 0)
        until = ready.fitted_until(fitting, seen)
        for window in ready.WINDOWS:
            counts, ratios = together(
                partial(_read, env, query, during) for query in ready.queries(narrowed, window)
            )
            times, first, second = np.intersect1d(counts[0], ratios[0], return_indices=True)
            failed, ratio = counts[1][first], ratios[1][second]
            if fitted := ready.fit(narrowed, labels, window, fitting, until, times, failed, ratio):
                return fitted
    raise Refused("I have no ready-made alert: no error ratio tells this incident from a quiet day.")


def runs_of(env: Env, incident: Incident) -> list[Run]:
    """The runs that the incident was opened about, or else the agent's latest misses and REJECTs."""
    if not isinstance(agent := measured_by(env, incident), Agent):
        return []
    if incident.runs:
        return [run for run in runs.find(env.db, incident.runs) if run.kind == incident.service][:BAD_RUNS]
    caught_up(env, agent)
    until = (incident.progress.quiet_since if incident.progress.burning_at else None) or env.now()
    during = runs.c.at.between((incident.opened_at - agent.window).timestamp(), until.timestamp())
    wrong = or_(runs.missed(agent), runs.c.trace == "REJECT")
    return runs.where(
        env.db,
        runs.c.kind == agent.service,
        during,
        wrong,
        runs.c.id.not_in(_dealt_with(env, agent)),
        limit=BAD_RUNS,
    )


def named_runs(env: Env, incident: Incident, typed: str) -> list[Run]:
    if not (ids := [*dict.fromkeys(filter(None, map(str.strip, re.split("[,\n]", typed))))]):
        return runs_of(env, incident)
    stored = {run.id: run for run in runs.find(env.db, ids) if run.kind == incident.service}
    if unknown := [id for id in ids if id not in stored]:
        raise Refused(f"{incident.service} has no run called {unknown[0][:100]}. Put commas between ids.")
    if incident.runs and stored.keys().isdisjoint(incident.runs):
        raise Refused(
            f"{incident.name} was opened about {', '.join(incident.runs[:3])}, which cannot be left out."
        )
    if (
        isinstance(agent := measured_by(env, incident), Agent)
        and not (incident.opened_by or incident.runs)
        and not any(trace.check(agent_of(env, agent.service), run).miss for run in stored.values())
    ):
        raise Refused(f"{incident.name} was opened for missed runs, and none of these is a miss.")
    return [stored[id] for id in ids]


def _alert(env: Env, incident: Incident, test: AlertTest, during: ReplayPeriod) -> str:
    sli = subject.sli if isinstance(subject := measured_by(env, incident), Slo) else None
    firing, reach = condition.firing_query(test), condition.reach(test).total_seconds()
    (fired, _), (seen, _) = together(
        [
            partial(_read, env, firing, during),
            partial(_read, env, condition.data_query(test, sli), during, DATA_STEP),
        ]
    )
    return alert.replay(during, fired, seen, reach, "" if condition.filters(test) else _NO_FILTER)


def _read(env: Env, query: str, during: ReplayPeriod, step: int = STEP) -> tuple[Floats, Floats]:
    """The times and values of a query that gives one series at most."""
    chunks = together(
        (
            partial(env.prometheus.range, query, start, min(start + _CHUNK - step, during.read_until), step)
            for start in np.arange(during.start, during.read_until + 1e-3, _CHUNK)
        ),
        at_once=2,
    )
    parts = [series for chunk in chunks for series in chunk]
    times, values = [series.times for series in parts], [series.values for series in parts]
    return np.concatenate([[], *times]), np.concatenate([[], *values])


def _guard(env: Env, incident: Incident, test: Guard, bad: Sequence[Run]) -> str:
    if not isinstance(agent := measured_by(env, incident), Agent):
        raise Refused(f"a guard is for an agent's runs, and {incident.service} is not an agent.")
    caught_up(env, agent)
    good = runs.where(
        env.db,
        runs.c.kind == agent.service,
        runs.c.at <= (incident.closed_at or env.now()).timestamp(),
        runs.c.id.not_in([*incident.runs, *(run.id for run in bad), *_dealt_with(env, agent)]),
        runs.c.outcome.in_(("DONE", "RECONCILED")),
        or_(runs.c.trace.is_(None), runs.c.trace == "PASS"),
        runs.c.open_until.is_(None),
        limit=GOOD_RUNS,
    )
    return guard.replay(test, bad, good)


def _dealt_with(env: Env, agent: Agent) -> list[str]:
    """The ids of closed incidents' runs. They count neither as this incident's nor as good runs."""
    closed = closures.where(env.db, closures.c.service == agent.service, limit=100)
    return [id for closure in closed if closure.how != "duplicate" for id in closure.runs]


def _check(
    env: Env, incident: Incident, test: CheckTest, began: datetime, deploy: str | None, loads: str
) -> str:
    if not env.github:
        raise Undecided("a CI check needs `github.repo` in the config, and a GitHub token or App.")
    repo = env.github.repo(env.config.team(incident.service).repo)
    bad, good = repo.commit(test.failed_on), repo.commit(test.passes_on)
    if not (bad and good):
        raise Refused(f"{repo.name} has no commit {test.passes_on if bad else test.failed_on}.")
    # A version holds its commit's sha, or is a tag, with or without a "v".
    tagged = (repo.commit(tag) for tag in ([deploy, f"v{deploy}"] if deploy else []))
    comparison = repo.compare(bad.sha, good.sha)
    fix = check.Fix(
        before=[(run.name or "", run.conclusion) for run in repo.checks(bad.sha)],
        after=[(run.name or "", run.conclusion) for run in repo.checks(good.sha)],
        failed_is_guilty=bad.sha[:7] in (deploy or "") or bad in tagged,
        failed_committed_at=bad.at,
        is_later=comparison.status == "ahead",
        is_merged=repo.on_default_branch(good.sha),
        files=[file.filename for file in comparison.files],
        unchanged_rule_file=loads if loads and not repo.has_changed(loads, began, good.sha) else None,
    )
    return check.replay(test, fix, began, isinstance(measured_by(env, incident), Agent))
