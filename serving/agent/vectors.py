"""One shelf's vectors in memory, for exact search. It holds no text."""

from collections.abc import Sequence

import numpy as np

from ...inference.embedding import Vectors


class VectorIndex:
    def __init__(self) -> None:
        self.numbers = np.empty(0, np.int64)
        self.last = 0
        """The highest row number that it has been given."""
        self._tags = np.empty(0, np.int64)
        self._room: Vectors = np.empty((0, 0), np.float32)

    def __len__(self) -> int:
        return len(self.numbers)

    def add(self, numbers: Sequence[int], tags: Sequence[int], vectors: Vectors) -> None:
        held, needed = len(self), len(self) + len(numbers)
        if needed > len(self._room):  # With room to spare, so that one more entry does not copy them all.
            room = np.zeros((needed + needed // 4, vectors.shape[1]), np.float32)
            room[:held] = self._room[:held] if held else 0
            self._room = room
        self._room[held:needed] = vectors
        self.numbers, self._tags = np.append(self.numbers, numbers), np.append(self._tags, tags)
        self.last = max(numbers)

    def keep(self, numbers: Sequence[int]) -> None:
        """The last rows fill the gaps, so that one deletion does not copy them all."""
        kept = np.isin(self.numbers, numbers)
        left = int(kept.sum())
        gaps, movers = np.flatnonzero(~kept[:left]), left + np.flatnonzero(kept[left:])
        for column in (self._room, self.numbers, self._tags):
            column[gaps] = column[movers]
        self._room[left : len(self)] = 0
        self.numbers, self._tags = self.numbers[:left], self._tags[:left]

    def nearest(self, vector: Vectors, count: int, least: float, tag: int | None) -> list[int]:
        """Row numbers, the highest cosine first."""
        rows = slice(len(self)) if tag is None else np.flatnonzero(self._tags == tag)
        numbers, cosines = self.numbers[rows], self._room[rows] @ vector
        near = np.flatnonzero(cosines >= least)
        if len(near) > count:
            near = near[np.argpartition(-cosines[near], count)[:count]]
        return numbers[near[np.argsort(-cosines[near])]].tolist()
