"""The parts that a workspace's phases share: suites, checks and the model. Each loads when first used."""

import gc
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from ..core.errors import InputError
from ..core.hashing import digest
from ..core.progress import notice
from ..core.records import ModelVersion, Question, Reply, Task
from ..core.settings.root import Settings
from ..inference.precision import resolved_precision
from .workspace_folder import WorkspaceFolder

if TYPE_CHECKING:
    from ..data.checks.checker import Checker
    from ..data.suites.suites import Suites
    from ..inference.checkpoint import Checkpoint
    from ..inference.model import LocalModel
    from .unattended.meter import Meter

_Asked = TypeVar("_Asked", bound=Question)


class Workspace(WorkspaceFolder):
    def __init__(self, settings: Settings, field: str = "general") -> None:
        """With a specialist's `field`, its store, suites and logs are that field's alone."""
        super().__init__(settings, field)
        self.meter: Meter | None = None
        """Set while a cycle runs under the daily budgets."""

    @cached_property
    def suites(self) -> "Suites":
        from ..data.suites.suites import Suites

        return Suites(self.settings, field=self.field)

    @cached_property
    def checker(self) -> "Checker":
        from ..data.checks.checker import Checker

        return Checker(self.settings.checks, self.settings.fields, self.store.engine)

    @cached_property
    def checkpoint(self) -> "Checkpoint":
        from ..inference.quantize import base_checkpoint

        return base_checkpoint(self.settings.model)

    @cached_property
    def model(self) -> "LocalModel":
        notice(f"Loading {self.checkpoint.name}.")
        from ..inference.model import LocalModel

        return LocalModel(self.checkpoint, self.settings.model)

    @cached_property
    def precision(self) -> str:
        """As resolved here: "auto" means another format on another machine."""
        return resolved_precision(self.settings.model)

    @property
    def decoding(self) -> str:
        """The settings that can change an answer."""
        decoding = f"max_new_tokens={self.settings.decoding.max_new_tokens}, {self.precision}"
        core = self.settings.agent.prompt.core
        return f"{decoding}, core={digest(core)[:8]}" if core else decoding

    def release_model(self) -> None:
        """Make room for another model or process. It loads again when it is next used."""
        if vars(self).pop("model", None):
            import torch

            gc.collect()
            torch.cuda.empty_cache()

    @contextmanager
    def exclusive(self) -> Generator[None]:
        """Hold the workspace for one cycle."""
        with self.locked(), self.checker:
            yield

    def own(self, records: Iterable[_Asked]) -> Iterator[_Asked]:
        """Those of its field. The general model learns from every field."""
        return (each for each in records if self.store.field in ("general", each.field))

    def blue(self) -> ModelVersion:
        serving = self.store.serving()
        if serving and serving.version.base_hash != self.checkpoint.hash:
            raise InputError(
                f"model.base: {self.checkpoint.name} is not the base that BLUE ({serving.version.name}) was "
                "trained on. Restore the setting, or give the new base a workspace of its own."
            )
        return serving.version if serving else ModelVersion(base_hash=self.checkpoint.hash)

    def ask(
        self, version: ModelVersion, tasks: Sequence[Task], label: str | None, temperature: float = 0.0
    ) -> list[Reply]:
        from ..serving.agent.prompt import prompted
        from .answering import ask_local

        if not tasks:
            return []
        adapter = self.verified_adapter(version)
        tasks = [prompted(task, version, self.settings.agent.prompt.core) for task in tasks]

        def answer(some: Sequence[Task]) -> list[Reply]:
            self.model.use(adapter)
            return ask_local(self.model, self.settings, some, label, temperature)

        return self.meter.ask(answer, tasks, version, label, temperature) if self.meter else answer(tasks)
