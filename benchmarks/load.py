"""A real server with 200 services: a storm, commands during it, a burst of webhooks, and memory over time."""

import http.client
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.speed import megabytes
from bot.demo import servers
from bot.incidents.store import alerts, incidents
from tests.support import person
from tests.support.fakes.claude import FakeClaude
from tests.support.fakes.github import FakeGitHub
from tests.support.fakes.slack import FakeSlack
from tests.support.running import Running, eventually
from tests.support.stage import DENSE, Stage, webhook

SERVICES, SENDERS = 200, 8


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        servers.prometheus(Path(scratch)) as prometheus,
        FakeSlack() as slack,
        FakeGitHub() as github,
        FakeClaude() as claude,
    ):
        stage = Stage(prometheus, f"sqlite:///{scratch}/burnbot.db", slack)
        stage.use_real_time()
        github.join(stage)
        claude.join(stage)
        slack.limit_rate = True
        names = [f"svc-{number:03}" for number in range(SERVICES)]
        for name in names:
            stage.service(name, errors=[(-20, 60, 0.4)], history=1440, until=60, **DENSE)
        with Running(scratch, stage.config, stage.secrets) as bot:
            time.sleep(30)  # the history fills
            print(f"Memory at rest: {megabytes(bot)} MB")
            card = storm(stage, bot, names)
            print(f"Memory after the storm: {megabytes(bot)} MB")
            for round in range(5):
                rate = burst(stage, bot, names, range(2000 * round, 2000 * (round + 1)))
                eventually(lambda: not alerts.unread_since(stage.env.db), 300)
                time.sleep(20)
                print(f"2,000 webhooks at {rate:.0f}/s; {megabytes(bot)} MB after {2000 * (round + 1):,}")
            eventually(lambda: len(slack.thread(card)) >= len(names), 600, pause=1)
            filled = slack.thread(card)[len(names) - 1].posted_at - card.posted_at
            print(
                f"The storm's thread was full after {filled:.0f} s; {slack.rate_limited} posts rate limited"
            )
            print(f"Peak memory: {megabytes(bot, 'VmHWM')} MB")


def storm(stage, bot, names):
    slack, began = stage.slack, time.time()
    bot.http.post(
        "/alerts", json=webhook([{"service": name} for name in names], stage.start)
    ).raise_for_status()
    card = eventually(lambda: slack.cards)[0]
    print(f"Storm of {len(names)}: its card is up after {card.posted_at - began:.2f} s")
    acks, answers = [], []
    for typed in ["/budget svc-007", "/incident", "/budget", "/freeze"] * 3:
        replies, asked = len(slack.replies), time.time()
        bot.http.post("/slack/events", **person.signed(person.command(slack, typed))).raise_for_status()
        acks.append(time.time() - asked)
        answers.append(eventually(lambda replies=replies: slack.replies[replies:])[0].posted_at - asked)
        time.sleep(0.5)
    print(
        f"Commands during it, at worst: acknowledged in {max(acks):.2f} s, answered in {max(answers):.2f} s"
    )
    eventually(lambda: all(i.progress.triaged_at for i in incidents.unclosed(stage.env.db)), 300, pause=0.5)
    print(f"All triaged after {time.time() - began:.0f} s")
    return card


def burst(stage, bot, names, numbers):
    """Each is a new alert. The bare client leaves the processor to the server."""
    bodies = [
        json.dumps(webhook([{"service": names[n % len(names)], "n": str(n)}], stage.start)) for n in numbers
    ]

    def send(share):
        connection = http.client.HTTPConnection("127.0.0.1", bot.port)
        for body in share:
            connection.request("POST", "/alerts", str(body).encode())
            with connection.getresponse() as answer:
                assert answer.read() and answer.status == 200

    began = time.perf_counter()
    with ThreadPoolExecutor(SENDERS) as senders:
        list(senders.map(send, np.array_split(bodies, SENDERS)))
    return len(bodies) / (time.perf_counter() - began)


if __name__ == "__main__":
    main()
