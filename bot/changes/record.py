"""Record deploys and changes: those that pipelines report, and those noticed in Prometheus and on GitHub."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING
from zlib import crc32

from bot.changes import notice, store
from bot.changes.fleet import unchanged_services
from bot.changes.queries import DEFAULT_REACH, RECENT_LOOK, is_unchanged, snapshot
from bot.changes.store import Look
from bot.concurrency import together
from bot.env import Env
from core.changes import github
from core.changes.change import AnyChange
from core.changes.deploy import FROM_GITHUB, UNCONFIRMED, Deploy, Source
from core.changes.reports import read_changes, read_deploys
from core.common.errors import Refused, Unavailable
from core.common.model import DAY, MINUTE
from core.slo.slo import Slo

if TYPE_CHECKING:
    from bot.clients.github.answers import Deployment

log = logging.getLogger(__name__)
_SERIES_HOURS = 200_000
_TURN_SECONDS = 30
_TURNS = 120
_GITHUB_EVERY = 2 * MINUTE


def receive_deploys(env: Env, body: bytes) -> dict[str, object]:
    def reported_before(service: str, at: datetime) -> list[str]:
        earlier = store.between(env.db, spelling(env, service), at - DEFAULT_REACH, at)
        return [deploy.version for deploy in earlier if deploy.source == "reported" and deploy.at < at]

    read = partial(read_deploys, reported_before=reported_before)
    return _receive(env, body, read, '{"service": "checkout-api", "version": "v2.41.0"}')


def receive_changes(env: Env, body: bytes) -> dict[str, object]:
    return _receive(
        env, body, read_changes, '{"service": "checkout-api", "kind": "flag", "name": "new_cart"}'
    )


def _receive(
    env: Env, body: bytes, read: Callable[[bytes, str, datetime], Sequence[AnyChange]], example: str
) -> dict[str, object]:
    """A report over HTTP that gives no time happened just now."""
    if not body.strip():
        raise Refused(f"The body is empty: expected {example}.")
    kept = keep(env, read(body, "The body", env.now().replace(microsecond=0)))
    return {"stored": len(kept), "notes": unconfigured(env, kept)}


def unconfigured(env: Env, log: Sequence[AnyChange]) -> list[str]:
    names = sorted({change.service for change in log} - {subject.service for subject in env.config.subjects})
    return [f"Kept, but the config has no service called {name!r}." for name in names[:10]]


def keep(env: Env, log: Sequence[AnyChange]) -> list[AnyChange]:
    """A service that is not in the config is kept too: it may be a callee, or be added later."""
    names = {name: spelling(env, name) for name in {change.service for change in log}}
    kept = [change.replace(service=names[change.service]) for change in log]
    store.save(env.db, kept)
    return kept


def spelling(env: Env, service: str) -> str:
    """The name in the letter case that the config has."""
    names = [subject.service for subject in env.config.subjects if subject.service.lower() == service.lower()]
    return service if service in names else min(names, default=service)


def discover(env: Env) -> None:
    """Keep what Prometheus and GitHub show, so that a card need not wait for it."""
    by_repo: dict[str, list[str]] = defaultdict(list)
    for service, team in env.config.teams.items():
        if team.repo:
            by_repo[team.repo].append(service)
    looks = {slo.service: partial(_in_prometheus, env, slo) for slo in _worth_a_look(env)}
    looks |= {repo: partial(_on_github, env, repo, services) for repo, services in by_repo.items()}
    together((partial(_tried, name, look) for name, look in looks.items()), at_once=2)


def _worth_a_look(env: Env) -> list[Slo]:
    """Each service's first SLO, unless the last look at it still holds."""
    at, first_slos = env.now(), {slo.service: slo for slo in reversed(env.config.slos)}
    recent = store.looked_since(env.db, "prometheus", at - RECENT_LOOK, at)
    # Each also has a turn every hour, for a changed config or samples that came late.
    turn = at.timestamp() // _TURN_SECONDS % _TURNS
    known = [
        slo for name, slo in first_slos.items() if name in recent and crc32(name.encode()) % _TURNS != turn
    ]
    unchanged = unchanged_services(env, known, at)
    store.renew_looks(env.db, unchanged, "prometheus", at)
    return [slo for service, slo in first_slos.items() if service not in unchanged]


