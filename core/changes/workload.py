"""How to find a service's other series: those of its processes, and those that Kubernetes keeps about it."""

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from core.changes.deploy import Deploy
from core.common.model import Labels
from core.slo.labels import ENVIRONMENT_LABELS, NAMESPACE_LABELS, TARGET_SERVICE_LABELS, service_in
from core.slo.selectors import any_of, quoted

# Fewer than the place labels: these make up the key of a stored deploy, which another label would change.
_CLUSTER_LABELS = ("cluster", *ENVIRONMENT_LABELS)
DEPLOYED_TO_LABELS = (*NAMESPACE_LABELS, *_CLUSTER_LABELS, "region")


class Workload(NamedTuple):
    service: str
    names: str  # a regular expression
    scope: str  # matchers for where it runs, each after a comma

    @classmethod
    def of(cls, service: str, fixed: Labels, requests: Sequence[Labels]) -> "Workload":
        """From the labels that its SLI fixes and those of its requests, if it has an SLO."""
        # Where the service has a label of its own, `job` may be shared with others, so only one is taken.
        names = any_of({service, service_in(fixed) or service})
        places = {name: {fixed[name]} for name in _CLUSTER_LABELS if name in fixed}
        places["namespace"] = {
            namespace for labels in (fixed, *requests) if (namespace := _namespace(labels))
        }
        scope = (f",{name}=~{quoted(any_of({*values, ''}))}" for name, values in places.items() if values)
        return cls(service, names, "".join(scope))

    def own_series(self, metric_matcher: str) -> tuple[str, ...]:
        """Selectors for a metric that its processes export, under each label that may name the service."""
        patterns = dict.fromkeys(TARGET_SERVICE_LABELS, self.names) | {"job": f"(.+/)?({self.names})"}
        return tuple(
            f"{{{metric_matcher},{label}=~{quoted(pattern)}{self.scope}}}"
            for label, pattern in patterns.items()
        )

    def own_metrics(self, pattern: str, names: Sequence[str] | None) -> tuple[str, ...]:
        """The same for these metrics, or with None, for all whose names have the pattern."""
        if names is None:
            return self.own_series(f"__name__=~{quoted(pattern)}")
        return tuple(selector for name in names for selector in self.own_series(f"__name__={quoted(name)}"))

    def object_series(self, metric: str, label: str, suffix: str) -> tuple[str, ...]:
        """A selector for the Kubernetes objects that are named after the service."""
        return (f"{metric}{{{label}=~{quoted(f'({self.names}){suffix}')}{self.scope}}}",)

    def is_ambiguous(self, series: Sequence[Labels]) -> bool:
        """The same name in another namespace may be staging, and nothing says which the SLO is about."""
        return ",namespace=~" not in self.scope and len({labels.get("namespace") for labels in series}) > 1


def place(labels: Labels) -> str:
    return urlencode(sorted(_places(labels).items()))


def reached(deploy: Deploy, group: Labels) -> bool:
    """False if the deploy was noticed in another namespace, cluster or the like."""
    here = _places(group)
    return all(here.get(name, value) == value for name, value in parse_qsl(deploy.place))


def _places(labels: Labels) -> Labels:
    places = {name: labels.get(name) for name in (*_CLUSTER_LABELS, "region")} | {
        "namespace": _namespace(labels)
    }
    return {name: value[:100] for name, value in places.items() if value}


def _namespace(labels: Labels) -> str | None:
    return next((labels[name] for name in NAMESPACE_LABELS if name in labels), None)
