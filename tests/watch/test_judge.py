"""Rollouts of many kinds, looked at every 15 seconds of their first minutes."""

import re
from dataclasses import dataclass, field
from datetime import timedelta

import numpy as np
import pytest

from core.budgets.counts import Breakdown
from core.changes.change import Change
from core.changes.deploy import Deploy
from core.common.model import moment
from core.slo.slo import Sli, Slo, Term
from core.watch.judge import given_up, judge, plan_minutes
from core.watch.sequential import evidence_of_more

START = 1_800_000_000
STEP = 5  # seconds
TIMES = np.arange(-3720, 1860, STEP)
SLO = Slo(service="shop", objective=99.9, sli=Sli(total=(Term(selector="all"),), bad=(Term(selector="bad"),)))
DEPLOY = Deploy(service="shop", version="v2.0.0", deployed_at=moment(START), replaces="v1.0.0")
FLAG = Change(service="shop", kind="flag", name="ranker", at=moment(START))
ROUTES = {"/pay": 0.2, "/cart": 0.8}
NEVER = 10**6
# When each old pod stops, and each new one starts and stops taking traffic.
ROLLING = ([30, 70, 110, 150], [20, 60, 100, 140])
CANARY = ([NEVER] * 4, [20])
BLUE_GREEN = ([45] * 4, [45] * 4)
AT_ONCE = ([0] * 4, [5] * 4)
IN_TURN = ([0, 100, 200, 300], [0, 100, 200, 300])
STUCK = ([NEVER] * 4, [])


@dataclass
class Rollout:
    """`fault` gives a pod's error ratio over time, from its route, whether it is new, and its age."""

    fault: object = lambda **_: 0
    plan: tuple = ROLLING
    rps: float = 100
    labels: tuple = ("route", "pod", "version")
    change: object = DEPLOY
    others: list = field(default_factory=list)
    callees_are_well: bool = False

    def rows(self, rng):
        stops, starts = self.plan
        pods = [(-NEVER, stop, False) for stop in stops] + [(start, NEVER, True) for start in starts]
        serving = np.array([(start <= TIMES) & (stop > TIMES) for start, stop, _ in pods])
        for number, (start, _, new) in enumerate(pods):
            # Each target is scraped every 15 seconds, at an offset of its own.
            scraped = TIMES + STEP + (rng.integers(3) * STEP - TIMES) % 15
            for route, share in ROUTES.items():
                total = rng.poisson(self.rps * STEP * share * serving[number] / serving.sum(axis=0).clip(1))
                fault = self.fault(pay=route == "/pay", new=new, age=TIMES - start, time=TIMES, pod=number)
                labels = {"route": route, "pod": f"shop-{number}", "instance": f"host-{number % 4}"}
                labels["version"] = "v2.0.0" if new else "v1.0.0"
                bad = rng.binomial(total, np.clip(2e-4 + fault, 0, 1))
                yield {name: labels[name] for name in self.labels}, START + scraped, total, bad

    def answers(self, seed):
        rows, log = list(self.rows(np.random.default_rng(seed))), [self.change, *self.others]
        for second in (*range(15, 360, 15), 600, 900, 1800):
            now = self.change.at + timedelta(seconds=second)
            edges = plan_minutes(self.change, now)
            total, bad = (
                np.array([np.histogram(row[1], edges + 0.5, weights=row[side])[0] for row in rows])
                for side in (2, 3)
            )
            seen = np.flatnonzero(total.any(axis=1))
            breakdown = Breakdown(
                edges=edges, labels=tuple(rows[row][0] for row in seen), total=total[seen], bad=bad[seen]
            )
            known = [change for change in log if change.at <= now]
            judgement = given_up(
                judge(self.change, known, [(SLO, breakdown)], now, self.callees_are_well), known, now
            )
            if judgement.verdict != "wait":
                yield second, judgement


def broken(pay, new, **_):
    return 0.3 * (pay and new)


def warming(new, age, **_):
    return 0.2 * new * (age < 40)


def warming_for(seconds):
    return lambda new, age, **_: 0.1 * new * (age < seconds)


def after(seconds, ratio=0.3):
    return lambda pay, time, **_: ratio * pay * (time > seconds)


