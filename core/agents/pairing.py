"""Which call did which planned step."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from itertools import islice

from core.agents.arguments import Arguments
from core.agents.run import Call


def pair(plan: Sequence[Call], calls: dict[int, Call]) -> dict[int, int]:
    """Map each call's number to its step's place in the plan, matching as many steps as possible.

    A step that no call meets is then paired with the nearest spare call of its tool, to show what differed.
    """
    exact = [place for place, step in enumerate(plan) if step.digests]
    places = _match(plan, exact, calls) if exact else {}
    spare: dict[str, deque[int]] = defaultdict(deque)
    # Calls with unrecorded arguments are used last: one may be the call for a step that has arguments.
    for number in sorted(calls.keys() - places, key=lambda n: (bool(exact) and calls[n].digests is None, n)):
        spare[calls[number].tool].append(number)
    for place, step in enumerate(plan):
        if not step.digests and spare[step.tool]:
            places[spare[step.tool].popleft()] = place
    for place in sorted({*exact} - {*places.values()}):
        if candidates := spare[plan[place].tool]:
            wanted = plan[place].digests
            nearest = min(islice(candidates, 100), key=lambda n: len(differing(wanted, calls[n].digests)))
            candidates.remove(nearest)
            places[nearest] = place
    return places


def differing(wanted: Arguments | None, given: Arguments | None) -> tuple[str, ...]:
    """The names of the planned arguments that a call is known to have left out or changed."""
    if not wanted or given is None:
        return ()
    return tuple(name for name, _ in sorted({*wanted}.difference(given)))


def _match(plan: Sequence[Call], exact: Iterable[int], calls: dict[int, Call]) -> dict[int, int]:
    """A maximum bipartite matching, by augmenting paths.

    First come, first served would not do: a step that names one argument could take the only call that
    meets a step which names two.
    """
    having: dict[tuple[str, tuple[str, str]], set[int]] = defaultdict(set)
    for number, call in calls.items():
        for argument in call.digests or ():
            having[call.tool, argument].add(number)
    meeting = {
        step: set.intersection(*(having[step.tool, argument] for argument in step.digests))
        for step in {*plan}
        if step.digests
    }
    places: dict[int, int] = {}
    for start in exact:
        wanted_by: dict[int, tuple[int, int | None]] = {}  # a call → a step, and the call that step gives up
        queue: deque[tuple[int, int | None]] = deque([(start, None)])
        free = None
        while queue and free is None:
            place, held = queue.popleft()
            for number in meeting[plan[place]].difference(wanted_by):
                wanted_by[number] = place, held
                if number not in places:
                    free = number
                    break
                queue.append((places[number], number))
        while free is not None:
            place, held = wanted_by[free]
            places[free], free = place, held
    return places
