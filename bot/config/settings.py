"""The settings, as the rest of burnbot sees them."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from bot.config.fields import Header, HeaderName, Links, Mode, Names, Repo, SlashCommand, Url
from core.agents.agent import Agent
from core.common.errors import Refused
from core.common.model import DAY, MINUTE, Span, WindowLength
from core.common.written import Written
from core.slo.slo import Slo
from core.triage.evidence import Subject

_NAMES_A_KEY = re.compile("key|token|secret|pass|auth|cookie|credential|sig", re.IGNORECASE)
_NAMES_A_PLACE = re.compile(
    "org|tenant|account|project|namespace|cluster|team|env|region|label|filter|host|accept|agent",
    re.IGNORECASE,
)
_ONE_WORD_OR_NUMBER = re.compile(r"[a-z]{1,15}|[0-9]{1,10}[a-z]{0,2}")


class Secrets(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True, str_strip_whitespace=True)

    slack_bot_token: SecretStr | None = None
    slack_app_token: SecretStr | None = None
    slack_signing_secret: SecretStr | None = None
    github_token: SecretStr | None = None
    github_app_id: str | None = None
    github_app_private_key: SecretStr | None = None
    github_webhook_secret: SecretStr | None = None
    anthropic_api_key: SecretStr | None = None
    burnbot_token: SecretStr | None = None
    burnbot_watch_token: SecretStr | None = None
    burnbot_database_url: SecretStr = SecretStr("sqlite:///burnbot.db")
    prometheus_token: SecretStr | None = None
    prometheus_password: SecretStr | None = None
    alertmanager_token: SecretStr | None = None
    alertmanager_password: SecretStr | None = None

    @property
    def to_mask(self) -> list[str]:
        values = [value.get_secret_value() for _, value in self if isinstance(value, SecretStr)]
        database = self.burnbot_database_url.get_secret_value()
        values.remove(database)
        url = urlsplit(database)
        passwords = {value for name, value in parse_qsl(url.query) if name.endswith("password")}
        passwords.add(unquote(url.password or ""))
        # postgres:postgres is no secret, and masking it would rename services and labels.
        return [*values, *passwords - {url.username, url.path[1:]}]


class Backend(Written):
    """How to reach Prometheus or Alertmanager."""

    url: Url = Field(description="Its address, with any path prefix.")
    public_url: Url | None = Field(None, description="For links, when people reach it by another address.")
    headers: dict[HeaderName, Header] = Field({}, description="Sent with each request, such as a tenant's.")
    params: dict[str, str] = Field({}, description="Sent with each query, over burnbot's own.")
    username: str | None = Field(None, description="For basic auth. The password is in the environment.")
    ca_file: str | None = Field(None, description="A private CA's certificate, relative to this file.")
    token_file: str | None = Field(None, description="Read for each request, for a token that expires.")
    sigv4_region: str | None = Field(None, description="Signs requests for Amazon's managed Prometheus.")

    @property
    def to_mask(self) -> Iterator[str]:
        """Any header or parameter may be a key, and a gateway's error may repeat it.

        A tenant or a plain word is left alone: it is often a service's name too.
        """
        for name, value in [*self.headers.items(), *self.params.items()]:
            is_ordinary = _NAMES_A_PLACE.search(name) or _ONE_WORD_OR_NUMBER.fullmatch(value)
            if _NAMES_A_KEY.search(name) or not is_ordinary:
                yield value
                # The key by itself, out of "Bearer KEY" or "session=KEY; theme=dark".
                yield from re.findall(r"[ =]([^\s;]{8,})(?=;|$)", value)


class Commands(Written):
    budget: SlashCommand = Field("/budget", description="The command for budgets.")
    incident: SlashCommand = Field("/incident", description="The command for incidents.")
    freeze: SlashCommand = Field("/freeze", description="The command for freezes.")


class SlackSettings(Written):
    channel: str | None = Field(None, description="The id of the channel for live cards.")
    shadow_channel: str | None = Field(None, description="The id of the channel for shadow cards.")
    api_url: Url = Field("https://slack.com/api/", description="The address of Slack's API.")
    commands: Commands = Field(Commands(), description="Other names, if another app owns these.")
    may_freeze: Names = Field(
        (), description="User and group ids. Empty lets everyone in your workspace change freezes."
    )
    may_silence: Names = Field(
        (), description="User and group ids. Empty lets everyone in your workspace silence alerts."
    )


class GitHubSettings(Written):
    repo: Repo = Field(description="The repository with the freeze file, as owner/name.")
    api_url: Url = Field("https://api.github.com", description="Change it for GitHub Enterprise.")
    freeze_file: str = Field(".deploy-policy/freeze.yaml", description="Its path in that repository.")


class GrafanaSettings(Written):
    url: Url = Field(description="Grafana's address.")
    datasource: str = Field(description="The uid of the data source that reads `prometheus`.")


class ClaudeSettings(Written):
    model: str = Field("claude-sonnet-5-6", description="The model that explains and answers.")
    api_url: Url | None = Field(None, description="Another address for Anthropic's API.")
    timeout: Span = Field(MINUTE / 2, description="How long to wait for each answer.")


class Team(Written):
    """Who hears about a service or an agent, with the file's defaults filled in."""

    mode: Mode = Field("shadow", description="`live` or `shadow`. The default is the file's.")
    watch: bool = Field(True, description="Judge its deploys and changes. The default is the file's.")
    channel: str | None = Field(None, description="For its live cards. The default is `slack.channel`.")
    owners: Names = Field((), description="Slack user and group ids to mention.")
    runbook: str | None = Field(None, description="An address, for a button on the card.")
    links: Links = Field({}, description="Over the file's own. One with no address is left out.")
    repo: Repo | None = Field(None, description="Its code: for diffs, tickets, CI checks and deploys.")
    depends_on: Names = Field((), description="The services that it calls, where no metric shows that.")


