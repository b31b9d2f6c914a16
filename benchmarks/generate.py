"""Our generation beside transformers' `generate` at its likely settings, on the same greedy answers."""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch

from verdigris.core.records import Task
from verdigris.core.settings.loading import load_settings
from verdigris.core.settings.models import DecodingSettings
from verdigris.data.readers.task_files import read_tasks
from verdigris.data.suites.suites import Suites
from verdigris.inference.generation import generate
from verdigris.inference.loading import load_network
from verdigris.inference.model import LocalModel
from verdigris.inference.prefix_tree import Tokens, shared_length
from verdigris.inference.quantize import base_checkpoint

Answers = dict[Tokens, list[int]]
TIE = 1e-3
"""Two tokens whose logits are this close may swap places with the order of additions."""


def batched(
    network: Any, prompts: list[Tokens], limit: int, stops: list[int], size: int, reuse_prefix: bool
) -> Answers:
    """Batches of like length. With `reuse_prefix`, what a batch shares runs once and its cache is copied."""
    answers: Answers = {}
    # The opening tokens tell the suites' instructions apart.
    ordered = sorted(prompts, key=lambda prompt: (prompt[:12] if reuse_prefix else (), len(prompt)))
    for start in range(0, len(ordered), size):
        batch = ordered[start : start + size]
        width = max(map(len, batch))
        shared = min(shared_length(*batch), min(map(len, batch)) - 1) if reuse_prefix else 0
        tokens = torch.tensor(
            [p[:shared] + (-1,) * (width - len(p)) + p[shared:] for p in batch], device=network.device
        )
        cache = None
        if shared:
            cache = network(input_ids=tokens[:1, :shared], logits_to_keep=1, use_cache=True).cache
            cache.batch_repeat_interleave(len(batch))
        output = network.generate(
            input_ids=tokens.clamp(min=0),
            attention_mask=(tokens >= 0).long(),
            cache=cache,
            max_new_tokens=limit,
            do_sample=False,
            use_cache=True,
            eos_token_id=stops,
            pad_token_id=stops[0],
        )
        answers.update(zip(batch, output[:, width:].tolist(), strict=True))
    return answers


def is_a_tie(network: Any, model: LocalModel, prompt: Tokens, theirs: list[int], ours: str) -> bool:
    """Whether the two best tokens were level at the first place where the answers part."""
    agreed = max(end for end in range(len(theirs)) if ours.startswith(model.chat.text(theirs[:end])))
    logits = network(input_ids=torch.tensor([[*prompt, *theirs[:agreed]]])).logits[0, -1]
    return bool(logits.topk(2).values.diff().abs() < TIE)


def contest(
    model: LocalModel, network: Any, tasks: list[Task], limit: int, sizes: list[int]
) -> dict[str, Any]:
    def timed(name: str, work: Callable[[], Any]) -> tuple[float, Any]:
        started = time.perf_counter()
        result = work()
        print(f"{name}: {(seconds := time.perf_counter() - started):.1f} s", flush=True)
        return seconds, result

    ours, replies = timed("ours", lambda: generate(model, tasks, DecodingSettings(max_new_tokens=limit)))
    prompts = [model.chat.prompt(task) for task in tasks]
    run = partial(batched, network, prompts, limit, model.chat.stops)
    plain = {size: timed(f"generate, batch {size}", partial(run, size, False)) for size in sizes}
    cached = {
        size: timed(f"generate with a prefix cache, batch {size}", partial(run, size, True)) for size in sizes
    }
    best, answers = min(plain.values(), key=lambda result: result[0])
    best_cached = min(seconds for seconds, _ in cached.values())
    differing = [
        (prompt, reply.text)
        for prompt, reply in zip(prompts, replies, strict=True)
        if reply.text != model.chat.text(answers[prompt])
    ]
    return {
        "speedup": round(min(best, best_cached) / ours, 2),
        "seconds": {
            "ours": round(ours, 1),
            "generate": round(best, 1),
            "with_prefix_cache": round(best_cached, 1),
        },
        "answers": len(tasks),
        "differing": len(differing),
        "differing_without_a_tie": sum(
            not is_a_tie(network, model, p, answers[p], text) for p, text in differing
        ),
    }


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    given = parser.parse_args()
    settings = load_settings(Path(str(files("verdigris.configs") / "demo.yaml")), ["model.device=cpu"])
    checkpoint = base_checkpoint(settings.model)
    model, network = LocalModel(checkpoint, settings.model), load_network(checkpoint, settings.model)
    network(input_ids=torch.tensor([[1, 2]]))  # Neither side pays for reading the weights from disk.
    demo = contest(
        model,
        network,
        Suites(settings).tasks("evaluation"),
        settings.decoding.max_new_tokens,
        [64, 128, 256],
    )
    problems = read_tasks(str(given.shared / "data/gsm8k/train.jsonl"))[:64]
    print(json.dumps(demo | {"gsm8k": contest(model, network, problems, 200, [32, 64])}))


if __name__ == "__main__":
    main()
