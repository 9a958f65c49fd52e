"""Tell when an SLI's present is not known, although Prometheus answered."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from bot.budgets import counters
from bot.budgets.counts import Reading, read_counts, size_of
from bot.budgets.new_series import SHARED_GAP_SECONDS
from bot.clients.prometheus import Prometheus, Series, TooMuch
from bot.clients.sizes import Size
from bot.concurrency import together
from bot.env import Env
from core.budgets.counters import LONGEST_SCRAPE_SECONDS, Points, ended_while_rising, identity, was_idle
from core.budgets.history import BY_THE_MINUTE, HOUR, MINUTE, Gap, History
from core.budgets.likelihood import Floats
from core.budgets.split import Split
from core.common.model import Labels
from core.slo import promql, selectors
from core.slo.labels import RESULT_LABEL, TARGET_LABELS
from core.slo.slo import Sli, Slo, Term

_LOOK_BACK = BY_THE_MINUTE
_LATELY = 5  # buckets
_SCRAPE_JITTER_SECONDS = 5
_SAMPLED_TARGETS = 3
_MOSTLY_BAD = 0.1  # an error ratio from which failures may be good events under another name


def find_gap(env: Env, history: History, reading: Reading) -> Gap | None:
    """`reading` runs up to the present. Prometheus is asked only about what it leaves in doubt."""
    slo, now, counts = history.slo, history.now, reading.counts
    if slo.sli.formula:
        return None  # a formula says for itself what a missing series means
    if reading.missing_bucket:
        return Gap(f"The histogram has no bucket {reading.missing_bucket}; burnbot doctor says what it has.")
    prometheus = env.prometheus
    checks: list[Callable[[], Gap | None]] = []
    if slo.group:
        checks.append(partial(_ungrouped_failures, prometheus, slo, now))
    if slo.sli.total[0].counts in ("increase", "observations"):
        checks.append(partial(_all_down, prometheus, slo, reading.targets, now))

    failures = {term.selector for term in slo.sli.bad if term.sign > 0} - {
        term.selector for term in slo.sli.total if len(slo.sli.total) == 1
    }
    burning = np.nansum(counts.bad[-_LATELY:]) > slo.allowance * np.nansum(counts.total[-_LATELY:])
    mostly_bad = np.nansum(counts.bad[-_LATELY:]) > _MOSTLY_BAD * np.nansum(counts.total[-_LATELY:])
    if reading.split:
        checks.append(partial(_unscraped, env, history, reading, bool(mostly_bad)))
    if mostly_bad:
        checks.append(partial(_reclassified, env, history, reading))
    for selector in dict.fromkeys(term.selector for term in (*slo.sli.total, *slo.sli.bad)):
        silent = selector in reading.silent
        if selector in reading.separate:
            in_doubt = selector in failures or silent or bool(burning)
        else:
            in_doubt = selector in failures and silent and _may_have_failed(history, reading)
        if in_doubt:
            checks.append(partial(_vanished, prometheus, slo, selector, silent, now))
    return next(filter(None, together(checks)), None)


def has_just_gone(env: Env, slo: Slo, at: float, among: Sequence[Labels] = ()) -> bool:
    """Whether the latest scrapes have none of the SLI's events, or none `among` those with these labels.

    It may be only a restart, so it makes no verdict unknown. But until they are back, nothing is called well.
    """
    if slo.sli.formula:
        return False
    return not any(
        env.prometheus.is_exported(selectors.among(term.selector, among) if among else term.selector, at)
        for term in slo.sli.total
    )


def lacks_group_label(prometheus: Prometheus, slo: Slo, at: float) -> str | None:
    """A label in `group_by` that some of the SLI's series lack, though every series of its total has it."""
    for label in slo.group_by:
        query = promql.lacking_label(slo, label, _LOOK_BACK)
        if query and prometheus.instant(query, at):
            return label
    return None


def _ungrouped_failures(prometheus: Prometheus, slo: Slo, now: float) -> Gap | None:
    if label := lacks_group_label(prometheus, slo, now):
        return Gap(f"The failures lack the label {label}, so only the whole SLO can be judged.", since=0)
    return None


