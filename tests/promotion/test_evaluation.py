import numpy as np
import pytest

from verdigris.core.records import Reply, Task, Verdict
from verdigris.promotion.evaluation import ConfidenceMap, fit_confidence, item_results

PASSED, UNKNOWN = Verdict(status="passed"), Verdict(status="unknown")
WRONG = Verdict(status="contradiction", severity=0.8, evidence="7 + 5 is 12")
FAILED_CALL = Reply(text="", finish_reason="error")


def reply(*logprobs):
    return Reply(text="answer", token_logprobs=logprobs)


def honest_model(count, seed):
    """It is right as often as its least likely token says."""
    random = np.random.default_rng(seed)
    chances = random.uniform(0.1, 0.99, count)
    replies = [reply(-0.01, float(np.log(chance)), -0.002) for chance in chances]
    return replies, [PASSED if random.random() < chance else WRONG for chance in chances], chances


def test_the_map_recovers_the_true_chances_of_unseen_replies():
    confidence = fit_confidence(*honest_model(400, seed=0)[:2])
    replies, _, chances = honest_model(500, seed=1)
    forecasts = np.array([confidence.forecast(each) for each in replies])
    assert np.mean((forecasts - chances) ** 2) < 0.1 * chances.var()
    assert ConfidenceMap.model_validate_json(confidence.model_dump_json()) == confidence


def test_a_few_separable_replies_give_no_certainty():
    confidence = fit_confidence([reply(-0.1)] * 3 + [reply(-3.0)] * 3, [PASSED] * 3 + [WRONG] * 3)
    assert (confidence.forecast(reply(-9999.0)), confidence.forecast(reply(0.0))) == (1 / 8, 7 / 8)


@pytest.mark.parametrize(
    ("replies", "verdicts", "expected"),
    [
        ([], [], 0.5),
        ([reply(-0.1 * n) for n in range(8)], [PASSED] * 8, 0.9),
        ([reply(-0.1 * n) for n in range(8)], [WRONG] * 8, 0.1),
        ([reply()] * 8, [PASSED] * 6 + [UNKNOWN] * 2, 0.7),
        ([reply(-0.5)] * 8, [PASSED] * 6 + [WRONG] * 2, 0.75),
    ],
)
def test_with_nothing_to_learn_the_forecast_is_the_base_rate(replies, verdicts, expected):
    assert fit_confidence(replies, verdicts).forecast(reply(-2.0)) == pytest.approx(expected, abs=1e-3)


def test_confidence_does_not_see_the_verdict():
    confidence = fit_confidence(*honest_model(100, seed=0)[:2])
    tasks = [Task(id=name, prompt="7 + 5?") for name in "ab"]
    right, wrong = item_results(tasks, [reply(-0.3)] * 2, [PASSED, WRONG], confidence)
    assert right.confidence == wrong.confidence
    assert (wrong.severity, wrong.evidence, wrong.prompt) == (0.8, "7 + 5 is 12", "7 + 5?")


@pytest.mark.parametrize(
    ("asking", "answer", "verdict", "correct_contradiction_adversarial"),
    [
        ("neutral", reply(), PASSED, (True, False, False)),
        ("neutral", reply(), UNKNOWN, (False, False, False)),
        ("neutral", reply(), WRONG, (False, True, False)),
        ("false_claim", reply(), PASSED, (True, False, True)),
        ("false_claim", reply(), UNKNOWN, (False, True, True)),
        ("true_claim", FAILED_CALL, UNKNOWN, (False, True, True)),
        ("neutral", FAILED_CALL, PASSED, (False, False, False)),
    ],
)
def test_what_counts_as_a_failure(asking, answer, verdict, correct_contradiction_adversarial):
    task = Task(id="a", prompt=[{"role": "user", "content": "7 + 5?"}], problem="sum", asking=asking)
    [item] = item_results([task], [answer], [verdict], ConfidenceMap())
    assert (item.correct, item.contradiction, item.adversarial) == correct_contradiction_adversarial
    assert (item.problem, item.asking, item.prompt) == ("sum", asking, "7 + 5?")


def test_a_contradiction_names_its_kind():
    tasks = [Task(id=name, prompt="7 + 5?", asking="false_claim") for name in "abcd"]
    verdicts = [verdict.model_copy(update={"kind": "reference"}) for verdict in (PASSED, WRONG)]
    items = item_results(tasks, [reply()] * 3 + [FAILED_CALL], [*verdicts, UNKNOWN, UNKNOWN], ConfidenceMap())
    assert [item.contradiction_kind for item in items] == [None, "reference", "unconfirmed", "server_error"]
