"""Tell which tool each YAML document is for, and read what can be read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from pydantic import ValidationError

from core.common.keys import respell
from core.common.model import DAY, describe, format_span
from core.common.yaml import Yaml
from core.slo.expressions import refuse_template
from core.slo.slo import Policy, Slo
from core.specs import openslo, pyrra, sloth
from core.specs.base import Definition
from core.specs.same_name import with_distinct_names

_KEYS = ("api_version", "version", "kind", "metadata", "spec", "items", "name")
_TOOL_BY_VERSION = {"prometheus/v1": "sloth", "sloth.": "sloth", "pyrra.": "pyrra", "openslo": "openslo"}
_TOOL_BY_KIND = {"ServiceLevelObjective": "pyrra", "PrometheusServiceLevel": "sloth"}
_SLO_KINDS = ("SLO", *_TOOL_BY_KIND)
_SLOTH_PERIOD = 30 * DAY
_Path = tuple[str | int, ...]


class _SpecObject(NamedTuple):
    document: Yaml
    path: _Path
    body: dict[str, Any]

    def text(self, key: str) -> str:
        return str(self.body.get(key) or "").strip()[:100]

    def metadata(self, key: str) -> str:
        metadata = self.body.get("metadata", self.body)
        return str(_respelled(metadata, [key]).get(key) or "")[:200] if isinstance(metadata, dict) else ""

    @property
    def version(self) -> str:
        return self.text("api_version") or self.text("version")

    @property
    def kind(self) -> str:
        typed = self.text("kind")
        return next((kind for kind in _SLO_KINDS if kind.lower() == typed.lower()), typed)

    @property
    def tool(self) -> str:
        tools = (tool for start, tool in _TOOL_BY_VERSION.items() if self.version.lower().startswith(start))
        # Pyrra's Go types write a version with no API group, and its file reader never checks for one.
        return next(tools, "" if "/" in self.version else _TOOL_BY_KIND.get(self.kind, ""))


class Specs:
    """The SLOs in some documents, and why any SLO or file gave none."""

    def __init__(self, documents: Sequence[Yaml], sloth_period: timedelta | None = None) -> None:
        self.slos: dict[tuple[str, str], Slo] = {}
        self.skipped: list[str] = []
        self._definitions: dict[tuple[str, str], list[tuple[_SpecObject, Definition]]] = defaultdict(list)
        self._named: dict[tuple[str, str, str], list[_SpecObject]] = defaultdict(list)
        self._used_files: set[str] = set()  # those that define an SLO, or a part of one
        objects = [item for document in documents for item in _objects(document, (), document.value)]
        for spec_object in objects:
            self._named[spec_object.tool, spec_object.kind, spec_object.metadata("name")].append(spec_object)
        self._read_alert_windows(objects, sloth_period)
        for spec_object in objects:
            with self._skipping(spec_object):
                self._read(spec_object)
        for same_name in self._definitions.values():
            self._keep(same_name)
        self._report_unused_files(documents, objects)

    def _read_alert_windows(self, objects: Sequence[_SpecObject], sloth_period: timedelta | None) -> None:
        self._policies: dict[timedelta, Policy] = {}
        sources: dict[timedelta, _SpecObject] = {}
        for spec_object in objects:
            if (spec_object.tool, spec_object.kind) == ("sloth", "AlertWindows"):
                self._used_files.add(spec_object.document.source)
                with self._skipping(spec_object):
                    windows = sloth.AlertWindows.model_validate(spec_object.body.get("spec"))
                    if self._policies.setdefault(windows.slo_period, windows.policy()) != windows.policy():
                        raise ValueError("other AlertWindows are for the same period")
                    sources[windows.slo_period] = spec_object
        # If there are AlertWindows for only one period, that is the period in use.
        self._sloth_period = sloth_period or (next(iter(sources)) if len(sources) == 1 else _SLOTH_PERIOD)
        for period, spec_object in sources.items() if self._sloth_period not in sources else ():
            unused = (
                f"it is for {format_span(period)}, and `sloth_window` is {format_span(self._sloth_period)}"
            )
            self.skipped.append(f"{spec_object.document.where(spec_object.path)}: AlertWindows: {unused}.")

    def _read(self, spec_object: _SpecObject) -> None:
        if spec_object.kind in _SLO_KINDS or (spec_object.tool, spec_object.kind) == ("sloth", ""):
            self._used_files.add(spec_object.document.source)
        match spec_object.tool, spec_object.kind:
            case "sloth", "" | "PrometheusServiceLevel":
                self._read_sloth(spec_object)
            case "pyrra", "ServiceLevelObjective":
                same_name = self._named["pyrra", spec_object.kind, spec_object.metadata("name")]
                namespaces = {other.metadata("namespace") for other in same_name}
                self._add(spec_object, pyrra.read(spec_object.body, len(namespaces) > 1))
            case "openslo", "SLO":
                for definition in openslo.read(spec_object.body, partial(self._look_up, spec_object)):
                    self._add(spec_object, definition)
            case _, kind if kind in _SLO_KINDS:
                raise ValueError(f"apiVersion {spec_object.version!r} is not Sloth's, Pyrra's or OpenSLO's")

    def _read_sloth(self, spec_object: _SpecObject) -> None:
        document, path, body = spec_object
        if "spec" in body:
            service_level, path = sloth.ServiceLevel.model_validate(body), (*path, "spec")
        else:
            service_level = sloth.ServiceLevel(spec=sloth.ServiceSpec.model_validate(body))
        for number, entry in enumerate(service_level.spec.slos):
            slo_object = _SpecObject(
                document, (*path, "slos", number), entry if isinstance(entry, dict) else {}
            )
            with self._skipping(slo_object):
                self._add(slo_object, sloth.read(service_level, entry, self._sloth_period, self._policies))

    def _look_up(self, slo_object: _SpecObject, kind: str, name: str) -> Any:
        """What an OpenSLO object refers to. One in its own file comes first."""
        named = self._named.get(("openslo", kind, name), [])
        named = [other for other in named if other.document.source == slo_object.document.source] or named
        self._used_files.update(other.document.source for other in named)
        if rivals := [other for other in named if other.body.get("spec") != named[0].body.get("spec")]:
            places = " and in ".join(other.document.where(other.path) for other in (named[0], rivals[0]))
            raise ValueError(f"the {kind} {name!r} is defined differently in {places}")
        return named[0].body.get("spec") if named else None

    def _add(self, spec_object: _SpecObject, definition: Definition) -> None:
        slo = definition.slo.replace(from_spec=True)
        refuse_template(f"{slo.service} {slo.name}")
        if slo.sli.counts_seconds:  # there are no failed events to wait for
            slo = slo.replace(policy=slo.policy.replace(min_failures=0))
        self._definitions[slo.service, slo.name].append((spec_object, definition._replace(slo=slo)))

    def _keep(self, same_name: Sequence[tuple[_SpecObject, Definition]]) -> None:
        # Copies of one SLO in several namespaces or overlays have the same alerts, so they are one SLO.
        distinct = {
            (definition.slo.model_dump_json(), *sorted(definition.on_alerts.items())): (
                spec_object,
                definition,
            )
            for spec_object, definition in same_name
        }
        spec_objects, definitions = zip(*distinct.values(), strict=True)
        for spec_object, slo in zip(spec_objects, with_distinct_names(definitions), strict=True):
            with self._skipping(spec_object):
                if self.slos.setdefault((slo.service, slo.name), slo) != slo:
                    raise ValueError(
                        f"{slo.service} already has a different SLO of that name, with the same labels"
                    )

    def _report_unused_files(self, documents: Sequence[Yaml], objects: Sequence[_SpecObject]) -> None:
        kinds: dict[str, dict[str, None]] = {document.source: {} for document in documents}
        for spec_object in objects:
            if spec_object.tool and spec_object.kind:
                kinds[spec_object.document.source][spec_object.kind] = None
        for source, held in kinds.items():
            if source not in self._used_files:
                only = f"it defines no SLO, only {' and '.join([*held][:5])} objects"
                self.skipped.append(
                    f"{source}: {only if held else 'it holds no Sloth, Pyrra or OpenSLO document'}."
                )

    @contextmanager
    def _skipping(self, spec_object: _SpecObject) -> Iterator[None]:
        """A fault in one object is noted with its name and line, and stops no other."""
        try:
            yield
        except ValueError as error:
            faults = error.errors(include_url=False)[:3] if isinstance(error, ValidationError) else []
            where = spec_object.document.where((*spec_object.path, *(faults[0]["loc"] if faults else ())))
            name = spec_object.metadata("name") or spec_object.text("service") or spec_object.kind or "an SLO"
            cause = "; ".join(map(describe, faults)) or str(error)
            self.skipped.append(f"{where}: {name}: {cause}{'' if cause.endswith('?') else '.'}")


def _respelled(mapping: dict[str, Any], known: Sequence[str]) -> dict[str, Any]:
    """Key by key, so that a key in two spellings cannot stop the other objects from loading."""
    return {key: value for typed, value in mapping.items() for key in respell({typed: value}, known)}


def _objects(document: Yaml, path: _Path, value: Any) -> Iterator[_SpecObject]:
    if isinstance(value, list):
        for number, item in enumerate(value):
            yield from _objects(document, (*path, number), item)
    elif isinstance(value, dict):
        body = _respelled(value, _KEYS)
        if isinstance(body.get("items"), list):  # as kubectl prints them
            yield from _objects(document, (*path, "items"), body["items"])
        else:
            yield _SpecObject(document, path, body)
