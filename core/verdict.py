"""Evidence in, verdict out: the whole policy."""

from core.model import Model
from core.slo import Severity


class Verdict(Model):
    severity: Severity  # never below the alert's own
    computed: Severity  # before that floor: the one that is scored
    reason: str  # a clause: "burning at 38x over 5m and 15x over 1h"
    freeze_recommended: bool = False
    freeze_reason: str | None = None  # a clause: "a deploy is spending the rest of the budget"
