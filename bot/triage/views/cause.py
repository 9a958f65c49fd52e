"""The lines that say why it fails, and where."""

from collections.abc import Sequence
from datetime import datetime

from bot.render.document import Code, Day, Document, Line, Link, Part, joined
from bot.triage.views.words import ERRORS, Words
from core.cause.cause import Cause, Origin, Slice
from core.cause.suspect import RuledOut, Sign, Suspect
from core.changes.change import AnyChange
from core.changes.deploy import Deploy
from core.changes.merge import same_version
from core.common.model import HOUR
from core.common.numbers import percent

_MOST_RULED_OUT = 2
_NEEDS_NO_DATE = 18 * HOUR
_WAS: dict[Sign, str] = {
    "down": "was partly down",
    "out_of_memory": "was out of memory",
    "restarts": "kept restarting",
    "throttled": "was CPU-throttled",
    "busy": "was short of CPU",
    "slow": "was slow",
    "errors": "was failing",
}


def when(at: datetime, now: datetime) -> list[Part]:
    return [at] if now - at < _NEEDS_NO_DATE else [Day(at), " ", at]


def has_possible_deploy(cause: Cause) -> bool:
    """Whether one of the origin's deploys is still possible, though it is not blamed."""
    origin = cause.origin and cause.origin.service
    return any(not other.firm and origin in (None, other.deploy.service) for other in cause.ruled_out)


def why(cause: Cause, now: datetime, bad: Words = ERRORS, is_past: bool = False) -> Line:
    """A cause that `is_past` has no order above it to name its change, and its signs may have gone."""
    origin, suspect = cause.origin, cause.suspect
    has_errors = bool(cause.slices or cause.curve or not origin)
    trouble = bad.trouble if has_errors else "the trouble"
    verb = f"{trouble} began to climb " if cause.gradual else f"{trouble} began "
    verb = verb if cause.is_onset_seen else f"{trouble} began at some time since "
    onset: list[Part] = (
        [verb, *when(cause.onset, now)] if cause.onset else [f"{bad.many} go back as far as I looked"]
    )
    seen = (
        f" {origin.seen} {origin.doubt}".rstrip()
        if origin and (origin.is_callee or origin.has_surge or origin.signs != ("errors",))
        else ""
    )
    if (
        origin
        and origin.signs
        and seen
        and (is_past or (origin.has_stopped_failing and not origin.has_recovered))
    ):
        was = "was down" if origin.is_all_down or origin.was_all_down else _WAS[origin.signs[0]]
        seen = f" {origin.service} {was}. {origin.doubt}".rstrip()
    elif suspect and suspect.sign == "down":
        seen = seen.replace(f" {suspect.why}", "")  # the order says it
    if suspect and suspect.change:
        made = _made(suspect.change, now, is_past, bool(origin and origin.is_callee))
        return Line(*made, ", ", *onset, ". ", *_finding(suspect, origin), seen, label="Why", topic="why")
    whose = f" of {origin.service}" if origin and origin.is_callee else ""
    deploys = (
        f" No deploy{whose} lines up." if cause.deploys_known else f" Deploy history{whose} unavailable."
    )
    deploys = "" if has_possible_deploy(cause) else deploys
    return Line(*onset, ".", seen, deploys, _about_calls(origin), label="Why", topic="why")


def _made(change: AnyChange, now: datetime, named: bool, in_callee: bool) -> list[Part]:
    which: list[Part] = [version(change), " "] if named else []
    verb = "deployed " if isinstance(change, Deploy) else f"{change.kind} changed "
    author = f" by {change.author}" if change.author else ""
    return [f"{change.service} " if in_callee else "", *which, verb, *when(change.at, now), author]


def _finding(suspect: Suspect, origin: Origin | None) -> list[Part]:
    is_weak = suspect.basis != "versions" and not suspect.firm
    reason = suspect.why.removeprefix("Timing only: ")  # format 1 stored these words
    finding = f"Timing only: {reason[:1].lower()}{reason[1:]}" if is_weak else suspect.why
    if not isinstance(deploy := suspect.change, Deploy):
        return [finding]
    diff: list[Part] = [" ", Link("See the diff", deploy.diff_url)] if deploy.diff_url else []
    if suspect.is_proven:
        return [finding, *diff]
    unconfirmed = f" Only GitHub lists it, and that job may not have deployed {deploy.service}."
    return [
        finding,
        "" if deploy.is_confirmed else unconfirmed,
        _about_calls(origin, not suspect.firm),
        *diff,
    ]


