"""burnbot in this process, between a real Prometheus and the fakes, on a clock that tests move."""

import json
import time
import uuid
from collections import deque
from datetime import UTC, datetime, timedelta

import numpy as np
from starlette.testclient import TestClient

from bot import app, server, upkeep
from bot.config.file import parse
from bot.config.settings import Secrets
from bot.demo import tsdb
from bot.env import Env, Jobs
from core.common.errors import Unavailable
from core.common.model import DAY, MINUTE
from tests.support import person
from tests.support.fakes import slack as support_slack
from tests.support.person import CHANNEL, SHADOW_CHANNEL, USER

# Recent enough for Prometheus to take, and far enough back for a story to run on for days.
START = (datetime.now(UTC) - 20 * DAY).replace(hour=2, minute=0, second=0, microsecond=0)
ROUTES = {"/api/v1/payment": 600, "/api/v1/cart": 1800, "/api/v1/search": 3600}  # requests a minute
DENSE = {"thin": False, "staggered": False}  # the traffic on which the benchmarks' figures are stated
STALE = np.array([0x7FF0000000000002], "<u8").view("<f8")[0]  # the NaN with which Prometheus ends a series
# After these many seconds of real time burnbot goes on without an answer. The `stage` fixture lifts them,
# so that no journey depends on the machine's speed. A test about them is marked `real_deadlines`.
DEADLINES = [
    "bot.clients.clock._FIRST_TIMEOUT",
    "bot.clients.graphs._PAGE_TIMEOUT",
    "bot.closing.slack._DRAFT_SECONDS",
    "bot.dashboard.queries._CALLS_TIMEOUT",
    "bot.incidents.choose._GROUPS_TIMEOUT_SECONDS",
    "bot.triage.gather._CAUSE_TIMEOUT",
    "bot.triage.gather._HISTORY_TIMEOUT",
    "bot.triage.gather._PRESENT_TIMEOUT",
    "bot.triage.gather._ROUNDS_TIMEOUT",
    "bot.triage.queries._HISTORY_TIMEOUT",
    "bot.triage.refresh._REPEAT_TIMEOUT",
]


class WaitingJobs(Jobs):
    def __init__(self):
        self.waiting = deque()
        self.failed = []

    def enqueue(self, queue_key, flow, /, *args, **kwargs):
        assert flow in app.JOBS.values(), f"{flow} is not in app.JOBS"
        if (job := (flow, json.dumps([args, kwargs]))) not in self.waiting:
            self.waiting.append(job)


