"""GitHub's REST API."""

from bot.clients.github.api import Api
from bot.clients.github.repo import Repo
from bot.config.settings import GitHubSettings, Secrets


class GitHub:
    def __init__(self, settings: GitHubSettings, secrets: Secrets) -> None:
        self._settings, self._secrets = settings, secrets
        self._repos: dict[str, Repo] = {}

    def repo(self, name: str | None = None) -> Repo:
        """The policy repository, unless another is named."""
        name = name or self._settings.repo
        return self._repos.setdefault(name, Repo(Api(self._settings.api_url, name, self._secrets)))
