"""A cycle on input that we did not write: pairs from GSM8K's model solutions, judged on other problems."""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.demo import cycle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--problems", type=int, default=300, help="How many of the solved problems to mine.")
    given = parser.parse_args()
    data = given.shared.resolve() / "data/gsm8k"
    with TemporaryDirectory() as scratch:
        log, config = Path(scratch, "solutions.jsonl"), Path(scratch, "settings.yaml")
        log.write_bytes(
            b"\n".join((data / "model_solutions.jsonl").read_bytes().splitlines()[: given.problems])
        )
        judged = {"held_out": True, "claims": False, "development": 40, "evaluation": 200}
        settings = {
            "model": {"base": "HuggingFaceTB/SmolLM2-135M-Instruct", "quantize": True},
            "logs": {"paths": [str(log)]},
            "suites": [{"source": str(data / "train.jsonl"), **judged}],
            "decoding": {"max_new_tokens": 256},
            "pairs": {"per_prompt": 1},
            "train": {"epochs": 1, "learning_rate": 0.0007},
        }
        config.write_text(json.dumps(settings))
        figures = cycle(Path(scratch, "work"), "cycle", "--config", config)
        pairs = json.loads(Path(scratch, "work/cycles/1/audit.json").read_bytes())["kept"]
    print(json.dumps({"pairs": pairs, **figures}))


if __name__ == "__main__":
    main()
