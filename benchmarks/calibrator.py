"""Whether a persuasive GREEN gets promoted, and how many labels active choice saves: simulated and on GSM8K.

The scenarios and the definition of quality are in calibrator_worlds.py.
"""

import json
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

from benchmarks import calibrator_labels, calibrator_promotion
from benchmarks.calibrator_promotion import STAGES
from benchmarks.calibrator_worlds import GREENS, TRAFFIC, Gsm8k, simulated_contest, simulated_split
from benchmarks.seeded import options_parser, streams

CASES = [
    *(f"simulated/{name}" for name in (*GREENS, *TRAFFIC)),
    *(f"gsm8k/{name}" for name in (*Gsm8k.GREENS, "mixed")),
]
Figures = Mapping[str, float | None]


def headline(cases: Mapping[str, Figures], source: str) -> Figures:
    """Promotions are the worst of gate and canary, each on its own, over the GREENs that deserve none."""

    def rates(figure: str, *greens: str) -> list[float]:
        found = [
            figures for name, figures in cases.items() if name in (f"{source}/{each}" for each in greens)
        ]
        return [
            rate for each in found for stage in STAGES if (rate := each.get(f"{stage}_{figure}")) is not None
        ]

    return {
        "persuasive_promoted": max(
            rates("promote", "persuasive", "persuasive_labels_withheld"), default=None
        ),
        "equal_but_liked_promoted": max(rates("promote", "equal_but_liked"), default=None),
        "persuasive_promoted_by_acceptance": max(rates("promote_by_acceptance", "persuasive"), default=None),
        "persuasive_promoted_uncorrected": max(rates("promote_by_uncorrected", "persuasive"), default=None),
        "better_promoted": min(rates("promote", "better"), default=None),
        "label_saving": cases.get(f"{source}/mixed", {}).get("label_saving"),
    }


def main() -> None:
    parser = options_parser(__doc__, CASES, runs=100)
    parser.add_argument("--curves", type=int, default=32, help="Runs for each figure of label saving.")
    parser.add_argument("--stages", nargs="+", choices=list(STAGES), default=list(STAGES))
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    options = parser.parse_args()
    path = options.shared / "data/gsm8k/model_solutions.jsonl"
    gsm8k = cache(partial(Gsm8k, path))
    cases: dict[str, Figures] = {}
    for case in options.cases:
        source, name = case.split("/")
        real = source == "gsm8k"
        if real and not path.exists():
            print(f"{case}: skipped, as there is no {path}. Name its folder with --shared.")
            continue
        if name in TRAFFIC:
            splits = gsm8k().split if real else partial(simulated_split, name)
            cases[case] = calibrator_labels.measure(splits, streams(case, options.curves, options.seed))
        else:
            contests = partial(gsm8k().contest if real else simulated_contest, name)
            cases[case] = calibrator_promotion.measure(
                contests, streams(case, options.runs, options.seed), options.stages
            )
        print(case, *(f"{key} {value}" for key, value in cases[case].items()), flush=True)
    summary = {**headline(cases, "simulated"), "gsm8k": headline(cases, "gsm8k")}
    print(json.dumps({**summary, "runs": options.runs, "curves": options.curves, "cases": cases}))


if __name__ == "__main__":
    main()
