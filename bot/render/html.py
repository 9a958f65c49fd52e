"""A document as HTML, so that a page says things in the same words as Slack."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import groupby

from markupsafe import Markup

from bot.render.document import Code, Day, Document, Footer, Line, Link, Listing, Part, Title
from bot.render.markdown import safe_url
from bot.render.terminal import plain

# Pages draw their own signs, which follow the theme.
_SIGN = re.compile("^[\u26a0-\u27bf\ufe0f\U0001f300-\U0001faff]+ ")
_JOINT = re.compile(r"(?<=[_.,/{(|])(?=[a-zA-Z])")


def render(document: Document) -> Markup:
    """Labelled lines that follow one another are one list. Buttons and Slack's charts are left out."""
    written = Markup()
    shown = (block for block in document if isinstance(block, Line | Listing))
    for labelled, blocks in groupby(shown, lambda block: bool(_label(block))):
        inner = Markup()
        for label, alike in groupby(blocks, _label):
            inner += Markup("<dt>{}</dt>").format(phrase([label])) if label else ""
            inner += Markup().join(_block(block) for block in alike)
        written += Markup('<dl class="facts">{}</dl>').format(inner) if labelled else inner
    return written


def phrase(parts: Iterable[Part]) -> Markup:
    return Markup().join(
        _part(_SIGN.sub("", part) if isinstance(part, str) and not place else part)
        for place, part in enumerate(Line(*parts).parts)
    )


def breakable(text: str) -> Markup:
    """A browser breaks a line only at spaces and hyphens, or else in the middle of a word."""
    return Markup("<wbr>").join(_JOINT.split(text))


def day(at: datetime) -> str:
    """With its year, unless that is the reader's."""
    year = at.astimezone(UTC).year
    return plain(Day(at)) + ("" if year == datetime.now(UTC).year else f" {year}")


def _label(block: Line | Listing) -> str | None:
    return block.label if isinstance(block, Line) else None


def _block(block: Line | Listing) -> Markup:
    if isinstance(block, Listing):
        return Markup('<pre tabindex="0">{}</pre>').format(block.text)
    text = phrase(block.parts)
    if block.label:
        return Markup("<dd>{}</dd>").format(text)
    tag = {Title: "<h3>{}</h3>", Footer: '<p class="small">{}</p>'}.get(type(block), "<p>{}</p>")
    return Markup(tag).format(text)


def _part(part: Part) -> Markup:
    text = day(part.at) if isinstance(part, Day) else plain(part)
    match part:
        case (datetime() as at) | Day(at):
            return Markup('<time datetime="{}">{}</time>').format(at.isoformat(timespec="seconds"), text)
        case Code():
            return Markup("<code>{}</code>").format(breakable(text))
        case Link(url=url) if address := safe_url(url):
            return Markup('<a href="{}">{}</a>').format(address, text)
        case _:
            return breakable(text)