def _about_calls(origin: Origin | None, is_doubtful: bool = False) -> str:
    """`is_doubtful` is about the deploy that is suspected."""
    if not origin or "down" in origin.signs:
        return ""
    if origin.calls_unread:
        return " It may start further down."
    if origin.failing_calls:
        return f" {origin.failing_calls}"
    if origin.calls_known:
        otherwise = ", but it may be a dependency that no metric shows" if is_doubtful else ""
        return f" Nothing that {origin.service} calls explains it{otherwise}."
    if origin.has_calls:
        return f" What {origin.service} calls is not ruled out yet."
    return f" I cannot see what {origin.service} calls{', so it may be a dependency' if is_doubtful else ''}."


def path(cause: Cause, callers: Sequence[Cause] = (), has_stopped: bool = False) -> Document:
    """The `callers` that share its outage may fail through another service too."""
    origin = cause.origin
    if not origin:
        return []
    calls = [Line(" → ".join(origin.path), label="Calls", topic="calls")] if origin.is_callee else []
    elsewhere = {
        suspect.service: _in_the_past(suspect) if has_stopped else suspect.why
        for found in (*callers, cause)
        for suspect in found.suspects
        if found.origin and suspect.service not in found.origin.path
    }
    return [*calls, Line(" ".join(elsewhere.values()), label="Also")] if elsewhere else [*calls]


def _in_the_past(suspect: Suspect) -> str:
    if suspect.sign == "down":  # some of its replicas, or all
        return f"{suspect.service} had targets down."
    return f"{suspect.service} {_WAS[suspect.sign]}." if suspect.sign else suspect.why


def ruled_out(cause: Cause, now: datetime) -> Document:
    """On a card, only the deploys near enough to the onset for someone to suspect them."""
    return [_ruled_out_line(cause, cleared) for cleared in _near(cause, now)]


def others_ruled_out(cause: Cause, now: datetime) -> Document:
    """Those that the card leaves out."""
    near = _near(cause, now)
    return [_ruled_out_line(cause, cleared) for cleared in _each_version(cause) if cleared not in near]


def all_ruled_out(cause: Cause | None) -> Document:
    return [_ruled_out_line(cause, cleared) for cleared in _each_version(cause)] if cause else []


def _ruled_out_line(cause: Cause, cleared: RuledOut) -> Line:
    whose = f"{cleared.deploy.service} " if cause.origin and cause.origin.is_callee else ""
    label = "Ruled out" if cleared.firm else "Less likely"
    return Line(whose, version(cleared.deploy), ". ", cleared.why, label=label)


def _near(cause: Cause, now: datetime) -> list[RuledOut]:
    since = (cause.onset or now) - HOUR
    return [cleared for cleared in _each_version(cause) if cleared.deploy.at > since][:_MOST_RULED_OUT]


def _each_version(cause: Cause) -> list[RuledOut]:
    """A version may go out more than once. Its first entry is the one that matters most."""
    first: dict[tuple[str, str], RuledOut] = {}
    for cleared in cause.ruled_out:
        first.setdefault((cleared.deploy.service, cleared.deploy.version), cleared)
    return [*first.values()]


def version(change: AnyChange) -> Part:
    return Link(change.name, change.url) if change.url else Code(change.name)


def where(cause: Cause, bad: str = "errors") -> Document:
    if not cause.slices:
        return []
    statuses = ", ".join(f"{status}s" if status.isdigit() else status for status in cause.statuses[:3])
    note = ". Too many series to combine labels, so each was searched alone." if cause.label_by_label else ""
    first, *others = cause.slices
    on = _on_version(cause)
    if not first.labels:
        everything: list[Part] = ["all traffic", *(on or [" alike"])]
        return [Line(*everything, statuses and f", {statuses}", note, label="Where", topic="where")]
    if not others:
        share = f", {percent(min(first.share, 1))} of the new {bad}"
        return [
            Line(*labels(first), statuses and f" {statuses}", *on, share, note, label="Where", topic="where")
        ]
    shares = joined([*labels(part), f" {percent(min(part.share, 1))}"] for part in cause.slices)
    return [
        Line(
            *shares,
            f" of the new {bad}",
            *on,
            statuses and f" ({statuses})",
            note,
            label="Where",
            topic="where",
        )
    ]


def _on_version(cause: Cause) -> list[Part]:
    """While healthy old pods serve the same slices, only the new version's part of them fails."""
    if not (cause.deploy and cause.suspect and cause.suspect.beside_old):
        return []
    is_named = any(same_version(value, cause.deploy.version) for value in cause.slices[0].labels.values())
    return [] if is_named else [" on ", Code(cause.deploy.version)]


def labels(part: Slice) -> list[Part]:
    # A path explains itself; "3" or "eu-west" needs its label.
    return joined((Code(v if v.startswith("/") else f"{k}={v}") for k, v in part.labels.items()), " ")
