"""Links that draw a query, in Grafana or on Prometheus's own page."""

import json
from concurrent.futures import Future, wait
from contextlib import suppress
from datetime import UTC, datetime

import httpx

from bot.concurrency import begin
from bot.config.settings import Backend, GrafanaSettings

_PAGE_TIMEOUT = 0.2  # a card waits for this, once
_HOURS = 3


class Graphs:
    def __init__(self, http: httpx.Client, backend: Backend, grafana: GrafanaSettings | None) -> None:
        self._http, self._grafana = http, grafana
        self._public_url = httpx.URL(backend.public_url or backend.url)
        self._has_page = True if backend.public_url else None  # None until it is known
        self._page_check: Future[None] | None = None

    def url(self, query: str, at: datetime) -> str:
        """Empty where there is no page to draw it, as on Mimir."""
        if self._grafana:
            return _explore_url(self._grafana, query, at.timestamp())
        check = self._page_check
        if self._has_page is None and (not check or check.done()):
            self._page_check = begin(self._look_for_page)
            wait([self._page_check], 0 if check else _PAGE_TIMEOUT)
        if self._has_page is False:
            return ""
        end = f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
        params = {"g0.expr": query, "g0.tab": "0", "g0.range_input": f"{_HOURS}h", "g0.end_input": end}
        return str(
            self._public_url.copy_with(path=f"{self._public_url.path.rstrip('/')}/graph", params=params)
        )

    def _look_for_page(self) -> None:
        with suppress(httpx.HTTPError):
            if not (response := self._http.get("graph")).is_server_error:
                self._has_page = response.status_code != 404


def _explore_url(grafana: GrafanaSettings, query: str, end: float) -> str:
    pane = {
        "datasource": grafana.datasource,
        "queries": [{"refId": "A", "expr": query}],
        "range": {"from": f"{(end - _HOURS * 3600) * 1000:.0f}", "to": f"{end * 1000:.0f}"},
    }
    base = httpx.URL(grafana.url)
    params = {"schemaVersion": "1", "panes": json.dumps({"a": pane}, separators=(",", ":"))}
    return str(base.copy_with(path=f"{base.path.rstrip('/')}/explore").copy_merge_params(params))
