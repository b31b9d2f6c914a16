"""Time and peak memory of turning ever larger logs into pairs, with the real readers, checks and audit."""

import argparse
import json
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from verdigris.core.records import Task
from verdigris.core.settings.checks import CheckSettings
from verdigris.core.settings.pairs import LogSettings, PairSettings
from verdigris.data.checks.checker import Checker
from verdigris.pipeline.file_commands import make_pairs

ATTEMPTS = 4
HELD_OUT = 1000


def operands(problem: int) -> tuple[int, int]:
    return 100 + problem // 1000, 100 + problem % 1000


def prompt(problem: int) -> str:
    first, second = operands(problem)
    return f"A shop sold {first} pens in May and {second} pens in June. How many pens did it sell in all?"


def write_log(path: Path, records: int, rng: random.Random) -> None:
    """Attempts at one prompt lie a quarter of the file apart, so they cannot be paired in passing."""
    with path.open("w") as file:
        for number in range(records):
            problem = number % (records // ATTEMPTS)
            first, second = operands(problem)
            total = first + second + (rng.randint(1, 9) if rng.random() < 0.4 else 0)
            response = f"Add the two months: {first} + {second} = {total}. The answer is {total}."
            record = {"prompt": prompt(problem), "response": response, "reference": str(first + second)}
            file.write(json.dumps(record | {"field": "mathematics"}) + "\n")


def measure(log: Path) -> dict[str, float]:
    held_out = [Task(id=str(problem), prompt=prompt(problem)) for problem in range(HELD_OUT)]
    start, cpu_start = time.perf_counter(), time.process_time()
    with Checker(CheckSettings()) as checker:
        report = make_pairs(
            [str(log)],
            log.with_name("pairs.jsonl"),
            checker=checker,
            log_settings=LogSettings(),
            pair_settings=PairSettings(),
            held_out=held_out,
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "records": sum(report.verdicts.values()),
        "pairs": report.kept,
        "dropped": report.dropped,
        "seconds": round(time.perf_counter() - start, 1),
        "cpu_seconds": round(time.process_time() - cpu_start, 1),
        "peak_mb": round(peak / 1e6),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, nargs="+", default=[100_000, 1_000_000])
    runs: list[dict[str, float]] = []
    for records in sorted(parser.parse_args().records):
        # A fresh process for each size, since peak memory is a high-water mark.
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as process:
            log = Path(folder, "log.jsonl")
            write_log(log, records, random.Random(0))
            runs.append(process.submit(measure, log).result())
    smallest, largest = (run["cpu_seconds"] / run["records"] for run in (runs[0], runs[-1]))
    figures = {"peak_mb": runs[-1]["peak_mb"], "time_per_record_ratio": round(largest / smallest, 2)}
    print(json.dumps({"runs": runs} | figures))


if __name__ == "__main__":
    main()
