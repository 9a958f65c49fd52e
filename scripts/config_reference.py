"""Print docs/config.md from the schema of burnbot.yaml: `python -m scripts.config_reference`."""

import json
import re
from typing import Any

from bot.config.entries import json_schema

_INTRODUCTION = """\
<!-- Made from the schema: python -m scripts.config_reference > docs/config.md -->
# burnbot.yaml

The file needs `prometheus` with `services` or `specs`, or else `agents`. [SLOs and backends](slos.md)
has an example. For completion in an editor, use [burnbot.schema.json](burnbot.schema.json).
"""


def reference() -> str:
    schema = json.loads(json_schema())
    return "\n".join([_INTRODUCTION, *_tables("Top level", schema, schema["$defs"], {})])


def _tables(title: str, model: dict[str, Any], models: dict[str, Any], titles: dict[str, str]) -> list[str]:
    """A model's table, and then those of the models that it is the first to use."""
    rows, later = [], []
    for key, field in model["properties"].items():
        label = f"`{key}`"
        for name in _models_in(field):
            if name not in titles:
                titles[name] = key
                later += _tables(key, models[name], models, titles)
            label = f"[`{key}`](#{titles[name]})"
        default = "required" if key in model.get("required", ()) else _default(field)
        rows.append(f"| {label} | {default} | {field.get('description', '')} |")
    return [f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|", *rows, "", *later]


def _models_in(field: dict[str, Any]) -> list[str]:
    return re.findall(r"#/\$defs/(\w+)", json.dumps(field))


def _default(field: dict[str, Any]) -> str:
    """Nothing where the description gives it, as for a default that is taken from another key."""
    default = field.get("default")
    if not default or isinstance(default, dict) or "The default is" in field.get("description", ""):
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


if __name__ == "__main__":
    print(reference(), end="")
