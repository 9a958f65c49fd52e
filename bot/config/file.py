"""burnbot.yaml and its spec files in; a Config out."""

import glob
from collections.abc import Mapping, Sequence
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from bot.config.disk import read_bytes
from bot.config.entries import AgentEntry, ConfigFile, ServiceEntry, SubjectEntry
from bot.config.settings import Backend, Config, Team, TopLevelKeys
from core.agents.agent import Agent
from core.common.errors import Refused
from core.common.written import validate
from core.common.yaml import MAX_BYTES, Yaml, read_documents, read_yaml
from core.slo.rules import identity
from core.slo.slo import Maintenance, Policy, Slo
from core.specs.documents import Specs

MAX_FILES = 5000


def load(path: Path) -> Config:
    if not path.exists():
        raise Refused(f"There is no {path}. Write one with `burnbot init`, or name another with --config.")
    return _build(read_yaml(read_bytes(path, MAX_BYTES), str(path)), path.parent)


def parse(mapping: Mapping[str, Any]) -> Config:
    return _build(Yaml(dict(mapping), "burnbot.yaml"), Path())


def _build(document: Yaml, home: Path) -> Config:
    file = validate(ConfigFile, document) if document.value else ConfigFile()
    if not (file.services or file.specs or file.agents):
        raise Refused(f"{document.source} has nothing to watch: expected `services`, `specs` or `agents`.")
    if (file.services or file.specs) and not file.prometheus:
        raise Refused(f"{document.source}: prometheus.url: expected the address of the services' Prometheus.")
    specs = _read_specs(file.specs, home, file.sloth_window)
    slos = _slos(file, document, specs)
    return Config(
        **{key: value for key, value in file if key in TopLevelKeys.model_fields}
        | {
            "prometheus": _anchored(file.prometheus, home),
            "alertmanager": _anchored(file.alertmanager, home),
            "slos": slos,
            "agents": _agents(file, document, {slo.service for slo in slos}),
            "teams": _teams(file, document),
            "skipped": specs.skipped,
        }
    )


def _slos(file: ConfigFile, document: Yaml, specs: Specs) -> list[Slo]:
    own = _own_slos(file, document, specs)
    slos = own | {key: slo for key, slo in specs.slos.items() if key not in own}
    for number, entry in enumerate(file.services):
        if entry.sli:
            continue
        if meant := {key: _adjusted(slo, entry) for key, slo in slos.items() if _is_about(entry, slo)}:
            slos |= meant
            continue
        refusal = _refusal(document, "services", number, _no_such_slo(entry, [*slos.values()]))
        if not specs.skipped:  # otherwise its spec may be the broken one, which must not stop the rest
            raise refusal
        specs.skipped.append(str(refusal))
    return [slo.replace(matchers=(*slo.matchers, identity(slo))) for slo in slos.values()]


def _own_slos(file: ConfigFile, document: Yaml, specs: Specs) -> dict[tuple[str, str], Slo]:
    """The SLOs whose objective and SLI are in burnbot.yaml itself."""
    slos: dict[tuple[str, str], Slo] = {}
    for number, entry in enumerate(file.services):
        if not (entry.sli and entry.objective):
            continue
        name = entry.slo or "availability"
        if (entry.name, name) in slos:
            cause = f"{entry.name} already has an SLO called {name}. Give this one another `slo:`"
            raise _refusal(document, "services", number, cause)
        sli, grouping = entry.sli.indicator()
        slo = Slo(service=entry.name, name=name, objective=entry.objective, sli=sli, group_by=grouping.by)
        if replaced := specs.slos.get((entry.name, name)):  # its tool's alerts must still find it
            slo = slo.replace(matchers=replaced.matchers, labels=replaced.labels, from_spec=True)
        slos[entry.name, name] = _adjusted(slo, entry)
    return slos


def _is_about(entry: ServiceEntry, slo: Slo) -> bool:
    return slo.service == entry.name and (not entry.slo or slo.is_called(entry.slo))


