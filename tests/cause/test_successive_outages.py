"""One outage after another, a minute or two apart, as on a bad day. Counts are by the minute."""

import numpy as np
import pytest

from core.budgets.counts import Breakdown, Counts
from core.budgets.lulls import find_lulls, split_at
from core.budgets.steps import resampled
from core.cause.origin import explain
from core.cause.readings import CauseReadings
from core.cause.suspect import Suspect
from core.cause.undone import is_outlived
from core.changes.change import Change
from core.changes.deploy import Deploy
from core.changes.judgement import Judgement
from core.common.model import MINUTE
from core.incidents.finding import Finding
from tests.cause.test_special_cases import START, at
from tests.watch.test_judge import SLO

REQUESTS = 560
CALM = 6  # minutes before minute 0


def deploy(version, minute, replaces):
    return Deploy(service=SLO.service, version=version, deployed_at=at(minute), replaces=replaces)


def flag(minute):
    return Change(service=SLO.service, kind="flag", name="new_slots", at=at(minute))


def counts_of(failures, calm=CALM):
    edges = START + 60.0 * np.arange(-calm, len(failures) + 1)
    bad = np.r_[np.zeros(calm), failures]
    return Counts(edges=edges, total=np.full(len(bad), REQUESTS), bad=bad)


def cause_of(failures, *log, was_bad=(), on_one_replica=False, calm=CALM):
    counts, shares = counts_of(failures, calm), (1, 0) if on_one_replica else (0.5, 0.5)
    breakdown = Breakdown(
        edges=counts.edges,
        labels=({"instance": "a"}, {"instance": "b"}),
        total=np.outer((0.5, 0.5), counts.total),
        bad=np.outer(shares, counts.bad),
    )
    readings = CauseReadings(
        at=at(len(failures)),
        counts=counts,
        breakdown=breakdown,
        deploys=tuple(change for change in log if isinstance(change, Deploy)),
        changes=tuple(change for change in log if isinstance(change, Change)),
        was_bad=tuple(
            Judgement(
                service=SLO.service, change=change, at=change.at, verdict="bad", reason="", by_versions=True
            )
            for change in was_bad
        ),
    )
    return explain(SLO, readings)


def orders(cause):
    return [
        (each.action, each.change.name) for each in cause.suspects if each.action in ("undo", "roll back")
    ]


BAD_DEPLOY, ROLLBACK = deploy("1.2.0", 0.3, "1.1.0"), deploy("1.1.0", 3.3, "1.2.0")
BAD_DAY = BAD_DEPLOY, ROLLBACK, flag(5.6), flag(8.3)
TWO_OUTAGES = [36, 53, 41, 16, 0, 2, 41, 42, 15, 0]


@pytest.mark.parametrize(("last_of_its_errors", "was_bad"), [([15, 0, 0], []), ([30, 10, 0], [flag(0.1)])])
def test_turning_back_a_flag_that_did_harm_is_never_ordered_undone(last_of_its_errors, was_bad):
    failures = [41, 42, 42, *last_of_its_errors, 200, 250]

    cause = cause_of(failures, flag(0.1), flag(3.4), was_bad=was_bad)

    assert cause.onset == at(6) and not orders(cause)


def test_a_second_flip_that_mended_nothing_is_suspected():
    assert orders(cause_of([0, 0, 0, 30, 126, 126], flag(0.9), flag(3.3))) == [("undo", "new_slots")]


@pytest.mark.parametrize(("on_one_replica", "is_firm"), [(False, True), (True, False)])
def test_a_flag_is_not_firmly_blamed_for_one_replica(on_one_replica, is_firm):
    assert cause_of([60, 126, 126], flag(0.3), on_one_replica=on_one_replica).suspect.firm == is_firm


def test_a_third_outage_has_its_own_onset_if_a_change_ended_each_of_the_others():
    cause = cause_of([*TWO_OUTAGES[:-1], 4, 21, 90], *BAD_DAY)

    assert cause.onset == at(10) and not orders(cause)


def test_one_clean_minute_before_a_deploy_parts_its_errors_from_the_last_outage():
    cause = cause_of([*TWO_OUTAGES, 21, 126, 110, 29, 0, 21, 45], *BAD_DAY, deploy("1.3.0", 15.5, "1.1.0"))

    assert (cause.onset, orders(cause)) == (at(15), [("roll back", "1.3.0")])


