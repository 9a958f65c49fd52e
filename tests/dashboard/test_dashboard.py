"""The dashboard, as a browser asks for it."""

import json
import re

import numpy as np
import pytest

from bot.changes import store as change_store
from bot.closing import close as closing_close
from bot.closing import queries as closing_queries
from bot.closing import rulebook
from bot.dashboard import routes as dashboard_routes
from bot.db.schema import metadata
from bot.demo.servers import free_port
from bot.freezes import sync as freeze_sync
from bot.incidents.store import incidents
from bot.render import html
from bot.render.document import Code
from bot.runs.queries import detail
from bot.runs.review import record_finding
from bot.triage import refresh as triage_refresh
from core.changes.deploy import Deploy
from core.common.model import DAY, HOUR
from tests.support.backends import Proxy
from tests.support.fakes.github_repo import FREEZE_FILE
from tests.support.fakes.server import Reply
from tests.support.reading import HOSTILE, Page, busy_day, crawl, every_row

PATHS = ("/", "/services/x", "/agents/x", "/run", "/incidents", "/incidents/1", "/rulebook", "/scorecard")
BROWSER = {"Accept": "text/html"}


def see(stage, path, status=200):
    answer = stage.http.get(path, headers=BROWSER)
    assert answer.status_code == status, Page(answer.text).text
    return Page(answer.text)


def test_a_deploy_that_two_sources_tell_of_is_marked_once(stage):
    stage.bad_deploy(until=60)
    seen = Deploy(service="checkout-api", version="2.41.0", deployed_at=stage.at(-24), source="version label")
    change_store.save(stage.env.db, [seen])
    triage_refresh.keep_current(stage.env)

    assert see(stage, "/").text.count("2.41.0, deployed") == 1


def test_a_busy_day_is_all_there_and_looking_changes_nothing(stage, github):
    busy_day(stage)
    until = (stage.now + 3 * DAY).date()
    github.commit({FREEZE_FILE: f'frozen:\n  - app: cart-api\n    reason: sale\n    until: "{until}"\n'})
    stage.wait(1, freeze_sync.sync, triage_refresh.keep_current)
    before = every_row(stage.env.db), len(stage.slack.requests), len(github.requests)

    pages = crawl(stage.http)

    home = pages["/"].text
    assert sorted(["cart-api", "silent-api", "nightly-report", "checkout-api"], key=home.index) == [
        "checkout-api",
        "nightly-report",
        "silent-api",
        "cart-api",
    ]
    assert f"Frozen through {until}" in home and "OK to ship" not in home
    assert "A freeze is recommended: a deploy" in home
    assert "v2.41.0, deployed" in home and "incidents/1" in pages["/"].html
    assert "v2.40.3" in pages["/services/checkout-api"].text
    incident = pages["/incidents/1"].text
    for words in ("PAGE checkout-api", "/api/v1/payment 500s", "ErrorBudgetBurn fired", "v2.41.0, deployed"):
        assert words in incident
    agent = pages["/agents/nightly-report"].text
    assert "3 of 3" in agent and "1.5.0, deployed" in agent
    misses = pages["/agents/nightly-report?only=misses"].links
    assert [link[-6:] for link in misses if "run?" in link] == ["run-28", "run-27", "run-24"]
    reconciled = pages["/run?kind=nightly-report&id=run-10"].text
    assert "reconciled to DONE" in reconciled and "Counts as done" in reconciled
    assert "Counts as a miss" in pages["/run?kind=nightly-report&id=run-28"].text
    assert "4 – upload not planned 5 send send as planned" in pages["/run?kind=nightly-report&id=run-25"].text
    assert "must not call send again" in pages["/rulebook"].text
    for path in PATHS:
        for method in ("POST", "PUT", "PATCH", "DELETE"):
            assert stage.http.request(method, path).status_code == 405
    assert (every_row(stage.env.db), len(stage.slack.requests), len(github.requests)) == before
    assert not stage.env.jobs.waiting


