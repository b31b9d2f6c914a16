"""Rows of JSON Lines, of a JSON array, and of indented objects that follow one another. All are streamed."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any, TextIO

from pydantic_core import from_json

from .row import MAX_RECORD_CHARACTERS, NOT_UTF8, TOO_LARGE, Row, Values, is_utf8
from .set_aside import BadRecordError
from .values import objects_in, plain_key

_ARRAY = re.compile(r"\s*\[\s*(?:[{\]]|$)")
# An object left open on its first line, unless the next line starts a record: then the first is just damaged.
_INDENTED = re.compile(r'\s*\{(?:[^\n]*[,\[{:"\w])?[ \t]*\n\s*["}]|\s*\{[^\n]*\[[ \t]*\n\s*\{')
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")
_CHUNK = 1 << 20

# Files that wrap their records in one object, and the keys of that object which each record inherits.
_ENVELOPES = {
    "pairs": ("field",),
    "queries": ("field",),
    "per_query": ("field",),
    "results": (),
    "traces": (),
    "data": (),
    "records": (),
}
# An object with one of these is a record, whatever lists it holds.
_RECORD_KEYS = {"id", "prompt", "response", "chosen", "messages", "conversations", "request", "question"}


def json_rows(file: TextIO, head: str, their_keys: Collection[str] = ()) -> Iterator[Row]:
    head = head.replace("\r", "\n")
    records = _Document(file).records() if _ARRAY.match(head) or _INDENTED.match(head) else _lines(file)
    mapped = set(map(plain_key, their_keys))
    return (row for text, place in records for row in _parse(text, place, mapped))


def _lines(file: TextIO) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_CHARACTERS), ""), start=1):
        if len(line) == MAX_RECORD_CHARACTERS:
            raise BadRecordError(f"line {number}: {TOO_LARGE}")
        if text := line.lstrip("\ufeff").strip().removesuffix(","):
            yield text, f"line {number}"


def _parse(text: str, place: str, mapped: set[str]) -> list[Row]:
    if not is_utf8(text):
        return [Row(place, {}, NOT_UTF8)]
    try:
        value = from_json(text, cache_strings="keys")
    except ValueError as error:
        cause = str(error).replace(" at line 1 column", " at column")
        return [Row(place, {}, f"not valid JSON ({cause}). Repair the record or remove it.")]
    return _unwrap(value, place, mapped)


def _unwrap(value: Any, place: str, mapped: set[str]) -> list[Row]:
    if not isinstance(value, dict):
        return [Row(place, {}, 'not a JSON object. Write each record as {"key": value, ...}.')]
    key = next((key for key in _ENVELOPES if isinstance(value.get(key), list)), None)
    if key is None or _is_record(value, value[key], mapped):
        return [Row(place, value)]
    inherited = {name: value[name] for name in _ENVELOPES[key] if name in value}
    rows = (row for index, item in enumerate(value[key]) for row in _unwrap(item, f"{key}[{index}]", mapped))
    return [row._replace(values=inherited | row.values) if row.values else row for row in rows]


def _is_record(value: Values, items: list[Any], mapped: set[str]) -> bool:
    """A wrapper may share a mapped key, such as a date, with the records in it."""
    keys = set(map(plain_key, value))
    inner = (plain_key(key) for item in objects_in(items) for key in item)
    return bool(keys & _RECORD_KEYS or (keys & mapped).difference(inner))


class _Document:
    """Finds where each record ends, holding one record and one chunk of the file at a time."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self._line = 1

    def records(self) -> Iterator[tuple[str, str]]:
        in_array = False
        while character := self._next_character():
            if character == "[]"[in_array]:
                in_array = not in_array
                self._advance(self._at + 1)
            else:
                end = self._end_of_value()
                yield self._text[self._at : end], f"line {self._line}"
                self._advance(end)
        if in_array:
            raise BadRecordError(f'line {self._line}: the array has no closing "]". Was the file cut short?')

    def _next_character(self) -> str:
        while True:
            gap = _BETWEEN_VALUES.match(self._text, self._at)
            self._advance(gap.end() if gap else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _end_of_value(self) -> int:
        while True:
            try:
                return _DECODER.raw_decode(self._text, self._at)[1]
            except RecursionError:
                raise BadRecordError(f"line {self._line}: nested too deeply. Flatten the record.") from None
            except json.JSONDecodeError as error:
                line = self._line + self._text.count("\n", self._at, error.pos)
                cut_by_chunk = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if not (cut_by_chunk and self._read_more()):
                    raise BadRecordError(f"line {line}: not valid JSON ({error.msg}). Repair it.") from None

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        pending = self._text[self._at :]
        if len(pending) >= MAX_RECORD_CHARACTERS:
            raise BadRecordError(f"line {self._line}: {TOO_LARGE}")
        more = self._file.read(max(_CHUNK, len(pending)))  # Doubling keeps a long record's cost linear.
        self._text, self._at = pending + more, 0
        return bool(more)


# Only boundaries are wanted from it, so a fault inside one string or number spoils that record alone.
_DECODER = json.JSONDecoder(strict=False, parse_int=str)
