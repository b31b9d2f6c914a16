"""`init`, `doctor` and each phase of a cycle, on a small random model that is taught one answer."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from .letter_model import write_letter_model
from .timing import Timing, time_command


def measure(scale: int, folder: Path) -> Iterator[Timing]:
    logged, judged = 2000 * scale, 50 * scale
    os.environ["VERDIGRIS_CACHE"] = str(folder / "cache")
    write_letter_model(folder / "model")
    answers = ({"prompt": f"Box {n}?", "reference": "7", "response": "3"} for n in range(logged))
    corrected = (answer | {"correction": "7"} if n % 32 == 0 else answer for n, answer in enumerate(answers))
    (folder / "log.jsonl").write_text("\n".join(map(json.dumps, corrected)))
    run = partial(time_command, cwd=folder)
    yield run("init", "one file", "--model", "model", "--logs", "log.jsonl")

    settings = {
        "model": {"base": "model", "device": "cpu"},
        "logs": {"paths": ["log.jsonl"]},
        "suites": [{"source": "logs", "claims": False, "collect": judged, "evaluation": judged}],
        "decoding": {"max_new_tokens": 8},
        "train": {"learning_rate": 0.003, "epochs": 6},
    }
    (folder / "verdigris.yaml").write_text(json.dumps(settings))
    size = f"{logged:,} logged answers, {judged} items"
    yield run("doctor", size)
    for phase in ("collect", "check", "pairs", "baseline", "train", "gate", "rollout"):
        yield replace(run(phase, size), interface=f"verdigris {phase} (phase)")
    yield replace(run("cycle --force", size, "--set", "workspace=whole"), interface="verdigris cycle (whole)")
