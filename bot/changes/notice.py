"""Notice deploys and other changes in Prometheus, with no set-up."""

import hashlib
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache, partial
from math import ceil
from typing import NamedTuple, TypeVar

import numpy as np

from bot.clients.prometheus import Aggregated, Prometheus, Sample, TooMuch
from bot.concurrency import together
from bot.env import Env
from core.budgets.likelihood import true_runs
from core.changes import version_sources
from core.changes.arrivals import ScrapedRange, arrivals
from core.changes.change import RESTART, AnyChange, Change
from core.changes.deploy import Deploy
from core.changes.settings import (
    RELOAD_METRIC,
    Samples,
    Setting,
    changed_selectors,
    setting_changes,
    settings,
)
from core.changes.version_sources import Version, VersionSource
from core.changes.workload import Workload, place
from core.common.errors import Refused, Unavailable
from core.common.model import HOUR, Labels, moment
from core.slo import selectors
from core.slo.labels import NAMESPACE_LABELS
from core.slo.slo import Slo

T = TypeVar("T")
Where = tuple[tuple[str, str], ...]
Scrapes = list[tuple[Labels, Sequence[float]]]
log = logging.getLogger(__name__)
LEAST_REACH = 6 * HOUR
# In seconds. History is read in long steps, and again in short ones wherever the versions changed.
LATELY = 600
_LONG_STEP = 900
_SHORT_STEP = 10
_SCRAPES_COUNTED_OVER = 120
_LEAST_GRACE = 25
_GRACE_SCRAPES = 2.2  # one scrape may be missed
_MANY_SERIES = 300
_NAMES_A_QUERY = 8
_MOST_REREAD = 30
_LONGEST_REREAD = 8  # long steps in one query


class Running(NamedTuple):
    """How many series each version has had lately, in one source."""

    source: VersionSource
    samples: list[Sample]

    @property
    def versions(self) -> set[tuple[Where, Version]]:
        versions = {(self.source.where(labels), self.source.version(labels)) for labels, _ in self.samples}
        return {(where, version) for where, version in versions if any(version)}


class Snapshot(NamedTuple):
    """A few instant queries, which tell whether a look at history could find anything new."""

    workload: Workload
    running: list[Running]
    settings: list[Change]
    is_whole: bool  # no source failed

    @property
    def digest(self) -> str:
        listed = [(running.source.selectors, sorted(running.versions)) for running in self.running]
        return hashlib.sha256(repr(listed).encode()).hexdigest()[:32] if listed else ""

    @property
    def is_rolling(self) -> bool:
        """While one place has several versions, any of them may come or go with no change in the digest."""
        places = (Counter(where for where, _ in running.versions) for running in self.running)
        return any(max(versions.values()) > 1 for versions in places)


def snapshot(env: Env, service: str, slo: Slo | None, at: datetime, settings_reach: timedelta) -> Snapshot:
    """Each source may fail by itself, unless it is the SLI's own."""
    running, fixed = [], selectors.fixed_labels(slo.sli.total[0].selector) if slo else {}
    if slo:
        running.append(_running(env, version_sources.version_label(slo), at, *NAMESPACE_LABELS))
    workload = Workload.of(service, fixed, [labels for _, samples in running for labels, _ in samples])
    kubernetes = version_sources.images(workload), version_sources.replica_sets(workload)
    reads: list[Callable[[], Sequence[Running | Change]]] = [
        partial(build_info, env, workload, at),
        lambda: together(partial(_running, env, source, at) for source in kubernetes),
        partial(_changed_settings, env, workload, at, settings_reach.total_seconds()),
    ]
    answers = together(partial(_if_answered, service, read) for read in reads)
    seen = [item for answer in answers for item in answer or ()]
    running += [
        item
        for item in seen
        if isinstance(item, Running) and not workload.is_ambiguous([labels for labels, _ in item.samples])
    ]
    changes = [item for item in seen if isinstance(item, Change)]
    return Snapshot(workload, [item for item in running if item.versions], changes, None not in answers)


