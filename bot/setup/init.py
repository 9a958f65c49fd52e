"""`burnbot init`."""

from dataclasses import replace
from pathlib import Path
from shlex import quote
from typing import Annotated

from cyclopts import Parameter

from bot.config.entries import json_schema
from bot.config.file import load
from bot.config.settings import Backend, Config
from bot.console import DEFAULT_CONFIG, At, ConfigPath, parse_time
from bot.env import Env
from bot.render import terminal
from bot.setup import views
from bot.setup.discover import find_slos
from bot.triage.calls import call_graph
from bot.triage.views import calls as call_views
from core.common.errors import Refused
from core.common.numbers import plural


def init(
    prometheus: Annotated[str, Parameter(alias="--url", env_var="PROMETHEUS_URL")] = "http://localhost:9090",
    *,
    header: tuple[str, ...] = (),
    username: str | None = None,
    ca_file: Path | None = None,
    token_file: Path | None = None,
    sigv4_region: str | None = None,
    schema: bool = False,
    at: At = None,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Look at a Prometheus and write burnbot.yaml.

    Parameters
    ----------
    prometheus
        Its address, with any path prefix. A bearer token comes from PROMETHEUS_TOKEN.
    header
        A header to send, as "X-Scope-OrgID: payments".
    username
        For basic auth, with PROMETHEUS_PASSWORD.
    ca_file
        The certificate of a private CA.
    token_file
        A file that something else keeps a current bearer token in.
    sigv4_region
        For Amazon's managed Prometheus: the region to sign requests for.
    schema
        Only print the JSON Schema of burnbot.yaml, for an editor.
    """
    if schema:
        print(json_schema(), end="")
        return
    if config.exists():
        raise Refused(f"{config} exists and was left alone. Name another file with --config.")
    backend = _backend(prometheus, header).replace(
        username=username,
        ca_file=ca_file and str(ca_file.resolve()),
        token_file=token_file and str(token_file.absolute()),  # Kubernetes renews one by moving its link
        sigv4_region=sigv4_region,
    )
    env = Env(Config(prometheus=backend))
    if at:
        moment = parse_time(at, "--at")
        env.now = lambda: moment
    if not (slos := find_slos(env)):
        raise Refused(
            f"{backend.url} has had no request metric that burnbot knows in the last hour, so nothing was "
            f"written. Write {config} by hand, with `total` and `bad` selectors or with `specs`."
        )
    with config.open("x", encoding="utf-8") as file:
        file.write(views.config_file(backend, slos))
    services = [*dict.fromkeys(slo.requests.service for slo in slos)]
    names = [*map(terminal.plain, services)]
    flag = "" if config == DEFAULT_CONFIG else f" --config {quote(str(config))}"
    print(f"Wrote {config}, in shadow mode, with {plural(len(names), 'service')}: {', '.join(names)}.\n")
    _print_calls(replace(env, config=load(config)), services)
    print(f"Next:\n  burnbot doctor{flag}\n  burnbot triage {quote(names[0])}{flag}")
    print(f"  burnbot rules{flag} > slo.rules.yaml  # for Prometheus, unless Sloth or Pyrra writes yours")
    print(f"  burnbot serve{flag}\n\nAdd this to alertmanager.yml:\n\n{views.RECEIVER}", end="")


def _print_calls(env: Env, services: list[str]) -> None:
    graph = call_graph(env)
    lines = [
        f"{service} calls {call_views.describe(graph, service)}."
        for service in services
        if graph.callees(service)
    ]
    if blind := [service for service in services if not graph.callees(service)]:
        lines.append(f"{', '.join(blind)}: {call_views.BLIND}")
    print(*map(terminal.plain, lines), "", sep="\n")


def _backend(url: str, headers: tuple[str, ...]) -> Backend:
    pairs = [header.partition(":") for header in headers]
    if not all(colon for _, colon, _ in pairs):
        raise Refused('--header: expected a name and a value, as in "X-Scope-OrgID: payments".')
    if any(name.strip().lower() == "authorization" for name, _, _ in pairs):
        raise Refused("--header: that would write a secret to the file. Set PROMETHEUS_TOKEN instead.")
    typed = {
        "url": url if "://" in url else f"http://{url}",
        "headers": {name: value for name, _, value in pairs},
    }
    return Backend.from_typed(typed, "Prometheus")
