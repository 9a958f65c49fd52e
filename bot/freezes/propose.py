"""What people ask for: to freeze, extend or lift by pull request, or to decline."""

from contextlib import suppress

from bot.env import Env
from bot.freezes import follow_github, queries, record
from bot.freezes.store import freezes, proposals
from bot.freezes.views import messages, pull_request
from bot.incidents.actions import require_live
from bot.render import markdown
from bot.render.document import Document
from core.common.errors import Refused, Unavailable
from core.freezes import edit
from core.freezes.proposal import (
    KINDS,
    LONGEST_NOTE,
    MOST_DAYS,
    Kind,
    Proposal,
    branch_for,
    branch_prefix,
    edited,
)

QUEUE_KEY = "freezes"
_ACTS = {"freeze": "propose a freeze for", "extend": "extend a freeze on", "lift": "lift a freeze on"}


def draft(env: Env, asked: Proposal) -> Proposal:
    """Check its terms, and give it a branch and the incident that it belongs to."""
    if asked.days is not None and asked.until:
        raise Refused("Give a number of days or a last day, not both.")
    if asked.kind == "lift" and (asked.days is not None or asked.until):
        raise Refused("A lift takes effect when it is merged, so it has no length.")
    if asked.days is not None and not 1 <= asked.days <= MOST_DAYS:
        raise Refused(f"A freeze is proposed for 1 to {MOST_DAYS} days at a time.")
    _check_length(asked.note)
    latest = (
        max(queries.recent_incidents(env, asked.service), default=None) if asked.kind == "freeze" else None
    )
    incident_id = asked.incident_id or latest or queries.home_incident(env, asked.service)
    return asked.replace(note=asked.note.strip(), incident_id=incident_id, branch=branch_for(asked))


def diff(env: Env, proposal: Proposal, text: str | None, path: str) -> str:
    """What the pull request would change."""
    entry = queries.plan(env, proposal, text).entry
    return edit.diff(text, edited(text, proposal.service, entry), path)


def propose(env: Env, asked: Proposal) -> Proposal:
    """A service has one pull request at a time, so asking again gives the same one.

    If GitHub cannot be reached it comes back without a URL, and a job keeps trying.
    """
    require_live(env, asked.service, _ACTS[asked.kind])
    queries.repo(env)
    if (waiting := proposals.pending_for(env.db, asked.service)) and waiting.number:
        with suppress(Unavailable):
            follow_github.refresh(env)  # it may just have been merged or closed
    proposal = proposals.add(env.db, asked)
    if proposal.kind != asked.kind:
        raise _in_the_way(proposal.kind, proposal.service, proposal.url)
    record.of_proposal(
        env, proposal, asked.key, "freeze_asked", f"asked for a {messages.NOUNS[asked.kind]}", who=asked.who
    )
    try:
        open_pull(env, proposal.key)
    except Unavailable:
        env.jobs.enqueue(QUEUE_KEY, open_pull, proposal.key)
    proposal = proposals.get(env.db, proposal.key)
    if proposal.state == "refused":
        raise Refused(proposal.trouble or "GitHub refused the pull request.")
    return proposal


def open_pull(env: Env, key: str) -> None:
    if (proposal := proposals.get(env.db, key)).state != "asked":
        return
    noun = messages.NOUNS[proposal.kind]
    try:
        require_live(env, proposal.service, _ACTS[proposal.kind])  # the mode may have changed since then
        proposal = _open(env, proposal)
    except Unavailable as error:
        proposals.change(env.db, proposal, trouble=str(error))
        raise
    except Refused as refusal:
        kind = "freeze_refused" if proposal.kind == "freeze" else "refused"
        record.of_proposal(env, proposal, f"{key}/refused", kind, f"No {noun} was opened. {refusal}")
        proposals.change(env.db, proposal, state="refused", trouble=str(refusal))
    finally:
        follow_github.redraw(env, proposal)


