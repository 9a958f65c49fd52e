"""What an agent's card says in place of a service's lines."""

from bot.views import runs
from bot.views.document import Code, Document, Line, Part, joined
from bot.views.numbers import percent
from core.agent import Agent
from core.evidence import Cause, Evidence
from core.runs.budget import Shared, Standing


def lines(agent: Agent, found: Evidence) -> Document:
    if not (standing := found.runs):
        return []
    return [
        *(_deploy(found.cause, standing) if found.cause else []),
        *(_where(found.cause) if found.cause else []),
        *_shared(standing),
        Line(runs.summary(standing), label="Budget"),
        *runs.comeback(agent, standing),
        *runs.details(standing, strays=False),
    ]


def _deploy(cause: Cause, standing: Standing) -> Document:
    if not (blame := cause.blame):
        onset: list[Part] = ["misses rose from ", *runs.moment(cause.onset), ". "] if cause.onset else []
        cleared = cause.deploys_known and not any("version" in one.label for one in standing.shared)
        why = Line(*onset, "No version change lines up." * cleared, label="Why")
        return [why] if why.parts else []
    version = blame.deploy.version
    what = "prompt " * any(one[:2] == ("prompt_version", version) for one in standing.shared)
    verb = "roll back " if blame.basis == "versions" else "consider rolling back "
    back: list[Part] = [" to ", Code(blame.roll_back_to)] if blame.roll_back_to else []
    return [
        Line(verb, what, Code(version), *back, label="Do now"),
        Line("deployed ", *runs.moment(blame.deploy.deployed_at), ". ", blame.why, label="Why"),
    ]


def _where(cause: Cause) -> Document:
    slices = [
        [*joined((Code(f"{k}={v}") for k, v in part.labels.items()), " "), f" {percent(min(part.share, 1))}"]
        for part in cause.slices
        if part.labels
    ]
    return [Line(*joined(slices), " of the new misses", label="Where")] if slices else []


def _shared(standing: Standing) -> Document:
    def one(shared: Shared) -> list[Part]:
        some = f"{shared.misses:,} of {standing.misses:,}"
        among = f"; it made {shared.runs:,} runs" if shared.runs and shared.runs > 1 else ""
        return [f"{shared.label.replace('_', ' ')} ", Code(shared.value), f" ({some}{among})"]

    return [Line(*joined(map(one, standing.shared)), label="The misses share")] if standing.shared else []
