"""An adapter merged into its base, as fp16 or as AWQ."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from peft import PeftModel

from ..core.errors import VerdigrisError
from ..core.settings.models import ModelSettings
from ..inference.checkpoint import Checkpoint, find_checkpoint
from ..inference.loading import load_network, load_tokenizer
from ..inference.quantize import quantize_awq


def write_merged(base: Checkpoint, adapter: Path, out: Path) -> None:
    network = load_network(base, ModelSettings(device="cpu", precision="fp16"))
    try:
        adapted: Any = PeftModel.from_pretrained(network, adapter, torch_device="cpu")
        merged = adapted.merge_and_unload(safe_merge=True)
    except ValueError as error:
        raise VerdigrisError(f"{adapter}: its weights do not fit in fp16 ({error}).") from error
    merged.save_pretrained(out)
    load_tokenizer(base).save_pretrained(out)


def write_awq(base: Checkpoint, adapter: Path, out: Path, calibration: list[str]) -> None:
    with TemporaryDirectory(dir=out.parent) as merged:
        write_merged(base, adapter, Path(merged))
        quantize_awq(find_checkpoint(merged), out, calibration)