def decline(env: Env, key: str, service: str, who: str, reason: str, incident_id: int | None = None) -> str:
    """Returns what was done. A card, which gives its `incident_id`, only ever declines a new freeze."""
    _check_length(reason)
    if not reason.strip():
        raise Refused("Say why, so that whoever reads the card next knows.")
    if proposals.pending_for(env.db, service):
        require_live(env, service, "close a freeze PR for")
        follow_github.refresh(env)
    proposal = proposals.pending_for(env.db, service)
    is_frozen = any(entry.app == service for entry in queries.current(env))
    if is_frozen and (incident_id or not proposal or proposal.kind == "freeze"):
        raise Refused(f"{service} is already frozen. You can lift that.")
    if not (proposal or incident_id or queries.recent_incidents(env, service)):
        raise Refused(f"{service} has no incident and no freeze PR, so there is nothing to decline.")
    if proposal and (pull := queries.repo(env).pull_of(proposal.branch)):
        queries.repo(env).close(pull)
    reason = reason.strip()
    kind, text = "freeze_declined", f"declined the freeze: {reason}"
    done = f"The freeze on {service} is declined."
    if proposal and proposal.kind != "freeze":
        kind, text = "freeze_closed", f"closed the {messages.NOUNS[proposal.kind]}: {reason}"
        done = f"The {messages.NOUNS[proposal.kind]} on {service} is closed. The freeze file is as it was."
    # The next sync sees the pull request closed. Using its key keeps that from being recorded again.
    key, incident_id = (f"{proposal.key}/closed", proposal.incident_id) if proposal else (key, incident_id)
    record.record(env, service, key, kind, text, who=who, detail=reason, incident_id=incident_id)
    if proposal:
        follow_github.redraw(env, proposals.change(env.db, proposal, state="closed"))
    return done


def listing(env: Env, service: str | None = None) -> Document:
    doubt = None
    try:
        follow_github.refresh(env)
        if freezes.seen(env.db).text is None:
            place = queries.repo(env).name if env.github else "this folder, and GitHub is not set up"
            raise Refused(f"There is no {queries.path(env)} in {place}. A new one reads `frozen: []`.")
    except Unavailable as error:
        doubt = str(error)
    only = service and queries.service_named(env, service)
    frozen = [entry for entry in queries.current(env) if only in (None, entry.app)]
    pending = [proposal for proposal in proposals.pending(env.db) if only in (None, proposal.service)]
    return messages.listing(frozen, pending, doubt)


def _open(env: Env, proposal: Proposal) -> Proposal:
    repo, service = queries.repo(env), proposal.service
    # An earlier try may have opened it, or a burnbot with another database, such as the CLI on a laptop.
    pull = repo.pull_of(proposal.branch)
    for other in [] if pull else follow_github.refresh(env):
        for kind in KINDS:
            if other.branch.startswith(branch_prefix(kind, service)):
                if kind != proposal.kind:
                    raise _in_the_way(kind, service, other.url)
                pull, proposal = other, proposals.change(env.db, proposal, until=None)
    if not pull:
        plan = queries.plan(env, proposal, freezes.seen(env.db).text)
        proposal = proposals.change(env.db, proposal, until=plan.entry and plan.entry.until)
        page = env.config.incident_url(plan.incident.id) if plan.incident else None
        body = markdown.render(pull_request.body(plan, page))
        edits = {queries.path(env): lambda file: edited(file, service, plan.entry)}
        pull = repo.propose(proposal.branch, pull_request.title(plan), body, edits)
    text = f"opened {messages.NOUNS[proposal.kind]} #{pull.number}"
    record.of_proposal(
        env, proposal, f"{proposal.key}/opened", "freeze_proposed", text, who=proposal.who, url=pull.url
    )
    opened = {"branch": pull.branch, "number": pull.number, "url": pull.url}
    return proposals.change(env.db, proposal, state="open", trouble=None, **opened)


def _in_the_way(kind: Kind, service: str, url: str | None) -> Refused:
    return Refused(
        f"{service} already has a {messages.NOUNS[kind]}. Merge or decline that first. {url or ''}".strip()
    )


def _check_length(note: str) -> None:
    if len(note) > LONGEST_NOTE:
        raise Refused(f"A reason holds up to {LONGEST_NOTE:,} characters; this one has {len(note):,}.")
