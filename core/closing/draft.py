"""A try at closing an incident: what was typed, what must be over first, and what came of it."""

import re
from collections.abc import Sequence
from datetime import datetime

from core.cause.cause import Culprit
from core.closing.culprit import PARTS, as_typed
from core.closing.rule import Closure, How, Kind, Rule
from core.common.errors import Refused, refusing
from core.common.masking import mask
from core.common.model import DAY, Model, Moment
from core.common.times import parse_time
from core.incidents import lifecycle
from core.incidents.alert import Alert, firing
from core.incidents.incident import Incident
from core.incidents.shown import Triage
from core.triage.bundle import Bundle

MAX_FIELD = 3000  # the most that a Slack form can show again
READY = "ready"  # typed in place of a condition, it asks for the ready-made alert


class Waiting(Model):
    """A close that lacks only the data for its replay."""

    who: str
    since: Moment


class Draft(Model):
    """The form's fields as they were typed, so that a refusal can hand them back."""

    how: How = "rule"
    reason: str = ""
    evidence: str = ""
    slice: str = ""
    deploy: str = ""
    origin: str = ""
    change: str = ""
    confirmed: str = ""  # parts of the cause, with spaces between
    began: str = ""
    runs: str = ""
    rule: str = ""
    loads: str = ""
    kind: Kind = "alert"
    test: str = ""
    cause_bundle_id: int | None = None  # the triage whose cause was filled in; 0 if there was none
    waiting: Waiting | None = None


class CloseResult(Model):
    incident: Incident
    gaps: dict[str, str] = {}  # by the part of the form that each is about
    waits: bool = False  # it will close by itself once the replay can run and passes
    closure: Closure | None = None
    rule: Rule | None = None
    replayed: str | None = None  # what a replay that passed found, though something else is missing
    ready: str | None = None  # the ready-made alert, when there is no test that passed
    sharper: str | None = None  # Claude's wording for a vague rule
    may_propose: bool = False

    @property
    def closed(self) -> bool:
        return self.closure is not None


def tidy(draft: Draft) -> Draft:
    """Without control characters or secrets, and with the rule on one line."""
    texts = {
        name: re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufeff]", "", mask(text)).strip()
        for name, text in draft
        if isinstance(text, str)
    }
    for name, text in texts.items():
        if len(text) > MAX_FIELD:
            raise Refused(f"The {name} holds up to {MAX_FIELD:,} characters; this one has {len(text):,}.")
    return Draft.model_validate(dict(draft) | texts | {"rule": " ".join(texts["rule"].split())})


def with_new_cause(draft: Draft, offered: Culprit, present: Culprit) -> Draft:
    """Update the fields that still hold burnbot's old cause. Left alone, they would read as corrections."""
    old, new, confirmed = as_typed(offered), as_typed(present), draft.confirmed.split()
    for part in PARTS:
        typed = getattr(draft, part)
        if part not in confirmed and typed == old[part]:
            draft = draft.replace(**{part: new[part]})
        elif part not in confirmed and typed == new[part]:  # a correction that burnbot now agrees with
            confirmed.append(part)
    return draft.replace(confirmed=" ".join(confirmed))


def says_something(typed: str) -> bool:
    return bool(re.search(r"\w\W*\w", typed)) and not re.fullmatch(r"(?i)(n/?a|none|tbd|todo)\.*", typed)


def parse_began(typed: str, incident: Incident) -> datetime:
    with refusing():
        began = parse_time(typed)
    if not incident.opened_at - 365 * DAY < began <= incident.opened_at:
        raise Refused(f"that is not in the year before {incident.name} was opened.")
    return began


def why_not_over(
    incident: Incident, alerts: Sequence[Alert], fresh: Bundle | None, how: How, now: datetime
) -> str | None:
    """Why the incident is not over, or None. `fresh` is a triage made now, or None if there is no SLO."""
    firing_alerts = firing(alerts, now) if incident.current else []
    if not fresh:
        loud = [alert for alert in firing_alerts if not alert.silenced(now)]
        return f"{loud[0].name} is still firing, and I have no SLO to check it against." if loud else None
    if gap := fresh.evidence.gap:
        # Accepting a risk claims no recovery, and is the way out for a service that is gone for good.
        if how == "accepted risk" and not firing_alerts:
            return None
        return f"I cannot confirm a recovery, and missing data is not one. {gap.rstrip('.')}."
    progress = lifecycle.step(incident, alerts, Triage(fresh), now)[0].progress
    if progress.doubted_since and fresh.evidence.burning:
        # The card waits to learn what has broken now, and until then keeps its phase.
        return f"{incident.service} is still burning its budget."
    match progress.phase:
        case "burning" | "firing" | "silenced" if progress.burning_at:
            return f"{incident.service} is still burning its budget."
        case "unconfirmed" if how != "accepted risk":
            return "I cannot confirm a recovery: no requests are arriving."
        case "flapping":
            return "it has been flapping, and has not been quiet for long enough to trust."
        case "firing" if how == "rule":
            return "its alert still fires, though I see no errors. Let it clear, or call it a false alarm."
    return None
