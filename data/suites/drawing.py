"""Choosing some of a suite's problems, without holding all of them."""

import heapq
from collections.abc import Iterable, Iterator, Mapping

from ...core.records import Question, Task
from ..readers.problems import problem_of
from .asking import Problem
from .splits import rank


def problem_name(question: Question) -> str:
    return question.problem or problem_of(question.prompt)


def least_used(problems: Iterable[Problem], count: int, uses: Mapping[str, int]) -> list[Problem]:
    """In the order given. It reads on only until it has met `count` unused ones."""
    met: list[tuple[int, int, Problem]] = []
    unused = 0
    for problem in problems:
        met.append((used := uses.get(problem.task.id, 0), len(met), problem))
        if (unused := unused + (used <= 0)) == count:
            break
    return [problem for *_, problem in sorted(heapq.nsmallest(count, met), key=lambda entry: entry[1])]


def lowest_ranked(tasks: Iterable[Task], draw: str, count: int, uses: Mapping[str, int]) -> list[Task]:
    """A seeded sample of the least used ids, holding little more than `count` tasks at any time."""

    def place(task: Task) -> float:
        return rank(problem_name(task), draw)

    def lowest() -> list[Task]:
        return heapq.nsmallest(count, kept.values(), key=lambda t: (uses.get(problem_name(t), 0), place(t)))

    kept: dict[str, Task] = {}
    for task in tasks:
        kept.setdefault(task.id, task)
        if len(kept) > 4 * count:
            kept = {task.id: task for task in lowest()}
    return sorted(lowest(), key=place)


def distinct(groups: Iterable[list[Task]]) -> Iterator[list[Task]]:
    """Suites may overlap, and an item that came twice would count twice."""
    seen: set[str] = set()
    for group in groups:
        if group[0].id not in seen:
            seen.add(group[0].id)
            yield group
