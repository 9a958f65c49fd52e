"""What the fake GitHub answers about a repository, and what it refuses."""

import re
from base64 import b64decode, encodebytes
from datetime import UTC, datetime

from tests.support.fakes.git import digest
from tests.support.fakes.github_repo import timestamp
from tests.support.fakes.server import Reply

ROUTES = []


class Refusal(Exception):
    def __init__(self, status, message, detail=None):
        self.reply = Reply(
            {"message": message} | ({"errors": [{"message": detail}]} if detail else {}), status
        )


def need(found, status=404, message="Not Found", detail=None):
    if not found:
        raise Refusal(status, message, detail)
    return found


def route(pattern):
    return lambda handler: ROUTES.append((pattern, handler))


def page(items, query):
    size = min(int(query.get("per_page", 30)), 100)
    return list(items)[(int(query.get("page", 1)) - 1) * size :][:size]


def shown(repo, thread):
    fields = {"number": thread.number, "html_url": thread.url, "title": thread.title, "body": thread.body}
    fields |= {"state": thread.state, "url": "https://api.github.example/thread"}
    if thread.branch:
        source = {"full_name": thread.fork or repo.repo}
        fields["head"] = {"ref": thread.branch, "sha": repo.git.branches[thread.branch], "repo": source}
        fields["updated_at"] = timestamp(datetime.fromtimestamp(thread.updates, UTC))
        fields["merged_at"] = thread.merged and timestamp()
    return fields


def thread_of(repo, number):
    return need(next((thread for thread in repo.threads if thread.number == int(number)), None))


def commit_of(repo, ref):
    return need(repo.git.resolve(ref), 422, f"No commit found for SHA: {ref}")


def check_text(body):
    need(0 < len(body.get("title", "")) <= 256, 422, "Validation Failed", "title is missing or too long")
    need(len(body.get("body", "")) <= 65536, 422, "Validation Failed", "body is too long")


@route("GET ")
def _(repo, query):
    return {"default_branch": "main", "permissions": {"pull": True, "push": not repo.read_only}}


@route("GET /branches/(.+)")
def _(repo, query, name):
    return {"commit": {"sha": need(repo.git.branches.get(name), message="Branch not found")}}


@route("GET /commits")
def _(repo, query):
    def changes_the_path(commit):
        before = (repo.git.files(parent).get(query["path"]) for parent in commit.parents)
        return commit.files.get(query["path"]) not in (list(before) or [None])

    reached = repo.git.ancestors(commit_of(repo, query["sha"]))
    listed = [
        {"sha": sha}
        for sha, commit in reversed(repo.git.commits.items())
        if sha in reached and timestamp(commit.at) >= query["since"] and changes_the_path(commit)
    ]
    return page(listed, query)


@route("GET /commits/([^/]+)")
def _(repo, query, ref):
    sha = commit_of(repo, ref)
    committer = {"date": timestamp(repo.git.commits[sha].at)}
    return {"sha": sha, "commit": {"tree": stored(repo, repo.git.files(sha)), "committer": committer}}


@route("GET /commits/([^/]+)/check-runs")
def _(repo, query, ref):
    runs = [run for run in repo.checks if run["head_sha"] == commit_of(repo, ref)]
    if query.get("filter") != "all":
        runs = list({run["name"]: run for run in reversed(runs)}.values())
    return {"total_count": len(runs), "check_runs": page(runs, query)}


@route("GET /commits/([^/]+)/statuses")
def _(repo, query, ref):
    return page([status for sha, status in repo.statuses if sha == commit_of(repo, ref)], query)


@route("GET /actions/runs")
def _(repo, query):
    """Each check is the one job of a run of the workflow "CI"."""
    runs = [run | {"name": "CI"} for run in repo.checks if query.get("head_sha") in (None, run["head_sha"])]
    return {"total_count": len(runs), "workflow_runs": page(runs, query)}


@route(r"GET /actions/runs/(\d+)")
def _(repo, query, number):
    return {"id": int(number), "event": need(repo.deployments[int(number) - 1 : int(number)])[0]["event"]}


@route(r"GET /actions/jobs/(\d+)")
def _(repo, query, number):
    return {"id": int(number), "name": need(repo.deployments[int(number) - 1 : int(number)])[0]["job"]}


@route(r"GET /actions/runs/(\d+)/jobs")
def _(repo, query, number):
    return {"total_count": 1, "jobs": need([job for job in repo.checks if job["id"] == int(number)])}


@route(r"GET /compare/(.+)\.\.\.(.+)")
def _(repo, query, *refs):
    base, head = (repo.git.ancestors(need(repo.git.resolve(ref))) for ref in refs)
    order = {"identical": base == head, "ahead": head > base, "behind": head < base, "diverged": True}
    status = next(status for status, holds in order.items() if holds)
    shared = repo.git.merge_base(*refs)
    old, new = repo.git.files(shared), repo.git.files(refs[1])
    files = [{"filename": path} for path in old | new if old.get(path) != new.get(path)]
    return {"status": status, "merge_base_commit": {"sha": shared}, "files": files}


@route("GET /contents/(.+)")
def _(repo, query, path):
    files = repo.git.files(need(repo.git.resolve(query.get("ref", "main"))))
    if path not in files:
        return need([{"path": inner} for inner in files if inner.startswith(f"{path}/")])
    data = files[path].encode()
    inline = {"encoding": "base64", "content": encodebytes(data).decode()}
    return {"sha": digest(files[path])} | (
        inline if len(data) <= 2**20 else {"encoding": "none", "content": ""}
    )


