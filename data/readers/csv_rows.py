"""Rows of a table saved as text, whatever its separator and whatever titles stand above its header."""

import csv
import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import TextIO

from .row import MAX_RECORD_CHARACTERS, NOT_UTF8, LocalNumber, Row, is_utf8
from .set_aside import BadRecordError
from .values import plain_key

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 20
_LOCAL_NUMBER = re.compile(r"\s*-?(?:\d+,\d+|[1-9]\d{0,2}(?:[.\s]\d{3})+(?:,\d+)?)\s*")


def csv_rows(file: TextIO, head: str, expected: Collection[str]) -> Iterator[Row]:
    """`expected` holds the column names by which the header is known."""
    csv.field_size_limit(MAX_RECORD_CHARACTERS)
    lines = re.split(r"\r\n|\r|\n", head)[:_HEADER_WITHIN_LINES]
    skipped, separator = _find_header(lines, expected)
    # A cell's leading spaces are its own, unless the header shows that one follows every separator.
    padded = f"{separator} " in lines[skipped]
    reader = csv.reader(
        islice(file, skipped, None), delimiter=separator, strict=True, skipinitialspace=padded
    )
    header: list[str] = []
    while True:
        place = f"line {skipped + reader.line_num + 1}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            # Past a stray quote nobody can tell where records begin, so reading on would make some up.
            raise BadRecordError(
                f'{place}: broken quoting ({error}). Write a quote inside a cell as "".'
            ) from None
        if cells is None:
            return
        names = [cell.strip("\ufeff \t\xa0") for cell in cells]
        if not header:
            header = _checked_header(names, place)
        elif any(names) and names != header:  # Joined files repeat their header.
            yield _row([_cell(cell, separator) for cell in cells], header, place)


def _find_header(lines: list[str], expected: Collection[str]) -> tuple[int, str]:
    """The first line and separator that give the most expected names, or failing that several names."""
    wanted = set(map(plain_key, expected))

    def fit(choice: tuple[int, str]) -> tuple[int, bool, int, int]:
        number, separator = choice
        names = {plain_key(cell) for cell in next(csv.reader([lines[number]], delimiter=separator), [])} - {
            ""
        }
        return len(names & wanted) if len(names) > 1 else 0, len(names) > 1, -number, len(names)

    return max(((number, separator) for number in range(len(lines)) for separator in _SEPARATORS), key=fit)


def _checked_header(names: list[str], place: str) -> list[str]:
    seen: set[str] = set()
    for name in filter(None, names):
        if name.lower() in seen:
            raise BadRecordError(f'{place}: two columns are named "{name}". Rename one.')
        seen.add(name.lower())
    return names


def _cell(text: str, separator: str) -> str:
    if separator == ";" and _LOCAL_NUMBER.fullmatch(text):
        return LocalNumber(text)
    return text.replace("\r\n", "\n")


def _row(cells: list[str], header: list[str], place: str) -> Row:
    if not is_utf8("".join(cells)):
        return Row(place, {}, NOT_UTF8)
    if any(cell.strip() for cell in cells[len(header) :]):
        cause = f"{len(cells)} cells under {len(header)} headings. Quote text that holds the separator."
        return Row(place, {}, cause)
    return Row(place, {name: cell for name, cell in zip(header, cells, strict=False) if name})
