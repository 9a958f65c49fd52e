"""The line that says what to do about a cause."""

from collections.abc import Sequence
from datetime import datetime

from bot.render.document import Code, Document, Order, Part, joined
from bot.triage.views.cause import has_possible_deploy, labels, version
from core.cause.cause import Cause, LaterFault, Origin
from core.cause.suspect import Suspect
from core.changes.change import AnyChange
from core.changes.deploy import Deploy
from core.changes.merge import same_version
from core.common.model import HOUR, MINUTE
from core.slo.labels import REPLICA_LABELS, is_one_of

_TEMPTING = HOUR / 4  # a deploy this soon before the onset looks guilty
_SAME_MOMENT = MINUTE / 4  # a rollback is logged about when the errors stop
_MOST_CALLERS = 3
_AT_ONCE = 2 * MINUTE  # most bad deploys fail within this


def advice(cause: Cause, callers: Sequence[Cause] = ()) -> Document:
    """An order is as firm as its evidence, and names its service. `callers` share its outage."""
    if cause.origin and cause.origin.calls_unread:
        service = cause.origin.service
        return [
            Order(f"find where it starts. I have no fresh data on what {service} calls, and will try again")
        ]
    if cause.origin and cause.origin.has_recovered:
        caller, callee = cause.origin.path[0], cause.origin.service
        return [Order(f"look at {caller}, which still fails though {callee} has recovered")]
    if not (order := _about_changes(cause) or _about_state(cause)):
        return []
    by_caller = {other.origin.path[0]: other for other in (*callers, cause) if other.origin}
    about_deploys = [*filter(None, map(_about_callers_deploy, by_caller.values()))]
    return [Order(*joined([order, *about_deploys[:_MOST_CALLERS]], ". "))]


def about_callers_fault(fault: LaterFault) -> list[Part]:
    order = f"Consider rolling back {fault.suspect.service} "
    return [order, version(fault.deploy), " too: ", *labels(fault.slice), " began to fail with it"]


def about_replicas_back_up(service: str) -> str:
    return f"watch {service}, whose replicas are up again"


def _about_changes(cause: Cause) -> list[Part]:
    changes = [suspect.change for suspect in cause.suspects if suspect.change]
    if not (changes and (suspect := cause.suspect)):
        return []
    change = changes[0]
    if suspect.action == "investigate":
        return [f"look at what {suspect.service} picked up when it was restarted"]
    if suspect.replaced_by and isinstance(change, Deploy):
        return [
            f"watch {suspect.service} " if cause.origin else "watch ",
            Code(suspect.replaced_by),
            ", which has replaced ",
            version(change),
            *_if_it_does_not_help(suspect, cause.origin),
        ]
    if suspect.replaced_by:
        is_switch = not isinstance(change, Deploy) and change.enabled is not None
        undone = "turned back" if is_switch else "changed again"
        return [f"watch {suspect.service}, where ", *_named(change), f" has been {undone}"]
    if len(changes) > 1:
        listed = joined(map(_named, changes), " and ")
        things = "two" if len(changes) == 2 else len(changes)
        return [
            f"{things} things changed in {suspect.service}: ",
            *listed,
            ". Undo ",
            *_named(change),
            " first",
        ]
    if isinstance(change, Deploy):
        back: list[Part] = [" to ", Code(suspect.roll_back_to)] if suspect.roll_back_to else []
        verb = "roll back" if suspect.firm else "consider rolling back"
        whose = f"{suspect.service} from " if cause.origin else ""
        first = [*look, ". If that is not it, "] if (look := _likelier_than(change, cause)) else []
        return [*first, f"{verb} {whose}", version(change), *back]
    if change.kind == "flag":
        way = {True: "off", False: "on", None: "back"}[change.enabled]
        return [
            "turn " if suspect.firm else "consider turning ",
            version(change),
            f" {way} in {suspect.service}",
        ]
    return ["undo " if suspect.firm else "consider undoing ", *_named(change), f" in {suspect.service}"]


