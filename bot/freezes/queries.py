"""What is frozen, and where an incident's freeze stands."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from bot.config.disk import read_bytes
from bot.env import Env
from bot.freezes.store import freezes, proposals
from bot.freezes.views import messages, pull_request
from bot.freezes.views.messages import OUTCOMES, FreezeState
from bot.freezes.views.pull_request import PlannedEdit
from bot.incidents.queries import subject_of
from bot.incidents.store import incidents, timeline
from bot.incidents.views.card_contents import Card, Section
from bot.render.document import Document
from bot.triage import gather
from core.common.errors import Refused, Unavailable
from core.common.model import DAY, MINUTE
from core.common.yaml import MAX_BYTES
from core.freezes import freeze
from core.freezes.freeze import Freeze
from core.freezes.proposal import Proposal, wanted
from core.incidents.incident import Incident
from core.slo.slo import Policy
from core.triage.bundle import Bundle

if TYPE_CHECKING:
    from bot.clients.github.repo import Repo

NO_GITHUB = "Freezes need `github.repo` in the config, and GITHUB_TOKEN or a GitHub App."


def path(env: Env) -> str:
    return env.config.github.freeze_file if env.config.github else freeze.PATH


def repo(env: Env) -> "Repo":
    if not env.github:
        raise Refused(NO_GITHUB)
    return env.github.repo()


def read_file(env: Env) -> str | None:
    """From the default branch, or without GitHub, from the working directory. None if it is not there."""
    if env.github:
        return repo(env).read(path(env))
    local = Path(path(env))
    return read_local(local) if local.exists() else None


def read_local(file: Path) -> str:
    try:
        return read_bytes(file, MAX_BYTES).decode()
    except UnicodeDecodeError:
        raise Refused(f"{file} is not UTF-8 text.") from None


@lru_cache(maxsize=4)
def entries(text: str | None, source: str = freeze.PATH) -> dict[str, Freeze]:
    return {} if text is None else freeze.latest(freeze.parse(text, source))


def last_read(env: Env) -> dict[str, Freeze]:
    """Each app's entry when the file was last read, whether or not it still holds."""
    return entries(freezes.seen(env.db).text)


def log(env: Env) -> Document:
    return messages.log(freezes.events(env.db, env.now() - env.config.retention))


def can_propose(env: Env, service: str) -> bool:
    return bool(env.github) and env.config.team(service).mode == "live"


def current(env: Env) -> list[Freeze]:
    """The freezes in force. The file is fetched only when no server is watching it."""
    seen, now = freezes.seen(env.db), env.now()
    by_app = entries(seen.text)
    if not seen.tried_at or now - seen.tried_at > 5 * MINUTE:
        with suppress(Refused, Unavailable):
            by_app = entries(read_file(env))
    return [entry for entry in by_app.values() if entry.holds(now)]


def state(env: Env, incident: Incident) -> FreezeState:
    entry = last_read(env).get(incident.service)
    outcomes = [event for event in timeline.of_incident(env.db, incident.id) if event.kind in OUTCOMES]
    return FreezeState(
        entry if entry and entry.until >= incident.opened_at.date() else None,
        bool(entry and entry.holds(env.now())),
        proposals.pending_for(env.db, incident.service),
        outcomes[-1] if outcomes else None,
        can_propose=can_propose(env, incident.service),
    )


def card_section(env: Env, card: Card) -> Section:
    freeze_state = state(env, card.incident)
    line, buttons = messages.card_line(freeze_state, card), messages.card_buttons(freeze_state, card)
    return Section([line] if line else [], buttons.shown, buttons.more)


def recent_incidents(env: Env, service: str) -> list[int]:
    """The ids of the service's incidents that a change in its freeze belongs to."""
    return [
        incident.id
        for incident in incidents.all_current(env.db)
        if incident.service == service
        and (
            incident.progress.phase != "recovered"
            or env.now() - (incident.progress.quiet_since or env.now()) < DAY
        )
    ]


def home_incident(env: Env, service: str) -> int | None:
    """Where a freeze's news is posted: the incident that led to the freeze, or else the latest."""
    merged = proposals.last_merged(env.db, service)
    if merged and merged.incident_id and merged.until and env.now().date() <= merged.until + DAY:
        return merged.incident_id
    return max(recent_incidents(env, service), default=None)


def service_named(env: Env, typed: str) -> str:
    """A name in the freeze file or in the config: people may freeze by hand what burnbot does not watch."""
    return typed if typed in last_read(env) else env.config.service_named(typed)


def fresh_numbers(env: Env, service: str, incident: Incident | None = None) -> Bundle | None:
    """A triage of the service's SLO that has the best case for a freeze, trying the incident's first."""
    alerting = incident and subject_of(env, incident)
    first = gather.examine(env, alerting) if alerting else None
    if first and first.verdict.freeze_recommended:
        return first
    subjects = [subject for subject in env.config.subjects if subject.service == service]
    groups = [group for subject in subjects for group in gather.each_group(env, subject)]
    return max(
        (first if first and group == alerting else gather.examine(env, group) for group in groups),
        key=lambda b: (b.verdict.freeze_recommended, b.evidence.budget.spent if b.evidence.budget else -1),
        default=None,
    )


def plan(env: Env, proposal: Proposal, text: str | None) -> PlannedEdit:
    incident = incidents.get(env.db, proposal.incident_id) if proposal.incident_id else None
    bundle = fresh_numbers(env, proposal.service, incident)
    usual = (bundle.subject.policy if bundle else Policy()).freeze_for
    reason = pull_request.reason(bundle, proposal.note)
    return PlannedEdit(proposal, wanted(proposal, text, env.now(), usual, reason), bundle, incident)
