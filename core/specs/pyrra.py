"""Pyrra's ServiceLevelObjective."""

from promql_parser import parse_duration

from core.common.model import WindowLength
from core.common.written import Name, Objective
from core.slo.expressions import parse, refuse_template
from core.slo.labels import service_in
from core.slo.selectors import fixed_labels
from core.slo.slo import Slo
from core.specs.base import Definition, NamedMetadata, SpecPart
from core.specs.events import Ratio, Terms, read_events, share_of_ones, share_within

_PROPAGATED = "pyrra.dev/"  # a label with this prefix goes on the objective's alerts, without it


class _Series(SpecPart):
    metric: str

    def events(self) -> Terms:
        refuse_template(self.metric)
        return read_events(parse(self.metric))


class _Grouped(SpecPart):
    grouping: tuple[Name, ...] = ()


class _ErrorRatio(_Grouped):
    errors: _Series
    total: _Series

    def failing(self) -> Ratio:
        return Ratio(self.total.events(), self.errors.events())


class _BucketLatency(_Grouped):
    success: _Series
    total: _Series

    def failing(self) -> Ratio:
        return Ratio(self.total.events(), self.success.events()).inverted()


class _NativeLatency(_Grouped):
    latency: str
    total: _Series

    def failing(self) -> Ratio:
        return share_within(self.total.events(), parse_duration(self.latency).total_seconds()).inverted()


class _BoolGauge(_Grouped, _Series):
    def failing(self) -> Ratio:
        return share_of_ones(self.events()).inverted()


class _PyrraIndicator(SpecPart):
    ratio: _ErrorRatio | None = None
    latency: _BucketLatency | None = None
    latency_native: _NativeLatency | None = None
    bool_gauge: _BoolGauge | None = None


class _PyrraSpec(SpecPart):
    target: Objective
    window: WindowLength
    indicator: _PyrraIndicator


class _ServiceLevelObjective(SpecPart):
    metadata: NamedMetadata
    spec: _PyrraSpec


def read(document: object, in_several_namespaces: bool) -> Definition:
    """An objective whose name is used in several namespaces is called namespace/name."""
    objective = _ServiceLevelObjective.model_validate(document)
    metadata, spec = objective.metadata, objective.spec
    indicator = spec.indicator.only_one(*_PyrraIndicator.model_fields)
    sli = indicator.failing().sli()
    fixed = fixed_labels(sli.total[0].selector)
    tags = {name.removeprefix(_PROPAGATED): value for name, value in metadata.labels.items()}
    on_alerts = fixed | {name: value for name, value in tags.items() if _PROPAGATED + name in metadata.labels}
    named = {"slo": metadata.name}
    namespace = metadata.namespace or "default"
    slo = Slo(
        # Pyrra has no field for the service, which freezes and deploys go by.
        service=tags.get("service") or service_in(fixed) or metadata.name,
        name=f"{namespace}/{metadata.name}"[:200] if in_several_namespaces else metadata.name,
        objective=spec.target,
        window=spec.window,
        sli=sli,
        group_by=indicator.grouping,
        # The longer matchers choose between objectives that have one name.
        matchers=(named, fixed | named, on_alerts | named, {"namespace": namespace} | on_alerts | named),
    )
    return Definition(slo, on_alerts, tags)
