"""Ask Grafana Cloud for the series that Adaptive Metrics stores in place of a counter's own.

Asked plainly, it tells only sums of their rates. A matcher on `__aggregation__` gets their samples.
"""

import re
from collections.abc import Collection

import promql_parser

from core.slo import expressions, selectors

AGGREGATION = "__aggregation__"  # the label that says how a stored series was made
DROPPED = "<aggregated>"  # the value of a label that was summed over
OF_A_COUNTER = re.compile("(.*:)?sum:counter")
_AS_STORED = f'{AGGREGATION}!="none"'
_MODIFIERS = re.compile(r'( @ [^"\s]+)?( offset [^"\s]+)?$')


def examples(metric: str) -> str:
    """A recent series of each way in which the metric is aggregated."""
    stored = f'{{__name__={selectors.quoted(metric)},{_AS_STORED},{AGGREGATION}=~".+"}}'
    return f"topk by ({AGGREGATION}) (1, count_over_time({stored}[1h]))"


def as_stored(query: str, metrics: Collection[str]) -> str:
    """The same query of these counters' stored series, and of their own from before the rule was made."""

    def rewrite(text: str) -> str:
        selector = _MODIFIERS.sub("", text, count=1)
        if selectors.metric_name(selector) not in metrics:
            return text
        matchers = [_AS_STORED, f'{AGGREGATION}=~"|{OF_A_COUNTER.pattern}"']
        return selectors.replacing(selector, (), matchers) + text.removeprefix(selector)

    if not any(metric in query for metric in metrics):
        return query
    return expressions.on_one_line(expressions.with_each_selector(promql_parser.parse(query), rewrite))
