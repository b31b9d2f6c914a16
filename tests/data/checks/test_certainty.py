"""A firm verdict needs a certain reading."""

import sys

import pytest

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs the whole standard library")


@pytest.mark.parametrize(
    ("reference", "doubtful", "firm", "status"),
    [
        ("6", "It has 6 sides. Its angles add up to 720.", "It has 7 sides.", "contradiction"),
        ("5", "x = 5. Plugging back in gives 3(5) - 5 = 10.", "x = 10.", "contradiction"),
        ("36", "12 * 3 = 36. So that is 3 dozen.", "12 * 3 = 36. So she has 30.", "contradiction"),
        ("366", "366 days. A normal year is 365.", "Not 366. Answer: 365", "contradiction"),
        ("180", "It takes 3 hours.", "It takes 4 hours.", "contradiction"),
        ("3x^2", "It is $3x^2$. At $x=1$ it equals $3$.", "It is $3x^2 + 1$.", "contradiction"),
        ("750", "0.5 + 250 = 750 mL", "0.5 + 250 = 700. Answer: 750", "contradiction"),
        ("Paris", "It is very large.", "It is Lyon.", "contradiction"),
        ("12", "The LCM is 24. Half of that is 12.", "The product is 24. 24 / 2 = 12.", "passed"),
        ("8", "Spiders have 6 legs, while for an octopus it is 8.", "It has 4 pairs, so it is 8.", "passed"),
        ("Bern", "Zurich holds that title. Another city is Bern.", "Let me think. It is Bern.", "passed"),
    ],
)
def test_a_doubtful_reading_abstains(judge, reference, doubtful, firm, status):
    assert [judge(each, reference=reference).status for each in (doubtful, firm)] == ["unknown", status]


def test_another_kind_of_arithmetic_is_no_fault(judge):
    assert judge("On a clock, 9 + 5 = 2.").status == "unknown"


@needs_linux
@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("print('Sum:', sum(range(11)))", "passed"),
        ("print(sum(range(10)))", "unknown"),
        ("print(sum(rnage(11)))", "unknown"),
        ("def total(n):\n    return n", "unknown"),
        ("def total(n):\n    return sum(range(n + 1))\nassert total(10) == 55", "passed"),
    ],
)
def test_code_has_to_bear_out_right_prose(judge, code, status):
    assert judge(f"```python\n{code}\n```\nThe result is 55.", reference="55").status == status


@needs_linux
@pytest.mark.parametrize(
    "code",
    [
        'def inc(x):\n    """\n    >>> n = 1\n    >>> inc(n)\n    2\n    """\n    return x + 1',
        "import pytest\ndef inc(x):\n    return x + 1\ndef test_inc():\n    assert inc(1) == 2",
    ],
)
def test_doctests_and_plain_pytest_asserts_run(judge, code):
    assert judge(f"```python\n{code}\n```").status == "passed"
    assert judge(f"```python\n{code.replace('+', '-')}\n```").status == "contradiction"


@needs_linux
def test_an_example_of_a_random_result_is_no_test(judge):
    code = 'import random\ndef roll():\n    """\n    >>> roll()\n    0.5\n    """\n    return random.random()'
    assert judge(f"```python\n{code}\n```").status == "unknown"
