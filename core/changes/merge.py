"""One history from several sources, in which a deploy that was seen twice appears once."""

import re
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import TypeVar, get_args
from urllib.parse import quote

from core.changes.change import RESTART, AnyChange, Change, time_of
from core.changes.deploy import FROM_GITHUB, REPORTED, Deploy, Source
from core.changes.settings import RELOAD
from core.changes.workload import reached
from core.common.model import HOUR, MINUTE, Labels

C = TypeVar("C", bound=AnyChange)
_REPEAT = 10 * MINUTE  # within this, one source is repeating itself
_SAME_NAME = 6 * HOUR  # within this, two sources that give one version mean one deploy
_OTHER_NAME = 10 * MINUTE  # and within this, two that name it differently, as by tag and by commit
_LATE_REPORT = 8 * MINUTE
_SAME_CHANGE = 2 * MINUTE


def merge_log(log: Sequence[AnyChange]) -> list[AnyChange]:
    """Oldest first. What Prometheus shows of a change that is known already is left out."""
    merged: list[AnyChange] = [*merge(change for change in log if isinstance(change, Deploy))]
    others = sorted({change for change in log if isinstance(change, Change)}, key=time_of)
    merged += [change for change in others if change.source == "reported"]
    merged.sort(key=time_of)
    paired: set[tuple[AnyChange, str]] = set()
    noticed = [change for change in others if change.source != "reported"]
    for change in sorted(noticed, key=lambda change: change.source == RELOAD):
        reach = _OTHER_NAME if change.kind == RESTART else _SAME_CHANGE
        near = _near(merged, change.at, reach)
        echoed = [known for known in near if _is_echo(change, known) and (known, change.source) not in paired]
        if not echoed:
            insort(merged, change, key=time_of)
        elif change.kind == "flag":  # the gauge's next move is the flag's reversal
            paired.add((echoed[0], change.source))
    return merged


def _is_echo(noticed: Change, known: AnyChange) -> bool:
    if noticed.source == RELOAD:  # a reload is how some other change arrives
        return known.source != RELOAD or abs(known.at - noticed.at) < _SAME_CHANGE / 4
    if noticed.kind == RESTART:
        return isinstance(known, Deploy) or known.name == noticed.name
    if noticed.kind == "flag":
        return known.source == "reported" and known.name.lower() == noticed.name.lower()
    return known.source == "reported" and known.kind == noticed.kind


def merge(deploys: Iterable[Deploy]) -> list[Deploy]:
    """Oldest first, each with the version that it replaced."""
    deploys = sorted(deploys, key=time_of)
    history: list[Deploy] = []
    for source in get_args(Source):
        history = _joined(history, _without_repeats(deploy for deploy in deploys if deploy.source == source))
    if any(deploy.source not in FROM_GITHUB for deploy in history):
        # Metrics or a pipeline tell of this service's deploys, and would have told of these.
        history = [deploy for deploy in history if deploy.is_confirmed]
    before = None
    for index, deploy in enumerate(history):
        if before and not deploy.replaces:
            again = same_version(before.version, deploy.version)
            # Nobody should be told to roll back to a version whose deploy failed.
            skipped = before.failed and not same_version(before.replaces or "", deploy.version)
            history[index] = deploy.replace(replaces=before.replaces if again or skipped else before.version)
        before = history[index]
    return history


def in_place(log: Sequence[AnyChange], place: Labels) -> list[AnyChange]:
    """Without the deploys that went to another namespace, cluster or the like."""
    noticed = [change for change in log if isinstance(change, Deploy) and change.source not in REPORTED]
    noticed.sort(key=time_of)

    def went_here(deploy: Deploy) -> bool:
        if deploy.place or deploy.source not in REPORTED:
            return reached(deploy, place)
        # A report that names no place is about wherever its version was seen to arrive.
        arrivals = [
            other
            for other in _near(noticed, deploy.at, _OTHER_NAME)
            if same_version(other.version, deploy.version)
        ]
        return not arrivals or any(reached(other, place) for other in arrivals)

    return [change for change in log if not isinstance(change, Deploy) or went_here(change)]


