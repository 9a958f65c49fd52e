"""`/budget`."""

from functools import partial

from bot.concurrency import together
from bot.env import Env
from bot.render.document import Button, Buttons, Document, Footer, Mention
from bot.slack.asks import Answer, Ask, Public
from bot.status.queries import overview
from bot.status.views import budgets
from bot.triage.views import verdict as verdict_views
from bot.triage.why import find_why, parse_since
from core.common.errors import Refused
from core.common.keys import leading_name

_MOST_EXPLAINED = 5
_WHY_TIMEOUT = 20  # seconds


def budget(env: Env, ask: Ask) -> Answer:
    return [*_describe(env, ask.value), Buttons([Button("Share", "share", ask.value)])]


def why(env: Env, ask: Ask) -> Answer:
    """`checkout-api`, `checkout-api 20m` or `checkout-api since 20m`."""
    if not ask.value:
        raise Refused(f"Which service? Try {env.config.slack.commands.budget} why SERVICE.")
    service, typed = leading_name(ask.value, env.config.service_names)
    since = parse_since(typed.removeprefix("since").strip(), env.now()) if typed else None
    # The stored statuses say which of many groups are worst.
    statuses = overview(env, service).statuses
    ask_why = partial(find_why, env, since=since, timeout=_WHY_TIMEOUT)
    bundles = together(partial(ask_why, status.subject) for status in statuses[:_MOST_EXPLAINED])
    found = [(bundle, status.spell) for bundle, status in zip(bundles, statuses, strict=False)]
    found.sort(key=lambda pair: (not pair[0].evidence.burning, not pair[0].evidence.cause))
    left_out = len(statuses) - len(found)
    return [
        *(block for bundle, spell in found for block in verdict_views.why(bundle, spell)),
        *([Footer(f"{left_out} more not looked at. `burnbot why` looks at all.")] if left_out else []),
    ]


def share(env: Env, ask: Ask) -> Answer:
    return Public([*_describe(env, ask.value), Footer("Shared by ", Mention(ask.user))])


def _describe(env: Env, service: str) -> Document:
    return budgets.in_full(overview(env, service, live=True)) if service else budgets.listing(overview(env))
