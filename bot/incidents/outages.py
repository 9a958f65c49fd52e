"""Make an incident a part of its origin's, and read an outage's parts."""

from collections.abc import Sequence

from bot.env import Env
from bot.incidents.store import alerts, incidents, timeline
from bot.slack import outbox
from bot.triage.calls import call_graph, kept_graph
from bot.triage.store import bundles
from core.cause.calls.queries import group_in, place_of
from core.incidents import outage
from core.incidents.incident import Event, Incident, Progress
from core.incidents.outage import Member
from core.incidents.timeline import new_events
from core.slo.slo import Slo
from core.triage.bundle import Bundle


def place(env: Env, incident: Incident) -> Incident:
    """Move an incident to where its latest triage says that it belongs. Replicas may do so at once."""
    if outage.stays(incident):
        return incident
    current = incidents.current_around(env.db, incident)
    if ended := outage.left_behind(incident, current):
        incidents.change(env.db, [other.id for other in ended], current=None, due_at=env.now())
    lead = _lead(env, incident, [other for other in current if other not in ended])
    if not lead:
        _open_for_origin(env, incident)
    elif lead.id == incident.lead_id:
        return incident
    lead_id = incidents.move(env.db, incident, lambda current: _lead(env, incident, current))
    moved = incident.replace(part_of=None if lead_id == incident.id else lead_id)
    if lead_id != incident.lead_id:
        _note_the_move(env, incident, moved)
    return moved


def members(env: Env, parts: Sequence[Incident]) -> list[Member]:
    """The parts that have a triage of their own to show."""
    bundle_ids = {
        part.id: _telling_bundle_id(part.progress)
        for part in parts
        if part.progress.phase != "superseded" and part.progress.shown_id in (None, part.id)
    }
    triages = bundles.decided(env.db, bundle_ids.values())
    found = (
        Member(part, triages[id], id) for part in parts if (id := bundle_ids.get(part.id)) and id in triages
    )
    return [member for member in found if not member.is_outdated]


def owners(env: Env, lead: Incident, parts: Sequence[Incident]) -> Sequence[str]:
    """The origin's owners, or if it has none, the nearest caller's."""
    teams = map(env.config.team, outage.nearest_first(lead, parts))
    return next((team.owners for team in teams if team.owners and team.mode == "live"), ())


def is_in_call_graph(env: Env, bundle: Bundle) -> bool:
    if not bundle.readings.calls:
        return False  # asking for the graph could wait on a Prometheus that is away
    graph, service = call_graph(env), bundle.subject.service
    return bool(graph.callees(service) or graph.callers_of(service))


def likely_path(env: Env, incident: Incident, bundle: Bundle) -> tuple[str, ...]:
    """When its calls could not be read, the way to an open outage among the services that it calls."""
    origin = bundle.evidence.cause and bundle.evidence.cause.origin
    if not (origin and origin.calls_unread and (graph := kept_graph(env))):
        return ()
    path = outage.path_to_outage(incident, graph.paths_from(origin.service), incidents.all_current(env.db))
    return (*origin.path[:-1], *path) if path else ()


def origin_namespace(env: Env, bundle: Bundle) -> str | None:
    origin, slo = bundle.evidence.cause and bundle.evidence.cause.origin, bundle.subject
    if not (origin and origin.is_callee and isinstance(slo, Slo) and slo.group):
        return None
    graph = kept_graph(env)
    called = place_of(origin.service, slo, graph).get("namespace")
    return called or (graph.only_namespace(origin.service) if graph else None)


def _telling_bundle_id(progress: Progress) -> int | None:
    """The triage behind its order while errors go on, and otherwise the latest."""
    return progress.cause_bundle_id if progress.is_failing and not progress.is_paused else progress.bundle_id


def _lead(env: Env, incident: Incident, current: Sequence[Incident]) -> Incident | None:
    """The incident whose card should show this one. Shadow and live services never share a card."""
    mode = env.config.team(incident.service).mode
    alike = [other for other in current if env.config.team(other.service).mode == mode]
    has_channel = outbox.channel_of(env, incident.origin) or not outbox.channel_of(env, incident.service)
    if env.config.team(incident.origin).mode == mode and has_channel:
        return outage.lead_for(incident, alike)
    return outage.lead_among_callers(incident, alike)


def _open_for_origin(env: Env, caller: Incident) -> None:
    """Open an incident for the origin, under its SLO if it has one, so that its own alert joins it."""
    place = outage.place_of_origin(caller)
    # A caller that comes from another outage was failing before this one began.
    opened_at = env.now() if caller.part_of else caller.opened_at
    slos = [slo for slo in env.config.slos if slo.service == caller.origin]
    if not (slo := min(slos, key=lambda slo: slo.sli.is_latency, default=None)):
        incidents.open(env.db, caller.origin, None, place, opened_at, due_at=None)
        return
    group = group_in(place, slo).group
    incidents.open(env.db, slo.service, slo.name, group, opened_at, due_at=None)


def _note_the_move(env: Env, before: Incident, after: Incident) -> None:
    now = env.now()
    if after.part_of:
        joined = Event(at=now, kind="part", text=f"{after.service} is affected ({after.name})")
        events = timeline.of_incident(env.db, after.id)
        on_it = {f"on_it/{event.who}": event for event in events if event.kind == "on_it"}
        timeline.add(env.db, after.part_of, {f"part/{after.id}": joined} | on_it)
    if not before.part_of:
        return
    left = Event(at=now, kind="left", text=f"{after.service} has moved to {after.lead_name}")
    timeline.add(env.db, before.part_of, {f"left/{after.id}/{after.lead_id}": left})
    old = incidents.get(env.db, before.part_of)
    if not (old.active and outage.is_only_for_callers(old)) or old.id == after.lead_id:
        return
    if any(part.active for part in incidents.parts(env.db, old.id)):
        return
    # It was opened only for callers, and the last of them has another origin by now.
    has_alerts = any(alerts.by_incident(env.db, [old.id]).values())
    if not has_alerts and (recovered := outage.recovered_as_left(old, after)):
        incidents.save_progress(env.db, old.id, recovered, retired=True)
        timeline.add(env.db, old.id, new_events(old.progress, old.replace(progress=recovered), (), None))
    elif not has_alerts:
        incidents.change(env.db, [old.id], part_of=after.lead_id, current=None)
    elif old.progress.follows_outage:  # its alerts are left from that outage, and it goes on watching them
        incidents.change(env.db, [old.id], part_of=after.lead_id)
