"""Whether a trace's run has ended, and how."""

import re
from collections import defaultdict

from core.agents.run import Ending
from core.agents.span import Span, Tree

_TIMEOUT = re.compile("time_?d?_?out|deadline", re.IGNORECASE)
# smolagents stops at this error, and its instrumentation then never sends the agent's own span.
_FATAL = "AgentGenerationError"


def has_ended(tree: Tree) -> bool:
    """Whether the root span has arrived, or another span that covers the whole run."""
    if tree.roots or _fatal_steps(tree):
        return True
    tops = [span for span in tree.spans if span.parent not in tree.by_id]
    wholes = [span for span in tree.outermost if span.role == "agent"]
    wholes += [span for span in tops if span.remote_parent and span.role != "tool"]
    if len(tops) == 1 and tops[0].role == "chain":
        wholes += tops
    last_start = max((span.start for span in tree.steps), default=0)
    return any(span.end >= last_start for span in wholes)


def ending(tree: Tree) -> tuple[Ending, str | None]:
    """How the run ended, and the error's type. An error that the run recovered from is ignored."""
    outermost = [span for span in tree.outermost if span.role in ("agent", "chain")]
    outermost.sort(key=lambda span: span.end)
    deciding = [*outermost[-1:], *tree.roots, *_unrecovered(tree), *_fatal_steps(tree)]
    errors = [span.error for span in deciding if span.error is not None]
    if errors and not _cancelled_after_answer(tree, errors):
        error = next(filter(None, errors), None)
        return "TIMED_OUT" if _TIMEOUT.search(error or "") else "FAILED", error
    if outermost and _ran_out_of_steps(tree, outermost[-1]):
        return "FAILED", "AgentMaxStepsError"
    agents = [*outermost, *(span for span in tree.steps if span.role == "agent" and tree.leads(span))]
    last_try = {span.name: span for span in sorted(agents, key=lambda span: span.end)}
    for span in agents:
        if span.error is not None and span.name and last_try[span.name].error is None:
            return "RETRIED", span.error
    return "DONE", None


def is_paused(tree: Tree) -> bool:
    """Whether the run was interrupted to wait for a person, and nothing has started since."""
    paused_at = max((span.end for span in tree.spans if "paused" in span.flags), default=None)
    return paused_at is not None and not any(span.start > paused_at for span in tree.steps)


def split_after_crash(tree: Tree) -> tuple[Tree, dict[str, list[Span]]]:
    """A crashed agent's span stays current, so the thread's later runs fall into its trace.

    Returns the trace without those runs, and the spans of each by the id of its agent's span.
    """
    crashes = _fatal_steps(tree)
    if not crashes:
        return tree, {}
    crashed = {span.parent for span in crashes}
    run_of: dict[str, str] = {}
    for span in tree.spans:
        if span.parent in crashed:
            begins_run = "must_answer" in span.flags
            run_of[span.id] = span.id if begins_run else span.parent
        elif span.parent in run_of:
            run_of[span.id] = run_of[span.parent]
    runs: dict[str, list[Span]] = defaultdict(list)
    for span in tree.spans:
        runs[run_of.get(span.id, crashes[0].parent)].append(span)
    # The latest crash is kept in the trace, because the next run is recognised by sharing its parent.
    return Tree({span.id: span for span in [*runs.pop(crashes[0].parent), crashes[-1]]}.values()), runs


def _unrecovered(tree: Tree) -> list[Span]:
    """The last failed step, if nothing followed it. Some frameworks leave the spans around it OK.

    Failures under a named agent or a tool are ignored, since its own status says whether it recovered.
    """
    leading = [span for span in tree.steps if tree.leads(span)]
    raised = {span.id for span in leading if span.role == "agent" and "raised" in span.flags}
    failures = [
        span
        for span in leading
        if span.error is not None and (span.role in ("agent", "model") or span.parent in raised)
    ]
    if not failures:
        return []
    last = max(failures, key=lambda span: span.end)
    successes = [span for span in leading if span.error is None and span.role in ("agent", "model")]
    went_on = any(span.start > last.end for span in tree.steps) or any(
        span.end > last.end for span in successes if span.role == "model" or span.name
    )
    return [] if went_on else [last]


def _cancelled_after_answer(tree: Tree, errors: list[str]) -> bool:
    """Closing an async stream cancels its task. So does a timeout, but that cuts some step short."""
    last = tree.spans[-1]
    answered = last.role == "model" and last.error is None
    return answered and all(error.endswith("CancelledError") for error in errors)


def _ran_out_of_steps(tree: Tree, agent: Span) -> bool:
    """At its step limit smolagents records no error: it asks its model, outside any step, to answer."""
    calls = [span for span in tree.steps if span.role in ("model", "tool")]
    if "must_answer" not in agent.flags or not calls:
        return False
    return calls[-1].parent == agent.id if calls[-1].role == "model" else calls[-1].name != "final_answer"


def _fatal_steps(tree: Tree) -> list[Span]:
    return [] if tree.roots else [span for span in tree.outermost if (span.error or "").endswith(_FATAL)]
