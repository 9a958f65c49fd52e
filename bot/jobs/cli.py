"""`burnbot jobs`."""

from cyclopts import App
from pydantic_core import to_json

from bot.console import DEFAULT_CONFIG, ConfigPath, Json, open_env, show
from bot.db import dead_letters
from bot.db.dead_letters import DeadLetter
from bot.render.document import Line
from core.common.errors import Refused
from core.common.numbers import plural

jobs = App(name="jobs")


@jobs.default
@jobs.command(name="list")
def listing(*, json: Json = False, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Show the jobs that burnbot has given up on, and why."""
    letters = dead_letters.oldest_first(open_env(config).db)
    if json:
        for letter in letters:
            print(to_json({"id": _id(letter)} | letter._asdict()).decode())
    else:
        show([*map(_line, letters)] or [Line("burnbot has given up on no jobs.")])


@jobs.command
def retry(*ids: str, all: bool = False, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Have the server run jobs again.

    Parameters
    ----------
    ids
        As `burnbot jobs list` shows them.
    all
        Every job that can be retried.
    """
    if bool(ids) == all:
        raise Refused("Give either ids from `burnbot jobs list`, or --all.")
    env = open_env(config)
    letters = {_id(letter): letter for letter in dead_letters.oldest_first(env.db)}
    for job_id in ids:
        if job_id not in letters:
            raise Refused(f"No job has the id {job_id[:80]!r}. See `burnbot jobs list`.")
        if not letters[job_id].call:
            raise Refused(f"{job_id} cannot be retried, because its call was not stored.")
    keys = [letter.key for job_id, letter in letters.items() if letter.call and (all or job_id in ids)]
    dead_letters.ask_for_retry(env.db, keys, env.now())
    print(f"The server will retry {plural(len(keys), 'job')} within seconds, or when it next starts.")


def _id(letter: DeadLetter) -> str:
    """A job's key is a long hash, whose start is enough. A message's key is its name."""
    return letter.key[:10] if len(letter.key) == 64 and letter.key.isalnum() else letter.key


def _line(letter: DeadLetter) -> Line:
    state = " (retry waiting)" if letter.retry_asked_at else "" if letter.call else " (cannot be retried)"
    error = letter.error.partition("\n")[0]
    return Line(f"{_id(letter)}  {letter.at:%F %H:%M} UTC  {letter.job}{state}: {error}")
