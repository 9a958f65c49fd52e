"""Services that call each other, written to a real Prometheus as their own metrics and a mesh's would be."""

from dataclasses import dataclass, field
from itertools import pairwise
from uuid import uuid4

import numpy as np

from benchmarks.offline import NOW
from bot.changes import store
from bot.config.file import parse
from bot.demo import tsdb
from bot.triage.gather import examine
from core.changes.change import Change
from core.changes.deploy import Deploy
from core.common.model import MINUTE
from tests.support.backends import env_for

STEP = 30
MINUTES = np.arange(-75 * 60, 1, STEP) / 60  # from now
ONSET = -8
VISITORS = 20  # requests a second that each service gets from outside the fleet
TIMEOUT = 1


def during(start=ONSET, end=0):
    return (start < MINUTES) & (end >= MINUTES)


@dataclass
class Node:
    fails: float = 0
    delay: float = 0
    replicas_down: float = 0  # of two
    throttled: float = 0
    oom_kills: float = 0
    configured: bool = True
    awaits_scrape: bool = False  # its series lack their last sample
    host: str | None = None
    visitors: float = VISITORS
    replaced_at: float | None = None  # the minute at which 2.0.0 takes all the traffic from 1.0.0
    broken_replica: str | None = None  # one that serves half of the traffic, with all the failures
    help_fails: float | None = None  # the error ratio of /help, which like /about calls nothing
    canary: str | None = (
        None  # a version that serves half of the traffic from the onset, with all the failures
    )


@dataclass
class Call:
    times: float = 1  # for each request that the caller gets; under 1, only that share of them make it
    vital: bool = True
    dropped: float = 0
    cut_off: float = 0  # by a circuit breaker: these fail, and no metric counts them as calls


@dataclass
class Outcome:
    ok: np.ndarray
    failed: np.ndarray
    unanswered: np.ndarray
    latency: np.ndarray