def _near(log: Sequence[C], at: datetime, reach: timedelta) -> Sequence[C]:
    return log[bisect_left(log, at - reach, key=time_of) : bisect_right(log, at + reach, key=time_of)]


def with_diff(deploy: Deploy, repo_url: str) -> Deploy:
    """Only a tag or a commit is something that GitHub can compare."""
    if not (deploy.replaces and shape(deploy.replaces) and shape(deploy.version)):
        return deploy
    return deploy.replace(diff_url=f"{repo_url}/compare/{quote(deploy.replaces)}...{quote(deploy.version)}")


def same_version(version: str, other: str) -> bool:
    """v2.41.0 is 2.41.0, 2.41.0+9f3c and the image shop:2.41.0, and a commit may be shortened."""
    short, long = sorted((_tag(name).lower().removeprefix("v") for name in (version, other)), key=len)
    alike = short in (long, long.partition("+")[0]) or (shape(short) == "commit" and long.startswith(short))
    return bool(version and other) and alike


def _tag(version: str) -> str:
    is_a_time = re.search(r"(?<!\d)\d\d:\d\d(?![\d.])", version)
    return version if is_a_time else version.rpartition(":")[2]


def shape(version: str) -> str | None:
    if re.fullmatch(r"v?[0-9]+(\.[0-9]+)+([-+][\w.+-]+)?|v[0-9]+", version):
        return "release"
    return "commit" if re.fullmatch("[0-9a-f]{7,40}", version) else None


def _without_repeats(deploys: Iterable[Deploy]) -> list[Deploy]:
    kept: list[Deploy] = []
    for deploy in deploys:
        last = kept[-1] if kept else None
        if last and last.version == deploy.version and deploy.deployed_at - last.deployed_at <= _REPEAT:
            kept[-1] = _filled(last, deploy)
        else:
            kept.append(deploy)
    return kept


def _joined(trusted: list[Deploy], others: list[Deploy]) -> list[Deploy]:
    """Pair them off, by name and then by time. Each trusted deploy stands for at most one other."""
    if not (trusted and others):
        return trusted or others
    joined, paired = list(trusted), set()

    def during(start: datetime, end: datetime) -> range:
        return range(bisect_left(trusted, start, key=time_of), bisect_right(trusted, end, key=time_of))

    def is_return(index: int, other: Deploy) -> bool:
        """Whether `other` brings a version back, after the one that it replaces had followed it."""
        replaced = other.replaces or ""
        later = [trusted[after] for after in during(trusted[index].at, other.at) if after > index]
        later += [deploy for deploy in seen if trusted[index].at < deploy.at < other.at]
        return any(same_version(deploy.version, replaced) for deploy in later)

    seen = others
    for is_alike, reach in ((same_version, _SAME_NAME), (_could_be_aliases, _OTHER_NAME)):
        pairs = sorted(
            (abs(trusted[index].at - other.at), index, other_index)
            for other_index, other in enumerate(others)
            for index in during(other.at - reach, other.at + reach)
            if is_alike(trusted[index].version, other.version) and not is_return(index, other)
        )
        taken = set()
        for _, index, other_index in pairs:
            if index not in paired and other_index not in taken:
                paired.add(index)
                taken.add(other_index)
                joined[index] = _filled(trusted[index], others[other_index])
        others = [other for other_index, other in enumerate(others) if other_index not in taken]
    return sorted(joined + others, key=time_of)


def _could_be_aliases(version: str, other: str) -> bool:
    return not shape(version) or shape(version) != shape(other)


def _filled(deploy: Deploy, other: Deploy) -> Deploy:
    # A pipeline may report when its rollout ends, long after the new version began to fail.
    late = deploy.deployed_at - other.deployed_at > _LATE_REPORT
    named_alike = same_version(deploy.version, other.version)
    return deploy.replace(
        deployed_at=other.deployed_at if late and named_alike else deploy.deployed_at,
        author=deploy.author or other.author,
        url=deploy.url or other.url,
        failed=deploy.failed if other.failed is None else other.failed,
        replaces=deploy.replaces or (other.replaces if named_alike else None),
    )
