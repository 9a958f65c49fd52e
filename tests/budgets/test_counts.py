"""Events are counted exactly, on each backend and at any scrape interval."""

import shutil
import time
import uuid

import httpx
import numpy as np
import pytest

from bot.budgets.counts import read_counts, read_terms
from bot.clients.sizes import SERIES_LIMIT, Size
from bot.demo import servers, tsdb
from core.budgets.counts import Counts
from core.slo import promql, queries, selectors
from core.slo.slo import Sli, Slo, Term
from tests.support.backends import Proxy, env_for, victoria_metrics, write_native_histogram
from tests.support.running import eventually

HOUR = 3600
START = (time.time() // HOUR - 100) * HOUR


@pytest.fixture(scope="module", params=["prometheus", "left-open ranges", "victoria-metrics"])
def backend(request, prometheus, tmp_path_factory):
    """Where to write, and where to ask."""
    if request.param == "prometheus":
        yield prometheus, prometheus
    elif request.param == "left-open ranges":
        with Proxy(prometheus, left_open=True) as proxy:
            yield prometheus, proxy.url
    else:
        if not shutil.which("victoria-metrics"):
            pytest.skip("victoria-metrics is not on PATH")
        with victoria_metrics(tmp_path_factory.mktemp("vm")) as url:
            yield url, url


def read_events(env, sli, edges):
    terms = read_terms(env, sli, edges)
    total, bad = (
        sum(term.sign * terms[term].events.sum(axis=0) for term in side) for side in (sli.total, sli.bad)
    )
    return Counts(edges=edges, total=total, bad=bad)


def steady(since=-HOUR, until=6 * HOUR, every=60, **labels):
    """One event a second, on a counter that is already old."""
    times = np.arange(since, until + 1, every)
    return labels, times, 1_000_000 + times


def errors(times, values, **labels):
    return labels | {"status": "500"}, np.array(times), np.array(values)


MINUTES = np.arange(-HOUR, 6 * HOUR + 1, 60)
OUTAGE = np.r_[-48 * HOUR, MINUTES[MINUTES > HOUR]]
INTERVALS = (5, 15, 60, 120)
CASES = {
    "births": [
        steady(),
        errors([4000], [5], pod="lone"),
        errors([8000, 8060, 8120], [3, 3, 4], pod='a"b\\(c'),
    ],
    "gaps": [steady(), errors([-5 * HOUR, 2 * HOUR + 60, 5 * HOUR + 60], [70, 72, 75], pod='a"b\\(c')],
    "outage": [({}, OUTAGE, 1_000_000 + OUTAGE)],
    "edge": [steady(since=HOUR + 600), errors([HOUR + 600, HOUR + 660], [40, 41])],
    "relabelled": [
        steady(until=2 * HOUR),
        steady(since=2 * HOUR + 60, cluster="new"),
        errors([2 * HOUR + 60, 3 * HOUR + 60], [900, 902], cluster="new"),
    ],
    "restarts": [({}, MINUTES, (MINUTES - 60) % 5400 + 60)],
    "routes": [
        steady(route="/a", pod="1"),
        steady(route="/a", pod="2"),
        steady(route="/b", pod="1", status="500"),
    ],
    "dip": [({}, MINUTES, 1_000_000 + MINUTES - 61 * (MINUTES == 1800))],
    "newly scraped": [
        steady(),
        steady(since=2 * HOUR + 60, pod="old"),
        errors([2 * HOUR + 60, 3 * HOUR + 60], [900, 902], pod="old"),
    ],
    "probe": [({}, MINUTES, MINUTES % 600 != 0)],
    **{f"every {every}": [steady(every=every)] for every in INTERVALS},
}


class Loaded:
    """Every case in one load. Times are seconds from START."""

    def __init__(self, store, url):
        self.env, self.metric = env_for(url), f"m{uuid.uuid4().hex}"
        series = [
            ({"__name__": self.metric, "case": case} | labels, START + times, values)
            for case, own in CASES.items()
            for labels, times, values in own
        ]
        tsdb.write(store, series)

        def all_there():
            httpx.get(f"{store}/internal/force_flush", trust_env=False)
            samples = self.env.prometheus.instant(
                f"sum(count_over_time({self.metric}[30d]))", START + 9 * HOUR
            )
            return samples and samples[0].value == sum(len(times) for _, times, _ in series)

        eventually(all_there)

    def selector(self, case, **labels):
        return selectors.with_labels(self.metric, {"case": case} | labels)

    def sli(self, case):
        total, bad = self.selector(case), self.selector(case, status="500")
        return Sli(total=(Term(selector=total),), bad=(Term(selector=bad),))

    def read(self, case, width=HOUR, sli=None):
        return read_events(self.env, sli or self.sli(case), START + np.arange(0, 6 * HOUR + 1, width))

    def hours(self, case, width):
        """Total and bad events in each hour, read in buckets of this width."""
        if width == "samples":  # short reads fetch them all
            hours = [
                read_events(self.env, self.sli(case), START + HOUR * np.array([n, n + 1])) for n in range(6)
            ]
            return [[round(np.nansum(getattr(hour, side))) for hour in hours] for side in ("total", "bad")]
        counted = self.read(case, width)
        return [
            np.nansum(events.reshape(6, -1), axis=1).round().tolist()
            for events in (counted.total, counted.bad)
        ]


@pytest.fixture(scope="module")
def loaded(backend):
    return Loaded(*backend)


widths = pytest.mark.parametrize("width", [60, HOUR])
ways = pytest.mark.parametrize("width", [60, HOUR, "samples"])


@ways
@pytest.mark.parametrize("every", INTERVALS)
def test_any_scrape_interval_gives_the_exact_count(loaded, every, width):
    assert loaded.hours(f"every {every}", width) == [[3600] * 6, [0] * 6]


@ways
def test_a_newborn_series_counts_its_first_value(loaded, width):
    assert loaded.hours("births", width)[1] == [0, 5, 4, 0, 0, 0]


@ways
def test_a_series_back_from_a_gap_is_not_newborn(loaded, width):
    assert loaded.hours("gaps", width)[1] == [0, 0, 2, 0, 0, 3]


@ways
def test_events_in_an_outage_of_days_are_counted_when_it_ends(loaded, width):
    assert sum(loaded.hours("outage", width)[0]) == 54 * HOUR


@ways
def test_the_edge_of_retention_is_not_a_new_series(loaded, width):
    assert loaded.hours("edge", width) == [[0, 3001, 3600, 3600, 3600, 3600], [0, 1, 0, 0, 0, 0]]
    assert np.isnan(loaded.read("edge").total[0])


@ways
def test_old_counters_under_new_labels_are_not_newborn(loaded, width):
    assert loaded.hours("relabelled", width) == [[3600, 3600, 3600, 3602, 3600, 3600], [0, 0, 0, 2, 0, 0]]


@ways
def test_restarts_lose_nothing(loaded, width):
    assert loaded.hours("restarts", width)[0] == pytest.approx([3600] * 6, rel=0.02)


def test_a_counter_that_dips_was_not_reset(loaded):
    assert loaded.hours("dip", "samples")[0][0] == 3601


@pytest.mark.parametrize("rate", [0.2, 1e6], ids=["every sample", "last values"])
def test_uneven_buckets_add_up_to_the_same(loaded, rate):
    edges = START + np.array([0, HOUR, 2 * HOUR, 2 * HOUR + 60, 2 * HOUR + 120, 2 * HOUR + 137.5])
    counted = read_counts(loaded.env, loaded.sli("every 5"), edges, Size(1, rate)).counts
    assert counted.total.tolist() == [3600, 3600, 60, 60, 15]


def test_a_native_histogram(tmp_path):
    every = Term(selector="latency", counts="observations")
    sli = Sli(total=(every,), bad=(every, every.replace(within=1, sign=-1)))
    with servers.prometheus(tmp_path, "--enable-feature=native-histograms") as url:
        write_native_histogram(url, {"__name__": "latency"}, START + 60 * np.arange(-99, 200), 60, 6)
        env = env_for(url)
        for width in (60, HOUR):
            counted = read_events(env, sli, START + np.arange(0, 2 * HOUR + 1, width))
            assert (counted.total.sum(), counted.bad.sum()) == pytest.approx((66 * 120, 6 * 120))
        query = promql.error_ratio(Slo(service="shop", objective=99, sli=sli), "5m")
        assert env.prometheus.instant(query, START)[0].value == pytest.approx(6 / 66)


def test_a_native_histogram_counts_a_new_series_first_value_and_not_an_old_ones(tmp_path):
    every, failed = (
        Term(selector=text, counts="observations") for text in ("latency", 'latency{code="500"}')
    )
    minutes = START + 60 * np.arange(-99, 200)
    with servers.prometheus(tmp_path, "--enable-feature=native-histograms") as url:

        def write(seconds, quick, slow, since=1, **labels):
            write_native_histogram(url, {"__name__": "latency"} | labels, seconds, quick, slow, since)

        write(minutes, 600, 0, code="200")
        write(minutes[110:111], 0, 50, code="500")
        write(minutes[170:], 0, 1, since=10**6, code="500", pod="old")
        write(minutes[:130], 10, 0, pod="restarts")
        write(minutes[130:], 10, 0, pod="restarts")
        for bad in ((failed,), (every, every.replace(within=1, sign=-1))):
            for width in (60, HOUR):
                edges = START + np.arange(0, 2 * HOUR + 1, width)
                counted = read_events(env_for(url), Sli(total=(every,), bad=bad), edges)
                assert counted.bad.sum() == pytest.approx(50 + 49, abs=1.5)
                assert counted.total.sum() == pytest.approx(610 * 120 + 99, rel=0.001)


def test_a_histogram_bucket_that_does_not_exist_is_no_data(loaded):
    total = loaded.sli("routes").total
    good = Term(selector=loaded.selector("routes", le="0.3"), sign=-1)
    assert np.isnan(loaded.read("routes", sli=Sli(total=total, bad=(*total, good))).bad).all()


def test_rows_by_label(loaded):
    sli, edges = loaded.sli("routes"), START + np.array([0, HOUR])
    total, bad = (
        {labels["route"]: events for labels, [events] in zip(*rows, strict=True)}
        for rows in read_terms(loaded.env, sli, edges, ["route"]).values()
    )
    assert (total, bad) == ({"/a": 7200, "/b": 3600}, {"/b": 3600})
    assert len(read_terms(loaded.env, sli, edges, None)[sli.total[0]].labels) == 3


@widths
def test_a_probe_counts_each_sample_once(loaded, width):
    samples, ones = (Term(selector=loaded.selector("probe"), counts=kind) for kind in ("samples", "ones"))
    counted = loaded.read("probe", width, sli=Sli(total=(samples,), bad=(samples, ones.replace(sign=-1))))
    assert (counted.total.sum(), counted.bad.sum()) == (360, 36)


@widths
def test_past_the_series_limit_prometheus_estimates(loaded, width):
    edges = START + np.arange(0, HOUR + 1, width)
    counted = read_counts(loaded.env, loaded.sli("routes"), edges, Size(SERIES_LIMIT + 1, 1)).counts
    assert (counted.total.sum(), counted.bad.sum()) == pytest.approx((10800, 3600), rel=0.02)


@widths
@pytest.mark.parametrize("written_as", ["bad", "good"])
@pytest.mark.parametrize(("case", "failed"), [("births", 9), ("relabelled", 2), ("newly scraped", 2)])
def test_past_the_series_limit_new_failures_count_and_old_ones_do_not(
    loaded, case, failed, written_as, width
):
    sli, edges = loaded.sli(case), START + np.arange(0, 4 * HOUR + 1, width)
    if written_as == "good":
        good = Term(selector=f'{loaded.metric}{{case="{case}",status!="500"}}', sign=-1)
        sli = sli.replace(bad=(*sli.total, good))
    assert np.nansum(read_counts(loaded.env, sli, edges, Size(SERIES_LIMIT + 1, 1)).counts.bad) == failed


@pytest.mark.parametrize(("labels", "ratio"), [({}, 1 / 3), ({"route": "/a"}, 0), ({"route": "/b"}, 1)])
@pytest.mark.parametrize("written_as", ["bad", "good"])
def test_the_error_ratio_query(loaded, labels, ratio, written_as):
    sli = loaded.sli("routes")
    if written_as == "good":
        good = Term(selector=f'{loaded.metric}{{case="routes",status!="500"}}', sign=-1)
        sli = sli.replace(bad=(*sli.total, good))
    slo = Slo(service="shop", objective=99, sli=sli)
    [samples] = loaded.env.prometheus.instant(promql.error_ratio(slo, "5m", labels), START + HOUR)
    assert samples.value == pytest.approx(ratio)
    assert all(
        loaded.env.prometheus.instant(query, START + HOUR) for _, query in queries.for_card(slo, [labels])
    )
