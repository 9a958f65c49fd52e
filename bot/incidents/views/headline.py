"""The card's first line, which is also its notification: is it real, and is it still going."""

from bot.incidents.views import order
from bot.incidents.views.card_contents import Card
from bot.render.document import (
    Link,
    Part,
)
from bot.triage.views import cause as cause_views
from bot.triage.views import evidence
from bot.triage.views.evidence import since_recovery
from bot.triage.views.verdict import heading, symptom
from core.cause.suspect import Sign
from core.changes.merge import same_version
from core.common.model import MINUTE
from core.common.numbers import count, first_few, lasting, percent
from core.incidents.phases import has_no_traffic
from core.incidents.spell import SAME_ONSET
from core.slo.slo import Slo
from core.triage.bundle import Bundle

_CALLERS_IN_HEADLINE = 3
_STATES: dict[Sign | None, str] = {
    "down": "is partly down",
    "out_of_memory": "is out of memory",
    "restarts": "keeps restarting",
    "throttled": "is CPU-throttled",
    "busy": "is short of CPU",
    "slow": "is slow",
}


def headline(card: Card) -> list[Part]:
    incident, progress, bundle = card.incident, card.incident.progress, card.bundle
    quiet = progress.quiet_since or card.now
    verdict = heading(progress.severity, card.name)
    had_alert = any(alert.source != "watch" for alert in card.alerts)  # the watch's own paged nobody
    cleared = "alert cleared, but " if had_alert else ""
    if incident.closed_at:
        return [
            f"✅ {card.name}: closed",
            "" if incident.closed_as == "rule" else f" as {incident.closed_as}",
            f". It lasted {lasting(incident.lasted)}." if incident.lasted else ".",
            *_cost(card),
        ]
    if later := card.followed_by:
        link = Link(later.name, card.followed_at) if card.followed_at else later.name
        name = card.name if incident.group else incident.origin  # another of its SLOs may show it
        return [f"⚪ {name} is failing again: follow ", link, ". This outage ended ", *_ending(card)]
    if progress.errors_are_back:
        # They are the incident's own, and may not come from the origin that it had.
        name = evidence.name(bundle.subject) if bundle else card.name
        return [f"🟠 {name}: {card.words.many} are back. I am finding out why."]
    if progress.quiet_since and (callers := card.failing_again):
        named = first_few(callers, _CALLERS_IN_HEADLINE)
        return [f"🟠 {card.name}: {named} began to fail again. I am finding out why."]
    if not progress.triaged_at and incident.slo and not bundle:
        return [f"⚪ {card.name}: opened, and not triaged yet"]
    match progress.phase:
        case "firing" if bundle and bundle.evidence.burning and card.shows_a_caller:
            return [heading(progress.severity, f"{card.name} {_state(card)}"), _symptom(card), _also(card)]
        case "firing":
            return [verdict, *_firing(card)]
        case "easing":
            is_silenced = card.firing and all(alert.silenced(card.now) for alert in card.firing)
            alert = "is silenced, and has not cleared" if is_silenced else "has not cleared yet"
            return [f"🟡 {card.name}: ", *recovery(card), f". The alert {alert}.", _not_yet_well(card)]
        case "silenced":
            state = (
                _symptom(card)
                if bundle and bundle.evidence.burning
                else "I cannot see whether it has recovered"
            )
            return [f"🔕 {card.name}: alert silenced, not resolved. {state}"]
        case "burning":
            assert bundle
            lead = verdict if progress.severity in ("page", "ticket") else f"🟠 {card.name}: "
            return [lead, "alert cleared, but still " if had_alert else "", _symptom(card)]
        case "unconfirmed":
            return [
                f"🟠 {card.name}: ",
                f"{card.words.many} had stopped, but " if card.firing else cleared,
                *_why_unconfirmed(bundle),
                ". This is not a confirmed recovery.",
            ]
        case "flapping":
            since = cause_views.when(incident.opened_at, card.now)
            return [
                f"🟠 {card.name}: flapping, {progress.spells} times since ",
                *since,
                f", quiet for {lasting(card.now - quiet)}",
            ]
        case "reported":
            return [f"🔵 {card.name}: {incident.title or 'opened by hand'}"]
        case "superseded":
            return [f"⚪ {card.name}: a newer incident has taken over. I did not see this one recover."]
        case "recovered":
            return [f"🟢 {card.name}: recovered ", *_ending(card)]


def _ending(card: Card) -> list[Part]:
    """When it ended, how long it lasted and what it cost."""
    incident, spell, lasted = card.incident, card.incident.progress.spell, card.incident.lasted
    length: list[Part] = [f" after {lasting(lasted)}"] if lasted and lasted.total_seconds() >= 1 else []
    if length and spell and spell.number > 1:
        length += [f" of trouble in {spell.number} spells since ", incident.began_at]
    return [incident.progress.quiet_since or card.now, *length, ".", *_cost(card)]


