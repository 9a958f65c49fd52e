"""A missing series is zero or no data, whichever it means. Scrapes are staggered, and series end stale."""

import uuid
import zlib
from datetime import UTC, datetime
from importlib import import_module

import numpy as np
import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations

from bot.budgets import queries as budget_queries
from bot.budgets import store as budget_store
from bot.demo import tsdb
from bot.triage import gather
from bot.triage import queries as triage_queries
from bot.triage.gather import investigate
from bot.triage.refresh import keep_current
from core.budgets.counts import Counts
from core.common.model import DAY, HOUR, MINUTE
from core.slo import selectors
from core.slo.slo import Sli, Slo, Term
from core.triage.verdict import judge
from tests.support.backends import env_for
from tests.support.sqlite import migrated_sqlite

NOW = (datetime.now(UTC) - 3 * DAY).replace(minute=40, second=35, microsecond=0)
STALE = np.array([0x7FF0000000000002], np.uint64).view(float)
STEP = 5  # seconds
AGO = np.arange(26 * 3600, -1800, -STEP) / 60  # minutes before NOW


def during(start, end=-np.inf):
    return (start >= AGO) & (end < AGO)


def events(a_minute, seed=0):
    return np.random.default_rng(seed).poisson(np.broadcast_to(a_minute, AGO.shape) * STEP / 60)


