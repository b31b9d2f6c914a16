"""A model's answers to tasks, and the per-item results that the gate reads."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from ..core.hashing import digest
from ..core.progress import notice, progress_bar
from ..core.records import Interaction, ItemResult, Reply, Task, Verdict
from ..core.settings.root import Settings
from ..data.checks.checker import Checker
from ..data.suites.suites import Exam
from ..inference.adapter_files import read_lineage, require_adapter
from ..promotion.evaluation import fit_confidence, item_results

if TYPE_CHECKING:
    from ..inference.model import LocalModel

Asker = Callable[[list[Task]], list[Reply]]


def ask_local(
    model: "LocalModel",
    settings: Settings,
    tasks: Sequence[Task],
    label: str | None,
    temperature: float = 0.0,
) -> list[Reply]:
    """With no label there is no progress bar."""
    from ..inference.generation import generate

    if label is None:
        return generate(model, tasks, settings.decoding)
    seed = int(digest(settings.seed, label)[:8], 16)  # Each round of sampling has a label of its own.
    with progress_bar(label, len(tasks)) as advance:
        return generate(model, tasks, settings.decoding, temperature=temperature, seed=seed, advance=advance)


def local_asker(settings: Settings, adapter: Path | None) -> Asker:
    """With no base in the settings, the adapter's own is taken."""
    from ..inference.quantize import base_checkpoint

    wanted = settings.model
    if adapter:
        require_adapter(adapter)
        if "base" not in wanted.model_fields_set and (lineage := read_lineage(adapter)):
            wanted = wanted.model_copy(update={"base": lineage.base, "quantize": False})
    checkpoint = base_checkpoint(wanted)
    notice(f"Loading {checkpoint.name}.")
    from ..inference.model import LocalModel

    model = LocalModel(checkpoint, wanted)
    model.use(adapter)
    return lambda tasks: ask_local(model, settings, tasks, "Evaluating")


def remote_asker(url: str, settings: Settings) -> Asker:
    from ..inference.endpoint import Endpoint

    endpoint = Endpoint(url, settings.model.base, settings.endpoint)

    def ask(tasks: list[Task]) -> list[Reply]:
        with progress_bar("Evaluating", len(tasks)) as advance:
            return endpoint.answer(tasks, settings.decoding, advance)

    return ask


def accuracy_summary(results: Sequence[ItemResult]) -> str:
    return f"{fmean(result.correct for result in results):.1%} of {len(results):,} items right"


def _judge(tasks: Sequence[Task], replies: Sequence[Reply], checker: Checker) -> list[Verdict]:
    interactions = map(Interaction.of, tasks, replies)
    return [checked.verdict for checked in checker.check_all(interactions, evaluation=True)]


def evaluate(ask: Asker, exam: Exam, checker: Checker) -> list[ItemResult]:
    """Confidence is fitted on the development split, and so never sees a verdict that it is scored on."""
    development, judged = exam
    replies = ask(development + judged)
    verdicts = _judge(development + judged, replies, checker)
    cut = len(development)
    return item_results(judged, replies[cut:], verdicts[cut:], fit_confidence(replies[:cut], verdicts[:cut]))
