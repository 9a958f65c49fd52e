"""Which of a repository's GitHub Deployments are a service's, and when each began."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime

_PRODUCTION = re.compile(r"(?<![a-z])(prod|production|prd|live)(?![a-z])")
_DEPLOYS = re.compile(r"deploy|release|roll[-_ ]?(out|back)|promot|(?<![a-z])(ship|cd)(?![a-z])")
_CHECKS = re.compile(r"test|check|verif|lint|scan|plan|notif|notes|approv|(pre|post)[-_ ]?(deploy|release)")
_REHEARSAL = re.compile(r"(pre|non)[-_ ]?prod|stag|preview|test")


def is_production(environment: str, flagged: bool) -> bool:
    name = environment.lower()
    return flagged or bool(_PRODUCTION.search(name) and not _REHEARSAL.search(name))


def job_deploys(job: str) -> bool:
    """Any job of Actions that names an environment makes a deployment, even if it only wants the secrets."""
    return bool(_DEPLOYS.search(job.lower()) and not _CHECKS.search(job.lower()))


def named_services(services: Sequence[str], *fields: object) -> Sequence[str]:
    """A deployment has no field for the service."""
    text = " ".join(map(str, fields))
    named = [
        name
        for name in services
        if re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", text, re.IGNORECASE)
    ]
    return [name for name in named if not any(name in other and name != other for other in named)]


def version(ref: str, sha: str) -> str:
    """A tag names a version; a branch does not."""
    return ref[:200] if re.fullmatch(r"v?[0-9]+(\.[0-9]+)+\S*", ref) else sha[:12]


def started_at(asked_at: datetime, states: Mapping[str, datetime]) -> datetime | None:
    """`states` has the time at which each was first reached. None if nothing says that it has run."""
    if "in_progress" in states:
        return states["in_progress"]
    if states.keys() & {"waiting", "queued"}:  # a failure here is an approval that was refused
        return states.get("success")
    return None if has_failed(states) is None else asked_at


def has_failed(states: Mapping[str, datetime]) -> bool | None:
    """None until it has ended."""
    return "success" not in states if states.keys() & {"success", "failure", "error"} else None
