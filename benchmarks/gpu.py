"""Training beside TRL on a GPU, with no download: a random AWQ checkpoint in Qwen2.5-7B's shape."""

import argparse
import json
import os
import random
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen2Config

from benchmarks.train import LEAN, contest
from verdigris.core.records import Pair

SHAPE = {
    "vocab_size": 152_064,
    "hidden_size": 3584,
    "intermediate_size": 18_944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
}
GROUP = 128
TRL_SETTINGS = [{"batch": 1}, {"batch": 2}, {"batch": 4}, {"batch": 8}, LEAN, LEAN | {"batch": 8}]


def write_random_awq(folder: Path, shape: dict[str, int]) -> None:
    config = Qwen2Config(**shape, tie_word_embeddings=False, eos_token_id=0, dtype="float16")
    with torch.device("meta"):
        layout = AutoModelForCausalLM.from_config(config).state_dict()
    weights: dict[str, torch.Tensor] = {}
    for name, tensor in layout.items():
        if name.endswith("proj.weight"):
            (outputs, inputs), stem = tensor.shape, name.removesuffix("weight")
            for part, rows in (("qweight", inputs), ("qzeros", inputs // GROUP)):
                weights[stem + part] = torch.randint(-(2**31), 2**31, (rows, outputs // 8), dtype=torch.int32)
            weights[stem + "scales"] = torch.full((inputs // GROUP, outputs), 0.001, dtype=torch.float16)
        else:
            weights[name] = torch.empty(tensor.shape, dtype=torch.float16).normal_("norm" in name, 0.02)
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    config.quantization_config = {"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "gemm"}
    config.save_pretrained(folder)
    # One token for each byte, so that a text's length is its number of tokens.
    symbols = ["<|endoftext|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({symbol: number for number, symbol in enumerate(symbols)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token=symbols[0], pad_token=symbols[0]
    ).save_pretrained(folder)


def random_pairs(count: int, prompt: tuple[int, int], answer: tuple[int, int]) -> list[Pair]:
    draw = random.Random(0)

    def text(lengths: tuple[int, int]) -> str:
        return "".join(draw.choices("abcdefghij", k=draw.randint(*lengths)))

    system = text((30, 30))
    return [
        Pair(prompt=system + text(prompt), chosen=text(answer), rejected=text(answer)) for _ in range(count)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=23, help="GPU memory that both trainers may take.")
    parser.add_argument("--pairs", type=int, default=128)
    parser.add_argument("--alone", action="store_true", help="Leave TRL out.")
    parser.add_argument(
        "--rehearse", action="store_true", help="Run a tiny shape on CPU, to check this script."
    )
    given = parser.parse_args()
    if not given.rehearse and not torch.cuda.is_available():
        parser.error("torch sees no GPU.")
    tiny = {"vocab_size": 512, "hidden_size": 896, "intermediate_size": 128, "num_hidden_layers": 1}
    workloads = {
        "gsm8k_like": random_pairs(given.pairs, (30, 110), (50, 220)),
        "long": random_pairs(max(1, given.pairs // 16), (30, 110), (1900, 2000)),
    }
    with TemporaryDirectory() as scratch:
        os.environ["VERDIGRIS_CACHE"] = str(Path(scratch, "cache"))
        write_random_awq(Path(scratch), SHAPE | tiny if given.rehearse else SHAPE)
        model, peers = {"base": scratch}, [] if given.alone else TRL_SETTINGS
        runs = {
            name: contest(pairs, model, [{}], peers, given.gigabytes) for name, pairs in workloads.items()
        }
    headline = {f"{name}_speedup": run.get("speedup") for name, run in runs.items()}
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
    peak = max(run["ours"][0]["peak_gb"] for run in runs.values())
    print(json.dumps(headline | {"device": device, "peak_gb": peak, "runs": runs}))


if __name__ == "__main__":
    main()
