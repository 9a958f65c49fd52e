"""Fills in the templates. Whatever is not markup is masked and escaped on its way into a page."""

import re
from base64 import b64encode
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bot.agents.views import summary as agent_summary
from bot.dashboard.views import addresses, charts, states
from bot.incidents.views import card, headline, thread
from bot.render import html
from bot.render.document import Document, Line, Link, Title
from bot.status.views import budgets
from bot.triage.views import calls, cause, evidence
from core.common import numbers
from core.common.masking import mask
from core.common.model import DAY, format_span

_STYLE = (files(__package__) / "style.css").read_text("utf-8")
_LOGO = (files(__package__) / "logo.svg").read_text("utf-8")
_ADDRESS = re.compile(r"(https?://[^\s<>]*[^\s<>.,;:)])")
POLICY = (
    f"default-src 'none'; style-src 'sha256-{b64encode(sha256(_STYLE.encode()).digest()).decode()}'; "
    "img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


def render(template: str, values: Mapping[str, object]) -> str:
    return _templates().get_template(f"{template}.html").render(values)


def compile_all() -> None:
    site = _templates()
    for name in site.list_templates():
        site.get_template(name)


@cache
def _templates() -> Environment:
    site = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: mask(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    site.globals |= {
        "style": Markup(_STYLE),
        "logo": Markup(_LOGO),
        "DAY": DAY,
        "address": addresses,
        "link": lambda text, url: html.phrase([Link(text, url)]),
        "charts": charts,
        "states": states,
        "say": {
            "budget": budgets,
            "calls": calls,
            "card": card,
            "headline": headline,
            "cause": cause,
            "evidence": evidence,
            "runs": agent_summary,
            "thread": thread,
        },
    }
    site.filters |= {
        "document": html.render,
        "phrase": html.phrase,
        "below_the_heading": _below_the_heading,
        "linked": _linked,
        "breakable": _breakable,
        "numbered": lambda rows: list(enumerate(rows, 1)),
        "sentence": lambda clause: f"{clause[:1].upper()}{clause[1:].rstrip('.')}.",
        "day_and_time": _day_and_time,
        "span": format_span,
        "percent": numbers.percent,
        "at_least": numbers.at_least,
        "times": numbers.times,
        "count": numbers.count,
        "lasting": numbers.lasting,
        "plural": numbers.plural,
    }
    return site


def _day_and_time(at: datetime) -> str:
    return f"{html.day(at)} {at.astimezone(UTC):%H:%M}"


def _below_the_heading(card_lines: Document) -> Document:
    """Without the card's title and its calls, which the page draws itself."""
    return [
        block
        for block in card_lines
        if isinstance(block, Line) and not isinstance(block, Title) and block.topic != "calls"
    ]


def _linked(text: str) -> Markup:
    parts = _ADDRESS.split(mask(text))
    return html.phrase(Link(part, part) if number % 2 else part for number, part in enumerate(parts))


def _breakable(text: object) -> Markup:
    return html.breakable(mask(str(text)))
