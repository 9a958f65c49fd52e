"""What one service's own errors show: the onset, then the slices, then the deploy."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from core.budgets.counts import Breakdown, Counts
from core.budgets.likelihood import ratio
from core.cause.cause import Cause, LaterFault, Slice
from core.cause.comparison import Anomaly
from core.cause.curve import draw_curve
from core.cause.deploy import blame_deploy
from core.cause.locate import Located, locate
from core.cause.onset import Onset, find_onset
from core.cause.readings import CauseReadings
from core.cause.slices import SETTINGS, Settings
from core.cause.traffic import Traffic
from core.changes.merge import same_version
from core.common.model import Labels, moment

# These say how a request was made, and not what was asked for or where. Alone, they send nobody anywhere.
_VAGUE_LABEL = re.compile(r"grpc_type|.*(scheme|protocol|flavor).*|otel_scope_.*")
_HTTP_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_NOW = 300  # the seconds that count as the present
_MOST_STATUSES = 3
_RARE_STATUS = 0.05  # of the commonest status's excess


def find_cause(readings: CauseReadings, settings: Settings = SETTINGS) -> Cause:
    counts, breakdown, deploys = readings.counts, readings.breakdown, readings.deploys or ()
    if counts is None:
        raise ValueError("A cause needs counts.")
    rise = find_onset(counts)
    whole = Breakdown(edges=counts.edges, labels=({},), total=counts.total[None], bad=counts.bad[None])
    searched = breakdown if breakdown and breakdown.labels else whole
    located = _locate(searched, rise, settings)

    onset, anomaly = located.onset, _anomaly(located)
    suspect, ruled_out = blame_deploy(anomaly, deploys)
    later = None
    for part, own in _later_faults(located, anomaly) if deploys else ():
        blamed, others = blame_deploy(own, deploys)
        if blamed and own.onset:
            later = LaterFault(slice=part, onset=moment(own.onset.at), suspect=blamed)
            if later.leads and not suspect:
                suspect, ruled_out, onset = blamed, others, own.onset
            break

    statuses = _statuses(searched, located)
    located = _where_to_look(searched, located, rise, settings)
    located = replace(located, slices=tuple(sorted(located.slices, key=partial(_is_over, _anomaly(located)))))
    slices = _without_version(located, suspect.change.name) if suspect and suspect.change else located.slices
    return Cause(
        onset=moment(onset.at) if onset else None,
        gradual=bool(onset and onset.gradual),
        failed=failed_since(counts, onset.at if onset else counts.edges[0]),
        slices=() if searched is whole else slices,
        statuses=statuses,
        suspects=(suspect,) if suspect else (),
        ruled_out=ruled_out,
        later=later,
        deploys_known=readings.deploys is not None,
        label_by_label=searched.label_by_label,
        curve=draw_curve(
            located.traffic, located.rows if slices else ~located.rows, onset.at if onset else None
        ),
    )


def _locate(breakdown: Breakdown, rise: Onset | None, settings: Settings) -> Located:
    results = (locate(traffic, rise, settings) for traffic in Traffic.views(breakdown))
    return max(results, key=lambda located: located.fit)


def _anomaly(located: Located) -> Anomaly:
    """What a deploy must explain. With no slice it has no onset: only the mix of traffic changed."""
    slices = [part.labels for part in located.slices]
    onset = located.onset if slices else None
    return Anomaly(located.traffic, slices or [{}], located.normal, located.dispersion, onset)


def _where_to_look(breakdown: Breakdown, located: Located, rise: Onset | None, settings: Settings) -> Located:
    """Search again without each label that names a slice by a missing value, or by the method alone."""
    while located.slices and (useless := _useless(located.slices[0].labels)):
        labels = (
            {name: value for name, value in row.items() if name not in useless} for row in breakdown.labels
        )
        breakdown = breakdown.replace(labels=tuple(labels))
        located = _locate(breakdown, rise, settings)
    return replace(located, slices=tuple(part for part in located.slices if not _useless(part.labels)))


def _useless(labels: Labels) -> set[str]:
    if all(_VAGUE_LABEL.fullmatch(name) or value.upper() in _HTTP_METHODS for name, value in labels.items()):
        return set(labels)
    return {name for name, value in labels.items() if not value}


def _later_faults(located: Located, anomaly: Anomaly) -> Iterator[tuple[Slice, Anomaly]]:
    """Each slice that began on top of trouble elsewhere, as an anomaly of its own."""
    if len(located.slices) < 2 or not anomaly.onset:
        return
    for part in located.slices:
        own = find_onset(located.traffic.counts(located.traffic.table.rows(part.labels)))
        if own and own.at > anomaly.onset.at:
            yield part, replace(anomaly, slices=[part.labels], onset=own)


def _is_over(anomaly: Anomaly, part: Slice) -> bool:
    """A fault can move, and people should be sent to where it is now."""
    rows, ends = anomaly.traffic.table.rows(part.labels), anomaly.traffic.ends
    since = anomaly.events(rows, ends > (anomaly.onset.at if anomaly.onset else 0))
    return anomaly.events(rows, ends > ends[-1] - _NOW).spared(since.rate)


def failed_since(counts: Counts, since: float) -> float:
    """A bucket that the onset falls in counts whole: it is the errors in it that put the onset there."""
    return float(np.nansum(counts.bad[counts.edges[1:] > since]))


def _without_version(located: Located, version: str) -> tuple[Slice, ...]:
    """Once the guilty version serves everything, naming the deploy says all that its label would."""
    traffic = located.traffic
    serving = traffic.total @ (traffic.ends > traffic.edges[-1] - _NOW) > 0

    def says_nothing(label: str, value: str) -> bool:
        return same_version(value, version) and not serving @ ~traffic.table.rows({label: value})

    return tuple(
        part.replace(labels={k: v for k, v in part.labels.items() if not says_nothing(k, v)})
        for part in located.slices
    )


def _statuses(breakdown: Breakdown, located: Located) -> tuple[str, ...]:
    """The ways of failing that rose, most excess errors first."""
    if not any(breakdown.statuses):
        return ()
    traffic, rows = located.traffic, located.rows if located.slices else ~located.rows
    since = traffic.ends > (located.onset.at if located.onset and located.slices else 0)
    names, status = np.unique(breakdown.statuses, return_inverse=True)
    bad = np.nan_to_num(breakdown.bad) * traffic.includes(rows)[:, None]
    now, before = np.bincount(status, bad @ since), np.bincount(status, bad @ ~since)
    # The failures that are normal are taken to come in the mix of statuses that they had before.
    excess = now - (rows * located.normal) @ traffic.total @ since * ratio(before, before.sum())
    ranked = np.argsort(-excess, kind="stable")[:_MOST_STATUSES]
    return tuple(
        str(names[i]) for i in ranked if names[i] and excess[i] > max(0, excess.max() * _RARE_STATUS)
    )
