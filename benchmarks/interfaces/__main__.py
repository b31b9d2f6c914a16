"""Time each area at both scales, and name the commands that no area timed."""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict

from typer.main import get_command

from verdigris.pipeline.cli import app

from .timing import measure_area

AREAS = ("data", "promotion", "models", "cycle", "review", "gateway", "store", "agent")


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
                for timing in pool.submit(measure_area, area, scale).result():
                    figures = asdict(timing)
                    rows.setdefault(figures.pop("interface"), {})[f"x{scale}"] = figures
    timed = {name.split()[1] for name in rows if name.startswith("verdigris ")}
    print(
        json.dumps({"interfaces": rows, "untimed_commands": sorted(get_command(app).commands.keys() - timed)})
    )


if __name__ == "__main__":
    main()
