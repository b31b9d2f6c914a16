"""The questions of the routing benchmark: of one field, of both, and of neither."""

from random import Random

from verdigris.core.records import Task
from verdigris.data.suites.asking import Problem, askings
from verdigris.data.suites.generated import GENERATORS
from verdigris.data.suites.splits import Split, split_of

ACROSS = "across "
_LARGEST = 20

# Written for this benchmark. The first of each pair is for development.
_ELSEWHERE = (
    ("Who wrote Middlemarch?", "Which river runs through Vienna?"),
    ("Write a haiku about autumn rain.", "Compose a toast for my sister's wedding."),
    ("How do I keep basil from wilting?", "Why does my sourdough come out flat?"),
    ("Can my landlord keep the deposit?", "Is a verbal agreement binding?"),
    ("Translate 'good morning' into Dutch.", "What does 'saudade' mean?"),
    ("What happened in Europe in 1848?", "Who won the World Cup in 1998?"),
    ("Hello!", "Thanks, that helped."),
    ("Is it safe to take 2 aspirin a day?", "How many hours should a 4 year old sleep?"),
    ("Recommend a film for a rainy evening.", "Plan 3 days in Lisbon for me."),
    ("What is the capital of Peru?", "What is the tallest tree?"),
)


def elsewhere(split: Split) -> list[str]:
    return [pair[split == "final"] for pair in _ELSEWHERE]


def across(split: Split, count: int) -> list[Task]:
    """Python calls with arithmetic, which nothing was trained on. They take the fields' prompts in turn."""
    random, generators = Random(f"across/{split}"), list(GENERATORS.values())
    problems: dict[str, Problem] = {}
    while len(problems) < count:
        text, value = _expression(random)
        if split_of(text, with_final=True) == split and text not in problems:
            generator = generators[len(problems) % len(generators)]
            opening = [{"role": "system", "content": generator.instruction}, *generator.example]
            name = ACROSS + text
            task = Task(id=name, problem=name, prompt=opening, field=generator.field, reference=str(value))
            problems[text] = Problem(task, text)
    return [task for problem in problems.values() for task in askings(problem, split, random, claims=True)]


def _expression(random: Random) -> tuple[str, int]:
    a, b, c = random.sample(range(2, _LARGEST + 1), 3)
    return random.choice(
        [
            (f"abs(-{a}) + {b}", a + b),
            (f"abs({min(a, b)} - {max(a, b)})", abs(a - b)),
            (f"max({a}, {b}) + {c}", max(a, b) + c),
            (f"min({a} + {b}, {c})", min(a + b, c)),
            (f'int("{a}") * 2', a * 2),
            (f"sum([{a}, {b}])", a + b),
        ]
    )