@route("PUT /contents/(.+)")
def _(repo, body, path):
    branch = body.get("branch", "main")
    need(branch != "main", 409, "Changes must be made through a pull request")
    files = repo.git.files(need(repo.git.branches.get(branch), message=f"Branch {branch} not found"))
    if path in files:
        need("sha" in body, 422, 'Invalid request.\n\n"sha" wasn\'t supplied.')
        need(body["sha"] == digest(files[path]), 409, f"{path} does not match {body['sha']}")
    text = b64decode(body["content"], validate=True).decode()
    return {"commit": {"sha": repo.git.commit({path: text}, branch, body["message"])}}


@route("POST /git/refs")
def _(repo, body):
    name = body["ref"].removeprefix("refs/heads/")
    invalid = re.search(r"[\s~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|[./]$", name)
    need(name != body["ref"] and not invalid and len(name) < 240, 422, f"{name} is not a valid ref name.")
    need(name not in repo.git.branches, 422, "Reference already exists")
    repo.git.branches[name] = (
        need(body["sha"] in repo.git.commits, 422, "Object does not exist") and body["sha"]
    )
    return {"object": {"sha": body["sha"]}}


@route("PATCH /git/refs/heads/(.+)")
def _(repo, body, name):
    need(name != "main", 422, "Changes must be made through a pull request")
    old = need(repo.git.branches.get(name), 422, "Reference does not exist")
    need(body.get("force") or old in repo.git.ancestors(body["sha"]), 422, "Update is not a fast forward")
    repo.git.branches[name] = body["sha"]
    return {"object": {"sha": body["sha"]}}


def stored(repo, value):
    repo.git.objects[digest(value)] = value
    return {"sha": digest(value)}


@route("POST /git/blobs")
def _(repo, body):
    return stored(
        repo, b64decode(body["content"]).decode() if body["encoding"] == "base64" else body["content"]
    )


@route("POST /git/trees")
def _(repo, body):
    changes = {entry["path"]: repo.git.objects[entry["sha"]] for entry in body["tree"]}
    return stored(repo, repo.git.objects.get(body.get("base_tree"), {}) | changes)


@route("POST /git/commits")
def _(repo, body):
    return {"sha": repo.git.store(repo.git.objects[body["tree"]], body["parents"], body["message"])}


@route("GET /pulls")
def _(repo, query):
    pulls = [pull for pull in reversed(repo.pulls) if query.get("state", "open") in ("all", pull.state)]
    if ":" in query.get("head", ""):  # without an owner, GitHub ignores the filter
        pulls = [p for p in pulls if f"{(p.fork or repo.repo).partition('/')[0]}:{p.branch}" == query["head"]]
    return [shown(repo, pull) for pull in page(pulls, query)]


@route("POST /pulls")
def _(repo, body):
    check_text(body)
    head, failed = body["head"], (422, "Validation Failed")
    need(head in repo.git.branches and body["base"] == "main", *failed, "head or base is invalid")
    need(
        all(p.branch != head or p.state != "open" for p in repo.pulls),
        *failed,
        "A pull request already exists",
    )
    need(
        repo.git.branches[head] not in repo.git.ancestors("main"),
        *failed,
        f"No commits between main and {head}",
    )
    return shown(repo, repo.open(body["title"], body.get("body"), head))


@route(r"GET /pulls/(\d+)")
def _(repo, query, number):
    pull = thread_of(repo, number)
    base, head = repo.git.files(repo.git.merge_base("main", need(pull.branch))), repo.git.files(pull.branch)
    return shown(repo, pull) | {
        "mergeable": repo.mergeable(pull) if pull.state == "open" else None,
        "merged_by": pull.merged and {"login": pull.closed_by},
        "changed_files": sum(base.get(path) != head.get(path) for path in base | head),
    }


@route(r"PATCH /pulls/(\d+)")
def _(repo, body, number):
    need(body == {"state": "closed"}, 422, "Validation Failed")
    repo.close(thread_of(repo, number), by="burnbot")
    return shown(repo, thread_of(repo, number))


@route("GET /issues")
def _(repo, query):
    threads = [
        thread for thread in reversed(repo.threads) if query.get("state", "open") in ("all", thread.state)
    ]
    return [shown(repo, thread) for thread in page(threads, query)]


@route("POST /issues")
def _(repo, body):
    check_text(body)
    return shown(repo, repo.open(body["title"], body.get("body")))


@route(r"PATCH /issues/(\d+)")
def _(repo, body, number):
    thread = thread_of(repo, number)
    check_text({"title": thread.title} | body)
    thread.body = body.get("body", thread.body)
    return shown(repo, thread)


@route(r"GET /issues/(\d+)")
def _(repo, query, number):
    thread = thread_of(repo, number)
    return shown(repo, thread) | {"closed_by": thread.closed_by and {"login": thread.closed_by}}


@route(r"GET /issues/(\d+)/comments")
def _(repo, query, number):
    return page(thread_of(repo, number).comments, query)


@route("GET /deployments")
def _(repo, query):
    chosen = [d for d in repo.deployments if query.get("environment") in (None, d["environment"])]
    newest = sorted(chosen, key=lambda deployment: deployment["created_at"], reverse=True)
    return [{key: value for key, value in d.items() if key != "statuses"} for d in page(newest, query)]


@route(r"GET /deployments/(\d+)/statuses")
def _(repo, query, number):
    return page(need(repo.deployments[int(number) - 1 : int(number)])[0]["statuses"], query)
