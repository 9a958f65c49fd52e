"""The record of one triage: enough to decide it again with no network."""

from typing import Literal

from core.evidence import Evidence
from core.model import Model
from core.opinion import Opinion
from core.readings import Readings
from core.slo import Severity
from core.subject import Subject
from core.verdict import Verdict


class Bundle(Model):
    format: Literal[1] = 1
    subject: Subject
    floor: Severity | None = None  # the alert's own severity
    readings: Readings
    evidence: Evidence
    verdict: Verdict
    opinion: Opinion | None = None
