"""Speed of checking code, against one unconfined Python process for each answer, and of plain answers."""

import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from verdigris.core.records import Interaction
from verdigris.core.settings.checks import CheckSettings
from verdigris.data.checks.checker import Checker
from verdigris.data.sandbox.sandbox import usable_cores

from .check_cases import code_answer, gsm8k_answers, humaneval, passes_unconfined, shared_folder

ANSWERS_PER_PROBLEM = 5
ROUNDS = 3


def seconds(work: Callable[[], int], expected: int) -> float:
    started = time.perf_counter()
    if (passes := work()) != expected:
        sys.exit(f"{passes} of {expected} answers passed, so the time means nothing.")
    return time.perf_counter() - started


def checked(answers: Sequence[Interaction]) -> int:
    """From a cold start, with default settings."""
    with Checker(CheckSettings()) as checker:
        return sum(each.verdict.status == "passed" for each in checker.check_all(answers))


def unconfined(programs: Sequence[str], at_once: int) -> int:
    with ThreadPoolExecutor(at_once) as threads:
        return sum(threads.map(passes_unconfined, programs))


def main() -> None:
    shared = shared_folder(__doc__)
    problems = humaneval(shared) * ANSWERS_PER_PROBLEM
    answers = [code_answer(problem, problem["solution"]) for problem in problems]
    programs = [f"{problem['solution']}\n{problem['tests']}" for problem in problems]
    cores = usable_cores()
    contenders = {"ours": partial(checked, answers)}
    contenders |= {f"peer_{count}": partial(unconfined, programs, count) for count in (cores, 2 * cores)}
    # In turns, so that other load on the machine falls on all alike.
    rounds = [{name: seconds(work, len(answers)) for name, work in contenders.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(each[name] for each in rounds) for name in contenders}
    ours, peer = medians.pop("ours"), min(medians.values())

    sums = [
        Interaction(id=str(n), prompt=f"Add {n} and 8.", response=f"{n} + 8 = {n + 8}", reference=str(n + 8))
        for n in range(50_000)
    ]
    worked = [answer for answer, _ in gsm8k_answers(shared)]
    figures = {
        "cores": cores,
        "code_answers": len(answers),
        "confined_per_second": round(len(answers) / ours),
        "unconfined_per_second": round(len(answers) / peer),
        "speedup": round(peer / ours, 2),
        "short_answers_per_second": round(len(sums) / seconds(partial(checked, sums), len(sums))),
        "gsm8k_answers_per_second": round(len(worked) / seconds(partial(checked, worked), checked(worked))),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
