"""A request to freeze, extend or lift, and what it does to the freeze file."""

import re
from datetime import date, datetime, timedelta
from hashlib import sha256
from math import ceil
from typing import Literal

from core.common.errors import Refused, refusing
from core.common.model import DAY, Model, Moment
from core.common.times import parse_day
from core.freezes.edit import lift, put
from core.freezes.freeze import EMPTY, Freeze, holding, parse

Kind = Literal["freeze", "extend", "lift"]
KINDS: tuple[Kind, ...] = ("freeze", "extend", "lift")
MOST_DAYS = 366
LONGEST_NOTE = 1000
_NUMBER = r"(\d{1,9}) ?(?:d|days?|(w|weeks?)|$)"  # "3" is days, and "3 deploys failed" a note
_DAY = r"(\d{4}[-/.]\d+[-/.]\d+|\d+[-/.]\d+[-/.]\d{4})"
_LENGTH = re.compile(rf"(?:for |until )?(?:{_NUMBER}|{_DAY})(?:[,:]? |$)", re.IGNORECASE)


class Proposal(Model):
    key: str  # the same when a job is repeated
    kind: Kind
    service: str
    asked_at: Moment
    who: str | None = None  # a Slack id or a login name; None for a pull request that was found open
    name: str = ""  # the same person, for GitHub
    days: int | None = None
    until: date | None = None
    note: str = ""
    incident_id: int | None = None
    state: Literal["asked", "open", "merged", "closed", "refused"] = "asked"
    branch: str = ""
    number: int | None = None
    url: str | None = None
    trouble: str | None = None  # why it is not open yet, or was refused
    mergeable_with: int | None = None  # the version of the freeze file that it is known to fit


def read_terms(typed: str) -> tuple[int | None, date | None, str]:
    """`[3d | 2026-11-10] [why]` as the days, the last day and the note."""
    if not (length := _LENGTH.match(typed)):
        return None, None, typed
    number, weeks, day = length.groups()
    days = int(number) * (7 if weeks else 1) if number else None
    return days, read_day(day) if day else None, typed[length.end() :]


def read_day(typed: str) -> date:
    with refusing():
        return parse_day(typed)


def branch_for(proposal: Proposal) -> str:
    unique = sha256(proposal.key.encode()).hexdigest()[:6]
    return f"{branch_prefix(proposal.kind, proposal.service)}{proposal.asked_at:%Y%m%d}-{unique}"


def branch_prefix(kind: Kind, service: str) -> str:
    """The branch says what a pull request is about, so that any burnbot can recognise it."""
    safe = re.sub(r"[^A-Za-z0-9_-]+", "-", service)[:80]
    return (
        f"burnbot/{kind}/{safe if safe == service else f'{safe}-{sha256(service.encode()).hexdigest()[:6]}'}/"
    )


def wanted(
    proposal: Proposal, text: str | None, now: datetime, usual: timedelta, reason: str
) -> Freeze | None:
    """The entry that the file should have. Refused if the request makes no sense as the file stands."""
    service, today = proposal.service, now.date()
    held = holding(parse(EMPTY if text is None else text), service, now)
    if held and proposal.kind == "freeze":
        raise Refused(f"{service} is already frozen through {held.until}. You can extend or lift that.")
    if not held and proposal.kind != "freeze":
        raise Refused(f"{service} is not frozen, so there is nothing to {proposal.kind}.")
    if proposal.kind == "lift":
        return None
    start = held.until if held else today
    if (ahead := proposal.until or start) > today + MOST_DAYS * DAY:
        raise Refused(f"{ahead} is over {MOST_DAYS} days away. A freeze that long is written by hand.")
    until = proposal.until or start + (proposal.days or ceil(usual / DAY)) * DAY
    if held and until <= held.until:
        raise Refused(f"{service} is already frozen through {held.until}.")
    if until < today:
        raise Refused(f"{until} is in the past.")
    if held and held.proposed_by != "burnbot":  # a person's own words stay
        return Freeze(service, until, held.reason, held.proposed_by)
    return Freeze(service, until, reason, "burnbot")


def edited(text: str | None, service: str, entry: Freeze | None) -> str:
    return put(text, entry) if entry else lift(text, service)


def overtaken(kind: Kind, entry: Freeze | None, current: Freeze | None) -> bool:
    """Whether the default branch has moved so that a pull request for `entry` has nothing left to do."""
    if not current:
        return kind != "freeze"
    return bool(entry and entry.until <= current.until)
