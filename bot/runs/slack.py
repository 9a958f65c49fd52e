"""`/budget trace` and `/budget suggest`, and the buttons for reviewing a run."""

import json

from bot.agents.queries import any_kind
from bot.env import Env
from bot.render.document import Line
from bot.runs import queries, review, views
from bot.slack.asks import Answer, Ask
from core.common.errors import Refused

_MOST_STEPS = 100


def trace(env: Env, ask: Ask) -> Answer:
    run_id, kind = queries.parse_run_and_kind(env, ask.value.strip("` "))
    return views.detail(review.look(env, ask.user, run_id, kind), _MOST_STEPS)


def suggest(env: Env, ask: Ask) -> Answer:
    if not ask.value:
        raise Refused("Say which kind of run.")
    agent = any_kind(env, ask.value)
    return views.suggestion(agent, queries.suggest(env, agent))


def show(env: Env, ask: Ask) -> Answer:
    return views.detail(review.look(env, ask.user, *json.loads(ask.value)), _MOST_STEPS)


def another(env: Env, ask: Ask) -> Answer:
    return views.detail(review.look(env, ask.user, kind=ask.value), _MOST_STEPS)


def ask_for_finding(env: Env, ask: Ask) -> Answer:
    return views.form(queries.detail(env, *json.loads(ask.value)))


def record_finding(env: Env, ask: Ask) -> Answer:
    detail, opens = queries.detail(env, *json.loads(ask.value)), ask.answers.get("incident") == "yes"
    recorded = review.record_finding(env, detail, ask.user, ask.answers.get("finding", ""), opens)
    return [Line("Recorded."), views.finding(recorded)]
