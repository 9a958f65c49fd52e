"""Runs come in, from a request or a file. Nothing is stored until every one of them has been checked."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from bot.agents.queries import configured
from bot.agents.store import imports, runs, traces
from bot.agents.store.runs import digest_key
from bot.env import Env
from bot.runs.disk_sort import sorted_batches
from bot.runs.follow_up import Receipt, follow_up
from bot.runs.store_spans import store_spans
from core.agents import formats
from core.agents.records import RecordReader, fold
from core.agents.run import MAX_NAME, Run, Update, storable
from core.agents.span import Span
from core.common.errors import Refused, refusing
from core.common.jsonl import stream_records
from core.common.model import DAY, MINUTE

_Written = Iterable[tuple[str, dict[str, Any]]]
_UPDATES = TypeAdapter(list[Update])
_RECORDS = "records"
_SPANS = "spans"


def receive(env: Env, file: BinaryIO, source: str = "POST /runs", kind: str | None = None) -> Receipt:
    """Run records or an OTLP JSON export. `kind` is for runs that name none."""
    written = stream_records(file, storable(source))
    try:
        if kind is not None and not 0 < len(kind.strip()) <= MAX_NAME:
            raise Refused(f"A kind is a name of 1 to {MAX_NAME} characters.")
        if not (first := next(written, None)):
            raise Refused(f"{source} holds no runs.")
        formats.refuse_foreign(first[1], source)
        if not formats.is_otlp(first[1]):
            return _import_records(env, chain([first], written), kind)
        receipt = _import_traces(env, chain([first], written), kind)
    except Refused as refusal:
        raise Refused(f"{str(refusal).rstrip('.')}. Nothing was stored.") from None
    if formats.is_tempo(first[1]):
        return receipt.noting("This was a Tempo download, and was read as OTLP.")
    return receipt


def finish(env: Env, idle: timedelta = MINUTE / 2) -> None:
    """Store the rest of each checked import whose process was killed. Storing a batch twice does no harm."""
    for checked in imports.unfinished(env.db, env.now() - idle):
        _store(env, checked, faults=[])
    imports.discard_unchecked(env.db, env.now() - DAY)


def _store(env: Env, checked: imports.Import, faults: list[str]) -> Receipt:
    def save(batch: str) -> list[Run]:
        if checked.format == _RECORDS:
            return runs.save(env.db, configured(env), _UPDATES.validate_json(batch), env.now())
        spans = ((id, traces.span_from(fields)) for id, fields in from_json(batch))
        return store_spans(env, spans, faults, final=True)

    return follow_up(env, map(save, imports.take(env.db, checked.id, env.now)))


def _import_records(env: Env, written: _Written, kind: str | None) -> Receipt:
    reader, find = RecordReader(configured(env), digest_key(env.db)), partial(runs.find, env.db)
    records = (reader.read(where, {"kind": kind} | fields if kind else fields) for where, fields in written)
    by_id = ((fields["id"], number, (where, fields)) for number, (where, fields) in enumerate(records))
    batches = (to_json(fold(from_json(batch), find)) for batch in sorted_batches(by_id, runs.BATCH))
    checked = imports.add(env.db, _RECORDS, batches, env.now)
    receipt = _store(env, checked, faults=[])
    if reader.ignored:
        return receipt.noting(f"Not part of a run, so not kept: {', '.join(sorted(reader.ignored))}.")
    return receipt


def _import_traces(env: Env, written: _Written, kind: str | None) -> Receipt:
    faults: list[str] = []
    # Oldest first, so that a paused trace is stored before the one that resumes it.
    by_trace = ((id, span.start, (id, span)) for id, span in _spans(written, kind, digest_key(env.db)))
    checked = imports.add(env.db, _SPANS, sorted_batches(by_trace, traces.BATCH), env.now)
    receipt = _store(env, checked, faults)
    if not receipt.stored:
        return receipt.noting("No span has GenAI or OpenInference attributes, so there is no run.")
    return receipt.noting(f"Left out {faults[0]}") if faults else receipt


def _spans(written: _Written, kind: str | None, key: bytes) -> Iterator[tuple[str, Span]]:
    from core.agents.otlp import Export  # protobuf is slow to import

    for where, request in written:
        export = Export(key)
        with refusing(where):
            export.add_json(request)
            if export.faults:
                raise Refused(export.faults[0])
        for id, span in export.spans:
            yield id, span._replace(resource={"kind": kind} | span.resource) if kind else span
