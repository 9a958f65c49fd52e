"""Build a run from the spans of its trace that have arrived so far."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from core.agents.calls import awaiting_approval, calls
from core.agents.ending import ending, has_ended, is_paused
from core.agents.run import Run, Update, kind_named, parse_trait
from core.agents.span import Tree
from core.common.model import HOUR, MINUTE, moment

UNNAMED = "unnamed"
ENDING_FIELDS = frozenset({"end", "error", "open_until", "running"})
# With no root yet, what looks like the whole run may be a sub-agent's part of it.
_WAIT_FOR_ROOT = 2 * MINUTE
_WAIT_FOR_ENDING = HOUR
_DEFAULT_NAME = re.compile("agent|unknown_service(:.*)?", re.IGNORECASE)
_COPIED = ("planned", "planned_digests", "reconciled", "version", "prompt_version")


def assemble(
    trace_id: str, tree: Tree, kinds: Collection[str], received_at: datetime | None
) -> Update | None:
    """None when no span is about an agent. `received_at` is None for a file: no more spans will follow."""
    marked = [span for span in tree.spans if span.role or span.stated]
    if not marked:
        return None
    marked.sort(key=lambda span: len(tree.above[span.id]))
    stated: dict[str, Any] = {}
    for source in [*(span.stated for span in marked), *(span.resource for span in marked)]:
        stated = source | stated  # the outermost span's value wins

    unfinished = "end" not in stated and not has_ended(tree)
    end, error = ("TIMED_OUT", None) if unfinished else ending(tree)
    can_resume = "id" in stated or any(span.session for span in marked)
    waits = (can_resume and is_paused(tree)) or bool(awaiting_approval(tree))
    paused = end == "DONE" and "end" not in stated and waits
    if paused:
        end = "TIMED_OUT"
    elif end == "DONE" and stated.get("retries"):
        end = "RETRIED"
    expects_more = not (tree.roots or "end" in stated or paused)
    wait = _WAIT_FOR_ENDING if unfinished else _WAIT_FOR_ROOT
    models = Counter(span.name for span in tree.steps if span.role == "model" and span.name)
    names = [span.name for span in marked if span.role in ("agent", "chain") and tree.leads(span)]
    run = Run(
        id=stated.get("id", trace_id),
        kind=_kind(stated.get("kind"), [*names, *(span.resource.get("service") for span in marked)], kinds),
        at=moment(min(span.start for span in marked) // 1000 / 1e6),
        end=stated.get("end", end),
        ran=calls(tree),
        compares_arguments=True,
        model=parse_trait(models.most_common(1)[0][0]) if models else stated.get("model"),
        error=parse_trait(error),
        open_until=received_at + wait if received_at and expects_more else None,
        running=paused or (unfinished and bool(received_at)),
        **{name: stated.get(name) for name in _COPIED},
    )
    if run.reconciled and (run.end == "DONE" or not tree.outermost or (unfinished and "id" in stated)):
        # This trace only reports how another trace's run ended.
        given = frozenset({"reconciled"}) if "id" in stated else _given(run)
        return Update(run.replace(end="TIMED_OUT", running=False, open_until=None), given)
    return Update(run, _given(run))


def _given(run: Run) -> frozenset[str]:
    given = ENDING_FIELDS | {name for name, value in vars(run).items() if value is not None}
    return given | {"planned_digests"} if "planned" in given else given


def _kind(stated: str | None, names: Sequence[str | None], kinds: Collection[str]) -> str:
    candidates = [stated] if stated else [*filter(None, dict.fromkeys(names))]
    if configured := next(filter(None, (kind_named(name, kinds) for name in candidates)), None):
        return configured
    chosen = stated or next((name for name in candidates if not _DEFAULT_NAME.fullmatch(name)), None)
    return chosen or (next(iter(kinds)) if len(kinds) == 1 else UNNAMED)
