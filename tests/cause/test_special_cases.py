"""Each rule of the search that is there for one kind of incident, with that incident."""

import numpy as np
import pytest

from core.budgets.counts import Breakdown, Counts
from core.cause.bursts import find_bursts
from core.cause.calls.period import Period
from core.cause.calls.readings import ServiceReadings
from core.cause.calls.resources import resource_signs, was_all_down
from core.cause.explain import find_cause
from core.cause.onset import find_onset
from core.cause.readings import CauseReadings
from core.cause.suspect import Suspect
from core.cause.undone import is_outlived
from core.changes.change import Change
from core.changes.deploy import Deploy
from core.common.model import moment

START = 1_790_000_000 // 3600 * 3600
MINUTES = np.arange(120)
EDGES = START + 60.0 * np.arange(len(MINUTES) + 1)


def at(minute):
    return moment(START + 60 * minute)


def between(first, last=np.inf):
    return (first <= MINUTES) & (last > MINUTES)


def cause_of(*rows, deploys=None):
    """A row is its labels, its requests a minute and its error ratio. `deploys` are {version: minute}."""
    total = np.array([requests + 0.0 * MINUTES for _, requests, _ in rows])
    bad = np.round(total * [ratio + 0.0 * MINUTES for _, _, ratio in rows])
    log = [
        Deploy(service="shop", version=name, deployed_at=at(minute))
        for name, minute in (deploys or {}).items()
    ]
    return find_cause(
        CauseReadings(
            at=at(len(MINUTES)),
            counts=Counts(edges=EDGES, total=total.sum(axis=0), bad=bad.sum(axis=0)),
            breakdown=Breakdown(edges=EDGES, labels=tuple(row[0] for row in rows), total=total, bad=bad),
            deploys=tuple(log),
        )
    )


def slices(cause):
    return [part.labels for part in cause.slices]


def test_a_burst_on_the_old_version_early_in_a_climb_does_not_clear_the_new_one():
    cause = cause_of(
        ({"version": "1.0.0"}, 5000 * between(0, 65), 0.001 * between(62, 65)),
        ({"version": "1.1.0"}, 5000 * between(60), 0.2 * np.clip((MINUTES - 60) / 60, 0, 1) ** 2 + 0.001),
        deploys={"1.0.0": -500, "1.1.0": 60},
    )
    assert cause.deploy.version == "1.1.0"


def test_a_ripple_after_an_outage_is_not_the_present_trouble():
    ratios = 0.0002 + 0.3 * between(70, 80) + 0.001 * between(110)
    onset = find_onset(Counts(edges=EDGES, total=np.full(120, 10**6), bad=ratios * 10**6))
    assert moment(onset.at) == at(70)


def test_the_version_of_an_api_is_not_a_release():
    rows = [({"api": api}, 1000, 0.2 * between(100)) for api in ("v1", "v2")]
    assert cause_of(*rows, deploys={"v2": -500, "v3": 99}).deploy.version == "v3"


def test_a_shard_is_not_the_release_with_its_number():
    rows = [({"shard": shard}, 1000, 0.2 * between(100) * (shard == "2")) for shard in "123"]
    assert cause_of(*rows, deploys={"2": -500}).deploy is None


@pytest.mark.parametrize(("label", "blamed"), [("route", True), ("region", False)])
def test_a_fault_in_one_place_must_follow_a_deploy_more_closely(label, blamed):
    rows = ({label: "a"}, 1000, 0.2 * between(100)), ({label: "b"}, 1000, 0)
    assert bool(cause_of(*rows, deploys={"1.1.0": 91}).deploy) == blamed


@pytest.mark.parametrize(("idle", "blamed"), [(True, True), (False, False)])
def test_a_deploy_has_not_run_well_while_the_failing_route_was_idle(idle, blamed):
    requests = 1000 * ~(between(60, 100) & idle)
    rows = ({"route": "/export"}, requests, 0.2 * between(100)), ({"route": "/"}, 1000, 0)
    assert bool(cause_of(*rows, deploys={"1.1.0": 60}).deploy) == blamed


@pytest.mark.parametrize(("minute", "blamed"), [(101, True), (103, False)])
def test_a_deploy_that_came_after_the_errors_is_not_blamed_on_timing(minute, blamed):
    assert bool(cause_of(({}, 1000, 0.2 * between(100)), deploys={"1.1.0": minute}).deploy) == blamed


@pytest.mark.parametrize(("quiet", "bursts"), [(between(110, 111), 1), (between(110, 113), 2)])
def test_one_quiet_minute_in_thin_traffic_is_no_lull(quiet, bursts):
    counts = Counts(edges=EDGES, total=np.full(120, 70), bad=15 * (between(100) & ~quiet))
    assert len(find_bursts(counts, find_onset(counts))) == bursts


def test_a_stray_error_after_an_outage_is_no_new_burst():
    bad = (MINUTES % 3 == 0) + 15 * between(90, 100) + 3 * between(118, 119)
    stray = Counts(edges=EDGES, total=np.full(120, 70), bad=bad)
    assert len(find_bursts(stray, find_onset(stray))) == 1


