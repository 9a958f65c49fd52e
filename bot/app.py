"""Everything that burnbot answers, runs and stores, as plain lists. A new feature is added here."""

from collections.abc import Callable
from datetime import timedelta

from starlette.routing import Route

from bot import upkeep
from bot.agents.store import imports, reviews, runs, traces
from bot.budgets import store as budget_store
from bot.changes import record as change_record
from bot.changes import routes as change_routes
from bot.changes import store as change_store
from bot.changes import verdicts
from bot.closing import citations, close, rulebook
from bot.closing import slack as closing_slack
from bot.closing.store import closures, rules
from bot.dashboard import routes as dashboard_routes
from bot.db import dead_letters, replicas
from bot.env import Env
from bot.freezes import propose
from bot.freezes import queries as freeze_queries
from bot.freezes import record as freeze_record
from bot.freezes import slack as freeze_slack
from bot.freezes import sync as freeze_sync
from bot.freezes.store import freezes, proposals
from bot.http import batching_endpoint, json_endpoint
from bot.incidents import actions as incident_actions
from bot.incidents import agent_alerts, intake, links, opinions, storms, tickets
from bot.incidents import receive as incident_receive
from bot.incidents import slack as incident_slack
from bot.incidents import update as incident_update
from bot.incidents.store import alerts as alerts_store
from bot.incidents.store import incidents as incidents_store
from bot.incidents.store import timeline, turns
from bot.incidents.views.card_contents import Card, Section
from bot.questions import slack as question_slack
from bot.runs import follow_up, import_runs
from bot.runs import routes as run_routes
from bot.runs import slack as run_slack
from bot.scorecard import digest
from bot.scorecard import slack as scorecard_slack
from bot.scorecard import store as scorecard_store
from bot.scorecard.views import feedback
from bot.slack import outbox
from bot.slack import store as messages
from bot.slack.app import SlackApp, resend_reply
from bot.slack.asks import Click, Command, Submit
from bot.status import slack as status_slack
from bot.triage import calls
from bot.triage import refresh as triage_refresh
from bot.triage.store import bundles, statuses
from bot.watch import routes as watch_routes
from bot.watch import sweep as watch_sweep
from core.common.model import HOUR, MINUTE


def routes(env: Env) -> list[Route]:
    return [
        Route("/alerts", batching_endpoint(env, incident_receive.receive), methods=["POST"]),
        Route("/deploys", json_endpoint(env, change_record.receive_deploys), methods=["POST"]),
        Route("/changes", json_endpoint(env, change_record.receive_changes), methods=["POST"]),
        Route("/github", change_routes.github_webhook(env), methods=["POST"]),
        Route("/watch/{service:path}", watch_routes.watch(env), methods=["GET", "POST"]),
        Route(
            "/overrides",
            json_endpoint(env, freeze_record.receive_override, most_values=10_000),
            methods=["POST"],
        ),
        Route("/runs", run_routes.post_runs(env), methods=["POST"]),
        Route("/v1/traces", run_routes.post_traces(env), methods=["POST"]),
        *dashboard_routes.routes(env),
    ]


# Slash commands, in the order in which `help` lists them.
COMMANDS = [
    Command(
        "budget", "[SERVICE]", "How its budget stands, or with no name, all of them", status_slack.budget
    ),
    Command(
        "budget why", "SERVICE [since 20m]", "Where more errors or slower answers start", status_slack.why
    ),
    Command("budget score", "[SERVICE]", "How often the verdicts were right", scorecard_slack.score),
    Command(
        "budget trace",
        "[KIND] [RUN]",
        "A run's plan beside its trace; by default, one that nobody has seen",
        run_slack.trace,
    ),
    Command(
        "budget suggest",
        "KIND",
        "A budget that an agent's runs so far would have kept to",
        run_slack.suggest,
    ),
    Command("incident", "", "Open incidents", incident_slack.listing),
    Command("incident list", "", "Open incidents", incident_slack.listing),
    Command("incident show", "[INC-1]", "Its card and timeline", incident_slack.show),
    Command(
        "incident open", "SERVICE [SLO] [what is wrong]", "Open one by hand", incident_slack.open_by_hand
    ),
    Command("incident note", "[INC-1] TEXT", "Add to its timeline", incident_slack.note),
    Command(
        "incident close",
        "[INC-1]",
        "Close it with a rule and a test, which I replay",
        closing_slack.open_form,
        opens_form=True,
    ),
    Command("incident rules", "", "The rules that closed incidents left", closing_slack.rules),
    Command("freeze", "[SERVICE]", "Freezes, and pull requests that are waiting", freeze_slack.listing),
    Command("freeze list", "", "The same", freeze_slack.listing),
    Command("freeze log", "", "Who froze, declined, lifted and overrode what", freeze_slack.log),
    Command(
        "freeze propose",
        "SERVICE [3d or 2026-11-10] [why]",
        "Open a pull request that freezes it",
        freeze_slack.change,
        propose.QUEUE_KEY,
    ),
    Command(
        "freeze extend",
        "SERVICE [3d or 2026-11-10] [why]",
        "Open one that makes its freeze longer",
        freeze_slack.change,
        propose.QUEUE_KEY,
    ),
    Command(
        "freeze lift",
        "SERVICE [why]",
        "Open one that ends its freeze",
        freeze_slack.change,
        propose.QUEUE_KEY,
    ),
    Command(
        "freeze decline",
        "SERVICE WHY",
        "Say no to a recommended freeze",
        freeze_slack.decline,
        propose.QUEUE_KEY,
    ),
]

