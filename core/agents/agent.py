"""A kind of agent run, and its budget of misses."""

from functools import lru_cache
from typing import Literal

from pydantic import Field

from core.agents.arguments import Arguments
from core.common.model import DAY, Labels, Model, Span
from core.slo.slo import Policy


class Agent(Model):
    """Like an SLO it has `service`, `name`, `window`, `group` and `policy`, so incidents take either."""

    service: str  # the kind of run
    name: Literal["runs"] = "runs"
    window: Span = 7 * DAY
    group: Labels = {}
    policy: Policy = Policy()
    budget: int | None = None
    objective: float | None = None
    stop: Literal["freeze", "notify"] = "freeze"
    plan: tuple[str, ...] | None = None
    lookups: tuple[str, ...] = ()
    count_as_miss: tuple[Literal["REJECT", "UNKNOWN"], ...] = ()  # trace checks that spend the budget
    # The plan's arguments and the key that hashes them are private, so both are left out of bundles.
    plan_arguments: tuple[Arguments, ...] = Field((), exclude=True, repr=False)
    digest_key: bytes | None = Field(None, exclude=True, repr=False)


@lru_cache(maxsize=1024)
def unconfigured(kind: str) -> Agent:
    """Stands in for a kind that has runs and no entry in the config, so its runs can still be read."""
    return Agent(service=kind, budget=0, stop="notify")
