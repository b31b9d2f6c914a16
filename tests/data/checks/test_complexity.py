import sys

import pytest

from verdigris.data.checks.complexity_claims import time_claim


@pytest.mark.parametrize(
    ("text", "growth"),
    [
        ("It runs in O(n) time and O(n^2) space.", (1, 0)),
        ("It uses O(n^2) extra memory and takes O(n) time.", (1, 0)),
        ("Space: O(n^2) Time: O(n)", (1, 0)),
        ("### Space complexity\nO(n^2)\n### Time complexity\nO(log n)", (0, 1)),
        ("Time and space are both O(n).", (1, 0)),
        ("Time: $\\Theta(n \\log n)$", (1, 1)),
        ("Time: O(nlog(n))", (1, 1)),
        ("Time: O(N log k)", (1, 1)),
        ("Time: O(n\u00b2)", (2, 0)),
        ("Time: O(m * n)", (2, 0)),
        ("Time: O(|V| + |E|)", (1, 0)),
        ("Time: O((V + E) log V)", (1, 1)),
        ("Time: O(\\sqrt{n})", (0.5, 0)),
        ("It takes linear time.", (1, 0)),
        ("This is not $O(n)$; it is O(n^2).", (2, 0)),
        ("It is O(n), better than the O(n^2) of two loops.", (1, 0)),
        ("A brute-force search takes O(n^2). This takes O(n).", (1, 0)),
        ("That brings it from O(n^2) to O(n).", (1, 0)),
        ("Best case O(1), worst case O(n).", (1, 0)),
        ("Sorting takes O(n log n), and the scan O(n).", (1, 1)),
        ("It goes from left to right with a stack in O(n).", (1, 0)),
        ("A set can reduce this to O(n).", None),
        ("Each lookup is O(1).", None),
        ("O(n) is impossible here.", None),
        ("This cannot be done in O(n).", None),
        ("Space: O(1).", None),
        ("Time: O(2^n)", None),
        ("Time: O(n!) but each swap is O(1).", None),
        ("Time: O(total characters)", None),
    ],
)
def test_only_the_answers_own_time_bound_is_a_claim(text, growth):
    claim = time_claim(text)
    assert (claim and (claim.power, claim.logs)) == growth


# Code with a test, a bound that it keeps, and one that it breaks.
PROGRAMS = [
    ("def f(a):\n    return sorted(a)[0]\nassert f([2, 1]) == 1", "n log n", "n"),
    ("def f(a):\n    return max(a)\nassert f([2, 1]) == 2", "n", "1"),
    ("def f(a):\n    return [x for x in a if a.count(x) > 1]\nassert f([1]) == []", "n^2", "n log n"),
    ("def f(a):\n    s = set(a)\n    return [x for x in a if -x in s]\nassert f([1]) == []", "n", "log n"),
    ("def f(n):\n    return all(n % d for d in range(2, n))\nassert f(7)", "n", "sqrt(n)"),
    ("def f(n):\n    return 0 if n < 2 else 1 + f(n // 2)\nassert f(8) == 3", "log n", "1"),
    (
        "import functools\n@functools.cache\ndef f(n):\n    return n and n + f(n - 1)\nassert f(2) == 3",
        "n",
        "1",
    ),
    ("def f(s):\n    return any(x == y for i, x in enumerate(s) for y in s[:i])\nassert f('aa')", "n^2", "n"),
    (
        "class S:\n    def f(self, a, k):\n        return sum(x + y == k for x in a for y in a)\n"
        "assert S().f([1], 2)",
        "n^2",
        "n",
    ),
    (
        "def f(a):\n    return [sum(x for x in a[i:i + 20]) for i in range(len(a) - 20)]\n"
        "assert f([1]) == []",
        "n",
        "1",
    ),
    ("def f(a, b):\n    return [x for x in a if x in b]\nassert f([1], [1])", "n * m", "n + m"),
    ("import bisect\ndef f(a, x):\n    return bisect.bisect(a, x)\nassert f([1], 2)", "log n", "1"),
    ("def f(a: list[int]):\n    return [x * y for x in a for y in a]", "n^2", "n"),
]


@pytest.mark.skipif(sys.platform != "linux", reason="Monty cannot count steps")
@pytest.mark.parametrize(("code", "kept", "broken"), PROGRAMS)
def test_growth_is_measured(judge, code, kept, broken):
    assert judge(f"```python\n{code}\n```\nTime: O({kept}).").status != "contradiction"
    assert judge(f"```python\n{code}\n```\nTime: O({broken}).").kind == "complexity"


def test_a_slow_version_for_comparison_is_not_held_to_the_claim(judge):
    code = "def slow(a):\n    return sum(1 for x in a for y in a)\ndef fast(a):\n    return len(a) ** 2\n"
    assert judge(f"```python\n{code}assert slow([1, 2]) == fast([1, 2])\n```\nTime: O(1).").status == "passed"
