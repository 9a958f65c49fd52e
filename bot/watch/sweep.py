"""The server watches each deploy, flag and reported change, and raises an alert of its own for a bad one."""

import logging
from datetime import datetime, timedelta

from bot.changes import store, verdicts
from bot.changes.queries import recorded_changes
from bot.env import Env
from bot.incidents import intake
from bot.incidents.store import alerts
from bot.watch.queries import RECENT, judge_change
from core.changes.change import AnyChange
from core.changes.deploy import Deploy
from core.changes.judgement import BAD_STANDS_FOR, WATCH_FOR, Judgement, replacements
from core.common.model import MINUTE
from core.incidents.alert import Alert

log = logging.getLogger(__name__)
_AGAIN_AFTER = {"ok": MINUTE, "unknown": MINUTE / 2}  # a canary that was ok may yet fail
_CARD_TIME = timedelta(seconds=1.5)
_MOST_PAUSES = 4  # in one sweep, so that a flood of alerts does not stop the watch
_REST = 4  # times as long as a look took. Looks at 60,000 series would otherwise keep Prometheus busy.


class _RestingUntil(dict[str, datetime]):
    """By service."""


def sweep(env: Env) -> None:
    """One service at a time, and none while an alert waits for its card."""
    watched = {slo.service for slo in env.config.slos if env.config.team(slo.service).watch}
    firing = alerts.unended(env.db, alerts.c.source == "watch")
    changed = store.changed_services(env.db, env.now() - BAD_STANDS_FOR, env.now())
    pauses, resting = 0, env.kept(_RestingUntil)
    for service in sorted((changed & watched) | {alert.service for alert in firing.values()}):
        if pauses < _MOST_PAUSES and _is_card_due(env):
            pauses += 1
            env.sleep(_CARD_TIME.total_seconds())
        try:
            if service in watched and (began := env.now()) >= resting.get(service, began):
                _judge_due(env, service)
                resting[service] = env.now() + _REST * (env.now() - began)
            in_place = verdicts.still_bad(env, service, env.now()) if service in watched else []
            _keep_alerts(env, service, in_place, firing)
        except Exception:  # one service must not stop the watch on the others
            log.exception("Could not watch the deploys of %s", service)


def _is_card_due(env: Env) -> bool:
    """Whether an alert has only just arrived. Its triage shares the interpreter with the watch."""
    return bool(
        alerts.unended(env.db, (alerts.c.heard_at > env.now() - _CARD_TIME) & (alerts.c.source != "watch"))
    )


def _judge_due(env: Env, service: str) -> None:
    now = env.now()
    changes = recorded_changes(env, service, now, RECENT)
    known = verdicts.of_changes(env.db, changes)
    for change in changes:
        # Metrics show when a config was saved, which may be long before a process reads it.
        is_watched = change.kind in ("deploy", "flag") or change.source == "reported"
        ends = min([change.at + WATCH_FOR, *(later.at for later in replacements(change, changes))])
        if is_watched and now - change.at < BAD_STANDS_FOR and _is_due(known.get(change), ends, now):
            last = known.get(change)
            judgement = judge_change(env, change, changes, now, last)
            if last and last.verdict == "ok" and judgement.verdict != "bad":
                judgement = last.replace(at=now, explained_until=judgement.explained_until)
            verdicts.save(env.db, change, judgement)


def _is_due(last: Judgement | None, ends: datetime, now: datetime) -> bool:
    if not last or last.verdict == "wait":
        return True
    if last.verdict == "bad":
        return now < ends
    return last.at < ends and now - last.at >= _AGAIN_AFTER[last.verdict]


def _keep_alerts(env: Env, service: str, in_place: list[Judgement], firing: dict[str, Alert]) -> None:
    """An alert's key comes from its judgement, so raising it again changes nothing."""
    wanted = [_alert(judgement, judgement.change, env.now()) for judgement in in_place if judgement.change]
    if new := [alert for alert in wanted if alert.key not in firing]:
        intake.accept(env, new)
    for key in firing.keys() - {alert.key for alert in wanted}:
        if firing[key].service == service:
            alerts.change(env.db, key, heard_at=env.now(), ended_at=env.now())
            intake.enqueue(env)


def _alert(judgement: Judgement, change: AnyChange, now: datetime) -> Alert:
    """A ticket, which the budget's own numbers may make a page."""
    labels = {
        "alertname": "BadDeploy" if isinstance(change, Deploy) else "BadChange",
        "service": change.service,
        "slo": judgement.slo or "",
        "change": change.name,
        "severity": "ticket",
    }
    return Alert(
        labels=labels, starts_at=judgement.at, heard_at=now, summary=judgement.reason, source="watch"
    )
