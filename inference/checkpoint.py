"""Finding a checkpoint, telling its format and naming it by content. Nothing here imports torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ..core.cache import cache_path
from ..core.errors import InputError
from ..core.files import write_text
from ..core.hashing import digest, path_digest

Format = Literal["plain", "awq", "compressed-tensors"]

# Weights, settings and tokenizer. Pickles and Python files can run code, so they are never fetched.
_MODEL_FILES = ("*.safetensors", "*.json", "*.jinja", "*.model", "merges.txt", "vocab.txt")


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path
    format: Format
    config: dict[str, Any]
    hash: str


def find_checkpoint(name: str) -> Checkpoint:
    """`name` is a folder, or a model on the Hugging Face hub."""
    folder = Path(name).expanduser()
    if folder.is_file():
        raise InputError(f"{name}: this is a file. Give the folder that holds config.json and the weights.")
    if folder.is_dir():
        folder = folder.resolve()
        name = str(folder)
    else:
        folder = _download(name)
    config = _read_config(name, folder)
    if not any(folder.glob("*.safetensors")):
        raise InputError(f"{name}: no .safetensors weights. Save the model again with save_pretrained.")
    return Checkpoint(name, folder, _format(name, config), config, _content_hash(folder))


def _download(name: str) -> Path:
    """The first whole download is kept to: a model that has changed on the hub is no longer BLUE's base."""
    pin = cache_path("hub", digest(name))
    if pin.exists() and (kept := Path(pin.read_text(encoding="utf-8"))).is_dir():
        return kept
    from httpx import HTTPError
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError

    try:
        folder = snapshot_download(name, allow_patterns=list(_MODEL_FILES), ignore_patterns=["*/*"])
    except (HFValidationError, HTTPError, OSError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{name}: no such folder, and the hub did not give it ({cause})") from error
    write_text(pin, folder)
    return Path(folder)


def _read_config(name: str, folder: Path) -> dict[str, Any]:
    if (folder / "adapter_config.json").exists():
        raise InputError(f"{name}: this is an adapter. Give the model that it was trained on as the base.")
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{name}: cannot read config.json ({error}). Is this a model's folder?") from error
    if not isinstance(config, dict) or "model_type" not in config:
        raise InputError(f'{name}: config.json has no "model_type". Is this a transformers model?')
    return config


def _format(name: str, config: dict[str, Any]) -> Format:
    quantization = config.get("quantization_config")
    if not quantization:
        return "plain"
    method = quantization.get("quant_method")
    if method == "compressed-tensors":
        return "compressed-tensors"
    if method == "awq":
        bits, version = quantization.get("bits", 4), str(quantization.get("version", "gemm")).lower()
        if (bits, version) == (4, "gemm"):
            return "awq"
        method = f"{bits}-bit {version.upper()} AWQ"
    raise InputError(
        f"{name}: cannot read {method} weights. Use a 4-bit GEMM AWQ, compressed-tensors or plain checkpoint."
    )


def _content_hash(folder: Path) -> str:
    files = sorted({file for pattern in _MODEL_FILES for file in folder.glob(pattern)})
    # Reading gigabytes at every command is slow, so the hash is kept until a file changes.
    stamps = [
        (str(file), (stat := file.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file in files
    ]
    known = cache_path("hashes", digest(stamps))
    if not known.exists():
        write_text(known, digest({file.name: path_digest(file) for file in files}))
    return known.read_text()
