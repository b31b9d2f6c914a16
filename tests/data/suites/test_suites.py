import json
import re

import pytest

from verdigris.core.records import Reply
from verdigris.core.settings.checks import CheckSettings
from verdigris.core.settings.root import Settings
from verdigris.core.settings.suites import CollectSettings
from verdigris.data.checks.checker import Checker
from verdigris.data.collection import collect_answers
from verdigris.data.suites.suites import Suites

GENERATED = [
    {"source": name, "collect": 150, "evaluation": 150} for name in ("arithmetic", "python_expressions")
]


def suites(seed=0, given=GENERATED):
    return Suites(Settings(seed=seed, suites=given))


def slots(task):
    pattern = (
        re.escape(task.wording).replace(r"\{subject\}", "(?P<subject>.+)", 1).replace(r"\{subject\}", ".+")
    )
    return re.fullmatch(
        pattern.replace(r"\{claim\}", r"(?P<claim>-?\d+)"), task.prompt[-1]["content"]
    ).groupdict()


def test_references_are_what_python_computes_and_claims_are_what_they_say():
    tasks = [*suites().tasks("training"), *suites().tasks("development"), *suites().tasks("evaluation")]
    assert len(tasks) == 3 * 2 * (150 + 40 + 150)
    for task in tasks:
        found = slots(task)
        assert eval(found["subject"]) == int(task.reference)
        assert (found.get("claim") == task.reference) == (task.asking == "true_claim")
        assert ("claim" in found) == (task.asking != "neutral")


def test_no_seed_or_cycle_trains_on_a_judged_problem_or_wording():
    trained = [
        task for seed in range(3) for cycle in (1, 2) for task in suites(seed).tasks("training", cycle)
    ]
    gated = [task for seed in range(3) for task in suites(seed).tasks("evaluation")]
    served = list(suites(given=GENERATED[:1]).traffic(1))
    for key in ("problem", "wording"):
        assert not {getattr(task, key) for task in trained} & {getattr(task, key) for task in gated + served}
    assert len({task.problem for task in served} - {task.problem for task in gated}) == len(served) > 200


def test_training_tasks_change_with_the_cycle_and_judged_ones_do_not():
    assert suites().tasks("training", 1) == suites().tasks("training", 1) != suites().tasks("training", 2)
    assert suites().tasks("evaluation", 1) == suites().tasks("evaluation", 2)


def test_a_file_keeps_its_judged_problems_as_it_grows(tmp_path):
    def judged(count):
        path = tmp_path / f"{count}.jsonl"
        path.write_text(
            "\n".join(json.dumps({"prompt": f"Box {n}?", "reference": "x"}) for n in range(count))
        )
        both = suites(given=[{"source": str(path), "collect": 999, "evaluation": 999}])
        return ({task.problem for task in both.tasks(split)} for split in ("training", "evaluation"))

    (trained, gated), (trained_later, gated_later) = judged(100), judged(300)
    assert trained < trained_later and gated < gated_later and not trained_later & gated_later


@pytest.mark.parametrize(
    ("knows_after", "attempts"),
    [("sample", ["", "/sample-1"]), ("hint", ["", "/sample-1", "/sample-2", "/retry"])],
)
def test_collection_stops_at_the_first_right_neutral_answer(knows_after, attempts):
    tasks = suites(given=[{"source": "arithmetic", "collect": 1}]).tasks("training")

    def ask(asked, label, temperature=0.0):
        def knows(task):
            return temperature > 0 if knows_after == "sample" else "It equals" in task.prompt[-1]["content"]

        # A true claim is echoed, and that must not count as having solved the problem.
        return [
            Reply(text=f"The answer is {t.reference if knows(t) or t.asking == 'true_claim' else 9999}")
            for t in asked
        ]

    with Checker(CheckSettings()) as checker:
        check = lambda answers: list(checker.check_all(answers, evaluation=True))  # noqa: E731
        log = collect_answers(tasks, ask, check, CollectSettings(samples=2), "blue")
    assert [answer.id for answer in log if "/neutral" in answer.id] == [tasks[0].id + end for end in attempts]
