"""How soon a card or a budget appears, against plain queries to the same Prometheus."""

import os
import re
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import httpx
import numpy as np
from cyclopts import run

from bot.changes import store as change_store
from bot.clients.prometheus import Prometheus
from bot.demo import servers, tsdb
from bot.demo.world import Fault, Service
from bot.incidents.store import alerts, incidents
from bot.triage import queries as triage_queries
from core.common.model import MINUTE
from tests.support import person
from tests.support.fakes.slack import FakeSlack
from tests.support.running import Running, eventually
from tests.support.stage import Stage, webhook

MONTH, DAY = 31 * 1440, 1440
AHEAD = 15  # minutes of samples beyond the present, so that the data stays fresh while it is timed
PAUSE = 2  # seconds between alerts: Slack allows a channel one post a second, and each card has a reply
Part = Literal["small", "large", "growth", "huge", "day"]


def main(*parts: Part, trials: int = 20):
    run_parts([globals()[part] for part in parts or Part.__args__], trials)


def run_parts(parts, trials):
    for part in parts:
        with (
            tempfile.TemporaryDirectory() as home,
            servers.prometheus(Path(home)) as url,
            FakeSlack() as slack,
        ):
            print(f"\n{part.__name__}")
            seconds = timed(partial(part, partial(new_stage, Path(home), url, slack), trials))
            print(f"  ({seconds:.0f} s in all)")


def small(new, trials):
    cards(new, trials, routes=4, regions=1)


def large(new, trials):
    cards(new, trials, routes=40, regions=3)


def cards(new, trials, **shape):
    stage = new()
    load(stage, "shop", MONTH, **shape)
    with from_blocks(stage):
        time_cards(stage, trials)


def time_cards(stage, trials):
    """Webhook to card through a real server: with an empty history, then a warm one."""
    patient = Prometheus(stage.env.config.prometheus, stage.env.secrets, timeout=600)
    before = usage(stage)
    plain = np.median([timed(partial(plain_queries, stage, patient)) for _ in range(3)])
    say("Plain queries", [plain])
    print(f"  {usage(stage).since(before, 3)}")

    # The server fills the history as it starts, so it is emptied again just before the alert.
    with serving(stage) as bot:
        with stage.env.db.begin() as connection:
            connection.exec_driver_sql("DELETE FROM ledger")
        began = time.time() + PAUSE
        say("First card, empty history", [alert_to_card(stage, bot)])
        card = stage.slack.cards[-1]
        eventually(lambda: "% left" in card.text, 300, explain=lambda: card.text)
        say("Filled in", [time.time() - began])

        before = usage(stage, bot.process.pid)
        warm = [alert_to_card(stage, bot) for _ in range(trials)]
        say("Webhook to card, warm", warm)
        print(f"  {usage(stage, bot.process.pid).since(before, trials)} a card, with the server's upkeep")
        print(f"  {plain / np.median(warm):.1f}x as fast as the plain queries")
        say("/budget shop", [answer(stage, bot, "/budget shop") for _ in range(trials)])


