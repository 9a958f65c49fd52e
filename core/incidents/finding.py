"""What a card says the cause is, in as little detail as it takes to tell when that has changed."""

from datetime import datetime

from core.cause.suspect import Sign
from core.common.model import Labels, Model, Moment
from core.incidents.spell import SAME_ONSET
from core.triage.bundle import Bundle


class Finding(Model):
    origin: str
    path: tuple[str, ...] = ()
    onset: Moment | None = None
    earlier_ended_at: Moment | None = None  # when other trouble stopped, not long before the onset
    sign: Sign | None = None
    change: str | None = None  # the name of the deploy, flag or config push that is blamed
    firm: bool = False
    undone: bool = False  # that change has since been rolled back or reversed
    is_all_up: bool = False  # the origin's replicas that were down are up by the latest triage
    stopped: tuple[str, ...] = ()  # the callees that no longer fail, while others do
    calls_unread: bool = False  # so the origin may be further down
    seen_from: str = ""  # the service whose triage found it, and whose traffic the slice is of
    slice: Labels = {}

    def says_less_than(self, earlier: "Finding") -> bool:
        """Whether it would withdraw an order, and has no better evidence to show for that."""
        if self.calls_unread or earlier.calls_unread:
            return not earlier.calls_unread
        is_far_later = self.onset and earlier.onset and self.onset - earlier.onset > SAME_ONSET
        if is_far_later or self.follows(earlier):
            return False  # the order was about an earlier outage
        if {*self.stopped} & {*earlier.path}:
            return False  # of two outages, the one that it was about has ended
        if self.origin != earlier.origin:
            return not self.firm and earlier.origin not in self.path
        if earlier.change:
            return self.change != earlier.change and not (self.firm or earlier.undone)
        return earlier.sign == "down" and not (self.firm or self.change)

    def began_since(self, at: datetime | None) -> bool:
        return bool(self.onset and at and self.onset >= at)

    def follows(self, earlier: "Finding") -> bool:
        """Whether the errors stopped for a while between the two onsets."""
        return bool(self.earlier_ended_at and earlier.onset and earlier.onset < self.earlier_ended_at)

    def is_like(self, other: "Finding") -> bool:
        """Whether both are the same trouble, whenever each began."""
        if self.origin != other.origin or self.change not in (None, other.change):
            return False
        if self.seen_from != other.seen_from:  # a caller sees other traffic, and other signs
            is_another_kind = {self.sign, other.sign} == {"slow", "errors"} or (
                (self.sign == "down") != (other.sign == "down")
            )
            return self.change == other.change and not is_another_kind
        if other.undone and bool(self.slice) != bool(other.slice):
            return False  # a change broke one part and was undone, and now everything fails, or the reverse
        own, others = self.slice.items(), other.slice.items()
        return self.sign == other.sign and (own <= others or others <= own)


def finding_of(bundle: Bundle) -> Finding | None:
    cause = bundle.evidence.cause
    if not (cause and cause.origin):
        return None
    return Finding(
        origin=cause.origin.service,
        path=cause.origin.path,
        onset=cause.onset,
        earlier_ended_at=cause.earlier_ended_at,
        sign=next(iter(cause.origin.signs), None),
        change=cause.change.name if cause.change else None,
        firm=bool(cause.suspect and cause.suspect.firm),
        undone=bool(cause.suspect and cause.suspect.replaced_by),
        is_all_up=cause.origin.service in cause.back_up,
        stopped=cause.stopped,
        calls_unread=cause.origin.calls_unread,
        seen_from=bundle.subject.service,
        slice=cause.slices[0].labels if cause.slices else {},
    )
