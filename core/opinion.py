"""Claude's second opinion, as it is kept."""

from core.model import Model
from core.slo import Severity


class Opinion(Model):
    model: str
    severity: Severity
    attribution: str | None
    freeze_recommended: bool
    explanation: str | None  # None when it said something that is not in the evidence
    unsupported: tuple[str, ...] = ()  # the numbers, routes and versions that were not
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0
