"""What came of trying to close an incident."""

from core.incident import Incident
from core.model import Model
from core.rulebook.rule import Closure, Rule


class Outcome(Model):
    incident: Incident
    gaps: dict[str, str] = {}  # by the part of the form that each is about
    closure: Closure | None = None
    rule: Rule | None = None
    replayed: str | None = None  # what a replay that passed found, though something else is missing
    ready: str | None = None  # the ready-made alert, when there is no test that passed
    sharper: str | None = None  # Claude's wording for a vague rule
    may_propose: bool = False

    @property
    def closed(self) -> bool:
        return self.closure is not None
