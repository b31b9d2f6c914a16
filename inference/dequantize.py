"""Turning a quantized checkpoint into plain fp16 weights, once."""

import io
from contextlib import redirect_stderr
from pathlib import Path

import torch
from safetensors import SafetensorError

from ..core.cache import cache_path
from ..core.errors import InputError
from ..core.files import staged
from ..core.progress import notice
from .checkpoint import Checkpoint


def plain_weights(checkpoint: Checkpoint) -> Path:
    """A folder that transformers loads with no quantization library."""
    if checkpoint.format == "plain":
        return checkpoint.folder
    folder = cache_path("dequantized", checkpoint.hash)
    if not folder.exists():
        notice(f"Dequantizing {checkpoint.name} to fp16.")
        # The converter draws three progress bars of its own for each pass, terminal or not.
        with staged(folder) as draft, redirect_stderr(io.StringIO()):
            try:
                _convert(checkpoint, draft)
            except (KeyError, ValueError, RuntimeError, SafetensorError) as error:
                raise InputError(f"{checkpoint.name}: cannot dequantize these weights ({error}).") from error
    return folder


def _convert(checkpoint: Checkpoint, out: Path) -> None:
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
        convert_checkpoint(checkpoint.folder, source, converter, device="cpu")
    convert_checkpoint(source, out, CompressedTensorsDequantizer(source, dtype=torch.float16), device="cpu")
