import math

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from verdigris.core.errors import InputError, VerdigrisError
from verdigris.core.records import Pair
from verdigris.core.settings.models import TrainSettings
from verdigris.inference.adapter_files import CONFIG, WEIGHTS, adapter_hash, read_lineage
from verdigris.training.examples import encode_pairs, split_development
from verdigris.training.loss import pair_losses
from verdigris.training.scorer import Scorer
from verdigris.training.stepper import Stepper
from verdigris.training.trainer import learning_rate, train

QUICK = TrainSettings(rank=4, alpha=8, learning_rate=5e-3, batch_size=3, epochs=2, checkpoint_seconds=0)


def test_adapter_loads_in_plain_peft_and_prefers_chosen(
    architecture, tiny_model, load, load_plain, pairs, tmp_path
):
    base = tiny_model(architecture)
    model = load(base)
    report = train(model, pairs, tmp_path / "green", QUICK)
    assert report.steps[0].dpo == pytest.approx(math.log(2), abs=1e-4)

    (example,), _ = encode_pairs(pairs[:1], model.chat, 100)
    before = Scorer(model, 100)([example])[0]
    model.use(tmp_path / "green")
    after = Scorer(model, 100)([example])[0]
    assert after[0] - after[1] > before[0] - before[1]
    logits = load_plain(base, tmp_path / "green")(input_ids=torch.tensor([example.sequences[0]])).logits
    scores = logits[0, len(example.prompt) - 1 : -1].log_softmax(-1)
    assert_close(after[0], scores[range(len(scores)), example.chosen].sum(), rtol=1e-4, atol=1e-4)


def test_second_cycle_has_blue_as_its_reference(tiny_model, load, pairs, tmp_path):
    model = load(tiny_model())
    first = train(model, pairs, tmp_path / "blue", QUICK)
    blue = adapter_hash(tmp_path / "blue")
    second = train(model, pairs, tmp_path / "green", QUICK, blue=tmp_path / "blue")
    assert second.steps[0].dpo == pytest.approx(math.log(2), abs=1e-4)
    assert second.steps[0].nll < first.steps[0].nll
    assert read_lineage(tmp_path / "green").reference_adapter_hash == blue == adapter_hash(tmp_path / "blue")


