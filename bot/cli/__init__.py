"""Arguments in; text and an exit code out. A command's module is imported only when it runs."""

import gc
import io
import os
import sys
from functools import partial
from importlib.metadata import version

from cyclopts import App, CycloptsError

from core.errors import Refused, Unavailable

COMMANDS = {
    "demo": "Show the whole job on a sample incident, with no account or key.",
    "init": "Look at a Prometheus and write burnbot.yaml.",
    "doctor": "Try every query, token and channel, and say what to fix.",
    "serve": "Run the bot.",
    "triage": "Decide a service's verdict now, or at a past time.",
    "budget": "Show how budgets stand.",
    "incident": "List, open, show, annotate and close incidents.",
    "freeze": "List freezes; propose, extend or lift one by pull request.",
    "gate": "Exit 0 if a service may ship, 1 if it is frozen, 2 if that cannot be told.",
    "deploys": "Record deploys.",
    "runs": "Import and check the runs of AI agents.",
    "rules": "Print Prometheus recording and alerting rules.",
    "rulebook": "The rules that closed incidents left behind.",
    "score": "Compare verdicts with what people did.",
    "replay": "Decide recorded bundles again.",
    "mcp": "Serve read-only tools to other agents.",
}

app = App(
    name="burnbot",
    help="From an error-budget alert to a verdict in Slack.",
    version=partial(version, "burnbot"),
)
for name, summary in COMMANDS.items():
    app.command(f"bot.cli.{name}:{name}", name=name, help=summary)


def main() -> None:
    # Prometheus's answers are many small lists, and searching them for cycles took 40% of a triage.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # Exit 1 is an answer ("frozen", "vague"), so a mistake must never share it.
    try:
        app(exit_on_error=False)
    except CycloptsError:
        sys.exit(2)
    except BrokenPipeError:  # as when piped to `head`
        os._exit(2)
    except (Refused, Unavailable, OSError) as error:
        print(f"burnbot: {error}", file=sys.stderr)
        sys.exit(2)
