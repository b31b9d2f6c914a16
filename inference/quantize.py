"""Making a real AWQ checkpoint with autoawq, and proving that the model survived it."""

import gc
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..core.cache import cache_path, cached_folder
from ..core.errors import InputError, VerdigrisError
from ..core.hashing import digest
from ..core.progress import notice
from ..core.settings.models import ModelSettings
from .checkpoint import Checkpoint, find_checkpoint

_BLOCK_TOKENS = 128
# In nats a token. Sound 4-bit rounding moves a small model by a few tenths; a broken search, by several.
_MOST_DIVERGENCE = 0.75
_PROBE = (
    "Water boils at a lower temperature on a mountain, because the air presses on it less. "
    "That is why cooks who live at a great height need more time to boil an egg. "
    "If one egg takes 4 minutes at sea level, it may take 6 minutes there."
)


def awq_is_installed() -> bool:
    return find_spec("awq") is not None


def general_text() -> list[str]:
    return Path(__file__).with_name("calibration.txt").read_text(encoding="utf-8").split("\n\n")


def base_checkpoint(settings: ModelSettings) -> Checkpoint:
    """The configured base, made into AWQ first if the settings ask for that."""
    source = find_checkpoint(settings.base)
    if not settings.quantize or source.format != "plain":
        return source
    place = ("awq", f"{Path(source.name).name}-{digest(source.hash, general_text())[:12]}")
    if not cache_path(*place).exists():
        if not awq_is_installed():
            notice(f"autoawq is not installed (the awq extra), so the base is the plain {source.name}.")
            return source
        notice(f"Quantizing {source.name} to AWQ. This happens once.")
    return find_checkpoint(
        str(cached_folder(*place, make=lambda out: quantize_awq(source, out, general_text())))
    )


def require_awq() -> None:
    if not awq_is_installed():
        raise InputError('AWQ needs autoawq. Install Verdigris with its "awq" extra.')


def quantize_awq(source: Checkpoint, out: Path, texts: Sequence[str]) -> None:
    """Write 4-bit GEMM weights to `out`, with scales fitted to the activations on `texts`."""
    require_awq()
    from .dequantize import forget_plain_weights
    from .loading import load_tokenizer

    tokenizer = load_tokenizer(source)
    probe = tokenizer.encode(_PROBE, return_tensors="pt")
    before = _predictions(source, probe)
    _write_quantized(source, tokenizer, texts, out)
    result = find_checkpoint(str(out))
    divergence = (before.exp() * (before - _predictions(result, probe))).sum(dim=-1).mean().item()
    if not divergence <= _MOST_DIVERGENCE:
        forget_plain_weights(result)
        raise VerdigrisError(
            f"{source.name}: quantizing moved its predictions by {divergence:.2f} nats a token, so the "
            "result was discarded. Use the plain model."
        )


def _write_quantized(source: Checkpoint, tokenizer: Any, texts: Sequence[str], out: Path) -> None:
    import torch

    on_gpu = torch.cuda.is_available()  # autoawq takes each layer there, whatever our settings say.
    model = _for_autoawq(source, ModelSettings(device="cpu", precision="fp16" if on_gpu else "fp32"))
    tokens = tokenizer.encode("\n\n".join(texts), verbose=False)[: _BLOCK_TOKENS * (128 if on_gpu else 16)]
    gc.freeze()  # autoawq collects garbage after every matrix, and each pass would walk all of torch.
    try:
        model.quantize(
            tokenizer,
            quant_config={"w_bit": 4, "q_group_size": _group_size(source, model.model), "version": "GEMM"},
            calib_data=[tokens[at : at + _BLOCK_TOKENS] for at in range(0, len(tokens), _BLOCK_TOKENS)],
            max_calib_seq_len=_BLOCK_TOKENS,
            apply_clip=False,
            quantizer_cls=_careful_quantizer(),
        )
    finally:
        gc.unfreeze()
    config = model.model.half().config
    config.dtype = torch.float16
    config.use_cache = model.model.generation_config.use_cache = True
    model.save_quantized(str(out))
    tokenizer.save_pretrained(out)


def _for_autoawq(source: Checkpoint, settings: ModelSettings) -> Any:
    """Loaded by us: autoawq's loader lets transformers fetch kernels from the hub."""
    with warnings.catch_warnings(record=True):  # autoawq announces its own deprecation on import.
        from awq.models.auto import AWQ_CAUSAL_LM_MODEL_MAP

    from .linear import use_fast_linears
    from .loading import load_network

    if (kind := source.config["model_type"]) not in AWQ_CAUSAL_LM_MODEL_MAP:
        raise InputError(f"{source.name}: autoawq cannot quantize {kind} models.")
    network = load_network(source, settings)
    network.config.use_cache = False  # Calibration runs each layer many times on the same tokens.
    use_fast_linears(network)
    wrapper: Any = AWQ_CAUSAL_LM_MODEL_MAP[kind]
    return wrapper(
        network, kind, is_quantized=False, config=network.config, quant_config=None, processor=None
    )


def _careful_quantizer() -> type:
    from awq.quantize.quantizer import AwqQuantizer

    class CarefulQuantizer(AwqQuantizer):
        def _compute_best_scale(self, x: Any, w_mean: Any, x_mean: Any, module: Any, *rest: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
            # The search keeps the weights with `.cpu()`, which on a CPU is no copy, and then edits them.
            saved = {name: tensor.to("cpu", copy=True) for name, tensor in module.state_dict().items()}
            module.state_dict = lambda: saved
            try:
                return super()._compute_best_scale(x, w_mean, x_mean, module, *rest)
            finally:
                del module.state_dict

    return CarefulQuantizer


def _group_size(source: Checkpoint, network: Any) -> int:
    widths = {module.in_features for module in network.modules() if hasattr(module, "in_features")}
    for size in (128, 64, 32):
        if all(width % size == 0 for width in widths):
            return size
    raise InputError(f"{source.name}: AWQ needs layer widths that are multiples of 32, not {sorted(widths)}.")


def _predictions(checkpoint: Checkpoint, tokens: Any) -> Any:
    from .loading import load_network

    network = load_network(checkpoint, ModelSettings())
    return network(input_ids=tokens.to(network.device)).logits.float().log_softmax(dim=-1).cpu()
