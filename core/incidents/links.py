"""Addresses of other tools, with places for an incident's service, slice and time."""

import re
from datetime import datetime
from urllib.parse import quote

from core.common.model import Labels
from core.slo.selectors import quoted

_NAMES = ("service", "slice", "from", "to", "from_iso", "to_iso")
# Other braces are left alone, since Grafana's addresses hold JSON. A browser copies braces as %7B and %7D.
_PLACEHOLDER = re.compile(r"(?:\{|%7B)\s*([a-z_]+)(?:\.([\w.]+))?\s*(?:\}|%7D)", re.IGNORECASE)


def check_template(template: str) -> str:
    for name, label in _PLACEHOLDER.findall(template):
        if name.lower() not in (("label",) if label else _NAMES):
            known = ", ".join(f"{{{name}}}" for name in (*_NAMES, "label.NAME"))
            raise ValueError(f"{{{name[:50]}}} is not a placeholder: expected one of {known}")
    return template


def fill(template: str, service: str, labels: Labels, start: datetime, end: datetime) -> str:
    values = {
        "service": service,
        "slice": ",".join(f"{name}={quoted(value)}" for name, value in labels.items()),
        "from": f"{start.timestamp() * 1000:.0f}",
        "to": f"{end.timestamp() * 1000:.0f}",
        "from_iso": f"{start:%Y-%m-%dT%H:%M:%SZ}",
        "to_iso": f"{end:%Y-%m-%dT%H:%M:%SZ}",
    }

    def escaped(placeholder: re.Match[str]) -> str:
        name, label = placeholder.groups()
        return quote(labels.get(label, "") if label else values[name.lower()], safe="")

    return _PLACEHOLDER.sub(escaped, template)
