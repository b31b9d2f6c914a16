"""The cycles of a workspace, as far as a review needs them. Any of their files may have been deleted."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel
from sqlalchemy import select

from ...core.decisions import GateDecision, RolloutState
from ...core.errors import InputError
from ...core.files import read_record, read_records
from ...core.progress import notice
from ...core.records import CheckedInteraction, ItemResult, ModelVersion, Pair
from ...core.store import CycleRecord, PhaseRecord, Store
from ...core.tables.cycles import cycles
from ...data.pairs.report import AuditReport
from ...data.readers.preferences import read_pairs
from ...inference.adapter_files import MANIFEST, REPORT, Lineage
from ...training.report import TrainingReport
from ..calibration.gate import as_judged
from ..evolution.prompt_cycle import is_prompt_cycle
from ..heritage import starts_cold
from ..phases.phase import Cycle
from ..phases.rollout import rollout_states
from ..workspace import Workspace

R = TypeVar("R", bound=BaseModel)


@dataclass(frozen=True)
class PastCycle:
    """Each part is read once, and only if its phase is verified: a reopened phase leaves old files behind."""

    workspace: Workspace
    store: Store
    """That of the field whose line of versions the cycle belongs to."""
    record: CycleRecord

    @property
    def number(self) -> int:
        return self.record.number

    @property
    def blue(self) -> ModelVersion:
        return self.record.blue

    @cached_property
    def cycle(self) -> Cycle:
        return Cycle(self.workspace, self.number, self.blue)

    @cached_property
    def phases(self) -> dict[str, PhaseRecord]:
        return self.store.phases(self.number)

    @property
    def outcome(self) -> str:
        waits = "pairs" in self.phases and "train" not in self.phases
        return self.record.outcome or ("waiting" if waits else "unfinished")

    @cached_property
    def audit(self) -> AuditReport | None:
        return self.read("pairs", self.cycle.files.audit, AuditReport)

    @cached_property
    def green(self) -> ModelVersion | None:
        if known := self.read(
            "train" if "train" in self.phases else "gate", self.cycle.files.green_version, ModelVersion
        ):
            return known
        # The store still knows a version that has served.
        deployments = self.store.deployments() if self.record.outcome in ("promoted", "rolled_back") else []
        return next((each.version for each in deployments if each.cycle == self.number), None)

    @cached_property
    def lineage(self) -> Lineage | None:
        return self._beside_adapter(MANIFEST, Lineage)

    @property
    def from_base(self) -> bool:
        """Whether GREEN's training started from the base, and not from an adapter of BLUE's."""
        if self.lineage:
            return self.lineage.reference_adapter_hash is None
        return not is_prompt_cycle(self.cycle) and (self.blue.adapter_hash is None or starts_cold(self.cycle))

    @cached_property
    def training(self) -> TrainingReport | None:
        return self._beside_adapter(REPORT, TrainingReport)

    @cached_property
    def decision(self) -> GateDecision | None:
        return self.read("gate", self.cycle.files.decision, GateDecision)

    @cached_property
    def rollout(self) -> list[RolloutState]:
        passed = self.decision and self.decision.decision == "promote"
        began = "rollout" in self.phases or (passed and self.record.outcome)
        return rollout_states(self.cycle) if began else []

    def results(self) -> list[tuple[ItemResult, ItemResult]]:
        """BLUE's and GREEN's, for each item that both files still hold."""
        files = self.cycle.files
        sides = ("baseline", files.baseline), ("gate", files.green_results)
        blue, others = (list(self.lines(phase, path, ItemResult)) for phase, path in sides)
        blue, others = as_judged(files, (blue, others))
        green = {item.id: item for item in others}
        return [(item, green[item.id]) for item in blue if item.id in green]

    def verdicts(self) -> Iterator[CheckedInteraction]:
        return self.lines("check", self.cycle.files.verdicts, CheckedInteraction)

    def pairs(self) -> Iterator[Pair]:
        path = self.cycle.files.pairs
        if self.has("pairs", path) and path.stat().st_size:
            yield from read_pairs([path], fields=self.workspace.settings.fields)

    def has(self, phase: str, path: Path) -> bool:
        return phase in self.phases and path.exists()

    def read(self, phase: str, path: Path, kind: type[R]) -> R | None:
        try:
            return read_record(path, kind) if self.has(phase, path) else None
        except InputError as error:  # One old file must not take the trend from every later cycle.
            notice(f"Left out of the review: {error}")
            return None

    def lines(self, phase: str, path: Path, kind: type[R]) -> Iterator[R]:
        if self.has(phase, path):
            yield from read_records(path, kind)

    def _beside_adapter(self, name: str, kind: type[R]) -> R | None:
        return self.green and self.read("train", self.workspace.adapter_folder(self.green) / name, kind)


def require_cycles(workspace: Workspace) -> None:
    if not (workspace.exists and workspace.store.rows(select(cycles.c.number).limit(1))):
        raise InputError(
            f"no cycle has run in {workspace.root}. Run one, or name its settings with --config."
        )


def histories(workspace: Workspace) -> list[list[PastCycle]]:
    """The cycles of each field that has had any, oldest first."""
    rows = workspace.store.rows(select(cycles.c.field).distinct().order_by(cycles.c.field))
    stores = (workspace.store.of_field(row["field"]) for row in rows)
    return [[PastCycle(workspace, store, record) for record in store.cycles()] for store in stores]
