"""Finding a checkpoint, telling its format and naming it by content. Nothing here imports torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ..core.cache import cache_path
from ..core.errors import InputError
from ..core.files import is_disk_full, write_text
from ..core.hashing import digest, path_digest
from ..core.progress import counted, notice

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
    if Path(name).expanduser().is_dir():
        name = str(Path(name).expanduser().resolve())
    folder = local_folder(name) or _download(name)
    return Checkpoint(name, folder, *inspect_folder(name, folder), _content_hash(folder))


def local_folder(name: str) -> Path | None:
    """None if it has yet to be fetched."""
    folder = Path(name).expanduser()
    if folder.is_file():
        raise InputError(f"{name}: this is a file. Give the folder that holds config.json and the weights.")
    if folder.is_dir():
        return folder.resolve()
    pinned = _pinned(name)
    return pinned if pinned and any(pinned.glob("*.safetensors")) else None


def inspect_folder(name: str, folder: Path) -> tuple[Format, dict[str, Any]]:
    """Its format and its config.json."""
    config = _read_config(name, folder)
    if not any(folder.glob("*.safetensors")):
        raise InputError(f"{name}: no .safetensors weights. Save the model again with save_pretrained.")
    return weights_format(name, config), config


def _pin(name: str) -> Path:
    """The first whole download is kept to: a model that has changed on the hub is no longer BLUE's base."""
    return cache_path("hub", digest(name))


def _pinned(name: str) -> Path | None:
    return Path(_pin(name).read_text(encoding="utf-8")) if _pin(name).exists() else None


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError
    from huggingface_hub.utils import validate_repo_id  # pyright: ignore[reportPrivateImportUsage]

    pinned = _pinned(name)  # The hub's cache names a snapshot by its commit.
    try:
        validate_repo_id(name)
        notice(f"Fetching {name} from the Hugging Face hub. This happens once.")
        folder = snapshot_download(
            name,
            revision=pinned.name if pinned else None,
            allow_patterns=list(_MODEL_FILES),
            ignore_patterns=["*/*"],
        )
    except HFValidationError as error:
        raise InputError(f"{name}: no such folder, and no hub name. Check the path.") from error
    except GatedRepoError as error:
        raise InputError(f"{name}: it is gated. Accept its terms on the hub, and set HF_TOKEN.") from error
    except RepositoryNotFoundError as error:
        raise InputError(
            f"{name}: no such folder or hub model. Check the spelling, or set HF_TOKEN if it is private."
        ) from error
    except Exception as error:  # The hub, its HTTP client and its file store share no base class.
        if is_disk_full(error):
            raise
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{name}: no such folder, and the hub did not give it ({cause}). Try again, or give a folder."
        ) from error
    inspect_folder(name, Path(folder))  # Offline, the hub's cache may have held only the tokenizer.
    write_text(_pin(name), folder)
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


def weights_format(name: str, config: dict[str, Any]) -> Format:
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
        digests = {file.name: path_digest(file) for file in counted(files, "Hashing the model's files")}
        write_text(known, digest(digests))
    return known.read_text()
