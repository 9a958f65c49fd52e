"""From when each version was scraped, to which versions were deployed."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from core.changes.version_sources import Version

_STAGGER = 120  # seconds within which targets that were there all along are first scraped
_SHORTEST_GAP = 90  # a shorter one is a restart
_LONGEST_GAP = 1800  # a longer one may be a service that was scaled to zero
_REMOVED = 3600  # a version that is away for longer was removed, and did not only miss some scrapes


class ScrapedRange(NamedTuple):
    """A time during which a version was being scraped."""

    start: float
    end: float
    version: Version


class Arrival(NamedTuple):
    at: float
    version: str
    replaces: str


def arrivals(
    sightings: Iterable[ScrapedRange], grace: float, gone: Collection[Version] = ()
) -> list[Arrival]:
    """`grace` is the longest time between two scrapes of a version that keeps running.

    The versions in `gone` have no series left, as staleness markers show at the next scrape.
    """
    deployed, ranges = [], _joined(sorted(sightings), grace)
    for first_seen, old, new in _successions(ranges, grace, gone):
        at = _start_of_gap(first_seen, ranges, grace)
        # A label that comes or goes is a change of instrumentation; one that changes is a new build.
        changed = [
            (after, before) for before, after in zip(old, new, strict=True) if "" != before != after != ""
        ]
        deployed += [Arrival(at, *values) for values in changed[:1]]
    return deployed


def _start_of_gap(first_seen: float, ranges: Sequence[ScrapedRange], grace: float) -> float:
    """Failures that nobody scraped are counted from the start of that gap, so a deploy in it is dated so too.

    Otherwise it would seem to have come after the errors that it caused.
    """
    last_seen = max((min(other.end, first_seen) for other in ranges if other.start < first_seen), default=0)
    return (
        last_seen + 1
        if max(_SHORTEST_GAP, 2 * grace) < first_seen - last_seen <= _LONGEST_GAP
        else first_seen
    )


def _joined(sightings: Sequence[ScrapedRange], grace: float) -> list[ScrapedRange]:
    """A version was away only if another was scraped meanwhile. A gap in all scrapes shows nothing."""
    ranges: list[ScrapedRange] = []
    latest: dict[Version, int] = {}
    for start, end, version in sightings:
        if version in latest:
            last = ranges[latest[version]]
            others = (ranges[index] for other, index in latest.items() if other != version)
            was_away = start - last.end > grace and any(
                other.start < start - grace / 2 and other.end > last.end + grace / 2 for other in others
            )
            if not was_away:
                ranges[latest[version]] = last._replace(end=max(last.end, end))
                continue
        latest[version] = len(ranges)
        ranges.append(ScrapedRange(start, end, version))
    return ranges


def _successions(
    ranges: Sequence[ScrapedRange], grace: float, gone: Collection[Version]
) -> Iterator[tuple[float, Version, Version]]:
    """Each time that another version becomes the newest: it arrives, comes back, or outlasts a canary."""
    if not ranges:
        return
    first, last = ranges[0].start, max(scraped.end for scraped in ranges)
    events = [(scraped.start, False, scraped) for scraped in ranges]
    events += [(scraped.end, True, scraped) for scraped in ranges if scraped.end < last - grace]
    arrived: dict[Version, float] = {}
    latest: dict[Version, ScrapedRange] = {}
    withdrawn: set[Version] = set()
    for time, is_end, scraped in sorted(events):
        version = scraped.version
        newest = max(latest, key=lambda known: (arrived[known], latest[known].end), default=None)
        if is_end:
            older = [
                known for known in latest if latest[known].end > time and arrived[known] < arrived[version]
            ]
            has_successor = any(time < other.start <= time + grace for other in ranges)
            if version == newest and older and not has_successor:
                remaining = max(older, key=arrived.__getitem__)
                arrived[remaining] = time
                withdrawn.add(version)
                yield time, version, remaining
            continue
        if newest is None or time - first <= grace:
            is_deploy = False
        else:
            gone_if_before = last if newest in gone else last - grace
            is_replacing = latest[newest].end < min(time + _REMOVED, gone_if_before)
            if version in latest:
                is_rollback = is_replacing and arrived[version] < arrived[newest]
                is_deploy = is_rollback or version in withdrawn or time - latest[version].end >= _REMOVED
            else:
                is_deploy = is_replacing or time - first > _STAGGER
        latest[version] = scraped
        arrived.setdefault(version, first)
        if newest and is_deploy:
            arrived[version] = time
            withdrawn.discard(version)
            yield time, newest, version
