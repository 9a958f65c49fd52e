"""The parts of GitHub's answers that burnbot reads. One that does not fit counts as no answer."""

from typing import Any

from pydantic import AliasChoices, AliasPath, ConfigDict, Field

from core.common.model import Model, Moment


def _at(*path: str, default: Any = ...) -> Any:
    return Field(default, validation_alias=AliasPath(*path))


class Answer(Model):
    model_config = ConfigDict(extra="ignore")


class Installation(Answer):
    id: int


class Token(Answer):
    token: str = Field(repr=False)
    expires_at: Moment


class Problem(Answer):
    message: str
    errors: list[dict[str, Any] | str] = []

    def __str__(self) -> str:
        details = (e.get("message") or e.get("code") if isinstance(e, dict) else e for e in self.errors)
        return ": ".join(map(str, filter(None, [self.message, *details])))


class Repository(Answer):
    default_branch: str
    full_name: str | None = None
    archived: bool = False
    permissions: dict[str, bool] = {}


class Stored(Answer):
    sha: str


class Branch(Answer):
    sha: str = _at("commit", "sha")


class Commit(Answer):
    sha: str
    tree: str = _at("commit", "tree", "sha")
    at: Moment | None = _at("commit", "committer", "date", default=None)


class File(Answer):
    sha: str
    encoding: str = "base64"
    content: str


class ChangedFile(Answer):
    filename: str


class Comparison(Answer):
    status: str  # ahead, behind, identical or diverged
    merge_base: str = _at("merge_base_commit", "sha")
    files: list[ChangedFile] = []


class Issue(Answer):
    number: int
    url: str = _at("html_url")
    body: str | None = None


class Pull(Issue):
    state: str
    branch: str = _at("head", "ref")
    head: str = Field(validation_alias=AliasChoices(AliasPath("head", "sha"), AliasPath("head", "ref")))
    source: dict[str, Any] | None = _at("head", "repo", default={})  # null for a fork that was deleted
    updated_at: str = ""
    merged_at: Moment | None = None
    # A listing leaves these out. GitHub works `mergeable` out after it is first asked.
    merged_by: str | None = _at("merged_by", "login", default=None)
    mergeable: bool | None = None
    changed_files: int = 1

    @property
    def open(self) -> bool:
        return self.state == "open"

    def comes_from(self, repo: str) -> bool:
        return self.source is not None and str(self.source.get("full_name", repo)).lower() == repo.lower()


class Closing(Answer):
    by: str | None = _at("closed_by", "login", default=None)


class Comment(Answer):
    body: str
    by: str | None = _at("user", "login", default=None)
    kind: str = _at("user", "type", default="User")


class Check(Answer):
    """A check run, an Actions workflow run or job, or a commit status."""

    id: int = 0
    name: str | None = Field(None, validation_alias=AliasChoices("name", "context"))
    conclusion: str | None = Field(None, validation_alias=AliasChoices("conclusion", "state"))


class Deployment(Answer):
    id: int
    sha: str
    ref: str
    task: str = "deploy"
    environment: str
    production: bool = _at("production_environment", default=False)
    author: str | None = _at("creator", "login", default=None)
    payload: Any = None
    created_at: Moment
    states: dict[str, Moment] = {}  # these two come from its statuses: when each state was first reached
    url: str | None = _at("log_url", default=None)
    job_name: str | None = None  # of the job of Actions that made it; empty if that could not be read
    is_scheduled: bool = False  # that job's run


class DeploymentStatus(Answer):
    state: str
    created_at: Moment
    log_url: str | None = None


class WorkflowRun(Answer):
    event: str

    @property
    def is_scheduled(self) -> bool:
        return self.event == "schedule"


class DeploymentEvent(Answer):
    """A `deployment_status` webhook."""

    repo: str = _at("repository", "full_name")
    deployment: Deployment
    status: DeploymentStatus = _at("deployment_status")
    workflow_run: WorkflowRun | None = None
    check_run: Check | None = None  # the job
