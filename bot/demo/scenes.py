"""What the demo shows whether or not it has a Prometheus: the card and the freeze."""

import os
import subprocess
import sys
import uuid
from datetime import UTC, datetime
from pathlib import Path

from bot.demo.screen import Screen
from bot.env import Env
from bot.freezes.views import pull_request
from bot.render import blocks
from bot.render.document import Button, Buttons, Document, Footer, Line, Listing, Title
from bot.triage.ask_claude import second_opinion
from bot.triage.views import opinion
from core.common.errors import Refused, Unavailable
from core.freezes import edit, freeze
from core.triage.bundle import Bundle


def card(screen: Screen, own: Env, document: Document, bundle: Bundle) -> None:
    """`own` holds the user's real tokens, which the demo uses only here."""
    screen.frame("The card", document, "red")
    if own.claude:
        try:
            with screen.doing("Claude works it out again from the evidence"):
                bundle = bundle.replace(opinion=second_opinion(own, bundle))
            screen.frame("Edited into the card", explanation := opinion.lines(bundle, bundle))
            at = next((n for n, block in enumerate(document) if not isinstance(block, Line)), -1)
            document = [*document[:at], *explanation, *document[at:]]
        except (Refused, Unavailable) as error:
            screen.say(f"{error} The card is complete without it.", "yellow")
    else:
        screen.say("With ANTHROPIC_API_KEY set, Claude's explanation and cross-check are edited in.", "dim")
    if own.slack and (channel := own.config.slack.channel):
        try:
            with screen.doing(f"Posted to Slack, in {channel}"):
                own.slack.post(
                    channel, blocks.message(_harmless(document)), f"demo/{uuid.uuid4()}", None, False
                )
        except (Refused, Unavailable) as error:
            screen.say(f"Not posted. {error}", "yellow")
    else:
        needs = "--channel" if own.slack else "SLACK_BOT_TOKEN and --channel"
        screen.say(f"With {needs}, it is posted to Slack too.", "dim")


def freeze_and_gate(screen: Screen, bundle: Bundle) -> None:
    """The working directory stands in for the policy repository."""
    screen.step("Someone asks for a freeze, and someone merges it")
    service, until = bundle.subject.service, datetime.now(UTC) + bundle.subject.policy.freeze_for
    entry = freeze.Freeze(service, until.date(), pull_request.reason(bundle, ""), "burnbot")
    merged, file = edit.put(freeze.EMPTY, entry), Path(freeze.PATH)
    screen.frame("The pull request", [Listing(edit.diff(freeze.EMPTY, merged))])
    screen.say("With GitHub set up, a button on the card opens this. burnbot never merges.", "dim")
    file.parent.mkdir()
    file.write_text(merged, encoding="utf-8")

    screen.step("The deploy pipeline asks the gate")
    gate = subprocess.run(
        [sys.executable, "-c", "from bot.cli import main; main()", "gate", service],
        capture_output=True,
        text=True,
        env={name: value for name, value in os.environ.items() if name != "GITHUB_STEP_SUMMARY"},
    )
    if gate.returncode != 1 or gate.stderr:
        raise Refused(f"The gate should have refused, and did not: {gate.stdout}{gate.stderr}")
    screen.frame(
        f"$ burnbot gate {service}", [*map(Line, gate.stdout.splitlines()), Footer("exit 1")], "yellow"
    )


def _harmless(document: Document) -> Document:
    """A real burnbot in the same workspace would take these clicks as being about its own INC-1."""
    title, *rest = document
    assert isinstance(title, Title)
    return [
        Title("[Demo] ", *title.parts),
        *(
            Buttons([Button(button.text, "link") for button in block.shown])
            if isinstance(block, Buttons)
            else block
            for block in rest
        ),
        Footer("Sample data from burnbot demo. The buttons do nothing."),
    ]
