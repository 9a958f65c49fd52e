"""Bring one incident up to date: triage it if it is time, save it, and then tell Slack."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from bot.budgets import refresh as budget_refresh
from bot.env import Env
from bot.incidents import cards, choose, opinions, outages, storms, tell
from bot.incidents.queries import has_recurred, subject_of
from bot.incidents.store import alerts, incidents, timeline, turns
from bot.triage import gather
from bot.triage.store import bundles
from core.common.errors import Refused, Unavailable
from core.common.model import MINUTE
from core.incidents import lifecycle, outage, phases, storm
from core.incidents.alert import Alert, firing
from core.incidents.incident import Incident
from core.incidents.lifecycle import Effects
from core.incidents.shown import Triage
from core.triage.decide import decide
from core.triage.evidence import Readings

log = logging.getLogger(__name__)
# Workers take waiting jobs in no set order, so only a short queue gets a new page its card quickly.
_MOST_WAITING = 8
_SOON = timedelta(seconds=1)
_EVERY_BUNDLE_KEPT = 30 * MINUTE  # a close form that is open refers to one


def enqueue(env: Env, incident_id: int) -> None:
    env.jobs.enqueue(f"triage:{incident_id}", update, incident_id)


def enqueue_afresh(env: Env, incident_id: int) -> None:
    """Triage it even if it is not due."""
    env.jobs.enqueue(f"triage:{incident_id}", update, incident_id, afresh=True)


def room(env: Env) -> int:
    """How many updates other than pages may be enqueued now. The rest stay due."""
    # Topping up a queue that is not empty would let a waiting page be passed over again and again.
    return 0 if env.jobs.backlog("triage") else _MOST_WAITING


def enqueue_due(env: Env) -> None:
    now = env.now()
    for incident_id in incidents.claim_due(env.db, now, again=now + MINUTE, most=room(env)):
        enqueue(env, incident_id)


def redraw(env: Env, incident_id: int) -> None:
    """Call this when something that the card shows has changed."""
    incidents.change(env.db, [incident_id], due_at=env.now())
    enqueue(env, incident_id)


def update(env: Env, incident_id: int, afresh: bool = False) -> Incident:
    retry_at = env.now() + MINUTE  # when the sweep repeats this job, should it die
    incidents.change(env.db, [incident_id], due_at=retry_at)
    before, its_alerts = incidents.get(env.db, incident_id), alerts.of_incident(env.db, incident_id)
    is_due = lifecycle.needs_triage(before, its_alerts, env.now(), afresh)
    triage = _triage(env, before, its_alerts, afresh) if is_due else None
    incident, effects = lifecycle.step(before, its_alerts, triage, env.now())
    timeline.add(env.db, incident_id, effects.events)
    if incident != before:
        # Saved before Slack hears of it, so that the next step starts from what people were shown.
        incidents.save_progress(env.db, incident_id, incident.progress, retired=not incident.current)
    _release_alerts(env, incident, its_alerts, effects)
    incident = _group(env, before, incident, is_first=not before.progress.triaged_at)
    wanted_at = _tell(env, incident)
    has_changed = (before.is_unmended, before.part_of) != (incident.is_unmended, incident.part_of)
    has_new_card = before.progress.follows_outage and not before.progress.triaged_at
    if incident.closed_at or has_changed or has_new_card:
        _redraw_earlier_cards(env, incident)
    if before.part_of and before.part_of != incident.part_of:  # its old lead may have moved with it
        _redraw_earlier_cards(env, incidents.get(env.db, before.part_of))
    if incident.storm_id and storm.needs_redraw(before, incident):
        storms.enqueue(env, incident.storm_id)
    due_at = min(filter(None, (effects.due_at, wanted_at)), default=None)
    incidents.reschedule(env.db, incident_id, retry_at, due_at)
    incident = incidents.get(env.db, incident_id)
    if triage:
        _drop_repeats(env, incident)
    return incident


def fill_in(env: Env, incident_id: int) -> None:
    """Read the history that the first card did not wait for, and triage again."""
    if subject := subject_of(env, incidents.get(env.db, incident_id)):
        with suppress(Refused, Unavailable):  # the next triage asks again
            budget_refresh.catch_up(env, subject)
            enqueue_afresh(env, incident_id)


def _triage(env: Env, incident: Incident, its_alerts: Sequence[Alert], filled_in: bool) -> Triage:
    parts = outages.members(env, incidents.parts(env.db, incident.id))
    if not (subject := subject_of(env, incident)):
        return Triage(parts=parts)
    # The parts that it took over from an earlier outage may still be about that one.
    is_new = not (incident.progress.triaged_at or incident.progress.follows_outage)
    if is_new and any(part.incident.is_caller for part in parts):
        enqueue_afresh(env, incident.id)  # the first card does not wait for a second triage
        return Triage(parts=parts)
    floor = phases.floor(its_alerts, env.now())
    try:
        bundle = gather.investigate(env, subject, floor, with_deadline=True)
    except Exception:  # whatever went wrong, the page gets its card
        log.exception("The triage of %s failed", incident.name)
        readings = Readings(at=env.now(), problem="My own triage failed; the log says why.")
        bundle = decide(subject, readings, floor)
    bundle = bundle.masked()  # its readings are stored compressed
    if bundle.evidence.recovery and not incident.progress.quiet_since:
        _read_failing_parts(env, incident)
    if bundle.readings.partial and not filled_in:
        env.jobs.enqueue(f"history:{incident.id % 2}", fill_in, incident.id)
    return Triage(
        bundle,
        bundles.add(env.db, incident.id, bundle),
        parts,
        in_call_graph=outages.is_in_call_graph(env, bundle),
        likely_path=outages.likely_path(env, incident, bundle),
        origin_namespace=outages.origin_namespace(env, bundle),
    )


def _redraw_earlier_cards(env: Env, incident: Incident) -> None:
    """They point to this one for as long as their service is failing again."""
    for other in incidents.unclosed_of(env.db, incident.service):
        if other.id != incident.id and not other.part_of and outage.is_soon_after(incident, other):
            redraw(env, other.id)


def _drop_repeats(env: Env, incident: Incident) -> None:
    """A page is triaged every minute. Of its older bundles, only those that said something new are kept."""
    progress = incident.progress
    in_use = [
        bundle_id
        for state in (progress, progress.when_quiet or progress)
        for bundle_id in (state.bundle_id, state.cause_bundle_id, state.scored_bundle_id)
    ]
    kept = {*in_use, *turns.of_incident(env.db, incident.id)}
    bundles.drop_repeats(env.db, incident.id, env.now() - _EVERY_BUNDLE_KEPT, kept)


def _read_failing_parts(env: Env, recovered: Incident) -> None:
    """An outage's services recover together, and its card stays red until each has been read again."""
    for part in incidents.parts(env.db, recovered.lead_id):
        if part.progress.is_failing and part.id != recovered.id:
            enqueue_afresh(env, part.id)


