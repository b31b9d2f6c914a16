"""Mine, import, replay, audit and write."""

import math
import random
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from ...core.errors import VerdigrisError
from ...core.fields import DEFAULT_FIELDS, Fields
from ...core.progress import progress_bar
from ...core.records import CheckedInteraction, Pair, Question
from ...core.settings.pairs import PairSettings
from ..checks.checker import Checker
from .audit import Auditor, Candidate, Options
from .ledger import Ledger
from .mining import Mine
from .overlap import HeldOut
from .report import AuditReport

REPLAY_WEIGHT = 0.5


def build_pairs(
    checked: Iterable[CheckedInteraction],
    out: Path,
    *,
    checker: Checker,
    settings: PairSettings,
    fields: Fields = DEFAULT_FIELDS,
    imported: Iterable[Pair] = (),
    carried: Iterable[Pair] = (),
    replay: Iterable[Pair] = (),
    cold: bool = False,
    held_out: Iterable[Question] = (),
    rng: random.Random,
) -> AuditReport:
    """Write the audited pairs to `out`, whole or not at all. With none left, the file is empty.

    `carried` are earlier pairs that BLUE has not learnt, and `replay` those that it has. A `cold` GREEN
    starts from the base, so it gets all of the replay at full weight. Neither is added if nothing is new.
    """
    auditor = Auditor(checker, HeldOut(held_out), settings.max_characters)
    try:
        # An empty name makes a file in the temporary folder, which is gone even if the process is killed.
        with closing(sqlite3.connect("")) as database:
            database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -131072")
            mine, ledger = Mine(database, settings, fields), Ledger(database)
            mine.load(checked, rng)
            _admit(mine.mistakes(), auditor, ledger, "Auditing mined pairs")
            offers = ([Candidate(pair, supplied=True)] for pair in imported)
            _admit(offers, auditor, ledger, "Auditing imported pairs")
            new = ledger.kept
            _admit(mine.anchors(), auditor, ledger, "Adding anchors", math.ceil(settings.anchor_share * new))
            if new:
                anchored = ledger.kept
                _admit(_inherited(carried, "carried"), auditor, ledger, "Carrying on", settings.most_carried)
                if cold:
                    _admit(_inherited(replay, "relearnt"), auditor, ledger, "Adding all that was learnt")
                else:
                    most = math.ceil(settings.replay_share * (new + ledger.kept - anchored))
                    _admit(_replayed(replay, database, rng), auditor, ledger, "Adding replay", most)
            ledger.write(out)
            return AuditReport(
                **ledger.tallies(),
                verdicts=dict(mine.verdicts),
                unmatched=mine.unmatched,
                unused_corrections=mine.unused_corrections,
            )
    except sqlite3.OperationalError as error:
        raise VerdigrisError(
            f"scratch space: {error}. Point TMPDIR at a disk with room for the logs."
        ) from error


def _admit(
    offers: Iterable[Options], auditor: Auditor, ledger: Ledger, label: str, most: float = math.inf
) -> None:
    """Audit offers until they run out, or `most` of them are kept."""
    if not most:
        return
    enough = ledger.kept + most
    with progress_bar(label) as advance:
        for outcome in auditor.audit(offers):
            ledger.add(outcome)
            advance(1)
            if ledger.kept >= enough:
                return


def _inherited(pairs: Iterable[Pair], source: str) -> Iterator[Options]:
    return ([Candidate(pair.model_copy(update={"source": source}), supplied=True)] for pair in pairs)


def _replayed(pairs: Iterable[Pair], database: sqlite3.Connection, rng: random.Random) -> Iterator[Options]:
    """Earlier cycles' pairs in random order. One that was itself replayed keeps the weight it has."""
    database.execute("CREATE TABLE replay (draw REAL, record TEXT)")
    database.executemany(
        "INSERT INTO replay VALUES (?, ?)", ((rng.random(), pair.model_dump_json()) for pair in pairs)
    )
    for (record,) in database.execute("SELECT record FROM replay ORDER BY draw"):
        pair = Pair.model_validate_json(record)
        if pair.source != "replay":
            pair = pair.model_copy(update={"weight": pair.weight * REPLAY_WEIGHT, "source": "replay"})
        yield [Candidate(pair, supplied=True)]
