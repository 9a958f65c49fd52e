"""A silence is about the outage that someone saw. Its alerts may go on firing through the next one."""

from collections.abc import Sequence
from datetime import datetime

from core.incidents.alert import Alert, firing
from core.incidents.incident import Incident, Progress


def follow(incident: Incident, after: Progress, alerts: Sequence[Alert], now: datetime) -> Progress:
    """Note new silences, and keep the incident firing if the silences were made for other trouble."""
    before = incident.progress
    silenced = {
        f"{alert.fingerprint} {alert.silenced_until}": alert
        for alert in firing(alerts, now)
        if alert.silenced(now)
    }
    # An alert that is silenced when it joins an incident has come from another one.
    if any(alert.key in before.live for silence, alert in silenced.items() if silence not in before.silences):
        after = after.replace(silenced_origin=incident.origin)
    after = after.replace(silences=tuple(silenced))
    if after.phase != "silenced" or incident.replace(progress=after).was_silenced:
        return after
    return after.replace(phase="firing", paged_at=now if after.severity == "page" else after.paged_at)
