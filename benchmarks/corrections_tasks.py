"""The tasks of the corrections benchmark. Seed 0 is for development, and has wordings of its own."""

from random import Random
from typing import NamedTuple

from verdigris.core.records import Message, Task
from verdigris.data.suites.generated import GENERATORS
from verdigris.data.suites.wordings import WORDINGS

DEVELOPMENT_SEED = 0
KINDS = ("arithmetic", "python", "stories")
_LARGEST = 60
_STORY_OPENING: list[Message] = [
    {"role": "system", "content": "Answer with one correct equation."},
    {"role": "user", "content": "A bowl holds 4 figs. One more is put in. How many figs are there?"},
    {"role": "assistant", "content": "4 + 1 = 5"},
]
_DEVELOPMENT_STORIES = {
    "+": (
        "A pond has {a} ducks, and {b} more land. How many ducks are there now?",
        "There are {a} ducks on a pond when {b} more land. How many ducks are there now?",
        "How many ducks are there if a pond has {a} ducks and {b} more land?",
        "{a} ducks swim on a pond. Another {b} join them. What is the number of ducks?",
    ),
    "-": (
        "A shelf holds {a} books, and {b} are lent out. How many books are left?",
        "Of the {a} books on a shelf, {b} are lent out. How many books are left?",
        "How many books are left if a shelf holds {a} books and {b} are lent out?",
        "{b} books are lent out of a shelf of {a}. What number of books stays?",
    ),
    "*": (
        "A van carries {a} crates with {b} melons each. How many melons is that?",
        "There are {a} crates in a van, each with {b} melons. How many melons is that?",
        "How many melons are in {a} crates with {b} melons each?",
        "Each crate has {b} melons, and a van carries {a} crates. Count the melons.",
    ),
}
_STORIES = {
    "+": (
        "A bus has {a} riders, and {b} more get on. How many riders does it have then?",
        "With {a} riders aboard, a bus picks up {b} more. How many riders does it have then?",
        "How many riders does a bus have after it starts with {a} and {b} more get on?",
        "{b} people board a bus that already carries {a}. Give the total.",
    ),
    "-": (
        "A baker made {a} rolls and sold {b}. How many rolls remain?",
        "Having made {a} rolls, a baker sold {b} of them. How many rolls remain?",
        "How many rolls remain after a baker makes {a} and sells {b}?",
        "{b} rolls were sold out of the {a} that a baker made. Give the number unsold.",
    ),
    "*": (
        "A hall has {a} rows of {b} chairs. How many chairs does it have?",
        "A hall's chairs stand in {a} rows of {b}. How many chairs does it have?",
        "How many chairs are in a hall with {a} rows of {b} chairs?",
        "Every row has {b} chairs, and the hall has {a} rows. Give the total.",
    ),
}


class Problem(NamedTuple):
    kind: str
    wordings: list[Task]


def problems(seed: int, count: int) -> list[Problem]:
    """All different, of each kind in turn. A longer list starts with the shorter one."""
    random, found = Random(seed), dict[str, Problem]()
    while len(found) < count:
        problem = _draw(KINDS[len(found) % len(KINDS)], random, seed == DEVELOPMENT_SEED)
        found.setdefault(problem.wordings[0].problem or "", problem)
    return list(found.values())


def cycles_of(bank: list[Problem], cycles: int, seed: int) -> list[list[Task]]:
    """Each cycle asks every problem: by a coin, in a wording that it has had or in a new one."""
    random, plans = Random(f"plan {seed}"), list[list[Task]]()
    for problem in bank:
        unused, asked = random.sample(problem.wordings, len(problem.wordings)), list[Task]()
        for _ in range(cycles):
            is_new = unused and (not asked or random.random() < 0.5)
            asked.append(unused.pop() if is_new else random.choice(asked))
        plans.append(asked)
    return [list(tasks) for tasks in zip(*plans, strict=True)]


def _draw(kind: str, random: Random, development: bool) -> Problem:
    if kind == "stories":
        sign = random.choice("+-*")
        b, a = sorted(random.sample(range(3, 20 if sign == "*" else _LARGEST), 2))
        value, identity = {"+": a + b, "-": a - b, "*": a * b}[sign], f"story {a}{sign}{b}"
        texts = [text.format(a=a, b=b) for text in (_DEVELOPMENT_STORIES if development else _STORIES)[sign]]
        field, opening = "mathematics", _STORY_OPENING
    else:
        generator = GENERATORS["arithmetic" if kind == "arithmetic" else "python_expressions"]
        subject, value, identity = generator.draw(random, _LARGEST)
        wordings = WORDINGS["training" if development else "evaluation"].neutral[:4]
        texts = [wording.format(subject=subject) for wording in wordings]
        field, opening = (
            generator.field,
            [{"role": "system", "content": generator.instruction}, *generator.example],
        )
    known = {"field": field, "problem": identity, "reference": str(value)}
    prompts = [[*opening, {"role": "user", "content": text}] for text in texts]
    return Problem(
        kind,
        [Task.model_validate(known | {"id": f"{identity}/{n}", "prompt": p}) for n, p in enumerate(prompts)],
    )