@dataclass
class Fleet:
    """`chains` are such as "web>cart>stock". The first service is the one that is asked about."""

    url: str
    database_url: str
    chains: tuple[str, ...]
    source: str = "otel"
    sampled: float = 1  # the share of calls that the source counts
    namespaces: dict = field(default_factory=dict)  # by service; with these, each SLO is grouped by namespace
    suffix: str = field(default_factory=lambda: f"-x{uuid4().hex[:6]}")

    def __post_init__(self):
        paths = [chain.split(">") for chain in self.chains]
        self.nodes = {name: Node() for path in paths for name in path}
        self.calls = {pair: Call() for path in paths for pair in pairwise(path)}
        self.root, self.changes, self._env = paths[0][0], [], None

    def __getitem__(self, name):
        return self.calls[name] if isinstance(name, tuple) else self.nodes[name]

    def deploy(self, name, version, minute):
        self.changes.append(
            Deploy(service=name + self.suffix, version=version, deployed_at=NOW + minute * MINUTE)
        )

    def change(self, name, kind, what, minute):
        self.changes.append(
            Change(service=name + self.suffix, kind=kind, name=what, at=NOW + minute * MINUTE)
        )

    @property
    def env(self):
        """Writes the series on first use."""
        if not self._env:
            tsdb.write(self.url, self._series())
            self._env = env_for(self.url, self.database_url, now=NOW)
            services = [self._entry(name) for name, node in self.nodes.items() if node.configured]
            self._env.config = parse({"prometheus": {"url": self.url}, "services": services})
            store.save(self._env.db, self.changes)
        return self._env

    @property
    def slo(self):
        return self.env.config.slos[0]

    def triage(self):
        return examine(self.env, self.slo)

    def plain(self, text):
        return text.replace(self.suffix, "")

    def _entry(self, name):
        total = f'http_server_request_duration_seconds_count{{job="{name}{self.suffix}"}}'
        sli = {"total": total, "bad": total[:-1] + ',code=~"5.."}'}
        callees = [callee + self.suffix for caller, callee in self.calls if caller == name]
        declared = {"depends_on": callees} if self.source == "depends_on" else {}
        entry = {"name": name + self.suffix, "objective": 99.9, "window": "1d", "sli": sli}
        return entry | declared | ({"group_by": ["namespace"]} if self.namespaces else {})

    def _as_scraped(self, name, series):
        namespace = {"namespace": self.namespaces[name]} if self.namespaces else {}
        for labels, times, values in series:
            if (seen := times <= _TIMES[-2 if self[name].awaits_scrape else -1]).any():
                yield labels | namespace, times[seen], values[seen]

    def _run(self):
        """Rounds enough for load, failures and waiting to settle, also in a cycle."""
        flat = np.zeros(len(MINUTES))
        load, fails, latency = (dict.fromkeys(self.nodes, flat) for _ in range(3))
        outcomes = {}
        for _ in range(12):
            for (caller, callee), call in self.calls.items():
                sent = load[caller] * call.times * (1 - call.cut_off)
                reached = (1 - call.dropped) * (1 - self[callee].replicas_down / 2)
                answered = sent * reached * (1 - 0.5 * (latency[callee] > TIMEOUT))
                waited = np.minimum(latency[callee], TIMEOUT)
                outcomes[caller, callee] = Outcome(
                    answered * (1 - fails[callee]), answered * fails[callee], sent - answered, waited
                )
            for name, node in self.nodes.items():
                inbound = sum(o.ok + o.failed for (_, callee), o in outcomes.items() if callee == name)
                load[name] = (node.visitors + flat + inbound) * (node.replicas_down < 2)
                well, latency[name] = 1 - node.fails + flat, 0.02 + node.delay + flat
                for (caller, callee), outcome in outcomes.items():
                    if caller == name:
                        call, lost = self[caller, callee], outcome.failed + outcome.unanswered
                        share = np.minimum(call.times, 1)
                        well = well * (1 - call.vital * share * lost / np.maximum(lost + outcome.ok, 1e-9))
                        well = well * (1 - call.cut_off)
                        latency[name] = latency[name] + share * outcome.latency
                fails[name] = 1 - well
        return load, fails, latency, outcomes

    def _series(self):
        load, fails, latency, outcomes = self._run()
        for name, node in self.nodes.items():
            if node.configured:
                own = self._own(name + self.suffix, node, load[name], fails[name], latency[name])
                yield from self._as_scraped(name, own)
        for (caller, callee), outcome in outcomes.items():
            name = callee + self.suffix
            host = self[callee].host or f"{name}.{self.namespaces.get(callee, 'shop')}.svc.cluster.local"
            for labels, rate in (SOURCES | OTHER_SPELLINGS)[self.source](
                caller + self.suffix, name, host, outcome
            ):
                yield from self._as_scraped(caller, _counter(labels, rate * self.sampled))

    def _own(self, name, node, load, fails, latency):
        old = load * (1 - during() / 2) if node.canary else 0 * load
        well, failing = {"version": "1.0.0"}, {"version": node.canary} if node.canary else {}
        if node.replaced_at is not None:
            old, failing = load * ~during(node.replaced_at), {"version": "2.0.0"}
        if node.broken_replica:
            old, well, failing = load / 2, {"instance": "10.0.0.1:8081"}, {"instance": node.broken_replica}
        parts = [
            (well, "200", old),
            (failing, "200", np.maximum(load * (1 - fails) - old, 0)),
            (failing, "500", load * fails),
        ]
        if node.help_fails is not None:
            parts = [(part | {"route": "/"}, code, rate) for part, code, rate in parts]
            parts += [({"route": "/about"}, "200", load)]
            shares = {"200": 1 - node.help_fails, "500": node.help_fails}
            parts += [({"route": "/help"}, code, load * share) for code, share in shares.items()]
        for part, code, rate in parts:
            own = {"job": name, "code": code} | part
            each = 0.02 if part.get("route") in ("/help", "/about") else latency
            timer = _timer("http_server_request_duration_seconds", own, rate, each)
            for labels, events in timer:
                yield from _counter(labels, events, present=node.replicas_down + 0 * load < 2)
        for replica in (0, 1):
            target = {"__name__": "up", "job": name, "instance": f"{node.host or '10.0.0.1'}:808{replica}"}
            yield target, _TIMES, 1.0 * (node.replicas_down + 0 * load <= replica)
        pod = {"pod": f"{name}-6d4cf56db6-x7k2p", "container": "app"}
        yield from _counter(pod | {"__name__": "container_cpu_cfs_periods_total"}, 10 + 0 * load)
        throttled = pod | {"__name__": "container_cpu_cfs_throttled_periods_total"}
        yield from _counter(throttled, 10 * (0.05 + node.throttled) + 0 * load)
        kills = np.cumsum(node.oom_kills + 0 * load)
        yield pod | {"__name__": "kube_pod_container_status_restarts_total"}, _TIMES, kills
        if kills.any():
            reason = {"__name__": "kube_pod_container_status_last_terminated_reason", "reason": "OOMKilled"}
            yield pod | reason, _TIMES[kills > 0], np.ones((kills > 0).sum())


_TIMES = NOW.timestamp() + 60 * MINUTES - 1


def _counter(labels, rate, present=True):
    """A series appears with its first event."""
    values = np.cumsum(rate * STEP)
    if (shown := (values > 0) & present).any():
        yield labels, _TIMES[shown], values[shown]


def _timer(name, labels, rate, each):
    yield labels | {"__name__": f"{name}_count"}, rate
    yield labels | {"__name__": f"{name}_sum"}, rate * each


def _client(timer, caller_label, host_label, *endings, unit=1):
    def source(caller, callee, host, outcome):
        for ending, rate in zip(endings, (outcome.ok, outcome.failed, outcome.unanswered), strict=True):
            labels = {caller_label: caller, host_label: host} | ending
            yield from _timer(timer, labels, rate, outcome.latency * unit)

    return source