def _release_alerts(env: Env, incident: Incident, its_alerts: Sequence[Alert], effects: Effects) -> None:
    """Send alerts that now belong to another incident back to the inbox."""
    still_firing = firing(its_alerts, env.now())
    if effects.next_outage or effects.fails_again:
        if effects.fails_again or alerts.unended(env.db, alerts.c.incident_id == incident.id):
            _open_next(env, incident, effects.next_outage)
        for part in incidents.parts(env.db, incident.id):
            enqueue_afresh(env, part.id)
    elif effects.late:
        alerts.release(env.db, incident.id, effects.late)
    elif effects.outlasting and has_recurred(env, incident):
        alerts.release(env.db, incident.id, effects.outlasting, starts_at=env.now())
    elif moved := choose.now_about_another(env, incident, still_firing):
        alerts.release(env.db, incident.id, moved, starts_at=env.now())
        if not subject_of(env, incident):
            incidents.change(env.db, [incident.id], current=None, due_at=env.now())


def _open_next(env: Env, ended: Incident, firing_alerts: Sequence[Alert]) -> None:
    """Open an incident for a second outage. No webhook announces one under alerts that still fire."""
    target = ended.service, ended.slo, ended.group
    following = incidents.open(env.db, *target, env.now(), progress={"follows_outage": True})
    alerts.release(env.db, ended.id, firing_alerts, starts_at=env.now(), to=following.id)
    # Only its callers may show the trouble, and the first card is the one that notifies.
    failing = [part.id for part in incidents.parts(env.db, ended.id) if part.progress.is_failing]
    incidents.change(env.db, failing, part_of=following.id)
    enqueue(env, following.id)


def _group(env: Env, before: Incident, incident: Incident, is_first: bool) -> Incident:
    """Find the card that shows it: its origin's, a storm's, or its own."""
    incident = outages.place(env, incident)
    if outage.is_news_to_the_lead(before, incident):
        for lead_id in {before.lead_id, incident.lead_id} - {incident.id}:
            incidents.change(env.db, [lead_id], due_at=env.now() + _SOON)
            enqueue_afresh(env, lead_id)
    if incident.progress.quiet_since and not before.progress.quiet_since:
        _read_failing_parts(env, incident)
    waiting_since = incident.progress.waiting_since
    if not (is_first or waiting_since) or not storm.may_join(incident):
        return incident
    may_wait = env.now() - (waiting_since or env.now()) < storm.LONGEST_WAIT
    waits = False
    if not incident.storm_id:
        joined = storms.form(env, may_wait)
        current = incidents.all_current(env.db)
        incident = next((other for other in current if other.id == incident.id), incident)
        waits = (
            may_wait
            and not (incident.part_of or incident.storm_id)
            and storms.should_wait(env, incident, current)
        )
        if joined or (is_first and not waits):
            _enqueue_waiting(env, [other for other in current if other.id != incident.id], joined)
    if waits != bool(waiting_since):
        incident = incident.replace(
            progress=incident.progress.replace(waiting_since=env.now() if waits else None)
        )
        incidents.save_progress(env.db, incident.id, incident.progress)
    return incident


def _enqueue_waiting(env: Env, others: Sequence[Incident], joined_a_storm: Sequence[int]) -> None:
    """Update the incidents that were waiting, or have joined a storm, pages first."""
    for other in sorted(others, key=lambda other: other.progress.severity != "page"):
        if other.progress.waiting_since or (other.id in joined_a_storm and other.progress.triaged_at):
            enqueue(env, other.id)


def _tell(env: Env, incident: Incident) -> datetime | None:
    """Returns when to try again, if that is sooner than the next triage."""
    progress, again_at = incident.progress.replace(unsent_notice=None), None
    if incident.part_of:
        tell.about_part(env, incident)
    elif progress.waiting_since:
        again_at = env.now() + _SOON
    else:
        card = cards.card(env, incident)
        tell.about_lead(env, card)
        progress = progress.replace(explained_bundle_id=opinions.follow(env, card))
        again_at = env.now() + _SOON if tell.awaits_link(env, card) else None
    if progress != incident.progress:
        incidents.save_progress(env.db, incident.id, progress)
    return again_at
