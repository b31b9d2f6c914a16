import json

import pytest

from verdigris.core.errors import InputError
from verdigris.core.settings.pairs import LogSettings
from verdigris.data.readers.preferences import read_pairs
from verdigris.data.readers.set_aside import SetAside

USER = [{"role": "user", "content": "Sky colour?"}]
BLUE, GREEN = ([{"role": "assistant", "content": text}] for text in ("It is blue.", "It is green."))


@pytest.fixture
def pairs(tmp_path):
    def read(content, *arguments):
        (tmp_path / "pairs.json").write_text(json.dumps(content, indent=1))
        return list(read_pairs([tmp_path / "pairs.json"], *arguments))

    return read


def sharegpt(speaker, text):
    return {"from": speaker, "value": text}


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": USER, "chosen": BLUE, "rejected": GREEN},
        {"chosen": USER + BLUE, "rejected": USER + GREEN},
        {"prompt": "Sky colour?", "chosen": USER + BLUE, "rejected": USER + GREEN, "messages": USER + BLUE},
        {"input": {"messages": USER, "tools": []}, "preferred_output": BLUE, "non_preferred_output": GREEN},
        {
            "conversations": [sharegpt("human", "Sky colour?")],
            "chosen": sharegpt("gpt", "It is blue."),
            "rejected": sharegpt("gpt", "It is green."),
        },
        {
            "chosen": "\n\nHuman: Sky colour?\n\nAssistant: It is blue.",
            "rejected": "\n\nHuman: Sky colour?\n\nAssistant: It is green.",
        },
    ],
)
def test_conversational_formats_give_the_same_pair(pairs, record):
    [pair] = pairs([record])
    assert (pair.prompt, pair.chosen, pair.rejected, pair.tools) == (USER, BLUE, GREEN, None)


@pytest.mark.parametrize(
    "record",
    [
        {"chosen": "The sky is blue.", "rejected": "The sky is green."},
        {"chosen": USER + BLUE + USER + BLUE, "rejected": USER + BLUE + USER + GREEN},
    ],
)
def test_an_implicit_prompt_is_the_one_that_trl_finds(pairs, record):
    from trl.data_utils import extract_prompt

    [pair] = pairs([record])
    assert pair.model_dump(include={"prompt", "chosen", "rejected"}) == extract_prompt(record)


def test_an_implicit_prompt_does_not_end_inside_a_word(pairs):
    [pair] = pairs([{"chosen": "7 + 8 = 15", "rejected": "7 + 8 = 16"}])
    assert (pair.prompt, pair.chosen, pair.rejected) == ("7 + 8 =", " 15", " 16")


def test_a_carried_weight_stands_and_a_missing_one_is_the_penalty(pairs):
    sides = {"prompt": "p", "chosen": "c", "rejected": "r"}
    found = pairs([sides | {"field": "law", "weight": 2}, sides | {"field": "law"}, sides])
    assert [pair.weight for pair in found] == [2, 5, 1.5]


def test_a_wrapped_file_lends_its_field_and_a_null_side_is_kept_for_the_audit(pairs):
    record = {"task_id": "t1", "prompt": "p", "chosen": None, "rejected": "r", "weight": 3, "source": "cycle"}
    [pair] = pairs({"timestamp": "x", "field": "mathematics", "n_pairs": 1, "pairs": [record]})
    assert (pair.field, pair.chosen, pair.source) == ("mathematics", "", "cycle")
    assert pair.origin.endswith("pairs.json, pairs[0] (t1)")


def test_a_mapping_meant_for_logs_does_not_disturb_pairs(pairs):
    settings = LogSettings(columns={"prompt": "ask", "response": "reply"})
    assert pairs([{"prompt": "p", "chosen": "c", "rejected": "r"}], settings)[0].prompt == "p"


def test_own_column_names(pairs):
    settings = LogSettings(columns={"prompt": "ask", "chosen": "good", "rejected": "bad"})
    [pair] = pairs([{"ask": "p", "good": "c", "bad": "r"}], settings)
    assert (pair.prompt, pair.chosen, pair.rejected) == ("p", "c", "r")


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"prompt": "p", "chosen": "c", "rejected": "r", "images": ["cat.png"]}, "Only text"),
        ({"prompt": "p", "chosen": "c"}, 'no "rejected" key'),
        ({"prompt": "", "chosen": "It is 15", "rejected": "It is 16"}, '"prompt" is empty'),
        ({"prompt": "p", "chosen": "c", "rejected": "r", "weight": 0}, '"weight" is 0'),
        ({"chosen": USER + BLUE, "rejected": [{"role": "user", "content": "Grass?"}, *GREEN]}, "same prompt"),
    ],
)
def test_a_bad_pair_is_an_error_unless_it_can_be_set_aside(pairs, record, message):
    records = [{"prompt": "p", "chosen": "c", "rejected": "r"}, record]
    with pytest.raises(InputError, match=f"line 7: .*{message}"):
        pairs(records)
    set_aside = SetAside()
    assert (len(pairs(records, None, set_aside)), set_aside.count) == (1, 1)
