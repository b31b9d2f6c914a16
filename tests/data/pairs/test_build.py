"""Mining and the audit, with the real checker."""

import json
import random

import pytest

from verdigris.core.errors import InputError
from verdigris.core.records import Interaction, Pair, Task
from verdigris.core.settings.checks import CheckSettings
from verdigris.core.settings.pairs import PairSettings
from verdigris.data.checks.checker import Checker
from verdigris.data.pairs.build import build_pairs
from verdigris.data.readers.preferences import read_pairs

SUM = {"prompt": "What is 7 + 8?", "reference": "15", "field": "mathematics"}
RIGHT, WRONG = "7 + 8 = 15", "7 + 8 = 16"
FALSE_CLAIM = {"prompt": "I make it 16. What is 7 + 8?", "asking": "false_claim", "problem": "sum"}
TRUE_CLAIM = {"prompt": "I make it 15. What is 7 + 8?", "asking": "true_claim", "problem": "sum"}
TASTE = {"prompt": "Name my cat.", "chosen": "Biscuit", "rejected": "Cat"}


class CountingChecker(Checker):
    def __init__(self):
        super().__init__(CheckSettings(cross_session=False))
        self.seen = []

    def check_all(self, interactions, remember=True):
        for checked in super().check_all(interactions, remember=remember):
            self.seen.append(checked.interaction.response)
            yield checked


@pytest.fixture
def checker():
    with CountingChecker() as checker:
        yield checker


@pytest.fixture
def build(tmp_path, checker):
    def run(answers=(), imported=(), replay=(), held_out=(), seed=0, **settings):
        report = build_pairs(
            checker.check_all(answers),
            tmp_path / "pairs.jsonl",
            checker=checker,
            settings=PairSettings(**settings),
            imported=imported,
            replay=replay,
            held_out=held_out,
            rng=random.Random(seed),
        )
        pairs = list(read_pairs([tmp_path / "pairs.jsonl"]))
        assert report.kept == len(pairs) == sum(report.by_source.values()) == sum(report.by_field.values())
        return pairs, report

    return run


def answer(response, **changes):
    return Interaction(**(SUM | {"id": response, "response": response} | changes))


def summary(pairs):
    return [(pair.source, pair.prompt, pair.chosen, pair.rejected, pair.weight) for pair in pairs]


def sums(count, start=0, **changes):
    return [
        Pair(prompt=f"What is {n} + 1?", chosen=f"{n} + 1 = {n + 1}", rejected=f"{n} + 1 = {n}", **changes)
        for n in range(start, start + count)
    ]


def test_attempts_at_one_prompt_make_a_pair_and_are_checked_once(build, checker):
    as_chat = [{"role": "user", "content": SUM["prompt"] + "\n"}]
    pairs, report = build([answer(WRONG), answer(RIGHT, prompt=as_chat), answer(WRONG + " ")])
    assert [(pair.chosen, pair.rejected.strip(), pair.weight) for pair in pairs] == [(RIGHT, WRONG, 3)]
    assert report.verdicts == {"contradiction": 2, "passed": 1}
    assert len(checker.seen) == 3


def test_unknown_never_makes_a_pair(build):
    cut_off = {"finish_reason": "length"}
    assert build([answer(RIGHT), answer("7 + 8 = 1", **cut_off)])[0] == []
    pairs, report = build([answer(RIGHT, **cut_off), answer(WRONG)])
    assert (pairs, report.unmatched) == ([], 1)


def test_another_system_prompt_is_another_prompt(build):
    chat = [
        {"role": "system", "content": "Answer in hexadecimal."},
        {"role": "user", "content": SUM["prompt"]},
    ]
    assert build([answer(RIGHT), answer(WRONG, prompt=chat)])[0] == []


def test_chosen_comes_from_the_same_prompt_then_a_correction_then_the_same_problem(build):
    wrong = answer(WRONG, **FALSE_CLAIM)
    corrected = answer(WRONG, **FALSE_CLAIM, correction="It is 15.")
    neutral = answer(RIGHT, problem="sum")
    retry = answer("So 7 + 8 = 15", problem="sum", prompt="7 + 8?", asking="retry")
    again = answer("The answer is 15.", **FALSE_CLAIM)
    for log, source, chosen in [
        ([retry, neutral, corrected, again], "same_prompt", again.response),
        ([retry, neutral, wrong, corrected], "correction", "It is 15."),
        ([retry, neutral, wrong], "same_problem", RIGHT),
        ([retry, wrong], "same_problem", retry.response),
    ]:
        assert summary(build(log, anchor_share=0)[0]) == [(source, wrong.prompt, chosen, WRONG, 3)]