def test_a_budget_that_is_no_longer_read_stops_looking_healthy(stage):
    stage.service(history=1440, until=60)
    assert "No data" in see(stage, "/").text
    triage_refresh.keep_current(stage.env)
    assert "1 budget, all OK to ship" in see(stage, "/").text

    stage.now += 2 * DAY

    for path in ("/", "/services/checkout-api"):
        page = see(stage, path)
        assert "No data" in page.text and "OK to ship" not in page.text and "% left" not in page.text


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_when_the_database_fails_every_page_says_that_it_cannot_tell(stage):
    stage.config["agents"] = [{"name": "x", "budget": 3}]
    metadata.drop_all(stage.env.db)

    dashboard_routes.warm(stage.env)

    for path in PATHS:
        assert "cannot tell just now" in see(stage, f"{path}?id=1", 503).text


def test_each_group_has_its_chart_and_no_page_waits_for_prometheus(stage):
    stage.bad_deploy(until=60, group_by=["route"])
    triage_refresh.keep_current(stage.env)
    stage.fire(route="/api/v1/payment")
    stage.config["prometheus"]["url"] = f"http://127.0.0.1:{free_port()}"
    stage.restart()

    pages = crawl(stage.http)

    assert "3 budgets, 1 to look at" in pages["/"].text
    service = pages["/services/checkout-api?show=availability,/api/v1/payment"]
    assert service.html.count("<figure") == 3 and service.text.count("INC-1, ") == 1
    assert "availability (/api/v1/payment) 99.9% over 30d INC-1 Page" in service.text


def test_a_firing_alert_is_not_ok_whatever_the_numbers_say(stage):
    stage.service(history=1440, until=60)
    triage_refresh.keep_current(stage.env)
    stage.fire()
    stage.fire("stranger")

    home = see(stage, "/").text

    assert "Page · 1" in home and "OK to ship" not in home
    assert "Incidents with no SLO" in home and "stranger" in home


def test_the_scorecard_says_what_a_shadow_service_needs_to_go_live(stage):
    stage.service(history=60, mode="shadow")

    assert "Not enough to go live Not yet It needs 14 days" in see(stage, "/scorecard").text


def test_a_false_alarm_is_on_the_scorecard_with_a_link(stage):
    stage.service(errors=[(-23, 5, 0.4)], history=1440, until=120)
    triage_refresh.keep_current(stage.env)
    stage.fire()
    stage.now += HOUR
    stage.fire(ended=10)
    draft = closing_queries.draft(stage.env, incidents.get(stage.env.db, 1)).replace(
        how="false alarm", reason="A drill."
    )
    assert closing_close.close(stage.env, 1, draft, "oncall").closed

    scorecard = see(stage, "/scorecard")

    assert (
        "False alarms INC-1 checkout-api Said page" in scorecard.text and "./incidents/1" in scorecard.links
    )
    assert "go live" not in scorecard.text
    assert "closed (false alarm)" in see(stage, "/incidents").text
    closed = see(stage, "/incidents/1").text
    assert "requests failing" in closed and "It lasted 28 min. 112 failed" in closed


def test_outside_text_stays_text_and_secrets_stay_out(stage):
    secret = "ghp_" + "a" * 30
    stage.config["agents"] = [{"name": "agent", "budget": 3}]
    stage.bad_deploy(until=60, runbook="https://example.com/'\"><script>")
    deploy = {"service": "checkout-api", "deployed_at": stage.at(-24).isoformat()}
    stage.post("/deploys", json=deploy | {"version": HOSTILE, "author": f"{HOSTILE} {secret}"})
    stage.fire()
    stage.fire(HOSTILE, alertname=HOSTILE, token=secret)
    run = {
        "kind": "agent",
        "at": stage.at(-1).isoformat(),
        "end": "FAILED",
        "planned": [HOSTILE],
        "ran": [secret],
    }
    stage.post("/runs", json=[run | {"id": id, "error": HOSTILE} for id in (HOSTILE, "..")])
    record_finding(stage.env, detail(stage.env, ".."), HOSTILE, HOSTILE, open_incident=True)
    rule = f"When a run calls {HOSTILE}, the gate must block the deploy."
    rulebook.add(stage.env, rule, "javascript:alert(1)", "AGENTS.md", HOSTILE)

    pages = crawl(stage.http) | {"missing": see(stage, "/services/<script>", 404)}

    assert sum(HOSTILE in page.text for page in pages.values()) >= 10
    for page in pages.values():
        assert not page.names & {"script", "img", "onerror"}
        assert secret not in page.html and not [link for link in page.links if link.startswith("javascript")]


