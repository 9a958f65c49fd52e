"""What Prometheus showed of the services along the calls, at a few dozen times around an onset."""

from typing import Literal

import numpy as np

from core.budgets.counts import Array
from core.common.model import Model

RATE_SECONDS = 60  # each rate is over this long, unless the trouble is younger
Resource = Literal["targets", "up", "cpu", "throttled", "restarts", "oom_kills"]


class Requests(Model):
    """Rates a second, with NaN where there was no series."""

    total: Array
    bad: Array
    seconds: Array  # spent waiting for answers


class ServiceReadings(Model):
    served: Requests | None = None  # by its own SLI
    calls: dict[str, Requests] = {}  # to each callee, as this service or its proxy counts them
    sampled: tuple[str, ...] = ()  # the callees whose calls are counted from traces
    depends_on: tuple[str, ...] = ()  # the callees that no metric shows
    resources: dict[Resource, Array] = {}
    targets_down: tuple[str, ...] = ()  # their addresses, now


class CallReadings(Model):
    times: Array  # epoch seconds
    services: dict[str, ServiceReadings]
    rate_seconds: int = RATE_SECONDS
    failing_slice: Requests | None = None  # of the service that was asked about, where the calls leave doubt

    def has_latency(self, service: str) -> bool:
        served = self.services[service].served
        return bool(served and np.isfinite(served.seconds).any())
