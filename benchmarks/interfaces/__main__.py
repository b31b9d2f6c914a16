"""Time each area at both scales, and name the commands that no area timed."""

import argparse
import importlib
import json
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

from typer.main import get_command

from verdigris.pipeline.cli import app

from .timing import Timing

AREAS = ("data", "promotion", "models", "cycle", "review", "gateway", "store", "agent")


def _measure(area: str, scale: int) -> list[Timing]:
    timings = []
    with tempfile.TemporaryDirectory(prefix=f"verdigris-{area}-") as folder:
        for each in importlib.import_module(f"{__package__}.{area}").measure(scale, Path(folder)):
            memory = f"{each.peak_mb} MB" if each.peak_mb else ""
            print(
                f"{each.interface:42} {each.size:40} {each.seconds:9.4f} s {each.cpu_seconds:9.4f} cpu {memory}",
                file=sys.stderr,
            )
            timings.append(each)
    return timings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--areas", nargs="+", choices=AREAS, default=AREAS)
    parser.add_argument("--scales", nargs="+", type=int, default=(1, 10))
    options = parser.parse_args()
    rows: dict[str, dict[str, object]] = {}
    # A process for each, so that no area finds another's imports or caches warm.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for area in options.areas:
            for scale in options.scales:
                for timing in pool.submit(_measure, area, scale).result():
                    figures = asdict(timing)
                    rows.setdefault(figures.pop("interface"), {})[f"x{scale}"] = figures
    timed = {name.split()[1] for name in rows if name.startswith("verdigris ")}
    print(
        json.dumps({"interfaces": rows, "untimed_commands": sorted(get_command(app).commands.keys() - timed)})
    )


if __name__ == "__main__":
    main()