def test_long_lists_come_a_page_at_a_time(stage):
    stage.config["agents"] = [{"name": "agent", "budget": 3, "plan": ["send"]}]
    runs = [
        {"id": f"r{n}", "kind": "agent", "at": stage.at(-n).isoformat(), "end": "DONE"} for n in range(51)
    ]
    runs[0]["ran"] = ["send"] + ["search"] * 600
    stage.post("/runs", content=json.dumps(runs))

    first, second = see(stage, "/agents/agent"), see(stage, "/agents/agent?page=2")

    assert "?only=&page=2" in first.links and "r49" in first.text and "r50" not in first.text
    assert "r50" in second.text and "Older" not in second.text
    assert "500 of 601 steps" in see(stage, "/run?id=r0").text


def test_with_nothing_to_show_each_page_says_what_comes_next(stage):
    stage.config["agents"] = [{"name": "team/agent", "budget": 3}]

    pages = crawl(stage.http)

    assert "No data" in pages["/"].text
    assert "No runs in this window" in pages["/agents/team%2Fagent"].text
    assert "No incidents yet" in pages["/incidents"].text
    assert "No rules yet" in pages["/rulebook"].text
    assert "Nothing judged yet" in pages["/scorecard"].text


def test_what_is_not_there_gets_a_page_that_says_so(stage):
    stage.service(history=10, until=10)
    for path, words in {
        "/services/chekout-api": "Did you mean checkout-api?",
        "/agents/checkout-api": "is a service",
        "/agents/%00": "No service or agent",
        "/incidents/9": "There is no INC-9",
        "/incidents/99999999999999999999": "is not an incident",
        "/incidents?page=0": "There is no page",
        "/run?id=%00&kind=%00": "There is no run",
        "/no/such/page": "There is no page at this address",
    }.items():
        assert words in see(stage, path, 404).text
    assert "../../" in see(stage, "/no/such/page", 404).links


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_the_token_guards_every_page(stage, path):
    stage.config["agents"] = [{"name": "x", "budget": 3}]
    assert stage.http.get(f"http://rebound.example{path}").status_code == 403
    stage.secrets["burnbot_token"] = "let-me-in"
    stage.restart()

    assert stage.http.get(path).status_code == 401
    assert stage.http.get(path, auth=("", "wrong")).status_code == 401
    refused = stage.http.get(path, headers=BROWSER)
    assert "as the password" in Page(refused.text).text and "Basic" in refused.headers["www-authenticate"]
    answer = stage.http.get(path, auth=("anyone", "let-me-in"))
    assert (
        answer.status_code in (200, 404) and "default-src 'none'" in answer.headers["content-security-policy"]
    )


def test_many_services_can_be_filtered_and_paged_and_each_keeps_its_slos_together(stage):
    stage.service(history=60, until=0)
    stage.service("shop-17", errors=[(-30, 0, 0.5)], history=60, until=0)
    healthy, burning = stage.config["services"]
    others = [healthy | {"name": f"shop-{number:02}"} for number in range(24) if number != 17]
    stage.config["services"] = [*others, burning, healthy | {"name": "shop-17", "slo": "latency"}]
    triage_refresh.keep_current(stage.env)

    def listed(path):
        return [link.rpartition("/")[2] for link in see(stage, path).links if "services/" in link]

    first, second = listed("/"), listed("/?page=2")
    assert first[:2] == ["shop-17#availability", "shop-17#latency"]
    assert (len(first), len(second), len({*first, *second})) == (21, 4, 25)
    assert listed("/?q=LATENCY+shop") == ["shop-17#latency"]
    assert listed("/?state=page") == ["shop-17#availability"]
    assert "No budget matches" in see(stage, "/?q=nothing").text
    past_the_last = see(stage, "/?q=shop&page=3", 404)
    assert "the list ends before it" in past_the_last.text and "?q=shop" in past_the_last.links


