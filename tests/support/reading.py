"""What the tests of the dashboard and of the MCP tools share."""

import re
from html.parser import HTMLParser

from sqlalchemy import select

from bot.closing import rulebook
from bot.db.schema import metadata
from bot.demo.agent import sample_runs
from bot.incidents import agent_alerts
from bot.triage import refresh as triage_refresh
from tests.support.running import BURNBOT

HOSTILE = """<img src=x onerror=alert(1)>"'</title><script>{{7*7}}&amp;/../?#"""


class Page(HTMLParser):
    """Its words, its links, and the name of every tag and attribute."""

    def __init__(self, html):
        super().__init__()
        self.html, self.links, self.names, self._words = html, [], set(), []
        self.feed(re.sub(r"(?s)<style>.*?</style>|<wbr>", "", html))
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *dict(attributes)}
        self.links += [value for name, value in attributes if (tag, name) == ("a", "href")]
        self._words.append(" ")

    def handle_data(self, data):
        self._words.append(data)


def crawl(http):
    """Every page that can be reached from the first, by its address."""
    pages, waiting = {}, [http.base_url.join("/")]
    while waiting:
        url = waiting.pop().copy_with(fragment=None)
        if (address := url.raw_path.decode()) not in pages:
            pages[address] = page = Page(http.get(url).raise_for_status().text)
            waiting += [url.join(link) for link in page.links if "://" not in link]
    return pages


def every_row(db):
    with db.connect() as connection:
        return {
            name: sorted(map(repr, connection.execute(select(table))))
            for name, table in metadata.tables.items()
        }


def mcp_command(bot, *options, cwd=None):
    from mcp import StdioServerParameters  # at the top, every worker would spend half a second on it

    return StdioServerParameters(
        command=BURNBOT, args=["mcp", *options], env=bot.environment, cwd=cwd or bot.home
    )


def busy_day(stage):
    """A page after a bad deploy, a healthy service, one gone silent, and an agent that spent its budget."""
    stage.service("cart-api", history=1440, until=60)
    stage.service("silent-api", history=1440, until=-600)
    stage.config["agents"] = [
        {"name": "nightly-report", "budget": 3, "plan": ["read", "draft", "send"], "lookups": ["search_*"]}
    ]
    stage.bad_deploy(until=60)
    triage_refresh.keep_current(stage.env)
    stage.fire()
    stage.post("/runs", content=sample_runs(stage.now))
    stage.wait(1, agent_alerts.sweep, triage_refresh.keep_current)
    rulebook.add(
        stage.env,
        "When a run has called send, it must not call send again.",
        "a review",
        "AGENTS.md",
        "oncall",
    )
