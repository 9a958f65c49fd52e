"""An alert that Sloth or Pyrra generated gets its card, with no mapping."""

import json

import pytest

from tests.stage import webhook


def sloth(total, bad):
    events = {
        f"{key}_query": "sum(rate(" + q + "[{{.window}}]))" for key, q in (("error", bad), ("total", total))
    }
    slo = {"name": "requests", "objective": 99.9, "sli": {"events": events}}
    return {"version": "prometheus/v1", "service": "checkout-api", "slos": [slo]}


def pyrra(total, bad):
    ratio = {"errors": {"metric": bad}, "total": {"metric": total}, "grouping": ["route"]}
    spec = {"target": "99.9", "window": "4w", "indicator": {"ratio": ratio}}
    kind = {"apiVersion": "pyrra.dev/v1alpha1", "kind": "ServiceLevelObjective"}
    return kind | {"metadata": {"name": "requests"}, "spec": spec}


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/burnbot.db"


@pytest.mark.parametrize(
    ("spec", "labels", "failing"),
    [
        (sloth, {"sloth_id": "checkout-api-requests", "sloth_severity": "page", "severity": "home"}, "4%"),
        (pyrra, {"slo": "requests", "route": "/api/v1/payment", "severity": "critical", "long": "1h"}, "40%"),
    ],
)
def test_the_card_is_about_the_slo_and_group_that_the_alert_names(stage, tmp_path, spec, labels, failing):
    stage.service(errors=[(-23, 0, 0.4)], history=600, until=0)
    (tmp_path / "slo.yaml").write_text(json.dumps(spec(**stage.config["services"].pop()["sli"])))
    stage.config["specs"] = [str(tmp_path / "slo.yaml")]

    stage.post("/alerts", json=webhook([labels], stage.start))

    [card] = stage.slack.cards
    for part in ("PAGE checkout-api", f"{failing} of requests failing", "/api/v1/payment"):
        assert part in card.text
