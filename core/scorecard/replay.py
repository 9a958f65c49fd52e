"""Decide a bundle again, and say what is wrong and what has changed."""

from collections.abc import Iterator
from typing import NamedTuple

from core.common.errors import Refused
from core.scorecard.prediction import (
    PartCheck,
    Prediction,
    claudes_prediction,
    exactly,
    faults,
    prediction_of,
)
from core.scorecard.score import CLAUDES_PART
from core.slo.slo import Policy
from core.triage.bundle import Bundle, GroundTruth
from core.triage.decide import decide


class Difference(NamedTuple):
    about: str
    was: str
    now: str


class Replayed(NamedTuple):
    name: str
    recorded: Bundle
    fresh: Bundle
    unanswered: str | None = None  # why Claude, though asked, gave no opinion

    @property
    def wrong(self) -> list[PartCheck]:
        return faults(prediction_of(self.fresh), self.recorded.known or GroundTruth())

    @property
    def claude_wrong(self) -> list[PartCheck]:
        prediction = claudes_prediction(self.fresh)
        return faults(prediction, self.recorded.known or GroundTruth(), CLAUDES_PART) if prediction else []

    @property
    def changes(self) -> list[Difference]:
        differences = [*_changes("", prediction_of(self.recorded), prediction_of(self.fresh))]
        differences += _changes(
            "Claude's ", claudes_prediction(self.recorded), claudes_prediction(self.fresh)
        )
        was, now = _figures(self.recorded), _figures(self.fresh)
        if any(change.about == "severity" for change in differences):
            del was["severity with the floor"]
        return differences + [
            Difference(about, was[about], now[about]) for about in was if was[about] != now[about]
        ]

    @property
    def passed(self) -> bool:
        return not (self.wrong or self.claude_wrong or self.changes or self.unanswered)


def replay_bundle(name: str, recorded: Bundle, policy: Policy | None = None) -> Replayed:
    subject = recorded.subject.replace(policy=policy) if policy else recorded.subject
    try:
        fresh = decide(subject, recorded.readings, recorded.floor)
    except (ValueError, IndexError) as error:
        raise Refused(f"{name}: its readings cannot be decided: {error}") from error
    return Replayed(name, recorded, fresh.replace(known=recorded.known))


def _changes(whose: str, was: Prediction | None, now: Prediction | None) -> Iterator[Difference]:
    for check in faults(now, exactly(was)) if was and now else ():
        yield Difference(whose + check.about, check.expected, check.said)


def _figures(bundle: Bundle) -> dict[str, str]:
    """As coarse as a card shows them, so that a change in the last digit of a float is no change."""
    budget, cause = bundle.evidence.budget, bundle.evidence.cause
    days = budget.days_to_exhaustion if budget else None
    return {
        "severity with the floor": bundle.verdict.severity,
        "spent": f"{budget.spent:.1%}" if budget else "none",
        "days left": "none" if days is None else f"{days:.2g}",
        "onset": f"{cause.onset:%F %R}" if cause and cause.onset else "none",
    }
