"""On a timer: follow GitHub, keep pull requests mergeable, and see freezes to their end."""

from bot.env import Env
from bot.flows import freeze_log, freeze_watch, freezes, outbox
from bot.reads import freezes as reads
from bot.store import freezes as store
from bot.store import proposals
from bot.views import freezes as view
from core.errors import Refused
from core.freezes.freeze import Freeze
from core.freezes.proposal import Proposal, edited, overtaken, same_apart_from
from core.model import DAY, MINUTE


def sync(env: Env) -> None:
    try:
        freeze_watch.refresh(env)
        for proposal in proposals.pending(env.db) if env.github else []:
            if env.config.team(proposal.service).mode == "live":
                _tend(env, proposal)
    except Refused as refusal:
        key = freeze_log.keyed("", f"trouble/{refusal}/{env.now():%F}")
        outbox.announce(env, None, key, view.file_trouble(str(refusal)))
    finally:
        own = {subject.service for subject in env.config.subjects}
        for entry in reads.entries(store.seen(env.db).text).values():
            if entry.app in own:
                _near_its_end(env, entry)


def _tend(env: Env, proposal: Proposal) -> None:
    if proposal.number:
        try:
            _keep_mergeable(env, proposal, proposal.number)
        except Refused as refusal:
            said = f"PR #{proposal.number} has a conflict that I cannot resolve. {refusal}"
            key, url = f"{proposal.key}/conflict", proposal.url
            freeze_log.record(env, proposal.service, key, "freeze_conflict", said, url=url, news=True)
    elif env.now() - proposal.asked_at > 5 * MINUTE:  # its job was parked, or the CLI asked and gave up
        freezes.open_pull(env, proposal.key)


def _keep_mergeable(env: Env, proposal: Proposal, number: int) -> None:
    repo, path, service = reads.repo(env), reads.path(env), proposal.service
    seen = store.seen(env.db)
    if proposal.mergeable_with == seen.version:
        return
    if not ((pull := repo.find_pull(number, proposal.branch)) and pull.open):
        return
    # GitHub's `mergeable` can be missing, or older than the file, so the file decides.
    if (base := repo.read(path, repo.fork_point(pull))) == seen.text:
        proposals.change(env.db, proposal, mergeable_with=seen.version)
        return
    proposed = repo.read(path, pull.head)
    if pull.changed_files > 1 or not same_apart_from(service, base, proposed):
        if pull.mergeable is not False:
            return
        raise Refused("Someone has made other changes on its branch, and they could be lost.")
    entry = reads.entries(proposed, path).get(service)  # as a reviewer may have edited it
    if overtaken(proposal.kind, entry, reads.entries(seen.text).get(service)):
        repo.close(pull)
        said = f"I closed PR #{number}: the freeze file has changed, and it has nothing left to do."
        freeze_log.record(env, service, f"{proposal.key}/closed", "freeze_closed", said, url=pull.url)
        freeze_watch.redraw(env, proposals.change(env.db, proposal, state="closed"))
    else:
        repo.resolve_conflict(pull, path, lambda text: edited(text, service, entry))


def _near_its_end(env: Env, entry: Freeze) -> None:
    left, service = entry.until - env.now().date(), entry.app
    if -7 * DAY <= left <= -DAY:
        said = f"The freeze lapsed after {entry.until}. Deploys may ship."
        freeze_log.record(env, service, f"expired/{entry.until}", "freeze_expired", said, news=left == -DAY)
    elif -DAY < left <= DAY and not proposals.pending_for(env.db, service):
        key = f"reminded/{entry.until}"
        if not store.has_event(env.db, once := freeze_log.keyed(service, key)):
            can_extend = bool(env.github) and env.config.team(service).mode == "live"
            outbox.announce(
                env, service, once, view.reminder(entry, reads.fresh_numbers(env, service), can_extend)
            )
            freeze_log.record(env, service, key, "freeze_ending", f"The freeze ends with {entry.until}.")
