"""JSON Lines, one JSON object, or a JSON list of objects."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from core.common.errors import Refused

MAX_BYTES = 256 * 2**20
_CHUNK = 2**20
_LONGEST_TOKEN = 16  # such as -Infinity, or a pair of \u escapes
_START = re.compile(r"\S")
_decode = json.JSONDecoder().raw_decode


def read_records(data: bytes, source: str, limit: int = MAX_BYTES) -> Iterator[tuple[str, dict[str, Any]]]:
    if len(data) > limit:
        raise Refused(f"{source} is over the limit of {limit // 2**20} MiB. Split it up.")
    return stream_records(io.BytesIO(data), source)


def stream_records(file: BinaryIO, source: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields (place, object), with a place such as "deploys.jsonl, line 3". Refuses a bad object."""
    reader = _Reader(file, source)
    while start := reader.peek():
        where = reader.where()
        if start != "[":
            yield where, reader.record(where)
            continue
        reader.take("[")
        number = 0
        while not reader.take("]"):
            if number and not reader.take(","):
                raise Refused(
                    f"{reader.where()}: this is not JSON. Expecting ',' or ']' after item {number}."
                )
            number += 1
            item = f"{where}, item {number}"
            reader.peek()
            yield item, reader.record(item)


class _Reader:
    """Holds only the text that has not been parsed yet."""

    def __init__(self, file: BinaryIO, source: str) -> None:
        self._file, self._source = file, source
        self._text, self._position = "", 0
        self._line, self._column = 1, 0  # of that position
        head = file.read(4)
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(head))()
        self._append(head)

    def where(self) -> str:
        return f"{self._source}, line {self._line}"

    def peek(self) -> str:
        """Skip spaces, and give the next character. It is empty at the end of the file."""
        while not (start := _START.search(self._text, self._position)):
            self._advance(len(self._text))
            if not self._read_more():
                return ""
        self._advance(start.start())
        return start[0]

    def take(self, character: str) -> bool:
        if is_next := self.peek() == character:
            self._advance(self._position + 1)
        return is_next

    def record(self, where: str) -> dict[str, Any]:
        """The object that starts where `peek` has stopped."""
        while True:
            try:
                value, end = _decode(self._text, self._position)
                break
            except json.JSONDecodeError as error:
                parsed = error.pos - self._position
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_TOKEN
                if not (is_cut and self._read_more()):
                    self._advance(self._position + parsed)
                    fault = f"{error.msg.removesuffix(' at')} at line {self._line}, column {self._column + 1}"
                    raise Refused(f"{where}: this is not JSON. {fault}.") from None
            except (RecursionError, ValueError):
                raise Refused(f"{where}: it is nested too deeply, or a number is too long.") from None
        if not isinstance(value, dict):
            raise Refused(f"{where}: expected a JSON object, in braces.")
        self._advance(end)
        return value

    def _advance(self, end: int) -> None:
        if newlines := self._text.count("\n", self._position, end):
            self._line += newlines
            self._column = end - self._text.rindex("\n", self._position, end) - 1
        else:
            self._column += end - self._position
        self._position = end

    def _read_more(self) -> bool:
        held = len(self._text) - self._position
        if held > MAX_BYTES:
            raise Refused(f"{self.where()}: one object is over the limit of {MAX_BYTES // 2**20} MiB.")
        # A long object is parsed from its start at each try, so each try gets much more of it.
        data = self._file.read(max(_CHUNK, min(7 * held, MAX_BYTES + 1 - held)))
        self._append(data)
        return bool(data)

    def _append(self, data: bytes) -> None:
        held = self._text[self._position :]
        try:
            self._text, self._position = held + self._decoder.decode(data, final=not data), 0
        except UnicodeDecodeError as error:
            line = self._line + held.count("\n") + error.object.count(b"\n", 0, error.start)
            raise Refused(f"{self._source}, line {line}: this is not UTF-8 text. Save it as UTF-8.") from None
