"""What a phase is, and where a cycle keeps its files."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import VerdigrisError
from ...core.files import read_record, read_records
from ...core.hashing import digest
from ...core.records import ItemResult, ModelVersion, Record
from ...core.settings.root import Settings
from ...core.store import CycleRecord, Outcome
from ..workspace import Workspace

if TYPE_CHECKING:
    from ...data.suites.suites import Exam


class CycleFiles:
    def __init__(self, folder: Path) -> None:
        self.answers = folder / "answers.jsonl"
        self.subjects = folder / "subjects.json"
        self.verdicts = folder / "verdicts.jsonl"
        self.pairs = folder / "pairs.jsonl"
        self.audit = folder / "audit.json"
        self.start = folder / "start.json"
        self.exam = folder / "exam.json"
        self.baseline = folder / "blue.jsonl"
        self.draft_adapter = folder / "adapter"
        self.green_version = folder / "green.json"
        self.green_results = folder / "green.jsonl"
        self.decision = folder / "decision.json"
        self.traffic = folder / "traffic.jsonl"
        self.rollout = folder / "rollout.jsonl"


class DrawnProblems(Record):
    """Those of a cycle's exam. Logs grow while a cycle is under way, and its baseline must not move."""

    settings: str
    problems: list[str]

    @staticmethod
    def settings_of(settings: Settings) -> str:
        return digest(settings.suites, settings.logs, settings.seed)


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

    @property
    def outcome(self) -> Outcome | None:
        """As the store has it now: the gateway and operators write it too."""
        return next(each.outcome for each in self.workspace.store.cycles() if each.number == self.number)

    def earlier(self) -> list[tuple[CycleRecord, CycleFiles]]:
        """The cycles before this one, latest first. Users may have deleted their files."""
        records = reversed(self.workspace.store.cycles())
        folder = self.workspace.cycle_folder
        return [(old, CycleFiles(folder(old.number))) for old in records if old.number < self.number]

    @cached_property
    def exam(self) -> "Exam":
        """On the problems that earlier gates saw least, and once its baseline is frozen on the same ones."""
        uses = Counter(problem for _, files in self.earlier() for problem in _problems_in(files.baseline))
        frozen = dict.fromkeys(_problems_in(self.files.baseline), -1)
        drawn = read_record(self.files.exam, DrawnProblems) if frozen and self.files.exam.exists() else None
        holds = drawn is not None and drawn.settings == DrawnProblems.settings_of(self.workspace.settings)
        return self.workspace.suites.exam(
            {**uses, **frozen}, set(drawn.problems) if drawn and holds else None
        )


def _problems_in(results: Path) -> set[str]:
    return (
        {item.problem or item.id for item in read_records(results, ItemResult)} if results.exists() else set()
    )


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
