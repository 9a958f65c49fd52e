"""Adding to the rulebook, putting a rule where it loads, and holding later runs to the guards."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from bot.agents.store import runs as run_store
from bot.closing import replays
from bot.closing.citations import breaches
from bot.closing.store import closures, rules
from bot.closing.views import rulebook as rulebook_views
from bot.env import Env
from bot.incidents.actions import record, require_live
from bot.incidents.store import incidents, timeline
from bot.render import markdown
from bot.slack import outbox
from core.agents.run import Run
from core.closing import place, wording
from core.closing.draft import Draft, says_something, tidy
from core.closing.guard import Breach
from core.closing.rule import Replay, Rule, Undecided
from core.common.errors import Refused, refusing

if TYPE_CHECKING:
    from bot.clients.github.repo import Repo


def add(env: Env, text: str, source: str, loads: str, who: str) -> Rule:
    """Add a rule that came from no incident. It gets its test from the first incident that names it."""
    typed = tidy(Draft(rule=text, reason=source))
    text, source = typed.rule, " ".join(typed.reason.split())
    if why := wording.why_vague(text):
        raise Refused(f"Rule: {wording.refusal(text, why)}")
    if not says_something(source):
        raise Refused("Say where the rule came from, such as an article's address or who corrected what.")
    with refusing("Where it loads"):
        loads = place_for(env, loads)
    same = (
        rule for rule in rules.rules(env.db) if (rule.text, rule.source, rule.loads) == (text, source, loads)
    )
    return next(same, None) or rules.save(
        env.db, Rule(text=text, source=source, loads=loads, added_at=env.now(), added_by=who)
    )


def place_for(env: Env, typed: str) -> str:
    return place.parse(typed, env.config.github.freeze_file if env.config.github else None)


def replay(env: Env, rule: Rule) -> Replay:
    """Run a rule's test again on the latest incident that it closed, and keep the result."""
    closed = closures.where(env.db, closures.c.service.in_(rule.services))
    closure = next((closure for closure in closed if closure.rule_id == rule.id), None)
    if not (closure and rule.test):
        raise Undecided("it has no test yet.")
    incident = incidents.get(env.db, closure.incident_id)
    during = replays.period(env, incident, closure.began, rule.services, closure.at)
    bad = run_store.find(env.db, closure.runs)
    try:
        passed, finding = True, replays.replay(env, incident, rule.test, during, bad, closure.cause.deploy)
    except Undecided:
        raise
    except Refused as fault:
        passed, finding = False, str(fault)
    result = Replay(at=env.now(), passed=passed, finding=finding)
    rules.save(env.db, rule.replace(replay=result))
    return result


def repo_for(env: Env, service: str) -> "Repo":
    """Where the service's rules are proposed. Refused if they cannot be."""
    require_live(env, service, "open a pull request for")
    if not env.github:
        raise Refused("A pull request needs `github.repo` in the config, and a GitHub token or App.")
    return env.github.repo(env.config.team(service).repo)


def propose(env: Env, incident_id: int, who: str, name: str) -> str:
    """One pull request, with the incident's note and its rule. Returns its address."""
    incident, closure = incidents.get(env.db, incident_id), closures.find(env.db, incident_id)
    repo = repo_for(env, incident.service)
    if not closure or not closure.rule_id:
        raise Refused(f"{incident.name} has not been closed with a rule.")
    rule = rules.get(env.db, closure.rule_id)
    events = timeline.of_incident(env.db, incident.id)
    note = markdown.render(rulebook_views.note(incident, closure, rule, events))
    edits: dict[str, Callable[[str | None], str]] = {
        f"incidents/{incident.opened_at:%F}-{incident.name}.md": lambda old: f"{old}\n{note}" if old else note
    }
    unwritten = place.why_not_written(rule.loads, exists=repo.read(rule.loads) is not None)
    # A rule from an earlier incident had its own pull request.
    if not unwritten and rule.incident_id in (None, incident.id):
        edits[rule.loads] = partial(place.add, rule=rule, bullet=rulebook_views.bullet(rule))
    pull = repo.propose(
        f"burnbot/rule/{incident.name}-{incident.opened_at:%Y%m%dT%H%M%S}",
        f"{incident.name}: add its note and {rule.name}",
        markdown.render(rulebook_views.pull_request(incident, rule, name, unwritten)),
        edits,
    )
    record(env, incident.id, "rule_pr", "rule_pr", "opened the rule's pull request", who, pull.url)
    return pull.url


def apply_guards(env: Env, runs: Sequence[Run]) -> list[Breach]:
    """The breaches among these runs that are new. Each rule's are announced together."""
    new = rules.unreported(env.db, breaches(env, runs))
    for (kind, rule_id), group in groupby(sorted(new, key=_topic), _topic):
        of_rule = list(group)
        # If marking them fails, the retry has the same key, so nothing is posted twice.
        digest = hashlib.sha256(
            repr([kind, *sorted(breach.run_id for breach in of_rule)]).encode()
        ).hexdigest()[:16]
        outbox.announce(env, kind, f"breach/{rule_id}/{digest}", rulebook_views.broken(of_rule))
    rules.mark_reported(env.db, new)
    return new


def _topic(breach: Breach) -> tuple[str, int]:
    return breach.kind, breach.rule.id
