"""Token sequences merged into one row, so that a shared prefix is computed once and nothing is padded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tokens = tuple[int, ...]
Indices = NDArray[np.int64]


def shared_length(*sequences: Sequence[Any]) -> int:
    """Of their common beginning, which is that of the first and the last in sorted order."""
    first, last = min(sequences), max(sequences)  # pyright: ignore[reportArgumentType]
    return next((place for place, item in enumerate(first) if item != last[place]), len(first))


@dataclass(frozen=True)
class PrefixTree:
    """Nodes are in depth-first order: j descends from i exactly when i <= j < subtree_ends[i]."""

    tokens: Indices  # [nodes]
    positions: Indices  # [nodes], each node's place in its own sequence
    subtree_ends: Indices  # [nodes]
    paths: list[Indices]  # for each sequence, in the order given, the node of each of its tokens

    @classmethod
    def of(cls, sequences: Sequence[Tokens]) -> "PrefixTree":
        tokens: list[int] = []
        positions: list[int] = []
        ends = np.empty(sum(map(len, sequences)), dtype=np.int64)
        path, previous = np.empty(0, dtype=np.int64), ()
        paths = [path] * len(sequences)
        for index in sorted(range(len(sequences)), key=sequences.__getitem__):
            sequence = sequences[index]
            shared = shared_length(previous, sequence)
            path = np.concatenate([path[:shared], len(tokens) + np.arange(len(sequence) - shared)])
            tokens += sequence[shared:]
            positions += range(shared, len(sequence))
            ends[path] = len(tokens)
            paths[index], previous = path, sequence
        return cls(np.array(tokens), np.array(positions), ends[: len(tokens)], paths)


def group_by_prefix(items: Sequence[Sequence[Tokens]], budget: int) -> Iterator[list[int]]:
    """Indices of items, in groups of about `budget` tree nodes. An item's sequences stay together."""
    group: list[int] = []
    size, previous = 0, ()
    for index in sorted(range(len(items)), key=lambda index: min(items[index])):
        sequences = sorted(items[index])
        alone = sum(
            len(sequence) - shared_length(before, sequence)
            for before, sequence in zip([(), *sequences], sequences, strict=False)
        )
        added = alone - shared_length(previous, sequences[0])
        if group and size + added > budget:
            yield group
            group, size, added = [], 0, alone
        group.append(index)
        size, previous = size + added, sequences[-1]
    if group:
        yield group
