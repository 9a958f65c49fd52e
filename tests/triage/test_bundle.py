"""Bundles that an earlier burnbot wrote."""

import json
from pathlib import Path

import pytest

from bot.render.terminal import sentence
from bot.triage.views.cause import why
from core.common.errors import Refused
from core.triage import bundle
from core.triage.decide import decide

BAD_DEPLOY = Path(__file__).parents[2] / "fixtures" / "bundles" / "bad-deploy.json"
DEPLOY = {"service": "shop", "version": "v2", "deployed_at": "2026-11-03T14:10:00Z", "author": "ci"}


def in_format_1(blame):
    parts = json.loads(BAD_DEPLOY.read_bytes())
    parts["evidence"]["cause"] = {"onset": None, "failed": 9, "blame": blame}
    return bundle.read(json.dumps(parts | {"format": 1}).encode(), "old.json")


@pytest.mark.parametrize(("basis", "firm"), [("versions", True), ("timing", False)])
def test_a_blamed_deploy_becomes_the_first_suspect(basis, firm):
    finding = {"basis": basis, "why": "It fails.", "roll_back_to": "v1", "replaced_by": "v3"}

    old = in_format_1({"deploy": DEPLOY} | finding)

    cause = old.evidence.cause
    assert cause.suspect.model_dump(include={*finding, "service", "firm"}) == finding | {
        "service": "shop",
        "firm": firm,
    }
    assert cause.deploy.model_dump(mode="json", include={*DEPLOY}) == DEPLOY
    assert old.format == bundle.FORMAT
    assert bundle.read(old.model_dump_json().encode(), "new.json").evidence == old.evidence


def test_no_blame_is_no_suspect():
    assert in_format_1(None).evidence.cause.suspects == ()


def test_a_damaged_blame_is_refused_by_name():
    with pytest.raises(Refused, match="blame"):
        in_format_1({"why": "It fails."})


@pytest.mark.parametrize("reason", ["Timing only: errors began with it.", "It follows v1-timing-fix."])
def test_a_blame_on_timing_says_so_once(reason):
    evidence = in_format_1({"deploy": DEPLOY, "basis": "timing", "why": reason}).evidence

    assert sentence(why(evidence.cause, evidence.at)).lower().count("timing only: ") == 1


@pytest.mark.parametrize(
    ("written_in", "gap", "is_down"),
    [
        (2, "Every target is down: up is 0 for 2 of 2.", True),
        (2, "Prometheus timed out.", False),
        (3, "Every target is down for maintenance, says the proxy.", False),
    ],
)
def test_only_an_old_format_says_in_words_that_every_target_is_down(written_in, gap, is_down):
    parts = json.loads(BAD_DEPLOY.read_bytes()) | {"format": written_in}
    parts["evidence"]["gap"] = parts["readings"]["problem"] = gap
    stored = json.dumps(parts)

    for old in (bundle.read(stored.encode(), "old.json"), bundle.Bundle.from_stored(stored)):
        assert old.evidence.all_targets_down == is_down
        assert decide(old.subject, old.readings).evidence.all_targets_down == is_down
        assert bundle.read(bundle.write(old).encode(), "new.json").evidence == old.evidence


def test_the_targets_that_format_2_named_are_kept():
    parts = json.loads(BAD_DEPLOY.read_bytes()) | {"format": 2}
    words = "2 of 3 shop replicas are down: 10.0.0.1:80, 10.0.0.2:80."
    parts["evidence"]["cause"] = {
        "onset": None,
        "failed": 9,
        "origin": {"path": ["shop"], "signs": ["down"]},
        "suspects": [{"service": "shop", "sign": "down", "basis": "signs", "why": words}],
    }

    old = bundle.read(json.dumps(parts).encode(), "old.json")

    assert old.evidence.cause.origin.targets_down == ("10.0.0.1:80", "10.0.0.2:80")
