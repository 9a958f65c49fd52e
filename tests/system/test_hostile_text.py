"""Whatever a label or a person says, every writer leaves it as text."""

import json
import re

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.config.settings import Secrets
from bot.incidents.views import card, storm, thread
from bot.incidents.views import lists as incident_lists
from bot.incidents.views.card_contents import Card
from bot.render import blocks, markdown, terminal
from bot.render.document import Button, Buttons, Code, Form, Line, Link, Listing, Mention, Question, Title
from bot.status.status import Overview, Status
from bot.status.views import budgets
from bot.triage.views import cause as cause_view
from bot.triage.views.verdict import triage
from core.budgets.budget import Budget
from core.cause.cause import Cause, Curve, Slice
from core.cause.suspect import RuledOut, Suspect
from core.changes.deploy import Deploy
from core.common.masking import MASK, Masker
from core.common.model import MINUTE
from core.incidents.alert import Alert
from core.incidents.incident import Event, Incident, Phase, Progress
from core.slo.slo import Sli, Slo
from core.triage.bundle import Bundle
from core.triage.evidence import Evidence, Readings
from core.triage.verdict import Verdict
from tests.support.fakes import blocks as blocks_fakes
from tests.support.stage import START

TRICKS = [
    *[
        "<!channel>",
        "<@UBOSS>",
        "<https://evil.example|click>",
        "@here",
        "[x](https://evil.example)",
        "![](x)",
    ],
    *["<script>", "#12", "```", "&lt;", "{{x}}", "javascript:alert(1)", *"`*_~|&\\'\""],
    *["\n# heading", "\r\n", "\x1b[2J", "\0", "\u202e", " ", "&" * 3000, "é" * 5000],
]
hostile = (
    st.lists(st.sampled_from(TRICKS) | st.text(max_size=3), min_size=1, max_size=5).map("".join).filter(bool)
)


def documents(text, phase):
    deploy = Deploy.model_construct(service=text, version=text, deployed_at=START, author=text, url=text)
    cause = Cause(
        onset=START,
        failed=10,
        slices=(Slice(labels={text: text}, share=1),),
        statuses=(text,),
        suspects=(Suspect(service=text, change=deploy, basis="timing", why=text, roll_back_to=text),),
        ruled_out=(RuledOut(deploy=deploy, why=text),),
        curve=Curve(times=(START, START + MINUTE), failing=(0, 1), rest=(0, 0)),
    )
    evidence = Evidence(
        at=START, burning=True, cause=cause, budget=Budget(consumed=1, coverage=1, failed=1, allowed=1)
    )
    slo = Slo(service=text, name=text, objective=99, sli=Sli(total=(), bad=()), group={text: text})
    verdict = Verdict(
        severity="page", computed="ticket", reason=text, freeze_recommended=True, freeze_reason=text
    )
    bundle = Bundle(subject=slo, readings=Readings(at=START), evidence=evidence, verdict=verdict)
    incident = Incident(
        id=1, service=text, slo=text, opened_at=START, title=text, progress=Progress(phase=phase)
    )
    alerts = [
        Alert(labels={"alertname": text, text: text}, starts_at=START, heard_at=START, summary=text, url=text)
    ]
    events = [Event(at=START, kind=kind, text=text, who="x" + text, url=text) for kind in ("on_it", "ticket")]
    status = Status(slo, evidence, verdict, None, [incident])
    return [
        card.card(Card(incident, alerts, bundle, bundle, events)),
        card.card(Card(incident.replace(progress=Progress()), alerts, None, None)),
        triage(bundle),
        thread.sources(bundle, [(text, text)], cause_view.ruled_out(bundle.evidence.cause, START)),
        storm.card([incident, incident.replace(id=2, service="b")], {1: bundle, 2: bundle}),
        [*incident_lists.listing([incident], START), *incident_lists.timeline(events, START)],
        [*budgets.describe(status), *budgets.listing(Overview(START, [status], [incident]))],
        [
            Title(text),
            Line(text, Code(text), Link(text, text), Mention("x" + text), label=text),
            Listing(text),
        ],
        [Line("x"), Buttons([Button(text, "a", "1", url=text, confirm=text)])],
    ]


