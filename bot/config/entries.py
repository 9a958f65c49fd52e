"""burnbot.yaml as it is written, and its JSON Schema."""

import json
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, field_validator, model_validator
from pydantic.json_schema import GenerateJsonSchema

from bot.config.fields import Names, Upper
from bot.config.settings import Team, TopLevelKeys
from core.agents.steps import Plan, read_plan
from core.common.model import DAY, Labels, WindowLength, format_span
from core.common.written import Lower, Name, Objective, Percent, Written, one_or_more
from core.common.yaml import with_types
from core.slo import expressions
from core.slo.slo import AdjustablePolicy, Maintenance
from core.specs.indicators import Indicator, of_events


def _query(typed: object) -> str:
    if not isinstance(typed, str):
        raise ValueError("expected a PromQL selector. Put one that begins with { in quotes")
    expressions.parse(typed)
    return typed


_Query = Annotated[str, PlainValidator(_query, json_schema_input_type=str)]
_Matcher = Annotated[Labels, Field(min_length=1)]


class SliEntry(Written):
    """Selectors of counters, or any other PromQL."""

    total: _Query = Field(description="Every event.")
    bad: _Query | None = Field(None, description="The events that failed.")
    good: _Query | None = Field(None, description="The events that succeeded, in place of `bad`.")

    @model_validator(mode="after")
    def _whole(self) -> Self:
        self.indicator()
        return self

    def indicator(self) -> Indicator:
        if self.bad and not self.good:
            return of_events(self.total, self.bad, "bad", counters=None)
        if self.good and not self.bad:
            return of_events(self.total, self.good, "good", counters=None)
        raise ValueError("expected `bad` or `good`, and not both")


class Thresholds(Written, AdjustablePolicy):
    """When to page and when to recommend a freeze."""

    @field_validator(
        "fast_burn_share",
        "slow_burn_share",
        "freeze_spent",
        mode="before",
        json_schema_input_type=float | str,
    )
    @classmethod
    def _share(cls, typed: object) -> float:
        text = str(typed).strip()
        share = float(text.rstrip("%")) / (100 if text.endswith("%") else 1)
        if not share <= 2:
            raise ValueError(f"expected a share such as 0.9 or 90%, not {text[:50]}")
        return share


class MaintenanceEntry(Written, Maintenance):
    """A planned period whose events are left out."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.end <= self.start:
            raise ValueError("expected `end` to be after `start`")
        return self


class SubjectEntry(Team):
    name: Name = Field(description="The service, or the kind of run.")
    thresholds: Thresholds | None = Field(None, description="When to page and to recommend a freeze.")


class ServiceEntry(SubjectEntry):
    """One SLO. With no `objective` and `sli`, settings for the SLOs that the service has from elsewhere."""

    slo: Name | None = Field(None, description="The SLO's name. The default is `availability`.")
    objective: Objective | None = Field(None, description="The percentage of events that must succeed.")
    window: WindowLength | None = Field(None, description="The rolling window. The default is 30d.")
    sli: SliEntry | None = Field(None, description="The queries that count its events.")
    group_by: Names = Field((), description="Each combination of these labels has a budget of its own.")
    maintenance: Annotated[tuple[MaintenanceEntry, ...], one_or_more(MaintenanceEntry)] = Field(
        (), description="Periods whose events are left out."
    )
    matchers: Annotated[tuple[_Matcher, ...], one_or_more(Labels)] = Field(
        (), description="An alert with all the labels of any one of these is about this SLO."
    )

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if bool(self.sli) != bool(self.objective):
            raise ValueError(f"expected `{'objective' if self.sli else 'sli'}` as well")
        return self


class PlannedStep(Written):
    tool: Name = Field(description="The tool's name.")
    args: Annotated[Any, AfterValidator(with_types)] = Field(
        None, description="Only a call with these values meets the step. It may have others."
    )


def _plan(typed: object) -> Plan:
    steps = typed if isinstance(typed, list) else [typed]
    return read_plan(
        [dict(PlannedStep.model_validate(step)) if isinstance(step, dict) else step for step in steps]
    )


_Plan = Annotated[Plan, PlainValidator(_plan, json_schema_input_type=str | list[str | PlannedStep])]


class AgentEntry(SubjectEntry):
    """A kind of agent run."""

    budget: int | None = Field(None, ge=0, le=10**9, description="Misses allowed in a window.")
    objective: Percent | None = Field(
        None, description="In place of `budget`: the percentage that must succeed."
    )
    window: WindowLength = Field(7 * DAY, description="The rolling window.")
    stop: Annotated[Literal["freeze", "notify"], Lower] = Field(
        "freeze", description="When its budget is spent: recommend a `freeze`, or only `notify`."
    )
    plan: _Plan | None = Field(None, description="The steps of a run that brings no plan of its own.")
    lookups: Names = Field((), description="Tools that change nothing. `*` matches any text.")
    count_as_miss: Annotated[tuple[Annotated[Literal["REJECT", "UNKNOWN"], Upper], ...], one_or_more(str)] = (
        Field((), description="`REJECT`, `UNKNOWN` or both: trace checks that spend the budget.")
    )

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if (self.budget is None) == (self.objective is None):
            raise ValueError("expected `budget` or `objective`, and not both")
        return self


class ConfigFile(TopLevelKeys):
    """burnbot.yaml. Secrets come from the environment, never from this file."""

    services: tuple[ServiceEntry, ...] = Field((), description="An entry for each SLO.")
    specs: Annotated[tuple[str, ...], one_or_more(str)] = Field(
        (), description="Sloth, Pyrra and OpenSLO files, folders or patterns, relative to this file."
    )
    sloth_window: WindowLength | None = Field(
        None, description="Sloth's --default-slo-period, which its files omit. The default is 30d."
    )
    agents: tuple[AgentEntry, ...] = Field((), description="An entry for each kind of run.")


class _AsWritten(GenerateJsonSchema):
    def encode_default(self, dft: Any) -> Any:
        return format_span(dft) if isinstance(dft, timedelta) else super().encode_default(dft)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> str:
    schema = ConfigFile.model_json_schema(schema_generator=_AsWritten)
    return (
        json.dumps({"$schema": _AsWritten.schema_dialect} | schema | {"title": "burnbot.yaml"}, indent=1)
        + "\n"
    )
