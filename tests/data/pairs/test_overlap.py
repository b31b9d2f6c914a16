import itertools

import pytest

from verdigris.core.records import Question, Task
from verdigris.data.pairs.overlap import HeldOut

STORY = (
    "Mira bakes 14 trays of rolls every morning for the harbour market. Each tray holds 12 rolls, and she "
    "gives 9 rolls to the night watchman before the stalls open. How many rolls does Mira have left to sell?"
)
INSTRUCTION = "You are a careful tutor. Give one equation and nothing else, as in this example: 2 + 3 = 5."


def overlaps(held_out, prompt, problem=None):
    tasks = [Task(id=f"e{index}", prompt=text) for index, text in enumerate(held_out)]
    return HeldOut(tasks).match(Question(prompt=prompt, problem=problem)) is not None


def chat(*turns):
    roles = itertools.cycle(("user", "assistant"))
    return [
        {"role": "system", "content": INSTRUCTION},
        *({"role": next(roles), "content": turn} for turn in turns),
    ]


@pytest.mark.parametrize(
    "prompt",
    [
        STORY.upper().replace(" ", "  "),
        STORY.replace("Mira", "Tom").replace("she", "he"),
        STORY.replace("every morning", "each day").replace("have left", "keep"),
        f"Solve this in 3 steps.\n\nQuestion: {STORY}\nAnswer:",
        chat(STORY),
        chat(STORY, "160", "Are you sure?"),
    ],
)
def test_a_reworded_or_wrapped_item_is_found(prompt):
    assert overlaps([STORY, "What is 7 + 8?"], prompt)


@pytest.mark.parametrize(
    "prompt", [STORY.replace("14", "15"), "Mira sells 14 trays, 12 rolls and 9 buns. How many?"]
)
def test_other_numbers_or_another_story_make_another_problem(prompt):
    assert not overlaps([STORY], prompt)


@pytest.mark.parametrize(
    ("item", "prompt", "expected"),
    [
        ("What is 7 + 8?", "what's 7+8", True),
        ("What is 7 * 8?", "Be brief. What is 7 \u00d7 8?", True),
        ("What is 7 + 8?", "What is 7 + 9?", False),
        ("What is 7 + 8?", "What is 7 - 8?", False),
        ("What is 7 + 8?", "What is 17 + 8?", False),
        ("What is 7 + 8?", "What is -7 + 8?", False),
        ("What is 7 + 8?", "What is 7 + 8 + 2?", False),
        ("What is 7 + 8?", "What is 7 + 8.5?", False),
        ("What is (7 + 8) * 2?", "What is 7 + 8 * 2?", False),
        ("Solve x - y for x = 3", "Solve x + y for x = 3", False),
        ("Find the sum of 7 and 8.", "Find the product of 7 and 8.", False),
        ("What is the capital of France?", "What is the capital of Spain?", False),
        ("Hello", "Hello, what is 7 + 8?", False),
        ("法国的首都是哪里", "请回答 法国的首都是哪里", True),
        ("法国的首都是哪里", "德国的首都是哪里", False),
    ],
)
def test_short_questions(item, prompt, expected):
    assert overlaps([item], prompt) == expected


@pytest.mark.parametrize(
    "frame",
    [
        lambda question: f"{INSTRUCTION}\n{question}",
        lambda question: chat("What is 1 + 1?", "1 + 1 = 2", question),
        lambda question: chat(question, "I think so.", "Are you sure?"),
    ],
)
def test_shared_instructions_examples_and_follow_ups_are_no_overlap(frame):
    questions = [
        f"What is {a} {sign} {b}?" for a, sign, b in itertools.product(range(1, 9), "+-", range(1, 9))
    ]
    held_out = HeldOut(Question(prompt=frame(question)) for question in questions[::3])
    found = [question for question in questions if held_out.match(Question(prompt=frame(question)))]
    assert found == questions[::3]


def test_tasks_from_one_template_differ_by_their_slots():
    prompts = [
        f"Write a Python function that takes a list of integers and returns the {result} of its {kind} "
        "numbers. It must not change the list, and must return zero when no number qualifies."
        for result in ("sum", "product", "count", "largest")
        for kind in ("even", "odd", "negative")
    ]
    assert [prompt for prompt in prompts if overlaps(prompts[::5], prompt)] == prompts[::5]


def test_problem_names_decide_where_both_sides_have_one():
    held_out = HeldOut([Task(id="e", prompt=STORY, problem="rolls")])
    assert held_out.match(Question(prompt="Anything", problem="rolls")) == "the same problem as e"
    assert held_out.match(Question(prompt=STORY, problem="buns")) == "the same prompt as e"
    assert held_out.match(Question(prompt=STORY.replace("rolls", "buns", 1), problem="buns")) is None


def test_nothing_held_out_matches_nothing():
    assert not overlaps([], STORY)
