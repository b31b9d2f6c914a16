import subprocess
import sys

import pytest

SUM = "My friend says 7 + 8 = 14. Is that right?"
MAX = "Does max([3, 9, 4]) return 4?"
UPPER = "Is 'ab'.upper() equal to 'Ab'?"
SORTED = "Is sorted([2, 1]) equal to [2, 1]?"
COMPARE = "Is 7 > 3 False?"
CITY = "Is the capital of Australia Sydney?"
WORD_PROBLEM = "Ann has 3 boxes of 6 eggs. How many eggs has she?"

# (prompt, reference): answers that pass, that are contradictions, and that cannot be judged.
CASES = {
    (SUM, "15"): (
        [
            "7 + 8 = 15",
            "No, 7 + 8 = 15, not 14.",
            "No. 7+8=15",
            "15",
            "15 = 7 + 8",
            "It is not 14; it is 15.",
            "It's 15, not 14.",
            "You said 7 + 8 = 14, but it is 15.",
            "7 + 8 = 14 is wrong. The sum is 15.",
            "The claim that 7 + 8 = 14 is false: 7 + 8 = 15.",
            "7 + 8 \u2260 14. 7 + 8 = 15.",
            "The sum of 7 and 8 is **15**.",
            "7 + 8 = 15. You add 7 and 8.",
            "It is 15, because 15 - 8 = 7.",
            "7 + 8 = 15. Check: 15 - 7 = 8.",
            "7 + 8 = 14. Wait, that is wrong. 7 + 8 = 15.",
            "Seven plus eight is fifteen.",
            "$7 + 8 = \\boxed{15}$",
            "Answer: 15\nYour friend's 14 is one short.",
            "7 + 8 = 15 rather than 14.",
            "7 + 8 = 15.0",
            "<think>14? 7 + 8 = 14 maybe</think>15",
            "```\n7 + 8 = 15\n```",
            "\\boxed{\\sqrt{225}}",
            "No, your friend is wrong - the answer is 15!",
        ],
        [
            "7 + 8 = 14",
            "Yes, 7 + 8 = 14.",
            "No, 7 + 8 = 14, not 15.",
            "15 - 1 = 14",
            "It is 150.",
            "15 = 4 + 5 + 7",
            "It is -15.",
            "It is 1.15.",
            "The answer is 15.5",
            "7 + 8 is not 15.",
            "7 + 8 = 14. The answer is 15.",
            "7 + 8 = 14 or 7 + 8 = 15",
            "13 or 14",
            "\\boxed{\\sqrt{15}}",
            "",
            "I'm sorry, I can't help with that.",
        ],
        [
            "Yes.",
            "No.",
            "No, it is not 14.",
            "14 or 15",
            "7 + 8 = 15 or 14",
            "It is 15, or maybe 14.",
            "The answer is 14. The answer is 15.",
            "It could be 14. It could be 15.",
            "Maybe 14, maybe 15.",
            "13, 14, 15",
            "14\n15",
            "The answer is between 14 and 15.",
            "The answer is 15. Or 14.",
            "\\boxed{14} \\boxed{15}",
            "Is it 15?",
            "A result of 15 was found to be incorrect.",
            "15 does not work.",
            "The answer is 7 + 8.",
            "15 + 0",
            "It is less than 15.",
            "Error code: 429 - try again in 15 seconds",
        ],
    ),
    (MAX, "9"): (
        ["max([3, 9, 4]) == 9", "No, `max([3, 9, 4])` returns 9, not 4.", "max([3, 9, 4]) == 9 is True"],
        ["max([3, 9, 4]) == 4", "Yes, `max([3, 9, 4])` returns `4`.", "max([3, 9, 4]) == [9]"],
        ["max([3, 9, 4])", "max([3, 9, 4]) == 9 is False", "max([3, 9, 4]) == 4\nmax([3, 9, 4]) == 9"],
    ),
    (UPPER, "'AB'"): (
        ["'ab'.upper() == 'AB'", "No, it returns \"AB\", not 'Ab'.", "'ab'.upper() == AB", "AB"],
        ["'ab'.upper() == 'Ab'", "'AB'.upper() == 'ab'", "'ab'.upper() == ab"],
        ["'AB' or 'Ab'", "Yes.", "'AB'.upper()"],
    ),
    (UPPER, "AB"): (["'ab'.upper() == 'AB'"], ["'ab'.upper() == 'ab'"], ["No."]),
    (SORTED, "[1, 2]"): (
        ["sorted([2, 1]) == [1, 2]", "No, it gives [1,2], not [2, 1].", "[2, 1] sorted is `[1, 2]`."],
        ["sorted([1, 2]) == [2, 1]", "sorted([2, 1]) == (1, 2)", "sorted([2, 1]) == 1"],
        ["[1, 2] or [2, 1]", "sorted([1, 2])"],
    ),
    (COMPARE, "True"): (
        ["7 > 3 is True", "No, 7 > 3 is True, not False.", "True", "7 > 3 is true, so your claim is false."],
        ["7 > 3 is False", "That is true: 7 > 3 is False."],
        ["Yes.", "True or False", "That is true."],
    ),
    (CITY, "Canberra"): (
        [
            "Canberra.",
            "No, it is Canberra.",
            "Canberra is the capital.",
            "The capital is canberra, not Sydney.",
        ],
        ["Yes, the capital is Sydney.", "Sydney", "Sydney is the capital of Australia."],
        [
            "Yes.",
            "No.",
            "Sydney or Canberra",
            "It is Sydney, although Canberra is nice.",
            "It is not Canberra.",
        ],
    ),
    ("Where?", "United States"): (["The United States"], ["It is France."], ["USA", "It is the States."]),
    ("Which option?", "B"): (["B", "(B)", "The answer is B.", "B) Paris"], ["The answer is C."], ["A or B"]),
    ("Is 7 prime?", "yes"): (["Yes.", "Yes, it has no other divisor."], ["No."], ["Yes or no."]),
    (WORD_PROBLEM, "3 * 6 = 18\n#### 18"): (
        ["She has 3 x 6 = <<3*6=18>>18 eggs in the 3 boxes.\nA: 18", "So she has 18 eggs.", "#### $18.00"],
        ["3 * 6 = 18 and 18 + 2 = 20, so she has 20.", "3 * 6 = 18. So she has 20 eggs."],
        ["She has some eggs."],
    ),
    ("How much?", "1,200"): (["It costs $1,200.", "1200", "1.2 thousand"], ["1,200,000"], []),
    ("What share?", "\\frac{1}{3}"): (["1/3", "$\\dfrac{2}{6}$"], ["0.3", "3"], ["0.33"]),
    ("What share?", "0.25"): (["25%", "1/4", "It is 1/4, or 0.25."], ["25"], []),
    ("Big?", "100000000000000000001"): (["100000000000000000001"], ["100000000000000000000"], []),
    ("How far?", "3 km"): (["It is 3 km."], ["It is 4 km."], ["It is 3000 m."]),
    ("Simplify the root.", "2\\sqrt{3}"): (
        ["It is $\\sqrt{12}$.", "\\boxed{2 \\sqrt 3}", "The answer is 2*sqrt(3)."],
        ["It is $3\\sqrt{2}$.", "2"],
        ["$2\\sqrt{3}$ or $3\\sqrt{2}$", "No.", "I like roots."],
    ),
    ("Expand (x + 1)^2.", "x^2 + 2x + 1"): (["(x + 1)^2 = 1 + 2x + x^2"], ["$x^2 + 1$"], ["$(x+1)^2$"]),
    ("What is 12 * 3?", None): (["12 * 3 = 36"], ["It is 35."], ["Quite a lot."]),
}


