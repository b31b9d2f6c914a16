"""Training beside TRL, and generation beside transformers, on a GPU and a random 7B AWQ checkpoint.

Both sides run in this process, on weights that are loaded once. Every setting of either side runs twice and
the faster run counts, so that no one is timed while compiling or loading kernels.
"""

import argparse
import copy
import gc
import json
import os
import random
import sys
import timeit
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from benchmarks.generate import batched
from benchmarks.random_awq import SHAPE, TINY, write_random_awq
from benchmarks.train import short_pairs
from benchmarks.train_contestants import Options, load_plain, run_ours, run_trl
from verdigris.core.records import Pair
from verdigris.core.settings.models import DecodingSettings, ModelSettings
from verdigris.inference.checkpoint import find_checkpoint
from verdigris.inference.dequantize import plain_weights
from verdigris.inference.generation import generate
from verdigris.inference.model import LocalModel

Trainer = Callable[[list[Pair], Options, Path], Options]

RECOMPUTE = {"activation_checkpointing": True}
RECOMPUTE_HALF = RECOMPUTE | {
    "activation_checkpointing_kwargs": {"every_n_layers": 2, "use_reentrant": False}
}
CUDNN = {"cudnn_attention": True, "pad_to_multiple_of": 32}  # It compiles once for each length.
# TRL's two likeliest settings for 24 GB and for 80 GB. Smaller batches lose by launching more kernels, and a
# precomputed reference by hashing the whole model.
TRL_SETTINGS: dict[str, tuple[list[Options], list[Options]]] = {
    "gsm8k_like": (
        [RECOMPUTE | {"batch": 8}, RECOMPUTE | CUDNN | {"batch": 8}],
        [{"batch": 8}, CUDNN | {"batch": 8}],
    ),
    "shared_prefix": (
        [RECOMPUTE | {"batch": 8}, RECOMPUTE_HALF | {"batch": 8}],
        [{"batch": 8}, CUDNN | {"batch": 8}],
    ),
    "long": (
        [RECOMPUTE | {"batch": 2}, RECOMPUTE | CUDNN | {"batch": 2}],
        [{"batch": 1}, CUDNN | {"batch": 1}],
    ),
}


def trl_settings(workload: str, gigabytes: float) -> list[Options]:
    """With Liger's fused kernels, if they are installed."""
    lean, roomy = TRL_SETTINGS[workload]
    card = torch.cuda.get_device_properties(0).total_memory / 2**30 if torch.cuda.is_available() else 0
    room = min(gigabytes or card, card)
    liger = {"use_liger_kernel": torch.cuda.is_available() and find_spec("liger_kernel") is not None}
    return [options | liger for options in (lean if room < 24 else roomy if room > 70 else lean + roomy)]


def random_pairs(count: int, prompt: tuple[int, int], answer: tuple[int, int]) -> list[Pair]:
    """Of digits, so that a text's length is its number of tokens."""
    draw = random.Random(0)

    def text(lengths: tuple[int, int]) -> str:
        return "".join(draw.choices("0123456789", k=draw.randint(*lengths)))

    system = text((22, 22))  # With the template's own, 30 tokens of a prompt are not the question.
    return [
        Pair(prompt=system + text(prompt), chosen=text(answer), rejected=text(answer)) for _ in range(count)
    ]


def limit_memory(gigabytes: float) -> None:
    """Start from an empty allocator, which may take this much. 0 is the whole card."""
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        share = gigabytes * 2**30 / torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(min(share, 1.0) or 1.0)


def measure(trainer: Trainer, pairs: list[Pair], options: Options, gigabytes: float) -> Options:
    runs: list[Options] = []
    for _ in range(2):
        limit_memory(gigabytes)
        # It shows that earlier runs have left nothing behind at this one's cost.
        figures: Options = {"starting_gb": torch.cuda.memory_reserved() / 2**30}
        try:
            with TemporaryDirectory() as out, redirect_stdout(sys.stderr):
                figures |= trainer(pairs, options, Path(out))
        except torch.OutOfMemoryError:
            return {"options": options, "failed": "out of memory"}
        runs.append(figures | {"peak_gb": torch.cuda.max_memory_reserved() / 2**30})
    fastest = min(runs, key=lambda run: run["seconds"])
    return {"options": options, **fastest, "first_seconds": runs[0]["seconds"]}


def trl_trainer(model: ModelSettings) -> Trainer:
    network, tokenizer = load_plain(model)

    def run(pairs: list[Pair], options: Options, out: Path) -> Options:
        # TRL changes the modules that it is given, so each run gets new ones around the same weights.
        fresh = copy.deepcopy(network, {id(weight): weight for weight in network.parameters()})
        return run_trl(fresh, tokenizer, pairs, options, out)

    return run