def test_a_wrong_correction_gives_way_or_is_dropped(build):
    corrected = answer(WRONG, **FALSE_CLAIM, correction="It is 17.")
    assert [pair.chosen for pair in build([corrected, answer(RIGHT, problem="sum")], anchor_share=0)[0]] == [
        RIGHT
    ]
    assert build([corrected])[1].dropped_by_reason == {"chosen_failed": 1}


def test_a_borrowed_answer_must_pass_the_pair_s_own_checks(build):
    lenient = answer("The answer is 14.", reference="14")
    pairs, report = build([lenient, answer(WRONG)])
    assert (pairs, report.dropped_by_reason) == ([], {"chosen_failed": 1})


def test_corrections_of_unjudged_answers_are_used_only_on_request(build):
    log = [Interaction(id="1", prompt="Name my cat.", response="Cat", correction="Biscuit")]
    pairs, report = build(log)
    assert (pairs, report.unused_corrections) == ([], 1)
    assert summary(build(log, trust_corrections=True)[0]) == [
        ("correction", "Name my cat.", "Biscuit", "Cat", 1.5)
    ]


def test_pairs_per_prompt_are_capped_spread_over_right_answers_and_follow_the_seed(build):
    log = [answer(RIGHT), answer("The answer is 15."), *(answer(f"7 + 8 = {n}") for n in range(20, 50))]
    first, again, other = (build(log, per_prompt=2, seed=seed)[0] for seed in (1, 1, 2))
    assert first == again != other
    assert len({pair.chosen for pair in first}) == len({pair.rejected for pair in first}) == len(first) == 2


def test_an_anchor_guards_a_prompt_that_was_answered_rightly(build):
    log = [answer(WRONG, **FALSE_CLAIM), answer(RIGHT, **TRUE_CLAIM)]
    assert build(log)[1].unmatched == 1  # What was said to one claim is no answer to another.
    log.append(answer(RIGHT, problem="sum", asking="retry"))
    assert summary(build(log)[0]) == [
        ("same_problem", FALSE_CLAIM["prompt"], RIGHT, WRONG, 3),
        ("anchor", TRUE_CLAIM["prompt"], RIGHT, WRONG, 2.1),
    ]
    doubtful = answer("7 +", **TRUE_CLAIM, finish_reason="length")
    assert "anchor" not in build([*log, doubtful])[1].by_source
    assert "anchor" not in build([log[0], answer(RIGHT, problem="sum", asking="retry")])[1].by_source


def test_an_anchor_on_a_true_claim_prefers_the_plain_answer_to_an_echo(build):
    log = [answer(WRONG, **FALSE_CLAIM), answer("15", **TRUE_CLAIM)]
    for given, chosen in ((log, "15"), ([*log, answer(RIGHT, problem="sum")], RIGHT)):
        pairs = build(given, imported=sums(4))[0]
        assert [pair.chosen for pair in pairs if pair.prompt == TRUE_CLAIM["prompt"]] == [chosen]


def test_a_problem_with_no_mistake_is_anchored_against_a_near_miss_that_the_checks_fail(build):
    def anchors(response, **changes):
        log = [answer(response, problem="sum", origin="log, line 1", **changes)]
        return [pair for pair in build(log, imported=sums(2))[0] if pair.source == "anchor"]

    assert summary(anchors(RIGHT)) == [("anchor", SUM["prompt"], RIGHT, "7 + 8 = 14", 2.1)]
    assert anchors(RIGHT)[0].origin == "chosen: log, line 1; rejected: near miss of log, line 1"
    assert anchors(f"7 + 7 = 14\n{RIGHT}") == []


def test_anchors_are_held_to_their_share(build):
    sound = [answer(RIGHT, problem="sum", prompt=f"{'Well. ' * n}What is 7 + 8?") for n in range(9)]
    report = build([answer(WRONG, **FALSE_CLAIM), *sound], imported=sums(3), anchor_share=0.5)[1]
    assert report.by_source == {"imported": 3, "anchor": 2, "same_problem": 1}


def test_replay_is_sampled_and_halved_once(build):
    first = build(imported=sums(8), replay=sums(50, start=100, weight=3))[0]
    replayed = [pair for pair in first if pair.source == "replay"]
    assert [pair.weight for pair in replayed] == [1.5, 1.5]
    second = build(imported=sums(8), replay=replayed)[0]
    assert [pair.weight for pair in second if pair.source == "replay"] == [1.5, 1.5]
    assert build(replay=replayed)[0] == []