class TopLevelKeys(Written):
    """The top-level keys of burnbot.yaml that are used as they are written."""

    prometheus: Backend | None = Field(None, description="Needed for `services` and `specs`.")
    alertmanager: Backend | None = Field(None, description="For silences, and to catch up on missed alerts.")
    mode: Mode = Field("shadow", description="`shadow` mentions nobody and opens no pull request.")
    watch: bool = Field(True, description="Judge every deploy, and open an incident for a bad one.")
    slack: SlackSettings = Field(SlackSettings(), description="Channels and permissions.")
    github: GitHubSettings | None = Field(None, description="For freeze pull requests and tickets.")
    claude: ClaudeSettings = Field(ClaudeSettings(), description="Used with ANTHROPIC_API_KEY.")
    grafana: GrafanaSettings | None = Field(None, description="Open a card's queries in Grafana Explore.")
    links: Links = Field({}, description="Buttons on the card: addresses with {service}, {from} and {to}.")
    public_url: Url | None = Field(None, description="Where people reach the dashboard.")
    retention: WindowLength = Field(90 * DAY, description="How long records are kept.")


class Config(TopLevelKeys):
    """burnbot.yaml with its spec files read in."""

    slos: tuple[Slo, ...] = ()
    agents: tuple[Agent, ...] = ()
    teams: dict[str, Team] = {}
    skipped: tuple[str, ...] = ()  # spec files and SLOs that could not be read, and why

    @property
    def subjects(self) -> Sequence[Subject]:
        return [*self.slos, *self.agents]

    @property
    def service_names(self) -> set[str]:
        """Agents' names included."""
        return {subject.service for subject in self.subjects}

    def team(self, service: str) -> Team:
        return self.teams.get(service) or Team(mode=self.mode, watch=self.watch, channel=self.slack.channel)

    def has_gone_live(self, service: str | None = None) -> bool:
        """Whether this service has, or else every one."""
        return all(self.team(name).mode == "live" for name in ([service] if service else self.service_names))

    def incident_url(self, id: int) -> str | None:
        """Its page on the dashboard, if people can reach that."""
        return self.public_url and f"{self.public_url.rstrip('/')}/incidents/{id}"

    def named(self, service: str) -> list[Subject]:
        """The SLOs of a service, or the agent, as a person typed its name."""
        for spelled in (str.strip, str.lower):
            if subjects := [
                subject for subject in self.subjects if spelled(subject.service) == spelled(service)
            ]:
                return subjects
        # Pyrra's users know an SLO by its own name.
        called = [slo for slo in self.slos if slo.is_called(service)]
        if len({slo.service for slo in called}) == 1:
            return [*called]
        close = get_close_matches(service[:200], self.service_names, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise Refused(f"No service or agent is called {service[:200]!r}.{hint}")

    def service_named(self, typed: str) -> str:
        """The config's own spelling of a name that a person typed."""
        return self.named(typed)[0].service
