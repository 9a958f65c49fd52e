"""Let several reads share a query: those of one triage, and in a refresh, of small SLOs on one metric."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from math import inf
from threading import Lock
from typing import Any, TypeVar, cast

from bot.clients.prometheus import Prometheus, Series
from bot.env import Env
from core.common.errors import Refused, Unavailable
from core.slo import promql
from core.slo.families import Family, families
from core.slo.selectors import fixed_labels, label_filter, matchers_on, without
from core.slo.slo import Slo

T = TypeVar("T")
Member = tuple[str, ...]  # its values of the family's labels
_MOST_SERIES = 200  # with more, an SLO's samples cost far more than its request
_LONGEST_SHARED = 900  # seconds. An SLO that is further behind would fetch what the others already have.


def sharing(env: Env, slos: Sequence[Slo]) -> list[Env]:
    """An `Env` for each SLO. It keeps its family's answers, so drop it after one read of the present."""
    small = (
        slo
        for slo in slos
        if 0 < env.prometheus.sizes.latest_series(slo.sli.total[0].selector) <= _MOST_SERIES
    )
    envs: dict[int, Env] = {}
    for family in families(small):
        if len(family.slos) > 1:
            shared = copy(env)
            shared.prometheus = _Shared(env.prometheus, family)
            envs |= dict.fromkeys(map(id, family.slos), shared)
    return [envs.get(id(slo), env) for slo in slos]


def remembering(env: Env) -> Env:
    """An `Env` that keeps the samples that it reads, so drop it after one triage."""
    own = copy(env)
    own.prometheus = _Remembering(env.prometheus)
    return own


class _Remembering(Prometheus):
    """The last minutes of a breakdown are in the samples from which the budget was just counted."""

    def __init__(self, client: Prometheus) -> None:
        vars(self).update(vars(client))  # the same connections and caches
        self._first_read: dict[str, tuple[float, float, list[Series]]] = {}

    def samples(self, selector: str, start: float, end: float) -> list[Series]:
        since, until, answer = self._first_read.get(selector, (inf, -inf, []))
        if not since <= start < end <= until:
            answer = super().samples(selector, start, end)
            self._first_read.setdefault(selector, (start, end, answer))
            return answer
        return [
            Series(labels, times[first:last], values[first:last])
            for labels, times, values in answer
            if (first := bisect_left(times, start)) < (last := bisect_right(times, end))
        ]


class _Shared(Prometheus):
    """Gives the same answers. If a shared query fails, each member asks for itself."""

    def __init__(self, client: Prometheus, family: Family) -> None:
        vars(self).update(vars(client))
        self._family, self._lock = family, Lock()
        self._members = {family.values(fixed_labels(slo.sli.total[0].selector)) for slo in family.slos}
        self._answers: dict[Hashable, Any] = {}

    def samples(self, selector: str, start: float, end: float) -> list[Series]:
        if (member := self._member(selector)) is not None and end - start <= _LONGEST_SHARED:
            key = without(selector, self._family.labels), start, end
            if (
                answer := self._once(key, partial(self._everyones_samples, selector, start, end))
            ) is not None:
                return answer.get(member, [])
        return super().samples(selector, start, end)

    def is_exported(self, selector: str, at: float) -> bool:
        if (member := self._member(selector)) is not None:
            key = without(selector, self._family.labels), at
            if (answer := self._once(key, partial(self._exporting_members, selector, at))) is not None:
                return member in answer
        return super().is_exported(selector, at)

    def may_be_down(self, up: str, at: float) -> bool:
        down, passes = self._once(at, partial(self.instant, "up == 0", at)), label_filter(up, "up")
        return down is None or any(not passes or passes(labels) for labels, _ in down)

    def _member(self, selector: str) -> Member | None:
        member = self._family.values(fixed_labels(selector))
        is_plain = all(len(matchers_on(selector, name)) == 1 for name in self._family.labels)
        return member if is_plain and member in self._members else None

    def _once(self, key: Hashable, ask: Callable[[], T]) -> T | None:
        """None if the shared query failed."""
        with self._lock, suppress(Refused, Unavailable):
            if key not in self._answers:
                self._answers[key] = None
                self._answers[key] = ask()
        return cast(T | None, self._answers[key])

    def _everyones_samples(self, selector: str, start: float, end: float) -> dict[Member, list[Series]]:
        by_member = defaultdict(list)
        for series in super().samples(self._family.widened(selector), start, end):
            by_member[self._family.values(series.labels)].append(series)
        return by_member

    def _exporting_members(self, selector: str, at: float) -> set[Member]:
        query = promql.present(self._family.widened(selector), by=self._family.labels)
        return {self._family.values(labels) for labels, _ in self.instant(query, at)}