@pytest.mark.parametrize("stop_at", [1, 3, 5])
def test_resumed_run_equals_an_unbroken_one(
    stop_at, tiny_model, random_adapter, load, pairs, tmp_path, monkeypatch
):
    base = tiny_model()
    blue = random_adapter(base)
    unbroken = train(load(base), pairs, tmp_path / "unbroken", QUICK, blue=blue)
    update, updates = Stepper.update, []

    def interrupted(self, rate):
        updates.append(rate)
        if len(updates) == stop_at + 1:
            raise KeyboardInterrupt
        update(self, rate)

    monkeypatch.setattr(Stepper, "update", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(load(base), pairs, tmp_path / "resumed", QUICK, blue=blue)
    assert not (tmp_path / "resumed").exists()
    monkeypatch.setenv("VERDIGRIS_CACHE", str(tmp_path / "cache"))  # The reference is scored again.
    assert train(load(base), pairs, tmp_path / "resumed", QUICK, blue=blue) == unbroken
    assert len(updates) == len(unbroken.steps) + 1
    assert adapter_hash(tmp_path / "resumed") == adapter_hash(tmp_path / "unbroken")
    assert not (tmp_path / "resumed.resume").exists()


def test_early_stopping_keeps_the_best_epoch(tiny_model, load, tmp_path):
    # Labels with no pattern: all that can be learnt is the training pairs themselves.
    noise = [
        Pair(prompt=f"Pick {n}", chosen=str(n * 7919 % 997), rejected=str(n * 104729 % 991 + 1))
        for n in range(48)
    ]
    settings = QUICK.model_copy(
        update={
            "epochs": 30,
            "development_share": 0.5,
            "learning_rate": 0.03,
            "warmup_share": 0,
            "batch_size": 8,
        }
    )
    model = load(tiny_model())
    report = train(model, noise, tmp_path / "green", settings)
    losses = report.development_losses
    assert report.pairs == report.development_pairs == 24
    assert report.kept_epoch == len(losses) - 1 < 29
    assert losses[-2] == min(losses)

    examples, _ = encode_pairs(noise, model.chat, 100)
    held_out = split_development(examples, 0.5, seed=0)[1]
    before = Scorer(model, 999)(held_out)
    model.use(tmp_path / "green")
    lengths = torch.tensor([len(example.chosen) for example in held_out])
    saved = pair_losses(Scorer(model, 999)(held_out), before, lengths, beta=0.1, nll_weight=1)
    assert saved.total.mean().item() == pytest.approx(min(losses), rel=1e-4)


def test_out_of_memory_lowers_the_micro_batch_and_goes_on(
    tiny_model, load, pairs, tmp_path, monkeypatch, capsys
):
    train(load(tiny_model()), pairs, tmp_path / "roomy", QUICK)
    forward = Scorer.forward

    def cramped(self, examples):
        if len(examples) > 1:
            torch.empty(2**60, dtype=torch.uint8)
        return forward(self, examples)

    monkeypatch.setattr(Scorer, "forward", cramped)
    train(load(tiny_model()), pairs, tmp_path / "cramped", QUICK)
    assert "Out of memory: going on" in capsys.readouterr().err
    assert_close(
        *(load_file(tmp_path / name / WEIGHTS) for name in ("roomy", "cramped")), rtol=1e-2, atol=2e-4
    )


def test_infinite_logit_in_fp16_fails_and_saves_nothing(tiny_model, load, pairs, tmp_path):
    model = load(tiny_model(), precision="fp16")
    model.network.lm_head.weight[200] = 60000
    with pytest.raises(VerdigrisError, match="not a finite number"):
        train(model, pairs, tmp_path / "green", QUICK)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision_follows_fp32(precision, tiny_model, load, pairs, tmp_path):
    full = train(load(tiny_model()), pairs, tmp_path / "full", QUICK)
    half = train(load(tiny_model(), precision=precision), pairs, tmp_path / "half", QUICK)
    assert [step.loss for step in half.steps] == pytest.approx([step.loss for step in full.steps], rel=0.02)
    assert {tensor.dtype for tensor in load_file(tmp_path / "half" / WEIGHTS).values()} == {torch.float32}


def test_pairs_that_cannot_teach_are_dropped_and_counted(tiny_model, load, pairs, tmp_path):
    useless = [
        Pair(prompt="Go", chosen="1 " * 80 + "yes", rejected="1 " * 80 + "no"),
        Pair(prompt="1 " * 80, chosen="yes", rejected="no"),
        Pair(prompt="Go", chosen="same", rejected="same"),
    ]
    model, settings = load(tiny_model()), QUICK.model_copy(update={"max_length": 64})
    report = train(model, pairs + useless, tmp_path / "green", settings)
    assert (report.pairs, list(report.dropped.values())) == (8, [1, 1, 1])
    with pytest.raises(InputError, match=r"no pair is left.*past the length limit"):
        train(model, useless, tmp_path / "none", settings)


def test_reference_is_scored_once_for_each_model(tiny_model, load, pairs, tmp_path, monkeypatch):
    monkeypatch.setenv("VERDIGRIS_CACHE", str(tmp_path / "cache"))
    score, scored = Stepper.score, []
    monkeypatch.setattr(
        Stepper, "score", lambda self, batch, *rest: scored.append(len(batch)) or score(self, batch)
    )
    model = load(tiny_model())
    train(model, pairs[:5], tmp_path / "a", QUICK)
    train(model, pairs, tmp_path / "b", QUICK)
    train(model, pairs, tmp_path / "c", QUICK, blue=tmp_path / "b")
    assert scored == [5, 3, 8]


def test_a_folder_with_other_files_is_never_replaced(tiny_model, load, pairs, tmp_path):
    model = load(tiny_model())
    for _ in range(2):
        train(model, pairs, tmp_path / "green", QUICK)
    (tmp_path / "green" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt, which would be lost"):
        train(model, pairs, tmp_path / "green", QUICK)
    assert (tmp_path / "green" / "notes.txt").read_text() == "mine"


def test_a_damaged_checkpoint_is_a_fresh_start(tiny_model, load, pairs, tmp_path, capsys):
    (tmp_path / "green.resume").write_bytes(b"PK cut short")
    train(load(tiny_model()), pairs[:2], tmp_path / "green", QUICK)
    assert "starts afresh" in capsys.readouterr().err


def test_a_server_may_read_the_weights_as_it_may_their_config(tiny_model, load, pairs, tmp_path):
    train(load(tiny_model()), pairs[:2], tmp_path, QUICK)
    assert (tmp_path / WEIGHTS).stat().st_mode == (tmp_path / CONFIG).stat().st_mode


def test_adapter_is_refused_by_another_base(tiny_model, load, pairs, tmp_path):
    train(load(tiny_model()), pairs, tmp_path / "green", QUICK)
    with pytest.raises(InputError, match="Use its own base"):
        load(tiny_model(initializer_range=0.1)).use(tmp_path / "green")


def test_learning_rate_rises_then_falls_and_is_never_zero():
    settings = TrainSettings(learning_rate=1, warmup_share=0.2)
    expected = [1 / 3, 2 / 3, 1, 7 / 8, 6 / 8, 5 / 8, 4 / 8, 3 / 8, 2 / 8, 1 / 8]
    assert [learning_rate(step, 10, settings) for step in range(10)] == pytest.approx(expected)
