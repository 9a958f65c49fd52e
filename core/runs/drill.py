"""A person reads one run beside its plan, and says what they found."""

from typing import NamedTuple

from core.agent import Agent
from core.model import Model, Moment
from core.rulebook.guard import Breach
from core.runs.trace import Checked, Step


class Review(Model):
    who: str
    at: Moment
    finding: str | None = None  # None when they have only looked
    incident_id: int | None = None


class Drill(NamedTuple):
    agent: Agent
    checked: Checked
    steps: list[Step]
    reviews: tuple[Review, ...]
    breaches: list[Breach]
