"""What the benchmarks that simulate many runs share."""

import argparse
import json
import zlib
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

import numpy as np

T = TypeVar("T")


def options_parser(description: str | None, cases: Collection[str], runs: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=int, default=runs)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", nargs="+", choices=list(cases), default=list(cases), metavar="CASE")
    return parser


def measure_cases(options: argparse.Namespace, measure: Callable[[str, int, int], T]) -> dict[str, T]:
    """`measure` takes a case, the runs and the seed. Each case's figures are printed as they come."""
    figures: dict[str, T] = {}
    for case in options.cases:
        figures[case] = measure(case, options.runs, options.seed)
        print(f"{case:30}", json.dumps(figures[case]), flush=True)
    return figures


def streams(case: str, runs: int, seed: int) -> Iterator[np.random.Generator]:
    """One for each run, whichever other cases are run."""
    return (np.random.default_rng([seed, zlib.crc32(case.encode()), number]) for number in range(runs))
