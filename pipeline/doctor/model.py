"""The base model, from its small files alone, and whether vLLM would take its adapters."""

import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from ...core.errors import InputError
from ...core.settings.models import ModelSettings
from ...core.settings.root import Settings
from ...inference.adapter_files import CONFIG, WEIGHTS
from ...inference.checkpoint import inspect_folder, local_folder, weights_format
from ..model_card import VLLM_RANKS
from .findings import Check, Note
from .machine import find_device, in_words, nearest_existing

_PATIENCE = 5
_VLLM_DEFAULT_RANK = 16
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")


def check_model(settings: ModelSettings) -> Check:
    name = settings.base
    if folder := local_folder(name) or _in_hub_cache(name):
        read: Callable[[str], bytes | None] = partial(_from_folder, folder)
        kind, config = inspect_folder(name, folder)
    else:
        read = partial(_from_hub, name)
        config = json.loads(read("config.json") or "{}")
        if "model_type" not in config or all(_from_hub(name, file, "HEAD") is None for file in _WEIGHTS):
            raise InputError(f"{name}: the hub has no transformers model in safetensors there. Name another.")
        kind = weights_format(name, config)
    parameters = _parameters(config)
    size = f", of about {in_words(parameters)}" if parameters else ""
    place = "is on this machine" if folder else "is on the hub, and the first cycle fetches it"
    yield Note("ok", f"{name} {place}: {config['model_type']}, {kind}{size}.")
    if not (read("chat_template.jinja") or b'"chat_template"' in (read("tokenizer_config.json") or b"")):
        yield Note("warning", "It has no chat template, so turns are joined as text. Use an instruct model.")
    if not folder:
        yield from _check_download(parameters)
    if parameters > find_device(settings).most_parameters:
        yield Note("warning", "It is likely too large to train here. Set model.base to a smaller one.")


def check_rank(settings: Settings) -> Check:
    """GREEN keeps BLUE's rank, whatever train.rank has become, so the stored adapters count too."""
    kept = settings.workspace.expanduser().glob(f"adapters/*/{WEIGHTS}")
    rank = max(
        [settings.train.rank, *(json.loads(each.with_name(CONFIG).read_bytes())["r"] for each in kept)]
    )
    if rank <= _VLLM_DEFAULT_RANK:
        yield Note("ok", f"Rank {rank} is within vLLM's default limit of {_VLLM_DEFAULT_RANK}.")
    elif allowed := next((each for each in VLLM_RANKS if each >= rank), None):
        yield Note("warning", f"Rank {rank} is over vLLM's default. Start it with --max-lora-rank {allowed}.")
    else:
        yield Note("warning", f"vLLM cannot serve rank {rank}. Lower train.rank, or export a merged model.")


def _check_download(parameters: int) -> Check:
    from huggingface_hub.constants import HF_HUB_CACHE

    if (free := shutil.disk_usage(nearest_existing(Path(HF_HUB_CACHE))).free) < 2 * parameters:
        yield Note(
            "warning",
            f"Its 16-bit weights take {decimal(2 * parameters)}, and {HF_HUB_CACHE} has {decimal(free)} "
            "free. Make room, or set HF_HOME.",
        )


def _parameters(config: dict[str, Any]) -> int:
    """As for a dense Llama. 0 if the configuration has other keys."""
    try:
        width, heads = config["hidden_size"], config["num_attention_heads"]
        all_heads = heads + (config.get("num_key_value_heads") or heads)
        layer = 2 * all_heads * (config.get("head_dim") or width // heads) + 3 * config["intermediate_size"]
        embeddings = config["vocab_size"] * (1 if config.get("tie_word_embeddings", True) else 2)
        return width * (config["num_hidden_layers"] * layer + embeddings)
    except (KeyError, TypeError):
        return 0


def _in_hub_cache(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    try:
        cached = [try_to_load_from_cache(name, file) for file in _WEIGHTS]
    except HFValidationError as error:
        raise InputError(f"{name}: no such folder, and no hub name. Correct model.base.") from error
    return next((Path(file).parent for file in cached if isinstance(file, str)), None)


def _from_folder(folder: Path, file: str) -> bytes | None:
    return (folder / file).read_bytes() if (folder / file).exists() else None


def _from_hub(name: str, file: str, method: str = "GET") -> bytes | None:
    """Into memory, since the hub's own downloads all write to its cache."""
    from huggingface_hub import get_session, get_token, hf_hub_url

    headers = {"Authorization": f"Bearer {token}"} if (token := get_token()) else {}
    try:
        reply = get_session().request(
            method, hf_hub_url(name, file), headers=headers, timeout=_PATIENCE, follow_redirects=True
        )
        return None if reply.status_code == 404 else reply.raise_for_status().content
    except Exception as error:  # The hub and its HTTP client share no base class.
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{name}: no such folder, and the hub did not give it ({cause}). Check model.base and the "
            "network, and set HF_TOKEN if it is private or gated."
        ) from error