# Messages that are already in Slack carry these action ids, so an id never changes.
CLICKS = [
    Click("share", status_slack.share),
    Click("escalated", scorecard_slack.did),
    Click("froze", scorecard_slack.did),
    Click("ignored", scorecard_slack.did),
    Click("right_cause", scorecard_slack.right_cause),
    Click("wrong_verdict", scorecard_slack.ask_what_was_right, opens_form=True),
    Click("trace", run_slack.show),
    Click("next_trace", run_slack.another),
    Click("finding", run_slack.ask_for_finding, opens_form=True),
    Click("on_it", incident_slack.take),
    Click("ticket", incident_slack.open_ticket, "tickets"),
    Click("silence", incident_slack.confirm_silence, opens_form=True),
    Click("close", closing_slack.open_form, opens_form=True),
    Click("close_again", closing_slack.run_again, "closing"),
    Click("rule_pr", closing_slack.open_pull_request, "rule_prs"),
    Click("freeze", freeze_slack.propose_from_card, propose.QUEUE_KEY),
    Click("freeze_extend", freeze_slack.extend_from_reminder, propose.QUEUE_KEY),
    Click("freeze_decline", freeze_slack.ask_why, opens_form=True),
]

FORMS = [
    Submit("wrong_verdict", scorecard_slack.correct),
    Submit("finding", run_slack.record_finding),
    Submit("silence", incident_slack.silence, "alertmanager"),
    Submit("close", closing_slack.submit, "closing"),
    Submit("freeze_decline", freeze_slack.decline_from_card, propose.QUEUE_KEY),
]

SLACK = SlackApp(COMMANDS, CLICKS, FORMS, question_slack.mentioned)

# What other features add to an incident's card, from top to bottom.
CARD_SECTIONS: list[Callable[[Env, Card], Section]] = [
    freeze_queries.card_section,
    opinions.card_section,
    feedback.card_section,
    citations.card_section,
    links.card_section,
]

# A waiting job is stored as its name and its arguments. To change either, write a migration.
JOBS: dict[str, Callable[..., object]] = {
    "answer_slack": SLACK.answer,
    "resend_reply": resend_reply,
    "answer_question": question_slack.reply,
    "file_alerts": intake.file_unread,
    "choose_slo": intake.choose_slo,
    "catch_up_on_alerts": incident_receive.catch_up,
    "update_incident": incident_update.update,
    "fill_in_history": incident_update.fill_in,
    "update_storm": storms.refresh,
    "ask_claude": opinions.explain,
    "open_ticket": incident_actions.open_ticket,
    "update_ticket": tickets.add_news,
    "deliver_messages": outbox.deliver,
    "resend_message": outbox.resend,
    "refresh_history": triage_refresh.keep_current,
    "refresh_history_early": triage_refresh.repeat_if_quick,
    "prune_history": triage_refresh.prune,
    "discover_deploys": change_record.discover,
    "watch_deploys": watch_sweep.sweep,
    "check_agents": agent_alerts.watch,
    "sweep_agents": agent_alerts.sweep,
    "settle_runs": follow_up.finish_overdue,
    "finish_imports": import_runs.finish,
    "open_freeze_pull_request": propose.open_pull,
    "sync_freezes": freeze_sync.sync,
    "open_rule_pull_request": rulebook.propose,
    "remind_to_close": close.remind,
    "close_waiting": close.close_waiting,
    "post_digest": digest.post,
    "learn_calls": calls.learn,
    "prune": upkeep.prune,
}

SCHEDULES: dict[Callable[[Env], object], timedelta] = {
    triage_refresh.keep_current: MINUTE,
    triage_refresh.repeat_if_quick: MINUTE / 6,
    change_record.discover: MINUTE / 2,
    watch_sweep.sweep: MINUTE / 6,
    incident_receive.catch_up: MINUTE / 2,
    agent_alerts.sweep: MINUTE / 12,
    follow_up.finish_overdue: MINUTE / 4,
    import_runs.finish: MINUTE / 2,
    close.remind: 10 * MINUTE,
    close.close_waiting: 5 * MINUTE,
    freeze_sync.sync: MINUTE / 2,
    calls.learn: calls.LEARN_EVERY,
    upkeep.prune: HOUR,
    digest.post: HOUR,
    triage_refresh.prune: HOUR,
}

# After changing a table, `python -m bot.new_migration WHY` writes the migration.
TABLES = [
    alerts_store.table,
    bundles.table,
    closures.table,
    closures.drafts,
    change_store.deploys,
    change_store.changes,
    verdicts.table,
    change_store.looks,
    scorecard_store.digests,
    freezes.file,
    freezes.log,
    incidents_store.table,
    scorecard_store.table,
    budget_store.table,
    messages.table,
    proposals.table,
    rules.table,
    rules.reported,
    runs.keys,
    reviews.table,
    imports.table,
    runs.table,
    statuses.table,
    timeline.table,
    traces.table,
    turns.table,
    replicas.table,
    dead_letters.table,
]
