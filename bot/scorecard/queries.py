"""Gather verdicts, and what people did about them: clicks, imports, closes and freezes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from bot.closing.store import closures
from bot.env import Env
from bot.freezes.store import freezes
from bot.incidents.store import incidents, turns
from bot.scorecard import store
from bot.scorecard.views.records import Record
from bot.slack import store as messages
from bot.triage.store import bundles
from core.common.errors import Refused
from core.incidents.incident import Incident, parse_id
from core.scorecard.cases import by_service, case_of, incident_id_of, judged
from core.scorecard.judgement import DEEDS, HumanJudgement
from core.scorecard.prediction import faults, prediction_of
from core.scorecard.score import CLAUDES_PART, Case, Scorecard, score
from core.triage.bundle import Bundle, GroundTruth


def scorecard(env: Env, service: str | None = None, since: datetime | None = None) -> Scorecard:
    """By default, of all that is still kept."""
    service = env.config.service_named(service) if service else None
    since = since or env.now() - env.config.retention
    return score(cases(env, since, service), service, since, env.now(), env.config.has_gone_live(service))


def cases(env: Env, since: datetime, service: str | None = None) -> list[Case]:
    return [_linked(env, case) for case in unlinked(env, since, service)]


def unlinked(env: Env, since: datetime, service: str | None = None) -> list[Case]:
    # Older incidents are read too, or what people did late in one would match no incident.
    of_all_services = incidents.since(env.db, since - env.config.retention)
    known = [incident for incident in of_all_services if service in (None, incident.service)]
    turned = turns.since(env.db, since)
    bundle_ids = {
        incident.id: _scored(incident, turned[incident.id])
        for incident in known
        if incident.opened_at >= since
    }
    predictions = bundles.calls(env.db, [id for ids in bundle_ids.values() for id in ids])
    seen = [
        (
            incident,
            case_of(
                incident, {id: predictions[id] for id in bundle_ids.get(incident.id, ()) if id in predictions}
            ),
        )
        for incident in known
    ]
    stored = store.by_id(env.db, store.c.at >= since).values()
    judgements = [
        judgement
        for judgement in (*_closes(env, since), *_freezes(env, since, of_all_services), *stored)
        if service in (None, judgement.service)
    ]
    duplicates = {incident.name for incident in known if incident.closed_as == "duplicate"}
    return [
        case
        for case in judged(seen, judgements, env.now())
        if case.at >= since and case.incident not in duplicates
    ]


def records(env: Env, service: str | None = None) -> list[Record]:
    """What was clicked or imported, oldest first."""
    service = env.config.service_named(service) if service else None
    known = by_service(incidents.since(env.db, env.now() - 2 * env.config.retention, service))
    listed = []
    for id, judgement in store.by_id(env.db).items():
        if service in (None, judgement.service):
            incident_id = incident_id_of(judgement, known[judgement.service], env.now())
            listed.append(Record(id, judgement, f"INC-{incident_id}" if incident_id else None))
    return sorted(listed, key=lambda record: record.judgement.at)


def with_answer(env: Env, case: Case) -> Bundle:
    """The bundle that a case is scored on, with what is known of that moment."""
    if not case.bundle_id or not case.code:
        raise Refused(f"{case.incident} has no bundle: it matched no SLO, or is older than the retention.")
    bundle, known = bundles.get(env.db, case.bundle_id), case.known
    if prediction_of(bundle).freeze != case.code.freeze:
        known = known.replace(freeze=None)  # the freeze advice that was judged is in another bundle
    return bundle.replace(known=known or None)


def _scored(incident: Incident, turned: list[int]) -> list[int]:
    scored = incident.progress.scored_bundle_id or incident.progress.bundle_id
    return [*turned, scored] if scored else turned


def _closes(env: Env, since: datetime) -> Iterator[HumanJudgement]:
    for closure in closures.where(env.db, closures.c.at >= since):
        cause, vouches_for = closure.cause, closure.vouches_for
        known = GroundTruth(
            slices=(cause.slices or None) if vouches_for("slice") else None,
            deploy=(cause.deploy or False) if vouches_for("deploy") else None,
            origin=cause.origin if vouches_for("origin") else None,
            change=(cause.change or False) if vouches_for("change") else None,
        )
        if closure.how == "false alarm":
            known = DEEDS["ignored"]
        yield HumanJudgement(
            service=closure.service, at=closure.at, incident_id=closure.incident_id, known=known
        )


def _freezes(env: Env, since: datetime, known: Sequence[Incident]) -> list[HumanJudgement]:
    """Each new entry in the freeze file that follows an incident. An extension is no new decision."""
    watched, frozen = env.config.service_names, set()
    by_terms = defaultdict(list)  # entries with the same last day and reason are one decision
    for service, event in freezes.events(env.db, since - env.config.retention):
        if event.kind in ("freeze_lifted", "freeze_expired"):
            frozen.discard(service)
        elif event.kind in ("frozen", "freeze_found") and service in watched - frozen:
            frozen.add(service)
            if event.kind == "frozen" and event.at >= since:
                froze = HumanJudgement(service=service, at=event.at, known=DEEDS["froze"], url=event.url)
                by_terms[event.text].append(froze)
    # A freeze that takes in a service with no incident was planned, as for a holiday.
    of_service = by_service(known)
    return [
        froze
        for together in by_terms.values()
        if all(incident_id_of(froze, of_service[froze.service], env.now()) for froze in together)
        for froze in together
    ]


def _linked(env: Env, case: Case) -> Case:
    """Add a link to the incident, if the verdict was wrong: only those cases are listed."""
    claude_wrong = case.claude and faults(case.claude, case.known, CLAUDES_PART)
    if not case.incident or not (faults(case.code, case.known) or claude_wrong):
        return case
    if page := env.config.incident_url(parse_id(case.incident)):
        return case._replace(url=page)
    card = messages.get(env.db, case.incident) or messages.get(env.db, f"{case.incident}/storm")
    return case._replace(url=card.permalink) if card and card.ts else case
