"""What a cycle takes over from earlier ones: where its GREEN starts, and whose pairs it sees again."""

import math
from collections.abc import Iterator, Sequence

from ..core.decisions import GateDecision
from ..core.files import read_record
from ..core.prompts import proposals, weights_of
from ..core.records import Pair, Record
from ..core.store import CycleRecord
from ..data.pairs.ledger import ALREADY_LEARNT
from ..data.readers.preferences import read_pairs
from .phases.phase import Cycle, CycleFiles


class Start(Record):
    """What a cycle keeps in `start.json`."""

    cold: bool = False
    """GREEN starts from the base although BLUE is an adapter."""
    learnt_from: tuple[int, ...] = ()
    """The promoted cycles whose pairs BLUE has learnt."""
    carried_from: int | None = None
    """The cycle whose pairs showed no harm, and too little gain to prove."""


def start_of(cycle: Cycle) -> Start:
    """As the pairs phase recorded it."""
    return read_record(cycle.files.start, Start) if cycle.files.start.exists() else Start()


def starts_cold(cycle: Cycle) -> bool:
    return start_of(cycle).cold


def is_cold_turn(trained_before: int, share: float) -> bool:
    """Of the first n cycles that train, floor(n x share) are cold, and evenly spaced."""
    before, after = (math.floor(round(count * share, 9)) for count in (trained_before, trained_before + 1))
    return after > before


def plan_start(cycle: Cycle) -> Start:
    """From the history alone, so that a resumed run agrees."""
    prompts = proposals(cycle.workspace.store)
    trained = [
        (old, files)
        for old, files in cycle.earlier()
        if old.outcome not in (None, "nothing_to_learn") and old.number not in prompts
    ]
    promoted = (old.number for old, files in trained if old.outcome == "promoted" and files.pairs.exists())
    turn = is_cold_turn(len(trained), cycle.workspace.settings.pairs.cold_share)
    return Start(
        cold=turn and cycle.blue.adapter_hash is not None,
        learnt_from=tuple(promoted),
        carried_from=next((old.number for old, _ in trained[:1] if _passes_on_its_pairs(old, cycle)), None),
    )


def _passes_on_its_pairs(old: CycleRecord, heir: Cycle) -> bool:
    last = Cycle(heir.workspace, old.number, old.blue)
    # A cold GREEN that loses to BLUE says nothing against the newest pairs.
    harmless = old.outcome == "inconclusive" or (
        old.outcome == "rejected" and (starts_cold(last) or _only_too_small(last.files))
    )
    return harmless and weights_of(old.blue) == weights_of(heir.blue) and last.files.pairs.exists()


def _only_too_small(files: CycleFiles) -> bool:
    criteria = read_record(files.decision, GateDecision).criteria if files.decision.exists() else ()
    failed = [criterion for criterion in criteria if criterion.status == "failed"]
    return [(criterion.name, criterion.figure > 0) for criterion in failed] == [("utility gain", True)]


def pairs_of(cycle: Cycle, numbers: Sequence[int]) -> Iterator[Pair]:
    """What those cycles added to their BLUE. Their replay is left out, so no pair gains from being old."""
    for number in numbers:
        path = CycleFiles(cycle.workspace.cycle_folder(number)).pairs
        if path.stat().st_size:
            pairs = read_pairs([path], fields=cycle.workspace.settings.fields)
            yield from (pair for pair in pairs if pair.source not in ALREADY_LEARNT)
