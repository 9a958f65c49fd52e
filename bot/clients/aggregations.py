"""Learn from Grafana Cloud's refusals which counters it aggregates, and read those as they are stored."""

import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from core.common.errors import Refused
from core.slo import aggregated, selectors
from core.slo.aggregated import AGGREGATION, DROPPED

Result = list[Any]  # as in the API's JSON
REFUSAL = re.compile(r"query aggregated metric ([^\s,]*[^\s,.])")
_TRUSTED_SECONDS = 600  # rules may be applied automatically, at any time


class _Rule(NamedTuple):
    learnt_at: float
    dropped_labels: set[str]


class Aggregations:
    def __init__(self) -> None:
        self._rules: dict[str, _Rule] = {}

    def as_stored(self, query: str) -> str:
        return aggregated.as_stored(query, self._current())

    def learn(self, refusal: str, ask: Callable[[str], Result]) -> None:
        """Nothing is learnt of a metric that is not aggregated as a counter: its increases are lost."""
        [metric, *_] = REFUSAL.findall(refusal)
        stored = [series["metric"] for series in ask(aggregated.examples(metric))]
        counters = [labels for labels in stored if aggregated.OF_A_COUNTER.fullmatch(labels[AGGREGATION])]
        if counters or not stored:
            dropped = {name for labels in counters for name in labels if labels[name] == DROPPED}
            self._rules[metric] = _Rule(time.monotonic(), dropped)

    def check_labels(self, selector: str) -> None:
        """A selector that needs a dropped label matches nothing, which must not read as no failures."""
        metric = selectors.metric_name(selector)
        dropped = self._current().get(metric, ())
        for matcher in selectors.matchers(selector):
            if matcher.name in dropped and DROPPED not in matcher.value:
                raise Refused(
                    f"Grafana Cloud drops the label {matcher.name} of {metric}, which the SLI needs. "
                    "Keep it in the Adaptive Metrics rule."
                )

    def _current(self) -> dict[str, set[str]]:
        since, rules = time.monotonic() - _TRUSTED_SECONDS, self._rules.copy()
        return {metric: rule.dropped_labels for metric, rule in rules.items() if rule.learnt_at > since}


def without_aggregation_label(result: Result) -> Result:
    """It may hold the metric's name, and would keep a histogram's count apart from its buckets."""
    for series in result:
        if isinstance(series, dict):
            series["metric"].pop(AGGREGATION, None)
    return result