def generation_seconds(settings: ModelSettings, questions: list[Pair], limit: int) -> dict[str, float]:
    """Greedy, in one batch. Random weights never stop early, so we gain nothing by dropping finished rows."""

    def timed(work: Callable[[], Any]) -> float:
        return min(timeit.repeat(work, setup=gc.enable, repeat=2, number=1))

    limit_memory(0)
    model = LocalModel(find_checkpoint(settings.base), settings)
    prompts, stops = [model.chat.prompt(question) for question in questions], model.chat.stops
    decoding = DecodingSettings(max_new_tokens=limit, batch_size=len(questions), cache_megabytes=4096)
    ours = timed(partial(generate, model, questions, decoding))
    del model
    limit_memory(0)
    torch.backends.cuda.enable_cudnn_sdp(False)  # It would compile again for every step's length.
    theirs = partial(batched, load_plain(settings)[0], prompts, limit, stops, len(prompts))
    with torch.no_grad():
        return {
            "ours": ours,
            "generate": timed(partial(theirs, False)),
            "with_prefix_cache": timed(partial(theirs, True)),
        }


def training_runs(
    model: ModelSettings, workloads: dict[str, list[Pair]], caps: list[float], alone: bool
) -> dict[str, Options]:
    cases = {
        f"{name}_{cap:g}gb" if cap else f"{name}_uncapped": (name, cap) for cap in caps for name in workloads
    }
    runs: dict[str, Options] = {case: {"ours": [], "trl": []} for case in cases}

    def run_all(side: str, trainer: Trainer, settings: Callable[[str, float], list[Options]]) -> None:
        for case, (name, cap) in cases.items():
            for options in settings(name, cap):
                runs[case][side].append(measure(trainer, workloads[name], options, cap))
                print(case, side, runs[case][side][-1], flush=True)

    run_all("ours", partial(run_ours, LocalModel(find_checkpoint(model.base), model)), lambda *_: [{}])
    limit_memory(0)
    if not alone:
        run_all("trl", trl_trainer(model), trl_settings)
    for run in runs.values():
        if finished := [each["seconds"] for each in run["trl"] if "failed" not in each]:
            run["speedup"] = round(min(finished) / run["ours"][0]["seconds"], 2)
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--gigabytes",
        type=float,
        nargs="+",
        default=[23, 0],
        help="Caps on both trainers' GPU memory. 0 is the whole card.",
    )
    parser.add_argument("--pairs", type=int, default=128)
    parser.add_argument("--alone", action="store_true", help="Only our trainer.")
    parser.add_argument(
        "--rehearse", action="store_true", help="Run a tiny shape, to check this script on CPU."
    )
    given = parser.parse_args()
    on_gpu = torch.cuda.is_available()
    if not given.rehearse and not on_gpu:
        parser.error("torch sees no GPU.")
    workloads = {
        "gsm8k_like": random_pairs(given.pairs, (30, 110), (50, 220)),
        "shared_prefix": list(short_pairs(2 * given.pairs)),
        "long": random_pairs(
            max(1, given.pairs // 16), (30, 110), (90, 100) if given.rehearse else (1900, 2000)
        ),
    }
    with TemporaryDirectory() as scratch:
        os.environ["VERDIGRIS_CACHE"] = str(Path(scratch, "cache"))
        model, device = ModelSettings(base=scratch), "cuda" if on_gpu else "cpu"
        write_random_awq(Path(scratch), SHAPE | TINY if given.rehearse else SHAPE, device)
        plain_weights(find_checkpoint(scratch), device)
        figures: Options = {
            "device": torch.cuda.get_device_name() if on_gpu else "cpu",
            "torch": torch.__version__,
        }
        if not given.alone:  # First, since Liger's patches outlast the trainer that made them.
            questions = random_pairs(2 * given.pairs, (30, 110), (1, 1))
            seconds = generation_seconds(model, questions, 4 if given.rehearse else 128)
            print("generation", seconds, flush=True)
            peer = min(seconds["generate"], seconds["with_prefix_cache"])
            figures |= {"generation_speedup": round(peer / seconds["ours"], 2), "generation": seconds}
        limit_memory(0)
        runs = training_runs(model, workloads, given.gigabytes, given.alone)
    figures |= {f"{case}_speedup": run["speedup"] for case, run in runs.items() if "speedup" in run}
    peak = max(run["ours"][0]["peak_gb"] for run in runs.values())
    print(json.dumps(figures | {"peak_gb": peak, "runs": runs}))


if __name__ == "__main__":
    main()
