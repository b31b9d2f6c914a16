"""Turning a quantized checkpoint into plain fp16 weights, once."""

import io
import shutil
from contextlib import redirect_stderr
from pathlib import Path

import torch
from safetensors import SafetensorError

from ..core.cache import cache_path, cached_folder
from ..core.errors import InputError
from ..core.progress import notice
from .checkpoint import Checkpoint


def plain_weights(checkpoint: Checkpoint, device: str = "cpu") -> Path:
    """A folder that transformers loads with no quantization library. `device` must hold its largest file."""
    if checkpoint.format == "plain":
        return checkpoint.folder

    def make(folder: Path) -> None:
        notice("Dequantizing to fp16. A large model takes a few minutes.")
        try:
            # The converter draws several progress bars of its own, terminal or not.
            with redirect_stderr(io.StringIO()):
                _convert(checkpoint, folder, device)
        except (KeyError, ValueError, RuntimeError, SafetensorError) as error:
            raise InputError(f"{checkpoint.name}: cannot dequantize these weights ({error}).") from error

    return cached_folder("dequantized", checkpoint.hash, make=make)


def forget_plain_weights(checkpoint: Checkpoint) -> None:
    shutil.rmtree(cache_path("dequantized", checkpoint.hash), ignore_errors=True)


def _convert(checkpoint: Checkpoint, out: Path, device: str) -> None:
    from compressed_tensors.entrypoints.convert import (
        AutoAWQConverter,
        CompressedTensorsDequantizer,
        convert_checkpoint,
    )

    source, quantization = checkpoint.folder, checkpoint.config["quantization_config"]
    if quantization.get("transform_config"):
        raise ValueError("they are rotated by a transform that plain weights cannot hold")
    if checkpoint.format == "awq":
        source = out.with_name("repacked")
        converter = AutoAWQConverter.from_autoawq_config(quantization | {"version": "gemm"})
        convert_checkpoint(checkpoint.folder, source, converter, device=device)
    convert_checkpoint(source, out, CompressedTensorsDequantizer(source, dtype=torch.float16), device=device)
