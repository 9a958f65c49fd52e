"""`burnbot rulebook`."""

from typing import Annotated

from cyclopts import App, Parameter

from bot.closing import citations
from bot.closing import rulebook as actions
from bot.closing.check_cli import check
from bot.closing.store import rules
from bot.closing.views import rulebook as views
from bot.console import DEFAULT_CONFIG, ConfigPath, open_env, show, whoami
from bot.render.document import Line
from core.closing.rule import Undecided, named_id
from core.common.errors import Refused, Unavailable
from core.incidents.incident import parse_id

rulebook = App(name="rulebook")
rulebook.command(check)
AsJson = Annotated[bool, Parameter(help="Print JSON, a rule a line.")]
Service = Annotated[str | None, Parameter(help="Only this service's or agent's rules, and everyone's.")]


@rulebook.default
@rulebook.command(name="list")
def listing(*, json: AsJson = False, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Show each rule with its source, where it loads, its test and its last replay."""
    env = open_env(config)
    if json:
        print("".join(f"{rule.model_dump_json()}\n" for rule in rules.rules(env.db)), end="")
    else:
        show(citations.overview(env))


@rulebook.command
def add(
    text: Annotated[str, Parameter(help="The rule.")],
    /,
    *,
    source: Annotated[str, Parameter(help="Where it came from: an article, a correction.")],
    loads: Annotated[str, Parameter(help="The file that will hold it.")] = "AGENTS.md",
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Add a rule that did not come from an incident."""
    show(views.rule(actions.add(open_env(config), text, source, loads, whoami())))


@rulebook.command
def export(service: Service = None, /, *, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Print the rules as Markdown for an agent to load, each naming its source."""
    env = open_env(config)
    name = service and env.config.service_named(service)
    chosen = [rule for rule in rules.rules(env.db) if not (name and rule.services) or name in rule.services]
    print(views.export(chosen), end="")


@rulebook.command
def replay(
    *names: Annotated[str, Parameter(help="Such as R-1. By default, every rule that has a test.")],
    config: ConfigPath = DEFAULT_CONFIG,
) -> int:
    """Replay tests on the incidents that they closed. Exit 1 if one fails, or else 2 if one cannot be run."""
    env, failed, undecided = open_env(config), False, False
    if not all(ids := [named_id(name) or 0 for name in names]):
        raise Refused("Rules are written like R-1.")
    for rule in [rules.get(env.db, id) for id in ids] or [rule for rule in rules.rules(env.db) if rule.test]:
        try:
            result = actions.replay(env, rule)
        except (Undecided, Unavailable) as error:
            show([Line(f"{rule.name} cannot be replayed, and keeps its last result: {error}")])
            undecided = True
        else:
            show(views.rule(rule.replace(replay=result)))
            failed |= not result.passed
    return 1 if failed else 2 if undecided else 0


@rulebook.command
def propose(
    incident: Annotated[str, Parameter(help="Such as INC-1.")], /, *, config: ConfigPath = DEFAULT_CONFIG
) -> None:
    """Open one pull request with a closed incident's note, and its rule in the file where it loads."""
    print(actions.propose(open_env(config), parse_id(incident), whoami(), whoami()))
