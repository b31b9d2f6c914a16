"""What the benchmarks that simulate many runs share."""

import argparse
import zlib
from collections.abc import Collection, Iterator

import numpy as np


def options_parser(description: str | None, cases: Collection[str], runs: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=int, default=runs)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", nargs="+", choices=list(cases), default=list(cases), metavar="CASE")
    return parser


def streams(case: str, runs: int, seed: int) -> Iterator[np.random.Generator]:
    """One for each run, whichever other cases are run."""
    return (np.random.default_rng([seed, zlib.crc32(case.encode()), number]) for number in range(runs))
