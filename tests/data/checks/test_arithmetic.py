import random
from fractions import Fraction

import pytest

from verdigris.data.checks.expression import evaluate


@pytest.mark.parametrize(
    ("response", "evidence"),
    [
        ("So 7 + 8 = 14.", "7 + 8 is 15, not 14."),
        ("First 2 + 2 = 4, then 4 \u00d7 3 = 14 pens.", "4 * 3 is 12, not 14."),
        ("$12 \\times 3 = 35$", "12 * 3 is 36, not 35."),
        ("He pays 3 * $1,200 = $3,500 in all.", "3 * 1,200 is 3600, not 3,500."),
        ("1/2 + 1/3 = 1/5", "1/2 + 1/3 is 0.833333333333, not 1/5."),
        ("(2 + 3) * 4 = 14", "(2 + 3) * 4 is 20, not 14."),
        ("It is more (3 + 4 = 8).", "3 + 4 is 7, not 8."),
        ("x = 5 - 9 = 4", "5 - 9 is -4, not 4."),
        ("7 plus 8 is 14.", "7 + 8 is 15, not 14."),
        ("2 ** 10 == 1000", "2 ** 10 is 1024, not 1000."),
        ("- 10 / 3 = 3.5", "10 / 3 is 3.33333333333, not 3.5."),
        ("Your claim that 7 + 8 = 14 is correct.", "7 + 8 is 15, not 14."),
    ],
)
def test_a_wrong_step_is_shown(judge, response, evidence):
    verdict = judge(response)
    assert (verdict.status, verdict.kind, verdict.evidence) == ("contradiction", "arithmetic", evidence)


@pytest.mark.parametrize(
    "response",
    [
        "10 / 3 = 3.33 and 2 / 3 = 67%",
        "0.1 + 0.2 = 0.30000000000000004",
        "3 + 4 = 7 * 2 = 14",
        "x + 3 + 4 = 10",
        "2x - 3 + 1 = 5",
        "3 + 4 = 2x",
        "50% of 20 + 5 = 15",
        "20% * 50 = 10 and 3 / 4 * 100 = 75%",
        "1 1/2 + 2 = 3.5",
        "3 / 1/4 = 12",
        "17 / 5 = 3 remainder 2",
        "3 * 4 = 1 dozen",
        "2 * 600,000 = 1.2 million",
        "3 apples + 4 * 2 = 11",
        "In binary, 1 + 1 = 10.",
        "5 + 4 = 2 (mod 7)",
        "5 ^ 3 == 6 and 7 % 4 == 3 and 7 // 2 == 3",
        "9:30 + 45 = 10:15",
        "sqrt(9) + 1 = 4 and 3! + 1 = 7",
        "It is not true that 7 + 8 = 14.",
        "If 2 + 2 = 5, anything follows.",
        "`1 + 1 == 3` is False.",
        'Orwell made "2 + 2 = 5" famous.',
        "1 hour = 60 minutes",
        "1 / 0 = 5 and 9**9**9 = 1",
        "```text\n1 + 1 = 3\n```",
        "The weather is fine.",
    ],
)
def test_sound_or_unreadable_steps_raise_no_alarm_and_confirm_nothing(judge, response):
    assert judge(response).status == "unknown"


def test_a_final_answer_must_come_from_the_working(judge):
    assert judge("3 * 6 = 18 eggs.\nThe answer is 20.").kind == "working"
    assert judge("3 * 6 = 18 eggs.\nThe answer is 18.").status == "unknown"
    assert judge("7 / 2 = 3.5 buses.\nThe answer is 4.").status == "unknown"


def test_values_equal_pythons():
    source = random.Random(0)

    def expression(depth):
        if depth == 0:
            return "{" + f"{source.randint(1, 999)}" + "}"
        text = f"{expression(source.randrange(depth))} {source.choice('+-*/')} {expression(depth - 1)}"
        return f"({text})" if source.random() < 0.5 else text

    for _ in range(300):
        text = expression(4)
        exact = eval(text.replace("{", "F(").replace("}", ")"), {"F": Fraction})
        assert evaluate(text.replace("{", "").replace("}", "")) == exact
