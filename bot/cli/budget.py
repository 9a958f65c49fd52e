"""`burnbot budget`."""

from dataclasses import replace
from json import dumps
from math import inf

from bot.cli.common import DEFAULT_CONFIG, At, ConfigPath, Json, open_env, show
from bot.flows import ledger
from bot.reads import handover
from bot.views.budget import as_json


def budget(
    service: str = "", *, at: At = None, json: Json = False, config: ConfigPath = DEFAULT_CONFIG
) -> None:
    """Show how a service's or an agent's budget stands, or with no name, all of them, worst first."""
    env = open_env(config, at)
    now = env.now()
    env.now = lambda: now
    # No server may be running to keep the ledger.
    wanted = env.config.named(service) if service else env.config.subjects
    ledger.keep_current(
        replace(env, config=env.config.but(slos=[slo for slo in env.config.slos if slo in wanted])), inf
    )
    if not json:
        return show(handover.describe(env, service, patient=True))
    for standing in handover.standings(env, service, patient=True):
        print(dumps(as_json(standing)))
    return None
