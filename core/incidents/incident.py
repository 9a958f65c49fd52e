"""An incident, as it is kept."""

import json
import re
from datetime import datetime, timedelta
from typing import Literal

from core.common.errors import Refused
from core.common.model import Labels, Model, Moment
from core.incidents.finding import Finding
from core.incidents.spell import Spell
from core.slo.slo import Severity

Phase = Literal[
    "firing",  # an alert is firing
    "easing",  # it still is, but the errors are back to normal
    "silenced",  # every firing alert is silenced for this outage, and there is no recovery to show
    "burning",  # no alert is firing, but the errors are up
    "unconfirmed",  # its alerts have cleared or its errors had stopped, and now there is no data
    "flapping",  # quiet, but it has come back too often to be trusted yet
    "reported",  # a person opened it, and the numbers have shown nothing
    "superseded",  # a newer incident took over before it was seen to recover
    "recovered",
]
PHASE_NAMES: dict[Phase, str] = {
    "firing": "firing",
    "easing": "back to normal, alert still firing",
    "silenced": "silenced",
    "burning": "still burning",
    "unconfirmed": "recovery not confirmed",
    "flapping": "flapping",
    "reported": "opened by hand",
    "superseded": "followed by a newer incident",
    "recovered": "recovered",
}
Notice = Literal["escalated", "relapsed", "revised"]  # why people are notified again, after the card
CATCH_ALL = "unmatched alerts"  # the service of the incident that tickets share when they match nothing


class Progress(Model):
    """What burnbot has made of an incident so far."""

    phase: Phase = "firing"
    severity: Severity = "note"  # right now
    peak: Severity = "note"
    began_at: Moment | None = None  # the earliest of the onset and the first alert
    burning_at: Moment | None = None  # when errors were last seen to be up
    active_at: Moment | None = None  # when it was last known to be active
    quiet_since: Moment | None = None
    last_quiet_since: Moment | None = None  # the same, and kept when errors return
    # How it stood when it was last quiet. What has happened since may turn out to be the next outage.
    when_quiet: "Progress | None" = None
    spell: Spell | None = None  # the latest
    is_paused: bool = False  # errors have stopped, too briefly to be a recovery yet
    down_at: Moment | None = None  # when every target was last seen to be down
    paged_at: Moment | None = None  # when it was last a page that was not silenced
    spells: int = 0  # how many times its alerts have fired
    notices: int = 0  # how many times people have been notified again
    unsent_notice: Notice | None = None  # the latest of those, until the outbox has it
    relapsed: bool = False  # people have been notified once that it is back
    failed: float | None = None  # events from its beginning to its recovery
    triaged_at: Moment | None = None
    heard: str = ""  # the digest of its alerts at that triage
    live: tuple[str, ...] = ()  # the keys of the alerts that were firing then
    silences: tuple[str, ...] = ()  # each silenced alert's fingerprint, with the end of its silence
    silenced_origin: str | None = None  # where the trouble started when someone last silenced it
    bundle_id: int | None = None  # the latest triage
    cause_bundle_id: int | None = None  # the latest that found a cause
    scored_bundle_id: int | None = None  # the first with full history at the worst computed severity
    scored_severity: Severity | None = None
    explained_bundle_id: int | None = None  # the one that Claude was last asked about
    path: tuple[str, ...] = ()  # from its service to the origin, by its own latest triage that found one
    origin_namespace: str | None = None  # where the calls along that path end
    origin_in_sight: bool = False
    in_call_graph: bool = False  # its service is known to call another, or to be called
    shown_id: int | None = None  # the incident whose triage its card shows: itself, or one of its parts
    finding: Finding | None = None
    doubted_since: Moment | None = None  # triages have found less than the finding since then
    withdrawn: Finding | None = None  # the last that blamed a change, once another has taken its place
    announced: Finding | None = None  # the finding in the latest notification
    all_targets_down: bool = False
    has_no_data: bool = False  # for another reason than that
    failed_itself: bool = False  # its own SLO has shown the trouble, and not only its parts'
    follows_outage: bool = False  # it began under the alerts of an earlier one, so no pager went off
    waiting_since: Moment | None = None  # its first card waits for the alerts that came with it

    @property
    def is_failing(self) -> bool:
        """Whether errors were up at the latest triage. Two triages can fall in one second."""
        return bool(self.burning_at and self.burning_at == self.triaged_at and not self.quiet_since)

    @property
    def errors_are_back(self) -> bool:
        """After a recovery, while burnbot waits to learn whether they are another outage."""
        return bool(self.quiet_since and self.doubted_since)


