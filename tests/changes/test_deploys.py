"""Deploys that pipelines report, by HTTP, by file and on GitHub."""

import hmac
import json
from functools import partial

import pytest

from bot.changes.queries import recent_changes, recent_deploys
from bot.changes.record import discover
from core.common.model import DAY, MINUTE


@pytest.fixture(autouse=True)
def service(stage):
    stage.service(history=5, until=0)


def history(stage, n=0):
    return recent_deploys(stage.env, stage.env.config.slos[n], stage.now)


def test_a_report_with_no_time_happened_now_and_a_retry_adds_nothing(stage):
    for _ in range(2):
        assert stage.http.post("/deploys", json={"service": "Checkout-API", "version": "v2"}).is_success
        stage.wait(1)

    assert [(deploy.version, deploy.deployed_at) for deploy in history(stage)] == [("v2", stage.start)]


def test_history_ends_at_the_time_asked_and_has_one_deploy_from_before_the_window(stage):
    days = {"v1": -50, "v2": -40, "v3": -1, "v4": 1}
    lines = [
        {"service": "checkout-api", "version": v, "deployed_at": str(stage.now + n * DAY)}
        for v, n in days.items()
    ]
    for _ in range(2):
        stage.http.post("/deploys", content="\n".join(map(json.dumps, lines)))

    assert [(deploy.version, deploy.replaces) for deploy in history(stage)] == [("v2", None), ("v3", "v2")]


def test_a_misspelt_service_is_kept_and_pointed_out(stage):
    answer = stage.http.post("/deploys", json={"service": "chekout-api", "version": "v2"}).json()

    assert answer == {"stored": 1, "notes": ["Kept, but the config has no service called 'chekout-api'."]}


def test_a_body_with_a_mistake_stores_nothing(stage):
    answer = stage.http.post(
        "/deploys", json=[{"service": "checkout-api", "version": "v1"}, {"service": "checkout-api"}]
    )

    assert answer.status_code == 400
    assert "item 2: version" in answer.text
    assert history(stage) is None


def test_github_deployments_that_reached_production_are_deploys_of_the_service_they_name(stage, github):
    stage.service("cart", history=5, until=0)
    for entry in stage.config["services"]:
        entry["repo"] = "acme/shop"
    repo = github.add_repo("acme/shop")
    first, second, third = (repo.commit({"file": text}) for text in "abc")
    repo.add_deployment(first, stage.at(-60))
    repo.add_deployment(second, stage.at(-30), payload={"service": "checkout-api"})
    for _ in range(50):
        repo.add_deployment(third, stage.at(-20), environment="staging")
    repo.add_deployment(third, stage.at(-10), states=("pending",))

    discover(stage.env)

    assert [deploy.version for deploy in history(stage)] == [first[:12], second[:12]]
    assert history(stage)[1].diff_url.endswith(f"/acme/shop/compare/{first[:12]}...{second[:12]}")
    assert [deploy.version for deploy in history(stage, 1)] == [first[:12]]


@pytest.fixture
def shop_repo(stage, github):
    stage.config["services"][0]["repo"] = "acme/shop"
    stage.secrets["github_webhook_secret"] = "open-sesame"
    return github.add_repo("acme/shop")


def deliver(stage, deployment, status, secret=b"open-sesame", **headers):
    run = {"workflow_run": {"event": deployment["event"]}, "check_run": {"name": deployment["job"]}}
    sent = {"repository": {"full_name": "Acme/Shop"}, "deployment": deployment, "deployment_status": status}
    body = json.dumps(sent | run if deployment["event"] else sent).encode()
    signed = {
        "content-type": "application/json",
        "x-github-event": "deployment_status",
        "x-hub-signature-256": f"sha256={hmac.new(secret, body, 'sha256').hexdigest()}",
    }
    return stage.http.post("/github", content=body, headers=signed | headers)


@pytest.mark.parametrize("ways", ["polling", "webhooks", "webhooks and polling"])
def test_a_github_deploy_counts_from_its_start_and_none_goes_back_to_a_failed_one(stage, shop_repo, ways):
    for minute, tag, event, *states in [
        (-300, "v1.0", None, "pending", "pending", "success"),
        (-240, "v1.1", "push", "waiting", "in_progress", "failure"),
        (-180, "v1.2", "push", "waiting", "failure"),
        (-60, "v1.4", "push", "waiting", "failure"),
        (-15, "v1.4", "push", "queued", "in_progress"),
    ]:
        deployment = shop_repo.add_deployment(tag, stage.at(minute), states=states, event=event)
        for status in deployment["statuses"][::-1] * 2 if "webhooks" in ways else ():
            assert deliver(stage, deployment, status).is_success
    if "polling" in ways:
        discover(stage.env)

    assert [(d.version, (d.at - stage.now) / MINUTE, d.failed, d.replaces) for d in history(stage)] == [
        ("v1.0", -300, False, None),
        ("v1.1", -230, True, "v1.0"),
        ("v1.4", -5, None, "v1.0"),
    ]


