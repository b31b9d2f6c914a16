"""A random AWQ checkpoint in Qwen2.5-7B's shape, so that the GPU benchmark needs no download."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, Qwen2Config, Qwen2Tokenizer

from benchmarks.train import short_pairs
from verdigris.core.records import as_messages

SHAPE = {
    "vocab_size": 152_064,
    "hidden_size": 3584,
    "intermediate_size": 18_944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
}
TINY = {"vocab_size": 512, "hidden_size": 896, "intermediate_size": 128, "num_hidden_layers": 1}
GROUP = 128
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def write_random_awq(folder: Path, shape: dict[str, int], device: str) -> None:
    tokenizer = small_tokenizer()
    tokenizer.save_pretrained(folder)
    config = Qwen2Config(**shape, eos_token_id=tokenizer.eos_token_id, dtype="float16")
    with torch.device("meta"):
        layout = AutoModelForCausalLM.from_config(config).state_dict()
    torch.manual_seed(0)
    # A file for each layer, so that any GPU has room to dequantize one.
    files: dict[str, dict[str, torch.Tensor]] = {}
    with torch.device(device):
        for name, tensor in layout.items():
            weights = files.setdefault("-".join(name.split(".")[:3]) + ".safetensors", {})
            if not name.endswith("proj.weight"):
                weights[name] = torch.empty(tensor.shape, dtype=torch.float16).normal_("norm" in name, 0.02)
                continue
            (outputs, inputs), stem = tensor.shape, name.removesuffix("weight")
            for part, rows in (("qweight", inputs), ("qzeros", inputs // GROUP)):
                weights[stem + part] = torch.randint(-(2**31), 2**31, (rows, outputs // 8), dtype=torch.int32)
            weights[stem + "scales"] = torch.full((inputs // GROUP, outputs), 0.001, dtype=torch.float16)
    for file, weights in files.items():
        save_file(weights, folder / file, metadata={"format": "pt"})
    index = {"metadata": {}, "weight_map": {name: file for file in files for name in files[file]}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    config.quantization_config = {"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "gemm"}
    config.save_pretrained(folder)


def small_tokenizer() -> Any:
    """As with Qwen's own, each word of the short pairs is one token, and so is each digit."""
    words = [text for message in as_messages(next(short_pairs(1)).prompt) for text in message.values()]
    tokenizer = Qwen2Tokenizer().train_new_from_iterator([[*words, "assistant ="]], 500, show_progress=False)
    tokenizer.add_special_tokens({"eos_token": "<|im_end|>", "extra_special_tokens": ["<|im_start|>"]})
    tokenizer.chat_template = CHAT_TEMPLATE
    return tokenizer
