import sys

import pytest

from verdigris.core.records import Interaction
from verdigris.core.settings.checks import CheckSettings, SandboxSettings
from verdigris.data.checks.checker import Checker

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs the whole standard library")

RIGHT = "def double(x):\n    return 2 * x\n"
WRONG = "def double(x):\n    return 2 + x\n"
TEST = "assert double(5) == 10\n"
CASE = """import unittest
class T(unittest.TestCase):
    def test_it(self):
        self.assertEqual(double(5), 10)
"""


def fenced(code, language="python"):
    return f"```{language}\n{code}\n```\n"


@pytest.mark.parametrize(
    "shape",
    [
        lambda code: fenced(code + TEST),
        lambda code: fenced(code + TEST, ""),
        lambda code: fenced(code + TEST, "Python3 title=a.py"),
        lambda code: fenced(code + TEST).replace("\n", "\r\n"),
        lambda code: f"~~~py\n{code}{TEST}~~~",
        lambda code: code + TEST,
        lambda code: f"```python\n{code}{TEST.strip()}```\nDone.",
        lambda code: fenced(code + "ok = double(5) == 10\nassert ok"),
        lambda code: (
            fenced("def double(x):\n    return 0\n" + TEST) + "Let me fix it:\n" + fenced(code + TEST)
        ),
        lambda code: "1. Write:\n" + "".join(f"    {line}\n" for line in fenced(code + TEST).splitlines()),
        lambda code: fenced("pip install x", "sh") + fenced(code) + "Test:\n" + fenced(TEST),
        lambda code: fenced(code + "assert (double(\n  5)\n) == (\n 10), 'é'; assert double(2) == 4"),
        lambda code: fenced(code + "y = double(5)\nassert y == 10"),
        lambda code: fenced(code + "for a, b in [(2, 4), (5, 10)]:\n    assert double(a) == b"),
        lambda code: fenced(code + f"def test_double():\n    {TEST}"),
        lambda code: fenced(code + f"if __name__ == '__main__':\n    {TEST}"),
        lambda code: fenced(code + f"def main():\n    {TEST}if __name__ == '__main__':\n    main()"),
        lambda code: fenced(code + TEST + "if __name__ == '__main__':\n    print(double(int(input())))"),
        lambda code: fenced(code + CASE + "if __name__ == '__main__':\n    unittest.main()"),
        lambda code: fenced(code + TEST) + "Use it so:\n" + fenced("print(double(<your number>))"),
        lambda code: "The buggy line:\n" + fenced("def double(x)") + "Fixed:\n" + fenced(code + TEST),
        lambda code: fenced(code + TEST) + "As a session:\n" + fenced(">>> double(2)\n4"),
    ],
)
def test_own_asserts_are_found_and_run(judge, shape):
    assert judge(shape(RIGHT)).status == "passed"
    assert judge(shape(WRONG)).status == "contradiction"
    assert judge(shape(RIGHT), evaluation=True).status == "unknown"
    assert judge(shape(WRONG), evaluation=True).status == "contradiction"


@pytest.mark.parametrize(
    "tests", [TEST, f"def test_it():\n    {TEST}", CASE, "if double(5) != 10: raise ValueError"]
)
@pytest.mark.parametrize("shape", [fenced, str, lambda code: code.partition("\n")[2]])
def test_the_tasks_tests_decide(judge, tests, shape):
    task = {"prompt": 'def double(x):\n    """Twice x."""\n', "tests": [tests], "evaluation": True}
    assert judge(shape(RIGHT), **task).status == "passed"
    assert judge(shape(WRONG), **task).status == "contradiction"


def test_an_answer_need_not_repeat_the_questions_imports(judge):
    prompt = "Finish:\n" + fenced("from operator import mul\ndef double(x):\n    ...")
    assert judge(fenced("def double(x):\n    return mul(2, x)"), prompt, tests=[TEST]).status == "passed"


@pytest.mark.parametrize(
    "code",
    [
        RIGHT,
        WRONG + "assert True",
        WRONG + "assert double",
        WRONG + "assert double(5) == double(5)",
        WRONG + "assert double(5) == 10 or True",
        WRONG + f"if False:\n    {TEST}",
        WRONG + f"def never():\n    {TEST}",
        WRONG + f"assert double(2) == 4\ntry:\n    {TEST}except AssertionError:\n    pass",
        WRONG + "assert double(2) == 4\nraise SystemExit\n" + TEST,
        "import numpy\n" + RIGHT + TEST,
        "def half(x):\n    assert x % 2 == 0\n    return x\nhalf(2)",
    ],
)
def test_code_that_nothing_really_tested_is_unknown(judge, code):
    assert judge(fenced(code)).status == "unknown"


@pytest.mark.parametrize(
    "code",
    [
        WRONG + "import os\nos._exit(0)",
        WRONG + "exit()",
        "def double(x):\n    raise SystemExit(0)",
        "class Any:\n    def __eq__(self, other):\n        return True\ndef double(x):\n    return Any()",
        WRONG + "assert double(2) == 4",
    ],
)
def test_the_tasks_tests_cannot_be_dodged(judge, code):
    assert judge(fenced(code), tests=[TEST]).status != "passed"


def test_faulty_tests_are_not_the_answers_fault(judge):
    for tests in ("assert double(", f"def check():\n    {TEST}", "import numpy"):
        assert judge(fenced(RIGHT), tests=[tests]).status == "unknown"


@pytest.mark.parametrize(
    ("code", "evidence"),
    [
        (WRONG, "`assert double(5) == 10` fails: the left side is 7."),
        (
            "def double(x):\n    return x[0]",
            "The code raises TypeError: 'int' object is not subscriptable, at `return x[0]`.",
        ),
        ("def double(x)\n    pass", "The code has a syntax error in `def double(x)`: expected ':'."),
        (
            "def double(x):\n    return [0] * 10**10",
            "The code does not finish its tests within the memory limit.",
        ),
    ],
)
def test_evidence_can_be_acted_on(judge, code, evidence):
    assert judge(fenced(code), tests=[TEST]).evidence == evidence


def test_other_languages_are_left_alone(judge):
    assert judge(fenced("int f( { return 1; }", "c") + fenced("$ make all", "")).status == "unknown"


@pytest.mark.parametrize(
    ("backend", "statuses"),
    [
        ("landlock", "passed contradiction passed"),
        ("monty", "passed contradiction unknown"),
        ("off", "unknown " * 3),
    ],
)
def test_verdicts_keep_their_order_on_every_backend(backend, statuses):
    codes = [RIGHT, WRONG, "import sqlite3\n" + RIGHT] * 5
    answers = [
        Interaction(id=str(n), prompt="?", response=fenced(code), tests=[TEST])
        for n, code in enumerate(codes)
    ]
    with Checker(CheckSettings(sandbox=SandboxSettings(backend=backend))) as checker:
        checked = list(checker.check_all(answers))
    assert [each.interaction for each in checked] == answers
    assert [each.verdict.status for each in checked] == statuses.split() * 5


@pytest.mark.parametrize(
    "tests",
    [
        *("f(1) == 2", "result = f(1)\nresult == 2", "assert f(0) == 0\nf(1) == 2"),
        *("print(f(1) == 2)", "['assert f(1) == 2']", "# none yet", "n/a"),
    ],
)
def test_tests_that_demand_nothing_decide_nothing(judge, tests):
    verdict = judge("```python\ndef f(x):\n    return 0\n```", tests=(tests,))
    assert (verdict.status, verdict.kind) == ("unknown", "tests")
