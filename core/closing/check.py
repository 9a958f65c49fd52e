"""A CI check as a test: it fails on the incident's bug, and passes once that is fixed."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from core.closing.rule import CheckTest
from core.common.errors import Refused

FORM = "the check's name, the commit it failed on, and the later one it passes on"
_DOCS = re.compile(r"(?:^|/)(?:readme|changelog|contributing|license)(?:\.md|\.rst|\.txt)?$|^docs?/.*\.md$")
_PROSE = (".md", ".rst", ".adoc")
_STYLE = re.compile(r"spell|typo|lint|format|fmt|prettier|style|licen[cs]e|changelog|\bdocs\b", re.IGNORECASE)
Attempts = Sequence[tuple[str, str | None]]  # a commit's checks, newest first: each name and conclusion


class Fix(NamedTuple):
    """What GitHub says of the commit that a check failed on, and the one that it passes on."""

    before: Attempts
    after: Attempts
    failed_is_guilty: bool  # it is the version that caused the incident
    failed_committed_at: datetime | None
    is_later: bool
    is_merged: bool
    files: Sequence[str]  # that differ between the two
    unchanged_rule_file: str | None = None  # where a new rule loads, if untouched since the incident began


def parse(typed: str) -> CheckTest:
    text = re.sub(r"https?://\S+/commits?/", "", " ".join(typed.split()))
    spelling = r"(.{1,200}?),? (?:failed on )?([0-9a-f]{7,40}),? (?:(?:and )?passes on )?([0-9a-f]{7,40})"
    if not (match := re.fullmatch(spelling, text, re.IGNORECASE)):
        raise Refused(f"a CI check is written as {FORM}: unit-tests 4f2a9c1 b83d0e7.")
    return CheckTest(name=match[1].strip("\"'`"), failed_on=match[2].lower(), passes_on=match[3].lower())


def require_related(test: CheckTest, rule: str) -> None:
    """Spelling and style checks fail on all sorts of commits, so they can test only a rule about them."""
    if _STYLE.search(test.name) and "test" not in test.name.lower() and not _STYLE.search(rule):
        raise Refused(
            f"{test.name} checks how code is written, and the rule does not speak of that. "
            "Give the check that tests the rule, or name this one in the rule."
        )


def replay(test: CheckTest, fix: Fix, began: datetime, of_agent: bool) -> str:
    """A sentence on how the check passed. Otherwise it raises Refused, with every fault."""
    bad, good = test.failed_on[:7], test.passes_on[:7]
    faults = [_fault(test.name, bad, fix.before, "failure"), _fault(test.name, good, fix.after, "success")]
    if not fix.is_later:
        faults.append(f"{good} is not later than {bad}.")
    if not fix.is_merged:
        faults.append(f"{good} is not on the default branch.")
    if not fix.failed_is_guilty and not (fix.failed_committed_at and fix.failed_committed_at >= began):
        faults.append(
            f"{bad} is not the deploy that caused the incident, and was not committed since it began "
            f"({began:%d %b %H:%M} UTC). Commit the test without the fix, and let it fail."
        )
    elif not fix.failed_is_guilty and fix.unchanged_rule_file:
        faults.append(
            f"{fix.unchanged_rule_file} has not changed since the incident began, so nothing ties this "
            "failure to the rule. Name the file with the new test as where the rule loads."
        )
    if fix.files and all(_is_documentation(path.lower(), of_agent) for path in fix.files):
        faults.append(
            f"Only documentation changes from {bad} to {good} ({fix.files[0]}), so that is not the fix."
        )
    if any(faults):
        raise Refused(" ".join(filter(None, faults)))
    tie = "the deploy that caused it" if fix.failed_is_guilty else "committed during the incident"
    return f"{test.name} failed on {bad}, {tie}, and passes on {good}, which is on the default branch."


def _is_documentation(path: str, of_agent: bool) -> bool:
    """An agent's prompts are often Markdown."""
    return bool(_DOCS.search(path)) or (path.endswith(_PROSE) and not of_agent)


def _fault(name: str, commit: str, attempts: Attempts, wanted: str) -> str | None:
    """Only the latest attempt counts: a failure that passed when run again was a flake."""
    conclusions = [conclusion for check, conclusion in attempts if check.casefold() == name.casefold()]
    if not conclusions:
        others = ", ".join([*dict.fromkeys(check for check, _ in attempts)][:8])
        return f"{commit} has no check called {name}" + (f", only {others}." if others else ".")
    # Jenkins reports a failed build as the commit status `error`.
    conclusion = "failure" if conclusions[0] == "error" else conclusions[0]
    if conclusion in (None, "pending"):
        return f"{name} on {commit} has not finished."
    return None if conclusion == wanted else f"{name} on {commit} ended in {conclusion}, not {wanted}."
