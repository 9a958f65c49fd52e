"""The badge of each state: a word and a tone. A tone is a colour and a shape."""

from typing import Literal, NamedTuple

from bot.agents.views import summary as agent_summary
from bot.incidents.views import lists as incident_lists
from bot.status.status import ShownState
from core.agents.trace import Checked, StepMark, Trace
from core.cause.suspect import Sign
from core.closing.rule import Rule
from core.incidents.incident import Incident

Tone = Literal["bad", "warn", "blind", "frozen", "good", "plain"]


class Badge(NamedTuple):
    word: str
    tone: Tone


BUDGETS: dict[ShownState, Badge] = {
    "page": Badge("Page", "bad"),
    "ticket": Badge("Ticket", "warn"),
    "unknown": Badge("No data", "blind"),
    "easing": Badge("Recovering", "warn"),
    "incident": Badge("In an incident", "warn"),
    "freeze_recommended": Badge("Freeze advised", "warn"),
    "frozen": Badge("Frozen", "frozen"),
    "idle": Badge("No traffic", "blind"),
    "ok": Badge("OK to ship", "good"),
}
WITHIN_BUDGET = Badge("Within budget", "good")  # beside another SLO of the service that is not
TRACES: dict[Trace | None, Badge] = {
    "PASS": Badge("PASS", "good"),
    "REJECT": Badge("REJECT", "bad"),
    "UNKNOWN": Badge("UNKNOWN", "blind"),
    None: Badge("not checked", "plain"),
}
SIGNS: dict[Sign, str] = {
    "down": "targets down",
    "out_of_memory": "out of memory",
    "restarts": "restarting",
    "throttled": "CPU-throttled",
    "busy": "short of CPU",
    "slow": "slow",
    "errors": "errors",
}
STEPS: dict[StepMark, Badge] = {
    "done": Badge("as planned", "good"),
    "extra": Badge("not planned", "bad"),
    "missing": Badge("no trace", "blind"),
    "differs": Badge("other arguments", "bad"),
    "unverified": Badge("arguments not recorded", "blind"),
    "builtin": Badge("built in", "plain"),
    "failed": Badge("failed try", "warn"),
    "lookup": Badge("lookup", "plain"),
    "unchecked": Badge("no plan", "plain"),
}


def of_incident(incident: Incident) -> Badge:
    progress, word = incident.progress, incident_lists.state(incident)
    if incident.closed_at:
        return Badge(word, "plain")
    tones: dict[str, Tone] = {"recovered": "good", "unconfirmed": "blind"}
    if incident.active and progress.severity in ("page", "ticket"):
        word = f"{progress.severity}, {word}"
    return Badge(word, tones.get(progress.phase) or ("bad" if progress.severity == "page" else "warn"))


def of_run(checked: Checked, broke_a_guard: bool) -> Badge:
    """Nothing about a run that broke a guard is green."""
    run = checked.run
    tones: dict[str, Tone] = {"DONE": "good", "RECONCILED": "good", "RUNNING": "plain"}
    badge = Badge(
        "paused" if run.paused else agent_summary.OUTCOMES[run.outcome], tones.get(run.outcome, "bad")
    )
    return _not_green(badge) if broke_a_guard else badge


def of_trace(checked: Checked, broke_a_guard: bool) -> Badge:
    return _not_green(TRACES[checked.trace]) if broke_a_guard else TRACES[checked.trace]


def of_breach(rule_name: str) -> Badge:
    return Badge(f"broke {rule_name}", "bad")


def _not_green(badge: Badge) -> Badge:
    return badge._replace(tone="plain") if badge.tone == "good" else badge


def of_rule(rule: Rule) -> Badge:
    if not rule.replay:
        return Badge("never replayed" if rule.test else "no test", "blind")
    return Badge("replay passed", "good") if rule.replay.passed else Badge("replay failed", "bad")
