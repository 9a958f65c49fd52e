"""Where a rule loads: which paths may be named, and how a rule joins that file without breaking it."""

import io
import re
from pathlib import PurePosixPath
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from core import freeze
from core.errors import Refused
from core.model import spell_span
from core.rulebook.rule import AlertTest, Rule

EXAMPLES = "prometheus/rules.yml, AGENTS.md or tests/test_payment.py"
_BARE_NAMES = ("makefile", "dockerfile", "jenkinsfile", "justfile", "codeowners")
_PROSE = (".md", ".mdc", ".markdown", ".txt", ".cursorrules")
_YAML = (".yml", ".yaml")
_COMMENTS = dict.fromkeys((*_YAML, ".py", ".sh", ".rb", ".toml", ".tf", ".rego"), "#") | dict.fromkeys(
    (".go", ".js", ".ts", ".rs", ".java", ".kt", ".jsonnet", ".libsonnet"), "//"
)


def parse(typed: str, freeze_file: str | None) -> str:
    """A path inside a repository."""
    path = typed.strip().strip("`").replace("\\", "/").removeprefix("./")
    parts = path.lower().split("/")
    if not path:
        raise Refused(f"name the file that will hold it, such as {EXAMPLES}.")
    if len(path) > 200 or not all(
        re.fullmatch(r"[\w.@+-]+(?: [\w.@+-]+)*", part) and part.strip(". ") for part in parts
    ):
        raise Refused(f"{path[:60]!r} is not a path inside a repository, such as {EXAMPLES}.")
    if not re.search(r"\.\w+$", path) and parts[-1] not in _BARE_NAMES:
        raise Refused(f"{path[:60]!r} is not a file. Name one, such as {EXAMPLES}.")
    if ".git" in parts or path.lower() in (freeze.PATH, str(PurePosixPath((freeze_file or "").lower()))):
        raise Refused(f"{path} cannot hold a rule.")
    return path


def why_not_written(path: str, exists: bool) -> str | None:
    """Some files can be where a rule loads, yet are for a person to edit."""
    lower = f"/{path.lower()}"
    if "/.github/" in lower and ("/workflows/" in lower or not lower.endswith(_PROSE)):
        return "I do not edit workflows or GitHub's settings"
    if not exists and not lower.endswith((*_PROSE, *_YAML)):
        return "that file does not exist yet"
    return (
        None
        if lower.endswith((*_PROSE, *_COMMENTS))
        else "I cannot add to that kind of file and be sure that it stays valid"
    )


def add(text: str | None, rule: Rule, bullet: str) -> str:
    """The file with the rule in it: as an alerting rule, as the Markdown `bullet`, or as a comment."""
    original, path = text or "", rule.loads.lower()
    body = original.replace("\r\n", "\n").removeprefix("\ufeff")
    if f"{rule.name}, from" in body and rule.source in body:
        return original
    body += "\n" if body and not body.endswith("\n") else ""
    credit = f"{rule.name}, from {rule.source}"
    if path.endswith(_PROSE):
        body += ("\n" if body and not body.splitlines()[-1].startswith("- ") else "") + bullet + "\n"
    elif path.endswith(_YAML) and (alerting := _with_alert(body, rule, credit)):
        body = alerting
    else:
        lines = [
            f"{rule.text} ({credit})",
            *([f"Test ({rule.test.kind}): {rule.test}."] if rule.test else []),
        ]
        body += "".join(f"{_COMMENTS[path[path.rindex('.') :]]} {_inert(line)}\n" for line in lines)
    return "\ufeff" * original.startswith("\ufeff") + (
        body.replace("\n", "\r\n") if "\r\n" in original else body
    )


def _with_alert(body: str, rule: Rule, credit: str) -> str | None:
    """None unless the test is an alert, and the file is new or holds Prometheus's rule groups."""
    if not isinstance(rule.test, AlertTest):
        return None
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 10_000
    try:
        document = yaml.load(body)
    except (YAMLError, RecursionError):
        return None
    # A Helm template can parse, yet come back as something else.
    if document is not None and _dumped(yaml, document).split() != body.removeprefix("---").split():
        return None
    kept, document = (body, {"groups": []}) if document is None else ("", document)
    holder = document.get("spec", document) if isinstance(document, dict) else None
    if (
        not isinstance(holder, dict)
        or not isinstance(groups := holder.get("groups", 0) or [], list)
        or "groups" not in holder
    ):
        return None
    # Grafana's provisioning files have groups too, of another shape.
    if any(not isinstance(group, dict) or "folder" in group for group in groups):
        return None
    # A group of its own, since a group's name must not repeat.
    groups.append({"name": f"burnbot-{rule.name}", "rules": [_alerting_rule(rule, rule.test, credit)]})
    holder["groups"] = groups
    dash = re.search(r"^( *)groups:.*\n(?:\s*#.*\n|\n)*( *)-", body, re.MULTILINE)
    offset = max(0, len(dash[2]) - len(dash[1])) if dash else 2
    yaml.indent(mapping=2, sequence=offset + 2, offset=offset)
    yaml.explicit_start = body.startswith("---") and not kept
    return kept + _dumped(yaml, document)


def _dumped(yaml: YAML, document: object) -> str:
    yaml.dump(document, written := io.StringIO())
    return written.getvalue()


def _alerting_rule(rule: Rule, test: AlertTest, credit: str) -> dict[str, Any]:
    summary, source, service = map(_inert, (rule.text, credit, rule.services[0]))
    return {
        "alert": f"BurnbotRule{rule.id}",
        "expr": test.condition,
        **({"for": spell_span(test.hold)} if test.hold else {}),
        "labels": {
            "service": service,
            "severity": "page" if re.search(r"(?i)\bpag(e[sd]?|ing)\b", rule.text) else "ticket",
        },
        "annotations": {"summary": summary, "source": source},
    }


def _inert(text: str) -> str:
    """One harmless line: `{{` opens a Prometheus or Helm template, and Java reads `\\u` in comments."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return re.sub(r"\{(?=[{%#])|\\(?=u)", r"\g<0> ", line)
