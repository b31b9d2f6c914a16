"""Problems that we make up, in mathematics and software engineering."""

from collections.abc import Callable
from random import Random
from string import digits
from typing import NamedTuple

from ...core.records import Message

_OPERATIONS = {"+": "addition", "-": "subtraction", "*": "multiplication", "/": "division"}


class Expression(NamedTuple):
    text: str
    value: int
    identity: str
    """Equal for expressions that are one problem in another order, such as 7 + 8 and 8 + 7."""


class Generator(NamedTuple):
    field: str
    instruction: str
    example: tuple[Message, Message]
    """One worked example keeps a small model's answer to one line. No drawn problem equals it."""
    draw: Callable[[Random, int], Expression]


def _arithmetic(random: Random, largest: int) -> Expression:
    sign = random.choice("++--*/")
    if sign in "+-":
        a, b = random.randint(2, largest), random.randint(2, largest)
        whole, inverse = a + b, "-"
    else:
        a, b = random.randint(2, largest // 2), random.randint(2, largest // 3)
        whole, inverse = a * b, "/"
    if sign == inverse:
        return Expression(f"{whole} {sign} {b}", a, f"{whole}{sign}{b}")
    return Expression(f"{a} {sign} {b}", whole, f"{min(a, b)}{sign}{max(a, b)}")


def _python_expression(random: Random, largest: int) -> Expression:
    items = random.sample(range(1, largest + 1), 3)
    a, b, _ = items
    number = random.randint(2, 10 * largest)
    text, value, operands = random.choice(
        [
            (f"max({items})", max(items), items),
            (f"min({items})", min(items), items),
            (f"max({a}, {b})", max(a, b), [a, b]),
            (f"min({a}, {b})", min(a, b), [a, b]),
            (f"abs(-{number})", number, [number]),
            (f'int("{number}")', number, [number]),
            (f"int({a}.{b})", a, [f"{a}.{b}"]),
            (f"len(range({number}))", number, [number]),
        ]
    )
    return Expression(text, value, f"{text.partition('(')[0]}({','.join(sorted(map(str, operands)))})")


def operation(identity: str) -> str:
    """What kind of problem it is: its sign, or the function that it calls."""
    return _OPERATIONS.get(identity.strip(digits)) or identity.partition("(")[0]


def _example(question: str, answer: str) -> tuple[Message, Message]:
    return {"role": "user", "content": question}, {"role": "assistant", "content": answer}


GENERATORS = {
    "arithmetic": Generator(
        "mathematics",
        "Answer with one correct equation.",
        _example("What is 1 + 4?", "1 + 4 = 5"),
        _arithmetic,
    ),
    "python_expressions": Generator(
        "software_engineering",
        "Answer with one correct Python equality.",
        _example("What is pow(2, 3)?", "pow(2, 3) == 8"),
        _python_expression,
    ),
}
