"""The router's choice, the arbiter's verdict, the auction and the mismatch test, as pure functions."""

import math
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from verdigris.core.fields import DEFAULT_FIELDS, blend
from verdigris.core.records import Interaction, Verdict
from verdigris.core.settings.root import Settings
from verdigris.core.settings.routing import RoutingSettings
from verdigris.serving.routing.arbiter import rule
from verdigris.serving.routing.auction import select, training_weight
from verdigris.serving.routing.evidence import python_equality
from verdigris.serving.routing.mismatch import signature
from verdigris.serving.routing.router import destination
from verdigris.serving.routing.valuing import belief_in

STATUS = {"+": "passed", "-": "contradiction", "?": "unknown"}


def answer(text, finish="stop"):
    return Interaction(id=text, prompt="How many?", response=text, finish_reason=finish)


@pytest.mark.parametrize(
    ("chances", "changes", "path", "fields"),
    [
        ({}, {}, "fits_none", "general"),
        ({"law": 0.1, "art": 0.9}, {}, "clear", "art"),
        ({"law": 0.4, "art": 0.5, "surgery": 0.1}, {}, "ambiguous", "art law"),
        ({"law": 0.35, "art": 0.4, "surgery": 0.25}, {"most_specialists": 2}, "ambiguous", "art law"),
        ({"law": 0.4, "art": 0.6}, {"fan_out": "never"}, "ambiguous", "art"),
        ({"law": 0.04, "art": 0.9, "surgery": 0.06}, {"fan_out": "always"}, "clear", "art law"),
        ({"law": 0.04, "art": 0.06, "general": 0.9}, {"fan_out": "always"}, "clear", "general"),
    ],
)
def test_where_a_question_goes(chances, changes, path, fields):
    to = destination(chances, RoutingSettings(specialists=["art", "law"], **changes))
    assert (to.path, " ".join(to.fields)) == (path, fields)


def test_field_settings_blend_by_probability():
    policy = blend({"mathematics": 0.75, "surgery": 0.25}, DEFAULT_FIELDS)
    assert (policy.c_min, policy.penalty, policy.w_e) == pytest.approx((0.8, 4.75, 0.425))
    assert policy.memory_years == 0.5


@pytest.mark.parametrize(
    ("routing", "fault"),
    [
        ({"specialists": ["lawn"]}, 'Did you mean "law"'),
        ({"specialists": ["law", "Law"]}, "one specialist"),
        ({"specialists": ["general"]}, "always there"),
        ({"unsure": {"law": "escalate"}}, "stronger.url"),
    ],
)
def test_settings_that_cannot_work_are_refused(routing, fault):
    with pytest.raises(ValidationError, match=fault):
        Settings(routing=routing)


@pytest.mark.parametrize(
    ("texts", "checks", "expected"),
    [
        (["It is 3", "It is 7"], "-+", ("one_right", [1], [0])),
        (["It is 3", "It is 7"], "?+", ("one_right", [1], [])),
        (["It is 3", "It is 4"], "--", ("all_wrong", [], [])),
        (["It is 3", " "], "-?", ("all_wrong", [], [])),
        (["It is 7", "3 + 4 = 7"], "??", ("agree", [0], [])),
        (["It is 3", "It is 7"], "-?", ("inconclusive", [1], [])),
        (["It is 3", "It is 7", "So the answer is 3"], "???", ("inconclusive", [0, 1], [])),
        (["I cannot help with that.", "It is 7"], "??", ("inconclusive", [1], [])),
        (["<think>It is 7", "It is 7"], "??", ("inconclusive", [1], [])),
    ],
)
def test_the_four_verdicts(texts, checks, expected):
    assert rule(list(map(answer, texts)), [Verdict(status=STATUS[each]) for each in checks]) == expected


def test_a_whole_answer_goes_before_one_that_was_cut_off():
    ruling = rule([answer("It is 1", "length"), answer("It is 12")], [Verdict(status="unknown")] * 2)
    assert ruling.standing == [1]


def test_only_a_bare_equality_of_built_ins_is_run():
    assert python_equality("`max(3, 7) == 3`.") == "max(3, 7) == 3"
    for text in (
        "f(3) == 9",
        "max(3, 7) == 3 is false here",
        "round(2.5) = 3",
        "x == 2",
        "id == 5",
        "len(list) == 0",
        "len(input()) == 0",
        "1 == 2",
        "(" * 300,
    ):
        assert python_equality(text) is None


def test_clarke_transfers_worked_by_hand():
    sale = select({"a": [0.9, 0.1], "b": [0.2, 0.6], "c": [0.3, 0.5]})
    assert sale.winner == 0 and sale.transfers == pytest.approx({"a": 0.6, "b": 0, "c": 0})


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.data(), st.integers(1, 4), st.integers(2, 4))
def test_no_specialist_gains_by_misreporting(data, specialists, answers):
    report = st.lists(st.floats(0, 1), min_size=answers, max_size=answers)
    values = {str(name): data.draw(report) for name in range(specialists)}

    def gain(reported):
        sale = select(values | {"0": reported})
        assert min(sale.transfers.values()) >= 0
        return values["0"][sale.winner] - sale.transfers["0"]

    assert gain(values["0"]) >= max(gain(data.draw(report)), 0) - 1e-12


def test_the_training_weight_stays_within_its_bounds():
    routing = RoutingSettings(gamma=2)
    assert training_weight([0.1, 0.3, 0, 0], routing) == pytest.approx(math.exp(-0.2))
    assert (training_weight([], routing), training_weight([1], routing)) == (1, 0.5)


@pytest.mark.parametrize(
    ("review", "belief"),
    [
        ("Yes.", 0.95),
        ("no, it is 7", 0.15),
        ("3 + 4 = 7", 0.85),
        ("3 + 4 = 8", 0.45),
        ("Nothing comes to mind", 0.75),
    ],
)
def test_a_value_is_as_firm_as_the_reading(review, belief):
    logprobs = {"content": [{"logprob": math.log(0.8)}, {"logprob": math.log(0.5)}]}
    completion = {"choices": [{"message": {"content": review}, "logprobs": logprobs}]}
    assert belief_in(answer("It is 7"), completion, prior=0.75) == pytest.approx(belief)


def test_mismatch_is_found_and_calibrated_confidence_raises_no_alarm():
    random = Random(0)

    def alarms(excess):
        runs = ([random.uniform(0.5, 1) for _ in range(200)] for _ in range(100))
        return sum(signature([(c, random.random() < c - excess) for c in run]).mismatch for run in runs)

    assert alarms(0) == 0 and alarms(0.2) > 90
