"""An incident's life, with no database: alerts and numbers in; phases, cards and notices out."""

from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.incidents.views import card as card_views
from bot.incidents.views.card_contents import Card
from bot.incidents.views.headline import headline
from bot.render import markdown
from core.budgets.budget import Budget
from core.budgets.counts import Counts
from core.budgets.recovery import Recovery
from core.cause.cause import Cause, Origin
from core.common.model import MINUTE
from core.incidents import lifecycle
from core.incidents.alert import Alert, firing
from core.incidents.finding import Finding
from core.incidents.incident import Incident
from core.incidents.outage import Member
from core.incidents.shown import Triage
from core.slo.slo import Sli, Slo
from core.triage.bundle import Bundle
from core.triage.evidence import Evidence, Readings
from core.triage.verdict import Verdict

START = datetime(2026, 11, 3, 2, tzinfo=UTC)
SLO = Slo(service="checkout-api", objective=99.9, sli=Sli(total=(), bad=()))
# Each as its burn rate over 5m, and the severity that it works out to.
NUMBERS = {
    "fast": (40, "page"),
    "slow": (3, "ticket"),
    "calm": (0.1, "note"),
    "idle": (None, "note"),
    "blind": (None, "unknown"),
    "dead": (None, "unknown"),
}


def at(minute):
    return START + minute * MINUTE


class Night:
    """Stands in for the database and Prometheus around the life cycle."""

    def __init__(self):
        self.minute, self.numbers, self.clock_offset = 0, "calm", 0 * MINUTE
        self.pace_since = None
        self.incident, self.alerts, self.filed, self.told = None, {}, set(), []

    @property
    def phase(self):
        return self.incident.progress.phase

    def hear(self, severity, started=None, ended=None, silenced_until=None, name=None):
        alert = Alert(
            labels={"alertname": name or severity, "severity": severity},
            starts_at=at(self.minute if started is None else started),
            heard_at=at(self.minute),
            ended_at=None if ended is None else at(ended),
            silenced_until=silenced_until and at(silenced_until),
        )
        if alert.key not in self.filed:
            if not self.incident or lifecycle.has_lapsed(self.incident, [*self.alerts.values()], alert):
                self.incident = Incident(id=1, service=SLO.service, slo=SLO.name, opened_at=alert.starts_at)
                self.alerts = {}
                self.told.append("card")
            self.filed.add(alert.key)
            self.alerts[alert.key] = alert
        elif alert.key in self.alerts:
            self.alerts[alert.key] = alert.replace(ended_at=self.alerts[alert.key].ended_at or alert.ended_at)

    def look(self):
        incident, alerts, now = self.incident, [*self.alerts.values()], at(self.minute)
        if not incident:
            return
        is_due = lifecycle.needs_triage(incident, alerts, now)
        triage = Triage(self._bundle(now), 1) if is_due else None
        self.incident, _ = lifecycle.step(incident, alerts, triage, now)
        if self.incident.progress.notices > incident.progress.notices:
            self.told.append(self.incident.progress.unsent_notice)

    def play(self, script):
        """Steps of `MINUTE NUMBERS` and alerts: +page fires, -page clears and ~page is silenced."""
        for step in script.split(";"):
            minute, self.numbers, *events = step.split()
            self.minute = int(minute)
            for event in events:
                self.do(event[0], event[1:])
            self.look()
        return self

    def do(self, act, severity):
        live = [a for a in firing([*self.alerts.values()], at(self.minute)) if a.severity == severity]
        if act == "+":
            self.hear(severity)
        elif live:
            change = {"ended": self.minute} if act == "-" else {"silenced_until": self.minute + 240}
            self.hear(severity, (live[0].starts_at - START) / MINUTE, **change)

    def _bundle(self, now):
        rate, computed = NUMBERS[self.numbers]
        evidence = Evidence(
            at=now + self.clock_offset,
            clock_offset=self.clock_offset.total_seconds(),
            budget=Budget(
                consumed=0.5,
                coverage=1,
                failed=5,
                allowed=10,
                burn_rates={"5m": rate},
                pace_since=self.pace_since,
                error_ratio=rate and rate / 1000,
            ),
            burning=(rate or 0) > 1,
            gap={"blind": "No data.", "dead": "Nothing answers."}.get(self.numbers),
            all_targets_down=self.numbers == "dead",
        )
        verdict = Verdict(severity=computed, computed=computed, reason="")
        return Bundle(subject=SLO, verdict=verdict, evidence=evidence, readings=Readings(at=now))


