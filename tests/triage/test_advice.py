"""An order is as firm as its evidence."""

from datetime import UTC, datetime

import numpy as np
import pytest

from bot.render import markdown
from bot.triage.views.advice import advice
from bot.triage.views.cause import all_ruled_out, why
from bot.triage.views.words import SLOWNESS
from core.budgets.counts import Counts
from core.cause.cause import Cause, Origin, Slice
from core.cause.suspect import RuledOut, Suspect
from core.cause.undone import is_outlived
from core.changes.deploy import Deploy
from core.common.model import MINUTE
from tests.cause.test_successive_outages import cause_of, deploy

ONSET = datetime(2026, 11, 3, 2, tzinfo=UTC)
DEPLOY = Deploy(service="quotes", version="v2", deployed_at=ONSET - 2 * MINUTE)
SUSPECT = Suspect(service="quotes", change=DEPLOY, basis="timing", why="It came first.", roll_back_to="v1")
ORIGIN = Origin(path=("quotes",), signs=("errors",))
CAUSE = Cause(onset=ONSET, failed=50, suspects=(SUSPECT,), origin=ORIGIN)


def said(document):
    return markdown.render(document).replace("`", "")


@pytest.mark.parametrize(
    ("cause", "first"),
    [
        (CAUSE.replace(suspects=(SUSPECT.replace(ran_cleanly=True),)), "quotes"),
        (CAUSE.replace(slices=(Slice(labels={"pod": "a"}, share=1),)), "pod=a in quotes"),
    ],
)
def test_a_deploy_that_first_ran_well_is_not_the_first_thing_to_try(cause, first):
    rollback = "consider rolling back quotes from v2 to v1"

    assert f"look at {first}. If that is not it, {rollback}" in said(advice(cause))
    assert "look at" not in said(advice(CAUSE))


@pytest.mark.parametrize("deployed_at", [-30, -2, 0.3, 4])
def test_what_is_said_of_a_deploy_does_not_call_slow_requests_errors(deployed_at):
    cause = cause_of([60] * 6, deploy("1.2.0", deployed_at, "1.1.0"), calm=60)

    text = said([why(cause, cause.onset, SLOWNESS), *all_ruled_out(cause)])

    assert "the trouble" in text and "error" not in text


def test_calls_that_can_be_seen_are_not_called_unseen():
    line = said([why(CAUSE.replace(origin=ORIGIN.replace(has_calls=True)), ONSET)])

    assert "What quotes calls is not ruled out yet" in line and "cannot see" not in line


@pytest.mark.parametrize(("gone_after", "is_cleared"), [(None, False), (MINUTE, True)])
def test_errors_clear_a_deploy_as_soon_as_its_version_has_stopped_serving(gone_after, is_cleared):
    undone_at = ONSET + 3 * MINUTE
    undone = SUSPECT.replace(replaced_at=undone_at, gone_at=gone_after and undone_at + gone_after)
    counts = Counts(edges=ONSET.timestamp() + 60 * np.arange(6), total=np.full(5, 100), bad=np.full(5, 20))

    assert is_outlived(undone, ONSET.timestamp(), counts) == is_cleared


@pytest.mark.parametrize(
    ("version", "earlier_ended_at", "is_mentioned"),
    [
        pytest.param("v3", None, True, id="a new version"),
        pytest.param("v1", None, False, id="a rollback"),
        pytest.param("v3", ONSET - MINUTE, False, id="there before the last outage ended"),
    ],
)
def test_nobody_is_told_to_leave_in_place_what_they_would_not_undo(version, earlier_ended_at, is_mentioned):
    bad = DEPLOY.replace(deployed_at=ONSET - 6 * MINUTE, replaces="v1")
    latest = DEPLOY.replace(version=version, replaces="v2")
    cause = CAUSE.replace(
        earlier_ended_at=earlier_ended_at,
        origin=ORIGIN.replace(path=("quotes", "rates")),
        suspects=(Suspect(service="rates", sign="errors", basis="signs", why="It fails."),),
        ruled_out=tuple(RuledOut(deploy=each, why="Its calls fail.", firm=True) for each in (latest, bad)),
    )

    assert (f"Leave quotes {version} in place" in said(advice(cause))) == is_mentioned
