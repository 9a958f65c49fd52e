"""Who calls whom, by the names that the config uses."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from core.cause.calls.sources import CallSource
from core.common.model import Labels

_UNNAMED = ("", "unknown", "none", "PassthroughCluster", "BlackHoleCluster", "InboundPassthroughCluster")
_LOOPBACK = ("localhost", "127.0.0.1")  # every machine has its own
_HOST_AND_PORT = re.compile(r"([\w.-]+):\d+")
_PRIVATE_HOST = re.compile(r".+\.(svc|local|localhost|internal|consul|lan)")
_IN_A_NAMESPACE = re.compile(r"[\w-]+\.([\w-]+)\.svc\b")
_COMMON_FIRST_LABELS = ("api", "www", "app")  # api.stripe.com is not a service that someone called `api`


class Caller(NamedTuple):
    """The series in which one source shows one service's calls."""

    source: CallSource
    label: str
    value: str


class CallGraph:
    def __init__(
        self,
        series: Iterable[tuple[CallSource, Labels]],
        targets: Sequence[Labels],
        configured: Mapping[str, str],
        depends_on: Mapping[str, Sequence[str]],
    ) -> None:
        """`configured` maps each name that a configured service has in the metrics to its own."""
        self.depends_on = depends_on
        self.callers: dict[str, list[Caller]] = defaultdict(list)
        self.measured: dict[str, dict[str, str]] = defaultdict(dict)  # caller: {callee: the source's name}
        in_namespaces = {job: name for job in configured if (name := _without_namespace(job)) != job}
        uses = Counter(in_namespaces.values())
        self._names = {name: configured[job] for job, name in in_namespaces.items() if uses[name] == 1}
        self._names |= configured
        calls = [(caller, labels) for source, labels in series if (caller := self._caller(source, labels))]
        for caller, labels in calls:
            self._join_workload_and_host(caller.source, labels)
        for caller, _ in calls:
            name = _without_namespace(caller.value)
            # Where the config says prod/cart, staging/cart is another service.
            name = caller.value if name in uses else name
            self._names.setdefault(caller.value, self._names.setdefault(name, name))
        self._addresses = self._by_address(targets)
        self._runs_in: dict[str, set[str]] = defaultdict(set)  # each service's namespaces
        self._calls_into: dict[tuple[str, str, str], set[str]] = defaultdict(
            set
        )  # by caller, its own, callee
        for target in targets:
            if service := self._names.get(_without_namespace(target.get("job", ""))):
                self._runs_in[service].update(_values(["namespace"], target))
        for caller, labels in calls:
            service = self._names[caller.value]
            if caller not in self.callers[service]:
                self.callers[service].append(caller)
            self._runs_in[service].update(_values([caller.source.namespace], labels))
            if (callee := self.callee(caller.source, labels)) and callee != service:
                self.measured[service].setdefault(callee, caller.source.name)
                edge = service, labels.get(caller.source.namespace, ""), callee
                self._calls_into[edge].update(_callee_namespaces(caller.source, labels))

    def callees(self, service: str) -> list[str]:
        return sorted({*self.measured.get(service, ()), *self.depends_on.get(service, ())})

    def callers_of(self, service: str) -> list[str]:
        return sorted(name for name in {*self.measured, *self.depends_on} if service in self.callees(name))

    def paths_from(self, service: str) -> dict[str, tuple[str, ...]]:
        """The shortest path to each service that its calls reach, nearest first."""
        paths: dict[str, tuple[str, ...]] = {service: (service,)}
        callers = [service]
        for caller in callers:
            for callee in self.callees(caller):
                if callee not in paths:
                    paths[callee] = (*paths[caller], callee)
                    callers.append(callee)
        return paths

    def namespace_of(self, service: str, root: str, roots_namespace: str) -> str | None:
        """Which of the services with this name is reached by the calls from the root in that namespace."""
        namespace = roots_namespace
        for caller, callee in pairwise(self.paths_from(root).get(service, ())):
            named = self._calls_into.get((caller, namespace, callee))
            runs_in = self._runs_in.get(callee, set())
            # Kubernetes looks a short host name up in the caller's own namespace.
            possible = named or runs_in & {namespace} or runs_in
            if len(possible) != 1:
                return None
            [namespace] = possible
        is_ambiguous = len(self._runs_in.get(service, ())) != 1
        return namespace if is_ambiguous else None

    def only_namespace(self, service: str) -> str | None:
        namespaces = self._runs_in.get(service, set())
        return next(iter(namespaces)) if len(namespaces) == 1 else None

    def aliases(self, service: str) -> list[str]:
        """What its workloads, jobs and hosts are called."""
        return sorted({service, *(alias for alias, name in self._names.items() if name == service)})

    def callee(self, source: CallSource, labels: Labels) -> str | None:
        names = [*_values(source.workloads, labels), *map(_host, _values(source.hosts, labels))]
        known = (self._known(name) or self._addresses.get(name) for name in names)
        return next(filter(None, known), names[0] if names else None)

    def _by_address(self, targets: Iterable[Labels]) -> dict[str, str]:
        """The hosts on which Prometheus scrapes exactly one service, beside any exporters."""
        services = defaultdict(set)
        for target in targets:
            if service := self._names.get(_without_namespace(target.get("job", ""))):
                services[_host(target.get("instance", ""))].add(service)
        return {host: min(own) for host, own in services.items() if len(own) == 1 and host not in _LOOPBACK}

    def _caller(self, source: CallSource, labels: Labels) -> Caller | None:
        named = [Caller(source, name, labels[name]) for name in source.callers if _values([name], labels)]
        known = (
            caller for caller in named if {caller.value, _without_namespace(caller.value)} & {*self._names}
        )
        return next(known, named[0] if named else None)

    def _join_workload_and_host(self, source: CallSource, labels: Labels) -> None:
        """A mesh names both while the callee is up, and only the host once it is down."""
        workloads, hosts = _values(source.workloads, labels), _values(source.hosts, labels)
        if workloads and hosts:
            names = workloads[0], _host(hosts[0])
            service = next(filter(None, map(self._known, names)), names[1])
            for name in names:
                self._names.setdefault(name, service)

    def _known(self, host: str) -> str | None:
        first_label = host.partition(".")[0]
        if first_label in _COMMON_FIRST_LABELS and not _PRIVATE_HOST.fullmatch(host):
            return self._names.get(host)
        return self._names.get(host) or self._names.get(first_label)


def _values(names: Sequence[str], labels: Labels) -> list[str]:
    return [labels[name] for name in names if labels.get(name, "") not in _UNNAMED]


def _callee_namespaces(source: CallSource, labels: Labels) -> list[str]:
    in_hosts = (match[1] for host in _values(source.hosts, labels) if (match := _IN_A_NAMESPACE.match(host)))
    return _values([source.callee_namespace], labels) or [*in_hosts]


def _host(address: str) -> str:
    return match[1] if (match := _HOST_AND_PORT.fullmatch(address)) else address


def _without_namespace(job: str) -> str:
    """OpenTelemetry and the Prometheus Operator write a job as namespace/name."""
    return match[1] if (match := re.fullmatch(r"[\w.-]+/([\w.-]+)", job)) else job
