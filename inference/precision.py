"""Which device a model runs on, and in which number format."""

import os
from typing import Any

import torch

from ..core.errors import InputError
from ..core.settings.models import ModelSettings

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def choose_device(settings: ModelSettings) -> torch.device:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise InputError('model.device is "cuda", but torch sees no GPU. Use "auto" or "cpu".')
    if settings.device == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


def choose_dtype(settings: ModelSettings) -> torch.dtype:
    if settings.precision != "auto":
        return _DTYPES[settings.precision]
    if choose_device(settings).type == "cpu":
        return torch.float32
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


def send(values: Any, device: torch.device, dtype: torch.dtype | None = None) -> torch.Tensor:
    """Numbers from the host as a tensor there. A plain copy would wait for all of a GPU's queued work."""
    return torch.as_tensor(values, dtype=dtype).to(device, non_blocking=True)