def _tried(name: str, look: Callable[[], None]) -> None:
    try:
        look()
    except (Refused, Unavailable) as error:
        log.warning("%s: could not look for deploys. %s", name, error)


def _in_prometheus(env: Env, slo: Slo) -> None:
    at = env.now()
    now, last = snapshot(env, slo.service, at)
    store.save(env.db, now.settings)
    if not is_unchanged(now, last):
        reach = notice.LEAST_REACH if last and last.saw else slo.window
        store.save(env.db, notice.rollouts(env, now, at, reach, _SERIES_HOURS))
    if now.is_whole:
        store.note_look(env.db, slo.service, "prometheus", Look(at, now.digest))


def _on_github(env: Env, repo: str, services: Sequence[str]) -> None:
    at, last = env.now(), store.last_look(env.db, repo, "github")
    if not env.github or (last and at - last.at < _GITHUB_EVERY):
        return
    # A deployment is listed by when it was asked for, and may begin much later.
    since = last.at - DAY if last else at - 7 * DAY

    def is_wanted(deployment: "Deployment") -> bool:
        stored = _stored_as(env, services, deployment).values()
        return any(not deploy or deploy.failed is None for deploy in stored)

    keep_deployments(env, services, env.github.repo(repo).deployments(since, is_wanted))
    store.note_look(env.db, repo, "github", Look(at, ""))


def keep_deployments(env: Env, services: Sequence[str], deployments: Sequence["Deployment"]) -> int:
    """Store those that have begun, as deploys of some of one repository's services."""
    deploys = []
    for deployment in deployments:
        started_at = github.started_at(deployment.created_at, deployment.states)
        for service, stored in _stored_as(env, services, deployment).items():
            # One that is stored keeps its time, since a webhook tells only one state.
            if at := stored.at if stored else started_at:
                deploys.append(
                    Deploy(
                        service=service,
                        version=github.version(deployment.ref, deployment.sha),
                        deployed_at=at,
                        author=deployment.author,
                        url=deployment.url,
                        source=stored.source if stored else _source(services, deployment),
                        failed=github.has_failed(deployment.states),
                    )
                )
    store.save(env.db, deploys)
    return len(deploys)


def _stored_as(env: Env, services: Sequence[str], deployment: "Deployment") -> dict[str, Deploy | None]:
    """The services that it may be a deploy of, each with that deploy if it is stored."""
    if not github.is_production(deployment.environment, deployment.production):
        return {}
    # A nightly job that only wants the environment's secrets would be a suspect every night.
    if deployment.is_scheduled and not github.job_deploys(deployment.job_name or ""):
        return {}
    version, asked_at = github.version(deployment.ref, deployment.sha), deployment.created_at
    until = max(deployment.states.values(), default=env.now())

    def stored(service: str) -> Deploy | None:
        since = reversed(store.between(env.db, service, asked_at, until))
        alike = (deploy for deploy in since if deploy.source in FROM_GITHUB and deploy.version == version)
        return next((deploy for deploy in alike if deploy.at >= asked_at), None)

    return {service: stored(service) for service in _named(services, deployment) or services}


def _source(services: Sequence[str], deployment: "Deployment") -> Source:
    is_a_deploy = deployment.job_name is None or github.job_deploys(deployment.job_name)
    return "github" if is_a_deploy and (len(services) == 1 or _named(services, deployment)) else UNCONFIRMED


def _named(services: Sequence[str], deployment: "Deployment") -> Sequence[str]:
    fields = deployment.payload, deployment.task, deployment.environment, deployment.job_name or ""
    return github.named_services(services, *fields)
