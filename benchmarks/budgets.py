"""A month of history with a known answer: budget spent, days left, severity and freeze."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bot.demo.world import Fault, Service

HOUR, DAY = 60, 1440
WINDOW = 30 * DAY
BUDGET = 0.001


@dataclass
class Month:
    service: Service
    severities: tuple[str, ...]
    freeze: bool = False
    pace: float | None = None  # the burn rate that the forecast should carry forward


def begin(rng: np.random.Generator, minutes: int = 32 * DAY, routes: int = 2, pods: int = 1) -> Service:
    service = Service(rng, minutes, routes, regions=1, pods_per_region=pods)
    service.rps = rng.uniform(80, 400)
    service.background = dict.fromkeys(service.routes, 1.2e-4)
    return service


def burn(service: Service, rate: float, ago: int, lasting: int | None = None) -> float:
    start = service.now - ago
    service.faults.append(Fault({}, start, rate * BUDGET, "503", lasting and start + lasting))
    return rate + 0.12


def healthy(rng: np.random.Generator) -> Month:
    return Month(begin(rng), ("note",))


def never_failed(rng: np.random.Generator) -> Month:
    """No error series exists at all, which is health and not missing data."""
    service = begin(rng)
    service.background = dict.fromkeys(service.routes, 0.0)
    return Month(service, ("note",))


def fast_burn(rng: np.random.Generator) -> Month:
    service = begin(rng)
    return Month(service, ("page",), pace=burn(service, rng.uniform(28, 60), 45))


def burning_since_morning(rng: np.random.Generator) -> Month:
    service = begin(rng)
    return Month(service, ("page",), pace=burn(service, rng.uniform(6.6, 7.4), 7 * HOUR))


def slow_burn(rng: np.random.Generator) -> Month:
    service = begin(rng)
    return Month(service, ("ticket",), pace=burn(service, rng.uniform(2, 3), 3 * DAY))


def deploy_burns_slowly(rng: np.random.Generator) -> Month:
    service = begin(rng)
    service.deploy(service.now - 9 * HOUR)
    return Month(service, ("ticket",), True, burn(service, rng.uniform(3, 4.5), 9 * HOUR))


def blip_rolled_back(rng: np.random.Generator) -> Month:
    """Loud, short and over. Projecting the 6h average would cry freeze."""
    service = begin(rng)
    service.deploy(service.now - 50)
    service.deploy(service.now - 40)
    burn(service, rng.uniform(50, 80), 50, 10)
    return Month(service, ("note",))


def old_outage_ageing_out(rng: np.random.Generator) -> Month:
    """Most of the budget went 29 days ago, and comes back tomorrow."""
    service = begin(rng)
    service.swing = 0
    burn(service, 115, 29 * DAY + 8 * HOUR, 4 * HOUR)
    burn(service, 0.6, 2 * DAY)
    return Month(service, ("note",))


def spent_and_quiet(rng: np.random.Generator) -> Month:
    service = begin(rng)
    burn(service, 45, int(rng.integers(5, 20)) * DAY, DAY)
    return Month(service, ("ticket",), True)


def short_retention(rng: np.random.Generator) -> Month:
    """Prometheus keeps 15 days unless told otherwise; the counters are older than that."""
    service = begin(rng)
    service.gaps.append((0, service.now - 15 * DAY))
    burn(service, 20, 6 * DAY, 4 * HOUR)
    return Month(service, ("note",))


def day_old_service(rng: np.random.Generator) -> Month:
    """A bad quarter of an hour is more than one day's budget, and a sliver of the month's."""
    service = begin(rng, DAY)
    service.swing = 0
    burn(service, 120, 4 * HOUR, 15)
    return Month(service, ("note",))


def steady_inside_budget(rng: np.random.Generator) -> Month:
    """A rolling window at 0.8x stays at 80% for ever."""
    service = begin(rng)
    burn(service, 0.68, service.now)
    return Month(service, ("note",))


def restarts(rng: np.random.Generator) -> Month:
    service = begin(rng, pods=2)
    for pod in service.pods:
        pod.restarts = [int(m) for m in rng.choice(np.arange(1, service.now), 40, False)]
    burn(service, 30, 12 * DAY, 8 * HOUR)
    return Month(service, ("note",))


def rare_errors_on_young_pods(rng: np.random.Generator) -> Month:
    """Most error series only ever hold their first error, which increase() does not count."""
    service = begin(rng, routes=4, pods=2)
    service.rps = 0.3
    service.background = dict.fromkeys(service.routes, 4e-4)
    for start in range(7 * HOUR, service.now - HOUR, 12 * HOUR):
        service.deploy(start)
    return Month(service, ("note",))


def scrapes_stopped(rng: np.random.Generator) -> Month:
    service = begin(rng)
    service.gaps.append((service.now - 40, service.now))
    return Month(service, ("unknown",))


def no_such_metric(rng: np.random.Generator) -> Month:
    service = begin(rng, HOUR)
    service.gaps.append((0, service.now))
    return Month(service, ("unknown",))


FAMILIES: list[Callable[[np.random.Generator], Month]] = [
    healthy,
    never_failed,
    fast_burn,
    burning_since_morning,
    slow_burn,
    deploy_burns_slowly,
    blip_rolled_back,
    old_outage_ageing_out,
    spent_and_quiet,
    short_retention,
    day_old_service,
    steady_inside_budget,
    restarts,
    rare_errors_on_young_pods,
    scrapes_stopped,
    no_such_metric,
]
