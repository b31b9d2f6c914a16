"""The audit's outcomes: kept pairs on disk, where repeats are found, and the reasons for the rest."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...core.records import Pair, as_messages
from .audit import Candidate, dropped
from .pair_file import is_plain, write_pairs
from .report import DroppedPair, DropReason, LengthBias
from .sides import flat, prompt_key, short_hash

ALREADY_LEARNT = ("replay", "relearnt")
"""The sources of pairs that BLUE was trained on."""
_LISTED_PER_REASON = 1000
_TABLE = """CREATE TABLE pairs (
    key BLOB UNIQUE, chosen_sorts_first INT, standing INT, field TEXT, source TEXT, weight REAL,
    chosen_size INT, rejected_size INT, unjudged INT, plain INT, with_tools INT, shape TEXT, record TEXT)"""
_INSERT = """INSERT OR IGNORE INTO pairs VALUES (
    :key, :chosen_sorts_first, 1, :field, :source, :weight,
    :chosen_size, :rejected_size, :unjudged, :plain, :with_tools, :shape, :record)"""


class Ledger:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._database.execute(_TABLE)
        self.kept = 0
        self._dropped_by_reason: Counter[DropReason] = Counter()
        self._dropped_pairs: list[DroppedPair] = []
        self._redactions: Counter[str] = Counter()

    def add(self, outcome: Candidate | DroppedPair) -> None:
        if isinstance(outcome, DroppedPair):
            self._dropped_by_reason[outcome.reason] += 1
            if self._dropped_by_reason[outcome.reason] <= _LISTED_PER_REASON:
                self._dropped_pairs.append(outcome)
            return
        pair = outcome.pair
        chosen, rejected = flat(pair.chosen), flat(pair.rejected)
        key = short_hash(prompt_key(pair).hex(), *sorted((chosen, rejected)))
        row = {
            "key": key,
            "chosen_sorts_first": chosen < rejected,
            "field": pair.field,
            "source": pair.source,
            "weight": pair.weight,
            "chosen_size": len(chosen),
            "rejected_size": len(rejected),
            "unjudged": "unknown" in (outcome.chosen, outcome.rejected),
            "plain": is_plain(pair),
            "with_tools": bool(pair.tools),
            "shape": _shape(pair),
            "record": pair.model_dump_json(exclude_defaults=True),
        }
        if self._database.execute(_INSERT, row).rowcount:
            self.kept += 1
            self._redactions.update(outcome.redactions)
        else:
            self._add_repeat(pair, key, chosen < rejected)

    def _add_repeat(self, pair: Pair, key: bytes, chosen_sorts_first: bool) -> None:
        query = "SELECT chosen_sorts_first, standing, unjudged, record FROM pairs WHERE key = ?"
        same_order, standing, unjudged, record = self._database.execute(query, (key,)).fetchone()
        first = Pair.model_validate_json(record)
        agrees = standing and same_order == chosen_sorts_first
        self.add(
            dropped(pair, "duplicate" if agrees else "conflicting", f"see {first.origin or first.source}")
        )
        # Nothing tells which of two opposite preferences is right, unless checks back one or one is older.
        if standing and not agrees and unjudged and pair.source not in ("carried", *ALREADY_LEARNT):
            self._database.execute("UPDATE pairs SET standing = 0 WHERE key = ?", (key,))
            self.kept -= 1
            self.add(dropped(first, "conflicting", f"see {pair.origin or pair.source}"))

    def write(self, path: Path) -> None:
        [(plain, with_tools)] = self._select("MIN(plain), MAX(with_tools)")
        write_pairs(path, self._pairs(), plain=bool(plain), with_tools=bool(with_tools))

    def _pairs(self) -> Iterator[Pair]:
        """In order of arrival, but the first of each shape leads: `datasets` infers types from the top."""
        leaders = "rowid IN (SELECT MIN(rowid) FROM pairs WHERE standing GROUP BY shape)"
        for condition in (leaders, f"NOT {leaders}"):
            for (record,) in self._select("record", f"AND {condition} ORDER BY rowid"):
                yield Pair.model_validate_json(record)

    def tallies(self) -> dict[str, Any]:
        """This ledger's part of an `AuditReport`."""
        longer = "AVG((chosen_size > rejected_size) + (chosen_size = rejected_size) / 2.0)"
        [(chosen, rejected, share, unjudged)] = self._select(
            f"AVG(chosen_size), AVG(rejected_size), {longer}, TOTAL(unjudged)"
        )
        by_field = list(self._select("field, COUNT(*), TOTAL(weight)", "GROUP BY field ORDER BY 2 DESC, 1"))
        lengths = {"chosen_characters": chosen, "rejected_characters": rejected, "chosen_longer_share": share}
        return {
            "kept": self.kept,
            "dropped_by_reason": dict(self._dropped_by_reason.most_common()),
            "by_source": dict(self._select("source, COUNT(*)", "GROUP BY source ORDER BY 2 DESC, 1")),
            "by_field": {field: count for field, count, _ in by_field},
            "weight_by_field": {field: weight for field, _, weight in by_field},
            "length_bias": LengthBias(**lengths) if self.kept else LengthBias(),
            "redactions": dict(self._redactions),
            "unjudged": int(unjudged),
            "dropped_pairs": self._dropped_pairs,
        }

    def _select(self, columns: str, rest: str = "") -> sqlite3.Cursor:
        return self._database.execute(f"SELECT {columns} FROM pairs WHERE standing {rest}")


def _shape(pair: Pair) -> str:
    """The keys that this pair's messages have beyond `role` and `content`, column by column."""
    columns = (as_messages(text) for text in (pair.prompt, pair.chosen, pair.rejected))
    return str(
        [
            sorted({key for message in messages for key in message} - {"role", "content"})
            for messages in columns
        ]
    )
