"""Why a cycle goes on to train: enough new pairs, or live utility that has stayed low."""

from pathlib import Path

from ...core.files import read_record, write_record
from ...core.hashing import digest
from ...core.records import Record, as_messages
from ...data.readers.preferences import read_pairs
from ..phases.baseline import BASELINE
from ..phases.pairs import PAIRS
from ..phases.phase import Cycle
from ..runner import is_current, is_intact, with_needs
from .drift import find_drift
from .drift_series import live_series

_NOT_NEW = ("replay", "anchor", "carried", "relearnt")


class Trigger(Record):
    """What a cycle keeps in `trigger.json`, from the moment that it is let go on to train."""

    reason: str
    time: float
    settings: str
    """Their digest. While it holds, the cycle keeps its pairs however the logs grow."""


def trigger_of(cycle: Cycle) -> Trigger | None:
    return read_record(_file(cycle), Trigger) if _file(cycle).exists() else None


def record_trigger(cycle: Cycle, reason: str) -> None:
    trigger = Trigger(reason=reason, time=cycle.workspace.store.clock(), settings=settings_digest(cycle))
    write_record(_file(cycle), trigger)


def settings_digest(cycle: Cycle) -> str:
    """Of those that the pairs depend on."""
    later = {"schedule", "tracking", "serve", "train", "gate", "rollout"}
    return digest(cycle.workspace.settings.model_dump(exclude=later))


def is_under_way(cycle: Cycle) -> bool:
    """From here its pairs must stay as they are, or an interrupted run could not be resumed."""
    phases = cycle.workspace.store.phases(cycle.number)
    return _file(cycle).exists() or not {"baseline", "train"}.isdisjoint(phases)


def keeps_its_pairs(cycle: Cycle) -> bool:
    """Logs grow between runs. New pairs would start the training again, and perhaps it would never end."""
    trigger = trigger_of(cycle)
    return (
        trigger is not None
        and trigger.settings == settings_digest(cycle)
        and is_current(cycle, BASELINE)
        and all(is_intact(cycle, phase) for phase in with_needs(PAIRS))
    )


def new_pairs(cycle: Cycle) -> int:
    """A pair is known by its mistake: as logs grow, the same one may be set against another right answer."""
    new = _mistakes(cycle, cycle.files.pairs, _NOT_NEW)
    for earlier in _trained_before(cycle):
        new -= _mistakes(cycle, earlier.files.pairs) if new else new
    return len(new)


def drift_reason(cycle: Cycle) -> str | None:
    """Answers from before the last training do not count again, or a failed cure would be tried for ever."""
    since = max((each.time for each in map(trigger_of, _trained_before(cycle)) if each), default=0)
    for field, delta, utilities, times in live_series(cycle.workspace, cycle.blue):
        is_own = cycle.workspace.field in ("general", field)
        if is_own and (drift := find_drift(utilities, delta, sum(time > since for time in times))):
            return (
                f"live utility in {field} has stayed more than {delta:.3f} under its baseline of "
                f"{drift.baseline:.3f} for {drift.window:,} interactions, at {drift.recent:.3f}"
            )
    return None


def _trained_before(cycle: Cycle) -> list[Cycle]:
    """A cycle that was left before its decision has used up no pairs."""
    return [
        Cycle(cycle.workspace, old.number, old.blue)
        for old in cycle.workspace.store.cycles()
        if old.number < cycle.number and old.outcome not in (None, "nothing_to_learn")
    ]


def _mistakes(cycle: Cycle, path: Path, left_out: tuple[str, ...] = ()) -> set[str]:
    if not (path.exists() and path.stat().st_size):
        return set()
    return {
        digest(as_messages(pair.prompt), as_messages(pair.rejected, "assistant"))
        for pair in read_pairs([path], fields=cycle.workspace.settings.fields)
        if pair.source not in left_out
    }


def _file(cycle: Cycle) -> Path:
    return cycle.workspace.cycle_folder(cycle.number) / "trigger.json"
