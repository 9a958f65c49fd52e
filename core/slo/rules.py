"""Prometheus recording rules, and multi-window burn alerts on them."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import yaml

from core.common.model import MINUTE, Labels, format_span
from core.slo import promql, queries, selectors
from core.slo.labels import PLACE_LABELS, TARGET_SERVICE_LABELS
from core.slo.slo import Slo, Tier

Rule = dict[str, Any]
_SHORTEST = 5 * MINUTE
_RATIO = "slo:burnbot_errors:ratio_rate"
_EVENTS = "slo:burnbot_events:rate"
_TARGETS = "slo:burnbot_targets:up"
# A mesh's proxies and a collector export these for other services, so their targets are not the service's.
_SECOND_HAND = re.compile(r"istio_.*|traces_.*|response_.*|(.*_)?calls_total|probe_.*")
_RESERVED = ("service", "slo", "severity", "alertname", "le")


def rules_file(slos: Sequence[Slo]) -> str:
    return _written(rule_groups(slos), "List this file under `rule_files` in prometheus.yml.")


def rule_resource(slos: Sequence[Slo], name: str, labels: Labels) -> str:
    """The same rules, as a resource of the Prometheus Operator."""
    resource = {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {"name": name, "labels": labels},
        "spec": rule_groups(slos),
    }
    return _written(resource, "Its labels must match the `ruleSelector` of your Prometheus.")


def _written(document: dict[str, Any], advice: str) -> str:
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**6)
    return f"# Written by `burnbot rules`. {advice}\n{text}"


def rule_groups(slos: Sequence[Slo], interval: str | None = None) -> dict[str, Any]:
    """A group's rules run in order, so an alert can fire at the first evaluation after a start."""
    groups = []
    first_of_service = {slo.service: slo for slo in reversed(slos) if _has_own_targets(slo)}
    for slo in slos:
        pages = slo.policy.page_tiers
        tickets = list(slo.policy.ticket_tiers)
        pages, tickets = ([tier for tier in tiers if tier.long <= slo.window] for tiers in (pages, tickets))
        name = f"burnbot {slo.service!r} {slo.name!r}"
        rules = [*_recorded(slo, pages), _burn(slo, "page", pages), _absent(slo)]
        rules += _targets_down(slo) if first_of_service.get(slo.service) is slo else []
        groups.append({"name": name, **({"interval": interval} if interval else {}), "rules": rules})
        if tickets:  # days of samples are dear to read, and slow to change
            rules = [*_recorded(slo, tickets, beside=pages), _burn(slo, "ticket", tickets)]
            groups.append({"name": f"{name} slow", "interval": interval or "2m", "rules": rules})
    return {"groups": groups}


def identity(slo: Slo) -> Labels:
    """The labels that name an SLO on its rules. One that is grouped by `service` cannot overwrite that."""
    keeps_service = "service" in slo.group_by or slo.group_without is not None
    return {"slo_service" if keeps_service else "service": slo.service, "slo": slo.name}


def _labels(slo: Slo) -> Labels:
    """A sum drops the labels that the selector fixes. Alertmanager's routes may need them."""
    fixed = (selectors.fixed_labels(slo.sli.total[0].selector) | slo.labels).items()
    usable = {
        name: value
        for name, value in fixed
        if name not in (*_RESERVED, *slo.group_by) and re.fullmatch(r"[a-zA-Z]\w*", name)
    }
    return identity(slo) | usable


def _recorded(slo: Slo, tiers: Sequence[Tier], beside: Sequence[Tier] = ()) -> list[Rule]:
    """The series that these tiers need, but for those that the tiers `beside` them already record."""
    ratio_windows = _windows(tiers) - _windows(beside)
    event_windows = {tier.long for tier in tiers} - {tier.long for tier in beside}
    event_windows |= set() if beside else {_SHORTEST}
    records = {_RATIO + format_span(span): queries.error_ratio(slo, span) for span in sorted(ratio_windows)}
    records |= {_EVENTS + format_span(span): queries.total_rate(slo, span) for span in sorted(event_windows)}
    # With an `le` that names no bucket, every event would look slow. That is missing data.
    buckets = [term for term in slo.sli.bad if term.sign < 0 and selectors.is_bucket(term.selector)]
    guard = "".join(
        f" and {promql.rate([term.replace(sign=1)], _SHORTEST, promql.grouping(slo))}" for term in buckets
    )
    labels = _labels(slo)
    return [
        {"record": name, "expr": query + guard, "labels": dict(labels)} for name, query in records.items()
    ]