class Stage:
    """Times are minutes from START. Each step returns once the jobs that it started are done."""

    def __init__(self, prometheus, database_url, slack):
        self.prometheus, self.slack = prometheus, slack
        self.start = self.now = START
        self.id = uuid.uuid4().hex
        slack.clock = lambda: self.now.timestamp()
        self.config = {
            "prometheus": {"url": prometheus},
            "mode": "live",
            "slack": {"channel": CHANNEL, "shadow_channel": SHADOW_CHANNEL, "api_url": slack.api_url},
            "services": [],
        }
        self.secrets = dict.fromkeys(set(Secrets.model_fields)) | {
            "slack_bot_token": support_slack.TOKEN,
            "slack_signing_secret": support_slack.SIGNING_SECRET,
            "burnbot_database_url": database_url,
        }
        self._env = None

    @property
    def env(self):
        """Built on first use, so change `config` and `secrets` before that, or `restart`."""
        if not self._env:
            config = parse({key: value for key, value in self.config.items() if value})
            self._env = Env(config, Secrets(**self.secrets), WaitingJobs(), lambda: self.now, self._sleep)
            self._http = TestClient(server.http_app(self._env), base_url="http://localhost")
        return self._env

    @property
    def http(self):
        return self.env and self._http

    def restart(self):
        """Only the database survives."""
        if self._env:
            self._env.db.dispose()
        self._env = None

    def use_real_time(self):
        """For a real server or Alertmanager, which keep their own clocks. Call it before loading traffic."""
        self.start = self.now = datetime.now(UTC).replace(microsecond=0)
        self.slack.clock = time.time

    def at(self, minute):
        return self.start + minute * MINUTE

    def service(
        self,
        name="checkout-api",
        errors=(),
        history=2 * 1440,
        until=12 * 60,
        labels=None,
        traffic_until=np.inf,
        thin=True,
        staggered=True,
        **settings,
    ):
        """Configure a service and load its traffic. `errors` are (from, to, share of payments that fail).

        Without `thin` it has 60 times the traffic. Without `staggered` it is one unbroken series a minute for
        each route and status. A test that turns either off says why.
        """
        identity = {"__name__": "http_requests_total", "app": name, "stage": self.id} | (labels or {})
        minutes, series = np.arange(-history, until + 1), []
        scraped = self.start.timestamp() + 60 * minutes - 1
        for route, requests in ROUTES.items():
            requests //= 60 if thin else 1
            bad = 1.0 * (minutes % 420 == 210 if thin else minutes % 7 == 0)  # 7% of the budget, either way
            for start, end, share in errors if route == "/api/v1/payment" else ():
                bad[(minutes > start) & (minutes <= end)] += requests * share
            has_traffic = minutes <= traffic_until
            failed = np.floor(np.cumsum(np.minimum(bad, requests) * has_traffic).round(6))
            for status, counter in (("200", np.cumsum(requests * has_traffic) - failed), ("500", failed)):
                whole = identity | {"route": route, "status": status}, scraped, counter
                series += on_two_replicas(*whole, self.start.timestamp()) if staggered else [whole]
        tsdb.write(self.prometheus, series)
        selector = f'app="{name}",stage="{self.id}"'
        sli = {
            "total": f"http_requests_total{{{selector}}}",
            "bad": f'http_requests_total{{{selector},status=~"5.."}}',
        }
        self.config["services"].append({"name": name, "objective": 99.9, "sli": sli} | settings)

    def bad_deploy(self, name="checkout-api", until=12 * 60, **settings):
        """v2.41.0 landed 25 minutes before START, and 4% of requests have failed since."""
        self.service(name, errors=[(-23, until, 0.4)], **settings)
        self.restart()
        for version, minute in (("v2.40.3", -600), ("v2.41.0", -25)):
            self.post(
                "/deploys",
                json={"service": name, "version": version, "deployed_at": self.at(minute).isoformat()},
            )

    def post(self, path, **request):
        answer = self.http.post(path, **request)
        assert answer.is_success, answer.text
        self.run_jobs()
        return answer

    def fire(self, *services, severity="page", started=0, ended=None, **labels):
        """Deliver one webhook. With `ended` it is a `resolved`."""
        ends = None if ended is None else self.at(ended)
        named = [{"service": service} | labels for service in services or ["checkout-api"]]
        return self.post("/alerts", json=webhook(named, self.at(started), ends, severity))

    def command(self, typed, user=USER):
        return self._ask(person.command(self.slack, typed, user))

    def click(self, message, label, user=USER):
        return self._ask(person.click(self.slack, message, label, user))

    def submit(self, form, user=USER, **answers):
        return self._ask(person.submit(form, answers, user))

    def wait(self, minutes, *schedules, step=1):
        """Let time pass. The sweep runs at every step, and so do the scheduled flows that are named."""
        end = self.now + minutes * MINUTE
        while self.now < end:
            self.now = min(end, self.now + step * MINUTE)
            jobs = self.env.jobs
            jobs.waiting.extend(jobs.failed)
            jobs.failed.clear()
            for flow in schedules:
                assert flow in app.SCHEDULES, f"{flow} is not in app.SCHEDULES"
                jobs.enqueue("", flow)
            jobs.waiting.append((upkeep.sweep, "[[], {}]"))
            self.run_jobs()

    def run_jobs(self):
        jobs = self.env.jobs
        while jobs.waiting:
            flow, arguments = job = jobs.waiting.popleft()
            args, kwargs = json.loads(arguments)
            try:
                flow(self.env, *args, **kwargs)
            except Unavailable:
                jobs.failed.append(job)

    def _ask(self, payload):
        """The form that it opened, or the last reply that it got, or None."""
        forms, replies = len(self.slack.forms), len(self.slack.replies)
        self.post("/slack/events", **person.signed(payload))
        return (self.slack.forms[forms:] or self.slack.replies[replies:] or [None])[-1]

    def _sleep(self, seconds):
        self.now += timedelta(seconds=max(seconds, 0.5))


def on_two_replicas(labels, scraped, counter, start):
    """Each is scraped at its own offset: every 15 s within two hours of `start`, and otherwise every minute.

    A scrape that fails leaves a staleness marker. In those hours one fails every 37 minutes, and all
    fail once the data ends.
    """
    rounds = np.arange(scraped[0], scraped[-1] + 16, 15)
    is_kept = (np.arange(len(rounds)) % 4 == 0) | (abs(rounds - start) < 2 * 3600)
    is_kept[-1] = True
    for replica, (offset, rounded) in enumerate([(0, np.ceil), (8, np.floor)]):
        times = rounds[is_kept] - offset
        values = rounded(np.interp(times, scraped, counter).round() / 2)
        fails = (times - start) // 15 % (4 * 37) == 4 * (20 + 9 * replica)
        values[fails] = values[-1] = STALE
        yield labels | {"instance": f"replica-{replica}"}, times, values


def webhook(labels, started, ended=None, severity="page"):
    """As Alertmanager sends it, with one alert for each set of labels."""
    status = "resolved" if ended else "firing"
    alerts = [
        {
            "status": status,
            "labels": {"alertname": "ErrorBudgetBurn", "severity": severity} | own,
            "annotations": {},
            "startsAt": started.isoformat(),
            "endsAt": ended.isoformat() if ended else "0001-01-01T00:00:00Z",
        }
        for own in labels
    ]
    return {"version": "4", "receiver": "burnbot", "status": status, "truncatedAlerts": 0, "alerts": alerts}
