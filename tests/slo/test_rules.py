"""`burnbot rules`, under `promtool test rules`."""

import json
import subprocess

import pytest

from bot.config.file import parse
from bot.demo.servers import program
from core.incidents.alert import Alert
from core.incidents.matching import candidates
from core.slo.rules import rules_file

SLI = {"total": 'calls{app="shop"}', "bad": 'calls{app="shop",code="500"}'}
OK, FAILED = 'calls{app="shop",code="200"}', 'calls{app="shop",code="500"}'
OWN, UP_A = 'calls{app="shop",code="200",job="pods",instance="a"}', 'up{job="pods",instance="a"}'
NAMED = {"service": "shop", "slo": "availability", "app": "shop"}
PAGE, TICKET = (
    {"alertname": "ErrorBudgetBurn", "severity": severity} | NAMED for severity in ("page", "ticket")
)
LATENCY = {"total": 'wait_count{app="shop"}', "good": 'wait_bucket{app="shop",le="1"}'}
HOUR_OF = "0+{}x60".format

# The service's settings, its series by the minute, and the alerts that are firing after an hour.
CASES = {
    "a fast burn pages": ({}, {OK: HOUR_OF(980), FAILED: HOUR_OF(20)}, [PAGE, TICKET]),
    "a slow burn is a ticket": ({}, {OK: HOUR_OF(998), FAILED: HOUR_OF(2)}, [TICKET]),
    "a burn that is over does not page": ({}, {OK: HOUR_OF(950), FAILED: "0+50x25 1250x35"}, [TICKET]),
    "no error series is health": ({}, {OK: HOUR_OF(1000)}, []),
    "an idle service is not absent": ({}, {OK: "5x60", FAILED: "1x60"}, []),
    "a burn after an idle spell pages": ({}, {OK: "0x50 0+900x9", FAILED: "0x50 0+100x9"}, [PAGE, TICKET]),
    "a few failures are not enough": ({}, {OK: HOUR_OF(1), FAILED: "0x57 1 2 3"}, []),
    "vanished series are reported": ({}, {OK: "0+1000x40"}, [TICKET | {"alertname": "SLOMetricAbsent"}]),
    "every target down pages, for as long as it lasts": (
        {},
        {OWN: "0+1000x20 stale", UP_A: "1x20 0x40"},
        [PAGE | {"alertname": "AllTargetsDown"}, TICKET | {"alertname": "SLOMetricAbsent"}],
    ),
    "new targets that never come up page": (
        {},
        {OWN: "0+1000x57 stale", UP_A: "1x57 stale", 'up{app="shop",job="pods",instance="b"}': "_x58 0x2"},
        [PAGE | {"alertname": "AllTargetsDown"}],
    ),
    "one target of two does not": (
        {},
        {
            OWN: "0+1000x57 stale",
            UP_A: "1x55 0x5",
            OWN.replace('"a"', '"b"'): HOUR_OF(9),
            UP_A.replace('"a"', '"b"'): "1x60",
        },
        [],
    ),
    "nor does a service that is scaled to zero": (
        {},
        {OWN: "0+1000x57 stale", UP_A: "1x57 stale", 'up{job="pods",instance="other"}': "0x60"},
        [],
    ),
    "a shorter window pages sooner": (
        {"window": "7d"},
        {OK: HOUR_OF(996), FAILED: HOUR_OF(4)},
        [PAGE, TICKET],
    ),
    "but never within the budget": ({"window": "1d"}, {OK: HOUR_OF(9992), FAILED: HOUR_OF(8)}, []),
    "maintenance is quiet": (
        {"maintenance": {"start": "1970-01-01T00:00:00Z", "end": "1970-01-01T02:00:00Z"}},
        {OK: HOUR_OF(500), FAILED: HOUR_OF(500)},
        [],
    ),
    "latency, with the bound spelled as Prometheus 3 does": (
        {"sli": LATENCY},
        {'wait_count{app="shop"}': HOUR_OF(1000), 'wait_bucket{app="shop",le="1.0"}': HOUR_OF(998)},
        [TICKET],
    ),
    "a bucket that does not exist is missing data, not slowness": (
        {"sli": LATENCY},
        {'wait_count{app="shop"}': HOUR_OF(1000), 'wait_bucket{app="shop",le="2"}': HOUR_OF(1000)},
        [TICKET | {"alertname": "SLOMetricAbsent"}],
    ),
    "each group alerts by itself": (
        {"group_by": "zone"},
        {
            f'calls{{app="shop",code="{code}",zone="{zone}"}}': HOUR_OF(n)
            for code, zone, n in [(200, "a", 998), (500, "a", 2), (200, "b", 9000)]
        },
        [TICKET | {"zone": "a"}],
    ),
    "a group's own `service` label is kept": (
        {"group_by": "service"},
        {
            f'calls{{app="shop",code="{code}",service="{rpc}"}}': HOUR_OF(n)
            for code, rpc, n in [(200, "a", 998), (500, "a", 2), (200, "b", 9000)]
        },
        [TICKET | {"service": "a", "slo_service": "shop"}],
    ),
    "a formula pages": (
        {"sli": {"total": 'count(up{app="shop"})', "bad": 'count(up{app="shop"} == 0)'}},
        {'up{app="shop",pod="a"}': "1x60", 'up{app="shop",pod="b"}': "1x40 0x19"},
        [PAGE, TICKET],
    ),
    "a formula's fallback does not hide that its series have vanished": (
        {"sli": {"total": 'count(up{app="shop"}) or vector(1)', "bad": 'count(up{app="shop"} == 0)'}},
        {'up{app="shop"}': "1x30"},
        [TICKET | {"alertname": "SLOMetricAbsent"}],
    ),
    "a name is only text": (
        {"name": '{{ "a" }} \\ $b'},
        {OK: HOUR_OF(998), FAILED: HOUR_OF(2)},
        [TICKET | {"service": '{{ "a" }} \\ $b'}],
    ),
}


@pytest.mark.parametrize(("settings", "series", "firing"), CASES.values(), ids=CASES)
def test_alerts(tmp_path, settings, series, firing):
    service = {"name": "shop", "objective": 99.9, "sli": SLI} | settings
    slos = parse({"prometheus": {"url": "http://localhost"}, "services": [service]}).slos
    (tmp_path / "rules.yaml").write_text(rules_file(slos))
    expected = [
        {
            "labels": "ALERTS{alertstate='firing',"
            + ",".join(f"{k}={json.dumps(v)}" for k, v in labels.items())
            + "}",
            "value": 1,
        }
        for labels in firing
    ]
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": "ALERTS", "eval_time": "60m", "exp_samples": expected}],
    }
    # A formula is evaluated anew for each minute of a window, so its rules run less often.
    every = "5m" if service["sli"]["total"].startswith("count(") else "1m"
    file = {"rule_files": ["rules.yaml"], "evaluation_interval": every, "tests": [test]}
    (tmp_path / "test.json").write_text(json.dumps(file))

    for command in (["check", "rules", "--lint-fatal", "rules.yaml"], ["test", "rules", "test.json"]):
        done = subprocess.run([program("promtool"), *command], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    for labels in firing:
        assert candidates(Alert(labels=labels, starts_at=2e9, heard_at=2e9), slos) == [*slos]
