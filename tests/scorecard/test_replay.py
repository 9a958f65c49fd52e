import json
from pathlib import Path

import pytest

from bot.cli import app
from bot.demo import recorded
from core.common.errors import Refused
from tests.support.fakes.claude import BAD_DEPLOY, KEY

FIXTURES = Path(__file__).parents[2] / "fixtures" / "bundles"


@pytest.fixture
def replay(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            app(["replay", *map(str, arguments)])
        return stopped.value.code, capsys.readouterr().out

    return run


def edited(edit):
    bundle = json.loads((FIXTURES / "bad-deploy.json").read_text())
    edit(bundle)
    Path("edited.json").write_text(json.dumps(bundle, indent=2), encoding="utf-8-sig")
    return "edited.json"


def test_the_fixtures_are_decided_as_they_should_be_with_no_config_or_database(replay):
    code, printed = replay(FIXTURES, recorded.FILE)

    assert code == 0, printed
    assert "no known answer" not in printed
    assert not [*Path().iterdir()]


def test_a_wrong_answer_fails_and_cannot_be_accepted(replay):
    code, printed = replay(edited(lambda bundle: bundle["known"].update(severity="note")), "--accept")

    assert code == 1
    assert "wrong: severity is page, should be note" in printed


def test_an_empty_answer_is_not_counted_as_right(replay):
    assert "0 right, 0 wrong, 1 with no known" in replay(edited(lambda bundle: bundle.update(known={})))[1]


def test_a_changed_answer_fails_until_it_is_accepted(replay):
    file = edited(lambda bundle: bundle["verdict"].update(freeze_recommended=False))

    code, printed = replay(file)

    assert code == 1
    assert "changed: freeze was no freeze, is now freeze" in printed
    assert replay(file, "--accept")[0] == replay(file)[0] == 0


def test_a_policy_can_be_tried(replay):
    code, printed = replay(FIXTURES / "blip-that-is-over.json", "--policy", "freeze_spent=1%")

    assert code == 1
    assert "changed: freeze was no freeze, is now freeze" in printed
    with pytest.raises(Refused, match="It takes fast_burn_share"):
        replay(FIXTURES, "--policy", "frieze=1")
    with pytest.raises(Refused, match="expected a share"):
        replay(FIXTURES, "--policy", "freeze_spent=80")


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (lambda bundle: bundle.update(format=4, novelty=1), "bundle format 4"),
        (lambda bundle: bundle.clear(), "not a bundle"),
        (lambda bundle: bundle["subject"].update(window="soon"), "subject.slo.window: [^;]*$"),
        (lambda bundle: bundle["known"].update(severity="loud"), "known.severity"),
        (lambda bundle: bundle["readings"]["counts"].update(bad={}), "must be numbers"),
        (lambda bundle: bundle["readings"]["counts"].update(bad=[1, 2]), "cannot be decided"),
    ],
)
def test_a_bad_file_is_refused_by_name(replay, edit, named):
    with pytest.raises(Refused, match=f"edited.json.*{named}"):
        replay(edited(edit))


def test_nothing_to_replay_is_not_a_pass(replay):
    with pytest.raises(Refused, match=r"holds no \.json"):
        replay(".")


def test_with_a_model(replay, claude, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", claude.url)
    claude.says = BAD_DEPLOY | {"attribution": None, "explanation": "Roll back."}

    code, printed = replay(FIXTURES / "bad-deploy.json", FIXTURES / "slow-burn.json", "--with-model")

    assert code == 1
    assert "wrong: Claude's severity is page, should be ticket" in printed
    assert "agreed with the code on 1, right on 1 of 2 known" in printed
    assert "tokens in" in printed
    claude.fail("rubbish")
    assert replay(FIXTURES / "bad-deploy.json", "--with-model")[0] == 1


def test_an_incident_becomes_a_fixture_with_its_answer_and_no_secret(stage, replay, monkeypatch):
    stage.bad_deploy(mode="shadow")
    deploy = {"service": "checkout-api", "version": "v2", "deployed_at": stage.at(-900).isoformat()}
    stage.post("/deploys", json=deploy | {"author": "hunter2-hunter2"})
    stage.fire()
    stage.click(stage.slack.cards[0], "We escalated")
    Path("burnbot.yaml").write_text(json.dumps(stage.config))
    monkeypatch.setenv("BURNBOT_DATABASE_URL", stage.secrets["burnbot_database_url"])
    monkeypatch.setenv("BURNBOT_TOKEN", "hunter2-hunter2")

    assert replay() == (0, "✓ 1 bundle: 1 right, 0 wrong; 0 changed\n")
    replay("export", "INC-1")

    written = Path("INC-1.json").read_text()
    assert json.loads(written)["known"]["severity"] == ["page", "ticket"]
    assert "hunter2" not in written
    assert replay("INC-1.json")[0] == 0
