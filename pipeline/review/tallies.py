"""Counts over a cycle's large files. They hold no prompt or answer, so they may be cached."""

import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...core.cache import cached_folder
from ...core.hashing import digest
from ...core.records import Record
from .history import PastCycle

_WORTH_CACHING = 4_000_000
"""In bytes. A live rollout redraws its review often, and must not read a million lines each time."""
_SIDES = re.compile(r"chosen: (.*); rejected: (.*)", re.DOTALL)
_PLACE = re.compile(r"(.+?), (?:line|row) \d+")


class _Origin(Record):
    """Of a pair. Reading all of it takes ten times as long."""

    origin: str | None = None


def verdict_counts(past: PastCycle) -> dict[str, dict[str, int]]:
    """Answers by `status`, and contradictions by `kind`."""
    path = past.cycle.files.verdicts

    def tally() -> dict[str, dict[str, int]]:
        statuses, kinds = Counter[str](), Counter[str]()
        for item in past.verdicts():
            statuses[item.verdict.status] += 1
            if item.verdict.status == "contradiction":
                kinds[item.verdict.kind or "not recorded"] += 1
        return {"status": statuses, "kind": kinds}

    return _cached(path, tally) if past.has("check", path) else tally()


def origin_counts(past: PastCycle) -> dict[str, int]:
    """How many pairs draw on each log or pair file."""
    path = past.cycle.files.pairs

    def tally() -> dict[str, int]:
        pairs = past.lines("pairs", path, _Origin)
        return Counter(name for pair in pairs for name in _files(pair.origin or ""))

    return _cached(path, tally) if past.has("pairs", path) else {}


def _files(origin: str) -> set[str]:
    sides = both.groups() if (both := _SIDES.fullmatch(origin)) else (origin,)
    return set(map(_file, sides))


def _file(side: str) -> str:
    if place := _PLACE.match(side):
        return place[1]
    return (
        "the gateway's traffic"
        if side.startswith("gateway ")
        else "collected answers, and others named by id"
    )


def _cached(path: Path, tally: Callable[[], Any]) -> Any:
    stat = path.stat()
    if stat.st_size < _WORTH_CACHING:
        return tally()

    def make(folder: Path) -> None:
        folder.mkdir()
        (folder / "counts.json").write_text(json.dumps(tally()))

    key = digest(path.resolve(), stat.st_size, stat.st_mtime_ns)
    return json.loads((cached_folder("tallies", key, make=make) / "counts.json").read_text())