def hear_of(stage, deployment, way):
    if way == "polling":
        discover(stage.env)
    else:
        assert deliver(stage, deployment, deployment["statuses"][0]).is_success


@pytest.mark.parametrize("way", ["polling", "webhooks"])
@pytest.mark.parametrize(("job", "versions"), [("smoke-tests", ["v1.0"]), ("Deploy", ["v1.0", "v1.1"])])
def test_a_job_that_only_names_the_environment_is_no_deploy_where_others_are_known(
    stage, shop_repo, way, job, versions
):
    stage.post(
        "/deploys", json={"service": "checkout-api", "version": "v1.0", "deployed_at": str(stage.at(-90))}
    )

    hear_of(stage, shop_repo.add_deployment("v1.1", stage.at(-5), event="push", job=job), way)

    assert [deploy.version for deploy in history(stage)] == versions


@pytest.mark.parametrize("way", ["polling", "webhooks"])
@pytest.mark.parametrize(
    ("job", "confirmed"), [("deploy (cart)", [[], [True]]), ("deploy", [[False], [False]])]
)
def test_a_deployment_that_names_none_of_several_services_is_unconfirmed(
    stage, shop_repo, way, job, confirmed
):
    stage.service("cart", history=5, until=0, repo="acme/shop")

    hear_of(stage, shop_repo.add_deployment("v1.1", stage.at(-5), event="push", job=job), way)

    assert [[deploy.is_confirmed for deploy in history(stage, n) or ()] for n in (0, 1)] == confirmed


@pytest.mark.parametrize("way", ["polling", "webhooks"])
@pytest.mark.parametrize(("job", "versions"), [("backup", []), ("nightly-release", ["v1.1"])])
def test_a_scheduled_job_is_a_deploy_only_if_its_name_says_so(stage, shop_repo, way, job, versions):
    hear_of(stage, shop_repo.add_deployment("v1.1", stage.at(-5), event="schedule", job=job), way)

    assert [deploy.version for deploy in history(stage) or ()] == versions


def test_a_github_webhook_needs_a_true_signature(stage, shop_repo):
    deployment = shop_repo.add_deployment("v1.0", stage.at(-1))
    send = partial(deliver, stage, deployment, deployment["statuses"][0])

    assert send(secret=b"another").status_code == 401
    assert send(**{"x-hub-signature-256": ""}).status_code == 401
    assert send(**{"content-type": "application/x-www-form-urlencoded"}).status_code == 415
    assert send(**{"x-github-event": "ping"}).json() == {"stored": 0}
    assert "deployment_status.state" in deliver(stage, deployment, {}).json()["error"]
    stage.secrets["github_webhook_secret"] = None
    stage.restart()
    assert send(secret=b"").status_code == 403
    assert not history(stage)


def test_deploys_and_other_changes_are_one_log_even_for_a_service_with_no_slo(stage):
    reports = [
        {"service": "payments", "kind": "Flag", "name": "new_ranker", "at": str(stage.at(-5))},
        {"service": "payments", "kind": "deploy", "name": "v2", "at": str(stage.at(-9))},
        {"service": "payments", "kind": "config", "name": "limits", "at": str(stage.at(5))},
    ]
    for _ in range(2):
        assert stage.http.post("/changes", json=reports).json()["stored"] == 3
    stage.http.post("/deploys", json={"service": "payments", "version": "v3"})

    log = recent_changes(stage.env, "payments", stage.now)

    assert [(change.kind, change.name) for change in log] == [
        ("deploy", "v2"),
        ("flag", "new_ranker"),
        ("deploy", "v3"),
    ]
    assert log[-1].replaces == "v2"


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("Progressing", [("1.16.0", None)]),
        ("UpgradeSucceeded", [("1.16.0", None), ("shop.v2", "shop.v1"), ("shop.v3", "shop.v2")]),
    ],
)
def test_when_flux_repeats_a_version_drift_is_no_deploy_and_a_helm_upgrade_is(stage, reason, expected):
    for release in (1, 1, 2, 2, 3):
        event = {
            "involvedObject": {"name": "checkout-api"},
            "severity": "info",
            "reason": reason,
            "timestamp": str(stage.at(-60 + 11 * release)),
            "message": f"Upgraded release prod/shop.v{release}\nDeployment/prod/shop configured",
            "metadata": {"app-version": "1.16.0"},
        }
        assert stage.http.post("/deploys", json=event).is_success

    assert [(deploy.version, deploy.replaces) for deploy in history(stage)] == expected