@pytest.mark.parametrize(
    ("script", "phase", "told"),
    [
        ("0 fast +page", "firing", "card"),
        ("0 calm +page; 90 calm", "firing", "card"),
        ("0 fast +page; 5 calm", "easing", "card"),
        ("0 fast +page; 5 fast -page", "burning", "card"),
        ("0 fast +page; 5 calm -page", "recovered", "card"),
        ("0 fast +page; 5 fast ~page", "silenced", "card"),
        ("0 fast +page; 5 fast ~page; 6 calm; 8 fast", "silenced", "card"),
        ("0 fast +page; 5 blind -page", "unconfirmed", "card"),
        ("0 fast +page; 5 idle -page", "unconfirmed", "card"),
        ("0 fast +page; 5 idle -page; 6 calm", "recovered", "card"),
        ("0 fast +page; 5 calm; 6 idle -page", "recovered", "card"),
        (
            "0 fast +page; 1 calm -page; 2 fast +page; 3 calm -page; 4 fast +page; 5 calm -page",
            "flapping",
            "card",
        ),
        ("0 slow +ticket; 5 fast", "firing", "card escalated"),
        ("0 slow +ticket; 5 fast +page; 6 slow -page; 9 fast +page", "firing", "card escalated"),
        ("0 calm +ticket; 300 calm +page", "firing", "card escalated"),
        ("0 calm +page; 300 calm +ticket", "firing", "card"),
        ("0 fast +page; 200 fast", "firing", "card"),
        ("0 fast +page; 5 calm -page; 64 fast +page", "firing", "card escalated"),
        ("0 fast +page; 5 calm -page; 65 fast +page", "firing", "card card"),
        (
            "0 fast +page; 5 calm -page; 30 fast +page; 31 calm -page; 55 fast +page",
            "firing",
            "card relapsed",
        ),
        ("0 fast +page; 5 blind -page; 70 blind +page", "firing", "card card"),
        ("0 calm +page; 70 calm +page", "firing", "card card"),
        ("0 slow +ticket; 5 calm; 70 calm; 80 fast +page", "firing", "card card"),
        ("0 slow +ticket; 5 calm; 30 blind; 31 blind", "unconfirmed", "card"),
        ("0 fast +page; 5 calm; 6 calm ~page", "easing", "card"),
        ("0 slow +ticket; 1 slow ~ticket; 5 fast; 9 fast +page", "firing", "card escalated"),
        ("0 fast +page; 1 fast ~page; 9 fast +page", "firing", "card escalated"),
    ],
)
def test_a_story(script, phase, told):
    night = Night().play(script)

    assert (night.phase, " ".join(night.told)) == (phase, told)


def test_a_service_that_died_after_its_errors_stopped_has_been_well_only_since_it_came_back():
    night = Night().play("0 fast +page; 3 calm; 5 dead; 9 dead")
    night.pace_since = at(2)

    night.play("10 calm -page")

    assert (night.phase, night.incident.progress.quiet_since) == ("recovered", at(9))


@pytest.mark.parametrize(("caller_read_at", "phase"), [(4.5, "easing"), (6.5, "firing")])
def test_a_caller_that_is_slow_to_prove_the_recovery_turns_no_card_red(caller_read_at, phase):
    night = Night().play("0 fast +page; 4 calm")
    now, recovery = at(caller_read_at + 0.5), Recovery(since=at(3), events=300, failed=0)
    own = night._bundle(now)
    own = own.replace(evidence=own.evidence.replace(recovery=recovery))
    night.numbers = "fast"
    caller = Incident(id=2, service="web", slo=SLO.name, opened_at=START, part_of=1)
    triage = Triage(own, 1, [Member(caller, night._bundle(at(caller_read_at)), 2)])

    incident, _ = lifecycle.step(night.incident, [*night.alerts.values()], triage, now)

    assert incident.progress.phase == phase


def test_alerts_that_began_hours_apart_and_arrive_together_are_one_incident():
    night = Night()

    night.hear("ticket", started=-300)
    night.hear("page")

    assert night.told == ["card"]


