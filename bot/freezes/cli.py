"""`burnbot freeze`."""

import sys
import uuid
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from bot.console import DEFAULT_CONFIG, ConfigPath, open_env, show, whoami
from bot.freezes import propose, queries
from bot.freezes.views import messages
from core.common.errors import Refused, Unavailable
from core.freezes.proposal import Kind, Proposal, read_day

freeze = App(name="freeze")
Days = Annotated[int | None, Parameter(help="For how many days. By default, the service's `freeze_for`.")]
Until = Annotated[str | None, Parameter(help="The last day, in UTC.")]
Reason = Annotated[str, Parameter(help="Why, in your own words.")]
Diff = Annotated[bool, Parameter(help="Print the change, and open no pull request.")]
File = Annotated[Path | None, Parameter(help="With --diff, a freeze file on disk to compare with.")]


@freeze.default
@freeze.command(name="list")
def listing(service: str | None = None, *, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """List freezes, and pull requests that are waiting."""
    show(propose.listing(open_env(config), service))


@freeze.command
def log(*, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Show who froze, declined, lifted and overrode what."""
    show(queries.log(open_env(config)))


@freeze.command
def lift(
    service: str,
    *,
    reason: Reason = "",
    diff: Diff = False,
    file: File = None,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Open a pull request that ends a freeze."""
    _change("lift", service, reason=reason, diff=diff, file=file, config=config)


@freeze.command
def decline(service: str, *, reason: Reason, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Say no to a recommended freeze, and close its pull request."""
    env = open_env(config)
    service = queries.service_named(env, service)
    print(propose.decline(env, uuid.uuid4().hex, service, whoami(), reason))


def _change(
    kind: Kind,
    service: str,
    *,
    days: Days = None,
    until: Until = None,
    reason: Reason = "",
    diff: Diff = False,
    file: File = None,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    env = open_env(config)
    if file and not diff:
        raise Refused("--file goes with --diff. A pull request changes the file on GitHub.")
    if not (diff or env.github):
        raise Refused(f"{queries.NO_GITHUB} Or add --diff, to print the change.")
    text, path = (
        (queries.read_local(file), str(file)) if file else (queries.read_file(env), queries.path(env))
    )
    asked = Proposal(
        key=uuid.uuid4().hex,
        kind=kind,
        service=service if service in queries.entries(text, path) else queries.service_named(env, service),
        asked_at=env.now(),
        who=whoami(),
        name=whoami(),
        days=days,
        until=read_day(until) if until else None,
        note=reason,
    )
    asked = propose.draft(env, asked)
    if diff:
        sys.stdout.buffer.write(propose.diff(env, asked, text, path).encode())
    elif (proposal := propose.propose(env, asked)).url:
        show(messages.outcome(proposal))
    else:
        raise Unavailable(f"{proposal.trouble} Run this again: it will not open a second pull request.")


freeze.command(
    partial(_change, "freeze"), name="propose", help="Open a pull request that freezes a service or an agent."
)
freeze.command(
    partial(_change, "extend"), name="extend", help="Open a pull request that makes a freeze longer."
)
