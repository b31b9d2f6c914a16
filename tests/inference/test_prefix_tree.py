from hypothesis import given, settings
from hypothesis import strategies as st

from verdigris.inference.prefix_tree import PrefixTree, group_by_prefix

sequence = st.lists(st.integers(0, 2), min_size=1, max_size=7).map(tuple)


def prefixes(sequences):
    return {each[:end] for each in sequences for end in range(1, len(each) + 1)}


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(sequence, min_size=1, max_size=8))
def test_one_node_for_each_prefix_and_it_sees_exactly_its_own_past(sequences):
    tree = PrefixTree.of(sequences)
    assert len(tree.tokens) == len(prefixes(sequences))
    for each, path in zip(sequences, tree.paths, strict=True):
        assert tuple(tree.tokens[path]) == each
        for place, node in enumerate(path):
            assert tree.positions[node] == place
            assert [i for i in range(node + 1) if node < tree.subtree_ends[i]] == list(path[: place + 1])


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(sequence, sequence), min_size=1, max_size=8), st.integers(1, 25))
def test_groups_hold_each_item_once_and_keep_to_the_budget(items, budget):
    groups = list(group_by_prefix(items, budget))
    assert sorted(index for group in groups for index in group) == list(range(len(items)))
    for group in groups:
        assert len(group) == 1 or len(prefixes(side for index in group for side in items[index])) <= budget
