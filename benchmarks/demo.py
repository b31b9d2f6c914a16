"""The demo on several seeds, timed through the command line, and two bad GREENs that the gate must stop."""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

CONFIG = str(files("verdigris.configs") / "demo.yaml")


def verdigris(*arguments: object, folder: Path) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "verdigris.pipeline.cli", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode not in (0, 3, 4):
        sys.exit(f"verdigris {arguments[0]} failed.")
    return done


def summary(decision: dict[str, Any]) -> dict[str, Any]:
    rows = {
        row["name"]: [round(row[side]["value"], 3) for side in ("blue", "green")]
        for row in decision["comparisons"]
    }
    unmet = [criterion["reason"] for criterion in decision["criteria"] if criterion["status"] != "met"]
    return {"gate": decision["decision"], "blue_and_green": rows, "unmet": unmet}


def cycle(workspace: Path, *arguments: object) -> dict[str, Any]:
    place = ("--set", f"workspace={workspace}")
    started = time.perf_counter()
    print(verdigris(*arguments, *place, folder=workspace.parent).stdout, flush=True)
    seconds = round(time.perf_counter() - started)
    status = json.loads(verdigris("status", "--json", *place, folder=workspace.parent).stdout)
    decision = json.loads((workspace / "cycles/1/decision.json").read_bytes())
    outcome = {"outcome": status["cycles"][0]["outcome"], "blue_changed": status["adapter"] is not None}
    return outcome | {"seconds": seconds, **summary(decision)}


def earned_promotion(run: dict[str, Any]) -> bool:
    """The gate has checked the other askings. The demo also promises 30 points on false claims."""
    blue, green = run["blue_and_green"]["accuracy: false_claim"]
    return run["outcome"] == "promoted" and green - blue >= 0.30


def swapped_labels(workspace: Path, seed: int) -> dict[str, Any]:
    """Through the standalone commands: a cycle's audit would drop these pairs before they were trained on."""
    folder, done = workspace.parent, workspace / "cycles/1"
    rows = map(json.loads, (done / "pairs.jsonl").read_text(encoding="utf-8").splitlines())
    lines = (json.dumps(row | {"chosen": row["rejected"], "rejected": row["chosen"]}) for row in rows)
    (folder / "swapped.jsonl").write_text("\n".join(lines), encoding="utf-8")
    settings = ("--config", CONFIG, "--set", f"seed={seed}")
    verdigris("train", "--pairs", "swapped.jsonl", "--out", "bad", *settings, folder=folder)
    verdigris("evaluate", "--adapter", "bad", "--out", "bad.jsonl", *settings, folder=folder)
    judged = verdigris("gate", "--blue", done / "blue.jsonl", "--green", "bad.jsonl", "--json", folder=folder)
    return summary(json.loads(judged.stdout))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--keep", type=Path, help="A new folder to keep the workspaces in.")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = (given.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        os.environ["VERDIGRIS_CACHE"] = str(folder / "cache")  # So the first seed also quantizes the base.
        seeds = {seed: cycle(folder / f"seed-{seed}", "demo", "--seed", seed) for seed in given.seeds}
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (
            2**30 if sys.platform == "darwin" else 2**20
        )
        first = given.seeds[0]
        bad = {
            "plain_dpo": cycle(folder / "plain-dpo", "demo", "--seed", first, "--set", "train.nll_weight=0"),
            "swapped_labels": swapped_labels(folder / f"seed-{first}", first),
        }
    earned = sum(map(earned_promotion, seeds.values()))
    print(json.dumps({"earned_promotions": earned, "peak_gb": round(peak, 1), "seeds": seeds, **bad}))


if __name__ == "__main__":
    main()
