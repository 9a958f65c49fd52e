"""Alertmanager's API: what is firing, and silences."""

from datetime import datetime
from typing import Any, NamedTuple

import httpx
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from bot.clients import backend
from bot.config.settings import Backend, Secrets
from core.alert import Alert, Sent
from core.errors import Refused, Unavailable
from core.model import Labels, Moment


class Active(NamedTuple):
    alert: Alert
    receivers: set[str]
    suppressed: bool  # silenced or inhibited


class _Status(BaseModel):
    state: str
    silenced_by: list[str] | None = Field(None, alias="silencedBy")


class _Listed(Sent):
    status: _Status
    receivers: list[dict[str, Any]]


class _Silence(BaseModel):
    id: str
    ends_at: Moment = Field(alias="endsAt")


class Alertmanager:
    def __init__(self, settings: Backend, secrets: Secrets) -> None:
        self._http = backend.connect(settings, secrets.alertmanager_token, secrets.alertmanager_password, 10)
        self._mask = secrets.mask

    def alerts(self, now: datetime) -> list[Active]:
        try:
            listed = TypeAdapter(list[_Listed]).validate_json(self._call("GET", "alerts"))
            silences = (
                self._call("GET", "silences") if any(one.status.silenced_by for one in listed) else b"[]"
            )
            ends = {one.id: one.ends_at for one in TypeAdapter(list[_Silence]).validate_json(silences)}
        except ValidationError:
            raise Unavailable("Alertmanager's answer made no sense. Check `alertmanager.url`.") from None
        found = []
        for one in listed:
            until = max((ends[id] for id in one.status.silenced_by or () if id in ends), default=None)
            names = {str(receiver.get("name")) for receiver in one.receivers}
            alert = one.alert(now, self._mask).but(silenced_until=until)
            found.append(Active(alert, names, one.status.state == "suppressed"))
        return found

    def silence(self, labels: Labels, start: datetime, end: datetime, by: str, comment: str) -> None:
        matchers = [
            {"name": k, "value": v, "isRegex": False, "isEqual": True} for k, v in labels.items() if v
        ]
        times = {"startsAt": start.isoformat(), "endsAt": end.isoformat()}
        self._call("POST", "silences", {"matchers": matchers, "createdBy": by, "comment": comment} | times)

    def _call(self, method: str, path: str, body: object = None) -> bytes:
        try:
            answer = self._http.request(method, f"api/v2/{path}", json=body)
        except httpx.HTTPError as error:
            raise backend.failure("Alertmanager", error) from None
        if answer.is_success:
            return answer.content
        kind = Unavailable if answer.is_server_error or answer.status_code == 429 else Refused
        raise kind(f"Alertmanager answered {answer.status_code}: {answer.text[:200].strip()}")
