"""Whether an SLO's queries mean what its author meant."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from difflib import get_close_matches

from promql_parser import parse_duration

from bot.changes.queries import first_slo, recent_deploys
from bot.env import Env
from bot.setup.doctor import Diagnosis
from bot.triage.calls import call_graph
from bot.triage.gather import each_group, examine
from bot.triage.views import calls as call_views
from core.common.errors import Refused, Unavailable
from core.common.model import DAY, HOUR, format_span
from core.incidents.alert import Alert
from core.incidents.matching import candidates
from core.slo import promql, queries, selectors
from core.slo.labels import ROUTE_LABELS
from core.slo.slo import Slo


class PrometheusFacts:
    """Retention, alerting rules and Sloth's periods. Other backends than Prometheus may not report them."""

    def __init__(self, env: Env) -> None:
        self.retention: timedelta | None = None
        self.alerted: set[tuple[str, str]] | None = None
        self.sloth_days: dict[str, float] = {}
        with suppress(Refused, Unavailable):
            periods = env.prometheus.instant('slo:time_period:days{sloth_id!=""}', env.now())
            self.sloth_days = {labels["sloth_id"]: days for labels, days in periods}
        with suppress(Refused, Unavailable, LookupError, TypeError, ValueError):
            kept = env.prometheus.get("status/runtimeinfo")["storageRetention"]  # such as "15d or 50GiB"
            self.retention = parse_duration(kept.partition(" ")[0])
        with suppress(Refused, Unavailable, LookupError, TypeError):
            rules = [rule for group in env.prometheus.get("rules")["groups"] for rule in group["rules"]]
            alerts = (
                Alert(labels=rule.get("labels") or {}, starts_at=env.now(), heard_at=env.now())
                for rule in rules
            )
            self.alerted = {
                (slo.service, slo.name) for alert in alerts for slo in candidates(alert, env.config.slos)
            }


def check(env: Env, slo: Slo, facts: PrometheusFacts) -> Iterator[Diagnosis]:
    faults = list(_selectors(env, slo))
    yield from faults
    if any(fault.grade == "FAIL" for fault in faults):
        return
    yield from _ratio(env, slo)
    group = each_group(env, slo)[0]
    bundle = examine(env, group)
    if bundle.evidence.gap:
        yield Diagnosis(
            "FAIL", f"{bundle.evidence.gap.rstrip('.')}. Check that the service is still scraped."
        )
    else:
        which = f" for {', '.join(group.group.values())}" if group.group else ""
        yield Diagnosis("ok", f"Its queries work. The verdict now{which} is {bundle.verdict.severity}.")
    window, budget = format_span(slo.window), bundle.evidence.budget
    if (days := facts.sloth_days.get(f"{slo.service}-{slo.name}")) and days != slo.window / DAY:
        yield Diagnosis("warn", f"Sloth's period is {days:g}d, not {window}. Set `sloth_window: {days:g}d`.")
    if facts.retention and facts.retention < slo.window:
        yield Diagnosis(
            "warn",
            f"Prometheus's retention is {format_span(facts.retention)}, shorter than the {window} window. "
            "Spend is a lower bound until burnbot has more. Raise --storage.tsdb.retention.time.",
        )
    elif budget and not budget.has_whole_history:
        yield Diagnosis(
            "warn",
            f"History covers {budget.coverage / budget.elapsed:.0%} of the {window} window, "
            'so spend shows as "at least". Unless the metric is new, raise the retention.',
        )
    if facts.alerted is not None and (slo.service, slo.name) not in facts.alerted:
        yield Diagnosis(
            "warn", "No rule in this Prometheus names it. Unless another evaluates one, load `burnbot rules`."
        )
    if recent_deploys(env, slo, env.now()) is None:
        yield Diagnosis(
            "warn", "No deploy can be named as a cause. Export a version label, or call POST /deploys."
        )
    if not (slo.sli.formula or _has_routes(env, slo)):
        yield Diagnosis(
            "warn",
            "Its SLI cannot tell routes apart, so a card cannot say which one fails. "
            "If the service has a metric with a `route` label or the like, use that.",
        )


def calls(env: Env, service: str) -> Iterator[Diagnosis]:
    graph = call_graph(env)
    if not graph.callees(service):
        yield Diagnosis("off", call_views.BLIND)
        return
    yield Diagnosis("ok", f"It calls {call_views.describe(graph, service)}.")
    for callee in graph.depends_on.get(service, ()):
        if callee not in graph.measured.get(service, ()) and not first_slo(env, callee):
            yield Diagnosis(
                "warn",
                f"`depends_on` names {callee}, which has no SLO, so its errors and slowness cannot be seen. "
                "Check the name, or add it under `services`.",
            )


