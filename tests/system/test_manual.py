"""The manual's commands run, its examples load and its links resolve."""

import json
import re
import shlex
from pathlib import Path

import jsonschema
import pytest
import yaml

from bot.cli import app
from bot.config.entries import json_schema
from bot.config.file import load
from bot.config.settings import Secrets
from bot.demo import servers
from core.freezes import freeze
from scripts.config_reference import reference
from tests.support.stage import Stage

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md", *ROOT.glob("docs/*.md")]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# The first keys of the YAML examples that are not burnbot.yaml.
OTHER_FILES = {"frozen", "metrics", "webhooks"}
# These run until they are stopped, or need Slack or a particular incident. Only their arguments are checked.
ONLY_PARSED = ("serve", "watch", "doctor --post", "incident close", "rulebook propose")

each_page = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))


def examples(page, *languages):
    return [text for language, text in FENCED.findall(page.read_text()) if language in languages]


def prose(page):
    return FENCED.sub("", page.read_text())


def commands(page):
    """The lines of its shell examples that call burnbot, by its command or over HTTP."""
    lines = "".join(examples(page, "sh", "console")).splitlines()
    return [line.removeprefix("$ ") for line in lines if re.match(r"(\$ )?(burnbot|curl) ", line)]


def arguments(command):
    return shlex.split(command.partition(" > ")[0], comments=True)[1:]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_resolve(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_commands_and_options_in_the_text_exist(page):
    for mention in re.findall(r"`burnbot ([a-z][^`]*)`", prose(page)):
        chain, apps, rest = app.parse_commands(shlex.split(mention))
        assert chain and apps[-1].default_command, mention
        options = {name for argument in apps[-1].assemble_argument_collection() for name in argument.names}
        assert {word for word in rest if word.startswith("--")} <= options, mention


def test_config_examples_load_and_fit_the_schema(tmp_path):
    schema = json.loads(json_schema())
    documents = [yaml.safe_load(text) for page in PAGES for text in examples(page, "yaml")]
    configs = [each for each in documents if isinstance(each, dict) and next(iter(each)) not in OTHER_FILES]
    rest = {"prometheus": {"url": "http://localhost:9090"}, "agents": [{"name": "report", "budget": 1}]}

    assert configs
    for config in configs:
        jsonschema.validate(config, schema)
        (tmp_path / "burnbot.yaml").write_text(json.dumps(rest | config))
        load(tmp_path / "burnbot.yaml")
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"services": [{"name": "shop", "objectiv": 99}]}, schema)


def test_the_config_reference_is_current():
    assert (ROOT / "docs/config.md").read_text() == reference(), (
        "python -m scripts.config_reference > docs/config.md"
    )


@pytest.fixture
def reader(tmp_path, slack, monkeypatch):
    """An empty folder, and a Prometheus of its own, since `init` writes down every service that it finds."""
    with servers.prometheus(tmp_path) as url:
        stage = Stage(url, f"sqlite:///{tmp_path}/burnbot.db", slack)
        stage.use_real_time()
        stage.bad_deploy(until=5, history=180)
        for name in (*Secrets.model_fields, "burnbot_url", "burnbot_config", "github_step_summary"):
            monkeypatch.delenv(name.upper(), raising=False)
        monkeypatch.chdir(tmp_path)
        yield stage
        stage.restart()


def run(command, stage):
    words = [word.replace("http://localhost:9090", stage.prometheus) for word in arguments(command)]
    if command.startswith("curl"):
        stage.post(words[-3].removeprefix("$BURNBOT_URL"), content=words[-1])
    elif " ".join(words).startswith(ONLY_PARSED):
        app.parse_args(words, exit_on_error=False)
    else:
        with pytest.raises(SystemExit) as ended:
            app(words, exit_on_error=False)
        assert ended.value.code == (1 if "# exit 1" in command else 0), command


def test_commands_run(reader):
    setup, deploys, agents = (ROOT / f"docs/{name}.md" for name in ("setup", "deploys", "agents"))
    for command in commands(setup):
        run(command, reader)

    # The other pages' commands read the files that those pages show.
    with Path("burnbot.yaml").open("a") as config:
        config.write(examples(agents, "yaml")[0])
    runs = examples(agents, "json")[0]
    Path("runs.jsonl").write_text(re.sub(r"\d{4}-[\dT:-]+Z", reader.at(-60).isoformat(), runs))
    [frozen] = [text for text in examples(deploys, "yaml") if text.startswith("frozen:")]
    Path(freeze.PATH).parent.mkdir()
    Path(freeze.PATH).write_text(re.sub(r"\d{4}-\d\d-\d\d", f"{reader.at(1440):%F}", frozen))

    for page in sorted({*PAGES} - {setup}):
        for command in commands(page):
            run(command, reader)
