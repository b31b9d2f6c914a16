"""Live prompts that went wrong, as tasks to ask again: users rarely repeat one until it goes right."""

from collections import defaultdict
from itertools import chain, islice, zip_longest

from ..core.records import CheckedInteraction, Task

_MOST_REMEMBERED = 100_000


class Repairs:
    def __init__(self, most: int) -> None:
        self._most = most
        self._failed = defaultdict[str | None, dict[str | None, Task]](dict)
        """By version, then by problem."""
        self._solved: dict[str | None, None] = {}

    def see(self, checked: CheckedInteraction) -> None:
        """In the order of time."""
        interaction, verdict = checked.interaction, checked.verdict
        problem = interaction.problem
        if verdict.status == "passed":
            for failed in self._failed.values():
                failed.pop(problem, None)
            self._solved[problem] = None
        # A bare report that an answer was wrong gives no way to confirm another.
        elif (
            verdict.status == "contradiction"
            and verdict.kind != "ground_truth"
            and problem not in self._solved
        ):
            failed = self._failed[interaction.model]
            failed.pop(problem, None)
            failed[problem] = Task(id=f"{interaction.origin}/repair", **interaction.question_fields())
        for remembered in (self._failed[interaction.model], self._solved):
            if len(remembered) > _MOST_REMEMBERED:
                for oldest in list(remembered)[: _MOST_REMEMBERED // 2]:
                    del remembered[oldest]

    def tasks(self) -> list[Task]:
        """Each version's latest, in turns. A canary's failures are few beside BLUE's, and soon older."""
        turns = zip_longest(*(reversed(failed.values()) for failed in self._failed.values()))
        by_problem = {task.problem: task for task in chain.from_iterable(turns) if task}
        return list(islice(by_problem.values(), self._most))