def test_a_page_filed_just_inside_the_hour_is_not_lost_to_a_triage_just_outside_it():
    night = Night().play("0 fast +page; 5 calm -page; 64 fast")
    night.hear("page")

    night.play("66 fast")

    assert (night.phase, night.told) == ("firing", ["card", "escalated"])


def test_a_page_delivered_hours_after_recovery_gets_a_card_whenever_it_began():
    night = Night().play("0 fast +page; 5 calm -page; 200 fast")

    night.hear("page", started=3, name="another")

    assert night.told == ["card", "card"]


@pytest.mark.parametrize("minutes", [-10, 10])
def test_a_page_is_read_again_in_time_whatever_prometheus_clock_says(minutes):
    night = Night()
    night.clock_offset = minutes * MINUTE
    alerts = [*night.play("0 fast +page").alerts.values()]

    assert [lifecycle.needs_triage(night.incident, alerts, at(minute)) for minute in (0.25, 0.5)] == [
        False,
        True,
    ]


def test_readings_that_lag_do_not_make_the_next_triage_due_at_once():
    night = Night().play("0 fast +page")
    lagging = Triage(night._bundle(at(0.5)), 2)

    _, effects = lifecycle.step(night.incident, [*night.alerts.values()], lagging, at(1))

    assert effects.due_at > at(1.1)


STORY = [("ticket", 0, None), ("ticket", 0, 50), ("page", 10, None), ("page", 10, 20), ("page", 30, None)]


@given(
    st.lists(st.sampled_from(STORY), max_size=5).flatmap(lambda again: st.permutations(STORY + again)),
    st.sampled_from([50, 200, 100_000]),
    st.lists(st.sampled_from([*NUMBERS, None]), min_size=10, max_size=10),
)
def test_one_story_is_one_card_in_any_order_however_late(deliveries, minute, looks):
    night = Night()

    for number, (delivery, numbers) in enumerate(zip(deliveries, looks, strict=False)):
        night.minute = minute + number / 10
        night.hear(*delivery)
        if numbers:
            night.numbers = numbers
            night.look()

    assert night.told.count("card") == 1 and night.incident.current


STEPS = st.lists(
    st.tuples(
        st.sampled_from([1, 1, 5, 14, 16, 45, 59, 61, 200]),
        st.sampled_from([*NUMBERS]),
        st.lists(
            st.sampled_from(["+page", "-page", "-page", "~page", "+ticket", "-ticket", "~ticket"]), max_size=2
        ),
    ),
    max_size=25,
)


def steps_of(night, steps):
    for pause, numbers, events in steps:
        night.minute += pause
        night.numbers, told = numbers, len(night.told)
        for event in events:
            night.do(event[0], event[1:])
        night.look()
        if night.incident:
            yield night.told[told:]


@settings(max_examples=200)
@given(STEPS)
def test_a_new_page_is_never_silent(steps):
    night, last_paging, still_paging = Night(), None, False

    for told in steps_of(night, steps):
        now, progress = at(night.minute), night.incident.progress
        pages = [a for a in firing([*night.alerts.values()], now) if a.severity == "page"]
        if any(page.starts_at == now and not page.silenced(now) for page in pages):
            assert night.incident.current and progress.severity == "page"
            assert told or (last_paging and night.minute - last_paging < 60) or still_paging
        still_paging = progress.severity == "page" and night.phase in ("firing", "burning")
        if progress.severity == "page" and progress.triaged_at == now:
            last_paging = night.minute


@settings(max_examples=200)
@given(STEPS)
def test_missing_data_is_never_recovery(steps):
    night, was_quiet = Night(), False

    for told in steps_of(night, steps):
        quiet = night.phase in ("recovered", "flapping", "easing")
        if quiet and ("card" in told or not was_quiet):
            assert night.numbers == "calm"
        was_quiet = quiet


@settings(max_examples=200)
@given(
    STEPS.map(
        lambda steps: [
            (pause, numbers, [e for e in events if e[0] != "~"]) for pause, numbers, events in steps
        ]
    )
)
def test_notices_are_bounded(steps):
    """Beyond becoming a ticket, becoming a page and one relapse, it takes an hour to earn another."""
    night, began, notices = Night(), 0, 0

    for told in steps_of(night, steps):
        began, notices = (night.minute, 0) if "card" in told else (began, notices + len(told))
        assert notices <= 3 + (night.minute - began) // 60


