"""What each page of the dashboard shows."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any
from urllib.parse import unquote

from bot.agents import queries as agent_queries
from bot.agents.store import runs as runs_store
from bot.changes import queries as change_queries
from bot.changes import verdicts
from bot.closing.store import closures
from bot.closing.store import rules as rules_store
from bot.closing.views import rulebook as rulebook_views
from bot.concurrency import begin
from bot.dashboard import store
from bot.dashboard.panels import panels
from bot.dashboard.views import charts
from bot.dashboard.views.addresses import anchor
from bot.dashboard.views.plot import Mark
from bot.env import Env
from bot.incidents import cards
from bot.incidents.queries import subject_of
from bot.incidents.store import incidents
from bot.runs import queries as run_queries
from bot.scorecard.queries import unlinked
from bot.status.queries import overview
from bot.triage.calls import call_graph
from bot.triage.store import bundles
from bot.triage.views import evidence as evidence_views
from core.agents.trace import check
from core.cause.calls.graph import CallGraph
from core.cause.cause import Cause
from core.changes.change import time_of
from core.common.errors import Refused, Unavailable
from core.incidents.incident import Incident, parse_id
from core.scorecard.score import score
from core.slo.slo import SEVERITIES
from core.triage.bundle import Bundle

Values = dict[str, Any]
_ROWS = 50
_SERVICES = 20  # on one page
_CHARTED_SERVICES = 4
_BUDGETS_OF_A_SERVICE = 4
_CHARTED_GROUPS = 5
_STEPS = 500
_WRONGS = 10
_CALLS_TIMEOUT = 0.5  # seconds


def budgets(env: Env, words: str = "", state: str = "", page: int = 1) -> Values:
    """By service, in the order of each one's worst budget."""
    everything, by_service = overview(env), defaultdict(list)
    for status in everything.statuses:
        name = evidence_views.name(status.subject).lower()
        if state in ("", status.shown_state) and all(word in name for word in words.lower().split()):
            by_service[status.subject.service].append(status)
    paged = _paged([*by_service.values()][(page - 1) * _SERVICES :], page, _SERVICES)
    shown = [status for statuses in paged["rows"] for status in statuses[:_BUDGETS_OF_A_SERVICE]]
    services = [[*own] for _, own in groupby(panels(env, shown), lambda panel: panel.status.subject.service)]
    troubled = sum(own[0].status.state != "ok" for own in services) if page == 1 else 0
    charted = len(services) if len(by_service) <= _CHARTED_SERVICES else min(troubled, _CHARTED_SERVICES)
    gaps = Counter(
        status.evidence.gap for status in shown if status.evidence.gap and not status.evidence.runs
    )
    return paged | {
        "overview": everything,
        "charted": services[:charted],
        "listed": services[charted:],
        "left_out": {name: len(statuses[_BUDGETS_OF_A_SERVICE:]) for name, statuses in by_service.items()},
        "shared_gaps": {gap: number for gap, number in gaps.items() if number > _CHARTED_SERVICES},
        "skipped": env.config.skipped,
        "words": words,
        "state": state,
    }


def service(env: Env, typed: str, show: str) -> Values:
    subject = max(env.config.named(typed), key=lambda subject: subject.window)
    budgets = overview(env, subject.service)
    groups = [status for status in budgets.statuses if status.subject.group]
    listed = [status for status in groups[_CHARTED_GROUPS:] if unquote(anchor(status.subject)) != show]
    uncharted = {anchor(status.subject) for status in listed}
    changes = change_queries.recorded_changes(env, subject.service, env.now(), subject.window)
    return {
        "overview": budgets,
        "name": subject.service,
        "team": env.config.team(subject.service),
        "panels": panels(
            env, [status for status in budgets.statuses if anchor(status.subject) not in uncharted]
        ),
        "listed": listed,
        "graph": _call_graph(env),
        "configured": _configured(env),
        "incidents": incidents.since(env.db, env.now() - env.config.retention, subject.service),
        "changes": changes,
        "judgements": verdicts.of_changes(env.db, changes),
    }