def _all_down(prometheus: Prometheus, slo: Slo, targets: Sequence[Labels], now: float) -> Gap | None:
    query = promql.up(slo.sli.total[0].selector, targets)
    if not (query and prometheus.may_be_down(query, now)):
        return None
    # One job may scrape many services, so the targets that export the SLI are the ones that count.
    known = {identity(labels, ("job", "instance")) for labels in targets}
    # A restart can fail one scrape, and `up` then stays 0 until the next.
    scrape_seconds = prometheus.sizes.of(slo.sli.total[0].selector, now).scrape_seconds
    for at in (now - scrape_seconds - _SCRAPE_JITTER_SECONDS, now):
        scraped = prometheus.instant(query, at)
        own = [up for up in scraped if identity(up.labels, ("job", "instance")) in known] or scraped
        if any(up.value for up in own):
            return None
    if not own:
        return None
    return Gap(f"Every target is down: up is 0 for {len(own)} of {len(own)}.", all_targets_down=True)


def _may_have_failed(history: History, reading: Reading) -> bool:
    if (reading.counts.bad > 0).any() or not (stored := history.counts()[0]):
        return True
    return bool(stored.bad[stored.edges[1:] > history.now - SHARED_GAP_SECONDS].any())


def _unscraped(env: Env, history: History, reading: Reading, is_failing: bool) -> Gap | None:
    """Whether a target went missing, in this reading or before it, or has only just come back."""
    slo, now, split = history.slo, history.now, reading.split or Split()
    if not split.unscraped and now - reading.counts.edges[0] < HOUR and _burnt_lately(history):
        edges = np.arange(now // MINUTE * MINUTE - HOUR, now, MINUTE)
        with suppress(TooMuch):
            split = read_counts(env, slo.sli, edges, size_of(env, slo.sli, now), now).split or split
    if split.unscraped and now - split.unscraped.since >= LONGEST_SCRAPE_SECONDS:
        reason = "is not being scraped, so its share of the events is not known"
        return Gap(f"The target {_named(split.unscraped.labels)} {reason}.", split.unscraped.since)
    # A target that keeps crashing must not look healthy each time that it is back.
    if split.returned and not is_failing and now - split.returned.since < LONGEST_SCRAPE_SECONDS:
        reason = "missed scrapes until just now, so its share of the latest events is not known"
        return Gap(f"The target {_named(split.returned.labels)} {reason}.")
    return None


def _burnt_lately(history: History) -> bool:
    if not (counts := history.counts()[0]):
        return False
    last_hour = counts.edges[1:] > history.now - HOUR
    return bool(counts.bad[last_hour].sum() > history.slo.allowance * counts.total[last_hour].sum())


def _named(labels: Labels) -> str:
    return ", ".join(f"{name}={selectors.quoted(value)}" for name, value in labels.items())


def _reclassified(env: Env, history: History, reading: Reading) -> Gap | None:
    """Whether the failures began when a running counter's label was respelled, as from "200" to "OK"."""
    if not reading.reclassified:
        sli, onset = history.slo.sli, _onset_before(history, reading.counts.edges[0])
        if size_of(env, sli, history.now).is_past_limit:  # sums do not show it, but a few targets do
            sli = _on_targets(sli, reading.targets[:_SAMPLED_TARGETS])
        elif onset is None:
            return None
        edges = reading.counts.edges if onset is None else onset
        reading = read_counts(env, sli, edges, size_of(env, sli, history.now), history.now)
    if not reading.reclassified:
        return None
    bucket, old, new = reading.reclassified
    before, after = (
        _named(dict(own.items() - other.items())) or "no label" for own, other in ((old, new), (new, old))
    )
    reason = f"On a running counter, {before} became {after}, so the SLI no longer tells good from bad."
    return Gap(reason, since=reading.counts.edges[bucket])


def _onset_before(history: History, at: float) -> Floats | None:
    """The edges of the stored buckets in which most events began to fail."""
    stored, _ = history.counts()
    if not stored or not len(healthy := np.flatnonzero(stored.bad < _MOSTLY_BAD * stored.total)):
        return None
    onset = stored.edges[healthy[-1] : healthy[-1] + 4]
    return onset if onset[0] < at else None


def _on_targets(sli: Sli, targets: Sequence[Labels]) -> Sli:
    total, bad = (tuple(counters.among(term, targets) for term in side) for side in (sli.total, sli.bad))
    return sli.replace(total=total, bad=bad)


def _vanished(prometheus: Prometheus, slo: Slo, selector: str, silent: bool, now: float) -> Gap | None:
    """A counter that is gone counts as zero if its process has restarted or been replaced, or it was idle."""
    with suppress(TooMuch):
        at = _just_after_last_sample(prometheus, selector, now) if silent else now
        if not at:
            return None
        gone = [labels for labels, _ in prometheus.instant(promql.vanished(selector, _LOOK_BACK), at)]
        if not gone:
            return None
        edges = np.linspace(at - _LOOK_BACK, at, _LOOK_BACK // MINUTE + 1)
        points = counters.counted(
            prometheus, Term(selector=selectors.among(selector, gone)), edges, Size(0, 0)
        )
        wanted = set(map(identity, gone))
        points = points.only(lambda labels: identity(labels) in wanted)
        ends = ended_while_rising(points, edges)
        if not ends:
            return None
        targets = [dict(identity(labels, TARGET_LABELS)) for labels, _ in ends]
        others = {term.selector for term in (*slo.sli.total, *slo.sli.bad) if term.counts == "increase"}
        resets = [
            series
            for other in sorted(others - {selector})
            for series in prometheus.range(promql.resets_by_target(other, targets), edges[0], at, MINUTE)
        ]
        for target, (labels, end) in zip(targets, ends, strict=True):
            beside = [series for series in resets if dict(identity(series.labels, TARGET_LABELS)) == target]
            runs_on = _ran_on(beside, end) if beside else silent and not _replaced(prometheus, target, now)
            if not runs_on or _went_with_its_route(prometheus, slo, labels, end, at):
                continue
            series = points.only(labels.__eq__)
            if not _is_sparse(prometheus, selectors.among(selector, [labels]), series, edges[0], now - end):
                return Gap(f"{selector} was rising, and is no longer exported.", since=end)
    return None


def _went_with_its_route(prometheus: Prometheus, slo: Slo, labels: Labels, end: float, at: float) -> bool:
    """Whether series that differ from it only in their result were there at its end, and are gone too."""
    route = {name: value for name, value in labels.items() if not RESULT_LABEL.fullmatch(name)}
    alike = selectors.among(slo.sli.total[0].selector, [route])
    query = promql.over("last_over_time", alike, LONGEST_SCRAPE_SECONDS)
    had_others = any(
        dict(identity(other)) != dict(identity(labels)) for other, _ in prometheus.instant(query, end)
    )
    return had_others and not prometheus.instant(query, at)


def _is_sparse(prometheus: Prometheus, selector: str, series: Points, start: float, gone_for: float) -> bool:
    """Whether it is exported only while it rises. The first time that it goes, that takes hours to believe.

    `series` has its points by the minute from `start`.
    """
    pauses = np.diff(series.bucket, prepend=-1) * MINUTE > LONGEST_SCRAPE_SECONDS
    if not pauses.any() or was_idle(series):
        return False
    if pauses[1:].any() or gone_for > _LOOK_BACK:
        return True
    return bool(counters.look_back(prometheus, partial(promql.exists, selector), start, SHARED_GAP_SECONDS))


def _just_after_last_sample(prometheus: Prometheus, selector: str, now: float) -> float | None:
    """Within two hours after it, and no later than `now`. None if it has had no sample for a week."""
    try:
        hours = prometheus.range(promql.exists(selector, HOUR), now - SHARED_GAP_SECONDS, now, HOUR)
    except TooMuch:
        return now
    return min(now, hours[0].times[-1] + HOUR) if hours else None


def _ran_on(resets: Sequence[Series], end: float) -> bool:
    """Whether a target's other counters went on past this time with no reset."""
    spans_it = any(series.times[0] < end <= series.times[-1] - LONGEST_SCRAPE_SECONDS for series in resets)
    return spans_it and not any(
        series.values[abs(series.times - end - MINUTE) <= LONGEST_SCRAPE_SECONDS].any() for series in resets
    )


def _replaced(prometheus: Prometheus, target: Labels, now: float) -> bool:
    """Whether other targets of its job are up in its place."""
    if "job" not in target:
        return False
    scraped = prometheus.instant(selectors.with_labels("up", {"job": target["job"]}), now)
    return any(up.value for up in scraped) and not any(target.items() <= up.labels.items() for up in scraped)