def test_one_new_pod_that_fails_from_its_start_does_not_blame_the_deploy():
    old = [({"pod": f"old-{number}"}, 1000 * between(0, 100), 0) for number in range(4)]
    new = [({"pod": f"new-{number}"}, 1000 * between(100), 0.3 * (number == 0)) for number in range(4)]
    assert cause_of(*old, *new, deploys={"1.1.0": 100}).deploy is None


def test_errors_with_no_version_may_be_of_new_pods_that_never_start():
    rows = ({"version": "1.0.0"}, 1000, 0), ({}, 200 * between(100), 1)
    assert cause_of(*rows, deploys={"1.0.0": -500, "1.1.0": 99}).deploy.version == "1.1.0"


def test_a_deploy_that_was_long_replaced_is_not_said_to_have_run_until_the_errors():
    cause = cause_of(({}, 1000, 0.2 * between(100)), deploys={"1.1.0": 60, "1.2.0": 65})
    assert [cleared.why[:20] for cleared in cause.ruled_out] == [
        "It had run for 35 mi",
        "It had been replaced",
    ]


@pytest.mark.parametrize(("clean_until", "is_cleared"), [(0, True), (117, False)])
def test_errors_that_return_after_a_clean_spell_do_not_clear_what_was_undone(clean_until, is_cleared):
    counts = Counts(
        edges=EDGES, total=np.full(120, 500), bad=50 * (between(100) & ~between(104, clean_until))
    )
    flag = Change(service="shop", kind="flag", name="ranker", at=at(100))
    suspect = Suspect(service="shop", change=flag, basis="timing", why="", replaced_at=at(104))
    assert is_outlived(suspect, at(100).timestamp(), counts) == is_cleared


@pytest.mark.parametrize(
    ("resources", "signs"),
    [
        ({"targets": 2 * between(0, 100), "up": 2 * between(0, 100)}, {"down": "shop has no replica left."}),
        ({"restarts": (MINUTES % 10 == 0) / 60}, {}),
        ({"cpu": 0.001 + 0.002 * between(100)}, {}),
    ],
    ids=["no target left", "restarts as usual", "all but idle"],
)
def test_signs_in_resources(resources, signs):
    period = Period(before=between(0, 99), just_before=between(97, 99), during=between(101), step=60)
    assert resource_signs("shop", ServiceReadings(resources=resources), period) == signs


@pytest.mark.parametrize(("minutes_gone", "was_down"), [(1, False), (3, True)])
def test_pods_that_vanish_for_longer_than_a_restart_were_all_down(minutes_gone, was_down):
    period = Period(before=between(0, 99), just_before=between(97, 99), during=between(101), step=60)
    up = np.where(between(101, 101 + minutes_gone), np.nan, 2)
    assert was_all_down(ServiceReadings(resources={"up": up}), period) == was_down


def test_a_rise_too_small_to_matter_does_not_hide_a_chronic_fault():
    cause = cause_of(
        ({"route": "/pay"}, 10_000, 0.2),
        ({"route": "/"}, 20_000, 0),
        ({"route": "/faq"}, 100, 0.3 * between(100)),
    )
    assert slices(cause) == [{"route": "/pay"}]


def test_a_route_that_fails_from_its_first_request_has_its_own_onset():
    cause = cause_of(
        ({"route": "/"}, 10_000, 0.004 * between(92, 100)), ({"route": "/new"}, 500 * between(100), 0.2)
    )
    assert (slices(cause), cause.onset) == ([{"route": "/new"}], at(100))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([({"method": "GET"}, True), ({"method": "POST"}, False)], [{}]),
        ([({"url_scheme": "http"}, True), ({"url_scheme": "https"}, False)], [{}]),
        ([({"route": "/a"}, False), ({}, True)], [{}]),
        (
            [
                ({"method": m, "route": r}, m == "GET")
                for m, r in (("GET", "/a"), ("GET", "/b"), ("POST", "/c"))
            ],
            [{"route": "/a"}, {"route": "/b"}],
        ),
        (
            [
                ({"method": m, "route": r}, (m, r) == ("POST", "/a"))
                for m in ("GET", "POST")
                for r in ("/a", "/b")
            ],
            [{"method": "POST", "route": "/a"}],
        ),
    ],
    ids=["a method", "a scheme", "a missing value", "the routes behind a method", "a method of one route"],
)
def test_a_slice_says_where_to_look(rows, expected):
    cause = cause_of(*((labels, 1000, 0.2 * between(100) * fails) for labels, fails in rows))
    assert sorted(slices(cause), key=str) == expected


@pytest.mark.parametrize("clean_minutes", [0, 1, 3])
def test_two_outages_stay_apart_after_the_second_has_ended(clean_minutes):
    bad = np.r_[np.zeros(112), 45, 45, 45, np.zeros(5), 45, 45, 45, 1, 22, 18, 9, np.zeros(clean_minutes)]
    counts = Counts(edges=60.0 * np.arange(len(bad) + 1), total=np.full(len(bad), 150), bad=bad)

    bursts = find_bursts(counts, find_onset(counts), [moment(60 * 124)])

    assert [burst.start / 60 for burst in bursts] == [112, 120, 124]
