"""The series in which a service's deploys show, and the queries that read them."""

from collections.abc import Sequence
from typing import NamedTuple

from core.changes.deploy import Source
from core.changes.workload import DEPLOYED_TO_LABELS, Workload
from core.common.model import Labels
from core.slo.aggregated import DROPPED
from core.slo.labels import RELEASE_LABELS, ROUTE_LABELS
from core.slo.promql import over
from core.slo.selectors import fixed_labels, with_labels
from core.slo.slo import Slo

Version = tuple[str, ...]  # a value for each of a source's labels
# A ReplicaSet's hash is never a word, such as another workload's "worker".
POD_HASH = "([a-z0-9]*[0-9][a-z0-9]*|[b-df-hj-np-tv-xz]{5,10})"
BUILD_INFO = "(.+_)?build_info|target_info|app_info"
_UNSET = ("", "unknown", DROPPED)
_MOVING_TAGS = ("", "latest", "main", "master", "stable", "prod", "production")


class VersionSource(NamedTuple):
    name: Source
    selectors: tuple[str, ...]
    labels: tuple[str, ...]  # those that name a version, best first
    apart: tuple[str, ...] = ()  # versions follow one another only where these labels are equal
    counts_replicas: bool = False  # a series stays, at 0, after its version has gone

    def scraped_within(self, seconds: float, *also_by: str) -> str:
        """How many series each version had, however briefly."""
        if self.counts_replicas:
            return self._by_version(
                "count", [f"{over('max_over_time', s, seconds)} > 0" for s in self.selectors]
            )
        return self._by_version(
            "count", [over("last_over_time", s, seconds) for s in self.selectors], *also_by
        )

    def came_or_went(self, seconds: int, *also_by: str) -> str:
        """The versions of the last so many seconds, unless they were running both then and now."""
        running = " > 0" if self.counts_replicas else ""
        now, then = (
            self._by_version("count", [f"{s}{offset}{running}" for s in self.selectors], *also_by)
            for offset in ("", f" offset {seconds}s")
        )
        return f"({self.scraped_within(seconds, *also_by)}) unless (({now}) and ({then}))"

    def last_scraped(self) -> str:
        """The time of each version's latest sample."""
        if self.counts_replicas:
            return self._by_version("max", [f"timestamp({s}) and {s} > 0" for s in self.selectors])
        return self._by_version("max", [f"timestamp({s})" for s in self.selectors])

    def by_instance(self) -> str:
        return self._by_version("count", [*self.selectors], "instance")

    def scrapes_within(self, seconds: float) -> str:
        return f"max({' or '.join(over('count_over_time', s, seconds) for s in self.selectors)})"

    def busiest_route(self) -> str:
        return f"topk(1, sum by ({', '.join(ROUTE_LABELS)}) ({self.selectors[0]}))"

    def side_by_side(self) -> str:
        """Has an answer if every instance serves several versions at once, as it would versions of an API."""
        versions = f"count by (instance) (group by (instance, version) ({self.selectors[0]}))"
        return f"min({versions} unless on (instance) vector(0)) > 1"

    def narrowed(self, labels: Labels) -> "VersionSource":
        return self._replace(selectors=tuple(with_labels(selector, labels) for selector in self.selectors))

    def version(self, labels: Labels) -> Version:
        return tuple("" if (value := labels.get(name, "")) in _UNSET else value for name in self.labels)

    def where(self, labels: Labels) -> tuple[tuple[str, str], ...]:
        return tuple((name, labels[name]) for name in self.apart if name in labels)

    def version_name(self, value: str) -> str:
        if self.name != "image":
            return value[:200]
        image, _, digest = value.rpartition("/")[2].partition("@sha256:")
        tag = image.partition(":")[2]
        return (tag if tag not in ("", "latest") else f"{image}@{digest[:12]}".rstrip("@"))[:200]

    def _by_version(self, aggregate: str, expressions: list[str], *also_by: str) -> str:
        by = ", ".join(dict.fromkeys((*self.apart, *self.labels, *also_by)))
        return " or ".join(f"{aggregate} by ({by}) ({expression})" for expression in expressions)


def version_label(slo: Slo) -> VersionSource:
    apart = tuple(name for name in slo.group_by if name in DEPLOYED_TO_LABELS)
    selector = slo.sli.total[0].selector
    # What Istio reports from a caller's proxy is scraped from the caller's pod, and has that pod's version.
    prefix = "destination_" if fixed_labels(selector).get("reporter") == "source" else ""
    labels = tuple(label for label in RELEASE_LABELS if label.startswith(prefix))
    return VersionSource("version label", (selector,), labels, apart)


def build_info(workload: Workload, metrics: Sequence[str] | None = None) -> VersionSource:
    """These metrics, or with None, every metric that has a usual name for it."""
    return VersionSource(
        "build info", workload.own_metrics(BUILD_INFO, metrics), RELEASE_LABELS, ("namespace",)
    )


def images(workload: Workload) -> VersionSource:
    pods = workload.object_series("kube_pod_container_info", "pod", f"-({POD_HASH}-[a-z0-9]{{5}}|[0-9]+)")
    return VersionSource("image", pods, ("image",), ("container", "namespace"))


def replica_sets(workload: Workload) -> VersionSource:
    """A rollback scales an old ReplicaSet up again, so its creation time would not show one."""
    replicas = workload.object_series("kube_replicaset_spec_replicas", "replicaset", f"-{POD_HASH}")
    return VersionSource("replica set", replicas, ("replicaset",), ("namespace",), counts_replicas=True)


def names_one_build(image: str) -> bool:
    """False for a tag that is pushed again with each build."""
    return "@sha256:" in image or image.rpartition("/")[2].partition(":")[2] not in _MOVING_TAGS
