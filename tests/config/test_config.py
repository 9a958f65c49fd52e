"""burnbot.yaml."""

import json
import re
from pathlib import Path

import pytest

from bot.config.entries import json_schema
from bot.config.file import load
from core.common.errors import Refused
from core.common.model import DAY
from core.incidents.alert import Alert
from core.incidents.matching import candidates

DOCS = Path(__file__).parents[2] / "docs"
SMALLEST = """\
prometheus:
  url: http://localhost:9090
services:
  - name: shop
    objective: 99.9
    sli:
      total: calls{app="shop"}
      bad: calls{app="shop",code=~"5.."}
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "burnbot.yaml").write_text(text, encoding="utf-8", newline="")
        return load(tmp_path / "burnbot.yaml")

    return read


def test_defaults_are_shadow_mode_and_thirty_days(read):
    config = read(SMALLEST)

    assert (config.team("shop").mode, config.slos[0].name, config.slos[0].window) == (
        "shadow",
        "availability",
        30 * DAY,
    )


def test_agents_alone_are_enough(read):
    [agent] = read("agents: [{name: nightly, budget: 0, stop: Notify, lookups: think}]").agents

    assert (agent.service, agent.budget, agent.stop, agent.lookups) == ("nightly", 0, "notify", ("think",))


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("99.9", "99.9%"),
        ("99.9", '"99,9 %"'),
        ("\n", "\r\n\r\n"),
        ("prometheus:", "\ufeffPrometheus:"),
        ("    sli:", "    window: 30 Days\n    owners:\n    SLI:"),
        ('calls{app="shop"}', "sum(rate(calls{app='shop'}[5m]))"),
    ],
)
def test_other_spellings_give_the_same_config(read, clean, typed):
    assert read(SMALLEST.replace(clean, typed)) == read(SMALLEST)


@pytest.mark.parametrize(
    ("clean", "typed", "why"),
    [
        ("objective", "objectiv", "line 5: services.0.objectiv: unknown key. Did you mean `objective`?"),
        (
            "99.9",
            "0.999",
            "line 5: services.0.objective: expected a percentage, and 0.999 looks like a fraction",
        ),
        ("99.9", "100", "no budget"),
        ("99.9", "99.9\n    window: 30", "line 6: services.0.window: expected a length of time"),
        ("99.9", "99.9\n    window: 1M", "months or minutes"),
        ("99.9", "99.9\n    mode: loud", "services.0.mode: Input should be 'live' or 'shadow'"),
        ("99.9", "99.9\n    thresholds: {freeze_spent: 90}", "expected a share such as 0.9 or 90%"),
        ("    objective: 99.9\n", "", "line 4: services.0: expected `objective`"),
        ("bad:", "good: ok\n      bad:", "`bad` or `good`, and not both"),
        ('"5.."}', '"5.."', "line 8: services.0.sli.bad: expected PromQL"),
        (',code=~"5.."', "", "not all of it"),
        ("http://", "", "line 2: prometheus.url: expected an address"),
        ("services:", "slack: {token: xoxb-1}\nservices:", "Secrets come from the environment"),
        ("services:", "services:\n  - name: shpo", "no spec file defines shpo. Did you mean shop"),
        (
            "services:",
            "agents: [{name: shop, budget: 1}]\nservices:",
            "another agent or service is called shop",
        ),
        ("services:", "agents: [{name: nightly}]\nservices:", "expected `budget` or `objective`"),
        ("services:", "services:\n  - {name: shop, objective: 9, sli: {total: a, bad: b}}", "another `slo:`"),
        (SMALLEST, "", "nothing to watch"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_what_was_expected(read, clean, typed, why):
    with pytest.raises(Refused, match=f"burnbot.yaml.*{re.escape(why)}"):
        read(SMALLEST.replace(clean, typed))


def test_an_entry_with_no_sli_adjusts_slos_from_spec_files(read, tmp_path):
    slo = {"name": "up", "objective": 99, "sli": {"raw": {"error_ratio_query": "rate(a[5m]) / rate(b[5m])"}}}
    (tmp_path / "cart.slo.yaml").write_text(
        json.dumps({"version": "prometheus/v1", "service": "cart", "slos": [slo]})
    )
    (tmp_path / "broken.slo.yaml").write_text("a: [")

    config = read(
        SMALLEST + "  - {name: cart, mode: live, owners: U1, thresholds: {freeze_spent: 80%}}\n"
        "specs: ['*.slo.yaml', gone.yaml]\nsloth_window: 4w\nslack: {channel: C1}"
    )

    [cart] = config.named("cart")
    assert (cart.window, cart.policy.freeze_spent) == (28 * DAY, 0.8)
    assert (config.team("cart").mode, config.team("cart").owners, config.team("cart").channel) == (
        "live",
        ("U1",),
        "C1",
    )
    assert ["gone.yaml" in config.skipped[0], "broken.slo.yaml" in config.skipped[1]] == [True, True]
    assert cart.has_unnamed_groups
    [by_pod] = read(SMALLEST + "  - {name: cart, group_by: pod}\nspecs: cart.slo.yaml").named("cart")
    assert (by_pod.group_by, by_pod.group_without) == (("pod",), None)


def test_an_entry_that_replaces_a_spec_files_slo_still_gets_its_alerts(read, tmp_path):
    (tmp_path / "slo.yaml").write_text("""
        apiVersion: pyrra.dev/v1alpha1
        kind: ServiceLevelObjective
        metadata: {name: up, labels: {service: cart}}
        spec: {target: "99", window: 2w, indicator: {bool_gauge: {metric: up}}}
    """)

    config = read(
        SMALLEST + "  - {name: cart, slo: up, objective: 95, sli: {total: a, bad: b}}\nspecs: slo.yaml"
    )

    [slo] = candidates(Alert(labels={"slo": "up"}, starts_at=2e9, heard_at=2e9), config.slos)
    assert slo.objective == 95


def test_the_published_schema_is_current():
    assert (DOCS / "burnbot.schema.json").read_text() == json_schema(), (
        "burnbot init --schema > docs/burnbot.schema.json"
    )
