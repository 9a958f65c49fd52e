"""Sloth, Pyrra and OpenSLO documents, and the PromQL in them."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.common.errors import Refused
from core.common.model import DAY
from core.common.yaml import read_documents
from core.incidents.alert import Alert
from core.incidents.matching import candidates
from core.slo.expressions import parse
from core.slo.labels import SERVICE_LABELS
from core.slo.selectors import matchers
from core.slo.slo import Slo
from core.specs.documents import Specs
from core.specs.events import read_events
from core.specs.grouping import kept_labels
from core.specs.indicators import of_ratio


def spelled(terms):
    marks = {"increase": "", "samples": "#", "ones": "1#", "observations": "h#"}
    return " ".join(
        f"{'+' if t.sign > 0 else '-'}{marks[t.counts]}{t.selector}{f'<{t.within}' if t.within else ''}"
        for t in terms
    )


def read(*documents, **other_files):
    files = {"f": "\n---\n".join(map(json.dumps, documents))} | {
        k: json.dumps(v) for k, v in other_files.items()
    }
    return Specs([document for k, v in files.items() for document in read_documents(v.encode(), f"{k}.yaml")])


@pytest.mark.parametrize(
    ("query", "terms", "by"),
    [
        ("sum(rate(a[{{ .Window }}])) by (host)", "+a", ("host",)),
        ("sum(increase(a[1h])) - (sum(rate(b[1h])) - sum(c))", "+a -b +c", ()),
        ("(sum(rate(a[5m])) > 0) OR on() vector(0)", "+a", ()),
        ("sum(rate(a[5m])) or 0 * sum(rate(b[5m]))", "+a", ()),
        ("sum(job:operations_generated:sum)", "+job:operations_generated:sum", ()),
        ("sum without (pod) (sum by (pod, host) (rate(a[5m])))", "+a", ("host",)),
        ("a{path=~`/v\\d`}", '+a{path=~"/v\\\\d"}', ()),
        ("histogram_count(sum(rate(h[5m]))) * histogram_fraction(0, 0.2, sum(rate(h[5m])))", "+h#h<0.2", ()),
    ],
)
def test_counts(query, terms, by):
    assert (spelled(read_events(parse(query))), kept_labels(parse(query)).by) == (terms, by)


@pytest.mark.parametrize(
    ("query", "total", "bad"),
    [
        ("(sum(rate(a[5m])) / clamp_min(sum(rate(b[5m])), 1)) or vector(0)", "+b", "+a"),
        ("1 - sum(rate(a[5m])) / sum(rate(b[5m]))", "+b", "+b -a"),
        ("1 - (sum(rate(b[5m])) - sum(rate(a[5m]))) / sum(rate(b[5m]))", "+b", "+a"),
        ("1 - avg(avg_over_time(up[5m]))", "+#up", "+#up -1#up"),
        ("sum(rate(a[5m])) / (clamp_min(sum(rate(b[5m])), 0.0001) or 0 * b + 1)", "+b", "+a"),
        ("(sum(rate(a[5m])) + 0) / (sum(rate(b[5m])) + 0.0001)", "+b", "+a"),
        ("clamp_max(sum(rate(a[5m])) / scalar(sum(rate(b[5m]))), 1) # it's capped", "+b", "+a"),
        ("1 - (sum(rate(a[5m])) / sum(rate(b[5m])) or on () vector(1))", "+b", "+b -a"),
    ],
)
def test_ratios(query, total, bad):
    sli = of_ratio(query, "bad").sli
    assert (spelled(sli.total), spelled(sli.bad)) == (total, bad)


@pytest.mark.parametrize(
    "query",
    [
        "max(a)",
        "a * 2",
        "a or b",
        "a > bool 0",
        "a > 5",
        "a or vector(1)",
        "a + 0.0001",
        "clamp_min(a, 1)",
        "a offset 1h",
        "sum(job:a:rate5m)",
        "sum_over_time(job:a:rate5m[1h])",
        "(" * 5000,
        "a{",
    ],
    ids=lambda query: query[:20],
)
def test_what_is_not_a_count_is_never_taken_for_one(query):
    with pytest.raises(ValueError, match=r"expected|not supported|at most"):
        read_events(parse(query))


@given(st.integers(1, 10**8), st.sampled_from([1, 1000]))
def test_a_bucket_matches_each_spelling_of_its_bound_and_no_other(digits, scale):
    bound = digits / scale
    spellings = {repr(bound), repr(bound).removesuffix(".0")}
    for typed in spellings:
        [le] = matchers(read_events(parse(f'a{{le="{typed}"}}'))[0].selector)
        assert all(re.fullmatch(le.value, stored) for stored in spellings)
        assert not re.fullmatch(le.value, repr(bound * 100))


def sloth(*slis):
    slos = [{"name": f"slo{n}", "objective": 99.9, "sli": sli} for n, sli in enumerate(slis)]
    return {
        "apiVersion": "sloth.slok.dev/v1",
        "kind": "PrometheusServiceLevel",
        "spec": {"service": "shop", "slos": slos},
    }


def pyrra(indicator, name="quick"):
    spec = {"target": "99", "window": "2w", "indicator": indicator}
    return {
        "apiVersion": "pyrra.dev/v1alpha1",
        "kind": "ServiceLevelObjective",
        "metadata": {"name": name},
        "spec": spec,
    }


def openslo(kind, name, **spec):
    return {"apiVersion": "openslo/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def source(query, kind="Prometheus"):
    return {"metricSource": {"type": kind, "spec": {"query": query}}}


def sli(bad, **more):
    return openslo("SLI", "ok", ratioMetric={"bad": source(bad), "total": source("b")} | more)


EVENTS = {"events": {"errorQuery": "sum(rate(a[{{.window}}]))", "totalQuery": "sum(rate(b[{{.window}}]))"}}
BY_REFERENCE = openslo(
    "SLO",
    "up",
    service="shop",
    indicatorRef="ok",
    timeWindow=[{"duration": "1M"}],
    objectives=[{"target": 0.9993}],
)


def asking(**spec):
    return [BY_REFERENCE | {"spec": BY_REFERENCE["spec"] | spec}, sli("a")]


ISTIO = {"id": "sloth-common/istio/v1/availability", "options": {"service": "s", "namespace": "n"}}
ALPHA = {side: {"source": "prometheus", "query": side} for side in ("good", "total")}


@pytest.mark.parametrize(
    ("documents", "expected"),
    [
        ([sloth(EVENTS), sloth(EVENTS)], ("shop", 99.9, 30, "+a")),
        (
            [sloth({"plugin": ISTIO})],
            (
                "shop",
                99.9,
                30,
                '+istio_requests_total{destination_service_name="s",destination_service_namespace="n",response_code=~"(5..|429)"}',
            ),
        ),
        (
            [pyrra({"ratio": {"errors": {"metric": "a"}, "total": {"metric": 'b{job="shop"}'}}})],
            ("shop", 99, 14, "+a"),
        ),
        (
            [pyrra({"latencyNative": {"latency": "200ms", "total": {"metric": "h"}}})],
            ("quick", 99, 14, "+h#h -h#h<0.2"),
        ),
        (
            [{"kind": "List", "items": [pyrra({"bool_gauge": {"metric": "up"}})]}],
            ("quick", 99, 14, "+#up -1#up"),
        ),
        (
            [
                [
                    BY_REFERENCE,
                    openslo("SLI", "ok", ratioMetric={"good": source("a"), "total": source("sum(b)")}),
                ]
            ],
            ("shop", 99.93, 30, "+b -a"),
        ),
        (
            [
                openslo(
                    "SLO",
                    "up",
                    service="shop",
                    timeWindows=[{"count": 7, "unit": "Day"}],
                    objectives=[{"target": 0.99, "ratioMetrics": ALPHA}],
                )
            ],
            ("shop", 99, 7, "+total -good"),
        ),
    ],
)
def test_each_format_ends_in_an_slo(documents, expected):
    specs = read(*documents)

    [slo] = specs.slos.values()
    assert (slo.service, slo.objective, slo.window.days, spelled(slo.sli.bad)) == expected
    assert not specs.skipped


@pytest.mark.parametrize(
    ("document", "why"),
    [
        (sloth(EVENTS, {"plugin": {"id": "mine"}}), "slo1: the SLI plugin mine is not supported"),
        (sloth(EVENTS, {"events": {"errorQuery": "a"}}), "slo1: sli.events.total_query"),
        (sloth({"raw": {"errorRatioQuery": "rate(b[5m]) / rate(a[5m])"}}), "already has a different SLO"),
        (BY_REFERENCE, "defines its SLI 'ok'"),
        ([BY_REFERENCE, openslo("SLI", "ok", thresholdMetric=source("a"))], "`op` and `value`"),
        ([BY_REFERENCE, openslo("SLI", "ok", ratioMetric={"raw": source("a")})], "`rawType`"),
        (sloth(EVENTS, {"raw": {"errorRatioQuery": "vector(0)"}}), "reads no metric"),
        (sloth(EVENTS, {"raw": {"errorRatioQuery": 'a{job="{{ .Values.job }}"}'}}), "template"),
        (sloth(EVENTS, {"raw": {"errorRatioQuery": "a /\u00a0b"}}), "no-break space"),
        (sloth(EVENTS, EVENTS | {"raw": {"errorRatioQuery": "a"}}), "exactly one of"),
        (
            sloth(EVENTS, {"plugin": ISTIO | {"options": ISTIO["options"] | {"filtr": "a"}}}),
            "no option `filtr`",
        ),
        (pyrra({"bool_gauge": {"metric": "up"}, "grouping": ["pod"]}), "`grouping` has no meaning"),
        (pyrra({"bool_gauge": {"metric": "up", "groupings": ["pod"]}}), "Did you mean `grouping`?"),
        (pyrra({"bool_gauge": {"metric": "up"}}) | {"apiVersion": "other.io/v1"}, "'other.io/v1' is not"),
        (asking(timeWindow=None, window="7d"), "`window` has no meaning"),
        (asking(objectives=[{"target": 0.99, "timeWindow": [{"duration": "7d"}]}]), "`timeWindow` has no"),
        (
            [BY_REFERENCE | {"metadata": {"name": "a", "timeWindow": "7d"}}, sli("a")],
            "metadata: `timeWindow` has no",
        ),
        (
            [BY_REFERENCE, sli("a", total={"metricSource": {"counter": False, "spec": {"query": "b"}}})],
            "`counter` has no meaning",
        ),
        (asking(objectives=[]), "spec.objectives: expected at least one"),
        (asking(objectives=[{"target": 0.99, "targetPercent": 99.9}]), "one meaning"),
        (asking(objectives=[{"target": 0.99, "timeSliceTarget": 0.9}]), "`budgetingMethod`"),
        (asking(budgetingMethod="Timeslices"), "`timeSliceWindow`"),
        (asking(budgetingMethod="Minutes"), "budgeting_method"),
        (asking(timeWindow=[{"duration": "7d"}, {"duration": "28d"}]), "only one"),
        (asking(timeWindow=[{"duration": "30d", "isRolling": False}]), "`calendar.startTime`"),
        (asking(timeWindow=[{"duration": "1M", "calendar": {"timeZone": "Mars/Gale"}}]), "Mars/Gale"),
        (
            [
                BY_REFERENCE,
                openslo("SLI", "ok", ratioMetric={"bad": source("a", "Datadog"), "total": source("b")}),
            ],
            "Datadog",
        ),
        (pyrra("fast"), "spec.indicator: expected keys and values"),
    ],
)
def test_what_cannot_be_read_is_skipped_by_name_and_stops_nothing_else(document, why):
    specs = read(sloth(EVENTS), document)

    assert list(specs.slos) == [("shop", "slo0")]
    [message] = specs.skipped
    assert message.startswith("f.yaml, line 3: ")
    assert why in message
    assert "after validation" not in message


def test_a_file_of_slis_that_are_in_use_is_not_called_skipped():
    assert not read(BY_REFERENCE, slis=sli("a")).skipped


def test_an_sli_in_the_same_file_comes_first_and_rivals_elsewhere_are_not_guessed_between():
    [slo] = read(BY_REFERENCE, sli("mine"), other=sli("theirs")).slos.values()
    assert spelled(slo.sli.bad) == "+mine"

    [message] = read(BY_REFERENCE, one=sli("mine"), other=sli("theirs")).skipped
    assert "defined differently in one.yaml, line 1 and in other.yaml, line 1" in message


def test_pyrra_slos_of_one_name_in_two_namespaces_each_get_their_own_alerts():
    def within(namespace):
        objective = pyrra({"bool_gauge": {"metric": f'up{{job="shop",namespace="{namespace}"}}'}})
        return objective | {"metadata": {"name": "quick", "namespace": namespace}}

    slos = list(read(within("staging"), within("prod")).slos.values())

    for namespace in ("staging", "prod"):
        alert = Alert(
            labels={"slo": "quick", "job": "shop", "namespace": namespace}, starts_at=2e9, heard_at=2e9
        )
        assert [slo.name for slo in candidates(alert, slos)] == [f"{namespace}/quick"]


def test_a_file_with_no_slo_says_so():
    assert read({"kind": "ConfigMap"}).skipped == ["f.yaml: it holds no Sloth, Pyrra or OpenSLO document."]


@pytest.mark.parametrize(
    ("labels", "name", "severity"),
    [
        ({"sloth_id": "shop-slo1", "sloth_severity": "page", "severity": "home"}, "slo1", "page"),
        (
            {"slo": "quick", "long": "1d", "short": "2h", "severity": "warning", "job": "shop"},
            "quick",
            "ticket",
        ),
    ],
)
def test_each_tools_alerts_find_their_slo(labels, name, severity):
    slos = list(read(sloth(EVENTS, EVENTS), pyrra({"bool_gauge": {"metric": "up"}})).slos.values())
    alert = Alert(labels=labels, starts_at=2e9, heard_at=2e9)

    assert ([slo.name for slo in candidates(alert, slos)], alert.severity) == ([name], severity)


def test_an_alert_of_an_slo_that_is_not_loaded_is_not_judged_on_another():
    slos = list(read(sloth(EVENTS)).slos.values())
    labels = {"sloth_service": "shop", "sloth_id": "shop-freshness", "sloth_slo": "freshness"}

    assert candidates(Alert(labels={"service": "shop"}, starts_at=2e9, heard_at=2e9), slos) == slos
    assert not candidates(Alert(labels=labels, starts_at=2e9, heard_at=2e9), slos)


def alert(**labels):
    return Alert(labels=labels, starts_at=2e9, heard_at=2e9)


def names(slos):
    return [slo.name for slo in slos]


def test_a_pyrra_alert_of_an_objective_that_is_not_loaded_matches_none():
    slos = list(read(pyrra({"bool_gauge": {"metric": 'up{job="shop"}'}})).slos.values())

    assert names(candidates(alert(slo="quick", job="shop"), slos)) == ["quick"]
    assert not candidates(alert(slo="answers", job="shop"), slos)


@pytest.mark.parametrize("label", ["site", "tenant"])
def test_slos_of_one_name_that_differ_by_a_label_each_get_their_own_alerts(label):
    def in_pyrra(value):
        objective = pyrra({"bool_gauge": {"metric": f'up{{job="shop",dc=~"{value}.*"}}'}})
        return objective | {"metadata": {"name": "quick", "labels": {f"pyrra.dev/{label}": value}}}

    def in_sloth(value):
        resource = sloth({"raw": {"errorRatioQuery": f"avg(down_{value})"}})
        return resource | {"spec": resource["spec"] | {"labels": {label: value, "team": "web"}}}

    specs = read(*(make(value) for make in (in_pyrra, in_sloth) for value in ("east", "west")))
    slos = list(specs.slos.values())

    assert not specs.skipped
    for tool_labels, name in (
        ({"slo": "quick", "job": "shop"}, "quick"),
        ({"sloth_id": "shop-slo0"}, "slo0"),
    ):
        for value in ("east", "west"):
            assert names(candidates(alert(**tool_labels, **{label: value}), slos)) == [f"{value}/{name}"]
        assert not candidates(alert(**tool_labels, **{label: "north"}), slos)


@pytest.mark.parametrize("label", SERVICE_LABELS)
def test_alerts_and_specs_name_a_service_by_the_same_labels(label):
    slos = list(read(pyrra({"bool_gauge": {"metric": f'up{{{label}="shop"}}'}})).slos.values())

    assert [slo.service for slo in candidates(alert(**{label: "shop"}), slos)] == ["shop"]


def test_a_pyrra_objective_needs_no_api_group():
    assert read(pyrra({"bool_gauge": {"metric": "up"}}) | {"apiVersion": "v1alpha1"}).slos


def test_a_period_in_a_sloth_file_is_used():
    resource = sloth(EVENTS)
    [slo] = read(resource | {"spec": resource["spec"] | {"sloPeriod": "7d"}}).slos.values()

    assert slo.window == 7 * DAY


def test_alert_windows_set_the_period_and_the_tiers():
    def tier(percent, long, short):
        return {"errorBudgetPercent": percent, "longWindow": long, "shortWindow": short}

    page = {"quick": tier(8, "30m", "2m"), "slow": tier(12.5, "6h", "30m")}
    ticket = {"quick": tier(20, "1d", "2h"), "slow": tier(42, "3d", "6h")}
    spec = {"sloPeriod": "7d", "page": page, "ticket": ticket}
    specs = read(
        sloth(EVENTS), windows={"apiVersion": "sloth.slok.dev/v1", "kind": "AlertWindows", "spec": spec}
    )

    [slo] = specs.slos.values()
    tiers = [*slo.policy.page_tiers, *slo.policy.ticket_tiers]
    assert [slo.factor(tier.share, tier.long) for tier in tiers] == [26.88, 3.5, 1.4, 1]
    assert tiers[0].short.seconds == 120
    assert not specs.skipped


@pytest.mark.parametrize(
    ("plugin", "options", "bad"),
    [
        ("coredns/availability", {}, '+coredns_dns_responses_total{rcode=~"SERVFAIL"}'),
        ("coredns/availability", {"custom_rcode_regex": "A|B"}, '+coredns_dns_responses_total{rcode=~"A|B"}'),
        ("prometheus/targets/availability", {"filter": '{job="a"}'}, '+#up{job="a"} -1#up{job="a"}'),
        ("prometheus/rules/eval-availability", {}, "+prometheus_rule_evaluation_failures_total"),
        (
            "traefik/v2/latency",
            {"service_name_regex": "a.*", "bucket": "0.3", "exclude_errors": True},
            '+traefik_service_request_duration_seconds_count{code!~"5..",service=~"a.*"} '
            '-traefik_service_request_duration_seconds_bucket{code!~"5..",le="0.3",service=~"a.*"}',
        ),
    ],
)
def test_sloths_common_plugins(plugin, options, bad):
    [slo] = read(sloth({"plugin": {"id": f"sloth-common/{plugin}", "options": options}})).slos.values()

    assert (spelled(slo.sli.bad), slo.group_without) == (bad, None)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("kind: SLO\nmetadata:\n  name: {{ .Release.Name }}\n", "line 3: .*template"),
        ("{{- if .Values.slo }}\nkind: SLO\n{{- end }}\n", "line 1: .*template"),
        ("version:\u00a0prometheus/v1\nservice: shop\n", "line 1: .*no-break space"),
        ("spec:\n\u00a0\u00a0target: 99\n", "line 2: .*no-break space"),
        ("sli:\n  total:\u00a0hits\n", "line 2: .*no-break space"),
        ("```yaml\nkind: SLO\n```\n", "line 1: .*Markdown"),
    ],
)
def test_text_that_only_looks_like_yaml_is_named(text, why):
    with pytest.raises(Refused, match=why):
        read_documents(text.encode(), "f.yaml")


def test_openslo_slos_of_one_name_are_found_by_a_hand_written_alert():
    specs = read(
        *(BY_REFERENCE | {"metadata": {"name": "up", "labels": {"env": [env]}}} for env in ("prod", "dev")),
        sli("a"),
    )
    slos = list(specs.slos.values())

    assert names(candidates(alert(service="shop", env="dev"), slos)) == ["dev/up"]
    assert names(candidates(alert(service="shop", env="prod", slo="up"), slos)) == ["prod/up"]


@pytest.mark.parametrize(("slo_name", "matches"), [("shop-errors", True), ("requests-latency", False)])
def test_an_slo_in_the_config_takes_another_tools_alert_only_of_its_own_kind(slo_name, matches):
    slo = Slo(service="shop", objective=99, sli=of_ratio("sum(rate(a[5m])) / sum(rate(b[5m]))", "bad").sli)

    assert bool(candidates(alert(sloth_service="shop", sloth_slo=slo_name), [slo])) == matches


@pytest.mark.parametrize("start", ["2022-02-01 12:00:00", "1 Feb 2022 12:00", "2022-02-01T03:00:00Z"])
def test_a_calendars_start_may_be_spelled_in_any_clear_way(start):
    calendar = {"startTime": start, "timeZone": "Asia/Tokyo"}
    [slo] = read(asking(timeWindow=[{"duration": "1M", "calendar": calendar}])).slos.values()

    assert str(slo.calendar.start) == "2022-02-01 12:00:00"
