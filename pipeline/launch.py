"""Training on several devices, by running `verdigris train` under `accelerate launch`."""

import os
import subprocess
import sys
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from ..core.errors import ExitStatus, InputError, VerdigrisError
from ..core.settings.root import Settings


def needs_launch(settings: Settings) -> bool:
    return settings.train.processes > 1 and "LOCAL_RANK" not in os.environ


def launch_training(settings: Settings, base: str, pairs: str, out: Path, blue: Path | None) -> None:
    plan = files("verdigris.configs") / "accelerate" / ("fsdp.yaml" if settings.train.sharded else "ddp.yaml")
    with TemporaryDirectory() as scratch:
        config = Path(scratch, "settings.yaml")
        config.write_text(yaml.safe_dump(settings.model_dump(mode="json", exclude={"tracking"})))
        launch = {"config_file": plan, "num_processes": settings.train.processes}
        train = {"base": base, "pairs": pairs, "out": out, "blue": blue, "config": config}
        command = [sys.executable, "-m", "verdigris.training.one_machine", *_flags(launch)]
        command += ["--module", "verdigris.pipeline.cli", "train", *_flags(train)]
        status = subprocess.run(command, check=False).returncode
    if status == ExitStatus.BAD_INPUT:
        raise InputError("a training process refused its input; its message is above.")
    if status:
        raise VerdigrisError("training failed in one of the processes; its message is above.")


def _flags(values: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items() if value is not None]
