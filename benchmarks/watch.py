"""How long a page's card takes on a real server, at rest and while it watches 50 deploys."""

import tempfile
import time
from pathlib import Path
from statistics import median

from bot.demo import servers
from tests.support.fakes.slack import FakeSlack
from tests.support.running import Running, eventually
from tests.support.stage import DENSE, Stage, webhook

DEPLOYS = 50
PAGES = 6  # in each half
PAUSE_SECONDS = 3.7  # so that pages fall at every point of the watch's 10 s round


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        servers.prometheus(Path(scratch)) as prometheus,
        FakeSlack() as slack,
    ):
        stage = Stage(prometheus, f"sqlite:///{scratch}/burnbot.db", slack)
        stage.use_real_time()
        deployed = [f"deployed-{number}" for number in range(DEPLOYS)]
        paging = [f"paging-{number}" for number in range(2 * PAGES)]
        for name in deployed:
            stage.service(name, history=1440, until=60, **DENSE)
        for number, name in enumerate(paging):
            # Onsets far apart make no storm, and a channel each shares no rate limit.
            stage.service(
                name,
                errors=[(-20 - 30 * number, 60, 0.4)],
                history=1440,
                until=60,
                channel=f"C0PAGE{number:03}",
                **DENSE,
            )
        with Running(scratch, stage.config, stage.secrets) as bot:
            time.sleep(20)  # history is read
            report("At rest", [page(stage, bot, name) for name in paging[:PAGES]])
            bot.http.post(
                "/deploys", json=[{"service": name, "version": "v2"} for name in deployed]
            ).raise_for_status()
            time.sleep(10)
            report(f"Watching {DEPLOYS} deploys", [page(stage, bot, name) for name in paging[PAGES:]])
            print(bot.cli("deploys", "list", deployed[-1]).stdout)


def page(stage, bot, name):
    time.sleep(PAUSE_SECONDS)
    sent = time.time()
    bot.http.post("/alerts", json=webhook([{"service": name}], stage.start)).raise_for_status()
    [message, *_] = eventually(
        lambda: [message for message in stage.slack.messages if f"{name}:" in message.text]
    )
    return message.posted_at - sent


def report(title, seconds):
    print(f"{title}: a card in {median(seconds):.2f} s at the median, {max(seconds):.2f} s at worst")


if __name__ == "__main__":
    main()
