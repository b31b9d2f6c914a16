"""Which device a model runs on, and in which number format. torch is imported only when it must be."""

import ctypes
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError
from ..core.settings.models import ModelSettings

if TYPE_CHECKING:
    import torch

_DTYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}
_GPU_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA's, WSL's and AMD's


def resolved_precision(settings: ModelSettings) -> str:
    """Such as "float32 on cpu". On a machine with no GPU driver, this takes no time."""
    return f"{_dtype_name(settings)} on {'cuda' if _uses_gpu(settings) else 'cpu'}"


def choose_device(settings: ModelSettings) -> "torch.device":
    import torch

    if not _uses_gpu(settings):
        return torch.device("cpu")
    if (index := int(os.environ.get("LOCAL_RANK", 0))) >= (found := torch.cuda.device_count()):
        raise InputError(f"train.processes: each needs a GPU, and torch sees {found}. Lower it to that.")
    return torch.device("cuda", index)


def choose_dtype(settings: ModelSettings) -> "torch.dtype":
    import torch

    return getattr(torch, _dtype_name(settings))


def send(values: Any, device: "torch.device", dtype: "torch.dtype | None" = None) -> "torch.Tensor":
    """Numbers from the host as a tensor there. A plain copy would wait for all of a GPU's queued work."""
    import torch

    return torch.as_tensor(values, dtype=dtype).to(device, non_blocking=True)


def _dtype_name(settings: ModelSettings) -> str:
    if settings.precision != "auto":
        return _DTYPES[settings.precision]
    if not _uses_gpu(settings):
        return "float32"
    import torch

    return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"


def _uses_gpu(settings: ModelSettings) -> bool:
    if settings.device == "cpu" or (settings.device == "auto" and not _has_gpu_driver()):
        return False
    import torch

    if settings.device == "cuda" and not torch.cuda.is_available():
        raise InputError('model.device is "cuda", but torch sees no GPU. Use "auto" or "cpu".')
    return torch.cuda.is_available()


def _has_gpu_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return any(Path(file).exists() for file in _GPU_FILES)
    return True
