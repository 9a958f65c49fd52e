"""`burnbot runs`."""

import gc
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter
from pydantic_core import to_json

from bot.agents import queries as agent_queries
from bot.agents.store import tallies
from bot.agents.views import summary
from bot.config.disk import opened
from bot.console import DEFAULT_CONFIG, At, ConfigPath, Json, open_env, show, whoami
from bot.env import Env
from bot.incidents import update as incident_update
from bot.render.document import Line
from bot.runs import import_runs, queries, review, views
from core.common.errors import Refused
from core.common.numbers import plural

runs = App(name="runs")
_EXIT_CODES = {"SHIP": 0, "FREEZE": 1, "UNKNOWN": 2}


@runs.default
@runs.command(name="list")
def listing(*, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """List each kind of run, with those that have sent runs and are not in the config."""
    env = _open(config)
    configured = agent_queries.configured(env)
    lines = [
        Line(summary.summary(agent_queries.counted(env, agent)), label=kind)
        for kind, agent in configured.items()
    ]
    for kind, count in tallies.kinds(env.db).items():
        if kind not in configured:
            lines.append(Line(f"{plural(count, 'run')}, and not in the config", label=kind))
    show([*lines] or [Line("There are no agents in the config, and no runs.")])


@runs.command(name="import")
def import_file(
    file: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    *,
    kind: Annotated[str | None, Parameter(help="The kind of the runs that state none.")] = None,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Store JSON Lines of runs, or an OTLP JSON export. `-` is standard input."""
    env = _open(config)
    for agent in env.config.agents:
        agent_queries.caught_up(env, agent)
    with opened(file) as stream:
        show(views.receipt(import_runs.receive(env, stream, str(file), kind)))


@runs.command
def check(kind: str, *, at: At = None, json: Json = False, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Exit 0 for SHIP, 1 for FREEZE, and 2 if there are no runs to tell by."""
    env = _open(config, at)
    agent = agent_queries.named(env, kind)
    agent_queries.require_whole_window(env, agent, datetime.now(UTC))
    if json:
        gc.disable()  # the report has no cycles, and looking for them slows a long one
        decision = (report := queries.report(env, agent))["decision"]
        print(to_json(report).decode())
    else:
        decision = (budget := agent_queries.budget(env, agent)).decision
        show(summary.budget(agent, budget))
    sys.exit(_EXIT_CODES[decision])


@runs.command
def suggest(kind: str, *, at: At = None, json: Json = False, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Suggest a budget from the runs so far."""
    env = _open(config, at)
    agent = agent_queries.any_kind(env, kind)
    suggestion = queries.suggest(env, agent)
    if json:
        print(suggestion.model_dump_json())
    else:
        show(views.suggestion(agent, suggestion))


@runs.command
def trace(
    *run: str,
    finding: Annotated[str | None, Parameter(help="What you found in RUN, or in the last you saw.")] = None,
    incident: Annotated[bool, Parameter(help="Open an incident for the finding.")] = False,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Lay a plan beside its trace. Give [KIND] [RUN]; with no run, it picks one that nobody has seen."""
    if incident and finding is None:
        raise Refused("--incident needs --finding.")
    env, who = _open(config), whoami()
    run_id, kind = queries.parse_run_and_kind(env, " ".join(run))
    if finding is not None:
        detail = queries.detail(env, run_id, kind) if run_id else queries.last_seen_by(env, who, kind)
    else:
        detail = review.look(env, who, run_id, kind)
    show(views.detail(detail))
    if finding is None and sys.stdin.isatty() and sys.stdout.isatty():
        finding = _answer("Your finding (Enter to skip): ") or None
        incident = bool(finding) and _answer("Open an incident? [y/N] ").lower().startswith("y")
    if finding is not None:
        recorded = review.record_finding(env, detail, who, finding, incident)
        if recorded.incident_id:
            incident_update.update(env, recorded.incident_id)
        show([views.finding(recorded)])


def _answer(question: str) -> str:
    print(question, end="", flush=True)
    return sys.stdin.readline().strip()


def _open(config: Path, at: str | None = None) -> Env:
    """No command sees part of an import that was killed, even if no server runs to finish it."""
    env = open_env(config, at)
    import_runs.finish(open_env(config) if at else env, idle=timedelta(0))
    return env
