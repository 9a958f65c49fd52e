"""Notice what people did on GitHub: pull requests merged or closed, and the file reverted or edited."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

from bot.env import Env
from bot.freezes import queries
from bot.freezes.record import of_proposal, record
from bot.freezes.store import freezes, proposals
from bot.freezes.store.freezes import Seen
from bot.freezes.views import messages
from bot.incidents import update
from bot.slack import outbox
from core.freezes.freeze import Freeze
from core.freezes.proposal import KINDS, LONGEST_NOTE, Proposal, branch_prefix

if TYPE_CHECKING:
    from bot.clients.github.answers import Pull


def refresh(env: Env) -> list[Pull]:
    """Bring the database up to date. Returns the pull requests that are open."""
    freezes.note_try(env.db, env.now())
    before, text = freezes.seen(env.db), queries.read_file(env)
    still_open = queries.repo(env).open_pulls() if env.github else []
    gone = list(_no_longer_open(env, still_open)) if env.github else []
    # After a merge the file is read again, so that its new entry is not taken for an edit by hand.
    merged = {proposal.service: pull for proposal, pull in gone if pull.merged_at}
    _notice_file(env, before, queries.read_file(env) if merged else text, merged)
    for proposal, pull in gone:
        if not pull.open:
            _record_outcome(env, proposal, pull)
    _adopt(env, still_open)
    return still_open


def redraw(env: Env, proposal: Proposal) -> None:
    _redraw(env, proposal.service, proposal.incident_id)


def _redraw(env: Env, service: str, incident_id: int | None) -> None:
    for id in filter(None, {incident_id, *queries.recent_incidents(env, service)}):
        update.redraw(env, id)


def _no_longer_open(env: Env, still_open: list[Pull]) -> Iterator[tuple[Proposal, Pull]]:
    listed = {(pull.number, pull.branch) for pull in still_open}
    for proposal in proposals.pending(env.db):
        if not proposal.number or (proposal.number, proposal.branch) in listed:
            continue
        if pull := queries.repo(env).find_pull(proposal.number, proposal.branch):
            yield proposal, pull
        else:  # the config names another repository now
            redraw(env, proposals.change(env.db, proposal, state="closed"))


def _notice_file(env: Env, before: Seen, text: str | None, merged: Mapping[str, Pull]) -> None:
    if before.version and text == before.text:
        return
    old, new = _in_force(env, before.text), _in_force(env, text)
    changed = [app for app in old | new if (app in old and old[app].until) != (app in new and new[app].until)]
    for app in (app for app in changed if app not in merged):
        kind = "freeze_lifted"
        news = "The freeze was taken out of the file, by hand or by a revert. Deploys may ship."
        if app in new:
            # A file seen for the first time, as when GitHub is added to the config, holds old decisions.
            fresh = before.text is not None or (before.version and queries.recent_incidents(env, app))
            kind = "frozen" if fresh else "freeze_found"
            news = f"The freeze file has it frozen through {new[app].until}. {new[app].reason}"
        ours = app in env.config.service_names
        key = f"file/{before.version}/{kind}"
        record(env, app, key, kind, news.strip(), news=ours and before.version > 0)
    if text is None and before.text is not None:
        gone = (
            f"{queries.path(env)} is gone, so the gate stops every deploy. Commit it again with `frozen: []`."
        )
        outbox.announce(env, None, f"freeze/gone/{before.version}", messages.file_problem(gone))
    freezes.save(env.db, before, text)
    for app in changed:
        _redraw(env, app, queries.home_incident(env, app))


def _in_force(env: Env, text: str | None) -> dict[str, Freeze]:
    return {
        app: entry
        for app, entry in queries.entries(text, queries.path(env)).items()
        if entry.holds(env.now())
    }


def _record_outcome(env: Env, proposal: Proposal, pull: Pull) -> None:
    service, noun = proposal.service, f"{messages.NOUNS[proposal.kind]} #{pull.number}"
    announce = partial(of_proposal, env, proposal, url=pull.url, news=True)
    entry = _in_force(env, freezes.seen(env.db).text).get(service)
    if pull.merged_at:
        now = f"Frozen through {entry.until} (UTC)." if entry else "The file has no freeze on it now."
        kind = "frozen" if entry else "freeze_lifted"
        announce(f"{proposal.key}/merged", kind, f"merged {noun}. {now}", who=_on_github(pull.merged_by))
        ended = proposals.change(env.db, proposal, state="merged", until=entry and entry.until)
    else:
        by, comment = queries.repo(env).why_closed(pull)
        why = " ".join((comment or "no reason given").split())[:LONGEST_NOTE]
        kind = "freeze_declined" if proposal.kind == "freeze" and not entry else "freeze_closed"
        announce(f"{proposal.key}/closed", kind, f"closed {noun}: {why}", who=_on_github(by), detail=why)
        ended = proposals.change(env.db, proposal, state="closed")
    redraw(env, ended)


def _adopt(env: Env, pulls: list[Pull]) -> None:
    """Follow pull requests that a burnbot with another database opened, or that a person reopened."""
    services = env.config.service_names | set(_in_force(env, freezes.seen(env.db).text))
    about = {branch_prefix(kind, service): (kind, service) for kind in KINDS for service in services}
    for pull in pulls:
        if not (purpose := about.get(pull.branch.rpartition("/")[0] + "/")) or proposals.pending_for(
            env.db, purpose[1]
        ):
            continue
        if not queries.repo(env).pull(pull.number).open:  # the list can lag
            continue
        kind, service = purpose
        proposal = Proposal(
            key=f"found/{pull.number}/{pull.updated_at}",
            kind=kind,
            service=service,
            asked_at=env.now(),
            incident_id=queries.home_incident(env, service),
            state="open",
            branch=pull.branch,
            number=pull.number,
            url=pull.url,
        )
        redraw(env, proposals.add(env.db, proposal))


def _on_github(login: str | None) -> str:
    return f"{login or 'someone'} (GitHub)"
