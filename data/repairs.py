"""Live prompts that went wrong, as tasks to ask again: users rarely repeat one until it goes right."""

from ..core.records import CheckedInteraction, Task

_MOST_REMEMBERED = 100_000


class Repairs:
    def __init__(self, most: int) -> None:
        self._most = most
        self._failed: dict[str | None, Task] = {}
        self._solved: dict[str | None, None] = {}

    def see(self, checked: CheckedInteraction) -> None:
        """In the order of time. The latest failures are kept, which after a rollback are GREEN's."""
        interaction, verdict = checked.interaction, checked.verdict
        problem = interaction.problem
        if verdict.status == "passed":
            self._failed.pop(problem, None)
            self._solved[problem] = None
        # A bare report that an answer was wrong gives no way to confirm another.
        elif (
            verdict.status == "contradiction"
            and verdict.kind != "ground_truth"
            and problem not in self._solved
        ):
            self._failed.pop(problem, None)
            self._failed[problem] = Task(id=f"{interaction.origin}/repair", **interaction.question_fields())
        for remembered in (self._failed, self._solved):
            if len(remembered) > _MOST_REMEMBERED:
                for oldest in list(remembered)[: _MOST_REMEMBERED // 2]:
                    del remembered[oldest]

    def tasks(self) -> list[Task]:
        return list(self._failed.values())[::-1][: self._most]