class Fleet:
    """Metrics and jobs get names of their own: write `_` in front of each."""

    def __init__(self, prometheus):
        self.prometheus, self.id = prometheus, f"m{uuid.uuid4().hex}"
        self.env = env_for(prometheus, now=NOW)

    def export(self, name, values, alive=True, every=30, **labels):
        """Each target is scraped at its own moment, and its series are marked stale when they end."""
        target = f"{labels.get('job')}{labels.get('instance')}"
        scrapes = np.arange(zlib.crc32(target.encode()) % (every // STEP), len(AGO), every // STEP)
        there = np.broadcast_to(alive, AGO.shape)[scrapes]
        sent = there | np.r_[False, there[:-1]]
        samples = np.where(there, np.broadcast_to(values, AGO.shape)[scrapes], STALE)
        named = {key: self.own(value) for key, value in ({"__name__": name} | labels).items()}
        tsdb.write(self.prometheus, [(named, NOW.timestamp() - 60 * AGO[scrapes][sent], samples[sent])])

    def count(self, name, events, alive=True, **labels):
        self.export(name, np.cumsum(events), alive, **labels)

    def own(self, text):
        return (self.id + text if text.startswith("_") else text).replace('"_', f'"{self.id}_')

    def slo(self, total, bad=None, good=None, objective=99.9, **settings):
        totals = tuple(Term(selector=self.own(selector)) for selector in total.split(" + "))
        failures = (
            (Term(selector=self.own(bad)),) if bad else (*totals, Term(selector=self.own(good), sign=-1))
        )
        sli = Sli(total=totals, bad=failures)
        slo = Slo(service="shop", objective=objective, window=DAY, sli=sli, **settings)
        self.env.config = self.env.config.replace(slos=(slo,))
        return slo

    def triage(self, slo, ago=0, **options):
        self.env.now = lambda: NOW - ago * MINUTE
        return investigate(self.env, slo, **options)


@pytest.fixture
def fleet(prometheus, tmp_path):
    fleet = Fleet(prometheus)
    fleet.env = env_for(prometheus, migrated_sqlite(tmp_path / "burnbot.db"), now=NOW)
    return fleet


def orders(fleet, traffic=1000, lost=0, gateway=True, worker=True, every=60):
    """A gateway counts the orders that it receives, and a worker those that it stores."""
    stored = events(traffic)
    fleet.count("_received", stored + lost, gateway, every=every, job="gateway")
    fleet.count("_stored", stored, worker, every=every, job="store")
    return fleet.slo('_received{job="gateway"}', good='_stored{job="store"}')


SKEWS = {
    "steady": {},
    "every 15 s": {"every": 15},
    "every 2 min": {"every": 120},
    "day and night": {"traffic": 1000 + 800 * np.sin(AGO / 1440 * 2 * np.pi)},
    "a surge": {"traffic": 1000 + 3000 * during(12)},
    "the worker was not scraped": {"worker": ~during(700, 560) & ~during(90, 50)},
    "the gateway was not scraped": {"gateway": ~during(700, 560) & ~during(90, 50)},
    "the worker misses its latest scrapes": {"worker": ~during(2)},
}


@pytest.mark.parametrize("case", SKEWS)
def test_good_and_total_scraped_apart_cancel(fleet, case):
    slo = orders(fleet, **SKEWS[case])
    for ago in (3, 1.7, 0.3, 0):
        bundle = fleet.triage(slo, ago)
        assert bundle.evidence.budget.consumed < 0.15
        assert (bundle.verdict.severity, bundle.verdict.freeze_recommended) == ("note", False)


def test_real_failures_still_count_under_skew(fleet):
    lost = events(50 * during(20) + 20 * during(600, 570), seed=1)
    bundle = fleet.triage(orders(fleet, lost=lost))
    assert bundle.evidence.budget.failed == pytest.approx(lost[AGO > 1].sum(), abs=150)
    assert bundle.verdict.severity == "page"


def test_surplus_good_events_do_not_hide_an_outage(fleet):
    received = events(1000)
    fleet.count("_received", received + events(100 * during(15), seed=2), job="gateway")
    fleet.count("_stored", received + events(5 * ~during(15), seed=1), job="store")
    assert fleet.triage(fleet.slo("_received", good="_stored")).verdict.severity == "page"


def test_a_good_counter_that_is_no_longer_scraped_is_no_data(fleet):
    bundle = fleet.triage(orders(fleet, worker=~during(45)))
    assert (bundle.verdict.severity, bundle.verdict.freeze_recommended) == ("unknown", False)


@pytest.mark.parametrize(("gateway", "worker", "ago"), [(25, 25, 22), (2000, 300, 0), (2000, 700, 0)])
def test_nothing_fails_before_the_good_counter_is_first_scraped(fleet, gateway, worker, ago):
    bundle = fleet.triage(orders(fleet, gateway=during(gateway), worker=during(worker)), ago)
    assert bundle.evidence.budget.failed < 50
    assert not bundle.verdict.freeze_recommended


@pytest.mark.parametrize("worker_back", [60, 57])
def test_a_total_that_is_back_from_a_gap_waits_for_its_good_events(fleet, worker_back):
    slo = orders(fleet, gateway=~during(100, 60), worker=~during(100, worker_back))
    for ago in range(60, 53, -1):
        bundle = fleet.triage(slo, ago)
        assert bundle.evidence.budget.failed < 150
    assert bundle.verdict.severity == "note"


def workers(fleet, lives, lost=0, unscraped=False):
    """Each life is a pod's name and when it ran. Pods share the orders. `unscraped` is about pod a."""
    running = sum(np.broadcast_to(alive, AGO.shape).astype(int) for _, alive in lives)
    received, counters = lost, {}
    for seed, (pod, alive) in enumerate(lives):
        stored = events(1000 * alive / running, seed)
        received = received + stored
        counters[pod] = np.where(alive, np.cumsum(stored), counters.get(pod, np.nan))
    fleet.count("_received", received, every=60, job="gateway")
    for pod, values in counters.items():
        scraped = np.isfinite(values) & ~(np.asarray(unscraped) & (pod == "a"))
        fleet.export("_stored", values, scraped, every=60, job="store", instance=pod)
    return fleet.slo('_received{job="gateway"}', good='_stored{job="store"}')


STEADY = [(pod, True) for pod in "abc"]


def rollout(ago, names="def"):
    """A pod is replaced every two minutes. One that keeps its name restarts."""
    turns = [during(ago - 2.3 * number) for number in range(3)]
    return [*zip("abc", (~turn for turn in turns), strict=True), *zip(names, turns, strict=True)]


@pytest.mark.parametrize(("start", "end"), [(30, 4), (700, -np.inf)])
def test_one_of_several_good_counters_that_is_not_scraped_is_no_data(fleet, start, end):
    slo = workers(fleet, STEADY, unscraped=during(start, end))
    for ago in (28.5, 27, 26, 10, 3.5, 2.5, 0):
        bundle = fleet.triage(slo, ago, with_deadline=ago < 28)
        assert bundle.verdict.severity in ("note", "unknown"), ago
        assert not bundle.verdict.freeze_recommended
        if ago == 10:
            assert 'instance="a"' in bundle.evidence.gap
    assert bundle.verdict.severity == ("note" if end > 0 else "unknown")


def away(fleet, side, start, end, how, pods="ab", lost=0):
    """Pod a of one side works on unscraped, and is then scraped again: as it was, restarted or replaced."""
    shares = {pod: events(1000 / len(pods), seed) for seed, pod in enumerate(pods)}
    for name in ("_received", "_stored"):
        own = dict(shares) if name == side else {"only": sum(shares.values())}
        if name == "_received":
            own[[*own][-1]] = own[[*own][-1]] + lost
        for pod, counted in own.items():
            values, scraped = np.cumsum(counted), ~during(start, end) | (pod != "a")
            if pod == "a" and how != "as it was":
                values = np.where(during(end + 1), np.cumsum(counted * during(end + 1)), values)
            if pod == "a" and how == "replaced":
                fleet.export(name, values, during(end), every=60, job=name, instance="new")
                scraped = ~during(start)
            fleet.export(name, values, scraped, every=60, job=name, instance=pod)
    return fleet.slo("_received", good="_stored")


RETURNS = [
    ("_stored", "restarted", "ab"),
    ("_stored", "restarted", "a"),
    ("_stored", "replaced", "abc"),
    ("_received", "restarted", "ab"),
    ("_received", "as it was", "ab"),
]


@pytest.mark.parametrize(("side", "how", "pods"), RETURNS)
@pytest.mark.parametrize(("start", "end"), [(30, 12), (635, 615), (520, 12)])
def test_the_share_of_a_target_that_was_not_scraped_neither_fails_nor_hides_failures(
    fleet, side, how, pods, start, end
):
    lost = events(20 * during(900, 870), seed=7)
    slo = away(fleet, side, start, end, how, pods, lost)
    for ago in (20, 11, 9, 6, 0):
        bundle = fleet.triage(slo, ago, with_deadline=0 < ago < 20)
        assert (bundle.verdict.severity != "page", bundle.verdict.freeze_recommended) == (True, False), ago
    assert bundle.evidence.gap is None
    assert bundle.evidence.budget.failed == pytest.approx(lost.sum(), abs=250)


def since_each_restart(counted, *restarts):
    values = np.cumsum(counted)
    for ago in restarts:
        values = np.where(during(ago), np.cumsum(counted * during(ago)), values)
    return values


CRASHING = ~during(30) | (AGO % 6 < 1.2)
MISHAPS = {  # when the gateway is scraped; and for some workers, when they are and when they restart
    "Prometheus is down": (~during(30, 14), [(~during(30, 14), [18])] + [(~during(30, 14), [])] * 2),
    "two are away": (True, [(~during(30, 14), [15]), (~during(27, 10), [11])]),
    "one keeps crashing": (True, [(CRASHING, [25.2, 19.2, 13.2, 7.2, 1.2])]),
}


@pytest.mark.parametrize("every", [15, 60, 120])
@pytest.mark.parametrize("mishap", MISHAPS)
def test_workers_that_restart_unscraped_never_page(fleet, mishap, every):
    gateway, troubled = MISHAPS[mishap]
    shares = [events(333, seed) for seed in range(3)]
    fleet.count("_received", sum(shares), gateway, every=every, job="gateway")
    for pod, share, (scraped, restarts) in zip(
        "abc", shares, [*troubled, (True, []), (True, [])], strict=False
    ):
        fleet.export("_stored", since_each_restart(share, *restarts), scraped, every, job="s", instance=pod)
    slo = fleet.slo("_received", good="_stored")
    for ago in (32, 26, 22, 20, 14, 12, 8, 6, 0):
        verdict = fleet.triage(slo, ago, with_deadline=ago < 32).verdict
        assert verdict.severity in (["unknown"] if ago in (22, 20, 14, 12) else ["note", "unknown"]), ago


def test_hours_that_are_read_one_at_a_time_keep_that_share_out(fleet):
    slo = away(fleet, "_stored", 690, 500, "restarted")
    for ago in range(480, 0, -60):
        assert fleet.triage(slo, ago).evidence.budget.failed < 50, ago


def test_a_target_that_is_just_back_restarted_may_have_been_down(fleet):
    bundle = fleet.triage(away(fleet, "_stored", 20, 3, "restarted"))
    assert (bundle.verdict.severity, 'instance="a"' in bundle.evidence.gap) == ("unknown", True)


def test_failures_beyond_the_share_of_a_target_that_came_back_restarted_page(fleet):
    slo = away(fleet, "_stored", 20, 3, "restarted", "abc", events(4000 * during(15), seed=7))
    assert fleet.triage(slo).verdict.severity == "page"


@pytest.mark.parametrize("names", ["def", "abc"], ids=["rollout", "restart"])
@pytest.mark.parametrize("ago", [9, 615])
def test_what_a_worker_counted_after_its_last_scrape_did_not_fail(fleet, names, ago):
    slo = workers(fleet, rollout(ago, names))
    for ago_asked in (8.2, 7, 5.5, 4, 2.5, 0):
        bundle = fleet.triage(slo, ago_asked)
        assert bundle.evidence.budget.failed < 50, ago_asked
        assert bundle.verdict.severity == "note"


@pytest.mark.parametrize("lives", [rollout(20), [("a", ~during(25)), *STEADY[1:]]], ids=["rollout", "fewer"])
def test_failures_after_workers_have_gone_still_page(fleet, lives):
    bundle = fleet.triage(workers(fleet, lives, lost=events(400 * during(12), seed=9)))
    assert bundle.verdict.severity == "page"
    assert bundle.evidence.budget.failed == pytest.approx(400 * 11, rel=0.1)


def test_a_gateway_that_is_not_scraped_does_not_hide_failures(fleet):
    halves = events(500), events(500, seed=1)
    fleet.count("_received", halves[0] + events(200 * during(20), seed=2), instance="a")
    fleet.count("_received", halves[1], ~during(30), instance="b")
    fleet.count("_stored", sum(halves), instance="worker")
    assert fleet.triage(fleet.slo("_received", good="_stored")).verdict.severity == "unknown"


def test_a_good_term_of_the_total_that_appears_late_was_not_zero(fleet):
    fleet.count("_succeeded", events(1000), during(200), instance="a")
    fleet.count("_failed", events(0.5), instance="a")
    budget = fleet.triage(fleet.slo("_succeeded + _failed", "_failed")).evidence.budget
    assert budget.failed == pytest.approx(events(0.5)[during(200, 0)].sum(), abs=5)


def test_a_group_that_has_never_had_a_good_event_is_failing(fleet):
    for tenant in ("old", "new"):
        fleet.count("_requests", events(1000), during(30), tenant=tenant)
    fleet.count("_succeeded", events(1000), during(30), tenant="old")
    slo = fleet.slo("_requests", good="_succeeded", group_by=("tenant",))
    assert fleet.triage(selectors.narrow(slo, {"tenant": "new"})).verdict.severity == "page"


def test_a_good_counter_that_never_existed_is_no_data(fleet):
    fleet.count("_requests", events(1000), instance="a")
    verdict = fleet.triage(fleet.slo("_requests", good="_misspelled")).verdict
    assert (verdict.severity, verdict.freeze_recommended) == ("unknown", False)


@pytest.mark.parametrize(("restarted", "severity"), [(False, "unknown"), (True, "page")])
def test_a_good_counter_that_vanished_long_ago_means_what_it_did_at_first(fleet, restarted, severity):
    requests = np.cumsum(events(1000))
    fleet.export("_requests", requests - restarted * during(500) * requests[during(500)][0], instance="a")
    fleet.export("_succeeded", requests, ~during(500), instance="a")
    verdict = fleet.triage(fleet.slo("_requests", good="_succeeded")).verdict
    assert (verdict.severity, verdict.freeze_recommended) == (severity, restarted)


TOTALS = ("_wait_count", "_requests")  # the histogram's own, and another metric


def histogram(fleet, instance, alive=True, code="200", bounds=None):
    requests = events(100 * np.broadcast_to(alive, AGO.shape))
    for total in TOTALS:
        fleet.count(total, requests, alive, instance=instance, code=code)
    for bound, exported in (bounds or {"0.5": True}).items():
        fleet.count("_wait_bucket", requests, alive & exported, instance=instance, code=code, le=bound)
    return requests[AGO >= 0].sum()


def latency(fleet, good='le="0.5"', total="_wait_count"):
    return fleet.slo(total, good=f"_wait_bucket{{{good}}}", objective=99)


@pytest.mark.parametrize(("start", "end"), [(700, 640), (260, 200), (30, -np.inf)])
@pytest.mark.parametrize("total", TOTALS)
def test_an_outage_with_no_good_bucket_is_failure(fleet, total, start, end):
    histogram(fleet, "old", start < AGO)
    failed = histogram(fleet, "broken", during(start, end), code="500")
    histogram(fleet, "fixed", end >= AGO)
    bundle = fleet.triage(latency(fleet, 'code=~"2..",le="0.5"', total))
    assert bundle.evidence.budget.failed == pytest.approx(failed, rel=0.04)
    assert bundle.verdict.freeze_recommended


@pytest.mark.parametrize("exported", [False, ~during(50), ~during(615), ~during(615, 130), during(615)])
@pytest.mark.parametrize("total", TOTALS)
def test_a_pod_without_the_bucket_is_left_out_and_the_others_are_judged(fleet, total, exported):
    histogram(fleet, "same")
    histogram(fleet, "other", bounds={"0.5": exported, "0.25": True})
    bundle = fleet.triage(latency(fleet, total=total))
    assert (bundle.evidence.budget.failed, bundle.verdict.severity) == (0, "note")


@pytest.mark.parametrize(("exported", "severity"), [(True, "note"), (~during(20), "unknown")])
def test_a_total_from_other_targets_than_the_histogram(fleet, exported, severity):
    fleet.count("_received", events(100), instance="gateway")
    histogram(fleet, "worker", bounds={"0.5": exported})
    assert fleet.triage(latency(fleet, total="_received")).verdict.severity == severity


@pytest.mark.parametrize(("alive", "severity"), [(during(60), "unknown"), (during(200, 100), "note")])
def test_a_pod_without_the_bucket_is_not_slow_when_the_total_is_from_other_targets(fleet, alive, severity):
    fleet.count("_received", events(100) + events(100 * alive), instance="gateway")
    histogram(fleet, "same")
    histogram(fleet, "other", alive, bounds={"0.25": True})
    verdict = fleet.triage(latency(fleet, total="_received")).verdict
    assert (verdict.severity, verdict.freeze_recommended) == (severity, False)


def test_a_bucket_that_stops_being_exported_is_no_data(fleet):
    histogram(fleet, "only", bounds={"0.5": ~during(20.2)})
    slo = latency(fleet)
    for ago in (19.5, 18.5, 0):
        bundle = fleet.triage(slo, ago)
    assert (bundle.evidence.budget.failed, bundle.verdict.severity) == (0, "unknown")
    assert 'le="0.5"' in bundle.evidence.gap


@pytest.mark.parametrize("ago", [3, 615])
def test_a_respelled_bound_carries_on(fleet, ago):
    histogram(fleet, "only", bounds={"1": ~during(ago), "1.0": during(ago)})
    fleet.count("_wait_count", events(10 * during(900, 890)), instance="slow", code="200")
    fleet.export("_wait_bucket", 0, instance="slow", code="200", le="1")
    bundle = fleet.triage(latency(fleet, 'le=~"1|1.0"'))
    assert bundle.evidence.budget.failed == events(10 * during(900, 890)).sum()


@pytest.mark.parametrize("ago", [3, 615])
@pytest.mark.parametrize("metric", ["_requests", "_failures"])
def test_a_respelled_label_on_a_running_counter_adds_no_failures(fleet, metric, ago):
    failures = events(0.5)
    fleet.count("_requests", events(1000), instance="a", result="ok")
    fleet.count(metric, failures, ~during(ago), instance="a", result="Error")
    fleet.count(metric, failures, during(ago), instance="a", result="error")
    bundle = fleet.triage(fleet.slo("_requests", f'{metric}{{result!="ok"}}'))
    assert bundle.evidence.budget.failed == pytest.approx(failures[during(1440, 0)].sum(), abs=8)
    assert bundle.verdict.severity == "note"


@pytest.mark.parametrize("ago", [3, 200])
@pytest.mark.parametrize("side", [{"good": '_requests{code="200"}'}, {"bad": '_requests{code!="200"}'}])
def test_good_events_whose_label_is_respelled_do_not_become_failures(fleet, side, ago):
    fleet.count("_requests", events(1000), ~during(ago), instance="a", code="200")
    fleet.count("_requests", events(1000), during(ago), instance="a", code="OK")
    slo = fleet.slo("_requests", **side)
    for bundle in (
        fleet.triage(slo),
        fleet.triage(slo, -1, with_deadline=True),
        fleet.triage(slo, -20, with_deadline=True),
    ):
        assert (bundle.verdict.severity, bundle.verdict.freeze_recommended) == ("unknown", False)
        assert 'code="200" became code="OK"' in bundle.evidence.gap


def test_a_pod_that_restarts_and_then_only_fails_is_an_outage(fleet):
    fleet.count("_requests", events(1000), ~during(30), instance="a", code="200")
    fleet.count("_requests", events(1000 * during(30)), during(30), instance="a", code="500")
    assert fleet.triage(fleet.slo("_requests", good='_requests{code="200"}')).verdict.severity == "page"


def test_a_pod_that_restarts_with_only_its_failure_counter_is_an_outage(fleet):
    fleet.count("_succeeded", events(1000), ~during(30), instance="a")
    fleet.count("_failed", events(1000 * during(30)), during(30), instance="a")
    assert fleet.triage(fleet.slo("_succeeded + _failed", "_failed")).verdict.severity == "page"


RISING = events(30 * during(60, 40))


@pytest.mark.parametrize(
    ("metric", "instance"), [("_failures", "a"), ("_failures", "exporter"), ("_requests", "a")]
)
def test_a_failure_counter_that_was_rising_and_vanished_is_no_data(fleet, metric, instance):
    fleet.count("_requests", events(1000), instance="a", result="ok")
    fleet.count(metric, RISING, ~during(40), instance=instance, result="error")
    slo = fleet.slo("_requests", f'{metric}{{result="error"}}')
    keep_current(fleet.env)
    for evidence in (fleet.triage(slo).evidence, triage_queries.stored_evidence(fleet.env)[0][1]):
        assert "no longer exported" in evidence.gap
        assert evidence.budget.burn_rates["5m"] is None


@pytest.mark.parametrize(
    ("metric", "instance"), [("_failures", "a"), ("_failures", "exporter"), ("_requests", "a")]
)
def test_a_failure_counter_that_vanished_does_not_become_zero_overnight(fleet, metric, instance):
    fleet.count("_requests", events(1000), instance="a", result="ok")
    fleet.count(metric, events(30 * during(720, 700)), ~during(700), instance=instance, result="error")
    slo = fleet.slo("_requests", f'{metric}{{result="error"}}')
    for _ in ("with nothing stored", "with its history"):
        assert "no longer exported" in fleet.triage(slo, with_deadline=True).evidence.gap
        keep_current(fleet.env)


def test_failures_that_went_with_their_route_are_zero(fleet):
    fleet.count("_requests", events(1000), instance="a", route="/new", result="ok")
    fleet.count("_requests", events(1000), ~during(40), instance="a", route="/old", result="ok")
    fleet.count("_requests", RISING, ~during(40), instance="a", route="/old", result="error")
    assert fleet.triage(fleet.slo("_requests", '_requests{result="error"}')).evidence.gap is None


@pytest.mark.parametrize(
    ("failing", "known"),
    [(during(900, 890) | during(40, 30), True), (during(900, 890), True), (during(40, 30), False)],
    ids=["it came back before", "long ago", "for the first time"],
)
def test_an_exporter_that_has_a_series_only_while_it_rises(fleet, failing, known):
    fleet.count("_requests", events(1000), instance="a")
    fleet.count("_failures", events(30 * failing), failing, instance="a")
    assert (fleet.triage(fleet.slo("_requests", "_failures")).evidence.gap is None) == known


@pytest.mark.parametrize("why", ["idle", "restarted", "replaced", "another job's pod was replaced"])
def test_a_failure_counter_that_vanished_for_a_reason_is_zero(fleet, why):
    requests, gone = np.cumsum(events(1000)), during(30 if why == "idle" else 40)
    anew = requests - requests[gone][0]
    fleet.export(
        "_requests",
        np.where(gone & (why == "restarted"), anew, requests),
        ~gone | (why != "replaced"),
        instance="a",
    )
    fleet.export("_requests", anew, gone, instance="b")
    if why.startswith("another"):
        fleet.count("_failures", RISING, ~gone, job="_worker", instance="c")
        fleet.export("up", 1, ~gone, job="_worker", instance="c")
        fleet.export("up", 1, gone, job="_worker", instance="d")
    else:
        fleet.count("_failures", RISING, ~gone, instance="a")
    evidence = fleet.triage(fleet.slo("_requests", "_failures")).evidence
    assert (evidence.gap, evidence.budget.burn_rates["5m"]) == (None, 0)


def test_one_term_of_a_total_that_vanishes_is_no_data(fleet):
    fleet.count("_succeeded", events(1000), ~during(30), instance="a")
    fleet.count("_failed", events(0.3), instance="a")
    verdict = fleet.triage(fleet.slo("_succeeded + _failed", "_failed")).verdict
    assert (verdict.severity, verdict.freeze_recommended) == ("unknown", False)


def test_failures_without_the_group_label_are_judged_as_a_whole(fleet):
    for queue in ("mail", "print"):
        fleet.count("_jobs", events(1000), queue=queue)
    fleet.count("_dropped", events(100))
    slo = fleet.slo("_jobs", "_dropped", objective=99, group_by=("queue",))
    assert gather.each_group(fleet.env, slo) == [slo]
    assert fleet.triage(slo).evidence.budget.consumed == pytest.approx(5, rel=0.02)

    mail = fleet.triage(selectors.narrow(slo, {"queue": "mail"})).evidence
    assert (mail.budget, "queue" in mail.gap) == (None, True)


def test_every_burning_group_is_read_and_the_rest_are_counted(fleet):
    for tenant in range(55):
        fleet.count("_requests", events(2000 - 30 * tenant), during(30), tenant=str(tenant))
    fleet.count("_failures", events(100 * during(25)), during(30), tenant="54")
    slo = fleet.slo("_requests", "_failures", group_by=("tenant",))
    keep_current(fleet.env)
    summaries = triage_queries.summaries(fleet.env, [slo])
    paging = [one.slo.group for one in summaries if judge(one.slo, one.evidence).severity == "page"]
    assert (paging, triage_queries.groups_left_out(summaries)) == (
        [{"tenant": "54"}],
        {("shop", "availability"): 4},
    )


def test_a_service_with_no_requests_has_no_current_burn_rate(fleet):
    fleet.count("_requests", events(1000 * ~during(45)), instance="a")
    fleet.count("_failures", events(5 * during(70, 45)), instance="a")
    bundle = fleet.triage(fleet.slo("_requests", "_failures"))
    budget = bundle.evidence.budget
    assert abs(bundle.evidence.no_traffic_since - (NOW - 45 * MINUTE)) < 2 * MINUTE
    assert bundle.verdict.reason.startswith("no traffic since")
    assert (budget.pace, budget.error_ratio, budget.burn_rates["5m"], bundle.evidence.burning) == (
        None,
        None,
        None,
        False,
    )


def test_a_pause_in_thin_traffic_is_not_silence(fleet):
    fleet.count("_requests", events(0.2 * ~during(10)), instance="a")
    assert fleet.triage(fleet.slo("_requests", "_failures")).evidence.no_traffic_since is None


@pytest.mark.parametrize(("down", "severity"), [("ab", "unknown"), ("a", "note")])
@pytest.mark.parametrize("ago", [1.5, 30])
def test_a_service_whose_targets_are_all_down_is_never_green(fleet, down, severity, ago):
    for instance in "ab":
        up = ~during(ago) | (instance not in down)
        fleet.count("_requests", events(1000), up, job="_pods", instance=instance)
        fleet.export("up", up, job="_pods", instance=instance)
    fleet.export("up", 1, job="_pods", instance="another service")
    bundle = fleet.triage(fleet.slo("_requests", "_failures"))
    assert bundle.verdict.severity == severity
    assert ("up is 0" in (bundle.evidence.gap or "")) == (severity == "unknown")
    assert bundle.evidence.all_targets_down == (severity == "unknown")


@pytest.mark.parametrize(("seconds", "is_down"), [(10, False), (30, True)])
def test_a_restart_that_fails_one_scrape_of_each_target_is_not_all_of_them_down(fleet, seconds, is_down):
    up = ~during((seconds - 1) / 60)
    for instance in "ab":
        fleet.count("_requests", events(1000), up, every=10, job="_pods", instance=instance)
        fleet.export("up", up, every=10, job="_pods", instance=instance)
    assert fleet.triage(fleet.slo("_requests", "_failures")).evidence.all_targets_down == is_down


@pytest.mark.parametrize("every", [30, 60])
@pytest.mark.parametrize("failed_scrapes", [1, 2])
def test_one_failed_scrape_is_not_every_target_down_however_long_until_the_next(fleet, every, failed_scrapes):
    up = ~during(3, 3 - failed_scrapes * every / 60)
    fleet.count("_requests", events(1000), up, every=every, job="_pods", instance="a")
    fleet.export("up", up, every=every, job="_pods", instance="a")
    # Just before the scrape that finds it up again.
    scraped = AGO[zlib.crc32(b"_podsa") % (every // STEP) :: every // STEP]
    ago = scraped[scraped <= AGO[~up][-1] - 0.01][0] + 1 / 60
    evidence = fleet.triage(fleet.slo("_requests", "_failures"), ago).evidence
    assert evidence.all_targets_down == (failed_scrapes == 2)


def test_the_upgrade_counts_again_as_far_back_as_prometheus_reaches(fleet, database_url):
    fleet.env = env_for(fleet.prometheus, database_url, now=NOW)
    histogram(fleet, "same")
    histogram(fleet, "other", bounds={"0.25": True})
    slo = latency(fleet).replace(window=3 * DAY)
    fleet.env.config = fleet.env.config.replace(slos=(slo,))
    # As stored before: half of all requests taken for slow, and 7 in each hour that Prometheus has lost.
    [history] = budget_queries.histories(fleet.env, [slo])
    for cells in (history.hours, history.minutes):
        total = np.diff(cells.edges) / 60 * 200
        lost = cells.edges[1:] < (NOW - 26 * HOUR).timestamp()
        history.enter(cells, Counts(edges=cells.edges, total=total, bad=np.where(lost, 7, total / 2)))
    budget_store.save(fleet.env.db, budget_queries.key(fleet.env, slo), history.pages)
    assert fleet.triage(slo).verdict.freeze_recommended

    migration = import_module("bot.db.migrations.versions.0005_count_history_again")
    with fleet.env.db.begin() as connection, Operations.context(MigrationContext.configure(connection)):
        migration.upgrade()
    keep_current(fleet.env)

    [(_, evidence)] = triage_queries.stored_evidence(fleet.env)
    assert (evidence.budget.failed, evidence.budget.coverage) == (
        pytest.approx(46 * 7, abs=7),
        pytest.approx(1),
    )
    fleet.env.db.dispose()
