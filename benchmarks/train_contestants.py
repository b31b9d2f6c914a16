"""One timed training run, ours or TRL's. As a script, it is a CPU run whose peak memory is its own.

The clock runs from a loaded model to a saved adapter, with tokenizing and the reference pass inside it.
"""

import json
import os
import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch

from verdigris.core.files import read_records
from verdigris.core.records import Pair
from verdigris.core.settings.models import ModelSettings, TrainSettings
from verdigris.inference import linear
from verdigris.inference.chat import ChatFormat
from verdigris.inference.checkpoint import find_checkpoint
from verdigris.inference.loading import load_network, load_tokenizer
from verdigris.inference.model import LocalModel
from verdigris.training.examples import encode_pairs

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

Options = dict[str, Any]
SETTINGS = TrainSettings(epochs=1, nll_weight=0, warmup_share=0)


def run_ours(model: LocalModel, pairs: list[Pair], options: Options, out: Path) -> Options:
    from verdigris.training.trainer import train

    with patch.dict(os.environ, VERDIGRIS_CACHE=str(out / "cold cache")):
        started = time.perf_counter()
        report = train(model, pairs, out / "adapter", SETTINGS.model_copy(update=options))
        return {"seconds": time.perf_counter() - started, "last_loss": report.steps[-1].loss}


def load_plain(model: ModelSettings) -> tuple[Any, Any]:
    """The network as transformers makes it, and its tokenizer."""
    checkpoint = find_checkpoint(model.base)
    return load_network(checkpoint, model), load_tokenizer(checkpoint)


def run_trl(network: Any, tokenizer: Any, pairs: list[Pair], options: Options, out: Path) -> Options:
    from datasets import Dataset
    from peft import LoraConfig
    from trl import DPOConfig, DPOTrainer

    examples, _ = encode_pairs(pairs, ChatFormat(tokenizer, None), SETTINGS.max_length)
    sides = ("prompt", "chosen", "rejected")
    # Rendered beforehand, so that TRL is given exactly our tokens and none of the template's trailing ones.
    rows = [{side: tokenizer.decode(getattr(example, side)) for side in sides} for example in examples]
    options = {"activation_checkpointing": False} | options
    batch = options.pop("batch")
    torch.backends.cuda.enable_cudnn_sdp(options.pop("cudnn_attention", False))
    config = DPOConfig(
        str(out),
        per_device_train_batch_size=batch,
        gradient_accumulation_steps=SETTINGS.batch_size // batch,
        num_train_epochs=SETTINGS.epochs,
        learning_rate=SETTINGS.learning_rate,
        beta=SETTINGS.beta,
        max_length=SETTINGS.max_length,
        use_cpu=network.device.type == "cpu",
        bf16=network.dtype == torch.bfloat16,
        fp16=network.dtype == torch.float16,
        logging_steps=1,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        **options,
    )
    lora = LoraConfig(
        r=SETTINGS.rank, lora_alpha=SETTINGS.alpha, target_modules="all-linear", task_type="CAUSAL_LM"
    )
    started = time.perf_counter()
    trainer = DPOTrainer(
        network,
        args=config,
        train_dataset=Dataset.from_list(rows),
        processing_class=tokenizer,
        peft_config=lora,
    )
    trainer.train()
    trainer.model.save_pretrained(out / "adapter", save_embedding_layers=False)
    seconds = time.perf_counter() - started
    theirs = sum(len(row[f"{side}_ids"]) for row in trainer.train_dataset for side in sides)
    if theirs != (ours := sum(len(getattr(example, side)) for example in examples for side in sides)):
        raise RuntimeError(f"TRL trained on {theirs} tokens, and we on {ours}.")
    return {"seconds": seconds, "last_loss": trainer.state.log_history[-2]["loss"]}


def run_ours_counting(model: ModelSettings, pairs: list[Pair], options: Options, out: Path) -> Options:
    """With the rate of its matrix products."""
    from verdigris.training import head

    flops, product = 0, linear.product

    def counted(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
        nonlocal flops
        flops += 2 * x.numel() * len(weight)
        return product(x, weight, bias)

    linear.product = head.product = counted
    torch.backends.mkldnn.enabled = options.pop("onednn", True)
    figures = run_ours(LocalModel(find_checkpoint(model.base), model), pairs, options, out)
    return figures | {"gflops": flops / figures["seconds"] / 1e9}


def main() -> None:
    job = json.loads(sys.argv[1])
    model, pairs = ModelSettings(**job["model"]), list(read_records(Path(job["pairs"]), Pair))
    with TemporaryDirectory() as out:
        if job["trainer"] == "ours":
            figures = run_ours_counting(model, pairs, job["options"], Path(out))
        else:
            figures = run_trl(*load_plain(model), pairs, job["options"], Path(out))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps(figures | {"peak_gb": peak / 2**30}))


if __name__ == "__main__":
    main()
