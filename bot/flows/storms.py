"""Showing services that begin together as one storm. It changes no verdict."""

from bot.env import Env
from bot.flows import outbox
from bot.store import alerts, bundles, incidents
from bot.views import storm as view
from core import storm
from core.incident import Incident
from core.slo import worst


def form(env: Env) -> list[int]:
    """The incidents that have just joined a storm."""
    joined = []
    current = [incident for incident in incidents.all_current(env.db) if not incident.opened_by]
    for mode in ("live", "shadow"):
        alike = [
            i for i in current if env.config.team(i.service).mode == mode and i.progress.phase != "recovered"
        ]
        for storm_id, joining in storm.gather(alike).items():
            incidents.change(
                env.db, [incident.id for incident in joining], storm_id=storm_id, due_at=env.now()
            )
            show(env, storm_id)
            joined += [incident.id for incident in joining]
    return joined


def wake(env: Env, storm_id: int) -> None:
    env.jobs.enqueue("cards:intake", show, storm_id)


def channel_of(env: Env, member: Incident) -> str | None:
    shadow = env.config.team(member.service).mode == "shadow"
    return (
        env.config.slack.shadow_channel
        if shadow
        else env.config.slack.channel or outbox.channel_of(env, member.service)
    )


def show(env: Env, storm_id: int) -> None:
    members = [_with_floor(env, member) for member in incidents.of_storm(env.db, storm_id)]
    found = bundles.decided(env.db, (member.progress.cause_bundle_id for member in members))
    causes = {member.id: found[id] for member in members if (id := member.progress.cause_bundle_id) in found}
    outbox.put(
        env,
        channel_of(env, members[0]),
        f"storm-{storm_id}",
        view.card(members, causes),
        members[0],
        edit=True,
    )


def _with_floor(env: Env, member: Incident) -> Incident:
    """The storm's card does not wait for each service's triage."""
    if member.progress.triaged_at:
        return member
    severity = worst("ticket", *(alert.severity for alert in alerts.of_incident(env.db, member.id)))
    return member.but(progress=member.progress.but(severity=severity))
