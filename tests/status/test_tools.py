import pytest

from bot.closing.store import closures
from bot.status.tools import Tools
from core.closing.rule import Closure, Rule
from core.common.errors import Refused


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/burnbot.db"


def test_errors_are_counted_by_any_label_over_any_period(stage):
    stage.service(errors=[(-1500, -1490, 0.5)], until=0)

    def counted(label, **options):
        [counts] = Tools(stage.env).errors_by_label("checkout-api", label, **options).counts
        return counts

    then = counted("route", since=stage.at(-1500).isoformat(), until="1490m")
    payment = then.values[0]
    assert (payment.labels, payment.events, payment.failed) == ({"route": "/api/v1/payment"}, 100, 50)
    assert (then.overall.events, then.coverage) == (1000, 1)
    statuses = counted("status", since="2d", where={"route": "/api/v1/cart"})
    assert [(count.labels["status"], count.failed) for count in statuses.values] == [("500", 7), ("200", 0)]
    assert counted("route", since="4d").coverage == pytest.approx(0.5, abs=0.02)
    before = counted("route", since="9d", until="8d")
    assert (before.overall, before.values, before.coverage) == (None, [], 0)
    with pytest.raises(Refused, match="its start first"):
        counted("route", since="1h", until="2h")


def test_a_past_incident_comes_with_its_rule(stage):
    stage.bad_deploy(until=0, history=60)
    stage.fire()
    rule = Rule(
        text="Canary each payment change.", source="INC-1", loads="CI", added_at=stage.now, added_by="a"
    )
    closures.add(
        stage.env.db, Closure(incident_id=1, service="checkout-api", at=stage.now, who="a", how="rule"), rule
    )

    [incident] = Tools(stage.env).past_incidents().incidents

    assert incident.rule == "R-1: Canary each payment change."


def test_changes_of_a_callee_with_no_slo(stage):
    stage.service(history=10, until=0, depends_on=["payments"])
    flag = {"service": "payments", "kind": "flag", "name": "new-ledger", "at": stage.at(-5).isoformat()}
    stage.post("/changes", json=flag)
    tools = Tools(stage.env)

    assert tools.find_origin("checkout-api").calls == ["payments"]
    assert [change.name for change in tools.recent_changes("payments").changes] == ["new-ledger"]
    assert tools.recent_changes("payments", since="1m").changes == []
