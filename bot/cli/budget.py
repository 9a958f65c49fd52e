"""`burnbot budget`."""

from json import dumps

from bot.cli.common import DEFAULT_CONFIG, At, ConfigPath, Json, open_env, show
from bot.reads import handover
from bot.views.budget import as_json


def budget(
    service: str = "", *, at: At = None, json: Json = False, config: ConfigPath = DEFAULT_CONFIG
) -> None:
    """Show how a service's or an agent's budget stands, or with no name, all of them, worst first."""
    env = open_env(config, at)
    if not json:
        return show(handover.describe(env, service))
    for standing in handover.standings(env, service):
        print(dumps(as_json(standing)))
    return None