@pytest.mark.parametrize("stray_at", [285, 300])
def test_one_stray_failure_in_a_lull_of_thin_traffic_does_not_hide_the_new_onset(stray_at):
    seconds = np.arange(-1800, 421, 15)
    starts = seconds[:-1]
    bad = 6.0 * (((starts >= 0) & (starts < 285)) | (starts >= 315)) + (starts == stray_at)
    rounds = Counts(edges=START + seconds, total=np.full(len(bad), 24), bad=bad)
    lulls = find_lulls(rounds)
    readings = CauseReadings(
        at=at(7),
        counts=split_at(lulls, resampled(rounds, rounds.edges[::4]), rounds),
        lulls=tuple(lulls),
        deploys=(deploy("1.2.0", 0, "1.1.0"), deploy("1.1.0", 4.7, "1.2.0")),
        changes=(flag(5.25),),
    )

    cause = explain(SLO, readings)

    assert (cause.onset, orders(cause)) == (at(5.25), [("undo", "new_slots")])


def test_errors_after_a_clean_spell_do_not_clear_a_deploy_that_was_rolled_back():
    suspect = Suspect(service=SLO.service, change=BAD_DEPLOY, basis="timing", why="", replaced_at=ROLLBACK.at)

    assert not is_outlived(suspect, START, counts_of([*TWO_OUTAGES, 60, 60]))


@pytest.mark.parametrize(("minute", "was_bad"), [(3.05, []), (3.9, [BAD_DEPLOY])])
def test_timing_does_not_order_a_rollback_undone(minute, was_bad):
    log = BAD_DEPLOY, deploy("1.1.0", minute, "1.2.0")

    assert not orders(cause_of([50, 59, 58, 2, 79, 80], *log, was_bad=was_bad))


def test_nor_is_a_deploy_that_ended_an_outage_when_the_log_lacks_what_ran_before():
    log = deploy("2.0.0", 0.2, None), deploy("1.0.0", 2.5, "2.0.0")

    cause = cause_of([32, 76, 70, 1, 0, 27], *log, on_one_replica=True)

    assert not orders(cause)
    assert (cause.ruled_out[0].deploy.version, cause.ruled_out[0].why) == ("1.0.0", "It ended an outage.")


@pytest.mark.parametrize(("minute", "expected"), [(3.2, []), (3.75, [("roll back", "3.0.0")])])
def test_a_deploy_did_not_end_an_outage_that_was_over_before_it_came(minute, expected):
    log = deploy("2.0.0", 0.2, None), deploy("3.0.0", minute, "2.0.0")

    assert orders(cause_of([32, 76, 70, 0, 0, 150, 150], *log)) == expected


def test_a_deploy_late_in_a_minute_is_blamed_and_not_the_rollback_just_before_that_minute():
    log = deploy("1.2.0", -8, "1.1.0"), deploy("1.1.0", -0.3, "1.2.0"), deploy("1.3.0", 0.75, "1.1.0")

    assert orders(cause_of([30, 126, 126], *log, calm=20)) == [("roll back", "1.3.0")]


@pytest.mark.parametrize(("first", "target"), [("1.1.0", "1.1.0"), (None, None)])
def test_a_rollback_does_not_go_to_a_version_that_was_shown_to_be_bad(first, target):
    bad = deploy("1.2.0", -30, first)

    cause = cause_of([60, 126], bad, deploy("1.3.0", 0.3, "1.2.0"), was_bad=[bad])

    assert (cause.change.name, cause.suspect.roll_back_to) == ("1.3.0", target)


def test_a_version_that_was_rolled_back_stays_so_after_the_next_deploy():
    cause = cause_of([79, 265, 256, 155, 0, 0, 6], BAD_DEPLOY, ROLLBACK, deploy("1.3.0", 6.5, "1.1.0"))

    assert ("roll back", "1.2.0") not in orders(cause)


@pytest.mark.parametrize(
    ("failures", "onset"),
    [
        pytest.param([9, 44, 43, 16, 0, 0, 26], 6, id="outages fill a short history"),
        pytest.param([61, 287, 189, 0, 0, 5, 17], 5, id="far smaller than the first"),
        pytest.param([392, 378, 0, 0, 85, 121, 85, 1, 12, 60], 8, id="each smaller than the last"),
        pytest.param([52, 49, 11, 0, 49], 4, id="one clean minute"),
        pytest.param([13, 108, 62, *[0] * 14, 90, 122], 17, id="alike, with no change to link them"),
    ],
)
def test_errors_after_a_clean_spell_have_their_own_onset(failures, onset):
    assert abs(cause_of(failures, calm=2).onset - at(onset)) <= MINUTE


def test_a_small_second_outage_blames_its_own_deploy():
    cause = cause_of([61, 287, 189, 0, 0, 5, 17], BAD_DEPLOY, deploy("1.3.0", 5.5, "1.2.0"), calm=3)

    assert orders(cause) == [("roll back", "1.3.0")]


