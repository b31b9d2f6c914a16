"""`train`: on the files given, or as a phase of the cycle."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ...core.errors import InputError
from .cycle import advance
from .options import Config, Overrides, Specialist, refuse_without, settings_from, workspace_from

if TYPE_CHECKING:
    from ...core.records import Pair
    from ...core.settings.root import Settings


def train(
    base: Annotated[str | None, Option(help="Hub name or folder: AWQ, compressed-tensors or plain.")] = None,
    pairs: Annotated[str | None, Option(help="Pairs to train on. With none, the cycle's phase runs.")] = None,
    out: Annotated[Path | None, Option(help="The adapter folder to write.")] = None,
    epochs: Annotated[int | None, Option(ge=1, help="Most passes over the pairs.")] = None,
    blue: Annotated[
        Path | None, Option(help="An adapter to go on from, and to use as the reference.")
    ] = None,
    field: Specialist = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Train a LoRA adapter, GREEN, with weighted DPO and NLL."""
    if pairs is None:
        usage = "--pairs: verdigris train --base MODEL --pairs FILE --out DIR"
        refuse_without(usage, base=base, out=out, blue=blue)
        advance(workspace_from(config, overrides, field, train__epochs=epochs), "train")
        return
    refuse_without("the cycle's phase, which takes no --pairs", field=field)
    as_given = {"model__base": base, "model__quantize": False} if base else {}
    settings = settings_from(config, overrides, train__epochs=epochs, **as_given)
    if out is None or "base" not in settings.model.model_fields_set:
        missing = "--out" if out is None else "--base"
        raise InputError(f"{missing} is missing: verdigris train --base MODEL --pairs FILE --out DIR.")
    _train_on_file(settings, pairs, out, blue)


def _train_on_file(settings: "Settings", source: str, out: Path, blue: Path | None) -> None:
    from ...core.progress import notice
    from ...inference.adapter_files import require_adapter, require_replaceable
    from ...inference.quantize import base_checkpoint
    from ..launch import launch_training, needs_launch

    require_replaceable(out)
    if blue:
        require_adapter(blue)
        if blue.resolve() == out.resolve():
            raise InputError(f"{out}: this is BLUE, which would be lost. Give --out another folder.")
    pairs, checkpoint = _safe_pairs(source, settings), base_checkpoint(settings.model)
    if needs_launch(settings):
        launch_training(settings, checkpoint.name, source, out, blue)
        return
    notice(f"Loading {checkpoint.name}, to train on {len(pairs):,} pairs.")
    from ...training.devices import load_for_training
    from ...training.trainer import train

    model = load_for_training(checkpoint, settings.model)
    report = train(model, pairs, out, settings.train, blue=blue, seed=settings.seed)
    notice(f"Wrote {out}: {report.summary}.")


def _safe_pairs(source: str, settings: "Settings") -> "list[Pair]":
    """The labels are the user's, and `pairs` audits them. Secrets and error text are never trained on."""
    from ...core.progress import notice
    from ...data.checks.unusable import is_server_error
    from ...data.pairs.secrets import redact_pair
    from ...data.pairs.sides import flat
    from ...data.readers.preferences import read_pairs

    given = list(read_pairs([source], settings.logs, None, settings.fields))
    usable = [redact_pair(pair) for pair in given if not is_server_error(flat(pair.chosen))]
    if not usable:
        raise InputError(f"{source}: no usable pair in it. `verdigris pairs {source} --out FILE` says why.")
    if errors := len(given) - len(usable):
        notice(f"Dropped {errors:,} pairs whose chosen answer is a server's error message.")
    if secrets := sum(found.total() for _, found in usable):
        notice(f"Removed {secrets:,} secrets from the pairs.")
    return [pair for pair, _ in usable]
