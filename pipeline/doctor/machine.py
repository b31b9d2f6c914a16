"""The device, its memory, the disks and the sandbox."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from rich.filesize import decimal

from ...core.cache import cache_path
from ...core.settings.checks import SandboxSettings
from ...core.settings.models import ModelSettings
from ...data.sandbox.sandbox import Sandbox, usable_cores
from ...inference.precision import resolved_precision
from .findings import Check, Note

# A rule of thumb from two measured points: 135M in fp32 on a CPU, and 7B in bf16 on a GPU.
_BYTES_BESIDE_WEIGHTS, _GROWTH = 2.5e9, 1.2
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_LITTLE_DISK = 10**9


class Device(NamedTuple):
    name: str
    precision: str
    memory: int

    @property
    def most_parameters(self) -> float:
        width = 4 if self.precision.startswith("float32") else 2
        return max(self.memory - _BYTES_BESIDE_WEIGHTS, 0) / (_GROWTH * width)


def find_device(settings: ModelSettings) -> Device:
    precision = resolved_precision(settings)
    if precision.endswith("cpu"):
        return Device(f"{usable_cores()} cores", precision, _host_memory())
    import torch

    gpu = torch.cuda.get_device_properties(0)
    return Device(f"{gpu.name} (1 of {torch.cuda.device_count()})", precision, gpu.total_memory)


def in_words(parameters: float) -> str:
    rounded = float(f"{parameters:.2g}")
    return (
        f"{rounded / 1e9:g} billion parameters" if rounded >= 1e9 else f"{rounded / 1e6:g} million parameters"
    )


def check_device(settings: ModelSettings) -> Check:
    device = find_device(settings)
    yield Note(
        "ok",
        f"{device.precision}: {device.name} with {decimal(device.memory)}. That is room to train roughly "
        f"{in_words(device.most_parameters)}.",
    )
    if settings.device == "auto" and device.precision.endswith("cpu") and shutil.which("nvidia-smi"):
        yield Note("warning", "NVIDIA's tools are here, but torch sees no GPU. Install its CUDA build.")


def check_cache() -> Check:
    yield check_room(cache_path(), "VERDIGRIS_CACHE")


def check_room(folder: Path, setting: str) -> Note:
    """Of a folder that Verdigris writes to, and would make if it is not there."""
    found = nearest_existing(folder)
    if not (found.is_dir() and os.access(found, os.W_OK | os.X_OK)):
        return Note("broken", f"{folder}: cannot write there. Mend the rights to {found}, or set {setting}.")
    free = shutil.disk_usage(found).free
    if free < _LITTLE_DISK:
        return Note("warning", f"{folder} has only {decimal(free)} free. Make room, or set {setting}.")
    return Note(
        "ok", f"{folder} {'is writable' if folder.exists() else 'can be made'}, with {decimal(free)} free."
    )


def nearest_existing(path: Path) -> Path:
    return next(filter(os.path.exists, (path.absolute(), *path.absolute().parents)))


def check_sandbox(settings: SandboxSettings) -> Check:
    with Sandbox(settings) as sandbox:
        backend, failures = sandbox.choose()
    why = f" ({'; '.join(failures)})" if failures else ""
    if backend is None:
        yield Note(
            "warning" if settings.backend in ("auto", "off") else "broken",
            f"Model-written code is not run, so its verdicts are unknown{why}. Set checks.sandbox.backend "
            "to auto, on Linux 5.13 or later or with pydantic-monty installed.",
        )
    elif backend == "monty":
        yield Note(
            "warning",
            f"monty knows only part of Python, and cannot measure complexity{why}. Code beyond it is "
            "unknown. For all of Python, use the landlock backend on Linux 5.13 or later.",
        )
    else:
        yield Note("ok", f"{backend} runs Python's standard library, with no network and no other process.")


def _host_memory() -> int:
    limits: list[int] = [psutil.virtual_memory().total]
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # With no limit, it says "max".
            limits.append(int(Path(file).read_text()))
    return min(limits)
