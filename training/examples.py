"""Pairs as tokens, and their split into training and development."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..core.errors import InputError
from ..core.hashing import digest
from ..core.records import Pair
from ..inference.chat import ChatFormat
from ..inference.prefix_tree import Tokens

# Fewer held-out pairs than this say more about chance than about an epoch.
_LEAST_DEVELOPMENT_PAIRS = 16


@dataclass(frozen=True)
class Example:
    prompt: Tokens
    chosen: Tokens
    rejected: Tokens
    weight: float
    problem: str

    @property
    def sequences(self) -> tuple[Tokens, Tokens]:
        return self.prompt + self.chosen, self.prompt + self.rejected

    @cached_property
    def key(self) -> str:
        return digest(self.prompt, self.chosen, self.rejected)


def encode_pairs(
    pairs: Iterable[Pair], chat: ChatFormat, max_length: int
) -> tuple[list[Example], Counter[str]]:
    """The usable examples, and how many pairs were dropped for each reason."""
    examples: list[Example] = []
    dropped: Counter[str] = Counter()
    for number, pair in enumerate(pairs, start=1):
        try:
            prompt = chat.prompt(pair)
            chosen, rejected = (chat.answer(pair, side) for side in (pair.chosen, pair.rejected))
        except InputError as error:
            raise InputError(f"{pair.origin or f'pair {number}'}: {error}") from error
        room = max_length - len(prompt)
        if not prompt:
            dropped["the prompt is empty"] += 1
        elif room <= 0:
            dropped["the prompt fills the length limit"] += 1
        elif chosen == rejected:
            dropped["chosen and rejected are the same tokens"] += 1
        elif chosen[:room] == rejected[:room]:
            dropped["chosen and rejected differ only past the length limit"] += 1
        else:
            problem = pair.problem or digest(prompt)
            examples.append(Example(prompt, chosen[:room], rejected[:room], pair.weight, problem))
    return examples, dropped


def split_development(
    examples: Sequence[Example], share: float, seed: int
) -> tuple[list[Example], list[Example]]:
    """Training and development examples, with each problem on one side."""
    problems = sorted({example.problem for example in examples}, key=lambda problem: digest(seed, problem))
    held_out = set(problems[: int(share * len(problems))])
    development = [example for example in examples if example.problem in held_out]
    if len(development) < _LEAST_DEVELOPMENT_PAIRS:
        return list(examples), []
    return [example for example in examples if example.problem not in held_out], development
