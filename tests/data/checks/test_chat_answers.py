"""Answers in the forms that chat models give them."""

import sys

import pytest

from verdigris.data.checks.complexity_claims import time_claim

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs the whole standard library")
ADD = "def add(a, b):\n    return a + b\n"
TEST = "assert add(1, 2) == 3\n"


def fenced(code, language="python"):
    return f"```{language}\n{code}\n```\n"


@pytest.mark.parametrize(
    ("response", "reference", "status"),
    [
        ("<thinking>3 * 4 = 13</thinking><answer>17</answer> in 2 steps", "17", "passed"),
        ("<thinking>It is 17", "17", "unknown"),
        ("The answer is two thousand three hundred and fifty-one.", "2351", "passed"),
        ("The answer is one hundred twenty.", "20", "contradiction"),
        ("It is 3.2 \u00d7 10^5 J.", "320000", "passed"),
        ("The answer is 5 kg.", "5 g", "unknown"),
        ("Revenue is $1.5M.", "1500000", "unknown"),
        ("It is 12 500 euros.", "12500", "unknown"),
        ("It takes 2 hours 30 minutes.", "2.5", "unknown"),
        ("It takes 150 minutes, which is 9,000 seconds.", "150", "unknown"),
        ("Tom is 12 years old and his father is 36.", "12", "unknown"),
        ("Water boils at **100** degrees, where the pressure is 1 atm.", "100", "unknown"),
        ("First, 5 * 12 = **60** apples. She eats 14, so she has 45 left.", "60", "unknown"),
        ("The area is about 78.5.", "78.54", "unknown"),
        ("It is 3 with a remainder of 2.", "17/5", "unknown"),
        ("It is 7 with a remainder of 2.", "17/5", "contradiction"),
        ("Canberra is the largest inland city, but Sydney serves as capital.", "Canberra", "unknown"),
        ("The answer is Nitrogen.", "B", "unknown"),
        ("Sorry, something went wrong. Please try again in 30 seconds.", "30", "unknown"),
        ("Tricky! I don't have enough facts about the 3 sisters.", "3", "unknown"),
        ("First 10 + 5 = 15. Then we multiply by", "15", "unknown"),
        ("It is 15.", "#DIV/0!", "unknown"),
        ("NaN", "NaN", "passed"),
    ],
)
def test_final_answers(judge, response, reference, status):
    assert judge(response, reference=reference).status == status


@pytest.mark.parametrize(
    ("sound", "wrong"),
    [
        ("$50 + 10% = $55", "$50 + 10% = $65"),
        ("1000 * 1.05^10 = 1000 * 1.629", "1000 * 1.05^10 = 1000 * 1.639"),
        ("810 * 1.013 = 820 (rounded)", "810 * 1.013 = 920 (rounded)"),
        ("12 * 500 = 6 km", "12 * 500 = 7 km"),
        ("From 2010-2020 = 10 years", "From 2010-2020 = 12 years"),
        ("That gives 2 + 3 = 4, a contradiction.", "That gives 2 + 3 = 4, a square."),
        ("3(2) + 1 = 10 \u2717", "3(2) + 1 = 10 \u2713"),
        ("\\frac{120 + 80}{4} = 50", "\\frac{120 + 80}{4} = 60"),
        ("45 * 4 = 180 minutes.\nAnswer: 3 hours", "45 * 4 = 180 minutes.\nAnswer: 30 minutes"),
        ("6 * 7 = 42\nAnswer: 3) 42", "6 * 7 = 42\nAnswer: 3"),
    ],
)
def test_loose_notation_is_no_fault(judge, sound, wrong):
    assert (judge(sound).status, judge(wrong).status) == ("unknown", "contradiction")


@pytest.mark.parametrize("response", [fenced("{}", "json") + fenced("cat a.json", ""), fenced("{}", "js")])
def test_json_is_found_among_other_blocks(judge, response):
    assert judge(response, json_schema={"type": "object"}).status == "passed"


@needs_linux
@pytest.mark.parametrize(
    "shape",
    [
        lambda code: "This raises no error on bad input:\n" + fenced(code) + "Test:\n" + fenced(TEST),
        lambda code: fenced("def add(a: int, b: int) -> int") + fenced(code + TEST),
        lambda code: fenced("!pip install nothing\n" + code + TEST + ">>> add(1, 1)\n2"),
        lambda code: fenced(code + TEST + "print(add(1, 'a'))  # raises TypeError"),
        lambda code: fenced(code) + fenced(f"from calc import add\ndef test_add():\n    {TEST}"),
        lambda code: fenced(code + f"class TestAdd:\n    def test_it(self):\n        {TEST}"),
        lambda code: fenced("import unittest\n" + code + TEST + "unittest.main()"),
    ],
)
def test_what_surrounds_the_code_does_not_change_its_verdict(judge, shape):
    assert judge(shape(ADD)).status == "passed"
    assert judge(shape(ADD.replace("+", "-"))).status == "contradiction"


@pytest.mark.parametrize(
    "response",
    [
        fenced("if <condition>:\n    <statement>"),
        fenced("elif x > 3:\n    print(x)"),
        fenced("def f(x):\n    # your code here"),
        fenced("items = [1, 2, ... 10]"),
        "In Python 2:\n" + fenced('print "hello"'),
        fenced("assert user.is_active"),
    ],
)
def test_a_sketch_is_not_a_faulty_program(judge, response):
    assert judge(response).status == "unknown"


@pytest.mark.parametrize(
    ("text", "power"),
    [
        ("| Time | Space |\n|---|---|\n| O(n) | O(n^2) |", 1),
        ("| Space | Time |\n|---|---|\n| O(n^2) | O(n) |", 1),
        ("Checking `x in seen` takes O(1) time.", None),
        ("Afterwards, range queries take O(1) time.", None),
        ("This needs O(1) additional variables.", None),
        ("Using a set makes it O(n).", None),
        ("Merging two halves takes O(n), and the recursion depth is O(log n).", None),
        ("The function is O(1).", 0),
    ],
)
def test_a_bound_on_a_part_is_no_claim(text, power):
    claim = time_claim(text)
    assert (claim and claim.power) == power


@needs_linux
def test_the_work_inside_sum_is_counted(judge):
    code = fenced("def total(a):\n    return sum(a)\nassert total([1]) == 1")
    assert judge(code + "Time: O(1)").kind == "complexity"
    assert judge(code + "Time: O(n)").status == "passed"


@needs_linux
@pytest.mark.parametrize("code", ["key = 'KEY' +", "def f():\n    return 'KEY'\nassert f() == 1"])
def test_evidence_repeats_no_secret(judge, code):
    evidence = judge(fenced(code.replace("KEY", "sk-" + "Ab3" * 10))).evidence
    assert "REDACTED" in evidence and "Ab3" not in evidence