def rollouts(env: Env, now: Snapshot, at: datetime, reach: timedelta, series_hours: int) -> list[AnyChange]:
    """The latest deploys and restarts, as far back in `reach` as `series_hours` of reading goes."""

    def read(running: Running) -> list[Deploy]:
        try:
            return _deploys(env, now.workload.service, running, at.timestamp(), reach, series_hours)
        except Aggregated:  # which does not tell when a version was scraped
            return []

    deploys = [
        deploy for own in together(partial(read, running) for running in now.running) for deploy in own
    ]
    images = [image for item in now.running if item.source.name == "image" for _, (image,) in item.versions]
    if not (images and all(map(version_sources.names_one_build, images))):
        return [*deploys]
    # Each build is a new image, so a new ReplicaSet alone is a restart or a change of its settings.
    return [
        Change(service=deploy.service, kind=RESTART, name=deploy.version, at=deploy.at, source=deploy.source)
        if deploy.source == "replica set"
        else deploy
        for deploy in deploys
    ]


def _if_answered(service: str, read: Callable[[], T]) -> T | None:
    try:
        return read()
    except (Refused, Unavailable) as error:
        log.warning("%s: one source of changes could not be read. %s", service, error)
        return None


def _running(env: Env, source: VersionSource, at: datetime, *also_by: str) -> Running:
    return Running(source, env.prometheus.instant(source.scraped_within(LATELY, *also_by), at))


def build_info(env: Env, workload: Workload, at: datetime) -> list[Running]:
    """Each metric is a source of its own, so that only this query needs a pattern for their names."""
    named = partial(version_sources.build_info, workload)
    try:
        samples = _running(env, named(), at, "__name__").samples
    except TooMuch:
        names = _metric_names(env, version_sources.BUILD_INFO, at)
        batches = (names[first : first + _NAMES_A_QUERY] for first in range(0, len(names), _NAMES_A_QUERY))
        answers = together(partial(_running, env, named(batch), at, "__name__") for batch in batches)
        samples = [sample for answer in answers for sample in answer.samples]
    by_metric = defaultdict(list)
    for sample in samples:
        by_metric[sample.labels.get("__name__")].append(sample)
    return [Running(named([metric] if metric else None), own) for metric, own in sorted(by_metric.items())]


def _metric_names(env: Env, pattern: str, at: datetime) -> list[str]:
    """Google Managed Prometheus takes no pattern for a metric's name, but lists every name."""
    names = _all_metric_names(env.prometheus, ceil(at.timestamp() / LATELY) * LATELY)
    return [name for name in names if re.fullmatch(pattern, name)]


@lru_cache(1)
def _all_metric_names(prometheus: Prometheus, until: float) -> list[str]:
    return prometheus.label_values("__name__", None, until - LEAST_REACH.total_seconds(), until)


def _changed_settings(env: Env, workload: Workload, at: datetime, seconds: float) -> list[Change]:
    def ask(reload_metrics: list[str] | None) -> tuple[list[tuple[Setting, str]], list[Sample]]:
        asked = [(setting, s) for setting in settings(workload, reload_metrics) for s in setting.selectors]
        return asked, env.prometheus.instant(changed_selectors([s for _, s in asked], seconds), at)

    try:
        asked, changed = ask(None)
    except TooMuch:
        asked, changed = ask(_metric_names(env, RELOAD_METRIC, at))
    by_selector = defaultdict(list)
    for labels, _ in changed:
        by_selector[asked[int(labels.pop("selector"))]].append(labels)
    series: dict[Setting, list[Samples]] = defaultdict(list)
    for (setting, selector), own in by_selector.items():
        if not workload.is_ambiguous(own):
            samples = env.prometheus.samples(
                selectors.among(selector, own), at.timestamp() - seconds, at.timestamp()
            )
            series[setting] += [Samples(*answer) for answer in samples]
    starts = np.array([])
    if any(setting.is_timestamp for setting in series):
        processes = " or ".join(workload.own_series('__name__="process_start_time_seconds"'))
        answers = env.prometheus.range(processes, at.timestamp() - seconds, at, 30)
        latest = [value for _, value in env.prometheus.instant(processes, at)]
        starts = np.unique(np.concatenate([latest, *(answer.values for answer in answers)]))
    return [
        change
        for setting, own in series.items()
        for change in setting_changes(workload.service, setting, own, starts)
    ]


