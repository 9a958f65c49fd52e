"""No label can alter a query."""

import re

import promql_parser
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.budgets import history
from core.common.errors import Refused
from core.slo import queries, selectors
from core.slo.slo import Sli, Slo, Term

texts = st.text(st.sampled_from("a1 \"\\'`{}[]()|.*,=~#\n\té日"), min_size=1, max_size=12)


def slo(total, bad="errors", **settings):
    sli = Sli(total=(Term(selector=total),), bad=(Term(selector=bad),))
    return Slo(**{"service": "shop", "objective": 99, "sli": sli} | settings)


@given(st.sampled_from(["route", "http.route", "on"]), texts)
def test_a_label_stays_one_matcher(name, value):
    narrowed = selectors.narrow(slo(r'hits{path=~"/a\\.b"}'), {name: value})
    matchers = promql_parser.parse(narrowed.sli.total[0].selector).matchers.matchers
    assert {m.name: m.value for m in matchers} == {"path": r"/a\.b", name: value}
    assert narrowed.group == {name: value}
    for _, query in queries.for_card(narrowed, [{"pod": value}]):
        promql_parser.parse(query)


@given(st.lists(texts, min_size=1, max_size=4), texts)
def test_a_second_look_matches_just_those_series(values, other):
    [matcher] = promql_parser.parse(
        selectors.among("hits", [{"pod": value} for value in values])
    ).matchers.matchers
    assert all(re.fullmatch(matcher.value, value) for value in values)
    assert bool(re.fullmatch(matcher.value, other)) == (other in values)


@pytest.mark.parametrize("selector", ["rate(hits[5m])", "hits{", "hits or misses"])
def test_only_a_selector_can_be_narrowed(selector):
    with pytest.raises(Refused, match=re.escape(selector)):
        selectors.with_labels(selector, {"a": "b"})


@pytest.mark.parametrize(
    ("selector", "picked"),
    [
        ('hits{app="a",status=~"5..|429"}', ["500", "429"]),
        ('hits{status!~"(2|4).*",app="a"}', ["500", "5000", ""]),
        ('hits{app="a",status!="200",status!=""}', ["500", "429", "5000"]),
        ('hits{app="a",status="5.."}', []),
        ('hits{app="a",status=~"[[:digit:]]+"}', None),
        ('hits{status="500"}', None),
        ('misses{app="a"}', None),
    ],
)
def test_bad_series_are_picked_from_the_totals_only_when_that_is_sure(selector, picked):
    passes = selectors.label_filter(selector, 'hits{app="a"}')
    statuses = ["200", "500", "429", "5000", ""]
    assert picked == (
        passes and [status for status in statuses if passes({"status": status} if status else {})]
    )


def test_history_belongs_to_what_is_counted():
    key = history.storage_key(slo('hits{a="1",b="2"}'))
    assert key == history.storage_key(slo("hits{ b='2', a='1' }", objective=95, service="renamed"))
    assert key != history.storage_key(slo('hits{a="1",b="2"}', bad="failures"))
