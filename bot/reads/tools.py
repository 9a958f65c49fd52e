"""What each MCP tool reads."""

from bot.env import Env
from bot.reads import gather, handover, runs
from bot.reads.deploys import recent_deploys
from bot.views import tools as view
from core.agent import Agent
from core.bundle import Bundle
from core.errors import Refused
from core.subject import Subject


def services(env: Env) -> view.Services:
    return view.Services(services=[view.configured(subject) for subject in env.config.subjects])


def burn_states(env: Env, service: str, slo: str | None) -> view.BurnStates:
    wanted = {subject.name for subject in _named(env, service, slo)}
    standings = [one for one in handover.standings(env, service) if one.subject.name in wanted]
    return view.BurnStates(budgets=[view.burn_state(standing) for standing in standings])


def breakdowns(env: Env, service: str, slo: str | None) -> view.Breakdowns:
    return view.Breakdowns(breakdowns=[view.breakdown(bundle) for bundle in _examined(env, service, slo)])


def deploys(env: Env, service: str, limit: int) -> view.Deploys:
    subject = max(env.config.named(service), key=lambda subject: subject.window)
    found = (
        runs.releases(env, subject) if isinstance(subject, Agent) else recent_deploys(env, subject, env.now())
    )
    return view.Deploys(service=subject.service, deploys=None if found is None else [*found][::-1][:limit])


def triages(env: Env, service: str, slo: str | None) -> view.Triages:
    return view.Triages(reports=[view.triage(bundle) for bundle in _examined(env, service, slo)])


def _examined(env: Env, service: str, slo: str | None) -> list[Bundle]:
    groups = [group for subject in _named(env, service, slo) for group in gather.each_group(env, subject)]
    return [gather.examine(env, group) for group in groups]


def _named(env: Env, service: str, slo: str | None) -> list[Subject]:
    subjects = env.config.named(service)
    if chosen := [subject for subject in subjects if not slo or subject.name.lower() == slo.lower()]:
        return chosen
    known = ", ".join(subject.name for subject in subjects)
    raise Refused(f"{subjects[0].service} has no SLO called {slo!r}. It has: {known}.")
