"""Learn who calls whom, and read the services along the calls that are in trouble."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import chain
from threading import Lock

import numpy as np

from bot.clients.prometheus import Aggregated, Series, TooMuch
from bot.concurrency import together
from bot.config.settings import Config
from bot.env import Env
from core.budgets.counts import Counts
from core.budgets.likelihood import Floats
from core.cause.calls import queries
from core.cause.calls.graph import CallGraph
from core.cause.calls.readings import RATE_SECONDS, ServiceReadings
from core.common.model import MINUTE, Labels
from core.slo.labels import service_in
from core.slo.selectors import fixed_labels
from core.slo.slo import Slo

log = logging.getLogger(__name__)
LEARN_EVERY = 5 * MINUTE


@dataclass
class _Learnt:
    graph: CallGraph | None = None
    at: datetime | None = None
    config: Config | None = None
    learning: Lock = field(default_factory=Lock)


def call_graph(env: Env) -> CallGraph:
    """The server learns it on a schedule, so that no card waits for a query that spans the fleet."""
    if graph := kept_graph(env):
        return graph
    with env.kept(_Learnt).learning:
        return kept_graph(env) or _learn(env)


def learn(env: Env) -> None:
    if env.config.slos:
        _learn(env)


def _learn(env: Env) -> CallGraph:
    at, config = env.now(), env.config
    try:
        answer = [labels for labels, _ in env.prometheus.instant(queries.graph_query(), at)]
    except TooMuch as error:
        log.warning("Could not learn who calls whom, so only `depends_on` is followed. %s", error)
        answer = []
    depends_on = {service: team.depends_on for service, team in config.teams.items()}
    graph = CallGraph(queries.graph_series(answer), queries.targets(answer), _names(config.slos), depends_on)
    learnt = env.kept(_Learnt)
    learnt.graph, learnt.at, learnt.config = graph, at, config
    return graph


def kept_graph(env: Env) -> CallGraph | None:
    """The graph, if it can be had without asking Prometheus."""
    learnt = env.kept(_Learnt)
    is_fresh = learnt.at and learnt.config is env.config and abs(env.now() - learnt.at) <= 2 * LEARN_EVERY
    return learnt.graph if is_fresh else None


def _names(slos: Sequence[Slo]) -> dict[str, str]:
    """A service also goes by the name in its SLI, unless other services have that name in theirs.

    Linkerd's series all have one job, and name the workload in `deployment`.
    """
    fixed = [(fixed_labels(slo.sli.total[0].selector), slo.service) for slo in slos]
    in_sli = {(labels.get("deployment") or service_in(labels), service) for labels, service in fixed}
    uses = Counter(alias for alias, _ in in_sli)
    aliases = {alias: service for alias, service in in_sli if alias and uses[alias] == 1}
    return aliases | {slo.service: slo.service for slo in slos}


def read_service(
    env: Env,
    service: str,
    slo: Slo | None,
    place: Labels,
    counts: Counts | None,
    spans: Sequence[Floats],
    rate_seconds: int = RATE_SECONDS,
) -> ServiceReadings:
    """`counts` are the SLO's, if they have been read."""
    times = np.concatenate(spans)
    counted = (
        queries.counted_requests(slo, counts, times)
        if slo and counts and rate_seconds == RATE_SECONDS
        else None
    )
    asked = queries.ServiceQueries(service, slo, call_graph(env), place, counted, rate_seconds)
    size = env.prometheus.sizes.of(slo.sli.total[0].selector, times[-1]) if slo else None
    *requests, resources = asked.all(size.steady_scrape_seconds if size else 0)

    def read(query: str, span: Floats) -> list[Series]:
        try:
            return env.prometheus.range(query, span[0], span[-1], span[1] - span[0])
        except Aggregated:
            if query != resources:
                raise
            return []  # as where nothing measures the pods

    answers = together(partial(read, query, span) for query in (*requests, resources) for span in spans)
    series: dict[frozenset[tuple[str, str]], Floats] = {}
    for labels, at, values in chain.from_iterable(answers):
        row = series.setdefault(frozenset(labels.items()), np.full(len(times), np.nan))
        # Some backends move the steps a little.
        row[np.abs(at[:, None] - times).argmin(axis=1)] = values
    return asked.readings([(dict(labels), row) for labels, row in series.items()], len(times))
