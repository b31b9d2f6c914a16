import math

import pytest

from verdigris.core.live import Feedback, Logged, Served
from verdigris.core.records import Interaction, Verdict
from verdigris.core.settings.calibrator import CalibratorSettings
from verdigris.promotion.calibrator.signals import signals_of, truth_of, without_truth

SETTINGS = CalibratorSettings()
PASSED, FAILED, UNKNOWN = (Verdict(status=each) for each in ("passed", "contradiction", "unknown"))


def call(id, prompt="How many legs?", response="Six.", feedback=None, verdict=None, time=0, **served):
    interaction = Interaction(id=id, prompt=prompt, response=response)
    served = Served(interaction=interaction, time=time, **served)
    return Logged(served=served, feedback=feedback and Feedback(**feedback), verdict=verdict, changed=0)


def signal(name, *records, **options):
    return [each.values.get(name) for each in signals_of(records, SETTINGS, **options)]


@pytest.mark.parametrize(
    "response", ["Six.", "", "<think>unfinished", "\ud800", "1 = " * 50_000], ids=range(5)
)
def test_a_bare_answer_has_only_what_its_text_shows(response):
    bare = Interaction.model_construct(id="a", prompt="Why?", response=response)
    (found,) = signals_of([bare], SETTINGS)
    assert set(found.values) == {"verifiability", "length"}
    assert all(0 <= value <= 1 for value in found.values.values())


def test_feedback_and_token_probabilities_become_signals():
    feedback = {"rating": 0.25, "signals": {"dwell": 42, "verifiability": 7, "difficulty": 0.9}}
    (found,) = signals_of(
        [call("a", feedback=feedback, verdict=FAILED, mean_logprob=math.log(0.8))], SETTINGS
    )
    expected = {"acceptance": 0.25, "dwell": 42, "verifiability": 1, "check": 0, "confidence": 0.8}
    assert {name: found.values[name] for name in expected} == pytest.approx(expected)
    assert found.difficulty == 0.9


def test_sources_and_worked_steps_make_an_answer_verifiable():
    answers = ["Certainly yes.", "See Section 4 of https://example.org/rule.", "2 + 3 = 5", "2 + 3 = 6"]
    records = [call(str(n), response=text) for n, text in enumerate(answers)]
    assert signal("verifiability", *records) == pytest.approx([0, 1 / 2, 1 / 3, 1 / 3])


def test_agreement_compares_conclusions_on_one_prompt():
    answers = ["The answer is 6.", "3 * 2 = 6, so it has six", "It has 8.", "A: 6.0"]
    records = [call(str(n), response=text) for n, text in enumerate(answers)] + [call("alone", "Other?")]
    assert signal("agreement", *records) == pytest.approx([2 / 3, 2 / 3, 0, 2 / 3, None])
    cities = [call(str(n), response=text) for n, text in enumerate(["It is Paris.", "paris", "Lyon."])]
    assert signal("agreement", *cities) == [0.5, 0.5, 0]


def test_a_question_is_harder_when_its_answers_differ():
    split = signals_of([call("a", response="6"), call("b", response="8")], SETTINGS)
    alike = signals_of([call("a", response="6"), call("b", response="6")], SETTINGS)
    assert split[0].difficulty == split[1].difficulty > alike[0].difficulty + 0.5


def test_reasking_is_the_same_user_asking_the_same_soon():
    question = "How many legs does an adult spider have?"
    records = [
        call("again", question + " Really?", user="ann", time=20),
        call("first", question, user="ann", time=0),
        call("copy", question, user="ann", time=0, copy_of="first"),
        call("much later", question, user="ann", time=5000),
        call("new topic", "What do spiders eat?", user="ann", time=5010),
        call("someone else", question, user="bo", time=1),
        call("anonymous", question, time=2),
    ]
    assert signal("reasked", *records) == [0, 1, None, 0, 0, 0, None]


@pytest.mark.parametrize("truth", [{"correct": False}, {"reference": "8"}, {"tests": ["assert 0"]}])
def test_truth_never_reaches_the_signals(truth):
    before = call("a", verdict=UNKNOWN)
    after = call("a", feedback=truth | {"correction": "Eight."}, verdict=FAILED)
    assert signals_of([after], SETTINGS) == signals_of([before], SETTINGS)
    assert signal("check", after, blind_verdicts={"a": PASSED}) == [1]
    assert without_truth(after.interaction) == before.interaction
    assert truth_of(after) is False


def test_only_truth_makes_a_label():
    assert truth_of(call("a", feedback={"rating": 1}, verdict=PASSED)) is None
    assert truth_of(call("a", feedback={"reference": "6"}, verdict=UNKNOWN)) is None
    assert truth_of(call("a", feedback={"reference": "6"}, verdict=PASSED)) is True