def recovery(card: Card) -> list[Part]:
    """What was done, if a change was blamed, and the count that shows that it worked."""
    quiet, suspect = card.incident.progress.quiet_since or card.now, card.cause and card.cause.suspect
    counted = card.bundle and card.bundle.evidence.recovery
    if counted and (spell := card.incident.progress.spell) and counted.since <= spell.began_at:
        counted = None  # it is that of an earlier outage
    numbers: list[Part]
    if quiet == card.incident.progress.down_at:
        numbers = ["back up since ", quiet]
    elif (
        counted and card.bundle and isinstance(slo := card.bundle.subject, Slo) and not slo.sli.counts_seconds
    ):
        whose = f" to {slo.service}" if card.shows_a_caller else ""
        # Triages count from a scrape or from a whole minute, and a time that moves reads as another recovery.
        since = quiet if abs(counted.since - quiet) <= MINUTE else counted.since
        numbers = [since_recovery(counted, card.words), whose, " since ", since]
    else:
        numbers = [f"{card.words.many} back to normal since ", quiet]
    if not (suspect and suspect.change and (by := card.undone_by)):
        return numbers
    is_rollback = same_version(by.name, suspect.roll_back_to or "")
    return [*order.undone(suspect.change, by, is_rollback), ", ", *numbers]


def _state(card: Card) -> str:
    finding, origin = card.incident.progress.finding, card.cause and card.cause.origin
    if card.is_back_up:
        return "was down" if origin and (origin.is_all_down or origin.was_all_down) else "was partly down"
    if origin and origin.is_all_down:
        return "is down"
    return _STATES.get(finding.sign if finding else None, "is failing")


def _firing(card: Card) -> list[Part]:
    bundle, progress = card.bundle, card.incident.progress
    if card.incident.is_catch_all and len(card.firing) > 1:
        return [f"{len(card.firing)} are firing, and match no SLO that I know. Treat them as real."]
    if not bundle and card.incident.slo:
        return [
            f"alert firing, but its SLO is no longer in my config. Treat the {progress.severity} as real."
        ]
    if not bundle:
        return ["alert firing, but it matches no SLO that I know. Treat it as real."]
    if bundle.evidence.all_targets_down:
        return [(bundle.evidence.gap or "").lower()]
    if gap := bundle.evidence.gap:
        stopped = None if bundle.readings.problem else bundle.evidence.last_data_at
        why: list[Part] = (
            [" since ", *cause_views.when(stopped, card.now)] if stopped else [f". {gap.rstrip('.')}"]
        )
        return ["alert firing, but I have no data", *why, f". Treat the {progress.severity} as real."]
    if bundle.evidence.burning:
        fired = f" (fired {progress.spells} times)" if progress.spells > 1 else ""
        return [symptom(bundle, card.began_at), fired, _also(card)]
    if card.bad_changes:
        return [card.bad_changes[-1].summary or ""]
    if has_no_traffic(bundle):
        return [f"alert firing, and no requests are arriving. Treat the {progress.severity} as real."]
    if all(alert.about_missing_data for alert in card.firing):
        return ["the alert says that data is missing, but I can see it, and the SLO is not burning."]
    if bundle.evidence.recovery:
        return ["alert firing, but the SLO is not burning any more: ", *recovery(card), "."]
    return ["alert firing, but the SLO is not burning."]


def _symptom(card: Card) -> str:
    assert card.bundle
    whose = f"in {evidence.name(card.bundle.subject)}, " if card.shows_a_caller else ""
    return whose + symptom(card.bundle, card.began_at)


def _also(card: Card) -> str:
    """The other services that fail with it."""
    named = (card.incident.origin, card.bundle and card.bundle.subject.service)
    failing = (other.subject.service for other in card.others if other.evidence.burning)
    services = [service for service in dict.fromkeys(failing) if service not in named]
    if len(services) > _CALLERS_IN_HEADLINE:
        return f". {len(services)} more services fail with it"
    return f". Also failing: {', '.join(services)}" if services else ""


def _not_yet_well(card: Card) -> str:
    """A caller may be only a scrape behind, or failing for another reason."""
    failing = (other for other in card.others if other.evidence.is_failing)
    services = [*dict.fromkeys(other.subject.service for other in failing)]
    return f" Not yet seen to recover: {first_few(services, _CALLERS_IN_HEADLINE)}." if services else ""


def _why_unconfirmed(bundle: Bundle | None) -> list[Part]:
    if not bundle:
        return ["I have no SLO to check it against"]
    if bundle.evidence.runs:
        return ["no run has ended in its window"]
    if not bundle.evidence.gap and has_no_traffic(bundle):
        return ["no requests are arriving"]
    if not bundle.readings.problem and (stopped := bundle.evidence.last_data_at):
        return ["metrics stopped at ", stopped]
    return [f"I have no data. {(bundle.evidence.gap or '').rstrip('.')}"]


def _cost(card: Card) -> list[Part]:
    failed, budget = card.incident.progress.failed, card.bundle and card.bundle.evidence.budget
    # An agent's misses can be taken back, and its budget line counts them.
    if not (failed and budget and budget.allowed) or (card.bundle and card.bundle.evidence.runs):
        return []
    whose = f"{card.bundle.subject.service}'s" if card.bundle and card.shows_a_caller else "the"
    # A caller counts only from when its own incident began, which may be in a later spell.
    progress, since = card.incident.progress, list[Part]()
    for part in card.parts:
        if part.id == progress.shown_id and part.began_at - card.incident.began_at > SAME_ONSET:
            since = [" since ", part.began_at]
    share = percent(failed / budget.allowed)
    return [f" {count(failed)} {card.words.were}", *since, f", {share} of {whose} budget."]
