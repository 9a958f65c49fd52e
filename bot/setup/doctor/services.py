"""Whether each outside service lets burnbot do its work."""

from collections.abc import Callable, Iterator
from functools import partial

from slack_sdk import WebClient
from slack_sdk.errors import SlackClientError
from sqlalchemy.exc import DBAPIError

from bot import app
from bot.clients.slack import MENTIONS_SCOPE, SCOPES
from bot.db import replicas
from bot.db.database import damage_in
from bot.env import Env
from bot.setup.doctor import Diagnosis
from core.budgets.clock import clock_warning
from core.common.errors import Refused, Unavailable
from core.freezes import freeze


def config(env: Env) -> Iterator[Diagnosis]:
    yield Diagnosis(
        "ok", f"SLOs: {len(env.config.slos)}. Agents: {len(env.config.agents)}. Mode: {env.config.mode}."
    )
    yield from (Diagnosis("warn", f"Skipped {reason}") for reason in env.config.skipped)
    if not env.config.subjects:
        yield Diagnosis("FAIL", "There is nothing to watch. Fix what was skipped, or add `services`.")


def database(env: Env) -> Iterator[Diagnosis]:
    yield Diagnosis("ok", f"Opened {env.db.url.database} ({env.db.dialect.name}).")
    try:
        replicas.try_a_write(env.db, env.now())
    except DBAPIError as error:
        yield Diagnosis("FAIL", f"It does not take writes: {_first_line(error)}. Is it full or read-only?")
    for table in app.TABLES:
        try:
            damage = damage_in(env.db, table)
        except DBAPIError as error:
            damage = _first_line(error)
        if damage:
            yield Diagnosis("FAIL", f"The table {table.name} is damaged: {damage}. Restore a backup.")


def _first_line(error: DBAPIError) -> str:
    return str(error.orig).partition("\n")[0]


def prometheus(env: Env) -> Iterator[Diagnosis]:
    if env.config.prometheus:
        yield _tried(
            partial(env.prometheus.instant, "vector(1)", env.now()), "It answers queries.", "prometheus.url"
        )
        env.prometheus.clock.check()
        if env.prometheus.clock.offset:
            yield Diagnosis("warn", clock_warning(env.prometheus.clock.offset))


def alertmanager(env: Env) -> Iterator[Diagnosis]:
    if env.alertmanager:
        yield _tried(partial(env.alertmanager.alerts, env.now()), "It lists its alerts.", "alertmanager.url")
    elif env.config.slos:
        yield Diagnosis(
            "off", "Set `alertmanager.url` to catch up on alerts that fire while burnbot is down."
        )


def slack(env: Env) -> Iterator[Diagnosis]:
    if not env.slack:
        yield Diagnosis("off", "Set SLACK_BOT_TOKEN to post cards.")
        return
    granted = env.slack.granted_scopes()
    if missing := sorted(set().union(*SCOPES.values()) - granted):
        yield Diagnosis(
            "FAIL", f"The token lacks {', '.join(missing)}. Apply manifest.yaml and reinstall the app."
        )
    elif MENTIONS_SCOPE not in granted:
        yield Diagnosis("off", "To turn on questions in threads, apply manifest.yaml and reinstall the app.")
    else:
        yield Diagnosis("ok", "The token works, and has every scope.")
    if env.secrets.slack_app_token:
        yield _socket_mode(env.config.slack.api_url, env.secrets.slack_app_token.get_secret_value())
    elif not env.secrets.slack_signing_secret:
        yield Diagnosis(
            "FAIL", "Commands and buttons will do nothing. Set SLACK_APP_TOKEN or SLACK_SIGNING_SECRET."
        )
    settings = env.config.slack
    teams = {subject.service: env.config.team(subject.service) for subject in env.config.subjects}
    if mute := [name for name, team in teams.items() if team.mode == "live" and not team.channel]:
        yield Diagnosis("FAIL", f"{', '.join(mute[:5])} has no channel. Set `slack.channel`.")
    if not settings.shadow_channel and any(team.mode == "shadow" for team in teams.values()):
        yield Diagnosis("warn", "Services in shadow mode post nothing. Set `slack.shadow_channel`.")
    channels = [settings.channel, settings.shadow_channel, *(team.channel for team in teams.values())]
    for channel in dict.fromkeys(filter(None, channels)):
        hint = (
            ""
            if channel.isalnum() and channel.isupper()
            else " Give its id, such as C0123ALERTS, not its name."
        )
        diagnosis = _tried(partial(env.slack.check_channel, channel), "burnbot is in it.")
        yield Diagnosis(
            diagnosis.grade, f"{channel}: {diagnosis.text}{hint if diagnosis.grade != 'ok' else ''}"
        )
    people = [
        *settings.may_freeze,
        *settings.may_silence,
        *(who for team in teams.values() for who in team.owners),
    ]
    for who in dict.fromkeys(people):
        if not (who.isalnum() and who.isupper()):
            yield Diagnosis(
                "warn", f"{who} is not a Slack id such as U0123ANA or S0123TEAM, so it reaches nobody."
            )
        elif who.startswith("S"):
            diagnosis = _tried(partial(env.slack.members, who), "The group exists.")
            yield Diagnosis(diagnosis.grade, f"{who}: {diagnosis.text}")


def _socket_mode(api_url: str, token: str) -> Diagnosis:
    try:
        WebClient(base_url=api_url, timeout=10).apps_connections_open(app_token=token)
    except (SlackClientError, OSError):
        return Diagnosis(
            "FAIL", "Slack did not accept SLACK_APP_TOKEN. Make an app-level token with connections:write."
        )
    return Diagnosis("ok", "The app token opens Socket Mode.")


def github(env: Env) -> Iterator[Diagnosis]:
    if not env.config.github:
        yield Diagnosis("off", "Set `github.repo` and GITHUB_TOKEN to propose freezes.")
        return
    if not env.github:
        raise Refused("Set GITHUB_TOKEN, or GITHUB_APP_ID and GITHUB_APP_PRIVATE_KEY, or remove `github`.")
    policy, path = env.github.repo(), env.config.github.freeze_file
    policy.check_access()
    yield Diagnosis("ok", f"It can reach {env.config.github.repo} and its pull requests.")
    if (text := policy.read(path)) is None:
        yield Diagnosis("FAIL", f"There is no {path}, so the gate cannot tell. Commit it with `frozen: []`.")
    else:
        yield _tried(partial(freeze.parse, text, path), f"{path} is valid.")
    code_repos = dict.fromkeys(team.repo for team in env.config.teams.values() if team.repo)
    for code in map(env.github.repo, code_repos or [policy.name]):
        try:
            code.checks(code.default_branch())
        except (Refused, Unavailable) as error:
            yield Diagnosis("warn", f"No incident can close on a CI check of {code.name}. {error}")
    for repo in code_repos:
        yield _tried(
            partial(env.github.repo(repo).deployments, env.now()), f"It can read the deployments of {repo}."
        )


def claude(env: Env) -> Iterator[Diagnosis]:
    if env.claude:
        yield _tried(env.claude.check, f"The key can use {env.config.claude.model}.")
    else:
        yield Diagnosis(
            "off", "Set ANTHROPIC_API_KEY for an explanation on each card, and answers to questions."
        )


def _tried(call: Callable[[], object], success: str, setting: str | None = None) -> Diagnosis:
    try:
        call()
    except Refused as error:
        return Diagnosis("FAIL", str(error))
    except Unavailable as error:
        return Diagnosis(
            "FAIL", f"{error} " + (f"Check `{setting}`, and that it is up." if setting else "Try again.")
        )
    return Diagnosis("ok", success)
