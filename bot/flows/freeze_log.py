"""Record what happened to a freeze: in the log, in its incidents' timelines, and if it is news, in Slack."""

from hashlib import sha256

from bot.env import Env
from bot.flows import incidents as incident_flows
from bot.flows import outbox
from bot.reads import freezes as reads
from bot.store import freezes as store
from bot.store import incidents
from bot.views import freezes as view
from core.incident import Event


def record(
    env: Env,
    service: str,
    key: str,
    kind: str,
    text: str,
    *,
    who: str | None = None,
    url: str | None = None,
    incident_id: int | None = None,
    news: bool = False,
) -> None:
    """Once for each key."""
    if store.has_event(env.db, key := keyed(service, key)):
        return
    event = Event(at=env.now(), kind=kind, text=env.secrets.mask(text), who=who, url=url)
    home = incident_id or reads.home_incident(env, service)
    for id in {home, *(incident.id for incident in reads.going_on(env, service))}:
        if id:
            incident_flows.record(env, id, key, kind, text, who, url)
    if news and home:
        outbox.reply(env, incidents.get(env.db, home), key, view.news(service, event))
    elif news:
        outbox.announce(env, service, key, view.news(service, event))
    store.add_event(env.db, key, service, event)  # last, so that a crash repeats the rest


def keyed(service: str, key: str) -> str:
    return "freeze/" + sha256(f"{service}/{key}".encode()).hexdigest()[:32]
