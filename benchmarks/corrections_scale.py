"""Retrieval on one shelf of 100,000 entries, in SQLite, with the real embedder for the questions."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import numpy as np

from verdigris.core.settings.checks import CheckSettings
from verdigris.core.store import Store
from verdigris.inference.embedding import Vectors
from verdigris.serving.agent.shelves import Entry, Shelves, on_shelf

_BATCH, _TRIALS = 5000, 30


class RandomShelves(Shelves):
    """Random vectors: an exact search takes as long on them, and embedding would take minutes."""

    def embed(self, texts: Sequence[str]) -> Vectors:
        [width] = super().embed(texts[:1])[0].shape
        vectors = np.random.default_rng(len(texts[0])).standard_normal((len(texts), width), dtype=np.float32)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _entry(number: int) -> Entry:
    return Entry(kind="fact", owner="one", key=str(number), text=f"Fact {number}.", tag=str(number), time=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=100_000)
    count, model = parser.parse_args().entries, CheckSettings().embedding_model
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder, "state.db"))
        filler, shelves = RandomShelves(store, model), Shelves(store, model)
        for start in range(0, count, _BATCH):
            filler.put(list(map(_entry, range(start, min(start + _BATCH, count)))))

        asked = iter(range(count))  # A question that came before is not embedded again.

        def search_ms(
            before: Callable[[int], object], trials: int = _TRIALS, tag: str | None = None
        ) -> float:
            times: list[float] = []
            for trial in range(trials):
                before(trial)
                start = time.process_time()
                shelves.search("fact", "one", f"What was fact {next(asked)} about?", 4, tag=tag)
                times.append(time.process_time() - start)
            return round(1000 * median(times), 1)

        figures = {
            "entries": count,
            "first_search_ms": search_ms(lambda _: None, trials=1),
            "search_ms": search_ms(lambda _: None),
            "search_in_a_tag_ms": search_ms(lambda _: None, tag="7"),
            "after_an_addition_ms": search_ms(lambda trial: filler.put([_entry(count + trial)])),
            "after_a_deletion_ms": search_ms(
                lambda trial: filler.remove(on_shelf("fact", "one", key=str(trial)))
            ),
        }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
