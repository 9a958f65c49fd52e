"""Change one app's entry in the freeze file, and leave every other character as it was.

A YAML library would write the whole file out afresh, so edits are spliced in where the parser found things.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from difflib import unified_diff
from functools import lru_cache

import yaml
from yaml import MappingNode, Node, SequenceNode

from core.common.errors import Refused
from core.common.keys import respell
from core.freezes.freeze import EMPTY, KEYS, PATH, Freeze, parse

# The next comma, past any comments, with the space that parts it from an entry on the same line.
_COMMA = re.compile(r"(?:\s|#[^\r\n]*)*+(,(?: (?=[^\s#]))?)")


def put(text: str | None, freeze: Freeze) -> str:
    """Add the app's entry, or rewrite the one that it has. With no text, start the file."""
    text = EMPTY if text is None else text
    before = parse(text, PATH)
    own = [n for n, entry in enumerate(before) if entry.app == freeze.app]
    if not own:
        return _checked(lambda: _append(text, freeze), [*before, freeze])
    n = max(own, key=lambda n: before[n].until)
    return _checked(lambda: _rewrite(text, n, before[n], freeze), [*before[:n], freeze, *before[n + 1 :]])


def lift(text: str | None, app: str) -> str:
    before = parse(text := EMPTY if text is None else text, PATH)

    def remove_all(text: str = text) -> str:
        for n in reversed([n for n, entry in enumerate(before) if entry.app == app]):
            text = _remove(text, n)
        return text

    return _checked(remove_all, [entry for entry in before if entry.app != app])


