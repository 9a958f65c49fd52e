"""A service's deploys and other changes, from every source at once."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from bot.changes import notice, store
from bot.changes.notice import LEAST_REACH, Snapshot
from bot.changes.store import Look
from bot.env import Env
from core.changes.change import AnyChange
from core.changes.deploy import Deploy
from core.changes.merge import in_place, merge_log, same_version, with_diff
from core.common.errors import Refused, Unavailable
from core.common.model import DAY, MINUTE, Labels
from core.slo.selectors import fixed_labels
from core.slo.slo import Slo
from core.triage.evidence import Subject

log = logging.getLogger(__name__)
DEFAULT_REACH = 30 * DAY
_SERIES_HOURS = 20_000  # what someone who is waiting can afford to read
RECENT_LOOK = 5 * MINUTE
_LATEST_LOOK = timedelta(seconds=40)  # the server looks twice a minute
_NOTICED_WITHIN = 10 * MINUTE


class History(NamedTuple):
    changes: Sequence[AnyChange] = ()
    shows_deploys: bool = False  # whether a deploy would be among the changes, had there been one

    @property
    def deploys(self) -> tuple[Deploy, ...] | None:
        return tuple(c for c in self.changes if isinstance(c, Deploy)) if self.shows_deploys else None


def recent_history(
    env: Env,
    service: str,
    at: datetime,
    reach: timedelta = DEFAULT_REACH,
    group: Labels | None = None,
    steady_since: datetime | None = None,
) -> History:
    """Deploys and other changes up to `at`, oldest first, of any service: a callee may have no SLO.

    A change in the last seconds cannot explain errors that have been `steady_since` long before it, so the
    server's last look then stands in for asking Prometheus.
    """
    look = _covering_look(env, service, at, steady_since)
    stored = store.log_between(env.db, service, at - reach, at)
    is_agent = any(agent.service == service for agent in env.config.agents)
    fresh = History()
    if look:
        fresh = History(shows_deploys=bool(look.saw))
    elif env.config.prometheus and not is_agent:
        fresh = _not_yet_stored(env, service, stored, at, reach)
    shows_deploys = fresh.shows_deploys or any(isinstance(change, Deploy) for change in stored)
    return History(_merged(env, service, [*stored, *fresh.changes], group), shows_deploys)


def recent_changes(
    env: Env, service: str, at: datetime, reach: timedelta = DEFAULT_REACH
) -> tuple[AnyChange, ...] | None:
    """None when there is no history to consult."""
    history = recent_history(env, service, at, reach)
    return tuple(history.changes) if history.changes or history.shows_deploys else None


def recent_deploys(env: Env, subject: Subject, at: datetime) -> tuple[Deploy, ...] | None:
    """The deploys over a budget's window, or None when they cannot be seen."""
    return recent_history(env, subject.service, at, subject.window, subject.group).deploys


def recorded_changes(
    env: Env, service: str, at: datetime, reach: timedelta, group: Labels | None = None
) -> tuple[AnyChange, ...]:
    """As `recent_changes`, from the database alone."""
    return _merged(env, service, store.log_between(env.db, service, at - reach, at), group)


def first_slo(env: Env, service: str) -> Slo | None:
    """The SLO whose series show a service's versions."""
    return next((slo for slo in env.config.slos if slo.service == service), None)


def snapshot(env: Env, service: str, at: datetime) -> tuple[Snapshot, Look | None]:
    """What Prometheus shows now, and the server's last look if that was a moment ago."""
    last = store.last_look(env.db, service, "prometheus")
    last = last if last and abs(at - last.at) <= RECENT_LOOK else None
    return notice.snapshot(
        env, service, first_slo(env, service), at, 2 * RECENT_LOOK if last else LEAST_REACH
    ), last


def is_unchanged(now: Snapshot, last: Look | None) -> bool:
    return bool(last and last.saw == now.digest and not now.is_rolling)


def _covering_look(env: Env, service: str, at: datetime, steady_since: datetime | None) -> Look | None:
    if not (steady_since and (look := store.last_look(env.db, service, "prometheus"))):
        return None
    return look if max(at - _LATEST_LOOK, steady_since + _NOTICED_WITHIN) <= look.at <= at else None


def _merged(
    env: Env, service: str, changes: Sequence[AnyChange], group: Labels | None
) -> tuple[AnyChange, ...]:
    merged = merge_log(in_place(changes, _fixed_labels(env, service) | (group or {})))
    if not (repo := env.config.team(service).repo):
        return tuple(merged)
    api = env.config.github.api_url.rstrip("/") if env.config.github else "https://api.github.com"
    site = api.removesuffix("/api/v3").replace("://api.", "://")
    return tuple(
        with_diff(change, f"{site}/{repo}") if isinstance(change, Deploy) else change for change in merged
    )


def _fixed_labels(env: Env, service: str) -> Labels:
    """Those on which all of a service's SLIs agree, such as its namespace."""
    slos = (slo for slo in env.config.slos if slo.service == service)
    fixed = [set(fixed_labels(slo.sli.total[0].selector).items()) for slo in slos]
    return dict(set.intersection(*fixed)) if fixed else {}


def _not_yet_stored(
    env: Env, service: str, stored: Sequence[AnyChange], at: datetime, reach: timedelta
) -> History:
    try:
        now, last = snapshot(env, service, at)
        if not now.running or is_unchanged(now, last):
            return History(now.settings, shows_deploys=bool(now.running))
        # With older deploys already stored, only the last hours can hold news.
        reach = LEAST_REACH if (last and last.saw) or _shows_last_report(now, stored) else reach
        rollouts = notice.rollouts(env, now, at, reach, _SERIES_HOURS)
        return History([*now.settings, *rollouts], shows_deploys=True)
    except (Refused, Unavailable) as error:
        log.warning("%s: could not look for deploys in Prometheus. %s", service, error)
        return History()


def _shows_last_report(now: Snapshot, stored: Sequence[AnyChange]) -> bool:
    reports = [change for change in stored if isinstance(change, Deploy) and change.source == "reported"]
    return bool(reports) and any(
        same_version(max(reports, key=lambda deploy: deploy.at).version, running.source.version_name(value))
        for running in now.running
        for _, version in running.versions
        for value in version
    )
