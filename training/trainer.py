"""Training GREEN: from pairs and BLUE to a verified PEFT adapter folder."""

import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import torch
from peft import LoraConfig
from safetensors.torch import load_file

from ..core.errors import InputError, VerdigrisError
from ..core.files import staged, write_record
from ..core.hashing import digest
from ..core.progress import notice, progress_bar
from ..core.records import Pair
from ..core.settings.models import TrainSettings
from ..inference.adapter_files import MANIFEST, REPORT, WEIGHTS, Lineage, adapter_hash, require_replaceable
from ..inference.model import LocalModel
from .devices import Devices
from .examples import Example, encode_pairs, split_development
from .reference import Scores, reference_scores
from .report import StepFigures, TrainingReport
from .resume import Progress, ResumeFile, whole
from .scorer import Scorer
from .stepper import Stepper

_GREEN = "in_training"


def train(
    model: LocalModel,
    pairs: Sequence[Pair],
    out: Path,
    settings: TrainSettings,
    *,
    blue: Path | None = None,
    seed: int = 0,
    clock: Callable[[], float] = time.monotonic,
) -> TrainingReport:
    """GREEN starts as a copy of `blue`, which is also the reference. None is the bare base."""
    require_replaceable(out)
    examples, dropped = encode_pairs(pairs, model.chat, min(settings.max_length, model.context_length))
    reasons = "; ".join(f"{count} because {reason}" for reason, count in dropped.items())
    if not examples:
        raise InputError(f"no pair is left to train on{f' (dropped {reasons})' if dropped else ''}.")
    if dropped:
        notice(f"Dropped {dropped.total()} of {len(pairs)} pairs: {reasons}.")
    share = settings.development_share if settings.epochs > 1 else 0
    training, development = split_development(examples, share, seed)
    lineage = Lineage(
        base=model.checkpoint.name,
        base_hash=model.checkpoint.hash,
        reference_adapter_hash=blue and adapter_hash(blue),
        pairs_digest=digest([(example.key, example.weight) for example in examples]),
        pairs=len(examples),
        seed=seed,
        settings=settings,
    )

    devices = Devices(model.settings)
    model.prepacking.drop()
    torch.cuda.empty_cache()  # GREEN's weights would settle in generation's cached blocks, and pin them.
    start_green(model, settings, blue, seed)
    try:
        progress = _fit(model, training, development, lineage, devices, _resume_path(out), clock)
        report = TrainingReport(
            pairs=len(training),
            development_pairs=len(development),
            dropped=dropped,
            steps=tuple(StepFigures(**figures) for figures in progress.steps),
            development_losses=tuple(progress.development_losses),
            kept_epoch=_best_epoch(progress) if development else settings.epochs,
        )
        if devices.rank == 0:
            _save(model, progress, lineage, report, out)
        devices.from_first(None)
    finally:
        model.adapters.remove(_GREEN)
    return report


def start_green(model: LocalModel, settings: TrainSettings, blue: Path | None, seed: int) -> str:
    """Add a trainable adapter that answers exactly as BLUE does, and return its name."""
    if blue:
        model.load_adapter(_GREEN, blue)
        shape = model.network.peft_config[_GREEN]
        if (shape.r, shape.lora_alpha) != (settings.rank, settings.alpha):
            notice(
                f"GREEN goes on from BLUE, so it keeps BLUE's rank {shape.r} and alpha {shape.lora_alpha}."
            )
    else:
        torch.manual_seed(seed)
        shape = LoraConfig(
            r=settings.rank, lora_alpha=settings.alpha, target_modules="all-linear", task_type="CAUSAL_LM"
        )
        model.adapters.add(_GREEN, shape)
    for parameter in model.adapters.parameters(_GREEN).values():
        parameter.requires_grad_(True)
    return _GREEN