def diff(before: str | None, after: str, path: str = PATH) -> str:
    """As `git apply` takes it."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before or "", after))
    lines = unified_diff(old, new, "/dev/null" if before is None else f"a/{path}", f"b/{path}")
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def _checked(edit: Callable[[], str], expected: Sequence[Freeze]) -> str:
    with suppress(Refused, yaml.YAMLError, LookupError, ValueError):
        if parse(edited := edit()) == expected:
            return edited
    raise Refused(
        f"I cannot edit {PATH} without changing its other entries. Write each entry out in full, "
        "with no YAML anchors, or make this change by hand."
    )


def _append(text: str, freeze: Freeze) -> str:
    key, entries = _frozen(text)
    fields = [f"{name}: {value}" for name, value in _formatted(freeze).items()]
    on_lines = entries.start_mark.line < entries.end_mark.line
    if _is_flow(entries) and (entries.value or on_lines or _is_flow(_root(text))):
        return _append_in_brackets(text, entries, f"{{{', '.join(fields)}}}")
    if isinstance(entries, SequenceNode) and entries.value:
        dash = _dash(text, entries.value[-1])
        at, indent = _end(text, entries.value[-1]), dash - _line_start(text, dash)
    else:
        at, indent = len(text[: entries.start_mark.index].rstrip(" ")), key.start_mark.column + 2
        text = _splice(text, at, entries.end_mark.index, "")
    lines = [f"{' ' * indent}{'  ' if n else '- '}{field}" for n, field in enumerate(fields)]
    return _insert_lines(text, at, lines)


def _append_in_brackets(text: str, entries: Node, entry: str) -> str:
    """On a line of its own, unless the list ends on the line of its last entry."""
    last = entries.value[-1] if entries.value else None
    at = _end(text, last) if last else entries.start_mark.index + 1
    if _line_end(text, at) >= entries.end_mark.index:
        return _splice(text, at, at, f", {entry}" if last else entry)
    indent = " " * (last.start_mark.column if last else _frozen(text)[0].start_mark.column + 2)
    if comma := _COMMA.match(text, at):
        return _insert_lines(text, comma.start(1), [f"{indent}{entry},"])
    return _splice(_insert_lines(text, at, [indent + entry]), at, at, "," if last else "")


def _rewrite(text: str, n: int, old: Freeze, new: Freeze) -> str:
    for name in KEYS:
        if getattr(old, name) == getattr(new, name):
            continue
        entry, value = _frozen(text)[1].value[n], _formatted(new).get(name, '""')
        if field := _fields(entry, KEYS).get(name):
            start = field[1].start_mark.index
            text = _splice(
                text, start, _end(text, field[1]), f" {value}" if text[start - 1] == ":" else value
            )
        elif _is_flow(entry):
            at = entry.start_mark.index + 1
            text = _splice(text, at, at, f"{name}: {value}, ")
        else:
            text = _insert_lines(text, _end(text, entry), [f"{' ' * entry.start_mark.column}{name}: {value}"])
    return text


def _remove(text: str, n: int) -> str:
    key, entries = _frozen(text)
    entry = entries.value[n]
    if _is_flow(entries):
        return _remove_from_brackets(text, entries.value, n)
    text = _remove_lines(text, _dash(text, entry), _end(text, entry))
    colon = text.index(":", key.end_mark.index) + 1
    return _splice(text, colon, colon, " []") if len(entries.value) == 1 else text


def _remove_from_brackets(text: str, entries: Sequence[Node], n: int) -> str:
    """Only the entry and one comma go, so the comments around it stay."""
    start, end = entries[n].start_mark.index, _end(text, entries[n])
    if comma := _COMMA.match(text, end):
        text = _splice(text, *comma.span(1), "")
    elif n and (comma := _COMMA.match(text, _end(text, entries[n - 1]))):
        text = _splice(text, *comma.span(1), "")
        start, end = start - len(comma[1]), end - len(comma[1])
    if text[_line_start(text, start) : _line_end(text, end)].strip() == text[start:end]:
        return _remove_lines(text, start, end)
    return _splice(text, start, end, "")


def _remove_lines(text: str, start: int, end: int) -> str:
    above = text[: _line_start(text, start)].removesuffix("\n").removesuffix("\r")
    return above + text[_line_end(text, end) :]


def _formatted(freeze: Freeze) -> dict[str, str]:
    values = freeze.app, freeze.reason, freeze.until.isoformat(), freeze.proposed_by
    return {name: _scalar(value) for name, value in zip(KEYS, values, strict=True) if value}


def _scalar(value: str) -> str:
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]+", value) and yaml.safe_load(value) == value:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=2**30).strip()


@lru_cache(maxsize=1)
def _root(text: str) -> MappingNode:
    return yaml.compose(text, yaml.BaseLoader)  # type: ignore[return-value]


def _frozen(text: str) -> tuple[Node, Node]:
    return _fields(_root(text), ["frozen"])["frozen"]


def _fields(mapping: MappingNode, known: Sequence[str]) -> dict[str, tuple[Node, Node]]:
    return respell({key.value: (key, value) for key, value in mapping.value}, known)


def _is_flow(node: Node) -> bool:
    return bool(getattr(node, "flow_style", False))


def _end(text: str, node: Node) -> int:
    """The index after the node's last character. The parser's end mark would include comments below it."""
    if isinstance(node, MappingNode | SequenceNode) and not _is_flow(node):
        return _end(text, node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1])
    return len(text[: node.end_mark.index].rstrip())


def _dash(text: str, entry: Node) -> int:
    return max(match.end() - 1 for match in re.finditer(r"(?<![^\r\n]) *-", text[: entry.start_mark.index]))


def _line_start(text: str, at: int) -> int:
    return max(text.rfind(end, 0, at) for end in "\r\n") + 1


def _line_end(text: str, at: int) -> int:
    return at + len(re.split(r"[\r\n]", text[at:], maxsplit=1)[0])


def _newline(text: str) -> str:
    return next((end for end in ("\r\n", "\r") if end in text), "\n")


def _insert_lines(text: str, after: int, lines: Sequence[str]) -> str:
    at, newline = _line_end(text, after), _newline(text)
    return _splice(text, at, at, "".join(newline + line for line in lines))


def _splice(text: str, start: int, end: int, new: str) -> str:
    return text[:start] + new + text[end:]