class Incident(Model):
    id: int
    service: str
    slo: str | None  # None when its alerts match no SLO
    group: Labels = {}
    opened_at: Moment
    current: bool = True  # new alerts for its SLO join it
    title: str | None = None  # when a person opened it
    opened_by: str | None = None
    runs: tuple[str, ...] = ()  # the agent runs that it was opened about
    part_of: int | None = None  # the incident at its origin, whose card shows it
    storm_id: int | None = None
    closed_at: Moment | None = None
    closed_as: str | None = None
    progress: Progress = Progress()

    @property
    def name(self) -> str:
        return f"INC-{self.id}"

    @property
    def began_at(self) -> datetime:
        return self.progress.began_at or self.opened_at

    @property
    def lasted(self) -> timedelta | None:
        """Until it recovered or was closed, without the time between its spells."""
        spell, ended_at = self.progress.spell, self.progress.quiet_since or self.closed_at
        clean = timedelta(seconds=spell.clean_seconds if spell else 0)
        return ended_at - self.began_at - clean if ended_at else None

    @property
    def is_catch_all(self) -> bool:
        return (self.service, self.slo) == (CATCH_ALL, None)

    @property
    def origin(self) -> str:
        return self.progress.path[-1] if self.progress.path else self.service

    @property
    def is_caller(self) -> bool:
        return self.origin != self.service

    @property
    def was_silenced(self) -> bool:
        """Whether someone silenced its alerts for the trouble that it has now."""
        return self.progress.silenced_origin == self.origin

    @property
    def lead_id(self) -> int:
        return self.part_of or self.id

    @property
    def lead_name(self) -> str:
        """The number on the card, which the services of one outage share."""
        return f"INC-{self.lead_id}"

    @property
    def may_be_grouped(self) -> bool:
        # An agent's alert begins when its runs are stored, which says nothing of when it began to fail.
        return self.slo != "runs" and not self.is_catch_all

    @property
    def in_storm(self) -> bool:
        """It keeps its `storm_id` once its origin is found, so that the storm's card can point to it."""
        return bool(self.storm_id) and not self.part_of and not self.progress.origin_in_sight

    def is_in(self, group: Labels) -> bool:
        """An incident about the sum of an SLO's groups is in each of them."""
        return not group or self.group.items() <= group.items()

    @property
    def active(self) -> bool:
        return not self.closed_at and self.progress.phase not in ("recovered", "superseded")

    @property
    def is_unmended(self) -> bool:
        """Whether it was seen to fail, and has not been seen to stop."""
        progress = self.progress
        if progress.follows_outage and not progress.triaged_at:
            return self.active  # the triage that ended the one before saw its errors
        if quiet := progress.when_quiet:  # lost data also ends a quiet spell
            return self.active and (quiet.burning_at, quiet.down_at) != (
                progress.burning_at,
                progress.down_at,
            )
        return self.active and bool(progress.burning_at or progress.down_at) and not progress.quiet_since


class Event(Model):
    """A line of an incident's timeline."""

    at: Moment
    kind: str
    text: str  # after `who`, if there is one: "is on it"
    who: str | None = None
    url: str | None = None
    detail: str = ""  # the part of `text` that can be shown alone, such as a note or a reason


def subject_key(service: str, slo: str | None, group: Labels) -> str:
    return json.dumps([service, slo, group], sort_keys=True)


def parse_id(typed: str) -> int:
    if not (match := re.fullmatch(r"(?:inc-?|#)?([0-9]{1,9})", typed.strip(), re.IGNORECASE)):
        raise Refused(f"{typed[:100]!r} is not an incident. They are written like INC-142.")
    return int(match[1])
