"""Gauges whose value changes with a service's flags or config."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from core.budgets.likelihood import Floats
from core.changes.change import Change
from core.changes.workload import Workload
from core.common.model import Labels, moment
from core.slo.promql import over

RELOAD = "reload"
_OBJECT_SUFFIX = "(-(config|configmap|cm|env|settings|flags|secrets?))?"
RELOAD_METRIC = "(.+_)?config_last_reload_success_timestamp_seconds"
_SPREAD = 120  # seconds in which one change reaches every replica
_MOST_CHANGES = 20  # in one reading. More is a heartbeat, such as a leader's lease or a reload on a timer.


class Setting(NamedTuple):
    kind: str
    source: str
    selectors: tuple[str, ...]
    name_labels: tuple[str, ...] = ()
    is_timestamp: bool = False  # its value is the time of the change


class Samples(NamedTuple):
    labels: Labels
    times: Floats
    values: Floats


def settings(workload: Workload, reload_metrics: Sequence[str] | None = None) -> list[Setting]:
    """`reload_metrics` are for a backend that takes no pattern for a metric's name."""
    flags = workload.own_series('__name__="feature_flag_enabled"')
    config_maps, secrets = (
        workload.object_series(f"kube_{kind}_metadata_resource_version", kind, _OBJECT_SUFFIX)
        for kind in ("configmap", "secret")
    )
    return [
        Setting("flag", "flag gauge", flags, ("flag", "feature", "name", "key")),
        Setting("config", "ConfigMap", config_maps, ("configmap",)),
        Setting("config", "Secret", secrets, ("secret",)),
        Setting("config", RELOAD, workload.own_metrics(RELOAD_METRIC, reload_metrics), is_timestamp=True),
    ]


def changed_selectors(selectors: Sequence[str], seconds: float) -> str:
    """The series that changed, each with its selector's position in the label `selector`."""
    changed = (f"{over('changes', selector, seconds)} > 0 <= {_MOST_CHANGES}" for selector in selectors)
    return " or ".join(
        f'label_replace({query}, "selector", "{index}", "", "")' for index, query in enumerate(changed)
    )


def setting_changes(
    service: str, setting: Setting, series: Iterable[Samples], starts: Floats
) -> list[Change]:
    """`starts` are the times at which the service's processes started: each loads its config then."""
    seen = sorted(move for samples in series for move in _moves(setting, samples))
    changes, last = [], dict[tuple[str, float | None], float]()
    for time, name, value in seen:
        is_start = setting.is_timestamp and (abs(starts - time) < _SPREAD / 4).any()
        is_echo = time - last.get((name, value), -np.inf) < _SPREAD
        if not (is_start or is_echo):
            last[name, value] = time
            # Any other value may be a share of traffic.
            is_switch = setting.kind == "flag" and value in (0, 1)
            changes.append(
                Change(
                    service=service,
                    kind=setting.kind,
                    name=name,
                    at=moment(int(time)),
                    source=setting.source,
                    enabled=bool(value) if is_switch else None,
                )
            )
    return changes


def _moves(setting: Setting, samples: Samples) -> Iterator[tuple[float, str, float | None]]:
    """When the value changed, what it is called, and its new value unless that is a time."""
    labels, times, values = samples
    name = next((labels[label] for label in setting.name_labels if label in labels), setting.source)[:200]
    for index in np.flatnonzero(abs(np.diff(values)) > 0):
        if setting.is_timestamp:
            yield float(np.clip(values[index + 1], times[index], times[index + 1])), name, None
        else:
            # Dated at the last scrape without it, a change never seems to follow its own errors.
            yield float(max(times[index], times[index + 1] - _SPREAD / 2)), name, float(values[index + 1])