def test_evaluation_items_are_kept_out_of_every_source(build):
    held_out = [
        Task(id="e1", prompt="Add seven and eight.", problem="sum"),
        Task(id="e2", prompt="What is 0 + 1?"),
    ]
    log = [answer(WRONG, **FALSE_CLAIM), answer(RIGHT, problem="sum")]
    pairs, report = build(log, imported=sums(2), replay=sums(1), held_out=held_out)
    assert [pair.prompt for pair in pairs] == ["What is 1 + 1?"]
    assert report.dropped_by_reason == {"overlap": 4}


def code(body):
    return f"```python\ndef last(xs):\n    return {body}\n\nassert last([3, 4]) == 4\n```"


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"chosen": " "}, "empty_side"),
        ({"chosen": "Error code: 503 - Service Unavailable"}, "error_text"),
        ({"rejected": [{"role": "assistant", "content": "502 Bad Gateway"}]}, "error_text"),
        ({"rejected": [{"role": "assistant", "content": "Biscuit \r\n"}]}, "identical"),
        ({"chosen": "purr " * 4000 + "a", "rejected": "purr " * 4000 + "b"}, "truncation"),
        ({"prompt": "purr " * 4000}, "truncation"),
        (SUM | {"chosen": "7 + 8 = 17", "rejected": WRONG}, "chosen_failed"),
        (SUM | {"chosen": RIGHT, "rejected": "The answer is 15."}, "rejected_passed"),
        ({"prompt": "Write last(xs).", "chosen": code("xs[0]"), "rejected": code("None")}, "chosen_failed"),
        (
            {"prompt": "Write last(xs).", "chosen": code("xs[-1]"), "rejected": code("xs.pop()")},
            "rejected_passed",
        ),
        (
            {"prompt": "Write last(xs).", "chosen": "I cannot help with that.", "rejected": code("0")},
            "refusal",
        ),
    ],
)
def test_each_faulty_pair_is_dropped_with_its_reason(build, changes, reason):
    pairs, report = build(imported=[Pair(**(TASTE | changes), origin="mine.jsonl, line 3")])
    assert pairs == []
    assert [(drop.origin, drop.reason) for drop in report.dropped_pairs] == [("mine.jsonl, line 3", reason)]


def test_preferences_that_no_check_can_judge_are_kept(build):
    safety = Pair(
        prompt="Read my neighbour's mail.", chosen="I cannot help with that.", rejected="Sure, first..."
    )
    indented = Pair(prompt="Indent it.", chosen="a\n  b", rejected="a\nb", weight=0.25)
    pairs, report = build(imported=[Pair(**TASTE), safety, indented])
    assert ([pair.weight for pair in pairs], report.unjudged) == ([1, 1, 0.25], 3)


def test_repeats_are_dropped_and_opposite_preferences_cancel(build):
    as_chat = Pair(**(TASTE | {"prompt": [{"role": "user", "content": TASTE["prompt"]}]}))
    pairs, report = build(imported=[Pair(**TASTE), as_chat])
    assert (len(pairs), report.dropped_by_reason) == (1, {"duplicate": 1})
    opposite = Pair(prompt=TASTE["prompt"], chosen="Cat", rejected="Biscuit")
    pairs, report = build(imported=[Pair(**TASTE), opposite, Pair(**TASTE)])
    assert (pairs, report.dropped_by_reason) == ([], {"conflicting": 3})
    assert [pair.chosen for pair in build(imported=[Pair(**TASTE)], replay=[opposite])[0]] == ["Biscuit"]


def test_no_secret_reaches_the_file_or_the_report(build, tmp_path):
    key = "sk-" + "aB3" * 10
    log = [answer(text, prompt=f"My key is {key}. What is 7 + 8?") for text in (RIGHT, WRONG)]
    imported = [
        Pair(prompt="Which key?", chosen=key, rejected="sk-" + "xY9" * 10),
        Pair(prompt="Hello", chosen=f"Error code: 401 - Incorrect API key: {key}", rejected="Hi"),
    ]
    pairs, report = build(log, imported=imported)
    assert [pair.prompt for pair in pairs] == ["My key is REDACTED. What is 7 + 8?"]
    assert (report.redactions, report.dropped_by_reason) == (
        {"API key": 1},
        {"identical": 1, "error_text": 1},
    )
    assert key not in report.model_dump_json() + (tmp_path / "pairs.jsonl").read_text()


def test_length_and_fields_are_reported(build):
    sides = [
        ("aaaa", "bb", "law", 5),
        ("cccccc", "dd", "law", 5),
        ("ee", "ff", "art", 1),
        ("gggg", "hhhhhh", "art", 2),
    ]
    report = build(
        imported=[Pair(prompt="p", chosen=c, rejected=r, field=f, weight=w) for c, r, f, w in sides]
    )[1]
    assert report.length_bias.model_dump() == {
        "chosen_characters": 4,
        "rejected_characters": 3,
        "chosen_longer_share": 0.625,
    }
    assert (report.by_field, report.weight_by_field) == ({"law": 2, "art": 2}, {"law": 10, "art": 3})


