"""Deploys and changes as pipelines report them: burnbot's own records, and Flux's generic webhook."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, ValidationError

from core.changes.change import AnyChange, Change
from core.changes.deploy import Deploy
from core.changes.workload import DEPLOYED_TO_LABELS, place
from core.common.errors import Refused
from core.common.jsonl import read_records
from core.common.model import refusal
from core.common.times import parse_plausible_time
from core.common.written import Foreign, Name, shaped

MAX_BYTES = 64 * 2**20
_ABOUT_TIME = re.compile(r"(?i:(^|_)(time|timestamp|date|datetime|when|at|ts))$|[a-z](At|Time)$")
_HELM_RELEASE = re.compile(r"([a-z0-9][a-z0-9.-]{0,52})\.v([0-9]{1,9})")
_RELEASED = ("InstallSucceeded", "UpgradeSucceeded", "RollbackSucceeded")


def _text(typed: object) -> object:
    if isinstance(typed, float):
        raise ValueError(f"put {typed} in quotes: as a number, 1.10 is the same as 1.1")
    return str(typed) if type(typed) is int else typed


def _one_line(typed: object) -> object:
    """An odd character in a person's name is no reason to lose a deploy."""
    if not isinstance(typed, str | int):
        return typed
    return " ".join("".join(c if c.isprintable() else " " for c in str(typed)[:200]).split())


_Name = Annotated[Name, BeforeValidator(_text)]
_Time = Annotated[datetime, BeforeValidator(parse_plausible_time)]
_Url = Annotated[str, shaped(r"[^\x00-\x1f\ud800-\udfff]{0,2000}", "an address of at most 2,000 characters")]


class _Report(Foreign):
    service: _Name
    author: Annotated[str, BeforeValidator(_one_line)] | None = None
    url: _Url | None = None
    # Where a deploy went, as the metrics' labels of these names have it.
    namespace: _Name | None = None
    cluster: _Name | None = None
    region: _Name | None = None
    env: _Name | None = None
    environment: _Name | None = None

    @property
    def shared(self) -> dict[str, Any]:
        return self.model_dump(include={"service", "author", "url"})

    def as_deploy(self, version: str, at: datetime) -> Deploy:
        return Deploy(
            **self.shared, version=version, deployed_at=at, place=place(self.model_dump(exclude_none=True))
        )


class _DeployReport(_Report):
    version: _Name
    deployed_at: _Time | None = None


class _ChangeReport(_Report):
    kind: Annotated[
        str, shaped(r"\w[\w ./-]{0,39}", "a word such as flag or config"), AfterValidator(str.lower)
    ]
    name: _Name
    at: _Time | None = None
    enabled: bool | None = None


ReportedBefore = Callable[[str, datetime], Sequence[str]]  # a service's earlier versions, the latest first
R = TypeVar("R", bound=_Report)


def read_deploys(
    data: bytes, source: str, now: datetime | None = None, reported_before: ReportedBefore = lambda *_: ()
) -> list[Deploy]:
    """Every deploy, or Refused if any is bad. A missing time is `now`, or a fault if that is None."""
    deploys = []
    for where, typed in read_records(data, source, MAX_BYTES):
        is_flux = "involvedObject" in typed
        if (record := _from_flux(typed) if is_flux else typed) is None:
            continue
        report = _validate(_DeployReport, record, where)
        at = report.deployed_at or _default_time(record, "deployed_at", where, now)
        deploy = report.as_deploy(report.version, at)
        deploys += (
            _unless_repeated(deploy, typed, reported_before(deploy.service, at)) if is_flux else [deploy]
        )
    return deploys


def read_changes(data: bytes, source: str, now: datetime | None = None) -> list[AnyChange]:
    """As `read_deploys`. A change of the kind `deploy` is a deploy, whose name is its version."""
    changes: list[AnyChange] = []
    for where, record in read_records(data, source, MAX_BYTES):
        report = _validate(_ChangeReport, record, where)
        at = report.at or _default_time(record, "at", where, now)
        if report.kind == "deploy":
            changes.append(report.as_deploy(report.name, at))
        else:
            changes.append(
                Change(**report.shared, kind=report.kind, name=report.name, at=at, enabled=report.enabled)
            )
    return changes


def _validate(model: type[R], record: dict[str, Any], where: str) -> R:
    try:
        return model.model_validate({key: value for key, value in record.items() if value != ""})
    except ValidationError as error:
        raise refusal(error, where) from None


def _default_time(record: dict[str, Any], key: str, where: str, now: datetime | None) -> datetime:
    """`now`, unless the record seems to have its time under another key, which is refused."""
    misnamed = next((name for name, value in record.items() if value and _ABOUT_TIME.search(name)), None)
    if misnamed or not now:
        hint = f" in place of `{misnamed[:50]}`" if misnamed else ""
        raise Refused(f"{where}: expected `{key}`{hint}, a time such as 2026-11-03T14:20:00Z.")
    return now


def _from_flux(event: dict[str, Any]) -> dict[str, Any] | None:
    """Flux also reports failures, and every reconciliation that changed nothing."""
    changed = re.search(r"(?m)\S (configured|created)$", str(event.get("message")))
    if event.get("severity") != "info" or not (changed or event.get("reason") in _RELEASED):
        return None
    match event:
        case {"involvedObject": {"name": name}, "metadata": dict(prefixed)}:
            notes = {key.rpartition("/")[2]: str(value) for key, value in prefixed.items()}
            revision = notes.get("app-version") or notes.get("revision", "")
            version = re.sub(r".*(?:sha1:|sha256:|/)([0-9a-f]{12})[0-9a-f]{28,}$", r"\1", revision[:300])
            return {name: notes[name] for name in DEPLOYED_TO_LABELS if name in notes} | {
                "service": notes.get("service", name),
                "version": version,
                "deployed_at": event.get("timestamp"),
            }
    return None


def _unless_repeated(deploy: Deploy, event: dict[str, Any], earlier: Sequence[str]) -> list[Deploy]:
    """Flux names the same version again when it corrects drift, and when only a chart's values change.

    Values often hold the image's tag, so that is a deploy, under the name that `helm history` has for it.
    """
    if deploy.version != next((version for version in earlier if not _HELM_RELEASE.fullmatch(version)), None):
        return [deploy]
    if event.get("reason") not in _RELEASED:
        return []
    if not (release := _HELM_RELEASE.search(str(event.get("message"))[:1000])):
        return [deploy]
    return [deploy.replace(version=release[0], replaces=f"{release[1]}.v{int(release[2]) - 1}")]
