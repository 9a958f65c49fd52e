"""What labels commonly mean."""

import re
from collections.abc import Sequence

from core.common.model import Labels

# Most telling first: a job may be the scrape of a whole cluster, or a collector's own name.
SERVICE_LABELS = (
    "app",
    "application",
    "destination_workload",
    "destination_service_name",
    "service_name",
    "exported_service",
    "service",
    "app_kubernetes_io_name",
    "exported_job",
    "job",
)
# Those of them that scrape configs put on every series of a target, `up` included.
TARGET_SERVICE_LABELS = ("job", "app", "application", "service")
# Most telling first: behind a proxy, `namespace` is the proxy's own.
NAMESPACE_LABELS = (
    "destination_workload_namespace",
    "destination_service_namespace",
    "exported_namespace",
    "namespace",
)
ENVIRONMENT_LABELS = ("env", "environment")
LOCATION_LABELS = ("cluster", "site", "region", "zone", "datacenter")
# These say which of a service's deployments is meant.
PLACE_LABELS = ("namespace", *ENVIRONMENT_LABELS, "stage", *LOCATION_LABELS)
# On Kubernetes, a rollout gives these new values.
POD_LABELS = ("pod", "instance")
# These say which process a series comes from.
TARGET_LABELS = ("job", "instance", "pod")
MACHINE_LABELS = ("host", "hostname", "node")
# These tell a service's replicas apart.
REPLICA_LABELS = (*POD_LABELS, *MACHINE_LABELS, "replica", "task")
# These say which endpoint was asked for.
ROUTE_LABELS = (
    "route",
    "http_route",
    "handler",
    "uri",
    "url_rule",
    "path",
    "endpoint",
    "view",
    "grpc_service",
    "grpc_method",
    "span_name",
    "route_name",
)
# These name the release that is running, the most readable first.
RELEASE_LABELS = (
    "version",
    "app_version",
    "service_version",
    "app_kubernetes_io_version",
    "destination_version",
    "destination_canonical_revision",
    "image_tag",
    "revision",
    "git_sha",
    "git_commit",
    "commit",
    "sha",
)
# Other labels that change with each release end in one of these, though their values may not name it.
RELEASE_WORDS = ("version", "revision", "release", "build", "image", "commit", "sha", "hash")
# What libraries call a result. Such a label is no slice even where the SLI ignores it, as latency SLIs do.
RESULT_LABEL = re.compile(
    r"((http|grpc|rpc|response|envoy)_)*(status|code|status_?code|status_class|code_class)"
    r"|outcome|result|success|classification|(exception|error)(_(type|class|code|name))?|response_flags",
    re.IGNORECASE,
)


def is_one_of(label: str, names: Sequence[str]) -> bool:
    """Whether it is one of these under any exporter's spelling: `k8s_pod_name` is `pod`."""
    return bool(re.fullmatch(rf"(.*[_.])?({'|'.join(names)})([_.](name|id))?", label, re.IGNORECASE))


def service_in(labels: Labels) -> str | None:
    return next((labels[name] for name in SERVICE_LABELS if labels.get(name)), None)
