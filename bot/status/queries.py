"""Put each budget's evidence together with its incidents and its freeze."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from bot.budgets import queries as budget_queries
from bot.env import Env
from bot.freezes import queries as freeze_queries
from bot.incidents.queries import subject_of
from bot.incidents.store import incidents
from bot.status.status import Overview, Status, worst_first
from bot.triage import gather
from bot.triage import queries as triage_queries
from core.budgets.burn import BurnDown
from core.incidents.incident import Incident
from core.slo.slo import Slo
from core.triage.evidence import Evidence, Subject
from core.triage.verdict import judge

Measured = tuple[Subject, Evidence, BurnDown | None]
LeftOut = Counter[tuple[str, str]]  # groups, by service and SLO name


def overview(env: Env, service: str = "", *, live: bool = False, find_causes: bool = False) -> Overview:
    """The statuses of one service or agent, or with no name, of them all.

    By default it comes from the database alone, so it is as quick when Prometheus is down. `live` asks
    Prometheus for the latest minutes of every budget, and `find_causes` only for a cause that is missing.
    """
    subjects = env.config.named(service) if service else env.config.subjects
    known = _incidents(env, subjects) if service else incidents.unclosed(env.db, with_parts=True)
    # Only some of an SLO's groups are tracked, so any other that has an open incident is added.
    alerting = [
        group
        for incident in known
        if incident.group and not incident.closed_at and isinstance(group := subject_of(env, incident), Slo)
    ]
    measured, left_out = (
        _read(env, subjects, alerting) if live else _stored(env, subjects, alerting, find_causes)
    )
    frozen = {freeze.app: freeze.until for freeze in freeze_queries.current(env)}
    by_service: dict[str, list[Status]] = defaultdict(list)
    for subject, evidence, burn_down in measured:
        status = Status(
            subject,
            evidence,
            judge(subject, evidence),
            frozen_until=frozen.get(subject.service),
            burn_down=burn_down,
            groups_left_out=left_out[subject.service, subject.name],
        )
        by_service[subject.service].append(status)
    for incident in known:
        _attach(incident, by_service.get(incident.service, []))
    return Overview(
        at=env.now(),
        statuses=sorted(
            (status for listed in by_service.values() for status in _side_by_side(listed)), key=worst_first
        ),
        unmatched=[
            incident for incident in known if incident.service not in by_service and not incident.part_of
        ],
    )


def _side_by_side(of_one_service: Sequence[Status]) -> list[Status]:
    """Groups, such as clusters, are deployed apart, and do not hold each other up."""
    troubled = [status.subject.group for status in of_one_service if status.state not in ("ok", "idle")]
    return [
        replace(status, is_beside_trouble=True) if status.subject.group in troubled else status
        for status in of_one_service
    ]


def _incidents(env: Env, subjects: Sequence[Subject]) -> list[Incident]:
    """One service's open incidents, and the closed ones that may have spent its budget."""
    service, since = subjects[0].service, env.now() - 2 * max(subject.window for subject in subjects)
    older = [
        incident
        for incident in incidents.unclosed(env.db, with_parts=True)
        if incident.service == service and incident.opened_at < since
    ]
    return older + incidents.since(env.db, since, service)


def _read(env: Env, subjects: Sequence[Subject], alerting: Sequence[Slo]) -> tuple[list[Measured], LeftOut]:
    slos = [subject for subject in subjects if isinstance(subject, Slo)]
    listed: list[Subject] = [subject for subject in subjects if not isinstance(subject, Slo)]
    with_traffic = LeftOut()
    for slo, groups in zip(slos, gather.groups_of(env, slos) if slos else (), strict=True):
        listed += groups.read
        with_traffic[slo.service, slo.name] = groups.number
    listed += _missing(alerting, listed)
    measured: list[Measured] = [
        (subject, triage_queries.live_evidence(env, subject), None) for subject in listed
    ]
    return measured, with_traffic - _by_slo(listed)


def _stored(
    env: Env, subjects: Sequence[Subject], alerting: Sequence[Slo], find_causes: bool
) -> tuple[list[Measured], LeftOut]:
    slos = [subject for subject in subjects if isinstance(subject, Slo)]
    agents = [subject for subject in subjects if not isinstance(subject, Slo)]
    summaries = triage_queries.summaries(env, slos, find_causes)
    missing = _missing(alerting, [summary.slo for summary in summaries])
    left_out = Counter(triage_queries.groups_left_out(summaries)) - _by_slo(missing)
    summaries += map(triage_queries.summary, budget_queries.histories(env, missing))
    measured: list[Measured] = [(summary.slo, summary.evidence, summary.burn_down) for summary in summaries]
    measured += [(agent, triage_queries.current_evidence(env, agent), None) for agent in agents]
    return measured, left_out


def _by_slo(groups: Sequence[Subject]) -> LeftOut:
    return Counter((group.service, group.name) for group in groups)


def _missing(wanted: Sequence[Slo], listed: Sequence[Subject]) -> list[Slo]:
    missing: list[Slo] = []
    for slo in wanted:
        if slo not in listed and slo not in missing:
            missing.append(slo)
    return missing


def _attach(incident: Incident, statuses: list[Status]) -> None:
    """Add an incident to the statuses, all of its own service, that it is about."""
    about = [
        number
        for number, status in enumerate(statuses)
        if status.subject.name == incident.slo and incident.is_in(status.subject.group)
    ]
    if incident.active:
        # An alert that names no group is about the groups that burn, if any does.
        about = [number for number in about if statuses[number].evidence.burning] or about
    if incident.active and incident.progress.shown_id not in (None, incident.id):
        about = []  # its callers show the trouble, so it is about no one SLO
    if not about and not incident.closed_at:
        about = [*range(len(statuses))]  # an open incident about no one SLO concerns them all
    for number in about:
        statuses[number] = replace(statuses[number], incidents=[*statuses[number].incidents, incident])
