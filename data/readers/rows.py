"""Stream a file's rows, and turn them into records while bad ones are set aside."""

import gzip
import re
import shutil
import zlib
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import closing
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TypeVar

from ...core.errors import InputError
from ...core.records import Interaction, ItemResult, Pair
from .csv_rows import csv_rows
from .json_rows import json_rows
from .paths import format_suffix
from .row import Row, Values
from .secrets import redact_text
from .set_aside import BadRecordError, SetAside

T = TypeVar("T")

_OUR_KEYS = {*Interaction.model_fields, *Pair.model_fields, *ItemResult.model_fields, "question", "answer"}
_HOPELESS_AFTER = 10_000


def read_rows(path: Path, their_keys: Collection[str] = ()) -> Generator[Row]:
    """`their_keys` are the names that a column mapping expects, which help to find a header or a record."""
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            if not file.peek(4).startswith(b"PAR1"):
                yield from _text_rows(file, path, their_keys)
            elif file is raw:
                yield from _parquet_rows(raw, path)
            else:
                with TemporaryFile() as unzipped:  # Parquet is read from its end, which gzip cannot jump to.
                    shutil.copyfileobj(file, unzipped)
                    yield from _parquet_rows(unzipped, path)
    except BadRecordError as error:
        raise InputError(f"{path}, {error}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: damaged gzip data ({error}). Compress or copy it again.") from error
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror or error}). Check the path.") from error


def _text_rows(data: IO[bytes] | gzip.GzipFile, path: Path, their_keys: Collection[str]) -> Iterator[Row]:
    with TextIOWrapper(data, encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        head = file.read(1 << 16)
        file.seek(0)
        if "\0" in head[:8]:
            raise InputError(
                f"{path}: this is UTF-16 or a binary format. Save it as UTF-8 JSON or CSV, or as Parquet."
            )
        suffix = format_suffix(path)
        is_json = re.match(r'\s*(?:\[\s*)?\{\s*"', head) or (
            suffix not in (".csv", ".tsv")
            and (suffix in (".json", ".jsonl", ".ndjson") or re.search(r'^\{"', head, re.MULTILINE))
        )
        yield from (
            json_rows(file, head, their_keys) if is_json else csv_rows(file, head, {*_OUR_KEYS, *their_keys})
        )


def _parquet_rows(data: IO[bytes], path: Path) -> Iterator[Row]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(data, buffer_size=1 << 20, pre_buffer=False) as file:
            batches = (batch.to_pylist() for batch in file.iter_batches(batch_size=1024))
            for number, values in enumerate((values for batch in batches for values in batch), start=1):
                yield Row(f"row {number}", values)
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise InputError(f"{path}: damaged Parquet file ({error}). Export or copy it again.") from error


def first_values(path: Path, their_keys: Collection[str] = ()) -> list[Values]:
    """The first few records, which tell what kind of file this is."""
    with closing(read_rows(path, their_keys)) as rows:
        return [row.values for row in islice(rows, 20)]


Convert = Callable[[Values, str, int], Iterable[T]]
"""Takes a row's values, its place and its number in the file. Raises `BadRecordError`."""


def convert_rows(
    path: Path, rows: Iterable[Row], convert: Convert[T], set_aside: SetAside | None, max_bad_share: float = 0
) -> Iterator[T]:
    """With no `set_aside`, the first bad record is an error."""
    number = bad = 0
    first_fault = ""
    for number, row in enumerate(rows, start=1):
        place = f"{path}, {row.place}"
        try:
            if row.damage:
                raise BadRecordError(row.damage)
            records = list(convert(row.values, place, number))
        except BadRecordError as error:
            cause = redact_text(str(error))[0]
            if set_aside is None:
                raise InputError(f"{place}: {cause}") from None
            set_aside.add(path, place, cause)
            bad += 1
            first_fault = first_fault or f"{place}: {cause}"
            if bad == number == _HOPELESS_AFTER:
                break
        else:
            yield from records
    if bad > max_bad_share * number:
        raise InputError(
            f"{first_fault} {bad:,} of the {number:,} records read from this file are unreadable."
        )