def test_a_link_to_a_quiet_group_lands_on_its_chart(stage):
    for number in range(3):
        stage.service(history=30, until=0, labels={"zone": f"eu & {number}"}, group_by=["zone", "route"])
    del stage.config["services"][1:]
    triage_refresh.keep_current(stage.env)

    page = see(stage, "/services/checkout-api")
    address, _, anchor = [link for link in page.links if "?show=" in link][-1].partition("#")

    assert page.html.count("<figure") == 5 and f'id="{anchor}"' not in page.html
    assert f'id="{anchor}"' in see(stage, address.removeprefix("..")).html


def test_groups_keep_their_figures_while_prometheus_is_away(stage):
    stage.service(history=1440, until=60, group_by=["route"])
    with Proxy(stage.prometheus) as proxy:
        stage.config["prometheus"]["url"] = proxy.url
        triage_refresh.keep_current(stage.env)
        proxy.answer = lambda _: Reply({}, 503)
        stage.wait(4, triage_refresh.keep_current, step=4)
        text = see(stage, "/services/checkout-api").text

    assert text.count("Prometheus failed (503)") == text.count("spent, at least") == 3


def test_an_open_page_comes_before_newer_tickets_and_recovered_incidents(stage):
    for name in ("paging", "ticketing"):
        stage.service(name, history=120, until=60)
    stage.service("recovered", errors=[(-23, 2, 0.4)], history=120, until=60)
    stage.fire("paging")
    stage.fire("ticketing", severity="ticket")
    stage.fire("recovered")
    stage.now = stage.at(30)
    stage.fire("recovered", ended=10)

    text = see(stage, "/incidents").text

    in_order = ["INC-1 paging page, firing", "INC-2", "Over, and waiting to be closed", "INC-3"]
    assert sorted(in_order, key=text.index) == in_order
    assert 'class="panel bad"' not in see(stage, "/incidents/3").html


def test_an_incident_shows_its_path_and_each_change_and_both_charts_begin_at_the_onset(stage):
    stage.service("web", errors=[(-23, 60, 0.4)], history=180, until=60, depends_on=["checkout-api"])
    stage.bad_deploy(history=180, until=60)
    change = {"service": "checkout-api", "at": stage.at(-10).isoformat()}
    stage.post("/changes", json=change | {"kind": "flag", "name": "retries"})
    stage.fire("web")
    stage.post("/deploys", json={"service": "checkout-api", "version": "v2.40.3"})

    page = see(stage, "/incidents/1")

    assert "web checkout-api errors after deploy v2.41.0 what it calls cannot be seen" in page.text
    assert "back to v2.40.3, deployed" in page.text and "flag retries, changed" in page.text
    lines = [np.array(path.split(), float) for path in re.findall(r'class="line " d="M(.*?)h0"', page.html)]
    rises = [line[::2][np.diff(line[1::2]).argmin() :][:2].tolist() for line in lines]
    assert len(rises) == 2 and len({x for rise in rises for x in rise}) == 1
    assert "It calls checkout-api from depends_on" in see(stage, "/services/web").text
    service = see(stage, "/services/checkout-api").text
    assert "No metric shows any calls" in service and "Called by web" in service


def test_a_freeze_is_not_advised_beside_a_budget_that_will_last(stage):
    stage.service(errors=[(-700, -600, 0.13)], history=1500, until=0, window="1d")
    triage_refresh.keep_current(stage.env)

    for path in ("/", "/services/checkout-api"):
        text = see(stage, path).text
        assert text.lower().count("freeze is recommended") == 1 and "will last" not in text


def test_a_rules_source_links_only_its_address_and_an_old_date_has_its_year(stage):
    stage.config["agents"] = [{"name": "x", "budget": 3}]
    stage.now = stage.now.replace(year=2020)
    rule = "When a run has called send, it must not call send again."
    rulebook.add(stage.env, rule, "https://example.com/42, a review", "AGENTS.md", "oncall")

    page = see(stage, "/rulebook")

    assert "https://example.com/42" in page.links
    assert re.search(r"added by oncall, \d+ \w+ 2020 ", page.text)


def test_names_and_promql_may_break_at_their_joints_and_stay_text():
    drawn = html.phrase(["a_<b>.c ", Code('rate(http_total{a="1"})')])

    assert drawn == "a_&lt;b&gt;.<wbr>c <code>rate(<wbr>http_<wbr>total{<wbr>a=&#34;1&#34;})</code>"
