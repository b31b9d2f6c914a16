import json
import re
from collections import Counter

import pytest

from verdigris.core.errors import InputError
from verdigris.core.records import Reply, Task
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


def test_final_problems_and_wordings_reach_no_other_split():
    reserving = suites(
        given=[{"source": "arithmetic", "final": 60}, {"source": "arithmetic", "collect": 999}]
    )
    final = reserving.tasks("final")
    offered = [task for offer in reserving.offers(1, ()) for task in offer.tasks]
    others = [
        *offered,
        *reserving.tasks("development"),
        *reserving.tasks("evaluation"),
        *reserving.traffic(1),
    ]
    assert len(final) == 180 and all(task in reserving.held_out for task in final[:3])
    for key in ("problem", "wording"):
        assert not {getattr(task, key) for task in final} & {getattr(task, key) for task in others}


@pytest.mark.parametrize("source", ["arithmetic", "file"])
def test_evaluation_takes_fresh_problems_while_they_last_and_then_the_least_used(source, tmp_path):
    path = tmp_path / "boxes.jsonl"
    path.write_text("\n".join(json.dumps({"prompt": f"Box {n}?", "reference": "x"}) for n in range(1500)))
    suite = {"source": str(path) if source == "file" else source, "largest_number": 30, "collect": 999}
    pool = {task.problem for task in suites(given=[suite | {"evaluation": 9999}]).tasks("evaluation")}
    both, uses = suites(given=[suite | {"evaluation": 100}]), Counter()
    for turn in range(1, 8):
        uses.update({task.problem for task in both.exam(uses).judged})
        assert uses.total() == 100 * turn and len(uses) == min(100 * turn, len(pool))
        assert max(uses.values()) - min(uses[problem] for problem in pool) <= 1
    assert set(uses) == pool and not pool & {task.problem for task in both.tasks("training")}


def test_training_tasks_change_with_the_cycle_and_the_first_judged_ones_do_not():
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
    ids = [answer.interaction.id for answer in log]
    assert [name for name in ids if "/neutral" in name] == [tasks[0].id + end for end in attempts]


@pytest.mark.parametrize(
    ("stubborn", "mended"),
    [
        ("12 + 19 = 21", "12 + 19 = 31"),
        ("The sum is -4.5.", "The sum is 31."),
        ("12 + 12 = 24", None),
        ("10 + 10 = 20\nSo the answer is 21", None),
        ("21", None),
    ],
)
def test_a_one_line_answer_is_mended_when_the_hint_is_ignored(stubborn, mended):
    task = Task(id="sum", problem="sum", prompt="What is 12 + 19?", reference="31")
    with Checker(CheckSettings()) as checker:
        log = collect_answers(
            [task],
            lambda asked, *_: [Reply(text=stubborn) for _ in asked],
            lambda answers: list(checker.check_all(answers, evaluation=True)),
            CollectSettings(samples=0),
            "blue",
        )
    right = [item.interaction for item in log if item.verdict.status == "passed"]
    assert [(each.response, each.model) for each in right] == ([(mended, None)] if mended else [])
    assert len(log) == 2 + len(right)


def test_a_check_of_the_users_own_judges_logged_prompts_and_never_sees_a_hint(tmp_path):
    (tmp_path / "rule.py").write_text(
        "def shouts(answer):\n    return answer.response == answer.prompt.upper()\n"
    )
    log = tmp_path / "log.jsonl"
    log.write_text("".join(json.dumps({"prompt": f"box {n}", "response": "no"}) + "\n" for n in range(40)))
    logs = {"paths": [str(log)]}
    with pytest.raises(InputError, match="all_prompts: true"):
        Suites(Settings(logs=logs, suites=[{"source": "logs"}])).require_evaluation()
    tasks = Suites(Settings(logs=logs, suites=[{"source": "logs", "all_prompts": True}])).tasks("training")

    def ask(asked, label, temperature=0.0):
        hinted = (task.prompt[-1]["content"].split("\n")[0].upper() for task in asked)
        return [Reply(text=next(hinted) if task.asking == "retry" else "no") for task in asked]

    with Checker(CheckSettings(custom=[f"{tmp_path}/rule.py:shouts"])) as checker:
        check = lambda answers: list(checker.check_all(answers, evaluation=True))  # noqa: E731
        answers = collect_answers(tasks, ask, check, CollectSettings(samples=0), "blue")
    passed = [answer.interaction.prompt for answer in answers if answer.verdict.status == "passed"]
    assert passed == [task.prompt for task in tasks] != []
