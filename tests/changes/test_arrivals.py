"""Which versions were deployed, in the first minutes of a service's history."""

import pytest

from core.changes.arrivals import Arrival, ScrapedRange, arrivals


@pytest.mark.parametrize(("second", "deployed"), [(60, []), (180, [Arrival(180, "1.1", "1.0")])])
def test_a_version_is_new_unless_its_targets_may_only_have_been_found_late(second, deployed):
    scraped = [ScrapedRange(0, 210, ("1.0",)), ScrapedRange(second, 210, ("1.1",))]

    assert arrivals(scraped, grace=33) == deployed


@pytest.mark.parametrize(("gap", "at"), [(45, 1045), (300, 1001), (7200, 8200)])
def test_a_deploy_that_nobody_scraped_is_dated_by_the_start_of_the_gap(gap, at):
    scraped = [ScrapedRange(0, 1000, ("1.0",)), ScrapedRange(1000 + gap, 9000, ("1.1",))]

    assert arrivals(scraped, grace=33) == [Arrival(at, "1.1", "1.0")]
