"""Receive alerts from Alertmanager, by webhook and by polling, and silence them there."""

import logging
from collections.abc import Sequence
from datetime import datetime

from bot.env import Env
from bot.incidents import actions, intake
from bot.incidents.store import alerts, incidents
from bot.render.document import Code, Line
from bot.slack import outbox
from core.common.errors import Refused
from core.common.model import MINUTE
from core.incidents.alert import Alert, firing
from core.incidents.incident import Incident
from core.incidents.matching import candidates
from core.incidents.webhook import Webhook

log = logging.getLogger(__name__)
_FAULTS_NAMED = 10
_MISSING_MEANS_RESOLVED_AFTER = 2 * MINUTE
# Alertmanager starts with no alerts. Prometheus sends each again at an evaluation, a minute or more apart.
_REFILLED_AFTER = 6 * MINUTE


def receive(env: Env, bodies: Sequence[bytes]) -> list[object]:
    """Store the alerts of several webhooks. Each webhook gets its own receipt or refusal."""
    receipts: list[object] = []
    arrived: list[Alert] = []
    truncated = 0
    for body in bodies:
        env.jobs.note_webhook()
        try:
            webhook = Webhook.parse(body)
            readable, faults = _read(webhook, env.now())
        except Refused as refusal:
            receipts.append(refusal)
        else:
            receipts.append({"stored": len(readable)} | ({"refused": faults} if faults else {}))
            arrived += readable
            truncated += webhook.truncated or 0
    if arrived:
        intake.accept(env, arrived)
    if truncated and env.config.alertmanager:
        env.jobs.enqueue("alertmanager", catch_up)
    elif truncated:
        notice = Line(
            f"⚠️ Alertmanager left {truncated} alerts out of a webhook, so they have no card. Set ",
            Code("alertmanager.url"),
            " so that I can fetch them.",
        )
        outbox.announce(env, None, f"truncated/{env.now():%F %H}", [notice])
    return receipts


def _read(webhook: Webhook, now: datetime) -> tuple[list[Alert], list[str]]:
    """Its alerts, and the first faults of the others. It is refused only if none can be read."""
    readable, faults = webhook.alerts(now)
    named = faults[:_FAULTS_NAMED]
    if faults:
        log.warning("Left %d of a webhook's alerts out: %s", len(faults), "; ".join(named))
    if faults and not readable:
        raise Refused(f"No alert could be read: {'; '.join(named)}")
    return readable, named


def catch_up(env: Env) -> None:
    """Ask for what webhooks cannot tell: missed and truncated alerts, silences, and lost resolves."""
    if not env.alertmanager:
        return
    now = env.now()
    listed = env.alertmanager.alerts(now)
    stored = {alert.fingerprint: (key, alert) for key, alert in alerts.unended(env.db).items()}
    ours = alerts.receivers(env.db) | {
        name for active in listed for name in active.receivers if "burnbot" in name.lower()
    }
    # A silence outlives the outage that it was made for, and no webhook tells of the next one.
    silenced = alerts.still_silenced(env.db, now, [incident.id for incident in incidents.all_current(env.db)])
    missed, still_firing = [], []
    for alert, receivers, suppressed in listed:
        key, known = stored.pop(alert.fingerprint, ("", None))
        if known and (key == alert.key or known.starts_at >= alert.starts_at):
            still_firing.append(key)
            if known.silenced_until != alert.silenced_until:
                alerts.change(env.db, key, silenced_until=alert.silenced_until)
        elif (alert.silenced(now) and alert.fingerprint in silenced) or (
            not suppressed
            and (ours & receivers if ours else alert.looks_like_a_burn and candidates(alert, env.config.slos))
        ):
            missed.append(alert)
    alerts.confirm_firing(env.db, still_firing, now)
    intake.accept(env, missed)
    _resolve_missing(env, [*stored.values()], now)


def _resolve_missing(env: Env, missing: Sequence[tuple[str, Alert]], now: datetime) -> None:
    """An alert that Alertmanager no longer lists has lost its `resolved`, unless Alertmanager restarted."""
    keys = [
        key
        for key, alert in missing
        if alert.source == "alertmanager" and now - alert.heard_at > _MISSING_MEANS_RESOLVED_AFTER
    ]
    if not (keys and env.alertmanager):
        return
    started_at = env.alertmanager.started_at()
    if not started_at or now - started_at > _REFILLED_AFTER:
        for key in keys:
            alerts.presume_ended(env.db, key, now)
        intake.enqueue(env)


def firing_in_alertmanager(env: Env, incident: Incident) -> list[Alert]:
    """What a silence would cover, which includes the alerts of the outage's other services."""
    now_firing = firing(alerts.of_incident(env.db, incident.id), env.now())
    if not (found := [alert for alert in now_firing if alert.source == "alertmanager"]):
        raise Refused(f"None of {incident.name}'s alerts is firing in Alertmanager.")
    return found


def silence(env: Env, incident_id: int, until: datetime, who: str, name: str) -> list[Alert]:
    """Silence each firing alert by its exact labels, so that a worse one gets through. Returns them."""
    incident, until = incidents.get(env.db, incident_id), until.replace(microsecond=0)
    actions.require_live(env, incident.service, "silence")
    if not env.alertmanager:
        raise Refused("Silencing needs `alertmanager.url` in the config.")
    to_silence = firing_in_alertmanager(env, incident)
    stored = alerts.unended(env.db, alerts.is_of(incident.id))
    for alert in to_silence:
        env.alertmanager.silence(
            alert.labels, env.now(), until, name, f"{incident.name}, silenced from Slack"
        )
        for key in (key for key, other in stored.items() if other == alert):
            alerts.change(env.db, key, silenced_until=until)
    actions.record(
        env, incident.id, f"silence/{until}", "silence", f"silenced it until {until:%d %b %H:%M} UTC", who
    )
    return to_silence