@given(hostile, st.sampled_from(Phase.__args__))
def test_in_slack_it_neither_pings_nor_links_nor_breaks_a_limit(text, phase):
    for document in documents(text, phase):
        message = blocks.message(document)
        blocks_fakes.check(message["blocks"])
        markup = json.dumps([message["text"], [b for b in message["blocks"] if b["type"] != "actions"]])
        assert "@here" not in message["text"] and len(message["text"].encode()) <= 4000
        assert "<" not in re.sub(r"<!date\^\d+\^\{\w+\}\|[^<>]+>", "", markup)
    blocks_fakes.check_view(
        blocks.modal(Form(text, "a", "1", [Line("x", text)], [Question("q", text, text, text)]), {})
    )


@given(hostile, st.sampled_from(Phase.__args__))
def test_in_markdown_it_makes_no_link_image_html_or_mention(text, phase):
    for document in documents(text, phase):
        tokens = MarkdownIt().parse(markdown.render(document))
        inline = [child for token in tokens for child in token.children or ()]
        assert not {"link_open", "image", "html_inline", "html_block"} & {
            token.type for token in tokens + inline
        }
        assert not any(
            re.search(r"@\w|#\d|https://", token.content) for token in inline if token.type == "text"
        )


@given(hostile, st.sampled_from(Phase.__args__))
def test_in_a_terminal_it_holds_no_control_character(text, phase):
    for document in documents(text, phase):
        assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", terminal.render(document))


SHAPED = [
    "xoxb-1234567890-" + "aB3" * 8,
    "xapp-1-A0123456789-" + "f0" * 16,
    "ghp_" + "aB3" * 12,
    "github_pat_" + "aB3_" * 12,
    "sk-ant-api03-" + "aB3-" * 12,
    "sk-svcacct-" + "aB3" * 12,
    "AKIA" + "ABCD2345" * 2,
    "ASIA" + "ABCD2345" * 2,
    "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\naB3+\n-----END RSA PRIVATE KEY-----",
    "eyJhbGciOiJIUzI1NiJ9." + "eyJzdWIiOiIxIn0." + "aB3" * 8,
]


@given(
    st.sampled_from([*SHAPED, "our (own) secret"]),
    st.text(" =:/\"'\n", max_size=3),
    st.text(' ,&"\n', max_size=3),
)
def test_secrets_are_masked_wherever_they_stand(secret, before, after):
    masked = Masker(["our (own) secret"])({"labels": [before + secret + after], secret: 1})

    assert masked == {"labels": [before + MASK + after], MASK: 1}


def test_ordinary_text_is_not_masked():
    ordinary = [
        "task-runner-" + "a1" * 20,
        "https://example.com:8080/a@b",
        "v2.41.0",
        "risk-ant-fraud-detector",
        "ASIAPACIFICSOUTHEAST1",
        "docker://nginx:1.25@sha256:0a1b",
        "<http://prometheus:9090|api@v2>",
        "Bearer of bad news",
        "a" * 40,
    ]

    assert Masker(["", "ok"])(ordinary) == ordinary
    assert Masker()("postgresql://app:hunter2@db/x") == f"postgresql://{MASK}@db/x"


def masker_for(database_url):
    return Masker(Secrets(burnbot_database_url=database_url).to_mask)


def test_a_stand_in_password_does_not_rename_things():
    ordinary = ["burnbot/freeze/postgres-proxy/1", "proposed_by: burnbot", MASK]

    for login in ("postgres:postgres", "app:burnbot", "app:secret"):
        assert masker_for(f"postgresql://{login}@db/x")(ordinary) == ordinary
    assert masker_for("postgresql://app:hunter2@db/x")("hunter2") == MASK
    as_a_parameter = "postgresql://app@db/x?password=hunter%2F2"
    assert "hunter" not in masker_for(as_a_parameter)(f"{as_a_parameter} hunter/2")


def test_ordinary_names_reach_slack_as_they_are():
    names = "/api/v1/user_profile/{id} v2.41.0-rc.1+b7 mcp__github__create_issue ci@example.com 2*3"

    assert blocks.message([Line(names)])["blocks"][0]["text"]["text"] == names


def test_what_does_not_fit_in_slack_is_said_to_be_cut():
    *_, last = blocks.pages([Line("x" * 2000)] * 40, 4)

    assert "Cut short" in json.dumps(last["blocks"][-1])
