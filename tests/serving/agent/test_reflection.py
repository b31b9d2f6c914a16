"""Checks first and opinions second; and a checked fix becomes a pair."""

import random
import shutil

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save
from tokenizers import Tokenizer

from verdigris.core.errors import InputError
from verdigris.core.files import read_records
from verdigris.core.records import Pair
from verdigris.data.checks.checker import Checker
from verdigris.data.pairs.build import build_pairs
from verdigris.data.pairs.sides import flat
from verdigris.promotion.calibrator.signals import signals_of, truth_of
from verdigris.serving.agent.scoring import read_score
from verdigris.serving.chat_model import ChatError

SUM, WRONG, RIGHT = "What is 12 + 30?", "12 + 30 = 41", "12 + 30 = 42"
OPEN = "Why is the sky blue?"
SCORED = {"enabled": True, "dimensions": ["accuracy", "clarity"]}


def test_a_checked_fix_becomes_a_pair_on_the_users_own_prompt(layer, scripted, tmp_path):
    world = layer(reflection={"enabled": True}, corrections={"enabled": True})
    model = scripted(WRONG, RIGHT)
    assert world.ask(model, SUM) == RIGHT
    assert "42" in model.prompts[1]
    out, settings = tmp_path / "pairs.jsonl", world.settings
    with Checker(settings.checks) as checker:
        checked = list(checker.check_all(call.interaction for call in world.traffic.read()))
        build_pairs(checked, out, checker=checker, settings=settings.pairs, rng=random.Random(0))
    [pair] = read_records(out, Pair)
    assert list(map(flat, (pair.prompt, pair.chosen, pair.rejected))) == [SUM, RIGHT, WRONG]
    world.tick()
    assert "The answer is 42." in world.seen(SUM)


def test_a_fix_that_no_check_confirms_makes_no_pair(layer, scripted):
    world = layer(reflection={"enabled": True})
    assert world.ask(scripted(WRONG, "Rather a lot."), SUM) == "Rather a lot."
    assert len(list(world.traffic.read())) == 1


def test_a_verdict_outranks_any_score(layer, scripted):
    world, model = layer(reflection=SCORED | {"attempts": 3}), scripted(RIGHT, "0")
    assert (world.ask(model, SUM), len(model.requests)) == (RIGHT, 1)
    assert world.ask(scripted(WRONG), SUM) == WRONG
    assert (world.report.calls, world.report.signals) == (4, {})


def test_low_scores_revise_and_are_stored_as_signals_not_truth(layer, scripted):
    world = layer(reflection=SCORED)
    model = scripted("Magic.", "8", "2", "Light scatters.", "9/10", "7")
    assert world.ask(model, OPEN) == "Light scatters."
    assert "Magic." in model.prompts[3] and "better clarity" in model.prompts[3]
    [call] = world.traffic.read()
    [signals] = signals_of([call], world.settings.calibrator)
    assert (signals.values["self_accuracy"], signals.values["self_clarity"]) == (0.9, 0.7)
    assert truth_of(call) is None


def test_a_worse_or_failed_revision_does_not_replace_the_answer(layer, scripted):
    world = layer(reflection=SCORED)
    assert world.ask(scripted("Fair.", "5", "5", "Poor.", "1", "1", ChatError(503, "down")), OPEN) == "Fair."
    assert world.ask(scripted("Fair.", ChatError(503, "down")), OPEN) == "Fair."


def test_retries_draw_anew_on_the_same_prompt(layer, scripted):
    world, model = layer(reflection={"enabled": True, "action": "retry"}), scripted(WRONG, WRONG, RIGHT)
    assert world.ask(model, SUM, seed=3, temperature=0) == RIGHT
    assert model.prompts == [SUM] * 3
    assert len({request["seed"] for request in model.requests}) == 3
    assert [request["temperature"] for request in model.requests] == [0, 0.7, 0.7]
    assert world.report.failed == (WRONG,)


def test_escalation_asks_the_senior_only_when_needed(layer, scripted):
    world, senior = layer(reflection=SCORED | {"action": "escalate"}), scripted(RIGHT, "Light scatters.")
    assert world.ask(scripted(RIGHT), SUM, senior=senior) == RIGHT
    assert senior.prompts == []
    assert world.ask(scripted(WRONG), SUM, senior=senior, metadata={"reference": "42"}) == RIGHT
    assert "metadata" not in senior.requests[0]
    assert world.ask(scripted("Magic.", "4", "4", "1"), OPEN, senior=senior) == "Light scatters."
    with pytest.raises(InputError, match="escalate_to"):
        world.agent.wrap(senior)


def test_acknowledging_adds_words_except_to_json(layer, scripted):
    world = layer(reflection={"enabled": True, "action": "acknowledge", "acknowledgement": "Unsure."})
    assert world.ask(scripted(WRONG), SUM) == f"{WRONG}\n\nUnsure."
    assert world.ask(scripted(RIGHT), SUM) == RIGHT
    shape = {"type": "json_schema", "json_schema": {"name": "s", "schema": {"required": ["a"]}}}
    assert world.ask(scripted('{"b": 1}'), OPEN, response_format=shape) == '{"b": 1}'
    assert world.report.actions == ("acknowledge",)


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("7", 0.7),
        ("0.95", 0.95),
        ("8.5 out of 10", 0.85),
        ("From 0 to 10: 10", 1),
        ("7 + 2 = 9", None),
        ("42", None),
        ("", None),
    ],
)
def test_reading_a_score(reply, score):
    assert read_score(reply) == score


@pytest.fixture
def classifier(tmp_path, tiny_embedder):
    """Each "!" adds one to the logit of class 0, and "ok" adds two to that of class 1."""
    tokenizer = Tokenizer.from_file(shutil.copy(f"{tiny_embedder}/tokenizer.json", tmp_path))
    table = np.zeros((tokenizer.get_vocab_size(), 2), np.float32)
    table[tokenizer.token_to_id("!"), 0], table[tokenizer.token_to_id("ok"), 1] = 1, 2
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["table", "input_ids"], ["each"]),
            helper.make_node("ReduceSum", ["each", "axis"], ["logits"], keepdims=0),
        ],
        "counter",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [None, None])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [None, 2])],
        [numpy_helper.from_array(table, "table"), numpy_helper.from_array(np.array([1]), "axis")],
    )
    save(
        helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]),
        tmp_path / "model.onnx",
    )
    return str(tmp_path)


def test_a_classifier_scores_in_process(layer, scripted, classifier):
    world = layer(reflection={"enabled": True, "classifier": classifier})
    assert world.ask(scripted("Go away!", "It is ok"), OPEN) == "It is ok"
    assert world.report.signals == {"classifier": pytest.approx(1 / (1 + np.exp(-2)))}
    assert world.report.calls == 2


def test_a_classifier_that_cannot_work_is_refused_at_the_start(layer, classifier, tiny_embedder):
    for name, label in ((tiny_embedder, 1), ("/no/such/folder", 1), (classifier, 2)):
        with pytest.raises(InputError, match=r"agent\.reflection\.classifier"):
            layer(reflection={"enabled": True, "classifier": name, "classifier_label": label})
