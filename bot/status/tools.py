"""The read-only tools, for MCP and for questions. They take configured names and typed values, never a query.

A tool's docstring is what a model is told about it.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated

from pydantic import Field

from bot.agents import queries as agent_queries
from bot.changes import queries as change_queries
from bot.closing.store import closures, rules
from bot.env import Env
from bot.incidents.store import incidents
from bot.status.queries import overview
from bot.status.views import answers
from bot.triage import gather
from bot.triage.breakdown import count_by_label
from bot.triage.calls import call_graph
from bot.triage.store import bundles
from bot.triage.why import find_why, parse_since
from bot.watch.queries import judge_latest
from core.agents.agent import Agent
from core.agents.budget import brief
from core.common.errors import Refused
from core.common.model import Labels, Model
from core.incidents.incident import Incident
from core.slo import selectors
from core.slo.slo import Slo
from core.triage.evidence import Subject

_A_TIME = "An RFC 3339 time, or how long ago, such as 20m or 7d."
Service = Annotated[str, Field(description="A service or agent, as list_services names it.", max_length=500)]
ServiceOrAll = Annotated[str, Field(description="A service or agent. Omit it for them all.", max_length=500)]
SloName = Annotated[str | None, Field(description="One of its SLOs. Omit it for them all.", max_length=500)]
Limit = Annotated[int, Field(description="The most to list.", ge=1, le=500)]
Time = Annotated[str, Field(description=_A_TIME, max_length=80)]
Until = Annotated[str | None, Field(description=f"{_A_TIME} Omit it for now.", max_length=80)]
Word = Annotated[str, Field(max_length=200)]
Where = Annotated[Labels | None, Field(description="Count only traffic with these labels.", max_length=5)]


class Tools:
    def __init__(self, env: Env) -> None:
        self._env = env
        self.all: list[Callable[..., Model]] = [
            self.list_services,
            self.get_burn_state,
            self.triage,
            self.burn_breakdown,
            self.errors_by_label,
            self.find_origin,
            self.recent_deploys,
            self.recent_changes,
            self.judge_deploy,
            self.past_incidents,
            self.agent_runs,
        ]

    def list_services(self) -> answers.Services:
        """The services and agents that have a budget: the names that the other tools take."""
        return answers.Services(services=[*map(answers.configured, self._env.config.subjects)])

    def get_burn_state(self, service: ServiceOrAll = "", slo: SloName = None) -> answers.BurnStates:
        """How much error budget is left, how fast it burns, and any freeze or open incident. Worst first."""
        statuses = overview(self._env, service, live=bool(service)).statuses
        if service:
            wanted = {subject.name for subject in self._named(service, slo)}
            statuses = [status for status in statuses if status.subject.name in wanted]
        return answers.BurnStates(budgets=[*map(answers.burn_state, statuses)])

    def triage(self, service: Service, slo: SloName = None) -> answers.Triages:
        """The whole verdict: page, ticket or note, whether to freeze, the cause and what to do."""
        examined = (gather.examine(self._env, group) for group in self._groups(service, slo))
        return answers.Triages(reports=[*map(answers.triage, examined)])

    def burn_breakdown(self, service: Service, slo: SloName = None) -> answers.Breakdowns:
        """What is burning the budget: which traffic, which statuses, since when, and which deploy."""
        examined = (gather.examine(self._env, group) for group in self._groups(service, slo))
        return answers.Breakdowns(breakdowns=[*map(answers.breakdown, examined)])

    def errors_by_label(
        self,
        service: Service,
        label: Word,
        since: Time = "1h",
        until: Until = None,
        where: Where = None,
        slo: SloName = None,
    ) -> answers.LabelCounts:
        """Events and failures for each value of a label, such as region, route or status, in any period."""
        start, end = self._time(since), self._time(until) if until else self._env.now()
        if not (slos := [subject for subject in self._named(service, slo) if isinstance(subject, Slo)]):
            raise Refused(f"{service} is an agent. Use agent_runs.")
        counted = (
            (subject, count_by_label(self._env, selectors.narrow(subject, where or {}), label, start, end))
            for subject in slos
        )
        return answers.LabelCounts(counts=[answers.by_label(*pair) for pair in counted])

    def find_origin(self, service: Service, since: Time = "", slo: SloName = None) -> answers.Origins:
        """What a service calls, and where more errors or slower answers start, even if no budget burns."""
        start, groups = self._time(since) if since else None, self._groups(service, slo)
        origins = [answers.origin(find_why(self._env, group, start)) for group in groups]
        callees = call_graph(self._env).callees(groups[0].service) if isinstance(groups[0], Slo) else ()
        return answers.Origins(calls=sorted(callees) or None, origins=origins)

    def recent_deploys(self, service: Service, limit: Limit = 20) -> answers.Deploys:
        """The deploys in the budget's window, newest first."""
        subject = max(self._named(service), key=lambda subject: subject.window)
        known = (
            agent_queries.releases(self._env, subject)
            if isinstance(subject, Agent)
            else change_queries.recent_deploys(self._env, subject, self._env.now())
        )
        return answers.Deploys(service=subject.service, deploys=known and [*known][::-1][:limit])

    def recent_changes(self, service: Service, since: Time = "1d", limit: Limit = 20) -> answers.Changes:
        """Deploys, flags and config changes, newest first. The service may be one that another calls."""
        env, start = self._env, self._time(since)
        graph = call_graph(env) if env.config.slos else None
        if not (graph and graph.callers_of(service)):
            service = self._named(service)[0].service
        # Older changes tell a quiet period from a service with no history.
        reach = max(env.now() - start, change_queries.DEFAULT_REACH)
        log = change_queries.recent_changes(env, service, env.now(), reach)
        return answers.Changes(changes=log and [change for change in log[::-1] if change.at >= start][:limit])

    def judge_deploy(self, service: Service, version: Word = "") -> answers.DeployVerdict:
        """Whether a deploy of the last two hours is bad or ok. By default, the latest."""
        return answers.DeployVerdict(deploy=judge_latest(self._env, service, version))

    def past_incidents(
        self, service: ServiceOrAll = "", since: Time = "30d", limit: Limit = 10
    ) -> answers.Incidents:
        """Incidents, open or closed, newest first: each one's cause, and the rule that it left behind."""
        name = self._named(service)[0].service if service else None
        opened = incidents.since(self._env.db, self._time(since), name)
        return answers.Incidents(total=len(opened), incidents=[*map(self._recall, opened[::-1][:limit])])

    def agent_runs(self, service: Service, limit: Limit = 20) -> answers.Runs:
        """An agent's latest runs: how each ended, and the steps that were not planned or are missing."""
        latest = agent_queries.recent(self._env, agent_queries.named(self._env, service), limit)
        return answers.Runs(runs=[*map(brief, latest)])

    def _recall(self, incident: Incident) -> answers.PastIncident:
        db = self._env.db
        closure = closures.find(db, incident.id)
        cause = bundles.cause(db, incident.progress.cause_bundle_id)
        rule = rules.get(db, closure.rule_id) if closure and closure.rule_id else None
        return answers.past_incident(incident, cause, closure, rule)

    def _time(self, typed: str) -> datetime:
        return parse_since(typed, self._env.now())

    def _groups(self, service: str, slo: str | None) -> list[Subject]:
        return [
            group for subject in self._named(service, slo) for group in gather.each_group(self._env, subject)
        ]

    def _named(self, service: str, slo: str | None = None) -> list[Subject]:
        subjects = self._env.config.named(service)
        if chosen := [subject for subject in subjects if not slo or subject.name.lower() == slo.lower()]:
            return chosen
        known = ", ".join(subject.name for subject in subjects)
        raise Refused(f"{subjects[0].service} has no SLO called {slo!r}. It has: {known}.")
