import math

import pytest
import torch
from datasets import Dataset
from torch.testing import assert_close
from trl import DPOConfig, DPOTrainer

from verdigris.core.records import Pair, as_messages
from verdigris.training import head
from verdigris.training.examples import encode_pairs
from verdigris.training.loss import pair_losses, weighted_share

CLOSE = {"rtol": 2e-3, "atol": 2e-5}


def plain_gradients(network):
    return {
        name.removeprefix("base_model.model.").replace(".default", ""): parameter.grad
        for name, parameter in network.named_parameters()
        if parameter.grad is not None
    }


def trainable(network):
    for name, parameter in network.named_parameters():
        parameter.requires_grad_("lora_" in name)
    return network


def test_loss_worked_out_by_hand():
    policy, reference = torch.tensor([[-2.0, -9.0]]), torch.tensor([[-3.0, -6.0]])
    losses = pair_losses(policy, reference, torch.tensor([4.0]), beta=0.5, nll_weight=2.0)
    assert losses.margin.item() == 2.0
    assert losses.nll.item() == 0.5
    assert losses.total.item() == pytest.approx(math.log(1 + math.exp(-2)) + 1.0)
    assert weighted_share(torch.tensor([1.0, 2.0]), torch.tensor([3.0, 1.0]), 4, 2.5).item() == 0.5


def test_loss_and_gradients_equal_trl(
    tiny_model, random_adapter, load_plain, make_tokenizer, gradients, pairs, tmp_path
):
    base = tiny_model()
    adapter = random_adapter(base)
    rows = [
        {
            "prompt": pair.prompt,
            "chosen": as_messages(pair.chosen, "assistant"),
            "rejected": as_messages(pair.rejected, "assistant"),
        }
        for pair in pairs
    ]
    trainer = DPOTrainer(
        trainable(load_plain(base, adapter)),
        ref_model=load_plain(base),
        args=DPOConfig(str(tmp_path), use_cpu=True, bf16=False, gradient_checkpointing=False, report_to=[]),
        train_dataset=Dataset.from_list(rows),
        processing_class=make_tokenizer(),
    )
    expected = trainer.compute_loss(trainer.model, trainer.data_collator(list(trainer.train_dataset)))
    expected.backward()

    loss, found = gradients(base, adapter, pairs, nll_weight=0)
    assert abs(expected.item() - math.log(2)) > 0.01
    assert loss == pytest.approx(expected.item(), rel=1e-4)
    assert_close(found, plain_gradients(trainer.model), **CLOSE)


@pytest.mark.parametrize("budget", [4096, 20], ids=["one row", "recomputed"])
def test_packed_equals_one_sequence_at_a_time(
    architecture, budget, tiny_model, random_adapter, load, load_plain, gradients, pairs, monkeypatch
):
    monkeypatch.setitem(head._CHUNK_LOGITS, "cpu", 5000)
    base = tiny_model(architecture)
    adapter = random_adapter(base)
    long = Pair(prompt="Count. " * 30, chosen=" ".join(map(str, range(70))), rejected="1 2 3", weight=3)
    pairs = [*pairs, long]
    policy, reference = trainable(load_plain(base, adapter)), load_plain(base).requires_grad_(False)

    def logprob(network, prompt, answer):
        logits = network(input_ids=torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1]
        return logits.log_softmax(-1)[range(len(answer)), answer].sum()

    expected = 0
    for example in encode_pairs(pairs, load(base).chat, 4096)[0]:
        chosen, rejected, old_chosen, old_rejected = (
            logprob(network, example.prompt, answer)
            for network in (policy, reference)
            for answer in (example.chosen, example.rejected)
        )
        dpo = torch.log1p(torch.exp(-0.1 * (chosen - old_chosen - rejected + old_rejected)))
        expected += example.weight * (dpo - chosen / len(example.chosen)) / 11
    expected.backward()

    loss, found = gradients(base, adapter, pairs, micro_batch_tokens=budget)
    assert loss == pytest.approx(expected.item(), rel=1e-4)
    assert_close(found, plain_gradients(policy), **CLOSE)


def test_weight_two_acts_as_two_of_weight_one(tiny_model, random_adapter, gradients, pairs):
    base = tiny_model()
    adapter = random_adapter(base)
    doubled = gradients(base, adapter, [pairs[0].model_copy(update={"weight": 2.0}), *pairs[1:3]])
    assert_close(doubled, gradients(base, adapter, [pairs[0], *pairs[:3]]), **CLOSE)
    assert doubled[0] != pytest.approx(gradients(base, adapter, pairs[:3])[0], rel=1e-3)


def test_weighted_batches_of_8_by_1_and_1_by_8_agree(tiny_model, random_adapter, gradients, pairs):
    base = tiny_model()
    adapter = random_adapter(base)
    uneven = [pair.model_copy(update={"weight": 1.0 + n * n}) for n, pair in enumerate(pairs)]
    together = gradients(base, adapter, uneven, micro_batch_tokens=4096)
    assert_close(together, gradients(base, adapter, uneven, micro_batch_tokens=1), **CLOSE)
