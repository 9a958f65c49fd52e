"""One outage after another, a minute or two apart, as on a bad day. Counts are by the minute."""

import numpy as np
import pytest

from core.budgets.counts import Breakdown, Counts
from core.cause.origin import explain
from core.cause.readings import CauseReadings
from core.cause.suspect import Suspect
from core.cause.undone import is_outlived
from core.changes.change import Change
from core.changes.deploy import Deploy
from core.changes.judgement import Judgement
from tests.cause.test_special_cases import START, at
from tests.watch.test_judge import SLO

REQUESTS = 560
CALM = 6  # minutes before minute 0


def deploy(version, minute, replaces):
    return Deploy(service=SLO.service, version=version, deployed_at=at(minute), replaces=replaces)


def flag(minute):
    return Change(service=SLO.service, kind="flag", name="new_slots", at=at(minute))


def counts_of(failures):
    edges = START + 60.0 * np.arange(-CALM, len(failures) + 1)
    bad = np.r_[np.zeros(CALM), failures]
    return Counts(edges=edges, total=np.full(len(bad), REQUESTS), bad=bad)


def cause_of(failures, *log, was_bad=(), on_one_replica=False):
    counts, shares = counts_of(failures), (1, 0) if on_one_replica else (0.5, 0.5)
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
            Judgement(service=SLO.service, change=change, at=change.at, verdict="bad", reason="")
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


def test_errors_after_a_clean_spell_do_not_clear_a_deploy_that_was_rolled_back():
    suspect = Suspect(service=SLO.service, change=BAD_DEPLOY, basis="timing", why="", replaced_at=ROLLBACK.at)

    assert not is_outlived(suspect, START, counts_of([*TWO_OUTAGES, 60, 60]))


@pytest.mark.parametrize(("minute", "was_bad"), [(3.05, []), (3.9, [BAD_DEPLOY])])
def test_timing_does_not_order_a_rollback_undone(minute, was_bad):
    log = BAD_DEPLOY, deploy("1.1.0", minute, "1.2.0")

    assert not orders(cause_of([50, 59, 58, 2, 79, 80], *log, was_bad=was_bad))


def test_a_version_that_was_rolled_back_stays_so_after_the_next_deploy():
    cause = cause_of([79, 265, 256, 155, 0, 0, 6], BAD_DEPLOY, ROLLBACK, deploy("1.3.0", 6.5, "1.1.0"))

    assert ("roll back", "1.2.0") not in orders(cause)
