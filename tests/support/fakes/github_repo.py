"""A repository on the fake GitHub, and what people do to it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from core.common.model import MINUTE
from tests.support.fakes.git import Conflict, History

FREEZE_FILE = ".deploy-policy/freeze.yaml"


def timestamp(moment=None):
    return f"{(moment or datetime.now(UTC)).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


@dataclass
class Thread:
    """An issue or, with a branch, a pull request."""

    number: int
    url: str
    title: str
    body: str
    branch: str | None = None
    fork: str | None = None
    state: str = "open"
    merged: str | None = None  # the merge commit
    closed_by: str | None = None
    updates: int = 0
    comments: list = field(default_factory=list)


class Repository:
    def __init__(self, name, lock, files):
        self.repo, self.lock = name, lock
        self.git = History(files)
        self.threads, self.checks, self.deployments = [], [], []
        self.statuses = []
        self.read_only = False
        self.forbidden = []  # parts of the paths that the token has no permission for

    @property
    def pulls(self):
        return [thread for thread in self.threads if thread.branch]

    @property
    def issues(self):
        return [thread for thread in self.threads if not thread.branch]

    def file(self, path=FREEZE_FILE, ref="main"):
        return self.git.files(ref).get(path)

    def commit(self, changes, branch="main", at=None):
        with self.lock:
            return self.git.commit(changes, branch, at=at)

    def open(self, title, body, branch=None, fork=None):
        number = len(self.threads) + 1
        url = f"https://github.example/{self.repo}/{'pull' if branch else 'issues'}/{number}"
        self.threads.append(Thread(number, url, title, body, branch, fork))
        return self.threads[-1]

    def mergeable(self, pull):
        try:
            with self.lock:
                self.git.merged("main", pull.branch)
        except Conflict:
            return False
        return True

    def merge(self, pull, by="reviewer"):
        with self.lock:
            assert pull.state == "open" and self.mergeable(pull), f"#{pull.number} cannot be merged"
            parents = self.git.branches["main"], self.git.branches[pull.branch]
            pull.merged = self.git.store(self.git.merged(*parents), parents, f"Merge #{pull.number}")
            self.git.branches["main"] = pull.merged
            self.close(pull, by=by)

    def revert(self, pull):
        with self.lock:
            before = self.git.commits[pull.merged].parents[0]
            self.git.commit(self.git.merged("main", before, base=pull.merged))

    def close(self, pull, comment=None, by="reviewer"):
        with self.lock:
            if comment:
                pull.comments.append({"body": comment, "user": {"login": by, "type": "User"}})
            pull.state, pull.closed_by, pull.updates = "closed", by, pull.updates + 1

    def add_check(self, sha, name, conclusion):
        """A conclusion of None leaves it running."""
        run = {
            "id": len(self.checks) + 1,
            "name": name,
            "head_sha": sha,
            "status": "completed" if conclusion else "in_progress",
            "conclusion": conclusion,
            "completed_at": conclusion and timestamp(),
            "html_url": f"https://github.example/{self.repo}/runs/{len(self.checks) + 1}",
        }
        self.checks.insert(0, run)

    def add_status(self, sha, context, state):
        self.statuses.insert(0, (sha, {"id": len(self.statuses) + 1, "context": context, "state": state}))

    def add_deployment(self, sha, at, environment="production", states=("success",), event=None, **fields):
        """Its states are 10 minutes apart. With an `event`, a run of Actions made it, in its `job`."""
        number = len(self.deployments) + 1
        run = f"https://github.example/{self.repo}/actions/runs/{number}/job/{number}"
        statuses = [
            {"state": state, "created_at": timestamp(at + 10 * n * MINUTE), "log_url": run if event else ""}
            for n, state in enumerate(states)
        ]
        deployment = {
            "id": number,
            "sha": sha,
            "ref": sha,
            "task": "deploy",
            "environment": environment,
            "production_environment": environment == "production",
            "creator": {"login": "release-bot"},
            "payload": {},
            "created_at": timestamp(at),
            "url": "https://api.github.example/deployment",
            "statuses": statuses[::-1],
            "event": event,
            "job": "deploy",
        }
        self.deployments.append(deployment | fields)
        return self.deployments[-1]