def _istio(caller, callee, host, outcome):
    """The callee's workload is not named as its Kubernetes service is, and both proxies report a call."""
    pair = {"source_workload": caller, "destination_service_name": f"svc-{callee}"}
    for reporter, workload, code, rate in (
        ("source", callee, "200", outcome.ok),
        ("source", callee, "500", outcome.failed),
        ("source", "unknown", "503", outcome.unanswered),
        ("destination", callee, "200", outcome.ok),
        ("destination", callee, "500", outcome.failed),
    ):
        labels = pair | {"reporter": reporter, "destination_workload": workload, "response_code": code}
        yield labels | {"__name__": "istio_requests_total"}, rate
        yield from _timer("istio_request_duration_milliseconds", labels, rate, outcome.latency * 1000)


def _linkerd(caller, callee, host, outcome):
    pair = {"direction": "outbound", "deployment": caller, "authority": f"{host}:8080"}
    for ending, rate in (
        ({"dst_deployment": callee, "classification": "success"}, outcome.ok),
        ({"dst_deployment": callee, "classification": "failure"}, outcome.failed),
        ({"classification": "failure"}, outcome.unanswered),
    ):
        yield pair | ending | {"__name__": "response_total"}, rate
        yield from _timer("response_latency_ms", pair | ending, rate, outcome.latency * 1000)


def _service_graph(caller, callee, host, outcome):
    pair, bad = {"client": caller, "server": callee}, outcome.failed + outcome.unanswered
    yield pair | {"__name__": "traces_service_graph_request_total"}, outcome.ok + bad
    yield pair | {"__name__": "traces_service_graph_request_failed_total"}, bad
    yield from _timer("traces_service_graph_request_client_seconds", pair, outcome.ok + bad, outcome.latency)


def _paired_spans(caller, callee, host, outcome):
    """A service graph that has no edge for a call which left no server span."""
    yield from _service_graph(caller, callee, host, Outcome(outcome.ok, outcome.failed, 0, outcome.latency))


SOURCES = {
    "istio": _istio,
    "linkerd": _linkerd,
    "service graph": _service_graph,
    "paired spans": _paired_spans,
    "otel": _client(
        "http_client_request_duration_seconds",
        "job",
        "server_address",
        {"http_response_status_code": "200"},
        {"http_response_status_code": "500", "error_type": "500"},
        {"error_type": "ConnectionError"},
    ),
    "otel grpc": _client(
        "rpc_client_duration_milliseconds",
        "service_name",
        "net_peer_name",
        *({"rpc_grpc_status_code": code} for code in ("0", "13", "14")),
        unit=1000,
    ),
    "otel database": _client(
        "db_client_operation_duration_seconds",
        "job",
        "server_address",
        {},
        {"error_type": "53300"},
        {"error_type": "timeout"},
    ),
    "micrometer": _client(
        "http_client_requests_seconds",
        "application",
        "client_name",
        *({"status": status} for status in ("200", "503", "CLIENT_ERROR")),
    ),
    "depends_on": lambda *_: (),
}
# These differ from one of the above only in their names.
OTHER_SPELLINGS = {
    "otel, old names": _client(
        "http_client_duration_milliseconds",
        "job",
        "net_peer_name",
        *({"http_status_code": "200"}, {"http_status_code": "500"}, {}),
        unit=1000,
    ),
    "otel, no unit": _client(
        "http_client_request_duration",
        "job",
        "server_address",
        {"http_response_status_code": "200"},
        {"http_response_status_code": "500", "error_type": "500"},
        {"error_type": "ECONNRESET"},
    ),
    "otel, old names, no unit": _client(
        "http_client_duration",
        "job",
        "net_peer_name",
        *({"http_status_code": "200"}, {"http_status_code": "500"}, {}),
        unit=1000,
    ),
    "otel rpc": _client(
        "rpc_client_call_duration_seconds",
        "job",
        "server_address",
        {"rpc_response_status_code": "OK"},
        {"rpc_response_status_code": "INTERNAL", "error_type": "INTERNAL"},
        {"error_type": "java.net.ConnectException"},
    ),
    "beyla grpc": _client(
        "rpc_client_duration_seconds",
        "service_name",
        "server_address",
        *({"rpc_grpc_status_code": code} for code in ("0", "13", "14")),
    ),
    "quarkus": _client(
        "http_client_requests_seconds",
        "job",
        "clientName",
        *({"status": status} for status in ("200", "503", "IO_ERROR")),
    ),
    "micrometer grpc": _client(
        "grpc_client_seconds",
        "application",
        "net_peer_name",
        *({"grpc_status_code": code} for code in ("OK", "INTERNAL", "UNAVAILABLE")),
    ),
    "micrometer jdbc": _client(
        "jdbc_query_seconds",
        "application",
        "jdbc_datasource_name",
        *({"error": error} for error in ("none", "PSQLException", "SQLTimeoutException")),
    ),
    "micrometer mongodb": _client(
        "mongodb_driver_commands_seconds",
        "application",
        "server_address",
        {"command": "find", "status": "SUCCESS"},
        *({"command": command, "status": "FAILED"} for command in ("find", "insert")),
    ),
}
