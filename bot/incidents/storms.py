"""Show services that begin to fail together on one card. A storm changes no verdict."""

from collections import defaultdict
from collections.abc import Sequence

from bot.env import Env
from bot.incidents.store import alerts, incidents
from bot.incidents.threads import IN_STORM, card_in_storm, storm_key
from bot.incidents.views import storm as storm_views
from bot.slack import outbox
from bot.slack import store as messages
from bot.slack.outbox import Topic
from bot.slack.store import Message
from bot.triage.store import bundles
from core.incidents import storm
from core.incidents.incident import Incident
from core.slo.slo import worst

_REDRAW_PAUSE_SECONDS = 2


def form(env: Env, may_wait: bool) -> list[int]:
    """Put incidents into storms, and return those that have just joined one."""

    def gather(current: Sequence[Incident]) -> dict[int, list[Incident]]:
        gathered = (storm.gather(alike, may_wait) for alike in _by_kind(env, current).values())
        return {storm_id: members for storms in gathered for storm_id, members in storms.items()}

    joining = incidents.join_storms(env.db, env.now(), gather)
    return [member.id for members in joining.values() for member in members]


def should_wait(env: Env, incident: Incident, current: Sequence[Incident]) -> bool:
    return storm.should_wait(incident, _by_kind(env, current)[_kind(env, incident)])


def enqueue(env: Env, storm_id: int) -> None:
    env.jobs.enqueue(f"storm:{storm_id}", refresh, storm_id)


def refresh(env: Env, storm_id: int) -> None:
    show(env, storm_id)
    env.sleep(_REDRAW_PAUSE_SECONDS)  # the changes that members make meanwhile become one redraw


def message(env: Env, storm_id: int) -> Message | None:
    """The storm's card. It is made when the first of its members is shown."""
    if env.secrets.slack_bot_token and not messages.get(env.db, storm_key(storm_id)):
        show(env, storm_id)
    return messages.get(env.db, storm_key(storm_id))


def show(env: Env, storm_id: int) -> None:
    everyone = _members(env, storm_id)
    triages = bundles.decided(env.db, (member.progress.cause_bundle_id for member in everyone))
    causes = {
        member.id: triages[id] for member in everyone if (id := member.progress.cause_bundle_id) in triages
    }
    members = [member for member in everyone if member.in_storm]
    key = storm_key(storm_id)
    topic = Topic(everyone[0].service, everyone[0].id, "page" if storm.paging(members) else "ticket")
    shown = messages.get(env.db, key)
    if shown and _has_become_a_page(shown, members) and not_just_notified(env, storm_id, ())[1]:
        notice = storm_views.notice(members, causes)
        outbox.put(env, shown.channel, f"{key}/worse", notice, topic, key, broadcast=True)
    outbox.put(env, _channel(env, everyone), key, storm_views.card(everyone, causes), topic, edit=True)


def not_yet_mentioned(env: Env, member: Incident, owners: Sequence[str]) -> list[str]:
    """The owner of several services in a storm is mentioned only on one card: the first that pages."""
    if not owners:
        return []
    others = messages.c.key.endswith(IN_STORM), messages.c.incident_id != member.id
    mentioned, _ = messages.notified_in(env.db, storm_key(member.storm_id), *others)
    if not (shown := card_in_storm(env, member)) or not shown.mentions:
        # Members are shown at the same moment, so an earlier one's mention may not be stored yet.
        earlier = incidents.paging_in_storm_before(env.db, member)
        mentioned |= {owner for service in earlier for owner in env.config.team(service).owners}
    return [owner for owner in owners if owner not in mentioned]


def not_just_notified(env: Env, storm_id: int, owners: Sequence[str]) -> tuple[list[str], bool]:
    """When a member gets worse: the owners not just mentioned, and whether the channel still needs it."""
    lately = messages.c.key.contains("/worse"), messages.c.wanted_at > env.now() - storm.TOGETHER
    mentioned, broadcast = messages.notified_in(env.db, storm_key(storm_id), *lately)
    return [owner for owner in owners if owner not in mentioned], not broadcast


def _by_kind(env: Env, current: Sequence[Incident]) -> dict[tuple[str, bool], list[Incident]]:
    alike: dict[tuple[str, bool], list[Incident]] = defaultdict(list)
    for incident in filter(storm.may_join, current):
        alike[_kind(env, incident)].append(incident)
    return alike


def _kind(env: Env, incident: Incident) -> tuple[str, bool]:
    """Only incidents of one kind share a storm, so alerts with no SLO never bury a page that has one."""
    return env.config.team(incident.service).mode, bool(incident.slo)


def _has_become_a_page(shown: Message, members: Sequence[Incident]) -> bool:
    """Whether the storm has become a page since it was posted, and not by flapping."""
    posted_as_less = (shown.ts or shown.tried_at) and shown.severity != "page"
    return bool(
        posted_as_less and storm.paging([member for member in members if member.progress.spells <= 1])
    )


def _channel(env: Env, members: Sequence[Incident]) -> str | None:
    """The default channel, or else the first that a member has."""
    default = None if outbox.in_shadow(env, members[0].service) else env.config.slack.channel
    return default or next(filter(None, (outbox.channel_of(env, member.service) for member in members)), None)


def _members(env: Env, storm_id: int) -> list[Incident]:
    """The storm's card waits for no triage, so until it has one, a member has its alerts' severity."""
    members = incidents.of_storm(env.db, storm_id)
    untriaged = alerts.by_incident(
        env.db, [member.id for member in members if not member.progress.triaged_at]
    )
    for position, member in enumerate(members):
        if not member.progress.triaged_at:
            severity = worst("ticket", *(alert.severity for alert in untriaged[member.id]))
            members[position] = member.replace(progress=member.progress.replace(severity=severity))
    return members
