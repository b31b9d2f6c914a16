"""GREEN is trained on the pairs, starting from BLUE, or in a cold cycle from the base."""

from pathlib import Path

from ...core.files import read_record, staged, write_record
from ...core.settings.pairs import LogSettings
from ...data.readers.preferences import read_pairs
from ...inference.adapter_files import REPORT, adapter_hash
from ...training.report import TrainingReport
from ..evolution.prompt_cycle import pairs_to_train_on
from ..heritage import starts_cold
from ..launch import launch_training, needs_launch
from ..routing.transfers import weighted_settings
from .phase import Cycle, Phase


def _inputs(cycle: Cycle) -> object:
    settings, routing = cycle.workspace.settings, cycle.workspace.settings.routing
    return (
        settings.train.model_dump(exclude=settings.train.HOW_IT_RUNS),
        settings.seed,
        cycle.workspace.precision,
        *([] if cycle.workspace.store.field == "general" else [routing.gamma, routing.least_weight]),
        *filter(None, [settings.agent.prompt.core]),
    )


def _run(cycle: Cycle) -> list[Path]:
    workspace, draft = cycle.workspace, cycle.files.draft_adapter
    settings = workspace.settings.model_copy(update={"train": weighted_settings(cycle)})
    blue = None if starts_cold(cycle) else workspace.verified_adapter(cycle.blue)
    path = pairs_to_train_on(cycle)
    if needs_launch(settings):
        workspace.release_model()
        own_format = settings.model_copy(update={"logs": LogSettings()})  # No column mapping for our pairs.
        launch_training(own_format, workspace.checkpoint.name, str(path), draft, blue)
    else:
        from ...training.trainer import train

        pairs = list(read_pairs([path], fields=settings.fields))
        train(workspace.model, pairs, draft, settings.train, blue=blue, seed=settings.seed)
    green = cycle.blue.model_copy(update={"adapter_hash": adapter_hash(draft)})
    folder = workspace.adapter_folder(green)
    with staged(folder) as place:
        draft.rename(place)
    write_record(cycle.files.green_version, green)
    return [cycle.files.green_version, folder]


def training_report(cycle: Cycle) -> TrainingReport:
    return read_record(cycle.workspace.adapter_folder(cycle.green) / REPORT, TrainingReport)


def _verify(cycle: Cycle) -> str:
    cycle.workspace.verified_adapter(cycle.green)
    return f"GREEN is {cycle.green.name}: {training_report(cycle).summary}"


TRAIN = Phase("train", ("pairs",), _inputs, _run, _verify)
