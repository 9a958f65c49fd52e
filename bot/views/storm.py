"""The one card for services that began failing together."""

from collections.abc import Mapping, Sequence

from bot.views.document import Code, Document, Footer, Line, Title, joined
from bot.views.evidence import SIGNS
from bot.views.numbers import lasting
from core import storm
from core.bundle import Bundle
from core.incident import Incident
from core.slo import worst

_LISTED = 20


def card(members: Sequence[Incident], causes: Mapping[int, Bundle]) -> Document:
    members = sorted(members, key=lambda incident: (incident.began_at, incident.service))
    first, services = members[0], {incident.service for incident in members}
    going = [i for i in members if not i.closed_at and i.progress.phase not in ("recovered", "superseded")]
    names = [*dict.fromkeys(incident.service for incident in going)]
    spread = members[-1].began_at - first.began_at
    # Alerts that are evaluated together start together, and then none was first.
    tied = {incident.service for incident in members if incident.began_at == first.began_at}
    began = f"within {lasting(spread)} of " if spread else "at "
    leader = f" First: {', '.join(sorted(tied))}." if len(tied) < storm.SERVICES else ""
    if going:
        severity = worst("ticket", *(incident.progress.severity for incident in going))
        title = Title(
            f"{SIGNS[severity]} {severity.upper()} {len(services)} services began failing {began}",
            first.began_at,
            f". Likely a shared cause.{leader}",
        )
    else:
        title = Title(
            f"🟢 All {len(services)} services that began failing {began}",
            first.began_at,
            f" have recovered.{leader}",
        )
    found = {i.service: causes[i.id].evidence.cause for i in members if i.id in causes}
    common = storm.shared(filter(None, found.values()))
    document: Document = [title]
    if common:
        document.append(
            Line(*joined([Code(f"{k}={v}"), f" in {n} of them"] for k, v, n in common), label="Shared")
        )
    if going:
        more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
        document += [
            Line("look for what they all depend on before you roll any one back", label="Do now"),
            Line(", ".join(names[:_LISTED]), more, label="Not recovered"),
        ]
    if going and len(names) < len(services):
        document.append(Line(f"{len(services) - len(names)} of {len(services)}", label="Recovered"))
    return [*document, Footer("Each service's verdict is in the thread.")]