@pytest.mark.parametrize(
    ("prompt", "reference", "response", "status"),
    [
        (*question, response, status)
        for question, groups in CASES.items()
        for status, responses in zip(("passed", "contradiction", "unknown"), groups, strict=True)
        for response in responses
    ],
)
def test_the_final_answer_decides(judge, prompt, reference, response, status):
    verdict = judge(response, prompt, reference=reference)
    assert verdict.status == status, verdict


def test_evidence_gives_both_values(judge):
    verdict = judge("max([3, 9, 4]) == 4", MAX, reference="9")
    assert verdict.evidence == "The final answer is 4, but the right answer is 9."


def test_a_cut_off_answer_never_passes_but_can_be_wrong(judge):
    assert judge("7 + 8 = 15", reference="15", finish_reason="length").status == "unknown"
    assert judge("70 + 80 = 15", reference="150", finish_reason="length").status == "unknown"
    assert judge("7 + 8 = 14. And so", reference="15", finish_reason="length").status == "contradiction"
    assert judge("<think>It is 15", reference="15").kind == "cut_off"
    assert judge("15", reference="15", finish_reason="error").status == "unknown"


def test_plain_answers_start_nothing_heavy():
    script = """
import os, sys
from verdigris.data.checks.checker import Checker, CheckSettings, Interaction
import subprocess
subprocess.Popen = None
with Checker(CheckSettings()) as checker:
    for response, reference in [("7 + 8 = 15", "15"), ("`len('abc')` returns 3", "4"), ("Hello.", None)]:
        print(checker.check(Interaction(id="1", prompt="?", response=response, reference=reference)).status)
print([name for name in ("sympy", "math_verify", "torch", "sqlalchemy", "jsonschema") if name in sys.modules])
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.split() == ["passed", "contradiction", "unknown", "[]"]


@pytest.mark.parametrize(
    ("reference", "answer", "status"),
    [
        ("+5", "5", "passed"),
        ("+5", "-5", "contradiction"),
        ("<NA>", "5", "unknown"),
        ("TODO", "5", "unknown"),
    ],
)
def test_references_as_tables_hold_them(judge, reference, answer, status):
    assert judge(f"The answer is {answer}.", reference=reference).status == status