def _if_it_does_not_help(suspect: Suspect, origin: Origin | None) -> list[Part]:
    """A slow rollback looks like a useless one for minutes, and whoever runs it can tell sooner."""
    if suspect.firm or not origin or origin.calls_known:
        return []
    return [f". If the trouble outlasts the rollout, look at what {suspect.service} depends on"]


def _likelier_than(deploy: Deploy, cause: Cause) -> list[Part]:
    """Where to look before rolling back a deploy that first ran well."""
    origin, suspect = cause.origin, cause.suspect
    if not (origin and suspect and cause.onset) or suspect.firm or cause.gradual:
        return []
    slices = origin.slices if origin.is_callee else cause.slices
    place: list[Part] = [*labels(slices[0]), " in "] if slices and slices[0].labels else []
    is_one_replica = len(slices) == 1 and any(is_one_of(name, REPLICA_LABELS) for name in slices[0].labels)
    came_later = suspect.basis == "timing" and cause.onset - deploy.at > _AT_ONCE
    may_be_a_dependency = (suspect.ran_cleanly or came_later) and not origin.calls_known
    if may_be_a_dependency or (is_one_replica and cause.onset - deploy.at > MINUTE):
        return ["look at ", *place, origin.service]
    return []


def _about_state(cause: Cause) -> list[Part]:
    origin, suspect = cause.origin, cause.suspect
    if not origin:
        return ["look at ", *labels(cause.slices[0])] if cause.slices and cause.slices[0].labels else []
    slices = origin.slices if origin.is_callee else cause.slices
    place: list[Part] = [*labels(slices[0]), " in "] if slices and slices[0].labels else []
    if origin.has_stopped_failing:
        return [f"watch {origin.service}: the latest calls to it have succeeded"]
    if suspect and suspect.sign == "down":
        if suspect.service in cause.back_up:
            return [about_replicas_back_up(suspect.service)]
        # Someone may have stopped a broken replica on purpose.
        if place and not origin.is_all_down and origin.targets_down == (slices[0].labels.get("instance"),):
            return ["look at ", *place, f"{origin.service}, which was failing before it went down"]
        return [f"bring {suspect.service} back. {suspect.why.removesuffix('.')}"]
    has_deploys = any(other.deploy.service == origin.service for other in cause.ruled_out)
    cleared = [
        *(["its deploys"] if cause.deploys_known and has_deploys and not has_possible_deploy(cause) else []),
        *(["what it calls"] if origin.calls_known else []),
    ]
    return ["look at ", *place, origin.service, f". Ruled out: {' and '.join(cleared)}" if cleared else ""]


def _about_callers_deploy(cause: Cause) -> list[Part]:
    """What to do about the caller's own recent deploy, when a callee is the origin."""
    if not ((origin := cause.origin) and origin.is_callee and cause.onset):
        return []
    if fault := cause.callers_fault:
        return about_callers_fault(fault)
    own = [cleared for cleared in cause.ruled_out if cleared.deploy.service == origin.path[0]]
    # A deploy that came later may have a fault that has yet to show, or be the first one's rollback.
    if not own or any(cleared.deploy.at > cause.onset + MINUTE for cleared in own):
        return []
    if own[0].is_replaced or not _is_tempting(own[0].deploy, cause.onset, cause):
        return []
    if not own[0].firm:
        return [f"If that is not it, consider rolling back {origin.path[0]} ", version(own[0].deploy)]
    return [
        f"Leave {origin.path[0]} ",
        version(own[0].deploy),
        f" in place: its calls to {origin.path[1]} are the trouble",
    ]


def _is_tempting(deploy: Deploy, onset: datetime, cause: Cause) -> bool:
    """A rollback is not, nor is a deploy that was there before the last outage ended."""
    earlier = (other.deploy for other in cause.ruled_out if other.deploy.at < deploy.at)
    is_rollback = any(same_version(other.replaces or "", deploy.version) for other in earlier)
    is_older = cause.earlier_ended_at and deploy.at < cause.earlier_ended_at + _SAME_MOMENT
    return deploy.at >= onset - _TEMPTING and not (is_rollback or is_older)


def _named(change: AnyChange) -> list[Part]:
    return [f"{change.kind} ", version(change)]