@pytest.mark.parametrize(
    ("slice", "is_like"),
    [({}, True), ({"route": "/a", "pod": "x"}, True), ({"route": "/b"}, False), ({"pod": "x"}, False)],
)
def test_trouble_in_other_traffic_is_another_outage(slice, is_like):
    earlier = Finding(origin="checkout-api", slice={"route": "/a"})

    assert earlier.replace(slice=slice).is_like(earlier) == is_like


def failing_since(night, minute, onset):
    """One triage of a service that has failed ten requests a minute since minute -3."""
    night.minute, night.numbers = minute, "fast"
    bundle, edges = night._bundle(at(minute)), np.arange(-30, minute + 1)
    bad = 10.0 * (edges[:-1] >= -3)
    counts = Counts(edges=START.timestamp() + 60 * edges, total=100 + 0 * bad, bad=bad)
    cause = Cause(onset=at(onset), failed=10 * (minute - onset), origin=Origin(path=(SLO.service,)))
    bundle = bundle.replace(
        readings=bundle.readings.replace(counts=counts), evidence=bundle.evidence.replace(cause=cause)
    )
    alerts = [*night.alerts.values()]
    night.incident, _ = lifecycle.step(night.incident, alerts, Triage(bundle, 1), at(minute))
    return Card(night.incident, alerts, bundle, bundle)


def test_the_age_and_the_count_do_not_shrink_when_the_onset_is_put_a_minute_later():
    night = Night()
    night.hear("page")
    failing_since(night, 0, onset=-3)

    card = failing_since(night, 1, onset=-2)

    text = markdown.render(card_views.card(card))
    assert "failing, 4 min" in text and "40 failed so far" in text and "began 01:57" in text


def test_a_first_onset_that_was_far_too_early_does_not_stay_in_the_closing_figures():
    night = Night()
    night.hear("page")
    failing_since(night, 0, onset=-20)

    assert failing_since(night, 1, onset=-3).incident.began_at == at(-3)


def test_a_recovery_is_never_dated_before_the_trouble_began():
    night = Night()
    night.hear("page")
    failing_since(night, 0, onset=-3)
    night.pace_since = at(-8)

    night.play("1 calm -page")

    assert night.incident.progress.quiet_since > night.incident.began_at


def test_a_card_says_that_errors_are_back_while_it_waits_to_learn_why():
    night = Night()
    night.hear("page")
    failing_since(night, 0, onset=-3)
    night.play("2 calm")

    card = failing_since(night, 5, onset=-3)

    assert headline(card)[0] == "🟠 checkout-api: errors are back. I am finding out why."


def test_the_card_keeps_to_the_origin_whose_errors_stop_a_scrape_before_its_callers():
    night = Night().play("0 fast +page")
    night.numbers, night.pace_since = "calm", at(3)
    own, night.numbers = night._bundle(at(3.25)), "fast"
    caller = Incident(id=2, service="web", slo=SLO.name, opened_at=START, part_of=1)
    triage = Triage(own, 1, [Member(caller, night._bundle(at(3.2)), 2)])

    incident, _ = lifecycle.step(night.incident, [*night.alerts.values()], triage, at(3.25))

    assert incident.progress.shown_id == incident.id


@pytest.mark.parametrize("path", [(SLO.service,), (SLO.service, "shipments")])
def test_new_errors_wait_for_the_next_scrape_of_whatever_their_unsure_origin_calls(path):
    night = Night().play("0 fast +page; 2 calm")
    incident = night.incident.replace(progress=night.incident.progress.replace(in_call_graph=True))
    night.numbers, phases = "fast", []

    for now in (at(5), at(5.25), at(5.5)):
        bundle, cause = night._bundle(now), Cause(onset=at(4), failed=10, origin=Origin(path=path))
        triage = Triage(bundle.replace(evidence=bundle.evidence.replace(cause=cause)), 1)
        incident, _ = lifecycle.step(incident, [*night.alerts.values()], triage, now)
        phases.append(incident.progress.phase)

    assert phases == ["easing", "easing", "firing"]
