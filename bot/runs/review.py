"""A person reviews a run's trace, and their finding is kept."""

import hashlib

from bot.agents.queries import agent_of, caught_up, configured
from bot.agents.store import reviews
from bot.agents.store.reviews import Review
from bot.env import Env
from bot.incidents import actions as incident_actions
from bot.runs import queries
from bot.runs.queries import RunDetail
from core.agents.run import storable
from core.common.errors import Refused
from core.common.masking import mask


def look(env: Env, who: str, run_id: str | None = None, kind: str | None = None) -> RunDetail:
    """The named run, or else one that nobody has looked at. It is marked as seen by `who`."""
    for name in [kind] if kind else configured(env):
        caught_up(env, agent_of(env, name))
    detail = queries.detail(env, run_id, kind) if run_id else queries.unseen(env, kind)
    reviews.add(env.db, detail.checked.run, f"look/{who}", Review(who=who, at=env.now()))
    return detail


def record_finding(env: Env, detail: RunDetail, who: str, finding: str, open_incident: bool) -> Review:
    run, finding = detail.checked.run, mask(storable(finding.strip()))
    if not 0 < len(finding) <= incident_actions.MAX_NOTE:
        raise Refused(f"Say what you found, in up to {incident_actions.MAX_NOTE:,} characters.")
    if open_incident and run.kind not in configured(env):
        raise Refused(f"{run.kind} is not under `agents` in the config, so it cannot have an incident.")
    review = Review(who=who, at=env.now(), finding=finding)
    if open_incident:
        title = f"run {run.id}: {finding}"
        review = review.replace(
            incident_id=incident_actions.open_by_hand(env, detail.agent, title, who, runs=[run.id]).id
        )
    reviews.add(env.db, run, hashlib.sha256(f"{who}/{finding}".encode()).hexdigest(), review)
    return review
