"""Which deploy's verdict a pipeline takes, when it names no version."""

from datetime import timedelta

import pytest

from bot.watch import cli
from core.common.model import moment

START = 1_800_000_000


@pytest.fixture
def watch(monkeypatch, capsys):
    """The command, on its own clock. A deploy is a version, its time, when it shows, and its verdict."""
    clock = [START]
    monkeypatch.setattr(cli.time, "time", lambda: clock[0])
    monkeypatch.setattr(cli.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(cli.time, "sleep", lambda seconds: clock.__setitem__(0, clock[0] + seconds))

    def watch(*deploys, **options):
        def ask(*_):
            *_, (version, at, _, verdict) = (deploy for deploy in deploys if START + deploy[2] <= clock[0])
            deployed_at = f"{moment(START) + timedelta(seconds=at):%Y-%m-%dT%H:%M:%SZ}"
            report = {"service": "shop", "version": version, "deployed_at": deployed_at}
            return report | {"verdict": verdict, "reason": f"{version} is {verdict}."}

        monkeypatch.setattr(cli, "_ask", ask)
        return cli.judge("shop", url="http://burnbot.example", **options), clock[0] - START

    return watch


@pytest.mark.parametrize(("last", "own", "code"), [("ok", "bad", 1), ("bad", "ok", 0)])
@pytest.mark.parametrize(("last_at", "shows_after"), [(-600, 90), (-5000, 600)])
def test_the_verdict_on_the_deploy_before_is_not_taken(watch, last, own, code, last_at, shows_after):
    assert watch(("v1", last_at, last_at, last), ("v2", 0, shows_after, own)) == (code, shows_after)


def test_an_old_deploy_never_passes_for_one_that_does_not_show(watch, capsys):
    assert watch(("v1", -5000, -5000, "ok"), timeout="10m") == (2, 600)
    assert "--version" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("at", "options", "seconds"), [(-600, {}, 120), (-60, {}, 0), (-5000, {"version": "v2"}, 0)]
)
def test_a_deploy_is_taken_if_it_is_named_or_new_or_no_other_follows(watch, at, options, seconds):
    assert watch(("v2", at, at, "ok"), **options) == (0, seconds)
