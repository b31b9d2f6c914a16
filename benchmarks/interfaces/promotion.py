"""The gate, the rollout's step, and the commands for labels on a workspace with both logs and calls."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from random import Random

import numpy as np

from benchmarks import gate, rollout
from verdigris.core.files import write_records
from verdigris.promotion.gate import decide
from verdigris.promotion.rollout import hear_early, start, step

from .store_filling import fill
from .timing import Timing, time_call, time_command

_ITEMS, _BATCHES, _RECORDS, _CALLS = 1000, 30, 1000, 10_000
_ANSWERS = (
    "Yes, it plainly does, and there is no room for doubt on that, so go ahead with it today.",
    "It seems not: see Section 4 and Article 12 of the rule, and the guidance in Paragraph 7 [1] [2].",
)


def measure(scale: int, folder: Path) -> Iterator[Timing]:
    yield from _gate(_ITEMS * scale, folder)
    yield from _rollout(_BATCHES * scale)
    yield from _labels(_RECORDS * scale, _CALLS * scale, folder)


def _gate(items: int, folder: Path) -> Iterator[Timing]:
    random, size = np.random.default_rng(0), f"{items:,} items"
    case = gate.Case(items, gate.Model((0.75,)), fields=gate.TWO_FIELDS)
    difficulty = random.normal(size=items)
    blue, green = (gate.answer(case, model, difficulty, random) for model in (case.blue, case.green))
    write_records(folder / "blue.jsonl", blue)
    write_records(folder / "green.jsonl", green)
    files = "--blue", "blue.jsonl", "--green", "green.jsonl"
    for name in ("gate", "gate --json"):
        yield time_command(name, size, *files, cwd=folder, exits=(0, 3, 4))
    yield time_call("decide()", size, partial(decide, blue, green, gate.SETTINGS), repeats=3)


def _rollout(batches: int) -> Iterator[Timing]:
    traffic = rollout.Traffic(rollout.Case("heavy_users"), np.random.default_rng(0))
    outcomes = [each for _ in range(batches) for each in traffic.serve(0.5)]
    settings, size = rollout.SETTINGS, f"{len(outcomes):,} outcomes"
    state = start(settings, now=0)
    yield time_call("step()", size, partial(step, state, outcomes, settings, rollout.POLICY, 0), repeats=3)
    yield time_call("hear_early()", size, partial(hear_early, state, outcomes, settings), repeats=3)


def _labels(records: int, calls: int, folder: Path) -> Iterator[Timing]:
    random = Random(0)
    with (folder / "desk.jsonl").open("w") as log:
        for number in range(records):
            said = {"prompt": f"Does rule {number // 2} apply?", "response": _ANSWERS[number % 2]}
            print(json.dumps(said | {"id": number, "rating": random.randrange(2)}), file=log)
    settings = {"logs": {"paths": ["desk.jsonl"]}, "calibrator": {"columns": {"rating": "rating"}}}
    (folder / "verdigris.yaml").write_text(json.dumps(settings | {"workspace": "work"}))
    fill(folder / "work", calls)

    timed = partial(time_command, cwd=folder)
    size = f"{records:,} log records, {calls:,} calls"
    yield timed("label --out", size, "asked.csv")
    told = [f"{id},{random.random() < 0.7}" for id in range(records // 10)]
    (folder / "told.csv").write_text("\n".join(["id,correct", *told]))
    yield timed("label --import", f"{len(told):,} labels", "told.csv")
    yield timed("calibrate", size)
    yield timed("rank", size, "Does rule 0 apply?")
