"""`burnbot watch`. With `--url` it needs no config, and only the libraries that the Action installs."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from json import dumps
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from cyclopts import App, Parameter

from bot.render import terminal
from core.common.errors import Refused, Unavailable
from core.common.times import parse_span

Report = dict[str, Any]
_LOOK_EVERY_SECONDS = 10
_TRIES = 3  # in a row, before a server that does not answer ends the wait
# With no --version, the latest deploy may be the one before the pipeline's own. In seconds:
_JUST_DEPLOYED = 180  # one that began this soon before the command is its own
_LONG_AGO = 1800  # one that began this long before is not
_SHOWS_WITHIN = 120  # a new one is scraped, or polled from GitHub, by then
_AT_ONCE = 3
_DEFAULT_CONFIG = Path("burnbot.yaml")

watch = App(name="watch", version_flags=())  # here `--version` names a deploy


@watch.default
def judge(
    service: str = "",
    *,
    all: bool = False,
    version: str = "",
    at: str | None = None,
    timeout: str = "30m",
    url: Annotated[str, Parameter(env_var="BURNBOT_URL")] = "",
    json: bool = False,
    config: Annotated[Path, Parameter(env_var="BURNBOT_CONFIG")] = _DEFAULT_CONFIG,
) -> int:
    """Wait for a verdict on a deploy. Exit 0 if it is ok, 1 if it is bad, 2 if that cannot be told.

    Parameters
    ----------
    service
        The service.
    all
        Look once at each service that was deployed in the last two hours.
    version
        The deploy to judge, which is waited for if it has not shown yet. By default, the latest, unless
        it is over 30 minutes old.
    at
        Look once, as of this RFC 3339 time.
    timeout
        How long to wait, such as 90s or 10m.
    url
        Ask a running burnbot, in place of reading the config. It is sent BURNBOT_TOKEN.
    json
        Print JSON.
    config
        The config file.
    """
    if bool(service := service.strip()) == all or (all and version):
        raise Refused("Name one service, or pass --all with no --version.")
    seconds, version = _seconds(timeout), version.strip()
    if all or at:
        if url and url != os.environ.get("BURNBOT_URL"):
            raise Refused("--all and --at read the config, and cannot be used with --url.")
        reports = _each_recent(config, at) if all else iter([_local(config, at, service, version)()])
    else:
        look = partial(_ask, url, service, version) if url else _local(config, None, service, version)
        reports = iter([_wait(look, bool(version), seconds)])
    verdicts = set()
    for report in reports:
        print(dumps(report) if json else _line(report), flush=True)
        verdicts.add(report["verdict"])
    if not verdicts:
        print("burnbot: no service was deployed in the last two hours.", file=sys.stderr)
    return 1 if "bad" in verdicts else 0 if verdicts == {"ok"} else 2


def _wait(look: Callable[[], Report], has_version: bool, seconds: float) -> Report:
    began, began_at = time.monotonic(), time.time()
    deadline, failures, shown = began + seconds, 0, ""
    while True:
        try:
            report, failures = look(), 0
        except Unavailable as error:
            if (failures := failures + 1) == _TRIES or time.monotonic() >= deadline:
                raise
            progress = str(error)
        else:
            if report["deployed_at"] and not has_version:
                age = began_at - datetime.fromisoformat(report["deployed_at"]).timestamp()
                may_yet_show = time.monotonic() < min(began + _SHOWS_WITHIN, deadline)
                if age > _LONG_AGO or (age > _JUST_DEPLOYED and may_yet_show):
                    doubt = "That may be an earlier deploy than yours: name yours with --version."
                    report |= {"verdict": "wait", "reason": f"{report['reason']} {doubt}"}
            is_final = report["verdict"] != "wait" and not report.get("retry")
            if is_final and (report["deployed_at"] or not has_version):
                return report
            if time.monotonic() >= deadline:
                return report | {"verdict": "unknown", "reason": f"Time ran out. {report['reason']}"}
            progress = _line(report | {"verdict": "wait"})
        if progress != shown:
            print(shown := progress, file=sys.stderr, flush=True)
        time.sleep(max(0, min(_LOOK_EVERY_SECONDS, deadline - time.monotonic())))


def _line(report: Report) -> str:
    return terminal.plain(f"{report['verdict'].upper()} {report['service']}: {report['reason']}")


def _seconds(typed: str) -> float:
    try:
        return float(typed) if typed.isdecimal() else parse_span(typed).total_seconds()
    except ValueError as error:
        raise Refused(f"--timeout: {error}.") from None


def _ask(url: str, service: str, version: str) -> Report:
    import httpx

    token = os.environ.get("BURNBOT_TOKEN", "").strip()
    address = f"{url.rstrip('/')}/watch/{quote(service, safe='')}"
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        answer = httpx.get(address, params={"version": version}, headers=headers, timeout=60)
    except (httpx.InvalidURL, httpx.UnsupportedProtocol):
        raise Refused("--url is burnbot's address, such as https://burnbot.example.com.") from None
    except httpx.HTTPError as error:
        raise Unavailable(f"burnbot did not answer at --url ({type(error).__name__}).") from None
    if answer.is_success and "json" in answer.headers.get("content-type", "") and "verdict" in answer.json():
        return dict(answer.json())
    problem = Unavailable if answer.is_server_error else Refused
    raise problem(
        terminal.plain(f"--url gave no verdict ({answer.status_code}): {answer.text[:300].strip()}")
    )


def _local(config: Path, at: str | None, service: str, version: str) -> Callable[[], Report]:
    from bot.console import open_env
    from bot.watch import queries, views

    env = open_env(config, at)
    return lambda: views.report(queries.judge_latest(env, service, version), version)


def _each_recent(config: Path, at: str | None) -> Iterator[Report]:
    from concurrent.futures import ThreadPoolExecutor

    from bot.console import open_env
    from bot.watch import queries, views

    env = open_env(config, at)
    env.db  # noqa: B018 - opened once, before the threads share it
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        services = dict.fromkeys(slo.service for slo in env.config.slos)
        judgements = pool.map(partial(queries.judge_latest, env), services)
        yield from (views.report(judgement) for judgement in judgements if judgement.change)