def test_errors_that_come_back_under_the_same_deploy_are_still_its_own():
    cause = cause_of([50, 59, 58, 0, 0, 0, 55, 60], BAD_DEPLOY)

    assert (cause.onset, orders(cause)) == (at(0), [("roll back", "1.2.0")])


@pytest.mark.parametrize(
    "failures",
    [
        pytest.param([*[0] * 7, 28, 30, 27, *[0] * 7, 29, 28], id="first seen once the rollout was done"),
        pytest.param([*[0] * 7, 110, 112, *[0] * 7, 111, 110, *[0] * 7, 17], id="a third burst just begun"),
        pytest.param([*[0] * 6, *range(0, 60, 4), 0, 0, *range(0, 60, 4)], id="a leak that a restart eases"),
    ],
)
def test_a_deploy_that_is_slow_to_fail_keeps_the_blame_when_its_errors_come_back(failures):
    assert orders(cause_of(failures, BAD_DEPLOY, calm=120)) == [("roll back", "1.2.0")]


@pytest.mark.parametrize(
    ("failures", "earlier_at"),
    [
        pytest.param([45, 45, 0, 0, 112, 112], -5000, id="a blip on a version that had lasted"),
        pytest.param([0, 0, 45, 0, 200, 200], -30, id="the errors of its own restart"),
    ],
)
def test_a_deploy_is_no_remedy_for_errors_that_the_version_before_did_not_bring(failures, earlier_at):
    cause = cause_of(failures, deploy("1.1.0", earlier_at, None), deploy("1.2.0", 2.1, "1.1.0"), calm=120)

    assert orders(cause) == [("roll back", "1.2.0")]


@pytest.mark.parametrize("seed", range(10))
def test_errors_that_have_come_in_clumps_for_hours_blame_no_deploy(seed):
    bad = 8.0 * np.random.default_rng(seed).poisson(0.04, (2, 124))
    bad[0, -3] = 8
    edges, total = START + 60.0 * np.arange(-120, 5), np.full(bad.shape, REQUESTS / 2)
    readings = CauseReadings(
        at=at(4),
        counts=Counts(edges=edges, total=total.sum(axis=0), bad=bad.sum(axis=0)),
        breakdown=Breakdown(edges=edges, labels=({"pod": "a"}, {"pod": "b"}), total=total, bad=bad),
        deploys=(BAD_DEPLOY,),
    )

    assert not orders(explain(SLO, readings))


@pytest.mark.parametrize(
    ("source", "minute", "ran_cleanly"),
    [("build info", -1.3, True), ("build info", -0.3, False), ("reported", -1.3, False)],
)
def test_a_version_that_was_seen_running_through_a_clean_minute_ran_cleanly(source, minute, ran_cleanly):
    cause = cause_of([61, 287], deploy("1.2.0", minute, "1.1.0").replace(source=source))

    assert cause.suspect.ran_cleanly == ran_cleanly


@pytest.mark.parametrize(("onset", "stands"), [(1, True), (5, False)])
def test_an_order_does_not_stand_over_a_later_outage(onset, stands):
    ordered = Finding(origin="shop", onset=at(0), change="1.2.0", firm=True)

    assert Finding(origin="shop", onset=at(onset)).says_less_than(ordered) == stands


@pytest.mark.parametrize("seed", range(40))
def test_the_cause_is_that_of_the_last_outage_whatever_came_before(seed):
    random = np.random.default_rng(seed)
    routes, bad = ({"route": "/a"}, {"route": "/b"}, {"route": "/c"}), []
    for route in np.eye(len(routes)):
        bad += [*random.poisson(0.03, (random.integers(2, 6), len(routes)))]
        onset = len(bad)
        bad += [*np.outer(random.binomial(REQUESTS, random.uniform(0.04, 1), random.integers(1, 5)), route)]
    edges, bad = START + 60.0 * np.arange(len(bad) + 1), np.transpose(bad)
    total = np.full(bad.shape, REQUESTS)
    readings = CauseReadings(
        at=at(len(edges) - 1),
        counts=Counts(edges=edges, total=total.sum(axis=0), bad=bad.sum(axis=0)),
        breakdown=Breakdown(edges=edges, labels=routes, total=total, bad=bad),
    )

    cause = explain(SLO, readings)

    assert (cause.onset, cause.culprit.slices) == (at(onset), routes[-1:])


@pytest.mark.parametrize(("failing", "is_back"), [({"route": "/zones"}, True), ({}, False)])
def test_trouble_is_back_after_a_rollback_only_if_the_same_traffic_fails(failing, is_back):
    rolled_back = Finding(origin="shop", change="1.2.0", undone=True, slice={"route": "/zones"})

    assert Finding(origin="shop", slice=failing).is_like(rolled_back) == is_back
