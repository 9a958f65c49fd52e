"""What the close form is filled in with, and what keeps an incident from being over."""

from functools import partial

from bot.agents.queries import agent_of, budget, recent
from bot.closing import replays
from bot.closing.store import closures
from bot.closing.views import form
from bot.concurrency import begin
from bot.env import Env
from bot.incidents.queries import measured_by
from bot.incidents.store import alerts, timeline
from bot.triage.gather import examine
from bot.triage.store import bundles
from bot.triage.views import evidence
from core.agents.agent import Agent
from core.agents.run import MAX_NAME
from core.agents.trace import check
from core.closing import culprit
from core.closing.draft import MAX_FIELD, READY, Draft, why_not_over, with_new_cause
from core.closing.rule import How, TooEarly
from core.common.errors import Refused, Unavailable
from core.common.model import HOUR
from core.incidents.incident import Incident
from core.slo.slo import Slo

_RUNS_IN_A_FIELD = MAX_FIELD // (MAX_NAME + 2)


def known(env: Env, incident: Incident) -> Draft:
    """The evidence and the suspected cause, with no rule and no test."""
    subject = measured_by(env, incident)
    is_agent, words = isinstance(subject, Agent), evidence.words(subject)
    cause, bad = bundles.cause(env.db, incident.progress.cause_bundle_id), replays.runs_of(env, incident)
    checked = [check(agent_of(env, run.kind), run) for run in bad]
    own_alerts, events = alerts.of_incident(env.db, incident.id), timeline.of_incident(env.db, incident.id)
    return Draft(
        evidence=form.evidence_text(incident, cause, own_alerts, checked, events, words)[:MAX_FIELD],
        began="" if (cause and cause.onset) or is_agent else f"{replays.began_at(incident):%F %H:%M} UTC",
        runs=", ".join(run.id for run in bad[:_RUNS_IN_A_FIELD]),
        kind="guard" if is_agent else "alert",
        cause_bundle_id=incident.progress.cause_bundle_id or 0,
    ).replace(**{part: text[:MAX_FIELD] for part, text in culprit.as_typed(culprit.of(cause)).items()})


def kept(env: Env, incident: Incident) -> Draft | None:
    """What was typed in the last try."""
    typed = closures.draft(env.db, incident.id)
    return with_present_cause(env, incident, typed) if typed else None


def with_present_cause(env: Env, incident: Incident, draft: Draft) -> Draft:
    ids = draft.cause_bundle_id, incident.progress.cause_bundle_id or 0
    if ids[0] not in (None, ids[1]):
        draft = with_new_cause(draft, *(culprit.of(bundles.cause(env.db, id)) for id in ids))
    return draft.replace(cause_bundle_id=ids[1])


def draft(env: Env, incident: Incident, timeout: float | None = None) -> Draft:
    """What was last typed, or else what is known. With no test yet, it offers the ready-made alert.

    If building that alert takes over `timeout` seconds, it is left until the form is sent.
    """
    typed = kept(env, incident) or known(env, incident)
    if typed.test or typed.kind != "alert" or not isinstance(measured_by(env, incident), Slo):
        return typed
    slices = culprit.of(bundles.cause(env.db, incident.progress.cause_bundle_id)).slices
    building = begin(partial(replays.ready_alert, env, incident, slices, replays.period(env, incident)))
    try:
        ready = building.result(timeout)
    except (TimeoutError, Unavailable, TooEarly):
        return typed.replace(test=READY)
    except Refused:
        return typed
    return typed.replace(test=ready.condition, rule=typed.rule or ready.words)


def why_still_active(env: Env, incident: Incident, how: How) -> str | None:
    """Why the incident is not over, by numbers read now. None if it is."""
    if not incident.current and incident.progress.phase == "recovered":
        return None  # what burns now is a later incident
    subject = measured_by(env, incident)
    if not isinstance(subject, Agent):
        fresh = examine(env, subject) if subject else None
        return why_not_over(incident, alerts.of_incident(env.db, incident.id), fresh, how, env.now())
    # A spent budget alone keeps nothing open: a stopped agent has no good runs, and needs its rule first.
    lately = [checked.miss for checked in recent(env, subject, limit=20) if checked.run.at > env.now() - HOUR]
    if lately and (lately[0] or sum(lately) >= 5) and budget(env, subject).decision == "FREEZE":
        return (
            f"{incident.service} is still missing with its budget spent. Wait for good runs, or a quiet hour."
        )
    return None
