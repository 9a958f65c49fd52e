"""What `burnbot runs` reports: a run's plan beside its trace, a window's runs, and a suggested budget."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from bot.agents.queries import agent_of, caught_up, configured, counted, recent
from bot.agents.store import reviews, runs, tallies
from bot.agents.store.reviews import Review
from bot.closing.citations import breaches
from bot.env import Env
from core.agents.agent import Agent
from core.agents.budget import Suggestion, suggested
from core.agents.run import Run, kind_named, storable
from core.agents.trace import Checked, Step, check, side_by_side
from core.closing.guard import Breach
from core.common.errors import Refused


class RunDetail(NamedTuple):
    """A run, laid out for a person to review."""

    agent: Agent
    checked: Checked
    steps: list[Step]
    reviews: tuple[Review, ...]
    breaches: list[Breach]


def parse_run_and_kind(env: Env, words: str) -> tuple[str | None, str | None]:
    """The run and the kind in "[KIND] [RUN]"."""
    first, _, rest = words.partition(" ")
    if words and not runs.find(env.db, [storable(words)]):
        kinds = _kinds(env, None)
        if kind := kind_named(words, kinds):
            return None, kind
        if kind := kind_named(first, kinds):
            return rest.strip(), kind
    return words or None, None


def detail(env: Env, run_id: str, kind: str | None = None) -> RunDetail:
    matches = [run for run in runs.find(env.db, [storable(run_id)]) if kind in (run.kind, None)]
    if not matches:
        raise Refused(f"There is no run {run_id[:200]!r}{f' of {kind[:200]}' if kind else ''}.")
    if len(matches) > 1:
        kinds = " and ".join(sorted(run.kind for run in matches))
        raise Refused(f"{kinds} each have a run {run_id}. Say which kind.")
    return _detail(env, matches[0])


def unseen(env: Env, kind: str | None = None) -> RunDetail:
    kinds = _kinds(env, kind)
    if run := reviews.unseen(env.db, kinds):
        return _detail(env, run)
    if set(kinds).isdisjoint(tallies.kind_names(env.db)):
        raise Refused("There are no runs to look at yet.")
    raise Refused("Someone has looked at every run. Name one to see it again.")


def last_seen_by(env: Env, who: str, kind: str | None = None) -> RunDetail:
    if not (run := reviews.last_seen_by(env.db, who, _kinds(env, kind))):
        raise Refused("Name the run that the finding is about: you have not looked at one yet.")
    return _detail(env, run)


def broken_rules(env: Env, among: Sequence[Run]) -> dict[str, list[str]]:
    """The names of the rulebook's guards that each run broke, by its id."""
    names = defaultdict(list)
    for breach in breaches(env, among):
        names[breach.run_id].append(breach.rule.name)
    return names


def report(env: Env, agent: Agent) -> dict[str, Any]:
    """What `runs check --json` prints."""
    budget, oldest_first = counted(env, agent), recent(env, agent)[::-1]
    broken = broken_rules(env, [checked.run for checked in oldest_first])
    return {
        "kind": agent.service,
        "decision": budget.decision,
        "misses": budget.misses,
        "allowed": budget.allowed,
        "left": budget.left,
        "unreconciled": budget.outcomes.get("TIMED_OUT", 0),
        "runs": [_as_json(checked) | {"breaks": broken.get(checked.run.id, ())} for checked in oldest_first],
    }


def suggest(env: Env, agent: Agent) -> Suggestion:
    ended, misses, first_at = tallies.so_far(env.db, caught_up(env, agent), env.now())
    last_at = tallies.last_run_at(env.db, agent.service, env.now())
    if not (first_at and last_at):
        raise Refused(f"{agent.service} has no runs yet to suggest a budget from.")
    # N runs have only N - 1 gaps between them, so one more average gap is added to the history.
    return suggested(ended, misses, (last_at - first_at) * ended / max(ended - 1, 1), agent.window)


def _as_json(checked: Checked) -> dict[str, Any]:
    run = checked.run
    return {
        "id": run.id,
        "at": run.at.isoformat().replace("+00:00", "Z"),
        "end": None if run.running else run.end,
        "reconciled": run.reconciled,
        "miss": checked.miss,
        "trace": checked.trace,
        "extra": checked.extra,
        "missing": checked.missing,
        "differs": [{"tool": step.ran, "args": step.differing} for step in checked.faults if step.differing],
        "tools": [call.tool for call in run.ran],
    }


def _kinds(env: Env, kind: str | None) -> list[str]:
    return [kind] if kind else [*dict.fromkeys([*configured(env), *tallies.kind_names(env.db)])]


def _detail(env: Env, run: Run) -> RunDetail:
    agent = agent_of(env, run.kind)
    steps = side_by_side(agent, run)
    return RunDetail(agent, check(agent, run), steps, reviews.of_run(env.db, run), breaches(env, [run]))