def _windows(tiers: Sequence[Tier]) -> set[timedelta]:
    return {window for tier in tiers for window in (tier.long, tier.short)}


def _burn(slo: Slo, severity: str, tiers: Sequence[Tier]) -> Rule:
    """One alert for both tiers, so that it does not resolve and fire anew as one hands over to the other."""
    return {
        "alert": "ErrorBudgetBurn",
        "expr": "\nor\n".join(_condition(slo, tier) for tier in tiers),
        "labels": _alert_labels(slo, severity),
        "annotations": {"summary": _literal(f"{slo.service} is burning its {slo.name} error budget.")},
    }


def _condition(slo: Slo, tier: Tier) -> str:
    limit = f"{slo.factor(tier.share, tier.long):.6g} * {slo.allowance:.10g}"
    long, short, events = (
        _series(slo, *of) for of in ((_RATIO, tier.long), (_RATIO, tier.short), (_EVENTS, tier.long))
    )
    clauses = [
        f"{long} > {limit}",
        f"and {short} > {limit}",
        f"and round({long} * {events} * {tier.long.total_seconds():.0f}) >= {slo.policy.min_failures}",
        *_outside_maintenance(slo, tier.short),
    ]
    return "(\n  " + "\n  ".join(clauses) + "\n)"


def _absent(slo: Slo) -> Rule:
    """An idle service still has a rate, of 0. Only one that is not scraped has none."""
    absent = f"absent({selectors.with_labels(_EVENTS + format_span(_SHORTEST), _labels(slo))})"
    return {
        "alert": "SLOMetricAbsent",
        "expr": "\n".join([absent, *_outside_maintenance(slo, _SHORTEST)]),
        "for": "5m",
        "labels": _alert_labels(slo, "ticket"),
        "annotations": {"summary": _literal(f"{slo.service} has no data for its {slo.name} SLO.")},
    }


def _has_own_targets(slo: Slo) -> bool:
    selector = slo.sli.total[0].selector
    is_relayed = any(name.startswith("exported_") for name in selectors.fixed_labels(selector))
    return not (slo.sli.formula or is_relayed or _SECOND_HAND.fullmatch(selectors.metric_name(selector)))


def _targets_down(slo: Slo) -> list[Rule]:
    """A dead service counts no errors. One that is scaled to zero has no `up` series, so it does not fire."""
    selector, targets = slo.sli.total[0].selector, selectors.with_labels(_TARGETS, identity(slo))
    places = [name for name in slo.group_by if name in PLACE_LABELS]
    # A target that is down exports nothing, so the record remembers which targets were the service's.
    up = f"up and on (job, instance) ({selector} or last_over_time({targets}[10m]))"
    fixed = selectors.fixed_labels(selector)
    if {*fixed} <= {*TARGET_SERVICE_LABELS, *PLACE_LABELS} and {*fixed} & {*TARGET_SERVICE_LABELS}:
        up += f" or {promql.up(selector, ())}"  # also those that have never come up
    summary = _literal(f"Every target of {slo.service} is down.")
    return [
        {
            "record": _TARGETS,
            "expr": f"max by ({', '.join(['job', 'instance', *places])}) ({up})",
            "labels": {
                name: value for name, value in _labels(slo).items() if name not in ("job", "instance")
            },
        },
        {
            "alert": "AllTargetsDown",
            "expr": "\n".join(
                [f"max without (job, instance) ({targets}) == 0", *_outside_maintenance(slo, MINUTE)]
            ),
            "for": "1m",
            "labels": _alert_labels(slo, "page"),
            "annotations": {"summary": summary},
        },
    ]


def _outside_maintenance(slo: Slo, short_window: timedelta) -> list[str]:
    """Errors from maintenance stay in an alert's short window for that long after it ends."""
    return [
        f"unless on () (vector(time()) >= {period.start.timestamp():.0f}"
        f" < {(period.end + short_window).timestamp():.0f})"
        for period in slo.maintenance
    ]


def _series(slo: Slo, prefix: str, window: timedelta) -> str:
    return selectors.with_labels(prefix + format_span(window), identity(slo))


def _alert_labels(slo: Slo, severity: str) -> Labels:
    return {name: _literal(value) for name, value in identity(slo).items()} | {"severity": severity}


def _literal(text: str) -> str:
    """An alert's labels and annotations are Go templates."""
    return re.sub(r"\{\{+", lambda braces: f'{{{{ "{braces[0]}" }}}}', text)


class _Dumper(yaml.CSafeDumper):
    """Writes a query of several lines as a block."""


_Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, "|" if "\n" in text else None
    ),
)
