"""The parts of the GPU's layouts that need no GPU."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from verdigris.inference.attention import Layer
from verdigris.inference.branches import Branches
from verdigris.inference.decode_cache import DecodeCache
from verdigris.inference.prefix_tree import PrefixTree

sequences = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=7).map(tuple), min_size=1, max_size=8)


def keys_of_each_node(branches):
    """Causal attention, with the last query of a branch at its last key."""
    for (first, end), (start, stop) in zip(
        pairwise(branches.query_starts), pairwise(branches.key_starts), strict=True
    ):
        for node in range(first, end):
            yield list(branches.seen[start : stop - (end - 1 - node)])


@settings(derandomize=True, database=None, deadline=None)
@given(sequences, st.integers(0, 3))
def test_branches_show_each_node_exactly_its_past(sequences, past):
    tree = PrefixTree.of(sequences)
    expected = {
        node: [*range(past), *path[: n + 1] + past] for path in tree.paths for n, node in enumerate(path)
    }
    assert dict(enumerate(keys_of_each_node(Branches.of(tree, past)))) == expected


@settings(derandomize=True, database=None, deadline=None)
@given(sequences, st.integers(0, 3))
def test_padding_sees_only_itself_and_changes_nothing(sequences, more):
    tree = PrefixTree.of(sequences)
    branches, nodes = Branches.of(tree), len(tree.tokens)
    padded = branches.padded(nodes + more, 9, 70)
    assert [len(array) for array in padded.arrays] == [10, 10, 70]
    fillers = [list(range(nodes, nodes + n + 1)) for n in range(more)]
    assert list(keys_of_each_node(padded)) == [*keys_of_each_node(branches), *fillers]
    assert np.all(padded.seen[padded.key_starts[-1] :] == nodes + more)


def test_many_twigs_on_a_long_stem_are_not_copied():
    assert Branches.of(PrefixTree.of([(0,) * 500 + (twig,) for twig in range(40)])) is None


@pytest.mark.parametrize("window", [None, 4])
def test_fixed_steps_attend_as_the_cache_does_while_rows_retire(window):
    torch.manual_seed(0)
    layer, lengths, shared = Layer(0, 0.25, window, None), [3, 1, 2, 3], torch.randn(2, 2, 2, 16)
    rows, offsets = torch.tensor([(row, n) for row, length in enumerate(lengths) for n in range(length)]).T
    prompts = torch.randn(2, 2, len(rows), 16)
    plain, fixed = caches = [DecodeCache(2, lengths, 4, torch.device("cpu")) for _ in range(2)]
    for cache in caches:
        cache.shared[0] = shared
        cache.store_prompts(0, rows, offsets, prompts)
    layout = fixed.fixed_steps(64)
    for finished in ([0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0], [1, 0, 0]):
        assert not layout.used_up
        left, _ = (len(cache.retire(torch.tensor(finished).bool())) for cache in caches)
        layout.catch_up()
        step = [torch.randn(4, 4, 16), *torch.randn(2, 2, 4, 16)]
        assert layout.positions[:left].tolist() == plain.positions.tolist()
        expected = plain.attend(layer, *(states[:, :left] for states in step))
        torch.testing.assert_close(layout.attend(layer, *step)[:left], expected)
        for cache in caches:
            cache.advance()
    assert layout.used_up


def test_no_kernels_are_fetched_from_the_hub(tiny_model, load, load_plain):
    assert load_plain(tiny_model()).use_kernels  # transformers' default, which on a GPU is a download.
    assert not load(tiny_model()).network.use_kernels
