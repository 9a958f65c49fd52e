"""Which versions were deployed, in the first minutes of a service's history."""

import pytest

from core.changes.arrivals import Arrival, ScrapedRange, arrivals


@pytest.mark.parametrize(("second", "deployed"), [(60, []), (180, [Arrival(180, "1.1", "1.0")])])
def test_a_version_is_new_unless_its_targets_may_only_have_been_found_late(second, deployed):
    scraped = [ScrapedRange(0, 210, ("1.0",)), ScrapedRange(second, 210, ("1.1",))]

    assert arrivals(scraped, grace=33) == deployed
