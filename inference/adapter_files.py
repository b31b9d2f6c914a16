"""An adapter on disk: a PEFT folder, and a manifest that ties it to its base. Nothing here imports torch."""

import shutil
from pathlib import Path

from ..core.errors import InputError
from ..core.files import read_record
from ..core.hashing import digest, path_digest
from ..core.records import Record
from ..core.settings.models import TrainSettings

WEIGHTS = "adapter_model.safetensors"
CONFIG = "adapter_config.json"
MANIFEST = "verdigris.json"
REPORT = "training.json"


class Lineage(Record):
    base: str
    base_hash: str
    reference_adapter_hash: str | None
    """BLUE's adapter: training started from it, and the loss is measured against it."""
    pairs_digest: str
    pairs: int
    seed: int
    settings: TrainSettings


def require_adapter(folder: Path) -> None:
    for name in (WEIGHTS, CONFIG):
        if not (folder / name).is_file():
            raise InputError(f"{folder}: no {name}, so this is not a PEFT adapter.")


def adapter_hash(folder: Path) -> str:
    """Of the files' bytes. Their `peft_version` counts, since PEFT reads some weights by it."""
    require_adapter(folder)
    return digest(path_digest(folder / WEIGHTS), path_digest(folder / CONFIG))


def read_lineage(folder: Path) -> Lineage | None:
    """None for an adapter that was trained elsewhere."""
    return read_record(folder / MANIFEST, Lineage) if (folder / MANIFEST).exists() else None


def let_servers_read(config: Path) -> None:
    """safetensors writes for the owner alone. This gives weights the mode of the `config` beside them."""
    for file in config.parent.glob("*.safetensors"):
        shutil.copymode(config, file)


def require_replaceable(out: Path) -> None:
    """A folder is replaced whole, so it may hold nothing but what an earlier run put there."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: a file of that name is in the way. Choose another folder.")
    names = {child.name for child in out.iterdir()} if out.exists() else set[str]()
    if foreign := (names - {WEIGHTS, CONFIG, MANIFEST, REPORT} if MANIFEST in names else names):
        raise InputError(f"{out}: holds {min(foreign)}, which would be lost. Choose a new or empty folder.")
