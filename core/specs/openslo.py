"""OpenSLO v1 and v1alpha, and the OSKO operator's copy of v1."""

from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, FiniteFloat

from core.common.model import DAY, MINUTE, Span
from core.common.written import Lower, Name, Objective, one_or_more
from core.slo.slo import Slo, TimeSlices
from core.slo.window import Window
from core.specs.base import Definition, NamedMetadata, SpecPart
from core.specs.indicators import Comparison, Indicator, of_events, of_ratio, of_threshold
from core.specs.openslo_windows import TimeWindow

LookUp = Callable[[str, str], Any]  # the `spec` of the object of a kind and name, or None
_PROMQL_SOURCES = ("prometheus", "mimir", "thanos", "cortex", "victoriametrics")
_COMPARISONS: dict[str, Comparison] = {"lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
_Minutes = BeforeValidator(lambda typed: f"{typed}m" if str(typed).strip().isdecimal() else typed)


class _MetricSource(SpecPart):
    type: str = ""
    metric_source_ref: str = ""
    spec: dict[str, Any] = {}


class _MetricQuery(SpecPart):
    metric_source: _MetricSource = _MetricSource()
    source: str = ""  # this and `query` are v1alpha's
    query: str = ""

    def promql(self, look_up: LookUp) -> str:
        own = self.metric_source
        shared = _MetricSource.model_validate(look_up("DataSource", own.metric_source_ref) or {})
        kind = self.source or own.type or shared.type or "Prometheus"
        if not any(name in kind.lower() for name in _PROMQL_SOURCES):
            raise ValueError(f"its metrics are in {kind[:50]}, and only Prometheus is supported")
        if query := self.query or own.spec.get("query") or own.spec.get("promql"):
            return str(query)
        raise ValueError("metricSource.spec: expected `query`")


class _RatioMetric(SpecPart):
    good: _MetricQuery | None = None
    bad: _MetricQuery | None = None
    total: _MetricQuery | None = None
    raw: _MetricQuery | None = None
    raw_type: Annotated[Literal["success", "failure"], Lower] | None = None
    counter: bool | None = None
    incremental: bool | None = None  # v1alpha's word for `counter`

    def read(self, look_up: LookUp) -> Indicator:
        if self.raw and not (self.good or self.bad or self.total):
            if not self.raw_type:
                raise ValueError("ratioMetric: expected `rawType`, to tell if `raw` is success or failure")
            return of_ratio(self.raw.promql(look_up), "good" if self.raw_type == "success" else "bad")
        if self.raw or not (self.total and (part := self.bad or self.good)):
            raise ValueError("ratioMetric: expected `total` with `good` or `bad`, or else only `raw`")
        counters = self.incremental if self.counter is None else self.counter
        return of_events(
            self.total.promql(look_up), part.promql(look_up), "bad" if self.bad else "good", counters
        )


class _SliSpec(SpecPart):
    ratio_metric: _RatioMetric | None = None
    threshold_metric: _MetricQuery | None = None


class _InlineSli(_SliSpec):
    spec: _SliSpec | None = None  # v1alpha has no such level


class _WithIndicator(SpecPart):
    indicator: _InlineSli | None = None
    indicator_ref: str = ""

    def sli(self, look_up: LookUp) -> _SliSpec | None:
        if self.indicator:
            return self.indicator.spec or self.indicator
        if not self.indicator_ref:
            return None
        if shared := look_up("SLI", self.indicator_ref):
            return _SliSpec.model_validate(shared)
        raise ValueError(f"no file under `specs` defines its SLI {self.indicator_ref[:100]!r}")


class _OpenSloObjective(_WithIndicator):
    target: Annotated[Decimal, Field(gt=0, lt=1)] | None = None
    target_percent: Objective | None = None
    op: Annotated[Literal["lt", "lte", "gt", "gte"], Lower] | None = None
    value: FiniteFloat | None = None
    time_slice_target: Annotated[float, Field(gt=0, le=1)] | None = None
    time_slice_window: Annotated[Span, _Minutes] | None = None
    ratio_metrics: _RatioMetric | None = None  # v1alpha

    def percent(self) -> float:
        percents = {self.target_percent, self.target and float(self.target * 100)} - {None}
        if len(percents) != 1:
            raise ValueError(
                "spec.objectives: expected `target` or `targetPercent`, or both with one meaning"
            )
        return float(percents.pop() or 0)

    def read(self, sli: _SliSpec, look_up: LookUp) -> Indicator:
        metric: _RatioMetric | _MetricQuery = sli.only_one("ratio_metric", "threshold_metric")
        if isinstance(metric, _RatioMetric):
            return metric.read(look_up)
        query = metric.promql(look_up)
        if not self.op or self.value is None:
            raise ValueError(
                "spec.objectives: expected `op` and `value`, to compare its thresholdMetric with"
            )
        return of_threshold(query, _COMPARISONS[self.op], self.value)

    def time_slices(self, method: str | None, sli: _SliSpec) -> TimeSlices | None:
        if not method and (self.time_slice_target or self.time_slice_window):
            raise ValueError("spec: expected `budgetingMethod`, as an objective has time slices")
        if method in (None, "occurrences"):
            return None
        # v1alpha has no key for the length of a slice, and a threshold is already judged minute by minute.
        length = self.time_slice_window or (MINUTE if self.ratio_metrics or sli.threshold_metric else None)
        if not length or length % MINUTE or length > DAY:
            raise ValueError("spec.objectives: expected `timeSliceWindow`, in whole minutes up to 1d")
        if method == "ratiotimeslices":
            return TimeSlices(length=length)
        if not (self.time_slice_target or (sli.threshold_metric and length == MINUTE)):
            raise ValueError("spec.objectives: expected `timeSliceTarget`")
        return TimeSlices(length=length, target=self.time_slice_target or 1)


class _OpenSloSpec(_WithIndicator):
    service: Name
    budgeting_method: Annotated[Literal["occurrences", "timeslices", "ratiotimeslices"], Lower] | None = None
    objectives: tuple[_OpenSloObjective, ...]
    time_window: Annotated[tuple[TimeWindow, ...], one_or_more(TimeWindow)] = ()
    time_windows: Annotated[tuple[TimeWindow, ...], one_or_more(TimeWindow)] = ()  # v1alpha

    def budget_window(self) -> Window:
        windows = {window.read() for window in (*self.time_window, *self.time_windows)}
        if len(windows) > 1:
            raise ValueError("spec.timeWindow: expected only one. Write an SLO for each window")
        return windows.pop() if windows else Window(30 * DAY)


class _OpenSloDocument(SpecPart):
    metadata: NamedMetadata
    spec: _OpenSloSpec


def read(document: object, look_up: LookUp) -> list[Definition]:
    """One for each objective."""
    written = _OpenSloDocument.model_validate(document)
    name, spec = written.metadata.name, written.spec
    if not spec.objectives:
        raise ValueError("spec.objectives: expected at least one")
    several = len(spec.objectives) > 1
    if several and all(objective.indicator or objective.indicator_ref for objective in spec.objectives):
        raise ValueError("a composite SLO is not supported")
    window = spec.budget_window()
    # OpenSLO defines no alerts. Whoever writes them is likely to give them the SLO's own labels.
    single_valued = {label: value for label, value in written.metadata.labels.items() if "," not in value}
    definitions = []
    for number, objective in enumerate(spec.objectives):
        own = objective.ratio_metrics and _SliSpec(ratio_metric=objective.ratio_metrics)
        if not (measured := own or objective.sli(look_up) or spec.sli(look_up)):
            raise ValueError("spec: expected `indicator` or `indicatorRef`")
        sli, grouping = objective.read(measured, look_up)
        slo = Slo(
            service=spec.service,
            name=f"{name}-{number + 1}" if several else name,
            objective=objective.percent(),
            window=window.length,
            calendar=window.calendar,
            sli=sli.replace(time_slices=objective.time_slices(spec.budgeting_method, measured)),
            group_by=grouping.by,
            matchers=(
                {"sloth_service": spec.service, "sloth_slo": f"{name}-{number}"},
                {"slo_name": name},  # OSKO
            ),
        )
        definitions.append(Definition(slo, single_valued, written.metadata.all_labels()))
    return definitions
