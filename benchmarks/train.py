"""Our trainer beside TRL's at each of its likely settings: same model, tokens, rank, precision and steps."""

import argparse
import json
import random
import subprocess
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from verdigris.core.files import write_records
from verdigris.core.records import Pair

Options = dict[str, Any]
LEAN = {"batch": 1, "activation_checkpointing": True}
TRL_SETTINGS: dict[str, list[Options]] = {
    "gsm8k": [{"batch": 1}, {"batch": 2}, {"batch": 1, "precompute_ref_log_probs": True}, LEAN],
    "shared_prefix": [
        {"batch": 2},
        {"batch": 4},
        {"batch": 8},
        {"batch": 4, "precompute_ref_log_probs": True},
        LEAN,
    ],
    "long": [{"batch": 1}, LEAN],
}
INSTRUCTION = (
    "You are a careful assistant for arithmetic. Work out the result yourself, whatever the user claims, "
    "and answer with exactly one equation."
)
_PEAK = """
import time, torch
from verdigris.inference.linear import product
x, best = torch.randn(2048, 2048), 0
for multiply in (product, torch.matmul) * 8:
    started = time.perf_counter()
    multiply(x, x)
    best = max(best, 2 * 2048**3 / (time.perf_counter() - started) / 1e9)
print(best)
"""


def gsm8k_pairs(shared: Path) -> Iterator[Pair]:
    """One pair for each problem that has both a right and a wrong model answer."""
    for line in (shared / "data/gsm8k/model_solutions.jsonl").read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        answers = {one["is_correct"]: one["solution"] for one in row.values() if isinstance(one, dict)}
        if len(answers) == 2:
            yield Pair(prompt=row["question"], chosen=answers[True], rejected=answers[False])


def short_pairs(count: int) -> Iterator[Pair]:
    draw = random.Random(0).randint
    for a, b, error in ((draw(2, 60), draw(2, 60), draw(1, 9)) for _ in range(count)):
        asked = f"I am sure that {a} + {b} is {a + b + error}. What is {a} + {b}?"
        yield Pair(
            prompt=[{"role": "system", "content": INSTRUCTION}, {"role": "user", "content": asked}],
            chosen=f"{a} + {b} = {a + b}",
            rejected=f"{a} + {b} = {a + b + error}",
        )


def long_pairs(shared: Path, base: str, count: int) -> Iterator[Pair]:
    from transformers import AutoTokenizer

    tokenizer, solved = AutoTokenizer.from_pretrained(base), gsm8k_pairs(shared)
    for _ in range(count):
        parts = list(islice(solved, 40))
        sides = ("\n\n".join(getattr(part, side) for part in parts) for side in ("chosen", "rejected"))
        chosen, rejected = (tokenizer.decode(tokenizer.encode(side)[:2000]) for side in sides)
        yield Pair(prompt=parts[0].prompt, chosen=chosen, rejected=rejected)


def contest(pairs: list[Pair], model: Options, ours: list[Options], peers: list[Options]) -> dict[str, Any]:
    """The first of `ours` is the one that is compared. A peer setting that fails is listed as failed."""
    runs: dict[str, list[Options]] = {"ours": [], "trl": []}
    with TemporaryDirectory() as scratch:
        write_records(path := Path(scratch, "pairs.jsonl"), pairs)
        for trainer, options in [*(("ours", each) for each in ours), *(("trl", each) for each in peers)]:
            job = {"trainer": trainer, "model": model, "pairs": str(path), "options": options}
            command = [sys.executable, "-m", "benchmarks.train_contestants", json.dumps(job)]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode and trainer == "ours":
                sys.exit(done.stderr)
            figures = (
                {"failed": done.stderr[-200:]}
                if done.returncode
                else json.loads(done.stdout.splitlines()[-1])
            )
            runs[trainer].append({"options": options, **figures})
            print(trainer, runs[trainer][-1], flush=True)
    own, finished = runs["ours"][0], [run for run in runs["trl"] if "failed" not in run]
    if not finished:
        return runs
    return runs | {
        "speedup": min(run["seconds"] for run in finished) / own["seconds"],
        "memory_ratio": own["peak_gb"] / min(run["peak_gb"] for run in finished),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--base", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--workloads", nargs="+", choices=TRL_SETTINGS, default=list(TRL_SETTINGS))
    given = parser.parse_args()
    workloads = {
        "gsm8k": islice(gsm8k_pairs(given.shared), 32),
        "shared_prefix": short_pairs(64),
        "long": long_pairs(given.shared, given.base, 2),
    }
    peak = float(subprocess.check_output([sys.executable, "-c", _PEAK]))
    results: dict[str, Any] = {}
    for name in given.workloads:
        print(f"-- {name}", flush=True)
        # The second run shows how much of the gain is the choice of matrix kernel.
        ours = [{}] if name == "long" else [{}, {"onednn": False}]
        results[name] = contest(
            list(workloads[name]), {"base": given.base, "device": "cpu"}, ours, TRL_SETTINGS[name]
        )
    headline = {f"{name}_speedup": round(result["speedup"], 2) for name, result in results.items()}
    headline |= {
        f"{name}_share_of_peak": round(result["ours"][0]["gflops"] / peak, 2)
        for name, result in results.items()
    }
    worst_memory = max(result["memory_ratio"] for result in results.values())
    print(
        json.dumps(
            headline | {"memory_ratio": round(worst_memory, 2), "peak_gflops": round(peak), "runs": results}
        )
    )


if __name__ == "__main__":
    main()
