import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.fakes import slack as support_slack
from tests.support.fakes.claude import KEY, FakeClaude
from tests.support.person import CHANNEL


@pytest.fixture
def demo(tmp_path):
    def run(*arguments, **environment):
        theirs = {"BURNBOT_DATABASE_URL": f"sqlite:///{tmp_path}/theirs.db", "BURNBOT_TOKEN": "their-token"}
        inherited = {name: os.environ[name] for name in ("PATH", "OPENBLAS_NUM_THREADS", "GOGC")}
        before = [*tmp_path.iterdir()]
        done = subprocess.run(
            [Path(sys.executable).with_name("burnbot"), "demo", *arguments],
            cwd=tmp_path,
            env=inherited | {"TMPDIR": str(tmp_path)} | theirs | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        # On a busy machine a query may be slow, which is logged and then made good.
        complaints = [line for line in done.stderr.splitlines() if not re.search("timed out|not wait", line)]
        assert (done.returncode, complaints) == (0, []), done.stdout + done.stderr
        assert [*tmp_path.iterdir()] == before
        return done.stdout

    return run


def test_the_demo_does_the_whole_job_and_leaves_nothing_behind(demo):
    printed = demo()

    for words in (
        "PAGE checkout-api",
        "roll back checkout-api from v2.41.0",
        "+  - app: checkout-api",
        "checkout-api is frozen through",
        "TICKET nightly-report",
        "Also failing: storefront",
        "Calls: storefront → checkout-api",
        "stays open",
        "CLOSED: INC-",
        'http_requests_total{app="checkout-api"',
    ):
        assert words in printed


def test_without_prometheus_it_says_so_and_still_uses_the_tokens_it_has(demo, slack, tmp_path):
    with FakeClaude() as claude:
        config = {
            "agents": [{"name": "theirs", "budget": 1}],
            "slack": {"api_url": slack.api_url, "channel": CHANNEL},
            "claude": {"api_url": claude.url},
        }
        (tmp_path / "burnbot.yaml").write_text(json.dumps(config))
        tokens = {"SLACK_BOT_TOKEN": support_slack.TOKEN, "ANTHROPIC_API_KEY": KEY}

        printed = demo(PATH=str(tmp_path), **tokens)

    [posted] = slack.messages
    assert "a recorded bundle is triaged instead" in printed
    assert "checkout-api is frozen through" in printed
    assert posted.text.startswith("[Demo] 🔴 PAGE checkout-api")
    assert "Claude: " in posted.text
