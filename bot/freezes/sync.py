"""On a timer: follow GitHub, keep pull requests mergeable, and announce freezes that are ending."""

from typing import TYPE_CHECKING

from bot.env import Env
from bot.freezes import follow_github, propose, queries, record
from bot.freezes.store import freezes, proposals
from bot.freezes.views import messages
from bot.slack import outbox
from core.common.errors import Refused
from core.common.model import DAY, MINUTE
from core.freezes.freeze import Freeze
from core.freezes.proposal import Proposal, edited, overtaken

if TYPE_CHECKING:
    from bot.clients.github.answers import Pull


def sync(env: Env) -> None:
    try:
        follow_github.refresh(env)
        for proposal in proposals.pending(env.db):
            if queries.can_propose(env, proposal.service):
                _tend(env, proposal)
    except Refused as refusal:
        key = record.keyed("", f"trouble/{refusal}/{env.now():%F}")
        outbox.announce(env, None, key, messages.file_problem(str(refusal)))
    finally:
        own = env.config.service_names
        for entry in queries.last_read(env).values():
            if entry.app in own:
                _near_its_end(env, entry)


def _tend(env: Env, proposal: Proposal) -> None:
    if proposal.number and proposal.until and proposal.until < env.now().date():
        _close_if_too_late(env, proposal, proposal.number)
    elif proposal.number:
        try:
            _keep_mergeable(env, proposal, proposal.number)
        except Refused as refusal:
            text = f"PR #{proposal.number} has a conflict that I cannot resolve. {refusal}"
            key, url = f"{proposal.key}/conflict", proposal.url
            record.record(env, proposal.service, key, "freeze_conflict", text, url=url, news=True)
    elif env.now() - proposal.asked_at > 5 * MINUTE:  # its job ran out of tries, or the CLI gave up
        propose.open_pull(env, proposal.key)


def _keep_mergeable(env: Env, proposal: Proposal, number: int) -> None:
    repo, path, service = queries.repo(env), queries.path(env), proposal.service
    seen = freezes.seen(env.db)
    if proposal.mergeable_with == seen.version:
        return
    if not ((pull := repo.find_pull(number, proposal.branch)) and pull.open):
        return
    # GitHub's `mergeable` can be missing or out of date, so compare the file itself.
    if (base := repo.read(path, repo.fork_point(pull))) == seen.text:
        proposals.change(env.db, proposal, mergeable_with=seen.version)
        return
    proposed = repo.read(path, pull.head)
    # The service's entry on the branch, where the branch began, and on the default branch now.
    entry, was, current = (queries.entries(text, path).get(service) for text in (proposed, base, seen.text))
    if pull.changed_files > 1 or proposed != edited(base, service, entry):
        _leave(pull, "Someone has made other changes on its branch, and they could be lost.")
    elif overtaken(proposal.kind, entry, current):
        _close(env, proposal, pull, "the freeze file has changed, and it has nothing left to do")
    elif current and current != was:
        _leave(pull, f"Someone has changed the freeze on {service} since, and that could be lost.")
    else:
        repo.resolve_conflict(pull, path, lambda text: edited(text, service, entry))


def _leave(pull: "Pull", why: str) -> None:
    """Do not touch the branch, and say why only if GitHub reports a conflict."""
    if pull.mergeable is False:
        raise Refused(why)


def _close_if_too_late(env: Env, proposal: Proposal, number: int) -> None:
    repo, path = queries.repo(env), queries.path(env)
    if (pull := repo.find_pull(number, proposal.branch)) and pull.open:
        entry = queries.entries(repo.read(path, pull.head), path).get(proposal.service)
        if entry and entry.holds(env.now()):  # a reviewer has moved the day
            proposals.change(env.db, proposal, until=entry.until)
        else:
            _close(env, proposal, pull, "its last day has passed, so it would freeze nothing")


def _close(env: Env, proposal: Proposal, pull: "Pull", why: str) -> None:
    queries.repo(env).close(pull)
    text = f"I closed PR #{pull.number}: {why}."
    record.record(env, proposal.service, f"{proposal.key}/closed", "freeze_closed", text, url=pull.url)
    follow_github.redraw(env, proposals.change(env.db, proposal, state="closed"))


def _near_its_end(env: Env, entry: Freeze) -> None:
    left, service = entry.until - env.now().date(), entry.app
    if -7 * DAY <= left <= -DAY:
        text = f"The freeze lapsed after {entry.until}. Deploys may ship."
        record.record(env, service, f"expired/{entry.until}", "freeze_expired", text, news=left == -DAY)
    elif -DAY < left <= DAY and not proposals.pending_for(env.db, service):
        key = f"reminded/{entry.until}"
        if not freezes.has_event(env.db, once := record.keyed(service, key)):
            can_extend = queries.can_propose(env, service)
            outbox.announce(
                env, service, once, messages.reminder(entry, queries.fresh_numbers(env, service), can_extend)
            )
            record.record(env, service, key, "freeze_ending", f"The freeze ends with {entry.until}.")