def _fit(
    model: LocalModel,
    training: list[Example],
    development: list[Example],
    lineage: Lineage,
    devices: Devices,
    resume_path: Path,
    clock: Callable[[], float],
) -> Progress:
    settings = lineage.settings
    stepper = Stepper(Scorer(model, settings.micro_batch_tokens), settings, devices)
    numerics = (str(model.network.dtype), model.device.type)

    # GREEN still equals BLUE here, before any saved weights are restored.
    reference_key = digest(lineage.base_hash, lineage.reference_adapter_hash, numerics)
    with progress_bar("Scoring pairs with BLUE", lineage.pairs) as advance:
        reference = reference_scores(
            [*training, *development],
            reference_key,
            lambda missing: stepper.score(missing, advance),
            devices,
        )

    how_it_runs = {"settings": settings.HOW_IT_RUNS}
    run_key = digest(lineage.model_dump(exclude=how_it_runs), numerics)
    resume = ResumeFile(resume_path, run_key, stepper, devices)
    progress = resume.restore()
    batches = _batches(training, settings, lineage.seed)
    if progress.steps:
        notice(f"Resuming at step {len(progress.steps) + 1} of {len(batches)}.")
    mean_weight = fmean(example.weight for example in training)
    saved_at = clock()
    with progress_bar("Training GREEN", len(batches)) as advance:
        advance(len(progress.steps))
        while (step := len(progress.steps)) < len(batches) and not _out_of_patience(progress, settings):
            loss, dpo, nll, margin = stepper.backward(batches[step], reference, mean_weight)
            stepper.update(rate := learning_rate(step, len(batches), settings))
            progress.steps.append(
                {"loss": loss, "dpo": dpo, "nll": nll, "margin": margin, "learning_rate": rate}
            )
            if development and (step + 1) % (len(batches) // settings.epochs) == 0:
                progress.development_losses.append(_development_loss(stepper, development, reference))
                if _best_epoch(progress) == len(progress.development_losses):
                    progress.best_weights = whole(stepper.parameters)
            if devices.any(clock() - saved_at >= settings.checkpoint_seconds):
                resume.save(progress)
                saved_at = clock()
            advance(1)
    progress.best_weights = progress.best_weights or whole(stepper.parameters)
    return progress


def _batches(examples: list[Example], settings: TrainSettings, seed: int) -> list[list[Example]]:
    shuffler = random.Random(seed)
    epochs = (shuffler.sample(examples, len(examples)) for _ in range(settings.epochs))
    starts = range(0, len(examples), settings.batch_size)
    return [epoch[start : start + settings.batch_size] for epoch in epochs for start in starts]


def learning_rate(step: int, steps: int, settings: TrainSettings) -> float:
    warmup = int(settings.warmup_share * steps)
    return settings.learning_rate * min((step + 1) / (warmup + 1), (steps - step) / (steps - warmup))


def _development_loss(stepper: Stepper, examples: list[Example], reference: Scores) -> float:
    losses = stepper.losses(examples, stepper.score(examples), reference).total.tolist()
    return fmean(losses, [example.weight for example in examples])


def _best_epoch(progress: Progress) -> int:
    return 1 + progress.development_losses.index(min(progress.development_losses))


def _out_of_patience(progress: Progress, settings: TrainSettings) -> bool:
    epochs = len(progress.development_losses)
    return epochs > 0 and epochs - _best_epoch(progress) >= settings.patience


def _resume_path(out: Path) -> Path:
    return out.resolve().with_name(f"{out.resolve().name}.resume")


def _save(model: LocalModel, progress: Progress, lineage: Lineage, report: TrainingReport, out: Path) -> None:
    require_replaceable(out)  # Again, since hours may have passed.
    with staged(out) as draft:
        model.adapters.save(_GREEN, progress.best_weights, draft, lineage.base)
        write_record(draft / MANIFEST, lineage)
        write_record(draft / REPORT, report)
        written = load_file(draft / WEIGHTS)
        if len(written) != len(progress.best_weights) or not all(
            t.isfinite().all() for t in written.values()
        ):
            raise VerdigrisError(
                f"{out}: the adapter did not read back whole and finite, so it was not kept."
            )
    _resume_path(out).unlink(missing_ok=True)
