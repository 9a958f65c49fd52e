"""What may have gone wrong at the origin. To suspect another kind of thing, add a function to `FINDERS`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from core.budgets.counts import Counts
from core.cause.deploy import ONSET_SLACK, SOON, before, span
from core.cause.rollout import WITH_THE_ROLLOUT
from core.cause.suspect import RuledOut, Sign, Suspect
from core.cause.undone import is_outlived, is_remedy, last_good_version
from core.changes.change import AnyChange, Change
from core.changes.deploy import Deploy
from core.changes.judgement import Judgement, replacements

# In seconds.
SAME_TIME = 45  # of two changes this close, timing cannot tell which it was
_AT_ONCE = 120  # a flag or a config push takes effect within this
ONSET_MINUTE = 60  # an onset is the start of the minute in which the trouble was first seen


@dataclass(frozen=True)
class ServiceFacts:
    """What is known of one service at the time when the trouble began."""

    service: str
    onset: float | None
    signs: dict[Sign, str]  # the most telling first, each with its sentence
    calls_known: bool
    deploy: Suspect | None  # the one of its deploys that fits best
    ruled_out: tuple[RuledOut, ...]  # its other deploys
    deploys_known: bool
    changes: Sequence[Change]  # all but deploys
    deploys: Sequence[Deploy] = ()
    found_bad: Sequence[Judgement] = ()
    was_bad: Sequence[Judgement] = ()
    counts: Counts | None = None  # of the service that was asked about, which may be a caller
    is_on_one_replica: bool = False  # its errors are, while a flag or a config reaches them all
    was_down: bool = False  # during the trouble, though it may be up by now
    surge: str = ""  # a sentence, if it has far more traffic than before


def _deploy(facts: ServiceFacts) -> Iterator[Suspect]:
    if suspect := facts.deploy:
        is_close = suspect.change and _came_within(WITH_THE_ROLLOUT, suspect.change, facts.onset or 0)
        # A crash, a shortage of CPU or a surge soon after a deploy may have a cause of its own.
        has_other_signs = facts.signs.keys() - {"errors", "slow"} or facts.was_down or facts.surge
        nothing_else = facts.calls_known and not has_other_signs
        is_firm = is_close and nothing_else and _is_certain(suspect.change) and not suspect.ran_cleanly
        yield suspect.replace(firm=True, basis="timing") if is_firm and not suspect.firm else suspect


def _other_changes(facts: ServiceFacts) -> Iterator[Suspect]:
    if (onset := facts.onset) is None:
        return
    fitting = (change for change in facts.changes if -ONSET_SLACK <= onset - _time(change) <= SOON)
    # Of a flag's flips, the nearest to the onset is suspected, so that its reversal never is.
    nearest_last = sorted(fitting, key=lambda change: -abs(_time(change) - onset - ONSET_MINUTE / 4))
    for change in {(change.kind, change.name): change for change in nearest_last}.values():
        lag, again = onset - _time(change), replacements(change, facts.changes)
        yield Suspect(
            service=facts.service,
            change=change,
            basis="timing",
            firm=_came_within(_AT_ONCE, change, onset)
            and change.kind != "restart"
            and not facts.is_on_one_replica,
            why=f"It came {before(lag)} the trouble.",
            replaced_by=change.name if again else None,
            replaced_at=again[0].at if again else None,
        )


def _found_bad(facts: ServiceFacts) -> Iterator[Suspect]:
    """The deploy watch sees a fault in a canary long before the whole service shows an onset."""
    suspected = {suspect.change: suspect for suspect in (*_deploy(facts), *_other_changes(facts))}
    # Undoing a change takes nothing from the evidence against it.
    for judgement in (*facts.found_bad, *(old for old in facts.was_bad if old.change in suspected)):
        if not (change := judgement.change) or (facts.onset or 0) > judgement.at.timestamp():
            continue
        own = suspected.get(change)
        if own and own.is_proven:
            continue
        replaces = change.replaces if isinstance(change, Deploy) else None
        # A flag acts at once. In the minutes that a rollout takes, a dependency may fail by chance.
        is_close = not isinstance(change, Deploy) or judgement.from_first_requests or bool(own and own.firm)
        yield Suspect(
            service=facts.service,
            change=change,
            basis="versions" if judgement.by_versions else "timing",
            firm=judgement.by_versions or (is_close and _is_certain(change) and not facts.surge),
            why=judgement.reason,
            ran_cleanly=judgement.ran_cleanly or bool(own and own.ran_cleanly),
            roll_back_to=replaces or (own.roll_back_to if own else None),
            replaced_by=own.replaced_by if own else None,
            replaced_at=own.replaced_at if own else None,
            gone_at=own.gone_at if own else None,
        )


def _state(facts: ServiceFacts) -> Iterator[Suspect]:
    sign, sentence = next(iter(facts.signs.items()))
    yield Suspect(service=facts.service, sign=sign, basis="signs", firm=sign == "down", why=sentence)


FINDERS: list[Callable[[ServiceFacts], Iterator[Suspect]]] = [_deploy, _other_changes, _found_bad, _state]


def find_suspects(facts: ServiceFacts) -> tuple[list[Suspect], list[RuledOut]]:
    """The likeliest first: a version that fails alone, the last change before the onset, then the state."""
    suspects = [
        suspect.replace(roll_back_to=last_good_version(suspect.roll_back_to, facts.was_bad))
        for find in FINDERS
        for suspect in find(facts)
        if not _is_spared(suspect, facts)
    ]
    states = [suspect for suspect in suspects if not suspect.change]
    onset, ruled_out = facts.onset or 0, list(facts.ruled_out)
    cleared = [
        suspect.change for suspect in suspects if facts.counts and is_outlived(suspect, onset, facts.counts)
    ]
    if (own := facts.deploy) and isinstance(own.change, Deploy) and _is_spared(own, facts):
        ruled_out.insert(0, RuledOut(deploy=own.change, why="It ended an outage."))
    for change in dict.fromkeys(cleared):
        if isinstance(change, Deploy):
            ruled_out.insert(0, RuledOut(deploy=change, why="The trouble went on after it was rolled back."))
    changes = {
        suspect.change: suspect for suspect in suspects if suspect.change and suspect.change not in cleared
    }
    if facts.deploy and facts.deploy.change not in changes:  # the deploy that they lost to is innocent
        doubtful = {"firm": False, "why": "It came shortly before the trouble too."}
        ruled_out = [other.replace(**doubtful) if other.fits_too else other for other in ruled_out]
    if not changes:
        return states, ruled_out
    # The watch may have found bad a deploy that the whole service's errors did not point at.
    ruled_out = [other for other in ruled_out if other.deploy not in changes]

    def doubt(change: AnyChange) -> tuple[bool, bool, float]:
        after = _time(change) - onset - ONSET_MINUTE
        return not changes[change].is_proven, after > 0, abs(after)

    best, *others = sorted(changes, key=doubt)
    rivals = []
    for change in others:
        lead = min(_time(best), onset + SAME_TIME / 2) - _time(change)
        if lead < SAME_TIME and not changes[best].is_proven:
            rivals.append(changes[change].replace(firm=False))
        elif isinstance(change, Deploy):
            why = f"It ran cleanly for {span(_time(best) - _time(change))} before {best.name} changed."
            ruled_out.insert(0, RuledOut(deploy=change, why=why))
    return [changes[best].replace(firm=changes[best].firm and not rivals), *rivals, *states], ruled_out


def _is_spared(suspect: Suspect, facts: ServiceFacts) -> bool:
    """Timing alone never blames the undoing of a harmful change."""
    if not suspect.change or suspect.basis != "timing":
        return False
    log = facts.deploys if isinstance(suspect.change, Deploy) else facts.changes
    return is_remedy(suspect.change, facts.onset or 0, log, facts.was_bad, facts.counts)


def _is_certain(change: AnyChange | None) -> bool:
    """Whether it surely took place."""
    return not isinstance(change, Deploy) or change.is_confirmed


def _came_within(seconds: float, change: AnyChange, onset: float) -> bool:
    """Not after the first minute of trouble: such a change may be someone's answer to it."""
    return -ONSET_MINUTE <= onset - _time(change) <= seconds


def _time(change: AnyChange) -> float:
    return change.at.timestamp()