def _has_routes(env: Env, slo: Slo) -> bool:
    """Whether a label for the route has several values, or one that is a path."""
    at, selector = env.now(), slo.sli.total[0].selector
    names = env.prometheus.label_names(selector, at - DAY, at)
    labels = [name for name in names if name.replace(".", "_") in ROUTE_LABELS]
    if not labels:
        return False
    query = f"group by ({promql.label_list(labels)}) ({promql.over('count_over_time', selector, 3600)})"
    routes = [" ".join(route.values()) for route, _ in env.prometheus.instant(f"topk(2, {query})", at)]
    return len(routes) != 1 or "/" in routes[0]


def _selectors(env: Env, slo: Slo) -> Iterator[Diagnosis]:
    totals = dict.fromkeys(term.selector for term in slo.sli.total)
    if slo.sli.formula:
        yield Diagnosis("ok", "Its SLI is evaluated as written, so a cause names no slice.")
    empty = [selector for selector in totals if not _matches(env, selector)]
    for selector in empty:
        yield Diagnosis("FAIL" if len(empty) == len(totals) else "warn", _why_empty(env, selector)[1])
    if len(empty) == len(totals):
        return
    for term in slo.sli.bad:
        if term.selector not in totals and not _matches(env, term.selector):
            only_unseen, why = _why_empty(env, term.selector)
            # A series of failures appears with the first of them. Good events should be there already.
            if only_unseen and term.sign > 0:
                yield Diagnosis("warn", f"{why} That is right only if nothing has failed lately.")
            else:
                yield Diagnosis("FAIL", why)
    at = env.now()
    names = env.prometheus.label_names(next(iter(totals)), at - DAY, at) if slo.group_by else []
    for label in (label for label in slo.group_by if label not in names and not slo.sli.formula):
        yield Diagnosis(
            "warn", f"It is grouped by `{label}`, which its series lack, so they share one budget."
        )


def _matches(env: Env, selector: str) -> bool:
    return bool(
        env.prometheus.instant(f"count({promql.over('count_over_time', selector, 6 * 3600)})", env.now())
    )


def _why_empty(env: Env, selector: str) -> tuple[bool, str]:
    """Whether the cause may only be that no such event has happened, and which matcher leaves nothing."""
    at, metric = env.now(), selectors.metric_name(selector)
    lead = f"{selector} matches nothing"
    if not metric:
        return True, f"{lead}. Check it in Prometheus."
    narrowed = selectors.format_selector(metric, [])
    if not _matches(env, narrowed):
        names = env.prometheus.label_values("__name__", None, at - DAY, at)
        close = get_close_matches(metric, set(names) - {metric}, n=1, cutoff=0.8)
        hint = f"Did you mean {close[0]}?" if close else "Check its name, and that the service is scraped."
        return not metric.endswith("_bucket"), f"{lead}: there has been no {metric} for 6 hours. {hint}"
    kept = []
    # The matchers that most often pick out failures go last, so that the others have narrowed the choice.
    for matcher in sorted(
        selectors.matchers(selector), key=lambda matcher: bool(re.search("^le$|status|code", matcher.name))
    ):
        kept.append(matcher)
        if not _matches(env, selectors.format_selector(metric, kept)):
            values = env.prometheus.label_values(matcher.name, narrowed, at - 6 * HOUR, at)
            if not values:
                labels = [
                    name
                    for name in env.prometheus.label_names(narrowed, at - 6 * HOUR, at)
                    if name != "__name__"
                ]
                return (
                    "error" in matcher.name,
                    f"{lead}: no series has a label `{matcher.name}`. Use one of: {_some(labels)}.",
                )
            if matcher.name == "le":
                bounds = sorted(values, key=lambda le: (len(le.partition(".")[0]), le))
                return False, f"{lead}: the histogram has no such `le` bucket. Use one of: {_some(bounds)}."
            values = [*get_close_matches(matcher.value, values, n=3), *values]
            return True, f"{lead}: `{matcher.name}` has only the values {_some(list(dict.fromkeys(values)))}."
        narrowed = selectors.format_selector(metric, kept)
    return True, f"{lead}. Check it in Prometheus."


def _ratio(env: Env, slo: Slo) -> Iterator[Diagnosis]:
    query = queries.error_ratio(queries.without_time_slices(slo), HOUR)
    ratios = [ratio for _, ratio in env.prometheus.instant(query, env.now())]
    if (most := max(ratios, default=0)) > 1.01:
        yield Diagnosis(
            "FAIL", f"`bad` is above `total`, at {most:.0%} of it. Give `bad` every matcher that `total` has."
        )
    elif min(ratios, default=0) < -0.01:
        yield Diagnosis(
            "FAIL", "`good` is above `total`. Give `good` every matcher that `total` has, and one `le`."
        )
    elif ratios and min(ratios) > 0.5:
        yield Diagnosis(
            "warn", f"{most:.0%} of events count as failed. Unless it is down, `good` and `bad` are swapped."
        )


def _some(values: list[str]) -> str:
    return ", ".join(value[:60] for value in values[:20]) + (", …" if len(values) > 20 else "")
