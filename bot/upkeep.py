"""The sweep that finds work left in the database, and the pruning of what is old."""

import json

from bot.db import dead_letters, replicas
from bot.db.dead_letters import DeadLetter
from bot.env import Env
from bot.incidents import agent_alerts, intake
from bot.incidents import update as incident_update
from bot.incidents.store import alerts, incidents
from bot.render.document import Code, Footer, Line
from bot.scorecard import store as scorecard_store
from bot.slack import outbox
from bot.slack import store as messages
from bot.triage.store import bundles
from core.common.masking import excerpt

SWEPT = (intake.file_unread, incident_update.update, outbox.deliver)  # the jobs whose work `sweep` finds


def resume(env: Env) -> None:
    """An update that a stop cut short would otherwise fall due only a minute after it began."""
    incidents.bring_forward(env.db, env.now())


def sweep(env: Env) -> None:
    """Enqueue a job for all that is stored and due: unread alerts, incidents to update, unsent messages."""
    now = env.now()
    if alerts.unread_since(env.db):
        intake.enqueue(env)
    incident_update.enqueue_due(env)
    for channel in messages.channels_due(env.db, now):
        outbox.enqueue(env, channel)


def give_up(env: Env, letter: DeadLetter) -> None:
    """Keep a failed job, and say so once a day for each kind, so that a storm of them is one message."""
    dead_letters.add(env.db, letter)
    assert letter.call
    kind, _, _ = json.loads(letter.call)
    notice = Line("⚠️ I gave up on ", Code(letter.job), f": {excerpt(letter.error, 500)}")
    advice = Footer("Once the cause is fixed, see ", Code("burnbot jobs list"), " to retry it.")
    outbox.announce(env, None, f"parked/{kind}/{env.now():%F}", [notice, advice])


def prune(env: Env) -> None:
    before = env.now() - env.config.retention
    still_open = [incident.id for incident in incidents.unclosed(env.db, with_parts=True)]
    alerts.prune(env.db, before, still_open)
    messages.prune(env.db, before, still_open)
    dead_letters.prune(env.db, before)
    replicas.prune(env.db, before)
    scorecard_store.prune(env.db, before)
    agent_alerts.prune(env, env.config.retention)
    bundles.prune(env.db, before, [*still_open, *incidents.closed_with_a_rule(env.db)])
