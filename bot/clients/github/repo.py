"""What burnbot does with a repository. Each write looks first, so it is safe to repeat."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from itertools import groupby, islice, takewhile
from typing import Any
from urllib.parse import quote

from bot.clients.github import answers
from bot.clients.github.answers import Answer, Check, Commit, Comparison, Deployment, Issue, Pull
from bot.clients.github.api import Api, GitHubRefused, Session
from core.common.errors import Refused, Unavailable
from core.common.masking import mask
from core.common.model import HOUR

Edit = Callable[[str | None], str]  # a file's text on the default branch, if it exists, to its new text
_FILE_OR_FOLDER: Any = answers.File | list[object]
_LONGEST_TITLE = 256
_LONGEST_BODY = 65_000


class Repo:
    def __init__(self, session: Session, name: str) -> None:
        self._api = Api(session, name)
        self.name = name

    def default_branch(self) -> str:
        return self._api.get(answers.Repository, "").default_branch

    def check_access(self) -> None:
        about = self._api.get(answers.Repository, "")
        if (about.full_name or self.name).lower() != self.name.lower():  # GitHub redirects only reads
            raise Refused(f"{self.name} has moved. Call it {about.full_name} in the config.")
        if about.archived:
            raise Refused(f"{self.name} is archived, so it takes no pull requests.")
        # GitHub reports every permission as false for an App, so only a token is checked here.
        if about.permissions.get("pull") and not about.permissions.get("push"):
            raise Refused(f"The token can only read {self.name}. Give it write access.")
        self._api.get(list[Pull], "/pulls", per_page=1)

    def read(self, path: str, ref: str | None = None) -> str | None:
        file = self._file(path, ref)
        if not file and not ref:
            self.default_branch()  # a repository that is out of reach answers 404 too
        return self._text(path, file)

    def propose(self, branch: str, title: str, body: str, edits: Mapping[str, Edit]) -> Pull:
        """The one pull request of this branch, opened if there has never been one."""
        if pull := self.pull_of(branch):
            return pull
        base, title = self.default_branch(), title[:_LONGEST_TITLE]
        try:
            self._fill(branch, base, title, edits)
            return self._api.send(
                Pull, "POST", "/pulls", base=base, head=branch, title=title, body=body[:_LONGEST_BODY]
            )
        except GitHubRefused as refusal:
            if pull := self.pull_of(branch):  # another try got there first
                return pull
            if refusal.status == 409:
                raise Unavailable(str(refusal)) from None
            raise

    def pull(self, number: int) -> Pull:
        return self._api.get(Pull, f"/pulls/{number}")

    def find_pull(self, number: int, branch: str) -> Pull | None:
        pull = self._api.find(Pull, f"/pulls/{number}")
        return pull if pull and pull.branch == branch else None

    def pull_of(self, branch: str) -> Pull | None:
        head = f"{self.name.partition('/')[0]}:{branch}"
        pulls = self._api.get(list[Pull], "/pulls", state="all", head=head)
        return next((pull for pull in pulls if pull.branch == branch), None)

    def open_pulls(self) -> list[Pull]:
        """Pull requests from forks are left out, since anyone can give a fork's branch any name."""
        pulls = self._api.pages(Pull, "/pulls", state="open")
        return [pull for pull in pulls if pull.comes_from(self.name)]

    def why_closed(self, pull: Pull) -> tuple[str | None, str | None]:
        """Who closed it, and the last thing that a person said on it."""
        by, last_words = None, None
        with suppress(GitHubRefused):  # a token may see pull requests and not issues
            for comment in self._api.pages(answers.Comment, f"/issues/{pull.number}/comments"):
                last_words = comment.body if comment.kind == "User" else last_words
            by = self._api.get(answers.Closing, f"/issues/{pull.number}").by
        return by, last_words

    def fork_point(self, pull: Pull) -> str:
        """The latest commit of the default branch that the pull request has."""
        base = self.default_branch()
        comparison = self._api.find(Comparison, _between(base, pull.head), per_page=1)
        return comparison.merge_base if comparison else base  # no comparison is no sign of a conflict

    def close(self, pull: Pull) -> None:
        self._api.send(Pull, "PATCH", f"/pulls/{pull.number}", state="closed")

    def resolve_conflict(self, pull: Pull, path: str, edit: Edit) -> None:
        """Merge the default branch into a pull request that changes only `path`, editing that afresh.

        Nothing is forced, so if someone has pushed to the branch meanwhile, GitHub refuses.
        """
        name = self.default_branch()
        base = self._api.get(Commit, f"/commits/{self._tip(name)}")
        before = self.read(path, base.sha)
        content = _encode(_masked(before, edit(before)))
        blob = self._api.send(answers.Stored, "POST", "/git/blobs", content, encoding="base64")
        entry = {"path": path, "mode": "100644", "type": "blob", "sha": blob.sha}
        tree = self._api.send(answers.Stored, "POST", "/git/trees", base_tree=base.tree, tree=[entry])
        message, parents = f"Merge {name} into {pull.branch}", [pull.head, base.sha]
        merge = self._api.send(
            answers.Stored, "POST", "/git/commits", message=message, tree=tree.sha, parents=parents
        )
        self._api.send(Answer, "PATCH", f"/git/refs/heads/{quote(pull.branch)}", sha=merge.sha)

    def open_issue(self, key: str, title: str, body: str, since: datetime) -> Issue:
        """The one issue for this key. `since` is a time before the first try."""
        if issue := self._issue(key, since):
            return issue
        body = f"{body[:_LONGEST_BODY]}\n{_mark(key)}\n"
        return self._api.send(Issue, "POST", "/issues", title=title[:_LONGEST_TITLE], body=body)

    def prepend_to_issue(self, key: str, news_key: str, text: str, since: datetime) -> None:
        """Once for each `news_key`. What people have written in the issue stays."""
        mark = _mark(f"{key}/{news_key}")
        if (issue := self._issue(key, since)) and mark not in (issue.body or ""):
            self._api.send(
                Issue, "PATCH", f"/issues/{issue.number}", body=f"{text}\n{mark}\n\n---\n\n{issue.body}"
            )

    def commit(self, ref: str) -> Commit | None:
        return self._api.find(Commit, f"/commits/{_segment(ref)}", 422)

    def compare(self, base: str, head: str) -> Comparison:
        return self._api.get(Comparison, _between(base, head), per_page=1)

    def has_changed(self, path: str, since: datetime, ref: str) -> bool:
        """Whether any commit up to `ref` has changed the file since then."""
        query = {"path": path, "since": _timestamp(since), "sha": ref}
        return bool(self._api.get(list[answers.Stored], "/commits", per_page=1, **query))

    def on_default_branch(self, ref: str) -> bool:
        return self.compare(self.default_branch(), ref).status in ("behind", "identical")

    def checks(self, sha: str) -> list[Check]:
        """What CI reported on a commit. Of attempts with one name, the newest comes first.

        A fine-grained token cannot read check runs, and any token may lack the other two permissions.
        """
        sources = (
            self._api.pages(Check, f"/commits/{sha}/check-runs", filter="all"),
            self._actions(sha),
            self._api.pages(Check, f"/commits/{sha}/statuses"),
        )
        checks: list[Check] = []
        refusals = []
        for source in sources:
            try:
                checks.extend(source)
            except GitHubRefused as refusal:
                refusals.append(refusal)
        if len(refusals) > 1 and not checks:
            raise refusals[0]
        return checks

    def deployments(
        self, since: datetime, wanted: Callable[[Deployment], bool], most: int = 50
    ) -> list[Deployment]:
        """Newest first, with their states. Each costs a request, and two more if Actions made it."""
        listed = self._api.pages(Deployment, "/deployments")
        deployments = []
        for deployment in islice(filter(wanted, takewhile(lambda d: d.created_at >= since, listed)), most):
            statuses = [*self._api.pages(answers.DeploymentStatus, f"/deployments/{deployment.id}/statuses")]
            statuses.sort(key=lambda status: status.created_at, reverse=True)
            url = next((status.log_url for status in statuses if status.log_url), None)
            states = {status.state: status.created_at for status in statuses}
            job_name, is_scheduled = self._job_name(url or ""), self._is_scheduled(url or "")
            deployments.append(
                deployment.replace(states=states, url=url, job_name=job_name, is_scheduled=is_scheduled)
            )
        return deployments

    def _is_scheduled(self, log_url: str) -> bool:
        if run := re.search(r"/actions/runs/[0-9]+", log_url):
            with suppress(GitHubRefused):  # the token may not read Actions
                return self._api.get(answers.WorkflowRun, run[0]).is_scheduled
        return False

    def _job_name(self, log_url: str) -> str | None:
        if job := re.search(r"/actions/runs/[0-9]+/job/([0-9]+)", log_url):
            with suppress(GitHubRefused):
                return self._api.get(Check, f"/actions/jobs/{job[1]}").name or ""
        return "" if "/actions/runs/" in log_url else None

    def _issue(self, key: str, since: datetime) -> Issue | None:
        after = _timestamp(since - HOUR)  # GitHub's clock may be behind
        issues = self._api.pages(Issue, "/issues", state="all", since=after)
        return next((issue for issue in issues if _mark(key) in (issue.body or "")), None)

    def _fill(self, branch: str, base: str, message: str, edits: Mapping[str, Edit]) -> None:
        """Make the branch if an earlier try has not, and write whichever edits it lacks."""
        # If a file changes before the branch is made, GitHub answers 409, and the job is tried again.
        files = {path: self._file(path, base) for path in edits}
        before = {path: self._text(path, file) for path, file in files.items()}
        after = {path: _masked(before[path], edit(before[path])) for path, edit in edits.items()}
        if after == before:
            raise Refused(f"There is nothing to change in {self.name}.")
        try:
            self._api.send(Answer, "POST", "/git/refs", ref=f"refs/heads/{branch}", sha=self._tip(base))
        except GitHubRefused as refusal:
            if "already exists" not in str(refusal):
                raise
            files = {path: self._file(path, branch) for path in edits}
        for path, file in files.items():
            if after[path] != self._text(path, file):
                change = {"message": message, "branch": branch, "sha": file and file.sha}
                self._api.send(Answer, "PUT", f"/contents/{quote(path)}", _encode(after[path]), **change)

    def _actions(self, sha: str) -> Iterator[Check]:
        for run in self._api.pages(Check, "/actions/runs", head_sha=sha):
            yield run
            yield from self._api.pages(Check, f"/actions/runs/{run.id}/jobs")

    def _tip(self, branch: str) -> str:
        return self._api.get(answers.Branch, f"/branches/{quote(branch)}").sha

    def _file(self, path: str, ref: str | None) -> answers.File | None:
        if {"", ".", ".."} & set(path.split("/")):
            raise Refused(f"{path[:200]!r} is not a path inside {self.name}.")
        file: answers.File | list[object] | None = self._api.find(
            _FILE_OR_FOLDER, f"/contents/{quote(path)}", ref=ref
        )
        if isinstance(file, list):
            raise Refused(f"{path} in {self.name} is a folder.")
        return file

    def _text(self, path: str, file: answers.File | None) -> str | None:
        if not file:
            return None
        if file.encoding != "base64":
            raise Refused(f"{path} in {self.name} is over 1 MB.")
        try:
            return b64decode(file.content).decode()
        except ValueError:
            raise Refused(f"{path} in {self.name} is not UTF-8 text.") from None


def _timestamp(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _mark(key: str) -> str:
    return f"<!-- burnbot:{sha256(key.encode()).hexdigest()[:16]} -->"


def _masked(before: str | None, after: str) -> str:
    """Only burnbot's own lines are masked: the rest of the file is not its to change."""
    theirs = set((before or "").splitlines())
    runs = groupby(after.splitlines(keepends=True), key=lambda line: line.rstrip("\r\n") in theirs)
    return "".join("".join(run) if kept else mask("".join(run)) for kept, run in runs)


def _encode(text: str) -> str:
    return b64encode(text.encode()).decode()


def _between(base: str, head: str) -> str:
    return f"/compare/{_segment(base)}...{_segment(head)}"


def _segment(ref: str) -> str:
    if ".." in ref or not ref.strip("."):
        raise Refused(f"{ref[:100]!r} is not a commit, branch or tag.")
    return quote(ref, safe="")
