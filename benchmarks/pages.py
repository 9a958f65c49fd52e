"""How long each page and each MCP tool takes, with a month of history behind a fleet of services."""

import asyncio
import json
import tempfile
from datetime import UTC, datetime
from functools import partial
from io import BytesIO
from math import inf
from pathlib import Path

import numpy as np
from cyclopts import run

from benchmarks.fleet import call_tools
from benchmarks.speed import new_stage, say, serving, timed
from bot.budgets import store as budget_store
from bot.budgets.queries import histories, key
from bot.changes import store as change_store
from bot.closing.store import closures
from bot.demo import servers
from bot.incidents.store import incidents
from bot.runs import import_runs
from bot.triage import gather
from bot.triage import queries as triage_queries
from bot.triage import refresh as triage_refresh
from bot.triage.store import bundles
from core.budgets.counts import Counts
from core.changes.deploy import Deploy
from core.closing.rule import Closure, Rule
from core.common.model import DAY, HOUR
from core.incidents.incident import Progress
from tests.support.fakes.slack import FakeSlack
from tests.support.stage import DENSE, ROUTES

PAGES = (
    "/", "/services/svc-000", "/agents/reporter", "/run?kind=reporter&id=run-7",
    "/incidents", "/incidents/{burning}", "/rulebook", "/scorecard",
)  # fmt: skip
TOOLS = ("get_burn_state", "burn_breakdown", "recent_deploys", "triage")
DEPLOYS_EACH, INCIDENTS_EACH, RUNS = 60, 5, 100_000
SCRAPED = 8 * 60  # minutes in Prometheus. No page reads it, so the rest goes straight into the history.


def main(*, services: int = 200, trials: int = 20):
    with tempfile.TemporaryDirectory() as home, servers.prometheus(Path(home)) as url, FakeSlack() as slack:
        stage = new_stage(Path(home), url, slack)
        loading = timed(partial(populate, stage, services))
        print(
            f"{services} services, {services * DEPLOYS_EACH:,} deploys, "
            f"{services * INCIDENTS_EACH:,} incidents, {RUNS:,} runs, loaded in {loading:.0f} s"
        )
        with serving(stage) as bot:
            for path in (page.format(burning=services * INCIDENTS_EACH + 1) for page in PAGES):
                load = partial(fetch, bot, path)
                first = timed(load)
                say(
                    f"{path} ({len(load()) // 1000} kB, first {1000 * first:.0f} ms)",
                    [timed(load) for _ in range(trials)],
                )
            asyncio.run(call_tools(bot, dict.fromkeys(TOOLS, "svc-000"), trials))


def populate(stage, services):
    """The first service is burning. Each has had incidents, closed with a rule one time in five."""
    names, rng = [f"svc-{number:03}" for number in range(services)], np.random.default_rng(1)
    for name in names:
        errors = [(-23, 60, 0.4)] if name == names[0] else []
        stage.service(name, errors, history=SCRAPED, until=60, **DENSE)
    stage.config["agents"] = [
        {"name": "reporter", "objective": 95, "window": "30d", "plan": ["read", "send"]}
    ]
    env, now = stage.env, stage.now
    for name in names:
        ages = np.sort(rng.uniform(1, 30, DEPLOYS_EACH))[::-1]
        log = [
            Deploy(service=name, version=f"v{n}", deployed_at=now - age * DAY) for n, age in enumerate(ages)
        ]
        change_store.save(env.db, log)
    ends = rng.choice(["DONE", "FAILED"], RUNS, p=[0.97, 0.03])
    records = (
        {
            "id": f"run-{n}",
            "kind": "reporter",
            "at": now.timestamp() - 25 * n,
            "end": end,
            "ran": ["read", "send"],
        }
        for n, end in enumerate(ends)
    )
    import_runs.receive(env, BytesIO("\n".join(map(json.dumps, records)).encode()))
    for history in histories(env, env.config.slos):
        past_month(env, history, rng)
    bundle = gather.investigate(env, env.config.slos[0])
    for name in names:
        for number, age in enumerate(np.sort(rng.uniform(2, 30, INCIDENTS_EACH))[::-1]):
            past_incident(env, name, now - age * DAY, bundle, with_rule=not number)
    stage.fire(names[0])
    stage.now = datetime.now(UTC)
    triage_refresh.keep_current(env, inf)
    assert all(
        summary.evidence.budget.coverage > 0.99 for summary in triage_queries.summaries(env, env.config.slos)
    )


def past_month(env, history, rng):
    hours = history.hours
    total = np.full(hours.last - hours.first, 60.0 * sum(ROUTES.values()))
    bad = rng.poisson(rng.uniform(10, 100), len(total)) + 20_000.0 * (rng.random(len(total)) < 0.004)
    history.enter(hours, Counts(edges=hours.edges, total=total, bad=bad))
    budget_store.save(env.db, key(env, history.slo), history.pages)


def past_incident(env, service, at, bundle, with_rule):
    incident, how = (
        incidents.open(env.db, service, "availability", {}, at),
        "rule" if with_rule else "false alarm",
    )
    id = bundles.add(env.db, incident.id, bundle)
    progress = Progress(
        phase="recovered", began_at=at, quiet_since=at + HOUR, bundle_id=id, scored_bundle_id=id
    )
    incidents.save_progress(env.db, incident.id, progress)
    rule = Rule(
        text="When it fails, roll back.", source=incident.name, loads="ci", added_at=at, added_by="oncall"
    )
    closure = Closure(incident_id=incident.id, service=service, at=at + DAY, who="oncall", how=how)
    closures.add(env.db, closure, rule if with_rule else None)
    incidents.close(env.db, incident.id, closure.at, how)
    incidents.change(env.db, [incident.id], due_at=None)


def fetch(bot, path):
    return bot.http.get(path).raise_for_status().content


if __name__ == "__main__":
    run(main)