def agent(env: Env, typed: str, only: str, page: int) -> Values:
    subject = agent_queries.named(env, typed)
    [panel] = panels(env, overview(env, subject.service).statuses)
    trace = runs_store.c.trace
    filters = {
        "misses": runs_store.missed(subject),
        "REJECT": trace == "REJECT",
        "UNKNOWN": trace == "UNKNOWN",
    }
    wanted = [runs_store.in_window(subject, env.now()), *([filters[only]] if only in filters else [])]
    listed = runs_store.where(env.db, *wanted, skip=(page - 1) * _ROWS, limit=_ROWS + 1)
    return _paged(listed, page) | {
        "panel": replace(panel, changes=agent_queries.releases(env, subject) or ()),
        "team": env.config.team(subject.service),
        "runs": [check(subject, run) for run in listed[:_ROWS]],
        "broken": run_queries.broken_rules(env, listed),
        "now": env.now(),
        "only": only if only in filters else "",
    }


def run(env: Env, id: str, kind: str) -> Values:
    detail = run_queries.detail(env, id, kind or None)
    return {
        "detail": detail,
        "configured": detail.agent.service in agent_queries.configured(env),
        "breaches": rulebook_views.breaches(detail.breaches),
        "now": env.now(),
        "most": _STEPS,
    }


def incident_list(env: Env, page: int) -> Values:
    """Active ones first, the most severe of them on top, and then the latest."""
    unclosed = sorted(
        incidents.unclosed(env.db),
        key=lambda incident: (incident.active, SEVERITIES.index(incident.progress.severity), incident.id),
        reverse=True,
    )
    skip = (page - 1) * _ROWS
    closed = store.closed_incidents(env.db, max(0, skip - len(unclosed)), _ROWS + 1)
    return _paged(unclosed[skip:] + closed, page) | {"open": len(unclosed)}


def incident(env: Env, typed: str) -> Values:
    """The whole outage, whichever of its incidents is asked for."""
    shown = incidents.lead(env.db, parse_id(typed))
    card = cards.card(env, shown)
    decided = card.cause_bundle or card.bundle
    missed = decided.evidence.runs.missed if decided and decided.evidence.runs else ()
    cause = decided.evidence.cause if decided else None
    # The latest bundle has the whole error curve.
    errors = charts.errors(shown, _bundle(env, shown.progress.bundle_id), [*_marks(env, shown, cause)])
    return {
        "card": card,
        "subject": subject_of(env, shown),
        "cause": cause,
        "callers": charts.callers(shown, card.parts),
        "configured": _configured(env),
        "errors": errors,
        "slices": charts.slices(card.cause_bundle, errors),
        "queries": cards.queries(env, decided),
        "decided": decided,
        "runs": [*dict.fromkeys([*shown.runs, *(run.id for run in missed)])],
    }


def rules(env: Env, page: int) -> Values:
    newest_first = rules_store.rules(env.db)[::-1]
    return _paged(newest_first[(page - 1) * _ROWS :], page) | {
        "total": len(newest_first),
        "closed": Counter(closure.how for closure in closures.where(env.db)),
        "unclosed": len(incidents.unclosed(env.db)),
    }


def scores(env: Env) -> Values:
    since = env.now() - env.config.retention
    card = score(unlinked(env, since), None, since, env.now(), env.config.has_gone_live())
    return {"card": card, "most": _WRONGS}


def _paged(rows: Sequence[object], page: int, size: int = _ROWS) -> Values:
    """`rows` begin with the page's first."""
    if page > 1 and not rows:
        raise Refused(f"There is no page {page}: the list ends before it.")
    return {"rows": rows[:size], "page": page, "more": len(rows) > size}


def _configured(env: Env) -> set[str]:
    return {slo.service for slo in env.config.slos}


def _call_graph(env: Env) -> CallGraph | None:
    """The server caches the graph, so a page waits only the first time, and briefly."""
    try:
        return begin(partial(call_graph, env)).result(_CALLS_TIMEOUT)
    except (Refused, Unavailable, TimeoutError):
        return None


def _marks(env: Env, incident: Incident, cause: Cause | None) -> Iterator[Mark]:
    """The changes of each service on the way to the origin."""
    path = cause.origin.path if cause and cause.origin else (incident.service,)
    blamed, end = cause and cause.change, incident.closed_at or env.now()
    for name in path:
        changes = [
            *change_queries.recorded_changes(env, name, end, change_queries.DEFAULT_REACH, incident.group)
        ]
        # A triage can notice a change in Prometheus before the log has it.
        if blamed and blamed.service == name and not any(change.name == blamed.name for change in changes):
            changes = sorted([*changes, blamed], key=time_of)
        yield from charts.change_marks(
            changes, f"{name} " if path[1:] else "", blamed.name if blamed else None
        )


def _bundle(env: Env, id: int | None) -> Bundle | None:
    try:
        return bundles.get(env.db, id) if id else None
    except Refused:  # older than the retention
        return None
