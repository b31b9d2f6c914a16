"""What a phase is, and where a cycle keeps its files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...core.errors import VerdigrisError
from ...core.files import read_record
from ...core.records import ModelVersion
from ..workspace import Workspace


class CycleFiles:
    def __init__(self, folder: Path) -> None:
        self.answers = folder / "answers.jsonl"
        self.verdicts = folder / "verdicts.jsonl"
        self.pairs = folder / "pairs.jsonl"
        self.audit = folder / "audit.json"
        self.baseline = folder / "blue.jsonl"
        self.draft_adapter = folder / "adapter"
        self.green_version = folder / "green.json"
        self.green_results = folder / "green.jsonl"
        self.decision = folder / "decision.json"
        self.traffic = folder / "traffic.jsonl"
        self.rollout = folder / "rollout.jsonl"


@dataclass(frozen=True)
class Cycle:
    workspace: Workspace
    number: int
    blue: ModelVersion

    @property
    def files(self) -> CycleFiles:
        return CycleFiles(self.workspace.cycle_folder(self.number))

    @property
    def green(self) -> ModelVersion:
        return read_record(self.files.green_version, ModelVersion)


@dataclass(frozen=True)
class Phase:
    name: str
    needs: tuple[str, ...]
    """The phases whose outputs it reads."""
    inputs: Callable[[Cycle], object]
    """All else that its result depends on. It runs again when any of this changes."""
    run: Callable[[Cycle], list[Path]]
    """Does the work, and returns what it wrote."""
    verify: Callable[[Cycle], str]
    """Reads the outputs back, raises if they are not sound, and sums them up in a line."""


def require(sound: object, path: Path, fault: str) -> None:
    if not sound:
        raise VerdigrisError(f"{path}: {fault}, so the phase is not marked done. Run it again.")
