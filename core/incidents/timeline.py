"""The lines that one step of an incident adds to its timeline."""

from collections.abc import Sequence

from core.incidents.alert import Alert
from core.incidents.incident import PHASE_NAMES, Event, Incident, Progress
from core.triage.bundle import Bundle


def new_events(
    before: Progress, incident: Incident, alerts: Sequence[Alert], bundle: Bundle | None
) -> dict[str, Event]:
    after, events = incident.progress, {}
    for alert in alerts:
        # An outage has its callers' alerts too, often under the same name.
        whose = f" for {alert.service}" if alert.services and incident.service not in alert.services else ""
        fired, cleared = f"{alert.name} fired{whose} ({alert.severity})", f"{alert.name} cleared{whose}"
        events[alert.key] = Event(at=alert.starts_at, kind="alert", text=fired)
        if alert.ended_at:
            events[f"{alert.key}/ended"] = Event(at=alert.ended_at, kind="alert", text=cleared)
    new_verdict = after.phase == "firing" and after.severity != before.severity
    if after.triaged_at and (new_verdict or after.phase != before.phase):
        verdict = f"Verdict: {after.severity}" + (f", {bundle.verdict.reason}" if bundle else "")
        text = verdict if after.phase == "firing" else PHASE_NAMES[after.phase].capitalize()
        events[f"after/{before.triaged_at}"] = Event(at=after.triaged_at, kind="phase", text=text)
    return events
