"""When labels or a person's words leave open which SLO or group is meant, take the one that burns."""

import logging
from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from bot.budgets.queries import prometheus_now, with_group_labels
from bot.concurrency import begin, together
from bot.env import Env
from bot.incidents.queries import subject_of
from bot.incidents.store import incidents
from bot.triage import queries as triage_queries
from core.common.errors import Refused
from core.common.keys import leading_name
from core.common.model import HOUR, MINUTE
from core.incidents.alert import Alert
from core.incidents.incident import Incident, subject_key
from core.incidents.matching import candidates
from core.slo import queries, selectors
from core.slo.slo import Slo
from core.triage.evidence import Subject

log = logging.getLogger(__name__)
_NOW = 5 * MINUTE
_WINDOWS = (_NOW, HOUR, 6 * HOUR)  # a slow burn takes the longer ones to show
_STANDS_OUT = 3  # how many times the other groups' error ratio a group needs, to be judged alone
_GROUPS_TIMEOUT_SECONDS = 2


def options(env: Env, alert: Alert, ask_prometheus: bool = False) -> list[Slo]:
    """The SLOs that the alert could be about, each narrowed by the group labels that the alert has.

    Which labels those are is known for a `sum without` only if Prometheus may be asked.
    """
    slos = candidates(alert, env.config.slos)
    if ask_prometheus:
        slos = [_with_group_labels(env, slo) for slo in slos]
    return [
        selectors.narrow(slo, {name: alert.labels[name] for name in slo.group_by if name in alert.labels})
        for slo in slos
    ]


def spans_groups(slo: Slo) -> bool:
    return slo.has_unnamed_groups or any(name not in slo.group for name in slo.group_by)


def _with_group_labels(env: Env, slo: Slo) -> Slo:
    try:
        return begin(partial(with_group_labels, env, slo)).result(_GROUPS_TIMEOUT_SECONDS)
    except Exception as error:  # a card about the sum is better than none
        log.warning("Could not find the groups of %s: %r", slo.service, error)
        return slo


def burning_fastest(env: Env, subjects: Sequence[Subject], right_now: bool = False) -> Subject:
    """The subject that burns fastest, or else one with an incident, so a flapping alert keeps its card.

    An alert may be about errors that have just stopped, while a person reports what is wrong `right_now`.
    """
    subjects = together(partial(_burning_group, env, subject, _WINDOWS) for subject in subjects)
    if len(subjects) == 1:
        return subjects[0]
    current = {subject_key(other.service, other.slo, other.group) for other in incidents.all_current(env.db)}

    def rank(subject: Subject) -> tuple[bool, float, bool, float]:
        try:
            evidence = triage_queries.current_evidence(env, subject)
            budget, is_burning = evidence.budget, evidence.burning
        except Exception:  # a card about the wrong SLO is better than none
            log.exception("Could not read %s %s", subject.service, subject.name)
            budget, is_burning = None, False
        burn_rate = max(budget.burn_rates.get(window) or 0 for window in ("5m", "1h")) if budget else 0
        has_incident = subject_key(subject.service, subject.name, subject.group) in current
        return right_now and is_burning, max(burn_rate, 1), has_incident, burn_rate

    ranks = together(partial(rank, subject) for subject in subjects)
    return subjects[ranks.index(max(ranks))]


def reported(env: Env, typed: str) -> tuple[Subject, str]:
    """What `SERVICE [SLO] [what is wrong]` is about, and its title."""
    service, rest = leading_name(typed, env.config.service_names)
    if not service:
        raise Refused("Say which service or agent, and then what is wrong.")
    subjects = env.config.named(service)
    slo, title = leading_name(rest, (subject.name for subject in subjects))
    named = [
        subject
        for subject in subjects
        if len(subjects) > 1 and subject.name.lower() == slo.lower().rstrip(":")
    ]
    return burning_fastest(env, named or subjects, right_now=True), title if named else rest


def now_about_another(env: Env, incident: Incident, firing: Sequence[Alert]) -> list[Alert]:
    """The alerts whose SLO has a new name, or whose group has recovered while another group burns."""
    if not (firing and incident.slo):
        return []
    if not (subject := subject_of(env, incident)):
        return [alert for alert in firing if incident.active and options(env, alert)]
    if not (incident.group and incident.progress.quiet_since):
        return []
    ungrouped = [alert for alert in firing if not incident.group.keys() <= alert.labels.keys()]
    for slo in options(env, ungrouped[0]) if ungrouped else ():
        if slo.name == subject.name and _burning_group(env, slo, [_NOW]).group not in (
            slo.group,
            subject.group,
        ):
            return ungrouped
    return []


def _burning_group(env: Env, subject: Subject, windows: Sequence[timedelta]) -> Subject:
    """The group with the most failures, if it fails far more often than the rest. Otherwise their sum."""
    if not (isinstance(subject, Slo) and spans_groups(subject)):
        return subject
    try:
        return begin(partial(_read_burning_group, env, subject, windows)).result(_GROUPS_TIMEOUT_SECONDS)
    except Exception as error:  # a card about the sum is better than none
        log.warning("Could not find which group of %s burns: %r", subject.service, error)
        return subject


def _read_burning_group(env: Env, slo: Slo, windows: Sequence[timedelta]) -> Slo:
    def events(query: str, window: timedelta) -> dict[tuple[str, ...], float]:
        return {
            tuple(labels.get(name, "") for name in slo.group_by): rate * window.total_seconds()
            for labels, rate in env.prometheus.instant(query, prometheus_now(env))
        }

    slo = with_group_labels(env, slo)
    for window in windows:
        bad = events(queries.bad_rate(slo, window), window)
        total = events(queries.total_rate(slo, window), window)
        burning = [
            group
            for group, failed in bad.items()
            if failed >= slo.policy.min_failures and failed > slo.allowance * total.get(group, 0) > 0
        ]
        if not burning:
            continue
        worst = max(burning, key=bad.__getitem__)
        others_bad, others_total = sum(bad.values()) - bad[worst], sum(total.values()) - total[worst]
        if bad[worst] * others_total < _STANDS_OUT * others_bad * total[worst]:
            return slo
        labels = dict(zip(slo.group_by, worst, strict=True))
        return selectors.narrow(slo, {name: value for name, value in labels.items() if name not in slo.group})
    return slo