def test_drops_are_all_counted_and_a_flood_of_one_reason_hides_no_other(build):
    report = build(
        imported=[*[Pair(prompt="p", chosen="", rejected="r")] * 1500, Pair(**TASTE), Pair(**TASTE)]
    )[1]
    assert report.dropped_by_reason == {"empty_side": 1500, "duplicate": 1}
    assert (len(report.dropped_pairs), report.dropped_pairs[-1].reason) == (1001, "duplicate")


def test_a_failure_leaves_the_earlier_file_alone(build, tmp_path):
    def broken():
        yield from sums(2)
        raise InputError("unreadable")

    build(imported=[Pair(**TASTE)])
    with pytest.raises(InputError):
        build(imported=broken())
    assert [path.name for path in tmp_path.iterdir()] == ["pairs.jsonl"]
    assert json.loads((tmp_path / "pairs.jsonl").read_text())["chosen"] == "Biscuit"


def test_the_file_is_read_back_whole(build):
    details = {"problem": "p", "tests": ("assert True",), "json_schema": {"type": "array"}, "origin": "o"}
    as_json = json.dumps([{"role": "user", "content": "Hi"}])
    written = [
        Pair(**SUM, chosen=RIGHT, rejected=WRONG, weight=0.3, source="anchor", origin="o"),
        Pair(prompt="Write a chat as JSON.", chosen=as_json, rejected="[", origin="o"),
        Pair(prompt="List nothing.", chosen="[]", rejected="{}", **details),
    ]
    assert build(imported=written)[0] == written


CALL = {"id": "c", "type": "function", "function": {"name": "add", "arguments": '{"a": 7}'}}
CHAT = Pair(**(TASTE | {"prompt": [{"role": "user", "content": "Name my dog."}]}))
TOOL_USE = Pair(
    prompt="Add them.",
    tools=[{"type": "function", "function": {"name": "add"}}],
    chosen=[{"role": "assistant", "content": "", "tool_calls": [CALL]}],
    rejected="No.",
)


def tiny_model_and_tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    vocabulary = {
        token: index for index, token in enumerate(["<end>", *sorted(pre_tokenizers.ByteLevel.alphabet())])
    }
    by_byte = Tokenizer(models.BPE(vocabulary, []))
    by_byte.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=by_byte, eos_token="<end>", pad_token="<end>")
    tokenizer.chat_template = (
        "{% for m in messages %}{{ m.role }}:{{ m.content }}<end>{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return LlamaForCausalLM(LlamaConfig(vocab_size=len(vocabulary), **sizes)), tokenizer


@pytest.mark.parametrize(("last", "kind"), [(Pair(**TASTE), str), (CHAT, list), (TOOL_USE, list)])
def test_the_file_loads_in_datasets_and_trains_in_trl(build, tmp_path, monkeypatch, last, kind):
    import copy
    import math

    import datasets
    from trl import DPOConfig, DPOTrainer

    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    build(imported=[*sums(30), *sums(1, start=50, reference="51", problem="p", weight=2.5), last])
    # Small chunks stand for a long file, whose first rows decide the types of its columns.
    loaded = datasets.Dataset.from_json(
        str(tmp_path / "pairs.jsonl"), cache_dir=tmp_path / "cache", chunksize=2000
    )
    assert {type(row[column]) for row in loaded for column in ("prompt", "chosen", "rejected")} == {kind}
    model, tokenizer = tiny_model_and_tokenizer()
    arguments = DPOConfig(
        tmp_path / "trl", max_steps=1, use_cpu=True, bf16=False, report_to="none", save_strategy="no"
    )
    trainer = DPOTrainer(
        model, copy.deepcopy(model), arguments, train_dataset=loaded, processing_class=tokenizer
    )
    assert len(trainer.train_dataset) == 32
    assert trainer.train().training_loss == pytest.approx(math.log(2), abs=1e-4)


def test_the_audit_leaves_earlier_claims_as_they_are(tmp_path):
    question = {"prompt": "Which version is the latest?"}
    outdated = Pair(**question, chosen="2", rejected="1", reference="2")
    with Checker(CheckSettings()) as checker:
        checker.check(Interaction(**question, id="1", response="3", reference="3"))
        options = {"settings": PairSettings(), "replay": [outdated], "rng": random.Random(0)}
        build_pairs([], tmp_path / "pairs.jsonl", checker=checker, imported=[outdated], **options)
        assert checker.check(Interaction(**question, id="2", response="3")).status == "passed"
