"""What the search for a cause found."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, model_validator

from core.cause.rollout import WITH_THE_ROLLOUT
from core.cause.suspect import RuledOut, Sign, Suspect
from core.changes.change import AnyChange
from core.changes.deploy import Deploy
from core.common.model import Labels, Model, Moment

_LEADS = 0.5  # of the excess errors


class Slice(Model):
    labels: Labels  # none for the whole service
    share: float  # of the errors in excess of normal


class Curve(Model):
    """Error ratios around the onset, in at most 20 points."""

    times: tuple[Moment, ...]
    failing: tuple[float, ...]  # in the slices
    rest: tuple[float, ...] | None = None

    def since(self, start: datetime) -> "Curve":
        first = sum(time < start for time in self.times)
        return Curve(
            times=self.times[first:], failing=self.failing[first:], rest=self.rest and self.rest[first:]
        )


class LaterFault(Model):
    """A slice that began to fail with a deploy, when other traffic was failing already."""

    slice: Slice
    onset: Moment
    suspect: Suspect

    @property
    def deploy(self) -> AnyChange:
        assert self.suspect.change
        return self.suspect.change

    @property
    def leads(self) -> bool:
        return self.slice.share > _LEADS


class Origin(Model):
    """Where the trouble starts, as far as can be seen: the service itself, or one that it calls."""

    path: tuple[str, ...]  # from the service that was asked about, to the origin
    signs: tuple[Sign, ...] = ()  # the most telling first
    seen: str = ""  # the signs as a sentence: "payments answers in 2.5 s, up from 40 ms."
    slices: tuple[Slice, ...] = ()  # of a callee's own errors; the cause has those of the service itself
    is_all_down: bool = False  # the sign `down` is about every replica, not only some
    targets_down: tuple[str, ...] = ()  # the addresses of the first few
    has_surge: bool = False  # it has far more traffic than before
    calls_known: bool = False  # what the origin calls was checked and is well; if not, it may be further down
    has_calls: bool = False  # some metric shows what the origin calls
    calls_unread: bool = False  # the search stopped here only because the calls could not be read yet
    doubt: str = ""  # a sentence, if a caller on the path may be failing for a reason of its own
    failing_calls: str = ""  # a sentence, if one of its own callees fails enough to be the cause instead
    was_all_down: bool = False  # during the trouble, though it may be up by now
    has_stopped_failing: bool = False  # by the latest rates of the calls to it
    has_recovered: bool = False  # for minutes, though its callers still fail

    @property
    def service(self) -> str:
        return self.path[-1]

    @property
    def is_callee(self) -> bool:
        return len(self.path) > 1


class Culprit(Model):
    """A cause by its names alone, as people confirm it and as it is compared with another."""

    slices: tuple[Labels, ...] = ()  # none when unknown; one with no labels is the whole service
    # One of the service's own. Stored predictions say `false` for none.
    deploy: Annotated[str | None, BeforeValidator(lambda version: version or None)] = None
    origin: str | None = None
    change: str | None = None  # at the origin, of any kind


class Cause(Model):
    onset: Moment | None  # None when it has been like this for as long as there is data
    gradual: bool = False
    earlier_ended_at: Moment | None = None  # when other trouble stopped, not long before the onset
    failed: float  # events since the onset
    slices: tuple[Slice, ...] = ()
    statuses: tuple[str, ...] = ()
    is_onset_seen: bool = True  # otherwise it is only the time that someone asked about
    ended_at: Moment | None = None  # of slowness that someone asked about, and that is over
    origin: Origin | None = None  # None for an agent, and in bundles of format 1
    suspects: tuple[Suspect, ...] = ()  # the likeliest first: the origin's, then other services
    ruled_out: tuple[RuledOut, ...] = ()
    later: LaterFault | None = None
    back_up: tuple[str, ...] = ()  # the services along the calls that had replicas down, and now have none
    stopped: tuple[str, ...] = ()  # the callees that no longer fail, while others do
    deploys_known: bool = False  # "no deploy lines up" is not "no deploy history"
    label_by_label: bool = False  # there were too many series to search combinations
    curve: Curve | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        """Format 1 had one kind of suspect, under `blame`: a deploy of the service itself."""
        if not (isinstance(stored, dict) and "blame" in stored):
            return stored
        fields = dict(stored)
        match fields.pop("blame"):
            case {"deploy": {"service": service} as deploy, "basis": basis, **finding}:
                suspect = {"service": service, "change": deploy, "basis": basis, "firm": basis == "versions"}
                return fields | {"suspects": [suspect | finding]}
            case None:
                return fields
        return stored

    @property
    def callers_fault(self) -> LaterFault | None:
        """A change that is still in place, and broke other traffic during the callee's outage."""
        is_callees = self.origin and self.origin.is_callee
        return self.later if is_callees and self.later and not self.later.suspect.replaced_by else None

    @property
    def suspect(self) -> Suspect | None:
        return self.suspects[0] if self.suspects else None

    @property
    def change(self) -> AnyChange | None:
        """The change at the origin that the evidence points at."""
        return self.suspect.change if self.suspect else None

    @property
    def deploy(self) -> Deploy | None:
        """The same, if it is a deploy of the service itself."""
        is_own = not (self.origin and self.origin.is_callee)
        return self.change if is_own and isinstance(self.change, Deploy) else None

    @property
    def is_a_deploys_doing(self) -> bool:
        """Timing alone does not make a deploy the cause if it had first run well."""
        if not (self.deploy and (suspect := self.suspect)):
            return False
        had_run = self.onset and (self.onset - self.deploy.at).total_seconds() > WITH_THE_ROLLOUT
        return suspect.firm or suspect.basis == "versions" or self.gradual or not had_run

    @property
    def culprit(self) -> Culprit:
        return Culprit(
            slices=tuple(part.labels for part in self.slices),
            deploy=self.deploy.version if self.deploy else None,
            origin=self.origin.service if self.origin else None,
            change=self.change.name if self.change else None,
        )