def _deploys(
    env: Env, service: str, now: Running, at: float, reach: timedelta, series_hours: int
) -> list[Deploy]:
    source, series = now.source, sum(count for _, count in now.samples)
    if source.name == "version label":
        if _is_of_an_api(env, now, at):
            return []
        if series > _MANY_SERIES:  # every pod serves the busiest route, so it shows every version
            for route, _ in env.prometheus.instant(source.busiest_route(), at):
                source = source.narrowed(route)
            series = sum(count for _, count in env.prometheus.instant(source.scraped_within(LATELY), at))
    reach = max(LEAST_REACH, min(reach, series_hours * HOUR / max(series, 1)))
    sightings, running, exact_since = _sightings(env, source, at - reach.total_seconds(), at)
    if all(len({scraped.version for scraped in ranges}) < 2 for ranges in sightings.values()):
        return []
    grace = max(_LEAST_GRACE, _GRACE_SCRAPES * _scrape_interval(env, source, at))
    return [
        Deploy(
            service=service,
            version=source.version_name(arrival.version),
            deployed_at=moment(int(arrival.at)),
            source=source.name,
            replaces=source.version_name(arrival.replaces),
            place=place(dict(where)),
        )
        for where, ranges in sightings.items()
        for arrival in arrivals(ranges, grace, {scraped.version for scraped in ranges} - running[where])
        if arrival.at >= exact_since
    ]


def _scrape_interval(env: Env, source: VersionSource, at: float) -> float:
    """By the fullest of several windows: just after a rollout, no series has lasted through the latest."""
    window = _SCRAPES_COUNTED_OVER
    answers = env.prometheus.range(source.scrapes_within(window), at - LATELY, at, window)
    return window / max((float(answer.values.max()) for answer in answers), default=1)


def _sightings(
    env: Env, source: VersionSource, start: float, at: float
) -> tuple[dict[Where, list[ScrapedRange]], dict[Where, set[Version]], float]:
    """When each version was scraped, which still run, and since when their comings and goings are exact.

    Thanos moves a range to multiples of its step, so each begins there. An instant query adds the present.
    """
    start, end = start // _LONG_STEP * _LONG_STEP, at // _LONG_STEP * _LONG_STEP
    steps = int(end - start) // _LONG_STEP
    history = env.prometheus.range(source.scraped_within(_LONG_STEP), start + _LONG_STEP, end, _LONG_STEP)
    history = [series for series in history if any(source.version(series.labels))]
    present = np.zeros((len(history), steps + 1), bool)
    for row, series in zip(present, history, strict=True):
        row[np.ceil((series.times - start) / _LONG_STEP).astype(int) - 1] = True
    differs = (present[:, 1:] != present[:, :-1]).any(axis=0)
    changing = np.flatnonzero(np.r_[differs, True] | np.r_[False, differs])
    runs = np.split(changing, np.flatnonzero(np.diff(changing) > 1) + 1)
    pieces = [
        run[first : first + _LONGEST_REREAD] for run in runs for first in range(0, len(run), _LONGEST_REREAD)
    ]
    reread = pieces[-_MOST_REREAD:]
    present[:, np.concatenate(reread)] = False

    def read_closely(piece: Sequence[int]) -> Scrapes:
        first, last = start + piece[0] * _LONG_STEP, min(start + (piece[-1] + 1) * _LONG_STEP, at)
        answer = env.prometheus.range(
            source.last_scraped(), first, last // _SHORT_STEP * _SHORT_STEP, _SHORT_STEP
        )
        return [(labels, np.unique(times).tolist()) for labels, _, times in answer]

    def read_present() -> Scrapes:
        return [(labels, [time]) for labels, time in env.prometheus.instant(source.last_scraped(), at)]

    sightings: dict[Where, list[ScrapedRange]] = defaultdict(list)
    for row, (labels, _, _) in zip(present, history, strict=True):
        bounds = start + _LONG_STEP * true_runs(row)
        sightings[source.where(labels)] += [
            ScrapedRange(first, last, source.version(labels)) for first, last in bounds
        ]
    reads: list[Callable[[], Scrapes]] = [partial(read_closely, piece.tolist()) for piece in reread]
    answers = together([*reads, read_present])
    for answer in answers:
        for labels, times in answer:
            if any(version := source.version(labels)):
                sightings[source.where(labels)] += [ScrapedRange(time, time, version) for time in times]
    running: dict[Where, set[Version]] = defaultdict(set)
    for labels, _ in answers[-1]:
        running[source.where(labels)].add(source.version(labels))
    return sightings, running, start + reread[0][0] * _LONG_STEP


def _is_of_an_api(env: Env, now: Running, at: float) -> bool:
    values = {labels.get("version", "") for labels, _ in now.samples} - {""}
    alike = len(values) > 1 and all(re.fullmatch(r"v?\d((alpha|beta)\d*)?", value) for value in values)
    return alike and bool(env.prometheus.instant(now.source.side_by_side(), at))
