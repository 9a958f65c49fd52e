"""`burnbot replay`."""

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cyclopts import App

from bot.config.disk import read_bytes
from bot.config.entries import Thresholds
from bot.config.settings import Config
from bot.console import DEFAULT_CONFIG, ConfigPath, open_env, show
from bot.env import Env
from bot.scorecard.views import replay as replay_views
from bot.triage.ask_claude import second_opinion
from core.common.errors import Refused, Unavailable
from core.scorecard.replay import Replayed, replay_bundle
from core.slo.slo import Policy
from core.triage import bundle as triage_bundle
from core.triage.bundle import Bundle

replay = App(name="replay")
_ASKED_AT_ONCE = 4


@replay.default
def decide_again(
    *paths: Path,
    policy: Sequence[str] = (),
    with_model: bool = False,
    model: str | None = None,
    accept: bool = False,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Decide recorded bundles again. Exit 1 on a wrong or changed answer.

    Parameters
    ----------
    paths
        Bundle files, or folders of them. With none, the bundle of each incident in the database.
    policy
        Try a changed threshold, such as `freeze_spent=0.8`. It can be repeated.
    with_model
        Ask Claude too, and report agreement, tokens and time.
    model
        Ask this model in place of the configured one.
    accept
        Write changed answers back to their files, unless they are wrong.
    """
    if accept and (policy or not paths):
        raise Refused("--accept rewrites files as they are decided today, so it needs paths and no --policy.")
    claude = _env_for_claude(config, model) if with_model or model else None
    recorded = _files(paths) if paths else _stored(open_env(config))
    results = [
        replay_bundle(name, bundle, _changed(bundle.subject.policy, policy)) for name, bundle in recorded
    ]
    if not results:
        raise Refused("There are no bundles to replay. Name files or folders, or run where burnbot.db is.")
    if claude:
        with ThreadPoolExecutor(_ASKED_AT_ONCE) as pool:
            results = list(pool.map(lambda result: _ask(claude, result), results))
    show(replay_views.report(results))
    if accept:
        results = [_accept(result) for result in results]
    sys.exit(0 if all(result.passed for result in results) else 1)


@replay.command
def export(incident: str, file: Path | None = None, *, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Write an incident's bundle to a file such as INC-1.json, with what people said as the known answer."""
    from bot.incidents import queries as incident_queries
    from bot.scorecard import queries

    env = open_env(config)
    exported = incident_queries.find(env, incident)
    cases = [
        case
        for case in queries.cases(env, exported.opened_at, exported.service)
        if case.incident == exported.name
    ]
    if not cases:
        raise Refused(f"{exported.name} was closed as a duplicate. Export the incident that it repeats.")
    bundle, file = queries.with_answer(env, cases[0]), file or Path(f"{exported.name}.json")
    with file.open("x") as output:  # never overwrite an answer that someone has edited
        output.write(triage_bundle.write(bundle))
    print(
        f"Wrote {file}"
        + ("." if bundle.known else '. Nobody has judged it: fill in "known" to test the answer.')
    )


def _files(paths: Sequence[Path]) -> Iterator[tuple[str, Bundle]]:
    for path in paths:
        files = sorted(path.rglob("*.json")) if path.is_dir() else [path]
        if not files:
            raise Refused(f"{path} holds no .json bundles.")
        for file in files:
            yield str(file), triage_bundle.read(read_bytes(file), str(file))


def _stored(env: Env) -> Iterator[tuple[str, Bundle]]:
    from bot.scorecard import queries  # replaying files needs no database library

    for case in queries.cases(env, env.now() - env.config.retention):
        if case.bundle_id:
            yield f"{case.incident} {case.service}", queries.with_answer(env, case)


def _changed(policy: Policy, settings: Sequence[str]) -> Policy:
    changes = {key.strip(): value for key, _, value in (setting.partition("=") for setting in settings)}
    if unknown := changes.keys() - Policy.model_fields.keys():
        raise Refused(f"--policy has no {min(unknown)!r}. It takes {', '.join(Policy.model_fields)}.")
    return policy.replace(**Thresholds.from_typed(changes, "--policy").model_dump(exclude_unset=True))


def _env_for_claude(config: Path, model: str | None) -> Env:
    settings = open_env(config).config if config != DEFAULT_CONFIG or config.exists() else Config()
    return Env(settings.replace(claude=settings.claude.replace(model=model or settings.claude.model)))


def _ask(env: Env, result: Replayed) -> Replayed:
    try:
        return result._replace(fresh=result.fresh.replace(opinion=second_opinion(env, result.fresh)))
    except Unavailable as error:
        return result._replace(unanswered=str(error))


def _accept(result: Replayed) -> Replayed:
    if not result.changes or result.wrong or result.claude_wrong:
        return result
    Path(result.name).write_text(triage_bundle.write(result.fresh))
    print(f"Accepted {result.name}")
    return result._replace(recorded=result.fresh)
