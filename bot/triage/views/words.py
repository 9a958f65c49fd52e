"""What bad events are called. A latency SLO's are not errors: those requests were answered."""

from typing import NamedTuple


class Words(NamedTuple):
    one: str
    many: str
    are: str  # after a share: "4% failing"
    were: str  # after a count: "5,200 failed"
    trouble: str  # what began at the onset


ERRORS = Words("error", "errors", "failing", "failed", "errors")
SLOWNESS = Words("slow request", "slow requests", "too slow", "too slow", "the slowness")