BAD = {
    "rolling": (Rollout(broken), 135),
    "canary": (Rollout(broken, CANARY), 150),
    "blue/green": (Rollout(broken, BLUE_GREEN), 165),
    "all at once": (Rollout(broken, AT_ONCE), 120),
    "no version label": (Rollout(broken, labels=("route", "pod")), 135),
    "no pod label": (Rollout(broken, labels=("route", "version")), 165),
    "in place": (Rollout(broken, AT_ONCE, labels=("route", "instance")), 120),
    "in turn, in place": (Rollout(broken, IN_TURN, labels=("route", "instance")), 210),
    "no labels": (Rollout(broken, labels=()), 120),
    "thin traffic": (Rollout(broken, rps=2), 300),
    "slightly, after a warm-up": (Rollout(lambda **pod: warming(**pod) + broken(**pod) / 6), 300),
    "late, beside the old": (Rollout(lambda age, **pod: broken(**pod) * (age > 70), CANARY), 225),
    "soon after another outage": (
        Rollout(lambda time, **pod: broken(**pod) / 3 + 0.4 * (abs(time + 900) < 100)),
        165,
    ),
    "flag after a good deploy": (
        Rollout(after(10), STUCK, change=FLAG, others=[DEPLOY.replace(deployed_at=moment(START - 75))]),
        90,
    ),
    "two minutes in, with well callees": (Rollout(after(120), AT_ONCE, callees_are_well=True), 240),
    "flag": (Rollout(after(10), STUCK, change=FLAG), 90),
}
GOOD = {
    "plain": Rollout(),
    "blue/green": Rollout(plan=BLUE_GREEN),
    "in place": Rollout(warming, AT_ONCE, labels=("route", "instance")),
    "warm-up": Rollout(warming),
    "long warm-ups in turn, in place": Rollout(warming_for(90), IN_TURN, labels=("route", "instance")),
    "warm-up with no version label": Rollout(warming, BLUE_GREEN, labels=("route", "pod")),
    "slow warm-up": Rollout(lambda new, age, **_: new * 0.3 * np.exp(-age.clip(0) / 50), AT_ONCE),
    "draining": Rollout(lambda new, time, pod, **_: 0 if new else 0.5 * (time > ROLLING[0][pod] - 15)),
    "mid-incident": Rollout(after(-100)),
    "an incident began 20 s before": Rollout(after(-20), AT_ONCE),
    "an incident is growing": Rollout(lambda time, **_: ((time + 300) / 3000).clip(0), AT_ONCE),
    "a dependency fails during the rollout": Rollout(after(50)),
    "a dependency fails under a canary": Rollout(after(100), CANARY),
    "a dependency fails afterwards": Rollout(after(130), AT_ONCE),
    "spikes as usual": Rollout(lambda time, **_: 0.1 * ((time - 30) % 600 < 50), AT_ONCE),
    "one bad replica": Rollout(lambda pod, **_: 0.3 * (pod == 5), AT_ONCE),
    "a flag breaks it": Rollout(
        after(60), AT_ONCE, labels=("route", "instance"), others=[FLAG.replace(at=moment(START + 55))]
    ),
    "flag during a bad rollout": Rollout(broken, change=FLAG.replace(at=moment(START + 60)), others=[DEPLOY]),
    "noticed, and a dependency fails": Rollout(
        after(95), AT_ONCE, labels=("route",), change=DEPLOY.replace(source="build info")
    ),
    "flag": Rollout(plan=STUCK, change=FLAG),
}
# Requests go on failing, and no old version is left to show that they would have anyway.
DOUBTFUL = {
    "an incident began 20 s before",
    "an incident is growing",
    "a dependency fails during the rollout",
    "a dependency fails afterwards",
    "spikes as usual",
    "one bad replica",
    "a flag breaks it",
    "flag during a bad rollout",
    "noticed, and a dependency fails",
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_change_is_caught_soon_and_never_passed(name):
    rollout, seconds = BAD[name]
    for seed in range(3):
        second, judgement = next(rollout.answers(seed))
        assert (judgement.verdict, second <= seconds) == ("bad", True), (second, judgement.reason)
        assert judgement.slices == ({"route": "/pay"} if rollout.labels else {},), judgement.reason


def test_a_wait_speaks_of_the_slo_that_shows_failures():
    now = DEPLOY.at + timedelta(seconds=50)
    edges = plan_minutes(DEPLOY, now)
    total = np.full((1, len(edges) - 1), 500.0)
    read = [
        (SLO.replace(name=name), Breakdown(edges=edges, labels=({},), total=total, bad=total * failing))
        for name, failing in (("well", 0), ("failing", 0.1 * (edges[1:] > START)))
    ]

    judgement = judge(DEPLOY, [DEPLOY], read, now)

    assert (judgement.verdict, judgement.slo) == ("wait", "failing")
    assert "500 requests in 50 s, and 50 failed" in judgement.reason


def test_requests_fail_since_a_flag_changed_as_a_flag_serves_none():
    _, judgement = next(BAD["flag"][0].answers(0))

    assert re.match(r"Since flag ranker changed, \d+% of /pay failed; before, it was", judgement.reason)


@pytest.mark.parametrize("labels", [("route", "pod", "version"), ("instance",)])
def test_a_warm_up_is_no_excuse_for_half_of_what_pages(labels):
    """At 90% failing, 2% of the budget is gone after 58 seconds."""
    second, judgement = next(Rollout(lambda new, **_: 0.9 * new, AT_ONCE, labels=labels).answers(0))

    assert (judgement.verdict, second <= 60) == ("bad", True)


@pytest.mark.parametrize("name", GOOD)
def test_a_good_change_is_never_called_bad(name):
    for seed in range(2):
        answers = list(GOOD[name].answers(seed))
        assert [
            (second, judgement.reason) for second, judgement in answers if judgement.verdict == "bad"
        ] == []
        assert name in DOUBTFUL or any(
            judgement.verdict == "ok" and second <= 900 for second, judgement in answers
        )


@pytest.mark.parametrize(
    "rollout",
    [
        Rollout(rps=0.2),
        Rollout(plan=STUCK),
        Rollout(plan=STUCK, labels=("pod",)),
        Rollout(plan=([20] * 4, []), labels=()),
    ],
)
def test_too_little_traffic_or_a_rollout_that_never_serves_is_never_ok(rollout):
    assert [(second, judgement.verdict) for second, judgement in rollout.answers(0)] == [(1800, "unknown")]


def test_a_deploy_with_which_the_old_version_begins_to_fail_is_never_ok():
    """As when its migration breaks both."""
    [(second, judgement)] = Rollout(after(5), CANARY).answers(0)

    assert (second, judgement.verdict) == (1800, "unknown")
    assert "migration" in judgement.reason


def test_a_fault_that_comes_and_goes_is_not_ok_in_its_lulls():
    answers = Rollout(lambda new, time, **_: 0.3 * new * (time % 240 < 50)).answers(0)

    assert {judgement.verdict for second, judgement in answers if second > 270} == {"bad"}


def test_the_evidence_stays_valid_when_looked_at_again_and_again():
    """At exactly the tolerated ratio, evidence of ln 20 is ever reached in at most 1 run in 20."""
    failures = np.random.default_rng(0).binomial(200, 0.001, (200, 100)).cumsum(axis=1)

    peaks = [
        max(evidence_of_more(bad, 200 * look, 0.001) for look, bad in enumerate(run, 1)) for run in failures
    ]

    assert 0 < np.mean(np.array(peaks) > np.log(20)) <= 0.05


@pytest.mark.parametrize(("last_minute", "verdict"), [(0, "wait"), (100, "bad")])
def test_timing_alone_does_not_blame_a_deploy_for_failures_that_have_just_stopped(last_minute, verdict):
    bad = np.r_[np.zeros(20), 60, 109, 107, 100, last_minute][None]
    edges = 1_790_000_040 + 60.0 * np.arange(-20, 6)
    deploy = Deploy(service=SLO.service, version="1.1.0", deployed_at=moment(edges[20]))
    breakdown = Breakdown(edges=edges, labels=({},), total=np.full(bad.shape, 600.0), bad=bad)

    assert judge(deploy, [deploy], [(SLO, breakdown)], moment(edges[-1])).verdict == verdict


@pytest.mark.parametrize("failing", [30, 400])
@pytest.mark.parametrize("clean_minutes", [2, 3, 4])
def test_an_outage_that_was_over_before_a_deploy_is_not_what_is_usual(clean_minutes, failing):
    bad = np.r_[np.zeros(17 - clean_minutes), 300, 300, 300, np.zeros(clean_minutes), [failing] * 3][None]
    edges = START + 60.0 * np.arange(-20, 4)
    breakdown = Breakdown(edges=edges, labels=({},), total=np.full(bad.shape, 600.0), bad=bad)

    judgement = judge(DEPLOY, [DEPLOY], [(SLO, breakdown)], moment(edges[-1]))

    assert judgement.verdict == "bad" and judgement.reason.endswith("before, it was 0%.")


def test_a_fault_that_came_and_went_before_a_deploy_is_not_blamed_on_it():
    bad = np.r_[np.zeros(10), [200, 200, 200, 0, 0] * 2, 100, 100, 100][None]
    edges = START + 60.0 * np.arange(-20, 4)
    breakdown = Breakdown(edges=edges, labels=({},), total=np.full(bad.shape, 600.0), bad=bad)

    assert judge(DEPLOY, [DEPLOY], [(SLO, breakdown)], moment(edges[-1])).verdict != "bad"


def test_a_count_that_leaves_out_failures_which_are_over_says_what_time_it_covers():
    bad = np.r_[np.zeros(20), 100, 100, 100, 100, 0, 0, 0][None]
    edges = START + 60.0 * np.arange(-20, 8)
    breakdown = Breakdown(edges=edges, labels=({},), total=np.full(bad.shape, 600.0), bad=bad)

    judgement = judge(DEPLOY, [DEPLOY], [(SLO, breakdown)], moment(edges[-1]))

    assert "1,800 requests in the last 3 min, and 0 failed" in judgement.reason
