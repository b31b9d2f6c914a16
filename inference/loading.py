"""Loading a checkpoint's network and tokenizer, with every weight accounted for."""

from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from ..core.errors import InputError
from ..core.progress import progress_bar
from ..core.settings.models import ModelSettings
from .checkpoint import Checkpoint
from .dequantize import plain_weights
from .precision import choose_device, choose_dtype


def hide_transformers_bars() -> None:
    """It draws them with no terminal too. Its own switch would also hide those of the hub's downloads."""
    logging.set_tqdm_hook(lambda make, given, named: make(*given, **named | {"disable": True}))


def load_network(checkpoint: Checkpoint, settings: ModelSettings, device: torch.device | None = None) -> Any:
    """A frozen causal language model."""
    hide_transformers_bars()
    torch.cuda.empty_cache()  # Weights that settle in an earlier model's cached blocks would pin them all.
    weights = plain_weights(checkpoint)
    try:
        with progress_bar("Loading the model"):
            loaded: Any = AutoModelForCausalLM.from_pretrained(
                weights,
                dtype=choose_dtype(settings),
                device_map=device or choose_device(settings),
                trust_remote_code=False,
                use_kernels=False,  # On a GPU, transformers would fetch compiled code from the hub.
                use_safetensors=True,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # Reported below, with the missing ones.
            )
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"{checkpoint.name}: cannot load it as a causal language model ({str(error).splitlines()[0]})"
        ) from error
    network, report = loaded
    # transformers fills any weight that it did not find with random numbers, and only warns.
    if absent := sorted([*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]):
        raise InputError(
            f"{checkpoint.name}: {len(absent)} weights are missing or have the wrong shape, such as "
            f"{absent[0]}. The files are incomplete, or config.json does not describe them."
        )
    return network.eval().requires_grad_(False)


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    try:
        tokenizer: Any = AutoTokenizer.from_pretrained(checkpoint.folder, trust_remote_code=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{checkpoint.name}: cannot load its tokenizer ({error})") from error
    # Without its files, a tokenizer is built with special tokens alone and turns all text into nothing.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{checkpoint.name}: no tokenizer files. Save the tokenizer beside the weights.")
    return tokenizer
