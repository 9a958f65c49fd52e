"""Verdicts against what people did, and whether that is enough to go live."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from core.common.model import DAY
from core.scorecard.prediction import ABOUTS, ESCALATED, About, PartCheck, Prediction, compare
from core.triage.bundle import GroundTruth

CLAUDES_PART: tuple[About, ...] = ("severity", "freeze")
# What is enough to go live.
_DAYS = 14
_JUDGED = 10
_ESCALATIONS = 3
_RIGHT = 0.8


class Case(NamedTuple):
    """An incident, or something that people did and burnbot never saw."""

    service: str
    at: datetime
    incident: str | None = None
    bundle_id: int | None = None
    code: Prediction | None = None
    claude: Prediction | None = None
    known: GroundTruth = GroundTruth()
    note: str | None = None
    url: str | None = None


class Wrong(NamedTuple):
    case: Case
    check: PartCheck


class Marks(NamedTuple):
    right: int
    judged: int


class Results(NamedTuple):
    """The marks of the code, or of Claude. A case is right only if every part that was judged is right."""

    cases: Marks
    parts: dict[About, Marks]
    misses: tuple[Wrong, ...]
    false_alarms: tuple[Wrong, ...]
    wrong_causes: tuple[Wrong, ...]


class Scorecard(NamedTuple):
    service: str | None
    since: datetime
    at: datetime
    verdicts: int
    unjudged: int
    code: Results
    claude: Results
    lacking: tuple[str, ...]  # what stands between this and going live
    has_gone_live: bool  # every service that it covers

    @property
    def ready(self) -> bool:
        return not self.lacking


def was_escalated(case: Case) -> bool:
    return set(case.known.severity or ["note"]) <= set(ESCALATED)


def score(
    cases: Sequence[Case], service: str | None, since: datetime, now: datetime, has_gone_live: bool = False
) -> Scorecard:
    verdicts = [case for case in cases if case.code]
    unjudged = sum(not case.known for case in verdicts)
    code = _results([(case, compare(case.code, case.known)) for case in cases])
    watched = now - min((case.at for case in verdicts), default=now)
    return Scorecard(
        service=service,
        since=since,
        at=now,
        verdicts=len(verdicts),
        unjudged=unjudged,
        code=code,
        claude=_results(
            [(case, compare(case.claude, case.known, CLAUDES_PART)) for case in cases if case.claude]
        ),
        lacking=_lacking(verdicts, unjudged, code, watched),
        has_gone_live=has_gone_live,
    )


def _results(checked: Sequence[tuple[Case, list[PartCheck]]]) -> Results:
    judged = [checks for _, checks in checked if checks]
    every = [(case, check) for case, checks in checked for check in checks]

    def marks(about: About) -> Marks:
        faults = [check.fault for _, check in every if check.about == about]
        return Marks(faults.count(None), len(faults))

    def wrong(fault: str) -> tuple[Wrong, ...]:
        wrongs = (Wrong(case, check) for case, check in every if check.fault == fault)
        return tuple(sorted(wrongs, key=lambda wrong: wrong.case.at, reverse=True))

    return Results(
        cases=Marks(sum(not any(check.fault for check in checks) for checks in judged), len(judged)),
        parts={about: marks(about) for about in ABOUTS},
        misses=wrong("miss"),
        false_alarms=wrong("false alarm"),
        wrong_causes=wrong("wrong cause"),
    )


def _lacking(verdicts: Sequence[Case], unjudged: int, code: Results, watched: timedelta) -> tuple[str, ...]:
    judged = len(verdicts) - unjudged
    escalations = sum(map(was_escalated, verdicts))
    missed = sum(miss.check.about == "severity" for miss in code.misses)
    needs = {
        f"{_DAYS} days of verdicts (has {watched.days})": watched >= _DAYS * DAY,
        f"{_JUDGED} judged verdicts (has {judged})": judged >= _JUDGED,
        f"{_ESCALATIONS} that people escalated (has {escalations})": escalations >= _ESCALATIONS,
        f"half of all verdicts judged (has {judged} of {len(verdicts)})": judged >= unjudged,
        f"no missed escalation (has {missed})": not missed,
        f"{_RIGHT:.0%} right (has {code.cases.right} of {code.cases.judged})": (
            code.cases.right >= _RIGHT * code.cases.judged
        ),
    }
    return tuple(need for need, met in needs.items() if not met)
