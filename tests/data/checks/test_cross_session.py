import math
from datetime import UTC, datetime

import pytest

from verdigris.core.database import open_database
from verdigris.core.fields import DEFAULT_FIELDS
from verdigris.core.records import Interaction
from verdigris.core.settings.checks import CheckSettings
from verdigris.data.checks import assertions
from verdigris.data.checks.checker import Checker
from verdigris.data.checks.cross_session import trust
from verdigris.data.checks.subjects import asked_in, differ_in_a_detail, subject_of

YEAR = 365.25 * 24 * 3600
CAPITAL = "What is the capital of Australia?"
NO_MODEL = CheckSettings(embedding_model="/no/such/model")


def said(prompt, response, reference=None, **details):
    return Interaction(id="7", prompt=prompt, response=response, reference=reference, **details)


def signature(prompt):
    return subject_of(*asked_in(prompt), "general").signature


VERIFIED = said(CAPITAL, "It is Canberra.", "Canberra")
WRONG = said(CAPITAL, "It is Sydney.")


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    """A one-layer BERT with random weights, whose vectors are alike when the words are."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("bert")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "?", "city", *CAPITAL.lower().rstrip("?").split()]
    BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(folder)
    torch.manual_seed(0)
    config = BertConfig(vocab_size=len(words), hidden_size=48, num_hidden_layers=1, intermediate_size=48)
    BertModel(config).save_pretrained(folder)
    return str(folder)


def test_a_claim_outlives_the_checker_and_needs_no_model_for_the_same_question(tmp_path, capsys):
    database = open_database(tmp_path / "store.db")
    with Checker(NO_MODEL, database=database) as checker:
        assert checker.check(WRONG).status == "unknown"
        checker.check(VERIFIED)
    with Checker(NO_MODEL, database=database) as checker:
        verdict = checker.check(WRONG)
        assert checker.check(said(CAPITAL, "Canberra is the capital.")).status == "passed"
    assert (verdict.status, verdict.kind) == ("contradiction", "cross_session")
    assert "Canberra" in verdict.evidence and "Sydney" in verdict.evidence
    assert capsys.readouterr().err == ""


def test_only_verified_claims_are_kept_and_evaluation_stands_apart():
    with Checker(NO_MODEL) as checker:
        checker.check(said(CAPITAL, "It is Perth."))
        checker.check(said(CAPITAL, "It is Perth.", "Canberra"))
        checker.check(VERIFIED, evaluation=True)
        assert checker.check(WRONG).status == "unknown"
        checker.check(VERIFIED)
        assert checker.check(WRONG, evaluation=True).status == "unknown"
        assert checker.check(WRONG).status == "contradiction"


def test_two_right_methods_are_no_contradiction():
    prompt = "How many eggs are in 3 boxes of 6?"
    log = [said(prompt, "3 * 6 = 18", "18"), said(prompt, "6 + 6 + 6 = 18"), said(prompt, "3 + 6 = 9")]
    with Checker(NO_MODEL) as checker:
        assert [each.verdict.status for each in checker.check_all(log)] == [
            "passed",
            "passed",
            "contradiction",
        ]


@pytest.mark.parametrize("stored", [False, True])
def test_the_later_claim_wins_whatever_the_order(tmp_path, stored):
    def at(day):
        return {"timestamp": datetime(2026, 1, day, tzinfo=UTC)}

    with Checker(NO_MODEL, database=open_database(tmp_path / "store.db") if stored else None) as checker:
        for version, day in (("3", 2), ("2", 1)):
            checker.check(said("Latest version?", version, version, **at(day)))
            assert checker.check(said("Latest version?", "3", **at(3))).status == "passed"


@pytest.mark.parametrize(
    ("field", "years", "status"),
    [
        ("mathematics", 100, "contradiction"),
        ("structural_engineering", 5, "contradiction"),
        ("law", 5, "unknown"),
        ("software_engineering", 0.25, "contradiction"),
        ("software_engineering", 1, "unknown"),
    ],
)
def test_trust_decays_by_field(field, years, status):
    now = [0.0]
    with Checker(NO_MODEL, clock=lambda: now[0]) as checker:
        checker.check(VERIFIED.model_copy(update={"field": field}))
        now[0] = years * YEAR
        assert checker.check(WRONG.model_copy(update={"field": field})).status == status
    assert trust(3 * YEAR, DEFAULT_FIELDS["law"]) == pytest.approx(1 / math.e)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("What is 7 + 8?", "What is 7 + 9?"),
        ("What is 7 + 8?", "What is 7 * 8?"),
        ("What is 7 - 8?", "What is 8 - 7?"),
        ("Give the sum of 7 and 8.", "Give the product of 7 and 8."),
        (CAPITAL, "What is the capital of Austria?"),
        ("Which planet is the largest?", "Which planet is the smallest?"),
        ("Which of them is stable?", "Which of them isn't stable?"),
        ("What is len('abc')?", "What is len('abcd')?"),
        ("Who made C?", "Who made C++?"),
        (
            "And its capital?",
            [{"role": "user", "content": "Peru"}, {"role": "user", "content": "And its capital?"}],
        ),
    ],
)
def test_a_changed_number_name_or_sign_is_another_subject(first, second):
    assert signature(first) != signature(second)


def test_rewordings_can_be_one_subject():
    assert signature("What is 7 + 8?") == signature("Give the sum of 7 and 8.")
    assert not differ_in_a_detail(CAPITAL, "Which city is Australia's capital?")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("What is the boiling point of water?", "What is the melting point of water?"),
        ("How many minutes are in an hour?", "How many hours are in a minute?"),
        ("What is the daily dose?", "What is the daily dose for children?"),
    ],
)
def test_a_changed_detail_is_another_subject(first, second):
    assert differ_in_a_detail(first, second) and differ_in_a_detail(second, first)


@pytest.mark.parametrize(("similarity", "status"), [(0.5, "contradiction"), (0.9999, "unknown")])
def test_a_reworded_question_is_matched_by_its_embedding(tmp_path, tiny_model, similarity, status):
    settings = CheckSettings(embedding_model=tiny_model, similarity=similarity)
    with Checker(settings, database=open_database(tmp_path / "store.db")) as checker:
        checker.check(VERIFIED)
        for _ in ("embeds the claim", "reads its stored vector"):
            assert checker.check(said("What is the capital city of Australia?", "Sydney")).status == status


def test_without_the_model_the_check_abstains_and_says_so_once(capsys):
    with Checker(NO_MODEL) as checker:
        checker.check(VERIFIED)
        for _ in range(2):
            assert checker.check(said("What is the capital city of Australia?", "Sydney")).status == "unknown"
    assert capsys.readouterr().err.count("cannot load") == 1


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(assertions, "MOST_IN_MEMORY", 3)
    with Checker(NO_MODEL) as checker:
        for number in range(5):
            checker.check(said(f"Code of door {number}?", "1", "1"))
        statuses = [checker.check(said(f"Code of door {number}?", "2")).status for number in range(5)]
    assert statuses == ["unknown"] * 2 + ["contradiction"] * 3


@pytest.mark.parametrize("stored", ["memory", "unwritten", "written"])
@pytest.mark.parametrize(("reference", "status"), [("Canberra", "unknown"), ("Sydney", "passed")])
def test_a_later_reference_unseats_a_claim_though_no_answer_met_it(tmp_path, stored, reference, status):
    database = None if stored == "memory" else open_database(tmp_path / "store.db")
    with Checker(NO_MODEL, database=database) as checker:
        checker.check(said(CAPITAL, "It is Sydney.", "Sydney"))
        if stored == "written":
            assert checker.check(WRONG).status == "passed"
        checker.check(said(CAPITAL, "It is Perth.", reference))
        assert checker.check(WRONG).status == status


@pytest.mark.parametrize(
    ("prompt", "claim", "later", "status"),
    [
        ("Name a prime number.", "7", "11", "unknown"),
        ("What day is it today?", "Monday", "Tuesday", "unknown"),
        ("How high is Everest?", "8849", "It is 29,032 feet.", "unknown"),
        ("How high is Everest in feet?", "29032", "It is 20,000 feet.", "contradiction"),
        ("How long is sk-" + "Ab3" * 10 + "?", "33", "30", "unknown"),
    ],
)
def test_a_claim_binds_only_where_there_is_one_answer_and_no_secret(prompt, claim, later, status):
    with Checker(NO_MODEL) as checker:
        assert checker.check(said(prompt, claim, claim)).status == "passed"
        assert checker.check(said(prompt, later)).status == status
