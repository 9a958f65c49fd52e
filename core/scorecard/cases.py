"""Pair each incident's verdict with what people did about it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from core.common.model import DAY, HOUR
from core.incidents.incident import Incident
from core.scorecard.judgement import HumanJudgement
from core.scorecard.prediction import Prediction, Predictions, faults
from core.scorecard.score import Case, was_escalated
from core.slo.slo import SEVERITIES, worst

_NEAR = HOUR
_FREEZE_FOLLOWS_WITHIN = DAY


def case_of(incident: Incident, by_bundle: Mapping[int, Predictions]) -> Case:
    """The incident's worst severity, the last cause given at that severity, and any advice to freeze."""
    if not by_bundle:
        return Case(incident.service, incident.opened_at, incident.name)
    computed = {id: both.code for id, both in by_bundle.items()}
    chosen = max(
        computed, key=lambda id: (SEVERITIES.index(computed[id].severity), bool(computed[id].slices), id)
    )
    code = computed[chosen].replace(freeze=any(prediction.freeze for prediction in computed.values()))
    claude = by_bundle[chosen].claude
    # If Claude gave no answer at the worst moment, its earlier answers would be scored as misses.
    if claude:
        opinions = [both.claude for both in by_bundle.values() if both.claude]
        claude = Prediction(
            severity=worst(*(opinion.severity for opinion in opinions)),
            freeze=any(opinion.freeze for opinion in opinions),
        )
    return Case(incident.service, incident.opened_at, incident.name, chosen, code, claude)


def judged(
    seen: Sequence[tuple[Incident, Case]], judgements: Sequence[HumanJudgement], now: datetime
) -> list[Case]:
    """The incidents' cases with what people said, then the escalations and freezes that had no incident."""
    cases = {incident.id: case for incident, case in seen}
    incidents = by_service(incident for incident, _ in seen)
    unseen: dict[str, list[Case]] = defaultdict(list)
    for judgement in _in_order(judgements):
        id = incident_id_of(judgement, incidents[judgement.service], now)
        if id in cases:
            cases[id] = _with_judgement(cases[id], judgement)
        elif not id:
            earlier = unseen[judgement.service]
            if not earlier or judgement.at - earlier[-1].at > _NEAR:
                earlier.append(Case(judgement.service, judgement.at))
            earlier[-1] = _with_judgement(earlier[-1], judgement)
    # burnbot earns no credit for a blip that it never saw and that people ignored.
    missed = [case for service in unseen for case in unseen[service] if faults(None, case.known)]
    return [*_once_an_outage([(incident, cases[incident.id]) for incident, _ in seen]), *missed]


def _once_an_outage(seen: Sequence[tuple[Incident, Case]]) -> list[Case]:
    """An outage has one card to judge, so its other incidents count only if someone speaks of them."""
    judged_leads = {incident.lead_id for incident, case in seen if case.known}
    return [
        case for incident, case in seen if case.known or not (incident.part_of or incident.id in judged_leads)
    ]


def by_service(incidents: Iterable[Incident]) -> dict[str, list[Incident]]:
    grouped: dict[str, list[Incident]] = defaultdict(list)
    for incident in incidents:
        grouped[incident.service].append(incident)
    return grouped


def incident_id_of(judgement: HumanJudgement, incidents: Sequence[Incident], now: datetime) -> int | None:
    """The incident that it names, or else the nearest in time. Of several that were alerting, the worst."""
    if judgement.incident_id:
        return judgement.incident_id
    most_late = _FREEZE_FOLLOWS_WITHIN if judgement.known.freeze else _NEAR
    near = []
    for incident in incidents:
        progress = incident.progress
        end = progress.quiet_since or incident.closed_at or (now if incident.current else progress.triaged_at)
        # Measured from the alert, not the onset: a verdict that came long after people acted is a miss.
        early, late = incident.opened_at - judgement.at, judgement.at - (end or incident.opened_at)
        if early <= _NEAR and late <= most_late:
            distance = max(early.total_seconds(), late.total_seconds(), 0)
            near.append((distance, -SEVERITIES.index(progress.scored_severity or "note"), incident.id))
    return min(near)[-1] if near else None


def _in_order(judgements: Sequence[HumanJudgement]) -> list[HumanJudgement]:
    """Oldest first. Of two about the same moment, the one that was recorded later corrects the other."""
    by_moment: dict[tuple[datetime, str, int | None], HumanJudgement] = {}
    for judgement in judgements:
        key = judgement.at, judgement.service, judgement.incident_id
        earlier = by_moment.get(key, judgement)
        by_moment[key] = judgement.replace(
            known=earlier.known.updated(judgement.known),
            note=judgement.note or earlier.note,
            url=earlier.url or judgement.url,
        )
    return sorted(by_moment.values(), key=lambda judgement: judgement.at)


def _with_judgement(case: Case, judgement: HumanJudgement) -> Case:
    """A later judgement overrides an earlier one, on the points that it speaks of."""
    stated = judgement.known
    # An imported record reports an action and corrects none, so a later `ignored` undoes no `escalated`.
    if not judgement.incident_id and was_escalated(case):
        stated = stated.replace(severity=None)
    return case._replace(
        known=case.known.updated(stated), note=judgement.note or case.note, url=case.url or judgement.url
    )
