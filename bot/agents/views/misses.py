"""What an agent's card says of its misses, beside the lines that it shares with a service's."""

from bot.agents.views import summary
from bot.render.document import Code, Document, Line, Part, day_and_time, joined
from core.agents.agent import Agent
from core.agents.budget import RunBudget, SharedTrait
from core.cause.cause import Cause


def why(cause: Cause, budget: RunBudget) -> Document:
    if (suspect := cause.suspect) and (deploy := cause.deploy):
        version = deploy.version
        prompt = any(shared[:2] == ("prompt_version", version) for shared in budget.shared)
        deployed = "prompt deployed " if prompt else "deployed "
        return [
            Line(deployed, *day_and_time(deploy.deployed_at), ". ", suspect.why, label="Why", topic="why")
        ]
    parts: list[Part] = ["misses rose from ", *day_and_time(cause.onset), ". "] if cause.onset else []
    if cause.deploys_known and not any("version" in shared.label for shared in budget.shared):
        parts.append("No version change lines up.")
    return [Line(*parts, label="Why", topic="why")] if parts else []


def budget(agent: Agent, budget: RunBudget) -> Document:
    shares = [_shared(shared, budget.misses) for shared in budget.shared]
    return [
        *([Line(*joined(shares), label="The misses share")] if shares else []),
        Line(summary.summary(budget), label="Budget", topic="budget"),
        *summary.comeback(agent, budget),
        *summary.details(budget, off_plan=False),
    ]


def _shared(shared: SharedTrait, misses: int) -> list[Part]:
    among = f"; it made {shared.runs:,} runs" if shared.runs and shared.runs > 1 else ""
    return [
        f"{shared.label.replace('_', ' ')} ",
        Code(shared.value),
        f" ({shared.misses:,} of {misses:,}{among})",
    ]
