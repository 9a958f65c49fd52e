"""What an incident's card and notices tell people to do, as things stand now."""

from datetime import datetime

from bot.render.document import Code, Document, Line, Mention, Order, Part
from bot.triage.views.advice import advice
from bot.triage.views.cause import version, when
from bot.triage.views.words import Words
from core.cause.suspect import Suspect
from core.cause.undone import ROLLBACK_TIME
from core.changes.change import AnyChange
from core.changes.deploy import Deploy
from core.changes.merge import same_version
from core.common.model import MINUTE
from core.incidents.finding import Finding
from core.incidents.incident import Event
from core.triage.bundle import Bundle, GroundTruth

_STANDS_WITHOUT_DATA = MINUTE


def correction(finding: Finding, known: GroundTruth) -> str | None:
    """The order that follows from what a person says, if that contradicts the card's."""
    origin = known.origin or finding.origin
    blamed = known.change if known.change is not None else known.deploy
    clears_the_change = blamed is not None and (blamed or None) != finding.change
    if not (clears_the_change or origin != finding.origin or _moves_the_slice(finding, known)):
        return None
    place = " ".join(f"{name}={value}" for name, value in (known.slices or ({},))[0].items())
    order = f"undo {blamed} in {origin}" if blamed else f"look at {f'{place} in ' if place else ''}{origin}"
    is_withdrawn = finding.change and blamed != finding.change
    return f"{order}. The order about {finding.change} is withdrawn" if is_withdrawn else order


def corrected(event: Event) -> Document:
    return [Order(event.detail, " (corrected by ", Mention(event.who or "hand"), ")")]


def without_data(earlier: Bundle, now: datetime) -> Document:
    """The log shows whether a change is still in place. Any other trouble may have ended or moved unseen."""
    if not (cause := earlier.evidence.cause):
        return []
    if cause.change or now - earlier.evidence.at < _STANDS_WITHOUT_DATA:
        return advice(cause)
    found_at = when(earlier.evidence.at, now)
    return [Order("check for yourself what fails now. My last finding is from ", *found_at)]


def was_down(service: str, seen_at: datetime, now: datetime) -> Document:
    return [Order(f"check that {service} is back. Every target was down at ", *when(seen_at, now))]


def has_not_helped(suspect: Suspect, fix: AnyChange, now: datetime) -> bool:
    """A new version may carry the suspect's fault, so errors that outlive it clear nothing."""
    is_new_version = isinstance(fix, Deploy) and not same_version(fix.version, suspect.roll_back_to or "")
    return is_new_version and (now - fix.at).total_seconds() > ROLLBACK_TIME


def after_failed_fix(suspect: Suspect, fix: AnyChange) -> Document:
    if not suspect.roll_back_to:
        return [Order(f"look at {suspect.service}, which still fails on ", version(fix))]
    back = Code(suspect.roll_back_to)
    return [
        Order(
            f"consider rolling back {suspect.service} from ", version(fix), " to ", back, ". It still fails"
        )
    ]


def undone(change: AnyChange, by: AnyChange, is_rollback: bool) -> list[Part]:
    if not isinstance(change, Deploy):
        return [version(change), " changed back ", by.at]
    return (
        ["rolled back ", by.at]
        if is_rollback
        else [version(change), " replaced by ", version(by), " ", by.at]
    )


def withdrawn(change: str, was_undone: bool, had_stopped: bool, bad: Words) -> Line:
    if was_undone and had_stopped:
        return Line(f"The {bad.many} had stopped, and are back without ", Code(change), ".")
    if was_undone:
        return Line("Still failing after ", Code(change), " was undone, so it was not ", Code(change), ".")
    return Line("The order about ", Code(change), " is withdrawn.")


def _moves_the_slice(finding: Finding, known: GroundTruth) -> bool:
    """A slice is part of the order only when no change is blamed."""
    return bool(known.slices and not finding.change and finding.slice not in known.slices)
