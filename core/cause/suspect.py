"""Something that may have started the trouble: a change to a service, or the state that a service is in."""

from typing import Literal

from core.changes.change import AnyChange
from core.changes.deploy import Deploy
from core.common.model import Model, Moment

Sign = Literal["down", "out_of_memory", "restarts", "throttled", "busy", "slow", "errors"]
Basis = Literal["versions", "timing", "signs"]
Action = Literal["roll back", "undo", "watch", "investigate"]


class Suspect(Model):
    service: str
    change: AnyChange | None = None
    sign: Sign | None = None  # what is wrong with the service, when no change is suspected
    basis: Basis
    firm: bool = False  # the evidence is enough for an order, not only for a suggestion
    why: str  # sentences with no clock times, which each view writes in its own way
    ran_cleanly: bool = False  # its version served the failing traffic well before the errors began
    beside_old: bool = False  # the old version still serves, and is well
    roll_back_to: str | None = None
    replaced_by: str | None = None  # what has taken its place since, so that there is nothing to undo
    replaced_at: Moment | None = None  # when it was undone; None if what replaced it may have the same fault
    gone_at: Moment | None = None  # when its version last served, if requests carry their version

    @property
    def action(self) -> Action:
        if not self.change or self.change.kind == "restart":
            return "investigate"
        if self.replaced_by:
            return "watch"
        return "roll back" if isinstance(self.change, Deploy) else "undo"

    @property
    def is_proven(self) -> bool:
        """Whether its version failed while another served the same traffic well."""
        return self.basis == "versions" and self.firm


class RuledOut(Model):
    deploy: Deploy
    why: str
    firm: bool = True  # if not, the evidence points elsewhere and leaves this deploy possible
    is_replaced: bool = False  # so there is nothing to roll back, or to leave in place
    fits_too: bool = False  # it is ruled out only because another deploy fits better
