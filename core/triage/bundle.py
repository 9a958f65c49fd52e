"""The record of one triage: enough to decide it again with no network."""

import json
from typing import Annotated, Literal

from pydantic import BeforeValidator, Discriminator, Tag, ValidationError, model_validator

from core.agents.agent import Agent
from core.cause.cause import Cause
from core.common.errors import Refused
from core.common.masking import mask
from core.common.model import Labels, Model, refusal
from core.slo.slo import Severity, Slo
from core.triage.evidence import Evidence, Readings
from core.triage.verdict import Verdict

FORMAT = 3


def _kind(subject: object) -> str:
    """So that a fault in an agent is not reported as all the ways in which it is no SLO."""
    return "slo" if isinstance(subject, Slo) or (isinstance(subject, dict) and "sli" in subject) else "agent"


def _listed(words: object) -> object:
    listed = [words] if isinstance(words, str) else words
    return [str(word).strip().lower() for word in listed] if isinstance(listed, list) else listed


class GroundTruth(Model):
    """The right answer, as people know it. What is left out is not judged."""

    severity: Annotated[tuple[Severity, ...] | None, BeforeValidator(_listed)] = None  # any of these is right
    freeze: bool | None = None
    slices: tuple[Labels, ...] | None = None
    deploy: str | Literal[False] | None = None  # false: no deploy was the cause
    origin: str | None = None
    change: str | Literal[False] | None = None  # at the origin, of any kind

    def updated(self, later: "GroundTruth") -> "GroundTruth":
        return self.replace(**{about: value for about, value in vars(later).items() if value is not None})

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())


class Opinion(Model):
    """Claude's second opinion."""

    model: str
    severity: Severity
    attribution: str | None
    freeze_recommended: bool
    explanation: str | None  # None when it said something that is not in the evidence
    unsupported: tuple[str, ...] = ()  # the numbers, routes and versions that were not
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0


class Bundle(Model):
    format: Literal[1, 2, 3] = 3
    known: GroundTruth | None = None  # the right answer, in a file
    subject: Annotated[Annotated[Slo, Tag("slo")] | Annotated[Agent, Tag("agent")], Discriminator(_kind)]
    floor: Severity | None = None  # the alert's own severity
    verdict: Verdict
    opinion: Opinion | None = None
    evidence: Evidence
    readings: Readings

    @model_validator(mode="after")
    def _in_present_format(self) -> "Bundle":
        """Formats 1 and 2 held some facts only in sentences. `Cause` converts the shape of format 1."""
        if self.format == FORMAT:
            return self
        cause = self.evidence.cause and _with_targets_down(self.evidence.cause)
        return self.replace(
            format=FORMAT,
            evidence=self.evidence.replace(all_targets_down=_says_all_down(self.evidence.gap), cause=cause),
            readings=self.readings.replace(all_targets_down=_says_all_down(self.readings.problem)),
        )


def _says_all_down(sentence: str | None) -> bool:
    return bool(sentence and sentence.startswith("Every target is down"))


def _with_targets_down(cause: Cause) -> Cause:
    if not (cause.origin and cause.suspect and cause.suspect.sign == "down"):
        return cause
    _, _, addresses = cause.suspect.why.removesuffix(".").partition(" down: ")
    targets_down = tuple(addresses.split(", ")) if addresses else ()
    return cause.replace(origin=cause.origin.replace(targets_down=targets_down))


def write(bundle: Bundle) -> str:
    """JSON with a line for each part, so that the known answer is easy to edit and a diff is easy to read."""
    parts = mask(bundle.model_dump(mode="json"))
    lines = (f'"{name}":{json.dumps(part, separators=(",", ":"))}' for name, part in parts.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def read(data: bytes, source: str) -> Bundle:
    try:
        parts = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Refused(f"{source} is not JSON: {error}") from None
    written_in = parts.get("format") if isinstance(parts, dict) else None
    if not isinstance(written_in, int):
        raise Refused(f"{source} is not a bundle: it has no `format` number.")
    if written_in > FORMAT:
        raise Refused(
            f"{source} is in bundle format {written_in}, and this burnbot reads {FORMAT}. Upgrade it."
        )
    try:
        return Bundle.model_validate(parts)
    except ValidationError as error:
        raise refusal(error, source) from None
    except TypeError as error:  # from numpy
        raise Refused(f"{source}: readings must be numbers: {error}") from None
