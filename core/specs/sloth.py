"""Sloth's own files, its Kubernetes PrometheusServiceLevel objects, and its AlertWindows."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated

from pydantic import Field

from core.common.model import Span, WindowLength
from core.common.written import Foreign, Name, Objective
from core.slo.slo import Policy, Slo, Tier
from core.specs import sloth_plugins
from core.specs.base import Definition, Metadata, SpecLabels, SpecPart
from core.specs.indicators import Indicator, of_events, of_ratio


class _SlothEvents(SpecPart):
    error_query: str
    total_query: str

    def read(self) -> Indicator:
        return of_events(self.total_query, self.error_query, "bad", counters=False)


class _SlothRaw(SpecPart):
    error_ratio_query: str

    def read(self) -> Indicator:
        return of_ratio(self.error_ratio_query, "bad")


class _SlothPlugin(SpecPart):
    id: str
    options: SpecLabels = {}

    def read(self) -> Indicator:
        return sloth_plugins.expand(self.id, self.options)


class _SlothSli(SpecPart):
    events: _SlothEvents | None = None
    raw: _SlothRaw | None = None
    plugin: _SlothPlugin | None = None


class _Alerting(Foreign):
    labels: SpecLabels = {}


class _WithPeriod(SpecPart):
    """Sloth takes the period from a flag. People also write it in the file, under these keys."""

    labels: SpecLabels = {}
    window: WindowLength | None = None
    time_window: WindowLength | None = None
    period: WindowLength | None = None
    slo_period: WindowLength | None = None

    def stated_period(self) -> timedelta | None:
        periods = {self.window, self.time_window, self.period, self.slo_period} - {None}
        if len(periods) > 1:
            raise ValueError("it states more than one period")
        return next(iter(periods), None)


class _SlothSlo(_WithPeriod):
    name: Name
    objective: Objective
    sli: _SlothSli
    alerting: _Alerting = _Alerting()


class ServiceSpec(_WithPeriod):
    service: Name
    slos: tuple[object, ...]  # each is read by itself, so that a bad one stops no other


class ServiceLevel(SpecPart):
    metadata: Metadata = Metadata()
    spec: ServiceSpec


class _AlertWindow(Foreign):
    error_budget_percent: Annotated[float, Field(gt=0, le=100)]
    short_window: Annotated[Span, Field(gt=timedelta())]
    long_window: Annotated[Span, Field(gt=timedelta())]

    def read(self) -> Tier:
        return Tier(self.error_budget_percent / 100, self.long_window, self.short_window)


class _QuickAndSlow(Foreign):
    quick: _AlertWindow
    slow: _AlertWindow


class AlertWindows(Foreign):
    """The `spec` of an object that sets the alerts of all the SLOs with one period."""

    slo_period: WindowLength
    page: _QuickAndSlow
    ticket: _QuickAndSlow

    def policy(self) -> Policy:
        fast, slow = self.page.quick.read(), self.page.slow.read()
        return Policy(
            fast_burn_share=fast.share,
            fast_burn_windows=(fast.long, fast.short),
            slow_burn_share=slow.share,
            slow_burn_windows=(slow.long, slow.short),
            ticket_tiers=(self.ticket.quick.read(), self.ticket.slow.read()),
        )


def read(
    service_level: ServiceLevel,
    entry: object,
    default_period: timedelta,
    policies: Mapping[timedelta, Policy],
) -> Definition:
    spec, written = service_level.spec, _SlothSlo.model_validate(entry)
    sli, grouping = written.sli.only_one(*_SlothSli.model_fields).read()
    period = written.stated_period() or spec.stated_period() or default_period
    slo = Slo(
        service=spec.service,
        name=written.name,
        objective=written.objective,
        window=period,
        sli=sli,
        policy=policies.get(period, Policy()),
        group_by=grouping.by,
        group_without=grouping.without,
        matchers=(
            {"sloth_id": f"{spec.service}-{written.name}"},
            {"sloth_service": spec.service, "sloth_slo": written.name},
        ),
    )
    on_alerts = spec.labels | written.labels | written.alerting.labels
    return Definition(slo, on_alerts, service_level.metadata.all_labels())
