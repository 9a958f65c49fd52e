"""`burnbot doctor`."""

import sys

from bot.cli.common import DEFAULT_CONFIG, At, ConfigPath, open_env
from bot.reads.doctor import diagnose
from bot.views.numbers import plural
from bot.views.terminal import plain


def doctor(*, at: At = None, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Try every query, token and channel, and say what to fix. Exit 1 if anything fails."""
    env = open_env(config, at)
    found = [(about, finding) for about, findings in diagnose(env) for finding in findings]
    for about, (grade, text) in found:
        print(f"{grade:4}  {plain(env.secrets.mask(f'{about}: {text}'))}")
    grades = [finding.grade for _, finding in found]
    print(f"\n{plural(grades.count('FAIL'), 'failure')}, {plural(grades.count('warn'), 'warning')}.")
    if "FAIL" in grades:
        sys.exit(1)
