"""The Prometheus HTTP API, which Thanos, Mimir and VictoriaMetrics also speak."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import httpx
import numpy as np
from pydantic_core import from_json

from bot.clients.aggregations import REFUSAL, Aggregations, without_aggregation_label
from bot.clients.backend import connect, failure
from bot.clients.clock import Clock
from bot.clients.graphs import Graphs
from bot.clients.sizes import Sizes
from bot.config.settings import Backend, GrafanaSettings, Secrets
from core.budgets.likelihood import Floats
from core.common.errors import Refused, Unavailable
from core.common.masking import excerpt
from core.common.model import Labels
from core.slo import promql

Time = datetime | float
TIMEOUT_SECONDS = 20
_MOST_PARTS = 15  # into which a step is cut for a backend that aligns steps
# Each backend ignores the others' parameters, except Google's, which refuses them.
_WHOLE_AND_EXACT = {
    "partial_response": "false",  # Thanos must not answer from some of its stores,
    "max_source_resolution": "0s",  # nor from downsampled blocks, where a counter's value is an average
    "deny_partial_response": "1",  # VictoriaMetrics must not answer from some of its stores,
    "nocache": "1",  # nor move the steps to suit its cache
}
# Remarks on a query's style. Any other warning may mean that data is missing.
_HARMLESS = re.compile(r"PromQL (info|warning)|might not be a counter|results truncated due to limit")


class Sample(NamedTuple):
    labels: Labels
    value: float


class Series(NamedTuple):
    labels: Labels
    times: Floats
    values: Floats


class TooMuch(Refused):
    """The query was turned down in a way that a shorter one may not be."""


class Aggregated(TooMuch):
    """Grafana Cloud aggregates this metric in a way that loses what was asked."""


class Prometheus:
    def __init__(
        self,
        backend: Backend,
        secrets: Secrets,
        timeout: float = TIMEOUT_SECONDS,
        grafana: GrafanaSettings | None = None,
    ) -> None:
        self._http = connect(backend, secrets.prometheus_token, secrets.prometheus_password, timeout)
        self.clock = Clock(self._time)
        self.sizes = Sizes(self.instant, self._scrape_times)
        self.graphs = Graphs(self._http, backend, grafana)
        self._aligns_steps = False  # Thanos Query Frontend moves a range back to multiples of its step
        self.aggregations = Aggregations()
        self._params = {key: value for key, value in _WHOLE_AND_EXACT.items() if key not in backend.params}

    def instant(self, query: str, at: Time) -> list[Sample]:
        result = self._query("query", query=query, time=_seconds(at))
        if result and not isinstance(result[0], dict):
            return [Sample({}, float(result[1]))]
        return [Sample(series["metric"], float(series["value"][1])) for series in result if "value" in series]

    def range(self, query: str, start: Time, end: Time, step: timedelta | float) -> list[Series]:
        start, end = _seconds(start), _seconds(end)
        step = step.total_seconds() if isinstance(step, timedelta) else float(step)
        if not (self._aligns_steps and start % step):
            answer = self._range(query, start, end, step)
            if not (start % step and answer and (answer[0].times[:1] % step == 0).any()):
                return answer
            self._aligns_steps = True
        # Ask at a shorter step that the start is a multiple of, or nearly, and keep every so many points.
        parts = next((n for n in range(2, _MOST_PARTS + 1) if not (step % n or start % (step / n))), 4)
        early = start % (step / parts)
        return [
            Series(labels, times[kept] + early, values[kept])
            for labels, times, values in self._range(
                query, _seconds(start - early), _seconds(end - early), step / parts
            )
            if (kept := np.round((times + early - start) / step * parts) % parts == 0).any()
        ]

    def _range(self, query: str, start: float, end: float, step: float) -> list[Series]:
        """A range that the backend turns down is asked for in halves."""
        try:
            result = self._query("query_range", query=query, start=start, end=end, step=step)
        except TooMuch as error:
            if end - start < step or isinstance(error, Aggregated):
                raise
            middle = start + (end - start) // step // 2 * step
            halves = self._range(query, start, middle, step), self._range(query, middle + step, end, step)
            return _joined(chain(*halves))
        return _matrix(result)

    def samples(self, selector: str, start: float, end: float) -> list[Series]:
        """Just as they were scraped."""
        query = promql.samples(selector, _seconds(end) - _seconds(start))
        return _matrix(self._query("query", query=query, time=_seconds(end)))

    def may_be_down(self, up: str, at: float) -> bool:
        """False if it is known, without asking, that none of these `up` series is 0."""
        return True

    def is_exported(self, selector: str, at: float) -> bool:
        """Prometheus ends a series at once when its target fails a scrape or is removed."""
        return bool(self.instant(promql.present(selector), at))

    def label_names(self, selector: str | None, start: Time, end: Time) -> list[str]:
        return self._look_up("labels", selector, start, end)

    def label_values(self, name: str, selector: str | None, start: Time, end: Time) -> list[str]:
        return self._look_up(f"label/{name}/values", selector, start, end)

    def get(self, path: str, **params: Any) -> Any:
        """The `data` of any other endpoint under /api/v1/."""
        return self._ask("GET", path, params)

    def _scrape_times(self, selector: str, start: float, end: float) -> list[list[float]]:
        result = self._query("query", query=promql.samples(selector, end - start), time=_seconds(end))
        return [[at for at, _ in series.get("values") or series.get("histograms", ())] for series in result]

    def _time(self) -> float:
        return float(self._query("query", query="vector(time())")[0]["value"][1])

    def _look_up(self, path: str, selector: str | None, start: Time, end: Time) -> list[Any]:
        match = {"match[]": selector} if selector else {}
        return self.get(path, start=_seconds(start), end=_seconds(end), **match) or []

    def _query(self, path: str, query: str, **times: float) -> list[Any]:
        asked = self.aggregations.as_stored(query)
        try:
            result = self._result(path, asked, **times)
        except Aggregated as refusal:
            at = times["time" if path == "query" else "end"]
            self.aggregations.learn(str(refusal), lambda probe: self._result("query", probe, time=at))
            if self.aggregations.as_stored(query) == asked:
                raise
            return self._query(path, query, **times)
        return result if asked == query else without_aggregation_label(result)

    def _result(self, path: str, query: str, **times: float) -> list[Any]:
        match self._ask("POST", path, {"query": query, **times}):
            case {"result": list(result)}:
                return result
        raise Unavailable("Prometheus answered a query with no result.")

    def _ask(self, method: str, path: str, form: dict[str, Any]) -> Any:
        params = self._params
        request: dict[str, Any] = {"params" if method == "GET" else "data": params | form}
        send = partial(self._http.request, method, f"api/v1/{path}", **request)
        try:
            try:
                response = send()
            except (httpx.ReadError, httpx.WriteError):
                response = send()  # httpx's pool can close an idle connection just as another thread takes it
        except httpx.HTTPError as error:
            raise failure("Prometheus", error) from None
        if params and response.status_code == 400 and "Cannot bind query parameter" in response.text:
            self._params = {}
            return self._ask(method, path, form)
        try:
            body = from_json(response.content, cache_strings="keys")
        except ValueError:
            body = None
        if not (response.is_success and isinstance(body, dict) and body.get("status") == "success"):
            message = body.get("error") if isinstance(body, dict) else None
            message = message.get("message") if isinstance(message, dict) else message  # Google's
            raise _error(response.status_code, excerpt(str(message or response.reason_phrase)))
        doubts = [warning for warning in body.get("warnings") or () if not _HARMLESS.search(warning)]
        if doubts or body.get("isPartial"):
            why = excerpt(doubts[0]).rstrip(".") if doubts else "some of its storage is down"
            raise Unavailable(f"Prometheus gave only part of an answer: {why}.")
        return body.get("data")


def _error(status: int, message: str) -> Exception:
    message = message.rstrip(".")
    if status in (401, 403):
        return Refused(
            f"Prometheus refused access ({status}). Check PROMETHEUS_TOKEN or PROMETHEUS_PASSWORD, and under "
            "`prometheus`: `username`, `token_file`, `sigv4_region` and `headers`."
        )
    if status in (400, 413, 422):
        kind = Aggregated if REFUSAL.search(message) else TooMuch
        return kind(f"Prometheus refused a query: {message}.")
    if status >= 500 or status in (408, 429):
        return Unavailable(f"Prometheus failed ({status}): {message}.")
    if status < 300:
        return Unavailable("What answered at `prometheus.url` did not send Prometheus's JSON.")
    return Refused(
        f"Prometheus's API is not at `prometheus.url` ({status} {message}). Check its path prefix."
    )


def _seconds(at: Time) -> float:
    return round(at.timestamp() if isinstance(at, datetime) else float(at), 3)


def _matrix(result: list[Any]) -> list[Series]:
    points = [series.get("values", ()) for series in result]
    flat = np.fromiter(map(float, chain.from_iterable(chain.from_iterable(points))), float)
    times, values = flat[::2], flat[1::2]
    bounds = pairwise(accumulate(map(len, points), initial=0))
    return [
        Series(series["metric"], times[a:b], values[a:b])
        for series, (a, b) in zip(result, bounds, strict=True)
    ]


def _joined(parts: Iterable[Series]) -> list[Series]:
    whole: dict[frozenset[tuple[str, str]], Series] = {}
    for part in parts:
        key = frozenset(part.labels.items())
        if earlier := whole.get(key):
            part = Series(part.labels, np.r_[earlier.times, part.times], np.r_[earlier.values, part.values])
        whole[key] = part
    return list(whole.values())
