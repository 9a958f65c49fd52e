"""Errors that stop and come back, as the life cycle sees them. Times are in minutes."""

import pytest

from core.budgets.recovery import Recovery
from core.cause.cause import Cause, Origin
from core.cause.suspect import Suspect
from core.changes.change import Change
from core.incidents import lifecycle, outage
from core.incidents.finding import Finding
from core.incidents.incident import Incident, Progress
from core.incidents.outage import Member
from core.incidents.shown import Triage
from tests.incidents.test_lifecycle import SLO, START, Night, at


def calm(minute):
    return Night()._bundle(at(minute))


def failing(minute, onset=-3, path=(SLO.service,), paused_since=None, calls_unread=False):
    night = Night()
    night.numbers = "fast"
    origin = Origin(path=path, calls_unread=calls_unread)
    bundle, cause = night._bundle(at(minute)), Cause(onset=at(onset), failed=10, origin=origin)
    paused_since = paused_since and at(paused_since)
    return bundle.replace(evidence=bundle.evidence.replace(cause=cause, paused_since=paused_since))


def after(*triages):
    """The incident and the last effects. One page fires throughout. A triage is a bundle, or its parts'."""
    night = Night()
    night.hear("page")
    incident, alerts = night.incident, [*night.alerts.values()]
    for read in triages:
        if isinstance(read, list):
            parts = [Member(caller(number), bundle, number) for number, bundle in enumerate(read, 2)]
            triage, now = Triage(parts=parts), max(bundle.evidence.at for bundle in read)
        else:
            triage, now = Triage(read, 1), read.evidence.at
        incident, effects = lifecycle.step(incident, alerts, triage, now)
    return incident, effects


def caller(number, **progress):
    progress = Progress(path=("web", SLO.service), **progress)
    return Incident(id=number, service="web", slo=SLO.name, opened_at=START, part_of=1, progress=progress)


@pytest.mark.parametrize(("last_onset", "notices"), [(9, 2), (4, 1)], ids=["a new onset", "the same onset"])
def test_people_hear_of_each_new_onset_under_an_alert_that_never_cleared(last_onset, notices):
    relapse = failing(0), calm(2), failing(5, onset=4)

    incident, _ = after(*relapse, calm(7), *(failing(minute, last_onset) for minute in (10, 11, 12)))

    progress = incident.progress
    assert (progress.phase, progress.unsent_notice, progress.notices) == ("firing", "relapsed", notices)


@pytest.mark.parametrize(
    ("slower_part", "phase"),
    [
        pytest.param(failing(4.25), "easing", id="read just after the recovery"),
        pytest.param(failing(5, paused_since=4), "easing", id="its errors have paused"),
        pytest.param(failing(5), "firing", id="still failing a minute later"),
    ],
)
def test_a_part_that_is_only_slower_to_prove_the_recovery_turns_no_card_red(slower_part, phase):
    incident, _ = after([failing(0)], [calm(4)], [calm(5), slower_part])

    assert incident.progress.phase == phase


def test_a_recovery_is_dated_by_its_scrape_and_not_by_the_next_whole_minute():
    evidence = (bundle := calm(5.5)).evidence
    budget, recovery = (
        evidence.budget.replace(pace_since=at(5)),
        Recovery(since=at(4.5), events=500, failed=0),
    )

    incident, _ = after(
        failing(0), bundle.replace(evidence=evidence.replace(budget=budget, recovery=recovery))
    )

    assert incident.progress.quiet_since == at(4.5)


def test_a_recovery_in_the_same_second_as_the_last_errors_is_not_failing():
    incident, _ = after(failing(0), failing(5), calm(5))

    assert (incident.progress.phase, incident.progress.is_failing) == ("easing", False)


def test_an_order_that_is_given_again_is_no_longer_withdrawn():
    flag = Change(service=SLO.service, kind="flag", name="map", at=at(-3))
    suspects = (Suspect(service=SLO.service, change=flag, basis="timing", firm=True, why=""),)

    def blaming_the_flag(minute):
        evidence = (bundle := failing(minute)).evidence
        return bundle.replace(evidence=evidence.replace(cause=evidence.cause.replace(suspects=suspects)))

    moved = blaming_the_flag(0), failing(1, path=(SLO.service, "stock"))

    assert after(*moved)[0].progress.withdrawn.change == "map"
    assert after(*moved, blaming_the_flag(2))[0].progress.withdrawn is None


@pytest.mark.parametrize("kept_as", ["finding", "withdrawn"])
@pytest.mark.parametrize(("undone", "withdrawn"), [(False, "v2"), (True, None)])
def test_a_card_that_moves_withdraws_no_order_that_was_carried_out(kept_as, undone, withdrawn):
    part = caller(2, **{kept_as: Finding(origin="web", change="v2", undone=undone)})
    lead, _ = after(failing(0))

    assert outage.withdrawn_order(part, lead) == withdrawn


@pytest.mark.parametrize(
    ("earlier_change", "change", "is_like"), [("v2", None, False), ("v2", "v2", True), (None, None, True)]
)
def test_a_callers_finding_is_like_an_earlier_one_only_if_it_blames_the_same(earlier_change, change, is_like):
    earlier = Finding(origin="cart", seen_from="cart", change=earlier_change)

    assert Finding(origin="cart", seen_from="web", change=change).is_like(earlier) == is_like


def test_errors_from_another_origin_after_a_pause_end_the_incident_and_get_a_new_card():
    paused = failing(0), failing(4, paused_since=3.5)

    # The pause is too short to have moved the onset.
    incident, effects = after(*paused, *(failing(m, path=(SLO.service, "cart")) for m in (4.5, 5)))

    assert (incident.current, incident.progress.phase) == (False, "recovered")
    assert (incident.progress.quiet_since, incident.progress.finding.origin) == (at(4), SLO.service)
    assert [alert.severity for alert in effects.next_outage] == ["page"]


def test_errors_from_the_same_origin_after_a_pause_are_the_same_spell():
    incident, effects = after(failing(0), failing(4, paused_since=3.5), failing(4.5), failing(5))

    assert (incident.current, incident.progress.phase, incident.progress.notices) == (True, "firing", 0)
    assert not effects.next_outage and not incident.progress.last_quiet_since


def test_calls_that_cannot_be_read_after_a_pause_are_not_another_origin():
    path = SLO.service, "cart"
    paused = failing(0, path=path), failing(4, path=path, paused_since=3.5)

    incident, effects = after(*paused, *(failing(minute, calls_unread=True) for minute in (4.5, 5)))

    assert (incident.current, incident.progress.phase, effects.next_outage) == (True, "firing", [])


@pytest.mark.parametrize(("onset", "phase"), [(4.3, "firing"), (-3, "easing")], ids=["new", "the same"])
def test_a_callers_errors_that_began_after_the_origins_own_stopped_are_shown(onset, phase):
    night, origin = Night(), calm(4.6)
    night.hear("page")
    recovered = origin.evidence.replace(recovery=Recovery(since=at(4), events=400, failed=0))
    part = Member(caller(2), failing(4.6, onset), 2)
    triage = Triage(origin.replace(evidence=recovered), 1, [part])

    incident, _ = lifecycle.step(after(failing(0))[0], [*night.alerts.values()], triage, at(4.6))

    assert incident.progress.phase == phase
