"""Add spans to their traces, and work out each trace's run again from all of its spans so far."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import Connection

from bot.agents.queries import configured
from bot.agents.store import reviews, runs, traces
from bot.agents.store.batches import in_batches, writing
from bot.agents.store.traces import StoredTrace
from bot.env import Env
from core.agents.assemble import ENDING_FIELDS, assemble
from core.agents.ending import split_after_crash
from core.agents.resume import join, link_back, link_forward, resumes
from core.agents.run import MAX_STEPS, Run, Update
from core.agents.span import Span, Tree

MAX_SPANS = MAX_STEPS
_KEPT_FOR_ENDINGS = 100  # room for the root and agent spans, which arrive last and say how the run ended

_Traces = dict[str, StoredTrace]


def store_spans(env: Env, spans: Iterable[tuple[str, Span]], faults: list[str], final: bool) -> list[Run]:
    """With `final`, no more spans are waited for. Spans past the limit are added to `faults`."""
    arrived: dict[str, list[Span]] = defaultdict(list)
    for trace_id, span in spans:
        arrived[trace_id].append(span)
    saved: dict[runs.Key, Run] = {}
    for ids in in_batches([*arrived], traces.BATCH):
        with writing(env.db) as connection:
            before = traces.load(connection, ids)
            grown = {id: _grow(env, before.get(id), arrived[id], faults) for id in ids}
            for id in ids:
                grown[id].tree, later_runs = split_after_crash(grown[id].tree)
                for agent_id, own_spans in later_runs.items():
                    own_id = f"{id}-{agent_id}"
                    before |= traces.load(connection, [own_id])
                    grown[own_id] = _grow(env, before.get(own_id), own_spans, faults)
            saved |= _save(env, connection, before, grown, final)
    return [*saved.values()]


def _grow(env: Env, trace: StoredTrace | None, arrived: list[Span], faults: list[str]) -> StoredTrace:
    spans = dict(trace.tree.by_id) if trace else {}
    for span in arrived:
        room = MAX_SPANS if span.role == "agent" or not span.parent else MAX_SPANS - _KEPT_FOR_ENDINGS
        if len(spans) < room or span.id in spans:
            spans[span.id] = span
        else:
            faults.append(f"span {span.id}: its trace is over the limit of {MAX_SPANS:,} spans.")
    return StoredTrace(Tree(spans.values()), env.now(), trace.run if trace else None)


def _save(
    env: Env, connection: Connection, before: _Traces, grown: _Traces, final: bool
) -> dict[runs.Key, Run]:
    """Store the traces that have grown, and their runs. A run may be made of several traces."""
    agents, now = configured(env), env.now()
    assembled = {id: assemble(id, trace.tree, agents, None if final else now) for id, trace in grown.items()}
    updates = _with_resumed_ids(connection, grown, {id: update for id, update in assembled.items() if update})
    run_ids = {update.run.id for update in updates.values()} | {t.run[0] for t in grown.values() if t.run}
    known = runs.with_ids(connection, [*run_ids])
    kind_of = dict(known.keys())
    parts: dict[runs.Key, list[tuple[Update, Tree]]] = defaultdict(list)
    for id, trace in traces.of_runs(connection, run_ids, but=grown).items():
        if (
            trace.run
            and (part := assemble(id, trace.tree, agents, trace.received_at))
            and not _reconciles(part)
        ):
            parts[trace.run].append((part, trace.tree))

    saved: dict[runs.Key, Run] = {}
    for id, update in updates.items():
        trace, key = grown[id], (update.run.id, update.run.kind)
        if _reconciles(update) and key not in known:  # the reconciling service has another name
            key = key[0], kind_of.get(key[0], key[1] if key[1] in agents else runs.AWAITING)
        moved = None
        if trace.run and trace.run != key and not parts[trace.run]:  # a late span gave another id or kind
            moved = known.pop(trace.run, None)
            runs.remove(connection, trace.run)
            reviews.follow(connection, trace.run, key)
        earlier = assemble(id, before[id].tree, agents, None) if trace.run == key else None
        ends_the_same = earlier and earlier.run.end == update.run.end
        stored = known.get(key)
        if not _reconciles(update):
            parts[key].append((update, trace.tree))
            update, stored = join(parts[key]), stored or moved
        if stored and ends_the_same and stored.end != update.run.end:
            # A late span must not undo the ending that a record has stated since.
            update = update._replace(given=update.given - ENDING_FIELDS)
        saved[key] = known[key] = update.onto(stored).replace(id=key[0], kind=key[1])
        kind_of[key[0]], trace.run = key[1], key
    saved = {key: run for key, run in saved.items() if key in known}
    runs.replace(connection, agents, saved.values(), now)
    traces.save(connection, agents, grown)
    return saved


def _with_resumed_ids(
    connection: Connection, grown: _Traces, updates: dict[str, Update]
) -> dict[str, Update]:
    """Oldest first. A trace that names no run, and resumes another trace, takes that trace's run id."""
    links = {id: link_back(grown[id].tree) for id, update in updates.items() if update.run.id == id}
    stored = traces.latest_with(connection, {*filter(None, links.values())}, but=updates)
    latest: dict[tuple[str | None, str], tuple[str, Tree]] = {}  # by link and kind: a run's id and its trace
    linked: dict[str, Update] = {}
    for id, trace in sorted((stored | grown).items(), key=lambda pair: pair[1].tree.start):
        key = trace.run
        if update := updates.get(id):
            run_id, kind = update.run.id, update.run.kind
            earlier = latest.get((links[id], kind)) if links.get(id) else None
            if earlier and resumes(trace.tree, earlier[1]):
                run_id = earlier[0]
            elif run_id == id and trace.run:  # it keeps the run that an earlier batch found for it
                run_id = trace.run[0]
            linked[id], key = update._replace(run=update.run.replace(id=run_id)), (run_id, kind)
        if key:
            latest[link_forward(trace.tree), key[1]] = key[0], trace.tree
    return linked


def _reconciles(update: Update) -> bool:
    """Whether the trace is no run of its own, and only reports how another trace's run ended."""
    return "kind" not in update.given
