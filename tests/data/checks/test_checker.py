import itertools
import random
import socket

import pytest
import yaml

from verdigris.core.errors import InputError
from verdigris.core.records import Interaction
from verdigris.core.settings.checks import CheckSettings, SandboxSettings
from verdigris.data.checks.checker import Checker
from verdigris.data.checks.symbolic import Algebra
from verdigris.data.checks.unusable import why_unusable

HELLO = Interaction(id="1", prompt="Greet me.", response="Hello.")
PERSON = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" \n", "empty"),
        ("```\n```", "empty"),
        ("Sorry, but I cannot assist with this request.", "refusal"),
        ("I\u2019m unable to provide that.", "refusal"),
        ("As an AI language model, I can't do that.", "refusal"),
        ("I don't know.", "refusal"),
        ("[upstream error: read timed out]", "server error"),
        ('{"error": {"message": "no such model"}}', "server error"),
        ("Error code: 503", "server error"),
        ("502 Bad Gateway", "server error"),
        ("openai.RateLimitError: slow down", "server error"),
        ("<html><head><title>504 Gateway Time-out</title></head></html>", "server error"),
        ("Traceback (most recent call last):\n  File", "server error"),
        ("500", None),
        ("404 is the status for a missing page.", None),
        ("Internal Server Error means that the server failed.", None),
        ("Error handling is done with try.", None),
        ("Sorry, but 7 + 8 is 15.", None),
        ("I can't help but notice that it is 15.", None),
        ("I cannot agree: it is 15.", None),
    ],
)
def test_unusable_text_is_named(text, reason):
    assert why_unusable(text) is None if reason is None else reason in why_unusable(text)


def test_a_refusal_is_a_fault_only_where_there_is_an_answer(judge):
    assert judge("I can't help with that.").status == "unknown"
    assert judge("I can't help with that.", tests=["assert f()"]).status == "contradiction"
    assert judge("502 Bad Gateway", reference="502").status == "unknown"


@pytest.mark.parametrize(
    ("response", "status", "evidence"),
    [
        ('{"age": 3}', "passed", "fits"),
        ('Here:\n```json\n{"age": 3}\n```', "passed", "fits"),
        ('{"age": "3"}', "contradiction", "$.age"),
        ('{"age": NaN}', "contradiction", "not JSON"),
        ("{age: 3}", "contradiction", "not JSON"),
        pytest.param("[" * 100_000, "unknown", "too deep", id="deep"),
    ],
)
def test_json_schema(judge, response, status, evidence):
    verdict = judge(response, json_schema=PERSON)
    assert verdict.status == status and evidence in verdict.evidence


def test_a_fitting_shape_does_not_make_up_for_the_reference(judge):
    assert judge('{"age": 3}', json_schema=PERSON, reference='{"age": 3}').status == "passed"
    assert judge('{"age": 4}', json_schema=PERSON, reference='{"age": 3}').status == "contradiction"


def test_a_faulty_schema_is_not_the_answers_fault_and_nothing_is_fetched(judge):
    assert judge("{}", json_schema={"type": "thing"}).status == "unknown"
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        assert (
            judge("{}", json_schema={"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/"}).status
            == "unknown"
        )
        with pytest.raises(BlockingIOError):
            server.accept()


def with_check(tmp_path, body, name="polite"):
    (tmp_path / "mine.py").write_text(f"def polite(interaction):\n    return {body}\n")
    return Checker(CheckSettings(custom=[f"{tmp_path / 'mine.py'}:{name}"]))


def test_a_users_check_takes_part_and_changes_the_fingerprint(tmp_path):
    checkers = [with_check(tmp_path, body) for body in ("'Hello' in interaction.response", "False", "None")]
    assert [checker.check(HELLO).status for checker in checkers] == ["passed", "contradiction", "unknown"]
    assert len({checker.fingerprint for checker in checkers}) == 3
    assert with_check(tmp_path, "True").check(HELLO.model_copy(update={"response": ""})).status == "unknown"


@pytest.mark.parametrize(
    ("body", "name", "message"),
    [
        ("True", "polit", 'Did you mean "polite"'),
        ("True", "", "file.py:function"),
        ("(", "polite", "SyntaxError"),
        ("1 / 0", "polite", "ZeroDivisionError"),
        ("'fine'", "polite", "returned str"),
    ],
)
def test_a_broken_users_check_is_bad_input(tmp_path, body, name, message):
    with pytest.raises(InputError, match=message):
        with_check(tmp_path, body, name).check(HELLO)


def test_the_fingerprint_follows_only_settings_that_change_verdicts():
    def fingerprint(**settings):
        return Checker(CheckSettings(sandbox=SandboxSettings(**settings))).fingerprint

    assert fingerprint() == fingerprint(workers=3) != fingerprint(seconds=1)


def test_checking_streams():
    with Checker(CheckSettings()) as checker:
        assert len(list(itertools.islice(checker.check_all(itertools.repeat(HELLO)), 5))) == 5


def test_runaway_algebra_is_stopped_and_the_next_comparison_works():
    algebra = Algebra(seconds=1)
    try:
        assert algebra.equal("x", "9^{9^{9^{9}}}") is not True
        assert algebra.equal("x^2 - 1", "(x - 1)(x + 1)") is True
    finally:
        algebra.close()


def test_any_text_gets_a_verdict(judge):
    pieces = [
        *"0179 ()[]{}'\"=+-*/^%.,:\n\\$`",
        "\0",
        "\u00b2",
        "\u0663",
        "1e9",
        "1/0",
        " is ",
        " or ",
        "not ",
        "True",
    ]
    pieces += ["Answer: ", "O(", "```python\n", "assert ", "9" * 500, "- ", "<think>", "\\frac", "x", "one"]
    source = random.Random(0)
    for _ in range(3000):
        text = "".join(source.choices(pieces, k=source.randint(1, 14))).replace(
            "\\", source.choice(["", "/"])
        )
        reference = source.choice([None, "17", "1/3", "[1]", "'a'", "True", "word", "3 km"])
        assert judge(text, source.choice([text, "?"]), reference=reference).evidence


def test_the_sandbox_is_turned_off_without_quotes():
    assert SandboxSettings(**yaml.safe_load("backend: off")).backend == "off"


@pytest.mark.parametrize("task", [{"json_schema": {"type": "object"}}, {"reference": "15"}])
@pytest.mark.parametrize("words", ["", "...", "The first number is 7.", "I can't answer that from memory."])
def test_a_turn_that_calls_a_tool_is_not_held_to_the_final_answer(judge, task, words):
    verdict = judge(words, tool_calls=[{"type": "function", "function": {"name": "add"}}], **task)
    assert (verdict.status, verdict.kind) == ("unknown", "tool_call")
