"""Arguments in; text and an exit code out. A command's module is imported only when it runs."""

import gc
import os
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from importlib.metadata import version
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from core.common.errors import Refused, Unavailable
from core.common.masking import mask

# Each is `module:name`, under `bot`.
COMMANDS = {
    "demo.cli:demo": "Show the whole job on a sample incident, with no account or key.",
    "setup.init:init": "Look at a Prometheus and write burnbot.yaml.",
    "setup.doctor_cli:doctor": "Try every query, token and channel, and say what to fix.",
    "serve:serve": "Run the bot.",
    "triage.cli:triage": "Decide a service's verdict now, or at a past time.",
    "triage.cli:why": "Say where more errors or slower answers start, even when no budget burns.",
    "questions.cli:ask": "Ask Claude a question, which it answers with read-only tools.",
    "status.cli:budget": "Show how budgets stand.",
    "incident_cli:incident": "List, open, show, annotate and close incidents.",
    "freezes.cli:freeze": "List freezes; propose, extend or lift one by pull request.",
    "freezes.gate:gate": "Exit 0 if a service may ship, 1 if it is frozen, 2 if that cannot be told.",
    "watch.cli:watch": "Exit 0 if a deploy is ok, 1 if it is bad, 2 if that cannot be told.",
    "changes.cli:deploys": "Record deploys.",
    "changes.cli:changes": "Record flags, config pushes and other changes.",
    "runs.cli:runs": "Import and check the runs of AI agents.",
    "setup.rules:rules": "Print Prometheus recording and alerting rules.",
    "closing.rulebook_cli:rulebook": "The rules that closed incidents left behind.",
    "jobs.cli:jobs": "List and retry the jobs that burnbot has given up on.",
    "scorecard.cli:score": "Compare verdicts with what people did.",
    "scorecard.replay_cli:replay": "Decide recorded bundles again.",
    "status.mcp:mcp": "Serve read-only tools to other agents.",
}

app = App(
    name="burnbot",
    help="From an error-budget alert to a verdict in Slack.",
    version=partial(version, "burnbot"),
    default_parameter=Parameter(negative=()),  # no --no-json beside each --json
)
for path, summary in COMMANDS.items():
    app.command(f"bot.{path}", name=path.partition(":")[2], help=summary)
if sys.argv[1:3] == ["rulebook", "check"]:  # the rest of `rulebook` takes most of a second to import
    del app["rulebook"]
    app.command(App(name="rulebook")).command("bot.closing.check_cli:check", name="check")


class _MaskedOutput:
    """A standard stream that writes UTF-8 in any locale, and no secrets."""

    def __init__(self, stream: Any) -> None:
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(mask(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def main() -> None:
    # Prometheus's answers are many small lists, and searching them for cycles took 40% of a triage.
    gc.set_threshold(100_000)
    # Exit 1 is an answer ("frozen", "vague"), so no failure may share it.
    try:
        with redirect_stdout(_MaskedOutput(sys.stdout)), redirect_stderr(_MaskedOutput(sys.stderr)):
            app(exit_on_error=False)
    except CycloptsError:
        sys.exit(2)
    except BrokenPipeError:  # as when piped to `head`
        os._exit(2)
    except Exception as error:
        print(f"burnbot: {mask(_describe(error))}", file=sys.stderr)
        sys.exit(2)


def _describe(error: Exception) -> str:
    if isinstance(error, Refused | Unavailable | OSError):
        return str(error)
    if sys.flags.dev_mode:
        return "".join(traceback.format_exception(error))
    cause = str(error).partition("\n")[0].rstrip(".")
    return f"{type(error).__name__}: {cause}. Try `burnbot doctor`, or set PYTHONDEVMODE=1 for a traceback."
