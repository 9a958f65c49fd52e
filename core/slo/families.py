"""SLOs that differ only in the values of some labels, such as `app`. One query can serve them all."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from core.common.model import Labels
from core.slo import selectors
from core.slo.slo import Slo

_MOST_MEMBERS = 50


class Family(NamedTuple):
    labels: tuple[str, ...]
    slos: list[Slo]

    def values(self, labels: Labels) -> tuple[str, ...]:
        """Which member a series or a selector with these labels belongs to."""
        return tuple(labels.get(name, "") for name in self.labels)

    def widened(self, selector: str) -> str:
        """One member's selector, for every member. It may match a few other series too."""
        members = [_own_labels(slo.sli.total[0].selector) for slo in self.slos]
        return selectors.among(selectors.without(selector, self.labels), members)


def families(slos: Iterable[Slo]) -> list[Family]:
    alike = defaultdict(list)
    for slo in slos:
        selector = slo.sli.total[0].selector
        labels = tuple(sorted(_own_labels(selector)))
        alike[labels, selectors.without(selector, labels)].append(slo)
    return [
        Family(labels, members[first : first + _MOST_MEMBERS])
        for (labels, _), members in alike.items()
        for first in range(0, len(members), _MOST_MEMBERS)
    ]


@lru_cache(4096)
def _own_labels(selector: str) -> Labels:
    fixed = selectors.fixed_labels(selector) if selectors.metric_name(selector) else {}
    return {name: value for name, value in fixed.items() if len(selectors.matchers_on(selector, name)) == 1}
