"""What an incident's card is drawn from, and what other features add to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from bot.render.document import (
    Block,
    Button,
    Buttons,
    Document,
)
from bot.triage.views import evidence
from bot.triage.views.words import ERRORS, Words
from core.cause.cause import Cause
from core.changes.change import AnyChange
from core.incidents.alert import Alert, firing
from core.incidents.incident import Event, Incident, subject_key
from core.incidents.outage import Member, nearest_first
from core.triage.bundle import Bundle


@dataclass
class Card:
    incident: Incident
    alerts: Sequence[Alert]
    bundle: Bundle | None  # the latest triage; None when it has no SLO in the config
    cause_bundle: Bundle | None  # the latest that found a cause
    events: Sequence[Event] = ()
    others_alerting: int = 0
    parts: Sequence[Incident] = ()
    members: Sequence[Member] = ()  # those of the parts that have numbers to show
    others_failing: Sequence[str] = ()  # callers with no alert that began to fail at about its start
    shadow: bool = False
    url: str | None = None
    undone_by: AnyChange | None = None  # what has replaced the change that is blamed
    followed_by: Incident | None = None  # the lead of a later outage in its service, while that lasts
    followed_at: str | None = None  # the address of that one's card
    notes: Document = field(default_factory=list)  # from other features' sections
    buttons: Buttons = field(default_factory=lambda: Buttons(()))

    @property
    def now(self) -> datetime:
        return self.incident.progress.triaged_at or self.incident.opened_at

    @property
    def read_at(self) -> datetime:
        """When its figures were read. A caller's are from that caller's own last triage."""
        if not self.bundle:
            return self.now
        evidence = self.bundle.evidence
        return min(self.now, evidence.at - timedelta(seconds=evidence.clock_offset))

    @property
    def firing(self) -> list[Alert]:
        return firing(self.alerts, self.now) if self.incident.current else []

    @property
    def cause(self) -> Cause | None:
        return self.cause_bundle.evidence.cause if self.cause_bundle else None

    @property
    def present(self) -> Bundle | None:
        """The latest triage, with the start and the count that the card has kept to."""
        bundle, spell = self.bundle, self.incident.progress.spell
        return spell.kept_to(bundle) if bundle and spell else bundle

    @property
    def began_at(self) -> datetime | None:
        """When the errors that it shows began."""
        spell, latest = self.incident.progress.spell, self.bundle and self.bundle.evidence
        if spell and latest and latest.cause and spell.began_about(latest.cause.onset):
            return spell.began_at
        return latest.began_at if latest else None

    @property
    def words(self) -> Words:
        """With no data it may show the origin's own SLO, which is not the one that showed the trouble."""
        has_gap = self.bundle and self.bundle.evidence.gap
        bundle = self.cause_bundle if has_gap and self.cause_bundle else self.bundle
        return evidence.words(bundle.subject) if bundle else ERRORS

    @property
    def died_after_cause(self) -> bool:
        """Whether every target has been down since the last triage that found a cause."""
        down_at = self.incident.progress.down_at
        return bool(down_at and (not self.cause_bundle or self.cause_bundle.evidence.at < down_at))

    @property
    def is_back_up(self) -> bool:
        """Whether the replicas that its cause calls down have been seen up since."""
        shown_id = self.incident.progress.shown_id
        shown = next((part for part in self.parts if part.id == shown_id), self.incident)
        finding = shown.progress.finding
        return bool(finding and finding.sign == "down" and finding.is_all_up)

    @property
    def failing_again(self) -> list[str]:
        """The services of the parts whose errors are back, for a reason that is not known yet."""
        return [
            *dict.fromkeys(
                part.service for part in self.parts if part.current and part.progress.errors_are_back
            )
        ]

    @property
    def correction(self) -> Event | None:
        """The latest correction of the cause by a person, which outranks burnbot's finding."""
        return next((event for event in reversed(self.events) if event.kind == "corrected"), None)

    @property
    def bad_changes(self) -> list[Alert]:
        """The deploy watch's own alerts."""
        return [alert for alert in self.firing if alert.source == "watch"]

    @property
    def shows_a_caller(self) -> bool:
        """Whether its numbers are those of a service that calls the origin."""
        return bool(self.bundle and self.bundle.subject.service != self.incident.origin)

    @property
    def others(self) -> list[Bundle]:
        """The triage of each SLO in the outage but the origin's own that is shown, nearest caller first."""
        shown_id, own = self.incident.progress.shown_id, self.bundle
        # An SLO that failed twice in the outage has two incidents, and the later one is about now.
        oldest_first = sorted(self.members, key=lambda member: member.incident.id)
        latest = {subject_key(m.incident.service, m.incident.slo, m.incident.group): m for m in oldest_first}
        triages = [member.bundle for member in latest.values() if member.incident.id != shown_id]
        triages += [own] if own and self.shows_a_caller else []
        rank = {service: hops for hops, service in enumerate(nearest_first(self.incident, self.parts))}
        return sorted(
            triages, key=lambda bundle: (rank.get(bundle.subject.service, len(rank)), bundle.subject.name)
        )

    @property
    def callers_causes(self) -> list[Cause]:
        """Those of the failing services that have traced their trouble to the origin, nearest first."""
        causes = (other.evidence.cause for other in self.others if other.evidence.burning)
        return [cause for cause in causes if cause and cause.culprit.origin == self.incident.origin]

    @property
    def name(self) -> str:
        if self.shows_a_caller:
            return self.incident.origin
        if self.bundle:
            return evidence.name(self.bundle.subject)
        services = {alert.service for alert in self.alerts} if self.incident.is_catch_all else set()
        return services.pop() if len(services) == 1 else self.incident.service


class Section(NamedTuple):
    """What another feature adds to a card. `app.CARD_SECTIONS` lists the functions that make them."""

    lines: Sequence[Block] = ()
    shown: Sequence[Button] = ()
    more: Sequence[Button] = ()  # in the overflow menu
