import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from verdigris.core.settings.models import TrainSettings
from verdigris.inference.prefix_tree import group_by_prefix
from verdigris.training.budget import even_groups, kept_layers


def unrelated(lengths):
    return [[(number,) * length] for number, length in enumerate(lengths)]


def test_a_step_is_split_into_rows_of_like_length():
    assert even_groups(unrelated([100] * 8), 700) == [[0, 1, 2, 3], [4, 5, 6, 7]]


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(1, 60), min_size=1, max_size=12), st.integers(1, 200))
def test_evening_out_adds_no_pass_and_keeps_to_the_budget(lengths, budget):
    groups = even_groups(unrelated(lengths), budget)
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    assert len(groups) <= len(list(group_by_prefix(unrelated(lengths), budget)))
    assert all(len(group) == 1 or sum(lengths[index] for index in group) <= budget for group in groups)


def test_a_gpu_leaves_room_for_the_layer_that_runs_again():
    cpu, gpu = torch.device("cpu"), torch.device("cuda")
    assert kept_layers(28, 1000, 1000, cpu) == kept_layers(28, 1000, 1000, gpu) == 28
    assert (kept_layers(28, 1000, 2000, cpu), kept_layers(28, 1000, 2000, gpu)) == (14, 12)


def test_stored_settings_read_back_with_a_budget_or_without():
    assert TrainSettings.model_validate_json('{"micro_batch_tokens": 512}').micro_batch_tokens == 512
    assert TrainSettings.model_validate_json(TrainSettings().model_dump_json()).micro_batch_tokens is None
