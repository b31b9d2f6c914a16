"""A random Llama that reads letter by letter. Made without torch, whose import would outlast the rest."""

import json
import string
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models

_WIDTH, _LAYERS = 128, 2
_TEMPLATE = (
    "{% for message in messages %}{{ message.role }}: {{ message.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)


def write_letter_model(folder: Path) -> None:
    folder.mkdir()
    vocabulary = {piece: number for number, piece in enumerate(["</s>", *string.printable])}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.save(str(folder / "tokenizer.json"))
    described = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": "</s>",
        "chat_template": _TEMPLATE,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(described))
    sizes = {"hidden_size": _WIDTH, "intermediate_size": _WIDTH, "vocab_size": len(vocabulary)}
    shape = {"num_hidden_layers": _LAYERS, "num_attention_heads": 2, "eos_token_id": 0}
    (folder / "config.json").write_text(json.dumps({"model_type": "llama"} | sizes | shape))

    draw = partial(np.random.default_rng(0).normal, 0, 0.05)
    weights = {name: draw((len(vocabulary), _WIDTH)) for name in ("model.embed_tokens", "lm_head")}
    weights["model.norm"] = np.ones(_WIDTH)
    for layer in (f"model.layers.{number}" for number in range(_LAYERS)):
        matrices = [*(f"self_attn.{name}" for name in "qkvo"), "mlp.gate", "mlp.up", "mlp.down"]
        weights |= {f"{layer}.{name}_proj": draw((_WIDTH, _WIDTH)) for name in matrices}
        weights |= {f"{layer}.{name}_layernorm": np.ones(_WIDTH) for name in ("input", "post_attention")}
    tensors = {f"{name}.weight": weight.astype(np.float32) for name, weight in weights.items()}
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
