"""`burnbot score`."""

import json as jsonlib
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from bot.cli.common import DEFAULT_CONFIG, ConfigPath, Json, open_env, show
from bot.config.disk import read_bytes
from bot.flows import feedback
from bot.reads.digest import week
from bot.reads.score import scorecard
from bot.views import digest as digest_view
from bot.views import score as view
from bot.views.feedback import imported
from core.model import DAY
from core.scoring.judgement import MAX_BYTES

score = App(name="score")
Days = Annotated[
    int | None, Parameter(help="Only the last few days.", validator=validators.Number(gt=0, lte=3650))
]


@score.default
def compare(
    service: str | None = None, *, days: Days = None, json: Json = False, config: ConfigPath = DEFAULT_CONFIG
) -> None:
    """Compare verdicts with what people did."""
    env = open_env(config)
    card = scorecard(env, service, env.now() - days * DAY if days else None)
    if json:
        print(jsonlib.dumps(view.report(card)))
    else:
        show(view.scorecard(card))


@score.command(name="import")
def import_file(
    file: Annotated[Path, Parameter(allow_leading_hyphen=True)], *, config: ConfigPath = DEFAULT_CONFIG
) -> None:
    """Record what people did: JSON Lines of `service`, `at` and `did` (escalated, froze or ignored)."""
    env = open_env(config)
    found = feedback.import_file(env, read_bytes(file, MAX_BYTES), str(file))
    show(imported(found, env.now() - env.config.retention))


@score.command
def digest(*, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Print the weekly digest, for the last seven days."""
    env = open_env(config)
    show(digest_view.digest(week(env), {subject.service for subject in env.config.subjects}))