def _no_such_slo(entry: ServiceEntry, slos: list[Slo]) -> str:
    called = f"{entry.name} {entry.slo}" if entry.slo else entry.name
    close = get_close_matches(
        called, {f"{slo.service} {slo.name}" if entry.slo else slo.service for slo in slos}, n=1
    )
    hint = f". Did you mean {close[0]}" if close else ""
    return f"expected `objective` and `sli`, as no spec file defines {called}{hint}"


def _adjusted(slo: Slo, entry: ServiceEntry) -> Slo:
    return slo.replace(
        window=entry.window or slo.window,
        calendar=None if entry.window else slo.calendar,
        policy=_policy(slo.policy, entry),
        group_by=entry.group_by or slo.group_by,
        group_without=None if entry.group_by else slo.group_without,
        maintenance=(*slo.maintenance, *(Maintenance(**dict(period)) for period in entry.maintenance)),
        matchers=(*slo.matchers, *entry.matchers),
    )


def _policy(policy: Policy, entry: SubjectEntry) -> Policy:
    return policy.replace(**entry.thresholds.model_dump(exclude_unset=True)) if entry.thresholds else policy


def _agents(file: ConfigFile, document: Yaml, taken: set[str]) -> list[Agent]:
    shared = (AgentEntry.model_fields.keys() & Agent.model_fields.keys()) - {"name", "plan"}
    agents = []
    for number, entry in enumerate(file.agents):
        if entry.name in taken:
            raise _refusal(document, "agents", number, f"another agent or service is called {entry.name}")
        taken.add(entry.name)
        agents.append(
            Agent(
                service=entry.name,
                policy=_policy(Policy(), entry),
                plan=entry.plan.tools if entry.plan else None,
                plan_arguments=entry.plan.arguments if entry.plan else (),
                **entry.model_dump(include=shared),
            )
        )
    return agents


def _teams(file: ConfigFile, document: Yaml) -> dict[str, Team]:
    """A service's entries share one team, so each setting need be written only once."""
    given: dict[str, dict[str, Any]] = {}
    for section, entries in (("services", file.services), ("agents", file.agents)):
        for number, entry in enumerate(entries):
            team = given.setdefault(entry.name, {})
            for key in sorted(entry.model_fields_set & Team.model_fields.keys()):
                if team.setdefault(key, getattr(entry, key)) != getattr(entry, key):
                    cause = f"`{key}` differs from an earlier entry for {entry.name}. Write it only once"
                    raise _refusal(document, section, number, cause)
    default = Team(mode=file.mode, watch=file.watch, channel=file.slack.channel)
    return {name: default.replace(**team) for name, team in given.items()}


def _anchored(backend: Backend | None, home: Path) -> Backend | None:
    if not backend:
        return None
    files = {key: str(home / name) for key, name in backend if key.endswith("_file") and name}
    return backend.replace(**files)


def _refusal(document: Yaml, section: str, number: int, cause: str) -> Refused:
    return Refused(f"{document.where((section, number))}: {section}.{number}: {cause}.")


def _read_specs(patterns: Sequence[str], home: Path, sloth_window: timedelta | None) -> Specs:
    by_pattern = {pattern: _files(pattern, home) for pattern in patterns}
    skipped = [f"{pattern}: no file matches it." for pattern, paths in by_pattern.items() if not paths]
    paths = list(dict.fromkeys(path for paths in by_pattern.values() for path in paths))
    if len(paths) > MAX_FILES:
        raise Refused(f"specs: {len(paths):,} files match, and the limit is {MAX_FILES:,}.")
    documents: list[Yaml] = []
    for path in paths:
        try:
            documents += read_documents(read_bytes(path, MAX_BYTES), str(path)) or [Yaml(None, str(path))]
        except Refused as refusal:
            skipped.append(str(refusal))
    specs = Specs(documents, sloth_window)
    specs.skipped[:0] = skipped
    return specs


def _files(pattern: str, home: Path) -> list[Path]:
    # Path.glob takes no absolute pattern.
    names = glob.glob(str(Path(pattern).expanduser()), root_dir=home, recursive=True)  # noqa: PTH207
    matches = [home / name for name in sorted(names)]
    inside = (sorted(path.rglob("*.y*ml")) if path.is_dir() else [path] for path in matches)
    return [path for paths in inside for path in paths if path.is_file()]