def growth(new, trials):
    for routes, pods in ((40, 2), (400, 2), (400, 7)):
        cost_of_a_card(new(), max(2, trials // 4), routes, pods)


def huge(new, trials):
    cost_of_a_card(new(), max(2, trials // 4), routes=400, pods=27)


def cost_of_a_card(stage, trials, routes, pods):
    """On three hours of history."""
    name = f"shop-{routes}-{pods}"
    load(stage, name, 180, routes=routes, regions=3, pods_per_region=pods)
    with serving(stage) as bot:
        seconds, right, before = [], 0, usage(stage, bot.process.pid)
        for _ in range(trials):
            seconds.append(alert_to_card(stage, bot, name, expected=name))
            right += stage.broken_route in stage.slack.cards[-1].text
        say(f"Webhook to card, {right} of {trials} with the right route", seconds)
        print(f"  {usage(stage, bot.process.pid).since(before, trials)} a card, with the server's upkeep")
        print(f"  Peak memory {megabytes(bot, 'VmHWM')} MB")
        print(f"  A bundle takes {max(bundle_sizes(stage)) // 1000} kB")


def day(new, _):
    """Only the last half hour is triaged each minute: earlier repeats would be dropped anyway."""
    stage = new()
    load(stage, "shop", DAY + 120, failing=DAY + 25, routes=400, regions=3, pods_per_region=6)
    stage.start = stage.now = stage.now - DAY * MINUTE
    stage.slack.clock = lambda: stage.now.timestamp()
    stage.fire("shop")
    stage.wait(DAY - 30, step=235)
    stage.wait(30)
    sizes = bundle_sizes(stage)
    assert stage.broken_route in stage.slack.cards[-1].text
    print(f"  A page that lasts a day keeps {len(sizes)} bundles, of {sum(sizes) / 1e6:.1f} MB in all")


class Usage(NamedTuple):
    queries: float
    megabytes: float
    own_seconds: float
    prometheus_seconds: float

    def since(self, before, times=1):
        return Usage(*np.subtract(self, before) / times)

    def __str__(self):
        return "{:,.0f} queries, {:.1f} MB sent, {:.2f} s of CPU and {:.2f} s of Prometheus's".format(*self)


def usage(stage, pid="self"):
    """So far, by Prometheus's own metrics."""
    metrics = httpx.get(f"{stage.prometheus}/metrics", trust_env=False).text

    def total(pattern):
        return sum(map(float, re.findall(rf"^{pattern}\S* (\S+)$", metrics, re.MULTILINE)))

    api = r'\{handler="/api/v1/(?!write)'
    ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))
    return Usage(
        total(f"prometheus_http_response_size_bytes_count{api}"),
        total(f"prometheus_http_response_size_bytes_sum{api}") / 1e6,
        ticks / os.sysconf("SC_CLK_TCK"),
        total("process_cpu_seconds_total"),
    )


def megabytes(bot, field="VmRSS"):
    status = Path(f"/proc/{bot.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) // 1024


def bundle_sizes(stage):
    with stage.env.db.connect() as connection:
        query = "SELECT length(calls) + length(decided) + length(readings) FROM bundles"
        return connection.exec_driver_sql(query).scalars().all()


def new_stage(home, prometheus, slack):
    stage = Stage(prometheus, f"sqlite:///{tempfile.mkdtemp(dir=home)}/burnbot.db", slack)
    stage.use_real_time()
    stage.home = home
    return stage


def load(stage, name, minutes, failing=25, **shape):
    """A service in which a deploy broke one route, `failing` minutes ago."""
    service = Service(np.random.default_rng(1), minutes + AHEAD, **shape)
    service.rps, onset, route = 50 * len(service.routes), minutes - failing, service.routes[3]
    stage.broken_route = route
    broken = {"route": route, "version": service.deploy(onset)}
    service.faults.append(Fault(broken, onset, min(0.95, 0.03 / service.share[route])))
    end = stage.now + AHEAD * MINUTE
    tsdb.write(stage.prometheus, service.series(name, end))
    stage.config["services"].append({"name": name, "objective": 99.9, "sli": service.naming.sli(name)})
    change_store.save(stage.env.db, service.deploy_log(name, end))
    [(_, live)] = stage.env.prometheus.instant(f"count({service.naming.sli(name)['total']})", stage.now)
    print(f"  {live:,.0f} live series")


def plain_queries(stage, prometheus):
    """The error ratio over five windows, and the top routes."""
    total, bad = stage.config["services"][0]["sli"].values()
    ratios = [f"sum(rate({bad}[{w}])) / sum(rate({total}[{w}]))" for w in ("5m", "30m", "1h", "6h", "30d")]
    for query in [*ratios, f"topk(5, sum by (route) (rate({bad}[1h])))"]:
        prometheus.instant(query, time.time())


@contextmanager
def from_blocks(stage):
    """A real Prometheus keeps its history in blocks. A month in the head is far slower to query."""
    snapshot = httpx.post(f"{stage.prometheus}/api/v1/admin/tsdb/snapshot", timeout=600, trust_env=False)
    home = Path(tempfile.mkdtemp(dir=stage.home))
    (stage.home / "prometheus" / "snapshots" / snapshot.json()["data"]["name"]).rename(home / "prometheus")
    with servers.prometheus(home) as url:
        stage.prometheus = stage.config["prometheus"]["url"] = url
        stage.restart()
        yield


@contextmanager
def serving(stage):
    with Running(stage.home, stage.config, stage.secrets) as bot:
        eventually(
            lambda: (
                not any(
                    found.gap or found.budget.partial
                    for _, found in triage_queries.stored_evidence(stage.env)
                )
            ),
            600,
            1,
        )
        time.sleep(5)  # for the rest of what a server does as it starts
        yield bot


def alert_to_card(stage, bot, service="shop", expected="roll back"):
    for key in alerts.unended(stage.env.db):  # or the burn, which goes on, would open an incident by itself
        alerts.change(stage.env.db, key, ended_at=datetime.now(UTC))
    for incident in incidents.unclosed(stage.env.db):
        incidents.close(stage.env.db, incident.id, datetime.now(UTC), "duplicate")
    time.sleep(PAUSE)
    before, body = len(stage.slack.cards), webhook([{"service": service}], datetime.now(UTC))
    began = time.time()
    bot.http.post("/alerts", json=body).raise_for_status()
    [card] = eventually(lambda: stage.slack.cards[before:])
    assert expected in card.text, card.text
    return card.posted_at - began


def answer(stage, bot, typed, expected="%"):
    before, request = len(stage.slack.replies), person.signed(person.command(stage.slack, typed))
    began = time.time()
    bot.http.post("/slack/events", **request).raise_for_status()
    [reply] = eventually(lambda: stage.slack.replies[before:])
    assert expected in reply.text, reply.text
    time.sleep(0.3)
    return reply.posted_at - began


def timed(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def say(what, seconds):
    median, p95 = 1000 * np.percentile(seconds, [50, 95])
    print(
        f"  {what}: {median:,.0f} ms" + (f" median, {p95:,.0f} ms p95" if len(seconds) > 1 else ""),
        flush=True,
    )


if __name__ == "__main__":
    run(main)
