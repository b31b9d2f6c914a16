"""One timed training run, ours or TRL's, in a process of its own so that its peak memory is its own.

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

import torch

from verdigris.core.files import read_records
from verdigris.core.records import Pair
from verdigris.core.settings.models import ModelSettings, TrainSettings
from verdigris.inference.chat import ChatFormat
from verdigris.inference.checkpoint import find_checkpoint
from verdigris.inference.dequantize import plain_weights
from verdigris.inference.loading import load_tokenizer
from verdigris.inference.precision import choose_device, choose_dtype

SETTINGS = TrainSettings(epochs=1, nll_weight=0, warmup_share=0)


def run_ours(model: ModelSettings, pairs: list[Pair], options: dict[str, Any], out: Path) -> dict[str, Any]:
    from verdigris.inference import linear
    from verdigris.inference.model import LocalModel
    from verdigris.training import head
    from verdigris.training.trainer import train

    flops, product = 0, linear.product

    def counted(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
        nonlocal flops
        flops += 2 * x.numel() * len(weight)
        return product(x, weight, bias)

    linear.product = head.product = counted
    torch.backends.mkldnn.enabled = options.pop("onednn", True)
    loaded = LocalModel(find_checkpoint(model.base), model)
    os.environ["VERDIGRIS_CACHE"] = str(out / "cold cache")
    started = time.perf_counter()
    report = train(loaded, pairs, out / "adapter", SETTINGS.model_copy(update=options))
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "last_loss": report.steps[-1].loss, "gflops": flops / seconds / 1e9}


def run_trl(model: ModelSettings, pairs: list[Pair], options: dict[str, Any], out: Path) -> dict[str, Any]:
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import AutoModelForCausalLM
    from trl import DPOConfig, DPOTrainer

    checkpoint, device, dtype = find_checkpoint(model.base), choose_device(model), choose_dtype(model)
    network = AutoModelForCausalLM.from_pretrained(plain_weights(checkpoint), dtype=dtype, device_map=device)
    tokenizer = load_tokenizer(checkpoint)
    chat = ChatFormat(tokenizer, None)
    # Rendered beforehand, so that TRL is given exactly our tokens and none of the template's trailing ones.
    rows = [
        {
            "prompt": tokenizer.decode(chat.prompt(pair)),
            "chosen": tokenizer.decode(chat.exchange(pair, pair.chosen)[1]),
            "rejected": tokenizer.decode(chat.exchange(pair, pair.rejected)[1]),
        }
        for pair in pairs
    ]
    batch = options.pop("batch")
    config = DPOConfig(
        str(out),
        per_device_train_batch_size=batch,
        gradient_accumulation_steps=SETTINGS.batch_size // batch,
        num_train_epochs=SETTINGS.epochs,
        learning_rate=SETTINGS.learning_rate,
        beta=SETTINGS.beta,
        max_length=SETTINGS.max_length,
        use_cpu=device.type == "cpu",
        bf16=dtype == torch.bfloat16,
        fp16=dtype == torch.float16,
        logging_steps=1,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        **{"activation_checkpointing": False} | options,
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
    return {"seconds": time.perf_counter() - started, "last_loss": trainer.state.log_history[-2]["loss"]}


def main() -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    job = json.loads(sys.argv[1])
    model = ModelSettings(**job["model"])
    on_gpu = choose_device(model).type == "cuda"
    if on_gpu and job["gpu_gigabytes"]:
        share = job["gpu_gigabytes"] * 2**30 / torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(min(share, 1.0))
    run = run_ours if job["trainer"] == "ours" else run_trl
    with TemporaryDirectory() as out:
        figures = run(model, list(read_records(Path(job["pairs"]), Pair)), job["options"], Path(out))
    host_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        json.dumps(figures | {"peak_gb": (torch.cuda.max_memory_reserved() if on_gpu else host_peak) / 2**30})
    )


if __name__ == "__main__":
    main()
