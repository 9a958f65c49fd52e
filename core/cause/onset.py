"""When the present episode of errors began."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from core.budgets.counts import Counts
from core.budgets.levels import LEAST_CHANGE, Buckets, Level, usual
from core.budgets.likelihood import fit, ratio

# In seconds.
RECENT = 3600  # trouble that ended longer ago than this is not the present trouble
_LULL = 20 * 60  # errors that come back within this may be flapping, and then keep their onset
_GRADUAL = 12 * 60  # a quicker rise is a rollout or a step
_FINEST_BUCKET = 60
_LEAST_CLIMB_SEARCH = 1800  # how far before a step the foot of a climb is looked for, at least

_LONGER_LULL = 1.5  # times the longest lull so far, after which flapping has stopped
_FAR_LONGER = 4  # times as long
_RIPPLE_OF_PEAK = 0.05  # a level this low beside a recent peak, and
_RIPPLE_OF_NORMAL = 10  # under this many times normal, is the tail of that peak
# How high an earlier level must be to belong with later ones, as a share of their height above normal.
_FLAP_HEIGHT = 0.4
_BRIEF_STEP_HEIGHT = 0.08
_LASTING_STEP_HEIGHT = 0.5

_STARTS_NEAR_STEP = 12  # a climb's start is tried at so many buckets near the step, and
_STARTS_ELSEWHERE = 24  # at about so many spread over the rest
_CLIMB_MARGIN = 3  # a log-likelihood ratio, by which a climb must beat every step
_CLEARLY_MISSING = 6  # failures
_SEEN_SHARE = 0.2  # of the failures that a climb's foot predicts
# The shapes of a rise: the share of the time since that it took, and its power. A leak gathers speed.
_CLIMBS = ((0, 1), (0.05, 1), (0.12, 1), (0.25, 1), (0.5, 1), (1, 1), (1, 2))


@dataclass(frozen=True)
class Onset:
    at: float
    raised: tuple[Level, ...]  # the periods since then in which errors were up, oldest first
    gradual: bool = False
    blur: float = 0  # how far off it may be, when the buckets around it are wide
    flapping: bool = False  # errors have come and gone before, so a lull as short as this is no recovery
    lag: float = 0  # how far into its first bucket the errors began, going by how few that one has


def find_onset(counts: Counts, normal: float | None = None) -> Onset | None:
    """None if errors have been no lower than this for as long as there is data."""
    buckets = Buckets.of(counts)
    levels = buckets.levels()
    latest = _latest_rise(levels, normal)
    if latest is None:
        return None
    raised = _reach_back(levels[: latest + 1], usual(levels[:latest]) if normal is None else normal)
    lulls = [later.start - earlier.end for earlier, later in pairwise(raised) if later.start > earlier.end]
    came_back = lulls and raised[0].ratio > raised[-1].ratio / 2
    ramp = None if came_back else _ramp_start(buckets, raised[0].start, raised[-1].end)
    at = float(min(raised[0].start, ramp or np.inf))
    first = int(np.searchsorted(buckets.starts, at))
    width = float((buckets.ends - buckets.starts)[max(0, first - 1) : first + 1].max())
    flapping = len(lulls) > 1 and levels[-1].end - raised[-1].end <= _LONGER_LULL * max(lulls)
    blur = width if width > _FINEST_BUCKET else 0
    return Onset(
        at, tuple(raised), ramp is not None, blur, flapping, 0 if blur or ramp else _lag(buckets, first)
    )


def _lag(buckets: Buckets, first: int) -> float:
    ratios = ratio(buckets.bad, buckets.total)[first : first + 2]
    clean_share = 1 - ratio(ratios[0], ratios.max()) if len(ratios) > 1 else 0
    return float(clean_share and clean_share * (buckets.ends[first] - buckets.starts[first]))


def _latest_rise(levels: list[Level], known: float | None) -> int | None:
    """The last recent level that is above normal, and no mere ripple after a far higher one."""
    recent = [i for i in range(1, len(levels)) if levels[i].end > levels[-1].end - RECENT]
    for i in reversed(recent):
        normal = usual(levels[:i]) if known is None else known
        peak = max(levels[j].ratio for j in recent)
        ripple = (
            levels[i].ratio - normal < _RIPPLE_OF_PEAK * (peak - normal)
            and levels[i].ratio < _RIPPLE_OF_NORMAL * normal
        )
        if levels[i].ratio > normal * LEAST_CHANGE and not ripple:
            return i
    return None


def _reach_back(levels: list[Level], normal: float) -> list[Level]:
    """The levels that belong with the last: the steps that led up to it, and its earlier flaps."""
    raised, first = [levels[-1]], len(levels) - 1
    for index in range(len(levels) - 2, 0, -1):
        level, adjacent = levels[index], index == first - 1
        lull = 0 if adjacent else raised[0].start - level.end
        steady = (
            len(raised) == len(levels) - first
            and raised[-1].end - raised[0].start > _FAR_LONGER * level.seconds
        )
        if lull > (_LULL / 2 if steady else _LULL):  # a blip well before steady trouble is not its beginning
            break
        mean = sum(later.bad for later in levels[first:]) / sum(later.total for later in levels[first:])
        height = level.ratio - normal
        comparable = height > _FLAP_HEIGHT * (mean - normal)
        # A low level that had held for far longer is an older matter, and by now the normal.
        brief = level.seconds < max(_FAR_LONGER * (raised[-1].end - raised[0].start), _GRADUAL)
        least = _BRIEF_STEP_HEIGHT if brief else _LASTING_STEP_HEIGHT
        leads_up = adjacent and height > least * (raised[0].ratio - normal)
        if (comparable or leads_up) and level.ratio > normal * LEAST_CHANGE:
            raised.insert(0, level)
            first = index
    return raised


def _ramp_start(buckets: Buckets, step: float, end: float) -> float | None:
    """Where a climb begins, if one fits clearly better than any step."""
    reach = max(end - step, _LEAST_CLIMB_SEARCH)
    near = (buckets.ends > step - 2 * reach) & (buckets.ends <= end)
    starts, ends, bad, total = (
        column[near] for column in (buckets.starts, buckets.ends, buckets.bad, buckets.total)
    )
    options = starts[(starts >= step - reach) & (starts <= step + (end - step) / 2)][1:]
    if end - step < _GRADUAL / 2 or not len(options):
        return None
    closest = options[np.argsort(abs(options - step))[:_STARTS_NEAR_STEP]]
    begins = np.union1d(closest, options[:: 1 + len(options) // _STARTS_ELSEWHERE])[:, None, None]
    lengths = np.maximum(1, (end - begins) * np.array(_CLIMBS)[:, :1])
    climbed = np.clip(((starts + ends) / 2 - begins) / lengths, 0, 1) ** np.array(_CLIMBS)[:, 1:]
    baseline = climbed == 0
    normal = ratio(baseline @ bad + 0.5, baseline @ total + 1)  # half a failure, so that normal is never 0
    rise = np.maximum(0, ratio(bad.sum() - normal * total.sum(), climbed @ total))
    fits = fit(bad, total, normal[..., None] + rise[..., None] * climbed).sum(axis=-1)
    slow = lengths[..., 0] > _GRADUAL
    if not slow.any() or fits[slow].max() < fits[~slow].max() + _CLIMB_MARGIN * buckets.dispersion:
        return None
    best = np.unravel_index(np.where(slow, fits, -np.inf).argmax(), fits.shape)
    # A line through a staircase, as of a fault that reaches region after region, starts before any errors.
    foot = ~baseline[best] & (starts < step)
    claimed, seen = (rise[best] * climbed[best] * total) @ foot, (bad - normal[best] * total) @ foot
    if claimed > _CLEARLY_MISSING * buckets.dispersion and seen < claimed * _SEEN_SHARE:
        return None
    return float(begins[best[0], 0, 0])
